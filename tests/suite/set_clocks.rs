//! A clock that is wrong for a while loosens nothing and deletes nothing.

use countersign_tests::clock::{FakeClock, with_fake_clocks};
use countersign_tests::console::Console;
use countersign_tests::eventually;
use countersign_tests::world::{Machine, Relay};

const YEAR: i64 = 365 * 24;

fn start() -> (Console, FakeClock) {
    let mut laptop = Machine::default();
    let clock = FakeClock::on(&mut laptop);
    (Console::start_on(&laptop), clock)
}

#[test]
fn a_deny_outlasts_a_clock_that_is_ahead_for_a_while() {
    with_fake_clocks(|| {
        let (relay, (mut person, clock)) = (Relay::start(), start());
        person.approve(&["connect", &relay.url]).exits(0);
        let (laptop, token) = (person.machine.clone(), person.invite(&[]));
        let sandbox = Machine::sandbox(&token);
        person.approve(&["rules", "add", "allow", "--shell", "make deploy"]).exits(0);
        laptop.run(&["rules", "add", "deny", "--shell", "make deploy", "--expires", "2h"]).exits(0);
        for (round, hours) in [3, 0, 0, YEAR, 0].into_iter().enumerate() {
            let stopped = person.kill();
            clock.set_hours_ahead(hours);
            person = Console::start_on(&stopped);
            laptop.run(&["rules", "add", "deny", "--shell", &format!("tool{round}")]).exits(0);
            for machine in [&laptop, &sandbox, &Machine::sandbox(&token)] {
                machine.ask_shell(&format!("tool{round}")).end().exits(1);
                machine.ask_shell("make deploy").end().exits(1);
            }
            assert_eq!(laptop.verdict(&[], &["--shell", "make deploy"]), "deny", "{hours} hours ahead");
        }
    });
}

#[test]
fn a_year_ahead_deletes_no_history_and_ends_no_invite() {
    with_fake_clocks(|| {
        let (mut person, clock) = start();
        let (laptop, sandbox) = (person.machine.clone(), Machine::sandbox(&person.invite(&["--expires", "90d"])));
        person.approve(&["settings", "--history", "90d"]).exits(0);
        person.answers("always", sandbox.ask_shell("make deploy")).exits(0);
        laptop.history(|entries| entries.len() == 1);

        clock.set_hours_ahead(YEAR);
        // Each change of a setting has history pruned, and a start does too.
        person.approve(&["settings", "--history", "89d"]).exits(0);
        let mut person = person.restart();
        person.approve(&["settings", "--history", "90d"]).exits(0);
        clock.set_hours_ahead(0);
        let again = || sandbox.ask(&["--shell", "make deploy", "--timeout", "1s"]).end().code;
        eventually("the invite to work again", || (again() == Some(0)).then_some(()));
        laptop.history(|entries| entries.iter().any(|entry| entry["decided_by"] == "person"));
        laptop.run(&["history", "verify"]).exits(0);
    });
}

#[test]
fn what_is_made_while_the_clock_is_wrong_lasts_no_longer_if_it_allows_and_no_shorter_if_it_denies() {
    with_fake_clocks(|| {
        let (mut person, clock) = start();
        let laptop = person.machine.clone();
        person.approve(&["rules", "add", "allow", "--shell", "make deploy"]).exits(0);
        person.approve(&["rules", "add", "allow", "--shell", "make docs", "--expires", "1h"]).exits(0);
        for (hours, effect, line) in [(-YEAR, "deny", "make deploy"), (YEAR, "allow", "make release")] {
            clock.set_hours_ahead(hours);
            let add = ["rules", "add", effect, "--shell", line, "--expires", "1h"];
            if effect == "allow" { person.approve(&add) } else { laptop.run(&add) }.exits(0);
            let stopped = person.quit();
            clock.set_hours_ahead(0);
            person = Console::start_on(&stopped);
        }
        laptop.ask_shell("make deploy").end().exits(1);
        person.is_not_asked(laptop.ask_shell("make docs")).exits(0);
        person.answers("deny", laptop.ask_shell("make release")).exits(1);
    });
}
