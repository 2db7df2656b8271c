//! Copilot CLI, and Copilot's cloud agent.

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::call::Naming;
use serde_json::json;

use super::names::{Spelling, dashed};
use super::searches::Grep;
use super::tools::Tool;
use super::{Agent, HookEvent, Hooks, Payload, Reply, by_system, in_home, switched_off, variable};
use crate::install::{Draft, Hook, InstallError, NOTICE_SECONDS, Scope, Shell};
use crate::servers::placeholders::Dialect;
use crate::servers::wrapper::Shape;
use crate::servers::{Folders, Format, Place, Source, Switch, Transport};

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

pub const AGENT: Agent = Agent {
    name: "copilot",
    title: "Copilot CLI",
    runs_in_cloud: true,
    allow_lists: &[],
    folder,
    parse,
    render,
    spelling: Some(Spelling {
        mark: "",
        built_in: &[],
        start: |server| format!("{}-", dashed(server)),
        whole: |server, tool| dashed(&format!("{server}-{tool}")),
        guess: |_, rest| Some((rest.into(), if rest.contains('-') { Naming::ToolFlattened } else { Naming::Exact })),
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
        timeout: |entry| entry["timeoutSec"].as_f64(),
        default_limit: Duration::from_secs(30),
        ceiling: None,
        add,
        obstacles,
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
        "" | "PreToolUse" | "preToolUse" if is_call => HookEvent::Call(payload.call(TOOLS)?),
        "" | "SessionStart" | "sessionStart" if source.is_some() => payload.start(),
        "" | "SessionEnd" | "sessionEnd" if payload.has("reason") => payload.end(),
        "PermissionRequest" => HookEvent::Other,
        _ => payload.other()?,
    })
}

fn render(reply: &Reply) -> String {
    let (decision, reason) = match reply {
        Reply::Refuse(reason) => ("deny", reason.as_str()),
        Reply::Allow => ("allow", "Allowed in Countersign."),
        Reply::NoOpinion | Reply::SkipPrompt => return String::new(),
    };
    format!("{}\n", json!({ "permissionDecision": decision, "permissionDecisionReason": reason }))
}

fn add(draft: &mut Draft, file: &Path, hook: &Hook) -> Result<(), InstallError> {
    let shell = if hook.shell == Shell::PowerShell { "powershell" } else { "bash" };
    let entry = |command, seconds: u64| json!({ "type": "command", shell: command, "timeoutSec": seconds });
    draft.set(file, &[], "version", 1.into())?;
    draft.add_hook(file, "preToolUse", entry(hook.refusing_command(), hook.agent_limit().as_secs()))?;
    let notices = ["sessionStart", "sessionEnd"];
    notices.iter().try_for_each(|event| draft.add_hook(file, event, entry(hook.notifying_command(), NOTICE_SECONDS)))
}

fn obstacles(folders: &Folders, scope: Scope) -> Vec<String> {
    let in_project = [".github/copilot", ".claude"]
        .into_iter()
        .flat_map(|folder| ["settings.json", "settings.local.json"].map(|name| folders.root.join(folder).join(name)));
    let files = in_project.chain(["settings.json", "config.json"].map(|name| folder().join(name)));
    switched_off(files.filter(|_| scope != Scope::Managed), "/disableAllHooks", true)
}

fn places(folders: &Folders) -> Vec<Place> {
    let own = Place::new(Source::User, folder().join("mcp-config.json"), &["mcpServers"]);
    let in_project = folders.mcp_json().chain(folders.workspace(".github/mcp.json", "mcpServers"));
    in_project.flat_map(|place| [Place::new(place.source, &place.file, &[]), place]).chain([own]).collect()
}
