//! Looks at the file that a write would change, so that the person sees what is replaced, and where.

use std::path::Path;

use countersign_core::call::Action;
use countersign_core::edit::{BeforeEdit, Edit, PatchPiece, patch_pieces};
use countersign_core::files::{Kind, native, path_text};
use countersign_core::message::Request;
use countersign_core::part::{FilePath, Part};

use crate::question::files_of;

/// A file that is replaced travels with the request.
const MOST_SENT_BYTES: usize = 256 << 10;
const MOST_SEARCHED_BYTES: usize = 4 << 20;
const MOST_SEARCHES: usize = 200;

pub fn look(request: &Request) -> Option<BeforeEdit> {
    let Request { call, origin, .. } = request;
    if call.action.kind() != "write" || origin.files_unseen {
        return None;
    }
    let only = match &call.action {
        Action::Write { path } => written(request, path),
        _ => None,
    };
    let exists = only.map(|file| files_of(origin).kind(native(&file.real)) == Some(Kind::File));
    let mut before = BeforeEdit { exists, ..BeforeEdit::default() };
    match Edit::of(call) {
        Some((Edit::Whole(content), _)) if content.len() <= MOST_SEARCHED_BYTES => {
            before.text = only.and_then(|file| text_of(request, file, MOST_SENT_BYTES));
        }
        Some((Edit::Replacements(replacements), _)) => {
            let mut text = only.and_then(|file| text_of(request, file, MOST_SEARCHED_BYTES)).unwrap_or_default();
            for (old, new) in replacements.iter().take(MOST_SEARCHES) {
                before.first_lines.push(line_of(old, &text));
                text = text.replacen(old, new, 1);
            }
        }
        Some((Edit::Patch(patch), _)) => before.first_lines = lines_of_hunks(request, &patch),
        _ => {}
    }
    Some(before)
}

/// Only a file that the call was judged to write is ever opened.
fn written<'a>(request: &'a Request, path: &str) -> Option<&'a FilePath> {
    let spelt = native(&request.origin.directory).join(Path::new(path));
    let real = path_text(&files_of(&request.origin).real_path(&spelt).ok()?);
    request.parts.iter().find_map(|part| match part {
        Part::Write(file) if file.real == real => Some(file),
        _ => None,
    })
}

fn text_of(request: &Request, file: &FilePath, limit: usize) -> Option<String> {
    if file.is_secret(&request.origin) {
        return None;
    }
    let text = files_of(&request.origin).text(native(&file.real), limit)?;
    (!text.contains(['\0', char::REPLACEMENT_CHARACTER])).then_some(text)
}

fn line_of(old: &str, text: &str) -> Option<usize> {
    let start = text.find(old).filter(|start| text.rfind(old) == Some(*start))?;
    Some(text[..start].matches('\n').count() + 1)
}

fn lines_of_hunks(request: &Request, patch: &str) -> Vec<Option<usize>> {
    let (mut text, mut first_lines) = (String::new(), Vec::new());
    for piece in patch_pieces(patch).into_iter().take(MOST_SEARCHES) {
        match piece {
            PatchPiece::Heading(heading) => {
                if let Some((_, path)) = heading.split_once(" File: ") {
                    let file = written(request, path.trim());
                    text = file.and_then(|file| text_of(request, file, MOST_SEARCHED_BYTES)).unwrap_or_default();
                }
            }
            PatchPiece::Hunk(lines) => {
                let old = lines.iter().filter(|line| !line.starts_with('+')).map(|line| line.get(1..).unwrap_or(""));
                first_lines.push(line_of(&old.collect::<Vec<_>>().join("\n"), &text));
            }
        }
    }
    first_lines
}
