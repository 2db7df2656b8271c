//! The answers given in one run, so that a restart neither asks again nor loses one that was on its way.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use countersign_core::id::Digest;
use countersign_gate::{Refusal, Sandbox};
use countersign_home::files::{self, Lock};
use serde::{Deserialize, Serialize};

const RUNS: &str = "posthog";

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub option: String,
    /// Why not, for the model.
    pub reason: Option<String>,
    pub is_delivered: bool,
}

pub struct Ledger {
    folder: PathBuf,
    _lock: File,
}

impl Ledger {
    pub fn open(sandbox: &Sandbox, run: &str) -> Result<Self, Refusal> {
        let folder = sandbox.path_in(RUNS, Digest::of(run))?;
        files::create_folder(&folder)?;
        let lock = files::try_lock(&folder.join("lock"), Lock::Exclusive, Duration::from_millis(200))?;
        let taken = || Refusal::Failed("another `countersign posthog` is attached to this run already".into());
        Ok(Self { _lock: lock.ok_or_else(taken)?, folder })
    }

    fn path(&self, request_id: &str) -> PathBuf {
        self.folder.join(format!("{}.json", Digest::of(request_id)))
    }

    pub fn get(&self, request_id: &str) -> Result<Option<Answer>, Refusal> {
        Ok(files::read_versioned(&self.path(request_id))?)
    }

    pub fn put(&self, request_id: &str, answer: &Answer) -> Result<(), Refusal> {
        Ok(files::replace(&self.path(request_id), &files::versioned(answer))?)
    }

    /// Once the run is over.
    pub fn discard(&self) {
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}
