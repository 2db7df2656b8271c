//! The view model of the dialog. Every platform's dialog, and the console, draws this and adds no words of its own.

use std::time::Duration;

use countersign_core::call::Origin;
use countersign_core::message::Choice;
use countersign_core::text::one_line;
use countersign_core::time::Timestamp;

use crate::Waiting;
use crate::view::{self, CallView, Row};

/// No other window's title begins with this.
pub const TITLE: &str = "Countersign request";

/// How long the Allow buttons are inert after the dialog appears or its content changes.
pub const ARMING_DELAY: Duration = Duration::from_millis(700);

/// Keeps the second half of a double click from denying the next request too.
pub const DENY_DELAY: Duration = Duration::from_millis(300);

pub const MORE_BELOW: &str = "More below: scroll to read it";

/// Each button's label, and how far it turns.
pub const PAGE_TURNS: [(&str, isize); 3] = [("Previous page", -1), ("Next page", 1), ("Last page", isize::MAX)];

pub fn not_sent(why: &str) -> String {
    format!("Your answer was not sent: {why}.")
}

pub const SHOW_ALL: &str = "Show all";

/// From the left. One that is not offered leaves its place empty, so that no other moves into it.
pub const ANSWERS: [Choice; 4] = [Choice::Deny, Choice::Once, Choice::Session, Choice::Always];

/// It gives the answer with Alt, or on macOS with Option and Command, and never alone: a reason is typed there.
pub fn key_of(choice: Choice) -> char {
    match choice {
        Choice::Deny => 'D',
        Choice::Once => 'O',
        Choice::Session => 'S',
        Choice::Always => 'A',
    }
}

/// How far the dialog's foot is above that of the work area. It grows upwards, so its answers are always in one place.
pub fn foot_margin(work_area_height: i32) -> i32 {
    ((work_area_height - 720) / 2).max(16)
}

const NAME_CHARACTERS: usize = 48;
/// With room for what tells it from another.
const CONVERSATION_CHARACTERS: usize = 60;
/// What `countersign ask` calls itself.
const SCRIPT: &str = "ask";

pub fn agent_name(origin: &Origin) -> String {
    if origin.agent == SCRIPT { "a script".into() } else { one_line(&origin.agent, NAME_CHARACTERS) }
}

/// A remote, or else a folder.
pub fn project_name(origin: &Origin) -> String {
    let project = view::paths::from_home(&origin.project.id.0, origin);
    one_line(&view::paths::within(&project, NAME_CHARACTERS), 2 * NAME_CHARACTERS)
}

/// Who asks. The invite's name comes first, since only that is the person's word; the rest is the sandbox's.
pub fn asker_line(invite: Option<&str>, origin: &Origin) -> String {
    let Some(invite) = invite else { return origin.agent.clone() };
    let branch = origin.project.branch.as_deref().map(|branch| one_line(branch, NAME_CHARACTERS));
    let names = [one_line(invite, NAME_CHARACTERS), agent_name(origin), project_name(origin)];
    let conversation = conversation_name(origin).map(|name| format!("“{name}”"));
    names.into_iter().chain(branch).chain(conversation).collect::<Vec<_>>().join(" · ")
}

pub fn conversation_name(origin: &Origin) -> Option<String> {
    origin.context.conversation.as_deref().map(|name| one_line(name, CONVERSATION_CHARACTERS))
}

impl Waiting {
    pub fn asker_line(&self) -> String {
        asker_line(self.invite_name.as_deref(), &self.request.origin)
    }

    pub fn conversation(&self) -> Option<String> {
        conversation_name(&self.request.origin)
    }

    /// The key of each answer that is offered. `held` is how the platform writes the modifier.
    pub fn keys_line(&self, held: &str) -> String {
        let word = |choice| match choice {
            _ if self.wants_words() => self.label(choice).to_lowercase(),
            Choice::Deny => "deny".into(),
            Choice::Once => "once".into(),
            Choice::Session => "session".into(),
            Choice::Always => "always".into(),
        };
        let keys = self.choices().iter().map(|&choice| format!("{held}{} {}", key_of(choice), word(choice)));
        keys.collect::<Vec<_>>().join("  ·  ")
    }

    /// One line for a list.
    pub fn summary(&self) -> String {
        view::summary(&self.request.call, &self.request.origin)
    }

    pub fn call_view(&self) -> CallView {
        self.call_view_in(view::Room::TERMINAL)
    }

    pub fn call_view_in(&self, room: view::Room) -> CallView {
        CallView::of(&self.request, &self.notes, &self.background, room)
    }

    /// For each part of the call, whether it needs the answer.
    pub fn open_parts(&self) -> &[bool] {
        &self.background.open
    }

    /// All of the call.
    pub fn pages(&self) -> Vec<Vec<Row>> {
        view::pages(&self.request, &self.notes, &self.background)
    }

    pub fn as_text(&self) -> String {
        view::as_text(&self.request, &self.notes)
    }

    pub fn time_left(&self, now: Timestamp) -> String {
        match self.deadline.since(now).as_secs() {
            seconds @ ..3600 => format!("{}:{:02} left", seconds / 60, seconds % 60),
            seconds => format!("{}:{:02}:{:02} left", seconds / 3600, seconds / 60 % 60, seconds % 60),
        }
    }
}
