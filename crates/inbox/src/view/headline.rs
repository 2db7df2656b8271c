//! What a call would do, in plain words. Of the agent's text it has only a short name, in quotes.

use countersign_core::activity::Activity;
use countersign_core::call::{Access, Action, Call, Naming, Origin};
use countersign_core::message::Request;
use countersign_core::part::{Command, FilePath, Part, Word};
use countersign_core::text::{grouped, in_order, is_among, one_line};

use super::diff::{Diff, Form};
use super::{Risk, paths, risk};

const DELETING_PROGRAMS: &str = "rm rmdir unlink shred";
const NAME_CHARACTERS: usize = 40;
const SUMMARY_CHARACTERS: usize = 72;

/// The name cannot close its own quotes, and so go on in Countersign's voice.
fn quoted(name: &str) -> String {
    format!("“{}”", one_line(name, NAME_CHARACTERS).replace(['“', '”'], "\""))
}

fn file(path: &str) -> String {
    quoted(paths::name(path))
}

/// One line for a list.
pub fn summary(call: &Call, origin: &Origin) -> String {
    let of_file = |verb: &str, path: &str| {
        let path = paths::within(&paths::spelt(path, origin), SUMMARY_CHARACTERS);
        format!("{verb} {}", one_line(&path, 2 * SUMMARY_CHARACTERS))
    };
    let (verb, others) = match &call.action {
        Action::Read { .. } => ("Read", 0),
        Action::Write { .. } => ("Write", 0),
        Action::Several { access: Access::Read, subjects } => ("Read", subjects.len().saturating_sub(1)),
        Action::Several { access: Access::Write, subjects } => ("Write", subjects.len().saturating_sub(1)),
        other => return in_order(&other.summary()),
    };
    let first = of_file(verb, call.action.subject());
    in_order(&if others == 0 { first } else { format!("{first} and {others} more") })
}

/// `open` are the parts that need the answer.
pub(super) fn of(request: &Request, open: &[&Part], diff: &Diff) -> String {
    let words = match &request.call.action {
        Action::Shell { .. } => of_line(request, open),
        Action::Read { path } if request.call.search_terms().is_empty() && reads_a_secret(request, open) => {
            format!("Read {}, which may hold secrets", file(path))
        }
        Action::Read { path } if request.call.search_terms().is_empty() => format!("Read {}", file(path)),
        Action::Read { path } => format!("Search in {}", file(path)),
        Action::Write { path } => of_write(request, &file(path), diff),
        Action::Fetch { url } => format!("Fetch a page from {}", host(url)),
        Action::Several { access: Access::Read, subjects } => format!("Read {} files", grouped(subjects.len())),
        Action::Several { access: Access::Write, subjects } => format!("Change {} files", grouped(subjects.len())),
        Action::Several { access: Access::Fetch, subjects } => format!("Fetch {} pages", grouped(subjects.len())),
        Action::Mcp(mcp) if mcp.naming == Naming::Ambiguous => "Use a tool whose name fits more than one".into(),
        Action::Mcp(mcp) if mcp.from_repository => {
            format!("Use {} on the repository's own server", quoted(&mcp.tool))
        }
        Action::Mcp(mcp) => format!("Use {} on {}", quoted(&mcp.tool), quoted(&mcp.server)),
        Action::Tool { name } => format!("Use the agent's own tool {}", quoted(name)),
        Action::Server { .. } => "Start a server that the repository brings".into(),
        Action::Question { questions } if questions.len() > 1 => format!("Answer {} questions", questions.len()),
        Action::Question { .. } => "Answer the agent's question".into(),
        Action::Plan { .. } => "Go ahead with this plan".into(),
        Action::Reply { .. } => "The agent has finished. What next".into(),
        Action::Admin { .. } => "Make this change to Countersign".into(),
    };
    in_order(&format!("{words}?"))
}

fn reads_a_secret(request: &Request, open: &[&Part]) -> bool {
    open.iter().any(|part| matches!(part, Part::Read(file) if file.is_secret(&request.origin)))
}

/// As it would be looked up, whatever the address puts before it. Its end says whose it is.
fn host(url: &str) -> String {
    let Some(host) = countersign_core::rule::normal_url(url).and_then(|url| url.host_str().map(str::to_owned)) else {
        return "this address".into();
    };
    match host.get(host.len().saturating_sub(NAME_CHARACTERS - 1)..) {
        Some(end) if end.len() < host.len() => quoted(&format!("…{end}")),
        _ => quoted(&host),
    }
}

fn of_write(request: &Request, name: &str, diff: &Diff) -> String {
    match (diff.form, request.sight.before_edit.as_ref().and_then(|before| before.exists)) {
        _ if diff.deletes_a_file() => format!("Delete {name}"),
        (Form::Whole, Some(true)) => format!("Replace the file {name}"),
        (Form::Whole, None) => format!("Create or replace {name}"),
        (Form::Whole | Form::Patch, Some(false)) => format!("Create {name}"),
        (Form::Replacements | Form::Patch, _) => format!("Edit {name}"),
        (Form::Unknown, _) => format!("Write to {name}"),
    }
}

/// By the gravest of its parts, and of those the first.
fn of_line(request: &Request, open: &[&Part]) -> String {
    let activity = |part: &Part| part.activity(&request.origin).unwrap_or(Activity::InlineCode);
    let Some(gravest) = open.iter().rev().max_by_key(|part| (activity(part), matches!(part, Part::Command(_)))) else {
        return "Run this command".into();
    };
    let words = match gravest {
        Part::Command(command) => of_command(command),
        Part::Read(read) => format!("Run a command that reads {}", file(&read.real)),
        Part::Write(written) if is_deleted(written, request) => format!("Delete {}", file(&written.real)),
        Part::Write(written) => format!("Run a command that changes {}", file(&written.real)),
        Part::Fetch(url) => format!("Run a command that fetches from {}", host(url)),
        Part::Guarded(_) => "Run a command that touches Countersign".into(),
        Part::Unknown(_) => "Run a command that cannot be read in advance".into(),
        _ => "Run this command".into(),
    };
    // A file that a command names is part of what that command does.
    let is_another =
        |part: &&Part| part != gravest && part.file().and_then(|file| naming(file, request)) != Some(gravest);
    if open.iter().any(is_another) { format!("{words}, and more") } else { words }
}

/// The command that has `file` as an argument.
fn naming<'a>(file: &FilePath, request: &'a Request) -> Option<&'a Part> {
    request.parts.get(file.argument.as_ref()?.command)
}

pub(super) fn is_deleted(file: &FilePath, request: &Request) -> bool {
    let Some(Part::Command(command)) = naming(file, request) else { return false };
    command.form.verb.first().is_some_and(|program| is_among(DELETING_PROGRAMS, program))
}

/// The program and its subcommand.
pub(super) fn verb(command: &Command) -> String {
    let verb = &command.form.verb;
    match command.words.first() {
        Some(Word::Known(program) | Word::RunTime(program))
            if verb.is_empty() || verb.last().is_some_and(|last| last.starts_with('-')) =>
        {
            program.clone()
        }
        _ => verb.join(" "),
    }
}

fn of_command(command: &Command) -> String {
    let (name, form) = (quoted(&verb(command)), &command.form);
    let deletes = risk::of_command(command).contains(&Risk::Deletes);
    match form.activity() {
        Activity::Dangerous | Activity::ChangesRemote
            if deletes && form.activities.contains(&Activity::ChangesRemote) =>
        {
            format!("Delete or overwrite on a remote with {name}")
        }
        Activity::Dangerous if deletes => format!("Delete or discard with {name}"),
        Activity::Dangerous => format!("Do something hard to undo with {name}"),
        Activity::ChangesRemote => format!("Change something remote with {name}"),
        Activity::Installs => format!("Install or download software with {name}"),
        Activity::InlineCode => format!("Run inline code with {name}"),
        Activity::Unknown => format!("Run the unfamiliar command {name}"),
        Activity::ReadsElsewhere => format!("Read from outside the project with {name}"),
        Activity::Everyday | Activity::Looks if command.is_elsewhere || form.place.is_some() => format!("Run {name}"),
        Activity::Everyday | Activity::Looks => format!("Run {name} in the project"),
    }
}
