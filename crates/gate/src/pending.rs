//! A call that needs the person.

use std::time::{Duration, Instant};

use countersign_core::amendment::Takes;
use countersign_core::id::Digest;
use countersign_home::now;

use crate::earlier::State;
use crate::held::HeldCall;
use crate::wait::{self, Answered};
use crate::{Approval, Asked, Refusal, before_edit};

/// Nobody hears of it until it is waited on.
#[must_use]
pub struct PendingCall(pub(crate) Box<HeldCall>);

impl PendingCall {
    /// With the definitions of all the server's tools, which an answer for the whole server is limited to.
    pub fn with_listing(mut self, listed: Vec<Digest>) -> Self {
        self.0.request.sight.listed = Some(listed);
        self
    }

    /// For a front that can pass on an edit or a note, and will spend the approval [as amended](Approval::spend_amended).
    pub fn taking(mut self, takes: Takes) -> Self {
        self.0.request.sight.takes = takes;
        self
    }

    /// Blocks until the person has answered, `timeout` has passed, or `is_cancelled`.
    pub fn wait(self, timeout: Duration, is_cancelled: &dyn Fn() -> bool) -> Result<Approval, Refusal> {
        self.wait_in_spells(timeout, timeout, is_cancelled)
    }

    /// For an agent that will wait only for `spell` at a time. The request stays open for `life`, and the same call, made
    /// again among the same peers, takes it up. The approver then repeats any answer that it has given meanwhile.
    pub fn wait_in_spells(
        self,
        spell: Duration,
        life: Duration,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Approval, Refusal> {
        let (mut held, started) = (*self.0, Instant::now());
        let resumption = held.checkpoint.as_ref().filter(|_| life > spell).map(|here| here.for_open_requests());
        if let Some(here) = held.checkpoint.clone().filter(|here| here.has_peers()) {
            match here.take_turn(&held.sandbox, &held.request, started + spell) {
                Ok(Some(turn)) => held.turn = Some(turn),
                // A peer is still asking, and has used up this one's time.
                Ok(None) if resumption.is_some() => return Err(Refusal::StillWaiting),
                Ok(None) => return Err(Refusal::Unanswered { waited: spell, discarded: None }),
                Err(refusal) => return Err(held.refuse(refusal)),
            }
            held.earlier = here.take(&held.sandbox, &held.request, None);
            if let Err(refusal) = held.judge_again() {
                return Err(held.refuse(refusal));
            }
            held = match held.decide() {
                Asked::Allowed(approval) => return Ok(approval),
                Asked::Refused(refusal) => return Err(refusal),
                Asked::Pending(pending) => *pending.0,
            };
        }

        let open = held.take_open_request();
        let is_sent = open.is_some();
        match open {
            Some(open) => held.request = open,
            None => {
                held.request.expires = now() + life.saturating_sub(started.elapsed());
                held.request.sight.before_edit = before_edit::look(&held.request);
                held.sandbox.add_context(&mut held.request.origin);
            }
        }
        let answered = wait::for_answer(&mut held, is_sent, (started, spell), is_cancelled);
        match (answered, resumption) {
            (Ok(_), _) if is_cancelled() => Err(held.refuse(Refusal::Cancelled)),
            (Ok(Answered { by, decision, edited }), _) => match edited.map_or(Ok(()), |command| held.edit(&command)) {
                Ok(()) => Ok(Approval::new(held, by, decision)),
                Err(refusal) => Err(held.refuse(refusal)),
            },
            (Err(Refusal::StillWaiting), None) => {
                Err(held.refuse(Refusal::Unanswered { waited: spell, discarded: None }))
            }
            (Err(Refusal::StillWaiting), Some(open)) => {
                if let Err(error) = open.leave(&held.sandbox, &held.request, State::Open) {
                    return Err(held.refuse(error.into()));
                }
                if let Some(waiting) = held.waiting.take() {
                    waiting.finish();
                }
                held.is_recorded = true;
                Err(held.refuse(Refusal::StillWaiting))
            }
            (Err(refusal), _) => Err(held.refuse(refusal)),
        }
    }

    /// Waits on a thread of its own, and gives `then` the result there.
    pub fn wait_then(
        self,
        timeout: Duration,
        is_cancelled: impl Fn() -> bool + Send + 'static,
        then: impl FnOnce(Result<Approval, Refusal>) + Send + 'static,
    ) {
        let (give, given) = std::sync::mpsc::channel::<(Self, Box<dyn FnOnce(_) + Send>)>();
        let thread = std::thread::Builder::new().spawn(move || {
            if let Ok((pending, then)) = given.recv() {
                then(pending.wait(timeout, &is_cancelled));
            }
        });
        match thread {
            Ok(_) => drop(give.send((self, Box::new(then)))),
            Err(error) => then(Err(self.0.refuse(Refusal::Failed(format!("too many calls are waiting ({error})"))))),
        }
    }

    /// The same for a task.
    pub async fn answer(
        self,
        timeout: Duration,
        is_cancelled: impl Fn() -> bool + Send + 'static,
    ) -> Result<Approval, Refusal> {
        let (done, result) = tokio::sync::oneshot::channel();
        self.wait_then(timeout, is_cancelled, move |answer| drop(done.send(answer)));
        result.await.unwrap_or(Err(Refusal::Cancelled))
    }
}
