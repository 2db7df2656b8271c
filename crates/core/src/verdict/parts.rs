//! The strictest matching rule decides each part, and the strictest part decides the call.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Case, Finding, Judgement, Ruling, Terms, Verdict};
use crate::activity::Activity;
use crate::agent_check::AgentCheck;
use crate::call::{Action, Dialect, Naming};
use crate::content::OnSecret;
use crate::defaults;
use crate::part::{Part, Standing};
use crate::rule::{Effect, Key, Rule, RuleIndex, Subject};

/// What one part comes to, and by which rule.
type Found<'a> = (Verdict, Option<&'a Arc<Rule>>);

/// The ruling is left for the caller to make.
pub fn judge(case: &Case<'_>, terms: &Terms<'_>, rules: &RuleIndex) -> Judgement {
    let in_force =
        |rule: &&Arc<Rule>| rule.scope.holds(case) && (terms.honours_allows() || rule.effect != Effect::Allow);
    let is_this_line = |rule: &&Arc<Rule>| match (&rule.subject, &case.call.action) {
        (Subject::Line(exact), Action::Shell { command, .. }) => exact.matches(command),
        (Subject::Command(pattern), Action::Shell { command, dialect: Dialect::Other }) => {
            pattern.exact && pattern.source() == *command
        }
        _ => false,
    };
    let line_keys = case.line().map(Key::of_line).unwrap_or_default();
    let for_the_line: Vec<_> = rules.under(&line_keys).filter(in_force).filter(is_this_line).collect();

    let (mut findings, mut trials) = (Vec::new(), Vec::<Arc<Rule>>::new());
    let for_activities: Vec<_> = rules.under(&[Key::of_activities()]).filter(in_force).collect();
    // The rules that allow each command, which may also cover the files that it is given.
    let mut for_commands = HashMap::<usize, Vec<&Arc<Rule>>>::new();
    for (index, part) in case.parts.iter().enumerate() {
        let command = part.file().and_then(|file| Some(file.argument.as_ref()?.command));
        let of_command = command.and_then(|command| for_commands.get(&command)).into_iter().flatten().copied();
        let keys = Key::of_part(part, case.origin);
        let candidates: Vec<_> =
            rules.under(&keys).filter(in_force).chain(for_activities.iter().copied()).chain(of_command).collect();
        let matching = candidates.iter().filter(|rule| rule.matches(part, case)).chain(&for_the_line).copied();
        let (on_trial, real): (Vec<_>, Vec<_>) = matching.partition(|rule| rule.trial);
        if let Part::Command(_) = part {
            let is_allow =
                |rule: &&Arc<Rule>| rule.effect == Effect::Allow && matches!(rule.subject, Subject::Command(_));
            for_commands.insert(index, real.iter().chain(&on_trial).copied().filter(is_allow).collect());
        }
        let mut found = find(case, terms, part, &real);
        if found.0 < Verdict::Ask && for_the_line.iter().all(|rule| rule.trial) {
            found = doubt(part, found, &candidates, terms);
        }
        for rule in on_trial {
            let (with_it, _) = find(case, terms, part, &[&real[..], &[rule]].concat());
            if with_it != found.0 && !trials.iter().any(|known| known.id == rule.id) {
                trials.push(rule.clone());
            }
        }
        findings.push(Finding { part: part.clone(), verdict: found.0, rule: found.1.cloned() });
    }
    let (verdict, rule) = match findings.iter().rev().max_by_key(|finding| finding.verdict) {
        // Parts that need no `allow` cannot let a call through by themselves.
        Some(strictest) if strictest.verdict > Verdict::Harmless || !case.parts.iter().all(Part::needs_no_allow) => {
            (strictest.verdict, strictest.rule.clone())
        }
        _ => (Verdict::Ask, None),
    };
    let ruling = Ruling::Ask { caller: None };
    Judgement { ruling, verdict, rule, findings, trials, has_unread_rules: rules.has_unread, rests_on_defaults: false }
}

fn find<'a>(case: &Case<'_>, terms: &Terms<'_>, part: &Part, matching: &[&'a Arc<Rule>]) -> Found<'a> {
    // A rule for a whole activity yields to the defaults, behind which the agent's own checks still apply.
    let is_needless = |rule: &&Arc<Rule>| {
        rule.effect == Effect::Allow
            && matches!(rule.subject, Subject::Activity(_) | Subject::Trust)
            && is_harmless(case, terms, part)
    };
    let strictest = matching.iter().copied().filter(|rule| !is_needless(rule)).max_by_key(|rule| rule.effect);
    let for_session =
        || matching.iter().copied().find(|rule| rule.effect == Effect::Allow && rule.scope.session.is_some());
    let rule = match strictest {
        Some(rule) if rule.effect == Effect::AskSession => for_session().or(strictest),
        _ => strictest,
    };
    let floor = match part {
        Part::Secret { .. } if terms.on_secret == OnSecret::Off => return (Verdict::Harmless, None),
        Part::Guarded(_) | Part::Secret { .. } | Part::AgentCheck(AgentCheck::SafetyPrompt(_)) => Verdict::AskEach,
        Part::Mcp(tool) if tool.naming == Naming::Ambiguous => Verdict::AskEach,
        _ => Verdict::Harmless,
    };
    match rule.map(|rule| Verdict::from(rule.effect)) {
        Some(verdict) if verdict >= floor => (verdict, rule),
        Some(_) => (floor, None),
        None if part.needs_no_allow() || is_harmless(case, terms, part) => (floor, None),
        None => (floor.max(Verdict::Ask), None),
    }
}

/// The defaults rest on having looked at the files.
fn is_harmless(case: &Case<'_>, terms: &Terms<'_>, part: &Part) -> bool {
    if !terms.defaults || terms.is_incomplete || case.origin.files_unseen {
        return false;
    }
    match part {
        Part::Command(command) => command.standing == Standing::Harmless,
        Part::Read(_) | Part::Write(_) => part.activity(case.origin) == Some(Activity::Looks),
        Part::Tool(name) => defaults::is_bookkeeping(name, &case.call.args),
        _ => false,
    }
}

/// An allowed command whose arguments could turn out to be what a stricter rule names is asked about.
fn doubt<'a>(part: &Part, found: Found<'a>, candidates: &[&'a Arc<Rule>], terms: &Terms<'_>) -> Found<'a> {
    let command = match part {
        Part::Command(command) if command.standing != Standing::Suspected => command,
        _ => return found,
    };
    let threatens = |rule: &&Arc<Rule>| {
        rule.effect != Effect::Allow
            && !rule.trial
            && matches!(&rule.subject, Subject::Command(pattern) if pattern.might_become(command))
    };
    match candidates.iter().copied().find(threatens) {
        Some(rule) => (Verdict::Ask, Some(rule)),
        None if command.names_unknown_files && !terms.bound_folders.is_empty() => (Verdict::Ask, found.1),
        None => found,
    }
}
