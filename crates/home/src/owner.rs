//! Which kind of approver a home belongs to, and starting the desktop when a gate or a command needs it.

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::files::{self, FileError, Lock};
use crate::{Home, background, socket};

const APP_IDENTIFIER: &str = "app.countersign.desktop";
const START_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "owner", rename_all = "snake_case")]
pub enum Owner {
    Desktop { program: PathBuf },
    Console,
}

#[derive(Debug, thiserror::Error)]
pub enum NoApprover {
    #[error(
        "no approver has been set up for {home}; start `{desktop}`, or `{console}` in a terminal, \
         or set COUNTERSIGN_TOKEN to an invite from `countersign invite`"
    )]
    NeverStarted { home: String, desktop: String, console: String },
    #[error("the approver is not running; start it with `{0}`")]
    Stopped(String),
    #[error("the desktop app is not running and could not be started ({why}); start it with `{command}`")]
    WouldNotStart { why: String, command: String },
    #[error(transparent)]
    File(#[from] FileError),
}

impl Home {
    fn owner_file(&self) -> PathBuf {
        self.0.join("owner.json")
    }

    pub fn owner(&self) -> Result<Option<Owner>, FileError> {
        files::read_versioned(&self.owner_file())
    }

    pub fn set_owner(&self, owner: &Owner) -> Result<(), FileError> {
        files::replace(&self.owner_file(), &files::versioned(owner))
    }

    fn keyring_lock(&self) -> PathBuf {
        self.approver_folder().join("keyring.lock")
    }

    /// While this is held the keyring may be asking the person for a password, and gates wait for that.
    pub fn note_keyring_wait(&self) -> Result<File, FileError> {
        files::lock(&self.keyring_lock(), Lock::Exclusive)
    }

    fn waits_for_keyring(&self) -> bool {
        File::open(self.keyring_lock()).is_ok_and(|lock| files::is_locked(&lock))
    }

    pub fn approver_is_running(&self) -> bool {
        socket::connect(&self.control_socket()).is_ok()
    }

    /// Returns once the approver is running, having started it if it is the desktop.
    pub fn ensure_approver(&self) -> Result<(), NoApprover> {
        if self.approver_is_running() {
            return Ok(());
        }
        let (desktop, console) = (self.command("countersign-desktop"), self.command("countersign") + " console");
        match self.owner()? {
            None => Err(NoApprover::NeverStarted { home: self.0.display().to_string(), desktop, console }),
            Some(Owner::Console) => Err(NoApprover::Stopped(console)),
            Some(Owner::Desktop { program }) => {
                self.start_desktop(&program).map_err(|why| NoApprover::WouldNotStart { why, command: desktop })
            }
        }
    }

    fn start_desktop(&self, program: &Path) -> Result<(), String> {
        let has_display = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
        if cfg!(target_os = "linux") && !has_display {
            return Err("there is no display here".into());
        }
        let log = self.0.join("desktop.log");
        let errors = files::private().create(true).truncate(true).open(&log).map_err(|error| error.to_string())?;
        let args = ["--background".as_ref(), "--home".as_ref(), self.0.as_os_str()];
        // Only the system knows where such an app really is.
        let is_translocated = crate::program::is_translocated(program);
        let program = if is_translocated { Path::new("/usr/bin/open") } else { program };
        let by_identifier = ["-g", "-n", "-b", APP_IDENTIFIER, "--args"].map(OsStr::new);
        let args = Vec::from_iter(by_identifier.into_iter().filter(|_| is_translocated).chain(args));
        background::start_desktop(program, &args, errors).map_err(|error| format!("{}: {error}", program.display()))?;
        let mut started = Instant::now();
        while !self.approver_is_running() {
            let said = std::fs::read_to_string(&log).unwrap_or_default();
            if let Some(why) = background::why_desktop_ended(&said).filter(|_| !self.approver_is_running()) {
                return Err(why.to_owned());
            }
            // The app gives up on the keyring in its own time, and says why.
            if self.waits_for_keyring() {
                started = Instant::now();
            }
            if started.elapsed() > START_TIMEOUT {
                return Err("it did not come up in time".into());
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }
}
