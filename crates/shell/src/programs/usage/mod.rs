//! Reads a command's words by its program's description.

mod options;
mod summing_up;

use std::ops::Range;

use countersign_core::activity::Activity;
use countersign_core::form::Form;
use countersign_core::text::is_among;

use super::{Described, Program, Role, Section, activity_in};
use crate::word::ShellWord;

/// No description tells the role of a later operand from what came before it.
const TELLING_OPERANDS: usize = 8;

type Argument = (Role, ShellWord);

/// More options than this are not tried with a value. Each try finds the later ones again.
const MOST_DOUBTS: usize = 4;

/// How one command uses its program.
#[derive(Default)]
pub struct Usage {
    pub form: Form,
    /// Its operands and its options' values.
    pub arguments: Vec<Argument>,
    pub launches: Vec<Launch>,
    /// Where the operands begin among the arguments, and where those after `--` do.
    first_operand: usize,
    after_dashes: Option<usize>,
    /// The values of each option that is described, with its spellings.
    given: Vec<(Vec<String>, Vec<ShellWord>)>,
    /// Production, or a place like it, that an option or a variable points it at.
    pub environment: Option<String>,
    /// It was given an option that its `open` form does not list.
    pub has_unlisted: bool,
    /// Where such an option stands before a subcommand, and could take the next word as its value.
    may_take_values: Vec<usize>,
    /// The roles that its operands could have had.
    roles: &'static str,
    /// Each trait, with the words that bring it.
    traits: Vec<(&'static str, Vec<String>)>,
    /// Its program's `same` lines.
    same: Vec<(&'static str, &'static str)>,
    /// That of its verb.
    base: Option<Activity>,
}

/// Words of a command that are another command.
pub enum Launch {
    Command(usize),
    Action(Range<usize>),
    Carried(usize),
}

/// What the reader has to ask of the disk.
pub struct World<'a> {
    pub is_file: &'a dyn Fn(&ShellWord) -> bool,
    /// What a task's name is, if it is a `command` or a `source` and no task. The flag is the `tools` trait.
    pub task_role: &'a dyn Fn(&str, bool) -> Role,
}

pub(super) struct Given {
    pub spellings: Vec<String>,
    pub values: Vec<ShellWord>,
    /// The option's word, then those of its values.
    pub typed: Vec<String>,
    /// It comes before the subcommand.
    pub is_leading: bool,
    traits: &'static str,
}

pub(super) struct Reader<'a> {
    program: &'a Program,
    pub words: &'a [ShellWord],
    pub world: World<'a>,
    next: usize,
    /// The program's section, then that of each form on the way to the longest.
    pub chain: Vec<&'a Section>,
    /// The forms that further words could still complete.
    longer: Vec<&'a Section>,
    pub given: Vec<Given>,
    pub operands: Vec<usize>,
    /// How many operands came before `--`.
    pub dashes_at: Option<usize>,
    /// Options and operands that the description does not have.
    strays: Vec<String>,
    /// Words that could turn out to be any option.
    wild: Vec<String>,
    usage: Usage,
}

impl Program {
    /// `words` begins with the program.
    pub fn usage(
        &self,
        words: &[ShellWord],
        is_file: &dyn Fn(&ShellWord) -> bool,
        task_role: &dyn Fn(&str, bool) -> Role,
    ) -> Usage {
        let mut usage = Usage::of(&self.name);
        if let [_, only] = words
            && let Some(activity) = only.known().and_then(|word| self.asked_about_itself(word))
        {
            usage.form.options.push(only.text.clone());
            usage.form.verb.push(only.text.clone());
            usage.form.verb_end = 2;
            usage.settle(activity);
            return usage;
        }
        let same = self.sections[0].lines().iter().filter(|line| line.keyword == "same");
        usage.same = same.map(|line| (line.subject, line.traits)).collect();
        let (given, operands, dashes_at, strays, wild) = Default::default();
        let (chain, longer) = (vec![&self.sections[0]], self.sections[1..].iter().collect());
        let world = World { is_file, task_role };
        let mut reader = Reader {
            program: self,
            words,
            world,
            next: 1,
            chain,
            longer,
            given,
            operands,
            dashes_at,
            strays,
            wild,
            usage,
        };
        while let Some(word) = words.get(reader.next) {
            reader.next += 1;
            reader.word(word);
        }
        reader.finish()
    }

    /// For a program's only argument. A tool may load the project's code in order to list its commands.
    fn asked_about_itself(&self, word: &str) -> Option<Activity> {
        let described = self.sections[0].options(true).find(|option| option.is_spelt(word));
        if let Some(option) = described.filter(|option| is_among(option.traits, "alone")) {
            return activity_in(option.traits);
        }
        let is_form = !word.starts_with('-') && self.sections.iter().any(|form| form.names_for(0, word).is_some());
        let help = if self.is_a_tool() { Activity::Everyday } else { Activity::Looks };
        match word {
            _ if is_form || described.is_some_and(|option| !option.values.is_empty() || option.worst().is_some()) => {
                None
            }
            "--version" => Some(Activity::Looks),
            "-V" if described.is_none() && self.is_a_tool() => Some(Activity::Looks),
            "-v" if is_among(self.sections[0].traits(), "helps") => Some(Activity::Looks),
            "--help" => Some(help),
            "version" | "help"
                if self.has_subcommands() && self.sections[0].lines().iter().all(|line| line.keyword != "operands") =>
            {
                Some(help)
            }
            _ => None,
        }
    }
}

impl Usage {
    pub fn of(program: &str) -> Self {
        let form = Form { verb: vec![program.to_owned()], verb_end: 1, is_understood: true, ..Form::default() };
        Self { form, ..Self::default() }
    }

    /// Sets what its verb does.
    pub fn settle(&mut self, activity: Activity) {
        self.base = Some(activity);
        self.form.activities.push(activity);
        if activity == Activity::Dangerous {
            self.form.beyond.extend(self.form.verb.last().cloned());
        }
    }

    /// It also does `activity`, because of `words`.
    pub fn raise(&mut self, activity: Activity, words: &[String]) {
        if Some(activity) != self.base && (Some(activity) > self.base || activity >= Activity::Unknown) {
            self.form.beyond.extend_from_slice(words);
        }
        // No word makes it dangerous, so a rule has to name its verb.
        if activity == Activity::Dangerous && words.is_empty() {
            self.form.beyond.extend(self.form.verb.last().cloned());
        }
        if !self.form.activities.contains(&activity) {
            self.form.activities.push(activity);
        }
    }

    /// It takes what to run from its standard input.
    pub fn run_input(&mut self) {
        self.form.runs_input = true;
        self.raise(Activity::InlineCode, &[]);
    }

    /// The words that bring a trait, if it has it.
    pub fn words_for(&self, name: &str) -> Option<&[String]> {
        self.traits.iter().find(|(traits, _)| is_among(traits, name)).map(|(_, words)| &words[..])
    }

    /// The other commands that do the same, for stricter rules to bind. `words` are the ones that were read.
    pub fn respellings(&self, words: &[ShellWord]) -> Vec<Vec<ShellWord>> {
        let verb: Vec<_> = self.form.verb.iter().map(|word| word.rsplit('/').next().unwrap_or(word)).collect();
        let respell = |(start, other): &(&str, &str)| {
            let rest = verb.strip_prefix(&start.split(' ').collect::<Vec<_>>()[..])?;
            let leading = other
                .split(' ')
                .chain(self.form.verb[verb.len() - rest.len()..].iter().map(String::as_str))
                .map(ShellWord::literal);
            Some(leading.chain(words.get(self.form.verb_end.max(1)..)?.iter().cloned()).collect())
        };
        let mut all: Vec<_> = self.same.iter().filter_map(respell).collect();
        let meant =
            self.traits.iter().flat_map(|(traits, _)| traits.split(' ').filter_map(|one| one.strip_prefix("means=")));
        for subcommand in meant.filter(|meant| !meant.starts_with('-')) {
            all.push([&words[..1], &[ShellWord::literal(subcommand)], &words[1..]].concat());
        }
        if self.has("many-tasks") {
            let programs = self.same.iter().filter(|(start, _)| *start == verb[0]).map(|(_, other)| *other);
            for program in programs.chain([verb[0]]) {
                let tasks = self.form.verb[1..].iter().chain(self.operands().0.iter().map(|(_, task)| &task.text));
                // A task's own arguments are in brackets.
                let names = tasks.filter_map(|task| task.split('[').next());
                all.extend(names.map(|name| Vec::from([program, name].map(ShellWord::literal))));
            }
        }
        all
    }

    /// `words` again for each option that may take the next one, with the two joined.
    pub fn with_values_attached(&self, words: &[ShellWord]) -> Vec<Vec<ShellWord>> {
        let attach = |at: &usize| {
            let joined = ShellWord::literal(&format!("{}={}", words[*at].text, words[at + 1].text));
            [&words[..*at], &[joined], &words[at + 2..]].concat()
        };
        self.may_take_values.iter().take(MOST_DOUBTS).map(attach).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.words_for(name).is_some()
    }

    /// Those before `--`, and those after it if it is given.
    pub fn operands(&self) -> (&[Argument], Option<&[Argument]>) {
        let before = &self.arguments[self.first_operand..self.after_dashes.unwrap_or(self.arguments.len())];
        (before, self.after_dashes.map(|at| &self.arguments[at..]))
    }

    pub fn is_given(&self, option: &str) -> bool {
        self.form.options.iter().any(|given| given == option)
    }

    pub fn values_of(&self, option: &str) -> impl Iterator<Item = &ShellWord> {
        let given = self.given.iter().filter(move |(spellings, _)| spellings.iter().any(|one| one == option));
        given.flat_map(|(_, values)| values)
    }

    pub fn could_have(&self, role: Role) -> bool {
        self.roles.split_whitespace().any(|name| Role::named(name) == Some(role))
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &ShellWord> {
        self.arguments.iter().filter(move |(own, _)| *own == role).map(|(_, word)| word)
    }
}

impl<'a> Reader<'a> {
    pub(super) fn form(&self) -> &'a Section {
        self.chain[self.chain.len() - 1]
    }

    pub(super) fn is_open(&self) -> bool {
        is_among(self.form().traits(), "open")
    }

    fn has(&self, name: &str) -> bool {
        self.chain.iter().any(|section| is_among(section.traits(), name))
    }

    fn options(&self) -> impl Iterator<Item = Described> {
        let is_leading = self.usage.form.subcommands.is_empty();
        self.chain.iter().rev().flat_map(move |section| section.options(is_leading))
    }

    fn described(&self, name: &str) -> Option<Described> {
        let find = |name: &str| self.options().find(|option| option.is_spelt(name));
        let is_number = name.strip_prefix('-').is_some_and(|rest| rest.parse::<u64>().is_ok());
        let bare = name.trim_start_matches('-');
        find(name).or_else(|| match () {
            () if is_number => find("-#"),
            () if self.has("single-dash") => find(&format!("-{bare}")).or_else(|| find(&format!("--{bare}"))),
            () => None,
        })
    }

    /// Whether later words may have other roles than they seem to. One word less can make `grep -r` or `find` do far more.
    fn may_shift(&self, word: &ShellWord) -> bool {
        word.may_split || (word.may_vanish && !self.program.is_a_tool())
    }

    fn word(&mut self, word: &ShellWord) {
        let takes_options =
            self.dashes_at.is_none() && (self.operands.is_empty() || !is_among(self.form().traits(), "in-order"));
        if self.may_shift(word) || (word.has_any_start && takes_options) {
            self.wild.push(word.source.clone());
        }
        // MSBuild's other ways to write `-p:`.
        let spellings = ["/p:", "/property:", "-property:", "--property:"];
        let property = spellings.iter().find_map(|start| word.text.strip_prefix(start));
        if let Some(property) = property.filter(|_| takes_options && self.program.name == "dotnet") {
            return self.option(&ShellWord { text: format!("-p:{property}"), ..word.clone() });
        }
        // And its way to give any other value.
        if let Some((option, value)) = word.text.split_once(':')
            && takes_options
            && self.program.name == "dotnet"
            && option.starts_with("--")
            && self.described(option).is_some_and(|option| !option.values.is_empty())
        {
            return self.option(&ShellWord { text: format!("{option}={value}"), ..word.clone() });
        }
        match word.text.as_str() {
            "--" if takes_options => self.dashes_at = Some(self.operands.len()),
            text if takes_options && text.len() > 1 && text.starts_with('-') => self.option(word),
            text if takes_options && text.starts_with('+') && self.described(text).is_some() => self.option(word),
            text if self.next == 2 && self.has("bundled") && text.chars().all(|c| c.is_ascii_alphabetic()) => {
                self.bundle(word)
            }
            // Rust's way to choose a toolchain.
            text if self.next == 2
                && text.starts_with('+')
                && self.program.has_subcommands()
                && !text.contains('/') => {}
            // BSD's `sed -i ''`.
            "" if self.words[self.next - 2].text == "-i" && self.program.name.ends_with("sed") => {}
            _ if self.operands.is_empty() && self.dashes_at.is_none() && self.subcommand(word) => {}
            _ => self.operand(word),
        }
    }

    fn subcommand(&mut self, word: &ShellWord) -> bool {
        let depth = self.usage.form.subcommands.len();
        let has_longer = !self.longer.is_empty();
        self.longer.retain(|form| word.known().is_some_and(|text| form.names_for(depth, text).is_some()));
        let complete = self.longer.iter().copied().find(|form| form.words().len() == depth + 1);
        let names = match complete.or(self.longer.first().copied()) {
            Some(form) => form.names_for(depth, &word.text).unwrap_or_default(),
            // A subcommand that is not described, such as an alias or a plug-in.
            None if has_longer && word.known().is_some() && self.takes_no_operands() => {
                self.strays.push(word.text.clone());
                vec![word.text.clone()]
            }
            None => return false,
        };
        self.chain.extend(complete);
        self.longer.retain(|form| form.words().len() > depth + 1);
        let form = &mut self.usage.form;
        form.verb.extend(names.first().cloned());
        form.subcommands.push(names);
        form.verb_end = self.next;
        true
    }

    fn takes_no_operands(&self) -> bool {
        let is_unknown = activity_in(self.form().traits()) == Some(Activity::Unknown);
        let has_roles = self.form().lines().iter().any(|line| line.keyword == "operands");
        self.roles_line().is_empty() || (is_unknown && !has_roles)
    }

    fn operand(&mut self, word: &ShellWord) {
        let at = self.next - 1;
        self.operands.push(at);
        if self.operands.len() > TELLING_OPERANDS {
            return;
        }
        let role = match (self.roles().pop().flatten(), word.known()) {
            (Some(Role::Task), Some(name)) => (self.world.task_role)(name, self.has("tools")),
            (Some(role), _) => role,
            (None, _) => return,
        };
        if matches!(role, Role::Command | Role::Carried | Role::Source) {
            self.operands.pop();
            self.hand_over(role, at);
        } else if role == Role::Task && self.operands.len() == 1 {
            self.extend_verb(at);
        }
    }

    fn extend_verb(&mut self, at: usize) {
        let form = &mut self.usage.form;
        form.verb.push(self.words[at].text.clone());
        form.verb_end = at + 1;
    }

    /// The words from `at` on are another program's.
    fn hand_over(&mut self, role: Role, at: usize) {
        let rest = &self.words[at..];
        self.next = self.words.len();
        match role {
            Role::Command => self.usage.launches.push(Launch::Command(at)),
            Role::Carried => self.usage.launches.push(Launch::Carried(at)),
            _ => {
                self.extend_verb(at);
                self.usage.arguments.push((Role::Source, rest[0].clone()));
                self.usage.arguments.extend(rest[1..].iter().map(|word| (Role::Path, word.clone())));
            }
        }
        // The other program's options are not described here, but a stricter rule may name them.
        self.usage.form.is_understood &= role == Role::Command && self.usage.form.subcommands.is_empty();
    }

    /// It has no subcommand, operand, script or command.
    pub(super) fn is_bare(&self) -> bool {
        self.operands.is_empty() && self.usage.form.verb.len() == 1 && self.usage.launches.is_empty()
    }
}
