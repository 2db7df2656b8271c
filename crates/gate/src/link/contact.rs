//! How a gate learns, from one file, whether the link is up and when it last heard from the relay.
//!
//! The link holds the file's lock while it is connected, and touches the file as frames arrive.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use countersign_home::FileError;
use countersign_home::files::{self, Lock};
use countersign_wire::protocol::SILENCE;

use crate::Sandbox;

const FILE: &str = "contact";

pub fn is_live(sandbox_folder: &Path) -> bool {
    // A machine that has just woken still holds the lock, on a dead connection.
    let is_recent = |file: &File| last_touched(file.metadata()).is_some_and(|time| is_younger(time, SILENCE));
    File::open(sandbox_folder.join(FILE)).is_ok_and(|file| is_recent(&file) && files::is_locked(&file))
}

pub fn was_in_contact(sandbox: &Sandbox, within: Duration) -> bool {
    last_touched(sandbox.path(FILE).metadata()).is_some_and(|time| is_younger(time, within))
        || is_live(sandbox.folder())
}

fn last_touched(file: io::Result<Metadata>) -> Option<SystemTime> {
    file.ok()?.modified().ok()
}

/// Not if the clock has gone back since.
fn is_younger(time: SystemTime, limit: Duration) -> bool {
    time.elapsed().is_ok_and(|age| age < limit)
}

/// The link's side: live for as long as this exists.
pub struct Live(File);

impl Live {
    pub fn begin(sandbox: &Sandbox) -> Result<Self, FileError> {
        let live = Self(files::lock(&sandbox.path(FILE), Lock::Exclusive)?);
        live.touch();
        Ok(live)
    }

    pub fn touch(&self) {
        let _ = self.0.set_modified(SystemTime::now());
    }

    /// Ends every `allow` at once, without the grace that a lost connection gets.
    pub fn forget(sandbox: &Sandbox) {
        let _ = files::remove(&sandbox.path(FILE));
    }
}
