//! The whole hook process for an allowed call with 10,000 rules, interleaved with `cat` as the floor.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use countersign_tests::console::Console;
use countersign_tests::world::{Machine, Relay};
use serde_json::{Value, json};

use crate::Times;

const ROUNDS: usize = 1000;
const OTHER_AGENTS: [&str; 7] = ["codex", "gemini", "qwen", "hermes", "cursor", "copilot", "opencode"];

struct Contender {
    name: String,
    command: Command,
    input: String,
    expected: &'static str,
    times: Times,
}

impl Contender {
    fn run(&mut self) -> Duration {
        let started = Instant::now();
        let mut child = self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(self.input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let took = started.elapsed();
        let out = String::from_utf8_lossy(&output.stdout);
        assert!(out.contains(self.expected) && out.is_empty() == self.expected.is_empty(), "{}: {output:?}", self.name);
        took
    }
}

fn mcp_event(machine: &Machine, agent: &str) -> Value {
    let name = match agent {
        "gemini" => "mcp_github_create_issue",
        "cursor" => "create_issue",
        "copilot" => "github-create_issue",
        "opencode" => "github_create_issue",
        _ => "mcp__github__create_issue",
    };
    let mut event = machine.event(agent, name, json!({ "repo": "acme/shop", "title": "Checkout fails" }));
    match agent {
        "gemini" => event["mcp_context"] = json!({ "server_name": "github", "tool_name": "create_issue" }),
        "cursor" => {
            (event["hook_event_name"], event["mcp_server_name"]) = ("beforeMCPExecution".into(), "github".into())
        }
        _ => {}
    }
    event
}

pub fn run() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let (laptop, sandbox) = (person.machine.clone(), Machine::sandbox(&token));
    person.import(&crate::rules::ten_thousand());
    let calls = [
        ("MCP tool", "mcp__github__create_issue", json!({ "repo": "acme/shop", "title": "Checkout fails" })),
        ("shell", "Bash", json!({ "command": "cargo test --workspace 2>&1 | tail -20" })),
        ("write", "Write", json!({ "file_path": "src/main.rs", "content": "fn main() {}" })),
    ];

    let input = laptop.payload(calls[0].1, calls[0].2.clone()).to_string();
    let command = laptop.program("/bin/cat");
    let mut contenders =
        vec![Contender { name: "cat".into(), command, input, expected: "acme", times: Times(Vec::new()) }];
    for (kind, tool, input) in calls.clone() {
        person.answers("always", sandbox.hook(&sandbox.payload(tool, input.clone()))).decides("allow");
        for (place, machine) in [("local", &laptop), ("sandbox", &sandbox)] {
            let mut command =
                machine.command(&["hook", "claude", "--home", machine.home.to_str().unwrap(), "--timeout", "1800s"]);
            command.stderr(Stdio::null());
            let (name, input) = (format!("hook, {kind}, {place}"), machine.payload(tool, input.clone()).to_string());
            contenders.push(Contender { name, command, input, expected: "\"allow\"", times: Times(Vec::new()) });
        }
    }
    for agent in OTHER_AGENTS {
        laptop.give_servers(agent, &["github"]);
        laptop.run(&["install", agent]).exits(0);
        for (kind, payload) in
            [("shell", laptop.shell_event(agent, calls[1].2.clone())), ("MCP tool", mcp_event(&laptop, agent))]
        {
            let command =
                laptop.command(&["hook", agent, "--home", laptop.home.to_str().unwrap(), "--timeout", "1800s"]);
            let expected = if matches!(agent, "codex" | "hermes") { "" } else { "\"allow\"" };
            let (name, input) = (format!("hook, {kind}, {agent}"), payload.to_string());
            contenders.push(Contender { name, command, input, expected, times: Times(Vec::new()) });
        }
    }
    for round in 0..ROUNDS + 20 {
        for contender in &mut contenders {
            let took = contender.run();
            contender.times.0.extend((round >= 20).then_some(took));
        }
    }
    contenders.iter().for_each(|contender| contender.times.print(&contender.name, Some(&contenders[0].times)));

    let mut person = Console::start();
    let laptop = person.machine.clone();
    let release = |number| {
        let mut call = laptop.ask_shell(&format!("make {number}"));
        let request = person.request();
        let started = Instant::now();
        person.answer(&request, "once");
        assert!(call.child.wait().unwrap().success());
        started.elapsed()
    };
    Times((0..100).map(release).collect()).print("answer to the gate's exit, local", None);
}
