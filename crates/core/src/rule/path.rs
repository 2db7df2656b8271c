//! Patterns for files.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Reading;
use crate::call::Origin;
use crate::part::{FilePath, inside};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Anchor {
    Project,
    Home,
    Root,
}

impl Anchor {
    /// From the nearest to the farthest.
    pub const ALL: [Anchor; 3] = [Anchor::Project, Anchor::Home, Anchor::Root];

    pub fn folder(self, origin: &Origin) -> Option<&str> {
        match self {
            Anchor::Project => Some(&origin.project.root),
            Anchor::Home => origin.user_home.as_deref(),
            Anchor::Root => Some("/"),
        }
    }

    pub(crate) fn relative<'a>(self, path: &'a str, origin: &Origin) -> Option<&'a str> {
        match self {
            // A Windows path begins with its drive, not with a slash.
            Anchor::Root => Some(path.trim_start_matches('/')),
            _ => inside(self.folder(origin)?, path),
        }
    }
}

/// A glob below a folder that each sandbox has its own idea of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathPattern {
    pub anchor: Anchor,
    pub glob: String,
}

impl PathPattern {
    /// Matches the file at `path` and no other, wherever the project or the home folder is.
    pub fn literal(path: &str, origin: &Origin) -> Self {
        let nearest = Anchor::ALL.into_iter().find_map(|anchor| Some((anchor, anchor.relative(path, origin)?)));
        let (anchor, relative) = nearest.unwrap_or((Anchor::Root, path));
        let mut glob = String::new();
        for c in relative.chars() {
            if WILDCARDS.contains(&c) || matches!(c, ']' | '}' | '\\' | '!') {
                glob.push('\\');
            }
            glob.push(c);
        }
        Self { anchor, glob }
    }

    /// Widens a pattern for a folder to everything in it.
    pub fn and_below(self) -> Self {
        let glob = if self.glob.is_empty() { "**".to_owned() } else { format!("{}/**", self.glob) };
        Self { glob, ..self }
    }

    /// The folders that every match lies in, before the first step that needs matching.
    pub fn fixed_start(&self) -> &str {
        match self.glob.find(|c| WILDCARDS.contains(&c) || c == '\\') {
            Some(wildcard) => self.glob[..wildcard].rsplit_once('/').map_or("", |(start, _)| start),
            None => &self.glob,
        }
    }

    pub(super) fn matches(&self, path: &FilePath, origin: &Origin, reading: Reading) -> bool {
        let relative = |name| self.anchor.relative(name, origin);
        match reading {
            Reading::Narrow => relative(&path.real).is_some_and(|name| glob_matches(&self.glob, name)),
            // Some file systems ignore case, and a rule on a folder binds what is in it.
            Reading::Broad => {
                let glob = self.glob.to_lowercase();
                let below = format!("{glob}/**");
                let mut names = path.names().filter_map(relative).map(str::to_lowercase);
                names.any(|name| glob_matches(&glob, &name) || glob_matches(&below, &name))
            }
        }
    }
}

/// `folder/**` takes in the folder itself.
pub(crate) fn glob_matches(glob: &str, path: &str) -> bool {
    // The leading slash keeps a `!` from negating the pattern.
    let matches = |glob: &str| fast_glob::glob_match(format!("/{glob}"), format!("/{path}"));
    matches(glob) || glob.strip_suffix("/**").is_some_and(matches)
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = match self.anchor {
            Anchor::Project if self.glob.is_empty() || self.glob.starts_with('~') => "./",
            Anchor::Project => "",
            Anchor::Home => "~/",
            Anchor::Root => "/",
        };
        write!(f, "{start}{}", self.glob)
    }
}
