//! A stricter rule may name a folder through a link, and then binds the files in it under their real names too.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::Case;
use crate::files::{Files, lexical, native, path_text};
use crate::part::{Part, inside};
use crate::rule::PathPattern;

/// Gives each file the names that stricter rules have for it.
///
/// Where the disk cannot be seen, the names are those that its gate reported, and that gate has the last word.
pub fn add_aliases(parts: &mut Cow<'_, [Part]>, case: &Case<'_>, bound_folders: &[PathPattern], files: &dyn Files) {
    if parts.iter().all(|part| part.file().is_none()) {
        return;
    }
    let link = |folder: &PathPattern| -> Option<(String, PathBuf)> {
        let from_root = format!("/{}/", folder.glob);
        let start = native(folder.anchor.folder(case.origin)?);
        // On Windows the drive is the first step below the root.
        let rest = native(if cfg!(windows) && start == Path::new("/") { &from_root } else { &folder.glob });
        let (spelt, real) = (start.join(rest), path_text(&files.follow(start, rest).ok()?));
        (real != path_text(&lexical(&spelt))).then_some((real, spelt))
    };
    for (real, spelt) in bound_folders.iter().filter_map(link) {
        for file in parts.to_mut().iter_mut().filter_map(Part::file_mut) {
            let alias = inside(&real, &file.real).map(|rest| path_text(&lexical(&spelt.join(rest))));
            if let Some(alias) = alias
                && !file.aliases.contains(&alias)
            {
                file.aliases.push(alias);
            }
        }
    }
}
