//! The whole verdict on a call. Gates, the approver, `rules check` and the window all get it from [`judge`].

mod links;
mod parts;
mod protected;
mod searches;
mod sweeps;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::activity::Activity;
use crate::agent_check::AgentCheck;
use crate::call::{Action, Call, Origin, SessionKey};
use crate::content::OnSecret;
use crate::files::Files;
use crate::id::{CallId, Digest, InviteId, RuleId};
use crate::message::{Authority, Check};
use crate::part::Part;
use crate::policy::Unattended;
use crate::rule::{Effect, Key, PathPattern, Rule, RuleIndex, Subject};
use crate::time::Timestamp;
use crate::withheld;

/// What the rules make of a call or of one part, in order of strictness.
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

/// A call, with who makes it and when.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub call: &'a Call,
    pub parts: &'a [Part],
    pub origin: &'a Origin,
    pub invite: Option<InviteId>,
    pub session: Option<SessionKey>,
    pub caller: Option<Caller>,
    pub now: Timestamp,
    /// The time by a second clock, which may be the right one. The stricter verdict counts.
    pub other_now: Option<Timestamp>,
}

/// A program that the person may have let answer for itself.
#[derive(Clone, Copy)]
pub struct Caller {
    /// The digest of the key that it holds.
    pub key: Digest,
    pub says_yes: bool,
}

/// What holds for an invite, apart from its rules.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub is_stopped: bool,
    pub defaults: bool,
    pub unattended: Option<Unattended>,
    pub on_secret: OnSecret,
    /// The callers that answer for themselves, each with the digest of its key.
    pub callers: &'a BTreeMap<String, Digest>,
    /// The agents that decide the routine by themselves, while their own checks are on.
    pub deciding_agents: &'a BTreeSet<String>,
    /// The folders that stricter rules name. Any of them may be a link.
    pub bound_folders: &'a [PathPattern],
    /// The rules may lack a recent revocation, so nothing that the person allowed counts. Stricter rules never lapse.
    pub is_stale: bool,
    /// Something that may forbid this call could not be read, so not even the defaults count.
    pub is_incomplete: bool,
}

impl Terms<'static> {
    /// For rules by themselves.
    pub const NONE: Self = Self {
        is_stopped: false,
        defaults: false,
        unattended: None,
        on_secret: OnSecret::Ask,
        callers: &BTreeMap::new(),
        deciding_agents: &BTreeSet::new(),
        bound_folders: &[],
        is_stale: false,
        is_incomplete: false,
    };
}

impl Terms<'_> {
    fn honours_allows(&self) -> bool {
        !self.is_stale && !self.is_incomplete
    }
}

pub trait Rules {
    /// At least every rule that is filed under one of the case's [keys](Case::keys).
    fn for_case(&self, case: &Case<'_>) -> Cow<'_, RuleIndex>;
}

impl Rules for RuleIndex {
    fn for_case(&self, _: &Case<'_>) -> Cow<'_, RuleIndex> {
        Cow::Borrowed(self)
    }
}

#[must_use]
#[derive(Clone, Debug, PartialEq)]
pub enum Ruling {
    Allow(Authority),
    Deny(Authority),
    /// With the name of the caller that may answer in the person's place, if one may.
    Ask {
        caller: Option<String>,
    },
}

#[derive(Clone, Debug)]
pub struct Judgement {
    /// What is to happen. The rest says why.
    pub ruling: Ruling,
    /// Of the rules and defaults alone.
    pub verdict: Verdict,
    /// The rule behind the verdict, if one rule is.
    pub rule: Option<Arc<Rule>>,
    pub findings: Vec<Finding>,
    /// The rules on trial that would have changed the verdict of some part.
    pub trials: Vec<Arc<Rule>>,
    /// Some rule that may concern the call could not be read.
    pub has_unread_rules: bool,
    /// It is harmless, and no rule would allow it otherwise. Only then is the agent's routine prompt left in force.
    pub rests_on_defaults: bool,
}

#[derive(Clone, Debug)]
pub struct Finding {
    /// With every name under which a stricter rule knows its file.
    pub part: Part,
    pub verdict: Verdict,
    pub rule: Option<Arc<Rule>>,
}

pub fn judge(case: &Case<'_>, terms: &Terms<'_>, rules: &dyn Rules, files: &dyn Files) -> Judgement {
    let mut parts = Cow::Borrowed(case.parts);
    let links = links::among(terms.bound_folders, case, files);
    let protections = protected::Protections { case, rules, folders: terms.bound_folders, links: &links };
    searches::add_leaks(&mut parts, &protections, files);
    sweeps::add_protected(&mut parts, &protections, files);
    if !links.is_empty() {
        for file in parts.to_mut().iter_mut().filter_map(Part::file_mut) {
            links::add_aliases(file, &links);
        }
    }
    let case = Case { parts: &parts, ..*case };
    let rules = rules.for_case(&case);
    let is_prompt = AgentCheck::among(&parts).any(|check| matches!(check, AgentCheck::RoutinePrompt(_)));
    let terms = Terms {
        is_incomplete: terms.is_incomplete || rules.is_incomplete,
        defaults: terms.defaults && !is_prompt,
        ..*terms
    };

    let judge_at = |now| {
        let case = Case { now, ..case };
        let mut judgement = parts::judge(&case, &terms, &rules);
        if judgement.verdict < Verdict::AskEach && withheld::may_bind(&case, &rules) {
            (judgement.verdict, judgement.rule) = (Verdict::AskEach, None);
        }
        judgement
    };
    let mut judgement = judge_at(case.now);
    if let Some(other) = case.other_now.map(judge_at).filter(|other| other.verdict > judgement.verdict) {
        judgement = other;
    }
    if judgement.verdict == Verdict::Harmless {
        let by_rules = parts::judge(&case, &Terms { defaults: false, ..terms }, &rules);
        judgement.rests_on_defaults = by_rules.verdict != Verdict::Allow;
    }
    // A pause or a stop binds whatever the call's parts are, and is the reason given even where another rule agrees.
    if case.call.action.wants_words() {
        (judgement.verdict, judgement.rule) = (Verdict::AskEach, None);
    } else if let Some(hold) = hold_on(&case, &rules)
        && Verdict::from(hold.effect) >= judgement.verdict
    {
        (judgement.verdict, judgement.rule) = (hold.effect.into(), Some(hold));
    }
    judgement.ruling = ruling(&case, &terms, &judgement);
    judgement
}

/// The strictest rule that pauses or stops the case's conversation.
pub fn hold_on(case: &Case<'_>, rules: &RuleIndex) -> Option<Arc<Rule>> {
    let keys = [Key::of_activities()];
    let holds = rules.under(&keys).filter(|rule| rule.subject == Subject::Conversation && rule.effect != Effect::Allow);
    holds.filter(|rule| !rule.trial && rule.scope.holds(case)).max_by_key(|rule| rule.effect).cloned()
}

fn ruling(case: &Case<'_>, terms: &Terms<'_>, judgement: &Judgement) -> Ruling {
    if terms.is_stopped {
        return Ruling::Deny(Authority::stop());
    }
    if judgement.hold() == Some(Effect::Deny) {
        let cause = "the user has stopped this conversation, so end your turn now".into();
        return Ruling::Deny(Authority::Check { check: Check::Conversation, cause });
    }
    let by_rule = || judgement.rule.as_deref().map_or(Authority::Defaults, Authority::from);
    match judgement.verdict {
        Verdict::Harmless | Verdict::Allow => return Ruling::Allow(by_rule()),
        Verdict::Deny => return Ruling::Deny(by_rule()),
        Verdict::Ask | Verdict::AskSession | Verdict::AskEach => {}
    }

    let unattended = if terms.honours_allows() { terms.unattended } else { None };
    let secret = judgement.open_parts().find(|part| matches!(part, Part::Secret { .. }));
    if let Some(secret) = secret
        && (unattended.is_some() || terms.on_secret == OnSecret::Refuse)
    {
        return Ruling::Deny(Authority::Check { check: Check::Content, cause: secret.to_string() });
    }

    let needs_no_person = terms.honours_allows() && judgement.is_only_uncovered();
    match (unattended, case.caller) {
        (Some(Unattended::Allow), _) if needs_no_person => Ruling::Allow(Authority::Unattended),
        (Some(_), _) => Ruling::Deny(Authority::Unattended),
        (None, Some(caller)) if needs_no_person => match terms.callers.iter().find(|(_, key)| **key == caller.key) {
            Some((name, _)) if caller.says_yes => Ruling::Allow(Authority::Caller { name: name.clone(), reason: None }),
            entitled => Ruling::Ask { caller: entitled.map(|(name, _)| name.clone()) },
        },
        (None, _) if needs_no_person && is_left_to_the_agent(case, terms, judgement) => Ruling::Allow(Authority::Agent),
        (None, _) => Ruling::Ask { caller: None },
    }
}

/// An agent's sandbox does not hold its MCP servers, so their tools are never its to decide.
fn is_left_to_the_agent(case: &Case<'_>, terms: &Terms<'_>, judgement: &Judgement) -> bool {
    let is_routine =
        |part: &Part| !matches!(part, Part::Mcp(_)) && part.activity(case.origin) != Some(Activity::Dangerous);
    terms.deciding_agents.contains(&case.origin.agent)
        && AgentCheck::among(case.parts).any(|check| *check == AgentCheck::Follows)
        && judgement.open_parts().all(is_routine)
}

impl<'a> Case<'a> {
    /// A call outside any sandbox and conversation.
    pub fn new(call: &'a Call, parts: &'a [Part], origin: &'a Origin, now: Timestamp) -> Self {
        Self { call, parts, origin, invite: None, session: None, caller: None, now, other_now: None }
    }

    fn line(&self) -> Option<&'a str> {
        match &self.call.action {
            Action::Shell { command, .. } => Some(command),
            _ => None,
        }
    }

    /// If not, [`Terms::bound_folders`] have no bearing on its verdict.
    pub(crate) fn may_reach_files(&self) -> bool {
        self.parts.iter().any(|part| match part {
            Part::Search(_) => true,
            Part::Command(command) => command.names_unknown_files,
            other => other.file().is_some(),
        })
    }

    /// The keys of every rule that could match.
    pub fn keys(&self) -> BTreeSet<Key> {
        let of_parts = self.parts.iter().flat_map(|part| Key::of_part(part, self.origin));
        self.line().into_iter().flat_map(Key::of_line).chain(of_parts).chain([Key::of_activities()]).collect()
    }
}

impl Judgement {
    pub fn parts(&self) -> Vec<Part> {
        self.findings.iter().map(|finding| finding.part.clone()).collect()
    }

    /// The parts that keep the call from running by itself.
    pub fn open_parts(&self) -> impl Iterator<Item = &Part> {
        self.findings.iter().filter(|finding| finding.verdict >= Verdict::Ask).map(|finding| &finding.part)
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.ruling, Ruling::Deny(Authority::Check { check: Check::Stop, .. }))
    }

    /// The effect of the rule that pauses or stops the call's conversation, if that is what decides.
    pub fn hold(&self) -> Option<Effect> {
        self.rule.as_ref().filter(|rule| rule.subject == Subject::Conversation).map(|rule| rule.effect)
    }

    fn deciding(&self) -> impl Iterator<Item = &Rule> {
        self.findings.iter().filter_map(|finding| finding.rule.as_deref())
    }

    pub fn rule_ids(&self) -> Vec<RuleId> {
        Vec::from_iter(BTreeSet::from_iter(self.deciding().map(|rule| rule.id)))
    }

    /// Whether it rests on a rule that the answer to this very request made. That answer is then on its way.
    pub fn follows_from_answer_to(&self, request: CallId) -> bool {
        !self.is_stopped() && self.deciding().any(|rule| rule.made_for == Some(request))
    }

    /// Whether a rule allows an MCP tool by name, and might not if the tool's definition were known.
    pub fn turns_on_definition(&self) -> bool {
        self.deciding().any(|rule| match &rule.subject {
            Subject::Mcp(mcp) if rule.effect == Effect::Allow => {
                !mcp.definitions.is_empty() || mcp.tool.as_literal().is_some()
            }
            _ => false,
        })
    }

    /// Whether a rule denies this tool or server, whatever the arguments.
    pub fn denies_outright(&self) -> bool {
        self.deciding().any(|rule| {
            rule.effect == Effect::Deny && !matches!(&rule.subject, Subject::Mcp(mcp) if !mcp.args.is_empty())
        })
    }

    /// Whether it asks only for want of a rule: no stricter one might bind it when it runs, and anyone may say yes.
    fn is_only_uncovered(&self) -> bool {
        let is_doubtful = |finding: &Finding| {
            finding.rule.is_some()
                || matches!(&finding.part, Part::Command(command) if command.names_unknown_files)
                || matches!(finding.part, Part::Unknown(_) | Part::Server { .. } | Part::HeldUpstream)
        };
        self.verdict == Verdict::Ask
            && !self.findings.iter().any(|finding| finding.verdict == Verdict::Ask && is_doubtful(finding))
    }
}
