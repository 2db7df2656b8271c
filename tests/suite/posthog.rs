//! `countersign posthog`, against a mock of PostHog's API.

use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, files_in, rule_file};
use countersign_tests::{assert_has, eventually, rig};
use serde_json::{Value, json};

const KEY: &str = "FAKE-phx-key";

struct Posthog {
    process: Running,
    url: String,
    machine: Machine,
}

impl Posthog {
    fn start(machine: &Machine) -> Self {
        let process = Running::start(machine.program("node").arg(rig("mock-posthog.mjs")).arg(KEY));
        let port = eventually("the mock", || process.line_from(0));
        let url = format!("http://127.0.0.1:{}/api/projects/1/tasks/t1/runs/r1", port.trim());
        Self { process, url, machine: machine.clone() }
    }

    fn attach(&self, options: &[&str]) -> Running {
        Running::start(
            self.machine.command(&[&["posthog", &self.url], options].concat()).env("POSTHOG_PERSONAL_API_KEY", KEY),
        )
    }

    fn seen(&self, key: &str) -> Vec<Value> {
        let lines: Vec<Value> = self.process.out().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        lines.iter().filter_map(|line| line.get(key).cloned()).collect()
    }

    fn order(&mut self, order: Value) {
        let done = self.seen("done").len();
        self.process.type_line(&order.to_string());
        eventually("the mock to obey", || (self.seen("done").len() > done).then_some(()));
    }

    fn emit(&mut self, event: Value) {
        self.order(json!({ "event": event }));
    }

    #[track_caller]
    fn answer_to(&self, id: &str) -> Value {
        eventually(&format!("the answer to {id}"), || {
            self.seen("answer").into_iter().find(|answer| answer["requestId"] == id)
        })
    }

    fn answered(&self) -> Vec<Value> {
        self.seen("answer").iter().map(|answer| answer["requestId"].clone()).collect()
    }
}

fn asking(id: &str, kind: &str, input: Value) -> Value {
    let options = json!([
        { "kind": "allow_always", "name": "Yes, always allow", "optionId": "allow_always" },
        { "kind": "allow_once", "name": "Yes", "optionId": "allow" },
        { "kind": "reject_once", "name": "No, and tell the agent what to do differently", "optionId": "reject" },
    ]);
    let call = json!({ "toolCallId": format!("call-{id}"), "title": "A title", "kind": kind, "rawInput": input });
    json!({ "type": "permission_request", "requestId": id, "options": options, "toolCall": call })
}

fn bash(id: &str, command: &str) -> Value {
    asking(id, "execute", json!({ "command": command, "toolName": "Bash" }))
}

fn notification(method: &str, params: Value) -> Value {
    json!({ "type": "notification", "notification": { "jsonrpc": "2.0", "method": method, "params": params } })
}

fn finished(id: &str) -> Value {
    let update =
        json!({ "sessionUpdate": "tool_call_update", "toolCallId": format!("call-{id}"), "status": "completed" });
    notification("session/update", json!({ "sessionId": "s", "update": update }))
}

fn is_stored_answer(file: &std::path::Path) -> bool {
    file.iter().any(|step| step == "posthog") && file.extension() == Some("json".as_ref())
}

#[track_caller]
fn asked_about(console: &mut Console, command: &str) -> Value {
    let asked = console.request();
    assert_eq!(asked["args"], json!({ "command": command }));
    asked
}

#[test]
fn a_runs_requests_are_answered_by_the_rules_and_the_person() {
    let mut console = Console::start();
    console.import(&rule_file(&[
        ("allow", "shell", "make test"),
        ("deny", "shell", "git push"),
        ("allow", "write", "src/**"),
    ]));
    let mut posthog = Posthog::start(&console.machine);
    let attached = posthog.attach(&[]);
    let edit = json!({ "file_path": "/tmp/workspace/repos/acme/shop/src/a.rs", "content": "", "toolName": "Write" });
    posthog.emit(asking("plan", "switch_mode", json!({ "toolName": "ExitPlanMode" })));
    posthog.emit(json!({ "type": "permission_request", "requestId": 7 }));
    for (event, option) in
        [(bash("a", "make test"), "allow"), (bash("b", "git push"), "reject"), (asking("c", "edit", edit), "allow")]
    {
        posthog.emit(event.clone());
        assert_eq!(posthog.answer_to(event["requestId"].as_str().unwrap())["optionId"], option);
    }

    posthog.emit(asking("d", "other", json!({ "flag": 4, "toolName": "mcp__posthog__delete-flag" })));
    let asked = console.request();
    let shown = ["agent", "project", "server", "tool", "args"].map(|key| asked[key].clone());
    assert_eq!(json!(shown), json!(["posthog", "github.com/acme/shop", "posthog", "delete-flag", { "flag": 4 }]));
    console.answer(&asked, "session");
    assert_eq!(posthog.answer_to("d"), json!({ "requestId": "d", "optionId": "allow" }));

    // What this names in the sandbox cannot be seen from here.
    posthog.emit(bash("e", "cat notes"));
    let asked = asked_about(&mut console, "cat notes");
    console.answer_with(&asked, json!({ "answer": "deny", "reason": "those are private" }));
    assert_eq!(posthog.answer_to("e")["optionId"], "reject");
    assert_has(posthog.answer_to("e")["customInput"].as_str().unwrap(), "those are private");

    posthog.emit(bash("f", "make deploy"));
    let asked = asked_about(&mut console, "make deploy");
    posthog.emit(json!({ "type": "task_run_state", "status": "cancelled" }));
    attached.end().exits(0).says("answer it in PostHog Code").says("The run has ended");
    console.expect_closed(&asked);
    assert_eq!(posthog.answered(), ["a", "b", "c", "d", "e"]);
    eventually("the session's rule to end", || (console.machine.rules().len() == 3).then_some(()));
}

#[test]
fn a_dropped_stream_neither_asks_twice_nor_loses_a_request() {
    let mut console = Console::start();
    let mut posthog = Posthog::start(&console.machine);
    let attached = posthog.attach(&[]);
    posthog.emit(bash("a", "make a"));
    let first = asked_about(&mut console, "make a");

    posthog.order(json!({ "event": bash("b", "make b"), "cut": true }));
    let second = asked_about(&mut console, "make b");
    assert_eq!(posthog.seen("stream"), [Value::Null, json!("1-0")]);
    posthog.order(json!({ "drop": true, "fail": 2 }));
    // The sandbox sends its waiting requests again when PostHog reconnects to it.
    posthog.emit(bash("a", "make a"));
    posthog.emit(bash("c", "make c"));
    let third = asked_about(&mut console, "make c");

    for (request, id) in [(second, "b"), (first, "a"), (third, "c")] {
        console.answer(&request, "once");
        assert_eq!(posthog.answer_to(id)["optionId"], "allow");
    }
    posthog.order(json!({ "status": "completed" }));
    attached.end().exits(0);
    assert_eq!((console.try_next("request"), posthog.answered()), (None, vec![json!("b"), json!("a"), json!("c")]));
}

#[test]
fn a_restart_posts_the_answer_that_was_on_its_way_and_asks_only_what_still_waits() {
    let mut console = Console::start();
    let mut posthog = Posthog::start(&console.machine);
    let attached = posthog.attach(&[]);
    posthog.order(json!({ "event": bash("a", "make a"), "fail": 1_000 }));
    let asked = asked_about(&mut console, "make a");
    posthog.attach(&[]).end().exits(1).says("attached to this run already");
    console.answer(&asked, "once");
    posthog.emit(bash("revoked", "make revoked"));
    let asked = asked_about(&mut console, "make revoked");
    console.answer(&asked, "once");
    let stored = || files_in(&console.machine.home).into_iter().filter(|file| is_stored_answer(file)).count();
    eventually("both answers to be stored", || (stored() == 2).then_some(()));
    drop(attached);
    console.machine.run(&["rules", "add", "deny", "--shell", "make revoked"]).exits(0);

    let resolved = notification("_posthog/permission_resolved", json!({ "requestId": "c" }));
    for event in [bash("b", "make b"), finished("b"), bash("c", "make c"), resolved, bash("d", "make d")] {
        posthog.emit(event);
    }
    posthog.order(json!({ "fail": 0 }));
    let _attached = posthog.attach(&[]);
    assert_eq!(posthog.answer_to("a")["optionId"], "allow");
    assert_eq!(posthog.answer_to("revoked")["optionId"], "reject");
    let asked = asked_about(&mut console, "make d");

    // The person answers it in PostHog's own app.
    posthog.emit(finished("d"));
    console.expect_closed(&asked);
    assert_eq!((console.try_next("request"), posthog.answered().len()), (None, 2));
}

#[test]
fn a_request_that_nobody_answers_is_rejected() {
    let console = Console::start();
    let mut posthog = Posthog::start(&console.machine);
    let _attached = posthog.attach(&["--timeout", "3s"]);
    posthog.emit(bash("a", "make a"));
    assert_eq!(posthog.answer_to("a")["optionId"], "reject");
    assert_has(&posthog.answer_to("a").to_string(), "did not run");
}

#[test]
fn a_wrong_address_or_key_is_refused_with_the_fix() {
    let console = Console::start();
    let posthog = Posthog::start(&console.machine);
    for (url, key, code, words) in [
        (posthog.url.clone(), "", 2, "set POSTHOG_PERSONAL_API_KEY"),
        (posthog.url.clone(), "FAKE-other", 1, "refused the key"),
        (posthog.url.replace("r1", "r2"), KEY, 1, "check its address"),
        (posthog.url.replace("/runs/r1", ""), KEY, 2, "give the run's address"),
        (posthog.url.replace("http:", "ftp:"), KEY, 2, "must begin with https://"),
    ] {
        let ended =
            Running::start(console.machine.command(&["posthog", &url]).env("POSTHOG_PERSONAL_API_KEY", key)).end();
        assert!(!ended.exits(code).says(words).err.contains("FAKE"));
    }
}

#[test]
fn nothing_is_taken_for_granted_of_files_in_the_runs_sandbox() {
    let mut console = Console::start();
    console.import(&rule_file(&[("allow", "shell", "cargo test"), ("allow", "shell", "wc"), ("deny", "read", ".env")]));
    let mut posthog = Posthog::start(&console.machine);
    let _attached = posthog.attach(&[]);
    for (id, line, option) in [("a", "cargo test --workspace", "allow"), ("b", "cargo test && cat .env", "reject")] {
        posthog.emit(bash(id, line));
        assert_eq!(posthog.answer_to(id)["optionId"], option);
    }
    // A default for one part, a glob under a default, and a glob under an allow.
    for line in ["cargo test && cat notes", "cargo test && cat .en*", "wc .en?", "cargo test < .e[n]v"] {
        posthog.emit(bash(line, line));
        let asked = asked_about(&mut console, line);
        console.answer(&asked, "deny");
        assert_eq!(posthog.answer_to(line)["optionId"], "reject");
    }
}

#[test]
fn an_answer_that_posthog_turns_down_for_good_is_not_posted_again() {
    let mut console = Console::start();
    console.import("[[rule]]\neffect = 'allow'\nshell = 'make'");
    let mut posthog = Posthog::start(&console.machine);
    let attached = posthog.attach(&[]);
    for (turned_down, status) in [(1, 400), (2, 409)] {
        posthog.order(json!({ "event": bash(&format!("late {status}"), "make a"), "fail": 1, "with": status }));
        eventually("the answer's end", || {
            (attached.err().matches("did not take an answer").count() == turned_down).then_some(())
        });
    }
    assert!(posthog.answered().is_empty() && !attached.err().contains("trying again"), "{}", attached.err());
}
