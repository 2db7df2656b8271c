//! How a gate learns, from one file, whether the link is up and when it last heard from the relay.
//!
//! The link holds the file's lock while it is connected, and touches the file as frames arrive.

use std::fs::File;
use std::time::{Duration, SystemTime};

use countersign_home::FileError;
use countersign_home::files::{self, Lock};
use countersign_relay::protocol::SILENCE;

use crate::Sandbox;

const FILE: &str = "contact";

pub struct Contact {
    pub is_live: bool,
    /// `None` if there has been none, or the clock has gone back since.
    age: Option<Duration>,
}

impl Contact {
    pub fn of(sandbox: &Sandbox) -> Self {
        let file = File::open(sandbox.path(FILE)).ok();
        let age = file.as_ref().and_then(|file| file.metadata().ok()?.modified().ok()?.elapsed().ok());
        // A machine that has just woken still holds the lock, on a dead connection.
        let is_live = age.is_some_and(|age| age < SILENCE) && file.is_some_and(|file| files::is_locked(&file));
        Self { is_live, age }
    }

    pub fn is_within(&self, limit: Duration) -> bool {
        self.is_live || self.age.is_some_and(|age| age < limit)
    }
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
