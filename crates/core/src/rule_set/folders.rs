//! The folders that stricter rules name, for a gate to see whether any is a link.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Pointer, RuleSet, Source};
use crate::rule::{PathPattern, Rule};

/// The header goes out with every change, so it does not grow past this.
const MOST_IN_HEADER: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum BoundFolders {
    Listed(Vec<PathPattern>),
    InBody(Pointer),
}

impl BoundFolders {
    pub fn of(folders: &BTreeSet<&PathPattern>, add_to_body: impl FnOnce(&[u8]) -> Pointer) -> Self {
        if folders.len() > MOST_IN_HEADER {
            Self::InBody(add_to_body(crate::to_json(folders).as_bytes()))
        } else {
            Self::Listed(folders.iter().copied().cloned().collect())
        }
    }
}

impl<S: Source> RuleSet<S> {
    /// `None` if the body lacks them.
    pub(super) fn bound_folders(&self) -> Option<&[PathPattern]> {
        match &self.header.bound_folders {
            BoundFolders::Listed(folders) => Some(folders),
            BoundFolders::InBody(list) => {
                self.folders.get_or_init(|| serde_json::from_slice(&self.follow(*list).ok()?).ok()).as_deref()
            }
        }
    }
}

pub(super) fn bound_folder(rule: &Rule) -> Option<PathPattern> {
    rule.bound_paths().map(|paths| PathPattern { anchor: paths.anchor, glob: paths.fixed_start().to_owned() })
}

/// Each costs a look at the disk on every call that names a file.
pub fn bound_folders<'a>(rules: impl Iterator<Item = &'a Rule>) -> Vec<PathPattern> {
    Vec::from_iter(BTreeSet::from_iter(rules.filter_map(bound_folder)))
}
