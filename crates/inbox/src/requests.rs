//! The life of a request: admitted, then answered, settled by a rule, or closed when its time is up.

use std::sync::Arc;

use countersign_core::call::Call;
use countersign_core::change::Change;
use countersign_core::files::Unseen;
use countersign_core::id::{CallId, Nonce};
use countersign_core::memory;
use countersign_core::message::{Authority, Binding, Choice, Decision, Outcome, Request};
use countersign_core::policy::Policy;
use countersign_core::rule::{PathPattern, Rule};
use countersign_core::time::Timestamp;
use countersign_core::verdict::{self, Case, Judgement, Ruling, Terms, Verdict};
use rand_core::CryptoRng;

use crate::entry::StoredEntry;
use crate::rules::RulesByKey;
use crate::sync::ToDevice;
use crate::view::Background;
use crate::words::Hush;
use crate::{
    Answer, Effect, Event, Inbox, Now, Received, Rejected, Sender, Step, StoredAnswer, Waiting, Write, check_count,
    notes,
};

const MOST_CHANGES_WAITING: usize = 20;

/// What a request is judged by: all of the rules on a computer, and on a phone those that came with it.
#[derive(Clone, Copy)]
pub(crate) struct Judge<'a> {
    pub policy: &'a Policy,
    pub rules: &'a RulesByKey,
    pub bound_folders: &'a [PathPattern],
}

impl Judge<'_> {
    /// The files are in the sandbox, so all that is known of them is what its gate reported.
    fn judge<'a>(&'a self, received: &'a Received, now: Now) -> (Case<'a>, Terms<'a>, Judgement) {
        let Received { request, sender, unread, .. } = received;
        let case = Case {
            invite: Some(sender.invite),
            session: request.origin.session_key(sender.sandbox.id),
            other_now: (now.steady != now.time).then_some(now.steady),
            ..Case::new(&request.call, &request.parts, &request.origin, now.time)
        };
        let mut terms = self.policy.terms(case.invite, self.bound_folders);
        terms.is_incomplete |= !unread.is_empty();
        (case, terms, verdict::judge(&case, &terms, self.rules, &Unseen))
    }

    pub fn view_of(&self, received: Received, deadline: Timestamp, now: Now, rng: &mut impl CryptoRng) -> Waiting {
        let (case, terms, judgement) = self.judge(&received, now);
        let mut offers = memory::offers(&case, &terms, &judgement, Nonce::random(rng));
        if let Some(listed) = &received.request.sight.listed {
            offers.retain_mut(|offer| offer.limit_to(listed));
        }
        Waiting {
            request: received.request.clone(),
            invite_name: self.policy.invites.get(&received.sender.invite).map(|invite| invite.name.clone()),
            deadline,
            shown_from: now.uptime,
            verdict: judgement.verdict,
            offers,
            notes: notes::on(&received, &judgement, self.policy.rules().filter(|rule| rule.scope.holds(&case))),
            background: Background { open: open_parts(&judgement), is_first_use: false },
            is_quiet: false,
            is_on_a_phone: false,
            hush: Hush::of(&received.request, &judgement, now),
            received: Some(received),
        }
    }
}

impl Inbox {
    pub(crate) fn find(&self, id: CallId) -> Option<&Arc<Waiting>> {
        self.waiting.iter().find(|waiting| waiting.request.id == id)
    }

    fn as_judge(&self) -> Judge<'_> {
        Judge { policy: &self.policy, rules: &self.rules, bound_folders: &self.bound_folders }
    }

    /// A request as the person is to see it.
    pub fn view_of(&self, received: Received, deadline: Timestamp, now: Now, rng: &mut impl CryptoRng) -> Waiting {
        self.as_judge().view_of(received, deadline, now, rng)
    }

    /// How `waiting` ends without a person, if it does. Otherwise its judgement, if that is still to be shown.
    pub(crate) fn without_a_person(&self, waiting: &Waiting, now: Now) -> Result<Outcome, Option<Box<Judgement>>> {
        if waiting.deadline <= now.time {
            return Ok(Outcome::Unanswered);
        }
        let Some(received) = &waiting.received else { return Err(None) };
        if !self.takes_requests(&received.sender, now) {
            return Ok(Outcome::Failed { cause: ENDED_INVITE.into() });
        }
        let judge = self.as_judge();
        let (.., judgement) = judge.judge(received, now);
        // Another device has answered it. The gate is to use that answer, and its receipt will close the request.
        if judgement.follows_from_answer_to(waiting.request.id) {
            return Err(None);
        }
        match judgement.ruling {
            Ruling::Allow(by) => Ok(Outcome::Allowed(by)),
            Ruling::Deny(by) => Ok(Outcome::Denied(by)),
            Ruling::Ask { .. } => Err(Some(Box::new(judgement))),
        }
    }

    pub(crate) fn takes_requests(&self, sender: &Sender, now: Now) -> bool {
        let invite = self.policy.invites.get(&sender.invite);
        invite.is_some_and(|invite| self.policy.is_live(invite, now.earliest()) && !invite.is_for_joining)
    }

    pub(crate) fn raise(&mut self, step: &mut Step, request: Arc<Request>) -> Result<(), Rejected> {
        if self.waiting.iter().filter(|waiting| waiting.received.is_none()).count() >= MOST_CHANGES_WAITING {
            let why = format!("{MOST_CHANGES_WAITING} changes are already waiting; answer some first");
            return Err(Rejected::BadInput(why));
        }
        // It is not stored, since whoever waits for it would not outlive a restart.
        let waiting = Arc::new(Waiting::own(request));
        self.waiting.push(waiting.clone());
        step.effects.push(Effect::Asked(waiting));
        Ok(())
    }

    pub(crate) fn record_own_change(&self, step: &mut Step, request: Arc<Request>, now: Now) {
        self.close(step, &Waiting::own(request), self.own_yes(), Vec::new(), now);
    }

    pub(crate) fn own_yes(&self) -> Outcome {
        Outcome::Allowed(Authority::Person { device: self.own_id(), choice: Choice::Once, reason: None })
    }

    pub(crate) fn answer(
        &mut self,
        step: &mut Step,
        id: CallId,
        mut answer: Answer,
        (now, midnight): (Now, Option<Timestamp>),
        rng: &mut impl CryptoRng,
    ) -> Result<(), Rejected> {
        let waiting = self.find(id).filter(|waiting| now.time < waiting.deadline).ok_or(Rejected::NotWaiting)?.clone();
        waiting.settle_reason(&mut answer)?;
        let edited = waiting.edit_in(&answer)?;
        let is_no = answer.choice == Choice::Deny;
        // A denial that began by a clock that is behind would end early.
        let mut rules = waiting.rules_for(&answer, if is_no { now.latest() } else { now.time }, midnight, rng)?;
        rules.retain(|new| !self.rules.has_same_as(new));
        if !rules.is_empty() {
            check_count(self.policy.rules.len() + rules.len(), !is_no)?;
        }

        let (device, choice) = (self.own_id(), answer.choice);
        let outcome = match choice {
            Choice::Deny => Outcome::Denied(Authority::Person { device, choice, reason: answer.reason }),
            _ => Outcome::Allowed(Authority::Person { device, choice, reason: answer.reason }),
        };
        self.close_edited(step, &waiting, (outcome, edited), rules, now);
        if let Some(invite) = waiting.invite() {
            self.flood.answered(invite);
        }
        Ok(())
    }

    /// Ends a request. Its outcome, its rules and its decision are stored together.
    pub(crate) fn close(&self, step: &mut Step, waiting: &Waiting, outcome: Outcome, rules: Vec<Rule>, now: Now) {
        self.close_edited(step, waiting, (outcome, None), rules, now);
    }

    /// The same with the call that the person may have made of it.
    fn close_edited(
        &self,
        step: &mut Step,
        waiting: &Waiting,
        (outcome, edited): (Outcome, Option<Call>),
        rules: Vec<Rule>,
        now: Now,
    ) {
        let mut version = self.policy.version.clone();
        if let Some(entry) =
            self.change(step, rules.into_iter().map(|rule| Change::AddRule(Box::new(rule))).collect(), now)
        {
            version.advance(self.own_id(), entry);
        }
        let mut record = waiting.request.record(outcome.clone());
        if let Some(call) = &edited {
            (record.call, record.edited_from) = (call.abridged(), Some(waiting.request.call.action.subject().into()));
        }
        if !self.policy.settings.prompts {
            record.forget_prompts();
        }
        let kept = StoredEntry::new(record, waiting.sender());
        match &waiting.received {
            Some(_) if outcome == Outcome::Unanswered => {}
            Some(Received { binding, sender, .. }) => {
                let edited = edited.map(|call| call.action.subject().to_owned());
                let decision = Decision { binding: *binding, rules: version, outcome: outcome.clone(), edited };
                step.effects.push(Effect::Decide(Box::new(decision.clone()), sender.clone()));
                let answer = StoredAnswer {
                    decision,
                    sender: sender.clone(),
                    deadline: waiting.deadline,
                    is_uncollected: false,
                };
                step.writes.push(Write::Answer(Box::new(answer)));
            }
            // No gate reports a change to Countersign, so the other devices hear of it from here.
            None => {
                let tell = |peer| Effect::ToDevice(peer, ToDevice::History(vec![kept.clone()]));
                step.effects.extend(self.peers().into_iter().map(|peer| tell(peer.keys)));
            }
        }
        step.writes.push(Write::Keep { entries: vec![kept], is_confirmed: false });
        self.note_missed(step, waiting, &outcome, now);
        step.writes.push(Write::Close(waiting.request.id, outcome));
    }

    /// For a request that is not admitted. Nothing is stored, so the gate may ask again.
    pub(crate) fn refusal(&self, binding: Binding, sender: Sender, why: &str) -> Effect {
        let (rules, outcome) = (self.policy.version.clone(), Outcome::Failed { cause: why.into() });
        Effect::Decide(Box::new(Decision { binding, rules, outcome, edited: None }), sender)
    }

    pub(crate) fn review(&mut self, step: &mut Step, now: Now, rng: &mut impl CryptoRng) {
        for index in 0..self.waiting.len() {
            let old = self.waiting[index].clone();
            match (self.without_a_person(&old, now), &old.received) {
                (Ok(_), _) => step.effects.push(Effect::Then(Event::Settle(old.request.id))),
                (Err(Some(judgement)), Some(received))
                    if judgement.verdict != old.verdict
                        || open_parts(&judgement) != old.background.open
                        || judgement.hold().is_some() != (old.hush == Some(Hush::Paused)) =>
                {
                    let mut fresh = self.view_of(received.clone(), old.deadline, now, rng);
                    fresh.background.is_first_use = old.background.is_first_use;
                    self.waiting[index] =
                        Arc::new(Waiting { shown_from: old.shown_from, is_quiet: old.is_quiet, ..fresh });
                }
                (Err(_), _) => {}
            }
        }
    }
}

pub(crate) const ENDED_INVITE: &str = "this invite has been revoked or has expired";

fn open_parts(judgement: &Judgement) -> Vec<bool> {
    judgement.findings.iter().map(|finding| finding.verdict >= Verdict::Ask).collect()
}
