//! Rules as TOML: what `rules export` writes, and `rules import` and `rules check --rules` read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toml::{Spanned, Value};

use crate::activity::Activity;
use crate::arguments::canonical;
use crate::call::ProjectId;
use crate::id::{Digest, InviteId, RuleId};
use crate::rule::{CommandPattern, Effect, ExactLine, McpPattern, NamePattern, Rule, Scope, Subject};
use crate::text::one_line;
use crate::time::Timestamp;

const FORMAT: u32 = 1;

pub const MAX_FILE_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {why}")]
pub struct BadRuleFile {
    pub line: usize,
    pub why: String,
}

impl BadRuleFile {
    pub fn at(text: &str, offset: usize, why: impl ToString) -> Self {
        Self { line: text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1, why: why.to_string() }
    }

    pub fn of_toml(text: &str, error: &toml::de::Error) -> Self {
        Self::at(text, error.span().map_or(0, |span| span.start), error.message())
    }
}

/// What the names in a rule stand for, on the machine that reads it.
pub trait Names {
    fn project(&self, name: &str) -> ProjectId;
    fn invite(&self, name: &str) -> Result<InviteId, String>;
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File<T> {
    format: Option<u32>,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    rule: Vec<T>,
}

/// One `[[rule]]`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Written {
    pub effect: Option<Effect>,
    pub shell: Option<String>,
    /// By itself, or with `shell` for that command's forms of this kind.
    pub activity: Option<Activity>,
    pub place: Option<String>,
    pub read: Option<String>,
    pub write: Option<String>,
    pub fetch: Option<String>,
    pub server: Option<String>,
    pub tool: Option<String>,
    pub agent_tool: Option<String>,
    /// A server that the repository declares.
    pub start_server: Option<String>,
    pub exact: Option<bool>,
    /// The text is a whole line, even though it could be read as one command.
    pub line: Option<bool>,
    pub except: Option<Vec<String>>,
    pub repository: Option<bool>,
    pub project: Option<String>,
    pub invite: Option<String>,
    pub expires: Option<Value>,
    pub digest: Option<String>,
    pub digests: Option<Vec<String>>,
    pub trial: Option<bool>,
    pub note: Option<String>,
    pub args: Option<BTreeMap<String, Value>>,
    /// Conditions whose value TOML cannot hold exactly, as JSON text.
    pub args_json: Option<BTreeMap<String, String>>,
}

/// Each rule's id is its line, until it is stored.
pub fn parse(text: &str, names: &impl Names) -> Result<Vec<Rule>, BadRuleFile> {
    let file: File<Spanned<Written>> = toml::from_str(text).map_err(|error| BadRuleFile::of_toml(text, &error))?;
    if file.format.is_some_and(|format| format > FORMAT) {
        return Err(BadRuleFile::at(text, 0, "the file is in a newer format; upgrade Countersign"));
    }
    let (mut line, mut counted) = (1, 0);
    let rule = |written: Spanned<Written>| {
        let start = written.span().start.max(counted);
        line += text.as_bytes()[std::mem::replace(&mut counted, start)..start]
            .iter()
            .filter(|byte| **byte == b'\n')
            .count();
        written
            .into_inner()
            .into_rule(RuleId((line as u64).to_be_bytes()), names)
            .map_err(|why| BadRuleFile { line, why })
    };
    file.rule.into_iter().map(rule).collect()
}

pub fn export<'a>(rules: impl IntoIterator<Item = &'a Rule>) -> String {
    let rule = rules.into_iter().map(Written::of).collect();
    escape_unseen(&toml::to_string(&File { format: Some(FORMAT), rule }).expect("a rule is a table of plain values"))
}

/// The TOML writer leaves characters such as U+202E raw, often in a literal string that cannot hold an escape.
fn escape_unseen(toml: &str) -> String {
    if crate::text::visible(toml) == toml {
        return toml.to_owned();
    }
    fn inline(value: &Value) -> String {
        let quote = |text: &str| {
            let escape = |c: char| {
                if c.is_ascii_graphic() && !"\"\\".contains(c) || c == ' ' {
                    c.to_string()
                } else {
                    format!("\\U{:08X}", u32::from(c))
                }
            };
            format!("\"{}\"", text.chars().map(escape).collect::<String>())
        };
        match value {
            Value::String(text) => quote(text),
            Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
            Value::Table(table) => format!(
                "{{ {} }}",
                table
                    .iter()
                    .map(|(key, value)| format!("{} = {}", quote(key), inline(value)))
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
            other => other.to_string(),
        }
    }
    let file: File<toml::Table> = toml::from_str(toml).expect("it was just written");
    let table = |rule: &toml::Table| {
        rule.iter().fold("\n[[rule]]\n".to_owned(), |text, (key, value)| format!("{text}{key} = {}\n", inline(value)))
    };
    format!("format = {FORMAT}\n{}", file.rule.iter().map(table).collect::<String>())
}

impl Written {
    pub fn into_rule(mut self, id: RuleId, names: &impl Names) -> Result<Rule, String> {
        let effect = self
            .effect
            .ok_or("the rule has no effect; add effect = \"allow\", \"ask-session\", \"ask-each\" or \"deny\"")?;
        let subject = self.take_subject()?;
        let strays = [
            ("exact", self.exact.is_some()),
            ("activity", self.activity.is_some()),
            ("place", self.place.is_some()),
            ("line", self.line.is_some()),
            ("tool", self.tool.is_some()),
            ("except", self.except.is_some()),
            ("repository", self.repository.is_some()),
            ("digest", self.digest.is_some() || self.digests.is_some()),
            ("args", self.args.is_some() || self.args_json.is_some()),
        ];
        if let Some((key, _)) = strays.iter().find(|(_, is_left)| *is_left) {
            return Err(format!("`{key}` does not go with this kind of rule; remove it"));
        }
        if self.project.as_ref().is_some_and(|name| !name.contains(['/', ':']) && name != ".") {
            return Err("`project` is a remote such as github.com/acme/shop, or a folder such as ./shop".into());
        }
        let scope = Scope {
            project: self.project.map(|name| names.project(&name)),
            invite: self.invite.map(|name| names.invite(&name)).transpose()?,
            session: None,
            expires: self.expires.map(|time| expiry(&time)).transpose()?,
        };
        Ok(Rule { scope, trial: self.trial.unwrap_or(false), note: self.note, ..Rule::new(id, effect, subject) })
    }

    /// Takes the keys that the subject uses.
    fn take_subject(&mut self) -> Result<Subject, String> {
        let given =
            [&self.shell, &self.read, &self.write, &self.fetch, &self.server, &self.agent_tool, &self.start_server];
        if self.effect == Some(Effect::Allow) && self.activity == Some(Activity::Dangerous) {
            return Err("dangerous work cannot be allowed as a whole; name the very command or file".into());
        }
        if let Some(activity) = self.activity.take_if(|_| given.iter().all(|key| key.is_none())) {
            return Ok(Subject::Activity(activity));
        }
        let [text] = &given.into_iter().flatten().cloned().collect::<Vec<_>>()[..] else {
            return Err(
                "a rule has exactly one of shell, activity, read, write, fetch, server (with tool), agent_tool and start_server"
                    .into(),
            );
        };
        if text.trim().is_empty() && self.start_server.is_none() {
            return Err("the rule's subject is empty; name a command, path, host or tool".into());
        }
        Ok(match self {
            Self { shell: Some(_), .. } => self.take_shell(text)?,
            Self { read: Some(_), .. } => Subject::Read(text.parse()?),
            Self { write: Some(_), .. } => Subject::Write(text.parse()?),
            Self { fetch: Some(_), .. } => {
                Subject::Fetch(crate::rule::SitePattern::parse(text, self.exact.take().unwrap_or(false))?)
            }
            Self { server: Some(_), .. } => Subject::Mcp(self.take_tool(text)?),
            Self { start_server: Some(_), effect: Some(Effect::Allow), digest: None, .. } => {
                return Err("a server is approved as its entry stands; use `countersign servers approve`".into());
            }
            Self { start_server: Some(_), .. } => {
                Subject::Server { name: text.clone(), digest: self.digest.take().map(digest).transpose()? }
            }
            _ => Subject::AgentTool(NamePattern(text.clone())),
        })
    }

    fn take_shell(&mut self, text: &str) -> Result<Subject, String> {
        let (exact, is_line) = (self.exact.take().unwrap_or(false), self.line.take().unwrap_or(false));
        if let Some(digest) = self.digest.take() {
            let parsed =
                digest.split_once(':').and_then(|(salt, digest)| Some((salt.parse().ok()?, digest.parse().ok()?)));
            let digest = parsed.ok_or("a shell rule's digest is written by `rules export`; restore or remove it")?;
            return Ok(Subject::Line(ExactLine { text: text.to_owned(), digest: Some(digest) }));
        }
        let may_have_wildcards = self.effect != Some(Effect::Allow) && !exact;
        match if may_have_wildcards { CommandPattern::with_wildcards(text) } else { CommandPattern::parse(text, exact) }
        {
            Some(pattern) if !is_line => Ok(Subject::Command(CommandPattern {
                activity: self.activity.take(),
                place: self.place.take(),
                ..pattern
            })),
            _ if exact || is_line => Ok(Subject::Line(ExactLine::plain(text))),
            _ => Err(format!(
                "“{}” is not plain words; a shell rule names one program and its first arguments, and already covers \
                 any further ones, so drop the wildcard or operator, or add exact = true for this very line",
                one_line(text, 60)
            )),
        }
    }

    fn take_tool(&mut self, server: &str) -> Result<McpPattern, String> {
        let tool = self
            .tool
            .take()
            .filter(|tool| !tool.is_empty())
            .ok_or("a server needs a tool; add tool = \"*\" for all of them")?;
        let mut args = self.args_json.take().unwrap_or_default();
        args.extend(
            self.args.take().unwrap_or_default().into_iter().map(|(pointer, value)| (pointer, crate::to_json(&value))),
        );
        for (pointer, json) in &mut args {
            if !pointer.is_empty() && !pointer.starts_with('/') {
                return Err(format!("“{0}” is not a JSON pointer; write \"/{0}\"", one_line(pointer, 60)));
            }
            *json = canonical(json).map_err(|error| format!("a condition's value is not JSON: {error}"))?;
        }
        let digests = self.digest.take().into_iter().chain(self.digests.take().unwrap_or_default());
        Ok(McpPattern {
            except: self.except.take().unwrap_or_default().into_iter().map(NamePattern).collect(),
            args,
            from_repository: self.repository.take().unwrap_or(false),
            definitions: digests.map(digest).collect::<Result<_, _>>()?,
            ..McpPattern::new(NamePattern(server.into()), NamePattern(tool))
        })
    }

    pub fn of(rule: &Rule) -> Self {
        let set = |flag: bool| flag.then_some(true);
        let subject = match &rule.subject {
            Subject::Line(line) => Self {
                shell: Some(line.text.clone()),
                exact: Some(true),
                line: set(line.digest.is_none() && CommandPattern::parse(&line.text, true).is_some()),
                digest: line.digest.map(|(salt, digest)| format!("{salt}:{digest}")),
                ..Self::default()
            },
            Subject::Command(command) => Self {
                shell: Some(command.source()),
                exact: set(command.exact),
                activity: command.activity,
                place: command.place.clone(),
                ..Self::default()
            },
            Subject::Activity(activity) => Self { activity: Some(*activity), ..Self::default() },
            // It ends with its conversation, so no file holds it.
            Subject::Trust | Subject::Conversation => Self::default(),
            Subject::Read(paths) => Self { read: Some(paths.to_string()), ..Self::default() },
            Subject::Write(paths) => Self { write: Some(paths.to_string()), ..Self::default() },
            Subject::Fetch(site) => Self {
                fetch: Some(site.to_string()),
                exact: set(matches!(site, crate::rule::SitePattern::Exact(_))),
                ..Self::default()
            },
            Subject::Mcp(mcp) => Self::of_tool(mcp),
            Subject::AgentTool(name) => Self { agent_tool: Some(name.0.clone()), ..Self::default() },
            Subject::Server { name, digest } => Self {
                start_server: Some(name.clone()),
                digest: digest.map(|digest| digest.to_string()),
                ..Self::default()
            },
        };
        let time = |time: Timestamp| {
            Value::String(jiff::Timestamp::from_millisecond(time.0).unwrap_or(jiff::Timestamp::MAX).to_string())
        };
        Self {
            effect: Some(rule.effect),
            project: rule.scope.project.as_ref().map(ProjectId::to_string),
            invite: rule.scope.invite.map(|invite| invite.to_string()),
            expires: rule.scope.expires.map(time),
            trial: set(rule.trial),
            note: rule.note.clone(),
            ..subject
        }
    }

    fn of_tool(mcp: &McpPattern) -> Self {
        let (mut args, mut args_json) = (BTreeMap::new(), BTreeMap::new());
        for (pointer, json) in &mcp.args {
            match serde_json::from_str::<Value>(json) {
                Ok(value) if !value.is_table() && !value.is_array() && crate::to_json(&value) == *json => {
                    drop(args.insert(pointer.clone(), value))
                }
                _ => drop(args_json.insert(pointer.clone(), json.clone())),
            }
        }
        let digests: Vec<_> = mcp.definitions.iter().map(Digest::to_string).collect();
        Self {
            server: Some(mcp.server.0.clone()),
            tool: Some(mcp.tool.0.clone()),
            except: Some(mcp.except.iter().map(|name| name.0.clone()).collect()).filter(|_| !mcp.except.is_empty()),
            repository: mcp.from_repository.then_some(true),
            digest: digests.first().filter(|_| digests.len() == 1).cloned(),
            digests: (digests.len() > 1).then_some(digests),
            args: Some(args).filter(|args| !args.is_empty()),
            args_json: Some(args_json).filter(|args| !args.is_empty()),
            ..Self::default()
        }
    }
}

fn digest(text: String) -> Result<Digest, String> {
    text.trim_start_matches("sha256:").parse().map_err(|error| format!("`digest` is wrong: {error}"))
}

/// A time with no offset is UTC, and a date is its first moment.
fn expiry(time: &Value) -> Result<Timestamp, String> {
    let text =
        time.as_str().map(str::to_owned).or_else(|| time.as_datetime().map(ToString::to_string)).unwrap_or_default();
    let instant =
        ["", "Z", "T00:00Z"].iter().find_map(|ending| format!("{text}{ending}").parse::<jiff::Timestamp>().ok());
    instant
        .map(|instant| Timestamp(instant.as_millisecond()))
        .ok_or("`expires` is not a time; write one such as 2030-01-31T18:00:00Z".into())
}
