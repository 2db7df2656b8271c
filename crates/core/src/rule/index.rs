//! Finds the few rules that could match a call, however many there are.
//!
//! Each rule is filed under one key. Each part of a call lists every key that a matching rule could have.

use std::collections::HashMap;
use std::sync::Arc;

use super::command::program_name;
use super::{Anchor, Effect, NamePattern, Rule, Subject, flattened};
use crate::call::Origin;
use crate::part::{FilePath, Part, Word};

/// Keys use only the start of a long text, and only the top of a deep path.
const KEY_CHARACTERS: usize = 128;
const KEY_DEPTH: usize = 8;
const ALLOW_WORDS: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(String);

impl Key {
    fn new<S: AsRef<str>>(kind: &str, steps: impl IntoIterator<Item = S>) -> Self {
        let mut key = kind.to_owned();
        for step in steps {
            key.push('\0');
            key.extend(step.as_ref().chars().take(KEY_CHARACTERS));
        }
        Self(key)
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    /// The key of `steps`, and of each shorter run of them.
    fn with_prefixes<S: AsRef<str>>(kind: &str, steps: &[S]) -> Vec<Key> {
        (0..=steps.len()).map(|length| Key::new(kind, &steps[..length])).collect()
    }

    pub fn of_rule(rule: &Rule) -> Self {
        let literal = |pattern: &NamePattern| pattern.as_literal().map(|name| flattened(&name));
        match &rule.subject {
            Subject::Line(line) if line.digest.is_some() => Key::of_hidden_line(&line.text),
            Subject::Line(line) => Key::new("line", [&line.text]),
            Subject::Command(pattern) if rule.effect == Effect::Allow => {
                Key::new("command", pattern.words.iter().take(ALLOW_WORDS))
            }
            Subject::Command(pattern) => {
                // With a runner it names two programs, so it is tried on all.
                let program = pattern.words.first().filter(|_| pattern.without_runner().is_none());
                let program = program.filter(|word| !(pattern.wildcards && word.contains('*')));
                Key::new("program", program.map(|word| program_name(word)))
            }
            Subject::Activity(_) | Subject::Trust | Subject::Conversation => Key::of_activities(),
            Subject::Read(path) | Subject::Write(path) => Key::new("path", path_steps(path.anchor, path.fixed_start())),
            Subject::Fetch(site) => Key::new("host", host_steps(&site.host().unwrap_or_default())),
            Subject::Mcp(mcp) => Key::new("mcp", [&mcp.server, &mcp.tool].into_iter().map_while(literal)),
            Subject::AgentTool(name) if name.0.contains('(') => Key("tool".into()),
            Subject::AgentTool(name) => Key::new("tool", literal(name)),
            Subject::Server { name, .. } => Key::new("server", [name]),
        }
    }

    pub(crate) fn of_activities() -> Key {
        Key("activity".into())
    }

    /// Its first letters, which masking leaves alone unless the line begins with a secret.
    fn of_hidden_line(line: &str) -> Key {
        Key::new(
            "hidden",
            [line.trim_start().chars().take(3).take_while(char::is_ascii_alphabetic).collect::<String>()],
        )
    }

    pub(crate) fn of_line(line: &str) -> Vec<Key> {
        let mut keys = vec![
            Key::new("line", [line.trim_matches([' ', '\t', '\n'])]),
            Key::of_hidden_line(line),
            Key::of_hidden_line(""),
        ];
        keys.push(Key::new("command", line.split_whitespace().take(ALLOW_WORDS)));
        keys.dedup();
        keys
    }

    pub(crate) fn of_part(part: &Part, origin: &Origin) -> Vec<Key> {
        match part {
            Part::Command(command) => {
                let names =
                    [command.words.first().and_then(Word::known), command.form.verb.first().map(String::as_str)];
                let mut keys = vec![Key("program".into())];
                let launchers =
                    command.launched_by.iter().filter_map(Word::known).filter(|word| !word.starts_with('-'));
                let names = names.into_iter().flatten().chain(launchers);
                keys.extend(names.map(|name| Key::new("program", [program_name(name)])));
                for (words, _) in command.spellings() {
                    let words: Vec<_> = words.into_iter().take(ALLOW_WORDS).map_while(|word| word).collect();
                    keys.extend(Key::with_prefixes("command", &words).split_off(1));
                }
                keys.sort();
                keys.dedup();
                keys
            }
            Part::Read(path) | Part::Write(path) | Part::Looks(path) | Part::Touches(path) => path_keys(path, origin),
            Part::Fetch(url) | Part::Reaches(url) => {
                let url = url::Url::parse(url).ok();
                Key::with_prefixes("host", &host_steps(url.as_ref().and_then(url::Url::host_str).unwrap_or("")))
            }
            Part::Mcp(mcp) => Key::with_prefixes("mcp", &[flattened(&mcp.server), flattened(&mcp.tool)]),
            Part::Tool(name) | Part::ShellTool(name) => Key::with_prefixes("tool", &[flattened(name)]),
            Part::Server { name, .. } => vec![Key::new("server", [name])],
            Part::Search(_)
            | Part::Unknown(_)
            | Part::Guarded(_)
            | Part::Secret { .. }
            | Part::HeldUpstream
            | Part::AgentCheck(_) => Vec::new(),
        }
    }
}

fn path_steps(anchor: Anchor, relative: &str) -> Vec<String> {
    let steps = relative.split('/').filter(|step| !step.is_empty()).take(KEY_DEPTH).map(str::to_lowercase);
    std::iter::once((anchor as u8).to_string()).chain(steps).collect()
}

fn path_keys(path: &FilePath, origin: &Origin) -> Vec<Key> {
    let mut keys = Vec::new();
    for (name, anchor) in path.names().flat_map(|name| Anchor::ALL.map(|anchor| (name, anchor))) {
        if let Some(relative) = anchor.relative(name, origin) {
            keys.extend(Key::with_prefixes("path", &path_steps(anchor, relative)).split_off(1));
        }
    }
    keys.sort();
    keys.dedup();
    keys
}

fn host_steps(host: &str) -> Vec<&str> {
    host.rsplit('.').filter(|label| !label.is_empty()).take(KEY_DEPTH).collect()
}

#[derive(Clone, Default)]
pub struct RuleIndex {
    by_key: HashMap<Key, Vec<Arc<Rule>>>,
    /// Some rule is from a newer Countersign.
    pub(crate) has_unread: bool,
    /// A rule that may be a stricter one is missing, or could not be read.
    pub(crate) is_incomplete: bool,
}

impl RuleIndex {
    /// What a rule is filed under must not be changed.
    pub fn rules_mut(&mut self) -> impl Iterator<Item = &mut Rule> {
        self.by_key.values_mut().flatten().map(Arc::make_mut)
    }

    pub(crate) fn under<'a>(&'a self, keys: &[Key]) -> impl Iterator<Item = &'a Arc<Rule>> {
        keys.iter().filter_map(|key| self.by_key.get(key)).flatten()
    }

    pub fn add(&mut self, rule: Rule) {
        self.by_key.entry(Key::of_rule(&rule)).or_default().push(Arc::new(rule));
    }
}

impl FromIterator<Rule> for RuleIndex {
    fn from_iter<I: IntoIterator<Item = Rule>>(rules: I) -> Self {
        let mut index = Self::default();
        for rule in rules {
            index.add(rule);
        }
        index
    }
}
