//! The real binaries, with hundreds of calls waiting, under `kill -9` and full disks at random moments.
//!
//! The seed picks the victims and the pauses. Set COUNTERSIGN_TEST_SEED to try another.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use countersign_tests::console::Console;
use countersign_tests::eventually;
use countersign_tests::isolation::{Disk, isolated};
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use serde_json::Value;

/// Calls that are known by their numbers, and a person who denies every third.
struct Crowd {
    dice: Xoshiro256PlusPlus,
    person: Console,
    machines: Vec<Machine>,
    /// `None` once its gate has been killed.
    calls: Vec<Option<Running>>,
    shown: BTreeMap<usize, Value>,
    answered: BTreeSet<usize>,
    closed: BTreeSet<usize>,
}

fn number_in(entry: &Value) -> Option<usize> {
    entry["args"]["command"].as_str()?.strip_prefix("make ")?.parse().ok()
}

fn is_denied(number: usize) -> bool {
    number.is_multiple_of(3)
}

impl Crowd {
    fn new(person: Console, machines: Vec<Machine>) -> Self {
        let seed = std::env::var("COUNTERSIGN_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
        let (dice, (calls, shown, answered, closed)) = (Xoshiro256PlusPlus::seed_from_u64(seed), Default::default());
        Self { dice, person, machines, calls, shown, answered, closed }
    }

    fn call(&mut self, machine: usize) {
        self.calls.push(Some(self.machines[machine].ask_shell(&format!("make {}", self.calls.len()))));
    }

    fn look(&mut self) {
        while let Some(request) = self.person.try_next("request") {
            let number = number_in(&request).unwrap();
            assert!(!self.closed.contains(&number), "call {number} is asked again after it was closed");
            self.shown.insert(number, request);
        }
        while let Some(closed) = self.person.try_next("closed") {
            self.closed
                .extend(self.shown.extract_if(.., |_, shown| shown["id"] == closed["id"]).map(|(number, _)| number));
        }
    }

    fn wait_until_all_are_shown(&mut self) {
        eventually("every call to be shown", || {
            self.look();
            (self.shown.len() == self.calls.len()).then_some(())
        });
    }

    /// The first call on each machine is left to the end, so that some gate there starts a link whenever none runs.
    fn some_shown(&mut self, count: usize) -> Vec<usize> {
        self.look();
        self.shown.range(self.machines.len()..).map(|(number, _)| *number).sample(&mut self.dice, count)
    }

    fn answer(&mut self, numbers: Vec<usize>) {
        for number in numbers {
            self.answered.insert(number);
            self.person.answer(&self.shown[&number], if is_denied(number) { "deny" } else { "once" });
        }
    }

    /// Gives a few answers, and returns at some moment while they are on their way.
    fn answer_some(&mut self) {
        let some = self.some_shown(5);
        self.answer(some);
        std::thread::sleep(Duration::from_millis(self.dice.random_range(0..150)));
    }

    fn kill_approver(&mut self, then: impl FnOnce()) {
        self.person.process.child.kill().unwrap();
        self.person.process.child.wait().unwrap();
        self.look();
        self.shown.clear();
        then();
        self.person = Console::start_on(&self.person.machine);
    }

    /// Answers the rest, and returns the error of each call that was neither allowed nor denied.
    fn finish(mut self) -> Vec<String> {
        for (number, call) in self.calls.iter_mut().enumerate().filter(|(number, _)| !self.answered.contains(number)) {
            let ended = call.as_mut().and_then(|call| call.child.try_wait().unwrap());
            assert!(ended.is_none_or(|status| !status.success()), "call {number} ran with no answer");
        }
        let mut answered_now = BTreeSet::new();
        eventually("every call to end and the inbox to empty", || {
            self.look();
            let waits = |number: &usize| self.calls[*number].as_mut().is_some_and(Running::is_running);
            let due = self.shown.keys().copied().filter(waits).filter(|number| answered_now.insert(*number)).collect();
            self.answer(due);
            (self.shown.is_empty() && !self.calls.iter_mut().flatten().any(Running::is_running)).then_some(())
        });

        let (mut decided, mut errors) = (Vec::new(), Vec::new());
        for (number, call) in self.calls.into_iter().enumerate() {
            match call.map(Running::end) {
                Some(ended) if ended.code == Some(3) => errors.push(ended.out + &ended.err),
                Some(ended) => {
                    ended.exits(is_denied(number).into());
                    decided.push(number);
                }
                None => {}
            }
        }
        let outcomes = |entries: &[Value], number| -> Vec<Value> {
            entries
                .iter()
                .filter(|entry| number_in(entry) == Some(number))
                .map(|entry| entry["outcome"].clone())
                .collect()
        };
        let laptop = &self.person.machine;
        let history = laptop.history(|entries| decided.iter().all(|number| !outcomes(entries, *number).is_empty()));
        for number in decided.into_iter().filter(|number| !is_denied(*number)) {
            assert_eq!(outcomes(&history, number), ["allowed"], "call {number}");
        }
        laptop.run(&["history", "verify"]).exits(0);
        errors
    }
}

#[test]
fn each_of_hundreds_of_calls_gets_its_own_answer_whatever_is_killed() {
    let mut relay = Relay::start();
    let (person, token) = Console::behind(&relay);
    let machines = vec![person.machine.clone(), Machine::sandbox(&token), Machine::sandbox(&token)];
    let mut crowd = Crowd::new(person, machines);
    (0..240).for_each(|number| crowd.call(number % 3));
    crowd.wait_until_all_are_shown();

    for _ in 0..30 {
        // One that is only on its way to the approver. A gate in the approver's own home would refuse while that is down.
        crowd.call(1);
        crowd.answer_some();
        match crowd.dice.random_range(0..8) {
            0..2 => crowd.kill_approver(|| {}),
            2..4 => relay.restart(),
            4..6 => crowd.machines.choose(&mut crowd.dice).unwrap().kill_link(),
            _ => crowd.some_shown(3).into_iter().for_each(|number| crowd.calls[number] = None),
        }
        eventually("the inbox", || crowd.some_shown(1).pop());
    }
    assert_eq!(crowd.finish(), [""; 0]);
}

#[test]
fn a_disk_that_fills_under_hundreds_of_calls_only_ever_refuses_them_and_says_why() {
    isolated(|| {
        let [laptop, server, mut sandbox] = [(); 3].map(|()| Machine::default());
        let homes = [&laptop, &server, &sandbox].map(|machine| machine.home.clone());
        let disks = homes.each_ref().map(|home| Disk::mount(home));
        let (mut relay, mut person) = (Relay::start_on(server, None), Console::start_on(&laptop));
        person.approve(&["connect", &relay.url]).exits(0);
        sandbox.token = Some(person.invite(&[]));
        let mut crowd = Crowd::new(person, vec![sandbox]);
        (0..200).for_each(|_| crowd.call(0));
        crowd.wait_until_all_are_shown();

        for round in 0..12 {
            crowd.answer_some();
            let disk = &disks[round % 3];
            disk.fill();
            crowd.call(0);
            crowd.answer_some();
            match (round % 3, crowd.dice.random()) {
                (0, true) => crowd.kill_approver(|| disk.free()),
                (1, true) => {
                    relay.kill();
                    disk.free();
                    relay.restart();
                }
                _ => disk.free(),
            }
            // A sandbox that cannot write new rules refuses all that waits.
            eventually("a call in the inbox", || {
                if !crowd.calls.iter_mut().skip(1).flatten().any(Running::is_running) {
                    (0..10).for_each(|_| crowd.call(0));
                }
                crowd.some_shown(1).pop()
            });
        }
        for error in crowd.finish() {
            countersign_tests::assert_has(&error, "disk is full");
        }
    });
}
