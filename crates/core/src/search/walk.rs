//! Goes through a folder as a search would.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use fast_glob::glob_match;

use super::{Search, has_token};
use crate::files::{Files, Kind, native, path_text};
use crate::part::inside;
use crate::places::is_secret_path;
use crate::text::is_among;

/// Other people's code and build output. The test keys in there are not the person's secrets.
const NOT_THE_PERSONS: &str =
    "node_modules target .venv venv __pycache__ .next .nuxt .turbo .gradle .tox .mypy_cache .git";

/// How many folder entries one search may look at.
pub(crate) const MOST_ENTRIES: usize = 400_000;

pub fn is_a_dependency(folder_name: &str) -> bool {
    is_among(NOT_THE_PERSONS, folder_name)
}

/// The part of a build's output into which it copies the project's own files, secrets too.
fn copies_in(output: &Path, files: &dyn Files) -> Option<PathBuf> {
    let (_, part) =
        [(".next", "standalone"), ("target", "classes")].into_iter().find(|(name, _)| output.ends_with(name))?;
    Some(output.join(part)).filter(|copies| files.kind(copies) == Some(Kind::Folder))
}

pub(crate) enum Unfinished {
    TooLarge,
    /// This link leads to a folder outside the searched one.
    LeadsOut(PathBuf),
}

/// How a folder was reached.
#[derive(Clone, Copy, Default)]
struct Way {
    /// Only its links count.
    is_among_dependencies: bool,
    /// The search knows it by another path, which its `skips` may not match.
    is_by_link: bool,
}

impl Search {
    /// Calls `visit` with each file in `start` that is not left out by its name, and with each that a link leads to.
    pub(crate) fn walk(&self, start: &Path, files: &dyn Files, mut visit: impl FnMut(&Path)) -> Result<(), Unfinished> {
        if start.ancestors().any(|folder| self.is_skipped(folder, true)) {
            return Ok(());
        }
        let (mut pending, mut linked, mut budget) =
            (vec![(start.to_owned(), Way::default())], HashSet::new(), MOST_ENTRIES);
        while let Some((folder, way)) = pending.pop() {
            for (name, kind) in files.entries(&folder).into_iter().flatten() {
                budget = budget.checked_sub(1).ok_or(Unfinished::TooLarge)?;
                let (text, path) = (name.to_string_lossy(), folder.join(&name));
                let is_passed_over = if way.is_by_link { self.hides(&text) } else { self.passes_over(&path, kind) };
                if is_passed_over {
                    continue;
                }
                match kind {
                    Kind::Folder if text == ".git" => {
                        let settings = path.join("config");
                        if self.may_include("config") && has_token(&settings, files) {
                            visit(&settings);
                        }
                    }
                    Kind::Folder if !is_a_dependency(&text) => pending.push((path, way)),
                    Kind::Folder if let Some(copies) = copies_in(&path, files) => pending.push((copies, way)),
                    Kind::Folder if self.follows_links => {
                        pending.push((path, Way { is_among_dependencies: true, ..way }))
                    }
                    Kind::File if !way.is_among_dependencies && self.reads(&text) => visit(&path),
                    Kind::Other if self.follows_links => {
                        let real = files.real_path(&path).map_err(|_| Unfinished::LeadsOut(path.clone()))?;
                        let real_text = path_text(&real);
                        let within = inside(&self.folder.real, &real_text);
                        match files.kind(&real) {
                            _ if within.is_some_and(|rest| {
                                rest.split('/').any(|step| step != ".git" && is_a_dependency(step))
                            }) => {}
                            Some(Kind::Folder) if within.is_none() => return Err(Unfinished::LeadsOut(path)),
                            Some(Kind::Folder) if linked.insert(real.clone()) => {
                                pending.push((real, Way { is_among_dependencies: false, is_by_link: true }))
                            }
                            // A virtual environment links to its interpreter.
                            Some(Kind::File)
                                if way.is_among_dependencies
                                    && within.is_none()
                                    && !is_secret_path(&real_text.to_lowercase()) => {}
                            Some(Kind::File) if self.reads(&text) => {
                                [&path, &real].into_iter().for_each(|file| visit(file))
                            }
                            _ => {}
                        }
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Whether it leaves out a file or folder for being hidden, or by its `skips`.
    pub fn passes_over(&self, path: &Path, kind: Kind) -> bool {
        self.hides(&path.file_name().unwrap_or_default().to_string_lossy())
            || self.is_skipped(path, kind == Kind::Folder)
    }

    fn hides(&self, name: &str) -> bool {
        name.starts_with('.') && !self.reads_hidden && !self.picks(name)
    }

    fn reads(&self, name: &str) -> bool {
        let is_excluded = || self.exclude.iter().any(|glob| glob_match(format!("/{glob}"), format!("/{name}")));
        self.picks(name) || (self.include.is_empty() && !is_excluded())
    }

    fn is_skipped(&self, path: &Path, is_folder: bool) -> bool {
        if self.skips.is_empty() {
            return false;
        }
        let below = path.strip_prefix(native(&self.folder.real)).ok().filter(|below| !below.as_os_str().is_empty());
        let Some(below) =
            below.map(|below| format!("/{}", below.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")))
        else {
            return false;
        };
        let mut skips = self.skips.iter().filter(|glob| is_folder || !glob.ends_with('/'));
        skips.any(|glob| glob_match(format!("/{}", glob.trim_end_matches('/')), &below))
    }
}
