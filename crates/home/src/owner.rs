//! Which kind of approver a home belongs to, and starting the desktop when a gate or a command needs it.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::files::{self, FileError};
use crate::{Home, socket};

const START_PATIENCE: Duration = Duration::from_secs(10);

/// The last line of the log of a desktop that ended badly.
const FAILED: &str = "FAILED";

/// All that a started desktop inherits. The rest of the environment may be a repository's.
const SESSION_VARIABLES: [&str; 14] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "GDK_BACKEND",
    "GDK_SCALE",
    "HOME",
    "LANG",
    "LC_ALL",
    "TZ",
    "USER",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_CURRENT_DESKTOP",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_TYPE",
];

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
        // The shell ends at once, so the app is no descendant of a hook, whose whole tree an agent may kill.
        Command::new("/bin/sh")
            .args(["-c", &format!(r#"("$0" "$@" || echo {FAILED} >&2) &"#)])
            .arg(program)
            .args(["--background", "--home"])
            .arg(&self.0)
            .env_clear()
            .envs(SESSION_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(errors)
            .process_group(0)
            .status()
            .map_err(|error| format!("{}: {error}", program.display()))?;
        let started = Instant::now();
        while !self.approver_is_running() {
            let said = std::fs::read_to_string(&log).unwrap_or_default();
            if let Some(why) = said.trim_end().strip_suffix(FAILED) {
                return Err(why.lines().last().unwrap_or("it ended at once").to_owned());
            }
            if started.elapsed() > START_PATIENCE {
                return Err("it did not come up in time".into());
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }
}
