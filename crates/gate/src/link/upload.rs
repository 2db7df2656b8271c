//! The sending half of one connection: seals letters, and keeps track of which the relay has confirmed.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use countersign_core::id::CallId;
use countersign_core::keys::{Keys, PublicKeys};
use countersign_core::message::{Pass, ToApprover, in_letters};
use countersign_core::signed::seal_letter;
use countersign_home::{files, now};
use countersign_wire::client::Outbox;
use countersign_wire::protocol::ToRelay;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::journal;

const RETRY_AFTER: Duration = Duration::from_secs(15);

/// A gate's request, as the bytes that its decision will be bound to.
pub struct Outgoing {
    pub id: CallId,
    json: Box<RawValue>,
}

impl Outgoing {
    pub fn of(line: String) -> Option<Self> {
        #[derive(Deserialize)]
        struct Heading {
            id: CallId,
        }
        let Heading { id } = serde_json::from_str(&line).ok()?;
        Some(Self { id, json: RawValue::from_string(line).ok()? })
    }
}

#[derive(Clone, PartialEq)]
pub enum Contents {
    Request(CallId),
    Batch(PathBuf),
}

pub struct Upload {
    outbox: Outbox,
    keys: Arc<Keys>,
    pass: Pass,
    /// Empty until a signed rule set has named them, so nothing goes to an approver that has not proved itself.
    pub readers: Vec<PublicKeys>,
    /// When these change, everything that is open is sent again.
    pub answerers: Vec<PublicKeys>,
    /// The highest count of events that this connection has told the approver.
    pub reported: u64,
    unconfirmed: HashMap<u64, Contents>,
    next_tag: u64,
    /// The batches that the relay had no room for, and when it last said so.
    turned_down: (VecDeque<PathBuf>, Instant),
}

impl Upload {
    pub fn new(outbox: Outbox, keys: Arc<Keys>, pass: Pass) -> Self {
        Self {
            outbox,
            keys,
            pass,
            readers: Vec::new(),
            answerers: Vec::new(),
            reported: 0,
            unconfirmed: HashMap::new(),
            next_tag: 0,
            turned_down: (VecDeque::new(), Instant::now()),
        }
    }

    pub fn acknowledge(&self, seq: i64) {
        self.outbox.send(&ToRelay::Ack { seq }, &[]);
    }

    pub fn request(&mut self, request: &Outgoing) {
        let letter = ToApprover::Request { pass: self.pass.clone(), request: request.json.clone(), sent: now() };
        self.send(&letter, &Contents::Request(request.id));
    }

    pub fn batch(&mut self, path: PathBuf) {
        let written = journal::written_by(&path);
        self.reported = self.reported.max(written);
        let Ok(events) = journal::read(&path) else { return };
        let (mut after, contents) = (written.saturating_sub(events.len() as u64), Contents::Batch(path));
        let only_the_count = events.is_empty().then_some(&[][..]);
        for events in in_letters(&events).chain(only_the_count) {
            self.send(&ToApprover::Events { pass: self.pass.clone(), events: events.to_vec(), after }, &contents);
            after += events.len() as u64;
        }
    }

    fn send(&mut self, letter: &ToApprover, contents: &Contents) {
        for device in &self.readers {
            let Ok(sealed) = seal_letter(&self.keys, device, letter, &mut rand::rng()) else { continue };
            self.next_tag += 1;
            self.unconfirmed.insert(self.next_tag, contents.clone());
            self.outbox.send(&ToRelay::Send { tag: self.next_tag, to: device.id }, &sealed);
        }
    }

    /// The relay stored a letter. A batch is removed from disk once all of it is stored.
    pub fn stored(&mut self, tag: u64) -> Option<Contents> {
        let contents = self.unconfirmed.remove(&tag)?;
        if let Contents::Batch(path) = &contents
            && !self.unconfirmed.values().any(|other| *other == contents)
        {
            let _ = files::remove(path);
        }
        Some(contents)
    }

    /// The relay turned a letter down. It stays unconfirmed, so a batch stays on disk.
    pub fn rejected(&mut self, tag: u64) -> Option<&Contents> {
        let (contents, (batches, latest)) = (self.unconfirmed.get(&tag)?, &mut self.turned_down);
        if let Contents::Batch(path) = contents {
            batches.extend((!batches.contains(path)).then(|| path.clone()));
            *latest = Instant::now();
        }
        Some(contents)
    }

    /// Offers one batch again that was turned down a while ago. It may hold the record that closes a request.
    pub fn retry(&mut self) {
        let (batches, latest) = &mut self.turned_down;
        if let Some(path) = batches.pop_front_if(|_| latest.elapsed() >= RETRY_AFTER) {
            self.unconfirmed.retain(|_, contents| !matches!(contents, Contents::Batch(other) if *other == path));
            self.batch(path);
        }
    }
}
