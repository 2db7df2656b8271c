//! `countersign hook`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use countersign_agents::dialects::Agent;
use countersign_agents::install::Scope;
use countersign_fronts::hook;

use crate::values::{agent, by_name, wait};

#[derive(Args)]
pub struct Hook {
    /// The agent that runs the hook
    #[arg(value_parser = agent())]
    agent: &'static Agent,
    /// How long to wait for an answer [default: 30m, or just under the agent's limit]
    #[arg(long, value_name = "DURATION", value_parser = wait)]
    timeout: Option<Duration>,
    /// Whose settings name this hook
    #[arg(long, value_name = "own|managed|project", default_value = "own", value_parser = by_name::<Scope>)]
    scope: Scope,
}

impl Hook {
    pub fn run(self, home: Option<PathBuf>) -> ! {
        hook::run(hook::Run { agent: self.agent, scope: self.scope, wait: self.timeout, started: Instant::now() }, home)
    }
}
