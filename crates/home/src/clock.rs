//! Tells the passing of time from the setting of a clock.
//!
//! How long the machine has been up cannot be set, and counts its sleep. When the clock moves by more or less than
//! that, it has leapt. A leap may be a fault, a correction or a night switched off, so it is believed only as it lasts.

use std::path::PathBuf;
use std::time::Duration;

use countersign_core::time::Timestamp;
use serde::{Deserialize, Serialize};

use crate::files::{self, FileError};
use crate::{Home, now, process};

pub const TOLERANCE: Duration = Duration::from_secs(5);
/// Until a leap has lasted this long, calls are judged both with it and without.
const BELIEVED_AFTER: Duration = Duration::from_secs(3600);
/// And until this, nothing is deleted because of it.
pub const SURE_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);
/// Two leaps that cancel to within this are a fault and its correction.
const CANCELS_MS: u64 = 60_000;
const MOST_LEAPS: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub struct Clock {
    /// At the last look.
    time: Timestamp,
    uptime_ms: u64,
    /// Oldest first.
    leaps: Vec<Leap>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Leap {
    ahead_ms: i64,
    lasted_ms: u64,
}

fn uptime_ms() -> Option<u64> {
    process::uptime().map(|uptime| uptime.as_millis() as u64)
}

impl Clock {
    fn file(home: &Home) -> PathBuf {
        home.approver_folder().join("clock.json")
    }

    /// As the approver last saved it. `None` if it never has.
    pub fn load(home: &Home) -> Option<Self> {
        files::read_versioned(&Self::file(home)).ok()?
    }

    /// [`leapt_ms`](Self::leapt_ms) as it is now, for another process than the approver.
    pub fn leapt_ms_in(home: &Home) -> i64 {
        let Some(mut clock) = Self::load(home) else { return 0 };
        clock.look();
        clock.leapt_ms()
    }

    /// With nothing known but that it once was `time`.
    pub fn starting_at(time: Timestamp) -> Self {
        Self { time, uptime_ms: uptime_ms().unwrap_or(0), leaps: Vec::new() }
    }

    pub fn save(&self, home: &Home) -> Result<(), FileError> {
        files::replace(&Self::file(home), &files::versioned(self))
    }

    /// Looks at the clock, and returns whether it has leapt.
    pub fn look(&mut self) -> bool {
        let time = now();
        // A system that will not say leaves only the clock to go by.
        self.note(time, uptime_ms().unwrap_or(self.uptime_ms + time.since(self.time).as_millis() as u64))
    }

    fn note(&mut self, time: Timestamp, uptime_ms: u64) -> bool {
        // At least this much has passed, whether or not the machine was started anew.
        let passed = uptime_ms.checked_sub(self.uptime_ms).unwrap_or(uptime_ms);
        let ahead_ms = time.0.saturating_sub(self.time.0).saturating_sub_unsigned(passed);
        (self.time, self.uptime_ms) = (time, uptime_ms);
        for leap in &mut self.leaps {
            leap.lasted_ms = leap.lasted_ms.saturating_add(passed);
        }
        self.leaps.retain(|leap| Duration::from_millis(leap.lasted_ms) < SURE_AFTER);
        if Duration::from_millis(ahead_ms.unsigned_abs()) <= TOLERANCE {
            return false;
        }
        let is_undone = |leap: &Leap| {
            leap.ahead_ms.saturating_add(ahead_ms).unsigned_abs() <= CANCELS_MS.min(ahead_ms.unsigned_abs() / 2)
        };
        match self.leaps.iter().rposition(is_undone) {
            Some(undone) => drop(self.leaps.remove(undone)),
            None => self.leaps.push(Leap { ahead_ms, lasted_ms: 0 }),
        }
        if self.leaps.len() > MOST_LEAPS {
            let oldest = self.leaps.remove(0);
            self.leaps[0].ahead_ms = self.leaps[0].ahead_ms.saturating_add(oldest.ahead_ms);
        }
        true
    }

    fn leapt_within(&self, time: Duration) -> i64 {
        let recent = self.leaps.iter().filter(|leap| Duration::from_millis(leap.lasted_ms) < time);
        recent.fold(0, |sum, leap| sum.saturating_add(leap.ahead_ms))
    }

    /// How far the clock has leapt ahead, or if negative back, too lately to be believed.
    pub fn leapt_ms(&self) -> i64 {
        self.leapt_within(BELIEVED_AFTER)
    }

    /// What the clock said at the last look.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// The same, without the leaps that are not believed yet.
    pub fn steady(&self) -> Timestamp {
        Timestamp(self.time.0.saturating_sub(self.leapt_ms()))
    }

    /// A time that has passed, unless the clock has been wrong for all of `proof`.
    pub fn surely_past(&self, proof: Duration) -> Timestamp {
        Timestamp(self.time.0.saturating_sub(self.leapt_within(proof).max(0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000;

    /// The steady time and the sure one, after each look has found this time and uptime. All are in hours.
    fn after(looks: &[(i64, i64)]) -> (i64, i64) {
        let mut clock = Clock { time: Timestamp(100 * HOUR), uptime_ms: 10 * HOUR as u64, leaps: Vec::new() };
        for (time, uptime) in looks {
            clock.note(Timestamp(time * HOUR), (uptime * HOUR) as u64);
        }
        (clock.steady().0 / HOUR, clock.surely_past(SURE_AFTER).0 / HOUR)
    }

    #[test]
    fn a_leap_is_believed_only_as_it_lasts() {
        assert_eq!(after(&[(108, 18)]), (108, 108), "sleep");
        assert_eq!(after(&[(9_000, 10)]), (100, 100), "a leap ahead");
        assert_eq!(after(&[(50, 10)]), (100, 50), "a leap back");
        assert_eq!(after(&[(9_000, 10), (9_002, 12), (102, 12)]), (102, 102), "a correction");
        assert_eq!(after(&[(112, 0), (114, 2)]), (114, 102), "a night switched off");
        assert_eq!(after(&[(112, 0), (312, 200)]), (312, 312), "and a week after it");
    }
}
