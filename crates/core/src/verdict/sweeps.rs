//! Finds a file under a stricter rule that would change with a whole folder, as when that is moved, removed or copied over.

use std::borrow::Cow;
use std::collections::HashSet;

use super::protected::Protections;
use crate::files::{Files, Kind, native};
use crate::part::{FilePath, Part};
use crate::rule::Subject;
use crate::search::{MOST_ENTRIES, is_a_dependency};

/// Adds a part for each such folder. Where the disk cannot be seen, its gate has added them, and has the last word.
pub fn add_protected(parts: &mut Cow<'_, [Part]>, protections: &Protections<'_>, files: &dyn Files) {
    for part in protections.case.parts {
        if let Part::Write(folder) = part
            && !folder.contents_of.is_empty()
            && !protections.folders.is_empty()
            && let Some(found) = protected_in(folder, protections, files).map(Part::Unknown)
            && !parts.contains(&found)
        {
            parts.to_mut().push(found);
        }
    }
}

/// Says why the person is asked.
fn protected_in(folder: &FilePath, protections: &Protections<'_>, files: &dyn Files) -> Option<String> {
    // A rule that binds the folder itself has had its say.
    let (whole, case) = (Part::Write(folder.clone()), protections.case);
    let target =
        protections.within(folder, |rule| matches!(rule.subject, Subject::Write(_)) && !rule.matches(&whole, case));
    if !target.has_rules() {
        return None;
    }
    let protected = |way: &str| {
        let file = target.file(way);
        target
            .binds(&Part::Write(file.clone()))
            .then(|| format!("it would change {}, which a rule protects", file.real))
    };
    // Dependencies count only where a rule names a place among them.
    let is_the_persons = target.is_named || !is_a_dependency(folder.real.rsplit('/').next().unwrap_or_default());
    let mut budget = MOST_ENTRIES;
    for source in folder.contents_of.iter().map(|source| native(source)) {
        let mut pending =
            Vec::from_iter(target.starts.iter().filter(|way| files.kind(&source.join(way)).is_some()).cloned());
        if let Some(found) = pending.iter().find_map(|way| protected(way)) {
            return Some(found);
        }
        pending.extend(is_the_persons.then(String::new));
        let mut seen = HashSet::new();
        while let Some(way) = pending.pop() {
            if !seen.insert(way.clone()) {
                continue;
            }
            for (name, kind) in files.entries(&source.join(&way)).into_iter().flatten() {
                let Some(left) = budget.checked_sub(1) else {
                    return Some("it changes too many files to tell whether a rule protects one".into());
                };
                budget = left;
                let name = name.to_string_lossy();
                let below = if way.is_empty() { name.to_string() } else { format!("{way}/{name}") };
                if let Some(found) = protected(&below) {
                    return Some(found);
                }
                pending.extend((kind == Kind::Folder && !is_a_dependency(&name)).then_some(below));
            }
        }
    }
    None
}
