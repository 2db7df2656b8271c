//! What each conversation is doing, as far as its gate has told.
//!
//! A turn's end overtakes the history before it. So what is latest is decided by the gate's clock, and not by arrival.

mod view;

use std::sync::Arc;
use std::time::Duration;

use countersign_core::call::{Action, Origin, SessionKey};
use countersign_core::id::{InviteId, RuleId};
use countersign_core::message::{DEFAULT_WAIT, Event, Outcome, Record, Request};
use countersign_core::rule::{self, Rule, Scope, Subject};
use countersign_core::time::Timestamp;
use countersign_core::turn::{Ending, Finished, kept_message};
use rand_core::CryptoRng;
use serde::{Deserialize, Serialize};

pub use self::view::{ConversationView, Notice, State, Unseen};
use crate::{Effect, Inbox, Now, Sender, Step, Write};

/// History keeps its calls for longer.
const LISTED_FOR: Duration = Duration::from_secs(14 * 24 * 3600);
const MOST_PER_INVITE: usize = 200;
/// Many times what any real one needs.
const LARGEST_ORIGIN: usize = 32 << 10;
/// An agent may run several of our hooks as a turn ends.
const SAME_END_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub key: SessionKey,
    pub invite: InviteId,
    pub origin: Origin,
    /// When this device last heard of it.
    pub heard: Timestamp,
    /// These four are by the gate's clock.
    began: Timestamp,
    /// When the present phase began.
    since: Timestamp,
    latest: Timestamp,
    last_end: Option<Timestamp>,
    phase: Phase,
    /// It has finished or is stuck, and the person has not looked since.
    is_unseen: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    Working,
    Ended(Ending, String),
}

/// What happened in a conversation besides its calls. Its text is masked, and not yet safe to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    /// By the gate's clock.
    pub at: Timestamp,
    /// `None` for a prompt.
    pub ending: Option<Ending>,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    /// Its calls wait.
    Paused,
    /// Its calls are refused.
    Stopped,
}

impl Hold {
    pub fn of(rule: &Rule) -> Option<Self> {
        let hold = if rule.effect == rule::Effect::Deny { Hold::Stopped } else { Hold::Paused };
        (rule.subject == Subject::Conversation).then_some(hold)
    }
}

impl Conversation {
    fn is_at_work(&self) -> bool {
        matches!(self.phase, Phase::Working | Phase::Ended(Ending::Asks, _))
    }

    /// Returns whether `at` is the latest that is known of it, and so counts.
    fn enter(&mut self, phase: Phase, at: Timestamp) -> bool {
        self.began = self.began.min(at);
        if at < self.latest {
            return false;
        }
        if phase != self.phase {
            (self.phase, self.since, self.is_unseen) = (phase, at, false);
        }
        self.latest = at;
        true
    }

    fn take_record(&mut self, record: &Record) {
        match (&record.call.action, &record.outcome) {
            (Action::Reply { .. }, outcome) if !matches!(outcome, Outcome::Allowed(_)) => {
                // They have seen it if they let it end, or went to its terminal.
                if matches!(outcome, Outcome::Denied(_) | Outcome::Cancelled) && self.latest <= record.at {
                    self.is_unseen = false;
                }
            }
            (Action::Question { .. } | Action::Plan { .. }, Outcome::Unanswered) => {
                // It is still on show in its terminal.
                let about = record.clone().masked().call.action.summary();
                self.is_unseen |= self.enter(Phase::Ended(Ending::Asks, about), record.at);
            }
            // The call by which it asks is made in the same moment.
            _ if self.last_end == Some(record.at) => {}
            _ => drop(self.enter(Phase::Working, record.at)),
        }
    }
}

impl Inbox {
    /// As `step` would leave it so far.
    fn known_conversation(&self, step: &Step, key: SessionKey) -> Option<Conversation> {
        let written = step.writes.iter().rev().find_map(|write| match write {
            Write::Conversation(conversation) if conversation.key == key => Some(conversation),
            _ => None,
        });
        written.or(self.conversations.get(&key)).map(|known| Conversation::clone(known))
    }

    fn close_conversation(&self, step: &mut Step, key: SessionKey, sender: &Sender, now: Now) {
        let known = self.known_conversation(step, key).filter(|known| known.invite == sender.invite);
        if let Some(mut conversation) = known.filter(Conversation::is_at_work) {
            conversation.enter(Phase::Ended(Ending::Closed, String::new()), conversation.latest);
            self.put_conversation(step, conversation, now);
        }
    }

    /// `None` for a call that is part of no conversation.
    fn conversation_of(&self, step: &Step, origin: &Origin, at: Timestamp, sender: &Sender) -> Option<Conversation> {
        let key = origin.session_key(sender.sandbox.id)?;
        if countersign_core::to_json(origin).len() > LARGEST_ORIGIN {
            return None;
        }
        let mut conversation = match self.known_conversation(step, key) {
            Some(known) => known,
            None => Conversation {
                key,
                invite: sender.invite,
                origin: origin.clone(),
                heard: at,
                began: at,
                since: at,
                latest: at,
                last_end: None,
                phase: Phase::Working,
                is_unseen: false,
            },
        };
        // A call that a rule allows names no prompt.
        let (known, said) = (std::mem::take(&mut conversation.origin.context), &origin.context);
        let is_latest = at >= conversation.latest;
        if is_latest {
            conversation.origin = Origin { context: Default::default(), task: None, ..origin.clone() };
        }
        if self.policy.settings.prompts {
            let context = &mut conversation.origin.context;
            context.conversation = known.conversation.or_else(|| said.conversation.as_deref().map(kept_message));
            context.prompt = match &said.prompt {
                Some(prompt) if is_latest || known.prompt.is_none() => Some(kept_message(prompt)),
                _ => known.prompt,
            };
        }
        Some(conversation)
    }

    fn put_conversation(&self, step: &mut Step, conversation: Conversation, now: Now) {
        let key = conversation.key;
        step.writes.retain(|write| !matches!(write, Write::Conversation(earlier) if earlier.key == key));
        step.writes.push(Write::Conversation(Arc::new(Conversation { heard: now.time, ..conversation })));
    }

    pub(crate) fn follow_request(&self, step: &mut Step, request: &Request, sender: &Sender, now: Now) {
        if !matches!(request.call.action, Action::Reply { .. })
            && let Some(mut conversation) = self.conversation_of(step, &request.origin, request.made, sender)
        {
            conversation.enter(Phase::Working, request.made);
            self.put_conversation(step, conversation, now);
        }
    }

    pub(crate) fn follow_conversation(&self, step: &mut Step, event: &Event, sender: &Sender, now: Now) {
        let (origin, at) = match event {
            _ if !self.takes_requests(sender, now) => return,
            Event::Call(record) => (&record.origin, record.at),
            Event::Prompted(prompted) => (&prompted.origin, prompted.at),
            Event::Finished(finished) => (&finished.origin, finished.at),
            Event::SessionEnded(key) => return self.close_conversation(step, *key, sender, now),
            _ => return,
        };
        let Some(mut conversation) = self.conversation_of(step, origin, at, sender) else { return };
        match event {
            Event::Call(record) => conversation.take_record(record),
            Event::Finished(finished) if !self.take_end(step, &mut conversation, (finished, sender), now) => return,
            Event::Prompted(_) => {
                if conversation.enter(Phase::Working, at) {
                    conversation.since = at;
                }
                let prompt = origin.context.prompt.as_deref().filter(|_| self.policy.settings.prompts);
                let text = prompt.map(kept_message).unwrap_or_default();
                step.writes.push(Write::Moment(conversation.key, Moment { at, ending: None, text }));
            }
            _ => {}
        }
        self.put_conversation(step, conversation, now);
    }

    /// Returns whether it is new.
    fn take_end(
        &self,
        step: &mut Step,
        conversation: &mut Conversation,
        (finished, sender): (&Finished, &Sender),
        now: Now,
    ) -> bool {
        let &Finished { at, ending, .. } = finished;
        let text = if self.policy.settings.prompts { kept_message(&finished.message) } else { String::new() };
        let phase = Phase::Ended(ending, text.clone());
        let is_repeat = conversation.phase == phase && at.since(conversation.since) < SAME_END_WITHIN;
        // Closing an agent says something only if it was at work.
        let is_at_work = self.known_conversation(step, conversation.key).is_some_and(|known| known.is_at_work());
        let says_nothing = ending == Ending::Closed && !is_at_work;
        if is_repeat || says_nothing || conversation.last_end.is_some_and(|last| at <= last) {
            return false;
        }
        conversation.last_end = Some(at);
        step.writes.push(Write::Moment(conversation.key, Moment { at, ending: Some(ending), text: text.clone() }));
        let is_latest = conversation.enter(phase, at);
        if ending == Ending::Closed {
            return true;
        }
        if is_latest {
            (conversation.since, conversation.is_unseen) = (at, !finished.is_seen);
        }
        // One that has lain in a mailbox is left to the list.
        let is_quiet = !is_latest || !finished.is_news() || now.time.since(at) > DEFAULT_WAIT;
        let finished = Finished { message: text, origin: conversation.origin.clone(), ..finished.clone() };
        step.effects.extend(self.finish_on_phones(&finished, sender).filter(|_| !is_quiet));
        let notice = Notice { finished, conversation: self.conversation_view(conversation, &[], now), is_quiet };
        step.effects.push(Effect::Finished(Box::new(notice)));
        true
    }

    pub(crate) fn see_finished(&self, step: &mut Step) {
        for unseen in self.conversations.values().filter(|conversation| conversation.is_unseen) {
            let seen = Conversation { is_unseen: false, ..Conversation::clone(unseen) };
            step.writes.push(Write::Conversation(Arc::new(seen)));
        }
    }

    pub(crate) fn forget_old_conversations(&self, step: &mut Step, now: Now) {
        let life = self.policy.settings.history_seconds.map_or(LISTED_FOR, Duration::from_secs).min(LISTED_FOR);
        let mut all = Vec::from_iter(self.conversations.values());
        all.sort_by_key(|conversation| (conversation.invite, std::cmp::Reverse(conversation.heard)));
        for of_invite in all.chunk_by(|one, next| one.invite == next.invite) {
            for (place, old) in of_invite.iter().enumerate() {
                let is_old = place >= MOST_PER_INVITE || old.heard + life < now.sure;
                if is_old && self.holds_on(old.key).next().is_none() {
                    step.writes.push(Write::ForgetConversation(old.key));
                }
            }
        }
    }

    /// Those whose key begins with `id`.
    pub fn conversations_named(&self, id: &str) -> Vec<Arc<Conversation>> {
        let is_named = |conversation: &&Arc<Conversation>| conversation.key.to_string().starts_with(id);
        self.conversations.values().filter(is_named).cloned().collect()
    }

    /// The rules that pause or stop a conversation. Revoking them is widening.
    pub fn holds_on(&self, key: SessionKey) -> impl Iterator<Item = &Rule> {
        self.policy.rules().filter(move |rule| rule.scope.session == Some(key) && Hold::of(rule).is_some())
    }

    /// A rule that would pause or stop a conversation. `None` if that is not known here.
    pub fn holding(&self, key: SessionKey, hold: Hold, rng: &mut impl CryptoRng) -> Option<Rule> {
        let invite = self.conversations.get(&key)?.invite;
        let effect = if hold == Hold::Stopped { rule::Effect::Deny } else { rule::Effect::AskEach };
        let scope = Scope { invite: Some(invite), session: Some(key), ..Scope::default() };
        Some(Rule { scope, ..Rule::new(RuleId::random(rng), effect, Subject::Conversation) })
    }
}
