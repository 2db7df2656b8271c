//! How a home gets its device: as a person's first, or by joining another.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use countersign_core::change::Change;
use countersign_core::device::Admission;
use countersign_core::id::{InviteId, KeyId};
use countersign_core::keys::{Keys, Seed};
use countersign_core::log::Logs;
use countersign_core::message::{Pass, ToApprover};
use countersign_core::policy::{Device, Invite, Policy, Route};
use countersign_core::rule_set::{Follower, RuleSet};
use countersign_core::signed::{Signed, open_letter, seal_letter};
use countersign_core::token::Token;
use countersign_home::{Home, now};
use countersign_inbox::entry::{EventCounts, StoredEntry};
use countersign_inbox::sync::{Letter, ToDevice};
use countersign_wire::client::{ClientIdentity, Connection, Event, Trouble};
use countersign_wire::protocol::{FromRelay, RelayRefusal, Role, ToRelay, split_rules};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::history::chain::Seal;
use crate::start::{Front, claim, open_store};
use crate::store::{DeviceRow, Store};
use crate::vault;

const LOGS_TIMEOUT: Duration = Duration::from_secs(30);

/// What a backup holds, before it is sealed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Backup {
    pub seed: String,
    pub person: KeyId,
    pub logs: BTreeMap<KeyId, Vec<Signed>>,
    pub relay_secrets: BTreeMap<String, String>,
    pub history: Vec<StoredEntry>,
    pub received: EventCounts,
}

/// An invite, and its token less the relay's address.
pub(crate) fn new_invite(person: KeyId, name: String, route: Route) -> (Invite, Token) {
    let (id, seed) = (InviteId::random(&mut rand::rng()), Seed::random(&mut rand::rng()));
    let keys = Keys::new(&seed).public();
    let invite =
        Invite { id, name, keys, route, expires: None, unattended: None, is_for_joining: false, phone_app: None };
    (invite, Token { person, invite: id, seed, rules_floor: 0, relay: String::new() })
}

fn machine_name() -> String {
    countersign_core::text::one_line(&countersign_home::process::host_name(), 60)
}

/// A device that is not stored yet.
pub(crate) struct Newcomer {
    seed: Seed,
    pub keys: Arc<Keys>,
}

impl Newcomer {
    pub async fn in_empty(home: &Home, store: &Store) -> Result<Self, Error> {
        let (name, command) = (home.path().display(), home.command("countersign"));
        if store.device().await?.is_some() {
            return Err(Error::Failed(format!("{name} already has a device; use an empty home, with --home DIR")));
        }
        if home.pinned()?.is_some() {
            return Err(Error::Failed(format!(
                "{name} already trusts a person whose key is not here, and no new key was made; use another --home, or \
                 run `{command} unpin` to start afresh"
            )));
        }
        let seed = Seed::random(&mut rand::rng());
        Ok(Self { keys: Arc::new(Keys::new(&seed)), seed })
    }

    pub fn record(&self, admission: Option<Admission>) -> Change {
        Change::PutDevice(Device { keys: self.keys.public(), name: machine_name(), admission, joined_through: None })
    }

    /// Stores the key, then in one transaction the device, what it inherits, and the first entry of its own log.
    ///
    /// `front` is `None` for a command that ends before any approver starts.
    pub async fn settle(
        &self,
        home: &Home,
        front: Option<Front>,
        store: &Store,
        inherited: Backup,
        mut changes: Vec<Change>,
    ) -> Result<DeviceRow, Error> {
        let key_place = vault::save_new(home, front, &self.seed).await?;
        let (id, person) = (self.keys.id(), inherited.person);
        let (invite, local) = new_invite(person, machine_name(), Route::Device(id));
        changes.push(Change::PutInvite(invite));
        let device = DeviceRow { id, person, key_place, local_token: local.encode().to_string() };

        let mut transaction = store.begin().await?;
        transaction.put_device(&device).await?;
        let mut logs = Logs::default();
        for (writer, entries) in inherited.logs {
            let continuation = logs.check(writer, entries).map_err(|error| Error::Failed(error.to_string()))?;
            transaction.extend_log(&continuation).await?;
            logs.add(continuation);
        }
        transaction.extend_log(&logs.write(&self.keys, changes, now())).await?;
        for (relay, secret) in &inherited.relay_secrets {
            transaction
                .put_relay_secret(relay, &self.keys.public().seal.seal(secret.as_bytes(), &mut rand::rng())?)
                .await?;
        }
        transaction.put_seal(&self.keys, &Seal::empty_after(0)).await?;
        for (sandbox, events) in inherited.received {
            transaction.receive(&self.keys, sandbox, &(0..events)).await?;
        }
        transaction.keep(&self.keys, inherited.history, true).await?;
        transaction.commit().await?;
        Ok(device)
    }
}

impl Backup {
    fn of_logs(person: KeyId, logs: BTreeMap<KeyId, Vec<Signed>>) -> Self {
        Self {
            seed: String::new(),
            person,
            logs,
            relay_secrets: BTreeMap::new(),
            history: Vec::new(),
            received: Vec::new(),
        }
    }
}

pub(crate) async fn first_device(home: &Home, front: Front, store: &Store) -> Result<(DeviceRow, Seed), Error> {
    let new = Newcomer::in_empty(home, store).await?;
    let nothing = Backup::of_logs(new.keys.id(), BTreeMap::new());
    Ok((new.settle(home, Some(front), store, nothing, vec![new.record(None)]).await?, new.seed))
}

/// Asks to become one of the person's devices. `waiting` is given the fingerprint that the other device shows.
pub async fn join(home: &Home, code: &str, name: Option<String>, waiting: impl FnOnce(String)) -> Result<(), Error> {
    let token = Token::decode(code).map_err(|error| Error::BadInput(error.to_string()))?;
    let person = token.person;
    join_by(home, person, |keys| async move {
        let pass = Pass::new(token.invite, &Keys::new(&token.seed), keys.public());
        let caller =
            ClientIdentity { address: token.relay.clone(), person, keys, role: Role::Sandbox { pass: pass.clone() } };
        knock(&caller, &token, &ToApprover::Join { pass, name: name.unwrap_or_else(machine_name) }, waiting).await?;

        let caller = ClientIdentity { role: Role::Device { chain: Vec::new(), secret: None }, ..caller };
        let logs = tokio::time::timeout(LOGS_TIMEOUT, receive_logs(caller)).await;
        logs.map_err(|_| Error::Failed("the other device sent no rules; revoke this one there, and try again".into()))?
    })
    .await
}

/// Makes this home a device of `person`. `admit` is given its new keys, and returns logs that admit them.
pub async fn join_by<Admitted: Future<Output = Result<BTreeMap<KeyId, Vec<Signed>>, Error>>>(
    home: &Home,
    person: KeyId,
    admit: impl FnOnce(Arc<Keys>) -> Admitted,
) -> Result<(), Error> {
    let (_lock, store) = (claim(home, Front::Console)?, open_store(home).await?);
    let new = Newcomer::in_empty(home, &store).await?;
    let logs = admit(new.keys.clone()).await?;
    new.settle(home, None, &store, Backup::of_logs(person, logs), Vec::new()).await.map(drop)
}

/// Returns once the code has been used up, by a yes or by a no.
async fn knock(
    caller: &ClientIdentity,
    token: &Token,
    letter: &ToApprover,
    waiting: impl FnOnce(String),
) -> Result<(), Error> {
    let again = caller.clone();
    let (_connection, mut events) = Connection::open(move || again.clone());
    let (mut outbox, mut waiting, mut rules) = (None, Some(waiting), Follower::default());
    loop {
        match events.recv().await {
            Some(Event::Up(up)) => outbox = Some(up),
            Some(Event::Frame(FromRelay::Rules { updates_at, .. }, body)) => {
                let (set, updates) = split_rules(&body, updates_at);
                rules.take(&Keys::new(&token.seed), set, &updates)?;
                let header = RuleSet::open(rules.set(), token.person, token.invite)?.header;
                if !header.is_for_joining {
                    return Err(Error::BadInput(
                        "that is a sandbox's token; get a code with `countersign devices add`".into(),
                    ));
                }
                for (device, outbox) in header.readers().iter().zip(outbox.iter().cycle()) {
                    outbox.send(
                        &ToRelay::Send { tag: 0, to: device.id },
                        &seal_letter(&caller.keys, device, letter, &mut rand::rng())?,
                    );
                }
                waiting.take().into_iter().for_each(|waiting| waiting(caller.keys.id().fingerprint()));
            }
            Some(Event::Down(Trouble::Refused(RelayRefusal::RevokedInvite))) if waiting.is_none() => return Ok(()),
            Some(Event::Down(Trouble::Refused(RelayRefusal::RevokedInvite | RelayRefusal::ExpiredInvite))) => {
                return Err(Error::Failed(
                    "that code has been used or has expired; get a new one with `countersign devices add`".into(),
                ));
            }
            Some(Event::Down(trouble)) if waiting.is_some() => return Err(trouble.into()),
            _ => {}
        }
    }
}

/// The first logs that are the person's own, and that admit this device.
async fn receive_logs(caller: ClientIdentity) -> Result<BTreeMap<KeyId, Vec<Signed>>, Error> {
    let (person, keys) = (caller.person, caller.keys.clone());
    let (_connection, mut events) = Connection::open(move || caller.clone());
    loop {
        match events.recv().await {
            Some(Event::Down(Trouble::Refused(RelayRefusal::UnknownDevice))) => return Err(Error::Denied),
            Some(Event::Frame(FromRelay::Mail { .. }, sealed)) => {
                let letter = open_letter(&keys, &sealed).map(|letter| letter.into_parts().1);
                let Ok(Letter::Device(ToDevice::Logs { entries, .. })) = letter else { continue };
                let mut logs = Logs::default();
                for (writer, entries) in &entries {
                    logs.check(*writer, entries.clone()).into_iter().for_each(|continuation| logs.add(continuation));
                }
                if Policy::fold(person, &logs).live_devices().any(|device| device.keys == keys.public()) {
                    return Ok(entries);
                }
            }
            _ => {}
        }
    }
}
