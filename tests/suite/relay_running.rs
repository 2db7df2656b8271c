//! What an operator gets: TLS, health, metrics, logs and a clean stop.

use countersign_core::token::Token;
use countersign_tests::assert_has;
use countersign_tests::console::Console;
use countersign_tests::mailroom::Person;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay, write};
use rustix::process::Signal;
use serde_json::Value;

/// Makes a self-signed certificate for loopback, and returns its file and its key's.
fn certificate(machine: &Machine, name: &str) -> [String; 2] {
    let [certificate, key] = ["pem", "key"].map(|kind| machine.path(&format!("{name}.{kind}")).display().to_string());
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=relay \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let mut openssl = machine.program("openssl");
    Running::start(openssl.args(request.split(' ')).args(["-out", &certificate, "-keyout", &key])).end().exits(0);
    [certificate, key]
}

#[test]
fn a_relay_speaks_tls_with_its_own_certificate() {
    let laptop = Machine::default();
    let [certificate, key] = certificate(&laptop, "relay");
    let mut relay = Relay::with(&["--tls-cert", &certificate, "--tls-key", &key]);
    assert_has(&relay.process().out(), "listening on wss://");
    let trusting =
        |machine: &Machine, args: &[&str]| Running::start(machine.command(args).env("SSL_CERT_FILE", &certificate));
    let mut person = Console::of(&laptop, trusting(&laptop, &["console", "--json"]));
    person.approve(&["connect", &relay.url.replace("ws:", "wss:")]).exits(0);
    let sandbox = Machine::sandbox(&person.invite(&[]));
    person.answers("once", trusting(&sandbox, &["ask", "--shell", "make docs"])).exits(0);
}

#[test]
fn a_certificate_that_cannot_be_used_is_named() {
    let machine = Machine::default();
    let ([good, key], [_, other_key]) = (certificate(&machine, "relay"), certificate(&machine, "other"));
    let [empty, missing] = ["empty", "missing"].map(|name| machine.path(name).display().to_string());
    write(empty.as_ref(), "");
    for (certificate, key, blamed) in
        [(&missing, &key, &missing), (&empty, &key, &empty), (&good, &empty, &empty), (&good, &other_key, &other_key)]
    {
        let options = ["relay", "--listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key];
        machine.run(&options).exits(2).says(blamed).says("PEM");
    }
}

#[test]
fn metrics_and_logs_count_what_happens_and_hold_nothing_that_was_sent() {
    let (mut relay, person) = (Relay::with(&["--invite-letters", "1"]), Person::random());
    assert_eq!([relay.get("/healthz", &[]).0, relay.get("/readyz", &[]).0], [200, 200]);
    let mut sandbox = person.invite(&relay.url).sandbox(&relay.url);
    sandbox.store(person.id(), "confidential").unwrap();
    sandbox.store(person.id(), "confidential").unwrap_err();
    for (name, count) in [
        (r#"connections{role="sandbox"}"#, 1),
        ("letters_stored_total", 1),
        ("stored_bytes_total", 12),
        (r#"refusals_total{reason="invite-letters"}"#, 1),
    ] {
        assert_eq!(relay.metric(name), count, "{name}");
    }
    let metrics = relay.get("/metrics", &[]).1;
    let log = relay.stop(Signal::INT).exits(0).err;
    let events: Vec<_> =
        log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].clone()).collect();
    assert_eq!(events[..3], ["started", "refused", "stopping"]);
    for private in ["confidential", &person.id().to_string(), &sandbox.keys.id().to_string()] {
        assert!(!log.contains(private) && !metrics.contains(private));
    }
}

#[test]
fn metrics_need_the_secret_and_health_does_not() {
    let mut relay = Relay::start_on(Machine::default(), Some("open-sesame"));
    for (offered, status) in [("", 401), ("Bearer guess", 401), ("Bearer open-sesame", 200)] {
        assert_eq!(relay.get("/metrics", &[("authorization", offered)]).0, status);
    }
    assert_eq!(relay.get("/healthz", &[]).0, 200);
    assert!(!relay.stop(Signal::TERM).err.contains("sesame"));
}

#[test]
fn an_approvers_own_relay_shows_nothing_to_a_stranger() {
    let mut person = Console::start();
    let address = Token::decode(&person.invite(&[])).unwrap().relay.replace("ws:", "http:");
    for route in ["/metrics", "/healthz", "/readyz"] {
        assert_eq!(countersign_tests::http::request("GET", &format!("{address}{route}"), &[], "").status, 404);
    }
}

#[test]
fn a_relay_that_is_stopped_confirms_all_that_it_stored_and_says_why_it_hangs_up() {
    let (mut relay, person) = (Relay::start(), Person::random());
    let mut sandbox = person.invite(&relay.url).sandbox(&relay.url);
    (0..2_000).for_each(|_| sandbox.post(person.id(), b"letter"));
    sandbox.reply().unwrap();
    relay.process().signal(Signal::TERM);
    let mut confirmed = 1;
    let why = loop {
        match sandbox.reply() {
            Ok(()) => confirmed += 1,
            Err(why) => break why,
        }
    };
    assert_has(&why, "shutting down");
    drop(sandbox);
    relay.ended().exits(0).says("stopped");

    relay.restart();
    let mut device = person.device(&relay.url);
    device.post(person.id(), b"the end");
    assert_eq!(std::iter::repeat_with(|| device.mail()).take_while(|letter| letter == b"letter").count(), confirmed);
}
