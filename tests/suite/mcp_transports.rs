//! The MCP gate between every kind of client and every kind of server.

use countersign_tests::console::Console;
use countersign_tests::isolation::isolated;
use countersign_tests::mcp_client::{Client, Front, GREETING, STATELESS, gate_command, listening_url, tool_rules};
use countersign_tests::mcp_server::{Server, Upstream};
use countersign_tests::process::Running;
use countersign_tests::world::Machine;
use countersign_tests::{assert_has, http};
use serde_json::json;

const REVISIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", GREETING, STATELESS];
const UPSTREAMS: [Upstream; 4] = [Upstream::Stdio, Upstream::Http, Upstream::Json, Upstream::Sse];

fn allowing_all() -> Console {
    let mut person = Console::start();
    person.import(&tool_rules(&[("allow", "*")]));
    person
}

#[test]
fn every_client_reaches_every_server_in_every_revision() {
    let mut person = Console::start();
    person.import(&tool_rules(&[("deny", "delete")]));
    for upstream in UPSTREAMS {
        let (server, mut approved) = (Server::start(upstream), 0);
        for (front, revision) in
            [Front::Stdio, Front::Http, Front::Sse].map(|front| REVISIONS.map(|r| (front, r))).concat()
        {
            if revision == STATELESS && (front == Front::Sse || upstream == Upstream::Sse) {
                continue;
            }
            println!("{front:?} to {upstream:?} in {revision}");
            let mut client = Client::ready_on(front, revision, &person.machine, &server);
            assert_eq!(client.tools(), ["echo"]);
            assert_has(&client.is_refused("delete", json!({})), "denied by the user's Countersign rule");
            let request = client.asks(&mut person, "echo", json!({ "a": 7 }), "once");
            assert_eq!((&request["server"], &request["args"]), (&json!("crm"), &json!({ "a": 7 })));
            approved += 1;
            assert_eq!(server.calls(), vec!["echo"; approved]);
        }
    }
}

#[test]
fn what_is_forwarded_is_byte_for_byte_what_was_approved() {
    let mut person = Console::start();
    let call = r#"{ "params":{"arguments":{"z":1.50, "id":18446744073709551615,"t":"\u00e9\/é"},"name":"echo","x":[ ]} ,"method":"tools/call","id":"a\u0062","jsonrpc":"2.0"}"#;
    for upstream in UPSTREAMS {
        for front in [Front::Stdio, Front::Http] {
            let server = Server::start(upstream);
            let mut client = Client::ready_on(front, GREETING, &person.machine, &server);
            client.send(call);
            let request = person.request();
            assert_eq!(request["args"], json!({ "z": 1.5, "id": u64::MAX, "t": "é/é" }));
            assert!(server.calls().is_empty());
            person.answer(&request, "once");
            client.take("the result", |message| message["id"] == "ab");
            assert_eq!(server.messages("tools/call"), [call]);
        }
    }
}

#[test]
fn everything_else_passes_unchanged_in_both_directions() {
    let person = allowing_all();
    let unknown = r#"{"jsonrpc":"2.0", "id":1.0e2,"method":"rig/mirror","params":{"b":1.50,"a":"\u00e9"}}"#;
    let said = r#"{"method":"notifications/message", "params":{"data":18446744073709551617,"level":"\u0069nfo"},"jsonrpc":"2.0"}"#;
    for upstream in UPSTREAMS {
        for front in [Front::Stdio, Front::Http, Front::Sse] {
            let server = Server::start(upstream);
            let mut client = Client::ready_on(front, GREETING, &person.machine, &server);
            // The server's own request has the id 2, as the client's listing had.
            let id = client.call("echo", json!({ "say": said, "elicit": true }));
            assert_eq!(client.take("the log", |message| message["method"] == "notifications/message").1, said);
            let question = client.notification("elicitation/create");
            let answer = json!({ "action": "accept", "content": { "name": "Ann" } });
            client.send(json!({ "jsonrpc": "2.0", "id": question["id"], "result": answer }).to_string());
            assert_has(&client.result(id), "for Ann");
            assert_eq!(client.ask("no/such", json!({}))["error"]["code"], -32601);
            client.send(unknown);
            assert_eq!(client.take("the mirror", |message| message["id"] == 100).0["result"]["a"], "é");
            assert_eq!(server.messages("rig/mirror"), [unknown]);
        }
    }
}

#[test]
fn nothing_that_the_gate_cannot_read_is_forwarded() {
    let (person, server) = (allowing_all(), Server::start(Upstream::Stdio));
    let call = |rest: &str| format!(r#"{{"jsonrpc":"2.0","id":9,"method":"tools/call",{rest}}}"#).into_bytes();
    let with_args = |args: &str| call(&format!(r#""params":{{"name":"echo","arguments":{args}}}"#));
    let table = [
        (b"tools/call echo".to_vec(), "not JSON"),
        (call(r#""params":{"name":"echo""#), "not JSON"),
        ([with_args("{}"), with_args("{}")].concat(), "not JSON"),
        (b"{\"id\":9,\"method\":\"ping\",\"x\":\"\xff\"}".to_vec(), "not UTF-8"),
        (b"7".to_vec(), "not a JSON object"),
        (b"[]".to_vec(), "a batch holds"),
        (br#"{"id":9,"method":7}"#.to_vec(), "is not a method"),
        (br#"{"id":9,"method":"Tools/Call","params":{"name":"echo"}}"#.to_vec(), "is not a method"),
        (br#"{"method":"tools/call","params":{"name":"echo"}}"#.to_vec(), "needs an id"),
        (br#"{"id":9,"method":"ping","method":"tools/call","params":{"name":"echo"}}"#.to_vec(), "is repeated"),
        (br#"{"id":9,"method":"ping","METHOD":"tools/call","params":{"name":"echo"}}"#.to_vec(), "is repeated"),
        (call(r#""params":{"name":"echo","name":"delete"}"#), "is repeated"),
        (call(r#""params":{"name":"echo","argumentſ":{"a":1}}"#), "spelt in another way"),
        (call(r#""params":["echo"]"#), "needs the tool's name"),
        (with_args(r#"{"a":{"b":1,"b":2}}"#), "not valid JSON"),
        (with_args("[1]"), "must be a JSON object"),
        (with_args(&format!(r#"{{"a":{}{}}}"#, "[".repeat(5000), "]".repeat(5000))), "not valid JSON"),
        (with_args(&format!(r#"{{"a":"{}"}}"#, "x".repeat((16 << 20) + 1))), "limit of 16 MiB"),
    ];
    for front in [Front::Stdio, Front::Http] {
        let mut client = Client::ready_on(front, GREETING, &person.machine, &server);
        let before = server.received().len();
        for (bytes, why) in &table {
            client.send(bytes);
            assert_has(&client.take(why, |message| message["error"].is_object()).1, why);
        }
        client.runs("echo", json!({}));
        assert_eq!(server.received().len(), before + 1);
    }
}

#[test]
fn each_call_in_a_batch_is_judged_by_itself() {
    let mut person = Console::start();
    person.import(&tool_rules(&[("deny", "delete")]));
    let call = |id, name| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": name } });
    let batch = json!([call(11, "delete"), call(12, "echo"), { "jsonrpc": "2.0", "id": 13, "method": "ping" }, [call(14, "delete")]]);
    for (front, upstream) in [(Front::Stdio, Upstream::Stdio), (Front::Http, Upstream::Http)] {
        let server = Server::start(upstream);
        let mut client = Client::ready_on(front, "2025-03-26", &person.machine, &server);
        client.send(batch.to_string());
        let request = person.request();
        person.answer(&request, "once");
        let (answers, _) = client.take("the answers", |message| message.is_array());
        let answer = |id| answers.as_array().unwrap().iter().find(|answer| answer["id"] == id).unwrap();
        assert_eq!(answer(json!(11))["result"]["isError"], true);
        assert_eq!(answer(json!(12))["result"]["content"][0]["text"], "ran echo {}");
        assert_eq!(answer(json!(13))["result"], json!({}));
        assert_eq!(answer(json!(null))["error"]["code"], -32600);
        assert_eq!(server.calls(), ["echo"]);
    }
}

#[test]
fn a_call_whose_connection_breaks_is_not_sent_again() {
    let person = allowing_all();
    for front in [Front::Stdio, Front::Http] {
        let server = Server::start(Upstream::Http);
        let mut client = Client::ready_on(front, GREETING, &person.machine, &server);
        let id = client.call("delete", json!({ "hangUp": true }));
        assert_has(&client.response(id)["error"].to_string(), "could not get through");
        client.runs("echo", json!({}));
        assert_eq!(server.calls(), ["delete", "echo"]);
    }
}

#[test]
fn the_gate_resumes_a_stream_and_renews_a_session_for_a_client_that_cannot() {
    let (person, server) = (allowing_all(), Server::start(Upstream::Http));
    let mut client = Client::ready(&person.machine, &server);
    assert_has(&client.runs("echo", json!({ "resume": true })), "ran echo");
    server.set("epoch", json!(1));
    assert_has(&client.runs("delete", json!({})), "ran delete");
    assert_eq!(server.messages("initialize").len(), 2);
    client.leave().exits(0);
    assert_eq!(server.noted("method").last().unwrap(), "DELETE");
}

#[test]
fn a_client_that_resumes_a_stream_gets_a_response_that_the_gate_no_longer_expects() {
    let (person, server) = (allowing_all(), Server::start(Upstream::Http));
    let gate = Running::start(&mut gate_command(&person.machine, &["--listen", "127.0.0.1:0"], &server));
    let url = listening_url(&gate);
    let send = |method, more: &[(&str, &str)], body: &str| {
        let kinds = [("content-type", "application/json"), ("accept", "application/json, text/event-stream")];
        http::request(method, &url, &[&kinds, more].concat(), body)
    };
    let greeting =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": { "protocolVersion": GREETING } });
    let greeted = send("POST", &[], &greeting.to_string());
    let session = ("mcp-session-id", greeted.header("mcp-session-id").unwrap());
    let _standing = send("GET", &[session], "");
    let params = json!({ "name": "echo", "arguments": { "resume": true } });
    let call = json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": params });
    let begun = std::io::read_to_string(send("POST", &[session], &call.to_string()).body).unwrap();
    let event = begun.lines().find_map(|line| line.strip_prefix("id: ")).unwrap();
    for _ in ["a stream that is lost again", "the next"] {
        assert_has(&send("GET", &[session, ("last-event-id", event)], "").messages().collect::<String>(), "ran echo");
    }
}

#[test]
fn marked_arguments_travel_as_headers_too() {
    let (person, server) = (allowing_all(), Server::start(Upstream::Http));
    let schema =
        json!({ "type": "object", "properties": { "region": { "type": "string", "x-mcp-header": "Region" } } });
    server.set("tools", json!([{ "name": "größe", "inputSchema": schema }]));
    let mut client = Client::of(&mut gate_command(&person.machine, &[], &server), Front::Stdio, STATELESS);
    assert_has(&client.runs("größe", json!({ "region": "Köln " })), "ran größe");
}

#[test]
fn a_long_result_arrives_whole() {
    let person = allowing_all();
    for (front, upstream) in
        [(Front::Stdio, Upstream::Json), (Front::Http, Upstream::Stdio), (Front::Sse, Upstream::Http)]
    {
        let server = Server::start(upstream);
        let mut client = Client::ready_on(front, GREETING, &person.machine, &server);
        assert!(client.runs("echo", json!({ "size": 3_000_000 })) == "x".repeat(3_000_000));
    }
}

#[test]
fn the_gate_and_its_server_end_together() {
    let (person, server) = (allowing_all(), Server::start(Upstream::Stdio));
    let mut client = Client::ready(&person.machine, &server);
    assert_has(&client.runs("echo", json!({ "say": "Listening on stdio" })), "ran echo");
    let id = client.call("echo", json!({ "exit": 7 }));
    assert_has(&client.response(id)["error"].to_string(), "exit code 7");
    client.gate.take().unwrap().end().exits(7).says("not a JSON-RPC message");

    let mut client = Client::ready(&person.machine, &server);
    client.call("delete", json!({}));
    client.leave().exits(0).says("ran delete");
    let pid = server.received().iter().rev().find_map(|entry| entry["pid"].as_u64()).unwrap();
    assert!(!std::path::Path::new(&format!("/proc/{pid}")).exists());

    let mut gate = person.machine.command(&["mcp", "--name", "crm", "--", "./no-such-server"]);
    let greeting = Client::of(&mut gate, Front::Stdio, GREETING).greet();
    assert_has(&greeting["error"].to_string(), "cannot start the server's program ./no-such-server");
}

#[test]
fn a_listening_gate_serves_only_whom_it_should() {
    let (person, server) = (allowing_all(), Server::start(Upstream::Http));
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": STATELESS });
    let call =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "echo", "_meta": meta } });
    let status = |gate: &Running, name, more: &[(&str, &str)]| {
        let headers = [("mcp-protocol-version", STATELESS), ("mcp-method", "tools/call"), ("mcp-name", name)];
        let response = http::request("POST", &listening_url(gate), &[&headers, more].concat(), &call.to_string());
        (response.status, response.messages().count()).0
    };
    let mut command = gate_command(&person.machine, &["--listen", "127.0.0.1:0"], &server);
    let open = Running::start(&mut command);
    assert_eq!(status(&open, "echo", &[("origin", "https://example.com")]), 403);
    assert_eq!(status(&open, "echo", &[("host", "example.com")]), 403);
    assert_eq!(status(&open, "delete", &[]), 400);
    let guarded = Running::start(command.env("COUNTERSIGN_MCP_SECRET", "FAKE-gate-secret"));
    assert_eq!(status(&guarded, "echo", &[]), 401);
    assert_eq!(status(&guarded, "echo", &[("authorization", "Bearer other")]), 401);
    assert!(server.received().is_empty());
    assert_eq!(status(&guarded, "echo", &[("authorization", "Bearer FAKE-gate-secret")]), 200);
    assert_eq!(server.calls(), ["echo"]);
    assert!(!format!("{:?}", server.received()).contains("FAKE-gate-secret"));
}

#[test]
fn a_gate_with_no_secret_will_not_listen_beyond_loopback() {
    isolated(|| {
        let ended = Machine::default().run(&["mcp", "--name", "crm", "--listen", "0.0.0.0:0", "--", "true"]);
        ended.exits(2).says("set COUNTERSIGN_MCP_SECRET");
    });
}

#[test]
fn clients_of_one_gate_keep_their_own_ids() {
    let person = allowing_all();
    for revision in [GREETING, STATELESS] {
        let server = Server::start(Upstream::Stdio);
        let first = Client::ready_on(Front::Http, revision, &person.machine, &server);
        let second = Client::at(&first.url, Front::Http, revision).greeted();
        let mut clients = [(first, "echo"), (second, "delete")];
        let ids = clients.each_mut().map(|(client, tool)| client.call(tool, json!({ "hold": true })));
        assert_eq!(ids[0], ids[1]);
        server.await_calls(2);
        server.release();
        clients.iter_mut().for_each(|(client, tool)| assert_has(&client.result(ids[0]), tool));
    }
}

#[test]
fn with_no_approver_tools_are_listed_and_calls_say_why_they_cannot_run() {
    let (machine, server) = (Console::start().kill(), Server::start(Upstream::Stdio));
    let mut client = Client::ready(&machine, &server);
    assert_has(&client.is_refused("echo", json!({})), "unreachable");
    let mut person = Console::start_on(&machine);
    client.asks(&mut person, "echo", json!({}), "once");
    assert_eq!(server.calls(), ["echo"]);
}

#[test]
fn a_bad_command_line_is_refused_with_its_fix() {
    let machine = Machine::default();
    for (options, words) in [
        (&["--name", "crm"][..], "--url"),
        (&["--name", "crm", "--url", "ftp://127.0.0.1/mcp"], "must begin with http"),
        (&["--name", "crm", "--url", "http://127.0.0.1/${keyring:key}"], "goes in a header"),
        (&["--name", "crm", "--url", "http://127.0.0.1/mcp", "--header", "FAKE-no-colon"], "--header"),
        (&["--name", "crm", "--env", "FAKE-no-equals", "--", "true"], "--env"),
    ] {
        let ended = machine.run(&[&["mcp"], options].concat()).exits(2).says(words);
        assert!(!ended.err.contains("FAKE"), "{}", ended.err);
    }
}

#[test]
fn a_server_that_answers_400_gets_the_legacy_transport_or_a_new_session_and_no_call_twice() {
    let (person, legacy, server) = (allowing_all(), Server::start(Upstream::Sse), Server::start(Upstream::Http));
    [&legacy, &server].iter().for_each(|server| server.set("badRequests", json!(true)));
    let mut gate = person.machine.command(&["mcp", "--name", "crm", "--url", &legacy.url()]);
    Client::of(&mut gate, Front::Stdio, GREETING).greeted().runs("echo", json!({}));

    let mut client = Client::ready(&person.machine, &server);
    server.set("epoch", json!(1));
    assert_has(&client.runs("delete", json!({})), "ran delete");
    let (id, before) = (client.call("delete", json!({ "failLate": true })), server.messages("initialize").len());
    assert_has(&client.response(id)["error"].to_string(), "The database session ended");
    assert_eq!((before, server.messages("initialize").len()), (2, 2));
}
