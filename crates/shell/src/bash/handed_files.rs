//! A command that is handed files which another has found.
//!
//! If it only looks at them, it is judged as a search of their folders. Otherwise it is judged with the name of each file
//! that could be among them, as it would be for a glob.

use std::path::Path;

use countersign_core::activity::Activity;
use countersign_core::files::{Kind, native};
use countersign_core::search::{Search, is_a_dependency, is_ignored};

use super::{Analysis, Folders};
use crate::git;
use crate::programs::{Role, Usage};
use crate::word::{Found, ShellWord};

const MOST_ENTRIES: usize = 100_000;
const MOST_NAMES: usize = 2_000;

/// Whether a command is handed files, and names few enough places for them.
pub fn can_follow(words: &[ShellWord]) -> bool {
    let places = words.iter().filter_map(|word| Some(word.found.as_ref()?.roots.len()));
    (1..=2 * MOST_NAMES).contains(&places.sum())
}

/// With folders in the place of the files that are found in them. Each is there twice, as there may be any number.
pub fn with_roots(words: &[ShellWord]) -> Vec<ShellWord> {
    let spread = |word: &ShellWord| match &word.found {
        Some(found) => {
            let twice = found.roots.iter().chain(&found.roots);
            twice.map(|root| ShellWord { found: word.found.clone(), ..root.clone() }).collect()
        }
        None => vec![word.clone()],
    };
    words.iter().flat_map(spread).collect()
}

/// The one role that the found files have, if the command neither removes, moves nor launches anything.
pub fn role_of_found(words: &[ShellWord], usage: &Usage) -> Option<Role> {
    let roles: Vec<_> =
        usage.arguments.iter().filter(|(_, word)| word.found.is_some()).map(|(role, _)| *role).collect();
    let does_more = [Role::Remove, Role::Destination, Role::Script, Role::Folder];
    let is_simple = usage.launches.is_empty()
        && does_more.iter().all(|role| usage.with_role(*role).next().is_none())
        && roles.len() == words.iter().filter(|word| word.found.is_some()).count();
    roles.first().copied().filter(|first| is_simple && roles.iter().all(|role| role == first))
}

/// Whether a name could be taken for an option or, if it `is_opened`, for another file.
fn is_odd(name: &str, found: &Found, is_opened: bool) -> bool {
    let is_special = |c: char| found.is_split && (c.is_whitespace() || "'\"\\".contains(c));
    name.split(is_special).any(|piece| piece.starts_with('-')) || (is_opened && name.contains(is_special))
}

impl Analysis<'_> {
    /// The very files that git lists, if they are few and the line has not changed which they are.
    pub(super) fn as_git_lists(&self, found: &Found, at: &Folders) -> Option<Found> {
        let ((verb, rest), files) = (found.git.as_ref()?.split_first()?, self.surroundings.files);
        let Folders::Among(folders) = at else { return None };
        let [folder] = &folders[..] else { return None };
        if !self.made_visible.is_empty() || git::hazard(&self.surroundings.physical(folder), files).is_some() {
            return None;
        }
        let options = if verb == "diff" { &["-z", "--ignore-submodules=dirty"][..] } else { &["-z"] };
        let arguments = [&[verb.as_str()], options, &Vec::from_iter(rest.iter().map(String::as_str))].concat();
        let listing = files.ask_git(folder, &arguments).ok()??;
        let names = listing.split('\0').filter(|name| !name.is_empty());
        let roots = Vec::from_iter(names.take(MOST_NAMES).map(ShellWord::literal));
        // With no file at all, nothing would show how the command takes one.
        let roots = if roots.is_empty() { vec![ShellWord::literal("_")] } else { roots };
        (roots.len() < MOST_NAMES).then(|| Found { roots, git: None, ..found.clone() })
    }

    /// Whether a command, whose `words` come from [`with_roots`], does no more than look at the files that are found.
    pub(super) fn only_looks_at_found(&self, words: &[ShellWord], usage: &Usage, at: &Folders) -> bool {
        let Some(role @ (Role::Read | Role::Search | Role::Name)) = role_of_found(words, usage) else { return false };
        let is_plain = |word: &ShellWord| {
            let Some(found) = &word.found else { return true };
            let is_plain = |root: &Path| self.has_plain_names(&word.text, root, found, role != Role::Name);
            self.paths_of(word, at).is_some_and(|roots| roots.iter().all(|root| is_plain(root)))
        };
        let mut distinct: Vec<_> = words.iter().collect();
        distinct.dedup_by(|one, other| one.text == other.text && one.found.is_some() == other.found.is_some());
        usage.form.activity() == Activity::Looks && distinct.into_iter().all(is_plain)
    }

    fn has_plain_names(&self, spelt: &str, root: &Path, found: &Found, is_opened: bool) -> bool {
        let files = self.surroundings.files;
        if is_odd(spelt, found, is_opened) || self.is_unsettled(root) {
            return false;
        }
        let (mut pending, mut count) = (vec![(root.to_owned(), false)], 0);
        while let Some((folder, is_in_odd)) = pending.pop() {
            for (name, kind) in files.entries(&folder).into_iter().flatten() {
                let text = name.to_string_lossy();
                let is_odd = is_in_odd || is_odd(&text, found, is_opened);
                count += 1;
                if count > MOST_ENTRIES || (is_odd && found.among.may_include(&text)) {
                    return false;
                }
                if kind == Kind::Folder && !is_a_dependency(&text) {
                    pending.push((folder.join(&name), is_odd));
                }
            }
        }
        true
    }

    /// With each name that could be found in the place of the word that stands for them. `None` if that cannot be told.
    pub(super) fn with_names(&mut self, words: &[ShellWord], at: &Folders) -> Option<Vec<ShellWord>> {
        let mut all = Vec::new();
        for word in words {
            let Some(found) = &word.found else {
                all.extend(self.expanded(std::slice::from_ref(word), at));
                continue;
            };
            for root in self.expanded(&found.roots, at) {
                for folder in self.paths_of(&root, at)? {
                    let names = self.names_in(&root.text, &folder, found)?;
                    let named =
                        |name: &String| ShellWord { starts_at_home: root.starts_at_home, ..ShellWord::literal(name) };
                    all.extend(names.iter().map(named));
                    (all.len() <= MOST_NAMES).then_some(())?;
                }
            }
        }
        Some(all)
    }

    fn names_in(&self, spelt: &str, root: &Path, found: &Found) -> Option<Vec<String>> {
        let (files, real) = (self.surroundings.files, self.surroundings.physical(root));
        let among = Search { folder: self.surroundings.file(root), ..found.among.clone() };
        // What an earlier command of the line has moved or linked is not there to be seen yet.
        if !self.moved.is_empty() {
            return None;
        }
        let project = native(&self.surroundings.origin.project.root);
        let (mut pending, mut names, mut count) = (vec![(real.clone(), spelt.to_owned())], Vec::new(), 0);
        // Only a finder that is not held to plain files hands on folders and links.
        if files.kind(root) != Some(Kind::Folder) || (among.follows_links && among.include.is_empty()) {
            names.push(spelt.to_owned());
        }
        while let Some((folder, spelt)) = pending.pop() {
            for (name, kind) in files.entries(&folder).ok()? {
                let (path, name) = (folder.join(&name), name.into_string().ok()?);
                count += 1;
                (count <= MOST_ENTRIES && names.len() <= MOST_NAMES).then_some(())?;
                let is_left_out = |path: &Path| {
                    !among.reads_ignored && !among.picks(&name) && is_ignored(path, project, &real, files)
                };
                if among.passes_over(&path, kind) || (kind == Kind::Folder && is_left_out(&path.join("_"))) {
                    continue;
                }
                let spelt = format!("{}/{name}", spelt.trim_end_matches('/'));
                let is_found = match kind {
                    _ if !among.may_include(&name) => false,
                    Kind::File => among.has_match_in(&path, files) && !is_left_out(&path),
                    Kind::Folder | Kind::Other => among.follows_links,
                };
                names.extend(is_found.then(|| spelt.clone()));
                pending.extend((kind == Kind::Folder).then_some((path, spelt)));
            }
        }
        // Some finders leave out the leading `./`.
        names.iter().all(|name| !is_odd(name.trim_start_matches("./"), found, true)).then_some(names)
    }
}
