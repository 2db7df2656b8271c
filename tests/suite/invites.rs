//! Invites: revoking, going unattended, and how long a sandbox trusts its rules.

use countersign_tests::console::Console;
use countersign_tests::eventually;
use countersign_tests::world::{Machine, Relay, rule_file};
use serde_json::json;

fn until_refused(machine: &Machine, line: &str) -> countersign_tests::process::Ended {
    eventually("a refusal", || {
        Some(machine.ask(&["--shell", line, "--timeout", "1s"]).end()).filter(|ended| ended.code != Some(0))
    })
}

#[test]
fn a_revocation_reaches_a_connected_gate_and_a_later_rule_does_not_undo_it() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let (laptop, sandbox) = (person.machine.clone(), Machine::sandbox(&token));
    person.answers("always", sandbox.ask_shell("make deploy")).exits(0);
    let lint = sandbox.ask_shell("make lint");
    let request = person.request();
    laptop.run(&["rules", "remove", laptop.rules()[0]["id"].as_str().unwrap()]).exits(0);
    person.answer(&request, "always");
    lint.end().exits(0);
    person.is_not_asked(sandbox.ask_shell("make lint")).exits(0);
    person.answers("deny", sandbox.ask_shell("make deploy")).exits(1);
}

#[test]
fn a_revoked_invite_can_neither_ask_nor_use_its_rules() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let (laptop, sandbox) = (person.machine.clone(), Machine::sandbox(&token));
    person.answers("always", sandbox.ask_shell("make docs")).exits(0);
    person.approve(&["invites", "rename", "Cloud", "Nightly"]).exits(0);
    let waiting = sandbox.ask_shell("make deploy");
    let request = person.request();
    assert_eq!(request["invite"], "Nightly");

    laptop.run(&["invites", "revoke", "Nightly"]).exits(0);
    person.expect_closed(&request);
    waiting.end().exits(3).says("revoked");
    for machine in [sandbox, Machine::sandbox(&token)] {
        person.is_not_asked(machine.ask_shell("make docs")).exits(3).says("revoked");
    }
    let listed = laptop.run(&["invites", "list", "--json"]).exits(0).json_lines();
    assert!(listed.iter().any(|invite| invite["name"] == "Nightly" && invite["state"] == "revoked"));
}

#[test]
fn an_allow_lapses_without_contact_and_a_deny_never_does() {
    let mut relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    person.import(&rule_file(&[("allow", "shell", "make"), ("deny", "shell", "make purge")]));
    person.approve(&["settings", "--offline", "2s"]).exits(0);
    let sandbox = Machine::sandbox(&token);
    sandbox.ask_shell("make docs").end().exits(0);
    relay.kill();
    until_refused(&sandbox, "make docs").exits(3).says("unreachable");
    sandbox.ask_shell("make purge").end().exits(1);
    person.machine.ask_shell("make docs").end().exits(0);
    relay.restart();
    person.is_not_asked(sandbox.ask_shell("make docs")).exits(0);

    person.approve(&["settings", "--rule-set", "2s"]).exits(0);
    person.kill();
    until_refused(&sandbox, "make docs").exits(3).says("no answer");
    sandbox.ask_shell("make purge").end().exits(1);
}

#[test]
fn an_unattended_invite_never_waits_and_stricter_rules_still_hold() {
    let mut person = Console::start();
    person.import(&rule_file(&[
        ("allow", "shell", "make docs"),
        ("deny", "shell", "git push"),
        ("ask-each", "shell", "terraform"),
    ]));
    for (mode, unmatched) in [("refuse", 1), ("allow", 0)] {
        let job = Machine::sandbox(&person.invite(&["--name", mode, "--unattended", mode]));
        let table = [
            ("make docs", 0),
            ("make other", unmatched),
            ("git push", 1),
            ("terraform apply", 1),
            ("$GIT push", 1),
            ("countersign unpin", 1),
        ];
        for (line, code) in table {
            person.is_not_asked(job.ask_shell(line)).exits(code);
        }
        person.approve(&["invites", "unattended", mode, "off"]).exits(0);
        job.kill_link();
        person.answers("once", job.ask_shell("make other")).exits(0);
    }
    person.machine.history(|entries| {
        entries
            .iter()
            .any(|entry| [&entry["outcome"], &entry["decided_by"]] == [&json!("allowed"), &json!("unattended")])
    });
}
