//! Lists in which the matching entry of the highest rank wins. Among rules the strictest wins, which is never wider.

use countersign_core::rule::{Effect, NamePattern};

use super::Translation;
use super::translation::{Carried, Kind};

pub struct Entry {
    /// As the person wrote it.
    pub text: String,
    pub effect: Effect,
    pub kind: Kind,
    /// The tools and the input that it matches, with `*` for anything.
    pub tool: String,
    pub input: String,
    /// It matches only some of those calls.
    pub is_conditional: bool,
    pub carried: Result<Carried, String>,
}

impl Entry {
    /// Whether it is about every call that `other` is about.
    fn takes_in(&self, other: &Entry) -> bool {
        let covers = |glob: &str, other: &str| NamePattern(glob.replace('\\', "/")).matches(&other.replace('\\', "/"));
        covers(&self.tool, &other.tool) && covers(&self.input, &other.input)
    }

    /// Whether it only says what happens to the rest, of calls that ask when no rule matches.
    fn is_fallback(&self) -> bool {
        let asks_anyway = matches!(self.kind, Kind::Shell | Kind::Writes | Kind::Fetch | Kind::Any);
        self.effect != Effect::Allow && self.input == "*" && !self.is_conditional && asks_anyway
    }
}

/// `entries` are in rising rank.
pub fn add(entries: Vec<Entry>, out: &mut Translation) {
    let mut kept = Vec::<Entry>::new();
    let reasons: Vec<_> = (0..entries.len()).map(|at| why_not(&entries[at], &entries[at + 1..])).collect();
    for (mut entry, why_not) in entries.into_iter().zip(reasons) {
        if let Some(why) = why_not {
            out.leave(&entry.text, why);
            continue;
        }
        let overrules = |lower: &&Entry| {
            lower.effect > entry.effect && lower.carried.is_ok() && (lower.takes_in(&entry) || entry.takes_in(lower))
        };
        if let Some(lower) = kept.iter().find(overrules) {
            let how = format!("the strictest rule wins, so it no longer overrides {}", lower.text);
            entry.carried = entry.carried.map(|carried| carried.changed(how));
        }
        kept.push(entry);
    }
    for entry in kept {
        out.add(&entry.text, entry.effect, entry.kind, entry.carried);
    }
}

fn why_not(entry: &Entry, higher: &[Entry]) -> Option<String> {
    // A stricter entry that names something is kept even so, since the person meant it.
    let is_void_under = |other: &&Entry| match entry.effect {
        Effect::Allow => other.effect != Effect::Allow,
        _ => entry.input == "*" && other.effect < entry.effect,
    };
    let overriding = higher.iter().filter(is_void_under).find(|other| !other.is_conditional && other.takes_in(entry));
    let has_exceptions = || higher.iter().any(|other| other.effect < entry.effect && entry.takes_in(other));
    match overriding {
        Some(other) => Some(format!("{} overrides it", other.text)),
        _ if entry.is_fallback() && entry.effect == Effect::AskEach => {
            Some("what no rule covers asks anyway, unless it is harmless".into())
        }
        _ if entry.is_fallback() && has_exceptions() => {
            Some("a deny has no exceptions, so what no rule covers now asks, unless it is harmless".into())
        }
        _ => None,
    }
}
