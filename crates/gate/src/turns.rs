//! Tells the person that a turn has ended, and knows whether they want it to wait for them.

use countersign_core::call::Origin;
use countersign_core::content;
use countersign_core::id::CallId;
use countersign_core::message::Event;
use countersign_core::rule_set::Header;
use countersign_core::turn::{Ending, Finished, Replies, kept_message};
use countersign_home::{now, secrets_in_environment};

use crate::rulebook::Rulebook;
use crate::{Sandbox, journal, link};

impl Sandbox {
    /// `None` without a copy of the rules.
    fn in_header<T>(&self, read: impl FnOnce(&Header) -> T) -> Option<T> {
        link::refresh_rules(self);
        Rulebook::of(self).ok().flatten().map(|rulebook| read(rulebook.header()))
    }

    /// Whether the person has said that nobody is watching.
    pub fn is_unattended(&self) -> bool {
        self.in_header(|header| header.unattended.is_some()) == Some(true)
    }

    /// Not where they are known to be out of reach.
    pub fn waits_for_replies(&self) -> bool {
        let is_wanted = |header: &Header| match header.replies {
            _ if header.unattended.is_some() || header.is_stopped => false,
            Replies::Off => false,
            Replies::Sandboxes => self.is_remote(),
            Replies::Everywhere => true,
        };
        self.in_header(is_wanted) == Some(true) && link::has_current_rules(self)
    }

    /// With as much of the agent's message as may leave the sandbox.
    pub fn finished(&self, mut origin: Origin, ending: Ending, message: &str) -> Finished {
        self.add_context(&mut origin);
        let kept = self.keeps_prompts().then(|| kept_message(&content::without(&secrets_in_environment(), message)));
        Finished::new(CallId::random(&mut rand::rng()), now(), origin, ending, kept.unwrap_or_default())
    }

    /// A failure is only logged, since the agent is to go on as it would alone.
    pub fn report_finished(&self, finished: Finished) {
        match journal::append(self, &Event::Finished(Box::new(finished))) {
            // Its sandbox may end with its turn.
            Ok(()) => self.send_last_news(),
            Err(error) => tracing::warn!("the end of a turn is not reported: {error}"),
        }
    }
}
