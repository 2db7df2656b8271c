use countersign_tests::acp::{Editor, Wire, request, response};
use countersign_tests::console::Console;
use countersign_tests::world::Machine;
use countersign_tests::{assert_has, binary, eventually, rig, tool};
use serde_json::{Value, json};

use super::{answered, permission, update};

fn crm(machine: &Machine) -> Value {
    json!({ "name": "crm", "command": tool("node/bin/node"), "args": [rig("mock-mcp.mjs"), machine.path("mcp-calls")], "env": [] })
}

/// Starts a server from its entry, as an agent does: with little of its own environment.
fn connect(machine: &Machine, entry: &Value) -> Editor {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut command = machine.program(text(&entry["command"]));
    command.current_dir("/").env_remove("COUNTERSIGN_HOME").env_remove("COUNTERSIGN_TOKEN");
    command.args(entry["args"].as_array().unwrap().iter().map(text));
    command.envs(
        entry["env"].as_array().unwrap().iter().map(|variable| (text(&variable["name"]), text(&variable["value"]))),
    );
    let mut client = Editor::start(&mut command);
    client.says(request(0, "initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {} })));
    client.hears();
    client
}

fn deleting() -> Value {
    request(1, "tools/call", json!({ "name": "delete_record", "arguments": { "a": 1 } }))
}

#[test]
fn an_agent_with_no_hook_is_one_conversation_that_finishes_and_can_be_stopped() {
    let mut console = Console::start();
    console.import("[[rule]]\neffect = \"allow\"\nserver = \"crm\"\ntool = \"*\"\n");
    let machine = console.machine.clone();
    let mut wire = Wire::open(&machine);
    let mut client = connect(&machine, &wire.new_session("s2", json!([crm(&machine)]))[0]);
    wire.editor.says(request(
        9,
        "session/prompt",
        json!({ "sessionId": "s2", "prompt": [{ "text": "Tidy the CRM" }] }),
    ));
    let prompt = wire.agent_hears();
    client.says(deleting());
    assert_has(&client.hears().to_string(), "ran delete_record");
    for text in ["One record ", "is gone."] {
        let chunk = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } });
        wire.agent_says(update("s2", chunk));
    }
    wire.agent_says(response(&prompt["id"], json!({ "stopReason": "end_turn" })));
    let finished = console.next("finished");
    assert_eq!([&finished["conversation"], &finished["message"]], ["Tidy the CRM", "One record is gone."]);

    machine.run(&["conversations", "stop", finished["conversation_id"].as_str().unwrap()]).exits(0);
    client.says(deleting());
    assert_has(&client.hears().to_string(), "stopped this conversation");
    assert_eq!(machine.run(&["conversations", "list", "--json"]).json_lines().len(), 1);
}

#[test]
fn a_server_of_the_editors_is_gated_and_its_call_is_one_request() {
    let mut console = Console::start();
    let machine = Machine::sandbox(&console.invite(&[]));
    let mut wire = Wire::open(&machine);
    let mut client = connect(&machine, &wire.new_session("s2", json!([crm(&machine)]))[0]);
    let call = json!({ "toolCallId": "c", "rawInput": { "a": 1 }, "_meta": { "toolName": "mcp__crm__delete_record" } });
    answered(&mut console, &mut wire, &permission("s2", call), "once");
    assert_eq!(wire.selected(), "y");
    client.says(deleting());
    assert_has(&client.hears().to_string(), "ran delete_record");

    // An agent need not ask for permission.
    client.says(deleting());
    let asked = console.request();
    assert_eq!((&asked["server"], &asked["project"]), (&json!("crm"), &json!("example.com/acme/shop")));
    console.answer(&asked, "session");
    assert_has(&client.hears().to_string(), "ran delete_record");

    let mut other = connect(&machine, &wire.new_session("s3", json!([crm(&machine)]))[0]);
    other.says(deleting());
    let asked = console.request();
    console.answer(&asked, "deny");
    assert_has(&other.hears().to_string(), "The user denied");
    assert_eq!(machine.mcp_calls().len(), 2);

    wire.editor.process.child.stdin.take();
    eventually("the session's rule to end", || console.machine.rules().is_empty().then_some(()));
}

#[test]
fn every_way_to_open_a_conversation_wraps_its_servers_with_no_secret_on_a_command_line() {
    let machine = Machine::default();
    let header = json!([{ "name": "Authorization", "value": "Bearer FAKE-key" }]);
    let servers = json!([
        { "name": "-db", "command": "/bin/db", "args": ["--help"], "env": [{ "name": "PASSWORD", "value": "FAKE-pw" }], "_meta": { "a": 1 } },
        { "type": "http", "name": "wiki", "url": "http://127.0.0.1:1/mcp?key=FAKE-query", "headers": header },
        { "type": "acp", "name": "cannot-be-gated", "id": "x" },
    ]);
    let version_2 = json!({ "protocolVersion": 2, "capabilities": { "session": { "mcp": { "stdio": {} } } } });
    for (greeting, transport) in [(json!({ "protocolVersion": 1 }), Value::Null), (version_2, json!("stdio"))] {
        let mut wire = Wire::open_as(&machine, &[], greeting);
        for method in ["session/new", "session/load", "session/resume", "session/fork"] {
            let params =
                json!({ "sessionId": "s1", "cwd": machine.project, "mcpServers": servers, "_meta": { "b": 2 } });
            let heard = wire.exchange(method, params, json!({}));
            let [db, wiki] = &heard["mcpServers"].as_array().unwrap()[..] else { panic!("{heard}") };
            assert_eq!((&db["name"], &db["_meta"]["a"], &heard["_meta"]["b"]), (&json!("-db"), &json!(1), &json!(2)));
            assert_has(&db["args"].to_string(), r#""--","/bin/db","--help"]"#);
            for (entry, secret) in [(db, "FAKE-pw"), (wiki, "Bearer FAKE-key"), (wiki, "FAKE-query")] {
                assert_eq!(
                    (&entry["command"], &entry["type"], &entry["url"]),
                    (&json!(binary("countersign")), &transport, &Value::Null)
                );
                assert!(!entry["args"].to_string().contains("FAKE"), "{entry}");
                assert_has(&entry["env"].to_string(), secret);
            }
        }
        eventually("the log", || {
            wire.editor.process.err().contains("does not get the MCP server “cannot-be-gated”").then_some(())
        });
    }
    let gated = json!([{ "name": "db", "command": binary("countersign"), "args": ["mcp", "--name", "db"], "env": [] }]);
    assert_eq!(Wire::open(&machine).new_session("s2", gated.clone()), gated);
    let mut starts_none = Wire::open_as(&machine, &[], json!({ "protocolVersion": 2 }));
    assert_eq!(starts_none.new_session("s2", servers), json!([]));
}

#[test]
fn a_remote_server_gets_the_editors_address_and_headers() {
    use std::io::{BufRead, BufReader};

    let console = Console::start();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/mcp?key=FAKE-query", listener.local_addr().unwrap());
    let entry =
        json!({ "type": "http", "name": "wiki", "url": url, "headers": [{ "name": "X-Key", "value": "FAKE-key" }] });
    let wrapped = Wire::open(&console.machine).new_session("s2", json!([entry]));
    let head = std::thread::spawn(move || {
        let (stream, _) = eventually("the gate to dial", || listener.accept().ok());
        stream.set_nonblocking(false).unwrap();
        BufReader::new(stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect::<Vec<_>>()
            .join("\n")
    });
    connect(&console.machine, &wrapped[0]);
    let head = head.join().unwrap();
    assert_has(&head, "POST /mcp?key=FAKE-query ");
    assert_has(&head, "x-key: FAKE-key");
}
