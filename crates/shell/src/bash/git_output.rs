//! Whether a git command prints what is in files, and which question tells what files those are.

use countersign_core::activity::Activity;
use countersign_core::files::path_text;
use countersign_core::part::{Part, inside};
use countersign_core::search::{GitView, Search, Shown};
use countersign_core::text::is_among;

use super::{Analysis, Folders};
use crate::git;
use crate::programs::{Role, Usage};
use crate::word::ShellWord;

/// They bring nothing of this checkout into view that was not there before.
const KEEPING_VERBS: &str = "fetch push remote ls-remote config archive format-patch clean";

impl Analysis<'_> {
    /// For a repository whose settings run no program, since git is then asked.
    pub(super) fn git_output(&mut self, usage: &Usage, at: &Folders) -> Vec<Part> {
        let verb = usage.form.verb[1..].join(" ");
        let (before, after) = usage.operands();
        let texts = |operands: &[(Role, ShellWord)]| -> Vec<_> {
            let naming = operands.iter().filter(|(role, _)| !matches!(role, Role::Pattern | Role::Text));
            naming.map(|(_, word)| word.known().filter(|_| !word.starts_at_home).map(str::to_owned)).collect()
        };
        let after = after.map(|after| [vec![Some("--".to_owned())], texts(after)].concat());
        let words: Option<Vec<_>> = texts(before).into_iter().chain(after.into_iter().flatten()).collect();
        let patterns: Option<Vec<_>> = usage.with_role(Role::Pattern).map(ShellWord::known).collect();
        let needles = Search::needles_of(patterns.filter(|_| !usage.has("prints-all")).unwrap_or_default());

        let mut parts = Vec::new();
        for folder in at.each().map(|folder| self.surroundings.physical(folder)) {
            let Some(top) = git::checkout_around(&folder, self.surroundings.files) else { continue };
            let within = inside(&path_text(top), &path_text(&folder)).unwrap_or("").to_owned();
            let view = |shown| match (&words, shown) {
                (Some(words), _) => GitView { shown, within: within.clone(), words: words.clone() },
                (None, Shown::Uncommitted { .. }) => GitView { shown, within: within.clone(), words: Vec::new() },
                (None, _) => GitView { shown: Shown::Anything, within: within.clone(), words: Vec::new() },
            };
            if let Some(shown) = shown_by(&verb, usage) {
                let untracked = (verb == "grep" && usage.is_given("--untracked"))
                    .then(|| GitView { words: Vec::new(), ..view(Shown::Uncommitted { untracked: true }) });
                let earlier = self.made_visible.iter().filter(|_| shown != Shown::Objects).cloned();
                for view in [view(shown)].into_iter().chain(untracked).chain(earlier) {
                    let (folder, needles) = (self.surroundings.file(top), needles.clone());
                    parts.push(Part::Search(Box::new(Search {
                        folder,
                        needles,
                        git: Some(view),
                        ..Search::default()
                    })));
                }
            }
            let made_visible = match verb.as_str() {
                _ if usage.form.activity() == Activity::Looks => continue,
                _ if usage.form.verb.get(1).is_some_and(|first| is_among(KEEPING_VERBS, first)) => continue,
                "add" => view(Shown::Uncommitted { untracked: !usage.is_given("-u") }),
                "commit" => GitView { words: Vec::new(), ..view(Shown::Uncommitted { untracked: false }) },
                "stash" | "stash push" | "stash save" => view(Shown::Uncommitted { untracked: usage.is_given("-u") }),
                _ if shown_by(&verb, usage).is_some() => continue,
                _ => view(Shown::Anything),
            };
            if !self.made_visible.contains(&made_visible) {
                self.made_visible.push(made_visible);
            }
        }
        parts
    }
}

/// `None` if it prints nothing from inside a file that it does not name.
fn shown_by(verb: &str, usage: &Usage) -> Option<Shown> {
    let (has_patch, staged) = (usage.has("patch"), usage.is_given("--cached"));
    // An option that is not listed may take the next one for its value.
    let is_summary = usage.has("summary") && !has_patch && !usage.has_unlisted;
    let is_wide = usage.has("widens") || (usage.has_unlisted && verb != "diff");
    Some(match verb {
        _ if usage.is_given("--no-index") => return None,
        "diff" | "show" | "range-diff" if is_summary => return None,
        "diff" | "show" if is_wide => Shown::Anything,
        "diff" => Shown::Changes { staged },
        "show" if most_commits(usage).is_none() && (usage.is_given("-n") || usage.is_given("-#")) => {
            Shown::Commits { walks: true, most: None }
        }
        "show" => Shown::Commits { walks: false, most: most_commits(usage) },
        "log" | "whatchanged" if has_patch && !is_wide => Shown::Commits { walks: true, most: most_commits(usage) },
        "stash show" if has_patch => Shown::Stash,
        "grep" if ["-l", "-L", "-q", "-c"].iter().any(|option| usage.is_given(option)) => return None,
        "grep" | "archive" => Shown::Files { staged },
        "cat-file" if !["-t", "-s", "-e"].iter().any(|option| usage.is_given(option)) => Shown::Objects,
        "status" | "commit" | "add" | "stash" | "stash push" if has_patch => Shown::Uncommitted { untracked: false },
        // By itself, a revision is where the patches begin.
        "format-patch"
            if usage.operands().0.iter().all(|(_, word)| word.text.contains("..")) && !usage.is_given("--root") =>
        {
            Shown::Commits { walks: true, most: most_commits(usage) }
        }
        "range-diff" | "format-patch" => Shown::Anything,
        _ if has_patch => Shown::Anything,
        _ => return None,
    })
}

/// Only if those are the newest ones.
fn most_commits(usage: &Usage) -> Option<u32> {
    let counts = usage.values_of("-n").chain(usage.values_of("-#")).map(|count| count.known()?.parse().ok());
    counts.collect::<Option<Vec<u32>>>()?.into_iter().max().filter(|_| !usage.has("filters"))
}
