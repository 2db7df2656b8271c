//! What a phone can do, also with every computer off, and what it cannot.

use countersign_core::device::Admission;
use countersign_core::id::InviteId;
use countersign_core::memory::Breadth;
use countersign_core::message::{Authority, Choice, Outcome};
use countersign_core::signed::seal_letter;
use countersign_core::token::Token;
use countersign_core::version::Version;
use countersign_inbox::phone::News;
use countersign_inbox::{Answer, Memory};
use countersign_tests::console::Console;
use countersign_tests::impostor::{Wire, new_keys};
use countersign_tests::phone::Phone;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay, holds, rule_file, write};
use countersign_tests::{assert_has, eventually};
use countersign_wire::protocol::{FromRelay, InviteListing, Role, ToRelay};
use serde_json::{Value, json};

const STOPPED: &str = "Stop everything";

fn paired() -> (Relay, Console, Phone, Machine) {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let phone = Phone::pair(&mut person);
    (relay, person, phone, Machine::sandbox(&token))
}

fn ask(machine: &Machine, session: &str, command: &str) -> Running {
    machine.ask(&["--session", session, "--shell", command])
}

/// 3 if it would wait for an answer.
#[track_caller]
fn comes_to(code: i32, machine: &Machine, session: &str, command: &str) {
    let call = ["ask", "--timeout", "0.5", "--session", session, "--shell", command];
    eventually("the sandbox to hear", || {
        (machine.command(&call).output().unwrap().status.code() == Some(code)).then_some(())
    });
}

fn rules(laptop: &Machine) -> Vec<Value> {
    laptop.run(&["rules", "list", "--sessions", "--json"]).exits(0).json_lines()
}

fn remembering(choice: Choice, breadth: Breadth) -> Answer {
    Answer { memory: Memory { breadth: Some(breadth), ..Memory::default() }, ..choice.into() }
}

#[test]
fn with_every_computer_off_a_phone_answers_and_is_remembered_for_the_conversation_alone() {
    let (_relay, mut person, mut phone, sandbox) = paired();
    person.import(&rule_file(&[("ask-each", "shell", "terraform")]));
    let laptop = person.quit();

    let call = ask(&sandbox, "a", "terraform apply");
    let request = phone.request("terraform");
    assert_eq!((request.invite_name.as_deref(), request.choices()), (Some("Cloud"), &[Choice::Deny, Choice::Once][..]));
    phone.answer(&request, Answer { reason: Some("not on Friday".into()), ..Choice::Deny.into() });
    call.end().exits(1).says("not on Friday");
    assert!(matches!(phone.closed(request.request.id).outcome, Outcome::Denied(_)));

    for (session, command, answer, then) in [
        ("a", "git push", Choice::Once.into(), 3),
        ("a", "make deploy", remembering(Choice::Session, Breadth::Exact), 0),
        ("b", "npm publish", remembering(Choice::Always, Breadth::Exact), 0),
        ("c", "touch notes", remembering(Choice::Session, Breadth::Conversation), 0),
    ] {
        let call = ask(&sandbox, session, command);
        let request = phone.request(command);
        phone.answer(&request, answer);
        call.end().exits(0);
        comes_to(then, &sandbox, session, command);
        comes_to(3, &sandbox, "another", command);
    }
    comes_to(0, &sandbox, "c", "mkdir drafts");

    // “Always” waits on the computer, also across a restart, and only then reaches further.
    let mut person = Console::start_on(&laptop);
    let is_proposal = |request: &Value| request["kind"] == "admin";
    eventually("the proposal", || Some(person.request()).filter(is_proposal));
    let mut person = person.restart();
    let proposal = eventually("the proposal", || Some(person.request()).filter(is_proposal));
    assert_has(&proposal.to_string(), "npm publish");
    let taken_over = eventually("the rules", || Some(rules(&laptop)).filter(|rules| rules.len() == 4));
    assert_eq!(Vec::from_iter(taken_over.iter().map(|rule| rule["session"] == true)), [false, true, true, true]);
    person.answer(&proposal, "once");
    comes_to(0, &sandbox, "another", "npm publish");

    // What was remembered on the phone is ended like any rule, though the sandbox still has the phone's answer.
    let deploy = taken_over.into_iter().find(|rule| rule.to_string().contains("make deploy")).unwrap();
    laptop.run(&["rules", "remove", deploy["id"].as_str().unwrap()]).exits(0);
    comes_to(3, &sandbox, "a", "make deploy");
    let history = laptop.history(|calls| calls.iter().any(|call| call["reason"] == "not on Friday"));
    assert!(history.iter().any(|call| call["answer"] == "always"), "{history:?}");
}

#[test]
fn the_first_answer_wins_in_a_sandbox_and_on_the_computer_itself() {
    let (_relay, mut person, mut phone, sandbox) = paired();
    for machine in [&sandbox, &person.machine.clone()] {
        let call = ask(machine, "s", "git push");
        let (on_desktop, on_phone) = (person.request(), phone.request("git push"));
        phone.answer(&on_phone, Choice::Once);
        call.end().exits(0);
        person.expect_closed(&on_desktop);
        let Outcome::Allowed(Authority::Person { device, .. }) = phone.closed(on_phone.request.id).outcome else {
            panic!()
        };
        assert_eq!(device, phone.keys.id());

        let call = ask(machine, "s", "npm publish");
        let on_phone = phone.request("npm publish");
        person.answers("deny", call).exits(1);
        phone.answer(&on_phone, Choice::Always);
        assert!(matches!(phone.closed(on_phone.request.id).outcome, Outcome::Denied(_)));
        person.answers("deny", ask(machine, "s", "npm publish --again")).exits(1);
    }
    assert_eq!(rules(&person.machine), Vec::<Value>::new());

    // A change to Countersign is never put to it, and nor is a call that a rule settles.
    person.import(&rule_file(&[("allow", "shell", "make")]));
    comes_to(0, &sandbox, "s", "make");
    let _last = ask(&person.machine, "s", "git push --last");
    loop {
        match phone.news() {
            News::Request(waiting) if waiting.summary().contains("--last") => break,
            News::Request(waiting) => assert_has(&waiting.summary(), "--again"),
            News::Closed { record, .. } => assert_has(&record.call.action.summary(), "npm publish"),
            _ => {}
        }
    }
}

#[test]
fn what_a_phone_remembers_settles_the_calls_that_wait_and_adds_up() {
    let (_relay, person, mut phone, sandbox) = paired();
    let _laptop = person.quit();
    let calls = ["deployctl plan a", "deployctl plan b", "deployctl plan c && git push"]
        .map(|command| (ask(&sandbox, "s", command), phone.request(command)));
    let [(first, asked_first), (covered, _), (last, asked_last)] = calls;
    phone.answer(&asked_first, remembering(Choice::Session, Breadth::Subcommand));
    first.end().exits(0);
    covered.end().exits(0);
    phone.answer(&asked_last, remembering(Choice::Session, Breadth::Subcommand));
    last.end().exits(0);
    comes_to(0, &sandbox, "s", "git push");
}

#[test]
fn a_request_goes_ahead_of_the_receipts_that_a_phone_has_not_collected() {
    let (_relay, mut person, mut phone, sandbox) = paired();
    phone.hang_up();
    for number in 0..3 {
        person.answers("once", ask(&sandbox, "s", &format!("make deploy{number}"))).exits(0);
    }
    let _call = (ask(&sandbox, "s", "git push"), person.request());
    eventually("the request to come first", || {
        phone.connect().unwrap();
        let mut news = std::iter::repeat_with(|| phone.news());
        let first = news.find(|news| !matches!(news, News::Briefed));
        matches!(first, Some(News::Request(waiting)) if waiting.summary().contains("git push")).then_some(())
    });
}

#[test]
fn a_stop_outlives_the_revocation_of_its_phone() {
    let (mut relay, mut person, mut phone, sandbox) = paired();
    person.import(&rule_file(&[("allow", "shell", "make")]));
    let (laptop, stop) = (person.quit(), phone.stop_frame());
    phone.store(&stop, &[]);
    relay.kill();
    let mut person = Console::start_on(&laptop);
    // Its letters for the phone are still on their way when that is revoked.
    person.answers("deny", laptop.ask_shell("git push")).exits(1);
    person.approve(&["devices", "revoke", "Pocket"]);
    relay.restart();
    comes_to(1, &laptop, "s", "make");
    sandbox.ask_shell("make").end().exits(1).says(STOPPED);
    while person.try_next("request").is_some() {}
    let resumed = person.approve(&["resume"]).exits(0);
    assert!(!resumed.err.contains("turned something down"), "{}", resumed.err);
    comes_to(0, &sandbox, "s", "make");
}

#[test]
fn the_first_answer_that_comes_between_an_agents_tries_is_kept() {
    let (_relay, mut person, mut phone, sandbox) = paired();
    sandbox.run(&["install", "qwen"]).exits(0);
    let settings = sandbox.user_folder().join(".qwen/settings.json");
    let usual = std::fs::read_to_string(&settings).unwrap();
    let event = sandbox.shell_event("qwen", json!({ "command": "make deploy" })).to_string();
    let call = || Running::fed(&mut sandbox.command(&["hook", "qwen"]), event.clone());
    write(&settings, usual.replace("60000", "5000"));
    call().end().says("Make the same call again");

    let (on_desktop, request) = (person.request(), phone.request("make deploy"));
    person.answer_with(&on_desktop, json!({ "answer": "deny", "reason": "not here" }));
    eventually("the link to take it", || holds(&sandbox.home, "not here").then_some(()));
    let _laptop = person.quit();
    phone.answer(&request, Choice::Once);
    call().end().says("not here");
    phone.closed(request.request.id);

    call().end().says("Make the same call again");
    let request = phone.request("make deploy");
    phone.answer(&request, Answer { reason: Some("not yet".into()), ..Choice::Deny.into() });
    eventually("the link to take it", || holds(&sandbox.home, "not yet").then_some(()));
    write(&settings, usual);
    call().end().says("not yet");
}

#[test]
fn a_phones_stop_holds_with_every_computer_off_until_the_person_resumes_on_one() {
    let (mut relay, mut person, mut phone, sandbox) = paired();
    person.import(&rule_file(&[("allow", "shell", "make")]));
    comes_to(0, &sandbox, "s", "make");
    let (laptop, waiting) = (person.quit(), ask(&sandbox, "s", "git push"));
    phone.request("git push");

    let stop = phone.stop_frame();
    phone.store(&stop, &[]);
    waiting.end().exits(1).says(STOPPED);
    relay.restart();
    Machine::sandbox(sandbox.token.as_ref().unwrap()).ask_shell("make").end().exits(1).says(STOPPED);
    sandbox.ask_shell("make").end().exits(1).says(STOPPED);

    let mut person = Console::start_on(&laptop);
    comes_to(1, &laptop, "s", "make");
    phone.connect().unwrap();
    while !phone.pairing.briefing.as_ref().unwrap().is_stopped {
        phone.news();
    }
    sandbox.ask_shell("make").end().exits(1).says(STOPPED);
    let resume = laptop.start(&["resume"]);
    let request = eventually("the request to resume", || Some(person.request()).filter(|one| one["kind"] == "admin"));
    person.answer(&request, "once");
    resume.end().exits(0);
    comes_to(0, &sandbox, "s", "make");
    // The same stop, sent again, has been lifted already.
    phone.store(&stop, &[]);
    comes_to(0, &sandbox, "s", "make");
    laptop.ask_shell("make").end().exits(0);
}

#[test]
fn a_gate_takes_nothing_from_a_phone_that_exceeds_its_powers() {
    let (_relay, person, mut phone, sandbox) = paired();
    let _laptop = person.quit();
    type Edit = fn(&mut Value);
    let rows: [(&str, bool, Edit, i32); 9] = [
        ("as signed", true, |_| {}, 0),
        ("no passkey", false, |_| {}, 3),
        ("as a rule", true, |decision| decision["outcome"] = json!({ "allowed": "defaults" }), 3),
        ("as another", true, |decision| decision["outcome"]["allowed"]["person"]["device"] = json!(new_keys().id()), 3),
        ("a yes as a no", false, |decision| decision["outcome"]["allowed"]["person"]["choice"] = json!("deny"), 3),
        ("lasting at once", true, |decision| decision["_remembered"]["lasting"] = json!({}), 3),
        ("edited", true, |decision| decision["edited"] = json!("make other"), 3),
        // These allow the one call, and nothing is remembered.
        ("not offered", true, |decision| decision["_remembered"]["subjects"] = json!([{ "fetch": "any" }]), 0),
        ("elsewhere", true, |decision| decision["_remembered"]["session"]["id"] = json!("other"), 0),
    ];
    for (number, (name, has_passkey, edit, code)) in rows.into_iter().enumerate() {
        let command = format!("make deploy{number}");
        let call = ask(&sandbox, name, &command);
        let request = phone.request(&command);
        let draft = phone.draft(&request, remembering(Choice::Session, Breadth::Exact));
        let mut decision = serde_json::from_slice(draft.to_sign().1).unwrap();
        edit(&mut decision);
        let (keys, to) = (if has_passkey { &phone.allows } else { &phone.keys }, request.sender().unwrap().sandbox);
        let sealed = seal_letter(keys, &to, &decision, &mut rand::rng()).unwrap();
        phone.store(&ToRelay::Send { tag: 0, to: to.id }, &sealed);
        let ended = call.end().exits(code);
        if code != 0 {
            ended.says("from a phone");
        }
    }
    // The dialog would offer only Allow once for a call that names Countersign itself.
    let call = ask(&sandbox, "guarded", "countersign resume");
    let request = phone.request("countersign resume");
    let mut decision: Value = serde_json::from_slice(phone.draft(&request, Choice::Once).to_sign().1).unwrap();
    decision["outcome"]["allowed"]["person"]["choice"] = "session".into();
    let session = &request.request.origin.session;
    decision["_remembered"] =
        json!({ "subjects": ["trust"], "agent": request.request.origin.agent, "session": session });
    let to = request.sender().unwrap().sandbox;
    phone.store(
        &ToRelay::Send { tag: 0, to: to.id },
        &seal_letter(&phone.allows, &to, &decision, &mut rand::rng()).unwrap(),
    );
    call.end().exits(0);
    comes_to(3, &sandbox, "guarded", "touch notes");

    comes_to(0, &sandbox, "as signed", "make deploy0");
    comes_to(3, &sandbox, "other", "make deploy8");
    sandbox.ask(&["--timeout", "0.5", "--session", "not offered", "--fetch", "https://example.com/"]).end().exits(3);
}

#[test]
fn neither_the_relay_nor_a_computer_takes_a_phone_for_a_computer() {
    let (_relay, mut person, mut phone, sandbox) = paired();
    let (token, stranger) = (Token::decode(sandbox.token.as_ref().unwrap()).unwrap(), new_keys());
    let (id, computer) = (phone.keys.id(), phone.pairing.briefing.as_ref().unwrap().computers[0].keys);
    let listing = InviteListing::new(InviteId([7; 8]), stranger.id(), Version::default());
    let ToRelay::Stop { stop, .. } = phone.stop_frame() else { unreachable!() };
    for frame in [
        ToRelay::PutInvite { tag: 0, invite: listing },
        ToRelay::PutDevice { tag: 0, device: stranger.id(), revoked: false },
        ToRelay::PutDevice { tag: 0, device: computer.id, revoked: true },
        ToRelay::PutPhone { tag: 0, phone: stranger.id(), origin: "https://example.com".into(), revoked: false },
        ToRelay::GetLog { tag: 0, device: computer.id, known: Version::default() },
        ToRelay::TakeOverStop { tag: 0, phone: id, stop },
        ToRelay::Active { for_ms: 60_000 },
    ] {
        phone.connect().unwrap();
        assert_has(&phone.send(&frame, b"").unwrap_err().to_string(), "may not send");
    }
    let (mut asker, _) = Wire::sandbox(&token);
    asker.send(&phone.stop_frame(), b"");
    assert_has(&asker.reply().unwrap_err(), "may not send");
    assert!(phone.enter(Role::Device { chain: Vec::new(), secret: None }).is_err());
    let role = Role::Device { chain: vec![Admission::new(&phone.keys, stranger.id())], secret: None };
    let address = token.relay.clone();
    assert!(
        Wire::open(countersign_wire::client::ClientIdentity { address, person: token.person, keys: stranger, role })
            .is_err()
    );

    // A log of its own, with a rule in it, as a computer would send that.
    let allow = json!({ "id": "0101010101010101", "effect": "allow", "subject": { "fetch": "any" } });
    let entry = json!({ "index": 0, "previous": null, "at": 1, "changes": [{ "add_rule": allow }] });
    let entry = countersign_core::signed::Signed::new(&phone.keys, countersign_core::keys::Purpose::LogEntry, &entry);
    let logs = json!({ "lengths": { id.to_string(): 1 }, "entries": { id.to_string(): [entry] }, "turn": 0 });
    phone.connect().unwrap();
    let sealed = seal_letter(&phone.keys, &computer, &json!({ "device": { "logs": logs } }), &mut rand::rng()).unwrap();
    phone.store(&ToRelay::Send { tag: 0, to: computer.id }, &sealed);
    person.answers("deny", sandbox.ask(&["--fetch", "https://example.com/"])).exits(1);
    assert_eq!(rules(&person.machine), Vec::<Value>::new());

    // A gate that does not know of phones passes over that field, and finds only the computer.
    let copy = std::fs::read(sandbox.home.join(format!("sandboxes/{}/rules", token.invite))).unwrap();
    let header = countersign_core::rule_set::RuleSet::open(&copy[..], token.person, token.invite).unwrap().header;
    let mut header = serde_json::to_value(header).unwrap();
    assert_has(&header["_phones"].take().to_string(), &id.to_string());
    assert!(!header.to_string().contains(&id.to_string()), "{header}");
}

#[test]
fn a_revoked_phone_is_shut_out_and_what_it_had_remembered_ends() {
    let (_relay, mut person, mut phone, sandbox) = paired();
    let call = ask(&sandbox, "s", "make deploy");
    let request = phone.request("make deploy");
    phone.answer(&request, Choice::Always);
    call.end().exits(0);
    let proposal = eventually("the proposal", || Some(person.request()).filter(|one| one["kind"] == "admin"));
    let call = ask(&sandbox, "s", "git push");
    let (request, _) = (phone.request("git push"), person.request());
    let (head, late) = phone.signed(phone.draft(&request, Choice::Once));

    person.approve(&["devices", "revoke", "Pocket"]).exits(0);
    person.expect_closed(&proposal);
    let refused = phone.wire().wait_for(|frame| matches!(frame, FromRelay::Stored { .. })).unwrap_err();
    assert_has(&refused.to_string(), "revoked");
    assert_has(&phone.connect().unwrap_err().to_string(), "revoked");
    assert_eq!(rules(&person.machine), Vec::<Value>::new());
    comes_to(3, &sandbox, "s", "make deploy");

    // Even if its answer gets through, here by way of a phone that is still the person's.
    while person.try_next("request").is_some() {}
    Phone::pair(&mut person).store(&head, &late);
    call.end().exits(3).says("not one of the person's devices");
}
