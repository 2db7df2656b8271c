//! Private folders, files that are replaced whole or not at all, and errors that name the file and the fix.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::system::files as system;
pub use crate::system::files::{
    Identity, Stamp, identity, is_administrators, make_public, make_runnable, private, stamp, sync_folder_of, true_name,
};

/// The version of every small JSON file in a home.
const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
#[error("cannot {doing} {}: {source}{}", path.display(), fix(source))]
pub struct FileError {
    doing: &'static str,
    path: PathBuf,
    source: io::Error,
}

impl FileError {
    /// Whether the file was read, and makes no sense.
    pub fn is_damage(&self) -> bool {
        self.source.kind() == ErrorKind::InvalidData
    }
}

fn fix(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "; the disk is full, so free some space and try again",
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => "; check who may use it",
        _ => "",
    }
}

pub trait FileContext<T> {
    fn doing(self, doing: &'static str, path: &Path) -> Result<T, FileError>;
}

impl<T> FileContext<T> for io::Result<T> {
    fn doing(self, doing: &'static str, path: &Path) -> Result<T, FileError> {
        self.map_err(|source| FileError { doing, path: path.to_owned(), source })
    }
}

/// Turns "no such file" into `None`.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub fn create_folder(path: &Path) -> Result<(), FileError> {
    system::create_folder(path).doing("create", path)
}

pub fn read(path: &Path) -> Result<Option<Vec<u8>>, FileError> {
    optional(fs::read(path)).doing("read", path)
}

/// Empty if the folder cannot be read.
pub fn listing(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| Some(entry.ok()?.path())).collect()
}

/// Since it was last written. `None` if it is gone, or the clock has gone back.
pub fn age(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}

pub fn remove(path: &Path) -> Result<(), FileError> {
    optional(fs::remove_file(path)).map(drop).doing("remove", path)
}

/// Replaces `path` durably. A reader or a crash sees the old content or the new, never a mixture.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    let write = || {
        system::put_in_place(staged(path, bytes)?, path)?;
        sync_folder_of(path)
    };
    write().doing("write", path)
}

/// Creates `path` durably, unless it exists. Of several processes, exactly one gets `true`.
pub fn create_once(path: &Path, bytes: &[u8]) -> Result<bool, FileError> {
    let write = || match staged(path, bytes)?.persist_noclobber(path) {
        Ok(_) => sync_folder_of(path).map(|()| true),
        Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(failed) => Err(failed.error),
    };
    write().doing("write", path)
}

/// The same for an empty file, which takes half as long.
pub fn mark_once(path: &Path) -> Result<bool, FileError> {
    let marked = match private().create_new(true).open(path) {
        Ok(_) => sync_folder_of(path).map(|()| true),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error),
    };
    marked.doing("write", path)
}

fn staged(path: &Path, bytes: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let mut file = system::stage(path)?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

pub fn versioned(content: &impl Serialize) -> Vec<u8> {
    (countersign_core::to_json(&Versioned { format: FORMAT, content }) + "\n").into_bytes()
}

/// Reads what [`versioned`] made.
pub fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, FileError> {
    #[derive(Deserialize)]
    struct Format {
        format: u32,
    }
    let Some(bytes) = read(path)? else { return Ok(None) };
    let content = match serde_json::from_slice::<Format>(&bytes) {
        Ok(Format { format }) if format > FORMAT => {
            Err(io::Error::other("a newer Countersign wrote it; upgrade this one"))
        }
        _ => serde_json::from_slice(&bytes).map_err(|error| {
            io::Error::new(ErrorKind::InvalidData, format!("it is damaged ({error}); put it back from a backup"))
        }),
    };
    content.map(Some).doing("read", path)
}

#[derive(Clone, Copy)]
pub enum Lock {
    Shared,
    Exclusive,
}

pub fn open_lock(path: &Path) -> Result<File, FileError> {
    private().create(true).open(path).doing("open", path)
}

/// Locks the file at `path` until the result is dropped or the process ends. `None` if `timeout` runs out.
pub fn try_lock(path: &Path, kind: Lock, timeout: Duration) -> Result<Option<File>, FileError> {
    let file = open_lock(path)?;
    Ok(try_hold(&file, kind, timeout).doing("lock", path)?.then_some(file))
}

/// Takes a lock that others only ever hold for a moment.
pub fn lock(path: &Path, kind: Lock) -> Result<File, FileError> {
    let file = open_lock(path)?;
    hold(&file, kind).doing("lock", path).map(|()| file)
}

/// The same for a file that is open.
pub fn hold(file: &File, kind: Lock) -> io::Result<()> {
    let stuck = || io::Error::other("another Countersign process holds it and does not let go; end that process");
    try_hold(file, kind, Duration::from_secs(3))?.then_some(()).ok_or_else(stuck)
}

fn try_hold(file: &File, kind: Lock, timeout: Duration) -> io::Result<bool> {
    let started = Instant::now();
    loop {
        let attempt = match kind {
            Lock::Shared => file.try_lock_shared(),
            Lock::Exclusive => file.try_lock(),
        };
        match attempt {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if started.elapsed() >= timeout => return Ok(false),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(500)),
        }
    }
}

/// Whether some process holds an exclusive lock on `file`.
pub fn is_locked(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

/// For errors from a library that does not say so itself.
pub fn is_disk_full(path: &Path) -> bool {
    system::free_bytes(path).is_some_and(|free| free < 64 << 10)
}
