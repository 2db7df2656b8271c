//! `countersign install` and `uninstall`.

use std::time::Duration;

use countersign_approver::control::Command;
use countersign_gate::agents::{AGENTS, Agent};
use countersign_gate::install::{InstallError, Installation};
use countersign_gate::{DEFAULT_WAIT, TOKEN_VARIABLE};
use countersign_home::Home;

use crate::failure::Failure;
use crate::{changes, output};

impl From<InstallError> for Failure {
    fn from(error: InstallError) -> Self {
        Failure::failed(error)
    }
}

fn named_or_all(agents: &[&'static Agent]) -> Vec<&'static Agent> {
    if agents.is_empty() { AGENTS.iter().collect() } else { agents.to_vec() }
}

pub fn install(home: &Home, agents: &[&'static Agent], wait: Option<Duration>) -> Result<(), Failure> {
    for agent in named_or_all(agents) {
        let installation = Installation::new(agent, home)?;
        let changed = installation.install(wait.unwrap_or(DEFAULT_WAIT).max(Duration::from_secs(1)))?;
        let state = if changed { "is now gated, from its next start" } else { "was already gated" };
        output::line(format!("{} {state}: {}", agent.title, installation.path.display()))?;
    }
    if home.pinned().map_err(Failure::failed)?.is_none() {
        output::remark(format!(
            "Nobody can answer yet, so every call will be refused. Start `{}` or `{} console`, or set {TOKEN_VARIABLE}.",
            home.command("countersign-desktop"),
            home.command("countersign"),
        ));
    }
    Ok(())
}

pub fn uninstall(home: &Home, agents: &[&'static Agent]) -> Result<(), Failure> {
    let mut gated = Vec::new();
    for agent in named_or_all(agents) {
        let installation = Installation::new(agent, home)?;
        match installation.is_installed()? {
            true => gated.push((agent.title, installation)),
            false => output::line(format!("{} was not gated.", agent.title))?,
        }
    }
    // With no approver to ask, it just works: nobody is locked out.
    if !gated.is_empty() && home.approver_is_running() {
        changes::send(
            home,
            &Command::Uninstall { agents: gated.iter().map(|(title, _)| title.to_string()).collect() },
        )?;
    }
    for (title, installation) in gated {
        installation.uninstall()?;
        output::line(format!("{title} is no longer gated: {}", installation.path.display()))?;
    }
    Ok(())
}
