//! What time the approver makes it, for a sandbox whose own clock is wrong.
//!
//! Rules end by the approver's clock. The link works that out from when a rule set was signed and how long the relay
//! says it has held it. A relay can lie, so a gate judges by both clocks and takes the stricter verdict.

use std::time::Instant;

use countersign_core::rule_set::Header;
use countersign_core::time::Timestamp;
use countersign_home::clock::Clock;
use countersign_home::{FileError, files, now};

use crate::Sandbox;

/// Holds how many milliseconds the approver is ahead. There is none while the clocks agree.
const FILE: &str = "clock-1";
const TOLERANCE_MS: u64 = 2_000;

fn ahead_ms(sandbox: &Sandbox) -> i64 {
    let text = std::fs::read_to_string(sandbox.path(FILE));
    text.ok().and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// `None` while the clocks agree.
pub fn approvers_time(sandbox: &Sandbox, header: &Header, own: Timestamp) -> Option<Timestamp> {
    let other = match sandbox.is_local {
        false => Timestamp(own.0.saturating_add(ahead_ms(sandbox))),
        // Here the two share one clock. It is worth a closer look only if it seems to have ended a rule, or gone back.
        true if header.leapt_ms != 0 || own < header.issued || header.next_end.is_some_and(|end| end <= own) => {
            Timestamp(own.0.saturating_sub(Clock::leapt_ms_in(&sandbox.home)))
        }
        true => own,
    };
    (other != own).then_some(other)
}

/// The link's side: the approver's time at one moment, which then runs on whatever is done to this machine's clock.
pub struct ClockOffset {
    at: Instant,
    time: Timestamp,
    written: i64,
}

impl ClockOffset {
    pub fn new(sandbox: &Sandbox, time: Timestamp, at: Instant) -> Self {
        Self { at, time, written: ahead_ms(sandbox) }
    }

    pub fn write(&mut self, sandbox: &Sandbox) -> Result<(), FileError> {
        let ahead = (self.time + self.at.elapsed()).0.saturating_sub(now().0);
        if !sandbox.is_local && ahead.abs_diff(self.written) > TOLERANCE_MS {
            let path = sandbox.path(FILE);
            if ahead.unsigned_abs() > TOLERANCE_MS {
                files::replace(&path, ahead.to_string().as_bytes())?;
                self.written = ahead;
            } else {
                files::remove(&path)?;
                self.written = 0;
            }
        }
        Ok(())
    }
}
