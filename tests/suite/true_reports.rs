//! A frozen approver, a damaged or deleted home and a full list of rules are reported as they are.

use std::fs;
use std::process::Command;

use countersign_tests::console::Console;
use countersign_tests::isolation::isolated;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay, rule_file};
use countersign_tests::{assert_has, eventually};
use rustix::process::Signal;
use serde_json::json;

const STOPPED: &str = "Stop everything";

fn stops_in_history(machine: &Machine) -> usize {
    let entries = machine.run(&["history", "--json"]).exits(0).json_lines();
    entries.iter().filter(|entry| entry["kind"] == "admin" && entry["args"]["change"] == STOPPED).count()
}

#[test]
fn a_stop_holds_here_while_the_approver_is_frozen_and_everywhere_once_it_is_not() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    person.import(&rule_file(&[("allow", "shell", "make")]));
    let (laptop, sandbox) = (person.machine.clone(), Machine::sandbox(&token));
    let (waiting, _) = (laptop.ask_shell("git push"), person.request());

    person.process.signal(Signal::STOP);
    let (stop, doctor) = (laptop.start(&["stop"]), laptop.start(&["doctor"]));
    stop.end().exits(1).says("have NOT been stopped").says("frozen");
    doctor.end().exits(1).says("frozen");
    waiting.end().exits(1).says(STOPPED);
    laptop.ask_shell("make").end().exits(1).says(STOPPED);

    let mut person = person.restart();
    eventually("the stop", || (sandbox.ask_shell("make").end().code == Some(1)).then_some(()));
    assert_eq!(stops_in_history(&laptop), 1);
    person.approve(&["resume"]).exits(0);
    laptop.ask_shell("make").end().exits(0);
}

#[test]
fn a_stop_needs_no_approver_and_is_in_history_once() {
    let mut person = Console::start();
    person.import(&rule_file(&[("allow", "shell", "make")]));
    person.machine.run(&["stop"]).exits(0);
    assert_eq!(stops_in_history(&person.machine), 1);
    person.approve(&["resume"]).exits(0);

    let laptop = person.quit();
    laptop.run(&["stop"]).exits(0).says("Every call is refused");
    laptop.ask_shell("make").end().exits(1).says(STOPPED);
    laptop.run(&["doctor"]).exits(1).says("everything is stopped");
    let mut person = Console::start_on(&laptop);
    laptop.ask_shell("make").end().exits(1).says(STOPPED);
    assert_eq!(stops_in_history(&laptop), 2);
    person.approve(&["resume"]).exits(0);
    laptop.ask_shell("make").end().exits(0);
}

#[test]
fn whatever_can_be_made_again_is_when_it_is_damaged() {
    let mut person = Console::start();
    let (laptop, sandbox) = (person.machine.clone(), Machine::sandbox(&person.invite(&[])));
    person.answers("always", laptop.ask_shell("make first")).exits(0);
    for file in ["approver/relay.db", "approver/clock.json", "owner.json", "person.json", "local-token"] {
        person.quit();
        let _ = fs::remove_file(laptop.home.join(format!("{file}-wal")));
        fs::write(laptop.home.join(file), [b'x'; 8192]).unwrap();
        person = Console::start_on(&laptop);
        for machine in [&laptop, &sandbox] {
            person.answers("once", machine.ask_shell("make other")).exits(0);
            person.is_not_asked(machine.ask_shell("make first")).exits(0);
        }
    }
    person.quit();
    fs::write(laptop.home.join("approver/key.json"), "{").unwrap();
    let advice = laptop.run(&["console", "--json"]).exits(1).says("put it back").err;
    assert!(!advice.contains("move"), "{advice}");
}

#[test]
fn doctor_finds_a_home_that_cannot_be_written() {
    isolated(|| {
        let mut person = Console::start();
        person.import(&rule_file(&[("allow", "shell", "make")]));
        for machine in [Machine::sandbox(&person.invite(&[])), person.machine.clone()] {
            machine.ask_shell("make").end().exits(0);
            let mount = |options: &str| {
                Running::start(Command::new("mount").args(["-o", options]).args([&machine.home; 2])).end().exits(0)
            };
            mount("bind,ro");
            machine.ask_shell("make").end().exits(3);
            machine.run(&["doctor"]).exits(1).says("every call is refused").says("Read-only");
            Running::start(Command::new("umount").arg("--lazy").arg(&machine.home)).end().exits(0);
        }
    });
}

#[test]
fn an_approver_whose_home_is_deleted_says_so_and_takes_no_answer_that_it_cannot_keep() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let sandbox = Machine::sandbox(&token);
    let (_waiting, request) = (sandbox.ask_shell("make deploy"), person.request());
    fs::remove_dir_all(&person.machine.home).unwrap();

    person.answer(&request, "always");
    assert_has(&person.next("error").to_string(), "was deleted or replaced");
    sandbox.ask_shell("make other").end().exits(3).says("was deleted or replaced");
    eventually("the status", || person.process.err().contains("was deleted or replaced").then_some(()));
    assert!(!person.machine.home.join("approver").exists());
}

#[test]
fn a_call_that_two_hooks_see_is_in_history_once_and_the_same_call_made_again_is_there_again() {
    let mut person = Console::start();
    person.import(&rule_file(&[("allow", "shell", "make"), ("deny", "shell", "reboot")]));
    let laptop = person.machine.clone();
    for line in ["make", "make", "reboot", "git status"] {
        let payload = laptop.payload("Bash", json!({ "command": line })).to_string();
        let home = laptop.home.to_str().unwrap();
        let hook = |scope| {
            Running::fed(&mut laptop.command(&["hook", "claude", "--scope", scope, "--home", home]), payload.clone())
        };
        for hook in ["own", "managed"].map(hook) {
            hook.end().exits(0);
        }
    }
    laptop.ask_shell("make last").end().exits(0);
    let entries = laptop.history(|entries| entries.iter().any(|entry| entry["args"]["command"] == "make last"));
    let lines = Vec::from_iter(entries.iter().map(|entry| &entry["args"]["command"]));
    assert_eq!(lines, ["make", "make", "reboot", "git status", "make last"]);
}
