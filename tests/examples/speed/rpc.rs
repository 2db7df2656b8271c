//! A client that speaks JSON-RPC lines to a process, one request at a time.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use countersign_tests::mcp_client::GREETING;
use serde_json::{Value, json};

pub struct Client {
    pub child: Child,
    pub sent: u64,
    output: BufReader<ChildStdout>,
}

impl Client {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child, sent: 0 }
    }

    /// Of an MCP server that must list `tool`.
    pub fn greet(command: &mut Command, tool: &str) -> Self {
        let (mut client, about) = (Self::start(command), json!({ "name": "speed", "version": "1" }));
        let greeting = json!({ "protocolVersion": GREETING, "capabilities": {}, "clientInfo": about });
        client.ask("initialize", greeting, "serverInfo");
        client.write(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.to_owned() + "\n");
        client.ask("tools/list", json!({}), tool);
        client
    }

    fn write(&mut self, line: String) {
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }

    pub fn ask(&mut self, method: &str, params: Value, expected: &str) -> Duration {
        self.sent += 1;
        let request = json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params });
        let (request, mut response, started) = (request.to_string() + "\n", String::new(), Instant::now());
        self.write(request);
        self.output.read_line(&mut response).unwrap();
        let took = started.elapsed();
        assert!(response.contains(expected), "expected {expected:.60} in {response:.300}");
        took
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.child.stdin = None;
        let _ = self.child.wait();
    }
}
