//! Keeps secrets out of the rules that sandboxes are sent. Even a salted digest of a password can be guessed.
//!
//! An `allow` that holds one stays with the approver, which applies it when a gate asks. In place of a stricter rule a
//! gate gets only the line as it is shown, and asks the approver about any line that could be that one.

use std::borrow::Cow;

use crate::call::Action;
use crate::id::{Digest, Nonce};
use crate::masking::{self, MASK};
use crate::rule::{Effect, ExactLine, Key, Rule, RuleIndex, Subject};
use crate::verdict::Case;

/// Stands where a line's salt and digest were.
const WITHHELD: (Nonce, Digest) = (Nonce([0; 16]), Digest([0; 32]));
/// How a text that was cut short goes on.
const CUT: &str = "[… ";

pub(crate) fn for_gates(rule: &Rule) -> Option<Cow<'_, Rule>> {
    let is_allow = rule.effect == Effect::Allow;
    match &rule.subject {
        Subject::Line(ExactLine { text, digest: Some(_) }) => (!is_allow).then(|| {
            let subject = Subject::Line(ExactLine { text: text.clone(), digest: Some(WITHHELD) });
            Cow::Owned(Rule { subject, ..rule.clone() })
        }),
        subject if is_allow && holds_a_secret(subject) => None,
        _ if rule.shown.is_some() => Some(Cow::Owned(Rule { shown: None, ..rule.clone() })),
        _ => Some(Cow::Borrowed(rule)),
    }
}

fn holds_a_secret(subject: &Subject) -> bool {
    let text = match subject {
        Subject::Line(line) => line.text.clone(),
        Subject::Command(pattern) => [&pattern.assignments[..], &pattern.words].concat().join(" "),
        Subject::Mcp(mcp) => mcp.args.iter().map(|(pointer, json)| format!("{pointer}: {json} ")).collect(),
        Subject::Fetch(_) => subject.to_string(),
        _ => return false,
    };
    masking::masked(&text) != text
}

/// Whether a stricter rule whose line is withheld could be for this call.
pub(crate) fn may_bind(case: &Case<'_>, rules: &RuleIndex) -> bool {
    let Action::Shell { command, .. } = &case.call.action else { return false };
    let could_be = |rule: &Rule| match &rule.subject {
        Subject::Line(ExactLine { text, digest: Some(WITHHELD) }) => {
            // What masking does to the word before a secret varies, so only whole words ahead of it are compared.
            let end = [MASK, CUT].iter().filter_map(|mark| text.find(mark)).min().unwrap_or(text.len());
            let start = text[..end].trim_end().rsplit_once(char::is_whitespace).map_or("", |(words, _)| words);
            let is_hidden =
                || command.len() > text.len() && text.contains(CUT) || crate::secrets::masked(command).is_some();
            !rule.trial && rule.scope.holds(case) && command.trim_start().starts_with(start) && is_hidden()
        }
        _ => false,
    };
    rules.under(&Key::of_line(command)).any(|rule| could_be(rule))
}
