//! Reading the letters of gates. One that cannot be trusted is dropped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use countersign_core::alert::{Alert, AlertKind};
use countersign_core::call::Action;
use countersign_core::change::Change;
use countersign_core::definition::Pin;
use countersign_core::id::KeyId;
use countersign_core::json::Unreadable;
use countersign_core::keys::Purpose;
use countersign_core::message::{
    Authority, Binding, DEFAULT_WAIT, Event, LONGEST_WAIT, Pass, ToApprover, decode_rule_set,
};
use countersign_core::policy::Route;
use countersign_core::signed::Signed;
use countersign_core::time::Timestamp;
use countersign_core::turn::Question;
use rand_core::CryptoRng;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::entry::StoredEntry;
use crate::requests::ENDED_INVITE;
use crate::step::IfNotStored;
use crate::words::Hush;
use crate::{Effect, Inbox, Now, Received, Sender, Step, Write};

/// Mail older than this is a backlog, whose requests are shown only after [`BACKLOG_PAUSE`].
const BACKLOG_AGE: Duration = Duration::from_secs(2);
const BACKLOG_PAUSE: Duration = Duration::from_millis(300);

/// A request that is not in the inbox.
pub struct Arrival {
    pub received: Received,
    json: Box<RawValue>,
    deadline: Timestamp,
    /// Mail that has been lying at the relay may be followed by its cancellation.
    is_backlog: bool,
}

/// What history has on a request.
#[derive(Clone, Copy, Default)]
pub struct Past {
    pub is_settled: bool,
    /// It is for a server of which no call has ever run.
    pub is_first_use: bool,
}

impl Received {
    /// Whether a sandbox may put such a request before the person.
    pub(crate) fn check_kind(&self) -> Result<(), &'static str> {
        match &self.request.call.action {
            Action::Admin { .. } => Err("an invite cannot ask for a change to Countersign"),
            Action::Question { questions } if !Question::can_be_shown(questions) => {
                Err("a request has 1 to 8 questions, of up to 8 options")
            }
            _ => Ok(()),
        }
    }
}

impl Inbox {
    pub(crate) fn read_letter(&mut self, step: &mut Step, signed: &Signed, route: &Route, age: Duration, now: Now) {
        let Ok((signer, json)) = signed.verified_json(Purpose::Letter { to: self.own_id() }) else { return };
        let Ok(letter) = serde_json::from_str::<&RawValue>(json) else { return };
        if self.policy.phones.contains_key(&signer) {
            return self.read_from_phone(step, signer, letter, now.time - age);
        }
        match serde_json::from_str::<BTreeMap<&str, &RawValue>>(json).unwrap_or_default().get("device") {
            Some(letter) => self.read_from_device(step, signer, letter, age, now),
            None => self.read_from_gate(step, signer, letter, (route, age), now),
        }
    }

    /// Every kind of letter that a gate will ever write has its pass.
    fn sender_of(&self, signer: KeyId, letter: &RawValue, route: &Route) -> Option<Sender> {
        #[derive(Deserialize)]
        struct WithPass {
            pass: Pass,
        }
        let (_, WithPass { pass }) = serde_json::from_str::<BTreeMap<String, _>>(letter.get()).ok()?.pop_first()?;
        let invite = self.policy.invites.get(&pass.invite)?;
        let sandbox = pass.check(invite.keys.id, signer).ok()?;
        Some(Sender { sandbox, invite: invite.id, route: route.clone(), answers_roll_call: false })
    }

    pub(crate) fn read_from_gate(
        &mut self,
        step: &mut Step,
        signer: KeyId,
        json: &RawValue,
        (route, age): (&Route, Duration),
        now: Now,
    ) {
        let Some(sender) = self.sender_of(signer, json, route) else { return };
        let invite = &self.policy.invites[&sender.invite];
        self.heard.insert(invite.keys.id, now.time - age);
        self.active.insert(signer, (invite.id, now.time - age));
        self.roll.heard(signer);
        let letter = serde_json::from_str::<ToApprover>(json.get());
        if *route == Route::Device(self.own_id()) && !invite.is_for_joining && !self.peers().is_empty() {
            let must_last = matches!(letter, Ok(ToApprover::Events { .. }));
            step.effects.push(Effect::Forward { sandbox: signer, letter: json.to_owned(), age, must_last });
        }
        match letter {
            Ok(ToApprover::Request { request, sent, .. }) => self.read_request(step, request, sender, (sent, age), now),
            Ok(ToApprover::Events { .. }) if invite.is_for_joining => {}
            // What a sandbox did before its invite ended still belongs in history.
            Ok(ToApprover::Events { events, after, .. }) => self.take_events(step, &events, after, &sender, now),
            Ok(ToApprover::Finished { finished, .. }) => match serde_json::from_str(finished.get()) {
                Ok(turn) if self.check_room_on_disk(step, &sender, finished.get().len(), now).is_ok() => {
                    let event = self.as_kept(Event::Finished(turn), &sender, now);
                    self.follow_conversation(step, &event, &sender, now);
                }
                Ok(_) => {}
                Err(why) => self.cannot_read_sandbox(&sender, &why.into(), now),
            },
            Ok(ToApprover::Join { name, .. }) => step.effects.push(Effect::Join(sender, name)),
            Ok(ToApprover::Pair { name, allows, .. }) => step.effects.push(Effect::Pair(sender, name, allows)),
            Ok(ToApprover::Present { waiting, .. }) => self.repeat_answers(step, &sender, &waiting),
            Ok(ToApprover::Ahead { rule_set, .. }) => {
                let event = |bytes| Effect::Then(crate::Event::RulesFromSandbox(sender.invite, bytes));
                step.effects.extend(decode_rule_set(&rule_set).map(event));
            }
            Err(why) => self.cannot_read_sandbox(&sender, &why.into(), now),
        }
    }

    fn read_request(
        &mut self,
        step: &mut Step,
        json: Box<RawValue>,
        sender: Sender,
        (sent, age): (Timestamp, Duration),
        now: Now,
    ) {
        let binding = match Binding::of(&json, sender.sandbox.id) {
            Ok(binding) => binding,
            Err(why) => return self.cannot_read_sandbox(&sender, &why, now),
        };
        if !self.takes_requests(&sender, now) {
            return step.effects.push(self.refusal(binding, sender, ENDED_INVITE));
        }
        if let Some(waiting) = self.find(binding.request) {
            // A phone may have been paired since, or have been out of reach.
            if waiting.received.as_ref().is_some_and(|received| received.binding == binding) {
                step.effects.extend(self.ask_phones(waiting, json));
            }
            return;
        }
        if let Some(answer) = self.answers.get(&binding.request) {
            return step.effects.push(Effect::Decide(Box::new(answer.decision.clone()), answer.sender.clone()));
        }
        step.if_not_stored = Some(IfNotStored::Refuse(binding, sender.clone()));
        if let Err(why) = self
            .check_room_to_wait(&sender)
            .and_then(|()| self.check_room_on_disk(step, &sender, json.get().len(), now))
        {
            return step.effects.push(self.refusal(binding, sender, &why));
        }
        let received = match Received::read(&json, sender.clone()) {
            Ok(received) => received,
            Err(why) => return self.refuse_unreadable(step, &json, (binding, sender), &why, now),
        };
        if let Err(why) = received.check_kind() {
            return step.effects.push(self.refusal(binding, sender, why));
        }
        self.note_versions(&received, now);
        // Without its pins, a rule that the gate found outdated would settle the request by name.
        let pins = received.request.sight.pins.iter().filter_map(|pin| self.pinning(pin, &sender, now)).collect();
        self.change(step, pins, now);
        // Only lengths of time cross over, so the two clocks need not agree.
        let deadline = now.time + binding.expires.since(sent).min(LONGEST_WAIT).saturating_sub(age);
        step.effects.push(Effect::LookUp(Box::new(Arrival {
            received,
            json,
            deadline,
            is_backlog: age > BACKLOG_AGE,
        })));
    }

    pub(crate) fn take_request(
        &mut self,
        step: &mut Step,
        arrival: Arrival,
        past: Past,
        now: Now,
        rng: &mut impl CryptoRng,
    ) {
        let Arrival { mut received, json, deadline, is_backlog } = arrival;
        if past.is_settled {
            return;
        }
        self.tell_apart(&mut received, now);
        let sender = received.sender.clone();
        step.if_not_stored = Some(IfNotStored::Refuse(received.binding, sender.clone()));
        let mut waiting = self.view_of(received, deadline, now, rng);
        if let Ok(outcome) = self.without_a_person(&waiting, now) {
            return self.close(step, &waiting, outcome, Vec::new(), now);
        }
        if waiting.hush != Some(Hush::Paused) && self.is_allowed_on_retry(&waiting, now) {
            return self.close(step, &waiting, self.own_yes(), Vec::new(), now);
        }
        if is_backlog {
            waiting.shown_from += BACKLOG_PAUSE;
        }
        waiting.background.is_first_use = past.is_first_use;
        waiting.is_quiet = self.flood.is_quiet(&waiting, &sender, now);
        self.follow_request(step, &waiting.request, &sender, now);
        step.writes.push(Write::Admit(Arc::new(waiting), json));
    }

    /// A decision is bound to the request as it was sent, so the name that is shown may differ.
    pub(crate) fn tell_apart(&mut self, received: &mut Received, now: Now) {
        let origin = &mut Arc::make_mut(&mut received.request).origin;
        self.namesakes.tell_apart(origin, received.sender.sandbox.id, now.time);
    }

    /// A pin only narrows a rule, so a sandbox's word is enough.
    fn pinning(&self, pin: &Pin, sender: &Sender, now: Now) -> Option<Change> {
        let rule = self.policy.rules().find(|rule| rule.id == pin.rule)?;
        let mut pinned = rule.clone();
        pinned.pin(&pin.definition);
        let is_its_rule = rule.scope.invite.is_none_or(|invite| invite == sender.invite);
        (self.takes_requests(sender, now) && is_its_rule && pinned != *rule).then(|| Change::Pin(pin.clone()))
    }

    /// An event that is not kept shows in history as a gap.
    fn take_events(&mut self, step: &mut Step, events: &[Box<RawValue>], after: u64, sender: &Sender, now: Now) {
        let bytes = events.iter().map(|event| event.get().len()).sum();
        let has_room = self.check_room_on_disk(step, sender, bytes, now).is_ok();
        let (mut entries, mut changes, mut arrived) = (Vec::new(), Vec::new(), after..after);
        for json in events {
            let event = serde_json::from_str::<Event>(json.get()).map_err(Unreadable::from);
            if let Err(why) = &event {
                self.cannot_read_sandbox(sender, why, now);
            }
            let next = arrived.end.saturating_add(1);
            match event {
                // What closes a request or ends a session must get through, room or not.
                Ok(event) if has_room || !matches!(&event, Event::Call(record) if self.find(record.id).is_none()) => {
                    let event = self.as_kept(event, sender, now);
                    if has_room {
                        self.follow_conversation(step, &event, sender, now);
                    }
                    self.take_event(step, event, sender, (&mut entries, &mut changes), now);
                    arrived.end = next;
                }
                _ if arrived.is_empty() => arrived = next..next,
                _ => step.writes.push(Write::Account(sender.clone(), std::mem::replace(&mut arrived, next..next))),
            }
        }
        // While it has no room, a gap for each of its letters would fill the disk all the same.
        if has_room || !arrived.is_empty() {
            step.writes.push(Write::Account(sender.clone(), arrived));
        }
        step.writes.push(Write::Keep { entries, is_confirmed: true });
        self.change(step, changes, now);
    }

    fn as_kept(&mut self, mut event: Event, sender: &Sender, now: Now) -> Event {
        if let Some(origin) = event.origin_mut() {
            self.namesakes.tell_apart(origin, sender.sandbox.id, now.time);
        }
        if !self.policy.settings.prompts {
            event.forget_prompts();
        }
        event
    }

    fn take_event(
        &mut self,
        step: &mut Step,
        event: Event,
        sender: &Sender,
        (entries, changes): (&mut Vec<StoredEntry>, &mut Vec<Change>),
        now: Now,
    ) {
        match event {
            Event::Prompted(_) => {}
            Event::Call(mut record) => {
                // One that a request here waits for closes it, whoever else has reported the call.
                let is_expected = self.find(record.id).is_some() || self.answers.contains_key(&record.id);
                if self.repeats.is_repeat(sender.sandbox.id, &mut record) && !is_expected {
                    return;
                }
                let (waiting, answer) = (self.find(record.id), self.answers.get(&record.id));
                let is_its_own = |owner: Option<&Sender>| owner.is_some_and(|owner| owner.sandbox == sender.sandbox);
                if matches!(record.call.action, Action::Admin { .. })
                    || waiting.is_some_and(|waiting| !is_its_own(waiting.sender()))
                {
                    return;
                }
                if let Some(waiting) = waiting {
                    self.note_missed(step, waiting, &record.outcome, now);
                    step.writes.push(Write::Close(record.id, record.outcome.clone()));
                }
                if is_its_own(answer.map(|answer| &answer.sender)) {
                    step.writes.push(Write::ForgetAnswer(record.id));
                }
                self.correct_by_receipt(step, &record, sender);
                // They have answered it on another device.
                if waiting.is_some() && matches!(record.outcome.authority(), Some(Authority::Person { .. })) {
                    self.flood.answered(sender.invite);
                }
                entries.push(StoredEntry::new(*record, Some(sender)));
            }
            // One that has lain in a mailbox is no longer true.
            Event::Alert { alert, at }
                if alert.kind == AlertKind::WaitsInTerminal && now.time.since(at) > DEFAULT_WAIT => {}
            Event::Alert { alert, .. } if alert.kind == AlertKind::PutBack || !self.takes_requests(sender, now) => {}
            Event::Alert { alert, .. } => {
                let (is_watched, clipped) = (alert.is_watched, Alert::new(alert.kind, &alert.agent, &alert.message));
                step.effects.push(Effect::Alert(Alert { is_watched, ..clipped }))
            }
            Event::Finished(_) => {}
            Event::Used(decision) => changes.extend(self.withdrawals(&decision, sender.sandbox.id)),
            Event::Remembered { decision, at } => changes.extend(self.adopt(&decision, sender, at, now)),
            Event::Pinned(pin) => changes.extend(self.pinning(&pin, sender, now)),
            Event::SessionEnded(session) => {
                let of_this_invite = self.policy.rules().filter(|rule| rule.scope.invite == Some(sender.invite));
                let spent = of_this_invite.filter(|rule| rule.scope.session == Some(session));
                changes.extend(spent.map(|rule| Change::RevokeRule(rule.id)));
            }
        }
    }
}
