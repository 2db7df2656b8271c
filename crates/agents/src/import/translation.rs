//! The rules that a file became, and what was changed or left behind on the way.

use countersign_core::id::RuleId;
use countersign_core::rule::{Effect, Rule, Subject};
use countersign_core::text::one_line;

/// The calls that an entry is about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Shell,
    Reads,
    Writes,
    Fetch,
    Tools,
    Any,
}

/// What one entry becomes.
#[derive(Default)]
pub(super) struct Carried {
    pub subjects: Vec<Subject>,
    /// Calls among which are those that the entry meant. They are asked about each time.
    pub suspects: Vec<Subject>,
    /// How the rules differ from the entry.
    pub change: Option<String>,
    /// What the agent is told of a refusal.
    pub note: Option<String>,
}

impl Carried {
    pub fn all(subjects: Vec<Subject>) -> Self {
        Self { subjects, ..Self::default() }
    }

    pub fn one(subject: Subject) -> Self {
        Self::all(vec![subject])
    }

    pub fn changed(self, how: impl Into<String>) -> Self {
        Self { change: Some(how.into()), ..self }
    }

    /// For an entry that holds only under a `condition` that no rule can state.
    pub fn without(mut self, condition: &str, effect: Effect) -> Result<Self, String> {
        if effect == Effect::Allow {
            return Err(format!("{condition} has no equivalent"));
        }
        self.suspects.append(&mut self.subjects);
        Ok(self.changed(format!("{condition} has no equivalent, so every such call asks, each time")))
    }
}

#[derive(Default)]
pub struct Translation {
    pub rules: Vec<Rule>,
    /// The entry that each rule came from.
    entries: Vec<(String, Kind)>,
    remarks: Vec<Remark>,
    pub(super) lost_exceptions: Vec<Kind>,
}

#[derive(PartialEq)]
struct Remark {
    is_carried: bool,
    entry: String,
    why: String,
}

impl Translation {
    /// A line for each entry that was changed or left behind.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        self.remarks.iter().map(|Remark { is_carried, entry, why }| {
            let fate = if *is_carried { "Changed" } else { "Not carried over" };
            format!("{fate}: {} ({})", one_line(entry, 200), one_line(why, 400))
        })
    }

    pub(super) fn add(&mut self, entry: &str, effect: Effect, kind: Kind, carried: Result<Carried, String>) {
        match carried {
            Ok(Carried { subjects, suspects, change, note }) => {
                let subjects = subjects.into_iter().map(|subject| (effect, subject));
                for (effect, subject) in subjects.chain(suspects.into_iter().map(|one| (Effect::AskEach, one))) {
                    self.rules.push(Rule { note: note.clone(), ..Rule::new(RuleId([0; 8]), effect, subject) });
                    self.entries.push((entry.to_owned(), kind));
                }
                if let Some(how) = change {
                    self.remark(true, entry, how);
                }
            }
            Err(why) => {
                self.leave(entry, why);
                if effect != Effect::Allow && !self.lost_exceptions.contains(&kind) {
                    self.lost_exceptions.push(kind);
                }
            }
        }
    }

    /// For an entry that limits no `allow`.
    pub(super) fn leave(&mut self, entry: &str, why: impl Into<String>) {
        self.remark(false, entry, why.into());
    }

    fn remark(&mut self, is_carried: bool, entry: &str, why: String) {
        let remark = Remark { is_carried, entry: entry.to_owned(), why };
        if self.remarks.last() != Some(&remark) {
            self.remarks.push(remark);
        }
    }

    /// Takes on the stricter rules of a file that the agent reads together with this one.
    pub(super) fn limit_by(&mut self, other: Translation) {
        for (rule, entry) in other.rules.into_iter().zip(other.entries) {
            if rule.effect != Effect::Allow {
                self.rules.push(rule);
                self.entries.push(entry);
            }
        }
        self.lost_exceptions.extend(other.lost_exceptions);
    }

    /// Also drops a rule that is there twice.
    pub(super) fn drop_unguarded_allows(&mut self) {
        let mut seen = std::collections::HashSet::new();
        for (rule, (entry, kind)) in std::mem::take(&mut self.rules).into_iter().zip(std::mem::take(&mut self.entries))
        {
            let is_limited = self.lost_exceptions.iter().any(|lost| *lost == kind || *lost == Kind::Any);
            if rule.effect == Effect::Allow && is_limited {
                self.remarks.retain(|remark| !remark.is_carried || remark.entry != entry);
                self.leave(&entry, "a stricter entry that may limit it was not carried over");
            } else if seen.insert(countersign_core::to_json(&(rule.effect, &rule.subject))) {
                self.rules.push(rule);
                self.entries.push((entry, kind));
            }
        }
    }
}
