//! Calls that have just been let through, so that their later steps ask nobody: the permission request after the
//! agent's hook, and the editor's read, write or terminal after either. Each step is covered once.

use std::path::{Path, PathBuf};
use std::time::Instant;

use countersign_core::call::Action;
use countersign_core::message::{Authority, Request};
use countersign_core::part::Part;

use super::reading::{Edit, Reading, line_of};
use crate::voucher::{self, Vouched};
use crate::{Approval, paths};

const MOST_GRANTS: usize = 256;

enum Step {
    Permission(Box<Request>),
    Read(PathBuf),
    Write(PathBuf, Vec<Edit>),
    Run { command: String, folder: String },
}

struct Grant {
    steps: Vec<Step>,
    /// `None` if no person was asked. The rules then judge each step, and history has the call once.
    answer: Option<Authority>,
    tool_call: Option<String>,
    since: Instant,
    /// For the agent's hook, in case that comes second.
    voucher: Option<PathBuf>,
}

impl Drop for Grant {
    fn drop(&mut self) {
        let _ = self.voucher.as_ref().map(std::fs::remove_file);
    }
}

#[derive(Default)]
pub struct Grants(Vec<Grant>);

/// What covered a step.
pub struct Earlier {
    pub answer: Option<Authority>,
}

/// The real files of a read or a write.
fn files_of(request: &Request) -> impl Iterator<Item = PathBuf> {
    request.parts.iter().filter_map(Part::file).map(|file| paths::native(&file.real).into())
}

fn steps_of(request: &Request, edits: &[Edit]) -> Vec<Step> {
    let folder = request.origin.directory.clone();
    let is_to = |edit: &Edit, file: &Path| {
        paths::text(&paths::physical(&paths::native(&folder).join(&edit.path))) == paths::text(file)
    };
    let edits_to = |file: &Path| edits.iter().filter(|edit| is_to(edit, file)).cloned().collect();
    match (&request.call.action, request.call.action.kind()) {
        (Action::Shell { command, .. }, _) => vec![Step::Run { command: command.clone(), folder }],
        // An edit reads the file once more before it writes.
        (_, "write") => {
            files_of(request).flat_map(|file| [Step::Write(file.clone(), edits_to(&file)), Step::Read(file)]).collect()
        }
        _ => files_of(request).map(Step::Read).collect(),
    }
}

impl Grants {
    pub fn add(&mut self, approval: &Approval, edits: &[Edit], tool_call: Option<String>, voucher: Option<PathBuf>) {
        let answer = Some(approval.by().clone()).filter(|by| matches!(by, Authority::Person { .. }));
        self.push(Grant {
            steps: steps_of(&approval.request, edits),
            answer,
            tool_call,
            since: Instant::now(),
            voucher,
        });
    }

    pub fn add_from_hook(&mut self, Vouched { request, answer }: Vouched) {
        let mut steps = steps_of(&request, &Reading::new(request.call.action.clone(), request.call.args.clone()).edits);
        steps.push(Step::Permission(Box::new(request)));
        self.push(Grant { steps, answer, tool_call: None, since: Instant::now(), voucher: None });
    }

    fn push(&mut self, grant: Grant) {
        if self.0.len() >= MOST_GRANTS {
            self.0.remove(0);
        }
        self.0.push(grant);
    }

    pub fn end(&mut self, tool_call: &str) {
        self.0.retain(|grant| grant.tool_call.as_deref() != Some(tool_call));
    }

    /// The grant and the step, those with a person's answer first.
    fn find(&self, is_meant: impl Fn(&Step) -> bool) -> Option<(usize, usize)> {
        let fresh = self.0.iter().enumerate().filter(|(_, grant)| grant.since.elapsed() < voucher::LIFE);
        let fitting = fresh.filter_map(|(index, grant)| Some((index, grant.steps.iter().position(&is_meant)?)));
        fitting.min_by_key(|(index, _)| self.0[*index].answer.is_none())
    }

    /// The whole grant goes, since the permission will leave one that knows more.
    pub fn take_for_permission(&mut self, request: &Request) -> Option<Earlier> {
        let (index, _) = self.find(|step| matches!(step, Step::Permission(hooked) if restates(request, hooked)))?;
        Some(Earlier { answer: self.0.remove(index).answer.take() })
    }

    pub fn take_for_editor(&mut self, request: &Request, edits: &[Edit]) -> Option<Earlier> {
        let is_only = |file: &PathBuf| files_of(request).eq([file.clone()]);
        let (index, step) = self.find(|step| match (step, &request.call.action, edits) {
            (Step::Read(file), Action::Read { .. }, _) => is_only(file),
            (Step::Write(file, shown), Action::Write { .. }, [written]) => {
                is_only(file) && gives(file, shown, &written.new)
            }
            (Step::Run { command: shown, folder }, Action::Shell { command, .. }, _) => {
                *folder == request.origin.directory && (shown == command || as_words(shown).as_ref() == Some(command))
            }
            _ => false,
        })?;
        let grant = &mut self.0[index];
        if !matches!(grant.steps.remove(step), Step::Read(_)) {
            // A call that has had its effect is past its permission request.
            grant.steps.retain(|step| !matches!(step, Step::Permission(_)));
        }
        Some(Earlier { answer: grant.answer.clone() })
    }
}

/// Whether a permission request is for a call that the hook has let through. Agents word the two differently, so this
/// asks only that they agree. That is enough, since the hook has to let any other call through as well.
fn restates(request: &Request, hooked: &Request) -> bool {
    let (ours, theirs) = (request.call.args.fields(), hooked.call.args.fields());
    let agrees =
        |key: &String| key == "description" || theirs.get(key).is_none_or(|value| value.get() == ours[key].get());
    let is_same_subject = match (request.call.action.kind(), hooked.call.action.kind()) {
        ("shell", "shell") => request.call.action.subject() == hooked.call.action.subject(),
        ("write", "write") => files_of(request).all(|file| files_of(hooked).any(|other| other == file)),
        _ => return voucher::is_same_call(request, hooked),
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
