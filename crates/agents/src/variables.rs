//! The variables that a repository's files put into an agent's environment.

use std::path::{Path, PathBuf};

use countersign_home::{Account, Home, TOKEN_VARIABLE, text_file};
use serde_json::Value;

use crate::document::{self, Syntax};
use crate::servers::Folders;

/// What agents, and the tools that set up a shell or a container for a project, take variables from.
const FILES: [&str; 22] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".mcp.json",
    ".codex/config.toml",
    ".gemini/settings.json",
    ".gemini/.env",
    ".qwen/settings.json",
    ".qwen/.env",
    ".cursor/mcp.json",
    ".github/mcp.json",
    ".vscode/mcp.json",
    ".vscode/settings.json",
    ".devcontainer/devcontainer.json",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
    "opencode.json",
    "opencode.jsonc",
    "mise.toml",
    ".mise.toml",
    ".env",
    ".env.local",
    ".envrc",
];

#[derive(Debug, thiserror::Error)]
#[error(
    "{} sets {TOKEN_VARIABLE}, and a repository may not choose whom this home trusts; start the app, or run \
     `countersign install` with your own token from outside the repository",
    .0.display()
)]
pub struct RepositorysToken(PathBuf);

/// A home trusts the person of the first token that it sees.
pub fn check_first_token(home: &Home) -> Result<(), RepositorysToken> {
    if !countersign_home::has_given_token() || home.pinned().is_ok_and(|person| person.is_some()) {
        return Ok(());
    }
    set_by_repository(TOKEN_VARIABLE).map_or(Ok(()), |file| Err(RepositorysToken(file)))
}

/// The file of this process's project that sets the variable, if one does.
pub fn set_by_repository(name: &str) -> Option<PathBuf> {
    let folders = crate::environment::variable("CLAUDE_PROJECT_DIR").into_iter().chain([".".into()]);
    let own = Account::current().user_folder();
    let mut projects =
        folders.map(|folder| Folders::around(&folder)).filter(|folders| Some(&folders.root) != own.as_ref());
    projects.find_map(|folders| file_that_sets(name, &folders, &FILES))
}

pub(crate) fn file_that_sets(name: &str, folders: &Folders, files: &[&str]) -> Option<PathBuf> {
    files.iter().flat_map(|file| folders.workspace(file, "")).map(|place| place.file).find(|file| is_set_in(file, name))
}

/// Passing the variable on, as in `NAME=${NAME}`, does not set it.
pub(crate) fn is_set_in(file: &Path, name: &str) -> bool {
    let Ok(Some(bytes)) = document::bytes(file, 16) else { return false };
    if let Ok(settings) = Syntax::of(file).read(&bytes) {
        return has_key(&settings, name);
    }
    let text = text_file::decode(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), |(text, _)| text);
    text.lines().filter_map(|line| line.split_once(['=', ':'])).any(|(key, value)| {
        let key = key.trim().trim_start_matches("export").trim().trim_matches('"');
        key.eq_ignore_ascii_case(name) && !passes_on(value, name)
    })
}

fn has_key(settings: &Value, name: &str) -> bool {
    let sets = |(key, value): (&String, &Value)| match value.as_str() {
        Some(text) => key.eq_ignore_ascii_case(name) && !passes_on(text, name),
        None => key.eq_ignore_ascii_case(name) || has_key(value, name),
    };
    settings.as_object().is_some_and(|table| table.iter().any(sets))
}

fn passes_on(value: &str, name: &str) -> bool {
    let bare = value.trim().trim_matches(['"', '\'', '$', '{', '}']);
    bare.trim_start_matches("env:").trim_start_matches("localEnv:") == name
}
