//! Cursor.

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Dialect as Shell, McpTool, Naming};
use serde_json::json;

use super::checks::{Checks, LiftedBy};
use super::searches::Grep;
use super::tools::Tool;
use super::{Agent, HookEvent, Hooks, Payload, Reply, by_system, in_home};
use crate::document::{self, items};
use crate::install::{self, Draft, Hook, InstallError, NOTICE_SECONDS, Scope, is_ours};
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

pub const AGENT: Agent = Agent {
    name: "cursor",
    title: "Cursor",
    runs_in_cloud: true,
    allow_lists: &[],
    folder,
    parse,
    render,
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
        "sessionStart" => return Some(payload.start()),
        "sessionEnd" => return Some(payload.end()),
        _ => return payload.other(),
    };
    // Nothing says which of its checks an `allow` would lift.
    seen.checks.lifted_by = LiftedBy::Person;
    Some(HookEvent::Call(seen))
}

/// Whether a hook is set for the event that names a call's server.
fn hears_of_servers() -> bool {
    let hooks = document::peek(&folder().join("hooks.json"));
    items(&hooks["hooks"][MCP_EVENT]).iter().any(|hook| is_ours(hook, &AGENT))
}

fn render(reply: &Reply) -> String {
    let output = match reply {
        Reply::Refuse(reason) | Reply::RefusePrompt(reason) => {
            json!({ "permission": "deny", "user_message": reason, "agent_message": reason })
        }
        Reply::Allow => json!({ "permission": "allow" }),
        Reply::NoOpinion | Reply::SkipPrompt => json!({}),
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
    let (holding, notice) = match hook.shell {
        install::Shell::Posix => (hook.refusing_command(), hook.notifying_command()),
        install::Shell::PowerShell => (hook.holding_command(), hook.command.clone()),
    };
    let holding = json!({ "command": holding, "timeout": timeout, "failClosed": fails_closed });
    let notice = json!({ "command": notice, "timeout": NOTICE_SECONDS });
    let entries = [("preToolUse", &holding), (MCP_EVENT, &holding), ("sessionStart", &notice), ("sessionEnd", &notice)];
    entries.into_iter().try_for_each(|(event, entry)| draft.add_hook(file, event, entry.clone()))
}

fn places(folders: &Folders) -> Vec<Place> {
    let own = Place::new(Source::User, folder().join("mcp.json"), &["mcpServers"]);
    folders.workspace(".cursor/mcp.json", "mcpServers").chain([own]).collect()
}
