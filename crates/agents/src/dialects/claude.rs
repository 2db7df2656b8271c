//! Claude Code.

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::call::{Action, McpTool, Naming};
use countersign_core::rule::rewritten;
use countersign_home::{files, text_file};
use serde::Deserialize;
use serde_json::json;

use super::searches::Grep;
use super::tools::Tool;
use super::{
    Agent, HookEvent, Hooks, Payload, Reply, SeenCall, by_system, grouped, in_home, names, switched_off, variable,
    with_shell,
};
use crate::install::{Draft, Hook, InstallError, NOTICE_SECONDS, Scope};
use crate::servers::placeholders::Dialect;
use crate::servers::wrapper::Shape;
use crate::servers::{Folders, Format, Place, Source, Switch, Transport};

pub const NAME: &str = "claude";
const FOLDER_VARIABLE: &str = "CLAUDE_CONFIG_DIR";

/// The prompts of these tools are how the person takes part in the conversation, so they must stay.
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

pub const AGENT: Agent = Agent {
    name: NAME,
    title: "Claude Code",
    runs_in_cloud: true,
    allow_lists: &["settings.json"],
    folder,
    parse,
    render,
    spelling: None,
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
        timeout: super::seconds,
        // Current releases wait ten minutes, older ones this long.
        default_limit: Duration::from_secs(60),
        ceiling: None,
        add,
        obstacles,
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

#[derive(Deserialize)]
struct Server {
    name: String,
    source: Option<String>,
}

fn folder() -> PathBuf {
    variable(FOLDER_VARIABLE).unwrap_or_else(|| in_home(".claude"))
}

fn parse(payload: &Payload<'_>) -> Option<HookEvent> {
    let cause = || payload.text(&["source", "reason"]).unwrap_or_default();
    Some(match payload.event().as_str() {
        "PreToolUse" => HookEvent::Call(call(payload)?),
        "PermissionRequest" => {
            let is_conversation = payload.tool().is_some_and(|tool| CONVERSATION_TOOLS.contains(&tool.as_str()));
            call(payload).filter(|_| !is_conversation).map_or(HookEvent::Other, HookEvent::AgentWouldAsk)
        }
        // A conversation that was only closed can be resumed, and is then the same conversation.
        "SessionStart" | "SessionEnd" if matches!(cause().as_str(), "clear" | "logout") => payload.end(),
        "SessionStart" => payload.start(),
        _ => payload.other()?,
    })
}

fn call(payload: &Payload<'_>) -> Option<Box<SeenCall>> {
    let (tool, server) = (payload.tool()?, payload.get::<Server>("mcp_server"));
    match (tool.strip_prefix("mcp__"), &server) {
        (None, None) if tool == "Monitor" => payload.call(&[("Monitor", Tool::Bash(""))]).or_else(|| payload.call(&[])),
        (None, None) => payload.call(TOOLS),
        (joined, _) => payload.call_of(Action::Mcp(mcp_tool(joined.unwrap_or(&tool), server))),
    }
}

/// `joined` is the server and the tool, each with its punctuation replaced, and `__` between them.
fn mcp_tool(joined: &str, server: Option<Server>) -> McpTool {
    // Older releases send only the joined name.
    let Some(Server { name, source }) = server else { return names::split(joined, Naming::ToolRewritten) };
    let spelt = rewritten(&name);
    // The names of claude.ai connectors also lose repeated and outer underscores.
    let squeezed = spelt.split('_').filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join("_");
    let tool = [spelt, squeezed].iter().find_map(|prefix| joined.strip_prefix(prefix.as_str())?.strip_prefix("__"));
    let (tool, naming) = tool.map_or((joined, Naming::Ambiguous), |tool| (tool, Naming::ToolRewritten));
    McpTool { from_repository: source.as_deref() == Some("project"), ..McpTool::new(name, tool, naming) }
}

pub(super) fn render(reply: &Reply) -> String {
    let before_tool = |decision: &str, reason: &str| json!({ "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason });
    let output = match reply {
        Reply::NoOpinion => return String::new(),
        Reply::Allow => before_tool("allow", "Allowed in Countersign."),
        Reply::Refuse(reason) => before_tool("deny", reason),
        Reply::SkipPrompt => json!({ "hookEventName": "PermissionRequest", "decision": { "behavior": "allow" } }),
    };
    format!("{{\"hookSpecificOutput\":{output}}}\n")
}

fn add(draft: &mut Draft, file: &Path, hook: &Hook) -> Result<(), InstallError> {
    let refuse = |why| InstallError::Settings { path: file.into(), why };
    unread(file).map_or(Ok(()), |why| Err(refuse(why)))?;
    if hook.scope != Scope::Project && draft.value(file)?["disableAllHooks"] == true {
        return Err(refuse("it sets \"disableAllHooks\", so no hook would run; remove that line".into()));
    }
    draft.add_hook(
        file,
        "PreToolUse",
        with_shell(grouped(hook.refusing_command(), hook.agent_limit().as_secs()), hook),
    )?;
    let notices = ["PermissionRequest", "SessionStart", "SessionEnd"];
    notices.iter().try_for_each(|event| {
        draft.add_hook(file, event, with_shell(grouped(hook.notifying_command(), NOTICE_SECONDS), hook))
    })
}

/// Why Claude Code passes over `file`, with every hook in it. It says nothing when it does.
fn unread(file: &Path) -> Option<String> {
    let bytes = files::read(file).ok()??;
    let (text, _) = text_file::decode(&bytes).ok().filter(|(text, _)| !text.trim().is_empty())?;
    if bytes.contains(&0) && !bytes.starts_with(&[0xff, 0xfe]) {
        return Some("the agent ignores a file in this form of UTF-16; save it as UTF-8".into());
    }
    // With a repeated key the agent reads the last, which may not be the one that gets edited.
    let error = countersign_core::arguments::canonical(&text).err()?;
    Some(format!(
        "it is not strict JSON ({error}), and the agent ignores such a file with every hook in it; \
         remove any comments and trailing commas"
    ))
}

fn obstacles(folders: &Folders, scope: Scope) -> Vec<String> {
    let of = |scope| AGENT.hook_files(scope, &folders.directory);
    let unread =
        of(scope).into_iter().take(1).filter_map(|file| Some(format!("{}: {}", file.display(), unread(&file)?)));
    let mut obstacles: Vec<_> = unread.chain(switched_off(of(Scope::Managed), "/disableAllHooks", true)).collect();
    if scope != Scope::Managed {
        obstacles.extend(switched_off([of(Scope::Own), of(Scope::Project)].concat(), "/disableAllHooks", true));
        obstacles.extend(switched_off(of(Scope::Managed), "/allowManagedHooksOnly", true));
    }
    obstacles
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
