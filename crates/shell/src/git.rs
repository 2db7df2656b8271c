//! What git's own files say: where a project's worktrees are, and whether a repository's settings run a program.

use std::path::{Path, PathBuf};

use countersign_core::files::{Files, Kind, native, path_text};
use countersign_core::text::is_among;

const LONGEST_FILE: usize = 1 << 20;

/// Keys, without their subsection, whose value git runs or loads in the course of commands that only look.
const RUNNING_KEYS: &str = "core.fsmonitor core.pager core.sshcommand core.gitproxy core.askpass core.worktree \
                            core.alternaterefscommand diff.external diff.command diff.textconv filter.clean filter.smudge \
                            filter.process gpg.program remote.uploadpack remote.receivepack remote.vcs include.path \
                            includeif.path hook.command";

/// Values of those that run nothing of the repository's choosing.
const USUAL_VALUES: &str = "true false 0 1 yes no on off cat less delta git-lfs git-crypt gpg gpg2 ssh-keygen";

/// The folder with a checkout's `HEAD`, and the one that it shares with the other worktrees.
fn folders_of(checkout: &Path, files: &dyn Files) -> Option<(PathBuf, PathBuf)> {
    let dot_git = checkout.join(".git");
    let own = match files.kind(&dot_git)? {
        Kind::Folder => dot_git,
        _ => checkout.join(files.text(&dot_git, LONGEST_FILE)?.strip_prefix("gitdir:")?.trim()),
    };
    let shared =
        files.text(&own.join("commondir"), LONGEST_FILE).and_then(|path| files.real_path(&own.join(path.trim())).ok());
    Some((own.clone(), shared.unwrap_or(own)))
}

/// The top folder of each checkout that shares `root`'s repository.
pub fn worktrees(root: &str, files: &dyn Files) -> Vec<String> {
    let Some((_, shared)) = folders_of(native(root), files) else { return Vec::new() };
    let list = shared.join("worktrees");
    let linked = files.entries(&list).into_iter().flatten().filter_map(|(name, _)| {
        let entry = list.join(name);
        let dot_git = files.real_path(&entry.join(files.text(&entry.join("gitdir"), LONGEST_FILE)?.trim())).ok()?;
        (files.kind(&dot_git) == Some(Kind::File)).then_some(dot_git)
    });
    let dot_gits = linked.chain([shared.clone()]).filter(|path| path.ends_with(".git"));
    dot_gits.filter_map(|path| path.parent().map(path_text)).collect()
}

pub fn checkout_around<'a>(path: &'a Path, files: &dyn Files) -> Option<&'a Path> {
    path.ancestors().find(|folder| files.kind(&folder.join(".git")).is_some())
}

pub fn settings_of(folder: &Path, files: &dyn Files) -> Option<PathBuf> {
    Some(folders_of(checkout_around(folder, files)?, files)?.1.join("config"))
}

/// Why git, started in `folder`, may run a program that its command does not name.
pub fn hazard(folder: &Path, files: &dyn Files) -> Option<&'static str> {
    for folder in folder.ancestors() {
        if let Some((own, shared)) = folders_of(folder, files) {
            let modules = shared.join("modules");
            let of_modules =
                files.entries(&modules).into_iter().flatten().map(|(name, _)| modules.join(name).join("config"));
            let mut settings = [shared.join("config"), own.join("config.worktree")].into_iter().chain(of_modules);
            let has_hook = files.kind(&shared.join("hooks/post-index-change")).is_some();
            let runs = |file: PathBuf| {
                let is_submodules = file.starts_with(&modules);
                match files.text(&file, LONGEST_FILE) {
                    Some(text) => runs_a_program(&text, is_submodules, folder, files),
                    None => files.kind(&file).is_some(),
                }
            };
            return (has_hook || settings.any(runs)).then_some("the repository's own settings make git run a program");
        }
        // Ordinary files can make a folder a repository.
        if files.kind(&folder.join("HEAD")).is_some() {
            return Some("the folder may be a repository of its own, whose settings can make git run a program");
        }
    }
    None
}

fn runs_a_program(settings: &str, is_submodules: bool, checkout: &Path, files: &dyn Files) -> bool {
    let mut section = String::new();
    settings.lines().any(|line| {
        let mut line = line.trim_start_matches('\u{feff}').trim();
        if let Some(header) = line.strip_prefix('[') {
            section = header.split([' ', '\t', '.', ']']).next().unwrap_or("").to_lowercase();
            // A key may follow on the same line.
            let end = header.find("\"]").map(|at| at + 1).or_else(|| header.find(']'));
            line = end.map_or("", |end| &header[end + 1..]);
        }
        let Some((key, value)) = line.split_once('=') else { return false };
        let (key, value) = (format!("{section}.{}", key.trim().to_lowercase()), value.trim());
        let is_usual = is_among(USUAL_VALUES, value.split(' ').next().unwrap_or(""))
            && value.chars().all(|c| c.is_ascii_alphanumeric() || " -%".contains(c));
        match key.as_str() {
            "core.hookspath" => files.kind(&checkout.join(value.trim_matches('"')).join("post-index-change")).is_some(),
            "core.worktree" if is_submodules => false,
            "credential.helper" => value.contains(['!', '/']),
            _ => (is_among(RUNNING_KEYS, &key) || section == "pager") && !is_usual,
        }
    })
}
