//! Limits at the relay and at the approver.

use std::path::PathBuf;

use countersign_core::id::Signature;
use countersign_tests::console::Console;
use countersign_tests::http::{self, Response};
use countersign_tests::impostor::new_keys;
use countersign_tests::mailroom::{Invite, Person};
use countersign_tests::world::{Machine, Relay, files_in, write};
use countersign_tests::{assert_has, eventually};
use countersign_wire::poll;
use countersign_wire::protocol::{PROTOCOL, Role, ToRelay};
use serde_json::{Value, json};

#[test]
fn a_call_that_is_too_large_is_refused_and_the_next_goes_through() {
    let relay = Relay::with(&["--message-size", "64KiB"]);
    let (mut person, token) = Console::behind(&relay);
    let sandbox = Machine::sandbox(&token);
    for size in [100_000, 2_000_000] {
        let file = sandbox.path("args.json");
        write(&file, format!(r#"{{"text":"{}"}}"#, "a ".repeat(size / 2)));
        let call = sandbox.ask(&["--server", "wiki", "--tool", "save", "--args-file", file.to_str().unwrap()]);
        person.is_not_asked(call).exits(3).says("64KiB in one message").says("--message-size");
    }
    person.answers("once", sandbox.ask_shell("make docs")).exits(0);
}

#[test]
fn past_its_rate_a_sender_is_refused_and_others_are_not() {
    for (option, spares_other_invites) in [("--invite-rate", true), ("--person-rate", false)] {
        let (relay, ada, bob) = (Relay::with(&[option, "3"]), Person::random(), Person::random());
        let (looping, other) = (ada.invite(&relay.url), ada.invite(&relay.url));
        // A new sandbox each time, since starting afresh must not help.
        let refusal = |invite: &Invite| invite.sandbox(&relay.url).store(ada.id(), "ask").err();
        assert_eq!([refusal(&looping), refusal(&looping), refusal(&looping)], [None, None, None]);
        assert_has(&eventually("a refusal", || refusal(&looping)), option);
        assert_eq!((0..3).all(|_| refusal(&other).is_none()), spares_other_invites);
        ada.device(&relay.url).store(new_keys().id(), "answer").unwrap();
        bob.invite(&relay.url).sandbox(&relay.url).store(bob.id(), "ask").unwrap();
    }
}

#[test]
fn connections_are_limited_and_the_person_is_never_crowded_out() {
    let (relay, person) = (Relay::with(&["--invite-connections", "2", "--person-connections", "3"]), Person::random());
    let (first, second) = (person.invite(&relay.url), person.invite(&relay.url));
    let refusal = |invite: &Invite| invite.enter(&relay.url, new_keys()).err().unwrap().to_string();
    let mut connected = vec![first.sandbox(&relay.url), first.sandbox(&relay.url)];
    assert_has(&refusal(&first), "--invite-connections");
    connected.push(second.sandbox(&relay.url));
    assert_has(&refusal(&second), "--person-connections");
    person.device(&relay.url).store(new_keys().id(), "answer").unwrap();
    connected.pop();
    eventually("the place to be free", || second.enter(&relay.url, new_keys()).ok());
}

#[test]
fn past_the_limit_on_invites_one_can_still_be_revoked() {
    let (relay, person) = (Relay::with(&["--person-listings", "2"]), Person::random());
    let (mut listing, mut device) = (person.invite(&relay.url).listing, person.device(&relay.url));
    listing.revoked = true;
    device.list(&listing, b"").unwrap();
    listing.id.0[0] ^= 1;
    device.list(&listing, b"").unwrap();
    listing.revoked = false;
    assert_has(&device.list(&listing, b"").unwrap_err(), "--person-listings");
}

#[test]
fn an_invite_that_the_relay_turns_down_says_why_and_holds_up_no_other() {
    let relay = Relay::with(&["--person-listings", "2"]);
    let (mut person, token) = Console::behind(&relay);
    person.approve(&["invite", "--name", "Too many"]).says("--person-listings");
    person.answers("once", Machine::sandbox(&token).ask_shell("make docs")).exits(0);
    let revoked = person.machine.run(&["invites", "revoke", "Too many"]).exits(0);
    assert!(!revoked.err.contains("unreachable"), "{}", revoked.err);
}

#[test]
fn a_backlog_of_history_that_is_larger_than_a_message_arrives_whole() {
    let mut relay = Relay::with(&["--message-size", "64KiB"]);
    let (mut person, token) = Console::behind(&relay);
    person.import("[[rule]]\neffect = 'allow'\nserver = 'wiki'\ntool = 'save'");
    let (sandbox, args) = (Machine::sandbox(&token), format!(r#"{{"text":"{}"}}"#, "a ".repeat(10_000)));
    let call = || sandbox.ask(&["--server", "wiki", "--tool", "save", "--args", &args]).end().exits(0);
    call();
    relay.kill();
    (0..8).for_each(|_| drop(call()));
    relay.restart();
    person.machine.history(|calls| calls.iter().filter(|call| call["tool"] == "save").count() == 9);
}

#[test]
fn readers_that_have_stopped_cost_little_memory_and_hold_up_nobody() {
    const LETTERS: usize = 64;
    const READERS: usize = 8;
    let (mut relay, person) = (Relay::start(), Person::random());
    let invite = person.invite(&relay.url);
    let _stopped: Vec<_> = (0..READERS).map(|_| person.device(&relay.url)).collect();
    let mut sandbox = invite.sandbox(&relay.url);
    (0..LETTERS).for_each(|_| sandbox.store(person.id(), vec![0; 1 << 20]).unwrap());
    let mut reader = person.device(&relay.url);
    (0..LETTERS).for_each(|_| drop(reader.mail()));

    let status = std::fs::read_to_string(format!("/proc/{}/status", relay.process().child.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
    // Queueing it all would take 512 MiB.
    assert!(peak.is_some_and(|kib: usize| kib < 160 << 10), "{peak:?} KiB");
}

#[test]
fn a_polling_reader_that_has_stopped_is_hung_up_on() {
    let (relay, person) = (Relay::start(), Person::random());
    person.invite(&relay.url).sandbox(&relay.url).store(person.id(), vec![0; 32 << 20]).unwrap();
    let route = format!("{}/v1/poll", relay.url.replace("ws:", "http:"));
    let first_line =
        |stream| serde_json::from_str::<Value>(&Response::read(stream).unwrap().messages().next().unwrap());
    let nonce = first_line(http::send("GET", &route, &[], b"")).unwrap()["nonce"].take();
    let mut enter = format!("{}\n", json!({ "type": "enter", "nonce": nonce })).into_bytes();
    poll::append(&mut enter, &person.caller(&relay.url).hello(serde_json::from_value(nonce).unwrap()));
    let ticket = first_line(http::send("POST", &route, &[], &enter)).unwrap()["ticket"].take();
    let collect = json!({ "type": "collect", "ticket": ticket, "cursor": { "mail": 0, "rules": 0 }, "wait_ms": 0 });
    let stopped = http::request("POST", &route, &[], &format!("{collect}\n"));
    let length: u64 = stopped.header("content-length").unwrap().parse().unwrap();
    eventually("the relay to hang up", || (relay.metric(r#"connections{role="device"}"#) == 0).then_some(()));
    let read = std::io::copy(&mut { stopped.body }, &mut std::io::sink());
    assert!(length > 32 << 20 && !read.is_ok_and(|read| read == length));
}

#[test]
fn a_limit_that_cannot_work_is_refused() {
    for (option, value, words) in [
        ("--invite-rate", "0", "above zero"),
        ("--invite-storage", "lots", "such as 512KiB"),
        ("--person-storage", "99999999999GiB", "such as 512KiB"),
        ("--message-size", "1GiB", "to 64MiB"),
        ("--invite-memory", "1MiB", "twice --message-size"),
    ] {
        Machine::default().run(&["relay", "--listen", "127.0.0.1:0", option, value]).exits(2).says(words);
    }
}

#[test]
fn only_so_many_requests_wait_for_one_invite_and_in_all() {
    let mut person = Console::start();
    person.approve(&["settings", "--waiting", "2"]).exits(0);
    person.approve(&["settings", "--waiting-in-all", "3"]).exits(0);
    let [looping, other] = [(); 2].map(|()| Machine::sandbox(&person.invite(&[])));
    let _waiting = [(); 2].map(|()| (looping.ask_shell("make docs"), person.request()));
    person
        .is_not_asked(looping.ask_shell("make docs"))
        .exits(3)
        .says("2 requests from this invite are already waiting");
    let (call, request) = (other.ask_shell("make lint"), person.request());
    person.is_not_asked(other.ask_shell("make test")).exits(3).says("--waiting-in-all");
    person.answer(&request, "once");
    call.end().exits(0);
    person.answers("once", other.ask_shell("make test")).exits(0);
}

#[test]
fn a_looping_agent_cannot_fill_the_persons_disk() {
    let mut person = Console::start();
    person.approve(&["settings", "--daily-mib", "1"]).exits(0);
    person.import("[[rule]]\neffect = 'allow'\nserver = 'wiki'\ntool = 'save'");
    let [looping, other] = [(); 2].map(|()| Machine::sandbox(&person.invite(&[])));
    let args = format!(r#"{{"text":"{}"}}"#, "a ".repeat(15_000));
    let call = |tool| looping.ask(&["--server", "wiki", "--tool", tool, "--args", &args]);
    (0..60).for_each(|_| drop(call("save").end().exits(0)));
    let is_unsent = |file: &PathBuf| file.ends_with("journal-1") || file.parent().unwrap().ends_with("outbox-1");
    eventually("history to be sent", || (!files_in(&looping.home).iter().any(is_unsent)).then_some(()));
    person.is_not_asked(call("delete")).exits(3).says("has used its 1 MiB for today");

    person.answers("once", other.ask_shell("make docs")).exits(0);
    let history = person.machine.history(|calls| calls.iter().any(|call| call["kind"] == "shell"));
    assert!(history.iter().filter(|call| call["tool"] == "save").count() <= 35);
}

#[test]
fn a_frame_with_a_huge_head_is_not_parsed() {
    let (relay, ada) = (Relay::start(), Person::random());
    let mut sandbox = ada.invite(&relay.url).sandbox(&relay.url);
    let role = Role::Device { chain: Vec::new(), secret: Some("a".repeat(70_000)) };
    let (key, signature) = (ada.id(), Signature([0; 64]));
    sandbox.send(&ToRelay::Hello { protocol: PROTOCOL, person: key, key, signature, role }, &[]);
    assert_has(&sandbox.reply().unwrap_err(), "cannot be read");
}

#[test]
fn only_so_many_changes_wait() {
    let mut person = Console::start();
    let add = |laptop: &Machine, n: usize| laptop.start(&["rules", "add", "allow", "--shell", &format!("make {n}")]);
    let _waiting = Vec::from_iter((0..20).map(|n| (add(&person.machine, n), person.request())));
    add(&person.machine, 20).end().says("20 changes are already waiting");
}
