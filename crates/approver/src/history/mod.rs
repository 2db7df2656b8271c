//! History: every call and what became of it, and the gaps where records are missing.

pub(crate) mod chain;
mod filter;
pub(crate) mod handing_on;
mod keeping;
mod kind;
mod spreadsheet;
pub(crate) mod terms;

use countersign_core::id::KeyId;
use countersign_core::message::{Authority, Outcome, Record};
use countersign_core::policy::Invite;
use countersign_core::preflight::Mode;
use countersign_core::text::{grouped, one_line};
use countersign_core::time::Timestamp;
use countersign_inbox::dialog;

pub use self::chain::{Flaw, Verification};
pub use self::filter::{Day, Facet, Filter, Page, Position, RuleUse, Value};
pub use self::keeping::fill;
pub use self::kind::Kind;
pub use self::spreadsheet::Spreadsheet;

pub enum Item {
    Call(Box<Entry>),
    Gap(Box<Gap>),
}

pub struct Entry {
    pub position: Position,
    /// `None` for a change to Countersign itself.
    pub invite: Option<Invite>,
    /// With its secrets masked.
    pub record: Record,
}

/// Records that a sandbox wrote, and that did not arrive.
pub struct Gap {
    pub position: Position,
    pub invite: Option<Invite>,
    pub sandbox: KeyId,
    /// Zero if all of them have come since.
    pub missing: u64,
}

impl Item {
    pub fn position(&self) -> Position {
        match self {
            Item::Call(entry) => entry.position,
            Item::Gap(gap) => gap.position,
        }
    }
}

impl Gap {
    pub fn explanation(&self) -> String {
        let name = self.invite.as_ref().map_or("", |invite| &invite.name);
        let sandbox = format!("the sandbox {} of “{}”", self.sandbox.fingerprint(), one_line(name, 64));
        match self.missing {
            0 => format!("Records from {sandbox} were late, and have all arrived"),
            1 => format!("1 record from {sandbox} is missing"),
            many => format!("{} records from {sandbox} are missing", grouped(many as usize)),
        }
    }
}

/// A time as `2026-01-31 14:05:09`, in this machine's zone.
pub fn local_time(time: Timestamp) -> String {
    instant(time).to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

/// A time in RFC 3339 form, in UTC.
pub fn utc_time(time: Timestamp) -> String {
    format!("{:.3}", instant(time))
}

/// When the day after that of `time` begins, in this machine's zone.
pub fn end_of_day(time: Timestamp) -> Option<Timestamp> {
    start_of(local_date(time).tomorrow().ok()?)
}

fn local_date(time: Timestamp) -> jiff::civil::Date {
    instant(time).to_zoned_datetime(jiff::tz::TimeZone::system()).date()
}

fn start_of(date: jiff::civil::Date) -> Option<Timestamp> {
    Some(Timestamp(date.to_zoned_datetime(jiff::tz::TimeZone::system()).ok()?.timestamp().as_millisecond()))
}

/// A date, `today` or `yesterday` for when that day begins, or a date and time. It is in this machine's zone unless it
/// has an offset.
pub fn parse_local_time(text: &str) -> Option<Timestamp> {
    match text.to_lowercase().as_str() {
        "today" => return start_of(local_date(countersign_home::now())),
        "yesterday" => return start_of(local_date(countersign_home::now()).yesterday().ok()?),
        _ => {}
    }
    let local = || text.parse::<jiff::civil::DateTime>().ok()?.to_zoned_datetime(jiff::tz::TimeZone::system()).ok();
    let instant = text.parse::<jiff::Timestamp>().ok().or_else(|| Some(local()?.timestamp()))?;
    Some(Timestamp(instant.as_millisecond()))
}

fn instant(time: Timestamp) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(time.0).unwrap_or_default()
}

impl Entry {
    pub fn kind(&self) -> Kind {
        Kind::of(&self.record)
    }

    pub fn asker(&self) -> String {
        dialog::asker_line(self.invite.as_ref().map(|invite| invite.name.as_str()), &self.record.origin)
    }

    /// Who or what decided, or why nobody did.
    pub fn explanation(&self) -> String {
        let words = match &self.record.outcome {
            Outcome::Allowed(by) | Outcome::Denied(by) => match by {
                Authority::Person { choice, reason: Some(reason), .. } => {
                    format!("You: {}, “{reason}”", self.record.call.action.label_of(*choice))
                }
                Authority::Person { choice, .. } => format!("You: {}", self.record.call.action.label_of(*choice)),
                Authority::Rule { words, .. } => format!("Rule: {words}"),
                Authority::Defaults => "Harmless by default".into(),
                Authority::Unattended => "The invite is unattended".into(),
                Authority::Agent => "Left to the agent's own checks".into(),
                Authority::Caller { name, reason: Some(reason) } => format!("The caller “{name}”: “{reason}”"),
                Authority::Caller { name, .. } => format!("The caller “{name}” answered for itself"),
                Authority::Check { check, cause } => format!("The {}: {cause}", check.title()),
            },
            Outcome::Unanswered if self.record.call.action.wants_words() => "It was not answered here in time".into(),
            Outcome::Cancelled if self.record.call.action.wants_words() => "Left to the agent's terminal".into(),
            Outcome::Unanswered => "Missed: it ran out of time".into(),
            Outcome::Cancelled => "The agent stopped waiting".into(),
            Outcome::Unreachable { cause } | Outcome::Failed { cause } => cause.clone(),
        };
        let preflight = match &self.record.preflight {
            Some(seen) if seen.refuses() => String::new(),
            Some(seen) if seen.mode == Mode::DryRun && seen.would_refuse() => {
                format!("; the preflight would have refused it: {seen}")
            }
            Some(seen) => format!("; preflight: {seen}"),
            None => String::new(),
        };
        let agent = self.record.agent_check.as_ref().map(|why| format!("; {}", one_line(why, 240)));
        one_line(&words, 240) + &preflight + &agent.unwrap_or_default()
    }
}
