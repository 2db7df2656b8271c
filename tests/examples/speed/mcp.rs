//! What the MCP gate adds to an allowed call, beside two other proxies, and its memory while a long result passes.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use countersign_tests::console::Console;
use countersign_tests::mcp_client::{GREETING, tool_rules};
use countersign_tests::mcp_server::{Server, Upstream};
use countersign_tests::world::{Machine, Relay, write};
use countersign_tests::{binary, tool};
use serde_json::{Value, json};

use crate::Times;

/// The argument that makes this program the server.
pub const SERVE: &str = "--mcp-server";
const ROUNDS: usize = 50;
const CALLS_IN_A_ROUND: usize = 100;
const LONG_RESULT: usize = 100_000_000;

/// A server that takes next to no time, so that its own noise hides nothing.
pub fn serve() {
    for line in std::io::stdin().lines().map_while(Result::ok) {
        let request: Value = serde_json::from_str(&line).unwrap();
        let result = match request["method"].as_str().unwrap() {
            "initialize" => json!({
                "protocolVersion": GREETING, "capabilities": { "tools": {} }, "serverInfo": { "name": "speed", "version": "1" },
            }),
            "tools/list" => json!({ "tools": [{ "name": "echo", "inputSchema": { "type": "object" } }] }),
            "tools/call" => json!({ "content": [{ "type": "text", "text": "ran echo" }] }),
            _ => continue,
        };
        let response = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }).to_string() + "\n";
        std::io::stdout().write_all(response.as_bytes()).unwrap();
    }
}

struct Contender {
    name: &'static str,
    tool: &'static str,
    child: Child,
    output: BufReader<ChildStdout>,
    sent: u64,
    times: Times,
}

impl Contender {
    fn start(name: &'static str, tool: &'static str, command: &mut Command) -> Self {
        let errors = File::options().write(true).open("/dev/null").unwrap();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut contender = Self { name, tool, child, output, sent: 0, times: Times(Vec::new()) };
        let client = json!({ "name": "speed", "version": "1" });
        contender.ask(
            "initialize",
            json!({ "protocolVersion": GREETING, "capabilities": {}, "clientInfo": client }),
            "serverInfo",
        );
        contender.write(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.to_owned() + "\n");
        contender.ask("tools/list", json!({}), tool);
        contender
    }

    fn write(&mut self, line: String) {
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }

    fn ask(&mut self, method: &str, params: Value, expected: &str) -> Duration {
        self.sent += 1;
        let request =
            json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params }).to_string() + "\n";
        let (mut response, started) = (String::new(), Instant::now());
        self.write(request);
        self.output.read_line(&mut response).unwrap();
        let took = started.elapsed();
        assert!(response.contains(expected), "{}: {response:.300}", self.name);
        took
    }

    fn call(&mut self) -> Duration {
        let args = json!({ "repo": "acme/shop", "title": "Checkout fails", "number": self.sent });
        self.ask("tools/call", json!({ "name": self.tool, "arguments": args }), "ran echo")
    }

    /// The most that it has had resident, and how much is now its own and not pages of files that processes share.
    fn memory(&self) -> String {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let [peak, own] = ["VmHWM:", "RssAnon:"].map(|name| {
            let line = status.lines().find(|line| line.starts_with(name)).unwrap();
            line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
        });
        format!("peak {peak:.1} MB, own {own:.1} MB")
    }
}

impl Drop for Contender {
    fn drop(&mut self) {
        self.child.stdin = None;
        let _ = self.child.wait();
    }
}

/// Each is set to allow and to keep its audit log. A rate limit would refuse this many calls.
fn peers(machine: &Machine, server: &Path) -> [Contender; 2] {
    let (firewall, shugo) = (machine.path("firewall.yaml"), machine.path("shugo.yaml"));
    write(&firewall, json!({ "defaultAction": "allow", "globalRateLimit": { "enabled": false } }).to_string());
    let upstreams = json!({ "crm": { "command": server, "args": [SERVE] } });
    write(&shugo, json!({ "version": "0.1", "defaults": { "decision": "allow" }, "upstreams": upstreams }).to_string());
    let peer = |name: &str, verb, settings| {
        let mut command = machine.program(tool(&format!("peers/bin/{name}")));
        command.args([verb, "--config"]).arg(settings);
        command
    };
    [
        Contender::start(
            "mcp-firewall",
            "echo",
            peer("mcp-firewall", "wrap", firewall).arg("--").arg(server).arg(SERVE),
        ),
        Contender::start("shugo", "crm__echo", &mut peer("shugo", "serve", shugo)),
    ]
}

fn gate(machine: &Machine) -> Command {
    let mut command = machine.program(binary("countersign"));
    command.args(["mcp", "--name", "crm"]);
    command
}

pub fn run() {
    let (relay, server) = (Relay::start(), std::env::current_exe().unwrap());
    let (mut person, token) = Console::behind(&relay);
    let (laptop, sandbox) = (person.machine.clone(), Machine::sandbox(&token));
    person.import(&(crate::rules::ten_thousand() + &tool_rules(&[("allow", "echo")])));
    let gated = |name, machine| Contender::start(name, "echo", gate(machine).arg("--").arg(&server).arg(SERVE));
    let mut contenders = vec![
        Contender::start("no proxy", "echo", laptop.program(&server).arg(SERVE)),
        gated("countersign mcp, local", &laptop),
        gated("countersign mcp, sandbox", &sandbox),
    ];
    contenders.extend(peers(&laptop, &server));
    for round in 0..=ROUNDS {
        for contender in &mut contenders {
            let times: Vec<_> = (0..CALLS_IN_A_ROUND).map(|_| contender.call()).collect();
            contender.times.0.extend(times.into_iter().filter(|_| round > 0));
        }
    }
    let added = |contender: &Contender| contender.times.percentile(50) - contenders[0].times.percentile(50);
    let lightest = contenders[3..].iter().map(added).fold(f64::INFINITY, f64::min);
    for contender in &contenders {
        contender.times.print(contender.name, None);
        let (added, memory) = (added(contender), contender.memory());
        println!("{:52} adds   {added:7.3} ms   {:4.2} × the lighter peer   {memory}", "", added / lightest);
    }
    laptop.history(|entries| entries.len() == 2 * (ROUNDS + 1) * CALLS_IN_A_ROUND);
    long_results();
}

fn long_results() {
    let mut person = Console::start();
    person.import(&tool_rules(&[("allow", "*")]));
    for upstream in [Upstream::Stdio, Upstream::Http, Upstream::Json] {
        let server = Server::start(upstream);
        let mut gate = Contender::start("countersign mcp", "echo", gate(&person.machine).args(server.target()));
        let mut pass = |size| {
            let call = json!({ "name": "echo", "arguments": { "size": size } });
            (gate.ask("tools/call", call, &"x".repeat(size)).as_secs_f64(), gate.memory())
        };
        let ((_, before), (took, after)) = (pass(LONG_RESULT / 100), pass(LONG_RESULT));
        let name = format!("a result of 100 MB from {upstream:?}");
        println!("{name:<52} {took:.2} s   {after} (after 1 MB: {before})");
    }
}
