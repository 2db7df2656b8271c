//! Removing and adding rules as one change, so that no gate sees an edit half made.

use std::collections::HashSet;

use countersign_core::change::Change;
use countersign_core::id::RuleId;
use countersign_core::rule::{Effect, Rule};
use countersign_core::rule_file;

use super::AdminCommand;
use super::rules::{check_count, meaning};
use crate::Error;
use crate::control::Done;

const FORMER_IDS: usize = 16;

impl AdminCommand<'_> {
    /// The output is the ids of the rules that were added.
    pub(super) async fn replace_rules(&mut self, remove: &[RuleId], mut add: Vec<Rule>) -> Result<Done, Error> {
        if add.iter().any(|rule| rule.scope.session.is_some()) {
            return Err(Error::BadInput("only an answer can make a rule for a session".into()));
        }
        let (removed, mut known): (Vec<_>, HashSet<_>) = {
            let state = self.approver.state.lock().await;
            let (removed, kept): (Vec<_>, Vec<_>) = state.policy().rules().partition(|rule| remove.contains(&rule.id));
            (removed.into_iter().cloned().collect(), kept.into_iter().map(meaning).collect())
        };
        add.retain(|rule| known.insert(meaning(rule)));
        check_count(known.len(), &add)?;
        for rule in &mut add {
            rule.formerly = rule.ids().filter(|id| *id != RuleId([0; 8])).take(FORMER_IDS).collect();
            rule.id = RuleId::random(&mut rand::rng());
            // These tell the person where a rule came from and what they saw, so another process may not write them.
            if !matches!(self.source, super::Source::Person) {
                (rule.made_for, rule.shown) = (None, None);
            }
        }
        let loosens = |rule: &Rule| rule.effect != Effect::Allow && !rule.trial;
        if removed.iter().any(loosens) || add.iter().any(|rule| rule.effect == Effect::Allow) {
            let mut lines: Vec<_> = add.iter().map(|rule| format!("Add a rule: {rule}")).collect();
            lines.extend(removed.iter().map(|rule| format!("Remove the rule: {rule}")));
            lines.extend(rule_file::export(&add).split_once('\n').map(|(_, rules)| rules.to_owned()));
            self.confirm(lines.join("\n")).await?;
        }
        let output = add.iter().map(|rule| rule.id.to_string()).collect::<Vec<_>>().join(" ");
        let revocations = removed.iter().map(|rule| Change::RevokeRule(rule.id));
        let changes = revocations.chain(add.into_iter().map(|rule| Change::AddRule(Box::new(rule))));
        Ok(Done { output, ..self.apply(changes.collect()).await? })
    }
}
