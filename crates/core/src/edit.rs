//! What a write would do to its file, from whichever arguments its agent describes it with.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call::Call;

/// The keys of the old text and the new.
const REPLACEMENTS: [[&str; 2]; 3] = [["old_string", "new_string"], ["oldString", "newString"], ["old_str", "new_str"]];
const WHOLE_FILES: [&str; 2] = ["content", "file_text"];
const PATCHES: [&str; 4] = ["command", "input", "patch", "patchText"];

pub enum Edit {
    /// Each old text with the new, in the order in which they are applied.
    Replacements(Vec<(String, String)>),
    Whole(String),
    Patch(String),
}

/// What a gate finds on its disk before a write. It is only for reading: no verdict depends on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BeforeEdit {
    /// `None` for several files, and for one that the gate cannot see.
    pub exists: Option<bool>,
    /// Of a file that would be replaced whole, unless it is large, secret or not text.
    pub text: Option<String>,
    /// For each replacement or hunk, the line where it begins, if it fits just one place.
    pub first_lines: Vec<Option<usize>>,
}

impl Edit {
    /// With the arguments that describe it. `None` unless the call is an edit of a known form.
    pub fn of(call: &Call) -> Option<(Self, Vec<&'static str>)> {
        if call.action.kind() != "write" {
            return None;
        }
        let text = |key| call.args.string(key);
        let keyed = |keys: &[&'static str]| keys.iter().find_map(|key| Some((*key, text(key)?)));
        if let Some((keys, pair)) = REPLACEMENTS.iter().find_map(|keys| Some((keys, (text(keys[0])?, text(keys[1])?))))
        {
            Some((Edit::Replacements(vec![pair]), keys.to_vec()))
        } else if let Some((key, content)) = keyed(&WHOLE_FILES) {
            Some((Edit::Whole(content), vec![key]))
        } else if let Some((key, patch)) = keyed(&PATCHES) {
            Some((Edit::Patch(patch), vec![key]))
        } else {
            Some((Edit::Replacements(plain_edits(call)?), vec!["edits"]))
        }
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

pub enum PatchPiece<'a> {
    /// The patch's own words, such as the name of a file.
    Heading(&'a str),
    /// Lines that each begin with `+`, `-` or a space, or are empty.
    Hunk(Vec<&'a str>),
}

pub fn patch_pieces(patch: &str) -> Vec<PatchPiece<'_>> {
    let mut pieces = Vec::new();
    for line in patch.trim_end().split('\n') {
        match (line.is_empty() || line.starts_with(['+', '-', ' ']), pieces.last_mut()) {
            (true, Some(PatchPiece::Hunk(lines))) => lines.push(line),
            (true, _) => pieces.push(PatchPiece::Hunk(vec![line])),
            (false, _) => pieces.push(PatchPiece::Heading(line.strip_prefix("*** ").unwrap_or(line))),
        }
    }
    pieces
}
