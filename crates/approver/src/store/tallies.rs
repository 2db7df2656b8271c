//! The running totals over history: calls by time, the values of each filter, and each rule's use.

use std::collections::BTreeMap;

use countersign_core::id::RuleId;
use countersign_core::message::{Authority, Outcome};
use countersign_core::to_json;
use countersign_inbox::entry::StoredEntry;
use sqlx::query;

use super::{Result, Transaction};
use crate::history::Position;

const QUARTER_HOUR: i64 = 15 * 60 * 1000;

/// A longer value can be filtered by, but is not offered.
const LONGEST_VALUE: usize = 512;

/// What a batch changes.
#[derive(Default)]
pub struct Tallies {
    /// Allowed, asked and denied.
    counts: BTreeMap<i64, [i64; 3]>,
    /// These two have a count and the latest time.
    values: BTreeMap<(&'static str, String), (i64, i64)>,
    rules: BTreeMap<RuleId, (i64, i64)>,
}

impl Tallies {
    pub fn add(&mut self, kept: &StoredEntry, position: Position) {
        self.count(kept, position, 1);
        self.count_rules(kept, position, 1);
    }

    pub fn replace(&mut self, old: &StoredEntry, position: Position) {
        self.count(old, position, -1);
        self.count_rules(old, position, -1);
    }

    pub fn prune(&mut self, old: &StoredEntry, position: Position) {
        self.count(old, position, -1);
    }

    fn count(&mut self, kept: &StoredEntry, position: Position, by: i64) {
        let at = position.time().0;
        for (facet, value) in
            crate::history::Facet::all_of(kept).into_iter().filter(|(_, value)| value.len() <= LONGEST_VALUE)
        {
            let (count, last) = self.values.entry((facet.name(), value.to_owned())).or_default();
            (*count, *last) = (*count + by, at.max(*last));
        }
        let Some(record) = kept.record() else { return };
        let column = match &record.outcome {
            outcome if matches!(outcome.authority(), Some(Authority::Person { .. })) => 1,
            Outcome::Allowed(_) => 0,
            Outcome::Unanswered | Outcome::Cancelled | Outcome::Unreachable { .. } => 1,
            Outcome::Denied(_) | Outcome::Failed { .. } => 2,
        };
        self.counts.entry(at - at % QUARTER_HOUR).or_default()[column] += by;
    }

    fn count_rules(&mut self, kept: &StoredEntry, position: Position, by: i64) {
        for rule in kept.rules() {
            let (count, last) = self.rules.entry(rule).or_default();
            (*count, *last) = (*count + by, position.time().0.max(*last));
        }
    }

    pub async fn write(self, transaction: &mut Transaction) -> Result<()> {
        let counts = query(
            "INSERT INTO history_counts
             SELECT value ->> 0, value ->> '$[1][0]', value ->> '$[1][1]', value ->> '$[1][2]' FROM json_each($1) WHERE 1
             ON CONFLICT DO UPDATE
             SET allowed = allowed + excluded.allowed, asked = asked + excluded.asked, denied = denied + excluded.denied",
        );
        transaction.run(counts.bind(to_json(&Vec::from_iter(self.counts)))).await?;
        let values = query(
            "INSERT INTO history_values
             SELECT value ->> '$[0][0]', value ->> '$[0][1]', value ->> '$[1][0]', value ->> '$[1][1]'
             FROM json_each($1) WHERE 1
             ON CONFLICT DO UPDATE SET entries = entries + excluded.entries, last = max(last, excluded.last)",
        );
        transaction.run(values.bind(to_json(&Vec::from_iter(self.values)))).await?;
        transaction.run(query("DELETE FROM history_values WHERE entries <= 0")).await?;
        let rules = query(
            "INSERT INTO rule_use SELECT value ->> 0, value ->> '$[1][1]', value ->> '$[1][0]' FROM json_each($1) WHERE 1
             ON CONFLICT DO UPDATE SET calls = calls + excluded.calls, last = max(last, excluded.last)",
        );
        transaction.run(rules.bind(to_json(&Vec::from_iter(self.rules)))).await.map(drop)
    }
}
