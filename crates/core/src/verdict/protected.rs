//! Which files in a folder stricter rules bind, for a call that goes through all of it.

use std::sync::Arc;

use super::links::{self, Link};
use super::{Case, Rules};
use crate::part::{FilePath, Part, inside};
use crate::rule::{Key, PathPattern, Rule};

/// What stricter rules name, and where those of them lead that are links.
pub struct Protections<'a> {
    pub case: &'a Case<'a>,
    pub rules: &'a dyn Rules,
    pub folders: &'a [PathPattern],
    pub links: &'a [Link],
}

pub struct ProtectedFolder<'a> {
    all: &'a Protections<'a>,
    top: FilePath,
    /// The way from the top to each folder in it that a stricter rule names.
    pub starts: Vec<String>,
    /// A stricter rule names the top itself.
    pub is_named: bool,
    binding: Vec<Arc<Rule>>,
}

impl Protections<'_> {
    /// With the stricter rules that `is_wanted` picks.
    pub fn within(&self, folder: &FilePath, is_wanted: impl Fn(&Rule) -> bool) -> ProtectedFolder<'_> {
        let (origin, mut top) = (self.case.origin, folder.clone());
        links::add_aliases(&mut top, self.links);
        let spelt = |folder: &PathPattern| {
            Some(format!("{}/{}", folder.anchor.folder(origin)?.trim_end_matches('/'), folder.glob))
        };
        // Stricter rules ignore case.
        let way_to = |path: String| {
            let start = |name: &str| path.get(..name.len()).filter(|start| start.to_lowercase() == name.to_lowercase());
            top.names().find_map(|name| inside(start(name)?, &path)).map(str::to_owned)
        };
        let paths = self.folders.iter().filter_map(spelt).chain(self.links.iter().map(|link| link.real.clone()));
        let (to_the_top, starts): (Vec<_>, _) = paths.filter_map(way_to).partition(String::is_empty);
        let mut found =
            ProtectedFolder { all: self, top, starts, is_named: !to_the_top.is_empty(), binding: Vec::new() };

        let starts = found.starts.iter().map(|way| found.file(way));
        let probes = Vec::from_iter(starts.chain([found.top.clone()]).map(Part::Looks));
        let keys = Vec::from_iter(probes.iter().flat_map(|probe| Key::of_part(probe, origin)));
        let binds = |rule: &&Arc<Rule>| is_wanted(rule) && rule.bound_paths().is_some() && rule.scope.holds(self.case);
        let filed = self.rules.for_case(&Case { parts: &probes, ..*self.case });
        found.binding = filed.under(&keys).filter(binds).cloned().collect();
        found
    }
}

impl ProtectedFolder<'_> {
    /// The file that `way` leads to from the top, with all of its names.
    pub fn file(&self, way: &str) -> FilePath {
        let (top, join) = (&self.top, |folder: &String| format!("{}/{way}", folder.trim_end_matches('/')));
        let mut file = FilePath {
            aliases: top.aliases.iter().map(join).collect(),
            twin: top.twin.as_ref().map(join),
            usual: top.usual.as_ref().map(join),
            ..FilePath::new(join(&top.real))
        };
        links::add_aliases(&mut file, self.all.links);
        file
    }

    pub fn has_rules(&self) -> bool {
        !self.binding.is_empty()
    }

    pub fn binds(&self, part: &Part) -> bool {
        self.binding.iter().any(|rule| rule.matches(part, self.all.case))
    }
}
