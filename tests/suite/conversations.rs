//! Each agent at work, and pausing or stopping one alone.

use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay};
use countersign_tests::{assert_has, eventually};
use serde_json::{Value, json};

use crate::turns::stop;

fn in_session(sandbox: &Machine, session: &str, mut event: Value) -> Running {
    event["session_id"] = session.into();
    sandbox.hook(&event)
}

fn runs(sandbox: &Machine, session: &str, command: &str) -> Running {
    in_session(sandbox, session, sandbox.payload("Bash", json!({ "command": command })))
}

/// The conversation that began with `prompt`, once `field` is `wanted`.
#[track_caller]
fn listed(person: &Console, prompt: &str, field: &str, wanted: Value) -> Value {
    eventually(&format!("{prompt:?} to have {field} {wanted}"), || {
        let all = person.machine.run(&["conversations", "list", "--json"]).exits(0).json_lines();
        all.into_iter().find(|one| one["prompt"] == prompt && one[field] == wanted)
    })
}

#[test]
fn neither_quitting_the_agent_nor_an_earlier_yes_gets_past_a_hold() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let codex = |event: &Value, wait| {
        Running::fed(&mut laptop.command(&["hook", "codex", "--timeout", wait]), event.to_string())
    };
    let call = laptop.shell_event("codex", json!({ "command": "npm publish" }));
    let (missed, request) = (codex(&call, "2s"), person.request());
    missed.end().decides("deny");
    person.expect_closed(&request);
    person.approve(&["history", "allow", request["id"].as_str().unwrap()]).exits(0);
    let listed = laptop.run(&["conversations", "list", "--json"]).json_lines();
    laptop.run(&["conversations", "pause", listed[0]["id"].as_str().unwrap()]).exits(0);

    let ended = json!({ "hook_event_name": "SessionEnd", "session_id": call["session_id"], "cwd": laptop.project });
    codex(&ended, "1m").end().exits(0);
    let (again, request) = (codex(&call, "1m"), person.request());
    assert_has(&request["notes"].to_string(), "You have paused this conversation");
    person.answer_with(&request, json!({ "answer": "deny", "reason": "the password is hunter22" }));
    again.end().says("hunter22");
    let kept = laptop.history(|calls| calls.iter().any(|call| call["answer"] == "deny"));
    assert!(!json!(kept).to_string().contains("hunter22"));
}

#[test]
fn one_is_paused_or_stopped_alone_and_its_story_is_told() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let (laptop, sandbox) = (person.machine.clone(), Machine::sandbox(&token));
    let (first, second) = ("Fix the checkout", "Write the release notes");
    for (session, prompt) in [("one", first), ("two", second)] {
        let event = json!({ "hook_event_name": "UserPromptSubmit", "cwd": sandbox.project, "prompt": prompt });
        in_session(&sandbox, session, event).end().exits(0);
    }
    let id = listed(&person, first, "state", json!("working"))["id"].as_str().unwrap().to_owned();
    let call = runs(&sandbox, "one", "python3 -c 1");
    assert_has(listed(&person, first, "state", json!("waiting"))["place"].as_str().unwrap(), "Cloud");
    person.answers_with(json!({ "answer": "session", "breadth": "conversation" }), call);
    assert_has(&listed(&person, first, "state", json!("working"))["trusted"].to_string(), "all but remote changes");
    assert_eq!(listed(&person, second, "state", json!("working"))["trusted"], json!([]));

    let has_heard = |hold: &str| {
        laptop.run(&["conversations", hold, &id]).exits(0);
        // An answer comes after the rules that were sent before it.
        runs(&sandbox, "two", "git push")
    };
    person.answers("deny", has_heard("pause"));
    let mut paused = runs(&sandbox, "one", "ls");
    let request = person.request();
    assert_has(&request["notes"].to_string(), "You have paused this conversation");
    person.is_not_asked(runs(&sandbox, "two", "ls")).exits(0);
    person.answers("deny", laptop.start(&["conversations", "resume", &id])).exits(1);
    assert!(paused.is_running());
    person.approve(&["conversations", "resume", &id]).exits(0);
    paused.end().decides("allow");

    let waiting = runs(&sandbox, "one", "npm publish");
    person.request();
    person.answers("deny", has_heard("stop"));
    waiting.end().decides("deny").says("stopped this conversation").says(r#""continue":false"#);
    let mut person = person.restart();
    listed(&person, first, "hold", json!("stopped"));
    person.is_not_asked(runs(&sandbox, "one", "python3 -c 2")).decides("deny");
    person.is_not_asked(runs(&sandbox, "two", "ls")).exits(0);
    in_session(&sandbox, "one", stop(&sandbox, "I was stopped.")).end().exits(0);
    listed(&person, first, "state", json!("finished"));

    let story = [
        ("prompt", first, ""),
        ("allowed", "Run python3 -c 1", "You: Allow for session"),
        ("allowed", "Run ls", "Harmless by default"),
        ("denied", "Run npm publish", "stopped this conversation"),
        ("denied", "Run python3 -c 2", "stopped this conversation"),
        ("ending", "I was stopped.", ""),
    ];
    let told = eventually("the whole story", || {
        Some(laptop.run(&["conversations", "show", &id, "--json"]).exits(0).json_lines())
            .filter(|told| told.len() >= story.len())
    });
    assert_eq!(told.len(), story.len(), "{told:#?}");
    for (passage, (kind, text, explanation)) in told.iter().zip(story) {
        assert_eq!((&passage["kind"], &passage["text"]), (&json!(kind), &json!(text)));
        assert_has(&passage["explanation"].to_string(), explanation);
    }
    laptop.run(&["conversations", "stop", "ffffffffff"]).exits(1).says("there is no conversation");
    laptop.run(&["conversations", "stop", ""]).exits(2).says("too short");
}
