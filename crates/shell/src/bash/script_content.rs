//! What one of the project's scripts is written to do, where that is more than everyday work.
//!
//! A script can run any code, so this does not ask what it could come to. It heeds only what its text says.

use std::collections::HashMap;
use std::path::PathBuf;

use countersign_core::activity::Activity;
use countersign_core::part::{Command, FilePath, Part};
use countersign_core::places::Place;
use countersign_core::text::is_among;

use super::{Analysis, Folders};
use crate::programs::Program;
use crate::scripts;
use crate::word::ShellWord;

const MOST_NESTED: usize = 8;
const MOST_BYTES: usize = 512 << 10;

/// Stands for a word of which nothing is known.
const SOME_WORD: &str = "_";

/// To put a project's git hooks in place is part of installing it.
const HOOK_INSTALLERS: &str = "husky simple-git-hooks lefthook pre-commit";

#[derive(Default)]
pub struct Scripts {
    /// How many scripts lie between the call and the text that is being read.
    depth: usize,
    bytes_read: usize,
    /// A command of that text is pointed at something outside the project, such as production.
    pub reaches_out: bool,
    /// What each text has come to in its folder. One that is still being read has nothing yet.
    known: HashMap<(String, PathBuf), Option<Activity>>,
}

impl Scripts {
    pub fn is_reading(&self) -> bool {
        self.depth > 0
    }
}

/// A script's command without its doubts: what is only known at run time is taken for some ordinary word.
pub fn as_written(typed: &[ShellWord]) -> Vec<ShellWord> {
    // Past a change to such a folder, nothing can be told of where a file is.
    if typed.first().is_some_and(|program| is_among("cd pushd", &program.text)) {
        return typed.to_vec();
    }
    let settled = |(index, word): (usize, &ShellWord)| {
        // `$KUBECTL`, `${KUBECTL:-kubectl}` and `$(which kubectl)` say which program they are.
        let names = word.text.rsplit(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
        let mut programs = names.filter(|name| !is_among("which command", name) && Program::named(name).is_some());
        match word.is_run_time {
            false => word.clone(),
            true if index == 0 && !word.text.contains('.') => {
                programs.next().map_or_else(|| word.clone(), |name| ShellWord::literal(&name))
            }
            true if word.text.contains("..") => ShellWord::literal(SOME_WORD),
            true => ShellWord { starts_at_home: word.starts_at_home, ..ShellWord::literal(&word.text) },
        }
    };
    let mut words: Vec<_> = typed.iter().enumerate().map(settled).collect();
    // Such a word before the command is a prefix that may be empty, as `$(Q)` and `$SUDO` are.
    while words.len() > 1 && words[0].is_run_time && Program::named(&words[1].text).is_some() {
        words.remove(0);
    }
    // Its subcommand may still say what it does.
    if let Some(program) = words.first_mut().filter(|program| program.is_run_time && !program.text.contains('/')) {
        *program = ShellWord::literal(SOME_WORD);
    }
    words
}

impl Analysis<'_> {
    /// `None` if `text` is everyday work, as far as it says.
    pub(super) fn written_to_do(&mut self, text: &str, folder: PathBuf) -> Option<Activity> {
        let key = (text.to_owned(), folder.clone());
        if let Some(known) = self.scripts.known.get(&key) {
            return *known;
        }
        self.scripts.bytes_read += text.len();
        if self.scripts.depth >= MOST_NESTED || self.scripts.bytes_read > MOST_BYTES {
            return Some(Activity::Unknown);
        }
        self.scripts.known.insert(key.clone(), None);
        let mut inner = Analysis {
            scripts: std::mem::take(&mut self.scripts),
            depth: self.depth,
            ..Analysis::new(text, self.surroundings)
        };
        let reached_out = std::mem::take(&mut inner.scripts.reaches_out);
        inner.scripts.depth += 1;
        inner.script(text, &Folders::Among(vec![folder]));
        inner.scripts.depth -= 1;

        let reaches_out = std::mem::replace(&mut inner.scripts.reaches_out, reached_out);
        let is_unsure = reaches_out || inner.is_cut_short || inner.scripts.bytes_read > MOST_BYTES;
        let of_parts = inner.parts.iter().filter_map(|part| inner.beyond_everyday(part, text));
        let worst = of_parts.chain(is_unsure.then_some(Activity::Unknown)).max();
        self.scripts = inner.scripts;
        self.scripts.known.insert(key, worst);
        worst
    }

    fn beyond_everyday(&self, part: &Part, text: &str) -> Option<Activity> {
        let origin = self.surroundings.origin;
        // Any other program may have been given the name only to leave the file out, or to load it.
        let is_handled_plainly =
            |file: &FilePath| match file.argument.as_ref().map(|argument| &self.parts[argument.command]) {
                Some(Part::Command(command)) => command.form.activity() == Activity::Looks && !self.launches(command),
                _ => true,
            };
        let is_dangerous = match part {
            Part::Command(command) => return self.command_beyond_everyday(command),
            Part::Guarded(_) => true,
            Part::Write(file) if file.runs_later(origin) => is_handled_plainly(file),
            Part::Write(file) => {
                !matches!(file.place(origin), Place::Project | Place::Scratch)
                    && !file.real.starts_with("/dev/")
                    && !file.real.starts_with("/proc/")
            }
            // The project's own settings are there to be loaded, as by `export $(cat .env)`, but not to be printed.
            Part::Read(file) if file.is_secret(origin) && file.place(origin) == Place::Project => {
                let name = file.real.rsplit('/').next().unwrap_or("");
                let is_printed = |line: &str| {
                    line.contains(name)
                        && !line.contains(['`', '<', '>'])
                        && !line.contains("$(")
                        && !line.contains(" -q")
                };
                is_handled_plainly(file) && text.lines().any(is_printed)
            }
            Part::Read(file) => file.is_secret(origin),
            _ => false,
        };
        is_dangerous.then_some(Activity::Dangerous)
    }

    fn launches(&self, launcher: &Command) -> bool {
        let is_launched = |command: &Command| command.launched_by.contains(&launcher.words[0]);
        self.parts.iter().any(|part| matches!(part, Part::Command(command) if is_launched(command)))
    }

    fn command_beyond_everyday(&self, command: &Command) -> Option<Activity> {
        let form = &command.form;
        let program = form.verb.first().map_or("", |program| program.rsplit('/').next().unwrap_or(program));
        let has_option = |options| form.options.iter().any(|given| is_among(options, given));
        let is_fetching = |part: &Part| matches!(part, Part::Reaches(_));
        match form.activity() {
            Activity::Unknown if form.verb == [SOME_WORD, "apply"] => Some(Activity::Dangerous),
            // Where it looks is judged as a file.
            Activity::Dangerous if program == "find" && has_option("-name -iname -empty -path") => None,
            Activity::Dangerous if is_among(HOOK_INSTALLERS, program) => Some(Activity::Installs),
            Activity::ChangesRemote
                if form.place.as_deref().is_some_and(|place| is_among("localhost 127.0.0.1", place)) =>
            {
                None
            }
            Activity::ChangesRemote if form.verb.iter().any(|verb| scripts::publishes(verb)) => {
                Some(Activity::Dangerous)
            }
            Activity::InlineCode
                if form.runs_input && program.ends_with("sh") && self.parts.iter().any(is_fetching) =>
            {
                Some(Activity::Installs)
            }
            activity => Some(activity).filter(|activity| *activity >= Activity::Installs),
        }
    }
}
