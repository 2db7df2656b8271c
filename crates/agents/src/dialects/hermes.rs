//! Hermes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

use super::searches::Grep;
use super::tools::Tool;
use super::{Agent, HookEvent, Hooks, Payload, Reply, in_home, names, variable};
use crate::document::{self, add_to_list, items};
use crate::install::{CRASHED, Draft, Hook, InstallError, NOTICE_SECONDS, Scope, Shell, our_hooks};
use crate::servers::placeholders::Dialect;
use crate::servers::wrapper::Shape;
use crate::servers::{Folders, Format, Place, Source, Switch, Transport};

const EVENT: &str = "pre_tool_call";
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

pub const AGENT: Agent = Agent {
    name: "hermes",
    title: "Hermes",
    runs_in_cloud: false,
    allow_lists: &[],
    folder,
    parse,
    render,
    spelling: Some(names::UNDERSCORED),
    hooks: Hooks {
        own_file: "config.yaml",
        // No repository has a say in its settings.
        managed_file: None,
        project_files: &[],
        guarded: &[
            "/**/.hermes",
            "/**/.hermes/{config.yaml,.env,shell-hooks-allowlist.json}",
            "/etc/hermes{,/**}",
            "/**/appdata/local/hermes{,/config.yaml,/.env,/shell-hooks-allowlist.json}",
        ],
        event: EVENT,
        timeout: super::seconds,
        default_limit: Duration::from_secs(60),
        ceiling: Some(CEILING),
        add,
        obstacles,
    },
    servers: Format {
        places: |_| vec![Place::new(Source::User, folder().join("config.yaml"), &["mcp_servers"])],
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

fn consent_file() -> PathBuf {
    folder().join("shell-hooks-allowlist.json")
}

fn parse(payload: &Payload<'_>) -> Option<HookEvent> {
    let lists_names = payload.tool().as_deref() == Some("search_files")
        && matches!(payload.argument("target").as_deref(), Some("files" | "find"));
    Some(match payload.event().as_str() {
        EVENT if lists_names => HookEvent::Call(payload.call(&[("search_files", Tool::List("path"))])?),
        EVENT => HookEvent::Call(payload.call(TOOLS)?),
        "on_session_start" => payload.start(),
        "on_session_finalize" | "on_session_reset" => payload.end(),
        // Despite its name, this comes after every turn.
        "on_session_end" => HookEvent::Other,
        _ => payload.other()?,
    })
}

fn render(reply: &Reply) -> String {
    let Reply::Refuse(reason) = reply else { return String::new() };
    format!("{}\n", json!({ "action": "block", "message": reason }))
}

fn add(draft: &mut Draft, file: &Path, hook: &Hook) -> Result<(), InstallError> {
    // It runs no shell, takes no exit code for a refusal, and ignores output that is not one JSON object.
    let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    let crashed = render(&Reply::Refuse(CRASHED.into()));
    let (crashed, ask) = (hook.shell.quoted(crashed.trim()), hook.holding_command());
    let (holding, notice) = match hook.shell {
        Shell::Posix => {
            let script = format!("out=$({ask}) && printf %s \"$out\" || {{ echo {crashed}; exit 2; }}");
            (format!("sh -c {}", quoted(&script)), hook.command.clone())
        }
        Shell::PowerShell => {
            let run = |script: &str| format!("powershell -NoProfile -NonInteractive -Command {}", quoted(script));
            (run(&format!("try {{ {ask}; if ($?) {{ exit 0 }} }} catch {{}}; {crashed}; exit 2")), run(&hook.command))
        }
    };
    let holding = json!({ "command": holding, "timeout": hook.agent_limit().as_secs(), "fail_closed": true });
    let notice = json!({ "command": notice, "timeout": NOTICE_SECONDS });
    for (event, entry) in [(EVENT, holding), ("on_session_start", notice.clone()), ("on_session_finalize", notice)] {
        let consent = json!({ "event": event, "command": entry["command"] });
        draft.add_hook(file, event, entry)?;
        draft.edit(&consent_file(), "consent to the hook, which Hermes skips otherwise", |consents| {
            add_to_list(consents, &[], "approvals", consent)
        })?;
    }
    Ok(())
}

fn obstacles(_: &Folders, _: Scope) -> Vec<String> {
    let (config, consents) = (document::peek(&folder().join("config.yaml")), document::peek(&consent_file()));
    let has_consent =
        |command| items(&consents["approvals"]).iter().any(|one| one["event"] == EVENT && one["command"] == command);
    let is_accepted = config["hooks_auto_accept"] == true
        || our_hooks(&config, &AGENT).iter().any(|hook| has_consent(hook["command"].clone()));
    let unaccepted = (!is_accepted).then(|| format!("{} has no consent to the hook", consent_file().display()));
    unaccepted.into_iter().chain(variable("HERMES_SAFE_MODE").map(|_| "HERMES_SAFE_MODE is set".into())).collect()
}
