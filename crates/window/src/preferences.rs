//! What the person has chosen for this computer alone. None of it can let a call through.

use std::path::PathBuf;

use countersign_core::message::DEFAULT_WAIT;
use countersign_home::{FileError, Home, files};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(default)]
pub struct Preferences {
    /// The person has been through the first start.
    pub is_set_up: bool,
    pub sound: bool,
    /// The keys that bring the oldest request forward, such as `Ctrl+Alt+A`.
    pub shortcut: Option<String>,
    /// How long the agents that the window gates wait for an answer.
    pub wait_seconds: u64,
}

impl Default for Preferences {
    fn default() -> Self {
        Self { is_set_up: false, sound: true, shortcut: None, wait_seconds: DEFAULT_WAIT.as_secs() }
    }
}

impl Preferences {
    fn path(home: &Home) -> PathBuf {
        home.path().join("preferences.json")
    }

    pub fn load(home: &Home) -> Result<Self, FileError> {
        Ok(files::read_versioned(&Self::path(home))?.unwrap_or_default())
    }

    pub(crate) fn change(home: &Home, change: impl FnOnce(&mut Self)) -> Result<(), FileError> {
        let mut preferences = Self::load(home)?;
        change(&mut preferences);
        files::replace(&Self::path(home), &files::versioned(&preferences))
    }
}
