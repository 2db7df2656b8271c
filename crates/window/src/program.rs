//! Runs the `countersign` program that comes with the app. Hooks must name that one, so it does the installing.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use countersign_core::text::{one_line, visible};
use countersign_home::TOKEN_VARIABLE;
use countersign_home::{Home, program};

use crate::{Code, Desk, Fault, platform};

pub(crate) struct Printed {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

pub(crate) fn path(home: &Home) -> Result<PathBuf, Fault> {
    if program::can_move() { Ok(home.kept_program()) } else { beside_the_app() }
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
    let name = format!("countersign{}", std::env::consts::EXE_SUFFIX);
    let path = program::current().map_err(Fault::failed)?.with_file_name(name);
    match path.is_file() {
        true => Ok(path),
        false => Err(Fault::failed(format!("{} is missing; put it beside the app", path.display()))),
    }
}

pub(crate) fn user_folder() -> Result<PathBuf, Fault> {
    dirs::home_dir().ok_or_else(|| Fault::failed("cannot tell where your home folder is; set HOME"))
}

/// A path as the person would write it.
pub(crate) fn shown(path: &Path) -> String {
    let short = user_folder().ok().and_then(|user| Some(Path::new("~").join(path.strip_prefix(user).ok()?)));
    one_line(&short.as_deref().unwrap_or(path).to_string_lossy(), 160)
}

impl Printed {
    pub fn succeeded(self) -> Result<Self, Fault> {
        match self.code {
            Some(0) => Ok(self),
            code => {
                Err(Fault::new(if code == Some(2) { Code::BadInput } else { Code::Failed }, self.remarks().join(" ")))
            }
        }
    }

    /// Its standard error, less the line that only asks for patience.
    pub fn remarks(&self) -> Vec<String> {
        let lines = self.err.lines().filter(|line| !line.is_empty() && !line.starts_with("Waiting for you"));
        lines.map(|line| visible(line.trim_start_matches("countersign: "))).collect()
    }
}

impl Desk {
    pub(crate) async fn program(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Printed, Fault> {
        let mut command = tokio::process::Command::new(path(self.approver.home())?);
        command.arg("--home").arg(self.approver.home().path()).args(args);
        countersign_home::process::unseen(&mut command);
        let output = command.env_remove(TOKEN_VARIABLE).current_dir(user_folder()?).stdin(Stdio::null()).output().await;
        let output = output.map_err(|error| Fault::failed(format!("cannot run countersign: {error}")))?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Printed { code: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) })
    }
}
