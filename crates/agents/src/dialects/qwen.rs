//! Qwen Code.

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::call::Naming;
use countersign_core::rule::rewritten;
use countersign_core::text::one_line;
use countersign_core::turn::Ending;
use serde_json::Value;

use super::amends::{Amends, Told};
use super::checks::{Checks, Prompt, PromptKind, Prompts, allows_any_command, may_name};
use super::events::{Events, Manner};
use super::names::Spelling;
use super::searches::Grep;
use super::tools::Tool;
use super::turns;
use super::{
    Agent, HookEvent, Hooks, Payload, SeenCall, by_system, claude, gemini, grouped, in_home, started_with,
    switched_off, texts, variable, with_shell,
};
use crate::environment::Options;
use crate::install::{Draft, Hook, InstallError, Scope};
use crate::servers::placeholders::Dialect;
use crate::servers::wrapper::Shape;
use crate::servers::{Folders, Format, Switch, Transport};
use crate::watch::Transcripts;
use crate::{document, variables};

const SYSTEM_FILE: &str = by_system(
    "/etc/qwen-code/settings.json",
    "/Library/Application Support/QwenCode/settings.json",
    r"C:\ProgramData\qwen-code\settings.json",
);

/// After this it runs the tool, whatever its settings say.
const CEILING: Duration = Duration::from_secs(60);
const SAFE_MODE: &str = "QWEN_CODE_SAFE_MODE";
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

const EVENTS: Events = &[
    ("PermissionRequest", Manner::Waiting),
    ("UserPromptSubmit", Manner::Silent),
    ("PostToolUse", Manner::Brief),
    ("PostToolUseFailure", Manner::Brief),
    ("Stop", Manner::Waiting),
    ("SessionStart", Manner::Brief),
    ("SessionEnd", Manner::Brief),
];

pub const AGENT: Agent = Agent {
    name: "qwen",
    title: "Qwen Code",
    runs_in_cloud: false,
    allow_lists: &["settings.json"],
    folder,
    parse,
    render: claude::render,
    amends,
    spelling: Some(Spelling {
        mark: "mcp__",
        built_in: &[],
        start: |server| format!("mcp__{}__", rewritten(server)),
        whole,
        guess,
    }),
    checks: Checks { prompts: Prompts::BeforeTheCall, are_on: Some(checks_are_on) },
    transcripts: Some(Transcripts {
        folder: "projects",
        depth: 2,
        call: "\"functionCall\"",
        id: Transcripts::id_in_name,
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
        events: EVENTS,
        timeout: |entry| super::seconds(entry).map(|number| if number < 1000.0 { number } else { number / 1000.0 }),
        default_limit: CEILING,
        ceiling: Some(CEILING),
        add,
        remove: |_, _| Ok(()),
        obstacles,
        distrust: |_, _| None,
        own_skipped_by: &[],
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
        "PreToolUse" => HookEvent::Call(call(payload)?),
        "PermissionRequest" => match call(payload) {
            // Its other hook comes only once the person has answered.
            Some(seen) if is_conversation() => payload.ended(Ending::Asks, Some(turns::asked_in(&seen.call.args)), 0),
            Some(seen) => HookEvent::Prompt(Prompt { kind: prompt_kind(payload, &seen), seen }),
            None => HookEvent::Other,
        },
        // It also comes after each tool's result, with no text.
        "UserPromptSubmit" => payload.prompted(&["submitted_prompt", "prompt"]),
        "PostToolUse" | "PostToolUseFailure" => {
            call(payload).map_or(HookEvent::Other, |seen| HookEvent::Ran(seen, false))
        }
        "Stop" => payload.stopped(turns::IN_A_ROW),
        "SessionStart" if payload.text(&["source"]).as_deref() != Some("clear") => payload.start(),
        "SessionStart" | "SessionEnd" => payload.end(),
        _ => payload.other()?,
    })
}

/// It ignores an edit from the hook that holds a call, whatever its documents say.
fn amends(payload: &Payload<'_>) -> Amends {
    Amends { edit: payload.event() == "PermissionRequest", note: Told::After("PostToolUse") }
}

/// It trims a path, and takes the backslashes out of one that was escaped for a shell.
fn call(payload: &Payload<'_>) -> Option<Box<SeenCall>> {
    let unescaped = |path: &str| if cfg!(windows) { path.to_owned() } else { path.replace('\\', "") };
    Some(payload.call(TOOLS)?.respelt(|path| vec![path.trim().to_owned(), unescaped(path.trim())]))
}

/// The administrator's, the person's, and the repository's.
fn settings_files(directory: &Path) -> [PathBuf; 3] {
    [system_file(), folder().join("settings.json"), directory.join(".qwen/settings.json")]
}

fn mode(payload: &Payload<'_>) -> String {
    payload.text(&["permission_mode"]).unwrap_or_default().replace('_', "-")
}

/// Its payload is the same whyever it asks.
fn prompt_kind(payload: &Payload<'_>, seen: &SeenCall) -> PromptKind {
    let settings = settings_files(&seen.asker.directory).map(|file| document::peek(&file));
    let mut entries = settings.iter().flat_map(|file| texts(&file["permissions"]["ask"]));
    if let Some(entry) = entries.find(|entry| may_name(entry, seen)) {
        return PromptKind::Safety(format!("Qwen Code's settings have it ask about {}", one_line(entry, 80)));
    }
    match mode(payload).as_str() {
        "default" => PromptKind::Routine,
        "auto-edit" if seen.call.action.kind() != "write" => PromptKind::Routine,
        mode => PromptKind::Safety(format!(
            "Qwen Code will not run it by itself, even in its mode “{}”",
            one_line(mode, 20)
        )),
    }
}

/// Not where a repository has a say in what is allowed, or every command is.
fn checks_are_on(payload: &Payload<'_>) -> bool {
    let files = settings_files(&payload.asker().directory);
    let [system, own, repositorys] = files.each_ref().map(|file| document::peek(file));
    let allowed = |file: &Value| {
        Vec::from_iter(texts(&file["permissions"]["allow"]).chain(texts(&file["tools"]["allowed"])).map(str::to_owned))
    };
    let options = Options::of_hooks_agent();
    let given = options.values("--allowed-tools").into_iter().flat_map(|list| list.split(',')).map(str::to_owned);
    ["default", "auto-edit", "auto", "plan"].contains(&mode(payload).as_str())
        && !given.chain(allowed(&system)).chain(allowed(&own)).any(|entry| allows_any_command(&entry))
        && (files[1] == files[2] || ["permissions", "tools", "hooks"].iter().all(|key| repositorys[key].is_null()))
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
    let entry = |command, seconds: u64| with_shell(grouped(command, seconds * 1000), hook);
    draft.add_hook(file, "PreToolUse", entry(hook.refusing_command(), hook.agent_limit().as_secs()))?;
    for (event, _, command, seconds) in hook.other_events() {
        draft.add_hook(file, event, entry(command, seconds))?;
    }
    if hook.scope == Scope::Managed { draft.set(file, &[], "disableAllHooks", false.into()) } else { Ok(()) }
}

fn obstacles(folders: &Folders, scope: Scope) -> Vec<String> {
    let all = settings_files(&folders.directory);
    let is_forced = document::peek(&all[0])["disableAllHooks"] == false;
    let mut obstacles = if is_forced { Vec::new() } else { switched_off(all.clone(), "/disableAllHooks", true) };
    obstacles.extend(started_with(&["--safe-mode", "--bare", SAFE_MODE, "QWEN_CODE_SIMPLE"]));
    let own_variables =
        [folder().join(".env"), in_home(".env")].into_iter().find(|file| variables::is_set_in(file, SAFE_MODE));
    let setting =
        variables::file_that_sets(SAFE_MODE, folders, &[".env", ".qwen/.env", ".qwen/settings.json"]).or(own_variables);
    obstacles.extend(setting.map(|file| format!("{} sets {SAFE_MODE}", file.display())));
    if scope == Scope::Managed && all[0] != Path::new(SYSTEM_FILE) {
        obstacles.push("QWEN_CODE_SYSTEM_SETTINGS_PATH names another file".into());
    }
    obstacles
}
