//! What one command does: the program itself, and the programs that it launches.

use std::path::Path;

use countersign_core::activity::Activity;
use countersign_core::defaults;
use countersign_core::files::Kind;
use countersign_core::form::Form;
use countersign_core::part::{Command, Part, Standing};
use countersign_core::places::Place;
use countersign_core::rule::program_name;
use countersign_core::search::has_token;
use countersign_core::text::is_among;

use super::operands::Named;
use super::{Analysis, Flow, Folders, builtins, own_programs, remotes, suspects, variables};
use crate::git;
use crate::programs::{Launch, Program, Role, Usage, is_plain_awk, is_plain_sed, jq_activity};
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

    /// For what a command runs that is in its words or its input, and is not judged by itself.
    fn judge_code(&mut self, usage: &mut Usage, words: &[ShellWord], context: &Context<'_>, at: &Folders) {
        for (role, word) in usage.arguments.clone() {
            if role == Role::JqFilter {
                usage.raise(word.known().map_or(Activity::InlineCode, jq_activity), std::slice::from_ref(&word.text));
            }
            let is_plain = match role {
                Role::SedScript => word.known().is_some_and(is_plain_sed),
                Role::AwkScript => word.known().is_some_and(is_plain_awk),
                role => role != Role::Code,
            };
            if !is_plain {
                // The option that takes the code names it too, as in a rule for `python -c`.
                let before = words.windows(2).find(|pair| pair[1].text == word.text && role == Role::Code);
                let option = before.map(|pair| &pair[0].text).filter(|text| text.starts_with('-'));
                usage.raise(Activity::InlineCode, &[option.unwrap_or(&word.text).clone()]);
            }
        }
        let has_own_code =
            [Role::Source, Role::Script, Role::Code].iter().any(|role| usage.with_role(*role).next().is_some());
        if usage.has("runs-input") && !has_own_code && usage.launches.is_empty() {
            usage.form.runs_input = true;
            usage.raise(Activity::InlineCode, &[]);
        }
        let is_shell =
            usage.form.verb[0].ends_with("sh") || usage.form.verb[0] == "source" || usage.form.verb[0] == ".";
        if usage.form.runs_input && is_shell {
            self.unknown("it is a shell that runs its input");
            context.input.iter().for_each(|script| drop(self.nested_script(script, at)));
        }
        if usage.has("shows-environment") && usage.launches.is_empty() {
            let names: Vec<_> = usage.arguments.iter().map(|(_, word)| word).collect();
            let is_telling = |name: &&ShellWord| {
                name.known().is_none_or(variables::looks_secret) || !crate::word::is_name(&name.text)
            };
            let shows_secrets = names.is_empty() || names.iter().any(is_telling) || usage.form.verb[0] != "printenv";
            usage.raise(
                if shows_secrets { Activity::Dangerous } else { Activity::Everyday },
                &["(the environment)".into()][..usize::from(shows_secrets)],
            );
        }
        let carried = usage
            .launches
            .iter()
            .find_map(|launch| if let Launch::Carried(start) = launch { Some(&words[*start..]) } else { None });
        let given: Vec<_> = usage.with_role(Role::Carried).cloned().collect();
        // Past an option that is not known, any word may begin the command.
        let unsure = (!usage.form.is_understood
            && usage.form.activities.contains(&Activity::Unknown)
            && usage.could_have(Role::Command))
        .then(|| &words[1..]);
        for words in carried.into_iter().chain(unsure).chain([&given[..]]) {
            suspects::worst(&self.suspect(words, at))
                .into_iter()
                .for_each(|(activity, words)| usage.raise(activity, &words));
        }
    }

    fn place_of(&self, path: &Path) -> Place {
        self.surroundings.file(path).place(self.surroundings.origin)
    }

    fn add_command(
        &mut self,
        typed: &[ShellWord],
        usage: &mut Usage,
        assignments: &[ShellWord],
        context: &Context<'_>,
        at: &Folders,
    ) {
        let origin = self.surroundings.origin;
        let (mut places, urls) = remotes::follow(usage, origin);
        let mut named = Named { usage, at, parts: urls, has_unknown: false };
        self.name_files(&mut named);
        assignments.iter().for_each(|assignment| self.mention(assignment, &mut named));
        let Named { usage, mut parts, has_unknown, .. } = named;

        let is_own = |folder: &&Path| {
            let file = self.surroundings.file(folder);
            countersign_core::part::inside(&origin.project.root, file.in_this_worktree()).is_some()
        };
        let others: Vec<_> = at.each().filter(|folder| !is_own(folder)).collect();
        let is_looking = usage.form.activity() == Activity::Looks;
        let uses_its_folder = !is_looking
            || usage.has("repository")
            || usage.could_have(Role::Name) && usage.with_role(Role::Name).next().is_none();
        if *at == Folders::Anywhere && uses_its_folder {
            parts.push(Part::Unknown("the folder that it runs in is only known when it runs".into()));
        }
        let is_elsewhere = !is_looking && !others.is_empty();
        if usage.form.activity() <= Activity::Everyday {
            places.clear();
        }
        for folder in others.iter().filter(|_| uses_its_folder) {
            if is_looking {
                parts.extend(self.surroundings.file_parts(folder, Part::Read));
            } else if self.place_of(folder) != Place::Scratch {
                places.push(self.surroundings.file(folder).real);
            }
        }
        if usage.has("repository") {
            let hazard =
                at.each().find_map(|folder| git::hazard(&self.surroundings.physical(folder), self.surroundings.files));
            parts.extend(hazard.map(|why| Part::Unknown(why.into())));
            let shows_settings =
                usage.form.verb.get(1).is_some_and(|verb| is_among("remote config", verb)) && !is_looking;
            let settings = at
                .each()
                .filter(|_| shows_settings)
                .filter_map(|folder| git::settings_of(folder, self.surroundings.files));
            let with_token = settings.filter(|file| has_token(file, self.surroundings.files));
            parts.extend(with_token.flat_map(|file| self.surroundings.file_parts(&file, Part::Read)));
        }

        let mut form = std::mem::take(&mut usage.form);
        form.place = (!places.is_empty()).then(|| places.join(", "));
        // To change something elsewhere is also to read there.
        if form.activity() > Activity::ReadsElsewhere {
            form.activities.retain(|activity| *activity != Activity::ReadsElsewhere);
        }
        let is_harmless = is_looking && !has_unknown && defaults::applies_in(origin);
        let to_words = |words: &[ShellWord]| words.iter().map(ShellWord::to_word).collect();
        let command = self.add(Part::Command(Box::new(Command {
            assignments: to_words(assignments),
            launched_by: to_words(&context.launched_by),
            words: to_words(typed),
            standing: if is_harmless { Standing::Harmless } else { Standing::NeedsAllow },
            is_elsewhere,
            names_unknown_files: has_unknown,
            form,
        })));
        for mut part in parts {
            part.file_mut()
                .and_then(|file| file.argument.as_mut())
                .into_iter()
                .for_each(|argument| argument.command = command);
            self.add(part);
        }
    }

    /// Copying or moving plain files puts no link anywhere.
    fn note_links(&mut self, name: &str, usage: &Usage, at: &Folders) {
        let paths = |roles: &[Role]| -> Vec<_> {
            let words = roles.iter().flat_map(|role| usage.with_role(*role));
            words.flat_map(|word| self.paths_of(word, at).unwrap_or_default()).collect()
        };
        let is_plain = |path: &std::path::PathBuf| {
            let in_its_folder =
                path.parent().zip(path.file_name()).map(|(folder, name)| self.surroundings.physical(folder).join(name));
            self.surroundings.files.kind(path) != Some(Kind::Folder)
                && in_its_folder == Some(self.surroundings.physical(path))
        };
        if is_among("cp mv", name)
            && usage.words_for("links").is_some_and(<[_]>::is_empty)
            && paths(&[Role::Read, Role::Remove]).iter().all(is_plain)
        {
            return;
        }
        let targets = paths(&[Role::Write, Role::Destination]);
        let targets = if targets.is_empty() { at.each().map(Path::to_owned).collect() } else { targets };
        let real: Vec<_> = targets.iter().map(|path| self.surroundings.physical(path)).collect();
        self.moved.extend(real);
    }

    fn shell_script(&mut self, shell: &str, script: &ShellWord, has_variables: bool, at: &Folders) {
        // Other shells read these differently.
        let has_bashism =
            ["&>", "$'", "[[", "((", "|&", "<<<", "<("].iter().any(|bashism| script.text.contains(bashism));
        if script.known().is_none() || (has_bashism && !is_among("bash zsh", shell)) {
            self.unreadable();
        }
        if has_variables {
            self.unknown("it sets a variable for a nested shell");
        }
        self.nested_script(&script.text, at);
    }

    fn launched(
        &mut self,
        launcher: &str,
        words: &[ShellWord],
        mut start: usize,
        mut context: Context<'_>,
        at: &Folders,
    ) -> Flow {
        // `env` takes any word with an equals sign for an assignment, quoted or not.
        let takes_assignments = is_among("env sudo time cross-env", launcher);
        while let Some(word) = words.get(start).filter(|word| word.text.contains('=') && takes_assignments) {
            if word.may_split || word.has_any_start {
                self.unknown("the program is only known when it runs");
            }
            context.assignments.push(ShellWord { source: word.text.clone(), ..word.clone() });
            start += 1;
        }
        if start == words.len() {
            self.unknown("it sets variables and shows the environment");
            return Flow::stays(at);
        }
        let (own, mut command) = (&words[..start], words[start..].to_vec());
        context.launched_by.extend_from_slice(own);
        if launcher == "xargs" {
            let marker = own.iter().enumerate().rev().find_map(|(index, word)| {
                let cluster = word.text.strip_prefix('-').filter(|cluster| !cluster.starts_with('-'));
                match cluster
                    .and_then(|cluster| cluster.split_once(['I', 'J', 'i']))
                    .map(|(_, rest)| rest)
                    .or(word.text.strip_prefix("--replace"))?
                {
                    "" if word.text.ends_with(['I', 'J']) => own.get(index + 1).map(|next| next.text.as_str()),
                    "" => Some("{}"),
                    attached => Some(attached.trim_start_matches('=')),
                }
            });
            for word in command.iter_mut().filter(|word| marker.is_some_and(|marker| word.text.contains(marker))) {
                *word = ShellWord::run_time(&word.source);
            }
            command.push(ShellWord::run_time("…"));
        }
        self.program(&command, context, at)
    }

    /// The variables that the line has set are not passed on to it.
    pub(super) fn nested_script(&mut self, script: &str, at: &Folders) -> Folders {
        self.has_input_redirect |= script.contains('<');
        let outer = self.variables.clone();
        self.variables.values_mut().for_each(|value| *value = variables::Value::Any);
        let after = self.nested(Folders::Anywhere, |analysis| analysis.script(script, at));
        self.variables = outer;
        after
    }
}
