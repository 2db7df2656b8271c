//! What a later request needs of an earlier one. No credential is kept: the caller sends those again.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use countersign_core::id::{Digest, Nonce};
use countersign_core::time::Timestamp;
use countersign_gate::{Refusal, Sandbox};
use countersign_home::files::{self, Lock};
use countersign_home::{FileError, Home};
use serde::{Deserialize, Serialize};

use super::Runner;
use super::calls::{Ending, Wanted};

const FOLDER: &str = "responses";
/// As long as OpenAI keeps a response, and so as long as one can be continued.
const LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
const BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);

/// What is known of a response or a conversation that a request continues.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub last_response: Option<String>,
    /// Only kept once the person has allowed something for it.
    pub session: Option<String>,
    pub pause: Option<Nonce>,
}

/// A turn that cannot go on without the caller.
#[derive(Serialize, Deserialize)]
pub struct Pause {
    pub runner: Runner,
    /// The key and name of the caller that was asked.
    pub caller: Option<(Digest, String)>,
    pub response: String,
    pub conversation: Option<String>,
    /// After this, the caller's yes is stale.
    pub expires: Timestamp,
    /// The answers, as JSON, to the calls that had ended already.
    pub owed: Vec<String>,
    pub held: Vec<Held>,
    /// The model has read the answers.
    pub is_resumed: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Held {
    pub wanted: Wanted,
    /// The digest of the server's address.
    pub server: Digest,
    /// The caller has an approval request for it. Otherwise it only waits for the caller's other answers.
    pub is_offered: bool,
    pub progress: Progress,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Waiting,
    /// On disk before the call runs, so that nothing can run it again.
    Started,
    Ended(Ending),
}

/// A pause that no other request or process can take up while this exists.
pub struct Claim {
    pub id: Nonce,
    pub pause: Pause,
    path: PathBuf,
    _lock: File,
}

pub enum Found {
    Claimed(Box<Claim>),
    Busy,
    Nothing,
}

#[derive(Clone)]
pub struct Store(PathBuf);

impl Store {
    pub fn of(sandbox: &Sandbox) -> Result<Self, Refusal> {
        let folder = sandbox.path(FOLDER);
        Ok(files::create_folder(&folder).map(|()| Self(folder))?)
    }

    /// A home that holds none of the person's logins.
    pub fn bare_home(&self) -> Result<Home, Refusal> {
        Ok(Home::locate(Some(self.0.clone()))?)
    }

    fn thread_path(&self, anchor: &str) -> PathBuf {
        self.0.join(format!("thread-{}.json", Digest::of(anchor)))
    }

    fn pause_path(&self, id: Nonce) -> PathBuf {
        self.0.join(format!("pause-{id}.json"))
    }

    pub fn thread(&self, anchor: &str) -> Result<Option<Thread>, FileError> {
        files::read_versioned(&self.thread_path(anchor))
    }

    pub fn keep_thread(&self, anchor: &str, thread: &Thread) -> Result<(), FileError> {
        match *thread == Thread::default() {
            true => files::remove(&self.thread_path(anchor)),
            false => files::replace(&self.thread_path(anchor), &files::versioned(thread)),
        }
    }

    fn follower_path(&self, reasoning: &str) -> PathBuf {
        self.0.join(format!("follower-{}", Digest::of(reasoning)))
    }

    /// The id of the item that followed a reasoning item, if the caller was not shown it.
    pub fn hidden_follower(&self, reasoning: &str) -> Option<String> {
        std::fs::read_to_string(self.follower_path(reasoning)).ok()
    }

    pub fn keep_hidden_follower(&self, reasoning: &str, follower: &str) -> Result<(), FileError> {
        files::replace(&self.follower_path(reasoning), follower.as_bytes())
    }

    pub fn keep_pause(&self, id: Nonce, pause: &Pause) -> Result<(), FileError> {
        files::replace(&self.pause_path(id), &files::versioned(pause))
    }

    pub fn claim(&self, id: Nonce) -> Result<Found, FileError> {
        let path = self.pause_path(id);
        if !path.exists() {
            return Ok(Found::Nothing);
        }
        let Some(lock) = files::try_lock(&path.with_extension("lock"), Lock::Exclusive, Duration::ZERO)? else {
            return Ok(Found::Busy);
        };
        let claimed = |pause| Found::Claimed(Box::new(Claim { id, pause, path: path.clone(), _lock: lock }));
        Ok(files::read_versioned(&path)?.map_or(Found::Nothing, claimed))
    }

    pub async fn keep_tidy(self) {
        loop {
            tokio::task::block_in_place(|| self.sweep());
            tokio::time::sleep(BETWEEN_SWEEPS).await;
        }
    }

    /// A lock goes only after its pause, or two requests could each hold one.
    fn sweep(&self) {
        for path in files::listing(&self.0) {
            let is_needed = path.extension().is_some_and(|end| end == "lock") && path.with_extension("json").exists();
            if files::age(&path).is_some_and(|age| age > LIFE) && !is_needed {
                let _ = files::remove(&path);
            }
        }
    }
}

impl Claim {
    pub fn save(&self) -> Result<(), FileError> {
        tokio::task::block_in_place(|| files::replace(&self.path, &files::versioned(&self.pause)))
    }
}
