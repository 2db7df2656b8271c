//! The rows that a call is drawn as, and how a long text is fitted into a few of them.

use countersign_core::text::{Cut, grouped, in_order, visible};
use serde::Serialize;

/// Toolkits take minutes to lay out megabytes of text, so the whole is shown a page at a time.
pub(super) const PAGE_BYTES: usize = 16 << 10;
const PAGE_ROWS: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowKind {
    /// The command, file, address or tool. It has no label.
    Subject,
    /// What Countersign adds to it, under a label of its own.
    Fact,
    /// The agent's claim or the person's prompt, under a label of Countersign's. It is prose, and no part of the call.
    Quote,
    /// A plan, a last message, or an option of a question. It has no label.
    Prose,
    /// A line across, which keeps an argument from passing for a fact.
    Divider,
    /// Its label is the agent's word too.
    Argument,
    /// These three are lines of a diff. Their label is a line number and a sign, so that colour is not the only one.
    Same,
    Removed,
    Added,
    /// A patch's own words, such as the name of a file.
    Heading,
    /// Countersign's words within a diff.
    Aside,
    /// Countersign's words for what is left out.
    Gap,
}

impl RowKind {
    pub fn is_diff_line(self) -> bool {
        matches!(self, RowKind::Same | RowKind::Removed | RowKind::Added)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub text: String,
    /// These are the words that changed within a line.
    pub is_marked: bool,
}

/// The label is to be drawn apart from the text, so that no text can imitate one.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub kind: RowKind,
    pub label: String,
    pub spans: Vec<Span>,
}

/// A run of real tabs does not wrap, and would push the rest of the dialog off the screen.
pub(super) fn safe(text: &str) -> String {
    visible(text).replace('\t', "⇥ ")
}

impl Row {
    pub(super) fn new(kind: RowKind, label: &str, text: &str) -> Self {
        // An argument may be prose, which is to be read in its own direction.
        let text = if matches!(kind, RowKind::Argument | RowKind::Quote | RowKind::Prose) {
            safe(text)
        } else {
            in_order(&safe(text))
        };
        Self { kind, label: label.to_owned(), spans: vec![Span { text, is_marked: false }] }
    }

    pub(super) fn hidden(count: usize, what: &str) -> Self {
        Self::new(RowKind::Gap, "", &format!("… {} {what} hidden …", grouped(count)))
    }

    pub fn text(&self) -> String {
        self.spans.iter().map(|span| span.text.as_str()).collect()
    }

    /// In pieces that each fit a page.
    pub(super) fn whole(kind: RowKind, label: &str, text: &str) -> Vec<Self> {
        let (mut rows, mut rest) = (Vec::new(), text);
        loop {
            // The end is not left alone on a page.
            let most = if rest.len() < PAGE_BYTES + PAGE_BYTES / 8 {
                rest
            } else {
                &rest[..rest.floor_char_boundary(PAGE_BYTES)]
            };
            let end = most.match_indices('\n').nth(PAGE_ROWS).map_or(most.len(), |(end, _)| end + 1);
            rows.push(Self::new(kind, label, &rest[..end]));
            rest = &rest[end..];
            if rest.is_empty() {
                return rows;
            }
        }
    }

    /// All of `text` if it fits, else its head and tail around a count of the rest.
    pub(super) fn fitted(kind: RowKind, label: &str, text: &str, lines: usize, columns: usize) -> Vec<Self> {
        if height(text, columns) <= lines {
            return vec![Self::new(kind, label, text)];
        }
        let (kept, mut characters) = (lines.saturating_sub(1).max(2), lines * columns);
        loop {
            let fits = |cut: &Cut<'_>| height(cut.head, columns) + height(cut.tail, columns) <= kept;
            match Cut::of(text, characters, kept) {
                Some(cut) if characters <= columns || fits(&cut) => {
                    let gap = Self::hidden(cut.hidden, "characters");
                    return vec![Self::new(kind, label, cut.head), gap, Self::new(kind, "", cut.tail)];
                }
                None if characters <= columns => return vec![Self::new(kind, label, text)],
                _ => characters -= characters / 10 + 1,
            }
        }
    }
}

/// About how many lines `text` takes once it is wrapped. Beyond a few pages it no longer matters.
pub(super) fn height(text: &str, columns: usize) -> usize {
    let (counted, rest) = text.split_at(text.floor_char_boundary(4 * PAGE_BYTES));
    // A character outside ASCII may be twice as wide.
    let width = |line: &str| line.chars().map(|c| if c.is_ascii() { 1 } else { 2 }).sum::<usize>();
    safe(counted).split('\n').map(|line| width(line).div_ceil(columns).max(1)).sum::<usize>() + rest.len() / columns
}

pub(super) fn pages(rows: Vec<Row>) -> Vec<Vec<Row>> {
    let (mut pages, mut page, mut bytes) = (Vec::new(), Vec::new(), 0);
    for row in rows {
        let size: usize = row.spans.iter().map(|span| span.text.len()).sum();
        if page.len() >= PAGE_ROWS || (bytes > PAGE_BYTES / 8 && bytes + size > PAGE_BYTES) {
            pages.push(std::mem::take(&mut page));
            bytes = 0;
        }
        bytes += size;
        page.push(row);
    }
    pages.push(page);
    pages
}
