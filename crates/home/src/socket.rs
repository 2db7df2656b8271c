//! Sockets between processes of one user on one machine. Each carries one JSON value a line.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use serde::Serialize;

/// The shortest limit on a socket's path among the supported systems.
const MAX_PATH_BYTES: usize = 103;

pub fn connect(path: &Path) -> io::Result<UnixStream> {
    by_short_path(path, |path| UnixStream::connect(path))
}

/// Listens at `path`, in place of whatever a crashed process left. The caller must hold the lock that guards it.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    crate::files::optional(std::fs::remove_file(path))?;
    let listener = by_short_path(path, |path| UnixListener::bind(path))?;
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o600))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

pub fn line(message: &impl Serialize) -> Vec<u8> {
    (countersign_core::to_json(message) + "\n").into_bytes()
}

fn by_short_path<T>(path: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if cfg!(target_os = "linux") && path.as_os_str().len() > MAX_PATH_BYTES => {
            let folder = File::open(folder)?;
            open(&Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))
        }
        _ => open(path),
    }
}

/// Raises this process's limit on open files as far as it may. The usual 1,024 is less than one burst of requests.
pub fn allow_many_connections() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// Lets go of the terminal and of every descriptor that the starter left open, so that nothing waits on this process.
///
/// It must be the first thing that a background process does.
pub fn detach() {
    let _ = rustix::process::setsid();
    let Ok(entries) = std::fs::read_dir("/dev/fd") else { return };
    let open: Vec<i32> = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|fd| *fd > 2 && std::fs::symlink_metadata(format!("/dev/fd/{fd}")).is_ok()) {
        // SAFETY: the descriptor is open, and this early no Rust value owns any above the standard three.
        #[allow(unsafe_code)]
        unsafe {
            rustix::io::close(fd);
        }
    }
}
