//! What happened in one seed, a line at a time.

use std::collections::BTreeMap;
use std::fmt::{Arguments, Write};
use std::sync::Mutex;

static TRACE: Mutex<String> = Mutex::new(String::new());

pub fn line(now: i64, what: Arguments<'_>) {
    let _ = writeln!(TRACE.lock().unwrap(), "{:>6}.{:03} {what}", now / 1000, now % 1000);
}

/// Notes that something has come about which a run of many seeds counts.
pub fn count(what: &str) {
    let _ = writeln!(TRACE.lock().unwrap(), "         + {what}");
}

pub fn add_up(trace: &str, counts: &mut BTreeMap<String, u64>) {
    for what in trace.lines().filter_map(|line| line.strip_prefix("         + ")) {
        *counts.entry(what.to_owned()).or_default() += 1;
    }
}

/// Prints the trace and ends the program.
pub fn end(failure: Option<String>) -> ! {
    print!("{}", TRACE.lock().unwrap());
    failure.iter().for_each(|failure| println!("{}", failure.replace('\n', " ")));
    std::process::exit(failure.is_some().into())
}
