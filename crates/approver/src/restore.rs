//! Making a home from a backup, and bringing it up to date with what has changed since.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use countersign_core::change::Change;
use countersign_core::device::Admission;
use countersign_core::id::KeyId;
use countersign_core::keys::{Keys, Seed};
use countersign_core::log::{BrokenLog, Logs};
use countersign_core::policy::{Policy, Route};
use countersign_core::signed::Signed;
use countersign_core::version::Version;
use countersign_home::{Home, files, now};
use countersign_wire::client::{ClientIdentity, Connection, Event};
use countersign_wire::protocol::{FromRelay, Role, ToRelay};
use serde::{Deserialize, Serialize};

use crate::enrol::{Backup, Newcomer};
use crate::start::{Front, claim, open_store};
use crate::{Error, log_copy};

const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

/// What became of the backup's rules.
pub enum Restored {
    /// A relay had the backed-up device's last logs. They revoke this many of its rules.
    UpToDate {
        revoked: usize,
    },
    AsOfTheBackup,
}

/// The key of the device that this one took the place of, sealed to this one's. It opens that device's copy of the logs.
#[derive(Serialize, Deserialize)]
struct Predecessor {
    sealed: String,
}

fn predecessor_file(home: &Home) -> PathBuf {
    home.approver_folder().join("predecessor.json")
}

pub(crate) fn predecessor(home: &Home, keys: &Keys) -> Option<Keys> {
    let Predecessor { sealed } = files::read_versioned(&predecessor_file(home)).ok()??;
    let seed = keys.unseal(&hex::decode(sealed).ok()?).ok()?;
    Some(Keys::new(&Seed(<[u8; 32]>::try_from(seed).ok()?.into())))
}

/// Makes this home a new device that takes the place of the one in the backup, which it revokes.
pub async fn restore(home: &Home, content: &[u8]) -> Result<Restored, Error> {
    let unreadable = || Error::BadInput("the backup cannot be read; upgrade Countersign".into());
    let mut backup: Backup = serde_json::from_slice(content).map_err(|_| unreadable())?;
    let seed = Seed::from_hex(&std::mem::take(&mut backup.seed)).ok_or_else(unreadable)?;
    let lost = Arc::new(Keys::new(&seed));
    let (_lock, store) = (claim(home, Front::Console)?, open_store(home).await?);
    let new = Newcomer::in_empty(home, &store).await?;
    let restored = bring_up_to_date(&mut backup, &lost).await?;

    let sealed = hex::encode(new.keys.public().seal.seal(&*seed.0, &mut rand::rng())?);
    files::replace(&predecessor_file(home), &files::versioned(&Predecessor { sealed }))?;
    // The lost device's log may have gone on since the backup, so the newcomer records its own admission.
    // Whatever other devices still hold of that log keeps counting: it may have revocations in it.
    let changes = vec![
        new.record(Some(Admission::new(&lost, new.keys.id()))),
        Change::RevokeDevice { device: lost.id(), kept: u64::MAX },
    ];
    new.settle(home, None, &store, backup, changes).await?;
    store.close().await;
    Ok(restored)
}

/// Asks each relay that the logs name, and then each that the answers name.
async fn bring_up_to_date(backup: &mut Backup, lost: &Arc<Keys>) -> Result<Restored, Error> {
    let mut logs = Logs::default();
    for (device, entries) in std::mem::take(&mut backup.logs) {
        logs.add(logs.check(device, entries).map_err(|error| Error::Failed(error.to_string()))?);
    }
    let before = Policy::fold(backup.person, &logs);
    let (mut policy, mut asked, mut has_heard) = (before.clone(), BTreeSet::new(), false);
    while let Some(address) = relays_of(&policy).find(|address| !asked.contains(address)) {
        let role = Role::Device { chain: policy.chain(lost.id()), secret: backup.relay_secrets.get(&address).cloned() };
        let caller = ClientIdentity { address: address.clone(), person: backup.person, keys: lost.clone(), role };
        asked.insert(address);
        let copy = tokio::time::timeout(FETCH_TIMEOUT, fetch_log_copy(caller)).await.ok().flatten().unwrap_or_default();
        has_heard |= !copy.is_empty();
        for (device, entries) in copy {
            match logs.check(device, entries) {
                Ok(continuation) => logs.add(continuation),
                Err(BrokenLog::Forked(branch)) if device == lost.id() => logs.add(logs.join(lost, branch, now())?),
                // That device joins its two branches itself, and then sends the result.
                Err(_) => tracing::warn!("some of a relay's copy of the logs does not fit the backup"),
            }
        }
        policy = Policy::fold(backup.person, &logs);
    }
    backup.logs = logs.whole();
    let revoked = before.rules().filter(|rule| policy.revoked_rules.contains(&rule.id)).count();
    Ok(if has_heard { Restored::UpToDate { revoked } } else { Restored::AsOfTheBackup })
}

fn relays_of(policy: &Policy) -> impl Iterator<Item = String> + use<> {
    let live = policy.invites.values().filter(|invite| policy.is_live(invite, now()));
    let of_invites =
        live.filter_map(|invite| if let Route::Url(url) = &invite.route { Some(url.clone()) } else { None });
    let of_devices = policy.live_devices().filter_map(|device| device.joined_through.clone());
    Vec::from_iter(policy.settings.relay.clone().into_iter().chain(of_invites).chain(of_devices)).into_iter()
}

async fn fetch_log_copy(caller: ClientIdentity) -> Option<BTreeMap<KeyId, Vec<Signed>>> {
    let keys = caller.keys.clone();
    let (_connection, mut events) = Connection::open(move || caller.clone());
    loop {
        match events.recv().await? {
            Event::Up(outbox) => {
                outbox.send(&ToRelay::GetLog { tag: 0, device: keys.id(), known: Version::default() }, &[]);
            }
            Event::Frame(FromRelay::Log { .. }, copy) => return Some(log_copy::read(&keys, &copy)),
            Event::Frame(..) => {}
            Event::Down(trouble) => {
                tracing::warn!("a relay was not asked for later changes: {}", trouble.for_log());
                return None;
            }
        }
    }
}
