//! An entry of history, and its words.

use countersign_core::message::{Authority, Outcome, Record};
use countersign_core::policy::Invite;
use countersign_core::preflight::Mode;
use countersign_core::text::one_line;
use countersign_core::time::Timestamp;

use crate::dialog;

pub struct Entry {
    /// Its place in history.
    pub seq: i64,
    /// `None` for a change to Countersign itself.
    pub invite: Option<Invite>,
    pub record: Record,
}

/// A time as `2026-01-31 14:05:09`, in this machine's zone.
pub fn local_time(time: Timestamp) -> String {
    instant(time).to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

/// A time in RFC 3339 form, in UTC.
pub fn utc_time(time: Timestamp) -> String {
    format!("{:.3}", instant(time))
}

fn instant(time: Timestamp) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(time.0).unwrap_or_default()
}

impl Entry {
    pub fn asker(&self) -> String {
        dialog::asker_line(self.invite.as_ref().map(|invite| invite.name.as_str()), &self.record.origin)
    }

    /// Who or what decided, or why nobody did.
    pub fn explanation(&self) -> String {
        let words = match &self.record.outcome {
            Outcome::Allowed(by) | Outcome::Denied(by) => match by {
                Authority::Person { choice, reason: Some(reason), .. } => {
                    format!("You: {}, “{reason}”", choice.label())
                }
                Authority::Person { choice, .. } => format!("You: {}", choice.label()),
                Authority::Rule { words, .. } => format!("Rule: {words}"),
                Authority::Defaults => "Harmless by default".into(),
                Authority::Unattended => "The invite is unattended".into(),
                Authority::Caller { name, reason: Some(reason) } => format!("The caller “{name}”: “{reason}”"),
                Authority::Caller { name, .. } => format!("The caller “{name}” answered for itself"),
                Authority::Check { check, cause } => format!("The {}: {cause}", check.title()),
            },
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
        one_line(&words, 240) + &preflight
    }
}
