//! The examples in docs/examples, run as a reader would run them.

use std::fs;
use std::path::{Path, PathBuf};

use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, write};
use countersign_tests::{binary, eventually};
use serde_json::json;

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/examples").join(name)
}

fn start(machine: &Machine, name: &str, args: &[&str]) -> Running {
    let path = format!("{}:{}", binary("countersign").parent().unwrap().display(), std::env::var("PATH").unwrap());
    Running::start(machine.program(example(name)).args(args).env("PATH", path))
}

#[test]
fn the_shell_script_runs_its_command_only_once_allowed() {
    let mut console = Console::start();
    let (machine, name) = (console.machine.clone(), "old cache; ls");
    let folder = machine.project.join(name);
    write(&folder.join("a"), "");

    console.answers("deny", start(&machine, "clear-cache.sh", &[name])).exits(1).says("The user denied");
    assert!(folder.exists());
    let asked = console.answers_with(json!({ "answer": "once" }), start(&machine, "clear-cache.sh", &[name]));
    assert_eq!(asked["args"]["command"], r"rm -r -- old\ cache\;\ ls");
    assert!(!folder.exists());

    write(&folder.join("a"), "");
    start(&console.kill(), "clear-cache.sh", &[name]).end().exits(3).says("unreachable");
    assert!(folder.exists());
}

#[test]
fn the_python_function_runs_only_once_allowed() {
    let mut console = Console::start();
    let machine = console.machine.clone();
    let (ledger, refund) = (machine.project.join("refunds.jsonl"), || start(&machine, "refund.py", &["A1", "1250"]));

    let refused = refund();
    let asked = console.request();
    assert_eq!((&asked["server"], &asked["tool"]), (&json!("shop"), &json!("refund")));
    assert_eq!(asked["args"], json!({ "order": "A1", "cents": 1250, "note": "" }));
    console.answer_with(&asked, json!({ "answer": "deny", "reason": "it was refunded before" }));
    refused.end().exits(1).says("it was refunded before");
    assert!(!ledger.exists());

    console.answers("always", refund()).exits(0);
    console.is_not_asked(refund()).exits(0);
    assert_eq!(fs::read_to_string(ledger).unwrap().lines().count(), 2);
}

#[test]
fn the_log_gets_a_line_before_and_after_an_approval() {
    let mut console = Console::start();
    let log = console.machine.path("approvals.log");
    console
        .approve(&["notify", "set", "log", "--", example("log_approvals.py").to_str().unwrap(), log.to_str().unwrap()])
        .exits(0);
    console.answers("once", console.machine.ask_shell("make deploy")).exits(0);
    let lines = eventually("the log", || fs::read_to_string(&log).ok().filter(|text| text.matches('\n').count() == 2));
    let words: Vec<_> = lines.lines().map(|line| line.split_once("  ").unwrap().1).collect();
    assert_eq!(words, ["waiting  Run make deploy", "allowed  Run make deploy"]);
}
