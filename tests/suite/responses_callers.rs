//! A Responses caller whom the person lets answer for itself.

use std::fs;

use countersign_tests::responses::{Scene, answer, call, continued, items, script, text};
use countersign_tests::world::{Machine, Relay, files_in, rule_file, write};
use countersign_tests::{assert_has, eventually};
use serde_json::{Value, json};

const NOTHING: [&str; 0] = [];

fn rule(effect: &str) -> String {
    format!("[[rule]]\neffect = '{effect}'\nserver = 'crm'\ntool = 'drop'\n")
}

fn trusted() -> Scene {
    let mut scene = Scene::before("functions");
    scene.let_answer("nightly");
    scene
}

/// Has the model call `tool`, and returns the request that approves it.
#[track_caller]
fn pending(scene: &mut Scene, tool: &str) -> Value {
    let request = scene.request(json!([[call(tool)]]));
    let response = scene.unasked(&request);
    continued(&request, &response, &[answer(&items(&response, "mcp_approval_request")[0], true)])
}

#[test]
fn only_the_person_can_let_a_caller_answer_and_one_command_ends_that() {
    let mut scene = Scene::before("functions");
    let granting = scene.machine.start(&["settings", "--let-answer", "nightly"]);
    assert_eq!(scene.person.answers("deny", granting).exits(1).out, "");
    scene.client["default_headers"] = json!({ "Countersign-Caller": "nightly" });
    scene.answered(&scene.request(json!([[call("drop")]])), "deny");

    scene.let_answer("nightly");
    scene.machine.run(&["settings"]).says("“nightly” answers for itself");
    assert_eq!(scene.machine.run(&["settings", "--json"]).json_lines()[0]["callers"], json!(["nightly"]));
    let approving = pending(&mut scene, "drop");

    scene.machine.run(&["settings", "--stop-answering", "nighty"]).exits(1).says("nighty");
    scene.person.is_not_asked(scene.machine.start(&["settings", "--stop-answering", "nightly"])).exits(0);
    assert_eq!(scene.machine.run(&["settings", "--json"]).json_lines()[0]["callers"], json!([]));
    scene.answered(&approving, "deny");
    assert_eq!(scene.ran(), NOTHING);
}

#[test]
fn a_yes_runs_the_call_once_and_a_no_keeps_its_reason_however_the_turn_is_continued() {
    let mut scene = trusted().strict();
    scene.in_every_way(|scene| {
        let conversation = json!(format!("conv_{}", rand::random::<u64>()));
        for (key, value) in [("store", json!(true)), ("store", json!(false)), ("conversation", conversation)] {
            scene.forget_runs();
            let arguments = r#"{"n":9007199254740993,"q":"{\"a\":\"\\n\"}"}"#;
            let exact = json!({ "server": "crm", "name": "files.read", "arguments": arguments });
            let mut request = scene.request(json!([[exact, call("drop")]]));
            request[key] = value;
            let paused = scene.unasked(&request);
            let [read, drop] = &items(&paused, "mcp_approval_request")[..] else { panic!("{paused}") };
            assert_eq!([&read["server_label"], &read["name"], &read["arguments"]], ["crm", "files.read", arguments]);
            assert_eq!(scene.ran(), NOTHING);

            let mut no = answer(drop, false);
            no["reason"] = "not on Fridays".into();
            let answering = continued(&request, &paused, &[answer(read, true), no]);
            let done = scene.unasked(&answering);
            assert!(text(&done).contains("files.read ran") && text(&done).contains("not on Fridays"), "{done}");
            assert_eq!(items(&done, "mcp_call")[0]["approval_request_id"], read["id"]);

            assert_eq!(scene.error(&answering)["code"], "repeated_approval");
            assert_has(text(&scene.unasked(&continued(&answering, &done, &[script(json!([]))]))), "files.read ran");
            assert_eq!(scene.runs(), [exact]);
        }
    });
    let history = scene.machine.history(|calls| calls.len() == 24);
    let decided = |call: &Value| json!([call["outcome"], call["decided_by"], call["caller"], call["reason"]]);
    assert_eq!(decided(&history[0]), json!(["allowed", "caller", "nightly", null]));
    assert_eq!(decided(&history[1]), json!(["denied", "caller", "nightly", "not on Fridays"]));
    scene.machine.run(&["history"]).says("The caller “nightly”");
}

#[test]
fn the_models_call_id_comes_back_to_it_in_every_later_turn() {
    let mut scene = trusted();
    let mut request = scene.request(json!([[{ "server": "crm", "name": "drop", "id": "call_a_1" }], [call("search")]]));
    request["store"] = false.into();
    for _ in 0..2 {
        let paused = scene.unasked(&request);
        request = continued(&request, &paused, &[answer(&items(&paused, "mcp_approval_request")[0], true)]);
    }
    assert_eq!(text(&scene.unasked(&request)), "Saw: drop ran | search ran");
    let input = &scene.last_sent_upstream()["input"];
    assert_eq!([&input[1]["call_id"], &input[2]["call_id"]], ["call_a_1"; 2]);
}

#[test]
fn an_answer_that_does_not_fit_runs_nothing_and_uses_nothing_up() {
    let mut scene = trusted();
    let other = pending(&mut scene, "search");
    let mut request = scene.request(json!([[call("drop"), call("search")]]));
    request["store"] = false.into();
    let paused = scene.unasked(&request);
    let answers: Vec<_> = items(&paused, "mcp_approval_request").iter().map(|asked| answer(asked, true)).collect();
    // The input is the script, the listing, two requests and two answers.
    let right = continued(&request, &paused, &answers);
    for (place, value, code) in [
        ("/input/2/arguments", json!(r#"{"all":true}"#), "mismatched_approval"),
        ("/input/2/name", json!("search"), "mismatched_approval"),
        ("/input/2/server_label", json!("bank"), "mismatched_approval"),
        ("/input/3", script(json!([])), "mismatched_approval"),
        ("/tools/0/server_url", json!(format!("{}/mcp/bank", scene.mock_url)), "mismatched_approval"),
        ("/input/5/approval_request_id", json!("mcpr_1"), "unknown_approval"),
        ("/input/5/approval_request_id", json!(format!("mcpr_cs{}_0", "0".repeat(32))), "unknown_approval"),
        ("/input/5", other["input"][0].clone(), "unknown_approval"),
        ("/input/5", answers[0].clone(), "repeated_approval"),
        ("/input/5", script(json!([])), "missing_approval"),
        ("/input/5/approve", json!("true"), "invalid_request"),
    ] {
        let mut wrong = right.clone();
        *wrong.pointer_mut(place).unwrap() = value;
        assert_eq!(scene.error(&wrong)["code"], code, "{place}");
    }
    let mut elsewhere = other.clone();
    elsewhere["previous_response_id"] = paused["id"].clone();
    assert_eq!(scene.error(&elsewhere)["code"], "mismatched_approval");

    let first_caller = scene.client.clone();
    scene.let_answer("weekly");
    assert_eq!(scene.error(&right)["code"], "unknown_approval");
    assert_eq!(scene.ran(), NOTHING);
    scene.client = first_caller;
    scene.unasked(&right);
    assert_eq!(scene.ran(), ["drop", "search"]);
}

#[test]
fn a_stale_request_can_only_be_declined() {
    let mut scene = trusted();
    scene.start_gate("functions", &["--timeout", "1ms"]);
    let mut answering = pending(&mut scene, "drop");
    scene.start_gate("functions", &[]);
    assert_eq!(scene.error(&answering)["code"], "stale_approval");
    answering["input"][0]["approve"] = false.into();
    assert_has(text(&scene.unasked(&answering)), "denied");
    assert_eq!(scene.ran(), NOTHING);
}

#[test]
fn a_pending_call_outlives_the_gate_and_runs_once_for_many_answers_at_two_gates() {
    let mut scene = trusted();
    for upstream in ["functions", "hosted"] {
        scene.forget_runs();
        scene.start_gate(upstream, &[]);
        let answering = pending(&mut scene, "drop");
        scene.start_gate(upstream, &[]);
        let first_url = scene.gate_url.clone();
        scene.add_gate(upstream, &[]);
        let (urls, mut numbers) = ([first_url, scene.gate_url.clone()], Vec::new());
        for url in urls.iter().cycle().take(12) {
            scene.gate_url = url.clone();
            numbers.push(scene.send(&answering));
        }
        let outcomes: Vec<_> = numbers.into_iter().map(|number| scene.outcome(number)).collect();
        let refused = outcomes.iter().filter(|outcome| outcome["error"]["code"] == "repeated_approval").count();
        assert_eq!(refused, 11, "{outcomes:?}");
        scene.start_gate(upstream, &[]);
        assert_eq!(scene.error(&answering)["code"], "repeated_approval");
        assert_eq!(scene.ran(), ["drop"]);
    }
}

#[test]
fn a_gate_killed_while_the_tool_runs_does_not_run_it_again() {
    let mut scene = trusted();
    let answering = pending(&mut scene, "slow");
    scene.send(&answering);
    eventually("the tool to start", || scene.ran().pop());
    scene.start_gate("functions", &[]);
    assert_has(text(&scene.unasked(&answering)), "its result was lost");
    assert_eq!(scene.ran(), ["slow"]);
}

#[test]
fn after_an_outage_the_same_answer_brings_the_model_the_result_that_was_kept() {
    let mut scene = trusted();
    let answering = pending(&mut scene, "drop");
    write(&scene.machine.path("outage"), "");
    let number = scene.send(&answering);
    assert_has(&scene.outcome(number).to_string(), "Outage.");
    fs::remove_file(scene.machine.path("outage")).unwrap();
    scene.start_gate("functions", &[]);
    assert_eq!((text(&scene.unasked(&answering)), scene.ran()), ("Saw: drop ran", vec!["drop".to_owned()]));
}

#[test]
fn the_callers_yes_never_overrides_a_stricter_rule_old_or_new() {
    let mut scene = trusted();
    let answers = ["ask-session", "ask-each", "deny"].map(|effect| (effect, pending(&mut scene, "drop")));
    for (effect, answering) in answers {
        scene.person.import(&rule(effect));
        for request in [answering, scene.request(json!([[call("drop")]]))] {
            let response = if effect == "deny" { scene.unasked(&request) } else { scene.answered(&request, "deny") };
            assert_has(text(&response), "denied");
        }
        assert_eq!(scene.ran(), NOTHING);
    }
}

#[test]
fn the_callers_no_stands_though_a_rule_has_since_allowed_the_call() {
    let mut scene = trusted();
    let mut answering = pending(&mut scene, "drop");
    scene.person.import(&rule("allow"));
    answering["input"][0]["approve"] = false.into();
    scene.unasked(&answering);
    assert_eq!(scene.ran(), NOTHING);
}

#[test]
fn a_damaged_pending_call_runs_nothing_and_its_file_is_named() {
    let mut scene = trusted();
    let answering = pending(&mut scene, "drop");
    let files = files_in(&scene.machine.home);
    let file = files.iter().find(|file| file.to_string_lossy().contains("/pause-")).unwrap();
    let whole = fs::read_to_string(file).unwrap();
    for (content, words) in [(&whole[..40], "damaged"), (&whole.replace("\"format\":1", "\"format\":2"), "newer")] {
        write(file, content);
        let error = scene.error(&answering).to_string();
        assert!(error.contains(words) && error.contains("pause-"), "{error}");
    }
    assert_eq!(scene.ran(), NOTHING);
}

#[test]
fn the_leave_follows_the_person_into_a_sandbox_and_ends_with_its_invite() {
    let (relay, mut scene) = (Relay::start(), Scene::new());
    scene.person.approve(&["connect", &relay.url]).exits(0);
    scene.let_answer("nightly");
    let sandbox = Machine::sandbox(&scene.person.invite(&["--name", "Cloud"]));
    scene.person.import(&rule_file(&[("allow", "shell", "make")]));
    sandbox.ask_shell("make").end().exits(0);
    let laptop = std::mem::replace(&mut scene.machine, sandbox);
    scene.start_gate("functions", &[]);
    let sandbox = std::mem::replace(&mut scene.machine, laptop);
    let [first, second] = ["search", "drop"].map(|tool| pending(&mut scene, tool));
    scene.unasked(&first);

    scene.machine.run(&["invites", "revoke", "Cloud"]).exits(0);
    eventually("the revocation", || (sandbox.ask_shell("make").end().code == Some(3)).then_some(()));
    assert_has(text(&scene.unasked(&second)), "revoked");
    assert_eq!(scene.ran(), ["search"]);
}
