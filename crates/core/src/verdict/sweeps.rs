//! Finds a file under a stricter rule that would change with a whole folder, as when that is moved, removed or copied over.

use std::borrow::Cow;
use std::path::Path;

use super::protected::Protections;
use crate::files::{Files, native, path_text};
use crate::part::{FilePath, Part, inside};
use crate::rule::Subject;
use crate::search::{Search, is_a_dependency};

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
    let target = protections.within(folder, |rule| matches!(rule.subject, Subject::Write(_)));
    // Of a folder that is bound itself, the rule has the last word.
    if !target.has_rules() || target.binds(&Part::Write(folder.clone())) {
        return None;
    }
    folder.contents_of.iter().find_map(|source| {
        let everything = Search { folder: FilePath::new(source.clone()), reads_hidden: true, ..Search::default() };
        let mut found = None;
        let mut visit = |path: &Path| {
            if found.is_none()
                && let Some(file) = inside(source, &path_text(path)).map(|way| target.file(way))
                && target.binds(&Part::Write(file.clone()))
            {
                found = Some(format!("it would change {}, which a rule protects", file.real));
            }
        };
        let source = native(source);
        let starts = Vec::from_iter(target.starts.iter().map(|way| source.join(way)));
        starts.iter().filter(|start| files.kind(start).is_some()).for_each(|start| visit(start));
        // Dependencies count only where a rule names a place among them.
        let is_the_persons = !is_a_dependency(&source.file_name().unwrap_or_default().to_string_lossy());
        let mut starts = starts.iter().map(Path::new).chain(is_the_persons.then_some(source));
        let walked = starts.try_for_each(|start| everything.walk(start, files, &mut visit));
        found.or(walked.err().map(|_| "it changes too many files to tell whether a rule protects one".into()))
    })
}
