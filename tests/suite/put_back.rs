//! A home that is put back from an older copy, or restored from a backup, loosens nothing.

use std::fs;
use std::path::{Path, PathBuf};

use countersign_tests::console::Console;
use countersign_tests::desktop::{self, sees};
use countersign_tests::eventually;
use countersign_tests::isolation::on_a_desktop;
use countersign_tests::process::{Ended, Running};
use countersign_tests::world::{Machine, Relay, copy_folder, holds, rule_file};

const DENIED: i32 = 1;

fn rules(machine: &Machine) -> Vec<String> {
    let words =
        |rule: &serde_json::Value| format!("{} {}", rule["effect"].as_str().unwrap(), rule["shell"].as_str().unwrap());
    machine.rules().iter().map(words).collect()
}

#[track_caller]
fn comes_to_have(machine: &Machine, rule: &str) {
    eventually(rule, || rules(machine).contains(&rule.to_owned()).then_some(()));
}

fn remove(machine: &Machine, line: &str) {
    let rule = machine.rules().into_iter().find(|rule| rule["shell"] == line).unwrap();
    machine.run(&["rules", "remove", rule["id"].as_str().unwrap()]).exits(0);
}

fn deny(machine: &Machine, line: &str) {
    machine.run(&["rules", "add", "deny", "--shell", line]).exits(0);
}

fn try_once(machine: &Machine, line: &str) -> Ended {
    machine.ask(&["--shell", line, "--timeout", "2s"]).end()
}

#[track_caller]
fn comes_to(code: i32, machine: &Machine, line: &str) {
    eventually(line, || (try_once(machine, line).code == Some(code)).then_some(()));
}

/// A home with three rules, of which a copy is kept. Then `make lint` is revoked, and `make clean` and nine more denied.
fn copied_and_changed(mut person: Console) -> (Console, PathBuf) {
    person.import(&rule_file(&["make deploy", "make lint", "make docs"].map(|line| ("allow", "shell", line))));
    let laptop = person.quit();
    let copy = laptop.path("copy");
    copy_folder(&laptop.home, &copy);
    let person = Console::start_on(&laptop);
    remove(&laptop, "make lint");
    (0..9).for_each(|number| deny(&laptop, &format!("tool{number}")));
    deny(&laptop, "make clean");
    (person, copy)
}

fn put_back(person: Console, copy: &Path) -> Machine {
    let laptop = person.quit();
    fs::remove_dir_all(&laptop.home).unwrap();
    copy_folder(copy, &laptop.home);
    laptop
}

#[track_caller]
fn is_told(person: &mut Console) {
    assert_eq!(person.next("alert")["kind"], "put_back");
    let told = || person.machine.run(&["history", "--search", "older copy"]).exits(0).out;
    eventually("the news", || told().contains("put back").then_some(()));
}

#[test]
fn the_app_says_that_its_home_was_put_back() {
    on_a_desktop(&[], || {
        let relay = Relay::start();
        let (person, token) = Console::behind(&relay);
        let (person, copy) = copied_and_changed(person);
        comes_to(DENIED, &Machine::sandbox(&token), "make clean");
        let laptop = put_back(person, &copy);
        let _app = desktop::start(&laptop);
        sees(&["notifications"], "put back");
        sees(&["tray"], "put back");
        comes_to_have(&laptop, "deny make clean");
    });
}

#[test]
fn a_home_that_is_put_back_gets_every_later_change_from_the_relay() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let (old, other) = (Machine::sandbox(&token), Machine::sandbox(&person.invite(&["--name", "Other"])));
    let (mut person, copy) = copied_and_changed(person);
    person.approve(&["rules", "add", "allow", "--shell", "make later"]).exits(0);
    [&old, &other].into_iter().for_each(|sandbox| comes_to(0, sandbox, "make later"));
    let before = rules(&person.machine);

    let laptop = put_back(person, &copy);
    let mut person = Console::start_on(&laptop);
    is_told(&mut person);
    assert_eq!(rules(&laptop), before);
    remove(&laptop, "make deploy");
    deny(&laptop, "make docs");
    for sandbox in [&laptop, &old, &Machine::sandbox(&token)] {
        comes_to(DENIED, sandbox, "make docs");
        try_once(sandbox, "make deploy").exits(3);
    }
    laptop.run(&["invites", "revoke", "Other"]).exits(0);
    comes_to(3, &other, "make later");
    laptop.run(&["stop"]).exits(0).says("Every call is refused");
    [&laptop, &old].into_iter().for_each(|sandbox| comes_to(DENIED, sandbox, "make later"));
}

#[test]
fn changes_made_before_it_could_catch_up_are_joined_with_those_that_it_had_lost() {
    let mut relay = Relay::start();
    let (mut laptop, token) = Console::behind(&relay);
    let (desk, sandbox) = (laptop.add_device("Desk"), Machine::sandbox(&token));
    let (laptop, copy) = copied_and_changed(laptop);
    comes_to_have(&desk.machine, "deny make clean");

    relay.kill();
    let laptop = Console::start_on(&put_back(laptop, &copy));
    deny(&laptop.machine, "make docs");
    relay.restart();
    for machine in [&laptop.machine, &desk.machine] {
        comes_to_have(machine, "deny make docs");
        comes_to_have(machine, "deny make clean");
        assert!(!rules(machine).contains(&"allow make lint".to_owned()));
    }
    comes_to(DENIED, &sandbox, "make docs");
    deny(&desk.machine, "from the desk");
    comes_to_have(&laptop.machine, "deny from the desk");
    laptop.machine.run(&["stop"]).exits(0);
    [&desk.machine, &sandbox].into_iter().for_each(|machine| comes_to(DENIED, machine, "make deploy"));
}

#[test]
fn with_its_own_relay_put_back_too_it_learns_what_is_stricter_from_a_sandbox() {
    let mut person = Console::start();
    let sandbox = Machine::sandbox(&person.invite(&[]));
    let revoked = person.invite(&["--name", "Leaked"]);
    let (person, copy) = copied_and_changed(person);
    person.machine.run(&["invites", "revoke", "Leaked"]).exits(0);
    comes_to(DENIED, &sandbox, "make clean");

    let laptop = put_back(person, &copy);
    let mut person = Console::start_on(&laptop);
    is_told(&mut person);
    for machine in [&laptop, &sandbox] {
        comes_to(DENIED, machine, "make clean");
        try_once(machine, "make lint").exits(3);
        comes_to(0, machine, "make deploy");
    }
    try_once(&Machine::sandbox(&revoked), "make deploy").exits(3).says("revoked");
    laptop.run(&["stop"]).exits(0);
    comes_to(DENIED, &sandbox, "make deploy");
    while person.try_next("request").is_some() {}
    person.approve(&["resume"]).exits(0);
    comes_to(0, &sandbox, "make deploy");
}

#[test]
fn a_database_that_is_put_back_alone_catches_up_with_or_without_its_relays_file() {
    for files in [&["approver.db"][..], &["approver.db", "relay.db"]] {
        let (person, copy) = copied_and_changed(Console::start());
        let laptop = person.quit();
        for file in files {
            for ending in ["-wal", "-shm"] {
                let _ = fs::remove_file(laptop.home.join(format!("approver/{file}{ending}")));
            }
            fs::copy(copy.join("approver").join(file), laptop.home.join("approver").join(file)).unwrap();
        }
        let mut person = Console::start_on(&laptop);
        try_once(&laptop, "make clean").exits(DENIED);
        is_told(&mut person);
        assert!(!rules(&laptop).contains(&"allow make lint".to_owned()));
        deny(&laptop, "make docs");
        try_once(&laptop, "make docs").exits(DENIED);
        try_once(&laptop, "make deploy").exits(0);
        laptop.run(&["stop"]).exits(0);
        try_once(&laptop, "make deploy").exits(DENIED);
    }
}

#[test]
fn a_restore_drops_the_rules_that_it_can_learn_were_revoked_and_says_if_it_cannot() {
    let mut relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    person.import(&rule_file(&[("allow", "shell", "make deploy"), ("allow", "shell", "make lint")]));
    let file = person.machine.path("backup");
    let with = |machine: &Machine, command| {
        let mut command = machine.command(&[command, file.to_str().unwrap()]);
        Running::start(command.env("COUNTERSIGN_BACKUP_PASSPHRASE", "a long enough phrase"))
    };
    let backing_up = with(&person.machine, "backup");
    person.answers("once", backing_up).exits(0);
    remove(&person.machine, "make lint");
    let _lost = person.kill();

    let (online, offline) = (Machine::default(), Machine::default());
    with(&online, "restore").end().exits(0).says("revoke 1 of the backup's rules");
    assert_eq!(rules(&online), ["allow make deploy"]);

    relay.kill();
    with(&offline, "restore").end().exits(0).says("No relay or other device could be asked");
    assert_eq!(rules(&offline), ["allow make deploy", "allow make lint"]);
    relay.restart();
    let (mut person, sandbox) = (Console::start_on(&offline), Machine::sandbox(&token));
    eventually("the revocation", || (rules(&offline) == ["allow make deploy"]).then_some(()));
    comes_to(0, &sandbox, "make deploy");
    person.answers("deny", sandbox.ask_shell("make lint")).exits(DENIED);
}

#[test]
fn a_long_log_is_summed_up_on_every_device_and_a_copy_from_before_that_still_catches_up() {
    let mut relay = Relay::start();
    let (mut laptop, token) = Console::behind(&relay);
    let desk = laptop.add_device("Desk");
    let (mut laptop, copy) = copied_and_changed(laptop);
    let added = laptop.approve(&["rules", "add", "allow", "--shell", "short lived"]).exits(0).out;
    let logged = format!(r#""add_rule":{{"id":"{}""#, &added[..16]);
    assert!(holds(&laptop.machine.home, &logged));
    remove(&laptop.machine, "short lived");
    (0..250).for_each(|number| deny(&laptop.machine, &format!("more{number}")));
    for machine in [&laptop.machine, &desk.machine] {
        eventually("the revoked rule to go", || (!holds(&machine.home.join("approver"), &logged)).then_some(()));
    }
    deny(&laptop.machine, "the last");

    relay.kill();
    let laptop = Console::start_on(&put_back(laptop, &copy));
    deny(&laptop.machine, "make docs");
    relay.restart();
    for machine in [&laptop.machine, &desk.machine] {
        comes_to_have(machine, "deny make docs");
        comes_to_have(machine, "deny the last");
        assert_eq!(rules(machine).len(), 2 + 10 + 250 + 2);
    }
    let (before, laptop) = (rules(&laptop.machine), laptop.restart());
    assert_eq!(rules(&laptop.machine), before);
    comes_to(DENIED, &Machine::sandbox(&token), "make docs");
}
