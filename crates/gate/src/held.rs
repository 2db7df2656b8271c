//! A call from the moment that it is asked about until its outcome is on disk.

use std::borrow::Cow;
use std::sync::Arc;

use countersign_core::agent_check::AgentCheck;
use countersign_core::call::{Call, Origin};
use countersign_core::content;
use countersign_core::id::CallId;
use countersign_core::message::{Authority, Event, Outcome, Record, Request};
use countersign_core::part::Part;
use countersign_core::preflight::Observation;
use countersign_core::verdict::{Caller, Ruling};
use countersign_home::{FileError, now, secrets_in_environment};

use crate::earlier::{Checkpoint, EarlierApproval, PeerLock};
use crate::question::files_of;
use crate::rulebook::{self, Judged};
use crate::wait::WaitingFile;
use crate::{Approval, Asked, PendingCall, Question, Refusal, Sandbox, journal, link};

pub struct HeldCall {
    pub sandbox: Arc<Sandbox>,
    /// As the person and history see it, with secrets hidden.
    pub request: Request,
    /// The call with its secrets, if it has any.
    pub unscreened: Option<Call>,
    /// The request that the person answered, if they edited its command.
    pub asked: Option<Box<Request>>,
    /// What its front added to its parts, and where else it may run. An edit is judged with both.
    pub further_parts: Vec<Part>,
    pub other_origins: Vec<Origin>,
    pub caller: Option<Caller>,
    pub judged: Judged,
    pub checkpoint: Option<Checkpoint>,
    /// What an earlier checkpoint made of it.
    pub earlier: Option<EarlierApproval>,
    pub preflight: Option<Observation>,
    pub is_recorded: bool,
    pub waiting: Option<WaitingFile>,
    pub turn: Option<PeerLock>,
}

impl HeldCall {
    pub fn new(sandbox: &Arc<Sandbox>, question: Question<'_>) -> Result<Self, Refusal> {
        let Question {
            origin,
            mut call,
            sight,
            secrets,
            further_part,
            other_origins,
            agent_check,
            caller,
            checkpoint,
            is_step_of,
            is_recorded,
            ..
        } = question;
        let mut parts = countersign_shell::parts(&call, &origin, files_of(&origin), &sandbox.guard)?;
        let further_parts = Vec::from_iter(further_part.into_iter().chain(agent_check.map(Part::AgentCheck)));
        parts.extend(further_parts.iter().cloned());
        let known = || secrets.map_or_else(|| Cow::Owned(secrets_in_environment()), Cow::Borrowed);
        let mut unscreened = None;
        if let Some((secret, shown)) = content::secret_in(&call, known)? {
            parts.push(secret);
            let args = std::mem::replace(&mut call.args, shown);
            unscreened = Some(Call { action: call.action.clone(), args });
        }
        let (id, made) = (CallId::random(&mut rand::rng()), now());
        let mut request = Request { id, call, parts, origin, sight, made, expires: made };

        let earlier = checkpoint.as_ref().and_then(|here| here.take(sandbox, &request, is_step_of));
        if let Some(earlier) = &earlier {
            // The first checkpoint knows best whose call it is, and so what was allowed for the conversation.
            request.origin = Origin { directory: request.origin.directory, ..earlier.request.origin.clone() };
        }
        Ok(Self {
            judged: rulebook::judge(sandbox, &request, unscreened.as_ref(), caller)?,
            sandbox: sandbox.clone(),
            request,
            unscreened,
            asked: None,
            further_parts,
            other_origins,
            caller,
            checkpoint,
            earlier,
            preflight: None,
            is_recorded,
            waiting: None,
            turn: None,
        })
    }

    /// Judges a call that would ask again, if the agent may decide the routine and its own checks are on.
    pub fn offered_to_the_agent(mut self, checks_are_on: Option<&(dyn Fn() -> bool + Sync)>) -> Result<Self, Refusal> {
        let agent = &self.request.origin.agent;
        let may_decide = self.judged.header().is_some_and(|header| header.deciding_agents.contains(agent));
        if may_decide
            && matches!(self.judged.judgement.ruling, Ruling::Ask { .. })
            && checks_are_on.is_some_and(|are_on| are_on())
        {
            self.request.parts.push(Part::AgentCheck(AgentCheck::Follows));
            let _ = self.judge_again()?;
        }
        Ok(self)
    }

    /// By the copy of the rules as it is now.
    pub fn judge_again(&mut self) -> Result<Ruling, Refusal> {
        self.judged = rulebook::judge(&self.sandbox, &self.request, self.unscreened.as_ref(), self.caller)?;
        Ok(self.judged.judgement.ruling.clone())
    }

    /// A `deny` or a stop wins over an earlier yes, and the person's no wins over a later `allow`.
    pub fn decide(mut self) -> Asked {
        let answer = self.earlier.as_ref().and_then(|earlier| earlier.answer.clone());
        match (self.judged.judgement.ruling.clone(), answer) {
            (Ruling::Deny(by), _) => {
                // The record then closes the request that was left open.
                if let Some(open) = self.take_open_request() {
                    (self.request.id, self.earlier) = (open.id, None);
                }
                Asked::Refused(self.refuse(Refusal::Denied(by)))
            }
            (Ruling::Ask { .. }, Some(Err(refusal)))
            | (_, Some(Err(refusal @ Refusal::Denied(Authority::Person { .. })))) => Asked::Refused(refusal),
            (_, Some(Ok(by))) => {
                let edited = self.earlier.as_mut().and_then(|earlier| earlier.edited.take());
                match edited.map_or(Ok(()), |command| self.edit(&command)) {
                    Ok(()) => Asked::Allowed(Approval::new(self, by, None)),
                    Err(refusal) => Asked::Refused(self.refuse(refusal)),
                }
            }
            (Ruling::Allow(by), _) if !self.has_open_request() => Asked::Allowed(Approval::new(self, by, None)),
            // Only the approver knows whether the person has answered an open request since the agent's last try.
            (Ruling::Allow(_), _) | (Ruling::Ask { .. }, None) => {
                self.earlier = None;
                Asked::Pending(PendingCall(Box::new(self)))
            }
        }
    }

    fn open_requests(&self) -> Option<Checkpoint> {
        self.checkpoint.as_ref().filter(|here| here.has_peers()).map(Checkpoint::for_open_requests)
    }

    fn has_open_request(&self) -> bool {
        self.open_requests().is_some_and(|open| open.has_entry_for(&self.sandbox, &self.request))
    }

    pub fn take_open_request(&self) -> Option<Request> {
        self.open_requests()?.take(&self.sandbox, &self.request, None).map(|open| open.request)
    }

    pub fn refuse(mut self, refusal: Refusal) -> Refusal {
        if let Err(error) = self.record(refusal.outcome()) {
            tracing::error!(request = %self.request.id, "a refusal is not in history: {error}");
        }
        if let Some(turn) = &self.turn {
            turn.leave_refusal(&self.sandbox, self.asked.as_deref().unwrap_or(&self.request), &refusal);
        }
        tracing::info!(request = %self.request.id, kind = self.request.call.action.kind(), "refused: {}", refusal.for_log());
        if !matches!(refusal, Refusal::Cancelled | Refusal::StillWaiting | Refusal::Unreachable(_)) {
            link::deliver_if_ending(&self.sandbox);
        }
        refusal
    }

    pub fn record(&mut self, outcome: Outcome) -> Result<(), FileError> {
        let was_allowed_before = self.earlier.as_ref().is_some_and(|earlier| !matches!(earlier.answer, Some(Err(_))));
        let is_news = !was_allowed_before || self.preflight.is_some() || !matches!(outcome, Outcome::Allowed(_));
        if self.is_recorded || !is_news {
            return Ok(());
        }
        let mut record = Record { preflight: self.preflight.take(), ..self.request.record(outcome) };
        record.edited_from = self.asked.as_ref().map(|asked| asked.call.action.subject().to_owned());
        let is_by_rules = !matches!(record.outcome.authority(), None | Some(Authority::Person { .. }));
        record.seen_by = self.checkpoint.as_ref().and_then(Checkpoint::peer).filter(|_| is_by_rules).map(str::to_owned);
        let judgement = &self.judged.judgement;
        if !judgement.is_stopped() {
            record.rules = judgement.rule_ids();
            record.trials = judgement.trials.iter().map(|rule| (rule.id, rule.effect)).collect();
        }
        journal::append(&self.sandbox, &Event::Call(Box::new(record)))?;
        if let Some(waiting) = self.waiting.take() {
            waiting.finish();
        }
        self.sandbox.wake_link();
        Ok(())
    }
}
