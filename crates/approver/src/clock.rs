//! The time as the approver goes by it, and what it does when the clock has been set.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use countersign_core::time::Timestamp;
use countersign_home::Home;
use countersign_home::clock::{Clock, SURE_AFTER, TOLERANCE};
use countersign_home::locked::Locked;
use countersign_inbox::{Event, Now};

use crate::Error;
use crate::listing::Due;
use crate::state::State;

pub struct Timekeeper {
    clock: Mutex<Clock>,
    started: Instant,
}

impl Timekeeper {
    /// `last_known` is when the home was last used, for one that has no record of its clock.
    pub fn start(home: &Home, last_known: Timestamp) -> Self {
        let clock = Clock::load(home).unwrap_or_else(|| Clock::starting_at(last_known));
        Self { clock: Mutex::new(clock), started: Instant::now() }
    }

    pub fn now(&self) -> Now {
        let mut clock = self.clock.locked();
        clock.look();
        Now {
            time: clock.time(),
            uptime: self.started.elapsed(),
            steady: clock.steady(),
            sure: clock.surely_past(SURE_AFTER),
        }
    }

    /// What was stored before this is older than `keep`, unless the clock has been wrong for that long, or for a week.
    pub fn older_than(&self, keep: Duration) -> Timestamp {
        let mut clock = self.clock.locked();
        clock.look();
        clock.surely_past(keep.min(SURE_AFTER)) - keep
    }
}

impl State {
    pub fn now(&self) -> Now {
        self.timekeeper.now()
    }

    pub fn save_clock(&self) -> Result<(), Error> {
        self.check_home()?;
        Ok(self.timekeeper.clock.locked().save(&self.home)?)
    }

    /// Signs the rules anew if they are `old` enough for that, or were signed by a clock that has been set since.
    pub async fn renew_if_due(&mut self, old: Duration) -> Result<(), Error> {
        let (now, then) = (self.now(), self.renewed);
        let leapt = |now: Now| now.time.0.saturating_sub(now.steady.0);
        let has_gone_back = now.time + TOLERANCE < self.issued;
        if !has_gone_back && leapt(now) == leapt(then) && now.time.since(then.time) < old {
            return Ok(());
        }
        let saved = self.save_clock();
        // A leap back counts for more once it has lasted.
        if has_gone_back || (leapt(then) < 0 && leapt(now) == 0) {
            self.run(Event::NewVersion).await?;
            self.issued = self.now().time;
        }
        self.renew(Due::Soon);
        self.publish();
        saved
    }
}
