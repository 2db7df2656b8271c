//! Codex.

mod rollout;
mod trust;

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::Action;

use super::amends::{Amended, Amends};
use super::checks::{Checks, Prompt, PromptKind, Prompts};
use super::events::{Events, Manner};
use super::names::Spelling;
use super::shell_patch::ShellPatch;
use super::tools::Tool;
use super::{
    Agent, HookEvent, Hooks, Payload, Reply, SeenCall, blocking, by_system, claude, grouped, in_home, names,
    started_with, switched_off, variable,
};
use crate::document;
use crate::environment::Options;
use crate::install::{Draft, Hook, InstallError, Scope};
use crate::servers::placeholders::Dialect;
use crate::servers::wrapper::Shape;
use crate::servers::{Folders, Format, Place, Source, Switch, Transport};
use crate::watch::Transcripts;

/// Codex grants the end of a session no more.
const NOTICE_SECONDS: u64 = 3;

const TOOLS: &[(&str, Tool)] = &[
    ("Bash", Tool::Shell("workdir")),
    ("apply_patch", Tool::Patch("command input")),
    ("view_image", Tool::Read("path")),
];

const EVENTS: Events = &[
    ("PermissionRequest", Manner::Waiting),
    ("UserPromptSubmit", Manner::Silent),
    ("Stop", Manner::Waiting),
    ("SessionStart", Manner::Brief),
    ("SessionEnd", Manner::Brief),
];

pub const AGENT: Agent = Agent {
    name: "codex",
    title: "Codex",
    runs_in_cloud: false,
    allow_lists: &["rules", "config.toml"],
    folder,
    parse,
    render,
    amends,
    spelling: Some(Spelling { built_in: &["codex_apps", "node_repl"], ..names::UNDERSCORED }),
    checks: Checks { prompts: Prompts::AfterTheCall, are_on: Some(checks_are_on) },
    transcripts: Some(Transcripts { folder: rollout::FOLDER, depth: 3, call: "_call\"", id: rollout::id }),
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
        events: EVENTS,
        timeout: super::seconds,
        default_limit: Duration::from_secs(600),
        ceiling: None,
        add,
        remove: trust::keep_for_others,
        obstacles,
        distrust: |_, _| None,
        own_skipped_by: &["--ignore-user-config"],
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
            Some(seen) => HookEvent::FirstStep(in_its_conversation(seen)),
            None => HookEvent::Call(in_its_conversation(payload.call(TOOLS)?)),
        },
        "SessionStart" if payload.text(&["source"]).as_deref() != Some("clear") => payload.start(),
        "SessionStart" | "SessionEnd" => payload.end(),
        "UserPromptSubmit" => payload.prompted(&["prompt"]),
        "Stop" => payload.stopped(u64::MAX),
        "PermissionRequest" => prompt(payload).map_or(HookEvent::Other, HookEvent::Prompt),
        _ => payload.other()?,
    })
}

fn is_recent() -> bool {
    rollout::last_version().is_none_or(|version| version >= (0, 177))
}

/// An older release may run the first command in place of an edited one.
fn amends(payload: &Payload<'_>) -> Amends {
    if payload.event() == "PreToolUse" && is_recent() { Amends::BOTH } else { Amends::NOTHING }
}

/// It logs an `allow` that comes with no edit as a failed hook.
fn render(reply: &Reply) -> String {
    match reply {
        Reply::Allow => String::new(),
        Reply::AllowAmended(Amended { input: None, note }) => {
            claude::render(&Reply::Tell { event: "PreToolUse".into(), note: note.clone().unwrap_or_default() })
        }
        // A refusal that also ends the turn is void, and the call would run.
        Reply::Halt(reason) => claude::render(&Reply::Refuse(reason.clone())),
        _ => claude::render(reply),
    }
}

/// The payload's folder is the model's choice. The hook itself runs in the conversation's.
fn in_its_conversation(mut seen: Box<SeenCall>) -> Box<SeenCall> {
    seen.asker.workspace = std::env::current_dir().ok();
    seen
}

/// `None` where the person has another model review what Codex would ask.
fn prompt(payload: &Payload<'_>) -> Option<Prompt> {
    if rollout::turn(payload)["approvals_reviewer"].as_str().is_some_and(|reviewer| reviewer != "user") {
        return None;
    }
    let mut seen = in_its_conversation(payload.call(TOOLS)?);
    let why = match &seen.call.action {
        Action::Tool { name } if name.starts_with("mcp__") => {
            let settings = document::peek(&config()).to_string();
            let asks =
                ["prompt", "writes"].iter().any(|mode| settings.contains(&format!(r#"approval_mode":"{mode}""#)));
            let why = || PromptKind::Safety("Codex's settings have it ask about tools".into());
            return Some(Prompt { seen, kind: if asks { why() } else { PromptKind::Routine } });
        }
        _ if payload.argument("description").is_some_and(|text| text.starts_with("network-access")) => {
            "Codex asks to reach a host that its sandbox blocks"
        }
        Action::Shell { .. } if payload.argument("description").is_some() => "Codex asks to run it outside its sandbox",
        Action::Shell { .. } => "Codex asks by a rule of its own, or because it may run outside its sandbox",
        _ => "Codex asks to do what its sandbox does not allow",
    };
    // The call itself gave no sign of this, so a yes to it is no answer.
    seen.checks.mode = why.into();
    Some(Prompt { seen, kind: PromptKind::Safety(why.into()) })
}

/// Not where a repository has a say in them: its rules can let a command out of the sandbox.
fn checks_are_on(payload: &Payload<'_>) -> bool {
    let (turn, folders) = (rollout::turn(payload), Folders::around(".".as_ref()));
    let mut repositorys = folders.workspace(".codex/rules", "").chain(folders.workspace(".codex/config.toml", ""));
    matches!(turn["sandbox_policy"]["type"].as_str(), Some("read-only" | "workspace-write"))
        && !repositorys.any(|place| place.file.exists() && !place.file.starts_with(folder()))
}

/// As the call of `apply_patch` that Codex makes of it.
fn patch_in_shell(payload: &Payload<'_>) -> Option<Box<SeenCall>> {
    if payload.tool()? != "Bash" || payload.argument("workdir").is_some() {
        return None;
    }
    let line = payload.argument("command")?;
    let ShellPatch { folder, patch } = ShellPatch::read(&line)?;
    let mut seen = payload.call_with(&Tool::Patch("command"), &Arguments::from_strings([("command", patch)]).ok()?)?;
    seen.folders.extend(folder.map(str::to_owned));
    Some(seen)
}

fn add(draft: &mut Draft, file: &Path, hook: &Hook) -> Result<(), InstallError> {
    let limit = hook.agent_limit().as_secs();
    let holding = grouped(hook.refusing_command(), limit);
    // A release that does not know the key would hash the entry without it, and then not trust it.
    let knows_the_key = hook.scope != Scope::Own || is_recent();
    draft.add_hook(file, "PreToolUse", if knows_the_key { blocking(holding) } else { holding })?;
    for (event, manner, command, seconds) in hook.other_events() {
        draft.add_hook(
            file,
            event,
            grouped(command, if manner == Manner::Waiting { seconds } else { NOTICE_SECONDS }),
        )?;
    }
    match hook.scope {
        Scope::Managed => draft.set(file, &["features"], "hooks", true.into()),
        Scope::Project => Ok(()),
        Scope::Own => trust::keep_for_others(draft, file).and_then(|()| trust::give(draft, file)),
    }
}

fn obstacles(folders: &Folders, scope: Scope) -> Vec<String> {
    let managed = AGENT.hook_files(Scope::Managed, &folders.root);
    if scope == Scope::Managed {
        return switched_off(managed, "/features/hooks", false);
    }
    let configs = folders.workspace(".codex/config.toml", "").map(|place| place.file).chain([config()]);
    let mut obstacles = switched_off(configs, "/features/hooks", false);
    obstacles.extend(switched_off(managed, "/allow_managed_hooks_only", true));
    obstacles.extend(started_with(AGENT.hooks.own_skipped_by));
    let options = Options::assumed();
    let set = [options.values("-c"), options.values("--config")].concat();
    if options.values("--disable").contains(&"hooks")
        || set.iter().any(|one| one.replace(' ', "") == "features.hooks=false")
    {
        obstacles.push("it was started with its hooks disabled".into());
    }
    let file = AGENT.hook_files(scope, &folders.root).remove(0);
    if !trust::is_given(&file) && !options.has("--dangerously-bypass-hook-trust") {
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
