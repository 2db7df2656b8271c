//! Gemini CLI.

mod paths;
mod trust;

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::call::{Action, McpTool, Naming};
use countersign_core::id::Nonce;
use countersign_core::turn::Ending;
use serde::Deserialize;
use serde_json::{Value, json};

use super::amends::{Amends, Told};
use super::checks::Checks;
use super::events::{Events, Manner};
use super::names::Spelling;
use super::searches::Grep;
use super::tools::Tool;
use super::turns;
use super::{
    Agent, HookEvent, Hooks, Payload, Reply, SeenCall, by_system, claude, grouped, in_home, started_with, switched_off,
    variable,
};
use crate::document::{self, items};
use crate::install::{Draft, Hook, InstallError, Scope, our_hooks};
use crate::servers::placeholders::Dialect;
use crate::servers::wrapper::Shape;
use crate::servers::{Folders, Format, Place, Source, Switch, Transport};
use crate::watch::Transcripts;

const SYSTEM_FILE: &str = by_system(
    "/etc/gemini-cli/settings.json",
    "/Library/Application Support/GeminiCli/settings.json",
    r"C:\ProgramData\gemini-cli\settings.json",
);

const GREP: Grep = Grep {
    folders: "dir_path path",
    globs: "include_pattern include",
    reads_ignored: |args| args.pointer("/no_ignore").is_some_and(|value| value != "false"),
    ..Grep::USUAL
};

const TOOLS: &[(&str, Tool)] = &[
    ("run_shell_command", Tool::Shell("dir_path directory")),
    ("read_file", Tool::Read("file_path absolute_path")),
    ("glob", Tool::Glob("dir_path path")),
    ("list_directory", Tool::List("dir_path path")),
    ("grep_search search_file_content", Tool::Grep(GREP)),
    ("read_many_files", Tool::ReadMatching("include paths")),
    ("write_file replace", Tool::Write("file_path")),
    ("web_fetch", Tool::FetchMentioned("url prompt")),
];

const EVENTS: Events = &[
    ("BeforeAgent", Manner::Silent),
    ("AfterTool", Manner::Brief),
    ("AfterAgent", Manner::Waiting),
    ("Notification", Manner::Brief),
    ("SessionStart", Manner::Brief),
    ("SessionEnd", Manner::Brief),
];

pub const AGENT: Agent = Agent {
    name: "gemini",
    title: "Gemini CLI",
    runs_in_cloud: false,
    allow_lists: &["settings.json", "policies"],
    folder,
    parse,
    render,
    amends: |_| Amends { edit: true, note: Told::After("AfterTool") },
    // For releases that send no `mcp_context`.
    spelling: Some(Spelling {
        mark: "mcp_",
        built_in: &[],
        start: |server| format!("mcp_{server}_"),
        whole: |server, tool| format!("mcp_{server}_{tool}"),
        guess: |_, rest| Some((rest.into(), Naming::ToolRewritten)),
    }),
    checks: Checks::UNSEEN,
    transcripts: Some(Transcripts { folder: "tmp", depth: 2, call: "\"toolCalls\"", id: session_of }),
    hooks: Hooks {
        own_file: "settings.json",
        managed_file: Some(SYSTEM_FILE),
        project_files: &[".gemini/settings.json"],
        guarded: &[
            "/**/.gemini",
            "/**/.gemini/{settings.json,.env,trustedfolders.json}",
            by_system(
                "/etc/gemini-cli{,/**}",
                "/library/application support/geminicli{,/**}",
                "/c:/programdata/gemini-cli{,/**}",
            ),
        ],
        event: "BeforeTool",
        events: EVENTS,
        timeout: |entry| Some(super::seconds(entry)? / 1000.0),
        default_limit: Duration::from_secs(60),
        ceiling: None,
        add,
        remove: |_, _| Ok(()),
        obstacles,
        distrust: |folders, _| trust::is_lacking(folders),
        own_skipped_by: &[],
    },
    servers: Format {
        places: |folders| places(folders, ".gemini", &folder(), system_file()),
        placeholders: Dialect::BracedOrBare,
        bare_url: Transport::Either,
        shape: Shape::Plain,
        timeout: Some(("timeout", 1000, 600)),
        switch: Switch::Exclusion,
    },
};

#[derive(Deserialize)]
struct McpContext {
    server_name: String,
    tool_name: String,
}

fn folder() -> PathBuf {
    variable("GEMINI_CLI_HOME").unwrap_or_else(|| in_home("")).join(".gemini")
}

fn system_file() -> PathBuf {
    variable("GEMINI_CLI_SYSTEM_SETTINGS_PATH").unwrap_or_else(|| SYSTEM_FILE.into())
}

fn call(payload: &Payload<'_>) -> Option<Box<SeenCall>> {
    match payload.get("mcp_context") {
        Some(McpContext { server_name, tool_name }) => {
            payload.call_of(Action::Mcp(McpTool::new(server_name, tool_name, Naming::Exact)))
        }
        None => Some(paths::as_it_reads_them(payload, payload.call(TOOLS)?)),
    }
}

fn parse(payload: &Payload<'_>) -> Option<HookEvent> {
    Some(match payload.event().as_str() {
        "BeforeTool" => HookEvent::Call(call(payload)?),
        "AfterTool" => call(payload).map_or(HookEvent::Other, |seen| HookEvent::Ran(seen, false)),
        "BeforeAgent" => payload.prompted(&["prompt"]),
        "AfterAgent" => payload.ended(Ending::Done, payload.text(&["prompt_response"]), u64::MAX),
        "Notification" if payload.text(&["notification_type"]).as_deref() == Some("ToolPermission") => {
            let details = payload.get::<Value>("details").unwrap_or_default();
            let about = ["command", "filePath", "toolName"].iter().find_map(|key| details[key].as_str());
            HookEvent::WaitsInTerminal(about.map(str::to_owned).or(payload.text(&["message"])).unwrap_or_default())
        }
        "Notification" => HookEvent::Other,
        "SessionStart" if payload.text(&["source"]).as_deref() != Some("clear") => payload.start(),
        "SessionStart" | "SessionEnd" => payload.end(),
        _ => payload.other()?,
    })
}

pub(super) fn render(reply: &Reply) -> String {
    match reply {
        Reply::Refuse(reason) | Reply::RefusePrompt(reason) | Reply::GoOn(reason) => {
            format!("{}\n", json!({ "decision": "deny", "reason": reason }))
        }
        Reply::Allow | Reply::SkipPrompt => "{\"decision\":\"allow\"}\n".into(),
        Reply::AllowAmended(amended) => {
            let output = amended.put_in(json!({ "hookEventName": "BeforeTool" }), "tool_input", "additionalContext");
            format!("{}\n", json!({ "decision": "allow", "hookSpecificOutput": output }))
        }
        Reply::Halt(reason) => turns::halting(&render(&Reply::Refuse(reason.clone()))),
        Reply::Tell { .. } => claude::render(reply),
        Reply::NoOpinion | Reply::SkipPromptEdited(_) => String::new(),
    }
}

/// Not of a subagent, whose calls come under its parent's.
fn session_of(_: &Path, text: &str) -> Option<String> {
    let about: Value = serde_json::from_str(text.lines().next()?).ok()?;
    about["sessionId"].as_str().filter(|_| about["kind"] != "subagent").map(str::to_owned)
}

fn hook_name(file: &Path) -> Option<Value> {
    our_hooks(&document::peek(file), &AGENT).first().map(|hook| hook["name"].clone()).filter(Value::is_string)
}

fn add(draft: &mut Draft, file: &Path, hook: &Hook) -> Result<(), InstallError> {
    let mut entry = grouped(hook.refusing_command(), hook.agent_limit().as_secs() * 1000);
    // A repository can switch off any hook whose name it knows, even the administrator's.
    let unguessable = || format!("countersign-{}", &Nonce::random(&mut rand::rng()).to_string()[..12]).into();
    entry["hooks"][0]["name"] = hook_name(file).unwrap_or_else(unguessable);
    draft.add_hook(file, "BeforeTool", entry)?;
    for (event, _, command, seconds) in hook.other_events() {
        draft.add_hook(file, event, grouped(command, seconds * 1000))?;
    }
    if hook.scope == Scope::Managed { draft.set(file, &["hooksConfig"], "enabled", true.into()) } else { Ok(()) }
}

fn obstacles(folders: &Folders, scope: Scope) -> Vec<String> {
    let all = [system_file(), folder().join("settings.json"), folders.directory.join(".gemini/settings.json")];
    let is_forced = document::peek(&all[0])["hooksConfig"]["enabled"] == true;
    let mut obstacles = if is_forced { Vec::new() } else { switched_off(all.clone(), "/hooksConfig/enabled", false) };
    let name = hook_name(&AGENT.hook_files(scope, &folders.directory)[0]).unwrap_or_default();
    let disabling = all.iter().filter(|file| items(&document::peek(file)["hooksConfig"]["disabled"]).contains(&name));
    obstacles.extend(disabling.map(|file| format!("{} lists the hook in hooksConfig.disabled", file.display())));
    obstacles.extend(started_with(&["--acp", "--experimental-acp"]));
    if scope == Scope::Managed && all[0] != Path::new(SYSTEM_FILE) {
        obstacles.push("GEMINI_CLI_SYSTEM_SETTINGS_PATH names another file".into());
    }
    obstacles
}

/// Qwen Code keeps its servers in the same way, in a folder of another name.
pub(super) fn places(folders: &Folders, name: &str, own: &Path, system: PathBuf) -> Vec<Place> {
    let place = |source, file| Place::new(source, file, &["mcpServers"]);
    let manifest = format!("{}-extension.json", &name[1..]);
    let extensions = countersign_home::files::listing(&own.join("extensions"));
    let settings = [
        place(Source::Workspace, folders.directory.join(name).join("settings.json")),
        place(Source::User, own.join("settings.json")),
        place(Source::System, system),
    ];
    settings
        .into_iter()
        .chain(extensions.iter().map(|folder| place(Source::Extension, folder.join(&manifest))))
        .collect()
}
