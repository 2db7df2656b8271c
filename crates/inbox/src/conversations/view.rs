//! A conversation as every list draws it. All of its text is safe to show.

use std::collections::BTreeSet;
use std::time::Duration;

use countersign_core::call::{Action, SessionKey};
use countersign_core::id::CallId;
use countersign_core::message::Outcome;
use countersign_core::rule::{Effect, Rule};
use countersign_core::text::{first_line, in_order, one_line, visible};
use countersign_core::time::{Timestamp, in_words};
use countersign_core::turn::{Ending, Finished};
use serde::{Deserialize, Serialize};

use super::{Conversation, Hold, Phase};
use crate::dialog::{agent_name, conversation_name, project_name};
use crate::words::Hush;
use crate::{Inbox, Now};

/// An agent that is killed or interrupted may say nothing. After this long it is no longer said to be working.
const SILENT_AFTER: Duration = Duration::from_secs(15 * 60);
const NAME_CHARACTERS: usize = 48;
const LINE_CHARACTERS: usize = 160;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConversationView {
    pub key: SessionKey,
    /// As much of the key as a person would type.
    pub id: String,
    pub name: String,
    pub agent: String,
    /// The invite, the project and the branch.
    pub place: String,
    pub state: State,
    /// With any hold, and what is particular about it.
    pub state_words: String,
    pub hold: Option<Hold>,
    pub began: Timestamp,
    /// When it came into that state.
    pub since: Timestamp,
    pub prompt: Option<String>,
    /// Its last message, or what it waits for.
    pub message: Option<String>,
    /// The oldest of its requests that wait.
    pub request: Option<CallId>,
    /// What is allowed for this conversation alone.
    pub trusted: Vec<String>,
    pub is_unseen: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Working,
    Waiting,
    Finished,
    Failed,
    /// It was closed, or has been silent for long.
    Idle,
}

/// That a turn has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    /// Masked, and not yet safe to show.
    pub finished: Finished,
    pub conversation: ConversationView,
    /// The person has seen it or is being asked for a reply, or it is old.
    pub is_quiet: bool,
}

impl Notice {
    pub fn headline(&self) -> &'static str {
        self.finished.ending.headline()
    }

    pub fn body(&self) -> String {
        let said = Some(first_line(&self.finished.message, LINE_CHARACTERS)).filter(|said| !said.is_empty());
        in_order(&Vec::from_iter(said.into_iter().chain([self.conversation.line()])).join("\n"))
    }
}

/// A conversation that has finished or is stuck, and that the person has not looked at since.
#[derive(Clone, Debug, PartialEq)]
pub struct Unseen {
    pub key: SessionKey,
    pub words: String,
    /// It waits in its terminal.
    pub is_waiting: bool,
}

fn words_for(ending: Ending) -> &'static str {
    match ending {
        Ending::Done => "Finished",
        Ending::Failed => "Failed",
        Ending::Asks => "Waiting in its terminal",
        Ending::Closed => "Closed",
    }
}

impl Conversation {
    fn id(&self) -> String {
        format!("{:.8}", self.key)
    }

    fn name(&self) -> String {
        conversation_name(&self.origin).unwrap_or_else(|| format!("Conversation {}", self.id()))
    }
}

impl ConversationView {
    /// Which one it is.
    pub fn line(&self) -> String {
        format!("{} · {} · {}", self.name, self.agent, self.place)
    }
}

impl Inbox {
    /// Those that wait for the person, then those at work, then the rest. Of each kind, the latest come first.
    pub fn conversations(&self, now: Now) -> Vec<ConversationView> {
        let is_in_force = |rule: &&Rule| rule.scope.session.is_some() && !rule.scope.has_expired(now.time);
        let rules = Vec::from_iter(self.policy.rules().filter(is_in_force));
        let mut all = Vec::from_iter(self.conversations.values().map(|one| self.conversation_view(one, &rules, now)));
        all.sort_by_key(|one| (one.state != State::Waiting, one.state != State::Working, std::cmp::Reverse(one.since)));
        all
    }

    /// The latest come first. One that waits for a reply is among the requests, and is left out.
    pub fn unseen_conversations(&self) -> Vec<Unseen> {
        let replies = self.waiting.iter().filter(|one| matches!(one.request.call.action, Action::Reply { .. }));
        let asking = BTreeSet::from_iter(replies.filter_map(|one| one.request.origin.session_key(one.sandbox()?)));
        let mut all =
            Vec::from_iter(self.conversations.values().filter(|one| one.is_unseen && !asking.contains(&one.key)));
        all.sort_by_key(|one| std::cmp::Reverse(one.since));
        let unseen = |one: &Conversation| {
            let ending = if let Phase::Ended(ending, _) = one.phase { ending } else { Ending::Done };
            let words = in_order(&format!("{}: {} · {}", words_for(ending), one.name(), agent_name(&one.origin)));
            Unseen { key: one.key, words, is_waiting: ending == Ending::Asks }
        };
        all.into_iter().map(|one| unseen(one)).collect()
    }

    pub(super) fn conversation_view(&self, one: &Conversation, rules: &[&Rule], now: Now) -> ConversationView {
        let (origin, rules) = (&one.origin, rules.iter().filter(|rule| rule.scope.session == Some(one.key)));
        let hold = rules.clone().filter_map(|rule| Hold::of(rule)).max();
        let waiting = self.waiting.iter().find(|waiting| {
            let asker = &waiting.request.origin;
            asker.session == origin.session && waiting.sandbox().and_then(|id| asker.session_key(id)) == Some(one.key)
        });
        let (state, words, since, message) = match (waiting, &one.phase) {
            (Some(waiting), Phase::Ended(_, said)) if matches!(waiting.request.call.action, Action::Reply { .. }) => {
                (State::Waiting, "Waiting for your reply", one.since, visible(said))
            }
            (Some(waiting), _) => {
                let state = if waiting.hush == Some(Hush::Paused) { State::Working } else { State::Waiting };
                let about = waiting.request.record(Outcome::Unanswered).masked();
                (state, "Waiting for you", waiting.request.made, crate::view::summary(&about.call, &about.origin))
            }
            (None, Phase::Ended(ending, said)) => {
                let state = match ending {
                    Ending::Done => State::Finished,
                    Ending::Failed => State::Failed,
                    Ending::Asks => State::Waiting,
                    Ending::Closed => State::Idle,
                };
                (state, words_for(*ending), one.since, visible(said))
            }
            (None, Phase::Working) if now.time.since(one.latest.min(one.heard)) > SILENT_AFTER => {
                (State::Idle, "Silent", one.latest, String::new())
            }
            (None, Phase::Working) => (State::Working, "Working", one.since, String::new()),
        };
        let trusted = |rule: &&Rule| match rule.scope.expires.map(|end| end.since(now.time)) {
            Some(left) if left < Duration::from_secs(24 * 3600) => {
                in_order(&format!("{}, for another {}", rule.subject, in_words(left)))
            }
            _ => in_order(&rule.subject.to_string()),
        };
        let short = |text: &str| one_line(text, NAME_CHARACTERS);
        let invite = self.policy.invites.get(&one.invite).map(|invite| short(&invite.name));
        let place = invite.into_iter().chain([project_name(origin)]).chain(origin.project.branch.as_deref().map(short));
        ConversationView {
            key: one.key,
            id: one.id(),
            name: one.name(),
            agent: agent_name(origin),
            place: place.collect::<Vec<_>>().join(" · "),
            state,
            state_words: match hold {
                Some(Hold::Paused) => "Paused",
                Some(Hold::Stopped) => "Stopped",
                None => words,
            }
            .into(),
            hold,
            began: one.began.min(now.time),
            since: since.min(now.time),
            prompt: origin.context.prompt.as_deref().map(visible),
            message: Some(message).filter(|message| !message.is_empty()),
            request: waiting.map(|waiting| waiting.request.id),
            trusted: rules.filter(|rule| rule.effect == Effect::Allow).map(trusted).collect(),
            is_unseen: one.is_unseen,
        }
    }
}
