//! How a stricter rule on a command binds every spelling of what it names.

use super::{CommandPattern, NamePattern, program_name};
use crate::activity::Activity;
use crate::part::{Command, Standing, Word};
use crate::text::is_among;

/// Ways to start one of a project's tools or scripts, which then does the same.
const RUNNERS: &str = "npx,npx -y,bunx,bun x,pnpx,pnpm exec,pnpm dlx,yarn dlx,npm exec,uvx,uv run,poetry run,pipenv run,\
                       pdm run,python -m,python3 -m,bundle exec,bash,sh,zsh,node,python,python3,ruby,php";

impl CommandPattern {
    pub(super) fn could_be(&self, command: &Command) -> bool {
        self.is_spelt_by(command)
            || self.is_as_typed(command)
            || self.is_launched_as(command)
            || self.without_runner().is_some_and(|tool| tool.is_spelt_by(command) && tool.is_the_same_file(command))
    }

    /// `prisma db push` for `npx prisma db push`. A rule that ends at a tool's name is about that way to start it.
    pub(super) fn without_runner(&self) -> Option<Self> {
        let after = |runner: &str| {
            let start = runner.split(' ').count();
            let (tool, rest) = self.words.get(start..)?.split_first()?;
            let is_plain = !tool.starts_with('-') && !tool.contains('*') && (!rest.is_empty() || tool.contains('.'));
            (is_plain && runner.split(' ').eq(&self.words[..start])).then(|| self.starting_at(start))
        };
        RUNNERS.split(',').find_map(after)
    }

    /// A program is the same in any folder, and a script is not.
    fn is_the_same_file(&self, command: &Command) -> bool {
        !self.words[0].contains('.') || command.words[0].known().map(bare) == Some(bare(&self.words[0]))
    }

    fn starting_at(&self, start: usize) -> Self {
        Self { words: self.words[start..].to_vec(), ..self.clone() }
    }

    /// As `sudo rm -rf` is by `sudo -u me rm -fr`: its first words are among the launchers', and the rest are the command.
    fn is_launched_as(&self, command: &Command) -> bool {
        let launchers = || command.launched_by.iter().filter_map(Word::known);
        let is_given = |(at, word): &(usize, &String)| match at {
            0 => launchers().any(|given| program_name(given) == program_name(word)),
            _ => self.is_gap(word) || *word == "--" || launchers().any(|given| self.is(word, given)),
        };
        let given = self.words.iter().enumerate().take_while(is_given).count();
        // `pnpm rm` names a subcommand, and not what `pnpm exec` starts.
        let is_subcommand = matches!(&self.words[..], [program, verb, ..]
            if is_among("git npm pnpm yarn poetry", program) && is_among("rm mv ls env link unlink test install patch diff grep", verb));
        let fewest = 1 + usize::from(is_subcommand);
        (fewest..self.words.len().min(given + 1)).any(|start| self.starting_at(start).is_spelt_by(command))
    }

    /// Whether the command begins with its very words. After a subcommand that it spells, its wildcards look into messages too.
    fn is_as_typed(&self, command: &Command) -> bool {
        let is_only_words =
            !self.exact && self.assignments.is_empty() && self.activity.is_none() && self.place.is_none();
        let mut verb = self.words.iter().take(command.form.subcommands.len() + 1);
        if !is_only_words || verb.any(|word| self.wildcards && word.contains('*')) || !self.is_program(command) {
            return false;
        }
        let (typed, looks_into_messages) = (&command.words[1..], !command.form.subcommands.is_empty());
        let is = |word: &str, given: &str| {
            let is_option = word.trim_start_matches('*').starts_with('-');
            word == given || (looks_into_messages && !is_option && self.is(word, given))
        };
        let is_at = |run: &[String], at: usize| {
            let given = |at: usize| typed.get(at).and_then(Word::known);
            run.iter().zip(at..).all(|(word, at)| given(at).is_some_and(|given| is(word, given)))
        };
        let after = |from: usize, run: &[String]| Some((from..=typed.len()).find(|at| is_at(run, *at))? + run.len());
        let mut runs = self.words[1..].split(|word| looks_into_messages && self.is_gap(word));
        let first = runs.next().unwrap_or_default();
        is_at(first, 0) && runs.try_fold(first.len(), after).is_some()
    }

    /// The same program from any folder, with the rule's arguments anywhere among its own.
    fn is_spelt_by(&self, command: &Command) -> bool {
        let Some(wanted) = self.arguments_for(command) else { return false };
        let (form, typed) = (&command.form, Vec::from_iter(command.words[1..].iter().filter_map(Word::known)));
        // Of a word that is not understood, nothing says that it is only a message.
        let unsure = if form.is_understood { &[][..] } else { &typed[..] };
        let values =
            || form.subcommands.iter().flatten().chain(&form.values).map(String::as_str).chain(unsure.iter().copied());
        // Before a package's version there is no user's name.
        let is_host = |wanted: &str, given: &str| {
            !form.does(Activity::Installs) && given.rsplit_once('@').is_some_and(|(_, host)| host == wanted)
        };
        let has_value = |wanted: &str| {
            let mut values = values().chain(command.assignments.iter().filter_map(Word::known));
            values.any(|given| self.is_value(wanted, given) || is_host(wanted, given))
        };
        let has_dashes = wanted.iter().any(|word| word == "--");
        let has_option = |wanted: &str| {
            form.options.iter().any(|given| self.is(wanted, given) || is_cut_short(given, wanted))
                || unsure.iter().any(|given| self.is(wanted, given) || may_give(given, wanted))
        };
        let has = |word: &String| match word.strip_prefix('-').filter(|rest| !matches!(*rest, "" | "-")) {
            // An exact rule names every word, a message too.
            _ if self.exact && typed.contains(&word.as_str()) => true,
            // `git checkout --` is about files, which `git checkout .` also names and a branch does not.
            None if word == "--" && wanted.last() == Some(word) => {
                typed.contains(&"--") || form.does(Activity::Dangerous)
            }
            None if self.wildcards && word.starts_with("*-") && has_option(word) => true,
            None => self.is_gap(word) || word == "--" || has_value(word),
            Some(_) if has_option(word) || (has_dashes && has_value(word)) => true,
            Some(rest) => match word.split_once('=') {
                Some((option, value)) => has_option(option) && has_value(value),
                None if rest.starts_with('-') => false,
                None => {
                    let letters = rest.trim_end_matches('*');
                    let (option, attached) = word.split_at_checked(2).unwrap_or((word, ""));
                    letters.chars().all(|letter| has_option(&format!("-{letter}")))
                        || (has_option(option) && has_value(attached))
                }
            },
        };
        let is_set =
            |wanted: &String| wanted.contains('=') && form.variables.iter().any(|given| self.is(wanted, given));
        let is_assigned =
            |wanted: &String| is_set(wanted) || command.assignments.iter().any(|given| given.known() == Some(wanted));
        self.assignments.iter().all(is_assigned)
            && wanted.iter().all(|word| has(word) || is_set(word))
            && self.activity.is_none_or(|activity| form.does(activity))
            && (self.place.is_none() || self.place == form.place)
            && !(self.exact && has_more(&typed, wanted))
    }

    /// Whether arguments that are only known at run time could make `command` one that this pattern names.
    pub(crate) fn might_become(&self, command: &Command) -> bool {
        !command.form.is_understood
            && command.words.iter().any(|word| word.known().is_none())
            && (self.arguments_for(command).is_some()
                || self.without_runner().is_some_and(|tool| tool.arguments_for(command).is_some()))
    }

    /// The rule's arguments, unless `command` has another program or subcommand.
    fn arguments_for(&self, command: &Command) -> Option<&[String]> {
        // After a wildcard or an option, a word need not be a subcommand.
        let leading = self.words.iter().take_while(|word| !word.starts_with('-') && *word != "*").skip(1);
        let mut subcommands = leading.zip(&command.form.subcommands);
        (self.is_program(command) && subcommands.all(|(wanted, names)| names.iter().any(|name| self.is(wanted, name))))
            .then(|| &self.words[1..])
    }

    fn is_program(&self, command: &Command) -> bool {
        let Some((program, called)) = self.words.first().zip(command.words.first().and_then(Word::known)) else {
            return false;
        };
        let name = program_name(program);
        // Without its folder, `scripts/*` would be every program.
        if self.wildcards && program.contains('/') && name.starts_with('*') {
            let spellings = [called.to_owned(), bare(called).to_owned(), format!("./{}", bare(called))];
            let count = if called.contains('/') && !called.starts_with('/') { spellings.len() } else { 1 };
            // `./*` is about that way to start a program, and not about every script that an interpreter is given.
            let counts = bare(program) != "*" || command.standing != Standing::Suspected;
            return counts && spellings[..count].iter().any(|given| self.is(program, given));
        }
        let mut names = [called].into_iter().chain(command.form.verb.first().map(String::as_str));
        names.any(|given| self.is(&name, &program_name(given)))
    }

    /// With or without a `./` or a zero before a number, and a whole word in any case.
    fn is_value(&self, wanted: &str, given: &str) -> bool {
        self.is(wanted, given)
            || self.is(bare(wanted), bare(given))
            || wanted.eq_ignore_ascii_case(given)
            || wanted.parse::<u32>().is_ok_and(|number| given.parse() == Ok(number))
    }

    /// A lone `*` stands for any number of words.
    fn is_gap(&self, word: &str) -> bool {
        self.wildcards && word == "*"
    }

    fn is(&self, wanted: &str, given: &str) -> bool {
        if self.wildcards { NamePattern(wanted.to_owned()).matches(given) } else { wanted == given }
    }
}

fn bare(operand: &str) -> &str {
    match operand.trim_start_matches("./").trim_end_matches('/') {
        "" if operand.starts_with('/') => "/",
        "" if !operand.is_empty() => ".",
        bare => bare,
    }
}

/// Many programs take the start of a long option for the whole.
fn is_cut_short(given: &str, option: &str) -> bool {
    given.strip_suffix('…').is_some_and(|start| start.len() > 3 && start.starts_with("--") && option.starts_with(start))
}

/// Whether a word of an unknown program gives `option`: with `=value`, cut short, or in a cluster such as `-fr`.
fn may_give(word: &str, option: &str) -> bool {
    let name = word.split('=').next().unwrap_or(word);
    match (name.strip_prefix('-'), option.strip_prefix('-')) {
        (Some(given), Some(wanted)) if wanted.starts_with('-') => given.len() > 2 && wanted.starts_with(given),
        (Some(cluster), Some(letter)) if letter.len() == 1 => !cluster.starts_with('-') && cluster.contains(letter),
        _ => name == option,
    }
}

/// Whether the call has arguments that an exact rule lacks, options before the subcommand aside.
fn has_more(given: &[&str], wanted: &[String]) -> bool {
    let mut from_first = given.iter().skip_while(|word| wanted.first().is_some_and(|first| first != *word));
    from_first.nth(wanted.len()).is_some()
}
