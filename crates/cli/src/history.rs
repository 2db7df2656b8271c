//! `countersign history`.

use countersign_approver::Reader;
use countersign_approver::history::{Entry, local_time, utc_time};
use countersign_core::id::{CallId, RuleId};
use countersign_core::preflight::Observation;
use countersign_core::rule::Effect;
use countersign_home::Home;
use serde::Serialize;

use crate::failure::Failure;
use crate::output::{self, CallJson, OutcomeJson};

const PAGE: u32 = 500;

#[derive(Serialize)]
struct EntryJson<'a> {
    id: CallId,
    time: String,
    invite: Option<&'a str>,
    #[serde(flatten)]
    call: CallJson<'a>,
    #[serde(flatten)]
    outcome: OutcomeJson<'a>,
    trials: Vec<TrialJson>,
    preflight: Option<PreflightJson<'a>>,
}

#[derive(Serialize)]
struct PreflightJson<'a> {
    #[serde(flatten)]
    seen: &'a Observation,
    would_refuse: bool,
}

#[derive(Serialize)]
struct TrialJson {
    rule: RuleId,
    would: Effect,
}

pub async fn run(home: &Home, json: bool, limit: Option<u32>) -> Result<(), Failure> {
    let reader = Reader::open(home).await?;
    let start = match limit {
        Some(count) => reader.before_latest(count).await?,
        None => 0,
    };
    if !each(&reader, start, if json { print_json } else { print_text }).await? && !json {
        output::remark("No calls yet.");
    }
    Ok(())
}

/// Visits the entries after `start`, a page at a time, and returns whether there were any.
pub async fn each(
    reader: &Reader,
    start: i64,
    mut visit: impl FnMut(&Entry) -> std::io::Result<()>,
) -> Result<bool, Failure> {
    let mut after = start;
    loop {
        let page = reader.history(after, PAGE).await?;
        let Some(last) = page.last() else { return Ok(after != start) };
        after = last.seq;
        page.iter().try_for_each(&mut visit)?;
    }
}

fn print_json(entry: &Entry) -> std::io::Result<()> {
    let record = &entry.record;
    output::json(&EntryJson {
        id: record.id,
        time: utc_time(record.at),
        invite: entry.invite.as_ref().map(|invite| invite.name.as_str()),
        call: CallJson::new(&record.call, &record.origin),
        outcome: OutcomeJson::new(&record.outcome),
        trials: record.trials.iter().map(|&(rule, would)| TrialJson { rule, would }).collect(),
        preflight: record.preflight.as_ref().map(|seen| PreflightJson { seen, would_refuse: seen.would_refuse() }),
    })
}

fn print_text(entry: &Entry) -> std::io::Result<()> {
    let record = &entry.record;
    output::line(format!(
        "{}  {:<11}  {}",
        local_time(record.at),
        record.outcome.word(),
        record.call.action.summary()
    ))?;
    output::line(format!("{:34}{} — {}", "", entry.asker(), entry.explanation()))?;
    record
        .trials
        .iter()
        .try_for_each(|(rule, would)| output::line(format!("{:34}On trial, rule {rule} would {would}", "")))
}
