//! The agents that Countersign hooks. A new one is one file here, and one line in [`AGENTS`].

mod claude;

use std::path::PathBuf;
use std::time::Duration;

use countersign_core::call::Call;

use crate::install::{Hook, SettingsError};
use crate::{Asker, Refusal};

pub static AGENTS: &[Agent] = &[claude::AGENT];

type Edit = fn(&[u8], Option<&Hook>) -> Result<Vec<u8>, SettingsError>;

pub struct Agent {
    /// Its name on the command line.
    pub name: &'static str,
    pub title: &'static str,
    pub(crate) parse: fn(&str) -> Result<HookEvent, Refusal>,
    pub(crate) render: fn(&Reply) -> String,
    /// The shortest time limit that its settings put on our hook, if they name the hook.
    pub(crate) installed_limit: fn() -> Option<Duration>,
    /// How long it lets a hook run when nothing says otherwise.
    pub(crate) default_limit: Duration,
    /// The person's own settings file.
    pub(crate) settings: fn() -> Option<PathBuf>,
    /// Globs, in lower case, for every file and folder in which its hooks can be changed or switched off.
    pub(crate) hook_files: &'static [&'static str],
    /// Rewrites the bytes of that file to have exactly this hook, or none.
    pub(crate) edit: Edit,
    pub(crate) servers: crate::servers::Format,
}

impl Agent {
    pub fn named(name: &str) -> Option<&'static Agent> {
        AGENTS.iter().find(|agent| agent.name == name)
    }
}

pub(crate) enum HookEvent {
    Call(Asker, Call),
    /// The agent is about to show its own prompt, for a call that has already passed the gate.
    AgentWouldAsk(Asker, Call),
    SessionStart,
    SessionEnd {
        agent: &'static str,
        session: String,
    },
    Other,
}

pub(crate) enum Reply {
    Allow,
    Refuse(Refusal),
    /// The agent's own checks apply.
    NoOpinion,
    /// Answers the agent's own prompt with yes.
    SkipPrompt,
}
