//! What one command does: the program itself, the programs that it launches, and what it changes in the shell.

use countersign_core::defaults;
use countersign_core::files::{Files, lexical, path_text};
use countersign_core::part::{Command, Part, Standing, inside};
use countersign_core::rule::program_name;
use countersign_core::text::is_among;

use super::launchers::{self, Launch};
use super::operands::Named;
use super::words::ShellWord;
use super::{Analysis, Flow, Folders};
use crate::guard;

/// Builtins and keywords that run text as code, or change what later commands mean.
const CHANGES_THE_SHELL: &str = "eval trap alias unalias hash enable shopt set unset declare typeset local readonly export \
                                 let read readarray mapfile getopts fc bind complete compgen pushd popd jobs wait \
                                 function select if then else elif fi do done while until for case esac in { } ! ]]";

/// Variables that change only how a program reports.
const BENIGN_VARIABLES: &str = "CI NO_COLOR FORCE_COLOR CLICOLOR TERM COLUMNS LANG LC_ALL TZ RUST_BACKTRACE RUST_LOG \
                                CARGO_TERM_COLOR PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE";

/// How far into a carrier's arguments, and how many launchers deep, commands are looked for.
const MAX_SUSPECTS: usize = 24;
const MAX_LAUNCHERS: usize = 8;

#[derive(Clone, Default)]
struct Context<'a> {
    assignments: Vec<ShellWord>,
    /// The launchers before it, with their options.
    launched_by: &'a [ShellWord],
    launchers: usize,
    input: &'a [String],
}

impl Analysis<'_> {
    /// `input` is the text of its here-documents and here-strings.
    pub(super) fn command(
        &mut self,
        assignments: Vec<ShellWord>,
        words: &[ShellWord],
        input: &[String],
        at: &Folders,
    ) -> Flow {
        for assignment in &assignments {
            self.operand(assignment, true, at);
        }
        if words.is_empty() {
            assignments.iter().filter_map(ShellWord::assigned_name).for_each(|name| self.assigns(name));
            return Flow::stays(at);
        }
        self.program(words, 0, Context { assignments, input, ..Context::default() }, at)
    }

    /// A variable that stays set. Programs and the shell read upper-case ones, and a few others.
    pub(super) fn assigns(&mut self, name: &str) {
        let is_private = !name.contains(|c: char| c.is_ascii_uppercase())
            && !name.ends_with("path")
            && !name.ends_with("_proxy")
            && !name.starts_with("npm_")
            && name != "histchars";
        if !is_private && !is_among(BENIGN_VARIABLES, name) {
            self.unknown("it sets a variable that can change what later commands do");
        }
    }

    /// The program at `all[start]`.
    fn program<'c>(&mut self, all: &'c [ShellWord], start: usize, mut context: Context<'c>, at: &Folders) -> Flow {
        let words = &all[start..];
        let Some(called) = words.first().and_then(ShellWord::known).filter(|_| context.launchers <= MAX_LAUNCHERS)
        else {
            self.unknown("the program is only known when it runs");
            self.suspect(words, at);
            return Flow::stays(at);
        };
        let name = program_name(called);
        context
            .assignments
            .retain(|word| word.known().is_none() || !is_among(BENIGN_VARIABLES, word.assigned_name().unwrap_or("")));
        context.launched_by = &all[..start];
        let launch = launchers::launch(&name, words);
        let own = match &launch {
            Launch::Command { start, .. } | Launch::Script(start) => &words[..*start],
            Launch::Actions(actions) => &words[..actions[0].start - 1],
            _ => words,
        };
        let is_transparent = matches!(launch, Launch::Command { is_transparent: true, .. } | Launch::Script(_));
        self.add_command(words, own, is_transparent && called == name, &context, at);
        self.surroundings
            .guard_command(&name, &words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>())
            .into_iter()
            .for_each(|part| self.add(part));
        self.has_moved_files |= is_among("ln link mv cp rsync tar unzip", &name);
        if guard::is_sweeper(&name) {
            for word in words[1..].iter().filter(|word| !word.text.starts_with('-')) {
                let paths = self.expand(word, at).unwrap_or_default();
                paths
                    .iter()
                    .find_map(|path| self.surroundings.guard_folder(path))
                    .into_iter()
                    .for_each(|part| self.add(part));
            }
        }

        context.launchers += 1;
        match launch {
            Launch::Nothing => return self.builtin(called, words, at),
            Launch::Command { start: offset, .. } => {
                return self.launched(&name, all, start, start + offset, context, at);
            }
            Launch::Script(index) => {
                let script = &words[index].text;
                // Other shells read these differently.
                if name != "bash"
                    && ["&>", "$'", "[[", "((", "|&", "<<<", "<("].iter().any(|bashism| script.contains(bashism))
                {
                    self.unreadable();
                }
                if !context.assignments.is_empty() {
                    self.unknown("it sets a variable for a nested shell");
                }
                self.nested_script(script, at);
            }
            Launch::Input => {
                self.unknown("it is a shell that runs its input");
                context.input.iter().for_each(|script| drop(self.nested_script(script, at)));
            }
            Launch::Actions(actions) => {
                for action in actions {
                    let filled = |word: &ShellWord| {
                        if word.text.contains("{}") { ShellWord::run_time(&word.source) } else { word.clone() }
                    };
                    self.program(&words[action].iter().map(filled).collect::<Vec<_>>(), 0, context.clone(), at);
                }
            }
            Launch::Carried => self.suspect(words, at),
            Launch::Opaque => {
                self.unknown("the program that it runs is only known when it runs");
                self.suspect(words, at);
            }
        }
        Flow::stays(at)
    }

    fn launched(
        &mut self,
        launcher: &str,
        all: &[ShellWord],
        from: usize,
        mut start: usize,
        mut context: Context<'_>,
        at: &Folders,
    ) -> Flow {
        // `env` takes any word with an equals sign for an assignment, quoted or not.
        while let Some(word) =
            all.get(start).filter(|word| word.text.contains('=') && is_among("env sudo time", launcher))
        {
            if word.known().is_none() {
                self.unknown("the program is only known when it runs");
            }
            context.assignments.push(ShellWord { source: word.text.clone(), ..word.clone() });
            start += 1;
        }
        if start == all.len() {
            self.unknown("it sets variables and shows the environment");
            return Flow::stays(at);
        }
        if launcher != "xargs" {
            let flow = self.program(all, start, context, at);
            // Only the shell's own launchers can run its `cd`, and whether one did is not followed.
            return Flow::stays(&at.or(&flow.either()));
        }
        let options = &all[from..start];
        let marker = options.iter().enumerate().rev().find_map(|(index, word)| match word.text.strip_prefix("-I")? {
            "" => options.get(index + 1).map(|next| next.text.as_str()),
            attached => Some(attached),
        });
        let mut filled = all.to_vec();
        for word in filled[start..].iter_mut().filter(|word| marker.is_some_and(|marker| word.text.contains(marker))) {
            *word = ShellWord::run_time(&word.source);
        }
        filled.push(ShellWord::run_time("…"));
        self.program(&filled, start, context, at);
        Flow::stays(at)
    }

    /// `own` are the words that are not another program's.
    fn add_command(
        &mut self,
        words: &[ShellWord],
        own: &[ShellWord],
        is_transparent: bool,
        context: &Context<'_>,
        at: &Folders,
    ) {
        let texts: Vec<_> = own.iter().map(|word| word.text.as_str()).collect();
        let only_looks = defaults::only_looks(&texts);
        let mut named = Named::Harmless;
        if defaults::takes_no_files(texts[0]) {
            // A variable may hold a secret, and a glob lists a folder.
            let is_exit_status =
                |word: &ShellWord| word.text.replace("$?", "").find(['$', '`']).is_none() && word.source.contains("$?");
            named = if own.iter().all(|word| word.known().is_some() || is_exit_status(word)) {
                named
            } else {
                Named::Known
            };
        } else {
            // Several programs take `-C` for a folder to work in.
            let option = own.windows(2).find(|pair| pair[0].text == "-C" && is_among("git tar make", texts[0]));
            let moved = option.and_then(|pair| self.locate(pair[1].known()?, pair[1].starts_at_home, at));
            let at = &moved.map_or_else(|| at.clone(), |folders| at.or(&Folders::Among(folders)));
            let is_path = |(index, word): &(usize, &ShellWord)| *index > 0 || word.text.contains('/');
            let pattern = defaults::pattern_operand(&texts).filter(|index| own[*index].known().is_some());
            for (_, word) in own.iter().enumerate().filter(is_path).filter(|(index, _)| Some(*index) != pattern) {
                named = named.max(self.operand(word, !only_looks, at));
            }
        }
        let root = &self.surroundings.origin.project.root;
        let is_elsewhere = match at {
            Folders::Among(folders) => {
                folders.iter().any(|folder| inside(root, &path_text(&self.surroundings.physical(folder))).is_none())
            }
            Folders::Anywhere => true,
        };
        let is_whole = own.len() == words.len() || is_transparent;
        let is_harmless = (only_looks || is_transparent)
            && is_whole
            && named == Named::Harmless
            && context.assignments.is_empty()
            && !is_elsewhere
            && !(texts[0] == "git" && may_be_in_bare_repository(at, root, self.surroundings.files))
            && defaults::applies_in(self.surroundings.origin);
        let to_words = |words: &[ShellWord]| words.iter().map(ShellWord::to_word).collect();
        self.add(Part::Command(Command {
            assignments: to_words(&context.assignments),
            launched_by: to_words(context.launched_by),
            words: to_words(words),
            standing: if is_harmless { Standing::Harmless } else { Standing::NeedsAllow },
            is_elsewhere,
            names_unknown_files: named == Named::Unknown,
        }));
    }

    /// Each word of `words` may begin a command, or be a command line.
    fn suspect(&mut self, words: &[ShellWord], at: &Folders) {
        for start in 1..words.len().min(MAX_SUSPECTS) {
            let tail: Vec<_> = words[start..].iter().take(MAX_SUSPECTS).collect();
            self.add(Part::Command(Command::suspected(tail.iter().map(|word| word.to_word()).collect())));
            self.surroundings.guard_suspect(&tail[0].text).into_iter().for_each(|part| self.add(part));
            if tail[0].text.contains(' ') {
                let known = self.parts.len();
                self.nested_script(&tail[0].text, at);
                for part in self.parts.split_off(known) {
                    self.seen.remove(&part);
                    match part {
                        Part::Command(command) => self.add(Part::Command(Command::suspected(command.words))),
                        Part::Read(file) | Part::Looks(file) => self.add(Part::Looks(file)),
                        Part::Write(file) | Part::Touches(file) => self.add(Part::Touches(file)),
                        Part::Guarded(_) => self.add(part),
                        _ => {}
                    }
                }
            }
        }
    }

    fn nested_script(&mut self, script: &str, at: &Folders) -> Folders {
        self.has_input_redirect |= script.contains('<');
        self.nested(Folders::Anywhere, |analysis| analysis.script(script, at))
    }

    fn builtin(&mut self, name: &str, words: &[ShellWord], at: &Folders) -> Flow {
        let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
        let is_known = words.iter().all(|word| word.known().is_some());
        let changes_the_shell = match name {
            "cd" => return self.change_folder(&words[1..], at),
            "set" | "wait" => !is_known || !defaults::only_looks(&texts),
            "export" => !words[1..].iter().all(|word| is_among(BENIGN_VARIABLES, word.assigned_name().unwrap_or(""))),
            // These can take a variable's name, and evaluate its subscript.
            "printf" => words
                .get(1)
                .is_some_and(|word| word.known().is_none_or(|text| text.starts_with('-') || stores_a_count(text))),
            "test" | "[" | "[[" => {
                !is_known
                    || texts.contains(&"-v")
                    || (name == "[[" && texts.iter().any(|word| is_among("-eq -ne -lt -le -gt -ge", word)))
            }
            "source" | "." => !is_known || texts.iter().any(|file| file.contains("dev/") || file.contains("proc/")),
            _ => is_among(CHANGES_THE_SHELL, name) || name.contains('=') || name.starts_with('%'),
        };
        if !changes_the_shell {
            return Flow::stays(at);
        }
        self.unknown("it runs text as code, or changes what later commands do");
        match name {
            "eval" => drop(self.nested_script(&texts[1..].join(" "), at)),
            _ => self.suspect(words, at),
        }
        Flow::stays(if is_among("eval pushd popd", name) { &Folders::Anywhere } else { at })
    }

    fn change_folder(&mut self, arguments: &[ShellWord], at: &Folders) -> Flow {
        let home = ShellWord { starts_at_home: true, ..ShellWord::literal("~") };
        let target = match arguments {
            [] => Some(&home),
            [only] => Some(only),
            [dashes, only] if dashes.text == "--" => Some(only),
            _ => None,
        };
        let is_searched_for = |name: &str| {
            std::env::var_os("CDPATH").is_some() && !name.starts_with(['/', '~']) && !name.starts_with("./")
        };
        let targets = target.and_then(|word| {
            let name = word.known().filter(|name| !name.starts_with('-') && !is_searched_for(name))?;
            self.locate(name, word.starts_at_home, at)
        });
        // Bash applies `..` as text, and falls back on the real parent.
        let reached = |path: &std::path::PathBuf| {
            Folders::Among(vec![lexical(path)]).or(&Folders::Among(vec![self.surroundings.physical(path)]))
        };
        let succeeded = targets
            .and_then(|paths| paths.iter().map(reached).reduce(|all, one| all.or(&one)))
            .unwrap_or(Folders::Anywhere);
        Flow { succeeded: if self.cd_may_not_count { succeeded.or(at) } else { succeeded }, failed: at.clone() }
    }
}

/// Whether a `printf` format has `%n`, which assigns to a variable.
fn stores_a_count(format: &str) -> bool {
    format
        .split('%')
        .skip(1)
        .any(|rest| rest.trim_start_matches(|c: char| !c.is_alphabetic() || "hjlLtz".contains(c)).starts_with('n'))
}

/// Ordinary files can make a folder a repository of its own, whose configuration has git run any program.
fn may_be_in_bare_repository(at: &Folders, root: &str, files: &dyn Files) -> bool {
    let Folders::Among(folders) = at else { return true };
    let mut below_root =
        folders.iter().flat_map(|folder| folder.ancestors().take_while(|folder| path_text(folder) != root));
    below_root.any(|folder| files.exists(&folder.join("HEAD")).unwrap_or(true))
}
