//! What happened in a sandbox, kept on disk until the relay has it.
//!
//! Gates append one JSON event a line. The link moves the file into the outbox, and removes it once it is delivered.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use countersign_core::id::Nonce;
use countersign_core::message::Event;
use countersign_home::files::{self, FileContext, Lock};
use countersign_home::now;

use crate::{Refusal, Sandbox};

const JOURNAL: &str = "journal-1";
const LOCK: &str = "journal.lock";
const OUTBOX: &str = "outbox-1";

pub fn append(sandbox: &Sandbox, event: &Event) -> Result<(), Refusal> {
    let path = sandbox.path(JOURNAL);
    // The line break comes first, so that a line which a crash or a full disk cut short spoils no other.
    let line = format!("\n{}", countersign_core::to_json(event));
    let _not_being_moved = files::lock(&sandbox.path(LOCK), Lock::Shared)?;
    let file = files::private().create(true).append(true).open(&path);
    Ok(file.and_then(|mut file| file.write_all(line.as_bytes())).doing("write", &path)?)
}

pub fn has_news(sandbox: &Sandbox) -> bool {
    sandbox.path(JOURNAL).exists()
}

/// Moves the journal into the outbox, and returns its new path.
pub fn cut(sandbox: &Sandbox) -> Result<PathBuf, Refusal> {
    let batch = sandbox.path_in(OUTBOX, format!("{:015}-{}", now().0, Nonce::random(&mut rand::rng())))?;
    let _nobody_is_writing = files::lock(&sandbox.path(LOCK), Lock::Exclusive)?;
    fs::rename(sandbox.path(JOURNAL), &batch).doing("write", &batch)?;
    Ok(batch)
}

/// The batches in the outbox, oldest first.
pub fn undelivered(sandbox: &Sandbox) -> Vec<PathBuf> {
    let mut batches = listing(&sandbox.path(OUTBOX));
    batches.sort();
    batches
}

pub fn read(batch: &Path) -> Result<Vec<Event>, Refusal> {
    let bytes = files::read(batch)?.unwrap_or_default();
    Ok(bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
}

pub fn listing(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| Some(entry.ok()?.path())).collect()
}
