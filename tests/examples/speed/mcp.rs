//! What the MCP gate adds to an allowed call, beside two other proxies, and its memory while a long result passes.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use countersign_tests::console::Console;
use countersign_tests::mcp_client::{GREETING, tool_rules};
use countersign_tests::mcp_server::{Server, Upstream};
use countersign_tests::world::{Machine, Relay, write};
use countersign_tests::{binary, tool};
use serde_json::{Value, json};

use crate::rpc::Client;
use crate::{Times, megabytes};

/// The argument that makes this program the server.
pub const SERVE: &str = "--mcp-server";
const PIPED: &str = r#"cat | "$0" "$1" | cat"#;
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
    client: Client,
    times: Times,
}

impl Contender {
    fn start(name: &'static str, tool: &'static str, command: &mut Command) -> Self {
        Self { name, tool, client: Client::greet(command, tool), times: Times(Vec::new()) }
    }

    fn call(&mut self) -> Duration {
        let args = json!({ "repo": "acme/shop", "title": "Checkout fails", "number": self.client.sent });
        self.client.ask("tools/call", json!({ "name": self.tool, "arguments": args }), "ran echo")
    }

    /// The most that it has had resident, and how much is now its own and not pages of files that processes share.
    fn memory(&self) -> String {
        let [peak, own] = ["VmHWM", "RssAnon"].map(|field| megabytes(self.client.child.id(), field));
        format!("peak {peak:.1} MB, own {own:.1} MB")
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

pub fn gate(machine: &Machine) -> Command {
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
        // The floor for any process in between, which is the kernel waking two more readers.
        Contender::start(
            "a bare pipe, through cat",
            "echo",
            laptop.program("sh").args(["-c", PIPED]).arg(&server).arg(SERVE),
        ),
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
    let lightest = contenders[4..].iter().map(added).fold(f64::INFINITY, f64::min);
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
            (gate.client.ask("tools/call", call, &"x".repeat(size)).as_secs_f64(), gate.memory())
        };
        let ((_, before), (took, after)) = (pass(LONG_RESULT / 100), pass(LONG_RESULT));
        let name = format!("a result of 100 MB from {upstream:?}");
        println!("{name:<52} {took:.2} s   {after} (after 1 MB: {before})");
    }
}
