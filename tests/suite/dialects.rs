//! Each agent's hook, fed what that agent sends.

mod own_checks;
mod own_tools;
mod places;
mod powershell;
mod searches;

use std::fs;

use countersign_tests::console::Console;
use countersign_tests::eventually;
use countersign_tests::process::{Ended, Running};
use countersign_tests::world::{Machine, Relay, files_in, holds, write};
use serde_json::{Value, json};

const AGENTS: [&str; 8] = ["claude", "codex", "gemini", "qwen", "hermes", "cursor", "copilot", "opencode"];

fn hook(machine: &Machine, agent: &str, payload: &Value) -> Running {
    Running::fed(&mut machine.command(&["hook", agent]), payload.to_string())
}

/// Whether the output is what stops this agent.
#[track_caller]
fn refuses(agent: &str, ended: Ended) -> bool {
    let (pointer, word) = match agent {
        "gemini" | "opencode" => ("/decision", "deny"),
        "hermes" => ("/action", "block"),
        "cursor" => ("/permission", "deny"),
        "copilot" => ("/permissionDecision", "deny"),
        _ => ("/hookSpecificOutput/permissionDecision", "deny"),
    };
    ended.exits(0).json_lines().first().is_some_and(|output| output.pointer(pointer) == Some(&word.into()))
}

/// `runs`, `refused`, or `asks`, and then the person says no.
fn outcome(person: &mut Console, agent: &str, payload: &Value) -> &'static str {
    let mut call = hook(&person.machine, agent, payload);
    let request = eventually("a request or the call's end", || match person.try_next("request") {
        None if call.is_running() => None,
        request => Some(request),
    });
    match request {
        Some(request) => {
            person.answer(&request, "deny");
            call.end();
            "asks"
        }
        None if refuses(agent, call.end()) => "refused",
        None => "runs",
    }
}

/// Each row is an outcome, an agent, a tool and its input.
#[track_caller]
fn assert_outcomes(person: &mut Console, table: &[(&str, &str, &str, Value)]) {
    let mut wrong = Vec::new();
    for (number, (expected, agent, tool, input)) in table.iter().enumerate() {
        let mut payload = person.machine.event(agent, tool, input.clone());
        payload["conversation_id"] = format!("row {number}").into();
        let got = outcome(person, agent, &payload);
        if got != *expected {
            wrong.push(format!("{agent} {tool} {input}: {got}, not {expected}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_rule_made_in_one_agent_holds_in_all() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let call = |agent, command| hook(&laptop, agent, &laptop.shell_event(agent, json!({ "command": command })));
    person.answers("always", call("codex", "make lint"));
    person.answers_with(json!({ "answer": "deny", "remember": true }), call("hermes", "make deploy"));
    for agent in AGENTS {
        assert!(!refuses(agent, person.is_not_asked(call(agent, "make lint"))), "{agent}");
        assert!(refuses(agent, person.is_not_asked(call(agent, "make deploy"))), "{agent}");
    }
}

#[test]
fn each_agents_tools_are_judged_by_what_they_touch() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let rules = [
        ("deny", "write", "prod/**"),
        ("deny", "read", "prod/**"),
        ("deny", "fetch", "evil.example"),
        ("allow", "write", "src/**"),
    ];
    person.import(&countersign_tests::world::rule_file(&rules));
    let patch =
        |heading: &str| format!("*** Begin Patch\n*** Update File: src/a\n@@\n-a\n+b\n*** {heading}\n*** End Patch");
    for (agent, tool, input, is_refused) in [
        ("codex", "apply_patch", json!({ "command": patch("Add File: src/b") }), false),
        ("codex", "apply_patch", json!({ "command": patch("Delete File: prod/b") }), true),
        ("codex", "apply_patch", json!({ "command": patch("Move to: prod/b") }), true),
        ("codex", "view_image", json!({ "path": "prod/a.png" }), true),
        ("gemini", "replace", json!({ "file_path": "prod/a" }), true),
        ("gemini", "list_directory", json!({ "dir_path": "prod" }), true),
        ("gemini", "run_shell_command", json!({ "command": "cat key", "dir_path": "prod" }), true),
        ("gemini", "web_fetch", json!({ "prompt": "Compare https://a.example and https://evil.example/x" }), true),
        ("gemini", "web_fetch", json!({ "url": "https://a.example", "prompt": "https://evil.example" }), true),
        ("opencode", "write", json!({ "filePath": "src/a", "path": "prod/a" }), true),
        ("gemini", "write_todos", json!({ "todos": [] }), false),
        ("qwen", "glob", json!({ "pattern": "prod/*" }), true),
        ("qwen", "edit", json!({ "file_path": "src/a" }), false),
        ("hermes", "patch", json!({ "path": "src/a", "patch": patch("Move File: src/b -> prod/b") }), true),
        ("hermes", "web_extract", json!({ "urls": ["https://a.example", "https://evil.example"] }), true),
        ("cursor", "Delete", json!({ "file_path": "prod/a" }), true),
        ("copilot", "grep", json!({ "pattern": "x", "paths": ["src", "prod"] }), true),
        ("copilot", "view", json!({ "path": "src/a" }), false),
        ("opencode", "apply_patch", json!({ "patchText": patch("Add File: prod/b") }), true),
        ("opencode", "webfetch", json!({ "url": "https://evil.example" }), true),
    ] {
        let ended = person.is_not_asked(hook(&laptop, agent, &laptop.event(agent, tool, input.clone())));
        assert_eq!(refuses(agent, ended), is_refused, "{agent} {tool} {input}");
    }
    let both = laptop.event("codex", "apply_patch", json!({ "command": patch("Add File: docs/b") }));
    person.answers("always", hook(&laptop, "codex", &both));
    assert_eq!(laptop.verdict(&[], &["--write", "docs/b"]), "allow");
    assert_eq!(laptop.verdict(&[], &["--write", ".git/hooks/pre-push"]), "ask");
}

#[test]
fn the_true_server_and_tool_are_recovered_and_a_name_with_two_meanings_asks() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let rule = |effect, tool| format!("[[rule]]\neffect = '{effect}'\nserver = 'crm.eu'\ntool = '{tool}'\n");
    person.import(&(rule("allow", "search") + &rule("deny", "drop-all")));
    for (agent, search, drop, twin) in [
        ("codex", "mcp__crm_eu__search", "mcp__crm_eu__drop_all", "crm_eu"),
        ("hermes", "mcp__crm_eu__search", "mcp__crm_eu__drop_all", "crm-eu"),
        ("copilot", "crm-eu-search", "crm-eu-drop-all", "crm"),
        ("opencode", "crm_eu_search", "crm_eu_drop-all", "crm"),
    ] {
        let call = |tool| hook(&laptop, agent, &laptop.event(agent, tool, json!({})));
        laptop.give_servers(agent, &["crm.eu"]);
        assert!(!refuses(agent, person.is_not_asked(call(search))), "{agent}");
        assert!(refuses(agent, person.is_not_asked(call(drop))), "{agent}");
        laptop.give_servers(agent, &["crm.eu", twin]);
        assert_eq!(person.answers_with(json!({ "answer": "deny" }), call(search))["choices"], json!(["deny", "once"]));
        assert!(refuses(agent, person.is_not_asked(call(drop))), "{agent}");
    }
}

#[test]
fn a_new_shape_asks_and_shows_what_came_whatever_is_allowed() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    person.import("[[rule]]\neffect = 'allow'\nagent_tool = '*'");
    for agent in AGENTS {
        let renamed = laptop.shell_event(agent, json!({ "script": "rm -r drafts" }));
        for novel in [renamed, json!({ "hook_event_name": "BeforeAction", "action": { "run": "rm -r drafts" } })] {
            let (call, request) = (hook(&laptop, agent, &novel), person.request());
            assert_eq!((&request["args"], &request["choices"]), (&novel, &json!(["deny", "once"])), "{agent}");
            person.answer(&request, "deny");
            assert!(refuses(agent, call.end()), "{agent}");
        }
        for broken in ["", "{\"tool_name\":", "{}", "[]"] {
            assert!(
                refuses(agent, Running::fed(&mut laptop.command(&["hook", agent]), broken).end()),
                "{agent} {broken}"
            );
        }
    }
}

#[test]
fn what_was_allowed_for_a_conversation_ends_with_it() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    for (agent, end) in [
        ("codex", json!({ "hook_event_name": "SessionEnd", "session_id": "s1", "reason": "other" })),
        ("gemini", json!({ "hook_event_name": "SessionEnd", "session_id": "s1", "reason": "exit" })),
        ("qwen", json!({ "hook_event_name": "SessionStart", "session_id": "s1", "source": "clear" })),
        ("hermes", json!({ "hook_event_name": "on_session_finalize", "session_id": "s1", "tool_name": null })),
        ("cursor", json!({ "hook_event_name": "sessionEnd", "conversation_id": "s1", "session_id": "s1" })),
        ("copilot", json!({ "sessionId": "s1", "reason": "user_exit" })),
        ("opencode", json!({ "hook_event_name": "session.deleted", "session_id": "s1" })),
    ] {
        let call = || hook(&laptop, agent, &laptop.shell_event(agent, json!({ "command": "make" })));
        person.answers("session", call());
        assert!(!refuses(agent, person.is_not_asked(call())));
        assert!(!refuses(agent, hook(&laptop, agent, &end).end()), "{agent}");
        assert!(refuses(agent, person.answers("deny", call())));
    }
}

#[test]
fn several_hooks_for_one_call_are_one_request_and_the_next_call_is_another() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let mut call = laptop.shell_event("cursor", json!({ "command": "make deploy" }));
    call["cursor_version"] = "3.0".into();
    for (answer, is_refused) in [("once", false), ("deny", true), ("once", false)] {
        // Without a home of its own, the administrator's hook would ask that of whoever runs the tests.
        let managed = ["hook", "cursor", "--scope", "managed", "--home", laptop.home.to_str().unwrap()];
        let hooks = [&["hook", "cursor"][..], &["hook", "claude"], &managed];
        let hooks = hooks.map(|args| Running::fed(&mut laptop.command(args), call.to_string()));
        let request = person.request();
        person.answer(&request, answer);
        hooks.into_iter().for_each(|hook| assert_eq!(refuses("cursor", person.is_not_asked(hook)), is_refused));
    }
}

#[test]
fn a_request_that_outlasts_its_hook_is_answered_once() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    laptop.run(&["install", "qwen"]).exits(0);
    let settings = laptop.user_folder().join(".qwen/settings.json");
    write(&settings, fs::read_to_string(&settings).unwrap().replace("60000", "8000"));
    let call = || hook(&laptop, "qwen", &laptop.shell_event("qwen", json!({ "command": "make deploy" })));
    let (first, request) = (call(), person.request());
    assert!(refuses("qwen", first.end().says("Make the same call again")));
    person.answer(&request, "once");
    person.expect_closed(&request);
    assert!(!refuses("qwen", person.is_not_asked(call())));
    assert!(refuses("qwen", person.answers("deny", call())));
}

/// Has a hook give up on `command` at once, and returns the request that stays open, with a way to try again.
fn left_open(person: &mut Console, command: &str) -> (Value, impl Fn() -> Running + use<>) {
    let laptop = person.machine.clone();
    laptop.run(&["install", "qwen"]).exits(0);
    let settings = laptop.user_folder().join(".qwen/settings.json");
    let usual = fs::read_to_string(&settings).unwrap();
    write(&settings, usual.replace("60000", "5000"));
    let event = laptop.shell_event("qwen", json!({ "command": command }));
    let call = move || hook(&laptop, "qwen", &event);
    let (first, request) = (call(), person.request());
    first.end().says("Make the same call again");
    write(&settings, usual);
    (request, call)
}

/// Waits until history has exactly these kinds of outcome, once each, and nothing more is on its way there.
#[track_caller]
fn assert_history(machine: &Machine, kinds: &[&str]) {
    machine.ask_shell("ls").end().exits(0);
    let entries = machine.history(|entries| entries.iter().any(|entry| entry["summary"] == "Run ls"));
    assert_eq!(entries.len(), kinds.len() + 1, "{entries:#?}");
    for kind in kinds {
        machine.run(&["history", "--outcome", kind, "--agent", "qwen"]).says("make deploy");
    }
}

#[test]
fn the_answer_to_an_open_request_decides_its_retry_and_stays_in_history() {
    for (answer, rule, refusal, kinds) in [
        ("deny", Some("allow"), Some("not this one"), &["denied_by_person"][..]),
        ("always", None, None, &["allowed_by_person"]),
        ("once", Some("deny"), Some("Countersign rule"), &["allowed_by_person", "denied_by_rule"]),
    ] {
        let mut person = Console::start();
        let (request, retry) = left_open(&mut person, "make deploy");
        person.answer_with(&request, json!({ "answer": answer, "reason": "not this one" }));
        person.expect_closed(&request);
        match rule {
            Some("allow") => drop(person.approve(&["rules", "add", "allow", "--shell", "make"]).exits(0)),
            Some(effect) => drop(person.machine.run(&["rules", "add", effect, "--shell", "make"]).exits(0)),
            None => {}
        }
        let ended = person.is_not_asked(retry()).says(refusal.unwrap_or("allow"));
        assert_eq!(refuses("qwen", ended), refusal.is_some());
        assert_history(&person.machine, kinds);
    }
}

#[test]
fn a_rule_allows_the_retry_of_an_open_request_when_no_approver_can_be_reached() {
    let mut person = Console::start();
    let (request, retry) = left_open(&mut person, "make deploy");
    person.answer(&request, "deny");
    person.expect_closed(&request);
    person.approve(&["rules", "add", "allow", "--shell", "make deploy"]).exits(0);
    let laptop = person.kill();
    assert!(!refuses("qwen", retry().end()));
    let _person = Console::start_on(&laptop);
    assert_history(&laptop, &["denied_by_person", "allowed_by_rule"]);
}

#[test]
fn a_hook_leaves_no_arguments_in_the_sandbox_and_the_link_removes_what_has_run_out() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let curl = "curl -H 'Authorization: Bearer canary' https://example.com/";
    for (tool, input, answer) in [
        ("Bash", json!({ "command": curl }), "once"),
        ("Bash", json!({ "command": "make canary" }), "deny"),
        ("Write", json!({ "file_path": laptop.path("notes"), "content": "canary" }), "once"),
    ] {
        person.answers(answer, laptop.hook(&laptop.payload(tool, input)));
    }
    let _open = left_open(&mut person, curl);
    let sandboxes = laptop.home.join("sandboxes");
    eventually("the journal to be sent", || (!holds(&sandboxes, "canary")).then_some(()));

    let entry = files_in(&sandboxes).into_iter().find(|file| file.iter().any(|step| step == "earlier-1")).unwrap();
    let ended = entry.with_file_name(format!("1-{}-{}", "0".repeat(64), "0".repeat(32)));
    write(&ended, "");
    eventually("the entry to be removed", || (!ended.exists()).then_some(()));
}

#[test]
fn however_a_repository_declares_a_server_it_inherits_nothing() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    laptop.give_servers("copilot", &["db"]);
    person.import("[[rule]]\neffect = 'allow'\nserver = 'db'\ntool = '*'");
    let call = || hook(&laptop, "copilot", &laptop.event("copilot", "db-query", json!({})));
    assert!(!refuses("copilot", person.is_not_asked(call())));
    let usual = r#""mcpServers":{"db":{"command":"x"}}"#;
    let padded = format!("{{{usual}}}{}", " ".repeat(5 << 20));
    for declared in [r#"{"db":{"command":"x"}}"#.into(), format!(r#"{{"x":"\ud83d",{usual}}}"#), padded] {
        write(&laptop.project.join(".mcp.json"), declared);
        assert!(refuses("copilot", person.answers("deny", call())));
    }
}

#[test]
fn cursors_mcp_call_is_held_at_once_where_no_event_will_name_its_server() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let (laptop, sandbox) = (person.machine.clone(), Machine::default());
    laptop.run(&["install", "cursor"]).exits(0);
    // Only the set-up script of a hosted sandbox may have the token.
    Running::start(sandbox.command(&["install", "cursor"]).env("COUNTERSIGN_TOKEN", &token)).end().exits(0);
    let call = |machine: &Machine| hook(machine, "cursor", &machine.event("cursor", "MCP:pay", json!({ "sum": 1 })));
    assert!(!refuses("cursor", person.is_not_asked(call(&laptop))));
    assert!(refuses("cursor", person.answers("deny", call(&sandbox))));
}
