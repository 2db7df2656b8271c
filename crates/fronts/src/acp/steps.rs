//! Which earlier call a request of the agent's carries out: the permission request after the agent's hook, and the
//! editor's read, write or terminal after either.

use std::path::{Path, PathBuf};

use countersign_core::call::Action;
use countersign_core::files::{native, path_text};
use countersign_core::message::Request;
use countersign_core::part::Part;
use countersign_core::same_call::{CallIdentity, LABELS};
use countersign_home::disk::physical;

use super::reading::{Edit, line_of};

/// The real files of a read or a write.
fn files_of(request: &Request) -> impl Iterator<Item = PathBuf> {
    request.parts.iter().filter_map(Part::file).map(|file| native(&file.real).into())
}

/// The same for each request for one step, which an approval covers once.
pub fn name(action: &Action) -> String {
    match action {
        Action::Read { path } | Action::Write { path } => {
            format!("{} {}", action.kind(), path_text(&physical(path.as_ref())))
        }
        other => other.kind().into(),
    }
}

/// `edits` are those that the editor is to make, and `shown` those that the earlier call was allowed with.
pub fn carries_out(step: &Request, edits: &[Edit], earlier: &Request, shown: &[Edit]) -> bool {
    let folder = &earlier.origin.directory;
    let file = match &Vec::from_iter(files_of(step))[..] {
        [only] => files_of(earlier).find(|file| file == only),
        _ => None,
    };
    match (&step.call.action, earlier.call.action.kind(), file, edits) {
        // An edit reads the file once more before it writes.
        (Action::Read { .. }, "read" | "write", Some(_), _) => true,
        (Action::Write { .. }, "write", Some(file), [written]) => {
            let is_to_it = |edit: &&Edit| path_text(&physical(&native(folder).join(&edit.path))) == path_text(&file);
            gives(&file, &Vec::from_iter(shown.iter().filter(is_to_it).cloned()), &written.new)
        }
        (Action::Shell { command, .. }, "shell", ..) => {
            let allowed = earlier.call.action.subject();
            *folder == step.origin.directory && (allowed == command || as_words(allowed).as_ref() == Some(command))
        }
        _ => false,
    }
}

/// Whether a permission request is for a call that the hook has let through. Agents word the two differently, so this
/// asks only that they agree. That is enough, since the hook has to let any other call through as well.
pub fn restates(request: &Request, hooked: &Request) -> bool {
    let (ours, theirs) = (request.call.args.fields(), hooked.call.args.fields());
    let agrees = |key: &String| {
        LABELS.contains(&key.as_str()) || theirs.get(key).is_none_or(|value| value.get() == ours[key].get())
    };
    let is_same_subject = match (request.call.action.kind(), hooked.call.action.kind()) {
        ("shell", "shell") => request.call.action.subject() == hooked.call.action.subject(),
        ("write", "write") => files_of(request).all(|file| files_of(hooked).any(|other| other == file)),
        _ => return CallIdentity::of(request).is_same_as(&CallIdentity::of(hooked)),
    };
    is_same_subject && ours.keys().all(agrees)
}

/// The line that `line` becomes when an agent splits it into words, if the shell would do no more to it than that.
fn as_words(line: &str) -> Option<String> {
    shlex::split(line).filter(|_| !line.contains(|c| "\n#$&()*;<>?[\\`{|~".contains(c))).map(|words| line_of(&words))
}

/// Whether the edits that were shown make `written` of the file. If none were, the yes was to writing it at all.
fn gives(file: &Path, shown: &[Edit], written: &str) -> bool {
    let plain = |text: &str| text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let written = plain(written);
    // A diff has either the whole file or only the part that changes.
    if shown.last().is_none_or(|edit| plain(&edit.new) == written) {
        return true;
    }
    let Some(before) = file.is_file().then(|| std::fs::read_to_string(file).ok()).flatten() else { return false };
    let apply = |times| {
        shown.iter().try_fold(plain(&before), |text, edit| {
            Some(text.replacen(&plain(edit.old.as_ref()?), &plain(&edit.new), times))
        })
    };
    [1, usize::MAX].into_iter().any(|times| apply(times).as_ref() == Some(&written))
}
