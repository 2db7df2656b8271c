//! Many people and sandboxes that speak the wire protocol, for load on a relay.
//!
//! A sandbox sends a numbered letter and its approver answers with the same number. Like the real ones, both send a
//! letter again only until the relay confirms it, so one that a relay confirms and then loses is never answered.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use countersign_core::id::{InviteId, KeyId};
use countersign_core::keys::Keys;
use countersign_core::message::Pass;
use countersign_wire::client::{ClientIdentity, Connection, Event, Outbox};
use countersign_wire::protocol::{FromRelay, InviteListing, Role, ToRelay};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, oneshot};

use crate::TIMEOUT;
use crate::impostor::new_keys;

/// About the sizes of a sealed request for a short command, and of its decision.
const REQUEST_BYTES: usize = 1_500;
const ANSWER_BYTES: usize = 900;

/// When each request was first answered.
type Answered = Arc<Mutex<HashMap<u64, Instant>>>;

pub struct Traffic {
    sandboxes: Vec<mpsc::UnboundedSender<u64>>,
    asked: Vec<Instant>,
    answered: Answered,
    _runtime: Runtime,
}

struct Party {
    key: KeyId,
    person: KeyId,
    outbox: Option<Outbox>,
    unconfirmed: BTreeMap<u64, (ToRelay, Vec<u8>)>,
    last_tag: u64,
}

impl Party {
    fn send(&mut self, head: impl FnOnce(u64) -> ToRelay, body: Vec<u8>) {
        self.last_tag += 1;
        let head = head(self.last_tag);
        self.outbox.iter().for_each(|outbox| outbox.send(&head, &body));
        self.unconfirmed.insert(self.last_tag, (head, body));
    }

    fn write(&mut self, to: KeyId, number: u64, size: usize) {
        let mut body = [&number.to_be_bytes()[..], &self.key.0].concat();
        body.resize(size, 0);
        self.send(|tag| ToRelay::Send { tag, to }, body);
    }

    /// Plays an approver if there is a `listing` to register, and else a sandbox.
    async fn run(
        caller: ClientIdentity,
        nodes: Arc<[String]>,
        listing: Option<InviteListing>,
        mut wanted: mpsc::UnboundedReceiver<u64>,
        answered: Answered,
        ready: oneshot::Sender<()>,
    ) {
        let (key, person, mut ready) = (caller.keys.id(), caller.person, Some(ready));
        let mut party = Party { key, person, outbox: None, unconfirmed: BTreeMap::new(), last_tag: 0 };
        listing.into_iter().for_each(|invite| party.send(|tag| ToRelay::PutInvite { tag, invite }, vec![0; 4_096]));
        let any_node =
            move || ClientIdentity { address: nodes[rand::random_range(0..nodes.len())].clone(), ..caller.clone() };
        let (_connection, mut events) = Connection::open(any_node);
        loop {
            let event = tokio::select! {
                Some(event) = events.recv() => event,
                Some(number) = wanted.recv() => {
                    party.write(party.person, number, REQUEST_BYTES);
                    continue;
                }
            };
            match event {
                Event::Up(outbox) => {
                    party.unconfirmed.values().for_each(|(head, body)| outbox.send(head, body));
                    party.outbox = Some(outbox);
                }
                Event::Down(_) => party.outbox = None,
                Event::Frame(FromRelay::Mail { seq, .. }, body) => {
                    let number = u64::from_be_bytes(body[..8].try_into().unwrap());
                    if key == person {
                        party.write(KeyId(body[8..40].try_into().unwrap()), number, ANSWER_BYTES);
                    } else {
                        answered.lock().unwrap().entry(number).or_insert_with(Instant::now);
                    }
                    party.outbox.iter().for_each(|outbox| outbox.send(&ToRelay::Ack { seq }, &[]));
                }
                Event::Frame(FromRelay::Rejected { why, .. }, _) => panic!("{why}"),
                Event::Frame(head, _) => {
                    if let FromRelay::Stored { tag } = head {
                        party.unconfirmed.remove(&tag);
                    }
                    if matches!(head, FromRelay::Stored { .. } | FromRelay::Rules { .. }) {
                        ready.take().map(|ready| ready.send(()));
                    }
                }
            }
        }
    }
}

impl Traffic {
    /// Returns once everyone is connected, each to one of `nodes`.
    pub fn connect(nodes: &[&str], people: usize, sandboxes_each: usize) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (nodes, answered): (Arc<[_]>, _) =
            (nodes.iter().map(|node| node.to_string()).collect(), Answered::default());
        let start = |person, keys: Arc<Keys>, role, listing| {
            let ((ask, wanted), (ready, is_ready)) = (mpsc::unbounded_channel(), oneshot::channel());
            let caller = ClientIdentity { address: String::new(), person, keys, role };
            runtime.spawn(Party::run(caller, nodes.clone(), listing, wanted, answered.clone(), ready));
            (ask, is_ready)
        };
        let wait = |is_ready: oneshot::Receiver<()>| {
            runtime
                .block_on(async { tokio::time::timeout(TIMEOUT, is_ready).await })
                .expect("gave up connecting")
                .unwrap();
        };
        let mut sandboxes = Vec::new();
        for _ in 0..people {
            let (device, invite, id) = (new_keys(), new_keys(), InviteId::random(&mut rand::rng()));
            let (person, version) = (device.id(), Default::default());
            let listing = InviteListing::new(id, invite.id(), version);
            wait(start(person, device, Role::Device { chain: Vec::new(), secret: None }, Some(listing)).1);
            let sandbox = |keys: Arc<Keys>| {
                let pass = Pass::new(id, &invite, keys.public());
                start(person, keys, Role::Sandbox { pass }, None)
            };
            for (ask, is_ready) in Vec::from_iter((0..sandboxes_each).map(|_| sandbox(new_keys()))) {
                wait(is_ready);
                sandboxes.push(ask);
            }
        }
        Self { sandboxes, asked: Vec::new(), answered, _runtime: runtime }
    }

    /// Has random sandboxes ask at a steady rate, whether or not earlier requests have been answered.
    pub fn ask(&mut self, count: u32, a_second: u32) {
        let started = Instant::now();
        for index in 0..count {
            let due = started + Duration::from_secs(1) * index / a_second;
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            self.sandboxes[rand::random_range(0..self.sandboxes.len())].send(self.asked.len() as u64).unwrap();
            self.asked.push(due);
        }
    }

    /// Waits for every answer, and returns how long each took from the moment that its request was due.
    pub fn round_trips(&self) -> Vec<Duration> {
        crate::eventually("every answer", || (self.answered.lock().unwrap().len() == self.asked.len()).then_some(()));
        let answered = self.answered.lock().unwrap();
        (0..).zip(&self.asked).map(|(number, asked)| answered[&number] - *asked).collect()
    }
}
