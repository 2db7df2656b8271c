//! This machine's disk, as a call would meet it.

mod git;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use countersign_core::files::{CannotSee, Files, Kind, is_remote};

use crate::files::true_name;

pub struct Disk;

impl Files for Disk {
    fn follow(&self, start: &Path, rest: &Path) -> Result<PathBuf, CannotSee> {
        Ok(physical_from(start.to_owned(), rest))
    }

    fn entries(&self, folder: &Path) -> Result<Box<dyn Iterator<Item = (OsString, Kind)>>, CannotSee> {
        let entries = match folder.read_dir() {
            // What is in it may still be opened by name.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(CannotSee),
            listing => listing.into_iter().flatten().flatten(),
        };
        Ok(Box::new(entries.map(|entry| (entry.file_name(), entry.file_type().map_or(Kind::Other, kind_of)))))
    }

    fn kind(&self, path: &Path) -> Option<Kind> {
        (!is_remote(path)).then(|| path.metadata().ok()).flatten().map(|found| kind_of(found.file_type()))
    }

    fn text(&self, file: &Path, limit: usize) -> Option<String> {
        // Opening a pipe would wait for its writer.
        (!is_remote(file))
            .then(|| file.metadata().ok())?
            .filter(|found| found.is_file() && found.len() <= limit as u64)?;
        Some(String::from_utf8_lossy(&std::fs::read(file).ok()?).into_owned())
    }

    fn ask_git(&self, folder: &Path, arguments: &[&str]) -> Result<Option<String>, CannotSee> {
        git::ask(folder, arguments)
    }
}

fn kind_of(found: std::fs::FileType) -> Kind {
    match () {
        () if found.is_file() => Kind::File,
        () if found.is_dir() => Kind::Folder,
        () => Kind::Other,
    }
}

/// The kernel gives up after this many links.
const MAX_LINKS: usize = 40;

/// `path`, which is absolute, with every link followed as the kernel would follow it. What does not exist yet is kept
/// as written, and a dangling link leads to its target, since a write would create that.
pub fn physical(path: &Path) -> PathBuf {
    physical_from(PathBuf::new(), path)
}

/// The same for a path that starts at `real`, which has no links in it.
fn physical_from(mut real: PathBuf, path: &Path) -> PathBuf {
    let steps =
        |path: &Path| path.components().rev().map(|step| step.as_os_str().to_owned()).collect::<Vec<OsString>>();
    let (mut pending, mut links) = (steps(path), 0);
    while let Some(step) = pending.pop() {
        if step == ".." {
            real.pop();
        } else if step != "." {
            real.push(step);
            if links < MAX_LINKS
                && !is_remote(&real)
                && let Ok(target) = real.read_link()
            {
                links += 1;
                real.pop();
                pending.extend(steps(&target));
            }
        }
    }
    true_name(real)
}
