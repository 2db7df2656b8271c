//! Finds the project that a folder belongs to, from git's files and without running git.

use std::fs;
use std::path::{Path, PathBuf};

use countersign_core::call::{Project, ProjectId};
use countersign_core::files::{is_remote, path_text};

use crate::files::true_name;

/// The repository around `directory`. Without one, `fallback` if the directory is inside it, else the directory.
pub fn find(directory: &Path, fallback: Option<&Path>) -> Project {
    let repository = directory.ancestors().find_map(|root| Some((root, git_folder(root)?)));
    let Some((root, (git, head))) = repository else {
        let root = path_text(fallback.filter(|root| directory.starts_with(root)).unwrap_or(directory));
        return Project { id: ProjectId(root.clone()), root, branch: None };
    };
    let shared = shared_folder(&git);
    let main_root = shared.as_deref().map_or(root, checkout_of);
    let remote = read(&shared.as_deref().unwrap_or(&git).join("config")).and_then(|config| remote(&config));
    let id = match remote {
        Some(path) if path.starts_with('.') || (Path::new(&path).has_root() && !is_remote(path.as_ref())) => {
            let origin = main_root.join(path);
            ProjectId::of_remote(&path_text(&origin.canonicalize().unwrap_or(origin)))
        }
        Some(url) => ProjectId::of_remote(&url),
        None => ProjectId(path_text(main_root)),
    };
    Project { id, root: path_text(root), branch: head.trim().strip_prefix("ref: refs/heads/").map(str::to_owned) }
}

/// `root`, unless it is a worktree.
pub fn main_checkout(root: &Path) -> PathBuf {
    git_folder(root).and_then(|(git, _)| shared_folder(&git)).as_deref().map_or(root, checkout_of).to_owned()
}

/// Where git lists the files that it tracks, in the checkout around `directory`.
pub fn index_file(directory: &Path) -> Option<PathBuf> {
    directory.ancestors().find_map(git_folder).map(|(git, _)| git.join("index"))
}

/// A worktree keeps its own HEAD, and shares everything else with the main checkout.
fn shared_folder(git: &Path) -> Option<PathBuf> {
    git.join(read(&git.join("commondir"))?.trim()).canonicalize().ok().map(true_name)
}

fn checkout_of(git: &Path) -> &Path {
    git.parent().filter(|_| git.ends_with(".git")).unwrap_or(git)
}

/// The folder that holds a checkout's `HEAD`, and that file's content.
fn git_folder(root: &Path) -> Option<(PathBuf, String)> {
    let dot_git = root.join(".git");
    let git = match fs::metadata(&dot_git).ok()?.is_dir() {
        true => dot_git,
        false => root.join(read(&dot_git)?.strip_prefix("gitdir:")?.trim()),
    };
    read(&git.join("HEAD")).map(|head| (git, head))
}

/// The URL of `origin`, or else of the first remote.
fn remote(config: &str) -> Option<String> {
    let (mut section, mut first) = ("", None);
    for line in config.lines().map(|line| line.trim_start_matches('\u{feff}').trim()) {
        if let Some(header) = line.strip_prefix('[') {
            section = header.split(']').next().unwrap_or("");
        } else if let Some((key, value)) = line.split_once('=')
            && key.trim().eq_ignore_ascii_case("url")
            && let Some(name) = section.strip_prefix("remote ")
        {
            let url = value.split([';', '#']).next().unwrap_or("").trim().trim_matches('"').to_owned();
            if name.trim() == "\"origin\"" {
                return Some(url);
            }
            first.get_or_insert(url);
        }
    }
    first
}

fn read(path: &Path) -> Option<String> {
    fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
