//! Asks git about a repository, in a way that changes nothing and reaches no other machine.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use countersign_core::files::CannotSee;

const TIMEOUT: Duration = Duration::from_secs(3);
const MOST_BYTES: u64 = 64 << 20;

/// No program is run, nothing is fetched or refreshed, and names come whole and plain.
const SETTINGS: [&str; 9] = [
    "core.fsmonitor=false",
    "log.showSignature=false",
    "protocol.allow=never",
    "diff.autoRefreshIndex=false",
    "diff.relative=false",
    "log.diffMerges=separate",
    "status.relativePaths=false",
    "submodule.recurse=false",
    "color.ui=false",
];

pub fn ask(folder: &Path, arguments: &[&str]) -> Result<Option<String>, CannotSee> {
    let mut git = Command::new(installed_git(folder).ok_or(CannotSee)?);
    git.args(["--no-pager", "--no-optional-locks"]).args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
    git.args(arguments).current_dir(folder).env("GIT_NO_LAZY_FETCH", "1");
    let mut child = git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().or(Err(CannotSee))?;

    let (stdout, (done, finished)) = (child.stdout.take(), mpsc::channel());
    let reader = std::thread::Builder::new().spawn(move || {
        let mut bytes = Vec::new();
        let length = stdout.and_then(|stdout| stdout.take(MOST_BYTES).read_to_end(&mut bytes).ok());
        let _ = done.send(length.is_some_and(|length| (length as u64) < MOST_BYTES).then_some(bytes));
    });
    let output = reader.ok().and_then(|_| finished.recv_timeout(TIMEOUT).ok().flatten());
    if output.is_none() {
        let _ = child.kill();
    }
    match (output, child.wait().ok().and_then(|status| status.code())) {
        // 1 says that nothing was found.
        (Some(bytes), Some(0 | 1)) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
        (Some(_), Some(_)) => Ok(None),
        _ => Err(CannotSee),
    }
}

/// Never one that the repository itself has put on the path.
fn installed_git(folder: &Path) -> Option<PathBuf> {
    let top = folder.ancestors().find(|top| top.join(".git").exists()).filter(|top| top.parent().is_some());
    let top = top.filter(|top| dirs::home_dir().as_deref() != Some(*top));
    let is_installed = |place: &PathBuf| place.is_absolute() && top.is_none_or(|top| !place.starts_with(top));
    let (path, name) = (std::env::var_os("PATH")?, format!("git{}", std::env::consts::EXE_SUFFIX));
    std::env::split_paths(&path).filter(is_installed).map(|place| place.join(&name)).find(|git| git.is_file())
}
