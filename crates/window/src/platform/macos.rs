//! A launch agent, and a link in a folder of commands.

use std::path::{Path, PathBuf};

use countersign_home::{Home, files, program};
use rustix::fs::{Access, access};
use serde_json::json;

use crate::Fault;
use crate::program::user_folder;

/// As in tauri.conf.json.
const IDENTIFIER: &str = "app.countersign.desktop";
/// On every shell's PATH, unlike any folder of the person's own.
const SHARED_COMMANDS: &str = "/usr/local/bin";

fn agents_folder() -> Result<PathBuf, Fault> {
    Ok(user_folder()?.join("Library/LaunchAgents"))
}

fn agent_file() -> Result<PathBuf, Fault> {
    Ok(agents_folder()?.join(format!("{IDENTIFIER}.plist")))
}

pub fn starts_at_login() -> bool {
    agent_file().is_ok_and(|file| file.is_file())
}

pub fn set_start_at_login(on: bool, home: &Home) -> Result<(), Fault> {
    if !on {
        return Ok(files::remove(&agent_file()?)?);
    }
    let app = program::launcher().map_err(Fault::failed)?;
    if program::is_translocated(&app) {
        return Err(Fault::failed("move Countersign to Applications and open it from there first"));
    }
    let agent = json!({
        "Label": IDENTIFIER,
        "AssociatedBundleIdentifiers": [IDENTIFIER],
        "ProgramArguments": [app.to_string_lossy(), "--background", "--home", home.path().to_string_lossy()],
        "RunAtLoad": true,
        "ProcessType": "Interactive",
        "LimitLoadToSessionType": "Aqua",
    });
    let mut xml = Vec::new();
    plist::to_writer_xml(&mut xml, &agent).map_err(Fault::failed)?;
    // macOS announces a new login item whenever the file is written.
    if files::read(&agent_file()?)?.is_none_or(|earlier| earlier != xml) {
        files::create_folder(&agents_folder()?)?;
        files::replace(&agent_file()?, &xml)?;
    }
    Ok(())
}

pub fn command_folder() -> Result<PathBuf, Fault> {
    match access(SHARED_COMMANDS, Access::WRITE_OK) {
        Ok(()) => Ok(Path::new(SHARED_COMMANDS).into()),
        Err(_) => Ok(user_folder()?.join(".local/bin")),
    }
}
