//! What a program cannot read fails closed, and both sides are told which to upgrade.

use countersign_core::change::Change;
use countersign_core::id::{CallId, Digest, RuleId};
use countersign_core::keys::{Keys, PublicKeys, Purpose};
use countersign_core::message::Pass;
use countersign_core::rule::{CommandPattern, Effect, Rule, Subject};
use countersign_core::rule_set::RuleSet;
use countersign_core::signed::{Signed, open_letter};
use countersign_core::token::Token;
use countersign_tests::console::Console;
use countersign_tests::impostor::{Impostor, Wire, now};
use countersign_tests::world::{Machine, Relay, rule_file, write};
use countersign_tests::{assert_has, eventually};
use countersign_wire::protocol::FromRelay;
use serde_json::{Value, json};

#[track_caller]
fn doctor_comes_to_say(machine: &Machine, words: &str) {
    eventually(words, || machine.run(&["doctor"]).out.contains(words).then_some(()));
}

struct NewerGate {
    wire: Wire,
    pass: Pass,
    device: PublicKeys,
}

impl NewerGate {
    fn of(person: &mut Console) -> Self {
        let token = Token::decode(&person.invite(&[])).unwrap();
        let (mut wire, pass) = Wire::sandbox(&token);
        let sealed = wire.wait_for(|frame| matches!(frame, FromRelay::Rules { .. })).unwrap();
        let rules = Keys::new(&token.seed).unseal(&sealed).unwrap();
        Self { wire, pass, device: RuleSet::open(&rules[..], token.person, token.invite).unwrap().header.devices[0] }
    }

    /// A request for `make docs`, as `alter` leaves it.
    fn ask(&self, alter: impl FnOnce(&mut Value)) -> Value {
        let mut request = json!({
            "id": CallId::random(&mut rand::rng()),
            "call": { "action": { "shell": { "command": "make docs", "dialect": "bash" } }, "args": {} },
            "parts": [{ "command": { "words": [{ "known": "make" }, { "known": "docs" }], "standing": "needs_allow" } }],
            "origin": { "agent": "newer", "project": { "id": "shop", "root": "/shop" }, "directory": "/shop" },
            "made": now(),
            "expires": now().0 + 600_000,
        });
        alter(&mut request);
        self.wire.write(self.device, &json!({ "request": { "pass": self.pass, "request": request, "sent": now() } }));
        request
    }

    /// It checks that the decision is bound to the bytes that were sent.
    fn outcome_of(&mut self, request: &Value) -> Value {
        let sealed = self.wire.mail();
        let (_, decision) = open_letter::<Value>(&self.wire.keys, &sealed).unwrap().into_parts();
        assert_eq!(decision["binding"]["digest"], json!(Digest::of_json(request)));
        decision["outcome"].clone()
    }
}

#[test]
fn a_request_of_an_unknown_kind_is_refused_and_both_sides_are_told_to_upgrade() {
    let mut person = Console::start();
    person.import(&rule_file(&[("allow", "shell", "make")]));
    let mut gate = NewerGate::of(&mut person);
    let alterations: [fn(&mut Value); 3] = [
        |request| request["parts"].as_array_mut().unwrap().push(json!({ "teleport": "home" })),
        |request| request["call"]["action"] = json!({ "teleport": { "to": "home" } }),
        |request| request["parts"][0]["command"]["standing"] = "teleport".into(),
    ];
    for alter in alterations {
        let request = gate.ask(alter);
        let outcome = gate.outcome_of(&request);
        assert_has(
            outcome["failed"]["cause"].as_str().unwrap(),
            "`teleport`); upgrade Countersign on the user's device",
        );
        let entries = person.machine.history(|entries| entries.iter().any(|entry| entry["id"] == request["id"]));
        assert_eq!(entries.iter().find(|entry| entry["id"] == request["id"]).unwrap()["outcome"], "failed");
    }
    person.machine.run(&["doctor"]).exits(1).says("upgrade Countersign on this computer");
}

#[test]
fn a_part_with_an_unknown_field_is_shown_to_the_person_whose_yes_fits_it() {
    let mut person = Console::start();
    person.import(&rule_file(&[("allow", "shell", "make")]));
    let mut gate = NewerGate::of(&mut person);
    let request = gate.ask(|request| request["parts"][0]["command"]["as_root"] = true.into());
    let shown = person.request();
    assert_has(&shown.to_string(), "as_root = true");
    person.answer(&shown, "once");
    assert_eq!(gate.outcome_of(&request)["allowed"]["person"]["choice"], "once");

    // These cannot change what the call does.
    let request = gate.ask(|request| {
        (request["mood"], request["origin"]["model"]) = ("calm".into(), "large".into());
        request["parts"][0]["command"]["_hint"] = "builds".into();
    });
    assert!(gate.outcome_of(&request)["allowed"]["rule"].is_object());
}

#[test]
fn an_unknown_event_or_letter_is_reported_and_spoils_no_other() {
    let mut person = Console::start();
    let gate = NewerGate::of(&mut person);
    gate.wire.write(gate.device, &json!({ "wave": { "pass": gate.pass } }));
    doctor_comes_to_say(&person.machine, "`wave`");

    let request = gate.ask(|_| {});
    let shown = person.request();
    let call = json!({ "id": request["id"], "at": now(), "call": request["call"], "origin": request["origin"], "outcome": "cancelled" });
    let events = json!([{ "paused": {} }, { "call": call }]);
    gate.wire.write(gate.device, &json!({ "events": { "pass": gate.pass, "events": events, "after": 0 } }));
    person.expect_closed(&shown);
    doctor_comes_to_say(&person.machine, "`paused`");
    person.machine.run(&["history"]).says("1 record from");
}

fn rule(id: u8, effect: Effect, command: &str) -> Rule {
    Rule::new(RuleId([id; 8]), effect, Subject::Command(CommandPattern::parse(command, false).unwrap()))
}

fn narrowed(rule: Rule) -> Value {
    let mut rule = json!(rule);
    rule["scope"] = json!({ "branch": "sandbox" });
    rule
}

/// A newer first device, and this version as the second.
fn beside_a_newer_device(rules: Vec<Rule>) -> (Relay, Impostor, PublicKeys, Console) {
    let relay = Relay::start();
    let (mut newer, machine) = (Impostor::start(&relay.url), Machine::default());
    newer.change(rules.into_iter().map(|rule| Change::AddRule(Box::new(rule))).collect());
    let device = newer.admit(&machine);
    (relay, newer, device, Console::start_on(&machine))
}

#[test]
fn after_an_unknown_change_sync_goes_on_and_nothing_runs_unasked() {
    let rules = vec![rule(1, Effect::Allow, "make deploy"), rule(2, Effect::Allow, "make docs")];
    let (_relay, mut newer, device, mut person) = beside_a_newer_device(rules);
    let machine = person.machine.clone();
    person.is_not_asked(machine.ask_shell("make docs")).exits(0);

    newer.change_unreadably(json!([{ "revoke_every_rule_on": "make" }]));
    newer.change(vec![Change::RevokeRule(RuleId([1; 8])), Change::AddRule(Box::new(rule(3, Effect::Deny, "rm")))]);
    newer.share_logs(device);
    doctor_comes_to_say(&machine, "`revoke_every_rule_on`");
    // The entry is kept whole, and is as unreadable after a restart.
    for _ in 0..2 {
        assert_eq!(Vec::from_iter(machine.rules().iter().map(|rule| rule["shell"].clone())), ["make docs", "rm"]);
        for line in ["make deploy", "make docs", "ls"] {
            assert_eq!(machine.verdict(&[], &["--shell", line]), "ask");
            person.answers("deny", machine.ask_shell(line)).exits(1);
        }
        person.is_not_asked(machine.ask_shell("rm x")).exits(1);
        person.answers("once", machine.ask_shell("make docs")).exits(0);
        person = person.restart();
    }
    eventually("the newer device to be told", || {
        let sealed = newer.wire.mail();
        let (_, letter) = open_letter::<Value>(&newer.wire.keys, &sealed).unwrap().into_parts();
        (letter["device"]["logs"]["is_behind"] == true).then_some(())
    });
}

#[test]
fn a_logged_allow_with_an_unknown_field_allows_nothing_and_leaves_the_other_rules_be() {
    let (_relay, mut newer, device, mut person) = beside_a_newer_device(vec![rule(1, Effect::Allow, "make docs")]);
    let machine = person.machine.clone();
    newer.change_unreadably(json!([{ "add_rule": narrowed(rule(2, Effect::Allow, "make deploy")) }]));
    newer.share_logs(device);
    doctor_comes_to_say(&machine, "that rule allows nothing");
    person.answers("deny", machine.ask_shell("make deploy")).exits(1);
    person.is_not_asked(machine.ask_shell("make docs")).exits(0);
}

/// A rule set of one bucket, with the rules and the further fields of its header that a newer approver might write.
fn newer_rule_set(approver: &mut Impostor, rules: Value, fields: Value) -> Vec<u8> {
    let (plain, person) = (approver.change(Vec::new()), approver.wire.keys.id());
    let mut header = json!(RuleSet::open(&plain[..], person, approver.invite.id).unwrap().header);
    let (mut body, mut part) = (Vec::new(), rules.to_string().into_bytes());
    for _ in ["bucket", "shelf", "table of shelves"] {
        let (offset, length, digest) = (body.len() as u32, part.len() as u32, Digest::of(&part));
        header["shelves"] = json!({ "offset": offset, "length": length, "digest": digest });
        body.append(&mut part);
        part = [&offset.to_be_bytes()[..], &length.to_be_bytes(), &digest.0].concat();
    }
    header["filter"] = json!({ "offset": 0, "length": 0, "digest": Digest::of([]) });
    header.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let signed = Signed::new(&approver.wire.keys, Purpose::RuleSet, &header).to_bytes();
    [&b"CSRS\x02"[..], &(signed.len() as u32).to_be_bytes(), &signed, &body].concat()
}

#[test]
fn a_gate_allows_nothing_by_rules_that_it_reads_only_in_part_and_tells_the_approver() {
    let (allow, deny) = (|| rule(1, Effect::Allow, "make deploy"), || rule(2, Effect::Deny, "rm"));
    let unknown_deny = json!({ "id": RuleId([3; 8]), "effect": "deny", "subject": { "activity": "deploys" } });
    for (rules, fields, is_allowed) in [
        (json!([allow(), deny()]), json!({ "_note": "only informs" }), true),
        (json!([narrowed(allow()), deny()]), json!({}), false),
        (json!([allow(), narrowed(deny())]), json!({}), false),
        (json!([allow(), deny(), unknown_deny]), json!({}), false),
        (json!([allow(), deny()]), json!({ "curfew": "18:00" }), false),
    ] {
        let relay = Relay::start();
        let mut approver = Impostor::start(&relay.url);
        let rule_set = newer_rule_set(&mut approver, rules, fields);
        approver.publish(&rule_set);
        let sandbox = Machine::sandbox(&approver.token);
        sandbox.ask_shell("rm x").end().exits(1);
        let call = sandbox.ask_shell("make deploy");
        if is_allowed {
            call.end().exits(0);
        } else {
            assert!(approver.request().0.sight.has_unread_rules);
        }
    }
}

#[test]
fn a_yes_with_an_unknown_field_runs_nothing() {
    let relay = Relay::start();
    let mut approver = Impostor::start(&relay.url);
    let sandbox = Machine::sandbox(&approver.token);
    let call = sandbox.ask_shell("make deploy");
    let (request, from) = approver.request();
    let mut yes = json!(approver.yes(&request, from));
    yes["instead"] = "make staging".into();
    approver.wire.write(from, &yes);
    call.end().exits(3).says("`instead`); upgrade Countersign in this sandbox");
}

#[test]
fn a_rule_file_or_a_command_with_an_unknown_field_adds_no_rule() {
    use std::io::{BufRead, BufReader, Write};
    let person = Console::start();
    let file = person.machine.path("rules.toml");
    write(&file, rule_file(&[("allow", "shell", "make")]) + "branch = \"sandbox\"\n");
    person.machine.run(&["rules", "import", file.to_str().unwrap()]).exits(2).says("branch");

    let command = json!({ "add_rules": { "rules": [narrowed(rule(1, Effect::Allow, "make"))], "is_import": false } });
    let mut socket = std::os::unix::net::UnixStream::connect(person.machine.home.join("approver.sock")).unwrap();
    writeln!(socket, "{command}").unwrap();
    assert_has(&BufReader::new(socket).lines().next().unwrap().unwrap(), "upgrade and restart it");
    assert_eq!(person.machine.rules(), [Value::Null; 0]);
}
