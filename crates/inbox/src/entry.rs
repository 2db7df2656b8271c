//! An entry of history as it is stored, and as it moves between devices and into backups.

use std::collections::BTreeSet;
use std::ops::Range;

use countersign_core::id::{CallId, InviteId, KeyId, RuleId};
use countersign_core::message::{Authority, Outcome, Record};
use countersign_core::time::Timestamp;
use serde::{Deserialize, Serialize};

use crate::waiting::Sender;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredEntry {
    Call {
        record: Box<Record>,
        invite: Option<InviteId>,
        sandbox: Option<KeyId>,
    },
    /// `missing` has the numbers of the events that have not arrived.
    Gap {
        id: CallId,
        at: Timestamp,
        invite: InviteId,
        sandbox: KeyId,
        missing: Vec<Range<u64>>,
    },
}

/// How many of each sandbox's events a device has accounted for. One that inherits its history counts on from there.
pub type EventCounts = Vec<(KeyId, u64)>;

impl StoredEntry {
    pub fn new(record: Record, sender: Option<&Sender>) -> Self {
        let (invite, sandbox) = sender.map(|sender| (sender.invite, sender.sandbox.id)).unzip();
        StoredEntry::Call { record: Box::new(record), invite, sandbox }
    }

    pub fn masked(self) -> Self {
        match self {
            StoredEntry::Call { record, invite, sandbox } => {
                StoredEntry::Call { record: Box::new(record.masked()), invite, sandbox }
            }
            gap => gap,
        }
    }

    /// With the outcome that its own gate reports. That changes neither what was asked, nor a device's no into its yes.
    ///
    /// Nor does a rule take the place of the person's answer. One that went against it gets a second entry, `spare_id`.
    pub fn as_reported(&self, report: StoredEntry, spare_id: CallId) -> Vec<StoredEntry> {
        let Some(expected) = self.record().filter(|_| self.sandbox() == report.sandbox()) else { return Vec::new() };
        let StoredEntry::Call { mut record, invite, sandbox } = report else { return Vec::new() };
        let is_allowed = |outcome: &Outcome| matches!(outcome, Outcome::Allowed(_));
        let device = |record: &Record| match record.outcome.authority() {
            Some(Authority::Person { device, .. }) => Some(*device),
            _ => None,
        };
        record.origin = expected.origin.clone();
        // Another device's answer may have had an edit that this one's had not, or the other way round.
        let is_anothers = device(&record).is_some() && device(&record) != device(expected);
        let asked = expected.edited_from.as_deref().unwrap_or(expected.call.action.subject());
        match (is_anothers, &record.edited_from, &expected.edited_from) {
            (true, Some(_), _) => record.edited_from = Some(asked.to_owned()),
            (_, None, Some(_)) if device(&record) != device(expected) => {
                record.call = expected.call.with_command(asked).unwrap_or_else(|| expected.call.clone());
                return vec![StoredEntry::Call { record, invite, sandbox }];
            }
            _ => (record.call, record.edited_from) = (expected.call.clone(), expected.edited_from.clone()),
        }
        // Only its gate judges an edit, so the person's yes to one that it refused was never more than a wish.
        if expected.edited_from.is_some() && !is_allowed(&record.outcome) {
            return vec![StoredEntry::Call { record, invite, sandbox }];
        }
        match (expected.outcome.authority(), record.outcome.authority()) {
            (Some(Authority::Person { device: asked, .. }), Some(Authority::Person { device, .. }))
                if device == asked && !is_allowed(&expected.outcome) && is_allowed(&record.outcome) =>
            {
                record.outcome = expected.outcome.clone();
            }
            (
                Some(Authority::Person { .. }),
                Some(Authority::Rule { .. } | Authority::Defaults | Authority::Unattended),
            ) => {
                if is_allowed(&expected.outcome) != is_allowed(&record.outcome) {
                    record.id = spare_id;
                    return vec![self.clone(), StoredEntry::Call { record, invite, sandbox }];
                }
                record.outcome = expected.outcome.clone();
            }
            _ => {}
        }
        vec![StoredEntry::Call { record, invite, sandbox }]
    }

    /// As it stands if the sandbox has gone without saying what it did with a yes.
    pub fn uncollected(mut self) -> Option<Self> {
        let StoredEntry::Call { record, .. } = &mut self else { return None };
        let cause = "The answer was yes, but the sandbox had gone, and has not reported that the call ran".into();
        matches!(std::mem::replace(&mut record.outcome, Outcome::Failed { cause }), Outcome::Allowed(_)).then_some(self)
    }

    pub fn record(&self) -> Option<&Record> {
        if let StoredEntry::Call { record, .. } = self { Some(record) } else { None }
    }

    pub fn id(&self) -> CallId {
        match self {
            StoredEntry::Call { record, .. } => record.id,
            StoredEntry::Gap { id, .. } => *id,
        }
    }

    pub fn at(&self) -> Timestamp {
        match self {
            StoredEntry::Call { record, .. } => record.at,
            StoredEntry::Gap { at, .. } => *at,
        }
    }

    pub fn sandbox(&self) -> Option<KeyId> {
        match self {
            StoredEntry::Call { sandbox, .. } => *sandbox,
            StoredEntry::Gap { sandbox, .. } => Some(*sandbox),
        }
    }

    /// The rules that acted on it, or on trial would have.
    pub fn rules(&self) -> BTreeSet<RuleId> {
        let Some(record) = self.record() else { return BTreeSet::new() };
        let deciding = if let Some(Authority::Rule { id, .. }) = record.outcome.authority() { Some(id) } else { None };
        record.rules.iter().chain(record.trials.iter().map(|(rule, _)| rule)).chain(deciding).copied().collect()
    }

    /// Takes events that came late out of a gap, and returns whether it had any of them.
    pub fn fill(&mut self, arrived: &Range<u64>) -> bool {
        let StoredEntry::Gap { missing, .. } = self else { return false };
        let around =
            |hole: &Range<u64>| [hole.start..hole.end.min(arrived.start), hole.start.max(arrived.end)..hole.end];
        let left: Vec<_> = missing.iter().flat_map(around).filter(|hole| !hole.is_empty()).collect();
        !arrived.is_empty() && std::mem::replace(missing, left) != *missing
    }
}
