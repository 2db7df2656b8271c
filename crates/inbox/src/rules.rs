//! The rules in force, kept up with the logs at a cost that does not grow with their number.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

use countersign_core::change::Change;
use countersign_core::log::Continuation;
use countersign_core::rule::{Key, Rule, RuleIndex};
use countersign_core::rule_set::bound_folders;
use countersign_core::verdict::{Case, Rules};

use crate::{Inbox, Now, Rejected, Step, Write, policy_for};

/// Several times what anyone writes, and well inside what a relay will carry.
const MOST_RULES: usize = 100_000;
/// The log is compacted when this many entries or ended rules have gathered, and an eighth as many as there are rules.
const COMPACT_ENTRIES: usize = 256;
const COMPACT_ENDED: usize = 32;
const COUNT_ENDED_EVERY: Duration = Duration::from_secs(3600);

/// Whether there is room for `rules` in all. The limit never keeps the person from forbidding something.
pub fn check_count(rules: usize, adds_an_allow: bool) -> Result<(), Rejected> {
    match rules > if adds_an_allow { MOST_RULES } else { 2 * MOST_RULES } {
        true if adds_an_allow => Err("that would make more than 100,000 rules; use wildcards, or remove some"),
        true => Err("that would make more than 200,000 rules; use wildcards, or remove some"),
        false => Ok(()),
    }
    .map_err(|why| Rejected::BadInput(why.into()))
}

/// What new entries of the logs have done.
#[derive(Default)]
pub struct RuleNews {
    /// With those that have changed.
    pub added: Vec<Rule>,
    /// These count after `added`.
    pub removed: Vec<Rule>,
    /// Something else has changed too, which may concern every invite.
    pub has_more: bool,
    pub(crate) needs_fold: bool,
}

#[derive(Default)]
pub(crate) struct RulesByKey(HashMap<Key, Vec<Rule>>);

impl RulesByKey {
    pub fn add(&mut self, rule: &Rule) {
        self.0.entry(Key::of_rule(rule)).or_default().push(rule.clone());
    }

    fn remove(&mut self, rule: &Rule) {
        self.0.entry(Key::of_rule(rule)).or_default().retain(|other| other.id != rule.id);
    }

    pub fn has_same_as(&self, rule: &Rule) -> bool {
        self.0.get(&Key::of_rule(rule)).is_some_and(|rules| rules.iter().any(|known| known.is_same_as(rule)))
    }
}

impl Rules for RulesByKey {
    fn for_case(&self, case: &Case<'_>) -> Cow<'_, RuleIndex> {
        let filed = case.keys().into_iter().filter_map(|key| self.0.get(&key)).flatten();
        Cow::Owned(
            filed.filter(|rule| rule.scope.session.is_none_or(|its| Some(its) == case.session)).cloned().collect(),
        )
    }
}

impl Inbox {
    /// Call [`finish_news`](Self::finish_news) after the last.
    pub(crate) fn add_to_logs(&mut self, continuation: Continuation, news: &mut RuleNews) {
        const MOST_ENTRIES: usize = 32;
        news.needs_fold |= continuation.entries.len() > MOST_ENTRIES || continuation.replaces();
        if news.needs_fold {
            return self.logs.add(continuation);
        }
        let device = continuation.device;
        for logged in continuation.entries {
            match if news.needs_fold { None } else { self.policy.extend(&self.logs, device, &logged) } {
                Some(ended) => {
                    for change in &logged.0.changes {
                        match change {
                            Change::AddRule(rule) => {
                                self.rules.add(rule);
                                news.added.push(Rule::clone(rule));
                            }
                            Change::RevokeRule(_) => {}
                            _ => news.has_more = true,
                        }
                    }
                    news.has_more |= logged.0.changes.is_empty();
                    ended.iter().for_each(|rule| self.rules.remove(rule));
                    news.removed.extend(ended);
                }
                None => news.needs_fold = true,
            }
            self.logs.add(Continuation { device, entries: vec![logged] });
        }
    }

    pub(crate) fn finish_news(&mut self, news: &mut RuleNews) {
        if news.needs_fold {
            let policy = policy_for(self.identity.person, self.identity.local_invite, &self.logs);
            let before = std::mem::replace(&mut self.policy, policy).rules.into_iter();
            let mut before: HashMap<_, _> = before.map(|(rule, _)| (rule.id, rule)).collect();
            for rule in self.policy.rules() {
                let old = before.remove(&rule.id);
                if old.as_ref() != Some(rule) {
                    if let Some(old) = &old {
                        self.rules.remove(old);
                    }
                    self.rules.add(rule);
                    news.added.push(rule.clone());
                }
            }
            before.values().for_each(|rule| self.rules.remove(rule));
            news.removed.extend(before.into_values());
            news.has_more = true;
        }
        if news.added.iter().chain(&news.removed).any(|rule| rule.bound_paths().is_some()) {
            self.bound_folders = bound_folders(self.policy.rules());
        }
    }

    pub(crate) fn compact_if_due(&mut self, step: &mut Step, now: Now) {
        let (own, share) = (self.logs.of(self.own_id()), self.policy.rules.len() / 8);
        let mut is_due = own.len() >= COMPACT_ENTRIES.max(share);
        if now.uptime >= self.count_ended_at {
            self.count_ended_at = now.uptime + COUNT_ENDED_EVERY;
            let has_ended =
                |change: &Change| matches!(change, Change::AddRule(rule) if rule.scope.has_expired(now.sure));
            let ended = own.iter().flat_map(|(entry, _)| entry.dated()).filter(|(.., change)| has_ended(change));
            is_due |= ended.count() >= COMPACT_ENDED.max(share);
        }
        // What cannot be read may lie in the entries themselves, and would be lost with them.
        if is_due && self.policy.unread.is_empty() {
            let summary = self.logs.compact(&self.identity.keys, &self.policy.revoked_rules, now.sure, now.time);
            step.writes.extend(summary.map(Write::Log));
        }
    }
}
