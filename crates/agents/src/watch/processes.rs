//! Finds an agent that was started in a way, or in a folder, in which it runs no hook.

use std::collections::BTreeSet;
use std::time::Duration;

use countersign_core::text::is_among;
use countersign_core::time::Timestamp;
use countersign_home::processes::{Process, Processes};

use super::Ungated;
use crate::environment::Start;
use crate::install::{self, Gated};

/// With these as its first argument, an agent's program calls no tool.
const IDLE_COMMANDS: &str = "--version -v -V --help -h auth completion config doctor extensions help install login logout \
                             mcp plugin profile setup update upgrade version";
/// They take in a change to their settings as they run.
const RELOADING: [&str; 2] = ["claude", "cursor"];
/// A process's start is known to the second, by another clock.
const SLACK: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct ProcessWatch {
    table: Processes,
    /// A process is looked at twice, since at first it may be a shell that has yet to become the agent.
    seen_once: BTreeSet<u32>,
    settled: BTreeSet<u32>,
}

impl ProcessWatch {
    pub fn look(&mut self, gated: &[Gated]) -> Vec<Ungated> {
        if gated.is_empty() {
            return Vec::new();
        }
        let (ids, mut found) = (BTreeSet::from_iter(self.table.ids()), Vec::<Ungated>::new());
        self.settled.retain(|id| ids.contains(id));
        let new = &ids - &self.settled;
        self.settled.extend(&new & &self.seen_once);
        for id in &new {
            let Some(process) = self.table.get(*id).filter(is_of_this_person) else { continue };
            let Some(gated) = gated.iter().find(|gated| gated.agent.name == process.program()) else { continue };
            self.settled.insert(*id);
            // The outermost speaks for a launcher's children, and the ACP front is a gate too.
            let is_covered = |(steps, above): (usize, Process)| match above.program() {
                "countersign" => above.words.iter().any(|word| word == "acp"),
                program => steps == 0 && program == gated.agent.name,
            };
            if let Some(words) = why_ungated(gated, &process)
                && !self.table.ancestors(*id).enumerate().any(is_covered)
                && !found.iter().any(|known| known.words == words)
            {
                found.push(Ungated { agent: gated.agent, words });
            }
        }
        self.seen_once = new;
        found
    }
}

fn is_of_this_person(process: &Process) -> bool {
    let name = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
    process.variables.get(name).is_some_and(|folder| Some(folder) == std::env::var_os(name).as_ref())
}

fn why_ungated(gated: &Gated, process: &Process) -> Option<String> {
    let (agent, directory) = (gated.agent, process.directory.as_deref()?);
    let mut arguments = process.words.iter().skip_while(|word| !word.contains(agent.name)).skip(1);
    if arguments.next().is_some_and(|first| is_among(IDLE_COMMANDS, first)) {
        return None;
    }
    let is_older = gated.since.is_some_and(|since| Timestamp::from(process.started + SLACK) < since);
    let stale =
        (is_older && !RELOADING.contains(&agent.name)).then(|| "it was started before it was gated; restart it".into());
    let why =
        Start::of(process).assumed(|| install::gating(agent, Some(directory))).reasons.into_iter().next().or(stale)?;
    Some(format!("is running ungated in {}: {why}", directory.display()))
}
