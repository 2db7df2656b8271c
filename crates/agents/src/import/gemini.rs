//! Gemini CLI's policy files, in which the highest priority wins.

use countersign_core::rule::{Effect, NamePattern, SitePattern, Subject};
use countersign_core::rule_file::BadRuleFile;
use serde::Deserialize;
use toml::{Spanned, Table, Value};

use super::ranked::{self, Entry};
use super::translation::{Carried, Kind};
use super::{Translation, commands, tools};

const SHELL: &str = "run_shell_command";

/// A key in neither list may narrow a rule in a way that cannot be translated.
const UNDERSTOOD: [&str; 4] = ["toolName", "mcpName", "commandPrefix", "decision"];

/// These do not say which calls a rule is about.
const INCIDENTAL: [&str; 8] = [
    "priority",
    "name",
    "description",
    "denyMessage",
    "deny_message",
    "allowRedirection",
    "allow_redirection",
    "allowCommandSubstitution",
];

#[derive(Deserialize)]
struct Policies {
    rule: Vec<Spanned<Table>>,
}

pub fn read(text: &str, out: &mut Translation) -> Result<(), BadRuleFile> {
    let mut policies: Policies = toml::from_str(text).map_err(|error| BadRuleFile::of_toml(text, &error))?;
    policies.rule.sort_by_key(|rule| {
        let decision = rule.get_ref().get("decision").and_then(Value::as_str);
        let strictness = ["allow", "ask_user", "deny"].iter().position(|name| Some(*name) == decision);
        (rule.get_ref().get("priority").and_then(Value::as_integer), strictness)
    });
    let mut entries = Vec::new();
    for rule in policies.rule {
        read_rule(rule.get_ref(), &mut entries, out).map_err(|why| BadRuleFile::at(text, rule.span().start, why))?;
    }
    ranked::add(entries, out);
    Ok(())
}

fn read_rule(rule: &Table, entries: &mut Vec<Entry>, out: &mut Translation) -> Result<(), String> {
    let texts = |key: &str| match rule.get(key) {
        None => Ok(Vec::new()),
        Some(Value::String(one)) => Ok(vec![one.clone()]),
        Some(list) => {
            list.clone().try_into::<Vec<String>>().map_err(|_| format!("`{key}` must be a string or a list of strings"))
        }
    };
    let effect = match texts("decision")?.concat().as_str() {
        "allow" => Effect::Allow,
        "ask_user" => Effect::AskEach,
        "deny" => Effect::Deny,
        _ => return Err("`decision` must be allow, ask_user or deny".into()),
    };
    let shown = rule.iter().filter(|(key, _)| !INCIDENTAL.contains(&key.as_str()));
    let text = shown.map(|(key, value)| format!("{key} = {value}")).collect::<Vec<_>>().join(", ");
    let modes = texts("modes")?;
    let is_usual_mode = modes.is_empty() || modes.iter().any(|mode| mode == "default");
    if !is_usual_mode && (effect == Effect::Allow || modes == ["plan"]) {
        out.leave(&text, "its `modes` leave out the default one, and a rule holds in every mode");
        return Ok(());
    }
    let condition = rule.iter().find(|(key, value)| match key.as_str() {
        "modes" => !is_usual_mode,
        "interactive" => value.as_bool() != Some(true),
        key => !UNDERSTOOD.contains(&key) && !INCIDENTAL.contains(&key),
    });
    let (mut names, server, prefixes) = (texts("toolName")?, texts("mcpName")?.pop(), texts("commandPrefix")?);
    if names.is_empty() {
        names.push(if prefixes.is_empty() && !rule.contains_key("commandRegex") { "*" } else { SHELL }.into());
    }
    let note = texts("denyMessage")?.pop().or(texts("deny_message")?.pop());
    let prefixes: Vec<_> = if prefixes.is_empty() { vec![None] } else { prefixes.iter().map(Some).collect() };
    for name in &names {
        for prefix in &prefixes {
            let (kind, carried) = translate(name, server.as_deref(), prefix.map(String::as_str), effect);
            let carried = match condition.map(|(key, _)| format!("`{key}`")) {
                None if kind == Kind::Shell && prefix.is_none() && effect == Effect::Deny => {
                    carried.map(|carried| carried.changed("no allow in another policy file overrides it now"))
                }
                None => carried,
                Some(key) if kind == Kind::Shell && prefix.is_none() => Err(format!("{key} has no equivalent")),
                Some(key) if kind == Kind::Shell && effect != Effect::Allow => {
                    carried.map(|carried| carried.changed(format!("{key} has no equivalent, so it holds without it")))
                }
                Some(key) => carried.and_then(|carried| carried.without(&key, effect)),
            };
            entries.push(Entry {
                text: match prefix {
                    Some(prefix) if prefixes.len() > 1 => format!("“{prefix}” in {text}"),
                    _ => text.clone(),
                },
                effect,
                kind,
                tool: server.as_ref().map_or_else(|| name.clone(), |server| format!("mcp_{server}_{name}")),
                input: prefix.map_or_else(|| "*".into(), |prefix| format!("{} *", prefix.trim())),
                is_conditional: condition.is_some(),
                carried: carried.map(|carried| Carried { note: note.clone(), ..carried }),
            });
        }
    }
    Ok(())
}

/// Settings also name a tool by its class or its title.
pub fn translate(
    name: &str,
    server: Option<&str>,
    prefix: Option<&str>,
    effect: Effect,
) -> (Kind, Result<Carried, String>) {
    let pattern = |name: &str| if name == "*" { NamePattern::any() } else { NamePattern::literal(name) };
    let too_wide = || Err("a rule on files would cover more than this tool".into());
    if let Some(server) = server {
        return (Kind::Tools, Ok(Carried::one(tools::mcp(pattern(server), pattern(name)))));
    }
    let (kind, carried) = match name.strip_suffix("Tool").unwrap_or(name) {
        SHELL | "Shell" | "Bash" => {
            let every_command = || commands::from_glob("*", effect);
            return (Kind::Shell, prefix.map_or_else(every_command, |prefix| commands::from_prefix(prefix, effect)));
        }
        "read_many_files" | "ReadManyFiles" if effect != Effect::Allow => (Kind::Reads, too_wide()),
        "read_file" | "read_many_files" | "ReadFile" | "ReadManyFiles" | "Read" => {
            (Kind::Reads, Ok(Carried::one(Subject::Read(tools::every_file(effect)))))
        }
        "replace" | "edit" | "Edit" if effect == Effect::Allow => (Kind::Writes, too_wide()),
        "write_file" | "WriteFile" | "Write" | "replace" | "edit" | "Edit" => {
            (Kind::Writes, Ok(Carried::one(Subject::Write(tools::every_file(effect)))))
        }
        "glob" | "grep_search" | "search_file_content" | "list_directory" | "Glob" | "Grep" | "LS" => {
            (Kind::Reads, too_wide())
        }
        "web_fetch" | "WebFetch" => (Kind::Fetch, Ok(Carried::one(Subject::Fetch(SitePattern::Any)))),
        "*" => (Kind::Any, Err("a rule for every tool has no equivalent".into())),
        _ if name.contains("__") => (Kind::Tools, tools::joined(name.trim_start_matches("mcp__"), "__", effect)),
        _ => match name.strip_prefix("mcp_") {
            Some(joined) => (Kind::Tools, tools::joined(joined, "_", effect)),
            None => (Kind::Tools, Ok(Carried::one(Subject::AgentTool(NamePattern::literal(name))))),
        },
    };
    match prefix {
        Some(_) => (kind, carried.and_then(|carried| carried.without("a condition on this tool", effect))),
        None => (kind, carried),
    }
}
