//! The files that a command's arguments name, and what it does to each.

use std::path::{Path, PathBuf};

use countersign_core::activity::Activity;
use countersign_core::files::{Kind, is_remote, native, path_text};
use countersign_core::part::{Argument, FilePath, Part, inside};
use countersign_core::places::Place;
use countersign_core::search::Search;
use countersign_core::spelling::Spelling;
use countersign_core::text::is_among;

use super::{Analysis, Folders};
use crate::git;
use crate::programs::{Role, Usage};
use crate::word::ShellWord;

/// No system takes a longer path.
const MAX_PATH_BYTES: usize = 4096;

const NO_FILES: &str = "- /dev/null /dev/zero /dev/random /dev/urandom";

/// One command's files, as they are found.
pub struct Named<'u> {
    pub usage: &'u mut Usage,
    pub at: &'u Folders,
    pub parts: Vec<Part>,
    /// Some argument may name a file, and which one is only known at run time.
    pub has_unknown: bool,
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

    pub(super) fn paths_of(&self, word: &ShellWord, at: &Folders) -> Option<Vec<PathBuf>> {
        self.locate(word.known()?, word.starts_at_home, at)
    }

    /// For a name such as `db/$(date +%s).sql`: a file like it in that folder, for stricter rules to bind.
    pub(super) fn stand_ins(&self, word: &ShellWord, at: &Folders) -> Vec<PathBuf> {
        let start = word.text.split(['$', '`', '{', '*', '?', '[']).next().unwrap_or("");
        let folder = start.rfind('/').filter(|_| word.is_run_time && !word.has_any_start).map(|end| &start[..=end]);
        let end = word.text.rsplit([')', '}', '`']).next().filter(|end| !end.contains(['$', '/'])).unwrap_or("");
        folder.and_then(|folder| self.locate(&format!("{folder}…{end}"), word.starts_at_home, at)).unwrap_or_default()
    }

    /// Whether an earlier command of the line may have put a link on the way to `path`.
    pub(super) fn is_unsettled(&self, path: &Path) -> bool {
        !self.moved.is_empty() && path.ancestors().any(|step| self.moved.contains(&self.surroundings.physical(step)))
    }

    /// Whether `path` is a folder or a glob in a worktree that an earlier command makes.
    fn stands_for_files_to_come(&self, path: &Path) -> bool {
        let new_worktrees = self.surroundings.new_worktrees.borrow();
        if new_worktrees.is_empty() {
            return false;
        }
        let file = self.surroundings.file(path);
        let is_many = file.real.contains(['*', '?', '['])
            || self.surroundings.files.kind(native(file.in_this_worktree())) == Some(Kind::Folder);
        is_many && new_worktrees.iter().any(|top| inside(top, &file.real).is_some())
    }

    pub(super) fn name_files(&mut self, named: &mut Named<'_>) {
        let arguments = named.usage.arguments.clone();
        let has_destination = named.usage.with_role(Role::Destination).next().is_some();
        let sources = self.sources(named);
        for (role, word) in &arguments {
            // A process substitution names only a pipe.
            let is_pipe = word.source == word.text && word.source.starts_with("<(") && word.source.ends_with(')');
            match role {
                _ if is_pipe && word.source.matches(')').count() == word.source.matches('(').count() => {}
                _ if word.text.is_empty() || is_among(NO_FILES, &word.text) && *role != Role::Remove => {}
                Role::Read if word.text == "/dev/stdin" && !self.has_input_redirect => {}
                Role::Write if is_among("/dev/stdout /dev/stderr", &word.text) && !self.has_input_redirect => {}
                // What is moved can be read under its new name.
                Role::Remove if has_destination => {
                    self.search(word, true, named);
                    self.change(word, true, &[], named);
                }
                Role::Checkout => self.checkout(word, named),
                // To git, a pathspec such as `:/` or `:!src` can take in the whole repository.
                Role::Search if word.text.starts_with(':') && named.usage.has("repository") => {
                    let tops =
                        named.at.each().filter_map(|folder| git::checkout_around(folder, self.surroundings.files));
                    for top in tops.map(path_text).collect::<Vec<_>>() {
                        self.search(&ShellWord::literal(&top), false, named);
                    }
                }
                Role::Search if named.usage.with_role(Role::Base).next().is_some() => {
                    let bases = Vec::from_iter(named.usage.with_role(Role::Base).cloned());
                    self.search(&bases.iter().rfold(word.clone(), |word, base| word.below(base)), false, named);
                }
                Role::Read | Role::Search => self.search(word, *role == Role::Read, named),
                Role::Write => self.change(word, false, &sources, named),
                Role::Remove => self.change(word, true, &[], named),
                Role::Archive if named.usage.has("overwrites") => self.change(word, false, &[], named),
                Role::Archive => drop(self.open(word, Part::Read, named)),
                Role::Destination => self.destination(word, &sources, named),
                Role::Name => self.list_file(word, named),
                Role::Revision => self.revision(word, named),
                Role::Path | Role::Source | Role::Base => self.mention(word, named),
                Role::Input => self.mention_as(word, false, named),
                Role::Task if word.text.contains('=') => self.mention(word, named),
                Role::Data => {
                    let value = word
                        .text
                        .split_once('=')
                        .filter(|(key, _)| !key.contains('@'))
                        .map_or(&word.text[..], |(_, value)| value);
                    let file = value.strip_prefix(['@', '<']).map(|name| name.split(';').next().unwrap_or(name));
                    for file in file.into_iter().flat_map(|files| files.split(',')).filter(|file| *file != "-") {
                        self.open(&word.tail(file), Part::Read, named);
                    }
                    named.has_unknown |= word.has_any_start;
                }
                _ => {}
            }
        }
        if named.usage.could_have(Role::Search) && named.usage.with_role(Role::Search).next().is_none() {
            let is_recursive = named.usage.has("recursive") || named.usage.has("hidden");
            if !self.is_piped || is_recursive {
                self.search(&ShellWord::literal("."), false, named);
            }
        }
    }

    /// Returns where the file may be.
    pub(super) fn open(&mut self, word: &ShellWord, kind: fn(FilePath) -> Part, named: &mut Named<'_>) -> Vec<PathBuf> {
        let paths = self.paths_of(word, named.at).filter(|paths| !paths.iter().any(|path| self.is_unsettled(path)));
        if paths.is_none() {
            named.parts.push(Part::Unknown("a file that it opens is only known when it runs".into()));
        }
        for path in self.stand_ins(word, named.at) {
            named.parts.extend(self.surroundings.file_parts(&path, kind));
        }
        let paths = paths.or_else(|| self.paths_of(word, named.at)).unwrap_or_default();
        if paths.iter().any(|path| self.stands_for_files_to_come(path)) {
            named.parts.push(Part::Unknown("it goes through a worktree that the line has yet to make".into()));
        }
        paths.iter().for_each(|path| self.add_file(path, word, kind, named));
        paths
    }

    pub(super) fn add_file(&self, path: &Path, word: &ShellWord, kind: fn(FilePath) -> Part, named: &mut Named<'_>) {
        for mut part in self.surroundings.file_parts(path, kind) {
            if let Part::Read(file) | Part::Write(file) = &mut part {
                // The command's place is filled in once it has one.
                file.argument = Some(Argument { command: 0, word: word.known().map(str::to_owned) });
            }
            named.parts.push(part);
        }
    }

    /// To learn that a file of the project is there, or how large it is, is not to read it.
    fn list_file(&mut self, word: &ShellWord, named: &mut Named<'_>) {
        let Some(paths) = self.paths_of(word, named.at) else { return named.usage.raise(Activity::Everyday, &[]) };
        for path in paths {
            let is_in_project = self.surroundings.file(&path).place(self.surroundings.origin) == Place::Project;
            if !is_in_project || self.surroundings.files.kind(&path) == Some(Kind::Folder) {
                self.add_file(&path, word, Part::Read, named);
            }
        }
    }

    fn revision(&mut self, word: &ShellWord, named: &mut Named<'_>) {
        let Some(text) = word.known() else {
            if word.has_any_start || word.text.contains(':') {
                self.open(word, Part::Read, named);
            }
            return;
        };
        if [":!", ":^", ":(exclude"].iter().any(|start| text.starts_with(start)) {
            return;
        }
        let path = match text.strip_prefix(":(") {
            Some(magic) => magic.split_once(')').map_or(magic, |(_, path)| path),
            None => text.rsplit_once(':').map_or(text, |(_, path)| path.trim_start_matches('/')),
        };
        let Folders::Among(folders) = named.at else { return drop(self.open(word, Part::Read, named)) };
        let files = self.surroundings.files;
        let tops = folders.iter().filter(|_| path != text && !path.starts_with("./") && !path.starts_with("../"));
        let tops =
            Folders::Among(tops.filter_map(|folder| git::checkout_around(folder, files)).map(Path::to_owned).collect());
        let file = if path == text { word.clone() } else { word.tail(path) };
        let is_added = named.usage.form.verb.get(1).is_some_and(|verb| verb == "add");
        for path in self.paths_of(&file, &named.at.or(&tops)).unwrap_or_default() {
            if is_added && files.kind(&path) == Some(Kind::Folder) {
                self.search(&file, true, named);
            }
            // `git show HEAD:a > a` loses the changes to it, as a checkout does.
            if file.text != text
                && files.kind(&path).is_some()
                && self.lately_written().first() == Some(&self.surroundings.file(&path).real)
            {
                named.usage.raise(Activity::Dangerous, std::slice::from_ref(&word.text));
            }
            // A branch may be called `secrets`.
            if file.text.contains('.') || file.text != text || files.kind(&path).is_some() {
                self.add_file(&path, word, Part::Read, named);
            }
        }
        // Of the commands that show files, git itself is asked which.
        if path.contains(['*', '?', '[']) && is_added {
            let of_folder = |folder: &PathBuf| {
                // Git's `*` also matches `/`, so only an ending tells which files it picks.
                let is_by_ending = path.rsplit_once('*').is_some_and(|(_, end)| !end.is_empty() && !end.contains('/'));
                let include =
                    Vec::from_iter(is_by_ending.then(|| format!("*{}", path.rsplit('*').next().unwrap_or(""))));
                let start = path
                    .split(['*', '?', '['])
                    .next()
                    .and_then(|fixed| fixed.rsplit_once('/'))
                    .map_or("", |(start, _)| start);
                let folder = self.surroundings.file(&folder.join(start));
                Part::Search(Box::new(Search {
                    folder,
                    include,
                    reads_hidden: true,
                    reads_ignored: true,
                    ..Search::default()
                }))
            };
            named.parts.extend(folders.iter().map(of_folder));
        }
    }

    /// For a word that may be a file or anything else.
    pub(super) fn mention(&mut self, word: &ShellWord, named: &mut Named<'_>) {
        self.mention_as(word, named.usage.form.activity() != Activity::Looks, named);
    }

    fn mention_as(&mut self, word: &ShellWord, may_write: bool, named: &mut Named<'_>) {
        named.has_unknown |= word.is_run_time;
        for name in spellings(word.known().unwrap_or("")) {
            let starts_at_home = if name == word.text { word.starts_at_home } else { name.starts_with("~/") };
            let Some(paths) = self.locate(name, starts_at_home, named.at) else {
                named.has_unknown = true;
                continue;
            };
            for path in paths.iter().filter(|path| **path != Path::new("/dev/null")) {
                let mut parts = self.surroundings.file_parts(path, if may_write { Part::Touches } else { Part::Looks });
                let access =
                    parts.iter().filter_map(Part::file).find_map(|file| self.access_by_mention(file, name, may_write));
                let count = parts.len();
                parts.retain(|part| !matches!(part, Part::Unknown(_)));
                named.has_unknown |= parts.len() < count;
                named.parts.extend(parts);
                access.into_iter().for_each(|kind| self.add_file(path, word, kind, named));
            }
        }
    }

    /// A file that is only mentioned needs an `allow` of its own if it is protected or outside the project.
    fn access_by_mention(&self, file: &FilePath, name: &str, may_write: bool) -> Option<fn(FilePath) -> Part> {
        let (origin, path) = (self.surroundings.origin, native(&file.real));
        let exists = |path: &Path| self.surroundings.files.kind(path).is_some();
        let is_a_file = match file.place(origin) {
            Place::AgentsNotes | Place::AgentsLibrary => return Some(Part::Read),
            Place::Project if !file.is_secret(origin) && !file.runs_later(origin) => return None,
            // `process.env` is no file, but `.env` may be made before the command runs.
            Place::Project => exists(path) || name.starts_with('.') || name.contains("/."),
            // Nor is `/api/users`, which starts in no folder that is there.
            _ => {
                exists(path)
                    || (name.contains('/') && path.ancestors().any(|step| step.parent().is_some() && exists(step)))
            }
        };
        is_a_file.then_some(if may_write && file.runs_later(origin) { Part::Write } else { Part::Read })
    }
}

/// The argument, and the parts of it that programs take for a file: `--key=FILE`, `-fFILE`, `@FILE`, `host:FILE`, `./FILE:place`.
fn spellings(argument: &str) -> Vec<&str> {
    if argument.len() > MAX_PATH_BYTES || argument.contains('\n') {
        return Vec::new();
    }
    let mut names = vec![if argument.starts_with('-') { "" } else { argument }];
    if let Some(cluster) = argument.strip_prefix('-').filter(|cluster| !cluster.starts_with('-')) {
        names.extend(cluster.get(1..).filter(|rest| rest.len() > 3));
        names.push(cluster.trim_start_matches(|c: char| c.is_ascii_alphanumeric()));
    }
    if let Some(path) = argument.strip_prefix("file://") {
        names.push(path);
    } else if !argument.contains("://") {
        let after = ['=', '@', ':', '<'].into_iter().filter_map(|mark| Some(argument.split_once(mark)?.1));
        names.extend(after.map(|name| name.split(';').next().unwrap_or(name)));
        names.extend(
            argument.split_once(':').map(|(before, _)| before).filter(|name| name.starts_with(['/', '~', '.'])),
        );
    }
    names.retain(|name| !name.is_empty() && *name != "/" || *name == argument && !name.is_empty());
    names
}
