//! The real window, driven through WebKit's WebDriver.

use std::net::TcpStream;
use std::path::Path;

use serde_json::{Value, json};

use crate::desktop::{self, WINDOW, ui};
use crate::process::Running;
use crate::world::Machine;
use crate::{eventually, http};

/// A test on a desktop has a network of its own, so these are free.
const INSPECTOR: &str = "127.0.0.1:4445";
const DRIVER: &str = "127.0.0.1:4444";

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const END: &str = "\u{e010}";
pub const DOWN: &str = "\u{e015}";
pub const CONTROL: &str = "\u{e009}";

/// Finds what the person could use now, by its words or its label. A modal dialog hides the rest.
const FIND: &str = "
    const [selector, name] = arguments, root = document.querySelector('dialog[open]') ?? document;
    const names = (one) => [one.getAttribute('aria-label'), ...one.innerText.split('\\n')];
    const fits = (one) => names(one).some((words) => words?.trim() === name) && one.getAttribute('aria-disabled') !== 'true';
    return [...root.querySelectorAll(selector)].find(fits) ?? null;";

/// Starts the app so that its window can be driven, in one of GTK's themes.
pub fn start_driven(machine: &Machine, theme: &str) -> Running {
    let variables =
        [("TAURI_WEBVIEW_AUTOMATION", "true"), ("WEBKIT_INSPECTOR_SERVER", INSPECTOR), ("GTK_THEME", theme)];
    desktop::start_with(machine, &variables)
}

pub struct Page {
    session: String,
    _driver: Running,
}

fn send(path: &str, body: &Value) -> Result<Value, Value> {
    let url = format!("http://{DRIVER}/{path}");
    let response = http::request("POST", &url, &[("content-type", "application/json")], &body.to_string());
    let (is_ok, mut body) = (response.status == 200, serde_json::from_reader::<_, Value>(response.body).unwrap());
    if is_ok { Ok(body["value"].take()) } else { Err(body) }
}

impl Page {
    /// Opens the window of an app from [`start_driven`].
    pub fn open(machine: &Machine) -> Self {
        ui(&["tray-click", "Open Countersign"]);
        desktop::sees(&["text", WINDOW], "can drive this window");
        let driver =
            Running::start(machine.program("WebKitWebDriver").args(["--port=4444", &format!("--target={INSPECTOR}")]));
        eventually("the driver", || TcpStream::connect(DRIVER).ok());
        let session = send("session", &json!({ "capabilities": {} })).unwrap();
        Self { session: session["sessionId"].as_str().unwrap().to_owned(), _driver: driver }
    }

    fn send(&self, path: &str, body: Value) -> Result<Value, Value> {
        send(&format!("session/{}/{path}", self.session), &body)
    }

    /// Runs a function's body. A promise that it returns is waited for.
    #[track_caller]
    pub fn run(&self, script: &str, args: Value) -> Value {
        self.send("execute/sync", json!({ "script": script, "args": args })).unwrap()
    }

    #[track_caller]
    fn find(&self, selector: &str, name: &str) -> Value {
        eventually(&format!("{name:?} in the window"), || {
            Some(self.run(FIND, json!([selector, name]))).filter(Value::is_object)
        })
    }

    fn act(&self, element: &Value, action: &str, body: Value) -> Option<Value> {
        let id = element.as_object()?.values().next()?.as_str()?;
        self.send(&format!("element/{id}/{action}"), body).ok()
    }

    #[track_caller]
    pub fn click(&self, name: &str) {
        let target = || self.find("button, [role=option], label.check, input[type=checkbox]", name);
        eventually(&format!("a click on {name:?}"), || self.act(&target(), "click", json!({})));
    }

    /// Types over what the field holds.
    #[track_caller]
    pub fn fill(&self, label: &str, text: &str) {
        self.run("arguments[0].focus(); arguments[0].select()", json!([self.find("input", label)]));
        self.press(&format!("\u{e003}{text}"));
    }

    #[track_caller]
    pub fn choose(&self, label: &str, option: &str) {
        let script = "const [list, words] = arguments, at = [...list.options].findIndex((one) => one.text === words);
                      if (at >= 0) { list.selectedIndex = at; list.dispatchEvent(new Event('change')); }
                      return at >= 0;";
        eventually(option, || (self.run(script, json!([self.find("select", label), option])) == true).then_some(()));
    }

    /// Presses each key in turn, in whatever has the keyboard.
    #[track_caller]
    pub fn press(&self, keys: &str) {
        self.keys(keys.chars().flat_map(|key| [("keyDown", key), ("keyUp", key)]));
    }

    /// Presses the keys together.
    #[track_caller]
    pub fn chord(&self, keys: &str) {
        self.keys(keys.chars().map(|key| ("keyDown", key)).chain(keys.chars().rev().map(|key| ("keyUp", key))));
    }

    #[track_caller]
    fn keys(&self, strokes: impl Iterator<Item = (&'static str, char)>) {
        let actions: Vec<_> = strokes.map(|(kind, key)| json!({ "type": kind, "value": key })).collect();
        self.send("actions", json!({ "actions": [{ "type": "key", "id": "keyboard", "actions": actions }] })).unwrap();
    }

    #[track_caller]
    pub fn text(&self) -> String {
        self.run("return document.body.innerText", json!([])).as_str().unwrap().to_owned()
    }

    /// The page's text, once it has `wanted`.
    #[track_caller]
    pub fn sees(&self, wanted: &str) -> String {
        eventually(&format!("{wanted:?} in the window"), || Some(self.text()).filter(|text| text.contains(wanted)))
    }

    /// Waits until history lists exactly these calls.
    #[track_caller]
    pub fn lists(&self, summaries: &[&str]) {
        let script = "return [...document.querySelectorAll('[role=option] .summary')].map((one) => one.textContent)";
        eventually(&format!("the list {summaries:?}"), || {
            (self.run(script, json!([])) == json!(summaries)).then_some(())
        });
    }

    /// Fails on anything that axe-core finds, under all of its rules.
    #[track_caller]
    pub fn assert_accessible(&self) {
        if self.run("return 'axe' in window", json!([])) == false {
            let axe = Path::new(env!("CARGO_MANIFEST_DIR")).join("../node_modules/axe-core/axe.min.js");
            self.run(&std::fs::read_to_string(axe).expect("run `npm ci` first"), json!([]));
        }
        let script = "const { violations, passes } = await axe.run({ preload: false });
                      const found = violations.flatMap((one) => one.nodes.map((node) => `${one.id}: ${node.html} ${node.failureSummary}`));
                      return { found, passed: passes.map((one) => one.id) };";
        let result = self.run(&format!("return (async () => {{ {script} }})()"), json!([]));
        assert!(result["found"] == json!([]), "{:#}", result["found"]);
        assert!(result["passed"].as_array().unwrap().contains(&json!("color-contrast")));
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "the window had: {:?}",
                self.send("execute/sync", json!({ "script": "return document.body.innerText", "args": [] }))
            );
        }
    }
}
