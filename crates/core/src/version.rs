//! The version of a person's rules: how much of each device's log went into them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::id::KeyId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub lengths: BTreeMap<KeyId, u64>,
    pub revoked_devices: BTreeSet<KeyId>,
}

impl Version {
    /// Whether this has seen everything that `other` has.
    ///
    /// Of two versions made apart, neither includes the other, so neither can undo the other's revocations.
    /// A revoked device's log is left out: its last entries may have been lost with it.
    pub fn includes(&self, other: &Version) -> bool {
        let seen = |(device, length): (&KeyId, &u64)| {
            self.revoked_devices.contains(device) || self.lengths.get(device).is_some_and(|ours| ours >= length)
        };
        self.revoked_devices.is_superset(&other.revoked_devices) && other.lengths.iter().all(seen)
    }

    pub fn total(&self) -> u64 {
        self.lengths.values().fold(0, |sum, length| sum.saturating_add(*length))
    }
}
