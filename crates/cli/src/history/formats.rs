//! History as text, as JSON lines and as CSV.

use std::io::{self, Stdout};

use countersign_approver::history::{Entry, Item, Kind, Spreadsheet, local_time, utc_time};
use countersign_core::id::{CallId, RuleId};
use countersign_core::preflight::Observation;
use countersign_core::rule::Effect;
use countersign_core::text::one_line;
use serde::Serialize;
use serde_json::json;

use crate::output::{self, CallJson, OutcomeJson};

pub enum Format {
    Text,
    Json,
    Csv(Box<Spreadsheet<Stdout>>),
}

impl Format {
    pub fn csv() -> io::Result<Self> {
        Ok(Format::Csv(Box::new(Spreadsheet::start(io::stdout())?)))
    }

    pub fn print(&mut self, item: &Item) -> io::Result<()> {
        match (self, item) {
            (Format::Text, Item::Call(entry)) => print_text(entry),
            (Format::Text, Item::Gap(gap)) => output::line(format!(
                "{}  {:<11}  {}",
                local_time(gap.position.time()),
                Kind::Gap.name(),
                gap.explanation()
            )),
            (Format::Json, Item::Call(entry)) => print_json(entry),
            (Format::Json, Item::Gap(gap)) => output::json(&json!({
                "kind": Kind::Gap, "outcome_kind": Kind::Gap, "time": utc_time(gap.position.time()),
                "invite": gap.invite.as_ref().map(|invite| &invite.name), "sandbox": gap.sandbox,
                "missing": gap.missing, "summary": gap.explanation(),
            })),
            (Format::Csv(sheet), item) => sheet.add(item),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        if let Format::Csv(sheet) = self { sheet.finish() } else { Ok(()) }
    }
}

#[derive(Serialize)]
struct EntryJson<'a> {
    id: CallId,
    time: String,
    invite: Option<&'a str>,
    #[serde(flatten)]
    call: CallJson<'a>,
    #[serde(flatten)]
    outcome: OutcomeJson<'a>,
    outcome_kind: Kind,
    trials: Vec<TrialJson>,
    preflight: Option<PreflightJson<'a>>,
    agent_check: Option<&'a str>,
    edited_from: Option<&'a str>,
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

fn print_json(entry: &Entry) -> io::Result<()> {
    let record = &entry.record;
    output::json(&EntryJson {
        id: record.id,
        time: utc_time(record.at),
        invite: entry.invite.as_ref().map(|invite| invite.name.as_str()),
        call: CallJson::new(&record.call, &record.origin),
        outcome: OutcomeJson::new(&record.outcome),
        outcome_kind: entry.kind(),
        trials: record.trials.iter().map(|&(rule, would)| TrialJson { rule, would }).collect(),
        preflight: record.preflight.as_ref().map(|seen| PreflightJson { seen, would_refuse: seen.would_refuse() }),
        agent_check: record.agent_check.as_deref(),
        edited_from: record.edited_from.as_deref(),
    })
}

fn print_text(entry: &Entry) -> io::Result<()> {
    let (record, below) = (&entry.record, |text: String| output::line(format!("{:34}{text}", "")));
    output::line(format!(
        "{}  {:<11}  {}",
        local_time(record.at),
        record.outcome.word(),
        record.call.action.summary()
    ))?;
    below(format!("{} — {}", entry.asker(), entry.explanation()))?;
    if let Some(asked) = &record.edited_from {
        below(format!("Edited from: {}", one_line(asked, 200)))?;
    }
    if entry.kind() == Kind::Unanswered && entry.invite.is_some() {
        below(format!("Its id is {}", record.id))?;
    }
    record.trials.iter().try_for_each(|(rule, would)| below(format!("On trial, rule {rule} would {would}")))
}
