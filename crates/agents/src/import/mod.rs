//! Translates agents' own permission lists into rules.
//!
//! An `allow` comes over as the same or narrower, and a stricter entry as the same or broader. If a stricter entry
//! cannot come over, neither do the `allow`s that it may have been an exception to.

mod claude;
mod codex;
mod gemini;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use countersign_core::id::RuleId;
use countersign_core::rule::{CommandPattern, Effect, McpPattern, NamePattern, Rule, Subject};
use countersign_core::rule_file::{BadRuleFile, MAX_FILE_BYTES};
use countersign_core::text::one_line;
use countersign_home::{files, text_file};

use crate::{Agent, document};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Shell,
    Files,
    Fetch,
    Tools,
    Any,
}

#[derive(Default)]
pub struct Translation {
    pub rules: Vec<Rule>,
    /// Each entry, and why.
    left_behind: Vec<(String, String)>,
    /// The entry that each rule came from.
    entries: Vec<(String, Kind)>,
    lost_exceptions: Vec<Kind>,
}

/// The lists in the person's own settings for `agent`. A file that holds none is passed over.
pub fn allow_lists(agent: &Agent) -> Vec<(PathBuf, Translation)> {
    let files_at = |path: PathBuf| BTreeSet::from_iter(if path.is_dir() { files::listing(&path) } else { vec![path] });
    let read = |file: PathBuf| {
        let bytes = document::bytes(&file, MAX_FILE_BYTES as u64 >> 20).ok()??;
        let translation = translate(&file, &text_file::decode(&bytes).ok()?.0).ok()??;
        Some((file, translation))
    };
    agent.allow_lists.iter().flat_map(|place| files_at(agent.settings_folder().join(place))).filter_map(read).collect()
}

/// `None` if the file is in Countersign's own format.
pub fn translate(path: &Path, text: &str) -> Result<Option<Translation>, BadRuleFile> {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let has_line = |start: &str| text.lines().any(|line| line.trim_start().starts_with(start));
    let mut translation = Translation::default();
    match path.extension().and_then(|extension| extension.to_str()) {
        extension if matches!(extension, Some("json" | "jsonc")) || text.trim_start().starts_with(['{', '/']) => {
            claude::read(text, &path, &mut translation)?
        }
        extension if extension == Some("rules") || has_line("prefix_rule") => {
            codex::read_rules(text, &mut translation)?
        }
        _ if has_line("[mcp_servers") => codex::read_config(text, &mut translation)?,
        _ if has_line("decision") && !has_line("effect") => gemini::read(text, &mut translation)?,
        _ => return Ok(None),
    }
    translation.drop_unguarded_allows();
    if let Some(folder) = project_folder(&path) {
        let project = crate::project_of(folder.to_owned());
        translation.rules.iter_mut().for_each(|rule| rule.scope.project = Some(project.clone()));
    }
    Ok(Some(translation))
}

/// The agent's folder that holds `path`.
fn agent_folder(path: &Path) -> Option<&Path> {
    path.ancestors()
        .skip(1)
        .take(2)
        .find(|folder| [".claude", ".codex", ".gemini", ".qwen"].iter().any(|name| folder.ends_with(name)))
}

/// The project whose settings these are, unless they are the person's own.
fn project_folder(path: &Path) -> Option<&Path> {
    let real = |path: &Path| path.canonicalize().ok();
    agent_folder(path)?.parent().filter(|folder| real(folder) != std::env::home_dir().as_deref().and_then(real))
}

impl Translation {
    /// A line for each entry that was left behind.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        self.left_behind.iter().map(|(entry, why)| format!("Not carried over: {} ({why})", one_line(entry, 200)))
    }

    fn add(&mut self, entry: &str, effect: Effect, kind: Kind, subjects: Result<Vec<Subject>, String>) {
        match subjects {
            Ok(subjects) => {
                for subject in subjects {
                    self.rules.push(Rule::new(RuleId([0; 8]), effect, subject));
                    self.entries.push((entry.to_owned(), kind));
                }
            }
            Err(why) => {
                self.left_behind.push((entry.to_owned(), why));
                self.lost_exceptions.extend((effect != Effect::Allow).then_some(kind));
            }
        }
    }

    fn drop_unguarded_allows(&mut self) {
        for (rule, (entry, kind)) in std::mem::take(&mut self.rules).into_iter().zip(&self.entries) {
            if rule.effect == Effect::Allow
                && self.lost_exceptions.iter().any(|lost| lost == kind || *lost == Kind::Any)
            {
                self.left_behind
                    .push((entry.clone(), "a stricter entry that may limit it was not carried over".into()));
            } else {
                self.rules.push(rule);
            }
        }
        self.left_behind.dedup();
    }
}

fn command(words: Vec<String>) -> Subject {
    Subject::Command(CommandPattern { words, ..CommandPattern::default() })
}

fn tool(server: NamePattern, tool: NamePattern) -> Subject {
    Subject::Mcp(McpPattern::new(server, tool))
}

/// A server and a tool that an agent has joined with `separator`, after replacing their punctuation with `_`.
fn joined_tool(joined: &str, separator: &str, effect: Effect) -> Result<Vec<Subject>, String> {
    let splits = (1..joined.len()).filter(|at| joined.as_bytes()[*at..].starts_with(separator.as_bytes()));
    let mut readings: Vec<_> = splits.map(|at| (&joined[..at], &joined[at + separator.len()..])).collect();
    if readings.is_empty() {
        readings.push((joined, "*"));
    }
    match (effect, &readings[..]) {
        (Effect::Allow, [(server, name)]) if !server.contains('*') && (*name == "*" || !name.contains('*')) => {
            Ok(vec![tool(NamePattern::literal(server), NamePattern((*name).into()))])
        }
        (Effect::Allow, _) => Err("the name could mean more than one server or tool".into()),
        _ => Ok(readings
            .iter()
            .map(|(server, name)| tool(NamePattern(server.replace('_', "*")), NamePattern((*name).into())))
            .collect()),
    }
}
