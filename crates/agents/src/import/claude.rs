//! `permissions` in the settings of Claude Code and Qwen Code.

use std::path::Path;

use countersign_core::rule::{Effect, NamePattern, PathPattern, SitePattern, Subject};
use countersign_core::rule_file::BadRuleFile;

use super::json::Settings;
use super::places::{agent_folder, project_folder};
use super::translation::{Carried, Kind};
use super::{Translation, commands, tools};

/// In `Bash(name:value)`, these are the tool's arguments and not programs.
const SHELL_ARGUMENTS: [&str; 2] = ["run_in_background:", "dangerouslyDisableSandbox:"];

pub fn read(settings: &Settings<'_>, path: &Path, out: &mut Translation) -> Result<(), BadRuleFile> {
    let permissions = &settings.value["permissions"];
    if !permissions.is_object() && !permissions.is_null() {
        return Err(settings.wrong("permissions", "\"permissions\" must be an object"));
    }
    // What a path that begins with one slash is relative to.
    let source = match (project_folder(path), agent_folder(path).and_then(Path::file_name)) {
        (None, Some(folder)) => format!("~/{}", folder.display()),
        _ => ".".to_owned(),
    };
    let is_qwen = agent_folder(path).is_some_and(|folder| folder.ends_with(".qwen"));
    for (key, effect) in [("deny", Effect::Deny), ("ask", Effect::AskEach), ("allow", Effect::Allow)] {
        for entry in settings.list(permissions, key)?.unwrap_or_default() {
            let (name, spec) = match entry.trim().strip_suffix(')').and_then(|entry| entry.split_once('(')) {
                Some((name, spec)) => (name, Some(spec.trim()).filter(|spec| !spec.is_empty())),
                None => (entry.trim(), None),
            };
            let name = usual_name(name);
            if matches!(name, "Read" | "Edit") && spec.is_some_and(|spec| spec.starts_with('!')) {
                if effect == Effect::Allow {
                    let kind = if name == "Read" { Kind::Reads } else { Kind::Writes };
                    out.add(&entry, Effect::Deny, kind, Err("an allow has no exceptions".into()));
                } else {
                    out.leave(&entry, "a rule has no exceptions, so the entries before it hold for these files too");
                }
                continue;
            }
            let (kind, carried) = translate(name, spec, effect, &source);
            out.add(&entry, effect, kind, carried);
            if let Some(wider) =
                spec.filter(|_| is_qwen && effect != Effect::Allow).and_then(|spec| as_qwen_reads(spec, kind))
            {
                out.add(&entry, effect, kind, translate(name, Some(&wider), effect, &source).1);
            }
            // Claude Code does not change a file that it may not read.
            if name == "Read" && spec.is_some() && effect == Effect::Deny && !is_qwen {
                out.add(&entry, effect, Kind::Writes, translate("Edit", spec, effect, &source).1);
            }
        }
    }
    Ok(())
}

/// Qwen Code also knows a tool by its class, its title and its older names.
fn usual_name(name: &str) -> &str {
    match name {
        "ShellTool" | "EditTool" | "WriteFileTool" | "ReadFileTool" | "GrepTool" | "GlobTool" | "WebFetchTool" => {
            name.trim_end_matches("Tool")
        }
        "replace" => "Edit",
        "grep_search"
        | "search_file_content"
        | "SearchFiles"
        | "glob"
        | "FindFiles"
        | "list_directory"
        | "ListFiles"
        | "ReadFolder" => "Grep",
        name => name,
    }
}

/// What else Qwen Code takes an entry for: a command is a prefix, and a host has its subdomains.
fn as_qwen_reads(spec: &str, kind: Kind) -> Option<String> {
    match kind {
        _ if spec.contains('*') => None,
        Kind::Shell => Some(format!("{spec} *")),
        Kind::Fetch => Some(format!("domain:*.{}", spec.trim_start_matches("domain:"))),
        _ => None,
    }
}

fn translate(name: &str, spec: Option<&str>, effect: Effect, source: &str) -> (Kind, Result<Carried, String>) {
    let is_allow = effect == Effect::Allow;
    let files = |subject: fn(PathPattern) -> Subject| files(spec, effect, source).map(subject).map(Carried::one);
    let by_name = || Carried::one(Subject::AgentTool(NamePattern::literal(name)));
    let by_file = || Err("this tool is judged by the file that it reads or writes".into());
    match (name, spec) {
        ("PowerShell" | "Monitor" | "monitor", None | Some("*")) if !is_allow => (Kind::Tools, Ok(by_name())),
        ("PowerShell", _) => (Kind::Shell, shell(spec, effect, |glob| glob.replace('\\', "\\\\"))),
        ("Bash" | "Shell" | "run_shell_command" | "Monitor" | "monitor", _) => {
            (Kind::Shell, shell(spec, effect, str::to_owned))
        }
        ("Read" | "ReadFile" | "read_file", _) => (Kind::Reads, files(Subject::Read)),
        ("Grep" | "Glob" | "LS", Some("*" | "**")) => (Kind::Reads, by_file()),
        ("MultiEdit" | "NotebookEdit", Some("*" | "**")) => (Kind::Writes, by_file()),
        ("Write", None | Some("*")) if !is_allow => {
            (Kind::Writes, files(Subject::Write).map(|all| all.changed("it now holds for edits too")))
        }
        ("Write", Some(_)) if is_allow => (Kind::Writes, Err("the agent ignores a path on Write".into())),
        ("Edit" | "Write" | "WriteFile" | "edit" | "write_file", _) => (Kind::Writes, files(Subject::Write)),
        ("Grep" | "Glob" | "LS", Some(_)) if !is_allow => (Kind::Reads, files(Subject::Read)),
        ("MultiEdit" | "NotebookEdit", Some(_)) if !is_allow => (Kind::Writes, files(Subject::Write)),
        ("Grep" | "Glob" | "LS", _) => (Kind::Reads, by_file()),
        ("MultiEdit" | "NotebookEdit", _) => (Kind::Writes, by_file()),
        ("WebFetch" | "web_fetch", _) => {
            let host = spec
                .map_or(Some("*"), |spec| spec.strip_prefix("domain:").or((!is_allow).then_some(spec)))
                .ok_or("only domain: can be translated".to_owned());
            (Kind::Fetch, host.and_then(|host| SitePattern::parse(host, false)).map(Subject::Fetch).map(Carried::one))
        }
        _ if name.contains('(') => (Kind::Any, Err("its bracket is never closed".into())),
        _ if name.contains('*') && !name.starts_with("mcp__") => {
            (Kind::Any, Err("a wildcard over the agent's own tools has no equivalent".into()))
        }
        _ => {
            let carried =
                name.strip_prefix("mcp__").map_or_else(|| Ok(by_name()), |rest| tools::joined(rest, "__", effect));
            match spec {
                None | Some("*") => (Kind::Tools, carried),
                Some(_) => (Kind::Tools, carried.and_then(|all| all.without("a condition on this tool", effect))),
            }
        }
    }
}

/// `quoted` makes the entry's shell read as a POSIX one.
fn shell(spec: Option<&str>, effect: Effect, quoted: fn(&str) -> String) -> Result<Carried, String> {
    let glob = spec.unwrap_or("*").replace("\\(", "(").replace("\\)", ")");
    if SHELL_ARGUMENTS.iter().any(|argument| glob.starts_with(argument)) {
        return Err("a condition on this tool has no equivalent".into());
    }
    // In `git push * :*`, the colon is a refspec's.
    let prefix = glob.strip_suffix(":*").filter(|prefix| !prefix.ends_with("* "));
    let glob = prefix.map_or_else(|| glob.clone(), |prefix| format!("{prefix} *"));
    // Doubling a backslash must not turn the wildcard after it into a star.
    commands::from_glob(&quoted(&glob).replace("\\\\*", "\\\\''*"), effect)
}

/// The paths are gitignore patterns, in which a bare name matches at any depth.
fn files(spec: Option<&str>, effect: Effect, source: &str) -> Result<PathPattern, String> {
    let Some(spec) = spec else { return Ok(tools::every_file(effect)) };
    if spec.starts_with('!') || spec.contains(['{', ':']) {
        return Err("this form of pattern has no equivalent".into());
    }
    let is_at_any_depth = effect != Effect::Allow || !spec.contains('/');
    match spec.strip_prefix('/') {
        Some(absolute) if absolute.starts_with('/') => absolute.parse(),
        Some(relative) => format!("{source}/{relative}").parse(),
        None if is_at_any_depth
            && spec != "~"
            && spec != "**"
            && !spec.starts_with("~/")
            && !spec.starts_with("**/") =>
        {
            format!("**/{}", spec.trim_start_matches("./")).parse()
        }
        None => spec.parse(),
    }
}
