//! Requests that ran out of time. The person can allow such a call once, for the agent's next try.

use std::sync::Arc;
use std::time::Duration;

use countersign_core::id::{CallId, KeyId};
use countersign_core::message::{Choice, Outcome, Request};
use countersign_core::same_call::CallIdentity;
use countersign_core::time::Timestamp;
use rand_core::CryptoRng;

use crate::{Inbox, Now, Rejected, Sender, Step, Waiting, Write};

/// How long a missed request is listed, and then how long a yes waits for its retry.
const LIFE: Duration = Duration::from_secs(24 * 3600);
/// Older ones are left to history.
const MOST_MISSED: usize = 200;

/// The request itself is only on disk.
#[derive(Clone)]
pub struct MissedCall {
    pub id: CallId,
    pub at: Timestamp,
    /// When it is forgotten, and any yes with it.
    pub until: Timestamp,
    pub is_allowed: bool,
    pub(crate) sandbox: KeyId,
    agent: String,
    /// The identity of an MCP call leaves this out, since a hook and a proxy may see it from different folders.
    directory: String,
    call: CallIdentity,
}

impl MissedCall {
    pub fn new(request: &Request, sender: &Sender, at: Timestamp, until: Timestamp, is_allowed: bool) -> Self {
        let (sandbox, agent) = (sender.sandbox.id, request.origin.agent.clone());
        let directory = request.origin.directory.clone();
        Self { id: request.id, at, until, is_allowed, sandbox, agent, directory, call: CallIdentity::of(request) }
    }

    /// `None` for a request that is not known whole, and so cannot be told from another, or that no plain yes answers.
    fn of(waiting: &Waiting, now: Now) -> Option<Self> {
        if waiting.request.call.action.wants_words() {
            return None;
        }
        let received = waiting.received.as_ref().filter(|received| received.unread.is_empty())?;
        Some(Self::new(&waiting.request, &received.sender, waiting.deadline.min(now.time), now.time + LIFE, false))
    }

    fn is_same_as(&self, other: &Self) -> bool {
        (self.sandbox, &self.agent, &self.directory) == (other.sandbox, &other.agent, &other.directory)
            && self.call.is_same_as(&other.call)
    }
}

impl Inbox {
    /// For each missed request that has no yes, when it is forgotten. One that is listed later is forgotten later.
    pub fn missed_until(&self) -> Vec<Timestamp> {
        self.missed.iter().filter(|missed| !missed.is_allowed).map(|missed| missed.until).collect()
    }

    pub(crate) fn find_missed(&self, id: CallId, now: Now) -> Result<&MissedCall, Rejected> {
        self.missed.iter().find(|missed| missed.id == id && now.time < missed.until).ok_or(Rejected::NotMissed(id))
    }

    pub(crate) fn allow_on_retry(
        &mut self,
        step: &mut Step,
        id: CallId,
        now: Now,
        rng: &mut impl CryptoRng,
    ) -> Result<(), Rejected> {
        let missed = self.find_missed(id, now)?;
        let is_retry = |waiting: &&Arc<Waiting>| {
            now.time < waiting.deadline
                && waiting.sandbox() == Some(missed.sandbox)
                && MissedCall::of(waiting, now).is_some_and(|retry| retry.is_same_as(missed))
        };
        if let Some(retry) = self.waiting.iter().find(is_retry).map(|waiting| waiting.request.id) {
            return self.answer(step, retry, Choice::Once.into(), (now, None), rng);
        }
        step.writes.push(Write::AllowOnRetry { id, until: now.time + LIFE });
        Ok(())
    }

    pub(crate) fn is_allowed_on_retry(&self, waiting: &Waiting, now: Now) -> bool {
        let mut allowed = self.missed.iter().filter(|missed| missed.is_allowed && now.time < missed.until).peekable();
        allowed.peek().is_some()
            && MissedCall::of(waiting, now).is_some_and(|retry| allowed.any(|missed| missed.is_same_as(&retry)))
    }

    /// Lists a request that ends unanswered. One that is decided takes the same call off the list, and uses up its yes.
    pub(crate) fn note_missed(&self, step: &mut Step, waiting: &Waiting, outcome: &Outcome, now: Now) {
        let is_missed = match outcome {
            Outcome::Unanswered | Outcome::Unreachable { .. } => true,
            Outcome::Allowed(_) | Outcome::Denied(_) => false,
            Outcome::Cancelled | Outcome::Failed { .. } => return,
        };
        let Some((new, sender)) = MissedCall::of(waiting, now).zip(waiting.sender()) else { return };
        let just_missed = step.writes.iter().filter_map(|write| match write {
            Write::Miss(missed, ..) => Some(&**missed),
            _ => None,
        });
        let (same, others): (Vec<_>, Vec<_>) =
            self.missed.iter().chain(just_missed).partition(|old| old.is_same_as(&new));
        // A yes that the person has already given to the same call stands.
        if is_missed && same.iter().any(|old| old.is_allowed) {
            return;
        }
        let mut unanswered = Vec::from_iter(others.into_iter().filter(|old| !old.is_allowed));
        unanswered.sort_by_key(|old| std::cmp::Reverse(old.at));
        let too_old = unanswered.into_iter().skip(MOST_MISSED - usize::from(is_missed));
        let forgotten = Vec::from_iter(same.into_iter().chain(too_old).map(|old| Write::ForgetMissed(old.id)));
        step.writes.extend(forgotten);
        if is_missed {
            step.writes.push(Write::Miss(Box::new(new), waiting.request.clone(), sender.clone()));
        }
    }
}
