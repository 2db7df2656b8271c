//! Where this program is, for whatever starts it later: a hook, a gate, the next login.

use std::env::consts::EXE_SUFFIX;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Home;
use crate::disk::physical;
use crate::files::{self, FileContext, FileError};

const COMMAND_LINE: &str = "countersign";
/// The command line's hook as a program of its own, which starts sooner.
const LITE: &str = "countersign-lite";

/// The two are built and installed together, so files that were written further apart than this are of different builds.
const WRITTEN_TOGETHER: Duration = Duration::from_secs(30 * 60);

fn beside(program: &Path, name: &str) -> PathBuf {
    program.with_file_name(format!("{name}{EXE_SUFFIX}"))
}

/// Where the command line is, in the package that has `program`.
pub fn command_line_beside(program: &Path) -> PathBuf {
    beside(program, COMMAND_LINE)
}

/// Where the lite program would be. The command line also works without it.
pub fn lite_beside(program: &Path) -> PathBuf {
    beside(program, LITE)
}

/// The lite program that came with `command_line`. One that was given another name may be of another build.
pub fn lite_of(command_line: &Path) -> Option<PathBuf> {
    let real = physical(command_line);
    Some(lite_beside(&real)).filter(|lite| real == command_line_beside(lite) && lite.is_file())
}

/// For the lite program: the command line, if that has been replaced or removed without it.
pub fn parted_whole() -> Option<PathBuf> {
    let lite = current().ok()?;
    let whole = command_line_beside(&lite);
    let written = |program: &Path| program.metadata().and_then(|about| about.modified()).ok();
    let apart = written(&lite).zip(written(&whole)).and_then(|(a, b)| a.max(b).duration_since(a.min(b)).ok());
    apart.is_none_or(|apart| apart > WRITTEN_TOGETHER).then_some(whole)
}

/// `program`, unless it is the lite one, which leaves all but the hook to the command line.
pub fn whole(program: PathBuf) -> PathBuf {
    if program == lite_beside(&program) { command_line_beside(&program) } else { program }
}

/// This program's file or, once an upgrade has replaced that, its successor.
pub fn current() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    // Linux adds this to the name of a file that was replaced while it ran.
    let replaced = path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map(PathBuf::from);
    Ok(replaced.unwrap_or(path))
}

/// The AppImage that this program runs from. Its files are mounted somewhere new at each start.
pub fn app_image() -> Option<PathBuf> {
    // The variables may be inherited from an editor that is an AppImage itself.
    let mount = Path::new(&std::env::var_os("APPDIR")?).canonicalize().ok()?;
    std::env::var_os("APPIMAGE").filter(|_| current().is_ok_and(|path| path.starts_with(mount))).map(PathBuf::from)
}

/// What starts this program again after it has ended.
pub fn launcher() -> io::Result<PathBuf> {
    app_image().map_or_else(current, Ok)
}

/// Whether this program is in a package that the person may move: an AppImage, or a bundle on macOS.
pub fn can_move() -> bool {
    let is_in_bundle = |path: PathBuf| path.parent().is_some_and(|folder| folder.ends_with("Contents/MacOS"));
    app_image().is_some() || current().is_ok_and(is_in_bundle)
}

/// macOS runs a downloaded app from a random place, which goes when it ends, until the person has moved it.
pub fn is_translocated(program: &Path) -> bool {
    program.iter().any(|name| name == "AppTranslocation")
}

impl Home {
    /// The Windows installer puts the programs in the very folder that becomes the home, and makes it as it does any other.
    pub fn make_installers_folder_private(&self) -> Result<(), FileError> {
        let holds_program = |program: PathBuf| program.parent().map(physical) == Some(physical(&self.0));
        if current().is_ok_and(holds_program) {
            crate::system::files::make_private(&self.0).doing("protect", &self.0)?;
        }
        Ok(())
    }

    /// Where the command line of a package that [`can_move`] is kept, for hooks to name.
    pub fn kept_program(&self) -> PathBuf {
        self.0.join("bin/countersign")
    }

    /// With its lite program.
    pub fn keep_program(&self, original: &Path) -> Result<(), FileError> {
        let kept = self.kept_program();
        files::create_folder(&self.0.join("bin"))?;
        copy_program(original, &kept)?;
        lite_of(original).map_or(Ok(()), |lite| copy_program(&lite, &lite_beside(&kept)))
    }
}

/// A hook that starts meanwhile runs the old copy or the new.
fn copy_program(original: &Path, copy: &Path) -> Result<(), FileError> {
    let bytes = std::fs::read(original).doing("read", original)?;
    if files::read(copy)?.is_some_and(|earlier| earlier == bytes) {
        return Ok(());
    }
    let staged = copy.with_extension("new");
    files::replace(&staged, &bytes)?;
    let permissions = original.metadata().doing("read", original)?.permissions();
    std::fs::set_permissions(&staged, permissions).and_then(|()| std::fs::rename(&staged, copy)).doing("write", copy)
}
