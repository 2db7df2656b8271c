//! A person, played through `countersign console --json`.

use std::collections::VecDeque;

use serde_json::{Value, json};

use crate::eventually;
use crate::process::{Ended, Running};
use crate::world::{Machine, Relay};

pub struct Console {
    pub machine: Machine,
    pub process: Running,
    read: usize,
    unclaimed: VecDeque<Value>,
}

impl Console {
    pub fn start() -> Self {
        Self::start_on(&Machine::default())
    }

    pub fn start_on(machine: &Machine) -> Self {
        Self::of(machine, machine.start(&["console", "--json"]))
    }

    pub fn of(machine: &Machine, process: Running) -> Self {
        let mut console = Self { machine: machine.clone(), process, read: 0, unclaimed: VecDeque::new() };
        console.next("ready");
        console
    }

    /// A console that uses `relay`, and a token for it.
    pub fn behind(relay: &Relay) -> (Self, String) {
        let mut console = Self::start();
        console.approve(&["connect", &relay.url]).exits(0);
        let token = console.invite(&["--name", "Cloud"]);
        (console, token)
    }

    /// `kill -9`, then a new console on the same home.
    pub fn restart(self) -> Self {
        Self::start_on(&self.kill())
    }

    /// As Ctrl-D does.
    #[track_caller]
    pub fn quit(mut self) -> Machine {
        drop(self.process.child.stdin.take());
        self.process.end().exits(0);
        self.machine
    }

    pub fn kill(self) -> Machine {
        self.machine
    }

    /// The oldest event of this kind that has not been taken yet, if one has come.
    pub fn try_next(&mut self, kind: &str) -> Option<Value> {
        while let Some(line) = self.process.line_from(self.read) {
            self.read += line.len();
            self.unclaimed.push_back(serde_json::from_str(&line).unwrap());
        }
        let index = self.unclaimed.iter().position(|event| event["event"] == kind)?;
        self.unclaimed.remove(index)
    }

    #[track_caller]
    pub fn next(&mut self, kind: &str) -> Value {
        eventually(&format!("a {kind} event"), || {
            let is_running = self.process.is_running();
            let event = self.try_next(kind);
            assert!(event.is_some() || is_running, "the console ended: {}", self.process.err());
            event
        })
    }

    #[track_caller]
    pub fn request(&mut self) -> Value {
        self.next("request")
    }

    #[track_caller]
    pub fn expect_closed(&mut self, request: &Value) {
        while self.next("closed")["id"] != request["id"] {}
    }

    pub fn answer(&mut self, request: &Value, choice: &str) {
        self.answer_with(request, json!({ "answer": choice }));
    }

    pub fn answer_with(&mut self, request: &Value, mut answer: Value) {
        answer["id"] = request["id"].clone();
        self.process.type_line(&answer.to_string());
    }

    /// Gives the next request this answer, and returns how `caller` then ends.
    #[track_caller]
    pub fn answers(&mut self, choice: &str, caller: Running) -> Ended {
        let request = self.request();
        self.answer(&request, choice);
        caller.end()
    }

    /// Runs a command on this machine, and allows the admin request that it must raise.
    #[track_caller]
    pub fn approve(&mut self, args: &[&str]) -> Ended {
        let command = self.machine.start(args);
        let request = self.request();
        assert_eq!((&request["kind"], &request["choices"]), (&json!("admin"), &json!(["deny", "once"])));
        self.answer(&request, "once");
        command.end()
    }

    #[track_caller]
    pub fn invite(&mut self, options: &[&str]) -> String {
        self.approve(&[&["invite"], options].concat()).exits(0).out.trim().to_owned()
    }

    #[track_caller]
    pub fn import(&mut self, toml: &str) {
        let file = self.machine.path("import.toml");
        crate::world::write(&file, toml);
        self.approve(&["rules", "import", file.to_str().unwrap()]).exits(0);
    }

    /// Gives the next request a full answer, and returns the request.
    #[track_caller]
    pub fn answers_with(&mut self, answer: Value, caller: Running) -> Value {
        let request = self.request();
        self.answer_with(&request, answer);
        caller.end();
        request
    }

    /// Another device of the same person, on a machine of its own.
    pub fn add_device(&mut self, name: &str) -> Self {
        let (machine, code) = (Machine::default(), self.machine.run(&["devices", "add"]).exits(0).out);
        self.answers("once", machine.start(&["devices", "join", code.trim(), "--name", name])).exits(0);
        Self::start_on(&machine)
    }

    /// Checks that `caller` ends with no request raised.
    #[track_caller]
    pub fn is_not_asked(&mut self, mut caller: Running) -> Ended {
        eventually("the call to end", || {
            let has_ended = !caller.is_running();
            assert_eq!(self.try_next("request"), None);
            has_ended.then_some(())
        });
        caller.end()
    }
}
