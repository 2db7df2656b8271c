//! The call as rich text. Of the call's own text, only letters, digits and spaces are written as they are.

use countersign_core::text::in_order;
use countersign_inbox::view::{CallView, Field, LineKind};

const FONTS: &str = r"{\fonttbl{\f0\fmodern Consolas;}}";
/// Black, grey, and the tints for a gap, an added line and a removed one.
const COLOURS: &str = r"{\colortbl;\red0\green0\blue0;\red110\green110\blue110;\red255\green230\blue180;\red205\green240\blue210;\red251\green220\blue220;}";

const PLAIN: &str = "";
const BOLD: &str = r"\b ";
const DIM: &str = r"\cf2 ";
const GAP: &str = r"\i\cf1\highlight3 ";
const ADDED: &str = r"\cf1\highlight4 ";
const REMOVED: &str = r"\cf1\highlight5 ";

const ALLOWED: &str = "allowed";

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

/// Each value hangs to the right of its name and its mark, so that no line of it can pass for either.
struct Table {
    paragraphs: Vec<String>,
    /// In twentieths of a point, like the next.
    character: usize,
    names: usize,
}

impl Table {
    fn row(&mut self, name: &str, value: &str) {
        let (left, name) = (self.names, styled(DIM, name));
        self.paragraphs.push(format!(r"\pard\ltrpar\sb50\li{left}\fi-{left}\tx{left} {name}\tab {value}"));
    }

    fn field(&mut self, field: &Field, style: &str, shown: fn(&str) -> String) {
        self.row(&field.name, &styled(style, &shown(&field.head)));
        if let Some((note, tail)) = &field.gap {
            self.row("", &styled(GAP, note));
            self.row("", &styled(style, &shown(tail)));
        }
    }

    fn marked(&mut self, name: &str, (mark, columns): (&str, usize), style: &str, text: &str) {
        let (first, left) = (self.names, self.names + (columns + 1) * self.character);
        let (name, mark, text) = (styled(DIM, name), styled(style, mark), styled(style, &in_order(text)));
        let shape = format!(r"\pard\ltrpar\li{left}\fi-{left}\tx{first}\tx{left}");
        self.paragraphs.push(format!(r"{shape} {name}\tab {mark}\tab {text}"));
    }

    /// It starts where no value can, and keeps an argument that is named “Tool” from passing for the tool.
    fn rule(&mut self) {
        self.paragraphs.push(format!(r"\pard\ltrpar {}", styled(DIM, &"─".repeat(60))));
    }
}

pub fn shortened(view: &CallView, half_points: i32) -> String {
    let fields = view.subject.iter().chain(&view.arguments).map(|field| field.name.as_str());
    // A character outside ASCII may be twice as wide.
    let columns = |name: &str| name.chars().map(|c| if c.is_ascii() { 1 } else { 2 }).sum::<usize>();
    let longest = fields.chain(["Parts", view.diff_name]).map(columns).max().unwrap_or(0).min(36);
    let character = half_points as usize * 61 / 10;
    let mut table = Table { paragraphs: Vec::new(), character, names: (longest + 2) * character };
    view.subject.iter().for_each(|field| table.field(field, BOLD, in_order));
    for (number, part) in view.parts.iter().enumerate() {
        let (mark, style) = if part.needs_answer { ("asks", BOLD) } else { (ALLOWED, DIM) };
        table.marked(if number == 0 { "Parts" } else { "" }, (mark, ALLOWED.len()), style, &part.text);
    }
    if !view.arguments.is_empty() || !view.diff.is_empty() {
        table.rule();
    }
    for (number, line) in view.diff.iter().enumerate() {
        let style = match line.kind {
            LineKind::Same => PLAIN,
            LineKind::Removed => REMOVED,
            LineKind::Added => ADDED,
            LineKind::Heading => BOLD,
            LineKind::Gap => GAP,
        };
        table.marked(if number == 0 { view.diff_name } else { "" }, (line.kind.mark(), 1), style, &line.text);
    }
    view.arguments.iter().for_each(|field| table.field(field, PLAIN, str::to_owned));
    document(half_points, &table.paragraphs)
}

pub fn page(text: &str, half_points: i32) -> String {
    document(half_points, &Vec::from_iter(text.split('\n').map(|line| styled(PLAIN, line))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_becomes_markup() {
        assert_eq!(escaped(r"}{\v a😀"), r"\u125?\u123?\u92?v a\u-10179?\u-8704?");
    }
}
