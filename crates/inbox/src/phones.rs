//! A computer's dealings with the person's phones.

use countersign_core::change::Change;
use countersign_core::id::KeyId;
use countersign_core::message::{Outcome, Record};
use countersign_core::phone::{FromPhone, Grounds, Phone, PhoneDecision, Report};
use countersign_core::policy::Route;
use countersign_core::signed::Signed;
use countersign_core::time::Timestamp;
use countersign_core::turn::Finished;
use countersign_core::verdict::Case;
use serde_json::value::RawValue;

use crate::{Effect, Inbox, Now, Sender, Step, Waiting, Write, check_count};

impl Inbox {
    /// Whether there are phones that hear of this sandbox only through this computer.
    fn carries_for(&self, sender: &Sender) -> bool {
        sender.route == Route::Device(self.own_id()) && self.policy.live_phones().next().is_some()
    }

    pub(crate) fn ask_phones(&self, waiting: &Waiting, request: Box<RawValue>) -> Option<Effect> {
        let (asked, sender) = (&waiting.request, waiting.sender().filter(|sender| self.carries_for(sender))?);
        let case = Case {
            invite: Some(sender.invite),
            session: asked.origin.session_key(sender.sandbox.id),
            ..Case::new(&asked.call, &asked.parts, &asked.origin, self.last_step)
        };
        let grounds = Grounds::of(&case, &self.policy.terms(case.invite, &self.bound_folders), &self.rules);
        let sent = asked.expires - waiting.deadline.since(self.last_step);
        Some(Effect::ToPhones(sender.clone(), asked.id, Report::Request { request, sent, grounds }))
    }

    pub(crate) fn close_on_phones(&self, waiting: &Waiting, outcome: &Outcome) -> Option<Effect> {
        let sender = waiting.sender().filter(|sender| self.carries_for(sender))?;
        let record = Box::new(waiting.request.record(outcome.clone()));
        Some(Effect::ToPhones(sender.clone(), record.id, Report::Closed(record)))
    }

    pub(crate) fn finish_on_phones(&self, turn: &Finished, sender: &Sender) -> Option<Effect> {
        let report = || Report::Finished(Box::new(turn.clone()));
        self.carries_for(sender).then(|| Effect::ToPhones(sender.clone(), turn.id, report()))
    }

    /// The gate has the last word on a request that was closed here: another device may have answered in time, or first.
    pub(crate) fn correct_by_receipt(&self, step: &mut Step, record: &Record, sender: &Sender) {
        let is_missed = self.missed.iter().any(|missed| (missed.id, missed.sandbox) == (record.id, sender.sandbox.id));
        if is_missed && record.outcome.authority().is_some() {
            step.writes.push(Write::ForgetMissed(record.id));
        }
        let is_overruled = self.answers.get(&record.id).is_some_and(|own| own.decision.outcome != record.outcome);
        if is_overruled && self.carries_for(sender) {
            step.effects.push(Effect::ToPhones(sender.clone(), record.id, Report::Closed(Box::new(record.clone()))));
        }
    }

    pub(crate) fn read_from_phone(&mut self, step: &mut Step, phone: KeyId, letter: &RawValue, written: Timestamp) {
        if self.policy.version.revoked_devices.contains(&phone) {
            return;
        }
        self.heard.insert(phone, written);
        if let Ok(FromPhone::Carry { to, sealed }) = serde_json::from_str(letter.get())
            && self.waiting.iter().any(|waiting| waiting.sandbox() == Some(to))
        {
            step.effects.push(Effect::Carry { to, sealed });
        }
    }

    /// Puts into the log what a phone's answer has remembered, so that the person can see it and end it.
    pub(crate) fn adopt(&self, signed: &Signed, sender: &Sender, used: Timestamp, now: Now) -> Vec<Change> {
        let phones = Vec::from_iter(self.policy.live_phones().map(Phone::public));
        let Ok((phone, PhoneDecision { decision, remembered: Some(remembered) })) =
            PhoneDecision::open(signed, sender.sandbox.id, &phones)
        else {
            return Vec::new();
        };
        let (binding, used) = (&decision.binding, used.min(decision.binding.expires).min(now.earliest()));
        let (adopted, rules) =
            (remembered.adopted(phone, binding, sender.invite, used), remembered.rules(binding, sender.invite, used));
        let is_news = !self.policy.adopted.contains_key(&adopted.id) && now.earliest() < adopted.until;
        if !is_news
            || !self.takes_requests(sender, now)
            || check_count(self.policy.rules.len() + rules.len(), true).is_err()
        {
            return Vec::new();
        }
        let rules = rules.into_iter().map(|rule| Change::AddRule(Box::new(rule)));
        rules.chain([Change::Adopt(Box::new(adopted))]).collect()
    }
}
