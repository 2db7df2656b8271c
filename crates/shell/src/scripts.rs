//! A project's own scripts and tasks: what their names say, and the lines that they run.

use std::path::{Path, PathBuf};

use countersign_core::activity::{Activity, names_any};
use countersign_core::files::{Files, Kind};
use countersign_core::text::is_among;

const LONGEST_FILE: usize = 1 << 20;
const MOST_TASKS: usize = 64;

const CHECKING: &str = "test tests spec specs lint check checks typecheck verify validate fmt format";
const BUILDING: &str = "build package jar boot spotless dependencies dependency assemble compile bundle tsc types type vet clippy eslint prettier biome ruff mypy pytest jest vitest unit e2e \
                        integration smoke coverage cov bench benchmark benchmarks gen generate codegen docs doc dev start serve \
                        preview watch storybook ci all fix clean tidy analyze knip help default precommit";
const PUBLISHING: &str = "deploy deployment publish release ship rollout promote rollback destroy teardown nuke wipe";
const SENDING: &str = "push upload";
const DELETING: &str = "delete drop purge prune erase";
const UNSURE: &str = "prod production staging live migrate migration migrations seed reset db database remote";

/// The endings of files that an interpreter runs.
const SCRIPT_ENDINGS: &str = "js mjs cjs jsx ts mts cts tsx py rb sh php";

/// `None` if the name says nothing.
pub fn by_name(name: &str) -> Option<Activity> {
    let is_build_for_release =
        names_any("build assemble bundle compile", name) && !names_any(&PUBLISHING.replace("release", ""), name);
    // `test:deploy` and `deploy.test.ts` test; `test-and-deploy` does not only.
    let is_check =
        names_any(CHECKING, name) && !names_any("and then", name) && !names_any(PUBLISHING, first_word(name));
    let is_test_file = [".test.", ".spec.", "_test."].iter().any(|mark| name.contains(mark))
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
        () if names_any(CHECKING, name) || names_any(BUILDING, name) => Activity::Everyday,
        () => return None,
    })
}

fn first_word(name: &str) -> &str {
    name.split(|c: char| !c.is_lowercase()).find(|word| !word.is_empty()).unwrap_or("")
}

pub fn is_script_file(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, ending)| is_among(SCRIPT_ENDINGS, ending))
}

/// Whether a line is worth reading as a command, in search of a deployment. Most are not, and reading takes time.
pub fn may_publish(line: &str) -> bool {
    let line = line.trim_start();
    let words = "deploy publish release push upload apply destroy upgrade sync rsync scp up prod cp vercel netlify pages dropdb reset clean down";
    !line.starts_with('#')
        && line.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| !word.is_empty() && is_among(words, word))
}

pub fn shell_lines(file: &Path, files: &dyn Files) -> Vec<String> {
    let text = files.text(file, LONGEST_FILE).unwrap_or_default();
    let first = text.lines().next().unwrap_or("");
    let is_shell =
        file.extension().is_some_and(|ending| ending == "sh") || (first.starts_with("#!") && first.contains("sh"));
    if is_shell { text.replace("\\\n", " ").lines().map(str::to_owned).collect() } else { Vec::new() }
}

/// The scripts of the nearest `package.json`.
pub fn package_scripts(folder: &Path, files: &dyn Files) -> std::collections::BTreeMap<String, String> {
    #[derive(serde::Deserialize)]
    struct Package {
        scripts: std::collections::BTreeMap<String, String>,
    }
    let text = folder.ancestors().find_map(|folder| files.text(&folder.join("package.json"), LONGEST_FILE));
    let package = text.and_then(|text| serde_json::from_str::<Package>(text.trim_start_matches('\u{feff}')).ok());
    package.map(|package| package.scripts).unwrap_or_default()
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

/// The lines that `task` runs, with those of the tasks that it names.
pub fn task_lines(runner: &str, task: &str, folder: &Path, files: &dyn Files) -> Vec<String> {
    let first_of = |names: &str| names.split(' ').find_map(|name| files.text(&folder.join(name), LONGEST_FILE));
    match runner {
        "make" | "gmake" | "just" => {
            let names = if runner == "just" { "justfile Justfile .justfile" } else { "GNUmakefile makefile Makefile" };
            let text = first_of(names).unwrap_or_default().replace("\\\n", " ");
            following(task, |name| recipe(&text, name))
        }
        "npm" | "pnpm" | "yarn" | "bun" | "turbo" | "nx" | "lerna" => {
            let scripts = package_scripts(folder, files);
            following(task, |name| {
                let lines = ["pre", "", "post"].iter().filter_map(|stage| scripts.get(&format!("{stage}{name}")));
                let lines: Vec<_> = lines.cloned().collect();
                let named =
                    lines.iter().flat_map(|line| line.split_whitespace()).filter(|word| scripts.contains_key(*word));
                (named.map(str::to_owned).collect(), lines)
            })
        }
        _ => Vec::new(),
    }
}

/// `look_up` gives the tasks that one names, and its own lines.
fn following(task: &str, look_up: impl Fn(&str) -> (Vec<String>, Vec<String>)) -> Vec<String> {
    let (mut tasks, mut lines, mut done) = (vec![task.to_owned()], Vec::new(), 0);
    while done < tasks.len().min(MOST_TASKS) {
        let (named, own) = look_up(&tasks[done]);
        lines.extend(own);
        for name in named {
            tasks.extend((!tasks.contains(&name)).then_some(name));
        }
        done += 1;
    }
    lines
}

/// With no name, the first recipe.
fn recipe(text: &str, name: &str) -> (Vec<String>, Vec<String>) {
    let (mut needed, mut lines, mut is_in_it, mut is_first) = (Vec::new(), Vec::new(), false, true);
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')) {
        if line.starts_with([' ', '\t']) {
            lines.extend(is_in_it.then(|| line.trim_start_matches([' ', '\t', '@', '-', '+']).to_owned()));
        } else if let Some((targets, rest)) =
            line.split_once(':').filter(|(head, rest)| !rest.starts_with('=') && !head.starts_with('.'))
        {
            is_in_it = if name.is_empty() { std::mem::take(&mut is_first) } else { is_among(targets, name) };
            let (others, inline) = rest.split_once(';').unwrap_or((rest, ""));
            if is_in_it {
                needed.extend(others.split_whitespace().map(str::to_owned));
                lines.push(inline.to_owned());
            }
        }
    }
    (needed, lines)
}
