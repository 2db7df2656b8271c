//! Ends conversations at once, with no need to reach the approver.
//!
//! What was allowed for a session is bound to its generation. Ending one counts the generation up.

use countersign_core::call::{Origin, Session, SessionKey};
use countersign_core::id::Digest;
use countersign_core::message::Event;
use countersign_home::{Asker, files};
use serde::{Deserialize, Serialize};

use crate::{Refusal, Sandbox, journal, rulebook};

const FOLDER: &str = "sessions";

#[derive(Serialize, Deserialize)]
struct Ended {
    generation: u64,
}

impl Sandbox {
    pub fn origin_of(&self, asker: &Asker) -> Result<Origin, Refusal> {
        let session = asker.session.as_deref().map(|id| self.session(asker.agent, id)).transpose()?;
        Ok(Origin { session, ..asker.origin() })
    }

    fn session(&self, agent: &str, id: &str) -> Result<Session, Refusal> {
        let ended = files::read_versioned::<Ended>(&self.path(&format!("{FOLDER}/{}", Digest::of_json(&(agent, id)))))?;
        Ok(Session { id: id.to_owned(), generation: ended.map_or(0, |ended| ended.generation) })
    }

    /// For an agent that may use the id again. One that is paused or stopped does not end, or resuming it would lift that.
    pub fn end_session(&self, agent: &str, id: &str) -> Result<(), Refusal> {
        let session = self.session(agent, id)?;
        if rulebook::is_held(self, &Origin { session: Some(session.clone()), ..Origin::of(agent) })? {
            return Ok(());
        }
        let ended = Ended { generation: session.generation + 1 };
        files::replace(&self.path_in(FOLDER, Digest::of_json(&(agent, id)))?, &files::versioned(&ended))?;
        self.report_ended(agent, &session);
        self.send_last_news();
        Ok(())
    }

    /// Has the approver drop the rules of a session that will make no further call.
    pub fn report_ended(&self, agent: &str, session: &Session) {
        self.forget_prompts_of(agent, session);
        match journal::append(self, &Event::SessionEnded(SessionKey::new(self.id(), agent, session))) {
            Ok(()) => self.wake_link(),
            Err(error) => tracing::warn!("the end of a session is not reported: {error}"),
        }
    }
}
