//! How a stricter rule on a command binds every spelling of what it names.

use super::{CommandPattern, NamePattern, program_name};
use crate::part::{Command, Word};

impl CommandPattern {
    /// The same program from any folder, with the rule's arguments anywhere among its own.
    pub(super) fn could_be(&self, command: &Command) -> bool {
        let Some(wanted) = self.arguments_for(command) else { return false };
        let (form, typed) = (&command.form, Vec::from_iter(command.words[1..].iter().filter_map(Word::known)));
        // Of a word that is not understood, nothing says that it is only a message.
        let unsure = if form.is_understood { &[][..] } else { &typed[..] };
        let values =
            || form.subcommands.iter().flatten().chain(&form.values).map(String::as_str).chain(unsure.iter().copied());
        let has_value = |wanted: &str| values().any(|given| self.is(bare(wanted), bare(given)));
        let has_option = |wanted: &str| {
            form.options.iter().any(|given| self.is(wanted, given) || is_cut_short(given, wanted))
                || unsure.iter().any(|given| self.is(wanted, given) || may_give(given, wanted))
        };
        let has = |word: &String| match word.strip_prefix('-').filter(|rest| !matches!(*rest, "" | "-")) {
            // An exact rule names every word, a message too.
            _ if self.exact && typed.contains(&word.as_str()) => true,
            None => (self.wildcards && word == "*") || word == "--" || has_value(word),
            Some(_) if has_option(word) => true,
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
        let is_assigned = |wanted: &String| command.assignments.iter().any(|given| given.known() == Some(wanted));
        self.assignments.iter().all(is_assigned)
            && wanted.iter().all(has)
            && self.activity.is_none_or(|activity| form.does(activity))
            && (self.place.is_none() || self.place == form.place)
            && !(self.exact && has_more(&typed, wanted))
    }

    /// Whether arguments that are only known at run time could make `command` one that this pattern names.
    pub(crate) fn might_become(&self, command: &Command) -> bool {
        !command.form.is_understood
            && command.words.iter().any(|word| word.known().is_none())
            && self.arguments_for(command).is_some()
    }

    /// The rule's arguments, unless `command` has another program or subcommand.
    fn arguments_for(&self, command: &Command) -> Option<&[String]> {
        let (program, wanted) = self.words.split_first()?;
        let called = program_name(command.words.first()?.known()?);
        let usual_name = command.form.verb.first().map(|name| program_name(name));
        let is_program = |name: &String| self.is(&program_name(program), name);
        // After a wildcard or an option, a word need not be a subcommand.
        let leading = self.words.iter().take_while(|word| !word.starts_with('-') && *word != "*").skip(1);
        let mut subcommands = leading.zip(&command.form.subcommands);
        ([called].iter().chain(&usual_name).any(is_program)
            && subcommands.all(|(wanted, names)| names.iter().any(|name| self.is(wanted, name))))
        .then_some(wanted)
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
