//! The writes that a draft comes to.

use std::path::{Path, PathBuf};

use countersign_home::files::{self, FileContext, Lock};

use super::draft::refused;
use super::{InstallError, RECEIPT};
use crate::document;
use crate::servers::OWN_FILE_MIB;

pub struct Step {
    pub file: PathBuf,
    pub what: Vec<String>,
}

#[derive(Default)]
pub struct Plan {
    /// One for each file that changes.
    pub steps: Vec<Step>,
    /// What the person should know.
    pub remarks: Vec<String>,
    /// In order. `None` removes the file.
    pub(super) writes: Vec<(PathBuf, Option<Vec<u8>>)>,
    /// What each file that the plan rests on held when it was read.
    pub(super) read: Vec<(PathBuf, Option<Vec<u8>>)>,
    /// The agent may run under another account than the one that writes its files.
    pub(super) is_public: bool,
    /// The approver and hooks change an installation too.
    pub(super) lock: Option<PathBuf>,
}

impl Plan {
    pub fn carry_out(&self) -> Result<(), InstallError> {
        let lock = self.lock.as_ref().filter(|path| path.parent().is_some_and(Path::exists));
        let _one_at_a_time = lock.map(|path| files::lock(path, Lock::Exclusive)).transpose()?;
        // A running agent writes its settings too.
        for (path, bytes) in &self.read {
            if document::bytes(path, OWN_FILE_MIB).map_err(refused(path))? != *bytes {
                return Err(refused(path)("another program has just changed it; try again".into()));
            }
        }
        for (path, bytes) in &self.writes {
            let Some(bytes) = bytes else {
                files::remove(path)?;
                continue;
            };
            let new: Vec<_> = path.ancestors().take_while(|path| !path.exists()).collect();
            files::create_folder(path.parent().unwrap_or(path))?;
            files::replace(path, bytes)?;
            let is_kept_in_a_home = self.lock.as_ref().is_some_and(|lock| lock.parent() == path.parent());
            // A receipt holds a copy of settings that others may not be meant to read.
            let is_receipt = |path: &&Path| path.to_string_lossy().ends_with(RECEIPT);
            for path in new.into_iter().filter(|path| self.is_public && !is_kept_in_a_home && !is_receipt(path)) {
                files::make_public(path).doing("write", path)?;
            }
            if self.is_public
                && path.file_stem().is_some_and(|name| name == "countersign" || name == "countersign-lite")
                && path.extension().is_none_or(|end| end == "sh")
            {
                files::make_runnable(path).doing("write", path)?;
            }
        }
        Ok(())
    }
}
