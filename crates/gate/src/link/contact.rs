//! How a gate learns, from one file, whether the link is up and when it last heard from the relay.
//!
//! The link holds the file's lock while it is connected, and touches the file as frames arrive.

use std::fs::{File, Metadata};
use std::io;
use std::time::{Duration, Instant, SystemTime};

use countersign_home::FileError;
use countersign_home::files::{self, Lock};
use countersign_relay::protocol::SILENCE;

use crate::Sandbox;
use crate::locked::Locked;
use crate::sandbox::MOMENT;

const FILE: &str = "contact";

/// The gate's side: the file, kept open for as long as it is found live.
pub struct Contact {
    file: File,
    found_live: Instant,
}

pub fn is_live(sandbox: &Sandbox) -> bool {
    // A machine that has just woken still holds the lock, on a dead connection.
    let is_live = |file: &File| is_younger(file.metadata(), SILENCE) && files::is_locked(file);
    let mut kept = sandbox.contact.locked();
    let file = kept.take().map(|kept| kept.file).filter(is_live);
    let file = file.or_else(|| File::open(sandbox.path(FILE)).ok().filter(is_live));
    *kept = file.map(|file| Contact { file, found_live: Instant::now() });
    kept.is_some()
}

pub fn was_in_contact(sandbox: &Sandbox, within: Duration) -> bool {
    let was_just_live = sandbox.contact.locked().as_ref().is_some_and(|kept| kept.found_live.elapsed() < MOMENT);
    was_just_live || is_younger(sandbox.path(FILE).metadata(), within) || is_live(sandbox)
}

/// Not if the clock has gone back since.
fn is_younger(file: io::Result<Metadata>, limit: Duration) -> bool {
    file.ok().and_then(|file| file.modified().ok()?.elapsed().ok()).is_some_and(|age| age < limit)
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
