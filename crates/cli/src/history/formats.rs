//! History as text, as JSON lines and as CSV.

use std::io::{self, Stdout, Write};

use countersign_approver::history::{Entry, Facet, Gap, Item, Kind, local_time, utc_time};
use countersign_core::id::{CallId, RuleId};
use countersign_core::preflight::Observation;
use countersign_core::rule::Effect;
use countersign_core::text::{abridge, unbroken};
use serde::Serialize;
use serde_json::json;

use crate::output::{self, CallJson, OutcomeJson};

const COLUMNS: [&str; 15] = [
    "time",
    "id",
    "outcome",
    "outcome_kind",
    "decided",
    "invite",
    "agent",
    "project",
    "branch",
    "session",
    "kind",
    "server",
    "tool",
    "subject",
    "args",
];

/// Excel takes 32,767 UTF-16 units in a cell, and a character is two at most.
const CELL_CHARACTERS: usize = 16_000;

pub enum Format {
    Text,
    Json,
    Csv(Box<csv::Writer<Stdout>>),
}

impl Format {
    pub fn csv() -> io::Result<Self> {
        // Without a byte order mark, Excel reads UTF-8 as a legacy code page.
        io::stdout().write_all("\u{feff}".as_bytes())?;
        let mut builder = csv::WriterBuilder::new();
        let mut writer =
            builder.terminator(csv::Terminator::CRLF).quote_style(csv::QuoteStyle::Always).from_writer(io::stdout());
        writer.write_record(COLUMNS).map_err(plain)?;
        Ok(Format::Csv(Box::new(writer)))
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
            (Format::Csv(writer), Item::Call(entry)) => writer.write_record(row(entry)).map_err(plain),
            (Format::Csv(writer), Item::Gap(gap)) => writer.write_record(gap_row(gap)).map_err(plain),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        if let Format::Csv(mut writer) = self { writer.flush() } else { Ok(()) }
    }
}

/// Keeps a closed pipe recognisable.
fn plain(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error.to_string()),
        _ => io::Error::other(error),
    }
}

fn row(entry: &Entry) -> [String; COLUMNS.len()] {
    let (record, of) = (&entry.record, |facet: Facet| facet.of(&entry.record).unwrap_or(""));
    [
        local_time(record.at).as_str(),
        &record.id.to_string(),
        record.outcome.word(),
        entry.kind().name(),
        &entry.explanation(),
        entry.invite.as_ref().map_or("", |invite| &invite.name),
        of(Facet::Agent),
        of(Facet::Project),
        record.origin.project.branch.as_deref().unwrap_or(""),
        of(Facet::Session),
        record.call.action.kind(),
        of(Facet::Server),
        of(Facet::Tool),
        record.call.action.subject(),
        record.call.args.as_str(),
    ]
    .map(cell)
}

fn gap_row(gap: &Gap) -> [String; COLUMNS.len()] {
    COLUMNS.map(|column| match column {
        "time" => local_time(gap.position.time()),
        "outcome_kind" | "kind" => Kind::Gap.name().into(),
        "invite" => cell(gap.invite.as_ref().map_or("", |invite| &invite.name)),
        "subject" => cell(&gap.explanation()),
        _ => String::new(),
    })
}

/// One line of text that no spreadsheet takes for a formula, even one that splits the row at semicolons.
fn cell(text: &str) -> String {
    const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let defused = |piece: &str| {
        let is_formula = piece.trim_start_matches([' ', '"']).starts_with(FORMULA_STARTS);
        format!("{}{piece}", if is_formula { "'" } else { "" })
    };
    abridge(&unbroken(text), CELL_CHARACTERS).split_inclusive(';').map(defused).collect()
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
    if entry.kind() == Kind::Unanswered && entry.invite.is_some() {
        below(format!("Its id is {}", record.id))?;
    }
    record.trials.iter().try_for_each(|(rule, would)| below(format!("On trial, rule {rule} would {would}")))
}
