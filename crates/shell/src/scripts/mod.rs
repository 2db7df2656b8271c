//! A project's own scripts and tasks: what their names say, and the lines that they run.

mod manifests;
mod recipes;

use std::path::{Path, PathBuf};

use countersign_core::activity::{Activity, names_any};
use countersign_core::files::{Files, Kind, path_text};
use countersign_core::text::is_among;

pub use self::manifests::package_scripts;

const LONGEST_FILE: usize = 1 << 20;
const MOST_TASKS: usize = 512;

const CHECKING: &str = "test tests spec specs lint check checks typecheck verify validate fmt format";
const BUILDING: &str = "build package jar boot spotless dependencies dependency assemble compile bundle tsc types type vet clippy eslint prettier biome ruff mypy pytest jest vitest unit e2e \
                        integration smoke coverage cov bench benchmark benchmarks gen generate codegen docs doc dev start serve \
                        preview watch storybook ci all fix clean tidy analyze knip help default precommit analyse \
                        detekt ktlint checkstyle spotbugs rubocop javadoc dokka ksp proto protos protobuf mocks";
const PUBLISHING: &str = "deploy deployment publish release ship rollout promote rollback destroy teardown nuke wipe redeploy \
                          undeploy unpublish";
const SENDING: &str = "push upload";
const DELETING: &str = "delete drop purge prune erase resetdb dropdb";
/// A later word such as `all` or `dev` does not make these everyday work.
const ACTING: &str = "sync apply provision submit send restore truncate flush fresh remove rotate import backfill";
const UNSURE: &str = "prod production staging live migrate migration migrations seed reset db database remote seeder prd stg \
                      mainnet";

/// The endings of files that an interpreter runs.
const SCRIPT_ENDINGS: &str = "js mjs cjs jsx ts mts cts tsx py rb sh php";

/// `None` if the name says nothing.
pub fn by_name(name: &str) -> Option<Activity> {
    let (does_more, starts_with) = (names_any("and then", name), |words| names_any(words, first_word(name)));
    let is_build_for_release = names_any("build assemble bundle compile", name)
        && !does_more
        && !names_any(&PUBLISHING.replace("release", ""), name);
    // `test:deploy` and `deploy.test.ts` test; `test-and-deploy` does not only.
    let is_check =
        names_any(CHECKING, name) && !does_more && ![PUBLISHING, DELETING, SENDING].into_iter().any(starts_with);
    let is_test_file = [".test.", ".spec.", "_test.", "_spec."].iter().any(|mark| name.contains(mark))
        || (name.starts_with("test_") && name.ends_with(".py"));
    Some(match () {
        () if is_test_file => Activity::Everyday,
        () if names_any(PUBLISHING, name) && !is_check && !is_build_for_release => Activity::Dangerous,
        () if names_any(DELETING, name) && !is_check => Activity::Dangerous,
        () if names_any(SENDING, name) && !is_check => Activity::ChangesRemote,
        () if names_any("install uninstall upgrade", name) && !is_check => Activity::Installs,
        () if names_any(UNSURE, name) && !names_any("build", name) && !names_any("lint check", name) => {
            Activity::Unknown
        }
        () if acts(name) => Activity::Unknown,
        () if names_any(CHECKING, name) || names_any(BUILDING, name) => Activity::Everyday,
        () => return None,
    })
}

fn acts(name: &str) -> bool {
    // Before the task in `:core:sync:test` are Gradle's modules.
    let task = name.strip_prefix(':').and_then(|path| path.rsplit(':').next()).unwrap_or(name);
    let is_routine =
        names_any("lint check", task) || [CHECKING, BUILDING].iter().any(|words| names_any(words, first_word(task)));
    names_any(ACTING, task) && !is_routine
}

fn first_word(name: &str) -> &str {
    name.split(|c: char| !c.is_lowercase()).find(|word| !word.is_empty()).unwrap_or("")
}

pub fn is_script_file(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, ending)| is_among(SCRIPT_ENDINGS, ending))
}

/// Whether a subcommand that changes a remote puts the project's work there.
pub fn publishes(verb: &str) -> bool {
    names_any(
        "deploy publish release push upload apply destroy upgrade sync rsync scp up cp vercel netlify pages",
        verb,
    )
}

/// `None` unless it is a shell script.
pub fn shell_text(file: &Path, files: &dyn Files) -> Option<String> {
    let text = files.text(file, LONGEST_FILE)?;
    let first = text.lines().next().unwrap_or("");
    let has_ending = file.extension().is_some_and(|ending| ending == "sh" || ending == "bash" || ending == "zsh");
    let is_for_a_shell = has_ending || (first.starts_with("#!") && first.contains("sh"));
    if !is_for_a_shell {
        return None;
    }
    // Most scripts begin by finding their own folder.
    let folder = path_text(file.parent()?);
    let names = ["$0", "${0}", "${BASH_SOURCE[0]}", "$BASH_SOURCE"].map(|name| format!("$(dirname \"{name}\")"));
    let is_plain = folder.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    Some(names.iter().filter(|_| is_plain).fold(text, |text, name| text.replace(name, &folder)))
}

/// The folders of a repository's packages, which lie one or two below its top.
pub fn members(top: &Path, files: &dyn Files) -> Vec<PathBuf> {
    let below = |folder: &Path| {
        let folders = files.entries(folder).into_iter().flatten().filter(|(name, kind)| {
            *kind == Kind::Folder && name != "node_modules" && !name.as_encoded_bytes().starts_with(b".")
        });
        folders.map(|(name, _)| folder.join(name)).collect::<Vec<_>>()
    };
    let near = below(top).into_iter().flat_map(|folder| [below(&folder), vec![folder]].concat());
    near.filter(|folder| files.kind(&folder.join("package.json")).is_some()).collect()
}

/// One task, as its file has it.
#[derive(Default)]
struct Task {
    /// The tasks that run with it.
    needs: Vec<String>,
    lines: Vec<String>,
}

/// The shell lines that `task` runs, with those of the tasks that it needs. `given` are the command's `NAME=value` words.
///
/// `None` if that is too much to follow.
pub fn task_lines(runner: &str, task: &str, given: &[&str], folder: &Path, files: &dyn Files) -> Option<Vec<String>> {
    let recipes = recipes::Recipes::of(runner, given, folder, files);
    let manifest = manifests::Manifest::of(runner, folder, files);
    let (mut tasks, mut lines, mut done) = (vec![task.to_owned()], Vec::new(), 0);
    while let Some(name) = tasks.get(done) {
        let found = recipes.as_ref().map(|recipes| recipes.task(name));
        let Task { needs, lines: own } = found.or_else(|| Some(manifest.as_ref()?.task(name))).unwrap_or_default();
        done += 1;
        lines.extend(own.into_iter().filter(|line| !line.trim().is_empty()));
        // A makefile's rule also needs plain files, which run nothing.
        for name in needs.into_iter().filter(|name| recipes.as_ref().is_none_or(|recipes| recipes.has(name))) {
            tasks.extend((tasks.len() <= MOST_TASKS && !tasks.contains(&name)).then_some(name));
        }
        let is_too_long = lines.iter().map(String::len).sum::<usize>() > LONGEST_FILE;
        if tasks.len() > MOST_TASKS || is_too_long || recipes.as_ref().is_some_and(recipes::Recipes::is_cut_short) {
            return None;
        }
    }
    Some(lines)
}
