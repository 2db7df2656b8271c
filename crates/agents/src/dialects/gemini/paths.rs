//! Gemini CLI rewrites a path after its hook has seen it.

use std::collections::VecDeque;
use std::path::Path;

use countersign_core::files::path_text;
use countersign_core::part::Part;
use countersign_home::files;
use percent_encoding::percent_decode_str;

use crate::dialects::{Payload, SeenCall};

/// Many times what it searches itself.
const MOST_FOLDERS: usize = 2_000;

pub fn as_it_reads_them(payload: &Payload<'_>, seen: Box<SeenCall>) -> Box<SeenCall> {
    let mut seen = seen.respelt(spellings);
    let (top, name) = (seen.asker.directory.clone(), payload.argument("file_path").unwrap_or_default());
    let edits = payload.tool().as_deref() == Some("replace")
        && payload.argument("old_string").is_some_and(|old| !old.is_empty());
    let names = [vec![name.clone()], spellings(&name)].concat();
    if !edits || names.iter().all(|name| Path::new(name).is_absolute() || top.join(name).exists()) {
        return seen;
    }
    let found = search(&top, &names);
    if found.is_empty() {
        seen.doubt = Some(Part::Unknown("Gemini CLI will look for a file of this name in all of its folders".into()));
    }
    seen.respelt(|_| found.clone())
}

/// Each step is applied to all that the earlier ones gave, since its tools do not all take the same steps.
fn spellings(path: &str) -> Vec<String> {
    let steps: [fn(&str) -> Option<String>; 5] = [
        |path| Some(path.replace('\0', "").trim().to_owned()),
        |path| Some(path.strip_prefix('@')?.trim_start_matches(['/', '\\']).to_owned()),
        |path| Some(path_text(&url::Url::parse(path).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()?)),
        |path| Some(percent_decode_str(path).decode_utf8().ok()?.into_owned()),
        |path| Some(percent_decode_str(path).decode_utf8().ok()?.into_owned()),
    ];
    let mut all = vec![path.to_owned()];
    for step in steps {
        let new: Vec<_> =
            all.iter().filter_map(|path| step(path)).filter(|new| !new.is_empty() && !all.contains(new)).collect();
        all.extend(new);
    }
    all.split_off(1)
}

/// The files below `top` that have one of these names, and whose path ends as the name does.
fn search(top: &Path, names: &[String]) -> Vec<String> {
    let (mut folders, mut found) = (VecDeque::from([top.to_owned()]), Vec::new());
    for _ in 0..MOST_FOLDERS {
        let Some(folder) = folders.pop_front() else { break };
        for path in files::listing(&folder) {
            let is_named = |name: &String| {
                Path::new(name).file_name() == path.file_name() && path_text(&path).ends_with(&name.replace('\\', "/"))
            };
            if path.is_dir() && !path.is_symlink() {
                folders.push_back(path);
            } else if names.iter().any(is_named) {
                found.push(path_text(&path));
            }
        }
    }
    found
}
