//! How long a hook may take.

use std::path::PathBuf;
use std::time::Duration;

use countersign_agents::document;
use countersign_agents::install::{MARGIN, Scope, our_hooks_for};
use countersign_core::message::DEFAULT_WAIT;

use super::{PROMPT_EVENT, Run};

pub struct Limits {
    /// How long a request stays open.
    pub life: Duration,
    /// How long this run waits for the answer.
    pub wait: Duration,
    /// For the process as a whole, whatever it is stuck on.
    pub last_moment: Duration,
}

impl Run {
    pub(super) fn limits(&self) -> Limits {
        let (hooks, wanted) = (&self.agent.hooks, self.wait.unwrap_or(DEFAULT_WAIT));
        let limit = self.installed_limit().or(self.wait.map(|wait| wait + MARGIN)).unwrap_or(hooks.default_limit);
        let limit = hooks.ceiling.map_or(limit, |ceiling| limit.min(ceiling));
        let margin = (limit / 5).min(Duration::from_secs(5));
        let wait = wanted.min(limit - margin);
        // Where no setting can make the agent wait, the request outlasts the hook.
        let life = if hooks.ceiling.is_some() { wanted } else { wait };
        Limits { life, wait, last_moment: (limit - margin / 2).min(wait + Duration::from_secs(5)) }
    }

    /// The shortest that the agent's settings put on our hook, if they name it.
    fn installed_limit(&self) -> Option<Duration> {
        let (agent, project) = (self.agent, PathBuf::from(std::env::var_os("CLAUDE_PROJECT_DIR").unwrap_or_default()));
        let limit = |entry| (agent.hooks.timeout)(entry).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let files = Scope::ALL.into_iter().flat_map(|scope| agent.hook_files(scope, &project));
        let contents: Vec<_> = files.map(|file| document::peek(&file)).collect();
        let events = || [agent.hooks.event].into_iter().chain(PROMPT_EVENT.get().map(String::as_str));
        let entries =
            contents.iter().flat_map(|content| events().flat_map(|event| our_hooks_for(event, content, agent)));
        entries.map(|entry| limit(entry).unwrap_or(agent.hooks.default_limit)).min()
    }
}
