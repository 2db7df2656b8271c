//! Codex's `.rules` files, and the approval modes of the MCP servers in its `config.toml`.

use std::collections::BTreeMap;

use countersign_core::rule::{CommandPattern, Effect, McpPattern, NamePattern, Subject};
use countersign_core::rule_file::{BadRuleFile, MAX_FILE_BYTES};
use serde::Deserialize;

use super::Translation;
use super::translation::{Carried, Kind};

/// A pattern's alternatives multiply.
const MAX_EXPANSION: usize = 256;

#[derive(Clone)]
enum Value {
    Text(String),
    List(Vec<Value>),
}

impl Value {
    fn size(&self) -> usize {
        match self {
            Value::Text(text) => text.len() + 1,
            Value::List(items) => items.iter().map(Value::size).sum::<usize>() + 1,
        }
    }
}

/// Reads the part of Starlark that rule files are written in: calls whose arguments are strings, lists and names for those.
struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
    names: BTreeMap<&'a str, Value>,
    /// How many more bytes the names may stand for, since lists of names multiply.
    budget: usize,
}

impl<'a> Reader<'a> {
    fn wrong(&self, wanted: &str) -> BadRuleFile {
        BadRuleFile::at(
            self.text,
            self.text.len() - self.rest.len(),
            format!("expected {wanted}; only calls with literal strings and lists can be read"),
        )
    }

    fn skip(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest).trim_start();
        }
        self.rest
    }

    fn takes(&mut self, mark: char) -> bool {
        self.skip().strip_prefix(mark).inspect(|rest| self.rest = rest).is_some()
    }

    fn name(&mut self) -> &'a str {
        let rest = self.skip();
        let name;
        (name, self.rest) = rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()));
        name
    }

    fn named_value(&mut self) -> Result<Value, BadRuleFile> {
        let name = self.name();
        let value = self.names.get(name).ok_or_else(|| self.wrong("a string"))?.clone();
        self.budget = self.budget.checked_sub(value.size()).ok_or_else(|| self.wrong("fewer uses of names"))?;
        Ok(value)
    }

    fn name_then(&mut self, mark: char) -> Result<&'a str, BadRuleFile> {
        let name = self.name();
        if self.takes(mark) { Ok(name) } else { Err(self.wrong(&format!("a name and “{mark}”"))) }
    }

    fn items<T>(
        &mut self,
        close: char,
        mut item: impl FnMut(&mut Self) -> Result<T, BadRuleFile>,
    ) -> Result<Vec<T>, BadRuleFile> {
        let mut items = Vec::new();
        while !self.takes(close) {
            items.push(item(self)?);
            if !self.takes(',') && !self.skip().starts_with(close) {
                return Err(self.wrong(&format!("“,” or “{close}”")));
            }
        }
        Ok(items)
    }

    fn value(&mut self, depth: usize) -> Result<Value, BadRuleFile> {
        if depth < 3 && self.skip().starts_with(|c: char| c.is_alphabetic() || c == '_') {
            return self.named_value();
        }
        if depth < 3 && self.takes('[') {
            return self.items(']', |reader| reader.value(depth + 1)).map(Value::List);
        }
        let quote = ['"', '\''].into_iter().find(|quote| self.takes(*quote)).ok_or_else(|| self.wrong("a string"))?;
        let (mut chars, mut text) = (self.rest.chars(), String::new());
        loop {
            text.push(match (chars.next(), chars.as_str().chars().next()) {
                (Some(c), _) if c == quote => break,
                (Some('\\'), Some(c @ ('\\' | '"' | '\''))) => chars.next().map_or(c, |_| c),
                (Some('\\'), Some('n')) => chars.next().map_or('\n', |_| '\n'),
                (Some('\\' | '\n') | None, _) => return Err(self.wrong("a plain string on one line")),
                (Some(c), _) => c,
            });
        }
        self.rest = chars.as_str();
        Ok(Value::Text(text))
    }
}

pub fn read_rules(text: &str, out: &mut Translation) -> Result<(), BadRuleFile> {
    let mut reader = Reader { text, rest: text, names: BTreeMap::new(), budget: MAX_FILE_BYTES };
    while !reader.skip().is_empty() {
        let start = reader.rest;
        let name = reader.name();
        if reader.takes('=') {
            let value = reader.value(2)?;
            reader.names.insert(name, value);
            continue;
        }
        reader.rest = start;
        let function = reader.name_then('(')?;
        let arguments =
            BTreeMap::from_iter(reader.items(')', |reader| Ok((reader.name_then('=')?, reader.value(0)?)))?);
        let entry = start[..start.len() - reader.rest.len()].split_whitespace().collect::<Vec<_>>().join(" ");
        let effect = match arguments.get("decision") {
            None => Effect::Allow,
            Some(Value::Text(decision)) if decision == "allow" => Effect::Allow,
            Some(Value::Text(decision)) if decision == "prompt" => Effect::AskEach,
            Some(Value::Text(decision)) if decision == "forbidden" || decision == "deny" => Effect::Deny,
            Some(_) => return Err(reader.wrong("the decision allow, prompt or forbidden")),
        };
        match (function, arguments.get("pattern")) {
            ("prefix_rule", Some(Value::List(pattern))) => out.add(&entry, effect, Kind::Shell, commands(pattern)),
            ("prefix_rule", _) => return Err(reader.wrong("a pattern")),
            _ => out.add(&entry, effect, Kind::Fetch, Err("only prefix_rule can be translated".into())),
        }
    }
    Ok(())
}

fn commands(pattern: &[Value]) -> Result<Carried, String> {
    let mut all = vec![Vec::new()];
    for word in pattern {
        let text = |value: &Value| if let Value::Text(text) = value { Some(text.clone()) } else { None };
        let choices: Vec<_> = if let Value::List(choices) = word {
            choices.iter().filter_map(text).collect()
        } else {
            Vec::from_iter(text(word))
        };
        all = all
            .iter()
            .flat_map(|words| choices.iter().map(move |choice| [words.clone(), vec![choice.clone()]].concat()))
            .collect();
        if all.len() > MAX_EXPANSION {
            return Err("it has too many alternatives".into());
        }
    }
    if pattern.is_empty() || all.is_empty() {
        Err("its pattern is empty".into())
    } else {
        let command = |words| Subject::Command(CommandPattern { words, ..CommandPattern::default() });
        Ok(Carried::all(all.into_iter().map(command).collect()))
    }
}

#[derive(Deserialize)]
struct Config {
    mcp_servers: BTreeMap<String, Server>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Server {
    enabled: Option<bool>,
    default_tools_approval_mode: Option<String>,
    tools: BTreeMap<String, Tool>,
    enabled_tools: Option<Vec<String>>,
    disabled_tools: Vec<String>,
}

#[derive(Deserialize)]
struct Tool {
    approval_mode: Option<String>,
}

pub fn read_config(text: &str, out: &mut Translation) -> Result<(), BadRuleFile> {
    let config: Config = toml::from_str(text).map_err(|error| BadRuleFile::of_toml(text, &error))?;
    for (name, server) in config.mcp_servers.iter().filter(|(_, server)| server.enabled != Some(false)) {
        let mut add = |tool: Option<&String>, except: Vec<&String>, mode: &str| {
            let tools = tool.map_or_else(NamePattern::any, |tool| NamePattern::literal(tool));
            let except = except.into_iter().map(|tool| NamePattern::literal(tool)).collect();
            let subject = Ok(Carried::one(Subject::Mcp(McpPattern {
                except,
                ..McpPattern::new(NamePattern::literal(name), tools)
            })));
            let (effect, subject) = match mode {
                "approve" => (Effect::Allow, subject),
                "prompt" => (Effect::AskEach, subject),
                "disabled" => (Effect::Deny, subject),
                _ => (Effect::Allow, Err("that mode trusts what a tool says of itself".into())),
            };
            out.add(&format!("{name} {}: {mode}", tool.map_or("*", String::as_str)), effect, Kind::Tools, subject);
        };
        let modes: Vec<_> = server
            .tools
            .iter()
            .filter_map(|(tool, settings)| Some((tool, settings.approval_mode.as_deref()?)))
            .collect();
        modes.iter().for_each(|(tool, mode)| add(Some(tool), Vec::new(), mode));
        server
            .default_tools_approval_mode
            .iter()
            .for_each(|mode| add(None, modes.iter().map(|(tool, _)| *tool).collect(), mode));
        server.disabled_tools.iter().for_each(|tool| add(Some(tool), Vec::new(), "disabled"));
        server.enabled_tools.iter().for_each(|enabled| add(None, enabled.iter().collect(), "disabled"));
    }
    Ok(())
}
