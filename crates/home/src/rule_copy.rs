//! A sandbox's signed copy of the rules, on disk. It only ever moves forward.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use countersign_core::id::{InviteId, KeyId};
use countersign_core::keys::Untrusted;
use countersign_core::rule_set::{Caution, FORMAT_AT, Header, RuleSet, Source};
use countersign_core::time::Timestamp;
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

/// The header of the copy, after it was offered a set.
#[derive(Debug)]
pub struct Kept {
    pub header: Header,
    /// The copy has changes that the offer lacks.
    pub is_ahead: bool,
    /// When the offer was signed, and how far its signer's clock had leapt.
    pub signed: (Timestamp, i64),
}

pub struct RuleCopy {
    home: Home,
    path: PathBuf,
    person: KeyId,
    invite: InviteId,
    floor: u64,
}

impl RuleCopy {
    pub fn new(home: &Home, token: &Token) -> Self {
        let path = home.sandbox_folder(token.invite).join("rules");
        Self { home: home.clone(), path, person: token.person, invite: token.invite, floor: token.rules_floor }
    }

    pub fn stamp(&self) -> Option<files::Stamp> {
        files::stamp(&self.path)
    }

    pub fn open(&self) -> Result<Option<RuleSet<RuleFile>>, RuleCopyError> {
        let file = files::optional(Opened::open(&self.path)).doing("read", &self.path)?;
        file.map(|file| self.check(RuleFile(file))).transpose()
    }

    pub fn read(&self) -> Result<Option<Vec<u8>>, FileError> {
        files::read(&self.path)
    }

    /// It changes one byte in place, so it needs no room on the disk, and no lock that a frozen process may hold.
    pub(crate) fn note(&self, caution: Caution) -> Result<(), FileError> {
        let note = || {
            let Some(mut file) = files::optional(files::private().open(&self.path))? else { return Ok(()) };
            let mut start = Vec::new();
            (&mut file).take(FORMAT_AT as u64 + 1).read_to_end(&mut start)?;
            match start.get(FORMAT_AT) {
                Some(&byte) if caution.noted_in(byte) != byte => {
                    file.seek(SeekFrom::Start(FORMAT_AT as u64))?;
                    file.write_all(&[caution.noted_in(byte)])?;
                    file.sync_data()
                }
                _ => Ok(()),
            }
        };
        note().doing("write", &self.path)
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
    pub fn write(&self, current: &[u8]) -> Result<Kept, RuleCopyError> {
        let kept = self.keep(current, Some(Caution::None), true).inspect_err(|_| {
            // An empty file fits on a full disk.
            let _ = files::mark_once(&self.withdrawal());
            let _writing = self.lock();
            let _ = files::remove(&self.path);
        })?;
        files::remove(&self.withdrawal())?;
        Ok(kept)
    }

    /// Keeps `offered` unless the copy is newer. `caution` is the relay's; with none, the copy keeps what it has.
    pub fn accept(&self, offered: &[u8], caution: Option<Caution>) -> Result<Kept, RuleCopyError> {
        self.keep(offered, caution, false)
    }

    fn lock(&self) -> Result<File, FileError> {
        files::lock(&self.path.with_extension("lock"), Lock::Exclusive)
    }

    fn keep(&self, offered: &[u8], caution: Option<Caution>, is_current: bool) -> Result<Kept, RuleCopyError> {
        let held = self.open().ok().flatten();
        let set = match self.check(offered) {
            // Its signer may have been put back from a copy. A stop of theirs counts, and they are to be told.
            Err(RuleCopyError::OlderThanToken) if held.is_some() => RuleSet::open(offered, self.person, self.invite)?,
            checked => checked?,
        };
        let signed = (set.header.issued, set.header.leapt_ms);
        files::create_folder(self.path.parent().unwrap_or(&self.path))?;
        let _writing = self.lock()?;
        let here = if self.home.unsigned_stops().is_empty() { Caution::None } else { Caution::Stopped };
        if let Ok(Some(held)) = self.open()
            && !set.supersedes(&held.header)
            && !self.is_mended_by(&held, &set, offered)?
        {
            let (ours, theirs) = (&held.header.version, &set.header.version);
            let is_genuine = set.is_signed_for(&held.header);
            let is_covered = held.header.covers.iter().any(|covered| covered.surely_includes(theirs));
            // What the offer has of its own must take hold, whatever the versions say.
            let own = match is_genuine && ours != theirs && !ours.surely_includes(theirs) && !is_covered {
                true if set.header.is_stopped => Caution::Stopped,
                true => Caution::Doubted,
                false => Caution::None,
            };
            if let Some(caution) = caution {
                self.note(caution.max(own).max(here))?;
            }
            return Ok(Kept { is_ahead: is_genuine && !set.header.includes(ours), header: held.header, signed });
        }
        if !is_current && self.withdrawal().exists() {
            return Err(RuleCopyError::Withdrawn);
        }
        let mut bytes = offered.to_vec();
        bytes[FORMAT_AT] = caution.unwrap_or_default().max(here).noted_in(bytes[FORMAT_AT]);
        files::replace(&self.path, &bytes)?;
        // A stop that came meanwhile was noted on the old file.
        if here == Caution::None && !self.home.unsigned_stops().is_empty() {
            self.note(Caution::Stopped)?;
        }
        Ok(Kept { header: set.header, is_ahead: false, signed })
    }

    /// Whether `set` has the rules that the copy lacks, or holds damaged.
    fn is_mended_by(&self, held: &RuleSet<RuleFile>, set: &RuleSet<&[u8]>, bytes: &[u8]) -> Result<bool, FileError> {
        if held.header.version != set.header.version || !set.has_its_rules() || !set.is_signed_for(&held.header) {
            return Ok(false);
        }
        let differs = |held: Vec<u8>| held.get(FORMAT_AT + 1..) != bytes.get(FORMAT_AT + 1..);
        Ok(!held.has_its_rules() || (held.header == set.header && self.read()?.is_none_or(differs)))
    }
}
