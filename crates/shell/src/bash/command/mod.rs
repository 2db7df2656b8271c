//! What one command does: the program itself, and the programs that it launches.

mod inline_code;
mod launching;
mod parts;

use std::path::Path;

use countersign_core::activity::Activity;
use countersign_core::form::Form;
use countersign_core::part::Command;
use countersign_core::places::Place;
use countersign_core::rule::program_name;
use countersign_core::text::is_among;

use super::{Analysis, Flow, Folders, builtins, own_programs, suspects, variables};
use crate::programs::{Launch, Program, Role, Usage};
use crate::word::ShellWord;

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
        self.program(words, Context { assignments, input, ..Context::default() }, at)
    }

    /// `typed` begins with the program.
    fn program(&mut self, typed: &[ShellWord], mut context: Context<'_>, at: &Folders) -> Flow {
        let Some(called) = typed.first().and_then(ShellWord::known).filter(|_| context.launchers <= MAX_LAUNCHERS)
        else {
            self.unknown("the program is only known when it runs");
            self.suspect(typed, at);
            return Flow::stays(at);
        };
        let words = self.expanded(typed, at);
        let name = program_name(called);
        let mut usage = self.usage(&words, context.is_run, at);
        let inside = usage.with_role(Role::Folder).fold(at.clone(), |at, folder| self.entered(folder, &at));
        self.judge_scripts(&mut usage, &inside);
        self.judge_code(&mut usage, &words, &context, &inside);

        if context.is_fetched && Program::named(&name).is_some_and(|program| !program.is_a_tool()) {
            usage.raise(Activity::Installs, &[called.to_owned()]);
        }
        let runs_code = usage.form.activity() >= Activity::Everyday || !usage.launches.is_empty();
        let has_command = usage.launches.iter().any(|launch| matches!(launch, Launch::Command(_)));
        // A launcher hands them on, and the program that it starts is judged with them.
        let mut assignments = context.assignments.clone();
        assignments.retain(|assignment| !variables::is_harmless(assignment, runs_code || context.is_run));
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
        let respelt = usage.respellings(&words);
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
                Launch::Action(range) => {
                    let found = |word: &ShellWord| match word.text.contains("{}") {
                        true => ShellWord { is_run_time: true, ..word.clone() },
                        false => word.clone(),
                    };
                    let action: Vec<_> = words[range.clone()].iter().map(found).collect();
                    let is_moved = words[range.start - 1].text.ends_with("dir");
                    self.program(&action, context.clone(), if is_moved { &Folders::Anywhere } else { &inside });
                }
                Launch::Carried(_) => {}
            }
        }
        if usage.launches.is_empty() { self.builtin(called, &words, at) } else { flow }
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
                let exists = |path: &std::path::PathBuf| self.surroundings.files.kind(path).is_some();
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
        // It may be a described program under another name or case, or start one.
        for start in (0..words.len().min(4)).filter(|at| Program::named(&program_name(&words[*at].text)).is_some()) {
            let form = self.suspect_one(&words[start..]);
            suspects::worst(&[form])
                .filter(|_| start > 0)
                .into_iter()
                .for_each(|(activity, words)| usage.raise(activity, &words));
        }
        usage
    }

    fn place_of(&self, path: &Path) -> Place {
        self.surroundings.file(path).place(self.surroundings.origin)
    }
}
