//! How much one invite and one person may use, and what a client is told past that.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::protocol::MAX_FRAME_BYTES;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub message_bytes: u64,
    pub invite: Share,
    /// For all of a person's invites together. Their devices have as much again, so no sandbox can crowd them out.
    pub person: Share,
    /// How many invites and devices a person may list, with those that have ended.
    pub listings: u64,
    pub keep_mail: Duration,
}

/// Letters and storage are counted in the database, and the rest by each node for itself.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub letters: u64,
    pub storage_bytes: u64,
    pub letters_a_minute: u64,
    pub connections: u64,
    pub memory_bytes: u64,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        message_bytes: MAX_FRAME_BYTES as u64,
        invite: Share {
            letters: 50_000,
            storage_bytes: 512 << 20,
            letters_a_minute: 30_000,
            connections: 10_000,
            memory_bytes: 256 << 20,
        },
        person: Share {
            letters: 200_000,
            storage_bytes: 2 << 30,
            letters_a_minute: 120_000,
            connections: 20_000,
            memory_bytes: 1 << 30,
        },
        listings: 10_000,
        keep_mail: Duration::from_secs(30 * 24 * 3600),
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Whose {
    Invite,
    Person,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Message,
    Listings,
    Letters(Whose),
    Storage(Whose),
    Rate(Whose),
    Connections(Whose),
    Memory(Whose),
}

impl Limit {
    /// The option of `countersign relay` that sets it.
    pub fn option(self) -> String {
        let (whose, what) = match self {
            Limit::Message => return "message-size".into(),
            Limit::Listings => (Whose::Person, "listings"),
            Limit::Letters(whose) => (whose, "letters"),
            Limit::Storage(whose) => (whose, "storage"),
            Limit::Rate(whose) => (whose, "rate"),
            Limit::Connections(whose) => (whose, "connections"),
            Limit::Memory(whose) => (whose, "memory"),
        };
        format!("{}-{what}", if whose == Whose::Invite { "invite" } else { "person" })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exceeded {
    pub limit: Limit,
    pub value: u64,
}

impl fmt::Display for Exceeded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, size) = (self.value, Size(self.value));
        let (what, fix) = match self.limit {
            Limit::Message => (format!("{size} in one message"), "send less"),
            Limit::Listings => (format!("{count} invites and devices"), "use one that it already has"),
            Limit::Letters(_) => (format!("{count} uncollected letters"), "start the approver"),
            Limit::Storage(_) => (format!("{size} of storage"), "start the approver"),
            Limit::Rate(_) => (format!("{count} letters a minute"), "slow down"),
            Limit::Connections(_) => (format!("{count} connections"), "stop some sandboxes"),
            Limit::Memory(_) => (format!("{size} in transit"), "send fewer large calls at once"),
        };
        write!(f, "the relay's limit of {what} is reached; {fix}, or raise its --{}", self.limit.option())
    }
}

/// A number of bytes, written with the largest unit that divides it.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64);

const UNITS: [(&str, u64); 4] = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10), ("B", 1)];

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, unit) = UNITS.into_iter().find(|(_, unit)| self.0.is_multiple_of(*unit)).unwrap_or(("B", 1));
        write!(f, "{}{name}", self.0 / unit)
    }
}

impl std::str::FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let with_unit = UNITS.into_iter().find_map(|(name, unit)| Some((text.strip_suffix(name)?, unit)));
        let (number, unit) = with_unit.unwrap_or((text, 1));
        let bytes = number.trim().parse::<u64>().ok().and_then(|number| number.checked_mul(unit));
        bytes.filter(|bytes| *bytes > 0).map(Size).ok_or("give a size above zero, such as 512KiB, 64MiB or 2GiB")
    }
}
