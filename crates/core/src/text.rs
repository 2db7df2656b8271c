//! Makes an agent's text safe to show: nothing invisible, nothing that changes direction, nothing that drives a terminal.

use std::fmt::Write;

use icu_properties::props::{BidiClass, DefaultIgnorableCodePoint, GeneralCategory};
use icu_properties::{CodePointMapData, CodePointSetData};

/// More combining marks than this on one letter spill over the lines around it.
const MAX_STACKED_MARKS: usize = 4;
const ESCAPE_WIDTH: usize = 8;

/// `text` with every character that a reader could not see written as an escape. Line feeds and tabs stay.
pub fn visible(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut marks = 0;
    for c in text.chars() {
        let category = (!c.is_ascii()).then(|| CodePointMapData::<GeneralCategory>::new().get(c));
        let is_mark = matches!(category, Some(GeneralCategory::NonspacingMark | GeneralCategory::EnclosingMark));
        marks = if is_mark { marks + 1 } else { 0 };
        if is_hidden(c) || marks > MAX_STACKED_MARKS {
            let _ = write!(out, "\\u{{{:04X}}}", u32::from(c));
        } else {
            out.push(c);
        }
    }
    out
}

fn is_hidden(c: char) -> bool {
    use GeneralCategory::*;
    if c.is_ascii() {
        return c.is_ascii_control() && c != '\n' && c != '\t';
    }
    let category = CodePointMapData::<GeneralCategory>::new().get(c);
    const BLANK_BRAILLE: char = '\u{2800}';
    matches!(category, Control | Format | LineSeparator | ParagraphSeparator | SpaceSeparator | PrivateUse | Unassigned)
        || c == BLANK_BRAILLE
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c)
}

/// The same JSON, with every character that a reader could not see written as a JSON escape.
pub fn visible_json(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    for c in json.chars() {
        if is_hidden(c) {
            out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            out.push(c);
        }
    }
    out
}

/// [`visible`] text with no line breaks, so that it cannot pose as another row.
pub fn unbroken(text: &str) -> String {
    visible(text).replace('\n', "\\n").replace('\t', "\\t")
}

/// Whether `word` is one of `words`, which spaces divide.
pub fn is_among(words: &str, word: &str) -> bool {
    words.split_ascii_whitespace().any(|one| one == word)
}

/// Keeps the words of a command or a path in their true order, where right-to-left ones would be drawn swapped.
pub fn in_order(text: &str) -> String {
    const LEFT_TO_RIGHT_MARK: char = '\u{200e}';
    let classes = CodePointMapData::<BidiClass>::new();
    let is_reversed = |c: char| {
        !c.is_ascii()
            && matches!(classes.get(c), BidiClass::RightToLeft | BidiClass::ArabicLetter | BidiClass::ArabicNumber)
    };
    if !text.contains(is_reversed) {
        return text.to_owned();
    }
    let marked = text
        .chars()
        .flat_map(|c| [c.is_ascii().then_some(LEFT_TO_RIGHT_MARK), Some(c), (c == '\n').then_some(LEFT_TO_RIGHT_MARK)]);
    std::iter::once(LEFT_TO_RIGHT_MARK).chain(marked.flatten()).collect()
}

/// [`unbroken`] text that keeps about `limit` characters from its head and tail.
pub fn one_line(text: &str, limit: usize) -> String {
    match Cut::of(text, limit, usize::MAX) {
        Some(cut) => format!("{} … {}", unbroken(cut.head), unbroken(cut.tail)),
        None => unbroken(text),
    }
}

/// How a piece of prose begins, without the marks of a heading.
pub fn first_line(text: &str, limit: usize) -> String {
    let mut lines = text.lines().map(|line| line.trim_start_matches('#').trim());
    one_line(lines.find(|line| !line.is_empty()).unwrap_or_default(), limit)
}

pub(crate) const NOT_KEPT: &str = " characters not kept …]";

/// `text`, or its head and tail around a note of how much is missing.
pub fn abridge(text: &str, limit: usize) -> String {
    match Cut::of(text, limit, usize::MAX) {
        Some(cut) => format!("{}[… {}{NOT_KEPT}{}", cut.head, grouped(cut.hidden), cut.tail),
        None => text.to_owned(),
    }
}

/// What is shown of a text that is too long.
pub struct Cut<'a> {
    pub head: &'a str,
    pub tail: &'a str,
    /// The number of characters between them.
    pub hidden: usize,
}

impl<'a> Cut<'a> {
    /// Two thirds of each allowance go to the head, and an escape counts for its width. `None` if the text fits.
    pub fn of(text: &'a str, characters: usize, lines: usize) -> Option<Self> {
        fn span(chars: impl Iterator<Item = char>, mut room: usize, mut lines: usize) -> usize {
            let within = |c: &char| {
                let width = if is_hidden(*c) { ESCAPE_WIDTH } else { 1 };
                lines -= usize::from(*c == '\n');
                let fits = lines > 0 && room >= width;
                room = room.saturating_sub(width);
                fits
            };
            chars.take_while(within).map(char::len_utf8).sum()
        }
        if span(text.chars(), characters, lines) == text.len() {
            return None;
        }
        let (tail_characters, tail_lines) = (characters / 3, (lines / 3).max(1));
        let (head, rest) = text.split_at(span(text.chars(), characters - tail_characters, (lines - tail_lines).max(1)));
        let (middle, tail) = rest.split_at(rest.len() - span(rest.chars().rev(), tail_characters, tail_lines));
        Some(Self { head, tail, hidden: middle.chars().count() })
    }
}

/// A count with its thousands grouped.
pub fn grouped(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_seen_is_escaped() {
        for c in
            ['\0', '\r', '\x1b', '\u{7f}', '\u{9b}', '\u{a0}', '\u{ad}', '\u{200b}', '\u{202e}', '\u{2028}', '\u{2066}']
                .into_iter()
                .chain(['\u{2800}', '\u{3164}', '\u{fe0f}', '\u{feff}', '\u{e0041}'])
        {
            assert_eq!(visible(&format!("a{c}b")), format!("a\\u{{{:04X}}}b", u32::from(c)));
        }
    }

    #[test]
    fn ordinary_writing_is_left_alone() {
        let text = "naïve e\u{301} 日本語 שלום 🙂\n\tend";
        assert_eq!(visible(text), text);
    }

    #[test]
    fn a_cut_keeps_both_ends_and_counts_the_rest() {
        for text in [format!("echo {}; rm -r drafts", "é".repeat(4000)), format!("echo{}rm -r drafts", "\n".repeat(40))]
        {
            let cut = Cut::of(&text, 300, 9).unwrap();
            assert!(cut.head.starts_with("echo") && cut.tail.ends_with("rm -r drafts"));
            assert_eq!(cut.head.chars().count() + cut.hidden + cut.tail.chars().count(), text.chars().count());
        }
        assert!(Cut::of("short\ntext", 300, 9).is_none());
    }
}
