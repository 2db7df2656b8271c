//! Follows a shell that keeps its folder from one call to the next, for an agent that does not tell its hook.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use countersign_agents::dialects::SeenCall;
use countersign_core::call::{Action, Origin};
use countersign_core::files::{native, path_text};
use countersign_core::id::Digest;
use countersign_core::part::Part;
use countersign_core::text::is_among;
use countersign_gate::{Refusal, Sandbox};
use countersign_home::disk::{Disk, physical};
use countersign_home::{files, processes};
use serde::{Deserialize, Serialize};

use super::question::{directories, needs_no_start};

const FOLDER: &str = "shells";
const KEEP: Duration = Duration::from_secs(30 * 24 * 3600);
const MOST_FOLDERS: usize = 8;

/// `None` if it may be anywhere.
type Folders = Option<Vec<PathBuf>>;

#[derive(Serialize, Deserialize)]
struct Whereabouts {
    now: Folders,
    /// The last command, and where the shell is if that succeeds.
    after_success: Option<(Digest, Folders)>,
}

pub struct LastingShell<'a> {
    sandbox: &'a Sandbox,
    origin: &'a Origin,
    /// In a folder for the agent's process, since a conversation that is resumed has a new shell.
    file: PathBuf,
}

impl<'a> LastingShell<'a> {
    pub fn of(sandbox: &'a Sandbox, origin: &'a Origin) -> Self {
        let agent = processes::starter().map(|agent| (agent.id, agent.started));
        let file = sandbox.path(&format!("{FOLDER}/{}/{}", Digest::of_json(&agent), Digest::of_json(&origin.session)));
        Self { sandbox, origin, file }
    }

    /// A conversation's id changes when it is compressed, so one that is not known goes on from the latest.
    fn whereabouts(&self) -> Whereabouts {
        let latest = || {
            let written =
                |file: &PathBuf| file.metadata().and_then(|about| about.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
            files::listing(self.file.parent()?).into_iter().max_by_key(written)
        };
        let file = Some(self.file.clone()).filter(|file| file.exists()).or_else(latest);
        match file.map(|file| files::read_versioned(&file)).transpose() {
            Ok(kept) => kept.flatten().unwrap_or(Whereabouts { now: Some(vec![self.start()]), after_success: None }),
            Err(_) => Whereabouts { now: None, after_success: None },
        }
    }

    fn start(&self) -> PathBuf {
        native(&self.origin.directory).to_owned()
    }

    pub fn folders(&self) -> Folders {
        self.whereabouts().now
    }

    /// Before a command runs. It may yet fail, or not be run at all. `parts` are its own, if they are known.
    pub fn note_command(&self, seen: &SeenCall, parts: Option<&[Part]>) -> Result<(), Refusal> {
        let Action::Shell { command, .. } = &seen.call.action else { return Ok(()) };
        let Whereabouts { now: before, after_success: awaited } = self.whereabouts();
        let starts = before.clone().or_else(|| needs_no_start(seen).then(|| vec![self.start()]));
        let guard = countersign_agents::guard(self.sandbox.home());
        let after = |has_succeeded| {
            let from = |directory: PathBuf| {
                if parts.is_some_and(|parts| !parts.iter().any(countersign_shell::may_change_folder)) {
                    return Some(vec![directory]);
                }
                let origin = Origin { directory: path_text(&directory), ..self.origin.clone() };
                countersign_shell::folders_after(command, has_succeeded, &origin, &Disk, &guard)
            };
            joined(directories(starts.as_ref()?, seen, self.origin).into_iter().map(from))
        };
        // The agent learns the folder only from a shell that goes on to its end.
        let may_leave =
            command.split(|c: char| !c.is_alphanumeric()).any(|word| is_among("exit exec kill logout", word));
        let now = joined([after(false), before.clone()].into_iter());
        let stays = now == before && before.as_ref().is_some_and(|folders| folders.len() == 1);
        let after_success = (!may_leave).then(|| (Digest::of(command), if stays { now.clone() } else { after(true) }));
        if now == before && after_success.as_ref().is_none_or(|(_, folders)| *folders == before) && awaited.is_none() {
            return Ok(());
        }
        self.keep(&Whereabouts { now, after_success })
    }

    pub fn note_success(&self, seen: &SeenCall) -> Result<(), Refusal> {
        match self.whereabouts().after_success {
            Some((command, now)) if command == Digest::of(seen.call.action.subject()) => {
                self.keep(&Whereabouts { now, after_success: None })
            }
            _ => Ok(()),
        }
    }

    fn keep(&self, whereabouts: &Whereabouts) -> Result<(), Refusal> {
        if !self.file.exists() {
            let is_old =
                |folder: &PathBuf| files::age(folder).is_some_and(|age| age > KEEP) && !self.file.starts_with(folder);
            for old in files::listing(&self.sandbox.path(FOLDER)).into_iter().filter(is_old) {
                let _ = std::fs::remove_dir_all(old);
            }
            files::create_folder(self.file.parent().unwrap_or(&self.file))?;
        }
        Ok(files::replace(&self.file, &files::versioned(whereabouts))?)
    }
}

fn joined(lists: impl Iterator<Item = Folders>) -> Folders {
    let mut all = Vec::new();
    for folder in lists.collect::<Option<Vec<_>>>()?.concat().iter().map(|folder| physical(folder)) {
        all.extend((!all.contains(&folder)).then_some(folder));
    }
    (all.len() <= MOST_FOLDERS).then_some(all)
}
