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
    touched: Option<SystemTime>,
    looked: Instant,
}

impl Contact {
    fn if_live(self) -> Option<Self> {
        let Self { file, touched, .. } = self;
        // A machine that has just woken still holds the lock, on a dead connection.
        let is_recent = |time: &SystemTime| is_younger(*time, SILENCE);
        let touched = touched.filter(is_recent).or_else(|| last_touched(file.metadata()).filter(is_recent));
        (touched.is_some() && files::is_locked(&file)).then(|| Self { file, touched, looked: Instant::now() })
    }
}

pub fn is_live(sandbox: &Sandbox) -> bool {
    let open =
        || Contact { file: File::open(sandbox.path(FILE)).ok()?, touched: None, looked: Instant::now() }.if_live();
    let mut kept = sandbox.contact.locked();
    *kept = kept.take().and_then(Contact::if_live).or_else(open);
    kept.is_some()
}

pub fn was_in_contact(sandbox: &Sandbox, within: Duration) -> bool {
    let was_just_live = sandbox.contact.locked().as_ref().is_some_and(|kept| kept.looked.elapsed() < MOMENT);
    was_just_live
        || last_touched(sandbox.path(FILE).metadata()).is_some_and(|time| is_younger(time, within))
        || is_live(sandbox)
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
