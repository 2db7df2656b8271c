//! A decision fits one call once, an invite can only ask, and the relay can neither read nor forge.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use countersign_core::call::Action;
use countersign_core::change::Change;
use countersign_core::id::{CallId, RuleId};
use countersign_core::keys::{Keys, PublicKeys};
use countersign_core::message::{Decision, Event, Outcome, Record, Request, ToApprover};
use countersign_core::rule::{Effect, ExactLine, Rule, Subject};
use countersign_core::rule_set::{self, RuleSet};
use countersign_core::signed::{open_letter, seal_letter};
use countersign_core::time::Timestamp;
use countersign_core::to_raw_json;
use countersign_core::token::Token;
use countersign_tests::console::Console;
use countersign_tests::impostor::{Impostor, Wire, new_keys, now};
use countersign_tests::world::{Machine, Relay, files_in, holds};
use countersign_tests::{assert_has, eventually};
use countersign_wire::protocol::{FromRelay, ToRelay};

fn set_up() -> (Relay, Impostor, Machine) {
    let relay = Relay::start();
    let approver = Impostor::start(&relay.url);
    let sandbox = Machine::sandbox(&approver.token);
    (relay, approver, sandbox)
}

fn add_rule(id: u8, effect: Effect, line: &str) -> Change {
    Change::AddRule(Box::new(Rule::new(RuleId([id; 8]), effect, Subject::Line(ExactLine::plain(line)))))
}

#[test]
fn a_decision_that_differs_in_any_way_runs_nothing() {
    let (_relay, mut approver, sandbox) = set_up();
    type Alter = fn(&mut Request, &mut PublicKeys);
    let cases: [(Alter, i32, &str); 10] = [
        (|_, _| {}, 0, "allowed"),
        (|shown, _| shown.call.args = Default::default(), 3, "another request"),
        (|shown, _| shown.call.action = Action::Tool { name: "other".into() }, 3, "another request"),
        (|shown, _| shown.parts.clear(), 3, "another request"),
        (|shown, _| shown.origin.session = None, 3, "another request"),
        (|shown, _| shown.origin.directory = "/elsewhere".into(), 3, "another request"),
        (|shown, _| shown.origin.project.id.0 = "example.com/other".into(), 3, "another request"),
        (|_, sandbox| sandbox.id = new_keys().id(), 3, "another request"),
        (|shown, _| shown.expires = Timestamp(1), 3, "expired"),
        (|shown, _| shown.expires = Timestamp(i64::MAX), 3, "another request"),
    ];
    for (alter, code, cause) in cases {
        let call = sandbox.ask(&["--server", "bank", "--tool", "pay", "--args", r#"{"sum":5}"#, "--session", "s"]);
        let (request, from) = approver.request();
        let (mut shown, mut bound_to) = (Request::clone(&request), from);
        alter(&mut shown, &mut bound_to);
        approver.send(&approver.yes(&shown, bound_to), &approver.wire.keys, from);
        call.end().exits(code).says(cause);
    }
}

#[test]
fn a_decision_signed_by_a_stranger_or_by_the_invite_runs_nothing() {
    let (_relay, mut approver, sandbox) = set_up();
    for forger in [new_keys(), Arc::new(Keys::new(&Token::decode(&approver.token).unwrap().seed))] {
        let call = sandbox.ask_shell("make deploy");
        let (request, from) = approver.request();
        approver.send(&approver.yes(&request, from), &forger, from);
        call.end().exits(3).says("forged");
    }
}

#[test]
fn a_replayed_decision_runs_nothing() {
    let (_relay, mut approver, sandbox) = set_up();
    let call = sandbox.ask_shell("make deploy");
    let (request, from) = approver.request();
    let yes = approver.yes(&request, from);
    approver.send(&yes, &approver.wire.keys, from);
    call.end().exits(0);

    let again = sandbox.ask(&["--shell", "make deploy", "--timeout", "5s"]);
    approver.request();
    approver.send(&yes, &approver.wire.keys, from);
    again.end().exits(3).says("replay");
}

#[test]
fn a_deny_that_came_during_the_wait_beats_the_answer() {
    let (_relay, mut approver, sandbox) = set_up();
    let call = sandbox.ask_shell("make deploy");
    let (request, from) = approver.request();
    let yes = approver.yes(&request, from);
    let rules = approver.change(vec![add_rule(1, Effect::Deny, "make deploy")]);
    approver.publish(&rules);
    approver.send(&yes, &approver.wire.keys, from);
    call.end().exits(1).says("rule");
}

#[test]
fn a_gate_takes_no_older_or_foreign_rule_set() {
    let (_relay, mut approver, sandbox) = set_up();
    let allowing = approver.change(vec![add_rule(1, Effect::Allow, "make deploy")]);
    let mut tempting = approver.policy();
    let revoked = approver.change(vec![Change::RevokeRule(RuleId([1; 8])), add_rule(2, Effect::Allow, "make docs")]);
    approver.publish(&revoked);
    sandbox.ask_shell("make docs").end().exits(0);

    tempting.version.lengths.values_mut().for_each(|length| *length += 9);
    let foreign = rule_set::issue(&new_keys(), approver.wire.keys.id(), &tempting, &approver.invite, now());
    for rules in [allowing.clone(), foreign] {
        approver.publish(&rules);
        sandbox.kill_link();
        sandbox.ask(&["--shell", "make deploy", "--timeout", "1s"]).end().exits(3);
    }

    approver.publish(&allowing);
    let later_token = Token { rules_floor: 3, ..Token::decode(&approver.token).unwrap() }.encode();
    let fresh = Machine::sandbox(&later_token);
    fresh.ask(&["--shell", "make deploy", "--timeout", "3s"]).end().exits(3).says("older than the token");
}

#[test]
fn an_edited_copy_of_the_rules_allows_nothing() {
    let mut person = Console::start();
    person.answers("always", person.machine.ask_tool("wiki", "search")).exits(0);
    let laptop = person.kill();
    laptop.ask_tool("wiki", "search").end().exits(0);
    let copy = files_in(&laptop.home).into_iter().find(|path| path.ends_with("rules")).unwrap();
    let mut bytes = std::fs::read(&copy).unwrap();
    let at = bytes.windows(6).position(|window| window == b"search").unwrap();
    bytes[at..at + 6].copy_from_slice(b"delete");
    std::fs::write(&copy, bytes).unwrap();
    laptop.ask_tool("wiki", "delete").end().exits(3);
}

#[test]
fn nothing_readable_crosses_the_relay() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let sandbox = Machine::sandbox(&token);
    person.answers("always", sandbox.ask_tool("canary-server", "canary-tool")).exits(0);
    let laptop = person.kill();
    sandbox.ask(&["--shell", "make canary", "--timeout", "2s"]).end().exits(3).says("no answer");
    assert!(holds(&laptop.home, "canary"));
    for secret in ["canary", "acme", "Cloud"] {
        assert!(!holds(&relay.machine.home, secret), "{secret}");
    }
}

#[test]
fn whatever_listens_at_a_dead_approvers_address_learns_and_allows_nothing() {
    let mut person = Console::start();
    person.answers("once", person.machine.ask_shell("make warm")).exits(0);
    let laptop = person.kill();
    let token = Token::decode(&std::fs::read_to_string(laptop.home.join("local-token")).unwrap()).unwrap();
    let mock = TcpListener::bind(token.relay.trim_start_matches("ws://")).unwrap();
    std::fs::remove_file(laptop.home.join("approver.sock")).unwrap();
    let _looks_alive = std::os::unix::net::UnixListener::bind(laptop.home.join("approver.sock")).unwrap();

    let call =
        laptop.ask(&["--server", "books", "--tool", "send_invoice", "--args", r#"{"id":12}"#, "--timeout", "3s"]);
    let (mut stream, mut heard) = (mock.accept().unwrap().0, Vec::new());
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n{\"answer\":\"once\"}").unwrap();
    let _ = stream.read_to_end(&mut heard);
    call.end().exits(3).says("unreachable");
    assert!(!String::from_utf8_lossy(&heard).contains("invoice"));
}

enum Word {
    Asks(Request),
    Reports(Record),
}

/// A sandbox that speaks for itself, a way for it to do so, and a request that it can alter.
fn rogue_sandbox(person: &mut Console) -> (Wire, impl Fn(&Wire, Word) + use<>, Request) {
    let token = Token::decode(&person.invite(&[])).unwrap();
    let (mut wire, pass) = Wire::sandbox(&token);
    let rules = Keys::new(&token.seed)
        .unseal(&wire.wait_for(|frame| matches!(frame, FromRelay::Rules { .. })).unwrap())
        .unwrap();
    let device: PublicKeys = RuleSet::open(&rules[..], token.person, token.invite).unwrap().header.devices[0];
    let say = move |wire: &Wire, word: Word| {
        let pass = pass.clone();
        let letter = match word {
            Word::Asks(request) => ToApprover::Request { pass, sent: request.made, request: to_raw_json(&request) },
            Word::Reports(record) => {
                ToApprover::Events { pass, events: vec![to_raw_json(&Event::Call(Box::new(record)))], after: 0 }
            }
        };
        wire.post(device.id, &seal_letter(&wire.keys, &device, &letter, &mut rand::rng()).unwrap());
    };
    let (_relay, mut model, sandbox) = set_up();
    let _call = sandbox.ask_shell("make docs");
    (wire, say, Request::clone(&model.request().0))
}

#[test]
fn an_invite_cannot_raise_an_admin_request() {
    let mut person = Console::start();
    let (mut wire, say, mut request) = rogue_sandbox(&mut person);
    request.call.action = Action::Admin { change: "Allow everything".into() };
    say(&wire, Word::Asks(request));
    let sealed = wire.mail();
    let Outcome::Failed { cause } = open_letter::<Decision>(&wire.keys, &sealed).unwrap().into_parts().1.outcome else {
        panic!()
    };
    assert_has(&cause, "an invite cannot");
    assert_eq!(person.try_next("request"), None);
}

#[test]
fn a_sandbox_cannot_rewrite_what_the_person_denied() {
    let mut person = Console::start();
    let (mut wire, say, mut request) = rogue_sandbox(&mut person);
    say(&wire, Word::Asks(request.clone()));
    let shown = person.request();
    person.answer(&shown, "deny");
    let sealed = wire.mail();
    let by = open_letter::<Decision>(&wire.keys, &sealed).unwrap().into_parts().1.outcome.authority().unwrap().clone();
    request.call.action = Action::Read { path: "README.md".into() };
    say(&wire, Word::Reports(request.record(Outcome::Allowed(by))));
    // Letters are read in order, so the report has been once this one is shown.
    say(&wire, Word::Asks(Request { id: CallId::random(&mut rand::rng()), ..request }));
    person.request();
    let entry = person.machine.history(|entries| !entries.is_empty()).remove(0);
    assert_eq!([&entry["outcome"], &entry["kind"]], ["denied", "shell"], "{entry}");
}

#[test]
fn a_wrong_clock_in_the_sandbox_does_not_shorten_the_wait() {
    let mut person = Console::start();
    let (wire, say, request) = rogue_sandbox(&mut person);
    let made = Timestamp(now().0 - 86_400_000);
    say(&wire, Word::Asks(Request { made, expires: made + Duration::from_secs(600), ..request }));
    assert_eq!(person.request()["args"]["command"], "make docs");
}

#[test]
fn an_invite_cannot_write_to_other_sandboxes_or_add_a_device() {
    let mut person = Console::start();
    let (mut wire, ..) = rogue_sandbox(&mut person);
    wire.post(new_keys().id(), b"yes");
    wire.wait_for(|frame| matches!(frame, FromRelay::Rejected { .. })).unwrap();
    wire.send(&ToRelay::PutDevice { tag: 1, device: wire.keys.id(), revoked: false }, &[]);
    assert_has(&wire.wait_for(|frame| matches!(frame, FromRelay::Stored { .. })).unwrap_err().to_string(), "may not");
}

#[test]
fn an_expired_invite_neither_asks_nor_allows() {
    let mut person = Console::start();
    person.answers("always", person.machine.ask_tool("wiki", "search")).exits(0);
    let sandbox = Machine::sandbox(&person.invite(&["--expires", "2s"]));
    let refused = eventually("the invite to expire", || {
        Some(person.is_not_asked(sandbox.ask_tool("wiki", "search"))).filter(|ended| ended.code != Some(0))
    });
    refused.exits(3).says("expired");
}
