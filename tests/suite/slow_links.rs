//! What an answer sends does not grow with the rules or the invites, and nothing urgent waits behind history.

use std::time::Duration;

use countersign_tests::console::Console;
use countersign_tests::eventually;
use countersign_tests::history::fill_journal;
use countersign_tests::throttle::Throttle;
use countersign_tests::world::{Machine, Relay, rule_file};
use rustix::process::Signal;

fn many_rules(count: usize) -> String {
    let allows = (0..count).map(|number| rule_file(&[("allow", "shell", &format!("tool{number} run"))]));
    let denies = (0..count / 2).map(|number| rule_file(&[("deny", "write", &format!("vault{number}/**"))]));
    allows.chain(denies).collect()
}

#[test]
fn an_answer_and_a_stop_send_little_however_many_rules_and_invites_there_are() {
    let relay = Relay::start();
    let (link, mut person) = (Throttle::before(&relay.url, 100), Console::start());
    person.approve(&["connect", &link.url]).exits(0);
    let tokens = Vec::from_iter((0..5).map(|_| person.invite(&[])));
    person.import(&many_rules(2_000));
    let sandbox = Machine::sandbox(&tokens[0]);
    person.is_not_asked(sandbox.ask_shell("tool7 run")).exits(0);
    let in_session = |line| sandbox.ask(&["--shell", line, "--session", "s"]);

    let start = link.bytes_when_quiet();
    assert!(start > 1_000_000);
    for line in ["make a", "make b", "make c"] {
        person.answers("session", in_session(line)).exits(0);
    }
    let answered = link.bytes_when_quiet();
    assert!(answered - start < 3 * 25_000, "{}", answered - start);
    person.answers("always", sandbox.ask_shell("make d")).exits(0);
    person.machine.run(&["stop"]).exits(0);
    person.approve(&["resume"]).exits(0);
    let mut person = person.restart();
    person.machine.run(&["rules", "add", "deny", "--shell", "tool8"]).exits(0);
    let sent = link.bytes_when_quiet() - answered;
    assert!(sent < 200_000, "{sent}");

    // Each sandbox has put the changes together into the very rules that were signed.
    person.is_not_asked(in_session("make a")).exits(0);
    drop(person);
    in_session("make b").end().exits(0);
    for sandbox in [&sandbox, &Machine::sandbox(&tokens[4])] {
        for (line, code) in [("tool1999 run", 0), ("make d", 0), ("tool8 run", 1)] {
            sandbox.ask_shell(line).end().exits(code);
        }
    }
}

#[test]
fn a_relay_that_has_missed_changes_or_lost_its_database_gets_the_whole_set_again() {
    let mut relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    person.import(&many_rules(1_000));
    for (line, loses_database) in [("tool1", false), ("tool2", true)] {
        relay.kill();
        if loses_database {
            std::fs::remove_dir_all(&relay.machine.home).unwrap();
        }
        person.machine.run(&["rules", "add", "deny", "--shell", line]).exits(0).says("unreachable");
        let laptop = person.kill();
        relay.restart();
        person = Console::start_on(&laptop);
        eventually("the relay to have the rules", || {
            // The approver gets time to send them, and then none to stand in for them.
            std::thread::sleep(Duration::from_millis(500));
            let sandbox = Machine::sandbox(&token);
            person.process.signal(Signal::STOP);
            let codes = ["tool999", line]
                .map(|tool| sandbox.ask(&["--shell", &format!("{tool} run"), "--timeout", "1s"]).end().code);
            person.process.signal(Signal::CONT);
            (codes == [Some(0), Some(1)]).then_some(())
        });
    }
}

#[test]
fn a_new_request_goes_ahead_of_the_history_that_has_gathered() {
    const CALLS: usize = 5_000;
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let sandbox = Machine::sandbox(&token);
    person.answers("once", sandbox.ask_shell("make first")).exits(0);
    let laptop = person.quit();
    fill_journal(&sandbox, CALLS as u64);
    let stored = relay.metric("letters_stored_total");
    let call = sandbox.ask_shell("make urgent");
    eventually("the request", || (relay.metric("letters_stored_total") > stored).then_some(()));

    let mut person = Console::start_on(&laptop);
    let request = person.request();
    person.process.signal(Signal::STOP);
    let kept = |machine: &Machine| machine.run(&["history", "--json", "--limit", "9999"]).exits(0).out.lines().count();
    assert!(kept(&laptop) < CALLS);
    person.process.signal(Signal::CONT);
    person.answer(&request, "once");
    call.end().exits(0);
    eventually("all of history", || (kept(&laptop) > CALLS).then_some(()));
}
