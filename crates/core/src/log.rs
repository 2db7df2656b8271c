//! Each device's append-only signed log of changes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::change::{Change, Unread};
use crate::id::{Digest, KeyId};
use crate::json::{self, Unreadable};
use crate::keys::{Keys, Purpose, Untrusted};
use crate::signed::Signed;
use crate::time::Timestamp;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry<C = Change> {
    pub index: u64,
    /// The digest of the entry before it. So the last signature covers the whole log.
    previous: Option<Digest>,
    /// Later than every entry that its device had seen, whatever its clock said.
    pub at: Timestamp,
    pub changes: Vec<C>,
}

impl Entry {
    /// Each change is read by itself, so that one from a newer Countersign hides no other.
    fn read(signed: &Signed) -> Result<Self, Untrusted> {
        let (Entry { index, previous, at, changes }, unknown) =
            json::with_unknown_fields::<Entry<&RawValue>>(signed.unverified_json())?;
        let unread = |place: &String| Unread { why: Unreadable::field(place), rule: None, may_forbid: true };
        let changes = changes.into_iter().flat_map(Change::read).chain(unknown.first().map(unread).map(Change::Unread));
        Ok(Entry { index, previous, at, changes: changes.collect() })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BrokenLog {
    #[error("entry {0} of the log of rules is missing, altered or out of order")]
    Chain(u64),
    #[error("an entry in the log of rules cannot be trusted: {0}")]
    Untrusted(#[from] Untrusted),
}

/// Entries that continue one device's log, checked and ready to add.
pub struct Continuation {
    pub device: KeyId,
    pub entries: Vec<(Entry, Signed)>,
}

/// The logs of all of a person's devices.
#[derive(Clone, Default)]
pub struct Logs(BTreeMap<KeyId, Vec<(Entry, Signed)>>);

impl Logs {
    pub fn lengths(&self) -> BTreeMap<KeyId, u64> {
        self.0.iter().map(|(device, entries)| (*device, entries.len() as u64)).collect()
    }

    pub fn of(&self, device: KeyId) -> &[(Entry, Signed)] {
        self.0.get(&device).map_or(&[], Vec::as_slice)
    }

    /// The entries that logs of these `lengths` lack.
    pub fn beyond(&self, lengths: &BTreeMap<KeyId, u64>) -> BTreeMap<KeyId, Vec<Signed>> {
        let rest = |(device, entries): (&KeyId, &Vec<(Entry, Signed)>)| {
            let rest = entries
                .get(lengths.get(device).map_or(0, |length| *length as usize)..)
                .filter(|rest| !rest.is_empty())?;
            Some((*device, rest.iter().map(|(_, signed)| signed.clone()).collect()))
        };
        self.0.iter().filter_map(rest).collect()
    }

    /// Signs the next entry of this device's own log.
    pub fn write(&self, keys: &Keys, changes: Vec<Change>, now: Timestamp) -> Continuation {
        let own = self.of(keys.id());
        let latest = self.0.values().filter_map(|entries| entries.last()).map(|(entry, _)| entry.at).max();
        let at = latest.map_or(now, |latest| now.max(Timestamp(latest.0.saturating_add(1))));
        let entry = Entry { index: own.len() as u64, previous: own.last().map(|(_, last)| last.digest()), at, changes };
        let signed = Signed::new(keys, Purpose::LogEntry, &entry);
        Continuation { device: keys.id(), entries: vec![(entry, signed)] }
    }

    /// Checks entries of `device`'s log that came from storage or from another device. Known ones are skipped.
    pub fn check(&self, device: KeyId, offered: Vec<Signed>) -> Result<Continuation, BrokenLog> {
        let held = self.of(device);
        let mut previous = held.last().map(|(_, last)| last.digest());
        let mut entries = Vec::new();
        for signed in offered {
            let entry = Entry::read(&signed)?;
            if held.get(entry.index as usize).is_some_and(|(_, known)| *known == signed) {
                continue;
            }
            let index = (held.len() + entries.len()) as u64;
            if (entry.index, entry.previous, signed.claimed_signer()) != (index, previous, device) {
                return Err(BrokenLog::Chain(index));
            }
            previous = Some(signed.digest());
            entries.push((entry, signed));
        }
        if let Some((_, last)) = entries.last() {
            last.verified_json(Purpose::LogEntry)?;
        }
        Ok(Continuation { device, entries })
    }

    pub fn add(&mut self, continuation: Continuation) {
        if !continuation.entries.is_empty() {
            self.0.entry(continuation.device).or_default().extend(continuation.entries);
        }
    }
}
