//! A call laid out for reading. Every dialog, terminal and page draws this, and every string in it is safe to show.

mod diff;
mod risk;

use std::borrow::Cow;
use std::collections::BTreeSet;

use countersign_core::call::{Access, Action, Call, Naming, Origin, SearchTerms};
use countersign_core::message::Request;
use countersign_core::part::{Part, inside};
use countersign_core::spelling::Spelling;
use countersign_core::text::{Cut, grouped, one_line, visible};
use serde::Serialize;
use serde_json::value::RawValue;

pub use self::diff::{Diff, DiffLine, LineKind};
pub use self::risk::Risk;

const LINE_CHARACTERS: usize = 56;
const LAST_FIELDS: usize = 3;
const NAME_CHARACTERS: usize = 28;
/// Toolkits take minutes to lay out megabytes of text, so the whole is shown a page at a time.
const PAGE_BYTES: usize = 32 << 10;

/// How much of a call there is room for, in lines unless it says otherwise.
#[derive(Clone, Copy)]
pub struct Room {
    subject: usize,
    subject_characters: usize,
    /// The arguments share these, so that many long ones do not push the last out of sight.
    arguments: usize,
    one_argument: usize,
    first_fields: usize,
    diff: usize,
    diff_line_characters: usize,
    parts: usize,
}

impl Room {
    pub const DIALOG: Self = Self {
        subject: 9,
        subject_characters: 600,
        arguments: 14,
        one_argument: 9,
        first_fields: 7,
        diff: 12,
        diff_line_characters: 3 * LINE_CHARACTERS,
        parts: 6,
    };
    pub const WINDOW: Self = Self {
        subject: 100,
        subject_characters: 6_000,
        arguments: 500,
        one_argument: 100,
        first_fields: 97,
        diff: 300,
        diff_line_characters: 1_000,
        parts: 100,
    };
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub head: String,
    /// For a shortened value: a note of how much is hidden, and the value's end.
    pub gap: Option<(String, String)>,
}

impl Field {
    fn new(name: &str, value: &str, (characters, lines): (usize, usize)) -> Self {
        let name = one_line(name, NAME_CHARACTERS);
        // A run of real tabs does not wrap, and would push the rest of the dialog off the screen.
        let visible = |text| visible(text).replace('\t', "⇥ ");
        match Cut::of(value, characters, lines) {
            Some(cut) => {
                let note = format!("… {} characters hidden …", grouped(cut.hidden));
                Self { name, head: visible(cut.head), gap: Some((note, visible(cut.tail))) }
            }
            None => Self { name, head: visible(value), gap: None },
        }
    }
}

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

/// One of the things that a command line does.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PartLine {
    pub text: String,
    pub needs_answer: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CallView {
    /// What is asked for, in Countersign's words alone.
    pub question: &'static str,
    pub risks: Vec<Risk>,
    /// The command, file, URL, or server and tool.
    pub subject: Vec<Field>,
    /// Empty for a line that does only one thing.
    pub parts: Vec<PartLine>,
    /// It stands in for the arguments that describe an edit.
    pub diff: Vec<DiffLine>,
    pub diff_name: &'static str,
    pub arguments: Vec<Field>,
    /// Whether anything was left out. [`whole`] has all of it.
    pub shortened: bool,
}

/// If there are many, those that need the answer come first.
fn part_lines(request: &Request, open: &[bool], most: usize) -> Vec<PartLine> {
    let parts =
        request.parts.iter().zip(open.iter().copied()).filter(|(part, is_open)| *is_open || !part.needs_no_allow());
    let mut parts: Vec<_> = parts.filter(|(part, _)| !matches!(part, Part::AgentCheck(_))).collect();
    if !matches!(request.call.action, Action::Shell { .. }) || parts.len() < 2 {
        return Vec::new();
    }
    if parts.len() > most {
        parts.sort_by_key(|(_, is_open)| !is_open);
    }
    let (shown, rest) = parts.split_at(if parts.len() > most { most - 1 } else { parts.len() });
    let in_project = format!(" {}/", request.origin.project.root);
    let line = |(part, is_open): &(&Part, bool)| {
        let text =
            if part.file().is_some() { part.to_string().replacen(&in_project, " ", 1) } else { part.to_string() };
        PartLine { text, needs_answer: *is_open }
    };
    let more = rest
        .first()
        .map(|(_, is_open)| PartLine { text: format!("{} more parts", grouped(rest.len())), needs_answer: *is_open });
    shown.iter().map(line).chain(more).collect()
}

impl CallView {
    pub fn of(request: &Request, notes: &[Note], background: &Background, room: Room) -> Self {
        let (call, (question, subject)) = (&request.call, subject(request, notes));
        // A change to Countersign is approved as a whole, so none of it may be out of sight.
        let allowance = match call.action {
            Action::Admin { .. } => (PAGE_BYTES, 400),
            _ => (room.subject_characters, room.subject),
        };
        let subject: Vec<_> = subject.iter().map(|(name, value)| Field::new(name, value, allowance)).collect();

        let (edit, mut all) = (Diff::of(call), further_arguments(call));
        let (diff, is_diff_cut) = edit.shown(room.diff, room.diff_line_characters);
        all.retain(|(name, _)| diff.is_empty() || !edit.keys.contains(&name.as_str()));
        let lines = (room.arguments / all.len().max(1)).clamp(2, room.one_argument);
        let field =
            |(name, value): &(String, &RawValue)| Field::new(name, &readable(value), (lines * LINE_CHARACTERS, lines));
        let hidden = all.len().saturating_sub(room.first_fields + LAST_FIELDS);
        let mut arguments: Vec<_> = all.iter().take(room.first_fields).map(field).collect();
        if hidden > 0 {
            let note = format!("… {} of the arguments hidden …", grouped(hidden));
            arguments.push(Field { name: String::new(), head: String::new(), gap: Some((note, String::new())) });
        }
        arguments.extend(all.iter().skip(room.first_fields + hidden).map(field));
        let shortened = is_diff_cut
            || subject.iter().chain(&arguments).any(|field| field.gap.is_some())
            || all.iter().any(|(name, _)| name.chars().count() > NAME_CHARACTERS);
        let further =
            [edit.deletes_a_file().then_some(Risk::Deletes), background.is_first_use.then_some(Risk::FirstUse)];
        let risks = Vec::from_iter(risk::of(request).chain(further.into_iter().flatten()).collect::<BTreeSet<_>>());
        let (parts, diff_name) =
            (part_lines(request, &background.open, room.parts), if edit.replaces_file { "Content" } else { "Change" });
        Self { question, risks, subject, parts, diff, diff_name, arguments, shortened }
    }
}

/// All of a call, in pages.
pub fn whole(request: &Request, notes: &[Note]) -> Vec<String> {
    let mut text = String::new();
    let mut add = |name: &str, shown: String| {
        // The indent keeps a value from posing as the next field.
        text.extend([&countersign_core::text::unbroken(name), ":\n    ", &shown.replace('\n', "\n    "), "\n"]);
    };
    subject(request, notes)
        .1
        .iter()
        .for_each(|(name, value)| add(name, countersign_core::text::in_order(&visible(value))));
    further_arguments(&request.call).iter().for_each(|(name, value)| add(name, visible(&readable(value))));

    let (mut pages, mut rest) = (Vec::new(), text.as_str());
    while !rest.is_empty() {
        let (page, later) = rest.split_at(rest.floor_char_boundary(PAGE_BYTES));
        pages.push(page.to_owned());
        rest = later;
    }
    pages
}

/// With what the call's own words do not tell: the folder that a command runs in, and where a path really leads.
fn subject<'a>(request: &'a Request, notes: &'a [Note]) -> (&'static str, Vec<(&'static str, Cow<'a, str>)>) {
    let (question, mut rows) = named(&request.call.action);
    let Origin { directory, project, .. } = &request.origin;
    match &request.call.action {
        Action::Shell { .. } if *directory != project.root => rows.push(("In", directory.into())),
        Action::Read { path } | Action::Write { path } => {
            rows.extend(leads_elsewhere(request, std::slice::from_ref(path)))
        }
        Action::Several { subjects, .. } => rows.extend(leads_elsewhere(request, subjects)),
        Action::Mcp(_) => {
            let place = request.sight.definition.as_ref().and_then(|definition| definition.shown.string("server"));
            rows.splice(1..1, place.filter(|place| place.starts_with("http")).map(|url| ("At", url.into())));
        }
        _ => {}
    }
    rows.extend(notes.iter().map(|note| (note.kind.label(), note.text.as_str().into())));
    (question, rows)
}

fn leads_elsewhere<'a>(request: &'a Request, paths: &[String]) -> Option<(&'static str, Cow<'a, str>)> {
    let spelt: BTreeSet<_> = paths.iter().map(|path| Spelling::NATIVE.portable(path)).collect();
    let is_as_spelt = |real: &&str| {
        spelt.contains(*real) || inside(&request.origin.project.root, real).is_some_and(|rest| spelt.contains(rest))
    };
    let real = request.parts.iter().filter_map(Part::file).map(|file| file.real.as_str());
    let lines: Vec<_> = real.filter(|real| !is_as_spelt(real)).map(countersign_core::text::unbroken).collect();
    (!lines.is_empty()).then(|| (if paths.len() == 1 { "Which is" } else { "Leading to" }, lines.join("\n").into()))
}

fn named(action: &Action) -> (&'static str, Vec<(&'static str, Cow<'_, str>)>) {
    let (question, rows): (_, Vec<(_, &str)>) = match action {
        Action::Shell { command, .. } => ("Run this command?", vec![("Command", command)]),
        Action::Read { path } => ("Read this file?", vec![("File", path)]),
        Action::Write { path } => ("Write to this file?", vec![("File", path)]),
        Action::Fetch { url } => ("Fetch this address?", vec![("URL", url)]),
        Action::Several { access, subjects } => {
            let (question, label) = match access {
                Access::Read => ("Read these files?", "Files"),
                Access::Write => ("Write to these files?", "Files"),
                Access::Fetch => ("Fetch these addresses?", "URLs"),
            };
            let lines: Vec<_> = subjects.iter().map(|subject| countersign_core::text::unbroken(subject)).collect();
            return (question, vec![(label, lines.join("\n").into())]);
        }
        Action::Mcp(mcp) if mcp.naming == Naming::Ambiguous => {
            ("Use this tool? Its name fits more than one.", vec![("Server", &mcp.server), ("Tool", &mcp.tool)])
        }
        Action::Mcp(mcp) if mcp.from_repository => {
            ("Use this tool, from the repository's own server?", vec![("Server", &mcp.server), ("Tool", &mcp.tool)])
        }
        Action::Mcp(mcp) => ("Use this tool?", vec![("Server", &mcp.server), ("Tool", &mcp.tool)]),
        Action::Tool { name } => ("Use this tool of the agent's?", vec![("Tool", name)]),
        Action::Server { name, .. } => ("Start this server, which the repository brings?", vec![("Server", name)]),
        Action::Admin { change } => ("Make this change to Countersign?", vec![("Change", change)]),
    };
    (question, rows.into_iter().map(|(label, value)| (label, value.into())).collect())
}

/// The arguments, less the one that only repeats the command, path or URL.
fn further_arguments(call: &Call) -> Vec<(String, &RawValue)> {
    let repeats_subject = |name: &str, value: &RawValue| {
        !matches!(call.action, Action::Mcp(_) | Action::Tool { .. } | Action::Server { .. })
            && matches!(name, "command" | "path" | "file_path" | "filePath" | "notebook_path" | "url" | "change")
            && serde_json::from_str::<String>(value.get()).is_ok_and(|value| value == call.action.subject())
    };
    // A search's terms are its gate's reading of the other arguments.
    let is_derived = |name: &str| name == SearchTerms::FIELD && call.action.kind() == "read";
    call.args.fields().into_iter().filter(|(name, value)| !repeats_subject(name, value) && !is_derived(name)).collect()
}

/// A string as its text, and anything else as JSON. A string that would pass for another value keeps its quotes.
fn readable(value: &RawValue) -> String {
    let json = value.get();
    match serde_json::from_str::<String>(json) {
        Ok(text) if text.trim().is_empty() => json.to_owned(),
        Ok(text) if text.len() < 64 && serde_json::from_str::<&RawValue>(&text).is_ok() => json.to_owned(),
        Ok(text) => text,
        Err(_) => spaced(json),
    }
}

/// Canonical JSON with a space after each comma and colon, so that it wraps and reads well.
fn spaced(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    let (mut in_string, mut escaped) = (false, false);
    for c in json.chars() {
        out.push(c);
        match c {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => in_string = !in_string,
            ',' | ':' if !in_string => out.push(' '),
            _ => {}
        }
    }
    out
}
