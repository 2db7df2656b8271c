//! The log in the home: it tells what happened, holds nothing of a call or a token, and stays small.

use countersign_tests::console::Console;
use countersign_tests::mcp_client::{Client, Front, GREETING};
use countersign_tests::world::{Machine, Relay, rule_file, write};
use countersign_tests::{assert_has, eventually};
use serde_json::json;

fn log_of(machine: &Machine) -> String {
    std::fs::read_to_string(machine.home.join("countersign.log")).unwrap_or_default()
}

#[test]
fn it_follows_a_request_through_gate_link_and_approver_without_its_arguments() {
    let mut relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    person.import(&rule_file(&[("deny", "shell", "canary-rule")]));
    let sandbox = Machine::sandbox(&token);
    let call = sandbox.ask(&["--server", "bank", "--tool", "pay", "--args", r#"{"to":"canary-argument"}"#]);
    let request = person.answers_with(json!({ "answer": "deny", "reason": "canary-reason" }), call);
    sandbox.ask_shell("canary-rule canary-word").end().exits(1);
    sandbox.ask(&["--server", "bank", "--tool", "pay", "--args", r#"{"canary":1,"canary":2}"#]).end().exits(2);
    relay.kill();

    for (machine, part) in [(&sandbox, "countersign_gate::link"), (&person.machine, "countersign_approver")] {
        let log =
            eventually("the lost connection", || Some(log_of(machine)).filter(|log| log.contains("not connected")));
        for wanted in [request["id"].as_str().unwrap(), "denied", part] {
            assert_has(&log, wanted);
        }
        assert!(!log.contains("canary") && !log.contains("cs1_"), "{log}");
        machine.run(&["doctor"]).says(machine.home.join("countersign.log").to_str().unwrap());
    }
}

#[test]
fn it_has_no_words_of_a_server() {
    const REFUSING: &str = r#"
import json, sys
for message in map(json.loads, sys.stdin):
    error = {"code": -32000, "message": "Invalid key: canary"}
    print(json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "error": error}), flush=True)
"#;
    let mut person = Console::start();
    let laptop = person.machine.clone();
    // The gate greets a repository's server itself, once the person has approved it.
    let declared = json!({ "mcpServers": { "crm": { "command": "python3", "args": ["-c", REFUSING] } } });
    write(&laptop.project.join(".mcp.json"), declared.to_string());
    let mut gate = laptop.command(&["mcp", "--name", "crm", "--from-repository"]);
    let mut client = Client::of(&mut gate, Front::Stdio, GREETING).greeted();
    let call = client.call("echo", json!({}));
    let refusal = eventually("the refusal", || {
        if let Some(request) = person.try_next("request") {
            person.answer(&request, "once");
        }
        client.try_take(|message| message["id"] == call)
    });
    assert_has(&refusal.1, "Invalid key: canary");
    assert_has(&log_of(&laptop), "refused: failed");
    assert!(!log_of(&laptop).contains("canary"), "{}", log_of(&laptop));
}

#[test]
fn a_full_log_takes_the_place_of_the_one_before() {
    let mut person = Console::start();
    let (log, old) = (person.machine.home.join("countersign.log"), person.machine.home.join("countersign.log.old"));
    write(&old, "the oldest");
    write(&log, "x".repeat((1 << 20) + 1));
    person.answers("deny", person.machine.ask_shell("make deploy")).exits(1);
    assert!(log.metadata().unwrap().len() < 10_000);
    assert!(!std::fs::read_to_string(old).unwrap().contains("the oldest"));
}
