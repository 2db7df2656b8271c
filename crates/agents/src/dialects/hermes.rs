//! Hermes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::call::Action;
use countersign_core::turn::Ending;
use countersign_home::files;
use serde_json::{Value, json};

use super::amends::Amends;
use super::checks::Checks;
use super::events::{Events, Manner};
use super::searches::Grep;
use super::tools::Tool;
use super::{Agent, HookEvent, Hooks, Payload, Reply, SeenCall, in_home, names, started_with, variable};
use crate::document::{self, add_to_list, items};
use crate::environment::Options;
use crate::install::{CRASHED, Draft, Hook, InstallError, Scope, Shell, our_hooks};
use crate::servers::placeholders::Dialect;
use crate::servers::wrapper::Shape;
use crate::servers::{Folders, Format, Place, Source, Switch, Transport};

const EVENT: &str = "pre_tool_call";
const AFTER_COMMANDS: &str = "post_tool_call";
const CONFIG: &str = "config.yaml";
const CONSENTS: &str = "shell-hooks-allowlist.json";
const CEILING: Duration = Duration::from_secs(300);

const TOOLS: &[(&str, Tool)] = &[
    ("terminal", Tool::Bash("workdir")),
    ("read_file", Tool::Read("path")),
    // Where ripgrep is not installed it runs `grep -r`.
    ("search_files", Tool::Grep(Grep { globs: "file_glob", reads_ignored: |_| true, ..Grep::USUAL })),
    ("write_file", Tool::Write("path")),
    ("patch", Tool::Patch("patch")),
    ("web_extract", Tool::Fetch("urls")),
    ("browser_navigate", Tool::Fetch("url")),
];

const EVENTS: Events = &[
    (AFTER_COMMANDS, Manner::Brief),
    ("pre_approval_request", Manner::Brief),
    ("pre_llm_call", Manner::Silent),
    ("post_llm_call", Manner::Brief),
    ("on_session_start", Manner::Brief),
    ("on_session_finalize", Manner::Brief),
];

pub const AGENT: Agent = Agent {
    name: "hermes",
    title: "Hermes",
    runs_in_cloud: false,
    allow_lists: &[],
    folder,
    parse,
    render,
    amends: |_| Amends::NOTHING,
    spelling: Some(names::UNDERSCORED),
    checks: Checks::UNSEEN,
    transcripts: None,
    hooks: Hooks {
        own_file: CONFIG,
        // No repository has a say in its settings.
        managed_file: None,
        project_files: &[],
        guarded: &[
            "/**/.hermes",
            "/**/.hermes/{active_profile,profiles,profiles/*}",
            "/**/.hermes{,/profiles/*}/{config.yaml,.env,shell-hooks-allowlist.json}",
            "/etc/hermes{,/**}",
            "/**/appdata/local/hermes{,/config.yaml,/.env,/shell-hooks-allowlist.json}",
        ],
        event: EVENT,
        events: EVENTS,
        timeout: super::seconds,
        default_limit: Duration::from_secs(60),
        ceiling: Some(CEILING),
        add,
        remove: |draft, _| profiles().iter().try_for_each(|profile| draft.restore(&profile.join(CONFIG))),
        obstacles,
        distrust: |_, _| None,
        own_skipped_by: &[],
    },
    servers: Format {
        places: |_| vec![Place::new(Source::User, active_profile().join(CONFIG), &["mcp_servers"])],
        placeholders: Dialect::Braced,
        bare_url: Transport::Http,
        shape: Shape::Plain,
        timeout: Some(("timeout", 1, 300)),
        switch: Switch::NotNeeded,
    },
};

fn folder() -> PathBuf {
    variable("HERMES_HOME").unwrap_or_else(|| match variable("LOCALAPPDATA") {
        Some(local) if cfg!(windows) => local.join("hermes"),
        _ => in_home(".hermes"),
    })
}

/// Each has settings of its own, and `hermes profile use` may choose any.
fn profiles() -> Vec<PathBuf> {
    files::listing(&folder().join("profiles")).into_iter().filter(|path| path.is_dir()).chain([folder()]).collect()
}

fn active_profile() -> PathBuf {
    let options = Options::assumed();
    let named = [options.values("-p"), options.values("--profile")].concat().first().map(|name| name.to_string());
    let name = named.or_else(|| std::fs::read_to_string(folder().join("active_profile")).ok()).unwrap_or_default();
    match name.trim().to_lowercase().as_str() {
        "" | "default" => folder(),
        name => folder().join("profiles").join(name),
    }
}

fn parse(payload: &Payload<'_>) -> Option<HookEvent> {
    let extra = || payload.get::<Value>("extra").unwrap_or_default();
    Some(match payload.event().as_str() {
        EVENT => HookEvent::Call(call(payload)?),
        AFTER_COMMANDS => match call(payload) {
            Some(seen) => {
                let result: Value = serde_json::from_str(extra()["result"].as_str().unwrap_or("")).unwrap_or_default();
                HookEvent::Ran(seen, result["exit_code"] == 0 && result.get("session_id").is_none())
            }
            None => HookEvent::Other,
        },
        "pre_approval_request" if extra()["surface"] == "cli" => {
            HookEvent::WaitsInTerminal(extra()["command"].as_str().unwrap_or_default().into())
        }
        "pre_llm_call" => payload.prompted_with(extra()["user_message"].as_str().map(str::to_owned)),
        // It goes on at a hook's word only in a turn that wrote a file.
        "post_llm_call" => payload.ended(Ending::Done, extra()["assistant_response"].as_str().map(str::to_owned), 0),
        "on_session_start" => payload.start(),
        "on_session_finalize" | "on_session_reset" => payload.end(),
        // Despite its name, the first comes after every turn.
        "on_session_end" | "pre_approval_request" => HookEvent::Other,
        _ => payload.other()?,
    })
}

/// Its terminal keeps its folder from one command to the next, and its file tools go with it.
fn call(payload: &Payload<'_>) -> Option<Box<SeenCall>> {
    let lists_names = payload.tool().as_deref() == Some("search_files")
        && matches!(payload.argument("target").as_deref(), Some("files" | "find"));
    let mut seen = payload.call(if lists_names { &[("search_files", Tool::List("path"))] } else { TOOLS })?;
    seen.follows_the_shell = !matches!(seen.call.action, Action::Tool { .. }) && seen.call.action.kind() != "fetch";
    if let Some(start) = variable("TERMINAL_CWD").filter(|folder| folder.is_absolute()) {
        seen.asker.directory = start;
    }
    seen.asker.workspace = Some(seen.asker.directory.clone());
    Some(seen)
}

fn render(reply: &Reply) -> String {
    let (Reply::Refuse(reason) | Reply::Halt(reason)) = reply else { return String::new() };
    format!("{}\n", json!({ "action": "block", "message": reason }))
}

fn add(draft: &mut Draft, _: &Path, hook: &Hook) -> Result<(), InstallError> {
    // It runs no shell, takes no exit code for a refusal, and ignores output that is not one JSON object.
    let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    let crashed = render(&Reply::Refuse(CRASHED.into()));
    let (crashed, ask) = (hook.shell.quoted(crashed.trim()), hook.holding_command());
    let run = |script: &str| match hook.shell {
        Shell::Posix => script.to_owned(),
        Shell::PowerShell => format!("powershell -NoProfile -NonInteractive -Command {}", quoted(script)),
    };
    let holding = match hook.shell {
        Shell::Posix => {
            format!("sh -c {}", quoted(&format!("out=$({ask}) && printf %s \"$out\" || {{ echo {crashed}; exit 2; }}")))
        }
        Shell::PowerShell => run(&format!("try {{ {ask}; if ($?) {{ exit 0 }} }} catch {{}}; {crashed}; exit 2")),
    };
    let holding = json!({ "command": holding, "timeout": hook.agent_limit().as_secs(), "fail_closed": true });
    let mut entries = vec![(EVENT, holding)];
    // It adds to a prompt only a reply's `context`, which no reply of ours has.
    for (event, manner, _, seconds) in hook.other_events() {
        let mut entry = json!({ "command": run(&hook.bare_command(manner)), "timeout": seconds });
        if event == AFTER_COMMANDS {
            entry["matcher"] = "terminal".into();
        }
        entries.push((event, entry));
    }
    for profile in profiles() {
        for (event, entry) in &entries {
            let consent = json!({ "event": event, "command": entry["command"] });
            draft.add_hook(&profile.join(CONFIG), event, entry.clone())?;
            draft.edit(&profile.join(CONSENTS), "consent to the hook, which Hermes skips otherwise", |consents| {
                add_to_list(consents, &[], "approvals", consent)
            })?;
        }
    }
    Ok(())
}

fn obstacles(_: &Folders, _: Scope) -> Vec<String> {
    let profile = active_profile();
    let (config, consents) = (document::peek(&profile.join(CONFIG)), document::peek(&profile.join(CONSENTS)));
    let has_consent =
        |command| items(&consents["approvals"]).iter().any(|one| one["event"] == EVENT && one["command"] == command);
    let (ours, mut obstacles) =
        (our_hooks(&config, &AGENT), started_with(&["--safe-mode", "--ignore-user-config", "HERMES_SAFE_MODE"]));
    if ours.is_empty() {
        obstacles.push(format!("its profile {} has no hook; run `countersign install hermes`", profile.display()));
    } else if config["hooks_auto_accept"] != true && !ours.iter().any(|hook| has_consent(hook["command"].clone())) {
        obstacles.push(format!("{} has no consent to the hook", profile.join(CONSENTS).display()));
    }
    obstacles
}
