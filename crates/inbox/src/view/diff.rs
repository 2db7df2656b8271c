//! An edit as a diff, from whichever arguments its agent describes it with.

use countersign_core::call::Call;
use countersign_core::text::{Cut, grouped, visible};
use serde::Serialize;
use serde_json::Value;
use similar::{Algorithm, ChangeTag};

/// The keys of the old text and the new.
const REPLACEMENTS: [[&str; 2]; 3] = [["old_string", "new_string"], ["oldString", "newString"], ["old_str", "new_str"]];
const WHOLE_FILES: [&str; 2] = ["content", "file_text"];
const PATCHES: [&str; 4] = ["command", "input", "patch", "patchText"];

/// Comparing takes time by the square, so longer texts are shown as removed and added whole.
const MOST_COMPARED_LINES: usize = 4_000;
const CONTEXT_LINES: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LineKind {
    Same,
    Removed,
    Added,
    /// A patch's own words, such as the name of a file.
    Heading,
    /// Countersign's words, for what is left out.
    Gap,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DiffLine {
    pub kind: LineKind,
    pub text: String,
}

impl LineKind {
    /// So that colour is not the only sign.
    pub fn mark(self) -> &'static str {
        match self {
            LineKind::Removed => "−",
            LineKind::Added => "+",
            LineKind::Same | LineKind::Heading | LineKind::Gap => " ",
        }
    }
}

#[derive(Default)]
pub struct Diff {
    /// Not yet safe to show.
    lines: Vec<(LineKind, String)>,
    /// The arguments that it stands for.
    pub keys: Vec<&'static str>,
    pub replaces_file: bool,
}

fn lines(text: &str) -> Vec<&str> {
    text.split('\n').collect()
}

impl Diff {
    /// Empty unless the call is an edit of a known form.
    pub fn of(call: &Call) -> Self {
        let (mut diff, text) = (Self::default(), |key| call.args.string(key));
        let keyed = |keys: &[&'static str]| keys.iter().find_map(|key| Some((*key, text(key)?)));
        if call.action.kind() != "write" {
            return diff;
        }
        if let Some((keys, old, new)) =
            REPLACEMENTS.iter().find_map(|keys| Some((keys, text(keys[0])?, text(keys[1])?)))
        {
            diff.keys.extend(keys);
            diff.compare(&old, &new);
        } else if let Some((key, content)) = keyed(&WHOLE_FILES).filter(|(_, content)| !content.is_empty()) {
            (diff.keys, diff.replaces_file) = (vec![key], true);
            diff.add(LineKind::Added, &lines(content.strip_suffix('\n').unwrap_or(&content)));
        } else if let Some((key, patch)) = keyed(&PATCHES) {
            diff.keys.push(key);
            patch.trim_end().split('\n').for_each(|line| diff.add_from_patch(line));
        } else if let Some(edits) = plain_edits(call) {
            diff.keys.push("edits");
            for (number, (old, new)) in (1..).zip(&edits) {
                diff.lines.push((LineKind::Gap, format!("Edit {number} of {}", edits.len())));
                diff.compare(old, new);
            }
        }
        diff
    }

    fn add(&mut self, kind: LineKind, lines: &[&str]) {
        self.lines.extend(lines.iter().map(|line| (kind, (*line).to_owned())));
    }

    fn add_from_patch(&mut self, line: &str) {
        match line.split_at_checked(1) {
            _ if matches!(line, "*** Begin Patch" | "*** End Patch" | "@@") => {}
            Some(("+", rest)) => self.add(LineKind::Added, &[rest]),
            Some(("-", rest)) => self.add(LineKind::Removed, &[rest]),
            Some((" ", rest)) => self.add(LineKind::Same, &[rest]),
            _ => self.add(LineKind::Heading, &[line.strip_prefix("*** ").unwrap_or(line)]),
        }
    }

    fn compare(&mut self, old: &str, new: &str) {
        let [old, new] = [old, new].map(|text| if text.is_empty() { Vec::new() } else { lines(text) });
        if old.len() + new.len() + self.lines.len() > MOST_COMPARED_LINES {
            self.add(LineKind::Removed, &old);
            return self.add(LineKind::Added, &new);
        }
        for (tag, run) in similar::utils::diff_slices(Algorithm::Myers, &old, &new) {
            match (tag, run.len().saturating_sub(2 * CONTEXT_LINES)) {
                (ChangeTag::Delete, _) => self.add(LineKind::Removed, run),
                (ChangeTag::Insert, _) => self.add(LineKind::Added, run),
                (ChangeTag::Equal, 0 | 1) => self.add(LineKind::Same, run),
                (ChangeTag::Equal, unchanged) => {
                    self.add(LineKind::Same, &run[..CONTEXT_LINES]);
                    self.lines.push((LineKind::Gap, format!("… {} unchanged lines …", grouped(unchanged))));
                    self.add(LineKind::Same, &run[CONTEXT_LINES + unchanged..]);
                }
            }
        }
    }

    pub fn deletes_a_file(&self) -> bool {
        self.lines.iter().any(|(kind, text)| *kind == LineKind::Heading && text.starts_with("Delete File"))
    }

    /// Its head and tail, in about so many lines of so many characters, and whether anything is left out.
    pub fn shown(&self, most_lines: usize, characters: usize) -> (Vec<DiffLine>, bool) {
        let (hidden, mut is_cut) = (self.lines.len().saturating_sub(most_lines), false);
        let (head, rest) = self.lines.split_at(if hidden > 1 { most_lines * 2 / 3 } else { self.lines.len() });
        let gap = (hidden > 1).then(|| (LineKind::Gap, format!("… {} lines hidden …", grouped(hidden))));
        let visible = |text: String| visible(&text).replace('\t', "⇥ ");
        let mut show = |(kind, text): &'_ (LineKind, String)| {
            let cut = Cut::of(text, characters, 2);
            is_cut |= cut.is_some();
            let text = cut.map_or_else(
                || visible(text.clone()),
                |cut| visible(format!("{} … {} characters hidden … {}", cut.head, grouped(cut.hidden), cut.tail)),
            );
            DiffLine { kind: *kind, text }
        };
        let lines = head.iter().chain(&gap).chain(rest.iter().skip(hidden)).map(&mut show).collect();
        (lines, is_cut || gap.is_some())
    }
}

/// A list of replacements, if it has nothing else in it that a diff would hide.
fn plain_edits(call: &Call) -> Option<Vec<(String, String)>> {
    let edits: Vec<Value> = serde_json::from_str(call.args.pointer("/edits")?).ok()?;
    let plain = |edit: &Value| {
        let has_no_more =
            edit.as_object()?.iter().all(|(key, value)| REPLACEMENTS[0].contains(&key.as_str()) || *value == false);
        Some((edit["old_string"].as_str().filter(|_| has_no_more)?.to_owned(), edit["new_string"].as_str()?.to_owned()))
    };
    edits.iter().map(plain).collect()
}
