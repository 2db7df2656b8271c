//! The shell that runs a hook's command.

use super::Scope;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shell {
    Posix,
    /// As far as Windows PowerShell 5.1 has it, since that is the one shell which every Windows has.
    PowerShell,
}

impl Shell {
    pub const NATIVE: Shell = if cfg!(windows) { Shell::PowerShell } else { Shell::Posix };

    /// A repository's hook is for sandboxes and teammates too, wherever it was written.
    pub(super) fn of(scope: Scope) -> Self {
        if scope == Scope::Project { Shell::Posix } else { Shell::NATIVE }
    }

    /// `word` has no NUL, as no path has.
    pub fn quoted(self, word: &str) -> String {
        if self == Shell::Posix {
            return shlex::try_quote(word).unwrap_or_default().into_owned();
        }
        if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphabetic() || c == '-') {
            return word.to_owned();
        }
        // Curly quotes end a string as straight ones do.
        let doubled = |c: char| std::iter::repeat_n(c, if "'‘’‚‛".contains(c) { 2 } else { 1 });
        format!("'{}'", word.chars().flat_map(doubled).collect::<String>())
    }

    /// The line that runs a program with its arguments.
    pub fn call<'a>(self, words: impl IntoIterator<Item = &'a str>) -> String {
        let line = words.into_iter().map(|word| self.quoted(word)).collect::<Vec<_>>().join(" ");
        if self == Shell::PowerShell { format!("& {line}") } else { line }
    }

    /// The words of the [`call`](Self::call) that an installed command begins with, in either shell, and what follows.
    pub(super) fn words(command: &str) -> Option<Vec<String>> {
        if command.starts_with("powershell ") {
            return Self::words(shlex::split(command)?.last()?);
        }
        let Some(call) = command.trim_start_matches("try { ").strip_prefix("& ") else { return shlex::split(command) };
        let undoubled =
            "‘’‚‛".chars().fold(call.to_owned(), |call, c| call.replace(&format!("{c}{c}"), &c.to_string()));
        shlex::split(&undoubled.replace("''", r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_comes_back_from_a_command_as_it_went_in() {
        let words = [r"C:\Users\O'Neil & Co\countersign.exe", "hook", "--home", r"D:\$x ’y`"];
        for shell in [Shell::Posix, Shell::PowerShell] {
            assert_eq!(Shell::words(&shell.call(words)).unwrap(), words, "{shell:?}");
        }
        assert_eq!(
            Shell::PowerShell.call(words),
            r"& 'C:\Users\O''Neil & Co\countersign.exe' hook --home 'D:\$x ’’y`'"
        );
    }
}
