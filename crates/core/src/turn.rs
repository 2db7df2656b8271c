//! What an agent says to the person between its calls: a question, a plan, or that its turn has ended.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::call::{Action, Origin};
use crate::id::CallId;
use crate::masking;
use crate::message::Choice;
use crate::time::Timestamp;

/// Twice what any agent offers its model, and as many as a dialog can hold.
pub const MOST_QUESTIONS: usize = 8;
pub const MOST_OPTIONS: usize = 8;
const MESSAGE_CHARACTERS: usize = 4_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    /// A word or two that names it. It may be empty.
    pub header: String,
    /// Several options may be chosen.
    pub is_multiple: bool,
    pub options: Vec<Proposal>,
}

/// One of a question's options. The person may also answer in their own words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub label: String,
    pub description: String,
}

impl Question {
    /// Whether a screen can put all of these to the person.
    pub fn can_be_shown(all: &[Question]) -> bool {
        (1..=MOST_QUESTIONS).contains(&all.len()) && all.iter().all(|one| one.options.len() <= MOST_OPTIONS)
    }

    pub(crate) fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let options = self.options.iter_mut().flat_map(|option| [&mut option.label, &mut option.description]);
        [&mut self.text, &mut self.header].into_iter().chain(options)
    }
}

impl Action {
    /// Whether it asks for the person's own words, and not for leave to do something. Nothing else can answer it.
    pub fn wants_words(&self) -> bool {
        matches!(self, Action::Question { .. } | Action::Plan { .. } | Action::Reply { .. })
    }

    /// What `choice` is called as an answer to this.
    pub fn label_of(&self, choice: Choice) -> &'static str {
        match (self, choice) {
            (Action::Question { .. }, Choice::Deny) => "Decline",
            (Action::Question { .. }, Choice::Once) => "Send answer",
            (Action::Plan { .. }, Choice::Deny) => "Keep planning",
            (Action::Plan { .. }, Choice::Once) => "Approve plan",
            (Action::Reply { .. }, Choice::Deny) => "Let it end",
            (Action::Reply { .. }, Choice::Once) => "Send reply",
            _ => choice.label(),
        }
    }
}

/// The end of one turn of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    pub id: CallId,
    /// By the gate's clock.
    pub at: Timestamp,
    pub origin: Origin,
    pub ending: Ending,
    /// The agent's last message, as [`kept_message`] leaves it. It may be empty.
    pub message: String,
    /// It needs no notice, as when the person seems to be at its terminal.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_watched: bool,
    /// Their desktop says that they are, so it need not be kept for them to look at either.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_seen: bool,
    /// A request for the next instruction follows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_reply: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Done,
    /// An error ended it, such as a model that cannot be reached.
    Failed,
    /// It has not ended, but the agent has asked something that only its own terminal can answer.
    Asks,
    /// The agent was closed, or the person interrupted it.
    Closed,
}

impl Ending {
    /// In Countersign's words alone.
    pub fn headline(self) -> &'static str {
        match self {
            Ending::Failed => "An agent has stopped on an error",
            Ending::Asks => "An agent has a question in its terminal",
            Ending::Done | Ending::Closed => "An agent has finished",
        }
    }
}

impl Finished {
    pub fn new(id: CallId, at: Timestamp, origin: Origin, ending: Ending, message: String) -> Self {
        Self { id, at, origin, ending, message, is_watched: false, is_seen: false, awaits_reply: false }
    }

    /// Whether the person would otherwise not hear of it.
    pub fn is_news(&self) -> bool {
        !self.is_watched && !self.awaits_reply && self.ending != Ending::Closed
    }
}

/// An agent's message without its secrets, and if it is long without its middle.
pub fn kept_message(text: &str) -> String {
    masking::masked(&masking::abridged(text.trim(), MESSAGE_CHARACTERS))
}

/// Where the end of a turn waits for the person's next instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Replies {
    #[default]
    Off,
    /// Not on the person's own computers.
    Sandboxes,
    Everywhere,
}

impl Replies {
    pub fn is_off(&self) -> bool {
        *self == Replies::Off
    }
}

impl fmt::Display for Replies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Replies::Off => "an agent that finishes does not wait for your reply",
            Replies::Sandboxes => "an agent that finishes in a sandbox waits for your reply",
            Replies::Everywhere => "an agent that finishes waits for your reply, unless you are at its terminal",
        })
    }
}
