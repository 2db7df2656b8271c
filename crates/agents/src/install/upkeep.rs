//! Writes an installation of the person's own again, as it was made: for a new project, or because it was damaged.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::time::Timestamp;
use countersign_home::program::{command_line_beside, whole};
use countersign_home::{Home, files};
use serde::{Deserialize, Serialize};

use super::routes::{Routes, Wrap};
use super::{InstallError, Installation, Scope, status, this_program};
use crate::dialects::{AGENTS, Agent};
use crate::environment::{self, Start};
use crate::servers::{self, Source};

/// It rises whenever a release needs other entries in the agents' settings.
const EDITION: u32 = 2;
pub(super) const FOLDER: &str = "installed";
pub(super) const EXTENSION: &str = "choices.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Choices {
    pub wait_seconds: u64,
    pub routes: Routes,
    agent: String,
    program: Option<PathBuf>,
    /// The variables that said where the agent's settings are.
    folders: BTreeMap<String, PathBuf>,
    since: Option<Timestamp>,
    edition: u32,
}

impl Choices {
    pub fn renewed(self, agent: &Agent, program: &Path, wait: Duration) -> Self {
        Self {
            wait_seconds: wait.as_secs(),
            agent: agent.name.into(),
            program: Some(program.to_owned()),
            folders: environment::folders(),
            since: self.since.or((self.wait_seconds == 0).then(countersign_home::now)),
            edition: EDITION,
            routes: self.routes,
        }
    }
}

/// An agent that the person has gated in a home.
pub struct Gated {
    pub agent: &'static Agent,
    /// Under which its settings are where they were.
    pub start: Start,
    pub file: PathBuf,
    pub since: Option<Timestamp>,
    /// Its entries are those of an earlier release.
    pub is_outdated: bool,
}

pub fn gated_in(home: &Home) -> Vec<Gated> {
    let kept = files::listing(&home.path().join(FOLDER))
        .into_iter()
        .filter(|path| path.to_string_lossy().ends_with(EXTENSION));
    let gated = |path: PathBuf| {
        let choices = files::read_versioned::<Choices>(&path).ok()??;
        // An earlier release kept neither the agent nor the variables.
        let folders = if choices.edition == 0 { environment::folders() } else { choices.folders };
        let start = Start::with_folders(&folders);
        let mut agents = AGENTS.iter().filter(|agent| choices.agent.is_empty() || agent.name == choices.agent);
        let (agent, file) = agents.find_map(|agent| {
            let installation =
                start.clone().assumed(|| Installation::outside_projects(agent, home, Scope::Own)).ok()?;
            (installation.choices_path() == path).then_some((agent, installation.path))
        })?;
        Some(Gated { agent, start, file, since: choices.since, is_outdated: choices.edition < EDITION })
    };
    kept.filter_map(gated).collect()
}

impl Installation<'_> {
    /// Does nothing unless it is installed, in this home, and `is_needed` says so of its routes.
    fn renew(&self, is_needed: impl FnOnce(&mut Routes) -> bool) -> Result<(), InstallError> {
        let read = files::read(&self.choices_path())?;
        let Some(mut choices) = self.choices().filter(|_| self.other_home().is_none()) else { return Ok(()) };
        if !is_needed(&mut choices.routes) {
            return Ok(());
        }
        let named = || status::program_in(self.agent, &self.path).map(whole).filter(|program| program.exists());
        let program = match choices.program.take().filter(|program| program.exists()).or_else(named) {
            Some(program) => program,
            None => command_line_beside(&this_program()?),
        };
        let mut plan = self.plan(&program, Duration::from_secs(choices.wait_seconds), Wrap::AsBefore, choices)?;
        // `uninstall` may have come between.
        plan.read.push((self.choices_path(), read));
        plan.carry_out()
    }

    pub fn mend(&self) -> Result<(), InstallError> {
        self.renew(|_| true)
    }
}

/// Routes this project's servers through the gate, if the agent is installed.
pub fn follow_project(agent: &'static Agent, home: &Home, directory: &Path) -> Result<(), InstallError> {
    let installation = Installation::new(agent, home, Scope::Own, directory, "/".as_ref())?;
    let follow = || {
        installation.renew(|routes| {
            routes.cover(agent, &installation.folders) && status::installed(agent, &installation.path).is_some()
        })
    };
    // Two agents that start together each find that the other has changed the files.
    follow().or_else(|_| follow())
}

/// Puts the gate before the person's own server `name`, or takes it away, in each gated agent that has it. Returns those.
pub fn choose_wrapping(home: &Home, name: &str, is_wrapped: bool) -> Result<Vec<&'static Agent>, InstallError> {
    let mut changed = Vec::new();
    for Gated { agent, start, .. } in gated_in(home) {
        start.assumed(|| {
            let installation = Installation::new(agent, home, Scope::Own, ".".as_ref(), "/".as_ref())?;
            let servers = servers::assemble(&installation.folders.directory, Some(agent), &[]).servers;
            if servers.iter().any(|found| found.server.name == name && found.source == Source::User) {
                changed.push(agent);
                installation.renew(|routes| {
                    routes.chosen.insert(name.into(), is_wrapped);
                    true
                })?;
            }
            Ok::<_, InstallError>(())
        })?;
    }
    Ok(changed)
}
