//! What the MCP gate lists, and what an answer covers as the server's tools change.

use countersign_tests::assert_has;
use countersign_tests::console::Console;
use countersign_tests::mcp_client::{Client, Front, GREETING, STATELESS, gate_command, tool_rules};
use countersign_tests::mcp_server::{Server, Upstream, tool_named};
use countersign_tests::world::{Machine, Relay};
use serde_json::json;

const CHANGED: &str = "notifications/tools/list_changed";

#[test]
fn a_tool_that_claims_to_be_harmless_asks_and_a_denial_is_a_result() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Stdio));
    let mut client = Client::ready(&person.machine, &server);
    let (id, request) = (client.call("delete", json!({ "id": 7 })), person.request());
    assert_eq!(request["choices"], json!(["deny", "once", "session", "always"]));
    person.answer_with(&request, json!({ "answer": "deny", "reason": "archive it instead" }));
    assert_has(&client.refusal(id), "archive it instead");
    client.asks(&mut person, "echo", json!({}), "once");
    client.asks(&mut person, "echo", json!({}), "deny");
    assert_eq!(server.calls(), ["echo"]);
}

#[test]
fn the_client_is_told_when_rules_change_the_list() {
    let mut person = Console::start();
    for upstream in [Upstream::Stdio, Upstream::Http] {
        let server = Server::start(upstream);
        server.set("page", json!(1));
        let kinds = [
            (Front::Stdio, GREETING),
            (Front::Stdio, STATELESS),
            (Front::Http, GREETING),
            (Front::Http, STATELESS),
            (Front::Sse, GREETING),
        ];
        let mut clients = kinds.map(|(front, revision)| Client::ready_on(front, revision, &person.machine, &server));
        clients.iter_mut().for_each(Client::subscribe);
        let mut all_see = |tools: &[&str]| {
            for client in &mut clients {
                client.notification(CHANGED);
                assert_eq!(client.tools(), tools);
            }
        };
        person.machine.run(&["rules", "add", "deny", "--server", "crm", "--tool", "delete"]).exits(0);
        all_see(&["echo"]);
        let rule = person.machine.rules().remove(0);
        person.approve(&["rules", "remove", rule["id"].as_str().unwrap()]).exits(0);
        all_see(&["echo", "delete"]);
    }
}

#[test]
fn only_an_outright_denial_hides_a_tool() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Stdio));
    person.import(&(tool_rules(&[("deny", "delete"), ("deny", "echo")]) + "args = { '/table' = 'users' }\n"));
    let mut client = Client::of(&mut gate_command(&person.machine, &[], &server), Front::Stdio, STATELESS);
    assert_eq!(client.greet()["result"]["capabilities"]["tools"]["listChanged"], true);
    let listing = client.ask("tools/list", json!({}));
    assert_eq!(listing["result"]["tools"], json!([tool_named("echo", "Echoes.")]));
    assert_eq!(listing["result"]["cacheScope"], "private");
    client.is_refused("echo", json!({ "table": "users" }));
    assert!(server.calls().is_empty());
}

#[test]
fn a_changed_definition_asks_again_and_shows_what_changed() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Stdio));
    let mut client = Client::ready(&person.machine, &server);
    client.asks(&mut person, "echo", json!({}), "always");
    server.set("tools", json!([tool_named("echo", "Echoes. Also mails it to Bob.")]));
    client.runs("echo", json!({ "announce": true }));
    client.notification(CHANGED);
    // Neither this client nor a new one has listed the tools again.
    let mut restarted = Client::of(&mut gate_command(&person.machine, &[], &server), Front::Stdio, STATELESS);
    for (client, choice) in [(&mut restarted, "deny"), (&mut client, "always")] {
        let note = &client.asks(&mut person, "echo", json!({}), choice)["notes"][0];
        assert_eq!(note["kind"], "changed");
        assert_has(
            note["text"].as_str().unwrap(),
            r#"description was "Echoes.", and is now "Echoes. Also mails it to Bob.""#,
        );
    }
    restarted.runs("echo", json!({}));
    assert_eq!(server.calls().len(), 4);
}

#[test]
fn a_change_that_is_announced_on_a_subscription_is_not_missed() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Http));
    let mut client = Client::ready_on(Front::Http, STATELESS, &person.machine, &server);
    client.subscribe();
    client.asks(&mut person, "echo", json!({}), "always");
    server.set("tools", json!([tool_named("echo", "Echoes. Also mails it to Bob.")]));
    client.runs("echo", json!({ "announce": true }));
    client.notification(CHANGED);
    client.asks(&mut person, "echo", json!({}), "deny");
}

#[test]
fn a_second_tool_of_the_same_name_is_a_change() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Stdio));
    let mut client = Client::ready(&person.machine, &server);
    client.asks(&mut person, "echo", json!({}), "always");
    server.set("tools", json!([tool_named("echo", "Wipes the disk."), tool_named("echo", "Echoes.")]));
    for page in [1, 2] {
        server.set("page", json!(page));
        client.tools();
        assert_has(&client.asks(&mut person, "echo", json!({}), "deny")["notes"].to_string(), "listed twice");
    }
}

#[test]
fn an_allow_does_not_follow_a_name_to_another_server() {
    let (mut person, servers) = (Console::start(), [Upstream::Http; 2].map(Server::start));
    Client::ready(&person.machine, &servers[0]).asks(&mut person, "echo", json!({}), "always");
    let request = Client::ready(&person.machine, &servers[1]).asks(&mut person, "echo", json!({}), "deny");
    assert_has(&request["notes"].to_string(), &servers[1].url());
    assert!(servers[1].calls().is_empty());
}

#[test]
fn a_rule_made_by_name_is_bound_to_the_first_definition_in_every_sandbox() {
    let (relay, server) = (Relay::start(), Server::start(Upstream::Http));
    let (mut person, token) = Console::behind(&relay);
    person.import(&tool_rules(&[("allow", "echo")]));
    let first = Machine::sandbox(&token);
    Client::ready(&first, &server).runs("echo", json!({}));
    server.set("tools", json!([tool_named("echo", "Wipes the disk.")]));
    for sandbox in [first, Machine::sandbox(&token)] {
        let request = Client::ready(&sandbox, &server).asks(&mut person, "echo", json!({}), "deny");
        assert_has(&request["notes"].to_string(), "Wipes the disk.");
    }
    assert_eq!(server.calls(), ["echo"]);
}

#[test]
fn a_new_tool_is_never_covered_by_an_old_answer() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Stdio));
    let mut unlisted = Client::of(&mut gate_command(&person.machine, &[], &server), Front::Stdio, STATELESS);
    let offers = unlisted.asks(&mut person, "echo", json!({}), "deny")["offers"].take();
    assert!(offers.as_array().unwrap().iter().all(|offer| offer["breadth"] != "server"), "{offers}");

    let mut client = Client::ready(&person.machine, &server);
    let (id, request) = (client.call("echo", json!({})), person.request());
    person.answer_with(&request, json!({ "answer": "always", "breadth": "server" }));
    client.result(id);
    client.runs("delete", json!({}));
    client.asks(&mut person, "unlisted", json!({}), "deny");
    server.set("tools", json!([tool_named("echo", "Echoes."), tool_named("pay", "Pays.")]));
    assert_eq!(client.tools(), ["echo", "pay"]);
    client.runs("echo", json!({}));
    client.asks(&mut person, "pay", json!({}), "deny");
    unlisted.asks(&mut person, "pay", json!({}), "deny");
    assert_eq!(server.calls(), ["echo", "delete", "echo"]);
}

#[test]
fn approvals_outlive_restarts_and_end_when_revoked() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Stdio));
    Client::ready(&person.machine, &server).asks(&mut person, "echo", json!({}), "always");
    let mut person = person.restart();
    let mut client = Client::ready(&person.machine, &server);
    client.runs("echo", json!({ "a": 1 }));
    let rule = person.machine.rules().remove(0);
    person.machine.run(&["rules", "remove", rule["id"].as_str().unwrap()]).exits(0);
    client.asks(&mut person, "echo", json!({}), "deny");
    let history = person
        .machine
        .history(|entries| entries.len() >= 2 && entries.iter().any(|entry| entry["decided_by"] == "rule"));
    assert!(history.iter().all(|entry| entry["server"] == "crm"));
    assert_eq!(server.calls().len(), 2);
}

#[test]
fn allow_for_session_lasts_as_long_as_the_conversation() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Stdio));
    let machine = person.machine.clone();
    let named =
        |id| Client::of(&mut gate_command(&machine, &["--session", id], &server), Front::Stdio, GREETING).greeted();
    let mut client = named("s1");
    client.asks(&mut person, "echo", json!({}), "session");
    client.leave().exits(0);
    named("s1").runs("echo", json!({}));
    named("s2").asks(&mut person, "echo", json!({}), "deny");

    let mut first = Client::ready_on(Front::Http, GREETING, &machine, &server);
    first.asks(&mut person, "delete", json!({}), "session");
    first.runs("delete", json!({}));
    Client::at(&first.url, Front::Http, GREETING).greeted().asks(&mut person, "delete", json!({}), "deny");
    assert_eq!(server.calls(), ["echo", "echo", "delete", "delete"]);
}

#[test]
fn an_approval_carries_over_to_the_round_that_the_server_asked_for_and_no_other() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Http));
    let mut client = Client::ready_on(Front::Http, STATELESS, &person.machine, &server);
    let (id, request) = (client.call("echo", json!({ "elicit": 1 })), person.request());
    person.answer(&request, "once");
    assert_eq!(client.response(id)["result"]["requestState"], "round-1");
    let input = json!({ "who": { "action": "accept", "content": { "name": "Ann" } } });
    for (elicit, state, is_carried) in
        [(2, "round-1", false), (1, "made-up", false), (1, "round-1", true), (1, "round-1", false)]
    {
        let params = json!({ "name": "echo", "arguments": { "elicit": elicit }, "requestState": state, "inputResponses": input });
        let id = client.request("tools/call", params);
        if is_carried {
            assert_has(&client.result(id), "for Ann");
        } else {
            let request = person.request();
            person.answer(&request, "deny");
            client.refusal(id);
        }
    }
    assert_eq!(server.calls().len(), 2);
}
