//! Finding calls in history, exporting them, and allowing a missed one.

use std::path::Path;

use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, rule_file, write};
use countersign_tests::{assert_has, eventually};
use serde_json::{Value, json};

#[track_caller]
fn found(machine: &Machine, filter: &[&str]) -> Vec<Value> {
    let mut entries = machine.run(&[&["history", "--json"], filter].concat()).exits(0).json_lines();
    entries.retain(|entry| entry["kind"] != "admin");
    entries
}

#[test]
fn each_filter_finds_its_calls_and_no_others() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    person.import(&rule_file(&[("allow", "shell", "make"), ("allow", "shell", "cargo"), ("deny", "shell", "rm")]));
    person.import("[[rule]]\neffect = 'deny'\nshell = 'cargo fmt publish'\ntrial = true\n");
    let body = r#"{"body":"first\nÜberweisung 日本語 deinstitutionalisations","n":9007199254740993}"#;
    laptop.ask(&["--shell", "make docs && cargo fmt publish", "--session", "s9"]).end().exits(0);
    laptop.hook(&laptop.payload("Bash", json!({ "command": "rm -r drafts" }))).end().decides("deny");
    person.answers("once", laptop.ask(&["--server", "crm.eu", "--tool", "note", "--args", body])).exits(0);
    person.answers_with(json!({ "answer": "deny", "reason": "wrong region" }), laptop.ask_tool("crm_eu", "note"));
    laptop.ask(&["--read", "README.md"]).end().exits(0);
    let all = laptop.history(|entries| entries.len() == 5);
    let id_of = |words: &str| {
        let rule = laptop.rules().into_iter().find(|rule| rule.to_string().contains(words)).unwrap();
        rule["id"].as_str().unwrap().to_owned()
    };
    let (third, on_trial, allowing) = (all[2]["time"].as_str().unwrap(), id_of("cargo fmt publish"), id_of("make"));

    let table: &[(&[&str], &[usize])] = &[
        (&["--search", "DRAFT"], &[1]),
        (&["--search", "publish docs"], &[0]),
        (&["--search", "publish drafts"], &[]),
        (&["--search", "überw"], &[2]),
        (&["--search", "本語"], &[2]),
        (&["--search", "deinstitutionalisation"], &[2]),
        (&["--search", "deinstitutionalisationz"], &[]),
        (&["--search", "9007199254740993"], &[2]),
        (&["--search", "region"], &[3]),
        (&["--search", "-r \"drafts* (:"], &[1]),
        (&["--search", "drafts OR docs"], &[]),
        (&["--server", "crm.eu"], &[2]),
        (&["--tool", "note"], &[2, 3]),
        (&["--tool", "shell", "--limit", "1"], &[1]),
        (&["--agent", "claude"], &[1]),
        (&["--session", "s9"], &[0]),
        (&["--project", "example.com/acme/shop"], &[0, 1, 2, 3, 4]),
        (&["--project", ".", "--limit", "2"], &[3, 4]),
        (&["--project", "example.com/acme"], &[]),
        (&["--outcome", "denied_by_rule"], &[1]),
        (&["--outcome", "denied_by_person,allowed_by_default"], &[3, 4]),
        (&["--outcome", "allowed_by_person", "--server", "crm_eu"], &[]),
        (&["--since", third], &[2, 3, 4]),
        (&["--until", third, "--tool", "note"], &[]),
        (&["--since", "1h", "--until", third], &[0, 1]),
        (&["--until", "2001-01-31"], &[]),
        (&["--rule", &on_trial], &[0]),
        (&["--rule", &allowing], &[0]),
    ];
    for (filter, expected) in table {
        let place = |entry: &Value| all.iter().position(|one| one["id"] == entry["id"]).unwrap();
        assert_eq!(Vec::from_iter(found(&laptop, filter).iter().map(place)), *expected, "{filter:?}");
    }
    laptop.run(&["history", "--outcome", "denied"]).exits(2).says("denied_by_rule");
    laptop.run(&["history", "--since", "soon"]).exits(2).says("2026-01-31");

    let days = laptop.run(&["history", "days", "--last", "2", "--json"]).exits(0).json_lines();
    let total = |column| days.iter().map(|day| day[column].as_u64().unwrap()).sum::<u64>();
    assert_eq!(["allowed", "asked", "denied"].map(total), [2, 4, 1], "two of those asked are the imports");
}

#[test]
fn a_long_history_is_listed_whole_and_in_order() {
    let laptop = Console::start().kill();
    countersign_tests::history::fill(&laptop.home, 1_100);
    let all = found(&laptop, &[]);
    assert!(all.len() == 1_100 && all.is_sorted_by(|a, b| a["time"].as_str() < b["time"].as_str()));
    assert_eq!(found(&laptop, &["--search", "acme", "--limit", "600"]), all[500..]);
    laptop.run(&["history", "verify"]).exits(0).says("1,100 entries");
}

#[test]
fn an_export_has_no_formula_and_no_control_character() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    person.import("[[rule]]\neffect = 'allow'\nserver = 'crm'\ntool = '*'\n");
    let table = [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("\t=1", "\\t=1"),
        ("a;=1", "a;'=1"),
        ("é, \"x\"\r\n=1", "é, \"x\"\\u{000D}\\n=1"),
        ("\x1b[2J\u{202e}", "\\u{001B}[2J\\u{202E}"),
    ];
    for (text, _) in table {
        laptop.ask(&["--server", "crm", &format!("--tool={text}"), &format!("--session={text}")]).end().exits(0);
    }
    laptop.history(|entries| entries.len() == table.len());

    let csv = laptop.run(&["history", "--csv", "--server", "crm"]).exits(0).out;
    assert!(csv.starts_with('\u{feff}') && csv.ends_with("\r\n"));
    let read = "import csv, json; print(json.dumps(list(csv.DictReader(open(0, encoding='utf-8-sig', newline='')))))";
    let rows = Running::fed(laptop.program("python3").args(["-c", read]), csv).end().exits(0).json_lines().remove(0);
    for column in ["tool", "session", "subject"] {
        let cells = rows.as_array().unwrap().iter().map(|row| row[column].as_str().unwrap());
        assert_eq!(Vec::from_iter(cells), table.map(|(_, cell)| cell));
    }
    for format in [&["history"][..], &["history", "--json"]] {
        assert!(!laptop.run(format).exits(0).out.contains(['\x1b', '\r', '\u{202e}']));
    }
}

#[test]
fn a_missed_call_that_is_allowed_runs_once_on_its_retry_and_nothing_else_does() {
    let mut person = Console::start();
    let token = person.invite(&[]);
    let (laptop, sandbox) = (person.machine.clone(), Machine::sandbox(&token));
    let deploy = "deployctl up --password FAKE-pw-1";
    let mut tries = 0;
    eventually("a request to be delivered, and missed", || {
        tries += 1;
        sandbox
            .ask(&["--shell", deploy, "--timeout", "1s", "--json"])
            .end()
            .out
            .contains("\"unanswered\"")
            .then_some(())
    });
    let missed = laptop.history(|entries| entries.len() == tries).remove(tries - 1);
    let (mut person, allow) = (person.restart(), ["history", "allow", missed["id"].as_str().unwrap()]);
    laptop.run(&["history", "--outcome", "unanswered"]).says(allow[2]);

    let shown = person.answers_with(json!({ "answer": "deny" }), laptop.start(&allow));
    assert_has(shown["args"]["change"].as_str().unwrap(), deploy);
    person.approve(&allow).exits(0);
    let mut person = person.restart();
    person.answers("deny", sandbox.ask_shell("deployctl up --password FAKE-pw-2")).exits(1);
    person.answers("deny", Machine::sandbox(&token).ask_shell(deploy)).exits(1);
    person.is_not_asked(sandbox.ask_shell(deploy)).exits(0);
    person.answers("deny", sandbox.ask_shell(deploy)).exits(1);
    laptop.run(&allow).exits(1).says("no missed request");
    assert_eq!(laptop.rules(), [Value::Null; 0]);
}

#[test]
fn a_retry_is_the_same_call_however_it_describes_itself() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let hook = |input: Value, wait: &str| {
        let payload = laptop.payload("Bash", input).to_string();
        countersign_tests::process::Running::fed(&mut laptop.command(&["hook", "claude", "--timeout", wait]), payload)
    };
    let first = hook(json!({ "command": "make deploy", "description": "Deploy the site" }), "3s");
    let missed = person.request();
    first.end().decides("deny");
    laptop.history(|entries| entries.len() == 1);
    person.approve(&["history", "allow", missed["id"].as_str().unwrap()]).exits(0);

    let in_background =
        json!({ "command": "make deploy", "description": "Deploy the site", "run_in_background": true });
    person.answers("deny", hook(in_background, "1m")).decides("deny");
    let reworded = json!({ "command": "make deploy", "description": "Try the deployment again" });
    person.is_not_asked(hook(reworded.clone(), "1m")).decides("allow");
    person.answers("deny", hook(reworded, "1m")).decides("deny");
}

#[test]
fn a_missed_mcp_call_is_allowed_only_in_the_clone_that_made_it() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let clone = laptop.path("clone");
    for file in [".git/HEAD", ".git/config"] {
        write(&clone.join(file), std::fs::read(laptop.project.join(file)).unwrap());
    }
    let pay = |folder: &Path, wait: &str| {
        let mut ask = laptop.command(&["ask", "--server", "bank", "--tool", "pay", "--timeout", wait]);
        Running::start(ask.current_dir(folder))
    };
    let (first, missed) = (pay(&laptop.project, "3s"), person.request());
    first.end().exits(3);
    laptop.history(|entries| entries.len() == 1);
    person.approve(&["history", "allow", missed["id"].as_str().unwrap()]).exits(0);
    person.answers("deny", pay(&clone, "1m")).exits(1);
    person.is_not_asked(pay(&laptop.project, "1m")).exits(0);
}
