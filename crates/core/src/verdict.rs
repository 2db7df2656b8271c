//! Judging a call: the strictest matching rule decides each part, and the strictest part decides the call.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::call::{Action, Call, Dialect, Naming, Origin, SessionKey};
use crate::defaults;
use crate::id::InviteId;
use crate::part::{Command, Part, Standing};
use crate::rule::{Effect, Key, Rule, RuleIndex, Subject};
use crate::time::Timestamp;

/// In order of strictness.
#[must_use]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Only the shipped defaults cover it, so the agent's own checks still apply.
    Harmless,
    Allow,
    Ask,
    AskSession,
    AskEach,
    Deny,
}

impl From<Effect> for Verdict {
    fn from(effect: Effect) -> Self {
        match effect {
            Effect::Allow => Verdict::Allow,
            Effect::AskSession => Verdict::AskSession,
            Effect::AskEach => Verdict::AskEach,
            Effect::Deny => Verdict::Deny,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Verdict::Harmless | Verdict::Allow => "allow",
            Verdict::Ask => "ask",
            Verdict::AskSession => "ask-session",
            Verdict::AskEach => "ask-each",
            Verdict::Deny => "deny",
        })
    }
}

/// Everything that a verdict depends on, apart from the rules.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub call: &'a Call,
    pub parts: &'a [Part],
    pub origin: &'a Origin,
    pub invite: Option<InviteId>,
    pub session: Option<SessionKey>,
    pub now: Timestamp,
    /// False when the rules are too stale to trust an `allow`. Stricter rules never lapse.
    pub honour_allow: bool,
    pub use_defaults: bool,
}

#[derive(Clone, Debug)]
pub struct Judgement<'a> {
    pub verdict: Verdict,
    /// The rule behind the verdict, if one rule is.
    pub rule: Option<&'a Rule>,
    pub parts: Vec<Finding<'a>>,
    /// The rules on trial that would have changed the verdict of some part.
    pub trials: Vec<&'a Rule>,
}

#[derive(Clone, Debug)]
pub struct Finding<'a> {
    pub part: &'a Part,
    pub verdict: Verdict,
    pub rule: Option<&'a Rule>,
}

impl<'a> Case<'a> {
    fn line(&self) -> Option<&'a str> {
        match &self.call.action {
            Action::Shell { command, .. } => Some(command),
            _ => None,
        }
    }

    /// The keys of every rule that [`Case::judge`] could look at.
    pub fn keys(&self) -> BTreeSet<Key> {
        let of_parts = self.parts.iter().flat_map(|part| Key::of_part(part, self.origin));
        self.line().into_iter().flat_map(Key::of_line).chain(of_parts).collect()
    }

    pub fn judge(&self, rules: &'a RuleIndex) -> Judgement<'a> {
        let in_force = |rule: &&Rule| rule.scope.holds(self) && (self.honour_allow || rule.effect != Effect::Allow);
        let is_this_line = |rule: &&Rule| match (&rule.subject, &self.call.action) {
            (Subject::Line(exact), Action::Shell { command, .. }) => exact.matches(command),
            (Subject::Command(pattern), Action::Shell { command, dialect: Dialect::Other }) => {
                pattern.exact && pattern.source() == *command
            }
            _ => false,
        };
        let line_keys = self.line().map(Key::of_line).unwrap_or_default();
        let for_the_line: Vec<_> = rules.under(&line_keys).filter(in_force).filter(is_this_line).collect();

        let (mut parts, mut trials) = (Vec::new(), Vec::<&Rule>::new());
        for part in self.parts {
            let keys = Key::of_part(part, self.origin);
            let candidates: Vec<_> = rules.under(&keys).filter(in_force).collect();
            let matching = candidates.iter().filter(|rule| rule.matches(part, self)).chain(&for_the_line).copied();
            let (on_trial, real): (Vec<_>, Vec<_>) = matching.partition(|rule| rule.trial);
            let mut finding = self.find(part, &real);
            if finding.verdict < Verdict::Ask && !for_the_line.iter().any(|rule| !rule.trial) {
                finding = doubt(finding, &candidates, rules.binds_paths);
            }
            for rule in on_trial {
                let changes = self.find(part, &[&real[..], &[rule]].concat()).verdict != finding.verdict;
                if changes && !trials.iter().any(|known| known.id == rule.id) {
                    trials.push(rule);
                }
            }
            parts.push(finding);
        }
        let strictest = parts.iter().rev().max_by_key(|finding| finding.verdict);
        // Parts that need no `allow` cannot let a call through by themselves.
        let strictest = strictest
            .filter(|finding| finding.verdict > Verdict::Harmless || !self.parts.iter().all(Part::needs_no_allow));
        let (verdict, rule) = strictest.map_or((Verdict::Ask, None), |finding| (finding.verdict, finding.rule));
        Judgement { verdict, rule, parts, trials }
    }

    fn find(&self, part: &'a Part, matching: &[&'a Rule]) -> Finding<'a> {
        let strictest = matching.iter().copied().max_by_key(|rule| rule.effect);
        let for_session =
            || matching.iter().copied().find(|rule| rule.effect == Effect::Allow && rule.scope.session.is_some());
        let rule = match strictest {
            Some(rule) if rule.effect == Effect::AskSession => for_session().or(strictest),
            _ => strictest,
        };
        let floor = match part {
            Part::Guarded(_) | Part::Secret { .. } => Verdict::AskEach,
            Part::Mcp(tool) if tool.naming == Naming::Ambiguous => Verdict::AskEach,
            _ => Verdict::Harmless,
        };
        match rule.map(|rule| Verdict::from(rule.effect)) {
            Some(verdict) if verdict >= floor => Finding { part, verdict, rule },
            Some(_) => Finding { part, verdict: floor, rule: None },
            None => Finding { part, verdict: self.unmatched(part).max(floor), rule: None },
        }
    }

    fn unmatched(&self, part: &Part) -> Verdict {
        let is_harmless = || match part {
            Part::Command(command) => command.standing == Standing::Harmless,
            Part::Read(file) => defaults::may_read(file, self.origin),
            Part::Tool(name) => defaults::is_bookkeeping(name, &self.call.args),
            _ => false,
        };
        if part.needs_no_allow() || (self.use_defaults && is_harmless()) { Verdict::Harmless } else { Verdict::Ask }
    }
}

/// An allowed command whose arguments could turn out to be what a stricter rule names is asked about.
fn doubt<'a>(finding: Finding<'a>, candidates: &[&'a Rule], binds_paths: bool) -> Finding<'a> {
    let Part::Command(command @ Command { standing: Standing::NeedsAllow | Standing::Harmless, .. }) = finding.part
    else {
        return finding;
    };
    let threatens = |rule: &&&Rule| {
        rule.effect != Effect::Allow
            && !rule.trial
            && matches!(&rule.subject, Subject::Command(pattern) if pattern.might_become(command))
    };
    match candidates.iter().find(threatens) {
        Some(rule) => Finding { verdict: Verdict::Ask, rule: Some(rule), ..finding },
        None if binds_paths && command.names_unknown_files => Finding { verdict: Verdict::Ask, ..finding },
        None => finding,
    }
}

impl Judgement<'_> {
    /// Whether it must not run unattended: a stricter rule might bind it when it runs, or only a person may say yes.
    pub fn needs_a_person(&self) -> bool {
        let doubtful = |finding: &Finding<'_>| {
            finding.rule.is_some()
                || matches!(finding.part, Part::Unknown(_) | Part::Command(Command { names_unknown_files: true, .. }))
                || matches!(finding.part, Part::Server { .. } | Part::HeldUpstream)
        };
        self.parts.iter().any(|finding| finding.verdict == Verdict::Ask && doubtful(finding))
    }
}
