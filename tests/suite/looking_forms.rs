//! Runs each example that claims only to look with the real programs, under strace.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Stdio;

use countersign_tests::isolation::isolated;
use countersign_tests::world::{Machine, files_in, write};

/// Each of these must have had an example run, so that a bare machine cannot pass by skipping.
const REQUIRED: &str = "awk bash cat cut date diff du find git grep gzip head jq ls sed sort stat tail uniq wc";

const OPENS: &str = "open openat openat2";
const SENDS: &str = "connect sendto sendmsg sendmmsg";
const CHANGES: &str = "creat mkdir mkdirat mknod mknodat link linkat symlink symlinkat rename renameat renameat2 unlink \
                       unlinkat rmdir truncate chmod fchmodat chown lchown fchownat utimensat";

fn examples() -> Vec<String> {
    let mut files = files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/shell/programs"));
    files.retain(|file| file.extension().is_some_and(|extension| extension == "txt"));
    files.sort();
    let text: String = files.iter().map(|file| fs::read_to_string(file).unwrap() + "\n").collect();
    text.lines()
        .filter_map(|line| line.split_once(" : "))
        .filter(|(claim, _)| claim.split(' ').take(2).eq(["example", "looks"]))
        .map(|(_, command)| command.to_owned())
        .collect()
}

fn program_of(command: &str) -> &str {
    command.split(' ').find(|word| !word.contains('=')).unwrap_or_default()
}

fn succeeds(machine: &Machine, line: &str, argument: &str) -> bool {
    machine.program("bash").args(["-c", line, "bash", argument]).output().unwrap().status.success()
}

fn machine_with_a_project() -> Machine {
    let machine = Machine::default();
    fs::remove_dir_all(machine.project.join(".git")).unwrap();
    for (file, content) in [("README.md", "# shop\n"), ("src/a.js", "let a = 1\n"), (".env", "KEY=1\n")] {
        write(&machine.project.join(file), content);
    }
    let setup = "git init -q -b main && git remote add origin \"$1\" && git add README.md src \
                 && git -c user.name=Ann -c user.email=ann@example.com commit -q -m Start";
    assert!(succeeds(&machine, setup, "https://github.com/acme/shop"));
    machine
}

/// Whether a line of the trace changes a file or addresses the network. A try counts, even if it failed.
fn acts(line: &str) -> bool {
    let Some((start, arguments)) = line.split_once('(') else { return false };
    let is_among = |calls: &str| calls.split(' ').any(|call| start.split(' ').next_back() == Some(call));
    let file = arguments.split('"').nth(1).unwrap_or_default();
    // Git refreshes its index through this file whenever it compares the work tree.
    if file.ends_with(".git/index.lock") || (file.starts_with("/dev/") && !file.starts_with("/dev/shm/")) {
        return false;
    }
    let writes = ["O_WRONLY", "O_RDWR", "O_CREAT", "O_TRUNC"].iter().any(|flag| arguments.contains(flag));
    is_among(CHANGES) || (is_among(OPENS) && writes) || (is_among(SENDS) && arguments.contains("sa_family=AF_INET"))
}

fn acts_of(machine: &Machine, command: &str) -> Vec<String> {
    let trace = machine.path("trace");
    // The question mark lets strace pass over a call that this architecture lacks.
    let calls = format!("trace=?{}", [OPENS, SENDS, CHANGES].join(" ").replace(' ', ",?"));
    let mut strace = machine.program("strace");
    strace.args(["-f", "-qq", "-e", &calls, "-o"]).arg(&trace);
    strace.args(["timeout", "-k", "1", "30", "bash", "-c", "--", command]).stdin(Stdio::null());
    let output = strace.output().unwrap();
    let traced = fs::read_to_string(&trace).unwrap_or_default();
    assert!(!traced.is_empty(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    fs::remove_file(trace).unwrap();
    let mut found: Vec<_> = traced.lines().filter(|line| acts(line)).map(str::to_owned).collect();
    if matches!(output.status.code(), Some(124 | 137) | None) {
        found.push("did not end by itself".into());
    }
    found
}

#[test]
fn what_claims_to_look_changes_no_file_and_reaches_no_network() {
    isolated(|| {
        let machine = machine_with_a_project();
        for command in ["sort -o out README.md", "mv out moved", "rm moved", "echo >/dev/tcp/127.0.0.1/9"] {
            assert!(!acts_of(&machine, command).is_empty(), "the trace missed what `{command}` does");
        }

        let (examples, mut ran, mut faults) = (examples(), BTreeSet::new(), Vec::new());
        for command in examples.iter().filter(|command| succeeds(&machine, "command -v -- \"$1\"", program_of(command)))
        {
            ran.extend(command.split(" | ").map(program_of));
            if let Some(act) = acts_of(&machine, command).first() {
                faults.push(format!("{command}\n    {act}"));
            }
        }
        assert!(faults.is_empty(), "{} examples do more than look:\n{}", faults.len(), faults.join("\n"));
        for program in REQUIRED.split(' ') {
            assert!(succeeds(&machine, "command -v \"$1\"", program), "{program} is not installed");
            assert!(ran.contains(program), "no example ran {program}");
        }
    });
}
