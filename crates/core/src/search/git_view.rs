//! Which files a git command would print from. Only git can tell, so it is asked for their names alone.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::files::{CannotSee, Files, Kind};

const ONLY_NAMES: [&str; 5] = ["--name-only", "-z", "--no-renames", "--no-color", "--ignore-submodules=all"];
const LOG: [&str; 4] = ["log", "--format=", "-m", "--root"];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GitView {
    pub shown: Shown,
    /// The folder that git runs in, from the top of the checkout.
    pub within: String,
    /// Revisions and paths, with the `--` that the command has between them.
    pub words: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shown {
    /// As `git diff` does.
    Changes {
        staged: bool,
    },
    /// As `git log -p` does, or `git show` if it does not walk.
    Commits {
        walks: bool,
        most: Option<u32>,
    },
    Stash,
    /// As `git grep` and `git archive` do.
    Files {
        staged: bool,
    },
    /// As `git cat-file` does.
    Objects,
    Uncommitted {
        untracked: bool,
    },
    /// Whatever is tracked or ever was.
    Anything,
}

pub(crate) enum Unclear {
    NoAnswer,
    /// A word is a file's content by its id, which has no name to judge.
    Nameless,
}

impl From<CannotSee> for Unclear {
    fn from(_: CannotSee) -> Self {
        Unclear::NoAnswer
    }
}

impl GitView {
    /// From `top`, that of the checkout. `needles` narrow only [`Shown::Files`].
    pub(crate) fn names(&self, top: &Path, needles: &[String], files: &dyn Files) -> Result<BTreeSet<String>, Unclear> {
        let folder = top.join(&self.within);
        let ask = |arguments: &[&str]| files.ask_git(&folder, arguments);
        if self.revisions().any(|word| word.starts_with('-') || word.contains("..-")) {
            return Err(Unclear::NoAnswer);
        }
        if !matches!(self.shown, Shown::Commits { walks: true, .. } | Shown::Stash | Shown::Uncommitted { .. }) {
            let is_from_head = |word: &str| word == "HEAD" || word.starts_with("HEAD~");
            let may_be_content = |word: &&str| !word.is_empty() && !word.contains('*') && !is_from_head(word);
            let without_path = self.revisions().filter(|word| !word.contains(':'));
            for word in without_path.flat_map(|word| word.split("..")).filter(may_be_content) {
                let id = ask(&["rev-parse", "--verify", "--quiet", &format!("{word}^{{blob}}")])?;
                if id.is_some_and(|id| !id.is_empty()) {
                    return Err(Unclear::Nameless);
                }
            }
        }
        // A revision that git does not know yet may be made before the command runs.
        let names = match self.ask_for(self.shown, needles, &ask)? {
            Some(names) => names,
            None if ask(&["rev-parse", "--git-dir"])?.is_none() => Vec::new(),
            None => self.ask_for(Shown::Anything, &[], &ask)?.ok_or(Unclear::NoAnswer)?,
        };
        // In a tree such as `HEAD:config`, git names files from there.
        let trees = self.revisions().filter_map(|word| word.split_once(':')).map(|(_, tree)| tree.trim_matches('/'));
        let trees: Vec<_> = trees.filter(|tree| files.kind(&top.join(tree)) == Some(Kind::Folder)).collect();
        let in_trees = trees.iter().flat_map(|tree| names.iter().map(move |name| format!("{tree}/{name}")));
        Ok(in_trees.chain(names.iter().cloned()).collect())
    }

    fn revisions(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(String::as_str).take_while(|word| *word != "--")
    }

    fn ask_for(
        &self,
        shown: Shown,
        needles: &[String],
        ask: &impl Fn(&[&str]) -> Result<Option<String>, CannotSee>,
    ) -> Result<Option<Vec<String>>, CannotSee> {
        let words = Vec::from_iter(self.words.iter().map(String::as_str));
        let list = |pieces: &[&[&str]], name_in: &dyn Fn(&str) -> &str| {
            let entries = |text: String| {
                let entries = text.split('\0').map(|entry| entry.trim_start_matches('\n'));
                entries.filter(|entry| !entry.is_empty()).map(|entry| name_in(entry).to_owned()).collect::<Vec<_>>()
            };
            Ok(ask(&pieces.concat())?.map(entries))
        };
        let only_if = |is_wanted: bool, option| Vec::from_iter(is_wanted.then_some(option));
        let uncommitted = |untracked, paths: &[&str]| {
            let status = ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all"];
            list(&[&status, &[if untracked { "-uall" } else { "-uno" }], paths], &|entry| entry.get(3..).unwrap_or(""))
        };
        match shown {
            Shown::Changes { staged } => {
                list(&[&["diff"], &ONLY_NAMES, &only_if(staged, "--cached"), &words], &|name| name)
            }
            Shown::Commits { walks, most } => {
                let most = most.map(|most| format!("--max-count={most}"));
                let limits = [only_if(!walks, "--no-walk"), Vec::from_iter(most.as_deref())].concat();
                list(&[&LOG, &ONLY_NAMES, &limits, &words], &|name| name)
            }
            Shown::Stash => list(&[&["stash", "show", "--include-untracked"], &ONLY_NAMES, &words], &|name| name),
            Shown::Files { staged } => {
                let grep = ["grep", "-l", "-z", "-i", "-F", "--full-name", "--no-color"];
                let needles = needles.iter().map(String::as_str).chain(needles.is_empty().then_some(""));
                let patterns = Vec::from_iter(needles.flat_map(|needle| ["-e", needle]));
                list(&[&grep, &only_if(staged, "--cached"), &patterns, &words], &|entry| {
                    let after = |word| entry.strip_prefix(word)?.strip_prefix(':');
                    self.revisions().find_map(after).unwrap_or(entry)
                })
            }
            Shown::Objects => Ok(Some(Vec::new())),
            Shown::Uncommitted { untracked } => uncommitted(untracked, &words),
            Shown::Anything => {
                // A commit that is named may be on no branch.
                let ends = self
                    .revisions()
                    .flat_map(|word| word.split(".."))
                    .filter_map(|end| end.trim_start_matches('.').split(['^', ':']).next());
                let named = Vec::from_iter(ends.filter(|end| !end.is_empty() && !end.starts_with('-')));
                let past =
                    list(&[&LOG, &ONLY_NAMES, &["--all", "--reflog", "--ignore-missing"], &named, &["--"]], &|name| {
                        name
                    })?;
                Ok(past.zip(uncommitted(false, &[])?).map(|(past, present)| [past, present].concat()))
            }
        }
    }
}
