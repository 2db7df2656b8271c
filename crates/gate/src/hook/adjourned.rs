//! Requests that outlast their hook, for agents that will not wait. The same call, made again, takes the request up.
//!
//! Only the request's id and times are kept. The approver repeats an answer that it has given meanwhile, and that is
//! checked and used up like any other.

use std::fs;
use std::time::Instant;

use countersign_core::id::CallId;
use countersign_core::time::Timestamp;
use countersign_home::{files, now};
use serde::{Deserialize, Serialize};

use super::limits::Limits;
use super::twins::note_path;
use crate::decide::Hearing;
use crate::{Refusal, Sandbox};

#[derive(Serialize, Deserialize)]
struct Open {
    id: CallId,
    made: Timestamp,
    expires: Timestamp,
}

pub fn instructions() -> String {
    "This call has not run yet: it is unanswered, and still waiting for the user's approval in Countersign. Make the \
     same call again now, with exactly the same arguments, to keep waiting. The user will not be asked twice."
        .into()
}

/// Waits for the person. Returns whether the request is to stay open, with no answer yet.
pub fn wait(sandbox: &Sandbox, hearing: &mut Hearing, limits: &Limits, started: Instant) -> Result<bool, Refusal> {
    let patience = limits.wait.saturating_sub(started.elapsed());
    if limits.life == limits.wait {
        hearing.wait(sandbox, patience, &|| false);
        return Ok(false);
    }
    let (path, request) = (note_path(sandbox, &hearing.request, "open")?, &mut hearing.request);
    // Of two runs at once, only one removes the file.
    let open = files::read_versioned::<Open>(&path).ok().flatten().filter(|_| fs::remove_file(&path).is_ok());
    match open.filter(|open| now() < open.expires) {
        Some(open) => (request.id, request.made, request.expires) = (open.id, open.made, open.expires),
        None => request.expires = now() + limits.life,
    }
    hearing.attend(sandbox, patience, &|| false);
    let open = Open { id: hearing.request.id, made: hearing.request.made, expires: hearing.request.expires };
    let is_unanswered = matches!(hearing.standing.settled, Some(Err(Refusal::Unanswered { .. })));
    Ok(is_unanswered && now() < open.expires && matches!(files::create_once(&path, &files::versioned(&open)), Ok(true)))
}
