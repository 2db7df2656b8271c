//! Running a relay, and connecting to one.

use countersign_core::token::Token;
use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay, holds};

#[test]
fn a_relay_that_others_can_reach_needs_a_secret() {
    Machine::default().run(&["relay", "--listen", "0.0.0.0:0"]).exits(2).says("COUNTERSIGN_RELAY_SECRET");
}

#[test]
fn only_the_secret_registers_a_person() {
    let relay = Relay::start_on(Machine::default(), Some("open-sesame"));
    let mut person = Console::start();
    for (secret, code) in [("", 1), ("guess", 1), ("open-sesame", 0)] {
        let mut command =
            person.machine.command(&["connect", &relay.url.replace("ws://127.0.0.1", "http://localhost")]);
        let ended = person.answers("once", Running::start(command.env("COUNTERSIGN_RELAY_SECRET", secret))).exits(code);
        ended.says(if code == 0 { "Connected" } else { "registration secret" });
    }
    let mut person = person.restart();
    let sandbox = Machine::sandbox(&person.invite(&[]));
    person.answers("once", sandbox.ask_shell("make docs")).exits(0);
    assert!(!holds(&person.machine.home, "open-sesame"));
}

#[test]
fn an_approvers_own_relay_serves_only_its_owner() {
    let (mut owner, mut stranger) = (Console::start(), Console::start());
    let address = Token::decode(&owner.invite(&[])).unwrap().relay;
    stranger.approve(&["connect", &address]).exits(1).says("serves only them");
}

#[test]
fn local_gates_and_earlier_invites_work_whatever_connect_says() {
    let (first, mut second) = (Relay::start(), Relay::start());
    let (mut person, token) = Console::behind(&first);
    person.approve(&["connect", &second.url]).exits(0);
    second.kill();
    let mut person = person.restart();
    for machine in [person.machine.clone(), Machine::sandbox(&token)] {
        person.answers("once", machine.ask_shell("make docs")).exits(0);
    }
}

#[test]
fn a_revocation_that_an_earlier_relay_missed_reaches_it_after_a_restart() {
    let (mut first, second) = (Relay::start(), Relay::start());
    let (mut person, token) = Console::behind(&first);
    person.import("[[rule]]\neffect = 'allow'\nshell = 'make'");
    person.approve(&["connect", &second.url]).exits(0);
    first.kill();
    let invites = person.machine.run(&["invites", "list", "--json"]).json_lines();
    let name = invites.iter().find(|invite| invite["relay"] == first.url.as_str()).unwrap()["name"].as_str().unwrap();
    person.machine.run(&["invites", "revoke", name]).exits(0).says("unreachable");
    let _person = person.restart();
    first.restart();
    let is_refused = || Machine::sandbox(&token).ask_shell("make").end().err.contains("revoked");
    countersign_tests::eventually("the revocation", || is_refused().then_some(()));
}

#[test]
fn a_gate_keeps_trying_an_unreachable_relay_until_its_timeout() {
    let mut relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    relay.kill();
    let sandbox = Machine::sandbox(&token);
    let patient = sandbox.ask_shell("make docs");
    sandbox.ask(&["--shell", "make lint", "--timeout", "2s"]).end().exits(3).says("unreachable").says(&relay.url);
    relay.restart();
    person.answers("once", patient).exits(0);
}
