//! What an operator sees: metrics, and a log of one JSON object a line. Neither has anything that a client wrote.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use countersign_wire::protocol::RelayRefusal;
use serde_json::{Value, json};

use crate::database::DatabaseError;
use crate::mailbox::Pushed;
use crate::session::Client;

const COMMIT_BUCKETS: [f64; 8] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 1.0, f64::INFINITY];

/// So that a flood of refusals fills no disk. The metrics still count them all.
const LINES_A_SECOND: u32 = 20;

pub struct Monitor {
    /// An approver's own relay has no operator, and reports only its failures.
    has_operator: bool,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    devices: i64,
    sandboxes: i64,
    stored: u64,
    stored_bytes: u64,
    delivered: u64,
    database_errors: u64,
    refusals: BTreeMap<String, u64>,
    pushes: BTreeMap<&'static str, u64>,
    commits: [u64; COMMIT_BUCKETS.len()],
    commit_seconds: f64,
    lines: Option<(Instant, u32)>,
}

impl Monitor {
    pub fn new(has_operator: bool) -> Self {
        Self { has_operator, counts: Mutex::default() }
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn connected(&self, is_sandbox: bool, change: i64) {
        let mut counts = self.counts();
        *(if is_sandbox { &mut counts.sandboxes } else { &mut counts.devices }) += change;
    }

    pub fn stored(&self, bytes: usize) {
        let mut counts = self.counts();
        counts.stored += 1;
        counts.stored_bytes += bytes as u64;
    }

    pub fn delivered(&self) {
        self.counts().delivered += 1;
    }

    pub fn committed(&self, took: Duration) {
        let (mut counts, seconds) = (self.counts(), took.as_secs_f64());
        counts.commit_seconds += seconds;
        counts.commits.iter_mut().zip(COMMIT_BUCKETS).for_each(|(count, limit)| *count += u64::from(seconds <= limit));
    }

    pub fn refused(&self, client: Option<Client>, refusal: &RelayRefusal) {
        let reason = match refusal {
            RelayRefusal::Limit(exceeded) => exceeded.limit.option(),
            other => json!(other)["code"].as_str().unwrap_or_default().replace('_', "-"),
        };
        *self.counts().refusals.entry(reason.clone()).or_default() += 1;
        if self.has_operator && self.may_log() {
            let (person, invite) = (client.map(|client| client.person.fingerprint()), client.and_then(|c| c.invite));
            let why = refusal.to_string();
            self.log("warn", "refused", json!({ "reason": reason, "why": why, "person": person, "invite": invite }));
        }
    }

    pub fn pushed(&self, sent: &Result<Pushed, String>) {
        let result = match sent {
            Ok(Pushed::Taken) => "taken",
            Ok(Pushed::Expired) => "expired",
            Err(_) => "failed",
        };
        *self.counts().pushes.entry(result).or_default() += 1;
        if let Err(why) = sent
            && self.may_log()
        {
            self.log("error", "push_failed", json!({ "why": why }));
        }
    }

    pub fn database_failed(&self, error: &DatabaseError) {
        self.counts().database_errors += 1;
        if self.may_log() {
            self.log("error", "database_failed", json!({ "why": error.to_string() }));
        }
    }

    fn may_log(&self) -> bool {
        let mut counts = self.counts();
        let this_second = counts.lines.filter(|(since, _)| since.elapsed() < Duration::from_secs(1));
        let (since, lines) = this_second.unwrap_or((Instant::now(), 0));
        counts.lines = Some((since, lines.saturating_add(1)));
        lines < LINES_A_SECOND
    }

    pub fn log(&self, level: &str, event: &str, mut fields: Value) {
        if self.has_operator || level == "error" {
            fields["time"] = humantime::format_rfc3339_millis(SystemTime::now()).to_string().into();
            (fields["level"], fields["event"]) = (level.into(), event.into());
            let _ = std::io::stderr().write_all(format!("{fields}\n").as_bytes());
        }
    }

    /// In Prometheus's text format.
    pub fn metrics(&self) -> String {
        let (counts, mut text) = (self.counts(), String::new());
        let mut family = |name: &str, kind: &str, help: &str, samples: Vec<String>| {
            let _ = writeln!(text, "# HELP countersign_{name} {help}\n# TYPE countersign_{name} {kind}");
            samples.iter().for_each(|sample| text += &format!("countersign_{name}{sample}\n"));
        };
        let roles = [("device", counts.devices), ("sandbox", counts.sandboxes)];
        let roles = roles.iter().map(|(role, count)| format!("{{role=\"{role}\"}} {count}"));
        family("connections", "gauge", "Clients being served.", roles.collect());
        for (name, help, count) in [
            ("letters_stored_total", "Letters written to the database.", counts.stored),
            ("stored_bytes_total", "The size of those letters.", counts.stored_bytes),
            ("letters_delivered_total", "Letters sent to their readers, with repeats.", counts.delivered),
            ("database_errors_total", "Failed reads, writes and connections.", counts.database_errors),
        ] {
            family(name, "counter", help, vec![format!(" {count}")]);
        }
        let refusals = counts.refusals.iter().map(|(reason, count)| format!("{{reason=\"{reason}\"}} {count}"));
        family("refusals_total", "counter", "Letters and clients turned down.", refusals.collect());
        let pushes = counts.pushes.iter().map(|(result, count)| format!("{{result=\"{result}\"}} {count}"));
        family("pushes_total", "counter", "Pushes posted for phones.", pushes.collect());
        let bucket = |(limit, count): (&f64, u64)| format!("_bucket{{le=\"{limit}\"}} {count}").replace("inf", "+Inf");
        let [.., all] = counts.commits;
        let totals = [format!("_sum {}", counts.commit_seconds), format!("_count {all}")];
        let samples = COMMIT_BUCKETS.iter().zip(counts.commits).map(bucket).chain(totals);
        family("commit_seconds", "histogram", "The time to store one batch.", samples.collect());
        text
    }
}
