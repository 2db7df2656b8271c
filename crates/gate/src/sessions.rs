//! Ends conversations at once, with no need to reach the approver.
//!
//! What was allowed for a session is bound to its generation. Ending one counts the generation up.

use countersign_core::call::{Session, SessionKey};
use countersign_core::id::Digest;
use countersign_core::message::Event;
use countersign_home::files;
use serde::{Deserialize, Serialize};

use crate::{Refusal, Sandbox, journal, link};

const FOLDER: &str = "sessions";

#[derive(Serialize, Deserialize)]
struct Ended {
    generation: u64,
}

pub fn current(sandbox: &Sandbox, agent: &str, id: &str) -> Result<Session, Refusal> {
    let ended = files::read_versioned::<Ended>(&sandbox.path(&format!("{FOLDER}/{}", Digest::of_json(&(agent, id)))))?;
    Ok(Session { id: id.to_owned(), generation: ended.map_or(0, |ended| ended.generation) })
}

pub fn end(sandbox: &Sandbox, agent: &str, id: &str) -> Result<(), Refusal> {
    let session = current(sandbox, agent, id)?;
    let ended = Ended { generation: session.generation + 1 };
    files::replace(&sandbox.path_in(FOLDER, Digest::of_json(&(agent, id)))?, &files::versioned(&ended))?;
    journal::append(sandbox, &Event::SessionEnded(SessionKey::new(sandbox.id, agent, &session)))?;
    link::ensure_running(sandbox)
}
