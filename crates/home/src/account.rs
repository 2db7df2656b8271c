//! The machine's accounts, as the system knows them. A repository can set an agent's environment, so that is not asked.

use std::path::PathBuf;

use crate::Home;

/// A user id, or on Windows the folder of a profile.
#[derive(Clone, Debug, PartialEq)]
pub struct Account(pub String);

impl Account {
    /// The person who runs this program, also if they do so through `sudo`.
    pub fn of_person() -> Self {
        match (Self::current(), std::env::var("SUDO_UID")) {
            (root, Ok(id)) if root.0 == "0" => Self(id),
            (current, _) => current,
        }
    }

    pub fn default_home(&self) -> Option<Home> {
        let data = match (cfg!(windows), cfg!(target_os = "macos")) {
            (true, _) => "AppData/Local",
            (_, true) => "Library/Application Support",
            _ => ".local/share",
        };
        Some(Home(self.user_folder()?.join(data).join("countersign")))
    }
}

#[cfg(unix)]
impl Account {
    pub fn current() -> Self {
        Self(uzers::get_current_uid().to_string())
    }

    pub fn user_folder(&self) -> Option<PathBuf> {
        use uzers::os::unix::UserExt;
        uzers::get_user_by_uid(self.0.parse().ok()?).map(|user| user.home_dir().to_owned())
    }
}

#[cfg(windows)]
impl Account {
    pub fn current() -> Self {
        Self(dirs::home_dir().unwrap_or_default().to_string_lossy().into_owned())
    }

    pub fn user_folder(&self) -> Option<PathBuf> {
        Some(PathBuf::from(&self.0))
    }
}
