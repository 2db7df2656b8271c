//! Codex.

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::id::Digest;
use serde_json::{Value, json};

use super::names::Spelling;
use super::shell_patch::ShellPatch;
use super::tools::Tool;
use super::{
    Agent, HookEvent, Hooks, Payload, Reply, SeenCall, by_system, claude, grouped, in_home, names, switched_off,
    variable,
};
use crate::document::{self, items, table_at};
use crate::install::{Draft, Hook, InstallError, Scope, is_ours};
use crate::servers::placeholders::Dialect;
use crate::servers::wrapper::Shape;
use crate::servers::{Folders, Format, Place, Source, Switch, Transport};

/// Codex grants the end of a session no more.
const NOTICE_SECONDS: u64 = 3;

/// Each event, and its name in a trust entry.
const EVENTS: [(&str, &str); 3] =
    [("PreToolUse", "pre_tool_use"), ("SessionStart", "session_start"), ("SessionEnd", "session_end")];

const TOOLS: &[(&str, Tool)] = &[
    ("Bash", Tool::Shell("workdir")),
    ("apply_patch", Tool::Patch("command input")),
    ("view_image", Tool::Read("path")),
];

pub const AGENT: Agent = Agent {
    name: "codex",
    title: "Codex",
    runs_in_cloud: false,
    allow_lists: &["rules", "config.toml"],
    folder,
    parse,
    // It logs a plain `allow` as a failed hook.
    render: |reply| if let Reply::Refuse(_) = reply { claude::render(reply) } else { String::new() },
    spelling: Some(Spelling { built_in: &["codex_apps", "node_repl"], ..names::UNDERSCORED }),
    hooks: Hooks {
        own_file: "hooks.json",
        managed_file: Some(by_system(
            "/etc/codex/requirements.toml",
            "/etc/codex/requirements.toml",
            r"C:\ProgramData\OpenAI\Codex\requirements.toml",
        )),
        project_files: &[".codex/hooks.json"],
        guarded: &[
            "/**/.codex",
            "/**/.codex/{hooks.json,*.toml}",
            by_system("/etc/codex{,/**}", "/etc/codex{,/**}", "/c:/programdata/openai/codex{,/**}"),
        ],
        event: "PreToolUse",
        timeout: super::seconds,
        default_limit: Duration::from_secs(600),
        ceiling: None,
        add,
        obstacles,
    },
    servers: Format {
        places,
        placeholders: Dialect::None,
        bare_url: Transport::Http,
        shape: Shape::NamedVariables,
        timeout: Some(("tool_timeout_sec", 1, 60)),
        switch: Switch::Missing,
    },
};

fn folder() -> PathBuf {
    let named =
        variable("CODEX_HOME").map(|folder| folder.canonicalize().map_or(folder, countersign_home::files::true_name));
    named.unwrap_or_else(|| in_home(".codex"))
}

fn config() -> PathBuf {
    folder().join("config.toml")
}

fn parse(payload: &Payload<'_>) -> Option<HookEvent> {
    Some(match payload.event().as_str() {
        "PreToolUse" => match patch_in_shell(payload) {
            Some(seen) => HookEvent::FirstStep(seen),
            None => HookEvent::Call(payload.call(TOOLS)?),
        },
        "SessionStart" if payload.text(&["source"]).as_deref() != Some("clear") => payload.start(),
        "SessionStart" | "SessionEnd" => payload.end(),
        // It asks whether a command may leave its sandbox, which is another question than ours.
        "PermissionRequest" => HookEvent::Other,
        _ => payload.other()?,
    })
}

/// As the call of `apply_patch` that Codex makes of it.
fn patch_in_shell(payload: &Payload<'_>) -> Option<Box<SeenCall>> {
    if payload.tool()? != "Bash" || payload.argument("workdir").is_some() {
        return None;
    }
    let line = payload.argument("command")?;
    let ShellPatch { folder, patch } = ShellPatch::read(&line)?;
    let mut seen = payload.call_with(&Tool::Patch("command"), &Arguments::from_strings([("command", patch)]).ok()?)?;
    seen.folder = folder.map(str::to_owned);
    Some(seen)
}

fn add(draft: &mut Draft, file: &Path, hook: &Hook) -> Result<(), InstallError> {
    draft.add_hook(file, EVENTS[0].0, grouped(hook.refusing_command(), hook.agent_limit().as_secs()))?;
    for (event, _) in &EVENTS[1..] {
        draft.add_hook(file, event, grouped(hook.notifying_command(), NOTICE_SECONDS))?;
    }
    match hook.scope {
        Scope::Managed => draft.set(file, &["features"], "hooks", true.into()),
        Scope::Project => Ok(()),
        Scope::Own => {
            let trust = trust_for(file, draft.value(file)?);
            draft.edit(&config(), "trust the hook, which Codex skips otherwise", |config| {
                let states = table_at(config, &["hooks", "state"])?;
                states.extend(trust.into_iter().map(|(key, hash)| (key, json!({ "trusted_hash": hash }))));
                Ok(())
            })
        }
    }
}

/// The key and the hash under which Codex remembers that each of our hooks in `file` is trusted.
fn trust_for(file: &Path, content: &Value) -> Vec<(String, String)> {
    let mut trust = Vec::new();
    for (event, name) in EVENTS {
        for (group_number, group) in items(&content["hooks"][event]).iter().enumerate() {
            for (number, hook) in items(&group["hooks"]).iter().enumerate().filter(|(_, hook)| is_ours(hook, &AGENT)) {
                let (command, timeout) = (&hook["command"], &hook["timeout"]);
                let hook = format!(r#"{{"async":false,"command":{command},"timeout":{timeout},"type":"command"}}"#);
                let hash = Digest::of(format!(r#"{{"event_name":"{name}","hooks":[{hook}]}}"#));
                trust.push((format!("{}:{name}:{group_number}:{number}", file.display()), format!("sha256:{hash}")));
            }
        }
    }
    trust
}

fn obstacles(folders: &Folders, scope: Scope) -> Vec<String> {
    let managed = AGENT.hook_files(Scope::Managed, &folders.root);
    if scope == Scope::Managed {
        return switched_off(managed, "/features/hooks", false);
    }
    let configs = folders.workspace(".codex/config.toml", "").map(|place| place.file).chain([config()]);
    let mut obstacles = switched_off(configs, "/features/hooks", false);
    obstacles.extend(switched_off(managed, "/allow_managed_hooks_only", true));
    let (file, config) = (AGENT.hook_files(scope, &folders.root).remove(0), document::peek(&config()));
    let is_trusted = |(key, hash): &(String, String)| {
        let state = &config["hooks"]["state"][key];
        state["trusted_hash"] == **hash && state["enabled"] != false
    };
    if !trust_for(&file, &document::peek(&file)).first().is_some_and(is_trusted) {
        obstacles.push(format!("Codex has not been told to trust the hook in {}", file.display()));
    }
    obstacles
}

fn places(folders: &Folders) -> Vec<Place> {
    let own = Place::new(Source::User, config(), &["mcp_servers"]);
    let system = Place::new(
        Source::System,
        by_system("/etc/codex/config.toml", "/etc/codex/config.toml", r"C:\ProgramData\OpenAI\Codex\config.toml"),
        &["mcp_servers"],
    );
    folders.workspace(".codex/config.toml", "mcp_servers").chain([own, system]).collect()
}
