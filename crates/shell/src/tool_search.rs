//! A search by one of the agent's own tools.

use countersign_core::call::{Access, Call, SearchTerms};
use countersign_core::part::Part;
use countersign_core::search::Search;

use crate::Surroundings;

/// One for each folder among `reads`, if the call is a search.
pub fn parts(call: &Call, reads: &[Part], here: &Surroundings<'_>) -> Vec<Part> {
    if call.action.kind() != "read" {
        return Vec::new();
    }
    let mut parts = Vec::new();
    for terms in call.search_terms() {
        let own = terms.folder.as_ref().map(|folder| here.access(Access::Read, folder));
        let search = search_for(terms);
        for folder in own.as_deref().unwrap_or(reads).iter().filter_map(Part::file) {
            parts.push(Part::Search(Box::new(Search { folder: folder.clone(), ..search.clone() })));
        }
    }
    parts
}

fn search_for(terms: SearchTerms) -> Search {
    let (excluded, include): (Vec<_>, Vec<_>) = terms.globs.into_iter().partition(|glob| glob.starts_with('!'));
    Search {
        needles: Search::needles_of(terms.pattern.as_deref()),
        include,
        exclude: excluded.iter().map(|glob| glob[1..].to_owned()).collect(),
        // Those that leave hidden files out fall back on a program that does not.
        reads_hidden: true,
        reads_ignored: terms.reads_ignored,
        ..Search::default()
    }
}
