//! One request for one call, where an agent runs several of our hooks for it: the person's, the administrator's, the
//! repository's, or another agent's. The first asks. Each of the others may follow its outcome, once.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use countersign_core::id::{CallId, Digest};
use countersign_core::message::{Authority, Binding, Request};
use countersign_core::signed::Signed;
use countersign_core::time::Timestamp;
use countersign_home::files::{self, Lock};
use countersign_home::now;
use serde::{Deserialize, Serialize};

use super::NOTES;
use crate::{Approval, Refusal, Sandbox, handover};

/// An agent runs its hooks for one call together, or one straight after another.
const NOTE_LIFE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Note {
    entry: String,
    left: Timestamp,
    request: CallId,
    /// The signed yes with its expiry, or the words of the refusal.
    outcome: Result<(Signed, Timestamp), String>,
}

pub enum Earlier {
    Allowed(Authority),
    Refused(String),
}

/// The right to ask about a call.
pub struct Turn<'a> {
    sandbox: &'a Sandbox,
    entry: &'a str,
    note: PathBuf,
    /// `None` while this same entry asks about another call that is just like it.
    lock: Option<File>,
}

/// The same for every sighting of the same call in one session.
pub fn note_path(sandbox: &Sandbox, request: &Request, extension: &str) -> Result<PathBuf, Refusal> {
    let Binding { session, action, arguments, .. } = request.binding(sandbox.id);
    let call = Digest::of_json(&(&request.origin.agent, session, action, arguments, &request.origin.directory));
    sandbox.path_in(NOTES, format!("{call}.{extension}"))
}

impl<'a> Turn<'a> {
    /// Waits while another entry asks.
    pub fn take(sandbox: &'a Sandbox, request: &Request, entry: &'a str, deadline: Instant) -> Result<Self, Refusal> {
        let note = note_path(sandbox, request, "json")?;
        let (path, asking) = (note.with_extension("lock"), note.with_extension("asking"));
        loop {
            let lock = files::try_lock(&path, Lock::Exclusive, Duration::from_millis(50))?;
            if lock.is_some() {
                let _ = fs::write(&asking, entry);
            }
            if lock.is_some()
                || fs::read(&asking).is_ok_and(|other| other == entry.as_bytes())
                || Instant::now() > deadline
            {
                return Ok(Self { sandbox, entry, note, lock });
            }
        }
    }

    pub fn is_another_asking(&self) -> bool {
        self.lock.is_none()
    }

    pub fn earlier(&self, request: &Request) -> Option<Earlier> {
        let note = files::read_versioned::<Note>(&self.note).ok()??;
        if self.lock.is_none() || note.entry == self.entry || now().since(note.left) > NOTE_LIFE {
            return None;
        }
        match note.outcome {
            Ok((signed, expires)) => {
                let binding = Binding { request: note.request, expires, ..request.binding(self.sandbox.id) };
                handover::take_over(self.sandbox, &signed, &binding, self.entry).map(Earlier::Allowed)
            }
            Err(reason) => {
                handover::is_first_use(self.sandbox, note.request, self.entry).then_some(Earlier::Refused(reason))
            }
        }
    }

    pub fn leave(&self, result: &Result<Approval, Refusal>) {
        match result {
            Ok(Approval { request, decision: Some(signed), .. }) => {
                self.write(request.id, Ok((signed.clone(), request.expires)))
            }
            // A rule allowed it, and will for the others.
            Ok(_) => {}
            Err(refusal) => self.leave_refusal(&refusal.to_string()),
        }
    }

    pub fn leave_refusal(&self, reason: &str) {
        self.write(CallId::random(&mut rand::rng()), Err(reason.to_owned()));
    }

    /// If this fails the person is asked twice, and nothing worse.
    fn write(&self, request: CallId, outcome: Result<(Signed, Timestamp), String>) {
        let note = Note { entry: self.entry.to_owned(), left: now(), request, outcome };
        let _ = self.lock.as_ref().map(|_| fs::write(&self.note, files::versioned(&note)));
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let _ = self.lock.as_ref().map(|_| fs::remove_file(self.note.with_extension("asking")));
    }
}
