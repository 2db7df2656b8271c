//! Patterns for shell commands.

use serde::{Deserialize, Serialize};

use super::NamePattern;
use crate::activity::Activity;
use crate::id::{Digest, Nonce};
use crate::part::{Command, Word};

/// Stands for a wildcard while a pattern is split into words.
const WILDCARD: char = '\u{F8FF}';

/// One command line, compared as text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExactLine {
    /// The line. Where there is a `digest`, this is only for reading: its secrets and its middle may be left out.
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<(Nonce, Digest)>,
}

impl ExactLine {
    pub fn plain(line: &str) -> Self {
        Self { text: line.trim_matches([' ', '\t', '\n']).to_owned(), digest: None }
    }

    /// Matches `line` without keeping it. `shown` is what a person reads instead.
    pub fn hidden(line: &str, shown: &str, salt: Nonce) -> Self {
        Self { digest: Some((salt, Self::salted(salt, line))), ..Self::plain(shown) }
    }

    fn salted(salt: Nonce, line: &str) -> Digest {
        Digest::of_json(&(salt, line.trim_matches([' ', '\t', '\n'])))
    }

    pub fn matches(&self, line: &str) -> bool {
        match self.digest {
            Some((salt, digest)) => digest == Self::salted(salt, line),
            None => self.text == line.trim_matches([' ', '\t', '\n']),
        }
    }
}

/// A program and its first arguments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandPattern {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assignments: Vec<String>,
    pub words: Vec<String>,
    /// No further arguments may follow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// Each word is a [`NamePattern`]. Only a stricter rule has these.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wildcards: bool,
    /// It is for the command's forms that do this, whichever options make them do it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activity: Option<Activity>,
    /// It is for this host, repository, account or folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
}

impl CommandPattern {
    /// `None` unless `text` is the plain words of one command.
    pub fn parse(text: &str, exact: bool) -> Option<Self> {
        Self::with_wildcards(text).filter(|pattern| !pattern.wildcards).map(|pattern| Self { exact, ..pattern })
    }

    /// The same, but a `*` that is not quoted stands for any text.
    pub fn with_wildcards(text: &str) -> Option<Self> {
        let (mut quote, mut is_escaped, mut marked, mut wildcards) = (None, false, String::new(), false);
        for c in text.trim().chars() {
            match (quote, c) {
                _ if is_escaped => is_escaped = false,
                (None | Some('"'), '\\') => is_escaped = true,
                (None, '"' | '\'') => quote = Some(c),
                (Some(open), _) if c == open => quote = None,
                (None, '*') if !text.contains(WILDCARD) => {
                    wildcards = true;
                    marked.push(WILDCARD);
                    continue;
                }
                (Some('"'), '$' | '`') => return None,
                (None, _) if "|&;<>()$`*?[]{}#\n".contains(c) => return None,
                _ => {}
            }
            marked.push(c);
        }
        let mut words = shlex::split(&marked)?;
        let is_assignment = |word: &&String| {
            word.split_once('=').is_some_and(|(name, _)| {
                !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            })
        };
        let assignments: Vec<_> = words.drain(..words.iter().take_while(is_assignment).count()).collect();
        if wildcards {
            words = words.iter().map(|word| NamePattern::literal(word).0.replace(WILDCARD, "*")).collect();
        }
        let is_plain = !wildcards || !assignments.iter().any(|word| word.contains(WILDCARD));
        (is_plain && !words.is_empty()).then(|| Self { assignments, words, wildcards, ..Self::default() })
    }

    /// The same words from the start, and nothing worse than what they say.
    pub(crate) fn allows(&self, command: &Command) -> bool {
        let form = &command.form;
        let is_spelt = |(words, fewest): &(Vec<Option<&str>>, usize)| {
            // An option before the subcommand may point it at something else.
            let is_whole = !self.exact || words.len() >= command.words.len();
            is_whole && self.words.len() >= *fewest && starts_with(words, &self.words, self.exact)
        };
        let names_all = || form.beyond.iter().all(|word| self.words.contains(word));
        let is_no_worse = match self.activity {
            None => self.exact || names_all(),
            Some(activity @ (Activity::Unknown | Activity::Dangerous)) => {
                form.does_only(activity) && names_all() && self.words.len() >= form.verb.len()
            }
            Some(activity) => form.does_only(activity),
        };
        let is_there = match (&self.place, self.activity) {
            (None, None) => !command.is_elsewhere,
            (place, _) => *place == form.place,
        };
        let assigned = Vec::from_iter(command.assignments.iter().map(Word::known));
        is_no_worse
            && is_there
            && !self.wildcards
            && !form.runs_input
            && starts_with(&assigned, &self.assignments, true)
            && command.spellings().iter().any(is_spelt)
    }
}

fn starts_with(given: &[Option<&str>], wanted: &[String], exact: bool) -> bool {
    let fits = if exact { given.len() == wanted.len() } else { given.len() >= wanted.len() };
    fits && given.iter().zip(wanted).all(|(given, wanted)| *given == Some(wanted))
}

/// A program without its folder, its case or `.exe`.
pub fn program_name(word: &str) -> String {
    let name = word.rsplit(['/', '\\']).next().unwrap_or(word).to_lowercase();
    name.strip_suffix(".exe").map(str::to_owned).unwrap_or(name)
}
