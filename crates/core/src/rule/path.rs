//! Patterns for files.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Reading;
use crate::call::Origin;
use crate::part::{FilePath, inside};
use crate::places::{is_secret_path, later_running_steps};
use crate::spelling::Spelling;

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
        inside(self.folder(origin)?, path)
    }
}

/// A glob below a folder that each sandbox has its own idea of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

    /// A wildcard does not reach files that run later, unless the pattern spells their name.
    pub(super) fn may_write(&self, file: &FilePath, origin: &Origin) -> bool {
        let glob = self.glob.to_lowercase();
        let is_spelt = |step: &&str| glob.split('/').any(|spelt| spelt == *step);
        file.telling_names(origin).take(1).all(|name| later_running_steps(&name).iter().all(is_spelt))
    }

    /// Nor does it reach secrets, unless the pattern is for a file or folder that is named like one.
    pub(super) fn may_read(&self, file: &FilePath, origin: &Origin) -> bool {
        let is_for_one_file = !self.glob.replace("\\*", "").contains('*');
        is_for_one_file || !file.is_secret(origin) || is_secret_path(&format!("/{}", self.glob.to_lowercase()))
    }

    pub(super) fn matches(&self, path: &FilePath, origin: &Origin, reading: Reading) -> bool {
        let relative = |name| self.anchor.relative(name, origin);
        match reading {
            Reading::Narrow => {
                let twin = path.twin.as_deref().filter(|_| self.anchor == Anchor::Project);
                [path.real.as_str()]
                    .into_iter()
                    .chain(twin)
                    .chain(path.usual.as_deref().filter(|_| self.anchor == Anchor::Root))
                    .filter_map(relative)
                    .any(|name| glob_matches(&self.glob, name))
            }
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

impl std::str::FromStr for PathPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text, Spelling::NATIVE)
    }
}

impl PathPattern {
    /// A final slash means everything in that folder.
    pub fn parse(text: &str, spelling: Spelling) -> Result<Self, String> {
        let text = spelling.portable(text);
        let (anchor, rest) = match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => (Anchor::Home, rest),
            Some(_) => return Err("only your own home folder can be written with ~; give the whole path".into()),
            None if text.starts_with('/') => (Anchor::Root, text.as_str()),
            None => (Anchor::Project, text.as_str()),
        };
        let mut steps = Vec::<&str>::new();
        for step in rest.split('/').filter(|step| !matches!(*step, "" | ".")) {
            match step {
                ".." if steps.pop().is_some_and(|folder| !folder.contains(WILDCARDS)) => {}
                ".." => return Err("a path cannot lead out of its start with `..`; begin it with / or ~/".into()),
                step => steps.push(step),
            }
        }
        let glob = steps.join("/");
        let mut chars = glob.chars();
        let mut open = Vec::new();
        while let Some(c) = chars.next() {
            match (c, open.last()) {
                ('\\', _) if !chars.next().is_some_and(|next| next.is_ascii_punctuation()) => {
                    return Err("a backslash only escapes a wildcard here; separate folders with /".into());
                }
                (']', Some('[')) | ('}', Some('{')) => drop(open.pop()),
                ('[' | '{', None | Some('{')) => open.push(c),
                _ => {}
            }
        }
        if !open.is_empty() {
            return Err("a [ or { in the path is never closed; close it, or put a backslash before it".into());
        }
        let pattern = Self { anchor, glob };
        Ok(if text.ends_with('/') && !pattern.glob.ends_with("**") { pattern.and_below() } else { pattern })
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = match self.anchor {
            Anchor::Project if self.glob.is_empty() => ".",
            Anchor::Project if self.glob.starts_with('~') => "./",
            Anchor::Project => "",
            Anchor::Home if self.glob.is_empty() => "~",
            Anchor::Root if self.glob.is_empty() => "/.",
            Anchor::Home => "~/",
            Anchor::Root => "/",
        };
        write!(f, "{start}{}", self.glob)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::{Project, ProjectId};

    #[test]
    fn on_windows_every_spelling_names_the_same_file() {
        let portable = |path| Spelling::Windows.portable(path);
        let project = Project { id: ProjectId("shop".into()), root: portable(r"C:\Work\Shop"), branch: None };
        let origin = Origin { project, ..Origin::of("") };
        for rule in [r"assets\icons\", "Assets/Icons/**", r"c:\work\shop\assets\icons\*.png"] {
            let pattern = PathPattern::parse(rule, Spelling::Windows).unwrap();
            for (path, expected) in [
                ("C:/Work/Shop/assets/icons/tray.png", true),
                (r"\\?\c:\work\shop\ASSETS\icons.\tray.png::$DATA", true),
                (r"C:\Work\Shop\assets\icons2\tray.png", false),
                (r"D:\Work\Shop\assets\icons\tray.png", false),
            ] {
                let file = FilePath::new(portable(path));
                assert_eq!(pattern.matches(&file, &origin, Reading::Narrow), expected, "{rule} {path}");
            }
        }
    }
}
