//! A sandbox's signed copy of the rules, on disk. It only ever moves forward.

use std::fs::File;
use std::path::PathBuf;

use countersign_core::id::{InviteId, KeyId};
use countersign_core::keys::Untrusted;
use countersign_core::rule_set::{Header, RuleSet, Source};
use countersign_core::token::Token;

use crate::Home;
use crate::files::{self, FileContext, FileError, Lock};
use crate::system::files::Opened;

/// No part of a rule set that a relay will carry is longer.
const MAX_READ_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum RuleCopyError {
    #[error("the copy of the rules is unusable: {0}")]
    Untrusted(#[from] Untrusted),
    #[error("the rules on offer are older than the token; start the approver, so that it sends the current ones")]
    OlderThanToken,
    #[error("the approver could not save the rules; check that its disk has room")]
    Withdrawn,
    #[error(transparent)]
    File(#[from] FileError),
}

impl RuleCopyError {
    /// Without any words that may quote a value.
    pub fn for_log(&self) -> String {
        match self {
            RuleCopyError::Untrusted(why) => why.for_log(),
            other => other.to_string(),
        }
    }
}

pub struct RuleFile(Opened);

impl Source for RuleFile {
    fn read(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        self.0.read(offset, Some(length).filter(|length| *length <= MAX_READ_BYTES)?)
    }
}

pub struct RuleCopy {
    path: PathBuf,
    person: KeyId,
    invite: InviteId,
    floor: u64,
}

impl RuleCopy {
    pub fn new(home: &Home, token: &Token) -> Self {
        let path = home.sandbox_folder(token.invite).join("rules");
        Self { path, person: token.person, invite: token.invite, floor: token.rules_floor }
    }

    pub fn stamp(&self) -> Option<files::Stamp> {
        files::stamp(&self.path)
    }

    pub fn open(&self) -> Result<Option<RuleSet<RuleFile>>, RuleCopyError> {
        let file = files::optional(Opened::open(&self.path)).doing("read", &self.path)?;
        file.map(|file| self.check(RuleFile(file))).transpose()
    }

    fn check<S: Source>(&self, source: S) -> Result<RuleSet<S>, RuleCopyError> {
        let set = RuleSet::open(source, self.person, self.invite)?;
        if set.header.version.total() < self.floor {
            return Err(RuleCopyError::OlderThanToken);
        }
        Ok(set)
    }

    /// While this exists the approver of this home has newer rules than any that a relay may still offer.
    fn withdrawal(&self) -> PathBuf {
        self.path.with_extension("withdrawn")
    }

    /// For the approver of this home. If the write fails the old copy goes, since it may hold a revoked rule.
    pub fn write(&self, current: &[u8]) -> Result<(), RuleCopyError> {
        if let Err(error) = self.keep(current, true) {
            // An empty file fits on a full disk.
            let _ = files::mark_once(&self.withdrawal());
            let _writing = self.lock();
            let _ = files::remove(&self.path);
            return Err(error);
        }
        Ok(files::remove(&self.withdrawal())?)
    }

    /// Keeps `offered` unless the copy is newer, and returns the header of whichever is now held.
    pub fn accept(&self, offered: &[u8]) -> Result<Header, RuleCopyError> {
        self.keep(offered, false)
    }

    fn lock(&self) -> Result<File, FileError> {
        files::lock(&self.path.with_extension("lock"), Lock::Exclusive)
    }

    fn keep(&self, offered: &[u8], is_current: bool) -> Result<Header, RuleCopyError> {
        let set = self.check(offered)?;
        files::create_folder(self.path.parent().unwrap_or(&self.path))?;
        let _writing = self.lock()?;
        if let Ok(Some(held)) = self.open() {
            // The same set again mends a copy whose body was damaged.
            let mends = held.header == set.header && files::read(&self.path)?.as_deref() != Some(offered);
            if !mends && !set.supersedes(&held.header) {
                return Ok(held.header);
            }
        }
        if !is_current && self.withdrawal().exists() {
            return Err(RuleCopyError::Withdrawn);
        }
        files::replace(&self.path, offered)?;
        Ok(set.header)
    }
}
