//! The separate things that a command line does, and which of them need the answer.

use countersign_core::activity::Activity;
use countersign_core::call::Action;
use countersign_core::message::Request;
use countersign_core::part::{Part, Word};
use countersign_core::text::{grouped, one_line, unbroken};
use serde::Serialize;

use super::{headline, paths};

const MOST_LINES: usize = 6;
/// A longer command is named by its first words, since it is on show above.
const LONGEST_REPEATED: usize = 48;

/// One of the things that a command line does.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PartLine {
    pub text: String,
    pub needs_answer: bool,
}

/// If there are many, those that need the answer come first.
pub(super) fn lines(request: &Request, open: &[bool]) -> Vec<PartLine> {
    let parts =
        request.parts.iter().zip(open.iter().copied()).filter(|(part, is_open)| *is_open || !part.needs_no_allow());
    let mut parts: Vec<_> = parts.filter(|(part, _)| !matches!(part, Part::AgentCheck(_))).collect();
    if !matches!(request.call.action, Action::Shell { .. }) || parts.len() < 2 {
        return Vec::new();
    }
    if parts.len() > MOST_LINES {
        parts.sort_by_key(|(_, is_open)| !is_open);
    }
    let (shown, rest) = parts.split_at(if parts.len() > MOST_LINES { MOST_LINES - 1 } else { parts.len() });
    let in_project = format!(" {}/", request.origin.project.root);
    let line = |(part, is_open): &(&Part, bool)| {
        let text =
            if part.file().is_some() { part.to_string().replacen(&in_project, " ", 1) } else { part.to_string() };
        PartLine { text, needs_answer: *is_open }
    };
    let more = rest
        .first()
        .map(|(_, is_open)| PartLine { text: format!("{} more parts", grouped(rest.len())), needs_answer: *is_open });
    shown.iter().map(line).chain(more).collect()
}

/// Whether it is everyday work that only starts one of the `open` commands, as `pnpm` does in `pnpm vitest`.
pub(super) fn only_launches(part: &Part, open: &[&Part]) -> bool {
    /// Each is compared with every other, so a longer line is left as it is.
    const MOST_COMPARED: usize = 64;
    let Part::Command(launcher) = part else { return false };
    let is_launched = |other: &&Part| match other {
        Part::Command(other) if !other.launched_by.is_empty() && other.words != launcher.words => {
            launcher.words.starts_with(&other.launched_by) && launcher.words.ends_with(&other.words)
                || launcher.words == other.launched_by
        }
        _ => false,
    };
    open.len() <= MOST_COMPARED && launcher.form.activity() <= Activity::Everyday && open.iter().any(is_launched)
}

/// The `open` parts, a line for each. `None` if that would only repeat the command.
pub(super) fn needing_answer(request: &Request, open: &[&Part]) -> Option<String> {
    let is_command = |part: &Part| matches!(part, Part::Command(_));
    let counts = |part: &&Part| is_command(part) && !part.needs_no_allow() && !only_launches(part, open);
    let commands = request.parts.iter().filter(counts).count();
    let is_spelt = |part: &Part| {
        part.file()
            .is_some_and(|file| file.aliases.is_empty() && file.argument.as_ref().is_some_and(|by| by.word.is_some()))
    };
    let open_commands = open.iter().filter(|part| is_command(part)).count();
    // The headline names a part that is alone.
    let is_all_of_it = (open.len() == 1 || commands <= open_commands.max(1))
        && open.iter().all(|part| is_command(part) || is_spelt(part));
    if !matches!(request.call.action, Action::Shell { .. }) || open.is_empty() || is_all_of_it {
        return None;
    }
    let mut lines: Vec<String> = Vec::new();
    for (index, part) in open.iter().enumerate() {
        if lines.len() == MOST_LINES - 1 && open.len() > index + 1 {
            lines.push(format!("and {} more", grouped(open.len() - index)));
            break;
        }
        let line = brief(part, request);
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    Some(lines.join("\n"))
}

fn brief(part: &Part, request: &Request) -> String {
    match part {
        Part::Command(command) => {
            let words = command.words.iter().map(|(Word::Known(word) | Word::RunTime(word))| word.as_str());
            match words.collect::<Vec<_>>().join(" ") {
                all if all.len() <= LONGEST_REPEATED && !all.contains('\n') => unbroken(&all),
                _ => format!("{} …", one_line(&headline::verb(command), LONGEST_REPEATED)),
            }
        }
        Part::Read(file) => format!("reading {}", unbroken(&paths::short(&file.real, &request.origin))),
        Part::Write(file) if headline::is_deleted(file, request) => {
            format!("deleting {}", unbroken(&paths::short(&file.real, &request.origin)))
        }
        Part::Write(file) => format!("changing {}", unbroken(&paths::short(&file.real, &request.origin))),
        Part::Fetch(url) => format!("fetching {}", one_line(url, 2 * LONGEST_REPEATED)),
        other => other.to_string(),
    }
}
