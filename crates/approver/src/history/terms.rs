//! What the search index holds for an entry, and what it is asked for a filter.
//!
//! Every filter is a term in one full-text index whose rows are in order of time. So any mix of filters walks the
//! index from the newest entry, and stops when the page is full.

use std::collections::BTreeSet;

use countersign_core::id::Digest;
use countersign_core::message::{Authority, Outcome, Record};
use countersign_inbox::entry::StoredEntry;

use super::{Facet, Filter};
use crate::Error;

/// Each beginning of a word up to this length is a term. SQLite's own prefix search would first read every match.
const LONGEST_PREFIX: usize = 20;
const LONGEST_WORD: usize = 64;
const MOST_WORDS: usize = 32;

/// From here on, scripts put no spaces between words, and emoji follow.
const FIRST_UNSPACED: char = '\u{2600}';

pub fn of_entry(kept: &StoredEntry) -> String {
    let text = kept.record().map(text_of).unwrap_or_default().to_lowercase();
    let mut terms = BTreeSet::new();
    for word in BTreeSet::from_iter(words(&text)) {
        terms.extend(word.char_indices().skip(1).take(LONGEST_PREFIX).map(|(end, _)| &word[..end]).chain([word]));
    }
    let values = super::Facet::all_of(kept).into_iter().map(|(facet, value)| exact(facet.name(), value));
    let exacts: Vec<_> = values.chain(kept.rules().iter().map(|rule| exact("rule", &rule.to_string()))).collect();
    terms.into_iter().chain(exacts.iter().map(String::as_str)).collect::<Vec<_>>().join(" ")
}

/// `None` if the filter asks for nothing but a time.
pub fn of_filter(filter: &Filter) -> Result<Option<String>, Error> {
    let text = filter.text.to_lowercase();
    let words = BTreeSet::from_iter(words(&text));
    if words.len() > MOST_WORDS {
        return Err(Error::BadInput(format!("a search takes {MOST_WORDS} words at most; use fewer")));
    }
    let star = |word: &str| if word.chars().count() > LONGEST_PREFIX { "*" } else { "" };
    let mut all: Vec<_> = words.into_iter().map(|word| format!("\"{word}\"{}", star(word))).collect();
    all.extend(Facet::ALL.into_iter().filter_map(|facet| Some(exact(facet.name(), filter.value(facet)?))));
    let rules = BTreeSet::from_iter(filter.rules.iter().map(|rule| exact("rule", &rule.to_string())));
    let kinds = BTreeSet::from_iter(filter.kinds.iter().map(|kind| exact(Facet::Kind.name(), kind.name())));
    let any_of =
        |terms: BTreeSet<String>| (!terms.is_empty()).then(|| format!("({})", Vec::from_iter(terms).join(" OR ")));
    all.extend([rules, kinds].into_iter().filter_map(any_of));
    Ok((!all.is_empty()).then(|| all.join(" AND ")))
}

/// No word has an underscore, so no text can pose as one of these.
fn exact(facet: &str, value: &str) -> String {
    format!("_{}", hex::encode(&Digest::of(format!("{facet} {value}")).0[..12]))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let stands_alone = |c: char| c >= FIRST_UNSPACED;
    let runs = text.split(move |c: char| !c.is_alphanumeric() && !stands_alone(c));
    let words = runs.flat_map(move |run| run.split(stands_alone).chain(run.matches(stands_alone)));
    let cut = |word: &str| word.char_indices().nth(LONGEST_WORD).map_or(word.len(), |(end, _)| end);
    words.filter(|word| !word.trim().is_empty()).map(move |word| &word[..cut(word)])
}

fn text_of(record: &Record) -> String {
    let said = match &record.outcome {
        Outcome::Allowed(by) | Outcome::Denied(by) => match by {
            Authority::Person { reason, .. } | Authority::Caller { reason, .. } => reason.as_deref(),
            Authority::Rule { words: said, .. } | Authority::Check { cause: said, .. } => Some(said.as_str()),
            Authority::Defaults | Authority::Unattended | Authority::Agent => None,
        },
        Outcome::Unreachable { cause } | Outcome::Failed { cause } => Some(cause.as_str()),
        Outcome::Unanswered | Outcome::Cancelled => None,
    };
    let arguments = without_escapes(record.call.args.as_str());
    let named = [Facet::Project, Facet::Agent, Facet::Server].map(|facet| facet.of(record));
    let rest = [Some(record.call.action.subject()), Some(&arguments), record.origin.project.branch.as_deref(), said];
    let context = &record.origin.context;
    let around = [&context.conversation, &context.prompt, &record.edited_from].map(Option::as_deref);
    named.into_iter().chain(rest).chain(around).flatten().collect::<Vec<_>>().join(" ")
}

/// Canonical JSON escapes only what is in no word. Left in, the `n` of a line break would begin the next.
fn without_escapes(json: &str) -> String {
    let (mut out, mut rest) = (String::new(), json);
    while let Some((before, escape)) = rest.split_once('\\') {
        out.extend([before, " "]);
        rest = escape.get(if escape.starts_with('u') { 5 } else { 1 }..).unwrap_or("");
    }
    out + rest
}
