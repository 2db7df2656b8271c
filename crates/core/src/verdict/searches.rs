//! Finds the secret files, and those under a stricter rule, that a search would print from.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::{Case, Rules};
use crate::files::{Files, Kind, native, path_text};
use crate::part::{FilePath, Part, inside};
use crate::rule::{Key, PathPattern, Subject};
use crate::search::Search;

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
        FilePath { aliases, twin, ..FilePath::new(join(&top.real)) }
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

    let mut found = Vec::new();
    let mut visit = |path: &Path| {
        let Some(file) = inside(&top.real, &path_text(path)).map(below).filter(|_| found.len() < MOST_NAMED) else {
            return;
        };
        let looked_at = Part::Looks(file.clone());
        let is_bound = binding.iter().any(|rule| rule.matches(&looked_at, case));
        if (is_bound || file.is_secret(origin)) && search.prints_from(path, &origin.project.root, files) {
            let leak = Part::Unknown(format!("the search would print from {}, which a rule protects", file.real));
            let leak = if is_bound { leak } else { Part::Read(file) };
            found.extend((!found.contains(&leak)).then_some(leak));
        }
    };
    // A walk leaves out dependencies, unless it starts among them.
    let mut starts = bound_starts.iter().chain([top]).map(|start| PathBuf::from(native(&start.real)));
    if starts.any(|start| search.walk(&start, files, &mut visit).is_err()) {
        found.push(Part::Unknown("it searches too many files to tell whether it would print a secret".into()));
    }
    found
}
