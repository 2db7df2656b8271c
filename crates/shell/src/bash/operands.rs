//! The files that a command's arguments may name.

use std::path::{Path, PathBuf};

use countersign_core::defaults;
use countersign_core::files::{is_remote, native};
use countersign_core::part::Part;
use countersign_core::spelling::Spelling;

use super::words::ShellWord;
use super::{Analysis, Folders};

/// No system takes a longer path.
const MAX_PATH_BYTES: usize = 4096;

/// What is known about the files that an argument names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Named {
    /// All are in the project, and none is secret.
    Harmless,
    Known,
    Unknown,
}

impl Analysis<'_> {
    /// Each place that `name` may be. `None` if that depends on an unknown folder.
    pub(super) fn locate(&self, name: &str, starts_at_home: bool, at: &Folders) -> Option<Vec<PathBuf>> {
        match at {
            _ if starts_at_home => {
                Some(vec![native(&format!("{}{}", self.surroundings.origin.user_home.as_ref()?, &name[1..])).into()])
            }
            _ if name.starts_with('/') => Some(vec![Spelling::NATIVE.in_bash(name)?.into()]),
            _ if is_remote(name.as_ref()) => None,
            Folders::Among(folders) => Some(folders.iter().map(|folder| folder.join(name)).collect()),
            Folders::Anywhere => None,
        }
    }

    /// The files that a glob matches now. `None` if that cannot be told.
    pub(super) fn expand(&mut self, word: &ShellWord, at: &Folders) -> Option<Vec<PathBuf>> {
        if word.is_run_time || word.pattern.contains("[[") || word.pattern.contains("[:") {
            return None;
        }
        // A pattern that names a drive would be followed from the wrong folder.
        if cfg!(windows) && word.text.contains([':', '\\']) {
            return None;
        }
        let start = if word.starts_at_home {
            "~"
        } else if word.text.starts_with('/') {
            "/"
        } else {
            ""
        };
        let mut found = self.locate(start, word.starts_at_home, at)?;
        for step in word.pattern[start.len()..].split('/').filter(|step| !step.is_empty()) {
            if !step.contains(['*', '?', '[', '\\']) {
                found.iter_mut().for_each(|path| path.push(step));
                continue;
            }
            let pattern = format!("/{}", step.replace("**", "*"));
            for folder in std::mem::take(&mut found) {
                for name in self.surroundings.files.names_in(&folder).ok()?.chain(["..".into()]) {
                    self.glob_budget = self.glob_budget.checked_sub(1)?;
                    let text = name.to_string_lossy();
                    if (step.starts_with('.') || !text.starts_with('.'))
                        && fast_glob::glob_match(&pattern, format!("/{text}"))
                    {
                        found.push(folder.join(name));
                    }
                }
            }
        }
        Some(found)
    }

    pub(super) fn operand(&mut self, word: &ShellWord, may_write: bool, at: &Folders) -> Named {
        // A process substitution names only a pipe.
        if word.source == word.text
            && word.source.starts_with("<(")
            && word.source.ends_with(')')
            && word.source.matches(')').count() == 1
        {
            return Named::Harmless;
        }
        if word.is_run_time {
            return Named::Unknown;
        }
        let mut named = Named::Harmless;
        if word.has_glob {
            let Some(paths) = self.expand(word, at) else { return Named::Unknown };
            for path in paths {
                // The program would take such a file's name for an option.
                let is_option = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"-"));
                named = named.max(self.mention(&path, may_write)).max(if is_option {
                    Named::Known
                } else {
                    Named::Harmless
                });
            }
        }
        for (index, name) in spellings(&word.text).into_iter().enumerate() {
            let starts_at_home = if index == 0 { word.starts_at_home } else { name.starts_with("~/") };
            let Some(paths) = self.locate(name, starts_at_home, at) else { return Named::Unknown };
            for path in paths {
                named = named.max(self.mention(&path, may_write));
            }
        }
        named
    }

    fn mention(&mut self, path: &Path, may_write: bool) -> Named {
        let mut named = Named::Harmless;
        let kind = if may_write { Part::Touches } else { Part::Looks };
        for part in self.surroundings.file_parts(path, kind) {
            match &part {
                Part::Looks(file) | Part::Touches(file) if defaults::may_read(file, self.surroundings.origin) => {}
                Part::Looks(file) if file.real == "/dev/null" => {}
                Part::Unknown(_) => {
                    named = Named::Unknown;
                    continue;
                }
                _ => named = named.max(Named::Known),
            }
            self.add(part);
        }
        named
    }
}

/// The argument, and the parts of it that programs take for a file: `--key=FILE`, `-fFILE`, `@FILE`, `host:FILE`.
fn spellings(argument: &str) -> Vec<&str> {
    if argument.len() > MAX_PATH_BYTES || argument.contains('\n') {
        return Vec::new();
    }
    let mut names = vec![if argument.starts_with('-') && !argument.contains('/') { "" } else { argument }];
    if let Some(cluster) = argument.strip_prefix('-').filter(|cluster| !cluster.starts_with('-')) {
        names.extend(cluster.get(1..).filter(|rest| rest.len() > 3));
        names.push(cluster.trim_start_matches(|c: char| c.is_ascii_alphanumeric()));
    }
    if let Some(path) = argument.strip_prefix("file://") {
        names.push(path);
    } else if !argument.contains("://") {
        let after = ['=', '@', ':', '<'].into_iter().filter_map(|mark| Some(argument.split_once(mark)?.1));
        names.extend(after.map(|name| name.split(';').next().unwrap_or(name)));
    }
    let first = names.remove(0);
    names.retain(|name| !name.is_empty());
    if first.is_empty() { names } else { [vec![first], names].concat() }
}
