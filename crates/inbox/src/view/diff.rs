//! An edit as a diff, with line numbers wherever its gate could tell them.

use countersign_core::edit::{BeforeEdit, Edit, PatchPiece, patch_pieces};
use countersign_core::message::Request;
use countersign_core::text::grouped;
use similar::{Algorithm, ChangeTag};

use super::changed_words::{self, Marks};
use super::paths;
use super::row::{PAGE_BYTES, Row, RowKind, Span, height, safe};

/// Comparing takes time by the square, so longer changes are shown as removed and added whole.
const MOST_COMPARED_LINES: usize = 4_000;
const MOST_MARKED_LINES: usize = 600;
const CONTEXT_LINES: usize = 3;
/// Of the screen, for one line of a diff that does not fit.
const LONGEST_LINE: usize = 4;

struct Line {
    kind: RowKind,
    number: Option<usize>,
    /// Not yet safe to show.
    text: String,
    marks: Marks,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Form {
    #[default]
    Unknown,
    Replacements,
    Whole,
    Patch,
}

#[derive(Default)]
pub struct Diff {
    lines: Vec<Line>,
    /// The arguments that it stands for.
    pub keys: Vec<&'static str>,
    pub form: Form,
    /// The numbers of the next old line and the next new one.
    next: Option<(usize, usize)>,
    /// How many digits the highest number has.
    digits: usize,
}

fn lines(text: &str) -> Vec<&str> {
    if text.is_empty() { Vec::new() } else { text.split('\n').collect() }
}

fn lines_of_file(text: &str) -> Vec<&str> {
    text.split_terminator('\n').collect()
}

impl Diff {
    /// Empty unless the call is an edit of a known form.
    pub fn of(request: &Request) -> Self {
        let Some((edit, keys)) = Edit::of(&request.call) else { return Self::default() };
        let (mut diff, unseen) = (Self { keys, ..Self::default() }, BeforeEdit::default());
        let before = request.sight.before_edit.as_ref().unwrap_or(&unseen);
        let mut first_lines = before.first_lines.iter().copied();
        match &edit {
            Edit::Replacements(all) => {
                diff.form = Form::Replacements;
                for (number, (old, new)) in (1..).zip(all) {
                    if all.len() > 1 {
                        diff.add_words(RowKind::Aside, format!("Edit {number} of {}", all.len()));
                    }
                    diff.next = first_lines.next().flatten().map(|first| (first, first));
                    match old.strip_suffix('\n').zip(new.strip_suffix('\n')) {
                        Some(_) => diff.compare(&lines_of_file(old), &lines_of_file(new)),
                        None => diff.compare(&lines(old), &lines(new)),
                    }
                }
            }
            Edit::Whole(content) => {
                (diff.form, diff.next) = (Form::Whole, Some((1, 1)));
                diff.compare(&lines_of_file(before.text.as_deref().unwrap_or("")), &lines_of_file(content));
                if content.is_empty() {
                    diff.add_words(RowKind::Aside, "The file will be empty".into());
                } else if before.text.as_ref() == Some(content) {
                    diff.add_words(RowKind::Aside, "Nothing in it changes".into());
                }
            }
            Edit::Patch(patch) => {
                diff.form = Form::Patch;
                diff.add_patch(patch, first_lines, request);
            }
        }
        diff.mark_words();
        diff.digits = diff.lines.iter().filter_map(|line| line.number).max().map_or(0, |most| most.to_string().len());
        diff
    }

    fn add_words(&mut self, kind: RowKind, text: String) {
        self.lines.push(Line { kind, number: None, text, marks: Marks::new() });
    }

    fn add(&mut self, kind: RowKind, lines: &[&str]) {
        for text in lines {
            let number = self.next.map(|(old, new)| if kind == RowKind::Removed { old } else { new });
            if let Some((old, new)) = &mut self.next {
                *old = old.saturating_add(usize::from(kind != RowKind::Added));
                *new = new.saturating_add(usize::from(kind != RowKind::Removed));
            }
            self.lines.push(Line { kind, number, text: (*text).to_owned(), marks: Marks::new() });
        }
    }

    fn add_patch(&mut self, patch: &str, mut first_lines: impl Iterator<Item = Option<usize>>, request: &Request) {
        // How many lines the earlier hunks have added to this file.
        let (mut growth, mut is_new_file) = (0_isize, false);
        for piece in patch_pieces(patch) {
            match piece {
                PatchPiece::Heading("Begin Patch" | "End Patch") => {}
                PatchPiece::Heading("@@") if self.lines.last().is_none_or(|last| !last.kind.is_diff_line()) => {}
                PatchPiece::Heading("@@") => self.add_words(RowKind::Aside, "…".into()),
                PatchPiece::Heading(heading) => match heading.split_once(" File: ") {
                    Some((verb, path)) => {
                        (growth, is_new_file) = (0, verb == "Add");
                        let path = paths::spelt(path, &request.origin);
                        self.add_words(RowKind::Heading, format!("{verb} File: {path}"));
                    }
                    None => self.add_words(RowKind::Heading, heading.to_owned()),
                },
                PatchPiece::Hunk(lines) => {
                    let first = first_lines.next().flatten().or(is_new_file.then_some(1));
                    self.next = first.map(|first| (first, first.saturating_add_signed(growth)));
                    for line in lines {
                        let (kind, change) = match line.bytes().next() {
                            Some(b'+') => (RowKind::Added, 1),
                            Some(b'-') => (RowKind::Removed, -1),
                            _ => (RowKind::Same, 0),
                        };
                        growth += change;
                        self.add(kind, &[line.get(1..).unwrap_or("")]);
                    }
                }
            }
        }
    }

    fn compare(&mut self, old: &[&str], new: &[&str]) {
        let head = old.iter().zip(new).take_while(|(old, new)| old == new).count();
        let ends = old[head..].iter().rev().zip(new[head..].iter().rev());
        let tail = ends.take_while(|(old, new)| old == new).count();
        let (removed, added) = (&old[head..old.len() - tail], &new[head..new.len() - tail]);
        let is_too_long = removed.len() + added.len() > MOST_COMPARED_LINES || self.lines.len() > MOST_COMPARED_LINES;
        self.add(RowKind::Same, &old[..head]);
        if is_too_long {
            self.add(RowKind::Removed, removed);
            self.add(RowKind::Added, added);
        } else {
            for (tag, run) in similar::utils::diff_slices(Algorithm::Myers, removed, added) {
                match tag {
                    ChangeTag::Delete => self.add(RowKind::Removed, run),
                    ChangeTag::Insert => self.add(RowKind::Added, run),
                    ChangeTag::Equal => self.add(RowKind::Same, run),
                }
            }
        }
        self.add(RowKind::Same, &old[old.len() - tail..]);
    }

    fn mark_words(&mut self) {
        let is_one_change = |one: &Line, next: &Line| {
            matches!(
                (one.kind, next.kind),
                (RowKind::Removed, RowKind::Removed) | (RowKind::Removed | RowKind::Added, RowKind::Added)
            )
        };
        let mut allowance = MOST_MARKED_LINES;
        for change in self.lines.chunk_by_mut(is_one_change).filter(|change| change[0].kind == RowKind::Removed) {
            let Some(left) = allowance.checked_sub(change.len()) else { continue };
            allowance = left;
            let texts: Vec<_> = change.iter().map(|line| line.text.as_str()).collect();
            let (removed, added) = texts.split_at(change.partition_point(|line| line.kind == RowKind::Removed));
            let (in_removed, in_added) = changed_words::between(removed, added);
            for (line, marks) in change.iter_mut().zip(in_removed.into_iter().chain(in_added)) {
                line.marks = marks;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn deletes_a_file(&self) -> bool {
        self.lines.iter().any(|line| line.kind == RowKind::Heading && line.text.starts_with("Delete File"))
    }

    fn label(&self, line: &Line) -> String {
        let sign = match line.kind {
            RowKind::Removed => '−',
            RowKind::Added => '+',
            RowKind::Same => ' ',
            _ => return String::new(),
        };
        let number = line.number.map(|number| number.to_string()).unwrap_or_default();
        format!("{number:>digits$} {sign}", digits = self.digits)
    }

    fn row(&self, line: &Line) -> Row {
        let mut row = Row::new(line.kind, &self.label(line), &line.text);
        let (mut spans, mut end) = (Vec::new(), 0);
        for mark in &line.marks {
            spans.push(Span { text: safe(&line.text[end..mark.start]), is_marked: false });
            spans.push(Span { text: safe(&line.text[mark.clone()]), is_marked: true });
            end = mark.end;
        }
        spans.push(Span { text: safe(&line.text[end..]), is_marked: false });
        // What keeps right-to-left words in order, or escapes a tower of accents, works only on the whole line.
        if spans.iter().map(|span| span.text.as_str()).collect::<String>() == row.text() {
            row.spans = spans;
        }
        row
    }

    pub fn whole(&self) -> Vec<Row> {
        let rows = |line: &Line| match line.text.len() > PAGE_BYTES {
            true => Row::whole(line.kind, &self.label(line), &line.text),
            false => vec![self.row(line)],
        };
        self.lines.iter().flat_map(rows).collect()
    }

    /// Its lines, with a count in place of each long run that does not change.
    fn folded(&self) -> Vec<Folded<'_>> {
        let runs: Vec<_> = self.lines.chunk_by(|one, next| one.kind == next.kind).collect();
        let mut folded = Vec::new();
        for (index, run) in runs.iter().enumerate() {
            let head = if index == 0 { 0 } else { CONTEXT_LINES };
            let tail = if index + 1 == runs.len() { 0 } else { CONTEXT_LINES };
            match run.len().saturating_sub(head + tail) {
                count @ 2.. if run[0].kind == RowKind::Same => {
                    folded.extend(run[..head].iter().map(Folded::Line));
                    folded.push(Folded::Unchanged(count));
                    folded.extend(run[head + count..].iter().map(Folded::Line));
                }
                _ => folded.extend(run.iter().map(Folded::Line)),
            }
        }
        folded
    }

    pub fn height(&self, columns: usize) -> usize {
        self.folded().iter().take(MOST_COMPARED_LINES).map(|one| one.height(columns)).sum()
    }

    /// In so many lines of the screen, and whether anything is left out.
    pub fn fitted(&self, lines: usize, columns: usize) -> (Vec<Row>, bool) {
        let (folded, fits) = (self.folded(), self.height(columns) <= lines);
        let longest = if fits { lines } else { (lines / folded.len().max(1)).max(LONGEST_LINE) };
        let fitting = |all: &mut dyn Iterator<Item = &Folded<'_>>, mut room: usize| {
            let takes = |one: &&Folded<'_>| {
                room.checked_sub(one.height(columns).min(longest)).map(|left| room = left).is_some()
            };
            all.take_while(takes).count()
        };
        let (mut head, mut tail) = (fitting(&mut folded.iter(), lines), 0);
        if head < folded.len() {
            head = fitting(&mut folded.iter(), (lines - 1) - (lines - 1) / 3);
            tail = fitting(&mut folded[head..].iter().rev(), (lines - 1) / 3);
        }
        let rows_of = |one: &Folded<'_>| match one {
            Folded::Unchanged(count) => {
                vec![Row::new(RowKind::Aside, "", &format!("{} unchanged lines", grouped(*count)))]
            }
            Folded::Line(line) if one.height(columns) <= longest => vec![self.row(line)],
            Folded::Line(line) => Row::fitted(line.kind, &self.label(line), &line.text, longest, columns),
        };
        let hidden: usize = folded[head..folded.len() - tail].iter().map(Folded::count).sum();
        let mut rows: Vec<_> = folded[..head].iter().flat_map(rows_of).collect();
        rows.extend((hidden > 0).then(|| Row::hidden(hidden, if hidden == 1 { "line" } else { "lines" })));
        rows.extend(folded[folded.len() - tail..].iter().flat_map(rows_of));
        (rows, !fits || folded.len() < self.lines.len())
    }
}

enum Folded<'a> {
    Line(&'a Line),
    Unchanged(usize),
}

impl Folded<'_> {
    fn height(&self, columns: usize) -> usize {
        match self {
            Folded::Line(line) => height(&line.text, columns),
            Folded::Unchanged(_) => 1,
        }
    }

    fn count(&self) -> usize {
        match self {
            Folded::Line(_) => 1,
            Folded::Unchanged(count) => *count,
        }
    }
}
