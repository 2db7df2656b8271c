//! What the shell's own commands change in it.

use countersign_core::files::lexical;
use countersign_core::text::is_among;

use super::variables::{self, Value};
use super::{Analysis, Flow, Folders};
use crate::word::{ShellWord, is_name};

/// Builtins and keywords, of bash and zsh, that run text as code or change what later commands mean.
const CHANGES_THE_SHELL: &str = "eval trap alias unalias hash enable shopt set unset declare typeset local readonly export \
                                 let read readarray mapfile getopts fc bind complete compgen pushd popd jobs wait \
                                 function select if then else elif fi do done while until for case esac in { } ! ]] \
                                 setopt unsetopt emulate autoload zmodload chdir print integer float foreach";

/// Whether a builtin that changes the shell is given only what cannot matter to a later command.
pub fn is_inert(words: &[ShellWord]) -> bool {
    let rest = &words[1..];
    let all = |fits: &dyn Fn(&str) -> bool| !rest.is_empty() && rest.iter().all(|word| word.known().is_some_and(fits));
    match words[0].text.as_str() {
        "set" => all(&|word| {
            word == "pipefail"
                || (word.len() > 1
                    && word.strip_prefix(['-', '+']).is_some_and(|flags| flags.chars().all(|c| "euxo".contains(c))))
        }),
        "wait" => rest.iter().all(|word| !word.text.starts_with('-') && (word.known().is_some() || word.text == "$!")),
        "export" => {
            !rest.is_empty()
                && rest.iter().all(|word| word.assigned_name().is_some() && variables::is_harmless(word, false))
        }
        "read" => {
            all(&|word| word == "-r" || (is_name(word) && word == word.to_lowercase() && !word.ends_with("path")))
        }
        _ => false,
    }
}

impl Analysis<'_> {
    pub(super) fn builtin(&mut self, name: &str, words: &[ShellWord], at: &Folders) -> Flow {
        let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
        let changes_the_shell = match name {
            "cd" => return self.change_folder(&words[1..], at),
            "pushd" if words.len() == 2 => return self.change_folder(&words[1..], at),
            "popd" if words.len() == 1 => return Flow::stays(&Folders::Anywhere),
            _ if is_inert(words) => {
                for word in &words[1..] {
                    match name {
                        "export" => self.assign(word),
                        "read" if word.text != "-r" => self.set(&word.text, Value::Any),
                        _ => {}
                    }
                }
                false
            }
            // These can take a variable's name, and evaluate its subscript.
            "printf" => {
                let rest = &words[1 + usize::from(texts.get(1) == Some(&"--"))..];
                // To zsh, a number's argument is a sum, which may name a variable.
                let is_evaluated = |word: &ShellWord| word.has_any_start || self.variables.contains_key(&word.text);
                rest.first().is_some_and(|format| match format.known() {
                    Some(text) if text.starts_with('-') && rest.len() + 1 == words.len() => true,
                    Some(text) => {
                        converts(text, "n") || (converts(text, "diouxXeEfgG") && rest.iter().any(is_evaluated))
                    }
                    None => true,
                })
            }
            "test" | "[" | "[[" => {
                let operands = &words[1..words.len() - usize::from(name != "test" && words.len() > 1)];
                let is_operator = |word: &ShellWord| word.known().is_some_and(|text| text.starts_with(['-', '=', '!']));
                let has_fixed_operator = match operands {
                    [operator, _] | [_, operator, _] => is_operator(operator) && !is_among("-a -o !", &operator.text),
                    _ => false,
                };
                // Between double brackets, anything but a number is evaluated as a sum.
                let compares = |word: &ShellWord| is_among("-eq -ne -lt -le -gt -ge", &word.text);
                let is_of_numbers = matches!(operands, [one, _, other] if one.is_number() && other.is_number());
                let is_settled = has_fixed_operator && !operands.iter().any(|word| word.may_split);
                !(is_settled || words.iter().all(|word| word.known().is_some()))
                    || texts.contains(&"-v")
                    || (name == "[[" && operands.iter().any(compares) && !is_of_numbers)
            }
            "source" | "." => {
                self.variables.values_mut().for_each(|value| *value = Value::Any);
                false
            }
            _ => is_among(CHANGES_THE_SHELL, name) || name.contains('=') || name.starts_with('%'),
        };
        if !changes_the_shell {
            return Flow::stays(at);
        }
        self.unknown("it runs text as code, or changes what later commands do");
        match name {
            "eval" => {
                self.suspect_printed(at);
                self.nested_script(&texts[1..].join(" "), at);
            }
            _ => drop(self.suspect(&words[1..], at)),
        }
        Flow::stays(if is_among("eval pushd popd chdir", name) { &Folders::Anywhere } else { at })
    }

    fn change_folder(&mut self, arguments: &[ShellWord], at: &Folders) -> Flow {
        let home = ShellWord { starts_at_home: true, ..ShellWord::literal("~") };
        let target = match arguments {
            [] => Some(&home),
            [only] => Some(only),
            [option, only] if is_among("-- -L -P", &option.text) => Some(only),
            _ => None,
        };
        let is_searched_for = |name: &str| {
            std::env::var_os("CDPATH").is_some() && !name.starts_with(['/', '~']) && !name.starts_with("./")
        };
        let target = target.filter(|word| !word.text.starts_with(['-', '+']) && !is_searched_for(&word.text));
        let succeeded = target.map_or(Folders::Anywhere, |word| self.entered(word, at));
        Flow { succeeded: if self.cd_may_not_count { succeeded.or(at) } else { succeeded }, failed: at.clone() }
    }

    /// Bash applies `..` as text, and falls back on the real parent.
    pub(super) fn entered(&self, folder: &ShellWord, at: &Folders) -> Folders {
        let reached = |path: &std::path::PathBuf| {
            Folders::Among(vec![lexical(path)]).or(&Folders::Among(vec![self.surroundings.physical(path)]))
        };
        let paths = self.paths_of(folder, at).filter(|paths| !paths.iter().any(|path| self.is_unsettled(path)));
        paths.and_then(|paths| paths.iter().map(reached).reduce(|all, one| all.or(&one))).unwrap_or(Folders::Anywhere)
    }
}

/// Whether a `printf` format has one of these conversions. `%n` assigns to a variable.
fn converts(format: &str, letters: &str) -> bool {
    let is_modifier = |c: char| !c.is_alphabetic() || "hjlLtz".contains(c);
    format.split('%').skip(1).any(|rest| rest.trim_start_matches(is_modifier).starts_with(|c| letters.contains(c)))
}
