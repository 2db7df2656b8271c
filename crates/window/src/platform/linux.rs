//! An XDG autostart entry, and a link in `~/.local/bin`.

use std::path::{Path, PathBuf};

use countersign_home::{Home, files, program};

use crate::Fault;
use crate::program::user_folder;

fn autostart_folder() -> Result<PathBuf, Fault> {
    Ok(dirs::config_dir().map_or_else(|| user_folder().map(|user| user.join(".config")), Ok)?.join("autostart"))
}

const ENTRY: &str = "countersign.desktop";

pub fn starts_at_login() -> bool {
    autostart_folder().is_ok_and(|folder| folder.join(ENTRY).is_file())
}

/// One argument of an `Exec` key, which is unescaped twice: as a string, then as a command line.
fn quoted(path: &Path) -> String {
    let escape = |c: char| match c {
        '"' | '`' | '$' => format!(r"\\{c}"),
        '\\' => r"\\\\".into(),
        '%' => "%%".into(),
        '\n' => r"\n".into(),
        _ => c.into(),
    };
    format!("\"{}\"", path.to_string_lossy().chars().map(escape).collect::<String>())
}

pub fn set_start_at_login(on: bool, home: &Home) -> Result<(), Fault> {
    let folder = autostart_folder()?;
    if !on {
        return Ok(files::remove(&folder.join(ENTRY))?);
    }
    let (app, home) = (quoted(&program::launcher().map_err(Fault::failed)?), quoted(home.path()));
    let entry = format!("[Desktop Entry]\nType=Application\nName=Countersign\nExec={app} --background --home {home}\n");
    files::create_folder(&folder)?;
    Ok(files::replace(&folder.join(ENTRY), entry.as_bytes())?)
}

pub fn command_folder() -> Result<PathBuf, Fault> {
    Ok(user_folder()?.join(".local/bin"))
}
