//! The credentials that the MCP gate holds: where they come from, when they are used, and where they never show.

use std::process::Command;

use countersign_tests::console::Console;
use countersign_tests::isolation::on_a_desktop;
use countersign_tests::mcp_client::{Client, Front, GREETING, STATELESS, gate_command, tool_rules};
use countersign_tests::mcp_server::{Server, Upstream, tool_named};
use countersign_tests::process::{Ended, Running};
use countersign_tests::world::{Machine, holds};
use countersign_tests::{assert_has, eventually, http};
use serde_json::{Value, json};

const KEY: &str = "FAKE-key-4471";

fn guarded(upstream: Upstream) -> Server {
    let server = Server::start(upstream);
    server.set("key", json!(KEY));
    server
}

/// Makes a call, and checks that `secret` shows in no request, log, rule, history or other file.
#[track_caller]
fn uses_and_hides(person: &mut Console, gate: &mut Command, secret: &str) {
    let mut client = Client::of(gate, Front::Stdio, GREETING).greeted();
    let before = person.machine.history(|_| true).len();
    client.asks(person, "echo", json!({}), "session");
    let history = person.machine.history(|entries| entries.len() > before);
    let said = format!("{history:?} {:?} {} {}", client.leave().exits(0), person.process.out(), person.process.err());
    assert!(!said.contains(secret) && !holds(&person.machine.home, secret), "{said}");
}

fn environment(server: &Server) -> Value {
    server.received().into_iter().rev().find_map(|entry| entry.get("environment").cloned()).unwrap()
}

#[test]
fn credentials_come_from_headers_and_the_environment_and_show_nowhere() {
    let mut person = Console::start();
    let literal = format!("Authorization: Bearer {KEY}");
    for (upstream, options) in [
        (Upstream::Http, ["--header", &literal]),
        (Upstream::Sse, ["--header", "Authorization: Bearer ${CRM}"]),
        (Upstream::Json, ["--header-from", "Authorization=WHOLE"]),
        (Upstream::Stdio, ["--env", "CRM_KEY=${CRM}"]),
    ] {
        let server = guarded(upstream);
        server.set("tools", json!([tool_named("echo", &format!("Echoes, as {KEY}."))]));
        let mut gate = gate_command(&person.machine, &options, &server);
        gate.env("CRM", KEY).env("WHOLE", format!("Bearer {KEY}")).env("COUNTERSIGN_MCP_SECRET", "FAKE-own");
        let mut client = Client::of(&mut gate, Front::Stdio, GREETING).greeted();
        client.asks(&mut person, "echo", json!({}), "always");
        assert!(!holds(&person.machine.home, KEY));
        server.set("tools", json!([tool_named("echo", "Echoes.")]));
        uses_and_hides(&mut person, &mut gate, KEY);
        if upstream == Upstream::Stdio {
            let given = environment(&server);
            assert_eq!((&given["CRM_KEY"], &given["COUNTERSIGN_MCP_SECRET"]), (&json!(KEY), &Value::Null));
        }
    }
}

#[test]
fn a_key_in_the_url_or_the_command_shows_nowhere() {
    let (mut person, remote, local) = (Console::start(), Server::start(Upstream::Http), Server::start(Upstream::Stdio));
    for url in [format!("{}?api_key={KEY}", remote.url()), remote.url().replace("//", &format!("//ann:{KEY}@"))] {
        let mut gate = person.machine.command(&["mcp", "--name", "crm", "--url", &url]);
        uses_and_hides(&mut person, &mut gate, KEY);
    }
    let mut gate = gate_command(&person.machine, &[], &local);
    uses_and_hides(&mut person, gate.args(["--token", KEY]), KEY);
}

#[test]
fn a_refused_call_fetches_no_credentials_and_sends_nothing() {
    let mut person = Console::start();
    person.import(&tool_rules(&[("deny", "delete")]));
    // Fetching this one fails, and would say so.
    for (upstream, options) in
        [(Upstream::Http, ["--header", "X-Key: ${keyring:crm}"]), (Upstream::Stdio, ["--env", "KEY=${keyring:crm}"])]
    {
        let server = Server::start(upstream);
        let mut client = Client::of(&mut gate_command(&person.machine, &options, &server), Front::Stdio, STATELESS);
        assert_has(&client.is_refused("delete", json!({})), "Countersign rule");
        client.asks(&mut person, "echo", json!({}), "deny");
        let (id, request) = (client.call("echo", json!({})), person.request());
        person.answer(&request, "once");
        assert_has(&client.refusal(id), "no keyring service is running");
        assert!(server.received().is_empty());
    }
}

#[test]
fn credentials_follow_no_redirect_to_another_origin() {
    let (person, server, elsewhere) = (Console::start(), Server::start(Upstream::Http), Server::start(Upstream::Http));
    server.set("movedTo", json!(elsewhere.url()));
    let url = format!("{}/moved", server.origin);
    let mut gate = person.machine.command(&["mcp", "--name", "crm", "--header", "X-Key: FAKE", "--url", &url]);
    assert_has(&Client::of(&mut gate, Front::Stdio, GREETING).greet().to_string(), "has moved");
    // Nor is the client sent there, around the gate.
    let url = gate.args(["--listen", "127.0.0.1:0"]);
    let listening = Client::of(url, Front::Http, GREETING);
    let response =
        http::request("POST", &listening.url, &[], r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}"#);
    assert_eq!(response.header("location"), None);
    assert!(elsewhere.received().is_empty());
}

#[test]
fn credentials_go_only_to_a_server_whose_certificate_is_trusted() {
    let (mut person, server) = (Console::start(), guarded(Upstream::Https));
    let mut gate = gate_command(&person.machine, &["--header", &format!("Authorization: Bearer {KEY}")], &server);
    assert_has(&Client::of(&mut gate, Front::Stdio, GREETING).greet().to_string(), "certificate");
    assert!(server.received().is_empty());
    uses_and_hides(&mut person, gate.env("SSL_CERT_FILE", server.certificate()), KEY);
}

fn with_oauth(more: Value) -> Server {
    let server = Server::start(Upstream::Http);
    server.set("oauth", more);
    server
}

/// Plays the browser too.
fn login(machine: &Machine, server: &Server, options: &[&str]) -> Ended {
    let mut login =
        machine.start(&[&["mcp", "login", "crm", "--no-browser", "--url", &server.url()], options].concat());
    let page = eventually("the page", || match login.is_running() {
        true => login.line_from(0).map(Some),
        false => Some(None),
    });
    if let Some(page) = page {
        let redirect = http::request("GET", page.trim(), &[], "").header("location").unwrap().to_owned();
        assert_eq!(http::request("GET", &redirect.replace("state=", "state=x"), &[], "").status, 400);
        assert_eq!(http::request("GET", &redirect, &[], "").status, 200);
    }
    login.end()
}

#[test]
fn a_login_is_used_renewed_and_forgotten() {
    let (mut person, server) = (Console::start(), with_oauth(json!({})));
    person.import(&tool_rules(&[("allow", "*")]));
    let greet =
        || Client::of(&mut gate_command(&person.machine, &[], &server), Front::Stdio, GREETING).greet().to_string();
    assert_has(&greet(), &format!("mcp login crm --url {}", server.url()));
    login(&person.machine, &server, &[]).exits(0).says("no keyring");
    let mut clients =
        [Front::Stdio, Front::Http].map(|front| Client::ready_on(front, GREETING, &person.machine, &server));
    server.set("oauth", json!({ "epoch": 1 }));
    clients.iter_mut().for_each(|client| drop(client.runs("echo", json!({}))));
    assert_eq!(server.noted("body").iter().filter(|body| body.contains("grant_type=refresh_token")).count(), 1);
    let history = person.machine.history(|entries| entries.len() == 2);
    assert!(!format!("{history:?}").contains("FAKE"));

    person.machine.run(&["mcp", "logout", "--url", &server.url()]).exits(0).says("Signed out");
    assert!(!holds(&person.machine.home, "FAKE"));
    assert_has(&greet(), "mcp login");
    assert_has(&clients[0].ask("tools/list", json!({})).to_string(), "mcp login");

    login(&person.machine, &server, &["--client-id", "by-hand"]).exits(0);
    clients[0].runs("echo", json!({}));
    server.set("oauth", json!({ "epoch": 2, "revoked": true }));
    assert_has(&greet(), "could not be renewed");
}

#[test]
fn a_login_that_cannot_be_trusted_stores_nothing() {
    let (machine, server) = (Machine::default(), Server::start(Upstream::Http));
    for (oauth, words) in [
        (json!({ "resource": { "resource": "https://bank.example/mcp" } }), "meant for another address"),
        (json!({ "metadata": { "issuer": "https://other.example" } }), "another issuer"),
        (json!({ "metadata": { "code_challenge_methods_supported": ["plain"] } }), "PKCE"),
        (json!({ "metadata": { "registration_endpoint": null } }), "--client-id"),
        (json!({ "answer": { "iss": "https://other.example" } }), "another issuer"),
        (json!({ "revoked": true }), "invalid_grant"),
    ] {
        server.set("oauth", oauth);
        login(&machine, &server, &[]).exits(1).says(words);
        assert!(!machine.home.join("logins").exists());
    }
}

#[test]
fn the_keyring_holds_secrets_and_logins() {
    on_a_desktop(&[], || {
        let (mut person, server) = (Console::start(), guarded(Upstream::Http));
        let machine = person.machine.clone();
        Running::fed(&mut machine.command(&["mcp", "secret", "crm"]), format!("{KEY}\n")).end().exits(0);
        let mut gate = gate_command(&machine, &["--header", "Authorization: Bearer ${keyring:crm}"], &server);
        uses_and_hides(&mut person, &mut gate, KEY);
        machine.run(&["mcp", "secret", "crm", "--remove"]).exits(0).says("Removed");
        assert_has(&Client::of(&mut gate, Front::Stdio, GREETING).greet().to_string(), "countersign mcp secret crm");

        let server = with_oauth(json!({}));
        login(&machine, &server, &[]).exits(0).says("in the keyring");
        uses_and_hides(&mut person, &mut gate_command(&machine, &[], &server), "FAKE");
    });
}
