//! Claude Code.

use std::path::PathBuf;
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Dialect, McpTool, Naming};
use countersign_core::rule::rewritten;
use countersign_core::text::one_line;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::{Agent, HookEvent, Reply};
use crate::install::hook_table::{self, Entry};
use crate::install::{Hook, SettingsError};
use crate::servers::wrapper::Shape;
use crate::servers::{Folders, Format, Place, Source, Switch, Transport, placeholders};
use crate::{Asker, Refusal};

const NAME: &str = "claude";

/// Current releases wait ten minutes, older ones this long.
const DEFAULT_LIMIT: Duration = Duration::from_secs(60);

/// The prompts of these tools are how the person takes part in the conversation, so they must stay.
const CONVERSATION_TOOLS: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];

pub const AGENT: Agent = Agent {
    name: NAME,
    title: "Claude Code",
    parse,
    render,
    installed_limit,
    default_limit: DEFAULT_LIMIT,
    settings,
    hook_files: &["/**/.claude", "/**/.claude/settings*.json", "/etc/claude-code", "/etc/claude-code/**"],
    edit,
    servers: Format {
        places,
        placeholders: placeholders::Dialect::Braced,
        bare_url: Transport::Either,
        shape: Shape::Typed,
        timeout: Some(("timeout", 1000, 100_000)),
        switch: Switch::EntryPerProject,
    },
};

#[derive(Deserialize)]
struct Payload<'a> {
    hook_event_name: String,
    session_id: Option<String>,
    cwd: Option<PathBuf>,
    tool_name: Option<String>,
    #[serde(borrow)]
    tool_input: Option<&'a RawValue>,
    mcp_server: Option<Server>,
    source: Option<String>,
    reason: Option<String>,
}

#[derive(Deserialize)]
struct Server {
    name: String,
    source: Option<String>,
}

fn broken(why: impl std::fmt::Display) -> Refusal {
    Refusal::BadInput(format!("the hook's input is not a Claude Code event ({why})"))
}

fn parse(text: &str) -> Result<HookEvent, Refusal> {
    let payload: Payload<'_> = serde_json::from_str(text).map_err(|error| broken(format!("bad JSON: {error}")))?;
    let asker = || Asker {
        agent: NAME,
        session: payload.session_id.clone().filter(|id| !id.is_empty()),
        directory: payload.cwd.clone().unwrap_or_else(|| ".".into()),
        workspace: project_folder(),
    };
    let end = || {
        payload.session_id.clone().map_or(HookEvent::Other, |session| HookEvent::SessionEnd { agent: NAME, session })
    };
    let tool = payload.tool_name.as_deref();
    Ok(match (payload.hook_event_name.as_str(), payload.source.as_deref(), payload.reason.as_deref()) {
        ("PreToolUse", ..) => HookEvent::Call(asker(), call(&payload)?),
        ("PermissionRequest", ..) if tool.is_some_and(|tool| CONVERSATION_TOOLS.contains(&tool)) => HookEvent::Other,
        ("PermissionRequest", ..) => {
            call(&payload).map_or(HookEvent::Other, |call| HookEvent::AgentWouldAsk(asker(), call))
        }
        // A conversation that was only closed can be resumed, and is then the same conversation.
        ("SessionStart", Some("clear"), _) | ("SessionEnd", _, Some("clear" | "logout")) => end(),
        ("SessionStart", ..) => HookEvent::SessionStart,
        ("PostToolUse" | "PostToolUseFailure" | "PermissionDenied", ..) => HookEvent::Other,
        (event, ..) if tool.is_some() => return Err(broken(format!("unknown event “{}”", one_line(event, 60)))),
        _ => HookEvent::Other,
    })
}

fn call(payload: &Payload<'_>) -> Result<Call, Refusal> {
    let tool = payload.tool_name.as_deref().filter(|name| !name.is_empty()).ok_or_else(|| broken("no tool_name"))?;
    let args = Arguments::parse(payload.tool_input.ok_or_else(|| broken("no tool_input"))?.get())?;
    let field = |name| args.string(name).ok_or_else(|| broken(format!("{tool} has no text in “{name}”")));
    let action = match (tool, tool.strip_prefix("mcp__"), &payload.mcp_server) {
        (_, Some(joined), server) => Action::Mcp(mcp_tool(joined, server.as_ref())),
        (joined, None, Some(server)) => Action::Mcp(mcp_tool(joined, Some(server))),
        ("Bash", ..) => Action::Shell { command: field("command")?, dialect: Dialect::Bash },
        ("Monitor", ..) if field("command").is_ok() => {
            Action::Shell { command: field("command")?, dialect: Dialect::Bash }
        }
        ("PowerShell", ..) => Action::Shell { command: field("command")?, dialect: Dialect::Other },
        ("Read", ..) => Action::Read { path: field("file_path")? },
        ("NotebookRead", ..) => Action::Read { path: field("notebook_path")? },
        ("Glob", ..) => Action::Read { path: glob_start(args.string("path"), &field("pattern")?) },
        ("Grep" | "LS", ..) => Action::Read { path: args.string("path").unwrap_or_else(|| ".".into()) },
        ("Write" | "Edit" | "MultiEdit", ..) => Action::Write { path: field("file_path")? },
        ("NotebookEdit", ..) => Action::Write { path: field("notebook_path")? },
        ("WebFetch", ..) => Action::Fetch { url: field("url")? },
        _ => Action::Tool { name: tool.to_owned() },
    };
    Ok(Call { action, args })
}

/// The folder that a Glob call lists. Its pattern can lead out of its `path`.
fn glob_start(path: Option<String>, pattern: &str) -> String {
    let (fixed, varying) = pattern.split_at(pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len()));
    if varying.contains("..") || (fixed.is_empty() && (varying.contains("{/") || varying.contains(",/"))) {
        return "/".into();
    }
    let folder = fixed.rfind('/').map_or("", |slash| &fixed[..=slash]);
    PathBuf::from(path.unwrap_or_else(|| ".".into())).join(folder).to_string_lossy().into_owned()
}

/// `joined` is the server and the tool, each with its punctuation replaced, and `__` between them.
fn mcp_tool(joined: &str, server: Option<&Server>) -> McpTool {
    let from_repository = server.is_some_and(|server| server.source.as_deref() == Some("project"));
    if let Some(Server { name, .. }) = server {
        let spelt = rewritten(name);
        // The names of claude.ai connectors also lose repeated and outer underscores.
        let squeezed = spelt.split('_').filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join("_");
        let tool = [spelt, squeezed].iter().find_map(|prefix| joined.strip_prefix(prefix.as_str())?.strip_prefix("__"));
        let (tool, naming) = tool.map_or((joined, Naming::Ambiguous), |tool| (tool, Naming::ToolRewritten));
        return McpTool { from_repository, ..McpTool::new(name, tool, naming) };
    }
    // Older releases send only the joined name, in which any `_` could be a dot or half of the separator.
    let (server, tool) = joined.split_once("__").unwrap_or((joined, ""));
    let is_certain = !server.contains('_') && !tool.is_empty() && !tool.starts_with('_') && !tool.contains("__");
    let naming = if is_certain { Naming::ToolRewritten } else { Naming::Ambiguous };
    McpTool::new(server, tool, naming)
}

fn render(reply: &Reply) -> String {
    let before_tool = |decision: &str, reason: &str| json!({ "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason });
    let output = match reply {
        Reply::NoOpinion => return String::new(),
        Reply::Allow => before_tool("allow", "Allowed in Countersign."),
        Reply::Refuse(refusal) => before_tool("deny", &refusal.to_string()),
        Reply::SkipPrompt => json!({ "hookEventName": "PermissionRequest", "decision": { "behavior": "allow" } }),
    };
    format!("{{\"hookSpecificOutput\":{output}}}\n")
}

fn project_folder() -> Option<PathBuf> {
    std::env::var_os("CLAUDE_PROJECT_DIR").map(PathBuf::from)
}

fn settings() -> Option<PathBuf> {
    let named = std::env::var_os("CLAUDE_CONFIG_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(named.or_else(|| Some(dirs::home_dir()?.join(".claude")))?.join("settings.json"))
}

fn installed_limit() -> Option<Duration> {
    let project = project_folder().unwrap_or_default().join(".claude");
    let files = settings().into_iter().chain(["settings.json", "settings.local.json"].map(|name| project.join(name)));
    let limits =
        files.flat_map(|file| hook_table::limits(&std::fs::read(file).unwrap_or_default(), "PreToolUse", NAME));
    limits.map(|seconds| seconds.unwrap_or(DEFAULT_LIMIT)).min()
}

fn edit(bytes: &[u8], hook: Option<&Hook>) -> Result<Vec<u8>, SettingsError> {
    let Some(hook) = hook else { return hook_table::replace(bytes, NAME, &[]) };
    // Claude Code passes over a file that it cannot read, with every hook in it, and says nothing.
    let settings = hook_table::strict_json(bytes)?;
    if settings.get("disableAllHooks") == Some(&json!(true)) {
        return Err(SettingsError::new("it sets \"disableAllHooks\", so no hook would run; remove that line"));
    }
    let notice = |event| Entry { event, command: hook.notifying_command(), seconds: 10 };
    let gate = Entry { event: "PreToolUse", command: hook.refusing_command(), seconds: hook.agent_limit().as_secs() };
    hook_table::replace(bytes, NAME, &[gate, notice("PermissionRequest"), notice("SessionStart"), notice("SessionEnd")])
}

fn places(folders: &Folders) -> Vec<Place> {
    let named = std::env::var_os("CLAUDE_CONFIG_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let own = named.or_else(dirs::home_dir).unwrap_or_default().join(".claude.json");
    let others = [
        Place::new(Source::User, &own, &["projects", &folders.main_root.to_string_lossy(), "mcpServers"]),
        Place::new(Source::User, &own, &["mcpServers"]),
        Place::new(Source::System, "/etc/claude-code/managed-mcp.json", &["mcpServers"]),
    ];
    folders.mcp_json().chain(others).collect()
}
