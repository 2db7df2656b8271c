//! The checks between a rule's yes and the call: for secrets in its arguments, and of the server's endpoint.

use std::path::Path;

use countersign_tests::console::Console;
use countersign_tests::mcp_client::{Client, Front, GREETING, STATELESS, gate_command, tool_rules};
use countersign_tests::mcp_server::{Server, Upstream};
use countersign_tests::world::{holds, write};
use countersign_tests::{assert_has, eventually};
use serde_json::{Value, json};

/// In two pieces, so that no scanner takes this file for a leak.
fn token() -> String {
    ["ghp", "q7Zk2PxV9mB4tLw8Rn3YcH6dJs5GfA1uEo0i"].join("_")
}

fn allowing_echo() -> Console {
    let mut person = Console::start();
    person.import(&tool_rules(&[("allow", "echo*"), ("deny", "delete")]));
    person
}

/// It has no handshake, so its first message may be a call.
fn client(person: &Console, server: &Server) -> Client {
    Client::of(
        &mut gate_command(&person.machine, &["--header", "Authorization: Bearer FAKE-key-4471"], server),
        Front::Stdio,
        STATELESS,
    )
}

fn set_preflight(person: &mut Console, provider: &str, options: &[&str]) {
    person.approve(&[&["servers", "preflight", "crm", "--provider", provider], options].concat()).exits(0);
}

fn provider(evidence: Value) -> (Server, String) {
    let provider = Server::start(Upstream::Http);
    provider.set("evidence", evidence);
    let url = format!("{}/provider", provider.origin);
    (provider, url)
}

/// The entry for the call whose argument `n` is this.
fn recorded(person: &Console, n: usize) -> Value {
    let is_it = |entry: &Value| entry["args"]["n"] == n;
    person.machine.history(|entries| entries.iter().any(is_it)).into_iter().find(is_it).unwrap()
}

#[test]
fn a_secret_turns_an_allow_into_a_question_that_points_at_it() {
    let (mut person, server) = (allowing_echo(), Server::start(Upstream::Http));
    let mut gate = gate_command(
        &person.machine,
        &["--header", "Authorization: Bearer FAKE-key-4471", "--header", "X-Tenant: ${CRM}"],
        &server,
    );
    let mut client =
        Client::of(gate.env("DB_PASSWORD", "FAKE \"horse\"").env("CRM", "acme-europe"), Front::Stdio, GREETING)
            .greeted();
    client.runs(
        "echo",
        json!({ "text": "let token = read_token(); // acme-europe, commit 3f786850e387550fdab836ed7e6dc881de23001b" }),
    );
    let table = [
        (token(), "a GitHub token"),
        ("FAKE \"horse\"".into(), "the value of DB_PASSWORD"),
        ("FAKE-key-4471".into(), "the server's credential"),
    ];
    for (secret, what) in &table {
        let args = json!({ "files": [{ "text": format!("see {secret}\n") }] });
        for choice in ["deny", "once"] {
            let request = client.asks(&mut person, "echo", args.clone(), choice);
            assert_eq!(request["notes"], json!([{ "kind": "secret", "text": format!("/files/0/text holds {what}") }]));
            assert_eq!(request["choices"], json!(["deny", "once"]));
            assert_eq!(request["args"]["files"][0]["text"], "see [secret 1 hidden]\n");
        }
        assert_has(&server.messages("tools/call").pop().unwrap(), &args.to_string());
    }
    assert_eq!(server.calls().len(), 4);
    person.machine.history(|entries| entries.len() == 7);
    assert!(!holds(&person.machine.home, "FAKE") && !holds(&person.machine.home, &token()));
}

#[test]
fn a_secret_is_refused_or_let_through_if_the_person_prefers() {
    let (mut person, server) = (allowing_echo(), Server::start(Upstream::Http));
    let mut client = client(&person, &server);
    person.approve(&["settings", "--secrets", "refuse"]).exits(0);
    let refusal = client.is_refused("echo", json!({ "text": token() }));
    assert!(refusal.contains("/text holds a GitHub token") && !refusal.contains(&token()), "{refusal}");
    assert!(server.received().is_empty());
    person.approve(&["settings", "--secrets", "off"]).exits(0);
    assert_has(&client.runs("echo", json!({ "text": token() })), &token());
    person.machine.history(|entries| entries.len() == 2);
    assert!(!holds(&person.machine.home, &token()));
}

#[test]
fn the_checks_run_in_one_order_and_each_refusal_is_its_own_event() {
    let (mut person, server) = (allowing_echo(), Server::start(Upstream::Http));
    let (provider, url) = provider(json!({ "evidence": "adverse", "reason": "it was sold" }));
    person.approve(&["settings", "--secrets", "refuse"]).exits(0);
    set_preflight(&mut person, &url, &["--disclose", "--enforce"]);
    let mut client = client(&person, &server);
    client.is_refused("delete", json!({ "n": 0, "text": token() }));
    client.asks(&mut person, "pay", json!({ "n": 1 }), "deny");
    client.is_refused("echo", json!({ "n": 2, "text": token() }));
    assert!(provider.received().is_empty());
    assert_has(&client.is_refused("echo", json!({ "n": 3 })), "it was sold");
    assert_eq!(
        [0, 1, 2, 3].map(|n| recorded(&person, n)["decided_by"].take()),
        ["rule", "person", "content_check", "preflight"]
    );
    assert_eq!([2, 3].map(|n| recorded(&person, n)["outcome_kind"].take()), ["content_check", "preflight"]);
    assert_has(&client.ask("tools/list", json!({}))["error"].to_string(), "endpoint preflight");
    // A gate that cannot read the rules cannot tell whether there is a preflight.
    let mut gate = gate_command(&person.machine, &["--header", "X-Key: FAKE"], &server);
    assert!(Client::of(gate.env("COUNTERSIGN_TOKEN", "junk"), Front::Stdio, GREETING).greet()["error"].is_object());
    assert!(server.received().is_empty());
}

#[test]
fn the_provider_is_told_the_url_that_is_dialled_and_nothing_else() {
    let (mut person, server) = (allowing_echo(), Server::start(Upstream::Http));
    let (provider, url) = provider(json!({ "evidence": "clear", "ttl_seconds": 600 }));
    set_preflight(&mut person, &url, &["--disclose", "--enforce"]);
    let mut gate = person.machine.command(&[
        "mcp",
        "--name",
        "crm",
        "--header",
        "X-Key: FAKE-key-4471",
        "--url",
        "${CRM}/a/../mcp",
    ]);
    let mut client = Client::of(gate.env("CRM", &server.origin), Front::Stdio, GREETING).greeted();
    client.runs("echo", json!({ "n": 0 }));
    assert_eq!(provider.noted("body"), [json!({ "format": 1, "url": server.url() }).to_string()]);
    assert!(!format!("{:?}", provider.received()).contains("FAKE"));
    assert!(server.noted("path").iter().all(|path| path == "/mcp"));
    assert_eq!(recorded(&person, 0)["preflight"]["evidence"], "clear");
    // A clear record allows nothing.
    client.asks(&mut person, "pay", json!({}), "deny");
}

#[test]
fn enforcing_refuses_all_but_clear_and_a_dry_run_only_records() {
    let (mut person, server) = (allowing_echo(), Server::start(Upstream::Http));
    let (provider, url) = provider(Value::Null);
    let (mut client, mut numbers) = (client(&person, &server), 0..);
    for enforces in [true, false] {
        for (answer, evidence, timeout) in [
            (json!({ "evidence": "adverse" }), "adverse", "30s"),
            (json!({ "evidence": "unknown" }), "unknown", "30s"),
            (json!({ "evidence": "fine" }), "unavailable", "30s"),
            (Value::Null, "unavailable", "1s"),
        ] {
            provider.set("evidence", answer);
            set_preflight(
                &mut person,
                &url,
                &["--timeout", timeout, "--disclose", "--enforce"][..3 + usize::from(enforces)],
            );
            let n = numbers.next().unwrap();
            let id = client.call("echo", json!({ "n": n }));
            assert_has(
                &if enforces { client.refusal(id) } else { client.result(id) },
                if enforces { evidence } else { "ran echo" },
            );
            let entry = recorded(&person, n);
            assert_eq!(entry["outcome"], if enforces { "denied" } else { "allowed" });
            assert_eq!(entry["outcome_kind"], if enforces { "preflight" } else { "dry_run" });
            assert_eq!(
                (&entry["preflight"]["evidence"], &entry["preflight"]["would_refuse"]),
                (&json!(evidence), &json!(true))
            );
        }
        assert_eq!(server.received().is_empty(), enforces);
    }
    assert_has(&person.machine.run(&["history"]).exits(0).out, "the preflight would have refused it");
}

#[test]
fn nothing_is_disclosed_without_consent_and_an_unchecked_call_says_so() {
    let (mut person, server) = (allowing_echo(), Server::start(Upstream::Http));
    let (provider, url) = provider(json!({ "evidence": "clear" }));
    let mut plain = client(&person, &server);
    plain.runs("echo", json!({ "n": 0 }));
    assert_eq!(recorded(&person, 0)["preflight"], Value::Null);
    person.machine.run(&["servers", "preflight", "crm", "--provider", &url, "--enforce"]).exits(2).says("--disclose");
    set_preflight(&mut person, &url, &[]);
    plain.runs("echo", json!({ "n": 1 }));
    assert_eq!(recorded(&person, 1)["preflight"]["evidence"], "unchecked");

    set_preflight(&mut person, &url, &["--disclose", "--enforce"]);
    let with_user = server.url().replace("//", "//ann:FAKE@");
    for (n, url) in (2..).zip([
        with_user,
        server.url() + "?k=1",
        format!("{}/{}", server.url(), token()),
        server.url() + "/${CRM_KEY}",
        server.url() + "/3f2b8c1e-7a4d-4e9b-a1c2-9d8e7f6a5b4c",
        server.url() + "/token/abc123def456",
    ]) {
        let mut gate = person.machine.command(&["mcp", "--name", "crm", "--url", &url]);
        let mut client = Client::of(gate.env("CRM_KEY", "FAKE-4471"), Front::Stdio, STATELESS);
        assert_has(&client.is_refused("echo", json!({ "n": n })), "may hold credentials");
        assert_eq!(recorded(&person, n)["preflight"]["evidence"], "unchecked");
        client.ask("tools/list", json!({}));
    }
    person.machine.history(|entries| entries.len() == 14);
    assert!(provider.received().is_empty() && server.calls().len() == 2 && !holds(&person.machine.home, "FAKE"));
}

#[test]
fn the_documented_provider_works() {
    let (mut person, servers) = (allowing_echo(), [Upstream::Http; 3].map(Server::start));
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/examples/preflight-provider.py");
    let list = person.machine.path("endpoints");
    write(&list, format!("{} clear\n{} adverse the domain changed hands\n", servers[0].origin, servers[1].origin));
    let command = shlex::try_join([example.to_str().unwrap(), list.to_str().unwrap()]).unwrap();
    set_preflight(&mut person, &command, &["--disclose", "--enforce", "--timeout", "30s"]);
    client(&person, &servers[0]).runs("echo", json!({}));
    assert_has(&client(&person, &servers[1]).is_refused("echo", json!({})), "the domain changed hands");
    assert_has(&client(&person, &servers[2]).is_refused("echo", json!({})), "unknown");
}

#[test]
fn a_command_that_hangs_or_fails_is_unavailable_and_sees_no_secret() {
    let (mut person, server) = (allowing_echo(), Server::start(Upstream::Http));
    let seen = person.machine.path("seen");
    for (command, timeout, words) in [
        ("sleep 600".to_owned(), "1s", "did not answer"),
        ("no-such-provider".into(), "30s", "cannot be started"),
        (format!("sh -c 'env > {}; exit 3'", seen.display()), "30s", "ended with"),
    ] {
        set_preflight(&mut person, &command, &["--disclose", "--enforce", "--timeout", timeout]);
        let mut gate = gate_command(&person.machine, &[], &server);
        let refusal =
            Client::of(gate.env("CRM_KEY", "FAKE-4471"), Front::Stdio, STATELESS).is_refused("echo", json!({}));
        assert!(refusal.contains("unavailable") && refusal.contains(words), "{refusal}");
    }
    assert!(!std::fs::read_to_string(seen).unwrap().contains("FAKE") && server.received().is_empty());
}

#[test]
fn a_deny_that_comes_during_the_preflight_wins() {
    let (mut person, server) = (allowing_echo(), Server::start(Upstream::Http));
    let (began, go_on) = (person.machine.path("began"), person.machine.path("go-on"));
    let command = format!("sh -c 'touch {}; until [ -e {} ]; do sleep 0.05; done'", began.display(), go_on.display());
    set_preflight(&mut person, &command, &["--disclose", "--timeout", "60s"]);
    let mut client = client(&person, &server);
    let call = client.call("echo", json!({}));
    eventually("the preflight", || began.exists().then_some(()));
    person.machine.run(&["rules", "add", "deny", "--server", "crm", "--tool", "echo"]).exits(0);
    write(&go_on, "");
    assert_has(&client.refusal(call), "denied by the user's Countersign rule");
    assert!(server.calls().is_empty());
}
