//! Processes that outlive the gate that starts them.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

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

/// Starts this program again, whole, with no input or output. Without `errors` it shares this one's standard error.
pub fn start_self(args: &[&OsStr], errors: Option<File>) -> io::Result<()> {
    let mut command = Command::new(crate::program::whole(crate::program::current()?));
    command.args(args).current_dir("/").stdin(Stdio::null()).stdout(Stdio::null());
    command.stderr(errors.map_or_else(Stdio::inherit, Stdio::from)).spawn().map(drop)
}

/// Whether no other process that was given `errors` is still starting. The new one inherits the lock with the file.
pub fn may_start_with(errors: &File) -> bool {
    !matches!(errors.try_lock(), Err(std::fs::TryLockError::WouldBlock))
}

/// Lets go of that lock.
pub fn has_started() {
    let _ = rustix::fs::flock(io::stderr(), rustix::fs::FlockOperation::Unlock);
}

pub(crate) fn start_desktop(program: &Path, args: &[&OsStr], errors: File) -> io::Result<()> {
    // The shell ends at once, so the app is no descendant of a hook, whose whole tree an agent may kill.
    Command::new("/bin/sh")
        .args(["-c", &format!(r#"("$0" "$@" || echo {FAILED} >&2) &"#)])
        .arg(program)
        .args(args)
        .env_clear()
        .envs(SESSION_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(errors)
        .process_group(0)
        .status()
        .map(drop)
}

/// `None` unless its standard error shows that the desktop has ended.
pub(crate) fn why_desktop_ended(errors: &str) -> Option<&str> {
    Some(errors.trim_end().strip_suffix(FAILED)?.lines().last().unwrap_or("it ended at once"))
}

/// Lets go of the terminal and of every descriptor that the starter left open, so that nothing waits on this process.
///
/// It must be the first thing that a background process does.
pub fn detach() {
    let _ = rustix::process::setsid();
    let Ok(entries) = std::fs::read_dir("/dev/fd") else { return };
    let open: Vec<i32> = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|fd| *fd > 2) {
        // SAFETY: an open descriptor without the close-on-exec flag was inherited, so nothing in this process owns it.
        #[allow(unsafe_code)]
        unsafe {
            if libc::fcntl(fd, libc::F_GETFD) == 0 {
                rustix::io::close(fd);
            }
        }
    }
}
