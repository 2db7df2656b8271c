//! A call laid out for reading. Every dialog, terminal and page draws this, and every string in it is safe to show.

mod arguments;
mod changed_words;
mod diff;
mod headline;
mod layout;
mod parts;
pub(crate) mod paths;
mod prose;
mod risk;
mod row;
mod subject;
mod why;

use std::collections::BTreeSet;

use countersign_core::message::Request;
use countersign_core::part::Part;
use countersign_core::text::{in_order, unbroken, visible};
use serde::Serialize;

use self::diff::Diff;
pub use self::headline::summary;
use self::layout::Content;
pub use self::layout::Room;
pub use self::parts::PartLine;
pub use self::risk::Risk;
pub use self::row::{Row, RowKind, Span};

/// Why a call asks that the person might expect to run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Note {
    pub kind: NoteKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    Agent,
    Changed,
    Secret,
    Upstream,
    Unknown,
}

impl NoteKind {
    fn label(self) -> &'static str {
        match self {
            NoteKind::Agent => "Why",
            NoteKind::Changed => "Changed",
            NoteKind::Secret => "Secret",
            NoteKind::Upstream => "Held",
            NoteKind::Unknown => "Unknown",
        }
    }
}

/// What the approver knows of a request, beyond what its sandbox says.
#[derive(Clone, Debug, Default)]
pub struct Background {
    /// For each of the request's parts, whether it needs the answer.
    pub open: Vec<bool>,
    pub is_first_use: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CallView {
    /// What the call would do, as a question.
    pub headline: String,
    pub risks: Vec<Risk>,
    pub rows: Vec<Row>,
    /// For a program to read. Empty for a line that does only one thing.
    pub parts: Vec<PartLine>,
    /// Whether anything was left out. [`pages`] has all of it.
    pub shortened: bool,
}

impl CallView {
    pub fn of(request: &Request, notes: &[Note], background: &Background, room: Room) -> Self {
        let (diff, open) = (Diff::of(request), background.open_parts(request));
        let further =
            [diff.deletes_a_file().then_some(Risk::Deletes), background.is_first_use.then_some(Risk::FirstUse)];
        let risks = Vec::from_iter(risk::of(request).chain(further.into_iter().flatten()).collect::<BTreeSet<_>>());
        let headline = headline::of(request, &open, &diff);
        let (rows, shortened) = Content::of(request, notes, &open, diff).fitted(room);
        Self { headline, risks, rows, parts: parts::lines(request, &background.open), shortened }
    }
}

impl Background {
    /// The agent's own check is told of in a note, and a launcher by what it launches.
    fn open_parts<'a>(&self, request: &'a Request) -> Vec<&'a Part> {
        let open = request.parts.iter().zip(&self.open).filter_map(|(part, is_open)| is_open.then_some(part));
        let open = Vec::from_iter(open.filter(|part| !matches!(part, Part::AgentCheck(_))));
        open.iter().copied().filter(|part| !parts::only_launches(part, &open)).collect()
    }
}

/// The same rows with nothing left out. There is at least one page.
pub fn pages(request: &Request, notes: &[Note], background: &Background) -> Vec<Vec<Row>> {
    row::pages(Content::of(request, notes, &background.open_parts(request), Diff::of(request)).whole())
}

/// All of a call, to be quoted within another request.
pub fn as_text(request: &Request, notes: &[Note]) -> String {
    let noted = notes.iter().map(|note| (note.kind.label(), note.text.clone()));
    let facts = [subject::of(request)].into_iter().chain(subject::whereabouts(request)).chain(noted);
    let facts = facts.map(|(label, text)| (label.to_owned(), in_order(&visible(&text))));
    let arguments = arguments::further(&request.call).into_iter();
    let arguments = arguments.map(|(name, value)| (unbroken(&name), visible(&arguments::readable(value))));
    // The indent keeps a value from posing as the next field.
    facts.chain(arguments).map(|(name, text)| format!("{name}:\n    {}\n", text.replace('\n', "\n    "))).collect()
}
