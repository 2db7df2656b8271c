//! Reaching a relay across networks, through real proxies.

use std::io::copy;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use countersign_core::token::Token;
use countersign_tests::console::Console;
use countersign_tests::isolation::isolated;
use countersign_tests::network::{DEPLOY, Host, Internet, SERVERS};
use countersign_tests::postgres::Postgres;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay, holds, write};
use countersign_tests::{assert_has, eventually};
use rustix::process::Signal;
use serde_json::json;

pub const UPGRADES: &str = "proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;";
pub const NO_UPGRADES: &str = "if ($http_upgrade) { return 403; }";

/// A person on a laptop who has connected to `address`, and their token.
pub fn person_at(internet: &mut Internet, address: &str) -> (Host, Console, String) {
    let laptop = internet.attach(Machine::default());
    let mut person = laptop.console();
    person.approve(&["connect", address]).exits(0);
    let token = person.invite(&["--name", "Cloud"]);
    (laptop, person, token)
}

fn ask(sandbox: &Host, command: &str) -> Running {
    sandbox.start(&["ask", "--shell", command])
}

/// Answers, rules, history and revocation all cross. This ends the invite.
fn keeps_every_promise(person: &mut Console, sandbox: &Host) {
    person.answers("deny", ask(sandbox, "make deploy")).exits(1);
    person.answers("always", ask(sandbox, "make docs")).exits(0);
    person.is_not_asked(ask(sandbox, "make docs")).exits(0);
    person.machine.history(|calls| calls.len() == 3);

    let cancelled = ask(sandbox, "make other");
    let request = person.request();
    drop(cancelled);
    person.expect_closed(&request);

    let waiting = ask(sandbox, "make release");
    person.request();
    person.machine.run(&["invites", "revoke", "Cloud"]).exits(0);
    assert_ne!(waiting.end().says("revoked").code, Some(0));
    assert_ne!(ask(sandbox, "make docs").end().says("revoked").code, Some(0));
}

fn ask_with_megabytes(sandbox: &Host, megabytes: usize) -> Running {
    let file = sandbox.machine.path("args.json");
    write(&file, json!({ "text": "word ".repeat(megabytes * 200_000) }).to_string());
    sandbox.start(&["ask", "--server", "wiki", "--tool", "save", "--args-file", file.to_str().unwrap()])
}

#[test]
fn a_sandbox_asks_through_a_proxy_with_a_password_and_a_relay_under_a_prefix() {
    isolated(|| {
        let (mut internet, relay) = (Internet::default(), Relay::start());
        let (address, proxy) = (internet.nginx(443, &[&relay.url], UPGRADES), internet.squid(3128, false));
        let (_laptop, mut person, token) = person_at(&mut internet, &address);
        let sandbox = internet.attach(Machine::sandbox(&token)).with("HTTPS_PROXY", proxy);
        sandbox.run(&["doctor"]).says("by WebSocket").says("proxy.test:3128");
        keeps_every_promise(&mut person, &sandbox);
        eventually("the proxy's log", || {
            internet.log("squid-3128.log").contains("CONNECT relay.test:443").then_some(())
        });
        assert!(!internet.log("nginx-443.log").contains("10.77.2.2"), "the sandbox went round its proxy");
        assert!(!holds(&sandbox.machine.home, "hunter2"));
    });
}

#[test]
fn an_approver_that_is_started_with_no_proxy_uses_the_one_that_connect_was_given() {
    isolated(|| {
        let (mut internet, relay) = (Internet::default(), Relay::start());
        let (address, proxy) = (internet.nginx(443, &[&relay.url], UPGRADES), internet.squid(3128, true));
        let laptop = internet.attach(Machine::default());
        let mut person = laptop.console();
        let mut connect = laptop.machine.program(countersign_tests::binary("countersign"));
        connect
            .args(["connect", &address])
            .env("HTTPS_PROXY", proxy)
            .env("SSL_CERT_FILE", internet.path("company.pem"));
        person.answers("once", Running::start(&mut connect)).exits(0);
        let sandbox = internet.attach(Machine::sandbox(&person.invite(&[])));

        person.quit();
        laptop.console().answers("once", ask(&sandbox, "make deploy")).exits(0);
        assert!(!internet.log("nginx-443.log").contains("10.77.1.2"), "the laptop went round its proxy");
        assert!(!holds(&laptop.machine.home, "hunter2"));
    });
}

#[test]
fn where_upgrades_are_refused_both_ends_poll_with_the_same_promises() {
    isolated(|| {
        let (mut internet, mut relay) = (Internet::default(), Relay::start());
        let address = internet.nginx(443, &[&relay.url], &format!("{NO_UPGRADES} client_max_body_size 3m;"));
        let (laptop, person, token) = person_at(&mut internet, &address);
        let sandbox = internet.attach(Machine::sandbox(&token));
        sandbox.run(&["doctor"]).says("by long polling");

        // Neither a restart of the relay nor one of the approver loses a waiting request.
        let waiting = ask(&sandbox, "make test");
        relay.restart();
        person.kill();
        let mut person = laptop.console();
        person.answers("once", waiting).exits(0);

        person.answers("once", ask_with_megabytes(&sandbox, 2)).exits(0);
        assert_ne!(ask_with_megabytes(&sandbox, 4).end().says("client_max_body_size").code, Some(0));
        person.answers("once", ask(&sandbox, "make again")).exits(0);
    });
}

#[test]
fn polling_needs_no_stickiness_and_outlives_a_node() {
    isolated(|| {
        let (mut internet, database, server) = (Internet::default(), Postgres::start(), Machine::default());
        let addresses = ["127.0.0.1:7001", "127.0.0.1:7002"];
        let [first, _second] = addresses.map(|address| {
            let node = server.start(&["relay", "--listen", address, "--database", &database.url()]);
            eventually("a node", || node.line_from(0));
            node
        });
        let address = internet.nginx(443, &addresses, NO_UPGRADES);
        let (_laptop, mut person, token) = person_at(&mut internet, &address);
        let sandbox = internet.attach(Machine::sandbox(&token));
        keeps_every_promise(&mut person, &sandbox);
        let log = internet.log("nginx-443.log");
        for node in addresses {
            assert_has(&log, &format!("10.77.2.2 POST /team/countersign/v1/poll 200 {node}"));
        }

        let sandbox = internet.attach(Machine::sandbox(&person.invite(&[])));
        let waiting = ask(&sandbox, "make other");
        let request = person.request();
        drop(first);
        person.answer(&request, "once");
        waiting.end().exits(0);
    });
}

#[test]
fn a_proxy_that_re_signs_tls_works_once_its_authority_is_named() {
    isolated(|| {
        let (mut internet, relay) = (Internet::default(), Relay::start());
        let (address, proxy) = (internet.nginx(443, &[&relay.url], UPGRADES), internet.squid(3128, true));
        let (_laptop, mut person, token) = person_at(&mut internet, &address);
        let wary = internet.attach(Machine::sandbox(&token)).with("https_proxy", &proxy);
        wary.run(&["doctor"]).exits(1).says("Fix this first. TLS").says("SSL_CERT_FILE");
        person.is_not_asked(wary.start(&["ask", "--shell", "make", "--timeout", "2s"])).exits(3);

        let sandbox = internet.attach(Machine::sandbox(&token)).with("https_proxy", &proxy);
        let sandbox = sandbox.with("SSL_CERT_FILE", internet.path("company.pem"));
        keeps_every_promise(&mut person, &sandbox);
        // Squid saw inside the TLS, and passed no WebSocket.
        assert_has(&internet.log("squid-3128.log"), "POST https://relay.test/team/countersign/v1/poll");
    });
}

#[test]
fn a_request_outlasts_a_proxy_that_cuts_idle_connections() {
    isolated(|| {
        let (mut internet, relay) = (Internet::default(), Relay::start());
        let address = internet.nginx(443, &[&relay.url], &format!("{UPGRADES} proxy_read_timeout 2s;"));
        let (_laptop, mut person, token) = person_at(&mut internet, &address);
        let sandbox = internet.attach(Machine::sandbox(&token));
        let waiting = ask(&sandbox, "make test");
        let request = person.request();
        eventually("the sandbox's WebSockets to be cut, and then a poll", || {
            let log = internet.log("nginx-443.log");
            let mut lines = log.lines().filter(|line| line.starts_with("10.77.2.2 "));
            lines.any(|line| line.contains("/v1/poll 504")).then_some(())
        });
        person.answer(&request, "once");
        waiting.end().exits(0);
        assert_eq!(person.try_next("request"), None, "it was asked twice");
    });
}

/// The heartbeat alone would take 45 seconds to find a dead connection.
fn ask_briefly(sandbox: &Host) -> Running {
    sandbox.start(&["ask", "--shell", "make docs", "--timeout", "25s"])
}

#[test]
fn a_waiting_request_appears_after_a_change_of_network() {
    isolated(|| {
        let (mut internet, relay) = (Internet::default(), Relay::start());
        for (port, directives) in [(443, UPGRADES), (8443, NO_UPGRADES)] {
            let address = internet.nginx(port, &[&relay.url], directives);
            let (laptop, mut person, token) = person_at(&mut internet, &address);
            let sandbox = internet.attach(Machine::sandbox(&token));
            laptop.unplug();
            let waiting = ask_briefly(&sandbox);
            internet.plug_in(&laptop);
            let back = Instant::now();
            person.answers("once", waiting).exits(0);
            println!("answered {:?} after the change", back.elapsed());
        }
    });
}

/// A router that can forget its connections, as one does while a laptop sleeps.
fn forgetful_router(port: u16, to: String) -> impl Fn() {
    let (listener, inner_ends) = (TcpListener::bind((SERVERS, port)).unwrap(), Arc::new(Mutex::new(Vec::new())));
    let known = inner_ends.clone();
    thread::spawn(move || {
        let mut never_closed = Vec::new();
        for outer in listener.incoming().flatten() {
            let inner = TcpStream::connect(&to).unwrap();
            for (from, to) in [(&outer, &inner), (&inner, &outer)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || copy(&mut from, &mut to));
            }
            inner_ends.lock().unwrap().push(inner);
            never_closed.push(outer);
        }
    });
    move || known.lock().unwrap().drain(..).for_each(|inner| drop(inner.shutdown(std::net::Shutdown::Both)))
}

#[test]
fn a_waiting_request_appears_after_sleep() {
    isolated(|| {
        let (mut internet, relay) = (Internet::default(), Relay::start());
        let forget = forgetful_router(80, relay.url.replace("ws://", ""));
        let (_laptop, mut person, token) = person_at(&mut internet, "http://relay.test");
        let sandbox = internet.attach(Machine::sandbox(&token));
        person.process.signal(Signal::STOP);
        forget();
        let waiting = ask_briefly(&sandbox);
        // This is the sleep itself, not a wait for anything.
        thread::sleep(Duration::from_secs(4));
        person.process.signal(Signal::CONT);
        let woken = Instant::now();
        person.answers("once", waiting).exits(0);
        println!("answered {:?} after waking", woken.elapsed());
    });
}

#[test]
fn a_tunnel_to_the_apps_own_relay_serves_its_invites_and_nobody_else() {
    isolated(|| {
        let (mut internet, mut person, other) = (Internet::default(), Console::start(), Relay::start());
        let address = internet.nginx(443, &["127.0.0.1:7465"], NO_UPGRADES);
        let astray = internet.nginx(8443, &[&other.url], UPGRADES);
        person.approve(&["connect", &astray, "--tunnel", "7466"]).exits(1).says("leads to another relay");
        let taken = TcpListener::bind("127.0.0.1:7467").unwrap();
        person.approve(&["connect", &address, "--tunnel", "7467"]).exits(1).says("cannot listen on port 7467");
        drop(taken);
        person.approve(&["connect", &address, "--tunnel", "7465"]).exits(0);

        let set_up = person.approve(&["invite", "--for", "claude-web"]).exits(0).says("allow:\n\n   relay.test");
        assert!(!set_up.err.contains("only"), "{}", set_up.err);
        let token = person.invite(&["--name", "Cloud"]);
        assert_eq!(Token::decode(&token).unwrap().relay, "wss://relay.test/team/countersign");
        Console::start().approve(&["connect", &address]).exits(1).says("serves only them");

        // The tunnel's port stays, though the relay behind it has to move.
        let machine = person.kill();
        let local = Token::decode(&std::fs::read_to_string(machine.home.join("local-token")).unwrap()).unwrap();
        let _squatter = TcpListener::bind(local.relay.trim_start_matches("ws://")).unwrap();
        let mut person = Console::start_on(&machine);
        machine.run(&["doctor"]).says("wss://relay.test/team/countersign answers");
        person.approve(&["connect", "local"]).exits(0);
        person.approve(&["invite"]).exits(0).says("only on this machine");
        keeps_every_promise(&mut person, &internet.attach(Machine::sandbox(&token)));
    });
}

#[test]
fn the_units_command_serves_behind_the_shipped_nginx_location() {
    isolated(|| {
        let (mut internet, server, mut person) = (Internet::default(), Machine::default(), Console::start());
        let secret = ("COUNTERSIGN_RELAY_SECRET", "open-sesame");
        let unit = std::fs::read_to_string(format!("{DEPLOY}/countersign-relay.service")).unwrap();
        let words = unit.lines().find_map(|line| line.strip_prefix("ExecStart=/usr/local/bin/countersign ")).unwrap();
        let words = words.replace("%S", server.home.to_str().unwrap());
        let relay = Running::start(server.command(&Vec::from_iter(words.split(' '))).envs([secret]));
        eventually("the relay", || relay.line_from(0));
        internet.nginx(443, &["127.0.0.1:9"], "");

        let connect = ["connect", "https://relay.test/countersign"];
        person.approve(&connect).exits(1).says("registration secret");
        let with_secret = Running::start(person.machine.command(&connect).envs([secret]));
        person.answers("once", with_secret).exits(0);
        let sandbox = internet.attach(Machine::sandbox(&person.invite(&[])));
        sandbox.run(&["doctor"]).says("by WebSocket");
        person.answers("once", ask(&sandbox, "make docs")).exits(0);
    });
}
