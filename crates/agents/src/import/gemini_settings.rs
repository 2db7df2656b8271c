//! The lists of tools and servers in the `settings.json` of Gemini CLI and Qwen Code.

use countersign_core::rule::{Effect, McpPattern, NamePattern, Subject};
use countersign_core::rule_file::BadRuleFile;

use super::json::Settings;
use super::translation::{Carried, Kind};
use super::{Translation, gemini, tools};

pub const KEYS: [&str; 8] =
    ["tools", "mcp", "mcpServers", "allowedTools", "excludeTools", "coreTools", "allowMCPServers", "excludeMCPServers"];

pub fn read(settings: &Settings<'_>, is_a_projects: bool, out: &mut Translation) -> Result<(), BadRuleFile> {
    // Older releases kept each list at the top, under another name.
    let list = |table: &str, key: &str, older: &str| -> Result<Vec<String>, BadRuleFile> {
        let lists = [settings.list(&settings.value[table], key)?, settings.list(&settings.value, older)?];
        Ok(lists.into_iter().flatten().flatten().collect())
    };
    for (effect, entries) in [
        (Effect::Deny, list("tools", "exclude", "excludeTools")?),
        (Effect::AskEach, settings.list(&settings.value["tools"], "confirmationRequired")?.unwrap_or_default()),
        (Effect::Allow, list("tools", "allowed", "allowedTools")?),
    ] {
        for entry in entries {
            let (kind, carried) = match entry.strip_suffix(')').and_then(|entry| entry.split_once('(')) {
                Some((name, prefix)) => gemini::translate(name, None, Some(prefix), effect),
                None => gemini::translate(&entry, None, None, effect),
            };
            out.add(&entry, effect, kind, carried);
        }
    }
    if !list("tools", "core", "coreTools")?.is_empty() {
        out.add("tools.core", Effect::Deny, Kind::Any, Err("no rule denies all but some tools".into()));
    }
    for server in list("mcp", "excluded", "excludeMCPServers")? {
        let (kind, carried) = gemini::translate("*", Some(&server), None, Effect::Deny);
        out.add(&format!("mcp.excluded: {server}"), Effect::Deny, kind, carried);
    }
    let only = list("mcp", "allowed", "allowMCPServers")?;
    if !only.is_empty() {
        out.leave("mcp.allowed", "no rule denies all but some servers, so their tools ask, unless they have `trust`");
    }
    for (name, server) in settings.value["mcpServers"].as_object().into_iter().flatten() {
        let every_tool = McpPattern::new(NamePattern::literal(name), NamePattern::any());
        let mut add = |key: &str, effect, subject| {
            out.add(&format!("{name}: {key}"), effect, Kind::Tools, Ok(Carried::one(subject)));
        };
        for tool in settings.list(server, "excludeTools")?.unwrap_or_default() {
            add("excludeTools", Effect::Deny, tools::mcp(NamePattern::literal(name), NamePattern::literal(&tool)));
        }
        if let Some(included) = settings.list(server, "includeTools")? {
            let except = included.iter().map(|tool| NamePattern::literal(tool.split('(').next().unwrap_or(tool)));
            let others = McpPattern { except: except.collect(), ..every_tool.clone() };
            add("includeTools", Effect::Deny, Subject::Mcp(others));
        }
        if server["trust"] == true && (only.is_empty() || only.contains(name)) {
            add("trust", Effect::Allow, Subject::Mcp(McpPattern { from_repository: is_a_projects, ..every_tool }));
        }
    }
    Ok(())
}
