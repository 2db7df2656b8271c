//! `permission` in OpenCode's settings, in which the last match wins.

use countersign_core::rule::{Effect, NamePattern, PathPattern, SitePattern, Subject, rewritten};
use countersign_core::rule_file::BadRuleFile;
use jsonc_parser::cst::CstNode;
use serde_json::Value;

use super::json::{Settings, member, members};
use super::ranked::{self, Entry};
use super::translation::{Carried, Kind};
use super::{Translation, commands, tools};

const ELSEWHERE: &str = "external_directory";
const JUDGED_BY_INPUT: [&str; 5] = ["bash", "read", "edit", "webfetch", ELSEWHERE];
const MAX_WILDCARDS: usize = 6;

struct Permission {
    tool: String,
    input: String,
    effect: Effect,
    text: String,
}

pub fn read(settings: &Settings<'_>, out: &mut Translation) -> Result<(), BadRuleFile> {
    let root = settings.root.value();
    let mut permissions = permissions_in(root.as_ref(), settings)?;
    for (name, agent) in members(member(root.as_ref(), "agent").as_ref()) {
        let own = permissions_in(Some(&agent), settings)?;
        if name == "build" {
            permissions.extend(own);
        } else if !own.is_empty() {
            out.leave(&format!("agent.{name}"), "a rule holds for every agent, so only the default one's are read");
        }
    }
    let servers = Vec::from_iter(settings.value["mcp"].as_object().into_iter().flat_map(|all| all.keys()));
    let reads_freely = permissions.iter().all(|one| one.tool != "*" || one.effect == Effect::Allow);
    let mut entries = Vec::new();
    for Permission { tool, input, effect, text } in permissions {
        let mut names = vec![tool.as_str()];
        if tool != "*" && tool.contains('*') {
            names.extend(JUDGED_BY_INPUT.iter().filter(|name| NamePattern(tool.clone()).matches(name)));
        }
        for name in names {
            let (kind, carried) = match name {
                "doom_loop" => {
                    out.leave(&text, "it is about no one call");
                    continue;
                }
                ELSEWHERE => (Kind::Reads, elsewhere(&input, effect, reads_freely)),
                _ => translate(name, &input, effect, &servers),
            };
            let (text, tool, input) = (text.clone(), name.to_owned(), input.clone());
            entries.push(Entry { text, effect, kind, tool, input, is_conditional: false, carried });
        }
    }
    ranked::add(entries, out);
    Ok(())
}

/// In rising rank: the older switches in `tools`, then `permission`.
fn permissions_in(table: Option<&CstNode>, settings: &Settings<'_>) -> Result<Vec<Permission>, BadRuleFile> {
    let mut found = Vec::new();
    for (tool, switch) in members(member(table, "tools").as_ref()) {
        if switch.to_serde_value() == Some(Value::Bool(false)) {
            let text = format!("tools.{tool}: false");
            let tool = if matches!(tool.as_str(), "write" | "patch" | "multiedit") { "edit".into() } else { tool };
            found.push(Permission { tool, input: "*".into(), effect: Effect::Deny, text });
        }
    }
    let or_all =
        |node: CstNode| if node.as_object().is_some() { members(Some(&node)) } else { vec![("*".into(), node)] };
    for (tool, inputs) in member(table, "permission").into_iter().flat_map(or_all) {
        for (input, action) in or_all(inputs) {
            let action = action.to_serde_value().unwrap_or_default();
            let effect = match action.as_str() {
                Some("allow") => Effect::Allow,
                Some("ask") => Effect::AskEach,
                Some("deny") => Effect::Deny,
                _ => return Err(settings.wrong(&tool, "a permission must be allow, ask or deny")),
            };
            found.push(Permission {
                text: format!("{tool} “{input}”: {action}"), tool: tool.clone(), input, effect
            });
        }
    }
    Ok(found)
}

fn translate(tool: &str, input: &str, effect: Effect, servers: &[&String]) -> (Kind, Result<Carried, String>) {
    let is_allow = effect == Effect::Allow;
    let in_project = |subject: fn(PathPattern) -> Subject| {
        if is_allow && input.starts_with(['/', '~', '$']) {
            return Err(format!("outside the project, it also depends on {ELSEWHERE}"));
        }
        Ok(Carried::all(files(input, effect)?.into_iter().map(subject).collect()))
    };
    match tool {
        "*" => (Kind::Any, Err("a rule for every tool has no equivalent".into())),
        "bash" if is_allow => (Kind::Shell, commands::from_glob(input, effect)),
        "bash" => (Kind::Shell, commands::from_glob(&input.replace('?', "*"), effect)),
        "read" => (Kind::Reads, in_project(Subject::Read)),
        "edit" => (Kind::Writes, in_project(Subject::Write)),
        "write" | "patch" | "multiedit" if !is_allow => (Kind::Writes, in_project(Subject::Write)),
        "glob" | "grep" | "list" | "write" | "patch" | "multiedit" => {
            (Kind::Reads, Err("this tool is judged by the file that it reads or writes".into()))
        }
        "webfetch" => {
            let site = match input.strip_suffix("/*") {
                Some(start) if start.contains("://") => SitePattern::parse(&format!("{start}/"), false),
                _ if input == "*" => Ok(SitePattern::Any),
                _ => Err("only a URL that ends in /* can be translated".into()),
            };
            (Kind::Fetch, site.map(Subject::Fetch).map(Carried::one))
        }
        _ if input == "*" => (Kind::Tools, named(tool, effect, servers)),
        _ => {
            (Kind::Tools, named(tool, effect, servers).and_then(|all| all.without("a condition on this tool", effect)))
        }
    }
}

/// One of OpenCode's own tools, or a server's, which it calls `server_tool`.
fn named(name: &str, effect: Effect, servers: &[&String]) -> Result<Carried, String> {
    let of_server = |server: &&String| {
        let tool = name.strip_prefix(&rewritten(server))?.strip_prefix('_')?;
        Some(tools::mcp(NamePattern::literal(server), NamePattern(tool.into())))
    };
    let known: Vec<_> = servers.iter().filter_map(of_server).collect();
    let own = Subject::AgentTool(NamePattern(name.into()));
    match (effect, known.len()) {
        (_, 0) if !name.contains(['_', '*']) => Ok(Carried::one(own)),
        (Effect::Allow, 1) => Ok(Carried::all(known)),
        (Effect::Allow, _) => Err("the name could mean more than one server or tool".into()),
        // Outside its servers' names, a call comes as one of the agent's own.
        _ => tools::joined(name, "_", effect).map(|all| Carried::all([all.subjects, vec![own]].concat())),
    }
}

/// Where a folder outside the project is allowed, the other permissions decide there.
fn elsewhere(input: &str, effect: Effect, reads_freely: bool) -> Result<Carried, String> {
    match effect {
        Effect::Allow if reads_freely && input.starts_with(['/', '~', '$']) => {
            let reads = files(input, effect)?.into_iter().map(Subject::Read).collect();
            Ok(Carried::all(reads).changed("it now allows only reading there"))
        }
        Effect::Allow => Err("what may be done there depends on other entries".into()),
        // A rule for the whole home would hold for the project in it too.
        _ if matches!(input.trim_end_matches(['*', '/']), "" | "~" | "$HOME") => {
            Ok(Carried::default().changed("files outside the project ask, unless a rule covers them"))
        }
        _ => {
            let both = |paths: PathPattern| [Subject::Read(paths.clone()), Subject::Write(paths)];
            let subjects = files(input, effect)?.into_iter().flat_map(both).collect();
            Ok(Carried::all(subjects).changed("it now holds for a project in that folder too"))
        }
    }
}

/// OpenCode's `*` crosses folders, and its brackets and braces are plain.
fn files(input: &str, effect: Effect) -> Result<Vec<PathPattern>, String> {
    if input.chars().all(|c| c == '*') {
        return Ok(vec![tools::every_file(effect)]);
    }
    let mut input = input.strip_prefix("$HOME").map_or_else(|| input.to_owned(), |rest| format!("~{rest}"));
    input = input.replace('\\', "/").replace("**/", "*/").replace("**", "*").replace('[', "\\[").replace('{', "\\{");
    let pieces: Vec<_> = input.split('*').collect();
    if pieces.len() > MAX_WILDCARDS {
        return Err("it has too many wildcards".into());
    }
    let is_stricter = effect != Effect::Allow;
    let mut globs = vec![if is_stricter && pieces[0].is_empty() { "/" } else { pieces[0] }.to_owned()];
    for (at, piece) in pieces.iter().enumerate().skip(1) {
        let starts_a_name = pieces[at - 1].ends_with('/') || (at == 1 && pieces[0].is_empty());
        let ways: &[&str] = match *piece {
            "" if starts_a_name => &["**"],
            _ if starts_a_name && is_stricter && piece.starts_with('/') => &["**"],
            _ if starts_a_name => &["**/*"],
            // A stricter rule on a folder binds what is in it.
            "" => &["*"],
            _ => &["*", "*/**/*"],
        };
        globs = globs.iter().flat_map(|start| ways.iter().map(move |way| format!("{start}{way}{piece}"))).collect();
    }
    globs.iter().map(|glob| glob.parse()).collect()
}
