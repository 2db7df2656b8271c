//! Keeps our entries in the person's settings whole.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use countersign_home::Home;

use super::Ungated;
use crate::install::{self, Gated, Installation, NOT_INSTALLED, Scope};
use crate::servers::Folders;

/// An editor may take a moment to save a file.
const SETTLE: Duration = Duration::from_millis(300);
/// With another program that keeps undoing our entries, the person has to choose.
const MOST_MENDS: usize = 5;
const MENDS_WITHIN: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct SettingsWatch(BTreeMap<PathBuf, Known>);

#[derive(Default)]
struct Known {
    /// What could not be mended.
    obstacles: Vec<String>,
    missing_events: Vec<&'static str>,
    mends: Vec<Instant>,
    is_renewed: bool,
}

impl SettingsWatch {
    pub fn look(&mut self, home: &Home, gated: &Gated) -> Option<Ungated> {
        let known = self.0.entry(gated.file.clone()).or_default();
        let words = gated.start.clone().assumed(|| known.look(home, gated))?;
        Some(Ungated { agent: gated.agent, words })
    }
}

impl Known {
    fn look(&mut self, home: &Home, gated: &Gated) -> Option<String> {
        let agent = gated.agent;
        // Without it the agent has been removed, and is not to be brought back.
        let settings =
            agent.settings_folder().is_dir().then(|| Installation::outside_projects(agent, home, Scope::Own))?.ok()?;
        let mend =
            || settings.mend().inspect_err(|_| tracing::warn!(agent = agent.name, "its hook could not be mended"));
        if gated.is_outdated && !std::mem::replace(&mut self.is_renewed, true) && settings.is_installed() {
            let _ = mend();
        }
        self.mends.retain(|at| at.elapsed() < MENDS_WITHIN);
        // The agent is gated without these, so nobody need be told.
        if settings.missing_events() != self.missing_events {
            std::thread::sleep(SETTLE);
            if !settings.missing_events().is_empty() && self.mends.len() < MOST_MENDS && mend().is_ok() {
                self.mends.push(Instant::now());
            }
            self.missing_events = settings.missing_events();
        }
        let folders = Folders::around(&dirs::home_dir()?);
        let obstacles = || install::obstacles(agent, Scope::Own, &folders);
        if obstacles() == self.obstacles {
            return None;
        }
        std::thread::sleep(SETTLE);
        self.obstacles = obstacles();
        let why = self.obstacles.first().filter(|_| settings.is_kept_up())?.clone();
        let was_ungated = install::gating(agent, None).gated_by.is_empty();
        if self.mends.len() < MOST_MENDS && mend().is_ok() {
            self.mends.push(Instant::now());
            self.obstacles = obstacles();
        }
        was_ungated.then(|| match self.obstacles.first() {
            Some(left) => format!("is not gated: {left}"),
            None => {
                let why = if why.starts_with(NOT_INSTALLED) {
                    "its hook was removed"
                } else {
                    why.split(';').next().unwrap_or(&why)
                };
                format!("was not gated, and is again from its next start: {why}")
            }
        })
    }
}
