//! History as CSV, safe to open in a spreadsheet.

use std::io::{self, Write};

use countersign_core::text::{abridge, unbroken};

use super::{Entry, Facet, Gap, Item, Kind, local_time};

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

pub struct Spreadsheet<W: Write>(csv::Writer<W>);

impl<W: Write> Spreadsheet<W> {
    pub fn start(mut out: W) -> io::Result<Self> {
        // Without a byte order mark, Excel reads UTF-8 as a legacy code page.
        out.write_all("\u{feff}".as_bytes())?;
        let mut builder = csv::WriterBuilder::new();
        let mut writer =
            builder.terminator(csv::Terminator::CRLF).quote_style(csv::QuoteStyle::Always).from_writer(out);
        writer.write_record(COLUMNS).map_err(plain)?;
        Ok(Self(writer))
    }

    pub fn add(&mut self, item: &Item) -> io::Result<()> {
        let cells = match item {
            Item::Call(entry) => row(entry),
            Item::Gap(gap) => gap_row(gap),
        };
        self.0.write_record(cells).map_err(plain)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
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
