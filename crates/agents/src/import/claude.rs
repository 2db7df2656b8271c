//! `permissions` in the settings of Claude Code and Qwen Code.

use std::path::Path;

use countersign_core::rule::{Anchor, CommandPattern, Effect, NamePattern, PathPattern, SitePattern, Subject};
use countersign_core::rule_file::BadRuleFile;
use jsonc_parser::cst::CstRootNode;

use super::{Kind, Translation, agent_folder, command, joined_tool, project_folder};

pub fn read(text: &str, path: &Path, out: &mut Translation) -> Result<(), BadRuleFile> {
    let root = CstRootNode::parse(text, &Default::default())
        .map_err(|error| BadRuleFile::at(text, error.range().start, error.kind()))?;
    let settings = root.to_serde_value().unwrap_or_default();
    let wrong = |key: &str, why: &str| BadRuleFile::at(text, text.find(&format!("\"{key}\"")).unwrap_or(0), why);
    let permissions = settings["permissions"]
        .as_object()
        .ok_or_else(|| wrong("permissions", "the file has no \"permissions\" object"))?;
    // What a path that begins with one slash is relative to.
    let source = match (project_folder(path), agent_folder(path).and_then(Path::file_name)) {
        (None, Some(folder)) => format!("~/{}", folder.display()),
        _ => ".".to_owned(),
    };
    for (key, effect) in [("deny", Effect::Deny), ("ask", Effect::AskEach), ("allow", Effect::Allow)] {
        let Some(list) = permissions.get(key) else { continue };
        let entries: Vec<String> =
            serde_json::from_value(list.clone()).map_err(|_| wrong(key, "this must be a list of strings"))?;
        for entry in entries {
            let (kind, subjects) = translate(entry.trim(), effect, &source);
            if let Ok([Subject::Command(CommandPattern { words, .. })]) = subjects.as_deref()
                && words.len() == 1
                && entry.split_whitespace().skip(1).any(|word| word != "*)")
            {
                out.left_behind.push((
                    entry.clone(),
                    format!("its wildcard has no equivalent, so the rule holds for all of {}", words[0]),
                ));
            }
            out.add(&entry, effect, kind, subjects);
        }
    }
    // Older settings of Qwen Code and Gemini CLI, where a command is a prefix.
    let excluded =
        [&settings["tools"]["exclude"], &settings["excludeTools"]].into_iter().filter_map(|list| list.as_array());
    for entry in excluded.flatten().filter_map(|entry| entry.as_str()) {
        let as_prefix =
            entry.strip_suffix(')').map_or(entry.to_owned(), |open| format!("{open} *)")).replace("ShellTool", "Shell");
        let (kind, subjects) = translate(&as_prefix, Effect::Deny, &source);
        out.add(entry, Effect::Deny, kind, subjects);
    }
    Ok(())
}

fn translate(entry: &str, effect: Effect, source: &str) -> (Kind, Result<Vec<Subject>, String>) {
    let (name, spec) = match entry.strip_suffix(')').and_then(|entry| entry.split_once('(')) {
        Some((name, spec)) => (name, Some(spec.trim())),
        None => (entry, None),
    };
    let is_allow = effect == Effect::Allow;
    let one = |subject: Result<Subject, String>| subject.map(|subject| vec![subject]);
    match name {
        "Bash" | "Shell" | "run_shell_command" => (Kind::Shell, one(shell(spec.unwrap_or("*"), is_allow))),
        "Read" | "ReadFile" | "read_file" => (Kind::Files, one(files(spec, is_allow, source).map(Subject::Read))),
        "Write" if is_allow && spec.is_some() => (Kind::Files, Err("the agent ignores a path on Write".into())),
        "Edit" | "Write" | "WriteFile" | "edit" | "write_file" => {
            (Kind::Files, one(files(spec, is_allow, source).map(Subject::Write)))
        }
        "Grep" | "Glob" | "LS" | "MultiEdit" | "NotebookEdit" => {
            (Kind::Files, Err("this tool is judged by the file that it reads or writes".into()))
        }
        "WebFetch" | "web_fetch" => {
            let host = spec
                .map_or(Some("*"), |spec| spec.strip_prefix("domain:"))
                .ok_or("only domain: can be translated".to_owned());
            (Kind::Fetch, one(host.and_then(|host| SitePattern::parse(host, false)).map(Subject::Fetch)))
        }
        _ if name.contains('*') && !name.starts_with("mcp__") => {
            (Kind::Any, Err("a wildcard over the agent's own tools has no equivalent".into()))
        }
        _ if (is_allow && spec.is_some()) || name.contains('(') => {
            (Kind::Tools, Err("a condition on this tool has no equivalent".into()))
        }
        _ => match name.strip_prefix("mcp__") {
            Some(joined) => (Kind::Tools, joined_tool(joined, "__", effect)),
            None => (Kind::Tools, Ok(vec![Subject::AgentTool(NamePattern::literal(name))])),
        },
    }
}

fn shell(spec: &str, is_allow: bool) -> Result<Subject, String> {
    let prefix = spec.strip_suffix(":*").or_else(|| spec.strip_suffix(" *"));
    if !is_allow && spec.contains('*') {
        // Leaving out each word with a wildcard only makes a stricter rule broader.
        let mut words: Vec<_> = prefix.unwrap_or(spec).split_whitespace().collect();
        // `git push*` means the subcommand.
        if let [program, subcommand] = &mut words[..]
            && countersign_shell::has_subcommands(program)
        {
            *subcommand = subcommand
                .strip_suffix('*')
                .filter(|stem| stem.len() > 2 && stem.chars().all(char::is_alphabetic))
                .unwrap_or(subcommand);
        }
        let plain = words.iter().filter(|word| !word.contains('*')).copied().collect::<Vec<_>>().join(" ");
        let pattern =
            CommandPattern::parse(&plain, false).filter(|_| words.first().is_some_and(|first| !first.contains('*')));
        return pattern.map(|pattern| command(pattern.words)).ok_or("it does not begin with one program's name".into());
    }
    let pattern = CommandPattern::parse(prefix.unwrap_or(spec), prefix.is_none());
    pattern.map(Subject::Command).ok_or("only a command's first words, with a final wildcard, can be translated".into())
}

/// The paths are gitignore patterns, in which a bare name matches at any depth.
fn files(spec: Option<&str>, is_allow: bool, source: &str) -> Result<PathPattern, String> {
    let Some(spec) = spec else {
        return Ok(PathPattern { anchor: if is_allow { Anchor::Project } else { Anchor::Root }, glob: "**".into() });
    };
    if spec.starts_with('!') || spec.contains(['{', ':']) {
        return Err("this form of pattern has no equivalent".into());
    }
    match spec.strip_prefix('/') {
        Some(absolute) if absolute.starts_with('/') => absolute.parse(),
        Some(relative) => format!("{source}/{relative}").parse(),
        None if !is_allow && !spec.starts_with("~/") && !spec.starts_with("**/") => {
            format!("**/{}", spec.trim_start_matches("./")).parse()
        }
        None => spec.parse(),
    }
}
