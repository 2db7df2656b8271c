//! Finds a conversation that called a tool, and of which no hook ever heard. It shows up whatever the cause was.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use countersign_core::id::Digest;
use countersign_core::time::Timestamp;
use countersign_home::{Home, files};

use super::Ungated;
use crate::dialects::Agent;
use crate::install::Gated;

/// An empty file for each conversation that a hook has heard of. Hooks write there only once an approver has made it.
const HEARD: &str = "heard";
/// Two more files there, whose times say since when that is so, and when transcripts were last looked at.
const SINCE: &str = "since";
const LOOKED: &str = "looked";
const DAY: Duration = Duration::from_secs(24 * 3600);
const KEEP_MARKS: Duration = DAY.saturating_mul(30);
/// A conversation's first call is well within this.
const READ_BYTES: u64 = 4 << 20;
/// From the start of an agent's process to that of its transcript.
pub const START_UP: Duration = Duration::from_secs(60);

/// Where an agent keeps a file for each conversation.
pub struct Transcripts {
    /// In its settings folder.
    pub folder: &'static str,
    /// How many folders lie between that and a file.
    pub depth: usize,
    /// What one holds once a tool has been called.
    pub call: &'static str,
    /// The conversation's id, from the file and its first lines.
    pub id: fn(&Path, &str) -> Option<String>,
}

impl Transcripts {
    /// The UUID that ends the file's name.
    pub fn id_in_name(file: &Path, _: &str) -> Option<String> {
        let name = file.file_stem()?.to_str()?;
        let id = name.get(name.len().checked_sub(36)?..)?;
        id.split('-').map(str::len).eq([8, 4, 4, 4, 12]).then(|| id.to_owned())
    }
}

fn mark(home: &Home, agent: &str, conversation: &str) -> PathBuf {
    home.path().join(HEARD).join(Digest::of_json(&(agent, conversation)).to_string())
}

pub fn note_heard(home: &Home, agent: &str, conversation: &str) {
    // It fails where no approver watches.
    let _ = files::private().create(true).open(mark(home, agent, conversation));
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|about| about.modified()).ok()
}

pub struct TranscriptWatch {
    home: Home,
    since: SystemTime,
    looked: SystemTime,
    is_first_look: bool,
    /// Those that no hook has heard of, and their size when they had no call in them.
    unheard: BTreeMap<PathBuf, u64>,
    told: Vec<PathBuf>,
}

impl TranscriptWatch {
    /// From where the approver's last run left off.
    pub fn resume(home: &Home) -> Self {
        let folder = home.path().join(HEARD);
        if let Err(error) = files::create_folder(&folder).and_then(|()| files::mark_once(&folder.join(SINCE))) {
            tracing::warn!("transcripts are not watched: {error}");
        }
        let is_old =
            |path: &PathBuf| !path.ends_with(SINCE) && files::age(path).is_some_and(|age| age > KEEP_MARKS + DAY);
        for old in files::listing(&folder).into_iter().filter(is_old) {
            let _ = files::remove(&old);
        }
        Self::from(home, modified(&folder.join(LOOKED)).unwrap_or(SystemTime::UNIX_EPOCH))
    }

    pub fn of_last_day(home: &Home) -> Self {
        Self::from(home, SystemTime::now() - DAY)
    }

    fn from(home: &Home, looked: SystemTime) -> Self {
        let since = modified(&home.path().join(HEARD).join(SINCE)).unwrap_or_else(SystemTime::now);
        let since = since.max(SystemTime::now() - KEEP_MARKS);
        Self { home: home.clone(), since, looked, is_first_look: true, unheard: BTreeMap::new(), told: Vec::new() }
    }

    pub fn remember(&self) {
        let file = files::private().create(true).open(self.home.path().join(HEARD).join(LOOKED));
        let _ = file.and_then(|file| file.set_modified(self.looked));
    }

    /// `is_told` says whether the person knows already of a conversation that began at some time.
    pub fn look(&mut self, gated: &[Gated], is_told: impl Fn(&Agent, SystemTime) -> bool) -> Vec<Ungated> {
        // A file's time comes from a coarser clock.
        let (started, mut found) = (SystemTime::now() - Duration::from_millis(50), Vec::new());
        for Gated { agent, start, since, .. } in gated {
            let Some(kept) = &agent.transcripts else { continue };
            let top = start.clone().assumed(|| agent.settings_folder()).join(kept.folder);
            let mut candidates = self.changed_below(&top, kept.depth);
            candidates.extend(self.unheard.keys().filter(|file| file.starts_with(&top)).cloned());
            for file in candidates {
                let Some((about, began)) = file.metadata().ok().and_then(|about| Some((about.clone(), began(&about)?)))
                else {
                    continue;
                };
                let is_watched = began > self.since && since.is_none_or(|since| Timestamp::from(began) > since);
                if is_watched && self.has_unheard_call(agent, kept, &file, about.len()) && !is_told(agent, began) {
                    found.push(Ungated {
                        agent,
                        words: format!(
                            "has called tools with no gate, in the conversation that is kept in {}",
                            file.display()
                        ),
                    });
                }
            }
        }
        (self.looked, self.is_first_look) = (started, false);
        found
    }

    /// A folder that has not changed holds no new file.
    fn changed_below(&self, folder: &Path, depth: usize) -> Vec<PathBuf> {
        let has_changed = |path: &Path| modified(path).is_some_and(|at| at >= self.looked);
        match depth {
            0 if !self.is_first_look && !has_changed(folder) => Vec::new(),
            0 => files::listing(folder)
                .into_iter()
                .filter(|file| file.extension().is_some_and(|end| end == "jsonl") && has_changed(file))
                .collect(),
            _ => files::listing(folder).iter().flat_map(|inner| self.changed_below(inner, depth - 1)).collect(),
        }
    }

    fn has_unheard_call(&mut self, agent: &Agent, kept: &Transcripts, file: &Path, size: u64) -> bool {
        if self.unheard.get(file) == Some(&size) || self.told.iter().any(|told| told == file) {
            return false;
        }
        self.unheard.remove(file);
        let mut bytes = Vec::new();
        let _ = File::open(file).and_then(|file| file.take(READ_BYTES).read_to_end(&mut bytes));
        let text = String::from_utf8_lossy(&bytes);
        let id = (kept.id)(file, &text);
        if id.as_ref().is_some_and(|id| mark(&self.home, agent.name, id).exists()) {
            return false;
        }
        if !text.contains(kept.call) {
            self.unheard.extend((size < READ_BYTES).then(|| (file.to_owned(), size)));
            return false;
        }
        self.told.push(file.to_owned());
        id.is_some()
    }
}

fn began(about: &Metadata) -> Option<SystemTime> {
    about.created().or_else(|_| about.modified()).ok()
}
