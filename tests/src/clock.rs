//! A clock that a test can set, for the programs of one machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::isolation::{Disk, isolated};
use crate::process::Running;
use crate::world::Machine;

/// libfaketime leaves a semaphore named after each process that is killed, which fails the next with that id.
pub fn with_fake_clocks(body: impl FnOnce()) {
    isolated(|| {
        let _semaphores = Disk::mount(Path::new("/dev/shm"));
        body();
    });
}

pub struct FakeClock(PathBuf);

impl FakeClock {
    /// It is right until it is set.
    pub fn on(machine: &mut Machine) -> Self {
        let clock = Self(machine.path("clock"));
        let library = Running::start(Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]));
        machine.variables.extend([
            ("LD_PRELOAD", library.end().exits(0).out.trim().to_owned()),
            ("FAKETIME_TIMESTAMP_FILE", clock.0.display().to_string()),
            ("FAKETIME_NO_CACHE", "1".into()),
            // Only the date is moved. Timers run as ever, and a file keeps the time that a program gives it.
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
            ("NO_FAKE_STAT", "1".into()),
            ("FAKE_UTIME", "0".into()),
        ]);
        clock.set_hours_ahead(0);
        clock
    }

    pub fn set_hours_ahead(&self, hours: i64) {
        let new = self.0.with_extension("new");
        fs::write(&new, format!("{:+}\n", hours * 3600)).and_then(|()| fs::rename(new, &self.0)).unwrap();
    }
}
