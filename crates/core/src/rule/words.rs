//! Rules in plain words, safe to show.

use std::fmt;

use super::{Anchor, CommandPattern, Effect, McpPattern, NamePattern, PathPattern, Rule, SitePattern, Subject};
use crate::activity::Activity;
use crate::text::one_line;

const SHOWN: usize = 160;

impl CommandPattern {
    /// The words as one would type them.
    pub fn source(&self) -> String {
        let quote = |word: &str| {
            let plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:=,@%+~".contains(c));
            if plain { word.to_owned() } else { shlex::try_quote(word).map_or_else(|_| word.into(), String::from) }
        };
        let assignment = |word: &String| match word.split_once('=') {
            Some((name, value)) => format!("{name}={}", quote(value)),
            None => quote(word),
        };
        let with_wildcards = |word: &String| {
            let pieces = NamePattern(word.clone()).pieces();
            let quoted =
                |piece: &String| if piece.is_empty() && pieces.len() > 1 { String::new() } else { quote(piece) };
            pieces.iter().map(quoted).collect::<Vec<_>>().join("*")
        };
        let words = self.words.iter().map(|word| if self.wildcards { with_wildcards(word) } else { quote(word) });
        self.assignments.iter().map(assignment).chain(words).collect::<Vec<_>>().join(" ")
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Subject::Line(line) => write!(f, "running exactly “{}”", one_line(&line.text, SHOWN)),
            Subject::Command(command) => command_words(f, command),
            Subject::Activity(activity) => activity.fmt(f),
            Subject::Trust => f.write_str("all but remote changes, installs and dangerous work"),
            Subject::Conversation => f.write_str("every call"),
            Subject::Read(path) => write!(f, "reading {}", files(path)),
            Subject::Write(path) => write!(f, "writing {}", files(path)),
            Subject::Fetch(SitePattern::Any) => f.write_str("fetching any URL"),
            Subject::Fetch(SitePattern::Exact(url)) => write!(f, "fetching exactly {}", one_line(url, SHOWN)),
            Subject::Fetch(SitePattern::Prefix(url)) => write!(f, "fetching anything under {}", one_line(url, SHOWN)),
            Subject::Fetch(host) => write!(f, "fetching anything from {}", one_line(&host.to_string(), SHOWN)),
            Subject::Mcp(mcp) => mcp_words(f, mcp),
            Subject::AgentTool(name) => write!(f, "{} of the agent's own", names("tool", name)),
            Subject::Server { name, digest } => {
                write!(f, "starting the repository's server “{}”", one_line(name, SHOWN))?;
                digest.map_or(Ok(()), |digest| write!(f, " until its entry ({digest:.8}) changes"))
            }
        }
    }
}

fn command_words(f: &mut fmt::Formatter<'_>, command: &CommandPattern) -> fmt::Result {
    let words = one_line(&command.source(), SHOWN);
    match command.activity {
        _ if command.exact => write!(f, "running exactly “{words}”"),
        Some(Activity::Unknown) | None => write!(f, "running “{words}”"),
        Some(activity) => write!(f, "{activity} with “{words}”"),
    }?;
    command.place.as_ref().map_or(Ok(()), |place| write!(f, " at {}", one_line(place, SHOWN)))
}

fn files(path: &PathPattern) -> String {
    let shown = one_line(&path.to_string(), SHOWN);
    match shown.strip_suffix("**") {
        Some("") if path.anchor == Anchor::Project => "any file in the project".to_owned(),
        Some(folder) if folder.ends_with('/') => format!("any file in “{folder}”"),
        _ => format!("“{shown}”"),
    }
}

fn names(noun: &str, pattern: &NamePattern) -> String {
    match pattern.as_literal() {
        Some(name) => format!("the {noun} “{}”", one_line(&name, SHOWN)),
        None if *pattern == NamePattern::any() => format!("every {noun}"),
        None => format!("every {noun} like “{}”", one_line(&pattern.0, SHOWN)),
    }
}

fn mcp_words(f: &mut fmt::Formatter<'_>, mcp: &McpPattern) -> fmt::Result {
    let server = if mcp.from_repository { "repository's server" } else { "server" };
    let tools = match mcp.definitions.len() {
        count @ 1.. if mcp.tool == NamePattern::any() => format!("the present tools ({count})"),
        _ => names("tool", &mcp.tool),
    };
    write!(f, "{tools} of {}", names(server, &mcp.server))?;
    if !mcp.except.is_empty() {
        let except: Vec<_> = mcp.except.iter().map(|name| format!("“{}”", one_line(&name.0, SHOWN))).collect();
        write!(f, " except {}", except.join(", "))?;
    }
    if mcp.args.is_empty() {
        return f.write_str(" with any arguments");
    }
    if let Some(all) = mcp.args.get("") {
        return write!(f, " with exactly the arguments {}", one_line(all, SHOWN));
    }
    let condition = |(pointer, value): (&String, &String)| one_line(&format!("{pointer} is {value}"), SHOWN);
    write!(f, " when {}", mcp.args.iter().map(condition).collect::<Vec<_>>().join(" and "))
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.effect {
            Effect::Allow => "Allow",
            Effect::AskSession => "Ask in each session about",
            Effect::AskEach => "Ask each time about",
            Effect::Deny => "Deny",
        };
        write!(f, "{verb} {}", self.subject)?;
        if let Some(project) = &self.scope.project {
            write!(f, ", in {}", one_line(&project.0, SHOWN))?;
        }
        if self.scope.session.is_some() {
            f.write_str(", for one session")?;
        } else if let Some(invite) = self.scope.invite {
            write!(f, ", for the invite {invite}")?;
        }
        if self.trial {
            f.write_str(" (on trial)")?;
        }
        Ok(())
    }
}
