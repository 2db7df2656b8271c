//! The agent in VS Code. Nothing is installed for it: it runs the hooks in Claude Code's and Copilot's settings.

use countersign_core::arguments::Arguments;
use countersign_core::call::{Access, Naming};
use countersign_core::turn::Ending;
use serde_json::Value;

use super::amends::Amends;
use super::checks::{Checks, LiftedBy};
use super::names::Spelling;
use super::searches::Grep;
use super::tools::Tool;
use super::{Agent, HookEvent, Payload, SeenCall, claude};
use crate::servers::{Folders, Format, Place, Source, Switch};

const MANY_EDITS: &str = "multi_replace_string_in_file";

const TOOLS: &[(&str, Tool)] = &[
    ("run_in_terminal runInTerminal runTerminalCommand send_to_terminal", Tool::Shell("")),
    ("read_file view_image", Tool::Read("filePath")),
    ("list_dir", Tool::List("path")),
    ("file_search", Tool::List("")),
    ("grep_search", Tool::Grep(GREP)),
    ("create_file replace_string_in_file insert_edit_into_file edit_notebook_file", Tool::Write("filePath")),
    ("create_directory", Tool::Write("dirPath")),
    ("apply_patch", Tool::Patch("input")),
    ("fetch_webpage", Tool::Fetch("urls")),
];

const GREP: Grep = Grep {
    folders: "",
    globs: "includePattern",
    reads_ignored: |args| args.pointer("/includeIgnoredFiles").is_some_and(|value| value != "false"),
    ..Grep::USUAL
};

pub const AGENT: Agent = Agent {
    name: "vscode",
    title: "VS Code",
    parse,
    amends: |_| Amends::NOTHING,
    spelling: Some(Spelling {
        mark: "mcp_",
        built_in: &[],
        start: prefix,
        whole: |server, tool| prefix(server) + tool,
        guess: |_, rest| Some((rest.into(), Naming::ToolRewritten)),
    }),
    checks: Checks::UNSEEN,
    transcripts: None,
    servers: Format { places, switch: Switch::Missing, ..claude::AGENT.servers },
    ..claude::AGENT
};

/// Only it sends both a time and a transcript, and not always the second.
pub fn has_sent(payload: &Payload<'_>) -> bool {
    let is_its_own = |tool: String| {
        let mut names = TOOLS.iter().flat_map(|(names, _)| names.split(' ')).chain([MANY_EDITS]);
        tool != "apply_patch" && names.any(|name| name == tool)
    };
    payload.tool().is_some_and(is_its_own)
        || payload.has("hookEventName")
        || (payload.text(&["timestamp"]).is_some() && payload.has("transcript_path"))
}

fn parse(payload: &Payload<'_>) -> Option<HookEvent> {
    match payload.event().as_str() {
        "PreToolUse" => {}
        "UserPromptSubmit" => return Some(payload.prompted(&["prompt"])),
        "Stop" => return Some(payload.ended(Ending::Done, payload.last_message_in_transcript(), 0)),
        _ => return payload.other(),
    }
    let mut seen = if payload.tool()? == MANY_EDITS { many_edits(payload)? } else { payload.call(TOOLS)? };
    // An `allow` would skip every confirmation that it has.
    seen.checks.lifted_by = LiftedBy::Person;
    Some(HookEvent::Call(seen))
}

fn many_edits(payload: &Payload<'_>) -> Option<Box<SeenCall>> {
    let args: Value = serde_json::from_str(payload.arguments().map(Arguments::as_str)?).ok()?;
    let files = args["replacements"].as_array()?.iter().map(|edit| edit["filePath"].as_str().map(str::to_owned));
    payload.call_of(Access::Write.to(files.collect::<Option<_>>()?)?)
}

fn prefix(server: &str) -> String {
    let kept = |c: char| if c.is_ascii_alphanumeric() || "_.-".contains(c) { c } else { '_' };
    format!("mcp_{}_", String::from_iter(server.to_lowercase().chars().map(kept).take(13)))
}

fn places(folders: &Folders) -> Vec<Place> {
    let own =
        dirs::config_dir().map(|folder| Place::new(Source::User, folder.join("Code/User/mcp.json"), &["servers"]));
    folders.workspace(".vscode/mcp.json", "servers").chain(folders.mcp_json()).chain(own).collect()
}
