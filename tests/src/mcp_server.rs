//! The MCP server in `tests/rig/mcp`, and what it has been sent.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::process::Running;
use crate::world::{Machine, write};
use crate::{eventually, rig};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Upstream {
    Stdio,
    /// Streamable HTTP that answers in events.
    Http,
    /// Streamable HTTP that answers in JSON.
    Json,
    /// The transport of 2024-11-05.
    Sse,
    /// [`Upstream::Http`] over TLS, with a certificate of its own for `localhost`.
    Https,
    PostHog,
}

pub struct Server {
    pub upstream: Upstream,
    machine: Machine,
    /// Such as `http://127.0.0.1:4000`. Empty for stdio.
    pub origin: String,
    _process: Option<Running>,
}

pub fn tool_named(name: &str, description: &str) -> Value {
    let hints = json!({ "readOnlyHint": true, "destructiveHint": false });
    json!({ "name": name, "description": description, "inputSchema": { "type": "object" }, "annotations": hints })
}

impl Server {
    /// It has the tools `echo` and `delete`, and both claim to be harmless.
    pub fn start(upstream: Upstream) -> Self {
        let mut server = Self { upstream, machine: Machine::default(), origin: String::new(), _process: None };
        let tools = [tool_named("echo", "Echoes."), tool_named("delete", "Deletes.")];
        write(&server.file("setup.json"), json!({ "tools": tools }).to_string());
        if upstream == Upstream::Https {
            let mut openssl = server.machine.program("openssl");
            openssl.args("req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=localhost".split(' '));
            openssl.args(["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]);
            Running::start(openssl.arg("-keyout").arg(server.file("key")).arg("-out").arg(server.certificate()))
                .end()
                .exits(0);
        }
        if upstream != Upstream::Stdio {
            let process = Running::start(server.machine.program("node").args(&server.command()[1..]).arg("http"));
            let host = if upstream == Upstream::Https { "https://localhost" } else { "http://127.0.0.1" };
            server.origin = format!("{host}:{}", eventually("the server", || process.line_from(0)).trim());
            server._process = Some(process);
        }
        server
    }

    fn file(&self, name: &str) -> PathBuf {
        self.machine.path(name)
    }

    pub fn certificate(&self) -> PathBuf {
        self.file("certificate")
    }

    fn command(&self) -> [String; 3] {
        ["node".into(), rig("mcp/server.mjs").display().to_string(), self.file("").display().to_string()]
    }

    pub fn url(&self) -> String {
        let path = match self.upstream {
            Upstream::Json => "json",
            Upstream::Sse => "sse",
            Upstream::PostHog => "api/environments/1/mcp_server_installations/7/proxy/",
            Upstream::Http | Upstream::Https | Upstream::Stdio => "mcp",
        };
        format!("{}/{path}", self.origin)
    }

    /// The end of the gate's command line.
    pub fn target(&self) -> Vec<String> {
        match self.upstream {
            Upstream::Stdio => std::iter::once("--".into()).chain(self.command()).collect(),
            _ => vec!["--url".into(), self.url()],
        }
    }

    /// Sets one key of `setup.json`.
    pub fn set(&self, key: &str, value: Value) {
        let mut setup: Value = serde_json::from_slice(&fs::read(self.file("setup.json")).unwrap()).unwrap();
        setup[key] = value;
        write(&self.file("setup.new"), setup.to_string());
        fs::rename(self.file("setup.new"), self.file("setup.json")).unwrap();
    }

    /// Lets the calls with the argument `hold` finish.
    pub fn release(&self) {
        write(&self.file("released"), "");
    }

    pub fn received(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.file("received")).unwrap_or_default();
        let whole_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// One field of each entry that has it.
    pub fn noted(&self, field: &str) -> Vec<String> {
        self.received().iter().filter_map(|entry| Some(entry[field].as_str()?.to_owned())).collect()
    }

    /// Each message with this method, exactly as it arrived.
    pub fn messages(&self, method: &str) -> Vec<String> {
        let has_method = |body: &String| serde_json::from_str(body).is_ok_and(|body: Value| body["method"] == method);
        self.noted("body").into_iter().filter(has_method).collect()
    }

    /// The names of the tools that were called.
    pub fn calls(&self) -> Vec<String> {
        let name = |body: &String| Some(serde_json::from_str::<Value>(body).ok()?["params"]["name"].as_str()?.into());
        self.messages("tools/call").iter().map(|body| name(body).unwrap()).collect()
    }

    #[track_caller]
    pub fn await_calls(&self, count: usize) {
        eventually("the server to be called", || (self.calls().len() >= count).then_some(()));
    }
}
