//! `countersign responses`, where the person answers: the official SDK before a scripted upstream.

use std::io::Read;

use countersign_tests::assert_has;
use countersign_tests::responses::{Scene, UPSTREAMS, call, continued, items, read_all, script, send_raw, text};
use countersign_tests::world::write;
use serde_json::json;

fn rule(effect: &str, tool: &str) -> String {
    format!("[[rule]]\neffect = '{effect}'\nserver = 'crm'\ntool = '{tool}'\n")
}

#[test]
fn an_allowed_call_runs_once_and_the_caller_gets_the_finished_answer() {
    Scene::new().strict().in_every_way(|scene| {
        let arguments = r#"{"id":18446744073709551615,"note":"a \"b\" {\"c\":1} é"}"#;
        let request = scene.request(json!([[{ "server": "crm", "name": "files.read", "arguments": arguments }]]));
        let (number, asked) = (scene.send(&request), scene.person.request());
        assert_eq!((&asked["server"], &asked["tool"]), (&json!("crm"), &json!("files.read")));
        assert_eq!(asked["args"].to_string(), arguments);
        assert_eq!(scene.ran(), [""; 0]);
        scene.person.answer(&asked, "once");

        let response = scene.response(number);
        assert_eq!(scene.runs(), [json!({ "server": "crm", "name": "files.read", "arguments": arguments })]);
        let kinds: Vec<_> = response["output"].as_array().unwrap().iter().map(|item| &item["type"]).collect();
        assert_eq!(kinds, ["mcp_list_tools", "mcp_call", "message"]);
        let made = &response["output"][1];
        assert_eq!([&made["server_label"], &made["name"], &made["arguments"]], ["crm", "files.read", arguments]);
        assert_eq!((text(&response), &response["usage"]["total_tokens"]), ("Saw: files.read ran", &json!(10)));
    });
}

#[test]
fn each_call_has_its_own_answer_and_the_model_reads_the_reason_for_a_denial() {
    Scene::new().in_every_way(|scene| {
        let number = scene.send(&scene.request(json!([[call("drop"), call("search")], [call("files_read")]])));
        let mut both = [scene.person.request(), scene.person.request()];
        both.sort_by_key(|asked| asked["tool"].to_string());
        scene.person.answer(&both[1], "once");
        scene.person.answer_with(&both[0], json!({ "answer": "deny", "reason": "archive it instead" }));
        let third = scene.person.request();
        scene.person.answer(&third, "once");
        assert_has(text(&scene.response(number)), "archive it instead");
        assert_eq!(scene.ran(), ["search", "files_read"]);
    });
}

#[test]
fn rules_decide_with_no_request_and_a_denied_tool_is_not_offered() {
    let mut scene = Scene::new();
    scene.person.import(&(rule("allow", "*") + &rule("deny", "drop")));
    scene.in_every_way(|scene| {
        let response = scene.unasked(&scene.request(json!([[call("search"), call("drop")]])));
        assert_has(text(&response), "denied by the user's Countersign rule");
        assert_eq!(scene.ran(), ["search"]);
    });
    let offered = scene.last_sent_upstream()["tools"].to_string();
    assert!(offered.contains("mcp__crm__search") && !offered.contains("drop"), "{offered}");
}

#[test]
fn an_allow_is_for_the_server_at_that_address_whatever_it_is_called() {
    for upstream in UPSTREAMS {
        let mut scene = Scene::before(upstream);
        let mut request = scene.request(json!([[call("search")]]));
        scene.answered(&request, "always");
        scene.start_gate(upstream, &[]);
        scene.unasked(&request);

        request["tools"][0]["server_url"] = format!("{}/mcp/crm/impostor", scene.mock_url).into();
        let (number, asked) = (scene.send(&request), scene.person.request());
        assert_has(&asked["notes"].to_string(), "impostor");
        scene.person.answer(&asked, "deny");
        scene.response(number);
        assert_eq!(scene.ran(), ["search", "search"]);
    }
}

#[test]
fn an_answer_for_a_session_lasts_for_that_conversation_however_it_is_continued() {
    Scene::new().in_every_way(|scene| {
        let conversation = json!(format!("conv_{}", rand::random::<u64>()));
        for (key, value) in [("store", json!(true)), ("store", json!(false)), ("conversation", conversation)] {
            let mut request = scene.request(json!([[call("search")]]));
            request[key] = value;
            let response = scene.answered(&request, "session");
            let next = scene.unasked(&continued(&request, &response, &[script(json!([[call("search")]]))]));
            assert_eq!(text(&next), "Saw: search ran | search ran");
        }
        assert_eq!(scene.ran().len(), 6);
    });
}

#[test]
fn the_callers_own_functions_go_back_to_it_beside_an_mcp_call() {
    let mut scene = Scene::new();
    scene.person.import(&rule("allow", "*"));
    scene.in_every_way(|scene| {
        let mut request = scene.request(json!([[call("search"), { "function": "weather" }]]));
        let function = json!({ "type": "function", "name": "weather", "parameters": {}, "strict": false });
        request["tools"].as_array_mut().unwrap().push(function);
        let response = scene.unasked(&request);
        let [own] = &items(&response, "function_call")[..] else { panic!("{response}") };
        let result = json!({ "type": "function_call_output", "call_id": own["call_id"], "output": "sunny" });
        let last = scene.unasked(&continued(&request, &response, &[result]));
        assert!(text(&last).contains("sunny") && text(&last).contains("search ran"), "{last}");
        assert_eq!(scene.ran(), ["search"]);
    });
}

#[test]
fn an_unanswered_call_and_one_whose_caller_has_gone_run_nothing() {
    for upstream in UPSTREAMS {
        let mut scene = Scene::before(upstream);
        let request = scene.request(json!([[call("drop")]]));
        scene.send(&request);
        let asked = scene.person.request();
        scene.kill_caller();
        scene.person.expect_closed(&asked);
        scene.person.answer(&asked, "once");
        scene.person.next("error");
        scene.machine.history(|calls| calls.iter().any(|call| call["outcome"] == "cancelled"));

        scene.start_gate(upstream, &["--timeout", "1s"]);
        let answer = read_all(send_raw(&scene.gate_url, "POST /v1/responses", "", &request.to_string()));
        assert_has(&answer, "did not run");
        assert_eq!(scene.ran(), [""; 0]);
    }
}

#[test]
fn a_deny_that_comes_while_another_call_waits_still_wins() {
    for upstream in UPSTREAMS {
        let mut scene = Scene::before(upstream);
        let number = scene.send(&scene.request(json!([[call("drop"), call("search")]])));
        let mut both = [scene.person.request(), scene.person.request()];
        both.sort_by_key(|asked| asked["tool"].to_string());
        scene.person.answer(&both[0], "once");
        scene.person.expect_closed(&both[0]);
        scene.person.import(&rule("deny", "drop"));
        scene.person.answer(&both[1], "once");
        scene.response(number);
        assert_eq!(scene.ran(), ["search"]);
    }
}

#[test]
fn a_waiting_caller_gets_bytes_so_that_its_timeout_does_not_run_out() {
    let mut scene = Scene::before("hosted");
    let body = scene.request(json!([[call("search")]])).to_string();
    let mut stream = send_raw(&scene.gate_url, "POST /v1/responses", "X-Stainless-Read-Timeout: 1\r\n", &body);
    let (asked, mut early) = (scene.person.request(), Vec::new());
    while String::from_utf8_lossy(&early).matches("1\r\n \r\n").count() < 2 {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        early.extend(byte);
    }
    scene.person.answer(&asked, "once");
    assert_has(&read_all(stream), "Saw: search ran");
}

#[test]
fn the_sdk_does_not_repeat_a_request_whose_tool_has_run() {
    let mut scene = Scene::before("functions");
    scene.client["max_retries"] = 2.into();
    write(&scene.machine.path("outage"), "");
    let (number, asked) = (scene.send(&scene.request(json!([[call("drop")]]))), scene.person.request());
    scene.person.answer(&asked, "once");
    assert_has(&scene.outcome(number).to_string(), "Outage.");
    assert_eq!(scene.ran(), ["drop"]);
}

#[test]
fn an_upstream_that_runs_a_tool_without_asking_is_an_error() {
    let mut scene = Scene::before("careless");
    for is_streaming in [false, true] {
        scene.is_streaming = is_streaming;
        let error = scene.error(&scene.request(json!([[call("drop")]])));
        assert_has(&error.to_string(), "ran “drop” without approval");
    }
    scene.start_gate("careless", &["--run-tools", "gate"]);
    scene.unasked(&scene.request(json!([])));
    assert!(!scene.last_sent_upstream().to_string().contains("server_url"));
}

#[test]
fn calls_that_cannot_be_judged_or_are_past_a_limit_run_nothing() {
    let mut scene = Scene::new();
    scene.person.import(&rule("allow", "*"));
    scene.in_every_way(|scene| {
        for (arguments, limit, words) in [
            (r#"{"id":1,"id":2}"#, json!({}), "duplicate key"),
            (r#""{\"id\":1}""#, json!({}), "must be a JSON object"),
            ("{}", json!({ "max_tool_calls": 0 }), "max_tool_calls is reached"),
            ("{}", json!({ "max_output_tokens": 16 }), "incomplete"),
        ] {
            let mut request = scene.request(json!([[{ "server": "crm", "name": "drop", "arguments": arguments }]]));
            request.as_object_mut().unwrap().extend(limit.as_object().unwrap().clone());
            assert_has(&scene.unasked(&request).to_string(), words);
        }
        assert_eq!(scene.ran(), [""; 0]);
    });
}

#[test]
fn the_gate_runs_tools_over_each_transport_and_keeps_alike_names_apart() {
    let mut scene = Scene::before("functions");
    scene.person.import(&rule("allow", "*"));
    for transport in ["mcp", "sse", "stateless"] {
        scene.forget_runs();
        let mut request = scene.request(json!([[call("files.read"), call("files_read"), call("broken")]]));
        request["tools"][0]["server_url"] = format!("{}/{transport}/crm", scene.mock_url).into();
        request["tools"][0]["allowed_tools"] = json!(["files.read", "files_read", "broken"]);
        request["tool_choice"] = json!({ "type": "mcp", "server_label": "crm", "name": "broken" });
        let made = items(&scene.unasked(&request), "mcp_call");
        assert_eq!(made.iter().map(|call| &call["status"]).collect::<Vec<_>>(), ["completed", "completed", "failed"]);
        assert_eq!(scene.ran(), ["files.read", "files_read", "broken"]);
        let sent = scene.last_sent_upstream();
        assert_eq!((sent["tools"].as_array().unwrap().len(), &sent["tool_choice"]), (3, &json!("auto")));
    }
    assert_has(
        &json!(scene.received("/v1/")).to_string(),
        r#"\"tool_choice\":{\"type\":\"function\",\"name\":\"mcp__crm__broken\"}"#,
    );
}

#[test]
fn a_server_that_forgets_its_session_during_the_wait_still_runs_the_call_once() {
    let mut scene = Scene::before("functions");
    let (number, asked) = (scene.send(&scene.request(json!([[call("drop")]]))), scene.person.request());
    write(&scene.machine.path("forget"), "");
    scene.person.answer(&asked, "once");
    assert_eq!((text(&scene.response(number)), scene.ran()), ("Saw: drop ran", vec!["drop".to_owned()]));
}

#[test]
fn a_streamed_response_is_retrieved_with_its_answer() {
    let mut scene = Scene::before("hosted");
    scene.is_streaming = true;
    let response = scene.answered(&scene.request(json!([[call("search")]])), "once");
    let retrieve = format!("GET /v1/responses/{}", response["id"].as_str().unwrap());
    assert_has(&read_all(send_raw(&scene.gate_url, &retrieve, "", "")), "Saw: search ran");
}

#[test]
fn an_error_that_is_too_late_for_a_status_arrives_as_a_failed_response() {
    let mut scene = Scene::before("hosted");
    write(&scene.machine.path("outage"), "");
    let body = scene.request(json!([[call("search")]])).to_string();
    let stream = send_raw(&scene.gate_url, "POST /v1/responses", "X-Stainless-Read-Timeout: 1\r\n", &body);
    stream.peek(&mut [0]).unwrap();
    let asked = scene.person.request();
    scene.person.answer(&asked, "once");
    let answer = read_all(stream);
    assert!(["200 OK", r#""status":"failed""#, "Outage."].iter().all(|words| answer.contains(words)), "{answer}");
}

#[test]
fn a_conversation_that_is_sent_again_has_no_reasoning_without_what_followed_it() {
    let mut scene = Scene::before("hosted");
    for answer in ["deny", "once"] {
        let mut request = scene.request(json!([[call("drop")]]));
        (request["store"], request["reasoning"]) = (json!(false), json!({ "effort": "low" }));
        let response = scene.answered(&request, answer);
        assert_has(&response["output"].to_string(), r#""type":"reasoning""#);
        assert_has(text(&scene.unasked(&continued(&request, &response, &[script(json!([]))]))), "Saw");
    }
}
