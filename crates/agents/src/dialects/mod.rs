//! The agents that Countersign hooks. A new one is one file here, and its name in the list below.

pub mod names;
mod payload;
mod searches;
mod shell_patch;
mod tools;

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::call::Call;
use countersign_core::part::Part;
use countersign_home::Asker;
use serde_json::{Value, json};

use self::names::Spelling;
pub use self::payload::{BadPayload, Payload};
use crate::document;
use crate::install::{Draft, Hook, InstallError, Scope, Shell};
use crate::servers::{self, Folders};

macro_rules! agents {
    ($($module:ident),*) => {
        $(mod $module;)*
        pub static AGENTS: &[Agent] = &[$($module::AGENT),*];
    };
}

agents!(claude, codex, gemini, qwen, hermes, cursor, copilot, opencode);

pub struct Agent {
    /// Its name on the command line, and that of its program.
    pub name: &'static str,
    pub title: &'static str,
    /// Whether it has hosted sandboxes, which load a repository's hooks.
    pub runs_in_cloud: bool,
    /// Its files of permissions that can be imported, or folders of such files, in its settings folder.
    pub allow_lists: &'static [&'static str],
    /// Its settings folder, for the person who runs this.
    pub folder: fn() -> PathBuf,
    /// `None` for a shape that it is not known to send.
    pub parse: fn(&Payload<'_>) -> Option<HookEvent>,
    pub render: fn(&Reply) -> String,
    /// For an agent whose hooks are not told an MCP tool's true name.
    pub spelling: Option<Spelling>,
    pub hooks: Hooks,
    pub servers: servers::Format,
}

/// How an agent's hooks are registered.
pub struct Hooks {
    /// In its settings folder.
    pub own_file: &'static str,
    pub managed_file: Option<&'static str>,
    /// In the repository. `install --project` writes the first.
    pub project_files: &'static [&'static str],
    /// Globs, in lower case, for every file and folder in which its hooks can be changed or switched off.
    pub guarded: &'static [&'static str],
    /// The event that holds a call.
    pub event: &'static str,
    /// The seconds that an entry gives its hook.
    pub timeout: fn(&Value) -> Option<f64>,
    /// How long it lets a hook run when nothing says otherwise.
    pub default_limit: Duration,
    /// The most that it grants, whatever its settings say.
    pub ceiling: Option<Duration>,
    pub add: fn(&mut Draft, &Path, &Hook) -> Result<(), InstallError>,
    /// What keeps it from running an installed hook here.
    pub obstacles: fn(&Folders, Scope) -> Vec<String>,
}

impl Agent {
    pub fn named(name: &str) -> Option<&'static Agent> {
        AGENTS.iter().find(|agent| agent.name == name)
    }

    pub fn settings_folder(&self) -> PathBuf {
        (self.folder)()
    }

    /// Whether it has settings or a program on this machine.
    pub fn is_present(&self) -> bool {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let endings: &[&str] = if cfg!(windows) { &[".exe", ".cmd"] } else { &[""] };
        let has_it = |folder: PathBuf| endings.iter().any(|end| folder.join(format!("{}{end}", self.name)).is_file());
        (self.folder)().is_dir() || std::env::split_paths(&path).any(has_it)
    }

    pub fn takes(&self, scope: Scope) -> bool {
        !self.hook_files(scope, Path::new("")).is_empty()
    }

    /// `install` writes the first.
    pub fn hook_files(&self, scope: Scope, project: &Path) -> Vec<PathBuf> {
        match scope {
            Scope::Own => vec![(self.folder)().join(self.hooks.own_file)],
            Scope::Managed => self.hooks.managed_file.iter().map(PathBuf::from).collect(),
            Scope::Project => self.hooks.project_files.iter().map(|file| project.join(file)).collect(),
        }
    }

    pub fn event_in(&self, payload: &Payload<'_>) -> Result<HookEvent, BadPayload> {
        (self.parse)(payload).map_or_else(|| payload.unfamiliar(), Ok)
    }

    /// Cursor and Copilot CLI also run the hooks in Claude Code's settings.
    pub fn sender_of(&'static self, payload: &Payload<'_>) -> &'static Agent {
        let guest = match self.name {
            claude::NAME if payload.has("cursor_version") => cursor::AGENT.name,
            claude::NAME if payload.has("timestamp") && !payload.has("transcript_path") => copilot::AGENT.name,
            _ => return self,
        };
        Agent::named(guest).unwrap_or(self)
    }
}

pub enum HookEvent {
    Call(Box<SeenCall>),
    /// A call that will come again, better described, except in a hosted sandbox.
    CallAhead(Box<SeenCall>),
    /// A call that the agent then makes again through another of its tools. One answer covers both.
    FirstStep(Box<SeenCall>),
    /// The agent is about to show its own prompt, for a call that has already passed the gate.
    AgentWouldAsk(Box<SeenCall>),
    SessionStart(PathBuf),
    SessionEnd(String),
    Other,
}

/// A call, as far as its payload tells.
pub struct SeenCall {
    pub asker: Asker,
    pub call: Call,
    /// Where a command runs, if not in the agent's own folder.
    pub folder: Option<String>,
    /// What else the call may be.
    pub doubt: Option<Part>,
}

pub enum Reply {
    Allow,
    /// With the reason, for the model.
    Refuse(String),
    /// The agent's own checks apply.
    NoOpinion,
    /// Answers the agent's own prompt with yes.
    SkipPrompt,
}

pub const fn by_system(linux: &'static str, macos: &'static str, windows: &'static str) -> &'static str {
    match (cfg!(target_os = "macos"), cfg!(windows)) {
        (true, _) => macos,
        (_, true) => windows,
        _ => linux,
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn in_home(folder: &str) -> PathBuf {
    dirs::home_dir().unwrap_or_default().join(folder)
}

/// An obstacle for each of `files` that has `value` at `pointer`.
fn switched_off(files: impl IntoIterator<Item = PathBuf>, pointer: &str, value: bool) -> Vec<String> {
    let says_so = |file: &PathBuf| document::peek(file).pointer(pointer) == Some(&Value::Bool(value));
    let key = pointer[1..].replace('/', ".");
    files.into_iter().filter(says_so).map(|file| format!("{} sets {key} to {value}", file.display())).collect()
}

/// For an agent whose choice of shell on Windows depends on what is installed, unless the entry names one.
fn with_shell(mut group: Value, hook: &Hook) -> Value {
    if hook.shell == Shell::PowerShell {
        group["hooks"][0]["shell"] = "powershell".into();
    }
    group
}

/// An entry of the kind that Claude Code brought in.
fn grouped(command: String, timeout: u64) -> Value {
    json!({ "hooks": [{ "type": "command", "command": command, "timeout": timeout }] })
}

fn seconds(entry: &Value) -> Option<f64> {
    entry["timeout"].as_f64()
}
