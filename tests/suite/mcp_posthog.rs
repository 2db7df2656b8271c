//! A server with approval states of its own: PostHog's MCP Store.

use countersign_tests::console::Console;
use countersign_tests::mcp_client::{Client, Front, GREETING, gate_command, tool_rules};
use countersign_tests::mcp_server::{Server, Upstream};
use countersign_tests::process::Running;
use countersign_tests::{assert_has, eventually};
use serde_json::json;

const ONCE: [&str; 3] = ["echo is approved", "echo ran", "echo is needs_approval"];

#[test]
fn an_answer_lifts_the_state_for_as_long_as_it_lasts() {
    for (choice, calls, while_open, in_the_end) in [
        ("deny", 1, &[][..], &[][..]),
        ("once", 1, &ONCE, &ONCE),
        ("session", 2, &[ONCE[0], ONCE[1], ONCE[1]], &[ONCE[0], ONCE[1], ONCE[1], ONCE[2]]),
        ("always", 2, &[ONCE[0], ONCE[1], ONCE[1]], &[ONCE[0], ONCE[1], ONCE[1]]),
    ] {
        let (mut person, server) = (Console::start(), Server::start(Upstream::PostHog));
        let mut client = Client::ready(&person.machine, &server);
        client.asks(&mut person, "echo", json!({}), choice);
        (1..calls).for_each(|_| drop(client.runs("echo", json!({}))));
        assert_eq!(server.noted("store"), while_open, "{choice}");
        client.leave().exits(0);
        assert_eq!(server.noted("store"), in_the_end, "{choice}");
        assert_eq!(person.try_next("request"), None);
    }
}

#[test]
fn a_rule_alone_lifts_nothing() {
    let mut person = Console::start();
    person.import(&tool_rules(&[("allow", "*")]));
    for front in [Front::Stdio, Front::Http] {
        let server = Server::start(Upstream::PostHog);
        let mut client = Client::ready_on(front, GREETING, &person.machine, &server);
        assert_eq!(client.asks(&mut person, "echo", json!({}), "deny")["notes"][0]["kind"], "upstream");
        assert!(server.noted("store").is_empty());
        client.asks(&mut person, "echo", json!({}), "once");
        assert_eq!(server.noted("store"), ONCE);
    }
}

#[test]
fn the_state_is_put_back_after_a_crash() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::PostHog));
    let mut client = Client::ready(&person.machine, &server);
    client.call("echo", json!({ "hold": true }));
    let request = person.request();
    person.answer(&request, "once");
    eventually("the call", || (server.noted("store") == ONCE[..2]).then_some(()));
    // A gate that starts meanwhile leaves a living one's call alone.
    let mut other = Client::ready(&person.machine, &server);
    assert_eq!(server.noted("store"), ONCE[..2]);
    drop(client);
    other.tools();
    assert_eq!(server.noted("store"), ONCE);
    other.asks(&mut person, "echo", json!({}), "session");
    drop(other);
    let _with_no_client = Running::start(&mut gate_command(&person.machine, &[], &server));
    eventually("the state to be put back", || (server.noted("store") == ONCE.repeat(2)).then_some(()));
}

#[test]
fn do_not_use_stays_a_denial() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::PostHog));
    server.set("states", json!({ "delete": "do_not_use" }));
    let mut client = Client::ready(&person.machine, &server);
    let (id, request) = (client.call("delete", json!({})), person.request());
    person.answer(&request, "always");
    assert_has(&client.refusal(id), "has been disabled by the user");
    assert!(server.noted("store").is_empty());
    person.machine.history(|entries| entries.iter().any(|entry| entry["decided_by"] == "upstream"));
    // Nor does putting a state back undo one that was set meanwhile.
    client.asks(&mut person, "echo", json!({}), "session");
    server.set("states", json!({ "echo": "do_not_use" }));
    client.leave().exits(0);
    assert_eq!(server.noted("store"), ONCE[..2]);
}

#[test]
fn a_store_that_will_not_lift_is_explained_and_a_timeout_is_not_repeated() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::PostHog));
    server.set("isReadOnly", json!(true));
    server.set("states", json!({ "delete": "approved" }));
    let mut client = Client::ready(&person.machine, &server);
    let (id, request) = (client.call("echo", json!({})), person.request());
    person.answer(&request, "once");
    assert_has(&client.refusal(id), "403");
    let timeout = json!({ "code": -32001, "message": "Request timed out" });
    let (id, request) = (client.call("delete", json!({ "fail": timeout })), person.request());
    person.answer(&request, "once");
    assert_eq!(client.response(id)["error"], timeout);
    assert_eq!(server.noted("store"), ["delete ran"]);
    assert_eq!(server.noted("method").iter().filter(|method| *method == "PATCH").count(), 1);
}
