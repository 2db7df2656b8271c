//! Finds the file that a path really names.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use countersign_core::spelling::Spelling;
use countersign_home::files::{is_remote, true_name};

/// The form in which rules see a path.
pub fn text(path: &Path) -> String {
    Spelling::NATIVE.portable(&path.to_string_lossy())
}

/// The way back from [`text`]. Any other path stays as it is.
pub fn native(path: &str) -> &Path {
    Path::new(Spelling::NATIVE.native(path))
}

/// The kernel gives up after this many links.
const MAX_LINKS: usize = 40;

/// `path`, which is absolute, with every link followed as the kernel would follow it. What does not exist yet is kept
/// as written, and a dangling link leads to its target, since a write would create that.
pub fn physical(path: &Path) -> PathBuf {
    physical_from(PathBuf::new(), path)
}

/// The same for a path that starts at `real`, which has no links in it.
pub fn physical_from(mut real: PathBuf, path: &Path) -> PathBuf {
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
