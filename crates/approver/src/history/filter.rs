//! The questions that history can be asked, and its answers.

use std::ops::Range;

use countersign_core::call::Action;
use countersign_core::id::{InviteId, RuleId};
use countersign_core::message::Record;
use countersign_core::time::Timestamp;
use countersign_inbox::entry::StoredEntry;
use serde::{Deserialize, Serialize};

use super::{Item, Kind};

/// An entry's place: by time, then by arrival. It fits a JavaScript number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position(pub i64);

impl Position {
    pub(crate) const PER_MILLISECOND: i64 = 1024;

    pub(crate) fn first_at(time: Timestamp) -> Self {
        Self(time.0.saturating_mul(Self::PER_MILLISECOND))
    }

    pub fn time(self) -> Timestamp {
        Timestamp(self.0 / Self::PER_MILLISECOND)
    }
}

/// An entry must fit every part that is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Each of its words must begin some word of the entry, in any case.
    pub text: String,
    pub since: Option<Timestamp>,
    /// Entries at this very moment are left out.
    pub until: Option<Timestamp>,
    pub project: Option<String>,
    pub agent: Option<String>,
    pub server: Option<String>,
    pub tool: Option<String>,
    pub session: Option<String>,
    /// Any of these; all if it is empty.
    pub kinds: Vec<Kind>,
    /// The calls that any of these acted on, or on trial would have; all if it is empty.
    pub rules: Vec<RuleId>,
    /// What came through any of these; all if it is empty.
    pub invites: Vec<InviteId>,
}

impl Filter {
    pub(crate) fn positions(&self) -> Range<i64> {
        let first = |time| Position::first_at(time).0;
        self.since.map_or(i64::MIN, first)..self.until.map_or(i64::MAX, first)
    }

    pub(crate) fn value(&self, facet: Facet) -> Option<&str> {
        match facet {
            Facet::Project => self.project.as_deref(),
            Facet::Agent => self.agent.as_deref(),
            Facet::Server => self.server.as_deref(),
            Facet::Tool => self.tool.as_deref(),
            Facet::Session => self.session.as_deref(),
            Facet::Kind => None,
        }
    }
}

/// A part of the filter whose values can be listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Facet {
    Project,
    Agent,
    Server,
    /// A tool's name, or for other calls their kind, such as `shell` or `write`.
    Tool,
    Session,
    /// Its values are [`Kind::name`]s.
    Kind,
}

impl Facet {
    pub const ALL: [Facet; 6] = [Facet::Project, Facet::Agent, Facet::Server, Facet::Tool, Facet::Session, Facet::Kind];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Facet::Project => "project",
            Facet::Agent => "agent",
            Facet::Server => "server",
            Facet::Tool => "tool",
            Facet::Session => "session",
            Facet::Kind => "kind",
        }
    }

    pub fn of(self, record: &Record) -> Option<&str> {
        let (origin, action) = (&record.origin, &record.call.action);
        let value = match (self, action) {
            (Facet::Project, _) => &origin.project.id.0,
            (Facet::Agent, _) => &origin.agent,
            (Facet::Server, Action::Mcp(mcp)) => &mcp.server,
            (Facet::Server, Action::Server { name, .. }) => name,
            (Facet::Server, _) => "",
            (Facet::Tool, Action::Mcp(_) | Action::Tool { .. }) => action.subject(),
            (Facet::Tool, _) => action.kind(),
            (Facet::Session, _) => &origin.session.as_ref()?.id,
            (Facet::Kind, _) => Kind::of(record).name(),
        };
        Some(value).filter(|value| !value.is_empty())
    }
}

pub struct Page {
    /// Newest first.
    pub items: Vec<Item>,
    /// Where the next page starts; `None` after the last.
    pub older: Option<Position>,
}

/// A value that a filter can take. It is a sandbox's word, so show it as text.
pub struct Value {
    pub value: String,
    pub entries: u64,
    pub last: Timestamp,
}

/// One day in this machine's zone. Each call counts once.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Day {
    /// As `2026-01-31`.
    pub date: String,
    pub start: Timestamp,
    /// Ran without asking.
    pub allowed: u64,
    /// Was put to the person, whatever came of it.
    pub asked: u64,
    /// Was refused without asking.
    pub denied: u64,
}

/// The calls that a rule has acted on, or on trial would have. Pruning history does not lower it.
#[derive(Clone, Copy, Debug)]
pub struct RuleUse {
    pub last: Timestamp,
    pub calls: u64,
}

impl Facet {
    /// Each value that an entry has.
    pub(crate) fn all_of(kept: &StoredEntry) -> Vec<(Facet, &str)> {
        let Some(record) = kept.record() else { return vec![(Facet::Kind, Kind::Gap.name())] };
        Facet::ALL.into_iter().filter_map(|facet| Some((facet, facet.of(record)?))).collect()
    }
}
