//! The sending half of one connection: seals letters, and keeps track of which the relay has confirmed.
//!
//! History goes out a little at a time, so that a request never queues behind much of it.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use countersign_core::id::CallId;
use countersign_core::keys::{Keys, PublicKeys};
use countersign_core::message::{Event, Pass, ToApprover, in_letters};
use countersign_core::phone::{Report, ToPhone};
use countersign_core::signed::seal_letter;
use countersign_home::{files, now};
use countersign_wire::client::Outbox;
use countersign_wire::protocol::{ToRelay, UNHURRIED_BYTES};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Sandbox, journal};

const RETRY_AFTER: Duration = Duration::from_secs(15);

/// A gate's request, as the bytes that its decision will be bound to.
pub struct Outgoing {
    pub id: CallId,
    pub json: Box<RawValue>,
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
    /// What was written before the sandbox knew of this may still have them.
    pub hides_prompts: bool,
    /// The phones that it writes to itself. A carrier tells them for it.
    pub phones: Vec<PublicKeys>,
    /// The highest count of events that this connection has told the approver.
    pub reported: u64,
    /// How many of the journal's events are from before the sandbox had this key.
    events_before: u64,
    queued: VecDeque<PathBuf>,
    /// The rest of the batch that is being sent.
    unsent: VecDeque<(PathBuf, ToApprover)>,
    unconfirmed: HashMap<u64, Contents>,
    /// The size of each letter of history that the relay has yet to reply to.
    under_way: HashMap<u64, usize>,
    next_tag: u64,
    /// The batches that the relay had no room for, and when it last said so.
    turned_down: (VecDeque<PathBuf>, Instant),
}

impl Upload {
    pub fn new(outbox: Outbox, keys: Arc<Keys>, pass: Pass, events_before: u64) -> Self {
        Self {
            outbox,
            keys,
            pass,
            readers: Vec::new(),
            answerers: Vec::new(),
            hides_prompts: false,
            phones: Vec::new(),
            reported: events_before,
            events_before,
            queued: VecDeque::new(),
            unsent: VecDeque::new(),
            under_way: HashMap::new(),
            unconfirmed: HashMap::new(),
            next_tag: 0,
            turned_down: (VecDeque::new(), Instant::now()),
        }
    }

    pub fn acknowledge(&self, seq: i64) {
        self.outbox.send(&ToRelay::Ack { seq }, &[]);
    }

    pub fn request(&mut self, sandbox: &Sandbox, request: &Outgoing) {
        let letter = ToApprover::Request { pass: self.pass.clone(), request: request.json.clone(), sent: now() };
        self.send(&letter, Some(Contents::Request(request.id)));
        self.ask_phones(sandbox, request);
    }

    /// A computer still gets the request if the relay turns this down, so its reply is not heeded.
    pub fn report(&mut self, about: CallId, report: Report) {
        let (rings, letter) = (report.rings(), ToPhone::Report { pass: self.pass.clone(), report });
        for phone in &self.phones {
            let Ok(sealed) = seal_letter(&self.keys, phone, &letter, &mut rand::rng()) else { continue };
            self.next_tag += 1;
            self.outbox.send(&ToRelay::SendToPhone { tag: self.next_tag, to: phone.id, about, rings }, &sealed);
        }
    }

    /// For a letter that is not sent again if it is lost.
    pub fn tell(&mut self, letter: impl FnOnce(Pass) -> ToApprover) {
        self.send(&letter(self.pass.clone()), None);
    }

    pub fn batch(&mut self, path: PathBuf) {
        self.reported = self.reported.max(journal::written_by(&path));
        self.queued.push_back(path);
        self.send_history();
    }

    pub fn has_sent_all_history(&self) -> bool {
        self.queued.is_empty() && self.unsent.is_empty() && self.under_way.is_empty()
    }

    fn send_history(&mut self) {
        while self.under_way.values().sum::<usize>() < UNHURRIED_BYTES {
            if let Some((path, letter)) = self.unsent.pop_front() {
                self.send(&letter, Some(Contents::Batch(path)));
                continue;
            }
            let Some(path) = self.queued.pop_front() else { return };
            let Ok(mut events) = journal::read(&path) else { continue };
            if self.hides_prompts {
                events = events.into_iter().map(without_prompts).collect();
            }
            for finished in events.iter().filter_map(|event| end_of_turn(event)) {
                self.tell(|pass| ToApprover::Finished { pass, finished });
            }
            let mut after = journal::written_by(&path).saturating_sub(events.len() as u64 + self.events_before);
            let only_the_count = events.is_empty().then_some(&[][..]);
            for events in in_letters(&events).chain(only_the_count) {
                let letter = ToApprover::Events { pass: self.pass.clone(), events: events.to_vec(), after };
                self.unsent.push_back((path.clone(), letter));
                after += events.len() as u64;
            }
        }
    }

    fn send(&mut self, letter: &ToApprover, contents: Option<Contents>) {
        for device in &self.readers {
            let Ok(sealed) = seal_letter(&self.keys, device, letter, &mut rand::rng()) else { continue };
            self.next_tag += 1;
            let (tag, to) = (self.next_tag, device.id);
            self.unconfirmed.extend(contents.clone().map(|contents| (tag, contents)));
            if let Some(Contents::Batch(_)) = contents {
                self.under_way.insert(tag, sealed.len());
                self.outbox.send(&ToRelay::SendHistory { tag, to }, &sealed);
            } else {
                self.outbox.send(&ToRelay::Send { tag, to }, &sealed);
            }
        }
    }

    /// The relay stored a letter. A batch is removed from disk once all of it is stored.
    pub fn stored(&mut self, tag: u64) -> Option<Contents> {
        let contents = self.unconfirmed.remove(&tag);
        if let Some(batch @ Contents::Batch(path)) = &contents
            && !self.unconfirmed.values().any(|other| other == batch)
            && self.unsent.front().is_none_or(|(next, _)| next != path)
            && !self.queued.contains(path)
        {
            let _ = files::remove(path);
        }
        self.under_way.remove(&tag);
        self.send_history();
        contents
    }

    /// The relay turned a letter down. It stays unconfirmed, so a batch stays on disk.
    pub fn rejected(&mut self, tag: u64) -> Option<Contents> {
        let (contents, (batches, latest)) = (self.unconfirmed.get(&tag).cloned(), &mut self.turned_down);
        if let Some(Contents::Batch(path)) = &contents {
            batches.extend((!batches.contains(path)).then(|| path.clone()));
            *latest = Instant::now();
        }
        self.under_way.remove(&tag);
        self.send_history();
        contents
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

/// An event that has none, or that another version wrote, stays as it is.
fn without_prompts(json: Box<RawValue>) -> Box<RawValue> {
    let Ok(written) = serde_json::from_str::<Event>(json.get()) else { return json };
    let mut event = written.clone();
    event.forget_prompts();
    if event == written { json } else { countersign_core::to_raw_json(&event) }
}

/// The value of an event that the person is to hear of at once, however much history is on its way.
fn end_of_turn(event: &RawValue) -> Option<Box<RawValue>> {
    #[derive(Deserialize)]
    struct OfATurn {
        finished: Box<RawValue>,
    }
    let json = Some(event.get()).filter(|json| json.starts_with(r#"{"finished":"#))?;
    serde_json::from_str::<OfATurn>(json).ok().map(|event| event.finished)
}
