//! Finds the secret files, and those under a stricter rule, that a search would print from.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::{Case, Rules};
use crate::files::{Files, Kind, native, path_text};
use crate::part::{FilePath, Part, inside};
use crate::rule::{Key, PathPattern, Subject};
use crate::search::{Search, Unclear, Unfinished};

/// Enough for the person to see what is at stake.
const MOST_NAMED: usize = 3;

/// Adds a part for each such file. Where the disk cannot be seen, its gate has added them, and has the last word.
pub fn add_leaks(
    parts: &mut Cow<'_, [Part]>,
    case: &Case<'_>,
    bound_folders: &[PathPattern],
    rules: &dyn Rules,
    files: &dyn Files,
) {
    let searches =
        case.parts.iter().filter_map(|part| if let Part::Search(search) = part { Some(search) } else { None });
    for leak in searches.flat_map(|search| leaks(search, case, bound_folders, rules, files)) {
        if !parts.contains(&leak) {
            parts.to_mut().push(leak);
        }
    }
}

fn leaks(search: &Search, case: &Case<'_>, bound: &[PathPattern], rules: &dyn Rules, files: &dyn Files) -> Vec<Part> {
    let (origin, top) = (case.origin, &search.folder);
    if files.kind(native(&top.real)) != Some(Kind::Folder) {
        return Vec::new();
    }
    let below = |rest: &str| {
        let join = |folder: &String| format!("{}/{rest}", folder.trim_end_matches('/'));
        let (aliases, twin) = (top.aliases.iter().map(join).collect(), top.twin.as_ref().map(join));
        FilePath { aliases, twin, usual: top.usual.as_ref().map(join), ..FilePath::new(join(&top.real)) }
    };
    let start_of = |folder: &PathPattern| {
        let path = format!("{}/{}", folder.anchor.folder(origin)?.trim_end_matches('/'), folder.glob);
        top.names().find_map(|name| inside(name, &path)).filter(|rest| !rest.is_empty()).map(below)
    };
    let bound_starts: Vec<_> = bound.iter().filter_map(start_of).collect();
    let probes: Vec<_> = bound_starts.iter().chain([top]).cloned().map(Part::Looks).collect();
    let stricter = rules.for_case(&Case { parts: &probes, ..*case });
    let keys: Vec<_> = probes.iter().flat_map(|probe| Key::of_part(probe, origin)).collect();
    let binding: Vec<_> = stricter
        .under(&keys)
        .filter(|rule| {
            matches!(rule.subject, Subject::Read(_)) && rule.bound_paths().is_some() && rule.scope.holds(case)
        })
        .collect();

    let leak_from = |file: FilePath| {
        let looked_at = Part::Looks(file.clone());
        if binding.iter().any(|rule| rule.matches(&looked_at, case)) {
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
    let mut starts = bound_starts.iter().chain([top]).map(|start| PathBuf::from(native(&start.real)));
    let why = match starts.try_for_each(|start| search.walk(&start, files, &mut visit)) {
        Ok(()) => return found,
        Err(Unfinished::TooLarge) => "it searches too many files to tell whether it would print a secret".into(),
        Err(Unfinished::LeadsOut(link)) => format!("it follows the link {} out of the searched folder", link.display()),
    };
    found.push(Part::Unknown(why));
    found
}
