//! What goes into the inbox, and what comes out.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use countersign_core::alert::Alert;
use countersign_core::call::SessionKey;
use countersign_core::change::Change;
use countersign_core::id::{CallId, InviteId, KeyId};
use countersign_core::keys::PublicKeys;
use countersign_core::log::{Continuation, mark_of};
use countersign_core::message::{Binding, Decision, Outcome, Request};
use countersign_core::phone::Report;
use countersign_core::policy::Route;
use countersign_core::signed::Signed;
use countersign_core::time::Timestamp;
use countersign_core::version::{Mark, Version};
use rand_core::CryptoRng;
use serde_json::value::RawValue;

use crate::conversations::{Conversation, Moment, Notice};
use crate::entry::StoredEntry;
use crate::sync::ToDevice;
use crate::{ACTIVE_FOR, Answer, Arrival, Inbox, MissedCall, Past, RuleNews, Sender, Waiting};

/// A gate that has used an answer says so this soon after its deadline, if it can be heard at all.
const REPORTED_WITHIN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Now {
    pub time: Timestamp,
    /// By a clock that nobody can set, from any fixed start.
    pub uptime: Duration,
    /// What the time would be without the clock's latest leaps. Calls are judged by both.
    pub steady: Timestamp,
    /// A time that has passed even if the clock is wrong. Nothing is deleted by any other.
    pub sure: Timestamp,
}

impl Now {
    /// By a clock that is not in doubt.
    pub fn new(time: Timestamp, uptime: Duration) -> Self {
        Self { time, uptime, steady: time, sure: time }
    }

    pub fn earliest(self) -> Timestamp {
        self.time.min(self.steady)
    }

    pub fn latest(self) -> Timestamp {
        self.time.max(self.steady)
    }
}

pub enum Event {
    /// An unsealed letter, and how long it lay at the relay.
    Letter {
        signed: Signed,
        route: Route,
        age: Duration,
    },
    /// The reply to [`Effect::LookUp`].
    Arrived(Box<Arrival>, Past),
    /// With the end of the person's day, for a rule that is to last until then.
    Answer {
        id: CallId,
        answer: Answer,
        midnight: Option<Timestamp>,
    },
    Change(Vec<Change>),
    /// A request of the approver's own, such as a change to Countersign that needs the person's yes.
    Raise(Arc<Request>),
    /// One that the person has made themselves, for history.
    Record(Arc<Request>),
    /// Whoever raised it has gone.
    Withdraw(CallId),
    AllowOnRetry(CallId),
    DismissMissed(CallId),
    /// The person has looked at what finished.
    SeeFinished,
    /// The rules have changed, so waiting requests may need nobody now.
    Review,
    /// Closes one that needs nobody.
    Settle(CallId),
    /// Answers a peer whose logs are this long, if the two still differ.
    CompareLogs {
        peer: PublicKeys,
        version: Version,
        turn: u8,
    },
    /// The copy of the logs that this device, or the one that it took the place of, kept at a relay.
    LogsFromRelay(BTreeMap<KeyId, Vec<Signed>>),
    /// The copy of an invite's rules that a sandbox holds.
    RulesFromSandbox(InviteId, Vec<u8>),
    /// Gives the rules a new version, so that they outrank any set that was signed by a clock that was ahead.
    NewVersion,
    Tick,
    /// With the relays that this device cannot reach.
    CallRoll {
        cut_off: Vec<Route>,
    },
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Rejected {
    #[error("no request with that id is waiting: it is already settled, or there never was one")]
    NotWaiting,
    #[error("no missed request has the id {0}: it has been retried since, or is more than a day old")]
    NotMissed(CallId),
    #[error("{0}")]
    BadInput(String),
}

#[derive(Clone)]
pub struct StoredAnswer {
    pub decision: Decision,
    pub sender: Sender,
    pub deadline: Timestamp,
    /// History says that its sandbox had gone.
    pub is_uncollected: bool,
}

pub enum Write {
    Log(Continuation),
    /// With the bytes that its gate sent.
    Admit(Arc<Waiting>, Box<RawValue>),
    Close(CallId, Outcome),
    Answer(Box<StoredAnswer>),
    /// The gate has reported what it did with the answer.
    ForgetAnswer(CallId),
    /// The sandbox has gone without a word, so history is not to say that the call was allowed to run.
    Uncollected(CallId),
    /// `is_confirmed` if the entries come from their own gate.
    Keep {
        entries: Vec<StoredEntry>,
        is_confirmed: bool,
    },
    /// These of a sandbox's events have come. Any before them that have not are a gap.
    Account(Sender, Range<u64>),
    /// Another device has accounted for this many of a sandbox's events.
    Inherit(KeyId, u64),
    Miss(Box<MissedCall>, Arc<Request>, Sender),
    AllowOnRetry {
        id: CallId,
        until: Timestamp,
    },
    ForgetMissed(CallId),
    Conversation(Arc<Conversation>),
    /// For a conversation's story. One may come twice.
    Moment(SessionKey, Moment),
    /// With its story.
    ForgetConversation(SessionKey),
}

impl Write {
    pub fn only_stops(&self) -> bool {
        let Write::Log(continuation) = self else { return false };
        let mut changes = continuation.entries.iter().flat_map(|(entry, _)| entry.dated());
        changes.all(|(.., change)| matches!(change, Change::Stop(_)))
    }
}

pub enum Effect {
    /// The rules have changed. Send the new ones now: to every invite, or only to the one that waits for an answer.
    Publish(RuleNews, Option<InviteId>),
    /// Then to the others.
    PublishRest,
    /// Ask a sandbox whether it is still there.
    CallRoll(Sender, u64),
    /// Tell the person that this device was behind, and has caught up.
    Recovered(String),
    Decide(Box<Decision>, Sender),
    ToDevice(PublicKeys, ToDevice),
    /// Pass on to every other device a letter from a gate on this device's own relay. History must outlast a restart.
    Forward {
        sandbox: KeyId,
        letter: Box<RawValue>,
        age: Duration,
        must_last: bool,
    },
    /// Post another device's sealed decision on this device's own relay.
    Carry {
        to: KeyId,
        sealed: Vec<u8>,
    },
    /// Find what history has on a request, and reply with [`Event::Arrived`].
    LookUp(Box<Arrival>),
    /// A device has come with a code, and gives this name.
    Join(Sender, String),
    /// The same from a phone, with the key that is to sign its every yes.
    Pair(Sender, String, KeyId),
    /// Tell every phone this of a sandbox on this device's own relay.
    ToPhones(Sender, CallId, Report),
    Alert(Alert),
    Finished(Box<Notice>),
    Asked(Arc<Waiting>),
    Ended(Arc<Waiting>, Outcome),
    /// Something to tell the person, until the next tick.
    Fault(String),
    Then(Event),
}

#[derive(Default)]
#[must_use]
pub struct Step {
    pub(crate) writes: Vec<Write>,
    pub(crate) effects: Vec<Effect>,
    pub(crate) if_not_stored: Option<IfNotStored>,
}

pub(crate) enum IfNotStored {
    /// The gate is told at once, which beats waiting for a dialog that will not come.
    Refuse(Binding, Sender),
    /// An overdue request cannot stay on show. Its row does stay, and the next start records it as missed.
    Drop(CallId),
    /// The effects do not rest on the writes.
    GoOn,
}

impl Step {
    pub fn writes(&self) -> &[Write] {
        &self.writes
    }
}

impl Inbox {
    pub fn step(&mut self, event: Event, now: Now, rng: &mut impl CryptoRng) -> Result<Step, Rejected> {
        let mut step = Step::default();
        self.last_step = now.time;
        match event {
            Event::Letter { signed, route, age } => self.read_letter(&mut step, &signed, &route, age, now),
            Event::Arrived(arrival, past) => self.take_request(&mut step, *arrival, past, now, rng),
            Event::Answer { id, answer, midnight } => self.answer(&mut step, id, answer, (now, midnight), rng)?,
            Event::Change(changes) => drop(self.change(&mut step, changes, now)),
            Event::Raise(request) => self.raise(&mut step, request)?,
            Event::Record(request) => self.record_own_change(&mut step, request, now),
            Event::Withdraw(id) => {
                if let Some(waiting) = self.find(id) {
                    self.close(&mut step, waiting, Outcome::Cancelled, Vec::new(), now);
                }
            }
            Event::AllowOnRetry(id) => self.allow_on_retry(&mut step, id, now, rng)?,
            Event::DismissMissed(id) => step.writes.push(Write::ForgetMissed(self.find_missed(id, now)?.id)),
            Event::SeeFinished => self.see_finished(&mut step),
            Event::Review => self.review(&mut step, now, rng),
            Event::Settle(id) => {
                if let Some((waiting, Ok(outcome))) = self.find(id).map(|one| (one, self.without_a_person(one, now))) {
                    step.if_not_stored = (outcome == Outcome::Unanswered).then_some(IfNotStored::Drop(id));
                    self.close(&mut step, waiting, outcome, Vec::new(), now);
                }
            }
            Event::CompareLogs { peer, version, turn } => self.compare_logs(&mut step, peer, &version, turn),
            Event::LogsFromRelay(logs) => drop(self.merge_logs(&mut step, logs, "the relay", now)),
            Event::RulesFromSandbox(invite, bytes) => drop(self.catch_up_with(&mut step, invite, &bytes, now, rng)),
            Event::NewVersion => self.undo_the_future(&mut step, now),
            Event::CallRoll { cut_off } => self.call_roll(&mut step, &cut_off, now),
            Event::Tick => self.tick(&mut step, now),
        }
        Ok(step)
    }

    /// Returns the entry that they make, if there are any.
    pub(crate) fn change(&self, step: &mut Step, changes: Vec<Change>, now: Now) -> Option<Mark> {
        let written = (!changes.is_empty()).then(|| self.logs.write(&self.identity.keys, changes, now.time))?;
        let mark = written.entries.last().map(mark_of);
        step.writes.push(Write::Log(written));
        mark
    }

    fn tick(&mut self, step: &mut Step, now: Now) {
        self.active.retain(|_, (_, heard)| now.time.since(*heard) < ACTIVE_FOR);
        for (id, answer) in
            self.answers.iter().filter(|(_, answer)| answer.deadline + REPORTED_WITHIN <= now.earliest())
        {
            if answer.sender.answers_roll_call && !answer.is_uncollected {
                step.writes.push(Write::Uncollected(*id));
            }
            step.writes.push(Write::ForgetAnswer(*id));
        }
        self.compact_if_due(step, now);
        self.notices.forget_old(now);
        self.forget_old_conversations(step, now);
        self.end_hushes(now);
        let forgotten = self.missed.iter().filter(|missed| missed.until <= now.earliest());
        step.writes.extend(forgotten.map(|missed| Write::ForgetMissed(missed.id)));
        let overdue = self.waiting.iter().filter(|waiting| waiting.deadline <= now.time);
        step.effects.extend(overdue.map(|waiting| Effect::Then(Event::Settle(waiting.request.id))));
        step.if_not_stored = Some(IfNotStored::GoOn);
    }

    /// The step's writes are on disk, so they take effect.
    pub fn stored(&mut self, step: Step) -> Vec<Effect> {
        let (had_unread, mut before) = (!self.policy.unread.is_empty(), None);
        let (mut later, mut news, mut answered) = (step.effects, RuleNews::default(), None);
        for write in step.writes {
            match write {
                Write::Log(continuation) => {
                    before.get_or_insert_with(|| self.logs.version());
                    self.add_to_logs(continuation, &mut news);
                }
                Write::Admit(waiting, json) => {
                    later.extend(self.ask_phones(&waiting, json));
                    self.waiting.push(waiting.clone());
                    later.push(Effect::Asked(waiting));
                }
                Write::Close(id, outcome) => {
                    later.extend(self.find(id).and_then(|waiting| self.close_on_phones(waiting, &outcome)));
                    later.extend(self.leave(id, outcome));
                }
                Write::Answer(answer) => {
                    answered = Some(answer.sender.invite);
                    self.answers.insert(answer.decision.binding.request, *answer);
                }
                Write::Uncollected(id) => {
                    self.answers.entry(id).and_modify(|answer| answer.is_uncollected = true);
                }
                Write::ForgetAnswer(id) => drop(self.answers.remove(&id)),
                Write::Miss(missed, ..) => self.missed.push(*missed),
                Write::AllowOnRetry { id, until } => {
                    for missed in self.missed.iter_mut().filter(|missed| missed.id == id) {
                        (missed.is_allowed, missed.until) = (true, until);
                    }
                }
                Write::ForgetMissed(id) => self.missed.retain(|missed| missed.id != id),
                Write::Conversation(conversation) => drop(self.conversations.insert(conversation.key, conversation)),
                Write::ForgetConversation(key) => drop(self.conversations.remove(&key)),
                Write::Keep { .. } | Write::Account(..) | Write::Inherit(..) | Write::Moment(..) => {}
            }
        }
        let Some(before) = before else { return later };
        self.finish_news(&mut news);
        let has_written = self.logs.version().last(self.own_id()) != before.last(self.own_id());
        let has_news = has_written || had_unread == self.policy.unread.is_empty();
        let shared = if has_news { self.share_logs(&before) } else { Vec::new() };
        let last = [Effect::PublishRest, Effect::Then(Event::Review)];
        [Effect::Publish(news, answered)].into_iter().chain(shared).chain(later).chain(last).collect()
    }

    /// None of the step's writes is on disk, because of `why`. `None` if the event is still to be dealt with.
    pub fn not_stored(&mut self, step: Step, why: &str) -> Option<Vec<Effect>> {
        Some(match step.if_not_stored? {
            IfNotStored::Refuse(binding, sender) => vec![self.refusal(binding, sender, why)],
            IfNotStored::Drop(id) => Vec::from_iter(self.leave(id, Outcome::Unanswered)),
            IfNotStored::GoOn => step.effects,
        })
    }

    fn leave(&mut self, id: CallId, outcome: Outcome) -> Option<Effect> {
        let index = self.waiting.iter().position(|waiting| waiting.request.id == id)?;
        Some(Effect::Ended(self.waiting.remove(index), outcome))
    }
}
