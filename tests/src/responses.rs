//! A program on the OpenAI SDK, behind `countersign responses`, before a scripted upstream.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::console::Console;
use crate::process::Running;
use crate::world::Machine;
use crate::{TIMEOUT, eventually, rig, tool};

/// The mock's upstreams: one that runs MCP tools, and one that only calls functions.
pub const UPSTREAMS: [&str; 2] = ["hosted", "functions"];
pub const SERVER_TOKEN: &str = "FAKE-server-token-77";
pub const SERVER_HEADER: &str = "FAKE-tenant-key-31";

pub struct Scene {
    pub person: Console,
    /// Where the gate runs.
    pub machine: Machine,
    pub mock_url: String,
    pub gate_url: String,
    /// The SDK client's options, apart from its base URL.
    pub client: Value,
    pub is_streaming: bool,
    gates: Vec<Running>,
    /// Started at the first need, since the SDK takes a second to load.
    caller: Option<Running>,
    sent: usize,
    _mock: Running,
}

fn first_line(process: &mut Running) -> String {
    let line = eventually("a first line", || {
        assert!(process.is_running(), "it ended: {}", process.err());
        process.line_from(0)
    });
    line.split_whitespace().last().unwrap().to_owned()
}

/// One step of the model's script.
pub fn call(name: &str) -> Value {
    json!({ "server": "crm", "name": name })
}

pub fn answer(request: &Value, approve: bool) -> Value {
    json!({ "type": "mcp_approval_response", "approval_request_id": request["id"], "approve": approve })
}

pub fn items(response: &Value, kind: &str) -> Vec<Value> {
    response["output"].as_array().unwrap().iter().filter(|item| item["type"] == kind).cloned().collect()
}

pub fn text(response: &Value) -> &str {
    response["text"].as_str().unwrap()
}

/// The request that continues `response`, by its id or by sending everything again.
pub fn continued(request: &Value, response: &Value, more: &[Value]) -> Value {
    let mut next = request.clone();
    next["input"] = more.into();
    if request["store"] == false {
        next["input"] =
            [request["input"].as_array().unwrap(), response["output"].as_array().unwrap(), more].concat().into();
    } else if request["conversation"].is_null() {
        next["previous_response_id"] = response["id"].clone();
    }
    next
}

pub fn script(steps: Value) -> Value {
    json!({ "role": "user", "content": steps.to_string() })
}

impl Scene {
    /// With no gate yet.
    pub fn new() -> Self {
        let person = Console::start();
        let machine = person.machine.clone();
        let mut mock = Running::start(machine.program("node").arg(rig("mock-responses.mjs")).arg(machine.path("")));
        Self {
            mock_url: first_line(&mut mock),
            gate_url: String::new(),
            client: json!({ "max_retries": 0 }),
            is_streaming: false,
            gates: Vec::new(),
            person,
            machine,
            caller: None,
            sent: 0,
            _mock: mock,
        }
    }

    pub fn before(upstream: &str) -> Self {
        let mut scene = Self::new();
        scene.start_gate(upstream, &[]);
        scene
    }

    /// Kills every gate, and starts one.
    pub fn start_gate(&mut self, upstream: &str, options: &[&str]) {
        self.gates.clear();
        self.add_gate(upstream, options);
    }

    pub fn add_gate(&mut self, upstream: &str, options: &[&str]) {
        let upstream = format!("{}/{upstream}/v1", self.mock_url);
        let mut gate =
            self.machine.start(&[&["responses", "--listen", "127.0.0.1:0", "--upstream", &upstream], options].concat());
        self.gate_url = first_line(&mut gate);
        self.gates.push(gate);
    }

    pub fn gate_id(&self) -> u32 {
        self.gates[0].child.id()
    }

    /// Runs `body` for each upstream, streaming and not, with no tool run yet.
    pub fn in_every_way(&mut self, mut body: impl FnMut(&mut Self)) {
        for upstream in UPSTREAMS {
            self.start_gate(upstream, &[]);
            for is_streaming in [false, true] {
                eprintln!("upstream: {upstream}, streaming: {is_streaming}");
                self.is_streaming = is_streaming;
                self.forget_runs();
                body(self);
            }
        }
    }

    /// The SDK then checks all that it receives against its types, which is slow.
    pub fn strict(mut self) -> Self {
        self.client["_strict_response_validation"] = true.into();
        self
    }

    /// The person lets the caller answer for itself. Returns its key.
    pub fn let_answer(&mut self, name: &str) -> String {
        let key = self.person.approve(&["settings", "--let-answer", name]).exits(0).out.trim().to_owned();
        self.client["default_headers"] = json!({ "Countersign-Caller": key });
        key
    }

    pub fn server(&self, label: &str) -> Value {
        json!({
            "type": "mcp", "server_label": label, "server_url": format!("{}/mcp/{label}", self.mock_url),
            "authorization": SERVER_TOKEN, "headers": { "X-Api-Key": SERVER_HEADER }, "require_approval": "never",
        })
    }

    /// A request in which the model makes these steps, with the server `crm`.
    pub fn request(&self, steps: Value) -> Value {
        json!({ "model": "scripted", "input": [script(steps)], "tools": [self.server("crm")] })
    }

    /// Returns the number under which the outcome comes.
    pub fn send(&mut self, request: &Value) -> usize {
        self.sent += 1;
        let mut client = self.client.clone();
        client["base_url"] = self.gate_url.as_str().into();
        let order = json!({ "number": self.sent, "client": client, "stream": self.is_streaming, "request": request });
        let start = || Running::start(self.machine.program(tool("python/bin/python")).arg(rig("responses-caller.py")));
        self.caller.get_or_insert_with(start).type_line(&order.to_string());
        self.sent
    }

    /// An object with a `response` or an `error`. No request that the test has not taken may come meanwhile.
    #[track_caller]
    pub fn outcome(&mut self, number: usize) -> Value {
        eventually("the SDK's outcome", || {
            let out = self.caller.as_ref().unwrap().out();
            assert_eq!(self.person.try_next("request"), None);
            out.lines()
                .filter_map(|line| serde_json::from_str::<Value>(line).ok())
                .find(|line| line["number"] == number)
        })
    }

    #[track_caller]
    pub fn response(&mut self, number: usize) -> Value {
        let mut outcome = self.outcome(number);
        assert!(outcome["error"].is_null(), "{outcome}");
        outcome["response"].take()
    }

    /// The response to a request about which the person is not asked.
    #[track_caller]
    pub fn unasked(&mut self, request: &Value) -> Value {
        let number = self.send(request);
        self.response(number)
    }

    /// The response to a request about which the person is asked once.
    #[track_caller]
    pub fn answered(&mut self, request: &Value, choice: &str) -> Value {
        let (number, asked) = (self.send(request), self.person.request());
        self.person.answer(&asked, choice);
        self.response(number)
    }

    #[track_caller]
    pub fn error(&mut self, request: &Value) -> Value {
        let number = self.send(request);
        let mut outcome = self.outcome(number);
        assert!(outcome["response"].is_null(), "{outcome}");
        outcome["error"].take()
    }

    pub fn kill_caller(&mut self) {
        self.caller = None;
    }

    fn log(&self, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.machine.path(name)).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn runs(&self) -> Vec<Value> {
        self.log("ran")
    }

    /// The names of the tools that have run.
    pub fn ran(&self) -> Vec<String> {
        self.runs().iter().map(|run| run["name"].as_str().unwrap().to_owned()).collect()
    }

    pub fn forget_runs(&self) {
        fs::write(self.machine.path("ran"), "").unwrap();
    }

    /// The HTTP requests that the mock has had, with `part` in their path.
    pub fn received(&self, part: &str) -> Vec<Value> {
        self.log("requests").into_iter().filter(|request| request["url"].as_str().unwrap().contains(part)).collect()
    }

    pub fn last_sent_upstream(&self) -> Value {
        serde_json::from_str(self.received("/v1/responses").last().unwrap()["body"].as_str().unwrap()).unwrap()
    }
}

impl Default for Scene {
    fn default() -> Self {
        Self::new()
    }
}

/// Sends what no SDK would. `start` is the method and the path, and `headers` are whole lines.
pub fn send_raw(gate_url: &str, start: &str, headers: &str, body: &str) -> TcpStream {
    let address = gate_url.trim_start_matches("http://").trim_end_matches("/v1");
    let host = if headers.contains("Host:") { String::new() } else { format!("Host: {address}\r\n") };
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    let head =
        format!("{start} HTTP/1.1\r\n{host}{headers}Connection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    stream.write_all((head + body).as_bytes()).unwrap();
    stream
}

pub fn read_all(mut stream: TcpStream) -> String {
    let mut all = String::new();
    stream.read_to_string(&mut all).unwrap();
    all
}
