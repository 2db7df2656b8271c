//! The link that puts the command line on the PATH.

use std::path::Path;

use countersign_home::files;

use super::command_folder;
use crate::Fault;

/// An earlier link is replaced; a file is left alone.
pub fn link_command(program: &Path) -> Result<(), Fault> {
    let folder = command_folder()?;
    let link = folder.join("countersign");
    files::create_folder(&folder)?;
    if link.is_symlink() {
        files::remove(&link)?;
    }
    std::os::unix::fs::symlink(program, &link)
        .map_err(|error| Fault::failed(format!("cannot make the link {}: {error}", link.display())))
}
