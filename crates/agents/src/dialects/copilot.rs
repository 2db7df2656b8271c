//! Copilot CLI, and Copilot's cloud agent.

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::call::{Action, McpTool, Naming};
use countersign_core::text::one_line;
use countersign_core::turn::Ending;
use serde_json::{Value, json};

use super::amends::Amends;
use super::checks::{Checks, LiftedBy, OwnChecks, Prompt, PromptKind, Prompts, may_name};
use super::events::{Events, Manner};
use super::names::{Spelling, dashed};
use super::searches::Grep;
use super::tools::Tool;
use super::turns;
use super::{Agent, HookEvent, Hooks, Payload, Reply, SeenCall, by_system, in_home, switched_off, texts, variable};
use crate::document;
use crate::environment::{Options, is_on};
use crate::install::{Draft, Hook, InstallError, Scope, Shell};
use crate::servers::placeholders::Dialect;
use crate::servers::wrapper::Shape;
use crate::servers::{Folders, Format, Place, Source, Switch, Transport};
use crate::watch::Transcripts;

pub const NAME: &str = "copilot";

/// With the names that it gives the same tools when it runs Claude Code's hooks.
const TOOLS: &[(&str, Tool)] = &[
    ("bash Bash", Tool::Bash("")),
    ("powershell", Tool::OtherShell),
    ("view Read", Tool::Read("path file_path")),
    ("glob Glob", Tool::Glob("paths path")),
    ("grep rg Grep", Tool::Grep(Grep { folders: "paths path", ..Grep::USUAL })),
    ("create edit Write", Tool::Write("path file_path")),
    ("apply_patch Edit", Tool::Patch("input patch")),
    ("web_fetch WebFetch", Tool::Fetch("url")),
];

const EVENTS: Events = &[
    ("permissionRequest", Manner::Brief),
    ("userPromptSubmitted", Manner::Silent),
    ("agentStop", Manner::Waiting),
    ("notification", Manner::Brief),
    ("sessionStart", Manner::Brief),
    ("sessionEnd", Manner::Brief),
];

pub const AGENT: Agent = Agent {
    name: NAME,
    title: "Copilot CLI",
    runs_in_cloud: true,
    allow_lists: &[],
    folder,
    parse,
    render,
    amends: |payload| {
        if matches!(payload.event().as_str(), "" | "preToolUse") { Amends::BOTH } else { Amends::NOTHING }
    },
    spelling: Some(Spelling {
        mark: "",
        built_in: &[],
        start: |server| format!("{}-", dashed(server)),
        whole: |server, tool| dashed(&format!("{server}-{tool}")),
        guess: |_, rest| Some((rest.into(), if rest.contains('-') { Naming::ToolFlattened } else { Naming::Exact })),
    }),
    checks: Checks { prompts: Prompts::InSteps, are_on: None },
    transcripts: Some(Transcripts {
        folder: "session-state",
        depth: 1,
        call: "\"tool.execution_start\"",
        id: session_of,
    }),
    hooks: Hooks {
        own_file: "hooks/countersign.json",
        managed_file: Some(by_system(
            "/etc/github-copilot/policy.d/countersign.json",
            "/etc/github-copilot/policy.d/countersign.json",
            r"C:\ProgramData\GitHub\Copilot\policy.d\countersign.json",
        )),
        project_files: &[".github/hooks/countersign.json"],
        guarded: &[
            "/**/.copilot{,/hooks,/hooks/**,/*.json}",
            "/**/.github/{hooks,hooks/**,copilot/settings*.json,mcp.json}",
            by_system("/etc/github-copilot{,/**}", "/etc/github-copilot{,/**}", "/c:/programdata/github/copilot{,/**}"),
        ],
        event: "preToolUse",
        events: EVENTS,
        timeout: |entry| entry["timeoutSec"].as_f64(),
        default_limit: Duration::from_secs(30),
        ceiling: None,
        add,
        remove: |_, _| Ok(()),
        obstacles,
        distrust,
        own_skipped_by: &[],
    },
    servers: Format {
        places,
        placeholders: Dialect::BracedOrBare,
        bare_url: Transport::Either,
        shape: Shape::Typed,
        timeout: Some(("timeout", 1000, 180)),
        switch: Switch::Missing,
    },
};

fn folder() -> PathBuf {
    variable("COPILOT_HOME").unwrap_or_else(|| in_home(".copilot"))
}

/// In its own format a payload does not name its event.
fn parse(payload: &Payload<'_>) -> Option<HookEvent> {
    let (is_call, source) = (payload.tool().is_some(), payload.text(&["source"]));
    Some(match payload.event().as_str() {
        "" if payload.has("toolResult") => HookEvent::Other,
        "" | "PreToolUse" | "preToolUse" if is_call => HookEvent::Call(checked(payload.call(TOOLS)?)),
        "permissionRequest" => match step(payload) {
            Some(seen) => HookEvent::Prompt(Prompt { seen: checked(seen), kind: PromptKind::Step }),
            None => HookEvent::Other,
        },
        "Notification" if payload.text(&["notification_type"]).as_deref() == Some("permission_prompt") => {
            // With no terminal it has refused the call already.
            let options = Options::of_hooks_agent();
            match options.has("-p") || options.has("--prompt") {
                true => HookEvent::Other,
                false => HookEvent::WaitsInTerminal(payload.text(&["message"]).unwrap_or_default()),
            }
        }
        "" | "Stop" | "agentStop" if payload.has("stopReason") || payload.has("stop_reason") => {
            payload.ended(Ending::Done, payload.last_message_in_transcript(), turns::IN_A_ROW)
        }
        "" | "SessionStart" | "sessionStart" if source.is_some() => payload.start(),
        "" | "UserPromptSubmit" | "userPromptSubmitted" if payload.has("prompt") => payload.prompted(&["prompt"]),
        "" | "SessionEnd" | "sessionEnd" if payload.has("reason") => payload.end(),
        "PermissionRequest" => HookEvent::Other,
        _ => payload.other()?,
    })
}

/// A hook's `allow` does not lift its prompts for a file and for an MCP tool, and it words those anew.
fn step(payload: &Payload<'_>) -> Option<Box<SeenCall>> {
    match payload.tool()?.rsplit_once('/') {
        Some((server, tool)) => payload.call_of(Action::Mcp(McpTool::new(server, tool, Naming::Exact))),
        None if payload.tool()? == "edit" => payload.call(TOOLS),
        None => None,
    }
}

fn own_settings() -> [Value; 2] {
    ["settings.json", "config.json"].map(|name| document::peek(&folder().join(name)))
}

/// A hook's `allow` overrides even what the person has denied it.
fn checked(mut seen: Box<SeenCall>) -> Box<SeenCall> {
    let (options, settings) = (Options::of_hooks_agent(), own_settings());
    let urls = settings.iter().flat_map(|file| texts(&file["deniedUrls"])).chain(options.values("--deny-url"));
    let tools = options.values("--deny-tool").into_iter().flat_map(|list| list.split_inclusive("),"));
    let tools = tools.flat_map(|list| list.splitn(list.split('(').next().unwrap_or("").matches(',').count() + 1, ','));
    let hosts = urls.map(|url| format!("url({})", url.rsplit("://").next().unwrap_or(url)));
    let denial = tools.map(str::to_owned).chain(hosts).find(|entry| may_name(entry, &seen));
    if let Some(entry) = denial {
        let caution = Some(format!("Copilot CLI has been told to deny {}", one_line(&entry, 80)));
        seen.checks = OwnChecks { caution, lifted_by: LiftedBy::Nobody, ..seen.checks };
    } else if settings.iter().any(|file| file["defaultPermissionMode"] == "assisted")
        || options.has("--assisted-approval")
    {
        seen.checks.lifted_by = LiftedBy::Person;
    }
    seen
}

fn session_of(file: &Path, _: &str) -> Option<String> {
    Some(file.parent().filter(|_| file.ends_with("events.jsonl"))?.file_name()?.to_str()?.to_owned())
}

fn render(reply: &Reply) -> String {
    let (decision, reason) = match reply {
        Reply::GoOn(instruction) => return turns::go_on(instruction),
        Reply::Refuse(reason) | Reply::Halt(reason) => ("deny", reason.as_str()),
        Reply::Allow => ("allow", "Allowed in Countersign."),
        Reply::SkipPrompt => return format!("{}\n", json!({ "behavior": "allow" })),
        Reply::RefusePrompt(reason) => return format!("{}\n", json!({ "behavior": "deny", "message": reason })),
        Reply::AllowAmended(amended) => {
            let allow = json!({ "permissionDecision": "allow", "permissionDecisionReason": "Allowed in Countersign." });
            return format!("{}\n", amended.put_in(allow, "modifiedArgs", "additionalContext"));
        }
        Reply::NoOpinion | Reply::SkipPromptEdited(_) | Reply::Tell { .. } => return String::new(),
    };
    format!("{}\n", json!({ "permissionDecision": decision, "permissionDecisionReason": reason }))
}

fn add(draft: &mut Draft, file: &Path, hook: &Hook) -> Result<(), InstallError> {
    let shell = if hook.shell == Shell::PowerShell { "powershell" } else { "bash" };
    let entry = |command, seconds: u64| json!({ "type": "command", shell: command, "timeoutSec": seconds });
    draft.set(file, &[], "version", 1.into())?;
    draft.add_hook(file, "preToolUse", entry(hook.refusing_command(), hook.agent_limit().as_secs()))?;
    hook.other_events()
        .try_for_each(|(event, _, command, seconds)| draft.add_hook(file, event, entry(command, seconds)))
}

fn obstacles(folders: &Folders, scope: Scope) -> Vec<String> {
    let in_project = [".github/copilot", ".claude"]
        .into_iter()
        .flat_map(|folder| ["settings.json", "settings.local.json"].map(|name| folders.root.join(folder).join(name)));
    let files = in_project.chain(["settings.json", "config.json"].map(|name| folder().join(name)));
    switched_off(files.filter(|_| scope != Scope::Managed), "/disableAllHooks", true)
}

/// With `-p` there is nobody to ask for trust, and it passes over a repository's hooks in silence.
fn distrust(folders: &Folders, scope: Scope) -> Option<String> {
    let is_trusted = |file: &Value| {
        texts(&file["trustedFolders"])
            .chain(texts(&file["trusted_folders"]))
            .any(|top| folders.directory.starts_with(top))
    };
    let loads = ["GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS", "COPILOT_ALLOW_ALL"].into_iter().any(is_on)
        || variable("COPILOT_AGENT_PROMPT").is_some()
        || own_settings().iter().any(is_trusted);
    (scope == Scope::Project && !loads)
        .then(|| "`copilot -p` loads no hook from a folder that it does not trust".into())
}

fn places(folders: &Folders) -> Vec<Place> {
    let own = Place::new(Source::User, folder().join("mcp-config.json"), &["mcpServers"]);
    let in_project = folders.mcp_json().chain(folders.workspace(".github/mcp.json", "mcpServers"));
    in_project.flat_map(|place| [Place::new(place.source, &place.file, &[]), place]).chain([own]).collect()
}
