//! An entry that stands for all of a log before it. It keeps the log short, and joins two branches of it.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Continuation, Entry, Log, Logged, Logs};
use crate::change::Change;
use crate::id::RuleId;
use crate::keys::{Keys, Purpose, Untrusted};
use crate::signed::Signed;
use crate::time::Timestamp;
use crate::version::Trail;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Summary<C> {
    /// Of what it stands for.
    pub trail: Trail,
    pub changes: Vec<Dated<C>>,
}

/// A change, after the index and the time of the entry that made it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Dated<C>(pub u64, pub Timestamp, pub C);

impl Summary<Change> {
    pub fn read(Summary { trail, changes }: Summary<&RawValue>) -> Self {
        let read = |Dated(index, at, raw)| Change::read(raw).into_iter().map(move |change| Dated(index, at, change));
        Self { trail, changes: changes.into_iter().flat_map(read).collect() }
    }
}

impl Logs {
    /// Sums up this device's own log, without the rules that are `revoked` or that had ended by `surely_past`.
    ///
    /// A revocation stays, since an older copy of the log may still bring its rule, unless that has ended too.
    pub fn compact(
        &self,
        keys: &Keys,
        revoked: &BTreeSet<RuleId>,
        surely_past: Timestamp,
        now: Timestamp,
    ) -> Result<Continuation, Untrusted> {
        let mut ended = HashSet::new();
        let is_needed = |change: &Change| match change {
            Change::AddRule(rule) if rule.scope.has_expired(surely_past) => {
                ended.insert(rule.id);
                false
            }
            Change::AddRule(rule) => rule.scope.expires.is_some() || !revoked.contains(&rule.id),
            Change::RevokeRule(id) => !ended.contains(id),
            Change::Pin(pin) => !ended.contains(&pin.rule) && !revoked.contains(&pin.rule),
            _ => true,
        };
        self.sum_up(keys, Vec::new(), is_needed, now)
    }

    /// Sums up this device's own log together with `branch`, which it wrote before it was put back from a copy.
    pub fn join(&self, keys: &Keys, branch: Vec<Logged>, now: Timestamp) -> Result<Continuation, Untrusted> {
        self.sum_up(keys, branch, |_| true, now)
    }

    fn sum_up(
        &self,
        keys: &Keys,
        branch: Vec<Logged>,
        mut is_needed: impl FnMut(&Change) -> bool,
        now: Timestamp,
    ) -> Result<Continuation, Untrusted> {
        let (none, mut other) = (Log::default(), Log::default());
        other.extend(branch);
        let own = self.0.get(&keys.id()).unwrap_or(&none);
        let (mut changes, mut seen) = (Vec::new(), HashSet::new());
        // As they were written, so that nothing from a newer Countersign is lost.
        for (_, signed) in own.entries.iter().chain(&other.entries) {
            let entry = serde_json::from_str::<Entry<&RawValue>>(signed.unverified_json());
            for (index, at, raw) in entry.map_err(crate::json::Unreadable::from)?.dated() {
                let raw: &RawValue = raw;
                if seen.insert((index, at.0, raw.get())) && Change::read(raw).iter().all(&mut is_needed) {
                    changes.push(Dated(index, at, raw));
                }
            }
        }
        changes.sort_by_key(|Dated(index, ..)| *index);
        let latest = self.latest().max(other.entries.last().map(|(entry, _)| entry.at));
        let trail = Trail::of(own.trail.marks().iter().chain(other.trail.marks()).copied());
        let entry = Entry {
            index: own.length().max(other.length()),
            previous: None,
            at: latest.map_or(now, |latest| now.max(Timestamp(latest.0.saturating_add(1)))),
            changes: Vec::new(),
            summary: Some(Summary { trail, changes }),
        };
        let signed = Signed::new(keys, Purpose::LogEntry, &entry);
        Ok(Continuation { device: keys.id(), entries: vec![(Entry::read(&signed)?, signed)] })
    }
}
