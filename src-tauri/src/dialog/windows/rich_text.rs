//! The call as rich text. Of the call's own text, only letters, digits and spaces are written as they are.

use countersign_inbox::view::{Row, RowKind};

const FONTS: &str = r"{\fonttbl{\f0\fmodern Consolas;}}";
/// Black, grey, and the tints for a gap, an added line, a removed one, and the changed words of each.
const COLOURS: &str = r"{\colortbl;\red0\green0\blue0;\red110\green110\blue110;\red255\green230\blue180;\red205\green240\blue210;\red251\green220\blue220;\red140\green220\blue160;\red245\green160\blue160;}";

const PLAIN: &str = "";
const BOLD: &str = r"\b ";
const QUOTE: &str = r"\i ";
const DIM: &str = r"\cf2 ";
const GAP: &str = r"\i\cf1\highlight3 ";
const ADDED: &str = r"\cf1\highlight4 ";
const REMOVED: &str = r"\cf1\highlight5 ";
const ADDED_WORDS: &str = r"\b\cf1\highlight6 ";
const REMOVED_WORDS: &str = r"\b\cf1\highlight7 ";

fn escaped(text: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(b'\n') => r"\line ".to_owned(),
        Ok(b'\t') => r"\u8677? ".to_owned(),
        Ok(plain) if plain.is_ascii_alphanumeric() || plain == b' ' => char::from(plain).into(),
        _ => format!(r"\u{}?", unit.cast_signed()),
    };
    text.encode_utf16().map(escape).collect()
}

fn styled(style: &str, text: &str) -> String {
    format!("{{{style}{}}}", escaped(text))
}

fn document(half_points: i32, paragraphs: &[String]) -> String {
    format!(r"{{\rtf1\ansi\deff0\uc1{FONTS}{COLOURS}\f0\fs{half_points} {}}}", paragraphs.join(r"\par"))
}

/// Each text hangs to the right of its label, so that no line of it can pass for one.
pub fn of(rows: &[Row], half_points: i32) -> String {
    // In twentieths of a point.
    let character = half_points as usize * 61 / 10;
    let indent = |is_alike: fn(RowKind) -> bool| {
        // A character outside ASCII may be twice as wide.
        let columns = |row: &Row| row.label.chars().map(|c| if c.is_ascii() { 1 } else { 2 }).sum::<usize>();
        (rows.iter().filter(|row| is_alike(row.kind)).map(columns).max().unwrap_or(0).min(36) + 1) * character
    };
    let (gutter, names) = (indent(RowKind::is_diff_line), indent(|kind| !kind.is_diff_line()) + character);
    let paragraph = |row: &Row| {
        let (left, style, marked) = match row.kind {
            RowKind::Divider => return format!(r"\pard\ltrpar {}", styled(DIM, &"─".repeat(60))),
            RowKind::Subject | RowKind::Heading => (0, BOLD, BOLD),
            RowKind::Fact | RowKind::Argument => (names, PLAIN, PLAIN),
            RowKind::Quote => (names, QUOTE, QUOTE),
            RowKind::Prose => (0, PLAIN, PLAIN),
            RowKind::Same => (gutter, PLAIN, PLAIN),
            RowKind::Removed => (gutter, REMOVED, REMOVED_WORDS),
            RowKind::Added => (gutter, ADDED, ADDED_WORDS),
            RowKind::Aside => (0, DIM, DIM),
            RowKind::Gap => (0, GAP, GAP),
        };
        let text: String =
            row.spans.iter().map(|span| styled(if span.is_marked { marked } else { style }, &span.text)).collect();
        match left {
            0 => format!(r"\pard\ltrpar {text}"),
            _ => format!(r"\pard\ltrpar\li{left}\fi-{left}\tx{left} {}\tab {text}", styled(DIM, &row.label)),
        }
    };
    document(half_points, &Vec::from_iter(rows.iter().map(paragraph)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_becomes_markup() {
        assert_eq!(escaped(r"}{\v a😀"), r"\u125?\u123?\u92?v a\u-10179?\u-8704?");
    }
}
