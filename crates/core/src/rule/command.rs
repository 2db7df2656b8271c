//! Patterns for shell commands.

use serde::{Deserialize, Serialize};

use super::Reading;
use crate::id::{Digest, Nonce};
use crate::part::{Command, Word};

/// One command line, compared as text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExactLine {
    /// The line. Where there is a `digest`, this is only for reading: its secrets and its middle may be left out.
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<(Nonce, Digest)>,
}

impl ExactLine {
    pub fn plain(line: &str) -> Self {
        Self { text: line.trim_matches([' ', '\t', '\n']).to_owned(), digest: None }
    }

    /// Matches `line` without keeping it. `shown` is what a person reads instead.
    pub fn hidden(line: &str, shown: &str, salt: Nonce) -> Self {
        Self { digest: Some((salt, Self::salted(salt, line))), ..Self::plain(shown) }
    }

    fn salted(salt: Nonce, line: &str) -> Digest {
        Digest::of_json(&(salt, line.trim_matches([' ', '\t', '\n'])))
    }

    pub(crate) fn matches(&self, line: &str) -> bool {
        match self.digest {
            Some((salt, digest)) => digest == Self::salted(salt, line),
            None => self.text == line.trim_matches([' ', '\t', '\n']),
        }
    }
}

/// A program and its first arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandPattern {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assignments: Vec<String>,
    pub words: Vec<String>,
    /// No further arguments may follow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
}

impl CommandPattern {
    /// `None` unless `text` is the plain words of one command.
    pub fn parse(text: &str, exact: bool) -> Option<Self> {
        let (mut quote, mut is_escaped) = (None, false);
        let is_syntax = |c: char| {
            match (quote, c) {
                _ if is_escaped => is_escaped = false,
                (None | Some('"'), '\\') => is_escaped = true,
                (None, '"' | '\'') => quote = Some(c),
                (Some(open), _) if c == open => quote = None,
                (Some('"'), _) => return "$`".contains(c),
                (None, _) => return "|&;<>()$`*?[]{}#\n".contains(c),
                _ => {}
            }
            false
        };
        let mut words = shlex::split(text.trim()).filter(|_| !text.trim().chars().any(is_syntax))?;
        let is_assignment = |word: &&String| {
            word.split_once('=').is_some_and(|(name, _)| {
                !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            })
        };
        let assignments = words.drain(..words.iter().take_while(is_assignment).count()).collect();
        (!words.is_empty()).then_some(Self { assignments, words, exact })
    }

    pub(super) fn matches(&self, command: &Command, reading: Reading) -> bool {
        match reading {
            Reading::Narrow => {
                let names = |(words, fewest): &(Vec<&Word>, usize)| {
                    self.words.len() >= *fewest && starts_with(words, &self.words, self.exact)
                };
                starts_with(&Vec::from_iter(&command.assignments), &self.assignments, true)
                    && command.spellings().iter().any(names)
            }
            Reading::Broad => self.could_be(command),
        }
    }

    /// The same program from any folder, with the rule's arguments anywhere among its own.
    fn could_be(&self, command: &Command) -> bool {
        let (Some((program, wanted)), Some((Word::Known(called), given))) =
            (self.words.split_first(), command.words.split_first())
        else {
            return false;
        };
        let given = || given.iter().filter_map(Word::known);
        let is_operand = |word: &&str| !word.starts_with('-');
        let mut operands = given().filter(is_operand);
        let has = |word: &String| match word.strip_prefix('-') {
            Some(_) => has_option(given(), word),
            None => operands.any(|operand| same_operand(operand, word)),
        };
        let subcommand =
            wanted.first().filter(|word| !word.starts_with('-') && has_subcommands(&program_name(program)));
        program_name(program) == program_name(called)
            && subcommand.is_none_or(|subcommand| leads_with(given(), subcommand))
            && self
                .assignments
                .iter()
                .all(|wanted| command.assignments.iter().any(|given| given.known() == Some(wanted)))
            && wanted.iter().all(has)
            && !(self.exact && has_more(given(), wanted))
    }

    /// Whether arguments that are only known at run time could make `command` one that this pattern names.
    pub(crate) fn might_become(&self, command: &Command) -> bool {
        let (Some((program, wanted)), Some((Word::Known(called), given))) =
            (self.words.split_first(), command.words.split_first())
        else {
            return false;
        };
        let subcommand = given.first().and_then(Word::known).filter(|word| !word.starts_with(['-', '+']));
        let differs =
            subcommand.zip(wanted.first()).is_some_and(|(given, wanted)| given != wanted && !wanted.starts_with('-'));
        let name = program_name(program);
        name == program_name(called)
            && given.iter().any(|word| word.known().is_none())
            && !(differs && has_subcommands(&name))
    }
}

/// Whether a program's first operand says what it does.
pub fn has_subcommands(program: &str) -> bool {
    const PROGRAMS: &str = "git gh cargo rustup go npm pnpm yarn pip pip3 uv poetry docker podman kubectl helm terraform \
                            aws gcloud az apt apt-get brew systemctl dotnet ruff";
    PROGRAMS.split_whitespace().any(|one| one == program)
}

/// Whether `subcommand` is the first operand. Any word after an option may be that option's value.
fn leads_with<'a>(given: impl Iterator<Item = &'a str>, subcommand: &str) -> bool {
    let mut may_be_value = false;
    for word in given {
        let is_option = word.starts_with(['-', '+']);
        if word == subcommand || !(is_option || may_be_value) {
            return word == subcommand;
        }
        may_be_value =
            word.starts_with('-') && !word.contains('=') && !matches!(word, "--no-pager" | "--quiet" | "--verbose");
    }
    false
}

fn starts_with(given: &[&Word], wanted: &[String], exact: bool) -> bool {
    let fits = if exact { given.len() == wanted.len() } else { given.len() >= wanted.len() };
    fits && given.iter().zip(wanted).all(|(given, wanted)| given.known() == Some(wanted))
}

fn same_operand(left: &str, right: &str) -> bool {
    let bare = |word| str::trim_end_matches(str::trim_start_matches(word, "./"), '/');
    bare(left) == bare(right)
}

/// Whether the call has arguments that an exact rule lacks, options before the subcommand aside.
fn has_more<'a>(given: impl Iterator<Item = &'a str>, wanted: &[String]) -> bool {
    let mut from_first = given.skip_while(|word| wanted.first().is_some_and(|first| first != word));
    from_first.nth(wanted.len()).is_some()
}

/// Whether `option` is given: by itself, with `=value`, cut short, or in a cluster such as `-fr`.
fn has_option<'a>(mut given: impl Iterator<Item = &'a str> + Clone, option: &str) -> bool {
    if option.starts_with("--") {
        let name = |word: &'a str| word.split('=').next().unwrap_or(word);
        return given.any(|word| word == option || (name(word).len() > 3 && option.starts_with(name(word))));
    }
    if option.len() > 5 {
        return given.any(|word| word == option);
    }
    let clusters = given.filter_map(|word| word.strip_prefix('-')).filter(|word| !word.starts_with('-'));
    option[1..].chars().all(|letter| clusters.clone().any(|cluster| cluster.contains(letter)))
}

/// A program without its folder, its case or `.exe`.
pub fn program_name(word: &str) -> String {
    let name = word.rsplit(['/', '\\']).next().unwrap_or(word).to_lowercase();
    name.strip_suffix(".exe").map(str::to_owned).unwrap_or(name)
}
