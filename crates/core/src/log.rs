//! Each device's signed log of changes.
//!
//! A device only adds to its log, until it writes a summary, which stands for all that came before.

mod summary;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use self::summary::{Dated, Summary};
use crate::change::{Change, Unread};
use crate::id::{Digest, KeyId};
use crate::json::{self, Unreadable};
use crate::keys::{Keys, Purpose, Untrusted};
use crate::signed::Signed;
use crate::time::Timestamp;
use crate::version::{Mark, Trail, Version};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry<C = Change> {
    /// Higher than that of the entry before it.
    pub index: u64,
    /// The digest of the entry before it. So the last signature covers the whole log.
    previous: Option<Digest>,
    /// Later than every entry that its device had seen, whatever its clock said.
    pub at: Timestamp,
    pub changes: Vec<C>,
    #[serde(default = "Option::default", skip_serializing_if = "Option::is_none")]
    summary: Option<Summary<C>>,
}

impl<C> Entry<C> {
    /// Each change with the index and time of the entry that made it, which for a summary are earlier ones.
    pub fn dated(&self) -> impl Iterator<Item = (u64, Timestamp, &C)> {
        let earlier = self.summary.iter().flat_map(|summary| &summary.changes);
        let own = self.changes.iter().map(|change| (self.index, self.at, change));
        earlier.map(|Dated(index, at, change)| (*index, *at, change)).chain(own)
    }

    pub fn is_summary(&self) -> bool {
        self.summary.is_some()
    }

    fn begins_a_log(&self) -> bool {
        self.previous.is_none() && (self.index == 0 || self.is_summary())
    }
}

impl Entry {
    /// Each change is read by itself, so that one from a newer Countersign hides no other.
    fn read(signed: &Signed) -> Result<Self, Untrusted> {
        let (Entry { index, previous, at, changes, summary }, unknown) =
            json::with_unknown_fields::<Entry<&RawValue>>(signed.unverified_json())?;
        let unread = |place: &String| Unread { why: Unreadable::field(place), rule: None, may_forbid: true };
        let changes = changes.into_iter().flat_map(Change::read).chain(unknown.first().map(unread).map(Change::Unread));
        Ok(Entry { index, previous, at, changes: changes.collect(), summary: summary.map(Summary::read) })
    }
}

/// An entry, read and as it was signed.
pub type Logged = (Entry, Signed);

pub fn mark_of((entry, signed): &Logged) -> Mark {
    Mark::new(entry.index.saturating_add(1), signed.digest())
}

#[derive(Debug, thiserror::Error)]
pub enum BrokenLog {
    #[error("entry {0} of the log of rules is missing, altered or out of order")]
    Chain(u64),
    #[error("an entry in the log of rules cannot be trusted: {0}")]
    Untrusted(#[from] Untrusted),
    /// With the other branch, whole and checked. Only its own device can [join](Logs::join) the two.
    #[error("the log of rules has two branches, since a device was put back from an older copy")]
    Forked(Vec<Logged>),
}

/// Entries that continue one device's log, checked and ready to add.
pub struct Continuation {
    pub device: KeyId,
    pub entries: Vec<Logged>,
}

impl Continuation {
    /// Whether it takes the place of all that is held of the log.
    pub fn replaces(&self) -> bool {
        self.entries.first().is_some_and(|(first, _)| first.is_summary())
    }
}

#[derive(Clone, Default)]
struct Log {
    entries: Vec<Logged>,
    trail: Trail,
}

impl Log {
    fn extend(&mut self, entries: Vec<Logged>) {
        let summed_up = entries.first().and_then(|(first, _)| first.summary.as_ref()).map(|summary| &summary.trail);
        let earlier = summed_up.unwrap_or(&self.trail).marks().iter().copied();
        self.trail = Trail::of(earlier.chain(entries.iter().rev().take(Trail::MARKS).map(mark_of)));
        self.entries.extend(entries);
    }

    /// Whether that entry, and so all before it, went into this log.
    fn has(&self, mark: Mark) -> bool {
        if let Some(has) = self.trail.has(mark) {
            return has;
        }
        match self.entries.binary_search_by_key(&mark.0, |(entry, _)| entry.index.saturating_add(1)) {
            Ok(found) => mark_of(&self.entries[found]) == mark,
            Err(0) => {
                let summary = self.entries.first().and_then(|(first, _)| first.summary.as_ref());
                summary.is_some_and(|summary| summary.trail.has(mark) != Some(false))
            }
            Err(_) => false,
        }
    }

    fn last(&self) -> Option<Mark> {
        self.trail.marks().last().copied()
    }

    fn length(&self) -> u64 {
        self.last().map_or(0, |last| last.0)
    }
}

/// The logs of all of a person's devices.
#[derive(Clone, Default)]
pub struct Logs(BTreeMap<KeyId, Log>);

impl Logs {
    pub fn lengths(&self) -> BTreeMap<KeyId, u64> {
        self.0.iter().map(|(device, log)| (*device, log.length())).collect()
    }

    /// Of all the logs, whether or not their devices are revoked.
    pub fn version(&self) -> Version {
        let trails = self.0.iter().map(|(device, log)| (*device, log.trail.clone())).collect();
        Version { lengths: self.lengths(), revoked_devices: Default::default(), trails }
    }

    pub fn of(&self, device: KeyId) -> &[Logged] {
        self.0.get(&device).map_or(&[], |log| &log.entries)
    }

    pub fn whole(&self) -> BTreeMap<KeyId, Vec<Signed>> {
        self.beyond(&Version::default())
    }

    /// The entries that logs of that version lack: all of a log, if theirs is another branch of it.
    pub fn beyond(&self, theirs: &Version) -> BTreeMap<KeyId, Vec<Signed>> {
        let rest = |(device, log): (&KeyId, &Log)| {
            let (length, their_trail) = (theirs.length(*device), theirs.trails.get(device));
            let is_forked = match length > log.length() {
                true => their_trail.zip(log.last()).is_some_and(|(trail, last)| trail.has(last) == Some(false)),
                false => theirs.last(*device).is_some_and(|last| !log.has(last)),
            };
            let known = if is_forked { 0 } else { log.entries.partition_point(|(entry, _)| entry.index < length) };
            let rest = Vec::from_iter(log.entries[known..].iter().map(|(_, signed)| signed.clone()));
            (!rest.is_empty()).then_some((*device, rest))
        };
        self.0.iter().filter_map(rest).collect()
    }

    /// The time of the latest entry.
    pub fn latest(&self) -> Option<Timestamp> {
        self.0.values().filter_map(|log| log.entries.last()).map(|(entry, _)| entry.at).max()
    }

    /// Signs the next entry of this device's own log.
    pub fn write(&self, keys: &Keys, changes: Vec<Change>, now: Timestamp) -> Continuation {
        self.write_past(keys, 0, changes, now)
    }

    /// The same, numbered past a log of `length` that this device once had, and has lost.
    pub fn write_past(&self, keys: &Keys, length: u64, changes: Vec<Change>, now: Timestamp) -> Continuation {
        let own = self.0.get(&keys.id());
        let entry = Entry {
            index: own.map_or(0, Log::length).max(length),
            previous: own.and_then(|own| own.entries.last()).map(|(_, last)| last.digest()),
            at: self.latest().map_or(now, |latest| now.max(Timestamp(latest.0.saturating_add(1)))),
            changes,
            summary: None,
        };
        let signed = Signed::new(keys, Purpose::LogEntry, &entry);
        Continuation { device: keys.id(), entries: vec![(entry, signed)] }
    }

    /// Checks entries of `device`'s log that came from storage, a relay or another device. Known ones are skipped.
    pub fn check(&self, device: KeyId, offered: Vec<Signed>) -> Result<Continuation, BrokenLog> {
        let mut entries = Vec::<Logged>::new();
        for signed in offered {
            let entry = Entry::read(&signed)?;
            let follows = |(before, signed): &Logged| {
                entry.index > before.index && entry.previous == Some(signed.digest()) && !entry.is_summary()
            };
            if signed.claimed_signer() != device || !entries.last().is_none_or(follows) {
                return Err(BrokenLog::Chain(entry.index));
            }
            entries.push((entry, signed));
        }
        let none = Log::default();
        let held = self.0.get(&device).unwrap_or(&none);
        let Some(last) = entries.last().filter(|last| !held.has(mark_of(last))) else {
            return Ok(Continuation { device, entries: Vec::new() });
        };
        last.1.verified_json(Purpose::LogEntry)?;

        let previous = held.entries.last().map(|(_, last)| last.digest());
        let is_next = |(entry, _): &Logged| {
            previous.is_some() && entry.previous == previous && entry.index >= held.length() && !entry.is_summary()
        };
        if let Some(next) = entries.iter().position(is_next) {
            return Ok(Continuation { device, entries: entries.split_off(next) });
        }
        if !entries[0].0.begins_a_log() {
            return Err(BrokenLog::Chain(held.length()));
        }
        let mut branch = Log::default();
        branch.extend(entries);
        match held.last() {
            Some(last) if !branch.has(last) => Err(BrokenLog::Forked(branch.entries)),
            _ => Ok(Continuation { device, entries: branch.entries }),
        }
    }

    /// Whether it replaces a log that it is too far ahead of to show that it has all of.
    pub fn may_lose_entries(&self, continuation: &Continuation) -> bool {
        let summary = continuation.entries.first().and_then(|(first, _)| first.summary.as_ref());
        let last = self.0.get(&continuation.device).and_then(Log::last);
        summary.zip(last).is_some_and(|(summary, last)| summary.trail.has(last).is_none())
    }

    pub fn add(&mut self, continuation: Continuation) {
        if continuation.replaces() {
            self.0.remove(&continuation.device);
        }
        if !continuation.entries.is_empty() {
            self.0.entry(continuation.device).or_default().extend(continuation.entries);
        }
    }
}
