//! The phone's app in a real browser, with a real relay, a computer and a sandbox around it.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::browser::{Browser, Engine, PUSH_SERVICE};
use crate::console::Console;
use crate::process::Running;
use crate::world::{Machine, Relay};
use crate::{assert_has, eventually, rig};

/// A passkey needs a host's name.
pub const APP: &str = "http://localhost:8001/app/";
/// It shares the app's storage, and is not the app.
pub const OTHER_PAGE: &str = "http://localhost:8001/other";
const WAY_TO_RELAY: &str = "ws://127.0.0.1:8002";

/// `rig/phone-surroundings.mjs`.
pub struct Surroundings {
    process: Running,
    read: usize,
    /// What its host serves.
    pub folder: PathBuf,
    relay: Relay,
}

impl Surroundings {
    pub fn start() -> Self {
        let relay = Relay::with(&["--push-service", &format!("http://{PUSH_SERVICE}")]);
        let folder = relay.machine.path("app");
        relay.machine.run(&["phone", "export", folder.to_str().unwrap()]).exits(0);
        let mut command = relay.machine.program("node");
        let process = Running::start(command.arg(rig("phone-surroundings.mjs")).arg(&folder).arg(&relay.url));
        let mut surroundings = Self { process, read: 0, folder, relay };
        surroundings.order(json!({}));
        surroundings
    }

    pub fn relay(&self) -> &Relay {
        &self.relay
    }

    /// Returns what it has seen so far.
    pub fn order(&mut self, order: Value) -> Value {
        self.process.type_line(&order.to_string());
        let line = eventually("the phone's surroundings", || self.process.line_from(self.read));
        self.read += line.len();
        serde_json::from_str(&line).unwrap()
    }

    #[track_caller]
    pub fn counts(&mut self, what: &str, count: u64) {
        eventually(&format!("{count} {what}"), || (self.order(json!({}))[what].as_u64()? >= count).then_some(()));
    }
}

pub struct Scene {
    pub phone: Browser,
    pub around: Surroundings,
    pub person: Console,
    pub sandbox: Machine,
}

impl Scene {
    /// The phone is not paired yet.
    pub fn start(engine: Engine) -> Self {
        Self::through(Surroundings::start(), WAY_TO_RELAY, engine)
    }

    pub fn through(around: Surroundings, relay: &str, engine: Engine) -> Self {
        let mut person = Console::start();
        person.approve(&["connect", relay]).exits(0);
        let sandbox = Machine::sandbox(&person.invite(&["--name", "Cloud agents"]));
        let phone = Browser::start(engine);
        phone.open(APP);
        Self { phone, around, person, sandbox }
    }

    /// The link that the QR code holds.
    pub fn code(&self) -> String {
        self.person.machine.run(&["devices", "add", "--phone", "--app", APP]).exits(0).out.trim().to_owned()
    }

    pub fn paste(&self, code: &str) {
        self.phone.tap("Paste the code");
        self.phone.type_in(code);
        self.phone.tap("Continue");
    }

    /// For a phone that has been given a code. Returns the short key that both screens show.
    pub fn confirm(&mut self, answer: &str) -> String {
        self.phone.tap("Pair");
        self.phone.sees("only if that shows the same key");
        let key = self.phone.run("return document.querySelector('.key').textContent").as_str().unwrap().to_owned();
        let request = self.person.request();
        assert_eq!(key.len(), "0000-0000-0000-0000".len());
        assert_has(&request.to_string(), &key);
        self.phone.photograph("compare");
        self.person.answer(&request, answer);
        key
    }

    pub fn pair(&mut self) -> String {
        self.paste(&self.code());
        let key = self.confirm("once");
        self.phone.sees("Nothing is waiting");
        key
    }
}
