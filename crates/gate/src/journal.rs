//! What happened in a sandbox, kept on disk until the relay has it.
//!
//! Gates append one JSON event a line. The link moves the file into the outbox, and removes it once it is delivered.
//! Each event also adds a byte to a tally that is never moved, so a lost line, file or letter leaves a hole in the count.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use countersign_core::id::Nonce;
use countersign_home::files::{self, FileContext, FileError, Lock};
use countersign_home::locked::Locked;
use countersign_home::now;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{Refusal, Sandbox};

const JOURNAL: &str = "journal-1";
const LOCK: &str = "journal.lock";
const TALLY: &str = "journal-1.tally";
const OUTBOX: &str = "outbox-1";

/// The files that a gate appends to. One that lives long keeps them open.
pub struct JournalFiles {
    lock: File,
    tally: File,
    /// With the length that the lock's file had, which grows whenever the journal is moved.
    journal: Option<(File, u64)>,
}

pub fn append(sandbox: &Sandbox, event: &impl Serialize) -> Result<(), FileError> {
    // The line break comes first, so that a line which a crash or a full disk cut short spoils no other.
    let line = format!("\n{}", countersign_core::to_json(event));
    let mut kept = sandbox.journal.locked();
    let mut journal = kept.take().map_or_else(|| JournalFiles::open(sandbox), Ok)?;
    journal.write(sandbox, line.as_bytes())?;
    // Closing the file lets go of the lock too.
    *kept = journal.lock.unlock().is_ok().then_some(journal);
    Ok(())
}

impl JournalFiles {
    fn open(sandbox: &Sandbox) -> Result<Self, FileError> {
        Ok(Self {
            lock: files::open_lock(&sandbox.path(LOCK))?,
            tally: to_append(&sandbox.path(TALLY))?,
            journal: None,
        })
    }

    /// It leaves the lock held.
    fn write(&mut self, sandbox: &Sandbox, line: &[u8]) -> Result<(), FileError> {
        let path = sandbox.path(JOURNAL);
        let moves =
            files::hold(&self.lock, Lock::Shared).and_then(|()| self.lock.metadata()).doing("lock", &path)?.len();
        self.tally.write_all(b".").doing("write", &path)?;
        let (journal, _) = match &mut self.journal {
            Some(open) if open.1 == moves => open,
            stale => stale.insert((to_append(&path)?, moves)),
        };
        journal.write_all(line).doing("write", &path)
    }
}

fn to_append(path: &Path) -> Result<File, FileError> {
    files::private().create(true).append(true).open(path).doing("write", path)
}

pub fn check_writable(sandbox: &Sandbox) -> Result<(), FileError> {
    JournalFiles::open(sandbox)?;
    let trial = sandbox.path("journal.trial");
    files::replace(&trial, b".").and_then(|()| files::remove(&trial))?;
    let journal = sandbox.path(JOURNAL);
    files::optional(files::private().open(&journal)).map(drop).doing("write", &journal)
}

/// How many events come before the first that is still on disk.
pub fn delivered(folder: &Path) -> u64 {
    let (first, written) = match files::listing(&folder.join(OUTBOX)).into_iter().min() {
        Some(batch) => (batch.clone(), written_by(&batch)),
        None => (folder.join(JOURNAL), folder.join(TALLY).metadata().map_or(0, |tally| tally.len())),
    };
    written.saturating_sub(read(&first).map_or(0, |events| events.len() as u64))
}

pub fn has_news(sandbox: &Sandbox) -> bool {
    sandbox.path(JOURNAL).exists()
}

/// How many events this sandbox has ever written.
pub fn written(sandbox: &Sandbox) -> u64 {
    sandbox.path(TALLY).metadata().map_or(0, |tally| tally.len())
}

/// Moves the journal into the outbox, and returns its new path. With no journal the batch is empty, and only counts.
pub fn cut(sandbox: &Sandbox) -> Result<PathBuf, Refusal> {
    let lock = files::lock(&sandbox.path(LOCK), Lock::Exclusive)?;
    let name = format!("{:015}-{:015}-{}", written(sandbox), now().0, Nonce::random(&mut rand::rng()));
    let (journal, batch) = (sandbox.path(JOURNAL), sandbox.path_in(OUTBOX, name)?);
    lock.metadata().and_then(|moves| lock.set_len(moves.len() + 1)).doing("move", &journal)?;
    to_append(&journal)?;
    fs::rename(journal, &batch).doing("write", &batch)?;
    Ok(batch)
}

/// How many events had been written when `batch` was cut.
pub fn written_by(batch: &Path) -> u64 {
    batch.file_name().and_then(|name| name.to_str()?.split('-').next()?.parse().ok()).unwrap_or(0)
}

/// The batches in the outbox, oldest first.
pub fn undelivered(sandbox: &Sandbox) -> Vec<PathBuf> {
    let mut batches = files::listing(&sandbox.path(OUTBOX));
    batches.sort();
    batches
}

/// As they were written, perhaps by another version. A line that was cut short is left out.
pub fn read(batch: &Path) -> Result<Vec<Box<RawValue>>, Refusal> {
    let bytes = files::read(batch)?.unwrap_or_default();
    Ok(bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
}
