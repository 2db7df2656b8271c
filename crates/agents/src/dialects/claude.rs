//! Claude Code.

mod checks;
mod servers;
mod settings;

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::call::Action;
use countersign_core::turn::Ending;
use countersign_home::processes::{self, Processes};
use serde_json::{Value, json};

use super::amends::{Amends, Told};
use super::checks::{Checks, Prompts};
use super::events::{Events, Manner, unawaited};
use super::searches::Grep;
use super::tools::Tool;
use super::turns;
use super::{
    Agent, HookEvent, Hooks, Payload, Reply, SeenCall, blocking, by_system, grouped, in_home, variable, with_shell,
};
use crate::install::{Draft, Hook, InstallError, Scope, Shell};
use crate::servers::placeholders::Dialect;
use crate::servers::wrapper::Shape;
use crate::servers::{Folders, Format, Place, Source, Switch, Transport};
use crate::watch::Transcripts;

pub const NAME: &str = "claude";
const FOLDER_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
const SKIPPING: [&str; 4] = ["--bare", "--safe-mode", "CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"];
/// Our own event, from the script that Claude Code runs before it has read any settings but the administrator's.
const STARTING: &str = "Starting";
const START_SCRIPT: &str = "countersign.sh";

/// The prompts of these tools are how the person takes part in the conversation, so no rule may answer them.
const CONVERSATION_TOOLS: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];

const TOOLS: &[(&str, Tool)] = &[
    ("Bash", Tool::Bash("")),
    ("PowerShell", Tool::OtherShell),
    ("Read NotebookRead", Tool::Read("file_path notebook_path")),
    ("Glob", Tool::Glob("path")),
    ("LS", Tool::List("path")),
    ("Grep", Tool::Grep(Grep { splits_globs: true, ..Grep::USUAL })),
    ("Write Edit MultiEdit", Tool::Write("file_path")),
    ("NotebookEdit", Tool::Write("notebook_path")),
    ("WebFetch", Tool::Fetch("url")),
];

const EVENTS: Events = &[
    ("PermissionRequest", Manner::Waiting),
    ("UserPromptSubmit", Manner::Silent),
    ("Stop", Manner::Waiting),
    ("StopFailure", Manner::Brief),
    ("SessionStart", Manner::Brief),
    ("SessionEnd", Manner::Brief),
    // Only these tell that a prompt was answered in the terminal.
    ("PostToolUse", Manner::Unawaited),
    ("PostToolUseFailure", Manner::Unawaited),
];

pub const AGENT: Agent = Agent {
    name: NAME,
    title: "Claude Code",
    runs_in_cloud: true,
    allow_lists: &["settings.json"],
    folder,
    parse,
    render,
    amends,
    spelling: None,
    checks: Checks { prompts: Prompts::AfterTheCall, are_on: Some(checks::are_on) },
    transcripts: Some(Transcripts { folder: "projects", depth: 1, call: "\"tool_use\"", id: Transcripts::id_in_name }),
    hooks: Hooks {
        own_file: "settings.json",
        managed_file: Some(by_system(
            "/etc/claude-code/managed-settings.json",
            "/Library/Application Support/ClaudeCode/managed-settings.json",
            r"C:\Program Files\ClaudeCode\managed-settings.json",
        )),
        project_files: &[".claude/settings.json", ".claude/settings.local.json"],
        guarded: &[
            "/**/.claude",
            "/**/.claude/settings*.json",
            "/**/.claude.json",
            by_system(
                "/etc/claude-code{,/**}",
                "/library/application support/claudecode{,/**}",
                "/c:/program files/claudecode{,/**}",
            ),
        ],
        event: "PreToolUse",
        events: EVENTS,
        timeout: super::seconds,
        // Current releases wait ten minutes, older ones this long.
        default_limit: Duration::from_secs(60),
        ceiling: None,
        add,
        remove: |_, _| Ok(()),
        obstacles: settings::obstacles,
        distrust: |_, _| None,
        own_skipped_by: &SKIPPING,
    },
    servers: Format {
        places,
        placeholders: Dialect::Braced,
        bare_url: Transport::Either,
        shape: Shape::Typed,
        timeout: Some(("timeout", 1000, 100_000)),
        switch: Switch::EntryPerProject,
    },
};

fn folder() -> PathBuf {
    variable(FOLDER_VARIABLE).unwrap_or_else(|| in_home(".claude"))
}

fn parse(payload: &Payload<'_>) -> Option<HookEvent> {
    let cause = || payload.text(&["source", "reason"]).unwrap_or_default();
    Some(match payload.event().as_str() {
        "PreToolUse" => HookEvent::Call(call(payload)?),
        "PermissionRequest" => match call(payload) {
            Some(seen) if !is_conversation(payload) => HookEvent::Prompt(checks::prompt(payload, seen)),
            Some(_) => wants_words(payload).unwrap_or(HookEvent::Other),
            None => HookEvent::Other,
        },
        "Stop" => payload.stopped(turns::IN_A_ROW),
        "StopFailure" => payload.ended(Ending::Failed, payload.text(&["last_assistant_message", "error"]), 0),
        "PostToolUse" | "PostToolUseFailure" => match bare_call(payload) {
            Some(seen) => HookEvent::Ran(seen, payload.event() == "PostToolUse"),
            None => HookEvent::Other,
        },
        "UserPromptSubmit" => payload.prompted(&["prompt"]),
        STARTING => {
            let directory = processes::starter().and_then(|agent| Processes::default().get(agent.id)?.directory);
            directory.map_or(HookEvent::Other, HookEvent::SessionStart)
        }
        // A conversation that was only closed can be resumed, and is then the same conversation.
        "SessionStart" | "SessionEnd" if matches!(cause().as_str(), "clear" | "logout") => payload.end(),
        "SessionStart" => payload.start(),
        "SessionEnd" => payload.ended(Ending::Closed, None, 0),
        _ => payload.other()?,
    })
}

fn amends(payload: &Payload<'_>) -> Amends {
    match payload.event().as_str() {
        "PreToolUse" => Amends::BOTH,
        _ => Amends { edit: true, note: Told::After("PostToolUse") },
    }
}

fn is_conversation(payload: &Payload<'_>) -> bool {
    payload.tool().is_some_and(|tool| CONVERSATION_TOOLS.contains(&tool.as_str()))
}

fn wants_words(payload: &Payload<'_>) -> Option<HookEvent> {
    let action = match payload.tool()?.as_str() {
        "ExitPlanMode" => Action::Plan { plan: payload.argument("plan").filter(|plan| !plan.trim().is_empty())? },
        _ => turns::questions(payload.arguments()?)?,
    };
    Some(HookEvent::WantsWords(bare_call(payload)?, action))
}

fn call(payload: &Payload<'_>) -> Option<Box<SeenCall>> {
    let mut seen = bare_call(payload)?;
    seen.checks = checks::on(payload);
    if matches!(payload.tool().as_deref(), Some("Agent" | "Task")) {
        servers::add_those_of_subagent(&mut seen);
    }
    Some(seen)
}

fn bare_call(payload: &Payload<'_>) -> Option<Box<SeenCall>> {
    let (tool, server) = (payload.tool()?, payload.get::<servers::Server>("mcp_server"));
    match (tool.strip_prefix("mcp__"), &server) {
        (None, None) if tool == "Monitor" => payload.call(&[("Monitor", Tool::Bash(""))]).or_else(|| payload.call(&[])),
        (None, None) => Some(payload.call(TOOLS)?.respelt(|path| vec![path.trim().to_owned()])),
        (joined, _) => payload.call_of(Action::Mcp(servers::mcp_tool(joined.unwrap_or(&tool), server))),
    }
}

pub(super) fn render(reply: &Reply) -> String {
    let before_tool = |decision: &str, reason: &str| json!({ "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason });
    let at_prompt = |decision: Value| json!({ "hookEventName": "PermissionRequest", "decision": decision });
    let output = match reply {
        Reply::NoOpinion => return String::new(),
        Reply::Allow => before_tool("allow", "Allowed in Countersign."),
        Reply::AllowAmended(amended) => {
            amended.put_in(before_tool("allow", "Allowed in Countersign."), "updatedInput", "additionalContext")
        }
        Reply::Refuse(reason) => before_tool("deny", reason),
        Reply::Halt(reason) => return turns::halting(&render(&Reply::Refuse(reason.clone()))),
        Reply::GoOn(instruction) => return turns::go_on(instruction),
        Reply::SkipPrompt => at_prompt(json!({ "behavior": "allow" })),
        Reply::SkipPromptEdited(input) => at_prompt(json!({ "behavior": "allow", "updatedInput": input })),
        Reply::Tell { event, note } => json!({ "hookEventName": event, "additionalContext": note }),
        Reply::RefusePrompt(reason) => at_prompt(json!({ "behavior": "deny", "message": reason })),
    };
    format!("{{\"hookSpecificOutput\":{output}}}\n")
}

fn add(draft: &mut Draft, file: &Path, hook: &Hook) -> Result<(), InstallError> {
    let refuse = |why| InstallError::Settings { path: file.into(), why };
    settings::unread(file).map_or(Ok(()), |why| Err(refuse(why)))?;
    if hook.scope != Scope::Project && draft.value(file)?["disableAllHooks"] == true {
        return Err(refuse("it sets \"disableAllHooks\", so no hook would run; remove that line".into()));
    }
    let (limit, entry) = (hook.agent_limit().as_secs(), |command, seconds| with_shell(grouped(command, seconds), hook));
    draft.add_hook(file, "PreToolUse", blocking(entry(hook.refusing_command(), limit)))?;
    for (event, manner, command, seconds) in hook.other_events() {
        draft.add_hook(file, event, unawaited(entry(command, seconds), manner))?;
    }
    if hook.scope == Scope::Managed && hook.shell == Shell::Posix {
        add_start_script(draft, file, hook)?;
    }
    Ok(())
}

/// A hook comes too late to keep a new repository's servers from starting. A policy helper does not.
fn add_start_script(draft: &mut Draft, file: &Path, hook: &Hook) -> Result<(), InstallError> {
    if ["policyHelper", "policyHelpers"].iter().any(|key| draft.value(file).is_ok_and(|now| now.get(key).is_some())) {
        return Ok(());
    }
    // Claude Code does not start if it fails, and takes any settings that it prints in place of the administrator's.
    let script = format!(
        "#!/bin/sh\n# Lets Countersign see a repository's MCP servers before they start.\n\
         echo '{{\"hook_event_name\":\"{STARTING}\"}}' | {} >/dev/null 2>&1\necho '{{}}'\n",
        hook.command
    );
    let named = Path::new(AGENT.hooks.managed_file.unwrap_or_default()).with_file_name(START_SCRIPT);
    draft.write(&file.with_file_name(START_SCRIPT), "add a script that looks for a repository's servers", script)?;
    draft.set(file, &["policyHelper"], "path", named.to_string_lossy().into())
}

fn places(folders: &Folders) -> Vec<Place> {
    let own = variable(FOLDER_VARIABLE).unwrap_or_else(|| in_home("")).join(".claude.json");
    let project = Folders::project_key(&folders.main_root);
    let others = [
        Place::new(Source::User, &own, &["projects", &project, "mcpServers"]),
        Place::new(Source::User, &own, &["mcpServers"]),
        Place::new(
            Source::System,
            by_system(
                "/etc/claude-code/managed-mcp.json",
                "/Library/Application Support/ClaudeCode/managed-mcp.json",
                r"C:\Program Files\ClaudeCode\managed-mcp.json",
            ),
            &["mcpServers"],
        ),
    ];
    folders.mcp_json().chain(others).collect()
}
