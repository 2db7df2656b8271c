//! The version of a person's rules: how much of each device's log went into them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::id::{Digest, KeyId};

/// How far back a trail reaches, in entries.
const TRAIL_LENGTH: u64 = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub lengths: BTreeMap<KeyId, u64>,
    pub revoked_devices: BTreeSet<KeyId>,
    /// A device that is put back from an older copy writes other entries under the same numbers. These tell them apart.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub trails: BTreeMap<KeyId, Trail>,
}

/// One entry of a log: the log's length up to and with it, and the start of its digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark(pub u64, u32);

impl Mark {
    pub fn new(length: u64, entry: Digest) -> Self {
        Self(length, u32::from_be_bytes(entry.0.as_chunks().0[0]))
    }
}

/// The latest entries of a log, oldest first, with those of any branch that it has taken in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trail(Vec<Mark>);

impl Trail {
    pub(crate) const MARKS: usize = TRAIL_LENGTH as usize;

    pub fn of(marks: impl IntoIterator<Item = Mark>) -> Self {
        let marks = BTreeSet::from_iter(marks);
        let length = marks.last().map_or(0, |last| last.0);
        Self(marks.into_iter().filter(|mark| length - mark.0 < TRAIL_LENGTH).collect())
    }

    pub fn marks(&self) -> &[Mark] {
        &self.0
    }

    /// `None` if the entry is further back than the trail reaches.
    pub fn has(&self, mark: Mark) -> Option<bool> {
        (self.0.last()?.0.saturating_sub(mark.0) < TRAIL_LENGTH).then(|| self.0.contains(&mark))
    }
}

impl Version {
    /// Whether this has seen everything that `other` has, as far as the two can tell.
    ///
    /// Of two versions made apart, neither includes the other, so neither can undo the other's revocations.
    /// A revoked device's log is left out: its last entries may have been lost with it.
    pub fn includes(&self, other: &Version) -> bool {
        self.compare(other, true)
    }

    /// The same, but not if `other` is so far back that only its lengths say so.
    pub fn surely_includes(&self, other: &Version) -> bool {
        self.compare(other, false)
    }

    fn compare(&self, other: &Version, if_unknown: bool) -> bool {
        let seen = |device: &KeyId| {
            self.revoked_devices.contains(device) || self.has_log_of(*device, other).unwrap_or(if_unknown)
        };
        self.revoked_devices.is_superset(&other.revoked_devices) && other.lengths.keys().all(seen)
    }

    /// Whether this has all that `other` has of one device's log. `None` if only the lengths say so.
    pub fn has_log_of(&self, device: KeyId, other: &Version) -> Option<bool> {
        if self.length(device) < other.length(device) {
            return Some(false);
        }
        self.trails.get(&device)?.has(other.last(device)?)
    }

    pub fn length(&self, device: KeyId) -> u64 {
        self.lengths.get(&device).copied().unwrap_or(0)
    }

    pub fn last(&self, device: KeyId) -> Option<Mark> {
        self.trails.get(&device)?.0.last().copied()
    }

    /// With one more entry of `device`'s log.
    pub fn advance(&mut self, device: KeyId, entry: Mark) {
        self.lengths.insert(device, entry.0);
        let earlier = self.trails.remove(&device).unwrap_or_default();
        self.trails.insert(device, Trail::of(earlier.0.into_iter().chain([entry])));
    }

    pub fn total(&self) -> u64 {
        self.lengths.values().fold(0, |sum, length| sum.saturating_add(*length))
    }
}
