//! An MCP client of any revision and transport, with `countersign mcp --name crm` before a rig server.

use std::io::Write;
use std::net::{Shutdown, TcpStream};
use std::process::Command;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::thread;

use serde_json::{Value, json};

use crate::eventually;
use crate::http::{self, Response};
use crate::mcp_server::Server;
use crate::process::Running;
use crate::world::Machine;

/// The last revision with a handshake.
pub const GREETING: &str = "2025-11-25";
pub const STATELESS: &str = "2026-07-28";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Front {
    Stdio,
    Http,
    Sse,
}

pub fn gate_command(machine: &Machine, options: &[&str], server: &Server) -> Command {
    let mut command = machine.command(&[&["mcp", "--name", "crm"], options].concat());
    command.args(server.target());
    command
}

/// The URL of a gate that was started with `--listen`.
#[track_caller]
pub fn listening_url(gate: &Running) -> String {
    eventually("the gate to listen", || gate.line_from(0)).split_whitespace().last().unwrap().to_owned()
}

/// A rule file, from each rule's effect and its tool of the server `crm`.
pub fn tool_rules(rules: &[(&str, &str)]) -> String {
    let rule =
        |(effect, tool): &(&str, &str)| format!("[[rule]]\neffect = '{effect}'\nserver = 'crm'\ntool = '{tool}'\n");
    rules.iter().map(rule).collect()
}

pub struct Client {
    /// `None` if it shares another client's gate.
    pub gate: Option<Running>,
    front: Front,
    revision: &'static str,
    /// Where it posts to.
    pub url: String,
    session: Arc<OnceLock<String>>,
    last_id: u64,
    last_connection: Option<TcpStream>,
    arriving: (Sender<String>, Receiver<String>),
    read: usize,
    unclaimed: Vec<(Value, String)>,
}

impl Client {
    /// On stdio, greeted, and with the tools listed.
    pub fn ready(machine: &Machine, server: &Server) -> Self {
        Self::ready_on(Front::Stdio, GREETING, machine, server)
    }

    pub fn ready_on(front: Front, revision: &'static str, machine: &Machine, server: &Server) -> Self {
        let options: &[&str] = if front == Front::Stdio { &[] } else { &["--listen", "127.0.0.1:0"] };
        Self::of(&mut gate_command(machine, options, server), front, revision).greeted()
    }

    /// It has sent nothing yet.
    pub fn of(gate: &mut Command, front: Front, revision: &'static str) -> Self {
        let gate = Running::start(gate);
        let url = if front == Front::Stdio { String::new() } else { listening_url(&gate) };
        Self { gate: Some(gate), ..Self::at(&url, front, revision) }
    }

    pub fn at(url: &str, front: Front, revision: &'static str) -> Self {
        let (gate, session, last_id, last_connection, read, unclaimed) = Default::default();
        let (mut url, arriving) = (url.to_owned(), channel());
        if front == Front::Sse {
            let mut events = http::request("GET", &url.replace("/mcp", "/sse"), &[], "").messages();
            url = url.replace("/mcp", &events.next().unwrap());
            pour(events, &arriving.0);
        }
        Self { gate, front, revision, url, session, last_id, last_connection, arriving, read, unclaimed }
    }

    #[track_caller]
    pub fn greeted(mut self) -> Self {
        let greeting = self.greet();
        assert!(greeting["result"].is_object(), "{greeting}");
        self.tools();
        self
    }

    /// Returns the server's response.
    #[track_caller]
    pub fn greet(&mut self) -> Value {
        if self.revision == STATELESS {
            return self.ask("server/discover", json!({}));
        }
        let about = json!({ "name": "rig", "version": "1" });
        let greeting = self
            .ask("initialize", json!({ "protocolVersion": self.revision, "capabilities": {}, "clientInfo": about }));
        self.notify("notifications/initialized", json!({}));
        greeting
    }

    /// Returns once the gate would tell it of a change to the tools.
    #[track_caller]
    pub fn subscribe(&mut self) {
        if self.revision == STATELESS {
            self.request("subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }));
            let granted = self.notification("notifications/subscriptions/acknowledged");
            assert_eq!(granted["params"]["notifications"]["toolsListChanged"], true);
        } else if self.front == Front::Http {
            let headers = [("accept", "text/event-stream"), ("mcp-session-id", self.session.get().unwrap())];
            pour(http::request("GET", &self.url, &headers, "").messages(), &self.arriving.0);
        }
    }

    /// Sends these bytes as one message.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        if self.front == Front::Stdio {
            let input = self.gate.as_mut().unwrap().child.stdin.as_mut().unwrap();
            return input.write_all(&[bytes.as_ref(), b"\n"].concat()).unwrap();
        }
        let message: Value = serde_json::from_slice(bytes.as_ref()).unwrap_or_default();
        let mut headers = vec![("content-type", "application/json"), ("accept", "application/json, text/event-stream")];
        headers.extend(self.session.get().map(|id| ("mcp-session-id", id.as_str())));
        if self.revision == STATELESS {
            headers.push(("mcp-protocol-version", STATELESS));
            headers.extend(message["method"].as_str().map(|method| ("mcp-method", method)));
            headers.extend(message["params"]["name"].as_str().map(|name| ("mcp-name", name)));
        }
        let connection = http::send("POST", &self.url, &headers, bytes.as_ref());
        self.last_connection = connection.try_clone().ok();
        let (session, arriving) = (self.session.clone(), self.arriving.0.clone());
        let reader = thread::spawn(move || {
            let Some(response) = Response::read(connection) else { return };
            response.header("mcp-session-id").map(|id| session.set(id.to_owned()));
            response.messages().for_each(|message| drop(arriving.send(message)));
        });
        // Requests on separate connections may overtake each other.
        if self.front == Front::Sse || (message.is_object() && message["id"].is_null()) {
            reader.join().unwrap();
        }
    }

    /// Closes the connection of the last HTTP request.
    pub fn hang_up(&mut self) {
        self.last_connection.take().unwrap().shutdown(Shutdown::Both).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string());
    }

    /// Returns its id.
    pub fn request(&mut self, method: &str, mut params: Value) -> u64 {
        if self.revision == STATELESS {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
        }
        self.last_id += 1;
        self.send(json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }).to_string());
        self.last_id
    }

    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        self.response(id)
    }

    pub fn call(&mut self, tool: &str, args: Value) -> u64 {
        self.request("tools/call", json!({ "name": tool, "arguments": args }))
    }

    /// In the way of its revision and transport. Over HTTP it must be the last request.
    pub fn cancel(&mut self, id: u64) {
        match (self.front, self.revision) {
            (Front::Http, STATELESS) => self.hang_up(),
            _ => self.notify("notifications/cancelled", json!({ "requestId": id })),
        }
    }

    /// The names on every page.
    #[track_caller]
    pub fn tools(&mut self) -> Vec<String> {
        let (mut names, mut params) = (Vec::new(), json!({}));
        loop {
            let page = self.ask("tools/list", params);
            let tools = page["result"]["tools"].as_array().unwrap_or_else(|| panic!("{page}"));
            names.extend(tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()));
            let Some(cursor) = page["result"].get("nextCursor") else { return names };
            params = json!({ "cursor": cursor });
        }
    }

    /// The oldest such message that has not been taken yet, with its exact text, if one has come.
    pub fn try_take(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Option<(Value, String)> {
        while let Some(line) =
            self.gate.as_ref().filter(|_| self.front == Front::Stdio).and_then(|gate| gate.line_from(self.read))
        {
            self.read += line.len();
            self.arriving.0.send(line.trim_end_matches('\n').to_owned()).unwrap();
        }
        let parsed = |text: String| (serde_json::from_str(&text).unwrap_or_else(|_| panic!("not JSON: {text}")), text);
        self.unclaimed.extend(self.arriving.1.try_iter().map(parsed));
        let index = self.unclaimed.iter().position(|(message, _)| is_wanted(message))?;
        Some(self.unclaimed.remove(index))
    }

    #[track_caller]
    pub fn take(&mut self, what: &str, is_wanted: impl Fn(&Value) -> bool) -> (Value, String) {
        eventually(what, || self.try_take(&is_wanted))
    }

    /// Or a request from the server.
    #[track_caller]
    pub fn notification(&mut self, method: &str) -> Value {
        self.take(method, |message| message["method"] == method).0
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.take("a response", |message| message["id"] == id && message["method"].is_null()).0
    }

    /// The text of a call's result, which must be a success.
    #[track_caller]
    pub fn result(&mut self, id: u64) -> String {
        self.text(id, Value::Null)
    }

    /// The text of a call's result, which must be an error for the model to read.
    #[track_caller]
    pub fn refusal(&mut self, id: u64) -> String {
        self.text(id, true.into())
    }

    #[track_caller]
    fn text(&mut self, id: u64, is_error: Value) -> String {
        let response = self.response(id);
        let result = &response["result"];
        assert!(result.is_object() && result["isError"] == is_error, "{response}");
        assert_eq!(result["resultType"] == "complete", self.revision == STATELESS, "{response}");
        result["content"].as_array().unwrap().iter().map(|item| item["text"].as_str().unwrap()).collect()
    }

    /// Makes a call that must run with nobody asked.
    #[track_caller]
    pub fn runs(&mut self, tool: &str, args: Value) -> String {
        let id = self.call(tool, args);
        self.result(id)
    }

    /// Makes a call that must be refused with nobody asked.
    #[track_caller]
    pub fn is_refused(&mut self, tool: &str, args: Value) -> String {
        let id = self.call(tool, args);
        self.refusal(id)
    }

    /// Makes a call that must ask, and returns the request once the answer has had its effect.
    #[track_caller]
    pub fn asks(&mut self, person: &mut crate::console::Console, tool: &str, args: Value, choice: &str) -> Value {
        let (id, request) = (self.call(tool, args), person.request());
        assert_eq!(request["tool"], tool);
        person.answer(&request, choice);
        self.text(id, if choice == "deny" { true.into() } else { Value::Null });
        request
    }

    /// Closes the gate's input, as a client does when it is done.
    #[track_caller]
    pub fn leave(mut self) -> crate::process::Ended {
        let mut gate = self.gate.take().unwrap();
        gate.child.stdin = None;
        gate.end()
    }
}

fn pour(messages: impl Iterator<Item = String> + Send + 'static, into: &Sender<String>) {
    let into = into.clone();
    thread::spawn(move || messages.for_each(|message| drop(into.send(message))));
}
