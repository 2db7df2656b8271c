//! Where the `countersign` program that comes with the app is. Hooks and the PATH name that one, never the app.

use std::path::{Path, PathBuf};

use countersign_core::text::one_line;
use countersign_home::{Home, program};

use crate::{Fault, platform};

pub(crate) fn path(home: &Home) -> Result<PathBuf, Fault> {
    if program::can_move() { present(home.kept_program(), "start the app again") } else { beside_the_app() }
}

/// At each start, so that hooks and the next login follow an app that was moved or upgraded.
pub fn follow_the_app(home: &Home) -> Result<(), Fault> {
    if !program::can_move() {
        return Ok(());
    }
    home.keep_program(&beside_the_app()?)?;
    if home.is_default() && platform::starts_at_login() { platform::set_start_at_login(true, home) } else { Ok(()) }
}

fn beside_the_app() -> Result<PathBuf, Fault> {
    present(program::command_line_beside(&program::current().map_err(Fault::failed)?), "put it beside the app")
}

/// A hook whose program is missing would refuse every call.
fn present(path: PathBuf, fix: &str) -> Result<PathBuf, Fault> {
    if path.is_file() { Ok(path) } else { Err(Fault::failed(format!("{} is missing; {fix}", path.display()))) }
}

pub(crate) fn user_folder() -> Result<PathBuf, Fault> {
    dirs::home_dir().ok_or_else(|| Fault::failed("cannot tell where your home folder is; set HOME"))
}

/// A path as the person would write it.
pub(crate) fn shown(path: &Path) -> String {
    let short = user_folder().ok().and_then(|user| Some(Path::new("~").join(path.strip_prefix(user).ok()?)));
    one_line(&short.as_deref().unwrap_or(path).to_string_lossy(), 160)
}
