//! Conversations, for a screen: the list, the ends of turns as they come, and the story of one.

use std::collections::VecDeque;
use std::sync::Arc;

use countersign_core::id::CallId;
use countersign_core::message::Outcome;
use countersign_core::text::{one_line, visible};
use countersign_core::time::Timestamp;
use countersign_core::turn::Ending;
use countersign_inbox::conversations::{Conversation, ConversationView, Moment, Notice};
use countersign_inbox::{Event, view};
use serde::{Deserialize, Serialize};

use crate::history::{Entry, Filter, Item};
use crate::{Approver, Error, Reader};

/// Far more than come between two looks of a screen.
const MOST_NOTICES: usize = 256;
const STORY_CALLS: u32 = 500;
const SHORTEST_ID: usize = 4;

/// The latest, oldest first, each with a number that rises.
#[derive(Clone, Default)]
pub struct Notices(VecDeque<(u64, Arc<Notice>)>);

impl Notices {
    pub(crate) fn add(&mut self, notice: Notice) {
        self.0.push_back((self.0.back().map_or(1, |(number, _)| number + 1), Arc::new(notice)));
        self.0.drain(..self.0.len().saturating_sub(MOST_NOTICES));
    }

    /// Those with a number past `last`, which moves on to the newest.
    pub fn after(&self, last: &mut u64) -> Vec<Arc<Notice>> {
        let new = self.0.iter().filter(|(number, _)| number > last).map(|(_, notice)| notice.clone()).collect();
        *last = self.0.back().map_or(*last, |(number, _)| *number);
        new
    }
}

/// One thing that happened in a conversation. Its text is safe to show.
#[derive(Serialize, Deserialize)]
pub struct Passage {
    pub at: Timestamp,
    pub kind: PassageKind,
    /// What kind of thing it is, or what became of the call.
    pub title: String,
    pub text: String,
    /// For a call, who decided.
    pub explanation: Option<String>,
    pub call: Option<CallId>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PassageKind {
    Prompt,
    Allowed,
    Denied,
    /// A call that nobody decided.
    Undecided,
    Ending,
    /// History has what is left out.
    Gap,
}

impl Passage {
    fn of_moment(Moment { at, ending, text }: Moment) -> Self {
        let (kind, title) = match ending {
            None => (PassageKind::Prompt, "You asked"),
            Some(Ending::Done) => (PassageKind::Ending, "Finished"),
            Some(Ending::Failed) => (PassageKind::Ending, "Stopped on an error"),
            Some(Ending::Asks) => (PassageKind::Ending, "Asked in its terminal"),
            Some(Ending::Closed) => (PassageKind::Ending, "Closed before it had finished"),
        };
        Self { at, kind, title: title.into(), text: visible(&text), explanation: None, call: None }
    }

    fn of_call(entry: &Entry) -> Self {
        let record = &entry.record;
        Self {
            at: record.at,
            kind: match record.outcome {
                Outcome::Allowed(_) => PassageKind::Allowed,
                Outcome::Denied(_) => PassageKind::Denied,
                _ => PassageKind::Undecided,
            },
            title: entry.kind().label().into(),
            text: view::summary(&record.call, &record.origin),
            explanation: Some(entry.explanation()),
            call: Some(record.id),
        }
    }
}

impl Reader {
    /// Oldest first.
    pub async fn story(&self, conversation: &Conversation) -> Result<Vec<Passage>, Error> {
        let Conversation { key, invite, origin, .. } = conversation;
        let filter = Filter {
            session: origin.session.as_ref().map(|session| session.id.clone()),
            agent: Some(origin.agent.clone()),
            invites: vec![*invite],
            ..Filter::default()
        };
        let page = self.page(&filter, None, STORY_CALLS).await?;
        let moments = self.moments(*key, STORY_CALLS).await?;
        let mut story = Vec::from_iter(moments.into_iter().rev().map(Passage::of_moment));
        for item in page.items.iter().rev() {
            // A request for a reply only repeats the end before it, and the reply is the next prompt.
            if let Item::Call(entry) = item
                && entry.record.origin.session == origin.session
                && entry.record.call.action.kind() != "reply"
            {
                story.push(Passage::of_call(entry));
            }
        }
        if let Some(at) = page.older.map(|older| older.time()) {
            story.retain(|passage| passage.at >= at);
            let (kind, title, text) = (PassageKind::Gap, "Earlier calls are in history".into(), String::new());
            story.insert(0, Passage { at, kind, title, text, explanation: None, call: None });
        }
        story.sort_by_key(|passage| (passage.at, passage.kind == PassageKind::Ending));
        Ok(story)
    }
}

impl Approver {
    pub async fn conversations(&self) -> Vec<ConversationView> {
        let state = self.state.lock().await;
        state.inbox.conversations(state.now())
    }

    /// The one whose key begins with `id`.
    pub async fn conversation(&self, id: &str) -> Result<Arc<Conversation>, Error> {
        let (found, shown) = (self.state.lock().await.inbox.conversations_named(id), one_line(id, 64));
        match &found[..] {
            [one] if id.len() >= SHORTEST_ID => Ok(one.clone()),
            [] => Err(Error::Failed(format!(
                "there is no conversation “{shown}”; `countersign conversations list` shows them"
            ))),
            _ => Err(Error::BadInput(format!("“{shown}” is too short to name one conversation; give its whole id"))),
        }
    }

    /// The person has looked at what finished.
    pub async fn see_finished(&self) -> Result<(), Error> {
        self.state.lock().await.run(Event::SeeFinished).await
    }
}
