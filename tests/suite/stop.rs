//! “Stop everything”.

use countersign_tests::acp::{Wire, request};
use countersign_tests::console::Console;
use countersign_tests::mcp_client::{Client, Front, GREETING, tool_rules};
use countersign_tests::mcp_server::{Server, Upstream};
use countersign_tests::responses::{Scene, call, text};
use countersign_tests::world::{Machine, Relay, rule_file, write};
use countersign_tests::{assert_has, eventually};
use serde_json::json;

const STOPPED: &str = "Stop everything";

fn stop(person: &mut Console) {
    person.is_not_asked(person.machine.start(&["stop"])).exits(0);
}

fn is_stopped(machine: &Machine) -> bool {
    machine.run(&["settings", "--json"]).exits(0).json_lines()[0]["stopped"] == true
}

#[track_caller]
fn comes_to(code: i32, machine: &Machine, command: &str) {
    eventually("the sandbox to hear", || {
        (machine.command(&["ask", "--shell", command]).output().unwrap().status.code() == Some(code)).then_some(())
    });
}

#[test]
fn whatever_would_have_let_a_call_through_it_is_refused_until_the_person_resumes() {
    let mut relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    person.import(&rule_file(&[("allow", "shell", "make")]));
    let (laptop, sandbox) = (person.machine.clone(), Machine::sandbox(&token));
    let unattended = Machine::sandbox(&person.invite(&["--unattended", "allow"]));
    comes_to(0, &unattended, "git push");
    let waiting = [&laptop, &sandbox].map(|machine| (machine.ask_shell("git push"), person.request()));

    stop(&mut person);
    for (call, _) in waiting {
        call.end().exits(1).says(STOPPED);
        person.next("closed");
    }
    for machine in [&laptop, &sandbox, &unattended, &Machine::sandbox(&token)] {
        comes_to(1, machine, "make");
        for call in [["--shell", "make"], ["--shell", "git push"], ["--read", "README.md"]] {
            person.is_not_asked(machine.ask(&call)).exits(1).says(STOPPED);
        }
        machine.hook(&machine.payload("Read", json!({ "file_path": "README.md" }))).end().decides("deny");
    }
    laptop.history(|entries| entries.iter().any(|entry| entry["outcome_kind"] == "stopped"));

    relay.kill();
    let mut person = person.restart();
    person.answers("deny", laptop.start(&["resume"])).exits(1);
    for machine in [&laptop, &sandbox] {
        machine.ask_shell("make").end().exits(1).says(STOPPED);
    }
    relay.restart();
    person.approve(&["resume"]).exits(0);
    [&laptop, &sandbox, &unattended].into_iter().for_each(|machine| comes_to(0, machine, "make"));
    person.is_not_asked(laptop.start(&["resume"])).exits(0).says("Nothing is stopped");
}

#[test]
fn the_mcp_and_acp_gates_refuse_and_then_go_on_as_before() {
    let mut person = Console::start();
    person.import(&(tool_rules(&[("allow", "echo")]) + &rule_file(&[("allow", "shell", "make")])));
    let server = Server::start(Upstream::Stdio);
    let (mut client, mut wire) = (Client::ready(&person.machine, &server), Wire::open(&person.machine));
    let terminal = |id, command| request(id, "terminal/create", json!({ "sessionId": "s1", "command": command }));
    let (tools, held) = (client.tools(), client.call("delete", json!({})));
    wire.agent_says(terminal(1, "reboot"));
    person.request();
    person.request();

    stop(&mut person);
    assert_has(&client.refusal(held), STOPPED);
    assert_has(&client.is_refused("echo", json!({})), STOPPED);
    assert_has(&wire.agent_hears().to_string(), STOPPED);
    wire.agent_says(terminal(2, "make"));
    assert_has(&wire.agent_hears().to_string(), STOPPED);
    wire.editor_heard_nothing();
    assert_eq!((client.tools(), server.calls()), (tools, Vec::new()));

    person.approve(&["resume"]).exits(0);
    client.runs("echo", json!({}));
    wire.agent_says(terminal(3, "make"));
    assert_eq!(wire.editor.hears(), terminal(3, "make"));
}

#[test]
fn a_repositorys_server_stays_approved_and_starts_only_on_resuming() {
    let mut person = Console::start();
    let (laptop, server) = (person.machine.clone(), Server::start(Upstream::Stdio));
    let entry = json!({ "command": server.target()[1], "args": server.target()[2..] });
    write(&laptop.project.join(".mcp.json"), json!({ "mcpServers": { "crm": entry } }).to_string());
    person.answers("once", laptop.start(&["servers", "approve", "crm"])).exits(0);

    stop(&mut person);
    assert_eq!(laptop.run(&["servers", "list", "--json"]).json_lines()[0]["state"], "approved");
    let mut gate = laptop.command(&["mcp", "--name", "crm", "--from-repository"]);
    let mut client = Client::of(&mut gate, Front::Stdio, GREETING).greeted();
    assert_has(&client.is_refused("echo", json!({})), "stopped everything");
    assert!(server.received().is_empty());

    person.approve(&["resume"]).exits(0);
    eventually("the server's tools", || (!client.tools().is_empty()).then_some(()));
    client.asks(&mut person, "echo", json!({}), "once");
    assert_eq!(server.calls(), ["echo"]);
}

#[test]
fn the_responses_gate_refuses_even_a_caller_that_answers_for_itself() {
    let mut scene = Scene::before("functions");
    let request = scene.request(json!([[call("drop")]]));
    let sent = scene.send(&request);
    scene.person.request();
    stop(&mut scene.person);
    assert_has(text(&scene.response(sent)), STOPPED);
    scene.let_answer("nightly");
    assert_has(text(&scene.unasked(&request)), STOPPED);
    assert_eq!(scene.ran(), [""; 0]);
}

#[test]
fn a_stop_reaches_every_device_and_wins_over_a_resume_that_did_not_see_it() {
    let mut relay = Relay::start();
    let (mut laptop, _) = Console::behind(&relay);
    let mut desk = laptop.add_device("Desk");
    let comes_to_be = |stopped, machine: &Machine| {
        eventually("the devices to agree", || (is_stopped(machine) == stopped).then_some(()))
    };
    stop(&mut laptop);
    comes_to_be(true, &desk.machine);
    desk.machine.ask(&["--read", "README.md"]).end().exits(1);

    let (resuming, request) = (laptop.machine.start(&["resume"]), laptop.request());
    stop(&mut laptop);
    laptop.answer(&request, "once");
    resuming.end().exits(1).says("stopped again");

    relay.kill();
    stop(&mut desk);
    laptop.approve(&["resume"]).exits(0);
    assert!(!is_stopped(&laptop.machine));
    relay.restart();
    comes_to_be(true, &laptop.machine);
    assert!(is_stopped(&desk.machine));

    laptop.approve(&["resume"]).exits(0);
    comes_to_be(false, &desk.machine);
}
