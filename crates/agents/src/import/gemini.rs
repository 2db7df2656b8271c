//! Gemini CLI's policy files. There the highest priority wins and here the strictest rule, which is never wider.

use countersign_core::rule::{Anchor, CommandPattern, Effect, NamePattern, PathPattern, SitePattern, Subject};
use countersign_core::rule_file::BadRuleFile;
use serde::Deserialize;
use toml::{Spanned, Table};

use super::{Kind, Translation, joined_tool, tool};

/// Any other key narrows a rule in a way that cannot be translated.
const UNDERSTOOD: [&str; 8] =
    ["toolName", "mcpName", "commandPrefix", "decision", "priority", "denyMessage", "deny_message", "allowRedirection"];

#[derive(Deserialize)]
struct Policies {
    rule: Vec<Spanned<Table>>,
}

pub fn read(text: &str, out: &mut Translation) -> Result<(), BadRuleFile> {
    let policies: Policies = toml::from_str(text).map_err(|error| BadRuleFile::of_toml(text, &error))?;
    for rule in policies.rule {
        let (start, rule) = (rule.span().start, rule.into_inner());
        let wrong = |why: String| BadRuleFile::at(text, start, why);
        let texts = |key: &str| match rule.get(key) {
            None => Ok(Vec::new()),
            Some(toml::Value::String(one)) => Ok(vec![one.clone()]),
            Some(list) => list
                .clone()
                .try_into::<Vec<String>>()
                .map_err(|_| wrong(format!("`{key}` must be a string or a list of strings"))),
        };
        let effect = match texts("decision")?.concat().as_str() {
            "allow" => Effect::Allow,
            "ask_user" => Effect::AskEach,
            "deny" => Effect::Deny,
            _ => return Err(wrong("`decision` must be allow, ask_user or deny".into())),
        };
        let (mut names, server, prefixes) = (texts("toolName")?, texts("mcpName")?.pop(), texts("commandPrefix")?);
        if names.is_empty() {
            names.push(
                if prefixes.is_empty() && !rule.contains_key("commandRegex") { "*" } else { "run_shell_command" }
                    .into(),
            );
        }
        let condition = rule.keys().find(|key| !UNDERSTOOD.contains(&key.as_str()));
        let entry = rule.iter().map(|(key, value)| format!("{key} = {value}")).collect::<Vec<_>>().join(", ");
        for name in names {
            let (kind, subjects) = subjects(&name, server.as_deref(), &prefixes, effect);
            // Without its condition a deny would stop every call of the tool, so those are asked about instead.
            let effect = if condition.is_some() && effect == Effect::Deny && prefixes.is_empty() {
                Effect::AskEach
            } else {
                effect
            };
            if let (Some(key), true) = (condition, subjects.is_ok()) {
                let instead = if effect == Effect::Allow { "" } else { "; the rule now holds without it" };
                out.left_behind.push((entry.clone(), format!("`{key}` has no equivalent{instead}")));
            }
            if condition.is_none() || effect != Effect::Allow || subjects.is_err() {
                out.add(&entry, effect, kind, subjects);
            }
        }
    }
    Ok(())
}

fn subjects(
    name: &str,
    server: Option<&str>,
    prefixes: &[String],
    effect: Effect,
) -> (Kind, Result<Vec<Subject>, String>) {
    // Gemini CLI keeps its file tools inside the workspace.
    let files = || PathPattern {
        anchor: if effect == Effect::Allow { Anchor::Project } else { Anchor::Root },
        glob: "**".into(),
    };
    let pattern = |name: &str| if name == "*" { NamePattern::any() } else { NamePattern::literal(name) };
    match (server, name) {
        (Some(server), _) => (Kind::Tools, Ok(vec![tool(pattern(server), pattern(name))])),
        (_, "run_shell_command") => {
            let commands = prefixes
                .iter()
                .map(|prefix| CommandPattern::parse(prefix, false).map(Subject::Command))
                .collect::<Option<Vec<_>>>();
            (
                Kind::Shell,
                commands
                    .filter(|all| !all.is_empty())
                    .ok_or("only a commandPrefix of plain words can be translated".into()),
            )
        }
        (_, "read_file" | "read_many_files") => (Kind::Files, Ok(vec![Subject::Read(files())])),
        (_, "write_file") => (Kind::Files, Ok(vec![Subject::Write(files())])),
        (_, "replace") if effect != Effect::Allow => (Kind::Files, Ok(vec![Subject::Write(files())])),
        (_, "replace" | "glob" | "grep_search" | "list_directory") => {
            (Kind::Files, Err("a rule on files would cover more than this tool".into()))
        }
        (_, "web_fetch") => (Kind::Fetch, Ok(vec![Subject::Fetch(SitePattern::Any)])),
        (_, "*") => (Kind::Any, Err("a rule for every tool has no equivalent".into())),
        _ => match name.strip_prefix("mcp_") {
            Some(joined) => (Kind::Tools, joined_tool(joined, "_", effect)),
            None => (Kind::Tools, Ok(vec![Subject::AgentTool(NamePattern::literal(name))])),
        },
    }
}
