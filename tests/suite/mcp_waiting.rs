//! MCP calls that wait for a person.

use countersign_tests::console::Console;
use countersign_tests::mcp_client::{Client, Front, GREETING, STATELESS, gate_command, tool_rules};
use countersign_tests::mcp_server::{Server, Upstream};
use countersign_tests::{assert_has, eventually};
use serde_json::json;

const CLIENTS: [(Front, &str); 5] = [
    (Front::Stdio, GREETING),
    (Front::Stdio, STATELESS),
    (Front::Http, GREETING),
    (Front::Http, STATELESS),
    (Front::Sse, GREETING),
];

/// Returns once the gate holds it.
fn held_call(client: &mut Client, token: &str) -> u64 {
    let id = client.request(
        "tools/call",
        json!({ "name": "delete", "arguments": { "id": 7 }, "_meta": { "progressToken": token } }),
    );
    client.take("progress", |message| message["params"]["progressToken"] == token);
    id
}

#[test]
fn a_held_call_blocks_no_other() {
    let mut person = Console::start();
    person.import(&tool_rules(&[("allow", "echo*")]));
    for (front, revision) in CLIENTS {
        let server = Server::start(Upstream::Stdio);
        let mut client = Client::ready_on(front, revision, &person.machine, &server);
        let held = [1, 2].map(|id| (client.call("delete", json!({ "id": id })), person.request()));
        let slow = client.call("echo", json!({ "hold": true }));
        client.runs("echo", json!({}));
        person.answer(&held[1].1, "once");
        assert_has(&client.result(held[1].0), r#"{"id":2}"#);
        person.answer(&held[0].1, "deny");
        client.refusal(held[0].0);
        server.release();
        client.result(slow);
        assert_eq!(server.calls().iter().filter(|tool| *tool == "delete").count(), 1);
    }
}

#[test]
fn a_slow_call_blocks_no_other_at_a_legacy_server_that_accepts_a_post_only_when_it_is_done() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Sse));
    person.import(&tool_rules(&[("allow", "echo*")]));
    server.set("acceptsLate", json!(true));
    let mut client = Client::ready_on(Front::Stdio, GREETING, &person.machine, &server);
    let slow = client.call("echo", json!({ "hold": true }));
    eventually("the slow call", || server.calls().pop());
    client.runs("echo", json!({}));
    server.release();
    client.result(slow);
}

#[test]
fn progress_keeps_rising_from_the_wait_into_the_call() {
    let mut person = Console::start();
    for (front, upstream) in [(Front::Stdio, Upstream::Stdio), (Front::Http, Upstream::Http)] {
        let server = Server::start(upstream);
        let mut client = Client::ready_on(front, GREETING, &person.machine, &server);
        let params = json!({ "name": "echo", "arguments": { "progress": true }, "_meta": { "progressToken": 5 } });
        let (id, request) = (client.request("tools/call", params), person.request());
        let mut progress = Vec::from([(); 2].map(|()| client.notification("notifications/progress")));
        person.answer(&request, "once");
        client.result(id);
        progress
            .extend(std::iter::from_fn(|| Some(client.try_take(|message| message["params"]["progressToken"] == 5)?.0)));
        let values: Vec<_> = progress.iter().map(|message| message["params"]["progress"].as_f64().unwrap()).collect();
        assert!(values.is_sorted_by(|a, b| a < b) && values.len() >= 5 && values.ends_with(&[1.0, 2.0]), "{values:?}");
    }
}

#[test]
fn a_cancelled_call_closes_its_request_and_never_runs() {
    let mut person = Console::start();
    for upstream in [Upstream::Stdio, Upstream::Http] {
        let server = Server::start(upstream);
        for (front, revision) in CLIENTS {
            let mut client = Client::ready_on(front, revision, &person.machine, &server);
            let (id, request) = (client.call("delete", json!({})), person.request());
            client.cancel(id);
            person.expect_closed(&request);
            person.answer(&request, "once");
            person.next("error");
            client.tools();
            assert_eq!(client.try_take(|message| message["id"] == id), None);
        }
        assert!(server.calls().is_empty());
    }
    person.machine.history(|entries| entries.iter().filter(|entry| entry["outcome"] == "cancelled").count() == 10);
}

#[test]
fn cancelling_a_running_call_reaches_the_server() {
    let mut person = Console::start();
    person.import(&tool_rules(&[("allow", "*")]));
    let server = Server::start(Upstream::Stdio);
    for (count, (front, revision)) in (1..).zip(CLIENTS) {
        let mut client = Client::ready_on(front, revision, &person.machine, &server);
        let id = client.call("echo", json!({ "hold": true }));
        server.await_calls(count);
        client.cancel(id);
        let cancel =
            eventually("the cancellation", || server.messages("notifications/cancelled").get(count - 1).cloned());
        assert_has(&cancel, &format!(r#""requestId":{id}"#));
    }
}

#[test]
fn a_slow_call_over_http_is_not_silent() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Stdio));
    person.import(&tool_rules(&[("allow", "echo")]));
    let client = Client::ready_on(Front::Http, STATELESS, &person.machine, &server);
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": STATELESS });
    let params = json!({ "name": "echo", "arguments": { "hold": true }, "_meta": meta });
    let call = json!({ "jsonrpc": "2.0", "id": 9, "method": "tools/call", "params": params }).to_string();
    let kinds = [("content-type", "application/json"), ("accept", "application/json, text/event-stream")];
    let mirrored = [("mcp-protocol-version", STATELESS), ("mcp-method", "tools/call"), ("mcp-name", "echo")];
    let begun = countersign_tests::http::request("POST", &client.url, &[&kinds[..], &mirrored].concat(), &call);
    server.release();
    assert_has(&begun.messages().collect::<String>(), "ran echo");
}

#[test]
fn a_client_that_leaves_takes_its_request_with_it() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Stdio));
    for is_killed in [false, true] {
        let mut client = Client::ready(&person.machine, &server);
        client.call("delete", json!({}));
        let request = person.request();
        if is_killed {
            drop(client)
        } else {
            drop(client.leave().exits(0))
        }
        person.expect_closed(&request);
    }
    assert!(server.calls().is_empty());
}

#[test]
fn a_retry_joins_the_waiting_request_and_runs_once() {
    let mut person = Console::start();
    for (front, revision) in CLIENTS {
        let server = Server::start(Upstream::Http);
        let mut client = Client::ready_on(front, revision, &person.machine, &server);
        let (first, request) = (held_call(&mut client, "first"), person.request());
        let retry = held_call(&mut client, "retry");
        person.answer(&request, "once");
        assert_eq!(client.result(retry), r#"ran delete {"id":7}"#);
        assert_has(&client.result(first), "It ran once, for both.");
        assert_eq!((server.calls().len(), person.try_next("request")), (1, None));
    }
}

#[test]
fn a_retry_joins_after_a_reconnect_and_another_clients_call_does_not() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Stdio));
    let mut first = Client::ready_on(Front::Http, GREETING, &person.machine, &server);
    let mut second = Client::at(&first.url, Front::Http, GREETING).greeted();
    held_call(&mut first, "first");
    let request = person.request();
    second.asks(&mut person, "delete", json!({ "id": 7 }), "deny");
    first.hang_up();
    first.tools();
    let retry = held_call(&mut second, "retry");
    person.answer(&request, "once");
    second.result(retry);
    assert_eq!((server.calls().len(), person.try_next("request")), (1, None));
}

#[test]
fn a_waiting_call_outlives_a_restart_of_the_approver() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Stdio));
    let mut client = Client::ready(&person.machine, &server);
    let (id, before) = (client.call("delete", json!({})), person.request());
    let mut person = person.restart();
    let request = person.request();
    assert_eq!(request["id"], before["id"]);
    person.answer(&request, "once");
    client.result(id);
    assert_eq!(server.calls(), ["delete"]);
}

#[test]
fn a_rule_that_arrives_during_the_wait_settles_the_call() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Stdio));
    let mut client = Client::ready(&person.machine, &server);
    let [(first, request), (second, _)] = [1, 2].map(|a| (client.call("echo", json!({ "a": a })), person.request()));
    let (third, _) = (client.call("delete", json!({})), person.request());
    person.answer(&request, "always");
    person.machine.run(&["rules", "add", "deny", "--server", "crm", "--tool", "delete"]).exits(0);
    let _ = (client.result(first), client.result(second), client.refusal(third));
    assert_eq!(server.calls(), ["echo", "echo"]);
}

#[test]
fn running_out_of_time_is_a_clear_result_and_the_connection_stays_up() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Stdio));
    person.import(&tool_rules(&[("allow", "echo")]));
    let mut client =
        Client::of(&mut gate_command(&person.machine, &["--timeout", "3s"], &server), Front::Stdio, GREETING).greeted();
    assert_has(&client.is_refused("restart_service", json!({ "name": "web" })), "did not run");
    client.runs("echo", json!({}));
    assert_eq!(server.calls(), ["echo"]);
}
