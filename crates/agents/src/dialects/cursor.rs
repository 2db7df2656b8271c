//! Cursor.

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Dialect as Shell, McpTool, Naming};
use countersign_core::turn::Ending;
use serde_json::json;

use super::amends::{Amends, Told};
use super::checks::{Checks, LiftedBy};
use super::events::{Events, Manner};
use super::searches::Grep;
use super::tools::Tool;
use super::{Agent, HookEvent, Hooks, Payload, Reply, by_system, in_home};
use crate::document::{self, items};
use crate::install::{self, Draft, Hook, InstallError, Scope, is_ours};
use crate::servers::placeholders::Dialect;
use crate::servers::wrapper::Shape;
use crate::servers::{Folders, Format, Place, Source, Switch, Transport};

const MCP_EVENT: &str = "beforeMCPExecution";
const PATH_KEYS: &str = "file_path path target_file";

const TOOLS: &[(&str, Tool)] = &[
    ("Shell", Tool::Shell("working_directory cwd")),
    ("Read", Tool::Read(PATH_KEYS)),
    ("List", Tool::List(PATH_KEYS)),
    ("Grep", Tool::Grep(Grep { folders: PATH_KEYS, ..Grep::USUAL })),
    ("Write Edit StrReplace Delete", Tool::Write(PATH_KEYS)),
    ("WebFetch Fetch", Tool::Fetch("url")),
];

const EVENTS: Events = &[
    ("beforeSubmitPrompt", Manner::Silent),
    ("postToolUse", Manner::Brief),
    ("stop", Manner::Waiting),
    ("sessionStart", Manner::Brief),
    ("sessionEnd", Manner::Brief),
];

pub const AGENT: Agent = Agent {
    name: "cursor",
    title: "Cursor",
    runs_in_cloud: true,
    allow_lists: &[],
    folder,
    parse,
    render,
    amends,
    spelling: None,
    checks: Checks::UNSEEN,
    transcripts: None,
    hooks: Hooks {
        own_file: "hooks.json",
        managed_file: Some(by_system(
            "/etc/cursor/hooks.json",
            "/Library/Application Support/Cursor/hooks.json",
            r"C:\ProgramData\Cursor\hooks.json",
        )),
        project_files: &[".cursor/hooks.json"],
        guarded: &[
            "/**/.cursor",
            "/**/.cursor/{hooks,mcp}.json",
            by_system("/etc/cursor{,/**}", "/library/application support/cursor{,/**}", "/c:/programdata/cursor{,/**}"),
        ],
        event: "preToolUse",
        events: EVENTS,
        timeout: super::seconds,
        // Its documentation names none.
        default_limit: Duration::from_secs(30),
        ceiling: None,
        add,
        remove: |_, _| Ok(()),
        obstacles: |_, _| Vec::new(),
        distrust: |_, _| None,
        own_skipped_by: &[],
    },
    servers: Format {
        places,
        placeholders: Dialect::Braced,
        bare_url: Transport::Either,
        shape: Shape::Typed,
        timeout: None,
        switch: Switch::Missing,
    },
};

fn folder() -> PathBuf {
    in_home(".cursor")
}

fn parse(payload: &Payload<'_>) -> Option<HookEvent> {
    let mcp_call = |tool: &str| {
        let server = payload.text(&["mcp_server_name"]);
        let naming = if server.is_some() { Naming::Exact } else { Naming::Ambiguous };
        payload.call_of(Action::Mcp(McpTool::new(server.unwrap_or_default(), tool, naming)))
    };
    let alone = |key: &str, action: fn(String) -> Action| {
        let subject = payload.text(&[key])?;
        Some(payload.seen(action(subject.clone()), Arguments::from_strings([(key, subject.as_str())]).ok()?))
    };
    let mut seen = match payload.event().as_str() {
        "preToolUse" | "PreToolUse" => match payload.tool()?.strip_prefix("MCP:") {
            Some(tool) if hears_of_servers() => return Some(HookEvent::CallAhead(mcp_call(tool)?)),
            Some(tool) => mcp_call(tool)?,
            None => payload.call(TOOLS)?,
        },
        MCP_EVENT => mcp_call(&payload.tool()?)?,
        "beforeShellExecution" => alone("command", |command| Action::Shell { command, dialect: Shell::Bash })?,
        "beforeReadFile" => alone("file_path", |path| Action::Read { path })?,
        "beforeSubmitPrompt" | "UserPromptSubmit" => return Some(payload.prompted(&["prompt"])),
        "postToolUse" => return Some(payload.call(TOOLS).map_or(HookEvent::Other, |seen| HookEvent::Ran(seen, false))),
        "sessionStart" => return Some(payload.start()),
        "stop" | "Stop" => return Some(stopped(payload)),
        "sessionEnd" => return Some(payload.end()),
        _ => return payload.other(),
    };
    // Nothing says which of its checks an `allow` would lift.
    seen.checks.lifted_by = LiftedBy::Person;
    seen.purpose = payload.text(&["agent_message"]);
    Some(HookEvent::Call(seen))
}

/// It names an MCP tool in one way before the call and in another after it, so a note would not find the call.
fn amends(payload: &Payload<'_>) -> Amends {
    match payload.event() == "preToolUse" && payload.tool().is_some_and(|tool| !tool.starts_with("MCP:")) {
        true => Amends { edit: true, note: Told::After("postToolUse") },
        false => Amends::NOTHING,
    }
}

/// It follows five replies in a conversation, and then no more.
fn stopped(payload: &Payload<'_>) -> HookEvent {
    match payload.text(&["status"]).as_deref() {
        Some("aborted") => payload.ended(Ending::Closed, None, 0),
        Some("error") => payload.ended(Ending::Failed, None, 0),
        _ => payload.ended(Ending::Done, None, (payload.get::<u64>("loop_count").unwrap_or(0) < 5).into()),
    }
}

/// Whether a hook is set for the event that names a call's server.
fn hears_of_servers() -> bool {
    let hooks = document::peek(&folder().join("hooks.json"));
    items(&hooks["hooks"][MCP_EVENT]).iter().any(|hook| is_ours(hook, &AGENT))
}

fn render(reply: &Reply) -> String {
    let output = match reply {
        Reply::GoOn(instruction) => json!({ "followup_message": instruction }),
        Reply::Refuse(reason) | Reply::RefusePrompt(reason) | Reply::Halt(reason) => {
            json!({ "permission": "deny", "user_message": reason, "agent_message": reason })
        }
        Reply::Allow => json!({ "permission": "allow" }),
        Reply::AllowAmended(amended) => {
            amended.put_in(json!({ "permission": "allow" }), "updated_input", "agent_message")
        }
        Reply::Tell { note, .. } => json!({ "additional_context": note }),
        Reply::NoOpinion | Reply::SkipPrompt | Reply::SkipPromptEdited(_) => json!({}),
    };
    format!("{output}\n")
}

fn add(draft: &mut Draft, file: &Path, hook: &Hook) -> Result<(), InstallError> {
    if draft.value(file)?["version"].is_null() {
        draft.set(file, &[], "version", 1.into())?;
    }
    // A teammate who has no Countersign gives no output, which `failClosed` would take for a failure.
    let (timeout, fails_closed) = (hook.agent_limit().as_secs(), hook.scope != Scope::Project);
    // On Windows it pipes the event into the command, which must then be one call. `failClosed` covers a crash.
    let is_one_call = hook.shell == install::Shell::PowerShell;
    let holding = if is_one_call { hook.holding_command() } else { hook.refusing_command() };
    for event in ["preToolUse", MCP_EVENT] {
        draft.add_hook(file, event, json!({ "command": holding, "timeout": timeout, "failClosed": fails_closed }))?;
    }
    hook.other_events().try_for_each(|(event, manner, command, seconds)| {
        let command = if is_one_call { hook.bare_command(manner) } else { command };
        draft.add_hook(file, event, json!({ "command": command, "timeout": seconds }))
    })
}

fn places(folders: &Folders) -> Vec<Place> {
    let own = Place::new(Source::User, folder().join("mcp.json"), &["mcpServers"]);
    folders.workspace(".cursor/mcp.json", "mcpServers").chain([own]).collect()
}
