//! Notices an agent that is or has been running with no gate: from its settings, its processes and its transcripts.

mod processes;
mod settings;
mod transcripts;

use std::collections::BTreeMap;
use std::time::SystemTime;

use countersign_core::alert::{Alert, AlertKind};
use countersign_home::Home;

use self::processes::ProcessWatch;
use self::settings::SettingsWatch;
use self::transcripts::TranscriptWatch;
pub use self::transcripts::{Transcripts, note_heard};
use crate::dialects::{AGENTS, Agent};
use crate::environment::{self, Start};
use crate::install::{self, Gated, Installation, Scope};

/// They take the most reading, and tell only of what is past.
const TRANSCRIPTS_EVERY: u64 = 3;

pub struct Ungated {
    pub agent: &'static Agent,
    /// It follows the agent's name.
    pub words: String,
}

pub struct Watch {
    home: Home,
    settings: SettingsWatch,
    processes: ProcessWatch,
    transcripts: TranscriptWatch,
    /// When each agent was last seen running ungated, so that its transcript is not reported too.
    seen_running: BTreeMap<&'static str, SystemTime>,
    looks: u64,
}

impl Watch {
    pub fn new(home: &Home) -> Self {
        Self {
            home: home.clone(),
            settings: SettingsWatch::default(),
            processes: ProcessWatch::default(),
            transcripts: TranscriptWatch::resume(home),
            seen_running: BTreeMap::new(),
            looks: 0,
        }
    }

    /// Mends what it can, and returns what is new since the last look.
    pub fn look(&mut self) -> Vec<Alert> {
        let own = install::gated_in(&self.home);
        let mut found: Vec<_> = own.iter().filter_map(|gated| self.settings.look(&self.home, gated)).collect();
        let all = with_managed(own, &self.home);
        let running = self.processes.look(&all);
        self.seen_running.extend(running.iter().map(|ungated| (ungated.agent.name, SystemTime::now())));
        found.extend(running);
        if self.looks.is_multiple_of(TRANSCRIPTS_EVERY) && !all.is_empty() {
            let is_told = |agent: &Agent, began| {
                self.seen_running.get(agent.name).is_some_and(|seen| *seen + transcripts::START_UP >= began)
            };
            found.extend(self.transcripts.look(&all, is_told));
            self.transcripts.remember();
        }
        self.looks += 1;
        let alert =
            |Ungated { agent, words }| Alert::new(AlertKind::Ungated, agent.name, &format!("{} {words}", agent.title));
        found.into_iter().map(alert).collect()
    }
}

/// Those that are running ungated now.
pub fn running(home: &Home) -> Vec<Ungated> {
    ProcessWatch::default().look(&with_managed(install::gated_in(home), home))
}

/// Those that have run ungated in the last day.
pub fn lately(home: &Home) -> Vec<Ungated> {
    TranscriptWatch::of_last_day(home).look(&with_managed(install::gated_in(home), home), |_, _| false)
}

/// Adds the agents that only the administrator's hook gates in this home.
fn with_managed(mut gated: Vec<Gated>, home: &Home) -> Vec<Gated> {
    for agent in AGENTS {
        let has_folder = agent
            .hooks
            .managed_file
            .is_some_and(|file| std::path::Path::new(file).parent().is_some_and(|folder| folder.exists()));
        if has_folder
            && !gated.iter().any(|own| own.agent.name == agent.name)
            && let Ok(managed) = Installation::outside_projects(agent, home, Scope::Managed)
            && managed.is_meant_to_serve()
        {
            let since = managed.path.metadata().and_then(|about| about.modified()).ok().map(Into::into);
            gated.push(Gated {
                agent,
                start: Start::with_folders(&environment::folders()),
                file: managed.path,
                since,
                is_outdated: false,
            });
        }
    }
    gated
}
