//! History shows any tampering and any gap, and keeps no secret.

use std::fs;
use std::path::PathBuf;

use countersign_tests::console::Console;
use countersign_tests::world::{Machine, Relay, files_in, holds, rule_file};
use countersign_tests::{assert_has, eventually};
use serde_json::{Value, json};

const SECOND: &str = "(SELECT position FROM history WHERE body LIKE '%make two%')";
const LAST: &str = "(SELECT max(position) FROM history)";

fn database(machine: &Machine) -> PathBuf {
    machine.home.join("approver/approver.db")
}

fn run_sql(machine: &Machine, sql: &str) {
    let script = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.executescript(sys.argv[2]); db.close()";
    let status = machine.program("python3").args(["-c", script]).arg(database(machine)).arg(sql).status();
    assert!(status.unwrap().success(), "{sql}");
}

fn make(machine: &Machine, targets: &[&str]) {
    for target in targets {
        machine.ask_shell(&format!("make {target}")).end().exits(0);
    }
}

fn comes_to_have(machine: &Machine, target: &str) -> Vec<Value> {
    machine.history(|entries| entries.iter().any(|entry| entry["args"]["command"] == format!("make {target}")))
}

/// A stopped approver whose history has an answered call and three that a rule allowed.
fn with_calls(mut person: Console) -> Machine {
    let laptop = person.machine.clone();
    person.answers("once", laptop.ask_shell("git push")).exits(0);
    make(&laptop, &["one", "two", "three"]);
    comes_to_have(&laptop, "three");
    person.kill()
}

fn allowing_make(mut person: Console) -> Console {
    person.import(&rule_file(&[("allow", "shell", "make")]));
    person
}

fn every_tampering_is_found(laptop: &Machine) {
    laptop.run(&["history", "verify"]).exits(0).says("intact");
    run_sql(laptop, "PRAGMA wal_checkpoint(TRUNCATE)");
    let intact = fs::read(database(laptop)).unwrap();
    let remove = |which: &str| {
        format!("DELETE FROM history_chain WHERE position = {which}; DELETE FROM history WHERE position = {which}")
    };
    let swap = format!(
        "CREATE TEMP TABLE pair AS SELECT {SECOND} AS a, {LAST} AS b;
         UPDATE history SET position = -position WHERE position IN (SELECT a FROM pair UNION SELECT b FROM pair);
         UPDATE history SET position = position + (SELECT a + b FROM pair) WHERE position < 0"
    );
    for (sql, flaw) in [
        ("UPDATE history SET body = replace(body, 'make two', 'make ten')".to_owned(), "was edited"),
        (
            "UPDATE history SET body = replace(body, 'push', 'pull'), link = link + 1 WHERE body LIKE '%git push%'"
                .into(),
            "was",
        ),
        (format!("DELETE FROM history WHERE position = {SECOND}"), "was removed"),
        (remove(SECOND), "1 entry was removed before"),
        (remove("(SELECT min(position) FROM history)"), "removed before"),
        (remove(LAST), "1 entry was removed from the end"),
        (swap, "was reordered"),
        (format!("UPDATE history_chain SET stored = 0 WHERE position = {SECOND}"), "the chain was edited"),
        (
            format!(
                "INSERT INTO history SELECT position + 1, 'a', link, 1, NULL, body FROM history WHERE position = {LAST}"
            ),
            "1 entry was added",
        ),
        ("DELETE FROM history; DELETE FROM history_chain".into(), "removed from the end"),
        ("DELETE FROM history; DELETE FROM history_chain; DELETE FROM history_seal".into(), "signature is missing"),
    ] {
        run_sql(laptop, &sql);
        laptop.run(&["history", "verify"]).exits(1).says(flaw);
        run_sql(laptop, "PRAGMA wal_checkpoint(TRUNCATE)");
        fs::write(database(laptop), &intact).unwrap();
    }
    laptop.run(&["history", "verify"]).exits(0);
}

#[test]
fn verify_finds_an_edited_removed_or_reordered_entry() {
    every_tampering_is_found(&with_calls(allowing_make(Console::start())));
}

#[test]
fn pruning_deletes_what_is_old_and_the_rest_still_verifies() {
    let mut person = allowing_make(Console::start());
    let laptop = person.machine.clone();
    make(&laptop, &["ancient"]);
    comes_to_have(&laptop, "ancient");
    laptop.run(&["settings", "--history", "90"]).exits(2).says("90d");
    person.approve(&["settings", "--history", "1s"]).exits(0);
    laptop.history(<[Value]>::is_empty);
    person.approve(&["settings", "--history", "30d"]).exits(0).says("30 days");
    assert_eq!(laptop.run(&["history", "--json", "--search", "ancient"]).exits(0).out, "");
    laptop.run(&["history", "verify"]).exits(0).says("has been pruned");
    every_tampering_is_found(&with_calls(person));
}

#[test]
fn further_calls_do_not_make_a_tampered_history_good() {
    let drop_last =
        format!("DELETE FROM history_chain WHERE position = {LAST}; DELETE FROM history WHERE position = {LAST}");
    for sql in [drop_last.as_str(), "DELETE FROM history; DELETE FROM history_chain; DELETE FROM history_seal"] {
        let laptop = with_calls(allowing_make(Console::start()));
        run_sql(&laptop, sql);
        let mut person = Console::start_on(&laptop);
        person.answers("once", laptop.ask_shell("git tag v2")).exits(0);
        assert_eq!(laptop.run(&["history", "verify", "--json"]).exits(1).json_lines()[0]["intact"], false);
    }
}

#[test]
fn lost_records_are_shown_as_a_gap_until_they_arrive() {
    let mut relay = Relay::start();
    let (person, token) = Console::behind(&relay);
    let (mut person, sandbox) = (allowing_make(person), Machine::sandbox(&token));
    let laptop = person.machine.clone();
    let gaps = |expected: &[u64]| {
        laptop.history(|entries| {
            entries.iter().filter_map(|entry| entry["missing"].as_u64()).eq(expected.iter().copied())
        })
    };
    // With the relay down, what the calls write stays in the journal.
    let mut offline = |targets: &[&str], lose: &dyn Fn(PathBuf)| {
        relay.kill();
        sandbox.kill_link();
        make(&sandbox, targets);
        lose(files_in(&sandbox.home).into_iter().find(|file| file.ends_with("journal-1")).unwrap());
        relay.restart();
    };
    let is_delivered = |file: &PathBuf| !file.ends_with("journal-1") && !file.parent().unwrap().ends_with("outbox-1");
    let settle =
        || eventually("the outbox to empty", || files_in(&sandbox.home).iter().all(is_delivered).then_some(()));
    person.answers("once", sandbox.ask_shell("git push")).exits(0);
    settle();
    gaps(&[]);

    offline(&["torn", "whole"], &|journal| {
        fs::write(&journal, fs::read_to_string(&journal).unwrap().replacen("make torn\"", "", 1)).unwrap();
    });
    comes_to_have(&laptop, "whole");
    gaps(&[1]);
    settle();

    let aside = sandbox.path("aside");
    offline(&["late", "later"], &|journal| fs::rename(journal, &aside).unwrap());
    gaps(&[1, 2]);
    assert_has(&laptop.run(&["history", "--outcome", "gap"]).exits(0).out, "2 records from the sandbox");
    assert_has(&laptop.run(&["history", "--csv"]).exits(0).out, "of “Cloud” are missing");

    let tally = files_in(&sandbox.home).into_iter().find(|file| file.ends_with("journal-1.tally")).unwrap();
    sandbox.kill_link();
    fs::rename(aside, tally.with_file_name(format!("outbox-1/{:015}-0", tally.metadata().unwrap().len()))).unwrap();
    make(&sandbox, &["last"]);
    comes_to_have(&laptop, "later");
    comes_to_have(&laptop, "last");
    gaps(&[1, 0]);
    laptop.run(&["history", "verify"]).exits(0);

    // A new device inherits the gaps, and sees none in what came before it.
    settle();
    sandbox.kill_link();
    let desk = person.add_device("Desk");
    comes_to_have(&desk.machine, "last");
    make(&sandbox, &["again"]);
    let entries = comes_to_have(&desk.machine, "again");
    assert_eq!(Vec::from_iter(entries.iter().filter_map(|entry| entry["missing"].as_u64())), [1, 0]);
    desk.machine.run(&["history", "verify"]).exits(0);
}

#[test]
fn a_secret_is_masked_before_it_is_stored_and_the_rest_of_the_call_is_kept() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    person
        .import(&(rule_file(&[("deny", "shell", "run")]) + "[[rule]]\neffect = 'allow'\nserver = 'crm'\ntool = '*'\n"));
    let token = format!("run gh ghp_{}", "FAKE4471q7Zk2PxV9mB4tLw8Rn3YcH6dJs5G");
    let table = [
        ("run --password FAKE4471 --now; rm x", "run --password ••• --now; rm x"),
        ("run --api-key='two FAKE4471' up", "run --api-key='•••' up"),
        ("DB_PASSWORD=FAKE4471 run", "DB_PASSWORD=••• run"),
        (
            "run curl -H 'Authorization: Bearer FAKE4471' -u ann:FAKE4471",
            "run curl -H 'Authorization: Bearer •••' -u ann:•••",
        ),
        (r#"run '{"password":"FAKE4471","user":"ann"}'"#, r#"run '{"password":"•••","user":"ann"}'"#),
        (
            "run 'https://ann:FAKE4471@example.com/?token=FAKE4471&a=1'",
            "run 'https://ann:•••@example.com/?token=•••&a=1'",
        ),
        ("run mysql -pFAKE4471 shop; mkdir -p a", "run mysql -p••• shop; mkdir -p a"),
        ("echo FAKE4471 | run --password-stdin", "echo ••• | run --password-stdin"),
        (&token, "run gh [secret 1 hidden]"),
        (r#"run "token="; rm x; echo "é""#, r#"run "token="; rm x; echo "é""#),
        (
            "run --token $(cat t) 3f786850e387550fdab836ed7e6dc881de23001b",
            "run --token $(cat t) 3f786850e387550fdab836ed7e6dc881de23001b",
        ),
    ];
    for (command, _) in table {
        laptop.ask_shell(command).end().exits(1);
    }
    let args = r#"{"login":{"password":"FAKE4471","user":"ann"}}"#;
    laptop.ask(&["--server", "crm", "--tool", "sign_in", "--args", args]).end().exits(0);

    let entries = laptop.history(|entries| entries.len() == table.len() + 1);
    assert_eq!(
        Vec::from_iter(entries.iter().filter_map(|entry| entry["args"]["command"].as_str())),
        table.map(|(_, kept)| kept)
    );
    assert_eq!(entries[table.len()]["args"], json!({ "login": { "password": "•••", "user": "ann" } }));
    let store = laptop.home.join("approver");
    assert!(holds(&store, "sign_in") && !holds(&store, "FAKE4471") && !holds(&store, "fake4471"));
}
