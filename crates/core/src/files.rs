//! Facts about files, which the caller looks up, and what can be told of a path without looking.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf, Prefix};

use crate::spelling::Spelling;

/// The files are on another machine, or closed to this process.
#[derive(Clone, Copy, Debug)]
pub struct CannotSee;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Other,
}

/// The disk on which a call would run.
pub trait Files {
    /// Where `rest` leads from `start`, which has no links in it. What does not exist yet is kept as written.
    fn follow(&self, start: &Path, rest: &Path) -> Result<PathBuf, CannotSee>;

    /// Each name in a folder, with links not followed. Empty if there is no such folder.
    fn entries(&self, folder: &Path) -> Result<Box<dyn Iterator<Item = (OsString, Kind)>>, CannotSee>;

    /// With links followed. `None` if nothing is known to be there.
    fn kind(&self, path: &Path) -> Option<Kind>;

    /// `None` unless it is a plain file of at most `limit` bytes.
    fn text(&self, file: &Path, limit: usize) -> Option<String>;

    /// What git prints in `folder`, for `arguments` that only look. `None` if git refuses them.
    fn ask_git(&self, folder: &Path, arguments: &[&str]) -> Result<Option<String>, CannotSee>;

    /// `path`, which is absolute, with every link followed.
    fn real_path(&self, path: &Path) -> Result<PathBuf, CannotSee> {
        self.follow(Path::new(""), path)
    }
}

/// The disk of another machine.
pub struct Unseen;

impl Files for Unseen {
    fn follow(&self, _: &Path, _: &Path) -> Result<PathBuf, CannotSee> {
        Err(CannotSee)
    }

    fn entries(&self, _: &Path) -> Result<Box<dyn Iterator<Item = (OsString, Kind)>>, CannotSee> {
        Err(CannotSee)
    }

    fn kind(&self, _: &Path) -> Option<Kind> {
        None
    }

    fn text(&self, _: &Path, _: usize) -> Option<String> {
        None
    }

    fn ask_git(&self, _: &Path, _: &[&str]) -> Result<Option<String>, CannotSee> {
        Err(CannotSee)
    }
}

/// The form in which rules see a path.
pub fn path_text(path: &Path) -> String {
    Spelling::NATIVE.portable(&path.to_string_lossy())
}

/// The way back from [`path_text`]. Any other path stays as it is.
pub fn native(path: &str) -> &Path {
    Path::new(Spelling::NATIVE.native(path))
}

/// `path` with `.` and `..` applied as text, as many programs do before they open it.
pub fn lexical(path: &Path) -> PathBuf {
    let mut out = PathBuf::new();
    for step in path.components() {
        match step {
            Component::ParentDir => drop(out.pop()),
            Component::CurDir => {}
            other => out.push(other),
        }
    }
    out
}

/// Whether even to look at `path` may reach another machine, and sign in to it, or reach a device. Only on Windows.
pub fn is_remote(path: &Path) -> bool {
    match path.components().next() {
        Some(Component::Prefix(start)) => !matches!(start.kind(), Prefix::Disk(_) | Prefix::VerbatimDisk(_)),
        Some(Component::RootDir) => path.starts_with(r"\??"),
        _ => false,
    }
}
