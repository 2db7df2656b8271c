//! Finds the secret files, and those under a stricter rule, that a search would print from.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::protected::Protections;
use crate::files::{Files, Kind, native, path_text};
use crate::part::{FilePath, Part, inside};
use crate::rule::Subject;
use crate::search::{Search, Unclear, Unfinished};

/// Enough for the person to see what is at stake.
const MOST_NAMED: usize = 3;

/// Adds a part for each such file. Where the disk cannot be seen, its gate has added them, and has the last word.
pub fn add_leaks(parts: &mut Cow<'_, [Part]>, protections: &Protections<'_>, files: &dyn Files) {
    let given = protections.case.parts.iter();
    let searches = given.filter_map(|part| if let Part::Search(search) = part { Some(search) } else { None });
    for leak in searches.flat_map(|search| leaks(search, protections, files)) {
        if !parts.contains(&leak) {
            parts.to_mut().push(leak);
        }
    }
}

fn leaks(search: &Search, protections: &Protections<'_>, files: &dyn Files) -> Vec<Part> {
    let (origin, top) = (protections.case.origin, &search.folder);
    if files.kind(native(&top.real)) != Some(Kind::Folder) {
        return Vec::new();
    }
    let within = |folder: &FilePath| protections.within(folder, |rule| matches!(rule.subject, Subject::Read(_)));
    let as_the_project =
        |top: &String| FilePath { twin: Some(origin.project.root.clone()), ..FilePath::new(top.clone()) };
    let protected = within(top);
    let worktrees = Vec::from_iter(search.worktrees.iter().map(|top| (top, within(&as_the_project(top)))));
    let is_bound_in_a_worktree = |file: &FilePath| {
        let mut ways = worktrees.iter().filter_map(|(top, folder)| Some((inside(top, &file.real)?, folder)));
        ways.any(|(way, folder)| folder.binds(&Part::Looks(folder.file(way))))
    };
    let below = |way: &str| protected.file(way);
    let leak_from = |file: FilePath| {
        if protected.binds(&Part::Looks(file.clone())) || is_bound_in_a_worktree(&file) {
            return Some(Part::Unknown(format!("it would print from {}, which a rule protects", file.real)));
        }
        file.is_secret(origin).then_some(Part::Read(file))
    };
    if let Some(view) = &search.git {
        let why = match view.names(native(&top.real), &search.needles, files) {
            Ok(names) => return names.iter().map(|name| below(name)).filter_map(leak_from).take(MOST_NAMED).collect(),
            Err(Unclear::Nameless) => "it shows a file by its id, which does not say whether that is a secret",
            Err(Unclear::NoAnswer) => "git did not say in time which files it would print from",
        };
        return vec![Part::Unknown(why.into())];
    }

    let mut found = Vec::new();
    let mut visit = |path: &Path| {
        let name = path_text(path);
        let leak = match inside(&top.real, &name) {
            _ if found.len() >= MOST_NAMED => None,
            Some(rest) => leak_from(below(rest)).filter(|_| search.prints_from(path, &origin.project.root, files)),
            None => Some(Part::Unknown(format!("it follows a link out of the searched folder, to {name}"))),
        };
        found.extend(leak.filter(|leak| !found.contains(leak)));
    };
    // A walk leaves out dependencies, unless it starts among them.
    let named = protected.starts.iter().map(|way| below(way).real);
    let mut starts = named.chain([top.real.clone()]).map(|start| PathBuf::from(native(&start)));
    let why = match starts.try_for_each(|start| search.walk(&start, files, &mut visit)) {
        Ok(()) => return found,
        Err(Unfinished::TooLarge) => "it searches too many files to tell whether it would print a secret".into(),
        Err(Unfinished::LeadsOut(link)) => format!("it follows the link {} out of the searched folder", link.display()),
    };
    found.push(Part::Unknown(why));
    found
}
