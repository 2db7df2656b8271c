//! What one command does: the program itself, and the programs that it launches.

mod inline_code;
mod launching;
mod parts;
mod production;

use std::path::{Path, PathBuf};

use countersign_core::activity::Activity;
use countersign_core::files::Kind;
use countersign_core::form::Form;
use countersign_core::part::Command;
use countersign_core::places::Place;
use countersign_core::rule::program_name;
use countersign_core::text::is_among;

use super::{Analysis, Flow, Folders, builtins, found, handed_files, own_programs, suspects, variables};
use crate::programs::{Launch, Program, Role, Usage};
use crate::word::{Found, ShellWord};

const MAX_LAUNCHERS: usize = 8;

const SYSTEM_FOLDERS: &str = "/bin /sbin /usr/bin /usr/sbin /usr/local/bin /opt/homebrew/bin /usr/local/go/bin";
/// Where a project keeps the tools that it has installed.
const TOOL_FOLDERS: [&str; 4] = ["venv/bin", "node_modules/.bin", "vendor/bin", "venv/Scripts"];
/// The scripts by which a project starts such a tool.
const WRAPPERS: &str =
    "./gradlew ./mvnw ./artisan ./manage.py bin/rails bin/rake bin/rspec bin/rubocop bin/bundle bin/console";

#[derive(Clone, Default)]
struct Context<'a> {
    assignments: Vec<ShellWord>,
    /// The launchers before it, with their options.
    launched_by: Vec<ShellWord>,
    launchers: usize,
    /// A runner starts it, among the project's tools.
    is_run: bool,
    /// Its runner would download a package of its name.
    is_fetched: bool,
    input: &'a [String],
    /// The files whose names are piped into it.
    piped_names: Option<Found>,
}

impl Analysis<'_> {
    /// `input` is the text of its here-documents and here-strings.
    pub(crate) fn command(
        &mut self,
        assignments: Vec<ShellWord>,
        words: &[ShellWord],
        input: &[String],
        at: &Folders,
    ) -> Flow {
        if words.is_empty() {
            assignments.iter().for_each(|assignment| self.assign(assignment));
            return Flow::stays(at);
        }
        let piped_names = self.piped_names.take();
        self.program(words, Context { assignments, input, piped_names, ..Context::default() }, at)
    }

    /// `typed` begins with the program.
    fn program(&mut self, typed: &[ShellWord], mut context: Context<'_>, at: &Folders) -> Flow {
        let as_written = self.scripts.is_reading().then(|| super::script_content::as_written(typed));
        let typed = as_written.as_deref().unwrap_or(typed);
        let Some(called) = typed.first().and_then(ShellWord::known).filter(|_| context.launchers <= MAX_LAUNCHERS)
        else {
            self.unknown("the program is only known when it runs");
            self.suspect_printed(at);
            self.suspect(typed, at);
            // To zsh, `=rm` is the path of `rm`.
            if let Some((name, rest)) =
                typed.split_first().and_then(|(first, rest)| Some((first.text.strip_prefix('=')?, rest)))
            {
                self.suspect_command(&[&[ShellWord::literal(name)], rest].concat(), at);
            }
            return Flow::stays(at);
        };
        let name = program_name(called);
        let (words, mut usage) = self.read_command(typed, context.is_run, at);
        if context.launched_by.last().is_some_and(|option| option.text == "-m") && Program::named(&name).is_none() {
            usage = self.usage_of_module(&words, at).unwrap_or(usage);
        }
        let inside = usage.with_role(Role::Folder).fold(at.clone(), |at, folder| self.entered(folder, &at));
        self.judge_scripts(&mut usage, &inside);
        self.judge_code(&mut usage, &words, &context, &inside);
        if let Some((activity, words)) = suspects::worst(&self.suspect_other_readings(&words, &usage)) {
            usage.raise(activity, &words);
        }
        if let Some(word) = production::sent_by(&usage, &context.assignments, &words) {
            usage.raise(Activity::ChangesRemote, &[word]);
        }
        self.note_emptied_folders(typed, &mut usage, at);
        let production = production::chosen_by(&usage, &context.assignments, &words);
        self.scripts.reaches_out |= production.is_some() || usage.has("reaches-out");
        if let Some(words) =
            production.filter(|_| matches!(usage.form.activity(), Activity::Everyday | Activity::Unknown))
        {
            usage.raise(Activity::Unknown, &[]);
            usage.environment = words.last().and_then(|word| word.rsplit('=').next()).map(str::to_owned);
            usage.form.beyond.extend(words);
        }

        if context.is_fetched && self.would_download(&name, at) {
            usage.raise(Activity::Installs, &[called.to_owned()]);
        }
        let runs_code = usage.form.activity() >= Activity::Everyday || !usage.launches.is_empty();
        let has_command = usage.launches.iter().any(|launch| matches!(launch, Launch::Command(_)));
        // A launcher hands them on, and the program that it starts is judged with them.
        let mut assignments = context.assignments.clone();
        assignments
            .retain(|one| !variables::is_harmless(&self.relative_to_the_project(one), runs_code || context.is_run));
        if !assignments.is_empty() {
            usage.raise(Activity::Unknown, &[]);
        }
        if context.is_run && !has_command || words.iter().any(|word| word.reads_environment) {
            usage.raise(Activity::Everyday, &[]);
        }
        // An answer for a trial must not be remembered for the real thing.
        let is_trial = usage.form.activity() == Activity::Unknown
            && words.iter().any(|word| is_among("--help -h --version --dry-run", &word.text));
        if is_trial || typed.iter().take(usage.form.verb_end).any(|word| word.known().is_none()) {
            usage.form.verb_end = 0;
        }
        let is_plain_file = |word: &ShellWord| {
            let is_file = |path: &PathBuf| self.surroundings.files.kind(path) != Some(Kind::Folder);
            self.moved.is_empty() && self.paths_of(word, at).is_some_and(|paths| paths.iter().all(is_file))
        };
        let listed = found::listed_by(&words, &usage, context.piped_names.as_ref(), &is_plain_file);
        let actions = launching::actions(&words, &usage);
        let mut respelt = usage.respellings(&words);
        respelt.extend(self.as_its_script(&words, &usage, &inside));
        let activities = usage.form.activities.clone();
        self.add_command(typed, &mut usage, &assignments, &context, &inside);
        for words in respelt {
            let form = Form { activities: activities.clone(), ..suspects::form_of(&words) };
            self.add(Command::suspected(words.iter().map(ShellWord::to_word).collect(), form));
        }
        let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
        self.add_all(self.surroundings.guard_command(&name, &texts));
        if usage.has("links") {
            self.note_links(&name, &usage, &inside);
        }

        context.launchers += 1;
        // Another delimiter would cut the names elsewhere.
        context.piped_names.take_if(|_| name != "xargs" || usage.is_given("-a") || usage.is_given("-d"));
        context.piped_names.iter_mut().for_each(|names| names.is_split = !usage.is_given("-0"));
        context.is_fetched = usage.has("fetches");
        context.is_run |= usage.has("runner") || usage.has("tools");
        for script in usage.with_role(Role::Script) {
            self.shell_script(&name, script, !assignments.is_empty(), &inside);
        }
        let mut flow = Flow::stays(at);
        for launch in &usage.launches {
            match launch {
                Launch::Command(start) => {
                    // Only the shell's own launchers can run its `cd`, and whether one did is not followed.
                    let after = self.launched(&name, &words, *start, context.clone(), &inside).either();
                    flow = Flow::stays(&if after == inside { at.clone() } else { at.or(&after) });
                }
                Launch::Action(_) | Launch::Carried(_) => {}
            }
        }
        for (action, is_moved) in actions {
            self.program(&action, context.clone(), if is_moved { &Folders::Anywhere } else { &inside });
        }
        if usage.launches.is_empty() {
            flow = self.builtin(called, &words, at);
        }
        self.note_printed(&name, &words, context.input);
        self.listed = listed.filter(|_| context.launchers == 1);
        flow
    }

    /// Its words as the program will get them, and what they mean to it.
    fn read_command(&mut self, typed: &[ShellWord], is_run: bool, at: &Folders) -> (Vec<ShellWord>, Usage) {
        if handed_files::can_follow(typed)
            && let Some((words, mut usage)) = self.read_with_found(typed, is_run, at)
        {
            // A stricter rule may name one of the files.
            usage.form.is_understood = false;
            return (words, usage);
        }
        let mut words = self.expanded(typed, at);
        if words.first().is_some_and(|program| program.text == "kill") {
            words.iter_mut().filter(|word| self.is_a_job(word)).for_each(|word| *word = ShellWord::literal("%%"));
        }
        let usage = self.usage(&words, is_run, at);
        // In another folder, their names mean other files.
        if usage.with_role(Role::Folder).next().is_some() {
            words.iter_mut().for_each(|word| word.found = None);
        }
        (words, usage)
    }

    fn read_with_found(&mut self, typed: &[ShellWord], is_run: bool, at: &Folders) -> Option<(Vec<ShellWord>, Usage)> {
        let words = self.expanded(&handed_files::with_roots(typed), at);
        let usage = self.usage(&words, is_run, at);
        if self.only_looks_at_found(&words, &usage, at) {
            return Some((words, usage));
        }
        let role = handed_files::role_of_found(&words, &usage)?;
        let takes_files =
            matches!(role, Role::Read | Role::Write | Role::Path | Role::Input | Role::Search | Role::Name);
        let words =
            (takes_files && usage.form.activity() <= Activity::Everyday).then(|| self.with_names(typed, at))??;
        let usage = self.usage(&words, is_run, at);
        Some((words, usage))
    }

    fn usage(&mut self, words: &[ShellWord], is_run: bool, at: &Folders) -> Usage {
        let called = words[0].text.as_str();
        let (folder, file) = called.rsplit_once('/').unwrap_or(("", called));
        let is_projects = self.paths_of(&words[0], at).filter(|_| called.contains('/')).is_some_and(|paths| {
            // Its tools are often links to elsewhere, so the folder is what counts.
            paths.iter().filter_map(|path| path.parent()).all(|folder| self.place_of(folder) == Place::Project)
        });
        let is_wrapper = is_among(WRAPPERS, called) || is_among(WRAPPERS, called.trim_start_matches("./"));
        let is_tool = is_projects && (is_wrapper || TOOL_FOLDERS.iter().any(|tools| folder.ends_with(tools)));
        let is_installed = !called.contains('/') || is_among(SYSTEM_FOLDERS, folder) && !folder.is_empty();
        let name = if is_run { file.split('@').next().unwrap_or(file) } else { file };
        let name = if cfg!(windows) { program_name(name) } else { name.to_owned() };

        if builtins::is_inert(words) {
            let mut usage = Usage::of(called);
            usage.settle(Activity::Looks);
            return usage;
        }
        if let Some(program) = Program::named(&name).filter(|_| is_installed || is_tool) {
            let is_file = |word: &ShellWord| {
                let exists = |path: &PathBuf| self.surroundings.files.kind(path).is_some();
                word.has_any_start
                    || word.text.contains(['*', '?', '['])
                    || self.paths_of(word, at).is_some_and(|paths| paths.iter().any(exists))
            };
            let mut usage = program.usage(words, &is_file, &|name, tools| self.task_role(name, tools, at));
            if is_tool {
                usage.form.verb[0] = called.to_owned();
                usage.raise(Activity::Everyday, &[]);
            }
            return usage;
        }

        let mut usage = own_programs::usage_of(words);
        if (called.contains('/') && !is_installed) || (is_run && crate::scripts::is_script_file(called)) {
            usage.settle(Activity::Everyday);
            usage.arguments.insert(0, (Role::Source, words[0].clone()));
        } else {
            usage.settle(Activity::Unknown);
            own_programs::heed_subcommands(&mut usage);
            let named = crate::scripts::by_name(file).filter(|activity| *activity >= Activity::Installs);
            named.into_iter().for_each(|activity| usage.raise(activity, &[called.to_owned()]));
        }
        if let Some((activity, words)) = suspects::worst(&self.suspect_launched(words, at)) {
            usage.raise(activity, &words);
        }
        usage
    }

    /// Whether `npx NAME` would get another version of a tool, or a stranger's package that has a known program's name.
    fn would_download(&self, name: &str, at: &Folders) -> bool {
        let is_in =
            |folder: &Path| self.surroundings.files.kind(&folder.join("node_modules/.bin").join(name)).is_some();
        let is_installed = || at.each().any(|folder| folder.ancestors().any(is_in));
        name.contains('@')
            || Program::named(name)
                .is_some_and(|program| !program.is_a_tool() || !program.is_on_npm() && !is_installed())
    }

    fn place_of(&self, path: &Path) -> Place {
        self.surroundings.file(path).place(self.surroundings.origin)
    }
}
