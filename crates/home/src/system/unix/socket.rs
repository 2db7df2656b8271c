//! Unix sockets that only their owner may open.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
pub use std::os::unix::net::UnixStream as Stream;
use std::path::Path;

pub use tokio::net::UnixStream as Peer;

/// The shortest limit on a socket's path among the supported systems.
const MAX_PATH_BYTES: usize = 103;

pub fn connect(path: &Path) -> io::Result<Stream> {
    by_short_path(path, |path| Stream::connect(path))
}

pub struct Listener(tokio::net::UnixListener);

/// Listens at `path`, in place of whatever a crashed process left. The caller must hold the lock that guards it.
pub fn listen(path: &Path) -> io::Result<Listener> {
    crate::files::optional(std::fs::remove_file(path))?;
    let listener = by_short_path(path, |path| UnixListener::bind(path))?;
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o600))?;
    listener.set_nonblocking(true)?;
    tokio::net::UnixListener::from_std(listener).map(Listener)
}

impl Listener {
    /// No peer is lost if this is cancelled.
    pub async fn accept(&mut self) -> io::Result<Peer> {
        Ok(self.0.accept().await?.0)
    }
}

fn by_short_path<T>(path: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let is_long = path.as_os_str().len() > MAX_PATH_BYTES;
    let Some((folder, name)) = path.parent().zip(path.file_name()).filter(|_| is_long) else { return open(path) };
    if cfg!(target_os = "linux") {
        let folder = File::open(folder)?;
        return open(&Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name));
    }
    // Not in $TMPDIR, which is long on macOS and may be a repository's choice.
    let holder = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir_in("/tmp")?;
    let link = holder.path().join("folder");
    std::os::unix::fs::symlink(folder, &link)?;
    open(&link.join(name))
}

/// Raises this process's limit on open files as far as it may. The usual 1,024 is less than one burst of requests.
pub fn allow_many_connections() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    /// macOS calls its limit infinite, and may refuse more than this.
    const OPEN_MAX: u64 = 10_240;
    let limit = getrlimit(Resource::Nofile);
    let raise = |current| setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    if raise(limit.maximum).is_err() && limit.current.is_some_and(|current| current < OPEN_MAX) {
        let _ = raise(Some(OPEN_MAX));
    }
}
