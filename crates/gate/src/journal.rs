//! What happened in a sandbox, kept on disk until the relay has it.
//!
//! Gates append one JSON event a line. The link moves the file into the outbox, and removes it once it is delivered.
//! Each event also adds a byte to a tally that is never moved, so a lost line, file or letter leaves a hole in the count.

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
const TALLY: &str = "journal-1.tally";
const OUTBOX: &str = "outbox-1";

pub fn append(sandbox: &Sandbox, event: &Event) -> Result<(), Refusal> {
    // The line break comes first, so that a line which a crash or a full disk cut short spoils no other.
    let line = format!("\n{}", countersign_core::to_json(event));
    let _not_being_moved = files::lock(&sandbox.path(LOCK), Lock::Shared)?;
    add_to(&sandbox.path(TALLY), b".")?;
    add_to(&sandbox.path(JOURNAL), line.as_bytes())
}

fn add_to(path: &Path, bytes: &[u8]) -> Result<(), Refusal> {
    let file = files::private().create(true).append(true).open(path);
    Ok(file.and_then(|mut file| file.write_all(bytes)).doing("write", path)?)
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
    let _nobody_is_writing = files::lock(&sandbox.path(LOCK), Lock::Exclusive)?;
    let name = format!("{:015}-{:015}-{}", written(sandbox), now().0, Nonce::random(&mut rand::rng()));
    let (journal, batch) = (sandbox.path(JOURNAL), sandbox.path_in(OUTBOX, name)?);
    add_to(&journal, b"")?;
    fs::rename(journal, &batch).doing("write", &batch)?;
    Ok(batch)
}

/// How many events had been written when `batch` was cut.
pub fn written_by(batch: &Path) -> u64 {
    batch.file_name().and_then(|name| name.to_str()?.split('-').next()?.parse().ok()).unwrap_or(0)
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
