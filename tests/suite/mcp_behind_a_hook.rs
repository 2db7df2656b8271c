//! One call that both a hook and an MCP gate see.

use countersign_tests::console::Console;
use countersign_tests::mcp_client::{Client, Front, GREETING, gate_command};
use countersign_tests::mcp_server::{Server, Upstream};
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, write};
use serde_json::{Value, json};

fn payload(machine: &Machine) -> Value {
    let mut payload = machine.payload("mcp__crm__delete", json!({}));
    payload["mcp_server"] = json!({ "name": "crm", "source": "user" });
    payload
}

fn another_repository(machine: &Machine) -> String {
    let folder = machine.project.join("vendor/lib");
    write(&folder.join(".git/HEAD"), "ref: refs/heads/main\n");
    folder.to_str().unwrap().to_owned()
}

#[test]
fn an_answer_at_the_hook_releases_the_call_in_its_own_project_only() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Stdio));
    let laptop = person.machine.clone();
    let mut here = Client::ready(&laptop, &server);
    let mut gate = gate_command(&laptop, &["--project", &another_repository(&laptop)], &server);
    let mut elsewhere = Client::of(&mut gate, Front::Stdio, GREETING).greeted();
    person.answers("once", laptop.hook(&payload(&laptop))).decides("allow");
    elsewhere.asks(&mut person, "delete", json!({}), "deny");
    here.runs("delete", json!({}));
    here.asks(&mut person, "delete", json!({}), "deny");
}

#[test]
fn the_person_is_asked_once_wherever_the_agent_has_gone_and_the_server_starts() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Stdio));
    let laptop = person.machine.clone();
    let folder = another_repository(&laptop);
    let mut gate = gate_command(&laptop, &["--directory", &folder], &server);
    let mut client = Client::of(&mut gate, Front::Stdio, GREETING).greeted();
    let process = &server.received()[0]["pid"];
    assert_eq!(std::fs::read_link(format!("/proc/{process}/cwd")).unwrap().to_str(), Some(&*folder));

    // The rules of the gate's project still hold.
    person.import("[[rule]]\neffect = 'allow'\nserver = 'crm'\ntool = '*'");
    person.import("[[rule]]\neffect = 'ask-each'\nserver = 'crm'\ntool = '*'\nproject = 'example.com/acme/shop'");
    let mut moved = payload(&laptop);
    moved["cwd"] = folder.into();
    let mut hook = laptop.command(&["hook", "claude"]);
    person
        .answers("once", Running::fed(hook.env("CLAUDE_PROJECT_DIR", &laptop.project), moved.to_string()))
        .decides("allow");
    client.runs("delete", json!({}));
}
