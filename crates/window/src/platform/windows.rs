//! A value under the `Run` key, and the app's own folder on the user's PATH.

use std::io;
use std::path::{Path, PathBuf};

use countersign_home::{Home, files, program};
use windows_sys::Win32::UI::WindowsAndMessaging::{
    HWND_BROADCAST, SMTO_ABORTIFHUNG, SendMessageTimeoutW, WM_SETTINGCHANGE,
};
use windows_sys::core::w;
use winreg::enums::{HKEY_CURRENT_USER, RegType};
use winreg::types::ToRegValue;
use winreg::{RegKey, RegValue};

use crate::Fault;

const RUN: &str = r"Software\Microsoft\Windows\CurrentVersion\Run";
const ENTRY: &str = "Countersign";
const ENVIRONMENT: &str = "Environment";

fn key(name: &str) -> io::Result<RegKey> {
    Ok(RegKey::predef(HKEY_CURRENT_USER).create_subkey(name)?.0)
}

pub fn starts_at_login() -> bool {
    key(RUN).and_then(|run| run.get_raw_value(ENTRY)).is_ok()
}

/// No path has a quote in it, but a final backslash would escape the closing one.
fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    format!("\"{path}{}\"", if path.ends_with('\\') { "." } else { "" })
}

pub fn set_start_at_login(on: bool, home: &Home) -> Result<(), Fault> {
    let change = || match on {
        true => {
            let line = format!("{} --background --home {}", quoted(&program::launcher()?), quoted(home.path()));
            key(RUN)?.set_value(ENTRY, &line)
        }
        false => files::optional(key(RUN)?.delete_value(ENTRY)).map(drop),
    };
    change().map_err(|error| Fault::failed(format!("cannot change what starts at login: {error}")))
}

/// As the registry has it, with its `%variables%`. This process's own is from before any change.
fn user_path() -> io::Result<String> {
    Ok(files::optional(key(ENVIRONMENT)?.get_value("Path"))?.unwrap_or_default())
}

fn lists(path: &str, folder: &Path) -> bool {
    std::env::split_paths(&path.to_lowercase())
        .any(|listed| listed == Path::new(&folder.to_string_lossy().to_lowercase()))
}

/// Where a new terminal finds the command. No folder at all, until it has been put on the PATH.
pub fn command_folder() -> Result<PathBuf, Fault> {
    let (program, path) = (program::current().map_err(Fault::failed)?, user_path().map_err(Fault::failed)?);
    Ok(program.parent().filter(|folder| lists(&path, folder)).map(Path::to_owned).unwrap_or_else(|| "NUL".into()))
}

/// A link would need an administrator, so the program's own folder goes on the PATH.
pub fn link_command(program: &Path) -> Result<(), Fault> {
    let folder = program.parent().unwrap_or(program);
    let add = || {
        let path = user_path()?;
        if lists(&path, folder) {
            return Ok(());
        }
        let own = std::env::join_paths([folder]).map_err(io::Error::other)?;
        let longer = format!("{};{}", path.trim_end_matches(';'), own.display());
        let longer = longer.trim_start_matches(';');
        key(ENVIRONMENT)?.set_raw_value("Path", &RegValue { vtype: RegType::REG_EXPAND_SZ, ..longer.to_reg_value() })
    };
    add().map_err(|error| Fault::failed(format!("cannot add {} to your PATH: {error}", folder.display())))?;
    // Explorer starts new terminals, and reads the PATH again only when it is told to.
    // SAFETY: the string is static, and null declines the result.
    #[allow(unsafe_code)]
    std::thread::spawn(|| unsafe {
        let what = w!("Environment") as isize;
        SendMessageTimeoutW(HWND_BROADCAST, WM_SETTINGCHANGE, 0, what, SMTO_ABORTIFHUNG, 1000, std::ptr::null_mut())
    });
    Ok(())
}
