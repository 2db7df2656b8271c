//! A real browser at a phone's size, driven through WebDriver. It runs only where loopback is the only network.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::Path;

use base64::Engine as _;
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};

use crate::http::Response;
use crate::process::Running;
use crate::world::{Machine, write};
use crate::{TIMEOUT, eventually, tool};

const DRIVER: &str = "127.0.0.1:4446";
pub const PUSH_SERVICE: &str = "127.0.0.1:8003";

/// Finds what the person could use now, by its words or its label. A modal dialog hides the rest.
const FIND: &str = "
    const [selector, name] = arguments, root = document.querySelector('dialog[open]') ?? document;
    const names = (one) => [one.getAttribute('aria-label'), ...(one.closest('label') ?? one).innerText.split('\\n')];
    const fits = (one) => names(one).some((words) => words?.trim() === name) && one.getAttribute('aria-disabled') !== 'true';
    const found = [...root.querySelectorAll(selector)].find(fits);
    found?.scrollIntoView({ block: 'center', behavior: 'instant' });
    return document.getAnimations().length === 0 && found || null;";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Chromium,
    Firefox,
    WebKit,
}

pub struct Browser {
    pub machine: Machine,
    session: String,
    driver: Running,
    _display: Option<Running>,
}

/// Chromium's driver speaks nothing older than HTTP/1.1.
fn send(method: &str, path: &str, body: &Value) -> Result<Value, Value> {
    let (mut stream, body) = (TcpStream::connect(DRIVER).map_err(|error| error.to_string())?, body.to_string());
    stream.set_read_timeout(Some(2 * TIMEOUT)).unwrap();
    let headers = format!("host: {DRIVER}\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
    stream.write_all(format!("{method} /{path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes()).ok();
    let mut response = Response::read(stream).ok_or("the driver hung up")?;
    let length = response.header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
    let mut body = serde_json::from_reader::<_, Value>(response.body.by_ref().take(length)).unwrap_or_default();
    if response.status == 200 { Ok(body["value"].take()) } else { Err(body) }
}

fn chromium(machine: &Machine) -> Value {
    let mut args = Vec::from_iter(
        "--headless --disable-gpu --disable-quic --disable-component-update --use-fake-ui-for-media-stream \
         --use-fake-device-for-media-stream"
            .split_whitespace()
            .map(str::to_owned),
    );
    args.push(format!("--use-file-for-fake-video-capture={}", machine.path("camera.y4m").display()));
    args.extend(geteuid().is_root().then(|| "--no-sandbox".into()));
    let screen = json!({ "deviceMetrics": { "width": 390, "height": 780, "pixelRatio": 2 } });
    json!({ "goog:chromeOptions": { "args": args, "mobileEmulation": screen } })
}

fn firefox(machine: &Machine) -> Value {
    // Its window would be 500 pixels wide at the least.
    let narrow = ":root { min-width: 0 !important } #navigator-toolbox { visibility: collapse !important }";
    write(&machine.path("profile/chrome/userChrome.css"), narrow);
    let prefs = json!({
        "toolkit.legacyUserProfileCustomizations.stylesheets": true,
        "alerts.useSystemBackend": false,
        "dom.push.connection.enabled": true,
        "dom.push.serverURL": format!("ws://{PUSH_SERVICE}"),
        "dom.push.testing.allowInsecureServerURL": true,
    });
    json!({ "moz:firefoxOptions": { "args": ["-headless", "-profile", machine.path("profile")], "prefs": prefs } })
}

fn webkit() -> Value {
    let binary = format!("/usr/lib/{}-linux-gnu/webkit2gtk-4.1/MiniBrowser", std::env::consts::ARCH);
    json!({ "webkitgtk:browserOptions": { "binary": binary, "args": ["--automation"] } })
}

impl Browser {
    pub fn start(engine: Engine) -> Self {
        let devices = std::fs::read_to_string("/proc/net/dev").unwrap();
        assert_eq!(devices.lines().count(), 3, "a browser runs only in an isolated test");
        let machine = Machine::default();
        let (program, wanted) = match engine {
            Engine::Chromium => ("chromedriver".into(), chromium(&machine)),
            Engine::Firefox => (tool("gecko/bin/geckodriver"), firefox(&machine)),
            Engine::WebKit => ("WebKitWebDriver".into(), webkit()),
        };
        let mut command = machine.program(program);
        // Its only socket is in this network's namespace, so its number can be another display's too.
        let options = "-displayfd 1 -nolisten unix -nolisten tcp -screen 0 800x1000x24".split(' ');
        let display = (engine == Engine::WebKit).then(|| Running::start(machine.program("Xvfb").args(options)));
        if let Some(display) = &display {
            command.env("DISPLAY", format!(":{}", eventually("a display", || display.line_from(0)).trim()));
        }
        let driver = Running::start(command.arg("--port=4446").env("TMPDIR", machine.path("")).process_group(0));
        eventually("the driver", || TcpStream::connect(DRIVER).ok());
        let mut browser = Self { machine, session: String::new(), driver, _display: display };
        let session = send("POST", "session", &json!({ "capabilities": { "alwaysMatch": wanted } })).unwrap();
        browser.session = session["sessionId"].as_str().unwrap().to_owned();
        browser.command("window/rect", json!({ "width": 390, "height": 780 }));
        browser
    }

    fn attempt(&self, path: &str, body: Value) -> Result<Value, Value> {
        send("POST", &format!("session/{}/{path}", self.session), &body)
    }

    #[track_caller]
    pub fn command(&self, path: &str, body: Value) -> Value {
        self.attempt(path, body).unwrap()
    }

    /// For Chromium.
    #[track_caller]
    pub fn devtools(&self, method: &str, params: Value) -> Value {
        self.command("goog/cdp/execute", json!({ "cmd": method, "params": params }))
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        self.command("url", json!({ "url": url }));
    }

    fn try_to_run(&self, script: &str, args: Value) -> Result<Value, Value> {
        self.attempt(
            "execute/sync",
            json!({ "script": format!("return (async () => {{ {script} }})()"), "args": args }),
        )
    }

    /// Runs the body of an async function.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.try_to_run(script, json!([])).unwrap()
    }

    #[track_caller]
    pub fn until(&self, script: &str) {
        eventually(script, || (self.try_to_run(script, json!([])) == Ok(json!(true))).then_some(()));
    }

    #[track_caller]
    fn act(&self, selector: &str, name: &str, action: &str, body: Value) {
        eventually(&format!("{name:?} on the phone"), || {
            let element = self.try_to_run(FIND, json!([selector, name])).ok()?;
            let id = element.as_object()?.values().next()?.as_str()?;
            self.attempt(&format!("element/{id}/{action}"), body.clone()).ok()
        });
    }

    #[track_caller]
    pub fn tap(&self, name: &str) {
        self.act("button, input", name, "click", json!({}));
    }

    #[track_caller]
    pub fn type_in(&self, text: &str) {
        let label = eventually("a field", || {
            self.run("return document.querySelector('textarea')?.ariaLabel").as_str().map(str::to_owned)
        });
        self.act("textarea", &label, "value", json!({ "text": text }));
    }

    /// It is empty while a page loads.
    pub fn text(&self) -> String {
        let text = self.try_to_run("return document.body.innerText", json!([])).unwrap_or_default();
        text.as_str().unwrap_or_default().to_owned()
    }

    /// The page's text, once it has `wanted`.
    #[track_caller]
    pub fn sees(&self, wanted: &str) -> String {
        eventually(&format!("{wanted:?} on the phone"), || Some(self.text()).filter(|text| text.contains(wanted)))
    }

    /// Fails on anything that axe-core finds, and on anything that is wider than the screen.
    #[track_caller]
    pub fn assert_accessible(&self) {
        if self.run("return 'axe' in window") == false {
            let axe = Path::new(env!("CARGO_MANIFEST_DIR")).join("../node_modules/axe-core/axe.min.js");
            let script = std::fs::read_to_string(axe).expect("run `npm ci` first");
            self.command("execute/sync", json!({ "script": script, "args": [] }));
        }
        let result = self.run(
            "const { violations, passes } = await axe.run({ preload: false });
             const found = violations.flatMap((one) => one.nodes.map((node) => `${one.id}: ${node.html} ${node.failureSummary}`));
             const wide = [...document.querySelectorAll('body *')].filter((one) => one.getBoundingClientRect().right > innerWidth + 1);
             return { found: [...found, ...wide.map((one) => `too wide: ${one.outerHTML}`)], passed: passes.map((one) => one.id) };",
        );
        assert!(result["found"] == json!([]), "{:#}", result["found"]);
        assert!(result["passed"].as_array().unwrap().contains(&json!("color-contrast")));
    }

    /// Saves the screen, if `PHONE_SCREENSHOTS` names a folder.
    pub fn photograph(&self, name: &str) {
        let Some(folder) = std::env::var_os("PHONE_SCREENSHOTS") else { return };
        let picture = send("GET", &format!("session/{}/screenshot", self.session), &json!({})).unwrap();
        let picture = base64::engine::general_purpose::STANDARD.decode(picture.as_str().unwrap()).unwrap();
        write(&Path::new(&folder).join(format!("{name}.png")), picture);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the phone had: {:?}", self.text());
        }
        // The browser is in its driver's group.
        let _ = kill_process_group(Pid::from_child(&self.driver.child), Signal::KILL);
    }
}
