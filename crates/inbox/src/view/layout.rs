//! Puts a call's content in order, and shares the room among it.

use countersign_core::call::Action;
use countersign_core::message::Request;
use countersign_core::part::Part;
use countersign_core::text::{is_among, one_line, unbroken};

use super::diff::{Diff, Form};
use super::row::{PAGE_BYTES, Row, RowKind, height};
use super::why::Why;
use super::{Note, arguments, parts, prose, subject};

const NAME_CHARACTERS: usize = 28;
const GUTTER_COLUMNS: usize = 7;
/// A head, a count and a tail.
const FEWEST_LINES: usize = 3;
/// For a subject, a fact or a diff. Rather than have less, the call scrolls.
const FEWEST_OWN_LINES: usize = 6;
const LAST_ARGUMENTS: usize = 3;

/// How much of a call can be seen at once.
#[derive(Clone, Copy)]
pub struct Room {
    lines: usize,
    columns: usize,
}

impl Room {
    pub const TERMINAL: Self = Self { lines: 30, columns: 76 };
    pub const WINDOW: Self = Self { lines: 400, columns: 80 };

    pub fn new(lines: i32, columns: i32) -> Self {
        Self { lines: lines.clamp(8, 60) as usize, columns: columns.clamp(50, 160) as usize }
    }
}

/// Its text is not yet safe to show.
struct Text {
    kind: RowKind,
    label: String,
    text: String,
}

pub struct Content {
    /// The subject, then the facts.
    heading: Vec<Text>,
    why: Why,
    diff: Diff,
    arguments: Vec<Text>,
    /// A change to Countersign is approved as a whole, so none of it may be out of sight.
    is_admin: bool,
}

impl Content {
    pub fn of(request: &Request, notes: &[Note], open: &[&Part], diff: Diff) -> Self {
        let mut arguments = arguments::further(&request.call);
        arguments.retain(|(name, _)| diff.is_empty() || !diff.keys.contains(&name.as_str()));
        let why = Why::take(request, &mut arguments);
        let mut facts = subject::whereabouts(request);
        facts.extend(parts::needing_answer(request, open).map(|parts| ("Needs your answer", parts)));
        if diff.form == Form::Whole {
            facts.extend(subject::replaced(request));
        }
        facts.extend(arguments::take_switches(&request.call, &mut arguments));
        facts.extend(notes.iter().map(|note| (note.kind.label(), note.text.clone())));

        let prose = prose::of(&request.call.action);
        arguments.retain(|(name, _)| prose.is_none() || !is_among(prose::SHOWN_ARGUMENTS, name));
        let subject = prose.unwrap_or_else(|| vec![(RowKind::Subject, subject::of(request).1)]).into_iter();
        let mut heading = Vec::from_iter(subject.map(|(kind, text)| Text { kind, label: String::new(), text }));
        heading.extend(facts.into_iter().map(|(label, text)| Text { kind: RowKind::Fact, label: label.into(), text }));
        let argument = |(label, value)| Text { kind: RowKind::Argument, label, text: arguments::readable(value) };
        let arguments = arguments.into_iter().map(argument).collect();
        Self { heading, why, diff, arguments, is_admin: matches!(request.call.action, Action::Admin { .. }) }
    }

    fn divider(&self) -> Option<Row> {
        (!self.diff.is_empty() || !self.arguments.is_empty()).then(|| Row::new(RowKind::Divider, "", ""))
    }

    /// Behind a line of its own if arguments or prose come before it, so that none of those can pass for it.
    fn below_the_call(&self, why: Vec<Row>) -> Vec<Row> {
        let has_prose = self.heading.iter().any(|text| text.kind == RowKind::Prose);
        let divider = self.divider().or(has_prose.then(|| Row::new(RowKind::Divider, "", "")));
        divider.filter(|_| !why.is_empty()).into_iter().chain(why).collect()
    }

    pub fn whole(&self) -> Vec<Row> {
        let whole = |Text { kind, label, text }: &Text| {
            let short = one_line(label, NAME_CHARACTERS);
            let name = (short != unbroken(label)).then(|| Row::whole(*kind, "its full name", &unbroken(label)));
            Row::whole(*kind, &short, text).into_iter().chain(name.into_iter().flatten()).collect::<Vec<_>>()
        };
        let heading = self.heading.iter().flat_map(whole).chain(self.divider());
        let call = heading.chain(self.diff.whole()).chain(self.arguments.iter().flat_map(whole));
        call.chain(self.below_the_call(self.why.whole())).collect()
    }

    /// With whether anything is left out.
    pub fn fitted(mut self, room: Room) -> (Vec<Row>, bool) {
        // The last are kept, so that no number of others can push an argument out of sight unannounced.
        let first_arguments = room.lines.max(10) - LAST_ARGUMENTS;
        let hidden = self.arguments.len().saturating_sub(first_arguments + LAST_ARGUMENTS);
        if hidden > 0 {
            self.arguments.drain(first_arguments..first_arguments + hidden);
        }
        let texts = || self.heading.iter().chain(&self.arguments);
        let widest_label =
            texts().map(|one| one.label.chars().count()).chain(self.why.label_width()).max().unwrap_or(0);
        let labelled_columns = room.columns - widest_label.min(NAME_CHARACTERS) - 2;
        let columns = |one: &Text| match one.kind {
            RowKind::Subject | RowKind::Prose => room.columns,
            _ => labelled_columns,
        };
        let diff_columns = room.columns - GUTTER_COLUMNS;
        let (why, is_why_cut) = self.why.fitted(labelled_columns);
        let why_lines: usize = why.iter().map(|row| height(&row.text(), labelled_columns)).sum();
        let needs = texts().map(|one| height(&one.text, columns(one))).chain([self.diff.height(diff_columns)]);
        let share = fair_share(needs.collect(), room.lines - why_lines.min(room.lines / 2));

        let fitted = |one: &Text| {
            let lines = match one.kind {
                RowKind::Subject if self.is_admin => 2 * PAGE_BYTES / room.columns,
                RowKind::Argument => share.max(FEWEST_LINES),
                _ => share.max(FEWEST_OWN_LINES),
            };
            Row::fitted(one.kind, &one_line(&one.label, NAME_CHARACTERS), &one.text, lines, columns(one))
        };
        let (diff, is_diff_cut) = self.diff.fitted(share.max(FEWEST_OWN_LINES), diff_columns);
        let mut rows: Vec<_> = self.heading.iter().flat_map(fitted).chain(self.divider()).chain(diff).collect();
        for (index, argument) in self.arguments.iter().enumerate() {
            if hidden > 0 && index == first_arguments {
                rows.push(Row::hidden(hidden, "of the arguments"));
            }
            rows.extend(fitted(argument));
        }
        rows.extend(self.below_the_call(why));
        let has_cut_name = texts().any(|one| one_line(&one.label, NAME_CHARACTERS) != unbroken(&one.label));
        let shortened = is_diff_cut || is_why_cut || has_cut_name || rows.iter().any(|row| row.kind == RowKind::Gap);
        (rows, shortened)
    }
}

/// The most that any one may have. Those that need less leave the rest to the others.
fn fair_share(mut needs: Vec<usize>, mut room: usize) -> usize {
    needs.sort_unstable();
    for (index, need) in needs.iter().enumerate() {
        let share = room / (needs.len() - index);
        if *need > share {
            return share;
        }
        room -= need;
    }
    needs.last().copied().unwrap_or(0)
}
