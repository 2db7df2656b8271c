//! A second device, and recovering from a lost one.

use std::collections::BTreeSet;

use countersign_tests::console::Console;
use countersign_tests::eventually;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay, holds};
use rustix::process::Signal;
use serde_json::{Value, json};

fn descriptions(machine: &Machine) -> Vec<Value> {
    machine.rules().iter().map(|rule| rule["shell"].clone()).collect()
}

#[track_caller]
fn both_come_to_have(rules: &[&str], first: &Console, second: &Console) {
    eventually("the same rules", || {
        [first, second].iter().all(|device| descriptions(&device.machine) == rules).then_some(())
    });
}

#[test]
fn a_code_admits_one_device_and_only_with_a_yes() {
    let mut person = Console::start();
    let (newcomer, code) = (Machine::default(), person.machine.run(&["devices", "add"]).exits(0).out);
    let join = newcomer.start(&["devices", "join", code.trim()]);
    let request = person.request();
    let key = eventually("the key", || Some(join.err().split_once("the key ")?.1[..19].to_owned()));
    assert!(request["args"]["change"].as_str().unwrap().contains(&key));
    person.answer(&request, "deny");
    join.end().exits(1).says("denied");
    newcomer.run(&["devices", "join", code.trim()]).exits(1).says("has been used");
    newcomer.run(&["devices", "join", &person.invite(&[])]).exits(2).says("sandbox's token");
    assert_eq!(person.machine.run(&["devices", "list", "--json"]).json_lines().len(), 1);
}

#[test]
fn both_devices_show_the_same_requests_rules_and_history() {
    let relay = Relay::start();
    let (mut laptop, token) = Console::behind(&relay);
    let sandbox = Machine::sandbox(&token);
    laptop.answers("always", sandbox.ask_shell("make first")).exits(0);
    let mut desk = laptop.add_device("Desk");

    for (gate, line) in [(&sandbox, "make cloud"), (&laptop.machine.clone(), "make local")] {
        let call = gate.ask_shell(line);
        let (here, there) = (laptop.request(), desk.request());
        assert_eq!(here["id"], there["id"]);
        desk.answer(&there, "always");
        call.end().exits(0);
        laptop.expect_closed(&here);
    }
    both_come_to_have(&["make first", "make cloud", "make local"], &laptop, &desk);
    for device in [&laptop, &desk] {
        device
            .machine
            .history(|entries| entries.len() == 3 && entries.iter().all(|entry| entry["decided_by"] == "person"));
    }
    desk.is_not_asked(desk.machine.ask_shell("make first")).exits(0);
}

#[test]
fn a_new_device_gets_a_history_of_several_letters_whole() {
    let mut laptop = Console::start();
    for number in 0..410 {
        let read = laptop.machine.payload("Read", json!({ "file_path": format!("file-{number}") }));
        laptop.machine.hook(&read).end().exits(0);
    }
    let ids = |machine: &Machine| {
        BTreeSet::from_iter(machine.history(|entries| entries.len() == 410).iter().map(|entry| entry["id"].to_string()))
    };
    let before = ids(&laptop.machine);
    let desk = laptop.add_device("Desk");
    assert_eq!((before.len(), ids(&desk.machine)), (410, before));
    desk.machine.run(&["history", "verify"]).exits(0);
}

#[test]
fn what_ran_offline_reaches_the_other_device_after_a_restart_and_by_another_relay() {
    let mut relay = Relay::start();
    let (mut laptop, _) = Console::behind(&relay);
    let mut desk = laptop.add_device("Desk");
    relay.kill();
    laptop.answers("once", laptop.machine.ask_shell("make offline")).exits(0);
    laptop.machine.hook(&laptop.machine.payload("Read", json!({ "file_path": "notes" }))).end().exits(0);
    let has_both =
        |entries: &[Value]| ["shell", "read"].iter().all(|kind| entries.iter().any(|one| one["kind"] == *kind));
    laptop.machine.history(has_both);
    let mut laptop = laptop.restart();
    let another = Relay::start();
    laptop.approve(&["connect", &another.url]).exits(0);
    desk.approve(&["connect", &another.url]).exits(0);
    desk.machine.history(has_both);
}

#[test]
fn a_console_can_join_on_the_same_machine_with_no_relay() {
    let mut laptop = Console::start();
    let mut console = laptop.add_device("Over SSH");
    console.answers("always", laptop.machine.ask_shell("make first")).exits(0);
    both_come_to_have(&["make first"], &laptop, &console);
}

#[test]
fn of_two_answers_the_one_that_was_not_used_is_withdrawn() {
    let relay = Relay::start();
    let (mut laptop, token) = Console::behind(&relay);
    let mut desk = laptop.add_device("Desk");
    let sandbox = Machine::sandbox(&token);
    let call = sandbox.ask_shell("make deploy");
    let (here, there) = (laptop.request(), desk.request());
    call.signal(Signal::STOP);
    laptop.answer(&here, "deny");
    laptop.expect_closed(&here);
    laptop.machine.run(&["rules", "add", "deny", "--shell", "marker"]).exits(0);
    desk.answer(&there, "always");
    both_come_to_have(&["marker", "make deploy"], &laptop, &desk);
    call.signal(Signal::CONT);
    call.end().exits(1);
    both_come_to_have(&["marker"], &laptop, &desk);
    desk.machine.history(|entries| entries[0]["outcome"] == "denied");
}

#[test]
fn edits_made_apart_merge_and_the_revocation_wins() {
    let mut relay = Relay::start();
    let (mut laptop, token) = Console::behind(&relay);
    laptop.approve(&["rules", "add", "allow", "--shell", "make deploy"]).exits(0);
    let mut desk = laptop.add_device("Desk");
    relay.kill();
    laptop.machine.run(&["rules", "remove", laptop.machine.rules()[0]["id"].as_str().unwrap()]).exits(0);
    desk.approve(&["rules", "add", "allow", "--shell", "make lint"]).exits(0);
    relay.restart();
    both_come_to_have(&["make lint"], &laptop, &desk);
    let sandbox = Machine::sandbox(&token);
    laptop.is_not_asked(sandbox.ask_shell("make lint")).exits(0);
    laptop.answers("deny", sandbox.ask_shell("make deploy")).exits(1);
}

#[test]
fn a_lost_laptop_is_revoked_from_another_device_and_reads_nothing_new() {
    let relay = Relay::start();
    let (mut laptop, token) = Console::behind(&relay);
    laptop
        .approve(&[
            "devices",
            "rename",
            laptop.machine.run(&["devices", "list", "--json"]).json_lines()[0]["id"].as_str().unwrap(),
            "Laptop",
        ])
        .exits(0);
    let mut desk = laptop.add_device("Desk");
    let old_sandbox = Machine::sandbox(&token);
    desk.answers("once", old_sandbox.ask_shell("make before")).exits(0);
    desk.approve(&["devices", "revoke", "Laptop"]).exits(0);
    eventually("the laptop to be shut out", || laptop.process.err().contains("revoked").then_some(()));

    old_sandbox.kill_link();
    for sandbox in [old_sandbox, Machine::sandbox(&token)] {
        desk.answers("session", sandbox.ask(&["--shell", "make canary", "--session", "s"])).exits(0);
    }
    assert!(!holds(&laptop.machine.home, "canary"));
}

#[test]
fn a_backup_brings_back_the_rules_the_history_and_the_invites() {
    let relay = Relay::start();
    let (mut laptop, token) = Console::behind(&relay);
    let mut desk = laptop.add_device("Desk");
    let (sandbox, replacement) = (Machine::sandbox(&token), Machine::default());
    laptop.answers("always", sandbox.ask_shell("make first")).exits(0);
    let file = replacement.path("backup/file");
    std::fs::create_dir(file.parent().unwrap()).unwrap();
    let with = |machine: &Machine, command, passphrase: &str| {
        Running::start(
            machine.command(&[command, file.to_str().unwrap()]).env("COUNTERSIGN_BACKUP_PASSPHRASE", passphrase),
        )
    };
    with(&laptop.machine, "backup", "short").end().exits(2);
    laptop.answers("once", with(&laptop.machine, "backup", "a long enough phrase")).exits(0);
    assert!(!holds(file.parent().unwrap(), "make first"));
    laptop.answers("always", sandbox.ask_shell("make later")).exits(0);
    both_come_to_have(&["make first", "make later"], &laptop, &desk);
    let lost = laptop.kill();

    with(&replacement, "restore", "the wrong phrase").end().exits(2).says("passphrase is wrong");
    with(&lost, "restore", "a long enough phrase").end().exits(1).says("already has a device");
    with(&replacement, "restore", "a long enough phrase").end().exits(0);
    let mut restored = Console::start_on(&replacement);
    both_come_to_have(&["make first", "make later"], &restored, &desk);
    assert_eq!(replacement.history(|entries| !entries.is_empty())[0]["args"]["command"], "make first");
    restored.answers("always", sandbox.ask_shell("make new")).exits(0);
    while desk.request()["args"]["command"] != "make new" {}
    Machine::sandbox(&token).ask_shell("make new").end().exits(0);
}

#[test]
fn a_rename_made_apart_does_not_make_an_invite_unattended_again() {
    let mut relay = Relay::start();
    let (mut laptop, _) = Console::behind(&relay);
    let token = laptop.approve(&["invite", "--name", "Nightly", "--unattended", "allow"]).exits(0).out;
    let (mut desk, sandbox) = (laptop.add_device("Desk"), Machine::sandbox(token.trim()));
    sandbox.ask_shell("make deploy").end().exits(0);

    relay.kill();
    laptop.approve(&["invites", "unattended", "Nightly", "off"]).exits(0);
    desk.approve(&["invites", "rename", "Nightly", "Renamed"]).exits(0);
    relay.restart();
    for device in [&laptop, &desk] {
        eventually("both changes", || {
            let invites = device.machine.run(&["invites", "list", "--json"]).json_lines();
            invites.into_iter().find(|invite| invite["name"] == "Renamed" && invite["unattended"].is_null())
        });
    }
    desk.answers("deny", Machine::sandbox(token.trim()).ask_shell("make deploy")).exits(1);
}
