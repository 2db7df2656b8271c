//! Sandboxes that are cloned from one image, that make one call, or that are destroyed while they wait.

use std::collections::BTreeSet;
use std::fs;

use countersign_tests::console::Console;
use countersign_tests::eventually;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay, copy_folder, rule_file};
use rustix::process::Signal;
use serde_json::{Value, json};

fn clone_of(image: &Machine) -> Machine {
    let clone = Machine::sandbox(image.token.as_ref().unwrap());
    copy_folder(&image.home, &clone.home);
    clone
}

fn key_file(sandbox: &Machine) -> std::path::PathBuf {
    fs::read_dir(sandbox.home.join("sandboxes")).unwrap().next().unwrap().unwrap().path().join("key.json")
}

fn key_of(sandbox: &Machine) -> Value {
    serde_json::from_slice(&fs::read(key_file(sandbox)).unwrap()).unwrap()
}

fn all_are_allowed(person: &mut Console, sandboxes: &[Machine], line: &str) {
    let calls = Vec::from_iter(sandboxes.iter().map(|sandbox| sandbox.ask_shell(line)));
    for _ in sandboxes {
        let request = person.request();
        person.answer(&request, "once");
    }
    for call in calls {
        call.end().exits(0);
    }
}

#[test]
fn clones_have_their_own_answers_conversations_and_history() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let image = Machine::sandbox(&token);
    let in_session = |sandbox: &Machine| sandbox.ask(&["--shell", "make deploy", "--session", "s"]);
    person.answers("session", in_session(&image)).exits(0);
    person.machine.history(|entries| entries.len() == 1);
    let clones = Vec::from_iter((0..5).map(|_| clone_of(&image)));

    for round in 0..3 {
        all_are_allowed(&mut person, &clones, &format!("make round{round}"));
    }
    person.answers("session", in_session(&clones[0])).exits(0);
    person.answers("deny", in_session(&clones[1])).exits(1);
    person.is_not_asked(in_session(&image)).exits(0);
    let entries = person.machine.history(|entries| entries.len() >= 19);
    assert!(entries.len() == 19 && entries.iter().all(|entry| entry["outcome_kind"] != "gap"), "{entries:#?}");
}

#[test]
fn twins_that_nothing_on_their_machines_tells_apart_lose_no_answer_and_part_ways() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let image = Machine::sandbox(&token);
    person.answers("once", image.ask_shell("make first")).exits(0);
    let twins = Vec::from_iter((0..3).map(|_| clone_of(&image)));
    // As in a copy of a running machine's memory, nothing says that the key was made elsewhere.
    for twin in &twins {
        let mut key = key_of(twin);
        key["place"] = Value::Null;
        fs::write(key_file(twin), key.to_string()).unwrap();
    }
    for round in 0..3 {
        all_are_allowed(&mut person, &twins, &format!("make round{round}"));
    }
    let keys = || BTreeSet::from_iter(twins.iter().chain([&image]).map(|twin| key_of(twin)["id"].to_string()));
    eventually("a key for each", || (keys().len() == 4).then_some(()));
}

#[test]
fn the_one_call_of_a_container_reaches_history() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    person.import(&rule_file(&[("allow", "shell", "make"), ("deny", "shell", "reboot")]));
    for (number, line) in ["make a", "reboot", "make b", "make c"].into_iter().enumerate() {
        let sandbox = Machine::sandbox(&token);
        // When its first process ends, the kernel kills all the others.
        let mut container = sandbox.program("unshare");
        container.args(["--user", "--map-root-user", "--pid", "--fork"]).arg(countersign_tests::binary("countersign"));
        let payload = sandbox.payload("Bash", json!({ "command": line })).to_string();
        let args = if number % 2 == 0 { vec!["hook", "claude"] } else { vec!["ask", "--shell", line] };
        Running::fed(container.args(args), payload).end().exits((line == "reboot").into());
        person.machine.history(|entries| entries.iter().any(|entry| entry["args"]["command"] == line));
    }
}

#[test]
fn a_sandbox_that_has_gone_is_not_shown_as_waiting_nor_recorded_as_having_run_its_call() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let sandboxes = [(); 3].map(|()| Machine::sandbox(&token));
    let [(_shown, unanswered), (_allowed, answered), (paused, held_up)] = [0, 1, 2].map(|number| {
        let (call, request) = (sandboxes[number].ask_shell(&format!("make {number}")), person.request());
        call.signal(Signal::STOP);
        sandboxes[number].kill_link();
        (call, request)
    });
    person.answer(&answered, "once");
    let mut closed = BTreeSet::new();
    while ![&unanswered, &held_up].iter().all(|request| closed.contains(&request["id"].to_string())) {
        closed.insert(person.next("closed")["id"].to_string());
    }
    let never_ran = |entry: &Value| entry["id"] == answered["id"] && entry["outcome"] == "failed";
    person.machine.history(|entries| entries.iter().any(never_ran));

    // One that was only out of reach has lost nothing.
    paused.signal(Signal::CONT);
    person.answers("once", paused).exits(0);
}
