//! Answers, a stop and a new request, with 10,000 rules, many invites and a link of 10 Mbit/s.

use std::time::{Duration, Instant};

use countersign_tests::console::Console;
use countersign_tests::history::fill_journal;
use countersign_tests::process::Running;
use countersign_tests::throttle::Throttle;
use countersign_tests::world::{Machine, Relay};

use crate::Times;

const LIVE_INVITES: usize = 10;
const ENDED_INVITES: usize = 500;
const BACKLOG: u64 = 100_000;

struct Scene {
    person: Console,
    sandbox: Machine,
    calls: usize,
}

/// The rig's own waits look only every 20 ms.
fn soon(mut is_done: impl FnMut() -> bool) {
    while !is_done() {
        std::thread::sleep(Duration::from_micros(500));
    }
}

fn ends(mut call: Running, code: i32) {
    soon(|| !call.is_running());
    call.end().exits(code);
}

impl Scene {
    fn call(&mut self) -> Running {
        self.calls += 1;
        self.hook(&format!("make target{}", self.calls))
    }

    fn hook(&self, line: &str) -> Running {
        self.sandbox.hook(&self.sandbox.payload("Bash", serde_json::json!({ "command": line })))
    }

    /// From the answer to the end of the hook.
    fn answer(&mut self, choice: &str) -> Duration {
        let (call, request) = (self.call(), self.person.request());
        let started = Instant::now();
        self.person.answer_with(&request, serde_json::json!({ "answer": choice, "breadth": "exact" }));
        ends(call, 0);
        started.elapsed()
    }

    fn answers(&mut self, name: &str, choice: &str, link: &Throttle) {
        const ROUNDS: u64 = 20;
        let before = link.bytes_when_quiet();
        Times((0..ROUNDS).map(|_| self.answer(choice)).collect()).print(name, None);
        println!("{:<52} {} bytes each, on all connections", "", (link.bytes_when_quiet() - before) / ROUNDS);
    }

    /// From starting the command to the sandbox's first refusal.
    fn stop(&mut self) -> Duration {
        let (started, stop) = (Instant::now(), self.person.machine.start(&["stop"]));
        let is_refused = |mut hook: Running| {
            soon(|| !hook.is_running());
            hook.end().out.contains("Stop everything")
        };
        while !is_refused(self.hook("tool4 step4")) {}
        let took = started.elapsed();
        stop.end().exits(0);
        self.person.approve(&["resume"]).exits(0);
        while is_refused(self.hook("tool4 step4")) {}
        took
    }
}

pub fn run() {
    let relay = Relay::start();
    let (link, mut person) = (Throttle::before(&relay.url, 10), Console::start());
    person.approve(&["connect", &link.url]).exits(0);
    let tokens = Vec::from_iter((0..LIVE_INVITES).map(|_| person.invite(&[])));
    let mut scene = Scene { person, sandbox: Machine::sandbox(&tokens[0]), calls: 0 };
    scene.answers("Allow for session, with no rules", "session", &link);

    for number in 0..ENDED_INVITES {
        scene.person.invite(&["--name", &format!("ended{number}")]);
        scene.person.machine.run(&["invites", "revoke", &format!("ended{number}")]).exits(0);
    }
    scene.answers("the same, with 500 ended invites", "session", &link);

    scene.person.import(&crate::rules::ten_thousand());
    Times(vec![scene.stop()]).print("a stop, while 10,000 new rules are going out", None);
    scene.answers("Allow for session, with 10,000 rules too", "session", &link);
    scene.answers("Always allow", "always", &link);
    let after_answers = |_| {
        for _ in 0..4 {
            scene.answer("session");
        }
        scene.stop()
    };
    Times((0..10).map(after_answers).collect()).print("a stop, straight after four answers", None);

    let Scene { person, sandbox, calls } = scene;
    let laptop = person.quit();
    fill_journal(&sandbox, BACKLOG);
    let mut scene = Scene { person: Console::start_on(&laptop), sandbox, calls };
    let ask = |_| {
        let (started, call, mut request) = (Instant::now(), scene.call(), None);
        soon(|| {
            request = scene.person.try_next("request");
            request.is_some()
        });
        let took = started.elapsed();
        scene.person.answer(&request.unwrap(), "once");
        ends(call, 0);
        took
    };
    Times((0..10).map(ask).collect()).print("a new request, behind 100,000 calls of history", None);
    Times((0..10).map(|_| scene.answer("session")).collect()).print("Allow for session, behind the same", None);
    Times((0..5).map(|_| scene.stop()).collect()).print("a stop, behind the same", None);
}
