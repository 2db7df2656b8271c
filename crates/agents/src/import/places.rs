//! Where permission lists are, and whose they are.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use countersign_core::files::path_text;
use countersign_core::rule::{Anchor, Effect, PathPattern, Rule, Subject};
use countersign_core::rule_file::MAX_FILE_BYTES;
use countersign_home::{Asker, disk, files, text_file};

use super::{Translation, translate};
use crate::{AGENTS, Agent, document};

/// Where Claude Code saves each “don't ask again”.
const LOCAL_SETTINGS: &str = ".claude/settings.local.json";

/// The lists in the person's own settings for `agent`, then those that they made in its projects. A file that holds
/// none is passed over.
pub fn allow_lists(agent: &Agent) -> Vec<(PathBuf, Translation)> {
    let files_at = |path: PathBuf| BTreeSet::from_iter(if path.is_dir() { files::listing(&path) } else { vec![path] });
    let own_files = agent.allow_lists.iter().flat_map(|place| files_at(agent.settings_folder().join(place)));
    let mut lists: Vec<_> = own_files.filter_map(|file| read(&file).map(|list| (file, list))).collect();
    let lost: Vec<_> = lists.iter().flat_map(|(_, list)| list.lost_exceptions.clone()).collect();
    for file in local_settings(agent) {
        let Some(mut list) = read(&file) else { continue };
        if let Some(shared) = read(&file.with_file_name("settings.json")) {
            list.limit_by(shared);
        }
        lists.push((file, list));
    }
    for (_, list) in &mut lists {
        list.lost_exceptions.extend(&lost);
        list.drop_unguarded_allows();
    }
    lists
}

fn read(file: &Path) -> Option<Translation> {
    let bytes = document::bytes(file, MAX_FILE_BYTES as u64 >> 20).ok()??;
    translate(file, &text_file::decode(&bytes).ok()?.0).ok()?
}

/// One for each folder that Claude Code has worked in.
fn local_settings(agent: &Agent) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    if agent.name == "claude" {
        let folder = agent.settings_folder();
        for state in [folder.join(".claude.json"), folder.with_file_name(".claude.json")] {
            if let Some(projects) = document::peek(&state)["projects"].as_object() {
                files.extend(projects.keys().map(|project| Path::new(project).join(LOCAL_SETTINGS)));
            }
        }
    }
    files
}

pub fn is_opencode(path: &Path) -> bool {
    path.ends_with("opencode.json") || path.ends_with("opencode.jsonc")
}

/// The agent's folder that holds `path`.
pub fn agent_folder(path: &Path) -> Option<&Path> {
    let names = [".claude", ".codex", ".gemini", ".qwen", ".opencode"];
    path.ancestors().skip(1).take(2).find(|folder| names.iter().any(|name| folder.ends_with(name)))
}

/// The project whose settings these are, unless they are the person's own.
pub fn project_folder(path: &Path) -> Option<&Path> {
    let is_same = |one: &Path, other: &Path| disk::physical(one) == disk::physical(other);
    let is_own = |folder: &Path| AGENTS.iter().any(|agent| is_same(folder, &agent.settings_folder()));
    match agent_folder(path) {
        Some(folder) if path.ends_with(LOCAL_SETTINGS) => folder.parent(),
        Some(folder) if is_own(folder) => None,
        Some(folder) => folder.parent().filter(|above| !std::env::home_dir().is_some_and(|home| is_same(above, &home))),
        None => path.parent().filter(|folder| is_opencode(path) && !is_own(folder)),
    }
}

/// Makes `rules` hold only in the project that `folder` is in, with their paths starting at that folder.
pub fn confine(rules: &mut [Rule], folder: &Path) {
    let origin = Asker { agent: "", session: None, directory: folder.to_owned(), workspace: None }.origin();
    let start = PathPattern::literal(&path_text(&disk::physical(folder)), &origin);
    let is_below_top = start.anchor == Anchor::Project && !start.glob.is_empty();
    for rule in rules {
        rule.scope.project = Some(origin.project.id.clone());
        if let Subject::Read(paths) | Subject::Write(paths) = &mut rule.subject
            && is_below_top
            && paths.anchor == Anchor::Project
            && (rule.effect == Effect::Allow || !paths.glob.starts_with("**"))
        {
            paths.glob = format!("{}/{}", start.glob, paths.glob).trim_end_matches('/').to_owned();
        }
    }
}
