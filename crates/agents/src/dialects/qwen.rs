//! Qwen Code.

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::call::Naming;
use countersign_core::rule::rewritten;

use super::names::Spelling;
use super::searches::Grep;
use super::tools::Tool;
use super::{
    Agent, HookEvent, Hooks, Payload, by_system, claude, gemini, grouped, in_home, switched_off, variable, with_shell,
};
use crate::document;
use crate::install::{Draft, Hook, InstallError, NOTICE_SECONDS, Scope};
use crate::servers::placeholders::Dialect;
use crate::servers::wrapper::Shape;
use crate::servers::{Folders, Format, Switch, Transport};

const SYSTEM_FILE: &str = by_system(
    "/etc/qwen-code/settings.json",
    "/Library/Application Support/QwenCode/settings.json",
    r"C:\ProgramData\qwen-code\settings.json",
);

/// After this it runs the tool, whatever its settings say.
const CEILING: Duration = Duration::from_secs(60);
const LONGEST_NAME: usize = 63;
const HASH_LENGTH: usize = 7;

const TOOLS: &[(&str, Tool)] = &[
    ("run_shell_command monitor", Tool::Shell("directory")),
    ("read_file", Tool::Read("file_path absolute_path")),
    ("glob", Tool::Glob("path")),
    ("list_directory", Tool::List("path")),
    ("grep_search search_file_content", Tool::Grep(Grep { globs: "glob include", ..Grep::USUAL })),
    ("read_many_files", Tool::ReadMatching("include paths")),
    ("write_file edit replace", Tool::Write("file_path")),
    ("notebook_edit", Tool::Write("notebook_path")),
    ("web_fetch", Tool::Fetch("url")),
];

pub const AGENT: Agent = Agent {
    name: "qwen",
    title: "Qwen Code",
    runs_in_cloud: false,
    allow_lists: &["settings.json"],
    folder,
    parse,
    render: claude::render,
    spelling: Some(Spelling {
        mark: "mcp__",
        built_in: &[],
        start: |server| format!("mcp__{}__", rewritten(server)),
        whole,
        guess,
    }),
    hooks: Hooks {
        own_file: "settings.json",
        managed_file: Some(SYSTEM_FILE),
        project_files: &[".qwen/settings.json"],
        guarded: &[
            "/**/.qwen",
            "/**/.qwen/{settings.json,.env}",
            by_system(
                "/etc/qwen-code{,/**}",
                "/library/application support/qwencode{,/**}",
                "/c:/programdata/qwen-code{,/**}",
            ),
        ],
        event: "PreToolUse",
        timeout: |entry| super::seconds(entry).map(|number| if number < 1000.0 { number } else { number / 1000.0 }),
        default_limit: CEILING,
        ceiling: Some(CEILING),
        add,
        obstacles,
    },
    servers: Format {
        places: |folders| {
            gemini::places(folders, ".qwen", &folder(), system_file()).into_iter().chain(folders.mcp_json()).collect()
        },
        placeholders: Dialect::BracedOrBare,
        bare_url: Transport::Sse,
        shape: Shape::Plain,
        timeout: Some(("timeout", 1000, 600)),
        switch: Switch::Exclusion,
    },
};

fn folder() -> PathBuf {
    variable("QWEN_HOME").unwrap_or_else(|| in_home(".qwen"))
}

fn system_file() -> PathBuf {
    variable("QWEN_CODE_SYSTEM_SETTINGS_PATH").unwrap_or_else(|| SYSTEM_FILE.into())
}

fn parse(payload: &Payload<'_>) -> Option<HookEvent> {
    let is_conversation = || matches!(payload.tool().as_deref(), Some("ask_user_question" | "exit_plan_mode"));
    Some(match payload.event().as_str() {
        "PreToolUse" => HookEvent::Call(payload.call(TOOLS)?),
        "PermissionRequest" => {
            payload.call(TOOLS).filter(|_| !is_conversation()).map_or(HookEvent::Other, HookEvent::AgentWouldAsk)
        }
        "SessionStart" if payload.text(&["source"]).as_deref() != Some("clear") => payload.start(),
        "SessionStart" | "SessionEnd" => payload.end(),
        _ => payload.other()?,
    })
}

/// A name that has to be changed or cut gets the 32-bit FNV-1a hash of the true one, in base 36.
fn whole(server: &str, tool: &str) -> String {
    let name = format!("mcp__{server}__{tool}");
    let mut spelt = rewritten(&name);
    if spelt != name || name.len() > LONGEST_NAME {
        let hash =
            name.encode_utf16().fold(0x811c_9dc5_u32, |hash, unit| (hash ^ u32::from(unit)).wrapping_mul(0x0100_0193));
        let digit = |place| char::from_digit((u64::from(hash) / 36_u64.pow(place as u32) % 36) as u32, 36);
        spelt.truncate(LONGEST_NAME - HASH_LENGTH - 1);
        spelt.push('_');
        spelt.extend((0..HASH_LENGTH).rev().filter_map(digit));
    }
    spelt
}

fn guess(server: &str, rest: &str) -> Option<(String, Naming)> {
    let name = format!("mcp__{}__{rest}", rewritten(server));
    let unhashed = rest.rsplit_once('_').filter(|(_, hash)| hash.len() == HASH_LENGTH).map(|(tool, _)| tool);
    match unhashed {
        Some(tool) if whole(server, tool) == name => Some((tool.into(), Naming::Exact)),
        _ if whole(server, rest) == name => Some((rest.into(), Naming::Exact)),
        // The hash is of another name: one with punctuation, a longer one, or another server's.
        tool => Some((tool?.into(), Naming::Ambiguous)),
    }
}

fn add(draft: &mut Draft, file: &Path, hook: &Hook) -> Result<(), InstallError> {
    draft.add_hook(
        file,
        "PreToolUse",
        with_shell(grouped(hook.refusing_command(), hook.agent_limit().as_secs() * 1000), hook),
    )?;
    for event in ["PermissionRequest", "SessionStart", "SessionEnd"] {
        draft.add_hook(file, event, with_shell(grouped(hook.notifying_command(), NOTICE_SECONDS * 1000), hook))?;
    }
    if hook.scope == Scope::Managed { draft.set(file, &[], "disableAllHooks", false.into()) } else { Ok(()) }
}

fn obstacles(folders: &Folders, scope: Scope) -> Vec<String> {
    let all = [system_file(), folder().join("settings.json"), folders.directory.join(".qwen/settings.json")];
    let is_forced = document::peek(&all[0])["disableAllHooks"] == false;
    let mut obstacles = if is_forced { Vec::new() } else { switched_off(all.clone(), "/disableAllHooks", true) };
    let sets_safe_mode = |file: &PathBuf| {
        let bytes = document::bytes(file, 1).ok().flatten().unwrap_or_default();
        String::from_utf8_lossy(&bytes)
            .lines()
            .any(|line| line.contains("QWEN_CODE_SAFE_MODE") && !line.starts_with('#'))
    };
    let variables = folders.workspace(".env", "").chain(folders.workspace(".qwen/.env", "")).map(|place| place.file);
    obstacles
        .extend(variables.filter(sets_safe_mode).map(|file| format!("{} sets QWEN_CODE_SAFE_MODE", file.display())));
    if scope == Scope::Managed && all[0] != Path::new(SYSTEM_FILE) {
        obstacles.push("QWEN_CODE_SYSTEM_SETTINGS_PATH names another file".into());
    }
    obstacles
}
