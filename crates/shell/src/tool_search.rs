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
        for folder in own.as_deref().unwrap_or(reads).iter().filter_map(Part::file) {
            // Anywhere else, it is not certain which folder the agent's globs start at.
            let is_at_top = folder.real == here.origin.project.root && folder.real == here.origin.directory;
            let mut search = Search { folder: folder.clone(), ..search_for(&terms) };
            search.narrow_by(&terms.globs, is_at_top.then_some(""));
            parts.push(Part::Search(Box::new(search)));
        }
    }
    parts
}

fn search_for(terms: &SearchTerms) -> Search {
    Search {
        needles: Search::needles_of(terms.pattern.as_deref()),
        // Those that leave hidden files out fall back on a program that does not.
        reads_hidden: true,
        reads_ignored: terms.reads_ignored,
        ..Search::default()
    }
}
