//! A stricter rule may name a folder through a link, and then binds the files in it under their real names too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Case;
use crate::files::{Files, Kind, lexical, native, path_text};
use crate::part::{FilePath, inside};
use crate::rule::{Anchor, PathPattern};

/// From this many names in one folder, to list it is cheaper than to look at each.
const WORTH_A_LISTING: usize = 8;

/// A folder or file that a stricter rule names, and that is really somewhere else.
pub struct Link {
    pub real: String,
    spelt: PathBuf,
}

/// Gives `file` the names that stricter rules have for it.
pub fn add_aliases(file: &mut FilePath, links: &[Link]) {
    for Link { real, spelt } in links {
        let alias = inside(real, &file.real).map(|rest| path_text(&lexical(&spelt.join(rest))));
        file.aliases.extend(alias.filter(|alias| !file.aliases.contains(alias)));
    }
}

/// None where the disk cannot be seen. Files then have the names that their gate reported, and that gate has the last word.
pub fn among(bound_folders: &[PathPattern], case: &Case<'_>, files: &dyn Files) -> Vec<Link> {
    if !case.may_reach_files() {
        return Vec::new();
    }
    let link = |(anchor, path): (Anchor, &str)| -> Option<Link> {
        let from_root = format!("/{path}/");
        let start = native(anchor.folder(case.origin)?);
        // On Windows the drive is the first step below the root.
        let rest = native(if cfg!(windows) && start == Path::new("/") { &from_root } else { path });
        let (spelt, real) = (start.join(rest), path_text(&files.follow(start, rest).ok()?));
        (real != path_text(&lexical(&spelt))).then_some(Link { real, spelt })
    };
    let mut by_parent = BTreeMap::<_, Vec<_>>::new();
    for folder in bound_folders {
        let parent = folder.glob.rsplit_once('/').map_or("", |(parent, _)| parent);
        by_parent.entry((folder.anchor, parent)).or_default().push((folder.anchor, &folder.glob[..]));
    }
    // Windows has second names that are no links.
    by_parent.retain(|&(anchor, parent), named| {
        let is_plain = |start| has_no_link(&native(start).join(parent), 8 * named.len(), files);
        cfg!(windows)
            || named.len() < WORTH_A_LISTING
            || link((anchor, parent)).is_some()
            || !anchor.folder(case.origin).is_some_and(is_plain)
    });
    by_parent.into_values().flatten().filter_map(link).collect()
}

/// Whether a look at no more than `most` of a folder's entries shows that none is a link.
fn has_no_link(folder: &Path, most: usize, files: &dyn Files) -> bool {
    let is_plain = |(index, (_, kind))| index < most && kind != Kind::Other;
    files.entries(folder).is_ok_and(|entries| entries.enumerate().all(is_plain))
}
