//! Kill any process, and no answer or waiting request is lost.

use countersign_tests::console::Console;
use countersign_tests::world::{Machine, Relay};

#[test]
fn a_waiting_request_shows_again_once_after_the_approver_is_killed() {
    let mut person = Console::start();
    let call = person.machine.ask_shell("make migrate");
    let before = person.request();
    let mut person = person.restart();
    let after = person.request();
    assert_eq!(before["id"], after["id"]);
    person.answer(&after, "once");
    person.is_not_asked(call).exits(0);
}

#[test]
fn a_waiting_request_survives_its_link() {
    let mut person = Console::start();
    let call = person.machine.ask_shell("make migrate");
    let request = person.request();
    person.machine.kill_link();
    person.answer(&request, "once");
    person.is_not_asked(call).exits(0);
}

#[test]
fn an_answer_given_with_the_relay_down_survives_the_approver() {
    let mut relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let sandbox = Machine::sandbox(&token);
    let call = sandbox.ask_shell("make migrate");
    let request = person.request();
    relay.kill();
    person.answer(&request, "once");
    person.expect_closed(&request);
    let mut person = person.restart();
    relay.restart();
    person.is_not_asked(call).exits(0);
}

#[test]
fn the_relay_keeps_a_request_for_an_approver_that_is_off() {
    let mut relay = Relay::start();
    let (person, token) = Console::behind(&relay);
    let (laptop, sandbox) = (person.kill(), Machine::sandbox(&token));
    let call = sandbox.ask_shell("make migrate");
    sandbox.ask(&["--shell", "make stale", "--timeout", "3s"]).end().exits(3).says("no answer");
    relay.restart();

    let mut person = Console::start_on(&laptop);
    let request = person.request();
    assert_eq!(request["args"]["command"], "make migrate");
    person.answer(&request, "once");
    person.is_not_asked(call).exits(0);
    assert_eq!(
        laptop.history(|entries| entries.len() == 2).iter().filter(|entry| entry["outcome"] == "unanswered").count(),
        1
    );
}

#[test]
fn a_relay_that_loses_its_database_loses_no_request_or_rule() {
    let mut relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let sandbox = Machine::sandbox(&token);
    person.answers("always", sandbox.ask_tool("desk", "list_tickets")).exits(0);
    let call = sandbox.ask_shell("make migrate");
    let request = person.request();
    relay.kill();
    person.is_not_asked(sandbox.ask_tool("desk", "list_tickets")).exits(0);
    std::fs::remove_dir_all(&relay.machine.home).unwrap();
    relay.restart();
    person.answer(&request, "once");
    person.is_not_asked(call).exits(0);
    let fresh = Machine::sandbox(&token);
    person.is_not_asked(fresh.ask_tool("desk", "list_tickets")).exits(0);
}

#[test]
fn a_request_whose_gate_and_link_both_died_is_withdrawn_by_the_next_link() {
    let mut person = Console::start();
    let call = person.machine.ask_shell("make migrate");
    let request = person.request();
    call.signal(rustix::process::Signal::STOP);
    person.machine.kill_link();
    drop(call);
    let _next = person.machine.ask_shell("make docs");
    person.expect_closed(&request);
}

#[test]
fn a_burst_of_requests_each_gets_its_own_answer() {
    let mut person = Console::start();
    let calls: Vec<_> = (0..40).map(|number| person.machine.ask_shell(&format!("make {number}"))).collect();
    calls.iter().for_each(|_| drop(person.request()));
    let mut person = person.restart();
    for _ in &calls {
        let request = person.request();
        let number: i32 = request["args"]["command"].as_str().unwrap()[5..].parse().unwrap();
        person.answer(&request, if number % 2 == 0 { "once" } else { "deny" });
    }
    calls.into_iter().zip(0..).for_each(|(call, number)| drop(call.end().exits(number % 2)));
    person.machine.history(|entries| entries.len() == 40);
}
