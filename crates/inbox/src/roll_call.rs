//! Finds out whether the sandboxes that wait are still there. One that is destroyed says nothing.
//!
//! Silence may also be a network that is down. So its requests are only put out of sight, until it is heard again.

use std::collections::BTreeMap;
use std::time::Duration;

use countersign_core::id::{CallId, KeyId};
use countersign_core::message::Outcome;
use countersign_core::policy::Route;

use crate::step::IfNotStored;
use crate::{Effect, Inbox, Now, Sender, Step, Write};

const EVERY: Duration = Duration::from_secs(5);
/// Roll calls are counted, not seconds, so that an approver that was itself held up blames nobody.
const ABSENT_AFTER: u64 = 4;

#[derive(Default)]
pub(crate) struct Roll {
    next_at: Duration,
    /// How many roll calls there have been since each sandbox was last heard.
    silent: BTreeMap<KeyId, u64>,
}

impl Roll {
    pub fn heard(&mut self, sandbox: KeyId) {
        self.silent.remove(&sandbox);
    }

    pub fn is_absent(&self, sandbox: KeyId) -> bool {
        self.silent.get(&sandbox).is_some_and(|silent| *silent > ABSENT_AFTER)
    }
}

impl Inbox {
    /// Those that wait for an answer, or have not said what they did with one.
    fn expected(&self) -> impl Iterator<Item = &Sender> {
        let waiting = self.waiting.iter().filter_map(|waiting| waiting.sender());
        waiting.chain(self.answers.values().map(|answer| &answer.sender)).filter(|sender| sender.answers_roll_call)
    }

    pub(crate) fn next_roll_call(&self, now: Now) -> Option<Duration> {
        self.expected().next().map(|_| self.roll.next_at.saturating_sub(now.uptime))
    }

    /// It says nothing of a sandbox that this device is `cut_off` from.
    pub(crate) fn call_roll(&mut self, step: &mut Step, cut_off: &[Route], now: Now) {
        if now.uptime < self.roll.next_at {
            return;
        }
        let expected: BTreeMap<_, _> = self.expected().map(|sender| (sender.sandbox.id, sender.clone())).collect();
        self.roll.next_at = now.uptime + EVERY;
        self.roll.silent.retain(|sandbox, _| expected.contains_key(sandbox));
        for (sandbox, sender) in expected.into_iter().filter(|(_, sender)| !cut_off.contains(&sender.route)) {
            let silent = self.roll.silent.entry(sandbox).or_default();
            *silent += 1;
            // Ever more rarely, since the letters for one that has gone stay at the relay.
            if *silent > 1 && silent.is_power_of_two() {
                step.effects.push(Effect::CallRoll(sender, *silent));
            }
        }
        for (id, answer) in &mut self.answers {
            let is_yes = matches!(answer.decision.outcome, Outcome::Allowed(_));
            if is_yes && !answer.is_uncollected && self.roll.is_absent(answer.sender.sandbox.id) {
                step.writes.push(Write::Uncollected(*id));
            }
        }
        step.if_not_stored = Some(IfNotStored::GoOn);
    }

    /// An answer that the sandbox still waits for was lost on the way, or was collected by a twin.
    pub(crate) fn repeat_answers(&self, step: &mut Step, sender: &Sender, waiting: &[CallId]) {
        let answers = waiting.iter().filter_map(|id| self.answers.get(id));
        for answer in answers.filter(|answer| answer.sender.sandbox == sender.sandbox) {
            step.effects.push(Effect::Decide(Box::new(answer.decision.clone()), answer.sender.clone()));
        }
    }
}
