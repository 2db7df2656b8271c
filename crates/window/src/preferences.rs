//! What the person has chosen for this computer alone. None of it can let a call through.

use std::path::PathBuf;
use std::sync::Mutex;

use countersign_core::message::DEFAULT_WAIT;
use countersign_core::time::Timestamp;
use countersign_home::locked::Locked;
use countersign_home::{FileError, Home, files};
use serde::{Deserialize, Serialize};

/// Its letter is no answer's key, and few layouts type anything with it and AltGr.
const DEFAULT_SHORTCUT: &str = "Ctrl+Alt+J";

#[derive(Serialize, Deserialize)]
#[serde(default)]
pub struct Preferences {
    /// The person has been through the first start.
    pub is_set_up: bool,
    pub sound: bool,
    /// The keys that the person chose, such as `Ctrl+Alt+K`.
    shortcut: Option<String>,
    /// They want none, not even the default.
    is_shortcut_removed: bool,
    /// How long the agents that the window gates wait for an answer.
    pub wait_seconds: u64,
    /// The missed requests that are forgotten by then have been on show in the inbox.
    pub missed_seen_until: Timestamp,
}

impl Default for Preferences {
    fn default() -> Self {
        Self {
            is_set_up: false,
            sound: true,
            shortcut: None,
            is_shortcut_removed: false,
            wait_seconds: DEFAULT_WAIT.as_secs(),
            missed_seen_until: Timestamp(0),
        }
    }
}

impl Preferences {
    fn path(home: &Home) -> PathBuf {
        home.path().join("preferences.json")
    }

    pub fn load(home: &Home) -> Result<Self, FileError> {
        Ok(files::read_versioned(&Self::path(home))?.unwrap_or_default())
    }

    /// The keys that bring the oldest request forward.
    pub fn shortcut(&self) -> Option<&str> {
        // On Wayland only the desktop can take keys.
        let has_default = !self.is_shortcut_removed && std::env::var_os("WAYLAND_DISPLAY").is_none();
        self.shortcut.as_deref().or(has_default.then_some(DEFAULT_SHORTCUT))
    }

    pub(crate) fn set_shortcut(&mut self, keys: Option<String>) {
        self.is_shortcut_removed = keys.is_none();
        self.shortcut = keys;
    }

    pub fn change(home: &Home, change: impl FnOnce(&mut Self)) -> Result<(), FileError> {
        // The tray and the window may each change theirs at once.
        static CHANGING: Mutex<()> = Mutex::new(());
        let _alone = CHANGING.locked();
        let mut preferences = Self::load(home)?;
        change(&mut preferences);
        files::replace(&Self::path(home), &files::versioned(&preferences))
    }
}
