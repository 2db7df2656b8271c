//! Verdicts with nothing asked and nothing run, for `rules check` and the window. Files are looked up on this disk.

use countersign_core::call::{Call, Origin};
use countersign_core::content;
use countersign_core::files::{Files, Unseen};
use countersign_core::id::{InviteId, Nonce};
use countersign_core::memory::{self, Offer};
use countersign_core::message::{Authority, Record};
use countersign_core::part::Part;
use countersign_core::policy::Policy;
use countersign_core::rule::{Effect, PathPattern, Rule, RuleIndex};
use countersign_core::rule_set::bound_folders;
use countersign_core::time::Timestamp;
use countersign_core::verdict::{self, Case, Judgement, Ruling, Terms, Verdict};
use countersign_home::clock::Clock;
use countersign_home::disk::Disk;
use countersign_home::{Home, now, secrets_in_environment};
use countersign_shell::Guard;
use serde::Serialize;

use crate::Error;

pub struct DryRun<'a> {
    policy: &'a Policy,
    guard: Guard,
    rules: RuleIndex,
    bound_folders: Vec<PathPattern>,
    /// How far the clock has leapt too lately to be believed.
    leapt_ms: i64,
}

impl<'a> DryRun<'a> {
    /// By the policy's rules, and `further` ones.
    pub fn new(policy: &'a Policy, further: &[Rule], guard: Guard) -> Self {
        let all = || policy.rules().chain(further);
        Self { policy, guard, rules: all().cloned().collect(), bound_folders: bound_folders(all()), leapt_ms: 0 }
    }

    /// Has it doubt the clock as far as the gates of `home` do.
    pub fn by_the_clock_of(self, home: &Home) -> Self {
        Self { leapt_ms: Clock::leapt_ms_in(home), ..self }
    }

    pub fn judge(&self, call: &Call, origin: &Origin, invite: Option<InviteId>) -> Result<Judgement, Error> {
        self.with_judgement(call, origin, invite, |_, _, judgement| judgement)
    }

    /// What the dialog would propose for a past call today. `None` if a rule decides it already.
    pub fn proposal(&self, record: &Record, invite: Option<InviteId>, salt: Nonce) -> Option<Offer> {
        let first_offer = |case: &Case<'_>, terms: &Terms<'_>, judgement: Judgement| {
            let offers = memory::offers(case, terms, &judgement, salt);
            if judgement.verdict == Verdict::Ask { offers.into_iter().next() } else { None }
        };
        self.with_judgement(&record.call, &record.origin, invite, first_offer).ok()?
    }

    fn with_judgement<T>(
        &self,
        call: &Call,
        origin: &Origin,
        invite: Option<InviteId>,
        read: impl FnOnce(&Case<'_>, &Terms<'_>, Judgement) -> T,
    ) -> Result<T, Error> {
        let files: &dyn Files = if origin.files_unseen { &Unseen } else { &Disk };
        let bad_input = |why: &dyn std::fmt::Display| Error::BadInput(why.to_string());
        let mut parts = countersign_shell::parts(call, origin, files, &self.guard).map_err(|why| bad_input(&why))?;
        let secret = content::secret_in(call, secrets_in_environment).map_err(|why| bad_input(&why))?;
        parts.extend(secret.map(|(part, _)| part));
        let other_now = (self.leapt_ms != 0).then(|| Timestamp(now().0.saturating_sub(self.leapt_ms)));
        let case = Case { invite, other_now, ..Case::new(call, &parts, origin, now()) };
        let terms = self.policy.terms(invite, &self.bound_folders);
        Ok(read(&case, &terms, verdict::judge(&case, &terms, &self.rules, files)))
    }
}

/// A judgement in words. They may hold an agent's text.
#[derive(Serialize)]
pub struct Explanation {
    pub verdict: String,
    pub because: String,
    pub parts: Vec<PartExplanation>,
}

#[derive(Serialize)]
pub struct PartExplanation {
    pub verdict: String,
    pub part: String,
    pub because: String,
}

impl Explanation {
    pub fn of(judgement: &Judgement, name: &impl Fn(&Rule) -> String) -> Self {
        let by_rules = || because(judgement.verdict, judgement.rule.as_deref(), None, name);
        let why = |by: &Authority| match by {
            Authority::Check { check, cause } => format!("the {}: {cause}", check.title()),
            Authority::Unattended => "the invite is unattended".into(),
            _ => by_rules(),
        };
        let (verdict, because_of_all) = match &judgement.ruling {
            Ruling::Allow(by) => (Verdict::Allow, why(by)),
            Ruling::Deny(by) => (Verdict::Deny, why(by)),
            Ruling::Ask { .. } => (judgement.verdict, by_rules()),
        };
        let telling = judgement
            .findings
            .iter()
            .filter(|finding| finding.verdict > Verdict::Allow || !finding.part.needs_no_allow());
        let parts = telling.map(|finding| PartExplanation {
            verdict: finding.verdict.to_string(),
            part: finding.part.to_string(),
            because: because(finding.verdict, finding.rule.as_deref(), Some(&finding.part), name),
        });
        Self { verdict: verdict.to_string(), because: because_of_all, parts: parts.collect() }
    }
}

fn because(verdict: Verdict, rule: Option<&Rule>, part: Option<&Part>, name: &impl Fn(&Rule) -> String) -> String {
    match (verdict, rule, part) {
        (Verdict::Ask, Some(rule), _) if rule.effect == Effect::Allow => {
            "it may name a file that a stricter rule binds, which is only known when it runs".into()
        }
        (Verdict::Ask, Some(rule), _) => format!("its arguments could turn out to match {}: {rule}", name(rule)),
        (_, Some(rule), _) => format!("{}: {rule}", name(rule)),
        (Verdict::Harmless, ..) => "harmless by default".into(),
        (Verdict::Ask, _, Some(Part::Command(command))) if command.names_unknown_files => {
            "no rule covers it for files that are not known yet".into()
        }
        (Verdict::Ask, _, Some(Part::Command(command))) => format!("{}: no rule covers it", command.form.activity()),
        (Verdict::Ask, ..) => "no rule covers it".into(),
        _ => "built in".into(),
    }
}
