//! What each answer does, and what it remembers.

use countersign_tests::console::Console;
use countersign_tests::world::{Machine, Relay};
use serde_json::json;

#[test]
fn a_request_shows_the_call_and_who_asks() {
    let mut person = Console::start();
    let args = r#"{"title":"Hi","n":18446744073709551615}"#;
    let call = person.machine.ask(&["--server", "github", "--tool", "create_issue", "--args", args, "--json"]);
    let request = person.request();
    for (field, expected) in [
        ("kind", json!("mcp")),
        ("server", json!("github")),
        ("tool", json!("create_issue")),
        ("args", json!({ "title": "Hi", "n": u64::MAX })),
        ("choices", json!(["deny", "once", "session", "always"])),
        ("invite", json!("This computer")),
        ("project", json!("example.com/acme/shop")),
        ("branch", json!("main")),
    ] {
        assert_eq!(request[field], expected, "{field}");
    }
    person.answer(&request, "once");
    assert_eq!(call.end().exits(0).json_lines()[0]["outcome"], "allowed");
    person.expect_closed(&request);
}

#[test]
fn allow_once_and_deny_store_no_rule() {
    let mut person = Console::start();
    for (answer, code) in [("once", 0), ("deny", 1), ("once", 0)] {
        person.answers(answer, person.machine.ask_shell("make docs")).exits(code);
    }
    assert!(person.machine.rules().is_empty());
}

#[test]
fn a_denial_carries_the_reason_and_can_be_remembered() {
    let mut person = Console::start();
    let call = person.machine.ask_tool("github", "merge");
    let request = person.request();
    person.answer_with(&request, json!({ "answer": "deny", "reason": "open a draft instead", "remember": true }));
    call.end().exits(1).says("The user denied").says("open a draft instead").says("Do not retry");
    person.is_not_asked(person.machine.ask_tool("github", "merge")).exits(1).says("open a draft instead");
}

#[test]
fn a_remembered_denial_is_narrow_unless_the_person_widens_it() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let verdict = |line| laptop.verdict(&[], &["--shell", line]);
    for (denied, other) in [("git commit -m wip", "git commit -m done"), ("acmectl sync --all", "acmectl sync")] {
        person.answers_with(json!({ "answer": "deny", "remember": true }), laptop.ask_shell(denied));
        assert_eq!([verdict(denied), verdict(other)], ["deny", "ask"]);
    }
    let wide = json!({ "answer": "deny", "remember": true, "breadth": "subcommand" });
    person.answers_with(wide, laptop.ask_shell("git commit -m again"));
    assert_eq!(verdict("git commit -m done"), "deny");

    let merge = |args| laptop.ask(&["--server", "github", "--tool", "merge", "--args", args]);
    person.answers_with(json!({ "answer": "deny", "remember": true }), merge(r#"{"pull":1}"#));
    person.is_not_asked(merge(r#"{"pull":1}"#)).exits(1);
    person.answers("once", merge(r#"{"pull":2}"#)).exits(0);
}

#[test]
fn always_outlives_every_restart_and_covers_one_tool() {
    let mut person = Console::start();
    person.answers("always", person.machine.ask_tool("wiki", "search")).exits(0);
    person.machine.kill_link();
    let mut person = person.restart();
    person.is_not_asked(person.machine.ask(&["--server", "wiki", "--tool", "search", "--args", r#"{"q":1}"#])).exits(0);
    person.answers("deny", person.machine.ask_tool("wiki", "delete_page")).exits(1);
}

#[test]
fn always_covers_that_call_and_not_its_neighbours() {
    let mut person = Console::start();
    let tool = |server, tool| vec!["--server", server, "--tool", tool];
    for (allowed, neighbours) in [
        (tool("crm.eu", "export_contacts"), vec![tool("crm_eu", "export_contacts"), tool("CRM.EU", "export_contacts")]),
        (tool("a__b", "c"), vec![tool("a", "b__c")]),
        (tool("shell", "make docs"), vec![vec!["--shell", "make docs"]]),
        (tool("star", "*"), vec![tool("star", "drop")]),
        (
            vec!["--shell", "make lint"],
            vec![vec!["--shell", "make lint purge"], vec!["--shell", "make lint; make purge"]],
        ),
        (vec!["--write", "a*.txt"], vec![vec!["--write", "ab.txt"], vec!["--write", "sub/a*.txt"]]),
        (vec!["--read", "/etc/hosts"], vec![vec!["--write", "/etc/hosts"], vec!["--read", "/etc/hosts.allow"]]),
        (vec!["--fetch", "https://example.com/a"], vec![vec!["--fetch", "https://example.com/a?secret=1"]]),
    ] {
        let breadth = if allowed[0] == "--server" { "tool" } else { "exact" };
        person.answers_with(json!({ "answer": "always", "breadth": breadth }), person.machine.ask(&allowed));
        person.is_not_asked(person.machine.ask(&allowed)).exits(0);
        for neighbour in neighbours {
            person.answers("deny", person.machine.ask(&neighbour)).exits(1);
        }
    }
}

#[test]
fn a_new_sandbox_has_the_rules_even_while_the_approver_is_off() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let first = Machine::sandbox(&token);
    for call in [["--shell", "make docs"], ["--read", "/etc/hosts"]] {
        person.answers("always", first.ask(&call)).exits(0);
    }
    let laptop = person.kill();
    let second = Machine::sandbox(&token);
    second.ask_shell("make docs").end().exits(0);
    second.ask(&["--read", "/etc/hosts"]).end().exits(0);

    let person = Console::start_on(&laptop);
    let history = person.machine.history(|entries| entries.len() == 4);
    let deciders: Vec<_> = history.iter().map(|entry| entry["decided_by"].as_str().unwrap()).collect();
    assert_eq!(deciders, ["person", "person", "rule", "rule"]);
    assert!(history.iter().all(|entry| entry["outcome"] == "allowed" && entry["invite"] == "Cloud"));
}

#[test]
fn a_removed_rule_is_asked_again_here_and_in_sandboxes() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let (laptop, sandbox) = (person.machine.clone(), Machine::sandbox(&token));
    person.answers("always", sandbox.ask_tool("desk", "list_tickets")).exits(0);
    person.is_not_asked(laptop.ask_tool("desk", "list_tickets")).exits(0);

    sandbox.kill_link();
    laptop.run(&["rules", "remove", laptop.rules()[0]["id"].as_str().unwrap()]).exits(0);
    assert!(laptop.rules().is_empty());
    for machine in [laptop, sandbox] {
        person.answers("deny", machine.ask_tool("desk", "list_tickets")).exits(1);
    }
}

#[test]
fn a_session_is_one_conversation_in_one_sandbox() {
    let mut person = Console::start();
    let token = person.invite(&[]);
    let (first, second) = (Machine::sandbox(&token), Machine::sandbox(&token));
    let call = |machine: &Machine, session| machine.ask(&["--shell", "make docs", "--session", session]);
    person.answers("session", call(&first, "a")).exits(0);
    first.kill_link();
    let mut person = person.restart();
    person.is_not_asked(call(&first, "a")).exits(0);
    person.answers("deny", call(&first, "b")).exits(1);
    person.answers("deny", call(&second, "a")).exits(1);
    assert!(person.machine.rules().is_empty());
}

#[test]
fn an_answer_settles_only_the_request_that_it_names() {
    let mut person = Console::start();
    let mut purge = person.machine.ask_shell("make purge");
    let purge_request = person.request();
    person.answers("once", person.machine.ask_shell("make docs")).exits(0);
    for id in ["00000000000000000000000000000000", "nonsense"] {
        person.answer(&json!({ "id": id }), "once");
        assert_eq!(person.next("error")["id"], id);
    }
    assert!(purge.is_running());
    person.answer(&purge_request, "deny");
    purge.end().exits(1);
}

#[test]
fn a_second_answer_is_told_that_the_request_is_settled() {
    let mut person = Console::start();
    let order = person.machine.ask_tool("shop", "create_order");
    let request = person.request();
    person.answer(&request, "once");
    person.answer(&request, "always");
    order.end().exits(0);
    assert!(person.next("error")["message"].as_str().unwrap().contains("already settled"));
    assert!(person.machine.rules().is_empty());
    person.answers("deny", person.machine.ask_tool("shop", "create_order")).exits(1);
}

#[test]
fn a_new_rule_settles_the_requests_that_it_covers() {
    let mut person = Console::start();
    let calls: Vec<_> = (0..5).map(|_| person.machine.ask_tool("wiki", "search")).collect();
    let requests: Vec<_> = calls.iter().map(|_| person.request()).collect();
    person.answer(&requests[2], "always");
    calls.into_iter().for_each(|call| drop(call.end().exits(0)));
    assert_eq!(person.machine.rules().len(), 1);
}

#[test]
fn a_cancelled_call_is_withdrawn_and_a_late_answer_does_nothing() {
    let mut person = Console::start();
    let call = person.machine.ask_tool("db", "drop_table");
    let request = person.request();
    drop(call);
    person.expect_closed(&request);
    person.answer(&request, "always");
    person.next("error");
    assert!(person.machine.rules().is_empty());
    assert_eq!(person.machine.history(|entries| !entries.is_empty())[0]["outcome"], "cancelled");
}

#[test]
fn no_answer_is_reported_as_no_answer() {
    let mut person = Console::start();
    person.answers("once", person.machine.ask_shell("make warm")).exits(0);
    let call = person.machine.ask(&["--shell", "make release", "--timeout", "3s"]);
    let request = person.request();
    let ended = call.end().exits(3).says("no answer");
    assert!(!ended.err.contains("denied") && !ended.err.contains("refused"), "{ended:?}");
    person.expect_closed(&request);
    assert_eq!(person.machine.history(|entries| entries.len() == 2)[1]["outcome"], "unanswered");
}

#[test]
fn a_change_that_widens_needs_a_yes() {
    let mut person = Console::start();
    let denied = person.answers("deny", person.machine.start(&["invite"])).exits(1);
    assert_eq!(denied.out, "");

    let invite = person.machine.start(&["invite"]);
    let request = person.request();
    person.answer(&request, "always");
    assert!(person.next("error")["message"].as_str().unwrap().contains("not offered"));
    drop(invite);
    person.expect_closed(&request);
}
