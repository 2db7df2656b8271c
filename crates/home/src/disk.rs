//! This machine's disk, as a call would meet it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use countersign_core::files::{CannotSee, Files, is_remote};

use crate::files::true_name;

pub struct Disk;

impl Files for Disk {
    fn follow(&self, start: &Path, rest: &Path) -> Result<PathBuf, CannotSee> {
        Ok(physical_from(start.to_owned(), rest))
    }

    fn names_in(&self, folder: &Path) -> Result<Box<dyn Iterator<Item = OsString>>, CannotSee> {
        Ok(Box::new(folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name())))
    }

    fn exists(&self, path: &Path) -> Result<bool, CannotSee> {
        Ok(path.exists())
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
