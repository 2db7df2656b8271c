//! Checks every line of the descriptions in `programs/`, and runs their examples.

use std::fs;
use std::path::Path;
use std::process::Command;

use countersign_core::activity::Activity;
use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Dialect, Origin, Project, ProjectId};
use countersign_core::files::path_text;
use countersign_core::part::Part;
use countersign_core::rule::RuleIndex;
use countersign_core::time::Timestamp;
use countersign_core::verdict::{Case, Terms, judge};
use countersign_home::disk::{Disk, physical};
use countersign_shell::{Guard, HookFiles};

/// Each line that is not blank or a comment, after its file's name and its number.
fn lines() -> Vec<(String, String)> {
    let mut lines = Vec::new();
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("programs")).unwrap().map(Result::unwrap) {
        let (name, text) = (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap());
        let numbered = text.lines().map(str::trim).zip(1..).filter(|_| name.ends_with(".txt"));
        let telling = numbered.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        lines.extend(telling.map(|(line, number)| (format!("{name}:{number}"), line.to_owned())));
    }
    lines
}

#[test]
fn every_line_means_something() {
    let lines = lines().into_iter().filter(|(_, line)| !line.starts_with("example "));
    let mistakes: Vec<_> =
        lines.filter_map(|(place, line)| Some(format!("{place}: {}", countersign_shell::mistake_in(&line)?))).collect();
    assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
}

#[test]
fn every_example_holds() {
    let stage = tempfile::tempdir().unwrap();
    let (home, root) = (physical(stage.path()).join("user"), physical(stage.path()).join("user/shop"));
    fs::create_dir_all(root.join("src")).unwrap();
    let git = |arguments: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=A", "-c", "user.email=a@example.com"]).args(arguments.split(' ')).current_dir(&root);
        assert!(git.env("HOME", &home).status().unwrap().success(), "{arguments}");
    };
    git("init -q -b main");
    for (file, text) in [("README.md", "hi"), (".env", "KEY=1"), ("src/a.js", "let a")] {
        fs::write(root.join(file), text).unwrap();
        git(&format!("add {file}"));
        git("commit -q -m more");
    }
    let project =
        Project { id: ProjectId("github.com/acme/shop".into()), root: path_text(&root), branch: Some("main".into()) };
    let origin =
        Origin { project, directory: path_text(&root), user_home: Some(path_text(&home)), ..Origin::of("test") };
    let hook_files = || HookFiles { paths: Vec::new(), agents: Vec::new() };
    let guard = Guard { state: stage.path().join("state"), hook_files, process_name: |_| None };

    let (mut faults, mut count) = (Vec::new(), 0);
    for (place, line) in lines() {
        let Some((wanted, command)) = line.strip_prefix("example ").and_then(|rest| rest.split_once(" : ")) else {
            continue;
        };
        let call = Call {
            action: Action::Shell { command: command.into(), dialect: Dialect::Bash },
            args: Arguments::default(),
        };
        let parts = countersign_shell::parts(&call, &origin, &Disk, &guard).unwrap();
        let parts =
            judge(&Case::new(&call, &parts, &origin, Timestamp(0)), &Terms::NONE, &RuleIndex::default(), &Disk).parts();
        let needed = parts.iter().filter(|part| !part.needs_no_allow());
        let worst = needed.map(|part| part.activity(&origin).unwrap_or(Activity::Unknown)).max().unwrap();
        let is_at = |file: &countersign_core::part::FilePath, name: &str| {
            let path = name.strip_prefix("~/").map_or_else(|| root.join(name), |rest| home.join(rest));
            file.real == path_text(&physical(&path))
        };
        let holds = |claim: &str| match claim.split_once('=') {
            Some(("reads", name)) => parts.iter().any(|part| matches!(part, Part::Read(file) if is_at(file, name))),
            Some(("writes", name)) => parts.iter().any(|part| matches!(part, Part::Write(file) if is_at(file, name))),
            _ => worst.name() == claim,
        };
        if !wanted.split_whitespace().all(holds) {
            let found = parts.iter().map(|part| match part {
                Part::Command(command) => format!("{part} {:?} for {:?}", command.form.activities, command.form.beyond),
                _ => part.to_string().replace(&path_text(&root), "."),
            });
            faults.push(format!(
                "{place}: {command}: {}, not {wanted}: {}",
                worst.name(),
                found.collect::<Vec<_>>().join("; ")
            ));
        }
        count += 1;
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(count > 500, "only {count} examples were found");
}
