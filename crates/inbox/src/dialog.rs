//! The view model of the dialog. Every platform's dialog, and the console, draws this and adds no words of its own.

use std::time::Duration;

use countersign_core::call::Origin;
use countersign_core::spelling::Spelling;
use countersign_core::text::one_line;
use countersign_core::time::Timestamp;

use crate::Waiting;
use crate::view::{self, CallView};

/// No other window's title begins with this.
pub const TITLE: &str = "Countersign request";

/// How long the Allow buttons are inert after the dialog appears or its content changes.
pub const ARMING_DELAY: Duration = Duration::from_millis(700);

/// Keeps the second half of a double click from denying the next request too.
pub const DENY_DELAY: Duration = Duration::from_millis(300);

pub const REASON_PROMPT: &str = "Tell the agent what to do instead (sent with Deny)";

pub const MORE_BELOW: &str = "More below: scroll to read it";

/// Each button's label, and how far it turns.
pub const PAGE_TURNS: [(&str, isize); 3] = [("Previous page", -1), ("Next page", 1), ("Last page", isize::MAX)];

pub fn not_sent(why: &str) -> String {
    format!("Your answer was not sent: {why}.")
}

const NAME_CHARACTERS: usize = 48;

pub fn asker_line(invite: Option<&str>, origin: &Origin) -> String {
    asker(invite, origin).into_iter().map(|(_, value)| value).collect::<Vec<_>>().join(" · ")
}

fn asker(invite: Option<&str>, origin: &Origin) -> Vec<(&'static str, String)> {
    let Some(invite) = invite else { return vec![("From", origin.agent.clone())] };
    let facts = [
        ("Invite", Some(invite)),
        ("Agent", Some(&origin.agent)),
        ("Project", Some(Spelling::Windows.native(&origin.project.id.0))),
        ("Branch", origin.project.branch.as_deref()),
    ];
    facts.into_iter().filter_map(|(label, value)| Some((label, one_line(value?, NAME_CHARACTERS)))).collect()
}

impl Waiting {
    /// Who asks. Only the invite's name is the person's word; the rest is the sandbox's.
    pub fn asker(&self) -> Vec<(&'static str, String)> {
        asker(self.invite_name.as_deref(), &self.request.origin)
    }

    pub fn asker_line(&self) -> String {
        asker_line(self.invite_name.as_deref(), &self.request.origin)
    }

    pub fn call_view(&self) -> CallView {
        self.call_view_in(view::Room::DIALOG)
    }

    pub fn call_view_in(&self, room: view::Room) -> CallView {
        CallView::of(&self.request, &self.notes, &self.background, room)
    }

    /// For each part of the call, whether it needs the answer.
    pub fn open_parts(&self) -> &[bool] {
        &self.background.open
    }

    /// All of the call, in pages.
    pub fn whole(&self) -> Vec<String> {
        view::whole(&self.request, &self.notes)
    }

    pub fn time_left(&self, now: Timestamp) -> String {
        match self.deadline.since(now).as_secs() {
            seconds @ ..3600 => format!("{}:{:02} left", seconds / 60, seconds % 60),
            seconds => format!("{}:{:02}:{:02} left", seconds / 3600, seconds / 60 % 60, seconds % 60),
        }
    }
}
