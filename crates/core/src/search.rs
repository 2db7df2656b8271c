//! A search through a folder, and which of its files it could print from.

mod git_view;
mod walk;

use std::path::{Path, PathBuf};

use fast_glob::glob_match;
use serde::{Deserialize, Serialize};

pub(crate) use self::git_view::Unclear;
pub use self::git_view::{GitView, Shown};
pub use self::walk::is_a_dependency;
pub(crate) use self::walk::{MOST_ENTRIES, Unfinished};
use crate::files::{Files, native};
use crate::part::FilePath;

/// A longer file is taken to match.
const LONGEST_FILE: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Search {
    pub folder: FilePath,
    /// A line is printed only if it has one of these, in any case. With none, any line may be.
    pub needles: Vec<String>,
    /// Globs that pick the files. With none, all are read.
    pub include: Vec<String>,
    /// Globs for the names of files that it leaves out.
    pub exclude: Vec<String>,
    pub reads_hidden: bool,
    /// It reads what git ignores.
    pub reads_ignored: bool,
    /// Globs for paths below the folder that it leaves out, even if they are picked. One that ends in `/` is for folders.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skips: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_links: bool,
    /// The project's other worktrees that lie in the folder. Its rules hold for their files too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worktrees: Vec<String>,
    /// Git chooses the files, and the folder is the top of its checkout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<GitView>,
}

impl Search {
    /// Texts of which every match of one of these regular expressions has one. Empty if that cannot be told.
    pub fn needles_of<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let each: Option<Vec<_>> = patterns.into_iter().map(required_texts).collect();
        each.unwrap_or_default().concat()
    }

    /// Heeds globs as ripgrep does: one that begins with `!` leaves out, and the last that matches wins.
    ///
    /// A glob with a `/` starts at the working folder. `from` is the way from there to the searched one, if it is known.
    pub fn narrow_by(&mut self, globs: &[String], from: Option<&str>) {
        self.include.extend(globs.iter().filter(|glob| !glob.starts_with('!')).cloned());
        let skip = |glob: &str| match from {
            _ if !glob.trim_end_matches('/').contains('/') => Some(format!("**/{glob}")),
            _ if glob.starts_with("**/") => Some(glob.to_owned()),
            Some("") => Some(glob.strip_prefix('/').unwrap_or(glob).to_owned()),
            Some(from) => Some(glob.trim_start_matches('/').strip_prefix(from)?.strip_prefix('/')?.to_owned()),
            None => None,
        };
        self.skips.extend(globs.iter().rev().map_while(|glob| glob.strip_prefix('!')).filter_map(skip));
    }

    /// Whether it may read a file of this name, as far as its `include` says.
    pub fn may_include(&self, name: &str) -> bool {
        self.include.is_empty() || self.picks(name)
    }

    /// Whether its `include` has a glob for this name.
    pub fn picks(&self, name: &str) -> bool {
        self.include.iter().any(|glob| may_pick(glob, name))
    }

    /// Whether a file that [`walk`](Self::walk) found has anything for it to print.
    pub(crate) fn prints_from(&self, file: &Path, root: &str, files: &dyn Files) -> bool {
        // A glob that picks a file overrides the ignore files.
        if !self.reads_ignored
            && self.include.is_empty()
            && is_ignored(file, native(root), native(&self.folder.real), files)
        {
            return false;
        }
        self.has_match_in(file, files)
    }

    /// Whether its pattern could match some of a file's text.
    pub fn has_match_in(&self, file: &Path, files: &dyn Files) -> bool {
        let has_needle = |text: String| self.needles.iter().any(|needle| text.contains(needle));
        self.needles.is_empty() || files.text(file, LONGEST_FILE).map(|text| text.to_lowercase()).is_none_or(has_needle)
    }
}

/// Whether git's settings have a URL with a password or token in it.
pub fn has_token(settings: &Path, files: &dyn Files) -> bool {
    let signs_in = |rest: &str| {
        rest.split(['/', '\n'])
            .next()
            .and_then(|host| host.split_once('@'))
            .is_some_and(|(user, _)| user.contains(':') || user.len() >= 32)
    };
    files.text(settings, LONGEST_FILE).is_some_and(|text| text.split("://").skip(1).any(signs_in))
}

/// By the glob's last step alone, which picks no fewer files than the whole of it.
fn may_pick(glob: &str, name: &str) -> bool {
    let has_choice_of_paths = glob.split_once('{').is_some_and(|(_, rest)| rest.contains('/'));
    let last = glob.trim_end_matches('/').rsplit('/').next().unwrap_or(glob).to_lowercase();
    has_choice_of_paths
        || glob.contains("[:")
        || glob.ends_with('/')
        || glob_match(format!("/{last}"), format!("/{}", name.to_lowercase()))
}

/// Only where that is certain: a line that brings back a file of this name, in any ignore file, counts against it.
pub fn is_ignored(file: &Path, root: &Path, searched: &Path, files: &dyn Files) -> bool {
    if !file.starts_with(root) || files.kind(&root.join(".git")).is_none() {
        return false;
    }
    // What is named on the command line is searched even if it is ignored.
    let steps: Vec<&Path> = file.ancestors().take_while(|step| *step != searched).collect();
    let mut is_listed = false;
    for (folder, list) in file.ancestors().skip(1).take_while(|folder| folder.starts_with(root)).flat_map(ignore_files)
    {
        for line in files.text(&list, LONGEST_FILE).unwrap_or_default().lines().map(str::trim_end) {
            let pattern = line.trim_start_matches('!').trim_end_matches('/');
            let glob = if pattern.contains('/') {
                pattern.trim_start_matches('/').to_owned()
            } else {
                format!("**/{pattern}")
            };
            let names =
                |step: &&Path| step.strip_prefix(folder).is_ok_and(|rest| glob_match(&glob, &*rest.to_string_lossy()));
            if !pattern.is_empty() && !line.starts_with('#') && steps.iter().skip(line.ends_with('/').into()).any(names)
            {
                if line.starts_with('!') {
                    return false;
                }
                is_listed |= list.ends_with(".gitignore");
            }
        }
    }
    is_listed
}

fn ignore_files(folder: &Path) -> [(&Path, PathBuf); 3] {
    [".gitignore", ".ignore", ".rgignore"].map(|name| (folder, folder.join(name)))
}

/// For each alternative, the longest run of letters that it cannot match without. This holds for basic, extended and
/// Perl syntax and for fixed text alike, since it trusts only what all of them read the same way.
fn required_texts(pattern: &str) -> Option<Vec<String>> {
    // A group that may be left out, or that changes how the rest is read.
    if [")?", ")*", "){", ")\\?", ")\\{", "(?", "\\x", "\\u", "\\p", "\\P", "\\N", "\\Q", "\\0", "[:", "[]", "[^]"]
        .iter()
        .any(|mark| pattern.contains(mark))
    {
        return None;
    }
    let longest_run = |alternative: &str| {
        let (mut longest, mut run, mut chars) = (String::new(), String::new(), alternative.chars().chain([' ']));
        while let Some(c) = chars.next() {
            if c.is_ascii_alphanumeric() || c == '_' {
                run.push(c.to_ascii_lowercase());
                continue;
            }
            let mark = if c == '\\' { chars.next().unwrap_or(c) } else { c };
            // In extended syntax, `a+?` may be nothing.
            if "?*{+".contains(mark) {
                run.pop();
            }
            if run.len() > longest.len() {
                longest = run.clone();
            }
            run.clear();
            // A `|` inside brackets has split them, so what follows cannot be trusted.
            match (c, mark) {
                ('[', _) => {
                    let class: String = chars.by_ref().take_while(|c| *c != ']').collect();
                    // With a bracket inside, the syntaxes differ on where they end.
                    (chars.clone().next().is_some() && !class.contains('[') && !class.ends_with('\\')).then_some(())?
                }
                (_, '{') => drop(chars.find(|c| !c.is_ascii_digit() && *c != ',')),
                _ => {}
            }
        }
        (!longest.is_empty()).then_some(longest)
    };
    pattern.split(['|', '\n']).map(longest_run).collect()
}
