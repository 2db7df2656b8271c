//! An agent may run several hooks for one call. Each judges it by the rules and reports it, and history keeps one.

use std::collections::VecDeque;

use countersign_core::id::{CallId, Digest, KeyId};
use countersign_core::message::Record;
use countersign_core::time::Timestamp;

/// An agent runs its hooks for one call together, or one straight after another.
const AT_ONCE_MS: u64 = 60_000;
const MOST_CALLS: usize = 512;

/// The latest calls that hooks have reported, oldest first.
#[derive(Default)]
pub(crate) struct Repeats(VecDeque<Reported>);

struct Reported {
    call: Digest,
    at: Timestamp,
    /// Each hook that has reported it, with its record's id. History has the first.
    by: Vec<(String, CallId)>,
}

impl Repeats {
    /// Whether another hook's record stands for this one. It says the same when a letter comes twice.
    pub fn is_repeat(&mut self, sandbox: KeyId, record: &mut Record) -> bool {
        let Some(hook) = record.seen_by.take() else { return false };
        let Record { id, at, call, origin, outcome, .. } = record;
        let call = Digest::of_json(&(sandbox, call, &origin.agent, &origin.session, &origin.directory, outcome.word()));
        let place_of = |known: &Reported| known.by.iter().position(|(_, known)| known == id);
        if let Some(place) = self.0.iter().filter(|known| known.call == call).find_map(place_of) {
            return place > 0;
        }
        let lacks_this_hook = |known: &&mut Reported| {
            known.call == call
                && known.at.0.abs_diff(at.0) <= AT_ONCE_MS
                && known.by.iter().all(|(other, _)| *other != hook)
        };
        if let Some(known) = self.0.iter_mut().find(lacks_this_hook) {
            known.by.push((hook, *id));
            return true;
        }
        self.0.drain(..self.0.len().saturating_sub(MOST_CALLS - 1));
        self.0.push_back(Reported { call, at: *at, by: vec![(hook, *id)] });
        false
    }
}
