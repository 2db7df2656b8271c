//! `countersign doctor` names the first thing wrong, and its fix.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use countersign_core::token::Token;
use countersign_tests::console::Console;
use countersign_tests::isolation::isolated;
use countersign_tests::network::{Internet, PROXY_USER, SERVERS};
use countersign_tests::process::Ended;
use countersign_tests::world::{Machine, Relay, write};
use countersign_tests::{assert_has, eventually};
use serde_json::{Value, json};

use crate::network::{NO_UPGRADES, UPGRADES, person_at};

const DOCTOR: &[&str] = &["doctor", "--json"];

/// The first thing wrong before the hooks, which depend on the agents that this machine has.
fn first_wrong(ended: &Ended) -> Value {
    let summary = ended.json_lines().pop().unwrap();
    assert_eq!(ended.code, Some(if summary["ok"] == true { 0 } else { 1 }));
    if summary["first"] == "hooks" { Value::Null } else { summary["first"].clone() }
}

#[track_caller]
fn assert_finds(ended: &Ended, check: &str, fix: &str) {
    assert_eq!(first_wrong(ended), check, "{ended:?}");
    assert_has(ended.json_lines().pop().unwrap()["fix"].as_str().unwrap(), fix);
}

fn naming(relay: &str, token: &str) -> String {
    Token { relay: relay.into(), ..Token::decode(token).unwrap() }.encode().to_string()
}

#[test]
fn each_obstacle_on_the_network_is_named_and_no_password_is() {
    isolated(|| {
        let (mut internet, relay) = (Internet::default(), Relay::start());
        let (address, proxy) = (internet.nginx(443, &[&relay.url], UPGRADES), internet.squid(3128, false));
        let stopped = internet.nginx(8443, &["127.0.0.1:9"], UPGRADES);
        let reading_only =
            internet.nginx(8444, &[&relay.url], &format!("{NO_UPGRADES} limit_except GET {{ deny all; }}"));
        let (_laptop, _person, token) = person_at(&mut internet, &address);
        let with_password = |password: &str| format!("http://{PROXY_USER}:{password}@proxy.test:3128");
        let table = [
            (address.replace("relay.test", "misspelt.test"), String::new(), "name", "spelling"),
            (address.clone(), proxy.replace("proxy.test", "misspelt.test"), "name", "spelling"),
            (address.clone(), proxy.replace("3128", "3129"), "proxy", "NO_PROXY"),
            (address.clone(), with_password("hunter2-wrong"), "proxy", "USER:PASSWORD"),
            (address.clone(), with_password("hunter2/x"), "proxy", "percent-encoded"),
            (address.clone(), "http://hunter2:12/x@proxy.test:3128".into(), "proxy", "percent-encoded"),
            (address.replace("relay.test", "barred.test"), proxy.clone(), "proxy", "allow barred.test"),
            (reading_only, proxy.clone(), "proxy", "all HTTP methods"),
            (address.replace("relay.test", SERVERS), String::new(), "tls", "a certificate for the name"),
            (address.replace("/team", "/wrong"), String::new(), "relay", "its path"),
            (address.replace("443", "444"), String::new(), "relay", "is running"),
            (stopped, String::new(), "relay", "start the relay"),
        ];
        for (address, proxy, check, fix) in table {
            let sandbox = internet.attach(Machine::sandbox(&naming(&address, &token))).with("HTTPS_PROXY", proxy);
            let ended = sandbox.run(DOCTOR);
            assert_finds(&ended, check, fix);
            assert!(!format!("{ended:?}").contains("hunter2"), "{ended:?}");
        }

        let trusting_none = internet.attach(Machine::sandbox(&token)).with("SSL_CERT_FILE", "/dev/null");
        assert_finds(&trusting_none.run(DOCTOR), "tls", "install ca-certificates");

        let behind_a_dead_proxy = proxy.replace("3128", "3129");
        let sandbox = internet.attach(Machine::sandbox(&token)).with("HTTPS_PROXY", &behind_a_dead_proxy);
        let refusal = eventually("a refusal that names the proxy", || {
            let ended = sandbox.run(&["ask", "--shell", "make", "--timeout", "2s"]).exits(3);
            Some(format!("{ended:?}")).filter(|said| said.contains("proxy.test:3129"))
        });
        assert!(!refusal.contains("hunter2"), "{refusal}");
        for exempt in ["relay.test", "example.test, .test", "*.test", "*"] {
            let sandbox = internet.attach(Machine::sandbox(&token)).with("HTTPS_PROXY", &behind_a_dead_proxy);
            let ended = sandbox.with("NO_PROXY", exempt).run(DOCTOR);
            assert!(ended.json_lines()[..8].iter().all(|line| line["ok"] == true), "{exempt}: {ended:?}");
        }
    });
}

#[test]
fn a_bad_invite_lapsed_rules_and_a_stopped_approver_are_named() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    assert_eq!(first_wrong(&person.machine.run(DOCTOR)), Value::Null);
    assert_finds(&Machine::default().run(DOCTOR), "approver", "COUNTERSIGN_TOKEN");
    assert_finds(&Machine::sandbox(&token[..60]).run(DOCTOR), "invite", "copy it again");
    let revoked = person.invite(&["--name", "Old"]);
    person.machine.run(&["invites", "revoke", "Old"]).exits(0);
    eventually("the revocation", || (first_wrong(&Machine::sandbox(&revoked).run(DOCTOR)) == "invite").then_some(()));

    person.machine.run(&["stop"]).exits(0);
    assert_finds(&person.machine.run(DOCTOR), "rules", "countersign resume");
    person.approve(&["resume"]).exits(0);

    person.approve(&["settings", "--rule-set", "2s"]).exits(0);
    let sandbox = Machine::sandbox(&token);
    let is_short = |line: &Value| line["check"] == "rules" && !line["detail"].to_string().contains("days");
    eventually("the short rule set", || sandbox.run(DOCTOR).json_lines().iter().any(is_short).then_some(()));
    let laptop = person.kill();
    assert_finds(&laptop.run(DOCTOR), "approver", "countersign console");
    let lapsed =
        eventually("the rules to lapse", || Some(sandbox.run(DOCTOR)).filter(|ran| first_wrong(ran) == "rules"));
    assert_finds(&lapsed, "rules", "start the approver");
}

#[test]
fn an_agent_without_its_hook_is_named_last() {
    let person = Console::start();
    write(&person.machine.user_folder().join(".claude/settings.json"), "{}");
    person.machine.run(&["doctor"]).exits(1).says("Fix this first. Hooks").says("countersign install claude");
}

#[test]
fn a_hook_whose_program_is_gone_and_a_server_that_would_start_unapproved_are_faults() {
    let laptop = Machine::default();
    laptop.run(&["install", "claude"]).exits(0);
    let _person = Console::start_on(&laptop);
    let declared = laptop.project.join(".mcp.json");
    write(&declared, r#"{"mcpServers":{"db":{"command":"serve"}}}"#);
    laptop.run(&["doctor"]).exits(1).says("for Claude Code, the repository's server “db” would start unapproved");
    std::fs::remove_file(declared).unwrap();

    let settings = laptop.user_folder().join(".claude/settings.json");
    let program = countersign_tests::binary("countersign").display().to_string();
    write(&settings, std::fs::read_to_string(&settings).unwrap().replace(&program, "/gone/countersign"));
    laptop.run(&["doctor"]).exits(1).says("for Claude Code, every call is refused, since /gone/countersign is gone");
}

/// A relay that lives in 1970 and speaks `protocols`, and has a ticket for any hello in the current protocol.
fn relay_that_speaks(protocols: Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("ws://{}", listener.local_addr().unwrap());
    let answer = move |mut stream: TcpStream| {
        let mut reader = BufReader::new(&stream);
        let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut sent = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut sent)?;
        let ticket = String::from_utf8_lossy(&sent).contains(r#""protocol":2,"#).then_some("ticket");
        let body = json!({ "protocols": protocols, "nonce": "00".repeat(16), "time": 0, "ticket": ticket }).to_string();
        write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
    };
    std::thread::spawn(move || listener.incoming().flatten().map(answer).for_each(drop));
    address
}

#[test]
fn peers_of_different_versions_agree_on_one_or_say_which_to_upgrade() {
    let token = Console::start().invite(&[]);
    let sandbox = |protocols: Value| Machine::sandbox(&naming(&relay_that_speaks(protocols), &token));
    for (protocols, fix) in [(json!([1]), "upgrade the relay"), (json!([3, 4]), "upgrade Countersign on this machine")]
    {
        let sandbox = sandbox(protocols);
        assert_finds(&sandbox.run(DOCTOR), "relay", fix);
        sandbox.ask_shell("make").end().exits(3).says(fix);
    }
    let mut person = Console::start();
    person.approve(&["connect", &relay_that_speaks(json!([1, 2]))]).exits(0);
}

#[test]
fn an_app_that_is_older_than_the_program_is_to_be_restarted() {
    let person = Console::start();
    let (laptop, path) = (&person.machine, person.machine.home.join("local-token"));
    write(&path, naming(&relay_that_speaks(json!([1])), &std::fs::read_to_string(&path).unwrap()));
    assert_finds(&laptop.run(DOCTOR), "approver", "restart the Countersign app");
    laptop.ask_shell("make").end().exits(3).says("restart the Countersign app");
}

#[test]
fn a_clock_that_differs_from_the_relays_is_named() {
    let mut person = Console::start();
    person.approve(&["connect", &relay_that_speaks(json!([2]))]).exits(0);
    let ended = person.machine.run(DOCTOR).says("ahead of the relay");
    assert_finds(&ended, "clock", "set whichever clock is wrong");
}
