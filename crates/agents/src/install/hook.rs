//! The hook as an agent's settings name it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_home::{Home, TOKEN_VARIABLE, program};
use serde_json::Value;

use super::{InstallError, Installation, Scope, Shell};
use crate::dialects::Agent;
use crate::dialects::events::Manner;
use crate::document::items;
use crate::servers::wrapper;

/// How much longer the agent is told to wait than the gate will.
pub const MARGIN: Duration = Duration::from_secs(30);
/// For events that decide nothing.
const NOTICE_SECONDS: u64 = 10;

pub const CRASHED: &str = "Countersign could not check this call, so it did not run: the countersign program \
                                  crashed or is missing. Ask the user to reinstall it.";

/// What an agent's settings name.
pub(super) struct Programs {
    pub command_line: PathBuf,
    /// It runs the hook, where there is one.
    pub lite: Option<PathBuf>,
}

impl Programs {
    pub fn of(command_line: &Path) -> Self {
        Self { command_line: command_line.to_owned(), lite: program::lite_of(command_line) }
    }
}

pub struct Hook {
    pub agent: &'static Agent,
    pub scope: Scope,
    pub shell: Shell,
    pub command: String,
    program: String,
    home: String,
    wait: Duration,
}

impl Hook {
    pub(super) fn new(
        installation: &Installation<'_>,
        programs: &Programs,
        wait: Duration,
    ) -> Result<Self, InstallError> {
        let &Installation { agent, home, scope, .. } = installation;
        let text = |path: &Path| {
            let text = path.to_str().map(str::to_owned);
            text.ok_or_else(|| InstallError::Unnameable(format!("{} is not UTF-8", path.display())))
        };
        let (program, home) = (text(&programs.command_line)?, text(home.path())?);
        let runner = text(programs.lite.as_ref().unwrap_or(&programs.command_line))?;
        // The home is named because a repository can set the agent's environment. The administrator's hook looks it up.
        let words = match scope {
            Scope::Own => vec![&runner, "hook", agent.name, "--home", &home],
            Scope::Managed => vec![&runner, "hook", agent.name, "--scope", "managed"],
            Scope::Project => vec!["countersign", "hook", agent.name, "--scope", "project"],
        };
        let shell = Shell::of(scope);
        let command = shell.call(words);
        Ok(Self { agent, scope, shell, command, program, home, wait })
    }

    pub fn holding_command(&self) -> String {
        format!("{} --timeout {}s", self.command, self.wait.as_secs())
    }

    /// For the event that holds a call: if the program crashes or is gone, the shell refuses for it.
    pub fn refusing_command(&self) -> String {
        if self.shell == Shell::PowerShell {
            let refuse = format!("[Console]::Error.WriteLine('{CRASHED}'); exit 2");
            return format!("try {{ {}; if ($?) {{ exit 0 }} }} catch {{}}; {refuse}", self.holding_command());
        }
        let refusing = format!("{} || {{ echo '{CRASHED}' >&2; exit 2; }}", self.holding_command());
        match self.scope {
            // A teammate who has neither the program nor a token is left alone.
            Scope::Project => format!(
                "if command -v countersign >/dev/null || printenv {TOKEN_VARIABLE} | grep -q .; then {refusing}; fi"
            ),
            Scope::Own | Scope::Managed => refusing,
        }
    }

    /// For each of the agent's other events: how it is run, the command, and the seconds that it may take.
    pub fn other_events(&self) -> impl Iterator<Item = (&'static str, Manner, String, u64)> {
        self.agent.hooks.events.iter().map(|&(event, manner)| {
            let command = match (manner, self.shell) {
                (Manner::Silent, Shell::Posix) => format!("{} >/dev/null", self.command),
                (Manner::Silent, Shell::PowerShell) => format!("{} | Out-Null", self.command),
                _ => self.bare_command(manner),
            };
            let seconds = if manner == Manner::Waiting { self.agent_limit().as_secs() } else { NOTICE_SECONDS };
            (event, manner, self.harmless_on_failure(&command), seconds)
        })
    }

    /// For an agent that takes one call of a program, and no more of a shell's grammar.
    pub fn bare_command(&self, manner: Manner) -> String {
        if manner == Manner::Waiting { self.holding_command() } else { self.command.clone() }
    }

    fn harmless_on_failure(&self, command: &str) -> String {
        match self.shell {
            Shell::Posix => format!("{command} 2>/dev/null || true # Countersign"),
            Shell::PowerShell => format!("try {{ {command} }} catch {{}}; exit 0"),
        }
    }

    pub fn agent_limit(&self) -> Duration {
        self.agent.hooks.ceiling.unwrap_or(self.wait + MARGIN)
    }

    pub(super) fn has_login_for(&self, url: &url::Url) -> bool {
        Home::locate(Some(self.home.clone().into())).is_ok_and(|home| home.login_file(url.as_str()).exists())
    }

    pub(super) fn gate(&self) -> wrapper::Gate<'_> {
        wrapper::Gate { program: &self.program, home: &self.home, agent: self.agent.name, wait: self.wait }
    }
}

pub(super) fn runs_our_hook(command: &str, agent: &Agent) -> bool {
    command.to_lowercase().contains("countersign") && command.contains(&format!(" hook {}", agent.name))
}

pub(super) fn command_of(entry: &Value) -> Option<&str> {
    ["command", "bash", "powershell"].iter().find_map(|key| entry[key].as_str())
}

pub fn is_ours(entry: &Value, agent: &Agent) -> bool {
    command_of(entry).is_some_and(|command| runs_our_hook(command, agent))
}

/// Our entries for the event that holds a call, whether or not the agent puts its entries in groups.
pub fn our_hooks<'a>(settings: &'a Value, agent: &Agent) -> Vec<&'a Value> {
    our_hooks_for(agent.hooks.event, settings, agent)
}

pub fn our_hooks_for<'a>(event: &str, settings: &'a Value, agent: &Agent) -> Vec<&'a Value> {
    let listed = items(&settings["hooks"][event]);
    listed
        .iter()
        .chain(listed.iter().flat_map(|group| items(&group["hooks"])))
        .filter(|entry| is_ours(entry, agent))
        .collect()
}
