//! The agents that Countersign hooks. A new one is one file here, and its name in the list below.

pub mod amends;
pub mod checks;
pub mod events;
pub mod names;
mod payload;
mod searches;
mod shell_patch;
mod tools;
pub mod turns;
mod vscode;

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Access, Action, Call};
use countersign_core::part::Part;
use countersign_core::server::ServerEntry;
use countersign_home::Asker;
use serde_json::{Value, json};

use self::amends::{Amended, Amends};
use self::checks::{Checks, OwnChecks, Prompt};
use self::events::Events;
use self::names::Spelling;
pub use self::payload::{BadPayload, Payload};
use self::turns::TurnEnd;
use crate::document;
use crate::environment::{Options, is_on, variable};
use crate::install::{Draft, Hook, InstallError, Scope, Shell};
use crate::servers::{self, Folders};
use crate::watch::Transcripts;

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
    /// What it heeds in the answer to this event, beyond a yes.
    pub amends: fn(&Payload<'_>) -> Amends,
    /// For an agent whose hooks are not told an MCP tool's true name.
    pub spelling: Option<Spelling>,
    pub checks: Checks,
    pub hooks: Hooks,
    pub transcripts: Option<Transcripts>,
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
    /// All the others. Empty for an agent that has a plugin in place of entries.
    pub events: Events,
    /// The seconds that an entry gives its hook.
    pub timeout: fn(&Value) -> Option<f64>,
    /// How long it lets a hook run when nothing says otherwise.
    pub default_limit: Duration,
    /// The most that it grants, whatever its settings say.
    pub ceiling: Option<Duration>,
    pub add: fn(&mut Draft, &Path, &Hook) -> Result<(), InstallError>,
    /// What else is to be done when our entries leave a file.
    pub remove: fn(&mut Draft, &Path) -> Result<(), InstallError>,
    /// What keeps it from running an installed hook.
    pub obstacles: fn(&Folders, Scope) -> Vec<String>,
    /// The same for want of trust in this one folder.
    pub distrust: fn(&Folders, Scope) -> Option<String>,
    /// What makes it skip the person's hooks and not the administrator's, besides a repository's settings.
    pub own_skipped_by: &'static [&'static str],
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

    /// Whether it can be left to decide the routine.
    pub fn can_decide(&self) -> bool {
        self.checks.are_on.is_some()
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

    /// Cursor, Copilot CLI and VS Code also run the hooks in Claude Code's settings, and VS Code those in Copilot's.
    pub fn sender_of(&'static self, payload: &Payload<'_>) -> &'static Agent {
        match self.name {
            claude::NAME if payload.has("cursor_version") => &cursor::AGENT,
            claude::NAME if payload.has("stop_reason") && payload.has("timestamp") => &copilot::AGENT,
            claude::NAME | copilot::NAME if vscode::has_sent(payload) => &vscode::AGENT,
            claude::NAME if payload.has("timestamp") && !payload.has("transcript_path") => &copilot::AGENT,
            _ => self,
        }
    }
}

pub enum HookEvent {
    Call(Box<SeenCall>),
    /// A call that will come again, better described, except in a hosted sandbox.
    CallAhead(Box<SeenCall>),
    /// A call that the agent then makes again through another of its tools. One answer covers both.
    FirstStep(Box<SeenCall>),
    Prompt(Prompt),
    /// The agent shows a prompt that no hook can answer, about this.
    WaitsInTerminal(String),
    /// A call has ended, and whether it is known to have run through without a fault.
    Ran(Box<SeenCall>, bool),
    /// The person has given the conversation this prompt.
    Prompted(String),
    /// A call by which the agent puts this question or plan to the person, and which a hook can answer.
    WantsWords(Box<SeenCall>, Action),
    Ended(TurnEnd),
    SessionStart(PathBuf),
    SessionEnd(String),
    Other,
}

/// A call, as far as its payload tells.
#[derive(Clone)]
pub struct SeenCall {
    pub asker: Asker,
    pub call: Call,
    /// Where a command runs, if not in the agent's own folder. Of several it may be any.
    pub folders: Vec<String>,
    /// It is made wherever the conversation's shell was left by its last command.
    pub follows_the_shell: bool,
    /// What else the call may be.
    pub doubt: Option<Part>,
    /// The repository's servers that it would start.
    pub starts: Vec<ServerEntry>,
    pub checks: OwnChecks,
    /// What the agent says that it is for, outside its arguments.
    pub purpose: Option<String>,
}

impl SeenCall {
    pub fn new(asker: Asker, call: Call) -> Self {
        let (folders, follows_the_shell, doubt, starts, checks, purpose) = Default::default();
        Self { asker, call, folders, follows_the_shell, doubt, starts, checks, purpose }
    }

    /// For an agent that rewrites a path before it uses it. The call is then about each that it may become.
    fn respelt(mut self: Box<Self>, spellings: impl Fn(&str) -> Vec<String>) -> Box<Self> {
        let each = |paths: &[String]| {
            Vec::from_iter(paths.iter().flat_map(|path| [vec![path.clone()], spellings(path)].concat()))
        };
        let respelt = match &self.call.action {
            Action::Read { path } => Access::Read.to(each(std::slice::from_ref(path))),
            Action::Write { path } => Access::Write.to(each(std::slice::from_ref(path))),
            Action::Several { access: access @ (Access::Read | Access::Write), subjects } => access.to(each(subjects)),
            _ => None,
        };
        if let Some(action) = respelt {
            self.call.action = action;
        }
        self.folders = each(&self.folders);
        self.folders.dedup();
        self
    }
}

pub enum Reply {
    Allow,
    AllowAmended(Amended),
    /// With the reason, for the model.
    Refuse(String),
    /// The same, and the turn is to end where the agent can be told so.
    Halt(String),
    /// The turn is not to end, but go on with this instruction.
    GoOn(String),
    /// The agent's own checks apply.
    NoOpinion,
    /// Answers the agent's own prompt with yes.
    SkipPrompt,
    /// The same, for a call with these arguments.
    SkipPromptEdited(Arguments),
    /// And with no.
    RefusePrompt(String),
    /// A note for the model, in answer to the event that follows a call.
    Tell {
        event: String,
        note: String,
    },
}

pub const fn by_system(linux: &'static str, macos: &'static str, windows: &'static str) -> &'static str {
    match (cfg!(target_os = "macos"), cfg!(windows)) {
        (true, _) => macos,
        (_, true) => windows,
        _ => linux,
    }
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

/// An obstacle for each of these variables and options that the agent is started with.
fn started_with(switches: &[&str]) -> Vec<String> {
    let options = Options::assumed();
    let obstacle = |switch: &&str| match switch.starts_with('-') {
        true => options.has(switch).then(|| format!("it was started with {switch}")),
        false => is_on(switch).then(|| format!("{switch} is set")),
    };
    switches.iter().filter_map(obstacle).collect()
}

/// The texts in a list of an agent's settings.
fn texts(list: &Value) -> impl Iterator<Item = &str> {
    document::items(list).iter().filter_map(Value::as_str)
}

/// The entry that holds a call, for an agent that can be told to refuse if it fails or overruns.
fn blocking(mut group: Value) -> Value {
    group["hooks"][0]["onFailure"] = "block".into();
    group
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
