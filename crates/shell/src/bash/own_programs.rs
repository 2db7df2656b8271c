//! What no description covers: the project's scripts and tasks, and the person's own tools.

use std::path::{Path, PathBuf};

use countersign_core::activity::{Activity, DELETING_WORDS, names_any};
use countersign_core::part::inside;
use countersign_core::places::Place;
use countersign_core::text::is_among;

use super::{Analysis, Folders, variables};
use crate::programs::{Program, Role, Usage};
use crate::scripts;
use crate::word::ShellWord;

/// After a noun, these make a second subcommand, as in `tracker issue list`.
const VERBS: &str = "list ls get show view status info describe search diff log logs create add new set update edit run start stop \
                     restart sync pull push remove rm delete apply install";

/// Where a build puts the project's own programs.
const BUILT: [&str; 4] = ["target/", "build/", "dist/", ".build/"];

/// To run the project's own program is everyday work. A script for some chore is the person's to judge.
const CODE_FOLDERS: &str = "src cmd test tests spec examples benches";
const CHORE_FOLDERS: &str = "scripts script tools ops infra migrations seeds";
/// The file by which a project's own program starts, without its ending.
const ENTRY_POINTS: &str = "main __main__ index app server";

/// By these a task runs in the packages of a workspace.
const FOR_MEMBERS: &str = "--filter --recursive --workspace --workspaces workspace workspaces turbo nx lerna";

/// They take `NAME=value` among their tasks.
const TAKING_VARIABLES: &str = "make gmake task go-task rake";

/// How a command uses a program that is not described. `words` begins with the program.
pub fn usage_of(words: &[ShellWord]) -> Usage {
    let mut usage = Usage::of(&words[0].text);
    let is_subcommand = |word: &&str| {
        word.starts_with(char::is_alphabetic)
            && word.len() < 32
            && word.chars().all(|c| c.is_ascii_lowercase() || "-:_".contains(c))
    };
    let leading = words[1..].iter().map_while(ShellWord::known).take_while(is_subcommand).take(2).enumerate();
    let subcommands = leading.take_while(|(index, word)| *index == 0 || is_among(VERBS, word));
    usage.form.verb.extend(subcommands.map(|(_, word)| word.to_owned()));
    usage.form.verb_end = usage.form.verb.len();
    usage.form.is_understood = false;
    usage.arguments = words[1..].iter().map(|word| (Role::Path, word.clone())).collect();
    usage
}

/// A first argument such as `deploy` says what a script or an unknown program does.
pub fn heed_subcommands(usage: &mut Usage) {
    let operands = usage.with_role(Role::Path).filter_map(ShellWord::known).filter(|word| !word.starts_with('-'));
    let telling: Vec<_> = operands
        .take(3)
        .enumerate()
        .filter(|(at, word)| word.chars().all(|c| c.is_ascii_lowercase() || c == ':' || (*at == 0 && "-_".contains(c))))
        .map(|(_, word)| word.to_owned())
        .collect();
    if let Some(chore) = telling.first().filter(|first| is_among("migrate seed db downgrade", first)) {
        usage.raise(Activity::Unknown, std::slice::from_ref(chore));
    }
    for word in telling {
        if let Some(activity) = scripts::by_name(&word).filter(|activity| *activity >= Activity::Installs) {
            usage.raise(activity, &[word]);
        }
    }
    // An answer for `db.sh status` is not one for `db.sh reset`.
    let is_grave = |(at, word): &(usize, &str)| {
        // A later word of many pieces is the name of a branch or the like.
        let is_short = *at == 0 || word.trim_start_matches('-').split(['-', '_']).count() <= 2;
        let is_a_verb = is_short && !word.contains(['/', '.', ' ', '=']) && !word.starts_with("--no-");
        is_a_verb && (names_any(DELETING_WORDS, word) || names_any("reset restore flush revoke cancel refund", word))
    };
    let given = usage.with_role(Role::Path).filter_map(ShellWord::known).take(6);
    let grave = Vec::from_iter(given.enumerate().filter(is_grave).map(|(_, word)| word.to_owned()));
    if usage.form.activity() >= Activity::Unknown {
        usage.form.beyond.extend(grave);
    }
}

impl Analysis<'_> {
    /// What `pnpm NAME` or `bun NAME` means.
    pub(super) fn task_role(&self, name: &str, may_be_a_tool: bool, at: &Folders) -> Role {
        let is_script =
            || at.each().any(|folder| scripts::package_scripts(folder, self.surroundings.files).contains_key(name));
        match () {
            () if may_be_a_tool && scripts::is_script_file(name) => Role::Source,
            () if may_be_a_tool && Program::named(name).is_some_and(|tool| tool.is_a_tool()) && !is_script() => {
                Role::Command
            }
            () => Role::Task,
        }
    }

    /// For the words after `python -m`, if the module is a file here: as if that were run.
    pub(super) fn usage_of_module(&self, words: &[ShellWord], at: &Folders) -> Option<Usage> {
        // The file of a package that is named for deploying is only `__main__.py`.
        if scripts::by_name(&words[0].text).is_some_and(|named| named > Activity::Everyday) {
            return None;
        }
        let path = words[0].text.replace('.', "/");
        let files = [format!("{path}/__main__.py"), format!("{path}.py")].map(|file| ShellWord::literal(&file));
        let exists = |path: &PathBuf| self.surroundings.files.kind(path).is_some();
        let file = files.into_iter().find(|file| self.paths_of(file, at).is_some_and(|all| all.iter().all(exists)))?;
        let mut usage = usage_of(words);
        usage.settle(Activity::Everyday);
        usage.arguments.insert(0, (Role::Source, file));
        Some(usage)
    }

    /// For stricter rules: the command as if its script were started directly, from the top of the project.
    pub(super) fn as_its_script(&self, words: &[ShellWord], usage: &Usage, at: &Folders) -> Option<Vec<ShellWord>> {
        let source = usage.with_role(Role::Source).next()?;
        let start = words.iter().position(|word| word.text == source.text)?;
        let file = self.surroundings.file(self.paths_of(source, at)?.first()?);
        let within = inside(&self.surroundings.origin.project.root, file.in_this_worktree());
        let path = within.map_or_else(|| file.real.clone(), |path| format!("./{path}"));
        (path != words[0].text).then(|| [&[ShellWord::literal(&path)], &words[start + 1..]].concat())
    }

    /// Judges each `task` and `source` of a command.
    pub(super) fn judge_scripts(&mut self, usage: &mut Usage, at: &Folders) {
        let (runner, files) = (usage.form.verb[0].clone(), self.surroundings.files);
        let is_variable = |word: &ShellWord| word.text.contains('=') && is_among(TAKING_VARIABLES, &runner);
        let (given, tasks): (Vec<_>, Vec<_>) = usage.with_role(Role::Task).cloned().partition(is_variable);
        for variable in given.iter().filter(|variable| !variables::is_harmless_for_a_task(variable)) {
            usage.raise(Activity::Unknown, std::slice::from_ref(&variable.text));
        }
        // In `make -j 4 test`, the number is no task.
        let tasks: Vec<_> = tasks.into_iter().filter(|task| task.text.parse::<u32>().is_err()).collect();
        for task in &tasks {
            let named = task
                .known()
                .map_or(Some(Activity::Dangerous), |name| scripts::by_name(name.rsplit('/').next().unwrap_or(name)));
            raise_by_name(usage, named.unwrap_or(Activity::Unknown), task);
        }
        // `npm test` and a bare `make` run a script that no operand names.
        let implied = &usage
            .form
            .verb
            .get(1)
            .filter(|_| !usage.could_have(Role::Task) || usage.form.subcommands.len() == 1)
            .cloned()
            .unwrap_or_default()[..];
        let is_work = usage.form.activity() >= Activity::Everyday && usage.launches.is_empty();
        let environments = usage.values_of("-e").filter(|_| runner == "tox").flat_map(|names| names.text.split(','));
        let names = tasks.iter().map(|task| &task.text[..]).chain(environments);
        let names = names.chain((tasks.is_empty() && is_work).then_some(implied));
        let mut folders: Vec<_> = at.each().map(Path::to_owned).collect();
        let mut words = usage.form.options.iter().chain(&usage.form.verb);
        if words.any(|word| is_among(FOR_MEMBERS, word)) && is_among("npm pnpm yarn bun turbo nx lerna", &runner) {
            folders.extend(at.each().flat_map(|top| scripts::members(top, files)));
        }
        let given: Vec<_> = given.iter().map(|variable| variable.text.as_str()).collect();
        let mut written = None;
        for (name, folder) in names.flat_map(|name| folders.iter().map(move |folder| (name, folder))) {
            let Some(lines) = scripts::task_lines(&runner, name, &given, folder, files) else {
                written = written.max(Some(Activity::Unknown));
                continue;
            };
            written = lines.iter().map(|line| self.written_to_do(line, folder.clone())).fold(written, Ord::max);
        }
        if is_among("cargo dotnet swift go", &runner) && is_among("run watch", implied) {
            heed_subcommands(usage);
        }

        for source in usage.with_role(Role::Source).cloned().collect::<Vec<_>>() {
            let paths = self.paths_of(&source, at).unwrap_or_default();
            if source.text == "-" || source.text.starts_with("/dev/") || source.text.starts_with("/proc/") {
                usage.run_input();
                continue;
            }
            if paths.is_empty() {
                self.unknown("the script that it runs is only known when it runs");
            }
            raise_by_name(
                usage,
                paths.iter().map(|path| self.by_path(path)).max().unwrap_or(Activity::Unknown),
                &source,
            );
            heed_subcommands(usage);
            for text in paths.iter().filter_map(|path| scripts::shell_text(path, files)) {
                written = at.each().map(|folder| self.written_to_do(&text, folder.to_owned())).fold(written, Ord::max);
            }
        }
        self.scripts.reaches_out |= written == Some(Activity::Unknown);
        match written.filter(|written| *written > usage.form.activity()) {
            // Its name does not say so, so only a rule for this very command covers it.
            Some(Activity::Dangerous) => usage.raise(Activity::Dangerous, &["(what the script runs)".into()]),
            Some(activity) => usage.raise(activity, &Vec::from_iter(usage.form.verb.last().cloned())),
            None => {}
        }
    }

    fn by_path(&self, path: &Path) -> Activity {
        let (file, origin) = (self.surroundings.file(path), self.surroundings.origin);
        let (folder, name) = file.in_this_worktree().rsplit_once('/').unwrap_or_default();
        let within = inside(&origin.project.root, folder).filter(|_| file.place(origin) == Place::Project);
        let is_entry_point = name.split_once('.').is_some_and(|(stem, _)| is_among(ENTRY_POINTS, stem));
        // As in `cmd/deploy/main.go`.
        let by_folder =
            within.filter(|_| is_entry_point).and_then(|within| scripts::by_name(within.rsplit('/').next()?));
        let is_routine_folder = |within: &str| {
            let path = format!("{within}/{name}");
            let has = |names| path.split('/').any(|step| !step.is_empty() && is_among(names, step));
            BUILT.iter().any(|built| path.starts_with(built))
                || (has(CODE_FOLDERS) && !has(CHORE_FOLDERS))
                || (is_entry_point && ["", "app", "lib", "server"].contains(&within))
        };
        match scripts::by_name(name).or(by_folder.filter(|named| *named > Activity::Everyday)) {
            _ if name == "activate" && within.is_some() => Activity::Everyday,
            Some(Activity::Everyday) if file.place(origin) != Place::Project => Activity::Unknown,
            Some(activity) => activity,
            None if within.is_some_and(is_routine_folder) && !name.ends_with(".sh") => Activity::Everyday,
            None => Activity::Unknown,
        }
    }
}

/// A rule for `make` covers its targets, but not one that installs or deploys.
fn raise_by_name(usage: &mut Usage, activity: Activity, name: &ShellWord) {
    let words = if activity >= Activity::Installs { std::slice::from_ref(&name.text) } else { &[] };
    usage.raise(activity, words);
}
