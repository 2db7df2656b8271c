//! The rule that remembers one part of a call, at each breadth.

use super::{Breadth, LONGEST_TEXT};
use crate::activity::Activity;
use crate::part::{Command, FilePath, Part, Word};
use crate::places::Place;
use crate::rule::{Anchor, CommandPattern, PathPattern, SitePattern, Subject, normal_url};
use crate::secrets;
use crate::text::is_among;
use crate::verdict::Case;

const SHARED_FOLDERS: [&str; 7] =
    [".config", ".local", ".local/share", "Library", "Library/Application Support", "AppData", "AppData/Roaming"];

/// The widest rule that `breadth` has for `part`, or else its exact one. `None` if only the whole line can cover it.
pub fn subject(part: &Part, breadth: Breadth, case: &Case<'_>) -> Option<Subject> {
    let activity = part.activity(case.origin)?;
    let everyday = Subject::Activity(Activity::Everyday);
    if breadth == Breadth::Routine && everyday.allows(part, case) {
        return Some(everyday);
    }
    let is_wide = breadth != Breadth::Exact && activity != Activity::Dangerous;
    let subject = match part {
        Part::Command(command) => {
            Subject::Command(is_wide.then(|| verb(command)).flatten().or_else(|| exact(command))?)
        }
        // To let one command use a secret is not to let another print it.
        Part::Read(file) if activity == Activity::Dangerous && is_used_unseen(file, case) => {
            let command = command_of(file, case)?;
            Subject::Command(verb_with(file, command).filter(|_| breadth != Breadth::Exact).or_else(|| exact(command))?)
        }
        Part::Read(file) if is_wide => Subject::Read(folder(file, case).unwrap_or_else(|| literal(file, case))),
        Part::Read(file) => Subject::Read(literal(file, case)),
        Part::Write(file) => match (breadth, command_of(file, case)) {
            (Breadth::Project, _) if is_wide && file.place(case.origin) == Place::Project => {
                Subject::Write(PathPattern { anchor: Anchor::Project, glob: "**".into() })
            }
            (Breadth::Folder, _) if is_wide => Subject::Write(folder(file, case)?),
            // What is done to the file is in the command's words.
            (_, Some(command)) => Subject::Command(exact(command)?),
            _ => Subject::Write(literal(file, case)),
        },
        Part::Fetch(url) => Subject::Fetch(site(url, breadth)?),
        _ => return None,
    };
    let text = match &subject {
        Subject::Command(pattern) => pattern.source(),
        Subject::Fetch(site) => site.to_string(),
        _ => return Some(subject),
    };
    (text.len() <= LONGEST_TEXT && secrets::masked(&text).is_none()).then_some(subject)
}

fn command_of<'a>(file: &FilePath, case: &Case<'a>) -> Option<&'a Command> {
    match case.parts.get(file.argument.as_ref()?.command)? {
        Part::Command(command) => Some(command),
        _ => None,
    }
}

fn exact(command: &Command) -> Option<CommandPattern> {
    let known = |words: &[Word]| words.iter().map(|word| word.known().map(str::to_owned)).collect::<Option<Vec<_>>>();
    let place = command.form.place.clone().filter(|_| command.is_elsewhere);
    let (assignments, words) = (known(&command.assignments)?, known(&command.words)?);
    let pattern = CommandPattern { assignments, words, exact: true, place, ..CommandPattern::default() };
    pattern.allows(command).then_some(pattern)
}

fn verb(command: &Command) -> Option<CommandPattern> {
    let (form, activity) = (&command.form, command.form.activity());
    let words = match activity {
        _ if form.verb_end == 0 => return None,
        Activity::InlineCode => return None,
        // One question for each service or folder, whatever is done there.
        Activity::ReadsElsewhere => form.verb.get(..1)?,
        Activity::Everyday if form.place.is_some() => form.verb.get(..1)?,
        _ => &form.verb[..],
    };
    // A rule for an unknown program by itself says so, or it would cover all of its subcommands.
    // One for a described program does too, and so is not for the hosts that its options can name.
    let is_own_subcommand = activity == Activity::Unknown && words.len() > 1 && form.subcommands.is_empty();
    let is_plain = form.place.is_none() && (activity <= Activity::Everyday || is_own_subcommand);
    let activity = (!is_plain).then_some(activity);
    let pattern =
        CommandPattern { words: words.to_vec(), activity, place: form.place.clone(), ..CommandPattern::default() };
    (!words.is_empty() && pattern.allows(command)).then_some(pattern)
}

/// Whether a command gets the file that may not show it, as `source .env` does.
fn is_used_unseen(file: &FilePath, case: &Case<'_>) -> bool {
    case.call.action.kind() == "shell"
        && command_of(file, case).is_none_or(|command| {
            !command.form.verb.first().is_some_and(|name| is_among("cat head tail less more bat nl", name))
        })
}

/// For a key that is used at one host: the rule for the command's verb, with its words as far as the one that names `file`.
fn verb_with(file: &FilePath, command: &Command) -> Option<CommandPattern> {
    let (named, mut words) = (file.argument.as_ref()?.word.as_ref()?, exact(command)?.words);
    words.truncate((words.iter().position(|word| word == named)? + 1).max(command.form.verb_end));
    Some(CommandPattern { words, ..verb(command)? }).filter(|pattern| {
        pattern.place.is_some() && command.form.activity() < Activity::Dangerous && pattern.allows(command)
    })
}

fn literal(file: &FilePath, case: &Case<'_>) -> PathPattern {
    PathPattern::literal(file.in_this_worktree(), case.origin)
}

/// Never the whole of the project, the home folder or the disk, nor one in which every program keeps its sign-in.
fn folder(file: &FilePath, case: &Case<'_>) -> Option<PathPattern> {
    let path = file.folder.as_deref().or_else(|| Some(file.in_this_worktree().rsplit_once('/')?.0))?;
    let holds_home = case.origin.user_home.as_deref().is_some_and(|home| crate::part::inside(path, home).is_some());
    let folder = PathPattern::literal(path, case.origin);
    let is_shared = folder.anchor == Anchor::Home && SHARED_FOLDERS.contains(&folder.glob.as_str());
    (!folder.glob.is_empty() && !holds_home && !is_shared).then(|| folder.and_below())
}

fn site(url: &str, breadth: Breadth) -> Option<SitePattern> {
    let parsed = normal_url(url)?;
    match breadth {
        Breadth::Exact => Some(SitePattern::Exact(url.into())),
        Breadth::Folder if parsed.path().matches('/').count() < 2 => None,
        Breadth::Folder => Some(SitePattern::Prefix(parsed.join(".").ok()?.into())),
        _ => Some(SitePattern::Host(parsed.host_str()?.into())),
    }
}
