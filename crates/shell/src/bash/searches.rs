//! A folder that a command reads all of, and which of its files that comes to.

use std::path::PathBuf;

use countersign_core::files::Kind;
use countersign_core::part::{FilePath, Part};
use countersign_core::search::Search;

use super::Analysis;
use super::operands::Named;
use crate::programs::{Role, Usage};
use crate::word::ShellWord;

impl Analysis<'_> {
    /// With `is_whole`, the program does not search, but takes whatever is there.
    pub(super) fn search(&mut self, word: &ShellWord, is_whole: bool, named: &mut Named<'_>) {
        if let Some((folder, names)) = own_glob(word, named.usage) {
            let start = named.parts.len();
            self.search(&folder, is_whole, named);
            for part in &mut named.parts[start..] {
                if let Part::Search(search) = part {
                    search.include.push(names.to_owned());
                }
            }
            return;
        }
        let start = named.parts.len();
        let is_folder = |path: &PathBuf| self.surroundings.files.kind(path) == Some(Kind::Folder);
        let is_folder = self.paths_of(word, named.at).is_some_and(|paths| paths.iter().any(is_folder));
        self.open(word, Part::Read, named);
        if !is_folder {
            return;
        }
        let usage = &named.usage;
        let mut search = match &word.found {
            // A program that searches may be handed a folder, and go through all of it.
            Some(found) if !is_whole && found.among.follows_links => {
                Search { include: Vec::new(), skips: Vec::new(), ..found.among.clone() }
            }
            Some(found) => found.among.clone(),
            None => narrowed(word, is_whole, usage),
        };
        // The line may have changed what is ignored.
        search.reads_ignored |= self.lately_written().iter().any(|file| file.ends_with("ignore"));
        let patterns: Option<Vec<_>> = usage.with_role(Role::Pattern).map(ShellWord::known).collect();
        let prints_all = (is_whole && word.found.is_none()) || usage.has("prints-all");
        let needles = Search::needles_of(patterns.filter(|_| !prints_all).unwrap_or_default());
        // Otherwise those of the command that found the files still hold.
        if !needles.is_empty() {
            search.needles = needles;
        }

        let folders: Vec<_> = named.parts[start..].iter().filter_map(Part::file).cloned().collect();
        let of_folder = |folder| Search { folder: FilePath { argument: None, ..folder }, ..search.clone() };
        named.parts.extend(folders.into_iter().map(|folder| Part::Search(Box::new(of_folder(folder)))));
    }
}

/// For a glob that the program expands by itself: the folder that it starts in, and its last step.
pub(super) fn own_glob<'w>(word: &'w ShellWord, usage: &Usage) -> Option<(ShellWord, &'w str)> {
    let text = word.known().filter(|_| usage.has("globs"))?;
    let start = text[..text.find(['*', '?', '{'])?].rsplit_once('/').map_or(".", |(start, _)| start);
    let folder = ShellWord { starts_at_home: word.starts_at_home, ..ShellWord::literal(start) };
    Some((folder, text.rsplit('/').next()?))
}

/// These programs take braces as letters, and differ on what a `/` means.
fn plain_globs(usage: &Usage, role: Role) -> impl Iterator<Item = &str> {
    let globs = usage.with_role(role).filter_map(ShellWord::known);
    let globs = globs.map(move |glob| if role == Role::ExcludeFolders { glob.trim_end_matches('/') } else { glob });
    globs.filter(|glob| !glob.contains(['{', '/']))
}

/// What options such as `--exclude-dir` leave out.
pub fn skipped_by(usage: &Usage) -> Vec<String> {
    let folders = plain_globs(usage, Role::ExcludeFolders).map(|glob| format!("**/{glob}/"));
    folders.chain(plain_globs(usage, Role::Exclude).map(|glob| format!("**/{glob}"))).collect()
}

/// By the program's own options.
fn narrowed(folder: &ShellWord, is_whole: bool, usage: &Usage) -> Search {
    let follows_links = usage.has("follows-links");
    let mut search = Search {
        exclude: plain_globs(usage, Role::ExcludeFiles).map(str::to_owned).collect(),
        skips: skipped_by(usage),
        reads_hidden: is_whole || usage.has("hidden"),
        // A link that is not ignored may lead to a file that is.
        reads_ignored: is_whole || usage.has("ignored") || follows_links,
        follows_links,
        ..Search::default()
    };
    let from = folder.text.trim_start_matches("./").trim_end_matches('/');
    let is_below = !folder.starts_at_home && !folder.text.starts_with('/') && !from.contains("..");
    let globs: Vec<_> = usage.with_role(Role::Include).map(|word| word.known().unwrap_or("*").to_owned()).collect();
    search.narrow_by(&globs, is_below.then_some(if from == "." { "" } else { from }));
    // To grep, a `!` is a letter.
    if usage.is_given("--include") && globs.iter().any(|glob| glob.starts_with('!')) {
        search.skips.clear();
    }
    search
}
