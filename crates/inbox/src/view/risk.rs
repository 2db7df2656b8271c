//! What is risky about a call, at a glance. These are hints from names and words: having none makes nothing safe.

use countersign_core::activity::{Activity, DELETING_WORDS, names_any};
use countersign_core::call::Action;
use countersign_core::message::Request;
use countersign_core::part::{Command, Part, Standing, inside};
use countersign_core::rule::normal_url;
use countersign_core::secrets;
use countersign_core::text::is_among;
use serde::Serialize;

/// The words by which programs discard files or history, besides the plain ones.
const DISCARDING_WORDS: &str = "rmdir unlink shred dd mkfs dropdb clean hard force";
const SENDING_WORDS: &str = "send post publish push upload email mail share forward reply transfer pay deploy";
/// The id of a commit is this long.
const LONGEST_WORD: usize = 40;
const LONGEST_QUERY: usize = 200;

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

pub(super) fn of_command(command: &Command) -> Vec<Risk> {
    let form = &command.form;
    let says = |words| form.verb.iter().chain(&form.beyond).take(64).any(|word| names_any(words, word));
    let discards = says(DISCARDING_WORDS) && form.activity() == Activity::Dangerous;
    let is_program = |names| form.verb.first().is_some_and(|program| is_among(names, program));
    let sends = form.activities.contains(&Activity::ChangesRemote) || is_program("ssh scp sftp nc ncat socat");
    let risks = [
        (says(DELETING_WORDS) || discards || is_program(DISCARDING_WORDS), Risk::Deletes),
        (sends || (says(SENDING_WORDS) && form.activity() > Activity::Everyday), Risk::SendsDataOut),
        (command.is_elsewhere, Risk::LeavesProject),
        (is_program("sudo doas su pkexec"), Risk::RunsAsRoot),
    ];
    risks.into_iter().filter_map(|(applies, risk)| applies.then_some(risk)).collect()
}

/// A page's number, a version or a search does not count. An address, a secret or an encoded run does.
fn carries_data(url: &str) -> bool {
    let Some(parsed) = normal_url(url) else { return false };
    let is_encoded = |text: &str| text.split(|c: char| !c.is_alphanumeric()).any(|run| run.len() > LONGEST_WORD);
    let is_mail_address = |text: &str| {
        text.split_once('@').is_some_and(|(_, host)| host.starts_with(char::is_alphabetic) && host.contains('.'))
    };
    parsed.query().is_some_and(|query| query.len() > LONGEST_QUERY)
        || parsed.query_pairs().any(|(name, value)| is_encoded(&name) || is_encoded(&value) || is_mail_address(&value))
        || secrets::masked(url).is_some()
}

pub(super) fn of(request: &Request) -> impl Iterator<Item = Risk> {
    let of_name = |name: &str| {
        let risks = [(DELETING_WORDS, Risk::Deletes), (SENDING_WORDS, Risk::SendsDataOut)];
        risks.into_iter().filter_map(|(words, risk)| names_any(words, name).then_some(risk)).collect()
    };
    request.parts.iter().flat_map(move |part| match (part, part.file()) {
        (_, Some(file))
            if inside(&request.origin.project.root, file.in_this_worktree()).is_none() && !part.needs_no_allow() =>
        {
            vec![Risk::LeavesProject]
        }
        (Part::Command(command), _) if command.standing != Standing::Suspected => of_command(command),
        (Part::Mcp(tool), _) => of_name(&tool.tool),
        (Part::Tool(name), _) => of_name(name),
        (Part::Fetch(url), _) if carries_data(url) => vec![Risk::SendsDataOut],
        (Part::Secret { .. }, _) => vec![Risk::SendsDataOut],
        (Part::Guarded(_), _) if !matches!(request.call.action, Action::Tool { .. }) => vec![Risk::TouchesCountersign],
        _ => Vec::new(),
    })
}
