//! What a command removes, moves, copies over or checks out.

use std::path::{Path, PathBuf};

use countersign_core::activity::Activity;
use countersign_core::files::{Files, Kind, native, path_text};
use countersign_core::part::{Part, inside};
use countersign_core::places::Place;
use countersign_core::search::is_ignored;
use countersign_core::text::is_among;

use super::operands::Named;
use super::searches::own_glob;
use super::{Analysis, Folders};
use crate::programs::{Role, Usage};
use crate::word::ShellWord;

/// How far back in a line a copy looks for what was written into its source.
const LATEST_PARTS: usize = 200;

/// Folders that a build or an install makes again.
const DISPOSABLE: &str = "node_modules dist build out target coverage htmlcov .cache .next .nuxt .turbo .vite .svelte-kit \
                          __pycache__ .pytest_cache .mypy_cache .ruff_cache .tox .venv .build .gradle obj test-results \
                          playwright-report";

/// Folders whose own files are cleared away as a matter of routine.
const LITTER: &str = "tmp temp log logs cache screenshots __snapshots__";

/// What is copied or moved.
pub(super) struct Source {
    path: PathBuf,
    /// It is spelt as a folder's content, as `src/.` is.
    is_content: bool,
}

impl Analysis<'_> {
    /// `sources` are what may be put in its place.
    pub(super) fn change(&mut self, word: &ShellWord, is_removal: bool, sources: &[Source], named: &mut Named<'_>) {
        if let Some((folder, _)) = own_glob(word, named.usage).filter(|_| is_removal) {
            for path in self.open(&folder, Part::Write, named) {
                self.sweep(&path, [&path], named);
            }
        }
        for path in self.open(word, Part::Write, named) {
            if is_removal || named.usage.has("recursive") {
                named.parts.extend(self.surroundings.guard_folder(&path));
                self.sweep(&path, sources.iter().map(|source| &source.path).chain([&path]), named);
            }
            let is_one_file = self.surroundings.files.kind(&path) == Some(Kind::File);
            let sweeping = named.usage.words_for("recursive").map(<[String]>::to_vec);
            if let Some(words) = sweeping.filter(|_| is_removal && !is_one_file && !self.is_disposable(&path)) {
                named.usage.raise(Activity::Dangerous, &words);
            }
        }
    }

    /// `rm data/*` loses as much as `rm -r data` does. `typed` still has its globs.
    pub(super) fn note_emptied_folders(&self, typed: &[ShellWord], usage: &mut Usage, at: &Folders) {
        if usage.with_role(Role::Remove).next().is_none() || usage.with_role(Role::Destination).next().is_some() {
            return;
        }
        for word in typed.iter().filter(|word| word.has_glob && word.text.rsplit('/').next() == Some("*")) {
            let is_litter = !word.text.starts_with(['/', '~'])
                && word.text.rsplit('/').nth(1).is_some_and(|folder| is_among(LITTER, folder));
            if !is_litter && !self.is_made_again(&ShellWord { has_glob: false, ..word.clone() }, at) {
                usage.raise(Activity::Dangerous, std::slice::from_ref(&word.text));
            }
        }
    }

    /// Whether `word` is scratch, or among what a build makes.
    fn is_made_again(&self, word: &ShellWord, at: &Folders) -> bool {
        self.paths_of(word, at).is_some_and(|paths| paths.iter().all(|path| self.is_disposable(path)))
    }

    fn is_disposable(&self, path: &Path) -> bool {
        let file = self.surroundings.file(path);
        let around = file.real.rsplit_once('/').map_or("", |(folder, _)| folder);
        match file.place(self.surroundings.origin) {
            // A glob beside that place would match it too.
            _ if self.moved_into.iter().any(|target| inside(around, target).is_some()) => false,
            Place::Scratch => !file.real.ends_with("/tmp"),
            Place::Project => {
                let inside = file.in_this_worktree().get(self.surroundings.origin.project.root.len()..);
                inside.unwrap_or("").split('/').any(|step| !step.is_empty() && is_among(DISPOSABLE, step))
                    || (self.scripts.is_reading() && self.holds_no_work(path))
            }
            _ => false,
        }
    }

    /// A script may clear away its own output, under any name.
    fn holds_no_work(&self, folder: &Path) -> bool {
        let (root, files) = (native(&self.surroundings.origin.project.root), self.surroundings.files);
        files.kind(folder).is_none() || is_ignored(&self.surroundings.physical(folder).join("_"), root, root, files)
    }

    /// Notes that each file in the folders among `sources` changes at its place below `target`, which is among the parts.
    fn sweep<'p>(&self, target: &Path, sources: impl IntoIterator<Item = &'p PathBuf>, named: &mut Named<'_>) {
        let real = |path: &Path| path_text(&self.surroundings.physical(path));
        let folders = sources.into_iter().filter(|source| self.surroundings.files.kind(source) == Some(Kind::Folder));
        let folders = Vec::from_iter(folders.map(|folder| real(folder)));
        if folders.is_empty() {
            return;
        }
        let target = real(target);
        let is_target = |part: &&mut Part| matches!(part, Part::Write(file) if file.real == target);
        if let Some(Part::Write(folder)) = named.parts.iter_mut().rfind(is_target) {
            folder.contents_of.extend(folders);
        }
    }

    pub(super) fn lately_written(&self) -> Vec<String> {
        let written = |part: &Part| if let Part::Write(file) = part { Some(file.real.clone()) } else { None };
        self.parts.iter().rev().take(LATEST_PARTS).filter_map(written).collect()
    }

    pub(super) fn sources(&self, named: &Named<'_>) -> Vec<Source> {
        let paths = |word: &ShellWord| {
            let is_content = word.text.ends_with('/') || word.text.rsplit('/').next() == Some(".");
            self.paths_of(word, named.at).into_iter().flatten().map(move |path| Source { path, is_content })
        };
        named.usage.with_role(Role::Read).chain(named.usage.with_role(Role::Remove)).flat_map(paths).collect()
    }

    pub(super) fn destination(&mut self, word: &ShellWord, sources: &[Source], named: &mut Named<'_>) {
        let files = self.surroundings.files;
        let is_the_copy = named.usage.form.options.iter().any(|option| option == "--no-target-directory");
        for path in self.open(word, Part::Write, named) {
            let is_folder = word.text.ends_with('/') || sources.len() > 1 || files.kind(&path) == Some(Kind::Folder);
            let is_new = files.kind(&path).is_none();
            let lands_at_the_top =
                |source: &&Source| source.is_content || is_the_copy || is_new || source.path.file_name().is_none();
            self.sweep(&path, sources.iter().filter(lands_at_the_top).map(|source| &source.path), named);
            if self.is_disposable(&path)
                && named.usage.with_role(Role::Remove).any(|moved| !self.is_made_again(moved, named.at))
            {
                self.moved_into.push(self.surroundings.file(&path).real);
            }
            let written = self.lately_written();
            for Source { path: source, is_content } in sources {
                let within = source.file_name().filter(|_| is_folder).map(|name| path.join(name));
                // What an earlier command puts into the source is not on the disk yet.
                let (real, target) = (self.surroundings.file(source).real, within.as_ref().filter(|_| !is_content));
                for way in written.iter().filter_map(|file| inside(&real, file)).filter(|way| !way.is_empty()) {
                    self.add_file(&target.unwrap_or(&path).join(way), word, Part::Write, named);
                }
                if let Some(target) = &within {
                    self.add_file(target, word, Part::Write, named);
                    self.sweep(target, [source], named);
                }
                // A folder's content lands in the destination or below it, by the program and by a final `/.`.
                for entry in top_entries(source, files) {
                    let mut targets = within.iter().chain([&path]).map(|folder| folder.join(&entry));
                    let runs_later =
                        targets.find(|target| self.surroundings.file(target).runs_later(self.surroundings.origin));
                    runs_later.iter().for_each(|target| self.add_file(target, word, Part::Write, named));
                }
            }
        }
    }

    /// A new worktree is the project's own, if it is made in an ordinary folder beside the project.
    pub(super) fn checkout(&mut self, word: &ShellWord, named: &mut Named<'_>) {
        let (origin, files) = (self.surroundings.origin, self.surroundings.files);
        let beside = origin.project.root.rsplit_once('/').map_or("", |(parent, _)| parent);
        let is_new_and_near = |path: &PathBuf| {
            let file = self.surroundings.file(path);
            let is_ordinary =
                |rest: &str| !rest.split('/').any(|step| step.starts_with('.') || is_among("bin Library", step));
            !beside.is_empty()
                && inside(beside, &file.real).is_some_and(is_ordinary)
                && files.kind(path).is_none()
                && !self.is_unsettled(path)
        };
        let is_near = self.paths_of(word, named.at).is_some_and(|paths| paths.iter().all(is_new_and_near));
        for path in self.open(word, if is_near { Part::Touches } else { Part::Write }, named) {
            // The project's rules bind its files for the rest of the line.
            let folder = self.surroundings.file(&path);
            let is_own = is_near || matches!(folder.place(origin), Place::Scratch | Place::Project);
            if files.kind(&path).is_none() && is_own {
                self.surroundings.new_worktrees.borrow_mut().push(folder.real);
            }
        }
    }
}

/// What is in a folder and in its hidden folders, which is where the files that run later are.
fn top_entries(folder: &Path, files: &dyn Files) -> Vec<PathBuf> {
    let names = |folder: &Path| files.entries(folder).into_iter().flatten().map(|(name, _)| PathBuf::from(name));
    let below = |name: PathBuf| {
        let is_hidden = name.as_os_str().as_encoded_bytes().starts_with(b".");
        let inner: Vec<_> =
            names(&folder.join(&name)).take_while(|_| is_hidden).map(|inner| name.join(inner)).collect();
        inner.into_iter().chain([name])
    };
    names(folder).flat_map(below).collect()
}
