//! What an agent's own search tool would print from.

use std::collections::BTreeMap;

use countersign_core::arguments::Arguments;
use countersign_core::call::SearchTerms;
use serde_json::value::to_raw_value;

/// How a tool that prints matching lines is told which files to read. Each has its text in `pattern`.
pub struct Grep {
    /// The arguments that may name where it looks.
    pub folders: &'static str,
    /// Those that may hold a glob.
    pub globs: &'static str,
    /// Whether spaces and commas part several globs in one text.
    pub splits_globs: bool,
    pub reads_ignored: fn(&Arguments) -> bool,
}

impl Grep {
    /// As most of them run ripgrep.
    pub const USUAL: Grep = Grep { folders: "path", globs: "glob", splits_globs: false, reads_ignored: |_| false };

    pub fn terms(&self, args: &Arguments, mut globs: Vec<String>) -> SearchTerms {
        if self.splits_globs {
            let words = globs.iter().flat_map(|text| text.split_whitespace());
            let each = words.flat_map(|word| word.split(|c| c == ',' && !(word.contains('{') && word.contains('}'))));
            globs = each.map(str::to_owned).collect();
        }
        globs.retain(|glob| !glob.is_empty());
        SearchTerms { folder: None, pattern: args.string("pattern"), globs, reads_ignored: (self.reads_ignored)(args) }
    }
}

/// `args` with `terms` among them, in place of any that the model has written there itself.
pub fn with_terms(args: &Arguments, terms: &[SearchTerms]) -> Option<Arguments> {
    let terms = to_raw_value(terms).ok()?;
    let mut fields: BTreeMap<_, _> = args.fields();
    fields.insert(SearchTerms::FIELD.into(), &terms);
    Arguments::parse(&serde_json::to_string(&fields).ok()?).ok()
}
