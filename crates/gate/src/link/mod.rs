//! The link: one background process per sandbox that holds the connection to the relay.
//!
//! It fetches the rules, carries requests and answers, and uploads the journal. Gates start it on demand, and it
//! ends when idle. It is not trusted to decide: a gate checks every signature itself.

mod clock;
mod contact;
mod line;
mod phones;
mod process;
mod rules;
mod upload;

use countersign_core::signed::Signed;
use serde::{Deserialize, Serialize};

pub(crate) use self::clock::approvers_time;
pub(crate) use self::contact::{is_live as is_connected, was_in_contact};
pub(crate) use self::line::{LinkStream, deliver_if_ending, ensure_running, is_running, nudge};
pub use self::line::{hand_over, has_current_rules, refresh_rules};
pub use self::process::{claim, run, serve};

/// The names carry the version of [`News`], so that an upgraded gate starts a link of its own.
const SOCKET: &str = "link-2.sock";
const LOCK: &str = "link-2.lock";

/// The line with which a gate asks for [`News::HistorySent`].
const SEND_HISTORY: &str = "\"send_history\"";

/// What the link tells a gate. A gate tells the link at most one thing: its request, or [`SEND_HISTORY`].
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum News {
    /// The link is up, and the copy of the rules is current.
    Rules,
    Down {
        cause: String,
        is_final: bool,
    },
    /// The relay has stored the request.
    Delivered,
    /// The relay has all of the journal, or will not take it now.
    HistorySent,
    Decision(Signed),
    /// A letter came that answers no waiting request.
    Discarded {
        cause: String,
    },
    Failed {
        cause: String,
    },
}
