//! What is risky about a call, at a glance. These are hints from names and words: having none makes nothing safe.

use countersign_core::call::Action;
use countersign_core::message::Request;
use countersign_core::part::{Command, Part, Standing, Word, inside};
use countersign_core::rule::{has_subcommands, program_name};
use countersign_core::text::is_among;
use serde::Serialize;

/// A program, and the words of which it needs one, if it needs any.
type Signs = &'static [(&'static str, &'static str)];

const DELETING: Signs = &[
    ("rm rmdir unlink shred truncate dd mkfs dropdb", ""),
    ("find", "-delete"),
    ("git", "clean rm --hard --force --force-with-lease -D --delete drop prune"),
    ("rsync", "--delete"),
];
const DELETING_WORDS: &str = "delete remove rm rmi destroy drop purge prune erase truncate wipe terminate";

const SENDING: Signs = &[
    ("ssh scp sftp nc ncat socat ftp telnet mail sendmail twine", ""),
    ("curl", "-d --data --data-raw --data-binary --data-urlencode --json -F --form -T --upload-file POST PUT PATCH"),
    ("wget", "--post-data --post-file --body-data --body-file"),
    ("gh", "create comment edit"),
];
const SENDING_WORDS: &str = "send post publish push upload email mail share forward reply transfer pay deploy";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Risk {
    Deletes,
    SendsDataOut,
    LeavesProject,
    RunsAsRoot,
    TouchesCountersign,
    FirstUse,
}

impl Risk {
    pub fn label(self) -> &'static str {
        match self {
            Risk::Deletes => "Deletes",
            Risk::SendsDataOut => "Sends data out",
            Risk::LeavesProject => "Leaves the project",
            Risk::RunsAsRoot => "Runs as root",
            Risk::TouchesCountersign => "Touches Countersign",
            Risk::FirstUse => "First use of this server",
        }
    }
}

/// Of a name such as `deleteRecord` or `delete-bucket`.
fn names_any(words: &str, name: &str) -> bool {
    let spaced: String =
        name.chars().take(200).flat_map(|c| [c.is_ascii_uppercase().then_some(' '), Some(c)]).flatten().collect();
    spaced.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|word| is_among(words, word))
}

fn of_command(command: &Command) -> Vec<Risk> {
    let words: Vec<_> = command.words.iter().take(64).filter_map(Word::known).collect();
    let Some((program, arguments)) = words.split_first() else { return Vec::new() };
    let program = program_name(program);
    let shows = |signs: Signs, verbs| {
        let has = |needed| arguments.iter().any(|word| is_among(needed, word.split('=').next().unwrap_or(word)));
        let mut subcommands =
            arguments.iter().take(2).take_while(|word| !word.starts_with('-') && !word.contains(['/', '.']));
        signs.iter().any(|(programs, needed)| is_among(programs, &program) && (needed.is_empty() || has(needed)))
            || (has_subcommands(&program) && subcommands.any(|word| names_any(verbs, word)))
    };
    let copies_to_a_host = program == "rsync" && arguments.last().is_some_and(|target| target.contains(':'));
    let risks = [
        (shows(DELETING, DELETING_WORDS), Risk::Deletes),
        (shows(SENDING, SENDING_WORDS) || copies_to_a_host, Risk::SendsDataOut),
        (command.is_elsewhere, Risk::LeavesProject),
        (is_among("sudo doas su pkexec", &program), Risk::RunsAsRoot),
    ];
    risks.into_iter().filter_map(|(applies, risk)| applies.then_some(risk)).collect()
}

pub(super) fn of(request: &Request) -> impl Iterator<Item = Risk> {
    let of_name = |name: &str| {
        let risks = [(DELETING_WORDS, Risk::Deletes), (SENDING_WORDS, Risk::SendsDataOut)];
        risks.into_iter().filter_map(|(words, risk)| names_any(words, name).then_some(risk)).collect()
    };
    request.parts.iter().flat_map(move |part| match (part, part.file()) {
        (_, Some(file)) if inside(&request.origin.project.root, &file.real).is_none() && file.real != "/dev/null" => {
            vec![Risk::LeavesProject]
        }
        (Part::Command(command), _) if command.standing == Standing::NeedsAllow => of_command(command),
        (Part::Mcp(tool), _) => of_name(&tool.tool),
        (Part::Tool(name), _) => of_name(name),
        (Part::Fetch(url), _) if url.contains('?') => vec![Risk::SendsDataOut],
        (Part::Secret { .. }, _) => vec![Risk::SendsDataOut],
        (Part::Guarded(_), _) if !matches!(request.call.action, Action::Tool { .. }) => vec![Risk::TouchesCountersign],
        _ => Vec::new(),
    })
}
