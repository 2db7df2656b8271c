//! The whole hook process for an allowed call with 10,000 rules, interleaved with `cat` as the floor.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use countersign_tests::console::Console;
use countersign_tests::world::{Machine, Relay, rule_file};
use countersign_tests::{binary, tool};
use rand::seq::SliceRandom;
use serde_json::{Value, json};

use crate::Times;

const ROUNDS: usize = 1000;
const WARM_UP: usize = 20;
/// The program that `install` names in an agent's hook.
const INSTALLED: &str = "countersign-lite";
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

/// The first is the floor. The order is drawn anew for each round, since whoever follows a large program finds cold caches.
fn race(contenders: &mut [Contender], rounds: usize) {
    for round in 0..rounds + WARM_UP {
        let mut order = Vec::from_iter(contenders.iter_mut());
        order.shuffle(&mut rand::rng());
        for contender in order {
            let took = contender.run();
            contender.times.0.extend((round >= WARM_UP).then_some(took));
        }
    }
    contenders.iter().for_each(|contender| contender.times.print(&contender.name, Some(&contenders[0].times)));
}

/// Each gets the same harmless command, and keeps its own log. One of the peers allows by saying nothing.
pub fn beside_peers() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    person.import(&(crate::rules::ten_thousand() + &rule_file(&[("allow", "shell", "git status")])));
    let input = laptop.payload("Bash", json!({ "command": "git status" })).to_string();
    let contender = |name: &str, program: PathBuf, args: &[&str], expected| {
        let mut command = laptop.program(program);
        command.args(args);
        Contender { name: name.into(), command, input: input.clone(), expected, times: Times(Vec::new()) }
    };
    let ours = ["hook", "claude", "--home", laptop.home.to_str().unwrap(), "--timeout", "1800s"];
    let mut contenders = [
        contender("cat", "/bin/cat".into(), &[], "git status"),
        contender("countersign", binary(INSTALLED), &ours, "\"allow\""),
        contender("cc-safety-net", tool("peers/node_modules/.bin/cc-safety-net"), &["hook", "--coding-cli"], ""),
        contender("nah", tool("peers/bin/nah"), &["_claude-hook"], "\"allow\""),
        contender("cc-toolgate", tool("peers/bin/cc-toolgate"), &[], "\"allow\""),
    ];
    race(&mut contenders, ROUNDS / 5);
    let [_, ours, script_peers @ .., _] = contenders.map(|contender| contender.times.percentile(50));
    println!(
        "countersign is {:.0} times as fast as the faster scripted peer",
        script_peers[0].min(script_peers[1]) / ours
    );
}

fn hook(machine: &Machine, program: &str, agent: &str) -> Command {
    let mut command = machine.program(binary(program));
    command.args(["hook", agent, "--home", machine.home.to_str().unwrap(), "--timeout", "1800s"]).stderr(Stdio::null());
    command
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
        // The write is part of the everyday work that the command's answer allows.
        if tool != "Write" {
            person.answers("always", sandbox.hook(&sandbox.payload(tool, input.clone()))).decides("allow");
        }
        for (place, machine, program) in
            [("local", &laptop, INSTALLED), ("sandbox", &sandbox, INSTALLED), ("whole program", &laptop, "countersign")]
        {
            let command = hook(machine, program, "claude");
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
            let command = hook(&laptop, INSTALLED, agent);
            // These are told nothing of a rule's yes, so that their own checks stay.
            let expected = match agent {
                "codex" | "hermes" => "",
                "cursor" => "{}",
                _ => "\"allow\"",
            };
            let (name, input) = (format!("hook, {kind}, {agent}"), payload.to_string());
            contenders.push(Contender { name, command, input, expected, times: Times(Vec::new()) });
        }
    }
    race(&mut contenders, ROUNDS);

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
