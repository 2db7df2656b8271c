//! Parties that speak the wire protocol themselves, so that a test can send what the real binaries never would.

use std::sync::Arc;

use countersign_core::change::Change;
use countersign_core::device::Admission;
use countersign_core::id::{InviteId, KeyId};
use countersign_core::keys::{Keys, PublicKeys, Purpose, Seed};
use countersign_core::log::Logs;
use countersign_core::message::{Authority, Choice, Decision, Outcome, Pass, Request, ToApprover};
use countersign_core::policy::{Device, Invite, Policy, Route, Setting};
use countersign_core::rule_set;
use countersign_core::signed::{Signed, open_letter, seal_letter};
use countersign_core::time::Timestamp;
use countersign_core::token::Token;
use countersign_home::Home;
use countersign_wire::client::{ClientIdentity, Connection, Event, Outbox, Trouble};
use countersign_wire::protocol::{FromRelay, InviteListing, Role, ToRelay};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

use crate::TIMEOUT;
use crate::world::Machine;

pub fn new_keys() -> Arc<Keys> {
    Arc::new(Keys::new(&Seed::random(&mut rand::rng())))
}

pub fn now() -> Timestamp {
    std::time::SystemTime::now().into()
}

/// One connection to a relay.
pub struct Wire {
    pub keys: Arc<Keys>,
    outbox: Outbox,
    events: mpsc::Receiver<Event>,
    _connection: Connection,
    runtime: Runtime,
}

impl Wire {
    pub fn open(caller: ClientIdentity) -> Result<Self, Trouble> {
        let (runtime, keys) = (Runtime::new().unwrap(), caller.keys.clone());
        let (connection, mut events) = runtime.block_on(async { Connection::open(move || caller.clone()) });
        match events.blocking_recv().unwrap() {
            Event::Up(outbox) => Ok(Self { keys, outbox, events, _connection: connection, runtime }),
            Event::Down(trouble) => Err(trouble),
            Event::Frame(..) => unreachable!(),
        }
    }

    /// As a sandbox that holds `token`.
    pub fn sandbox(token: &Token) -> (Self, Pass) {
        let keys = new_keys();
        let pass = Pass::new(token.invite, &Keys::new(&token.seed), keys.public());
        let role = Role::Sandbox { pass: pass.clone() };
        (Self::open(ClientIdentity { address: token.relay.clone(), person: token.person, keys, role }).unwrap(), pass)
    }

    pub fn send(&self, head: &ToRelay, body: &[u8]) {
        self.outbox.send(head, body);
    }

    /// The body of the next frame that `wanted` picks, or why the relay hung up.
    pub fn wait_for(&mut self, wanted: impl Fn(&FromRelay) -> bool) -> Result<Vec<u8>, Trouble> {
        loop {
            let event = self.runtime.block_on(async { tokio::time::timeout(TIMEOUT, self.events.recv()).await });
            match event.expect("gave up waiting for a frame").unwrap() {
                Event::Frame(head, body) if wanted(&head) => return Ok(body.into()),
                Event::Down(trouble) => return Err(trouble),
                _ => {}
            }
        }
    }

    pub fn mail(&mut self) -> Vec<u8> {
        self.wait_for(|frame| matches!(frame, FromRelay::Mail { .. })).unwrap()
    }

    pub fn post(&self, to: KeyId, sealed: &[u8]) {
        self.send(&ToRelay::Send { tag: 0, to }, sealed);
    }

    pub fn write(&self, to: PublicKeys, letter: &impl serde::Serialize) {
        self.post(to.id, &seal_letter(&self.keys, &to, letter, &mut rand::rng()).unwrap());
    }
}

/// An approver that holds the real keys, and sends whatever a test says.
pub struct Impostor {
    pub wire: Wire,
    pub token: String,
    pub invite: Invite,
    pub clock_ahead_ms: i64,
    logs: Logs,
}

impl Impostor {
    pub fn start(relay: &str) -> Self {
        let (keys, seed, id) = (new_keys(), Seed::random(&mut rand::rng()), InviteId::random(&mut rand::rng()));
        let (person, route) = (keys.id(), Route::Url(relay.into()));
        let invite = Invite {
            id,
            name: "Test".into(),
            keys: Keys::new(&seed).public(),
            route,
            expires: None,
            unattended: None,
            is_for_joining: false,
            phone_app: None,
        };
        let device = Device { keys: keys.public(), name: "Test".into(), admission: None, joined_through: None };
        let role = Role::Device { chain: Vec::new(), secret: None };
        let wire = Wire::open(ClientIdentity { address: relay.into(), person, keys, role }).unwrap();
        let token = Token { person, invite: id, seed, rules_floor: 1, relay: relay.into() }.encode().to_string();
        let mut impostor = Self { wire, token, invite: invite.clone(), clock_ahead_ms: 0, logs: Logs::default() };
        let rules = impostor.change(vec![Change::PutDevice(device), Change::PutInvite(invite)]);
        impostor.publish(&rules);
        impostor
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(now().0 + self.clock_ahead_ms)
    }

    pub fn policy(&self) -> Policy {
        Policy::fold(self.wire.keys.id(), &self.logs)
    }

    /// Logs the changes, and returns the rule set that results, without sending it.
    pub fn change(&mut self, changes: Vec<Change>) -> Vec<u8> {
        self.logs.add(self.logs.write(&self.wire.keys, changes, self.now()));
        rule_set::issue(&self.wire.keys, self.wire.keys.id(), &self.policy(), &self.invite, self.now())
    }

    /// Logs changes as a newer version might write them.
    pub fn change_unreadably(&mut self, changes: Value) {
        let (keys, own) = (&self.wire.keys, self.logs.of(self.wire.keys.id()));
        let (last, signed) = own.last().unwrap();
        let entry = json!({ "index": own.len(), "previous": signed.digest(), "at": last.at.0 + 1, "changes": changes });
        self.logs.add(self.logs.check(keys.id(), vec![Signed::new(keys, Purpose::LogEntry, &entry)]).unwrap());
    }

    /// Makes `machine` a second device of this person's.
    pub fn admit(&mut self, machine: &Machine) -> PublicKeys {
        let (home, person) = (Home::locate(Some(machine.home.clone())).unwrap(), self.wire.keys.id());
        let (Route::Url(relay), mut admitted) = (self.invite.route.clone(), None) else { unreachable!() };
        let admit = |keys: Arc<Keys>| {
            let (keys, admission) = (keys.public(), Some(Admission::new(&self.wire.keys, keys.id())));
            let device = Device { keys, name: "Second".into(), admission, joined_through: None };
            self.change(vec![Change::PutDevice(device), Change::Set(Setting::Relay(Some(relay)))]);
            admitted = Some(keys);
            std::future::ready(Ok(self.logs.whole()))
        };
        Runtime::new().unwrap().block_on(countersign_approver::enrol::join_by(&home, person, admit)).unwrap();
        self.wire.send(&ToRelay::PutDevice { tag: 2, device: admitted.unwrap().id, revoked: false }, &[]);
        self.wire.wait_for(|frame| matches!(frame, FromRelay::Stored { tag: 2 })).unwrap();
        admitted.unwrap()
    }

    pub fn share_logs(&self, device: PublicKeys) {
        let logs = json!({ "lengths": self.logs.lengths(), "entries": self.logs.whole(), "turn": 2 });
        self.wire.write(device, &json!({ "device": { "logs": logs } }));
    }

    /// Has the relay serve `rules` as the latest, whatever they are.
    pub fn publish(&mut self, rules: &[u8]) {
        let (id, keys, version) = (self.invite.id, self.invite.keys, self.policy().version);
        let invite = InviteListing::new(id, keys.id, version);
        self.wire.send(&ToRelay::PutInvite { tag: 1, invite }, &keys.seal.seal(rules, &mut rand::rng()).unwrap());
        self.wire.wait_for(|frame| matches!(frame, FromRelay::Stored { tag: 1 })).unwrap();
    }

    /// The next request, and the sandbox that it is from.
    pub fn request(&mut self) -> (Arc<Request>, PublicKeys) {
        loop {
            let sealed = self.wire.mail();
            let (sandbox, letter) = open_letter(&self.wire.keys, &sealed).unwrap().into_parts();
            if let ToApprover::Request { pass, request, .. } = letter {
                return (
                    serde_json::from_str(request.get()).unwrap(),
                    pass.check(self.invite.keys.id, sandbox).unwrap(),
                );
            }
        }
    }

    /// The yes that a real approver would give.
    pub fn yes(&self, request: &Request, sandbox: PublicKeys) -> Decision {
        let by = Authority::Person { device: self.wire.keys.id(), choice: Choice::Once, reason: None };
        Decision {
            binding: request.binding(sandbox.id),
            rules: self.policy().version,
            outcome: Outcome::Allowed(by),
            edited: None,
        }
    }

    pub fn send(&self, decision: &Decision, signer: &Keys, to: PublicKeys) {
        self.wire.post(to.id, &seal_letter(signer, &to, decision, &mut rand::rng()).unwrap());
    }
}
