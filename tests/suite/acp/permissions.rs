use countersign_tests::acp::{Wire, notification, request};
use countersign_tests::assert_has;
use countersign_tests::console::Console;
use countersign_tests::world::{Machine, rule_file, write};
use serde_json::{Value, json};

use super::{answered, passes, permission, shell, update, usual_options, with};

#[test]
fn a_permission_is_answered_by_the_person_and_never_with_the_agents_own_always() {
    let mut console = Console::start();
    let mut wire = Wire::open(&console.machine);
    let deploy = permission("s1", shell("make deploy"));

    let prompt = json!([{ "type": "text", "text": "Ship it" }, { "type": "resource_link", "uri": "file:///a" }]);
    wire.exchange("session/prompt", json!({ "sessionId": "s1", "prompt": prompt }), json!({}));
    wire.agent_says(&deploy);
    let asked = console.request();
    assert_eq!([&asked["conversation"], &asked["prompt"]], ["Ship it"; 2]);
    assert_eq!((&asked["kind"], &asked["args"]["command"]), (&json!("shell"), &json!("make deploy")));
    console.answer_with(&asked, json!({ "answer": "deny", "reason": "not on a Friday" }));
    let refusal = wire.agent_hears();
    assert_eq!(refusal["result"]["outcome"], json!({ "outcome": "selected", "optionId": "n" }));
    assert_has(&refusal["result"]["_meta"].to_string(), "not on a Friday");

    for choice in ["once", "always"] {
        answered(&mut console, &mut wire, &deploy, choice);
        assert_eq!(wire.selected(), "y");
    }
    wire.agent_says(&deploy);
    assert_eq!(wire.selected(), "y");
    wire.editor_heard_nothing();
    // The rule is Countersign's, so it holds in every front.
    console.is_not_asked(console.machine.ask_shell("make deploy")).exits(0);
}

#[test]
fn only_a_plain_yes_or_no_is_ever_selected() {
    let mut console = Console::start();
    console.import(&rule_file(&[("allow", "shell", "make"), ("deny", "shell", "rm")]));
    let mut wire = Wire::open(&console.machine);
    let switching = ("proceed_once_and_switch_to_default", "Switch to Default Mode and allow once", "allow_once");
    let (always, never) = (("a", "Yes", "allow_always"), ("r", "No", "reject_always"));
    // No expected option means that the person picks one in the editor.
    let table: [(_, &[_], _); 8] = [
        ("make", &[switching, ("proceed_once", "Allow", "allow_once")], Some("proceed_once")),
        ("make", &[switching], None),
        ("make", &[("acceptEdits", "Yes", "allow_once")], None),
        ("make", &[("red", "Red", "allow_once"), ("blue", "Blue", "allow_once")], None),
        ("make", &[always, ("a", "Yes", "allow_once")], None),
        ("make", &[always, never], None),
        ("rm x", &[always, never], Some("cancelled")),
        ("rm x", &[], Some("cancelled")),
    ];
    for (command, options, expected) in table {
        let options = options.iter().map(|(id, name, kind)| json!({ "optionId": id, "name": name, "kind": kind }));
        let message = with(permission("s1", shell(command)), "/params/options", options.collect());
        match expected {
            Some(option) => {
                wire.agent_says(&message);
                assert_eq!(wire.selected(), option, "{message}");
            }
            None => passes(&mut wire, &message),
        }
    }
    passes(&mut wire, &permission("s1", json!({ "toolCallId": "p", "kind": "switch_mode" })));
    passes(&mut wire, &permission("s1", json!({ "toolCallId": "q", "_meta": { "toolName": "ask_user_question" } })));
    assert_eq!(console.try_next("request"), None);
}

#[test]
fn each_shape_of_tool_call_meets_the_rule_for_it_and_a_doubtful_one_asks() {
    let mut console = Console::start();
    let mcp = "[[rule]]\neffect = 'allow'\nserver = 'wiki'\ntool = 'search'\n";
    let rules = [
        ("allow", "shell", "make"),
        ("allow", "write", "src/**"),
        ("deny", "write", "locked/**"),
        ("allow", "fetch", "example.com"),
    ];
    console.import(&(rule_file(&rules) + mcp));
    let mut wire =
        Wire::open_as(&console.machine, &[], json!({ "protocolVersion": 1, "agentInfo": { "name": "gemini-cli" } }));
    let at = |name: &str| json!({ "path": console.machine.project.join(name) });
    let gemini = |title: &str, details: &str| {
        let content = json!([{ "type": "content", "content": { "type": "text", "text": details } }]);
        json!({ "toolCallId": "run_shell_command__1", "kind": "execute", "title": title, "content": content })
    };
    let codex = json!({ "server": "wiki", "tool": "search", "arguments": { "a": 1 } });
    let moved =
        json!([{ "type": "diff", "changes": [{ "operation": "move", "oldPath": "locked/a", "path": "src/a" }] }]);
    let table = [
        ("y", json!({ "kind": "execute", "rawInput": { "command": ["bash", "-lc", "make all"] } })),
        ("y", gemini("make all", "[current working directory /x] (Build [all])")),
        ("y", json!({ "kind": "edit", "locations": [at("src/a.rs")] })),
        ("y", json!({ "kind": "fetch", "rawInput": { "url": "https://example.com/a" } })),
        ("y", json!({ "rawInput": {}, "_meta": { "claudeCode": { "toolName": "mcp__wiki__search" } } })),
        ("n", json!({ "kind": "edit", "rawInput": { "file_path": "src/a.rs" }, "locations": [at("locked/b")] })),
        ("y", json!({ "kind": "execute", "rawInput": codex, "_meta": { "is_mcp_tool_call": true } })),
        ("ask", json!({ "kind": "execute", "rawInput": codex })),
        ("n", json!({ "kind": "move", "content": moved })),
        ("n", gemini("make > b", "[in locked]")),
        ("n", json!({ "kind": "execute", "rawInput": { "command": "make > b", "cwd": "locked" } })),
        ("ask", json!({ "kind": "execute", "title": "make" })),
        ("ask", json!({ "kind": "execute", "rawInput": { "command": "make", "host": "production" } })),
        ("ask", json!({ "kind": "execute", "rawInput": { "command": "make" }, "_meta": { "toolName": "PowerShell" } })),
        (
            "ask",
            json!({ "kind": "execute", "rawInput": { "command": "make" }, "_meta": { "toolName": "mcp__ssh__run" } }),
        ),
        ("ask", gemini("make", "[in src] (x)/../../..]")),
        ("ask", json!({ "kind": "edit", "locations": [at("src/a.rs"), at("Cargo.toml")] })),
        ("ask", json!({ "kind": "move", "locations": [at("src/a.rs")] })),
        ("ask", json!({ "_meta": { "gemini-cli": { "mcp": { "server_name": "wiki", "tool_name": "search" } } } })),
        ("ask", json!({ "rawInput": { "toolName": "mcp__wiki__search" } })),
        ("ask", json!({ "title": "TodoWrite", "kind": "think" })),
        ("ask", json!({ "toolCallId": "nothing-else" })),
    ];
    for (expected, call) in table {
        wire.agent_says(permission("s1", call.clone()));
        if expected == "ask" {
            let asked = console.request();
            console.answer(&asked, "deny");
        }
        assert_eq!(wire.selected(), expected.replace("ask", "n"), "{call}");
    }
}

#[test]
fn a_repositorys_server_inherits_no_allow_from_the_persons_own() {
    let mut console = Console::start();
    console.import("[[rule]]\neffect = 'allow'\nserver = 'wiki'\ntool = 'search'\n");
    write(&console.machine.project.join(".mcp.json"), console.machine.mcp_config(&["wiki"]));
    for agent in ["claude-agent-acp", "qwen-code", "another"] {
        let mut wire =
            Wire::open_as(&console.machine, &[], json!({ "protocolVersion": 1, "agentInfo": { "name": agent } }));
        let call = json!({ "rawInput": {}, "_meta": { "toolName": "mcp__wiki__search" } });
        assert_eq!(answered(&mut console, &mut wire, &permission("s1", call), "deny")["server"], "wiki");
        assert_eq!(wire.selected(), "n");
    }
}

#[test]
fn an_unknown_call_is_shown_as_it_came_and_cannot_be_remembered() {
    let mut console = Console::start();
    let mut wire = Wire::open(&console.machine);
    let call = r#"{"toolCallId":"c","title":"Wire money","kind":"pay","rawInput":{"cents":18446744073709551616}}"#;
    wire.agent_says(permission("s1", json!("CALL")).to_string().replace("\"CALL\"", call));
    let asked = console.request();
    assert_eq!((&asked["tool"], &asked["choices"]), (&json!("Wire money"), &json!(["deny", "once"])));
    assert_has(&console.process.out(), r#""rawInput":{"cents":18446744073709551616}"#);
}

#[test]
fn a_request_is_completed_by_the_updates_of_its_own_conversation() {
    let mut console = Console::start();
    console.import(&rule_file(&[("allow", "shell", "make")]));
    let mut wire = Wire::open(&console.machine);
    wire.new_session("s2", json!([]));
    passes(&mut wire, &update("s1", with(shell("rm -r drafts"), "/sessionUpdate", json!("tool_call"))));
    let patch = json!({ "sessionUpdate": "tool_call_update", "toolCallId": "c1", "kind": null, "rawInput": { "command": "make" } });
    passes(&mut wire, &update("s1", patch));

    wire.agent_says(permission("s1", json!({ "toolCallId": "c1" })));
    assert_eq!(wire.selected(), "y");
    let asked = answered(&mut console, &mut wire, &permission("s2", json!({ "toolCallId": "c1" })), "deny");
    assert_eq!((asked["kind"].as_str(), wire.selected().as_str()), (Some("tool"), "n"));
}

#[test]
fn what_is_allowed_for_one_conversation_holds_in_no_other() {
    let mut console = Console::start();
    let (mut wire, mut other_window) = (Wire::open(&console.machine), Wire::open(&console.machine));
    wire.new_session("s2", json!([]));
    let deploy = |session| permission(session, shell("make deploy"));
    answered(&mut console, &mut wire, &deploy("s1"), "session");
    wire.agent_says(deploy("s1"));
    assert_eq!([wire.selected(), wire.selected()], ["y", "y"]);

    for (wire, session) in [(&mut wire, "s2"), (&mut other_window, "s1")] {
        answered(&mut console, wire, &deploy(session), "deny");
        assert_eq!(wire.selected(), "n");
    }
    wire.editor.process.child.stdin.take();
    countersign_tests::eventually("the session's rule to end", || console.machine.rules().is_empty().then_some(()));
}

#[test]
fn two_calls_with_one_tool_call_id_are_answered_apart() {
    let mut console = Console::start();
    let mut wire = Wire::open(&console.machine);
    let asked = [(json!(1), "make purge"), (json!("1"), "make docs")].map(|(id, command)| {
        wire.agent_says(with(permission("s1", shell(command)), "/id", id));
        console.request()
    });
    for (request, choice, id, option) in [(&asked[1], "once", json!("1"), "y"), (&asked[0], "deny", json!(1), "n")] {
        console.answer(request, choice);
        let heard = wire.agent_hears();
        assert_eq!((&heard["id"], &heard["result"]["outcome"]["optionId"]), (&id, &json!(option)));
    }
}

#[test]
fn a_cancel_voids_the_requests_of_its_conversation_and_no_others() {
    let mut console = Console::start();
    let mut wire = Wire::open(&console.machine);
    wire.new_session("s2", json!([]));
    let [first, second] = [("s1", 1), ("s2", 2)].map(|(session, id)| {
        wire.agent_says(with(permission(session, shell("make deploy")), "/id", json!(id)));
        console.request()
    });

    wire.editor.says(notification("session/cancel", json!({ "sessionId": "s1" })));
    assert_eq!(wire.agent_hears()["method"], "session/cancel");
    assert_eq!(wire.selected(), "cancelled");
    console.expect_closed(&first);
    console.answer(&first, "once");
    assert_has(&console.next("error").to_string(), "already settled");
    // This one crossed the cancel on its way.
    wire.agent_says(permission("s1", shell("make more")));
    assert_eq!(wire.selected(), "cancelled");

    passes(&mut wire, &notification("$/cancel_request", json!({ "requestId": 2 })));
    let heard = wire.agent_hears();
    assert_eq!((&heard["id"], &heard["result"]["outcome"]), (&json!(2), &json!({ "outcome": "cancelled" })));
    console.expect_closed(&second);
}

#[test]
fn with_no_answer_or_no_approver_the_call_is_rejected() {
    let console = Console::start();
    for (machine, why) in [(&console.machine, "did not run"), (&Machine::default(), "unreachable")] {
        let mut wire = Wire::open_as(machine, &["--timeout", "3s"], json!({ "protocolVersion": 1 }));
        wire.agent_says(permission("s1", shell("make deploy")));
        let heard = wire.agent_hears();
        assert_eq!(heard["result"]["outcome"]["optionId"], "n");
        assert_has(&heard.to_string(), why);
    }
}

#[test]
fn version_2_subjects_are_judged_and_a_batch_is_answered_as_one() {
    let mut console = Console::start();
    console.import(&rule_file(&[("allow", "shell", "make"), ("deny", "shell", "rm")]));
    let mut wire = Wire::open_as(&console.machine, &[], json!({ "protocolVersion": 2 }));
    let about = |id: u32, subject: Value| {
        let params = json!({ "sessionId": "s1", "title": "Go on?", "subject": subject, "options": usual_options() });
        request(id, "session/request_permission", params)
    };
    passes(&mut wire, &update("s1", with(shell("make"), "/sessionUpdate", json!("tool_call_update"))));
    let other = request(5, "_vendor/ping", json!({}));
    wire.agent_says(json!([
        about(1, json!({ "type": "tool_call", "toolCall": { "toolCallId": "c1" } })),
        about(2, json!({ "type": "command", "command": "rm x", "cwd": console.machine.project })),
        about(3, json!({ "type": "tool_call", "toolCall": { "toolCallId": "c1", "rawInput": null } })),
        about(4, json!({ "type": "_new", "command": "make", "cwd": "/" })),
        other,
    ]));
    assert_eq!(wire.editor.hears(), other);
    wire.editor.says(json!({ "jsonrpc": "2.0", "id": 5, "result": {} }));
    for _ in 0..2 {
        let asked = console.request();
        console.answer(&asked, if asked["tool"] == "Go on?" { "once" } else { "deny" });
    }
    let mut responses = wire.agent_hears().as_array().unwrap().clone();
    responses.sort_by_key(|response| response["id"].as_u64());
    let selected: Value = responses.iter().map(|response| response["result"]["outcome"]["optionId"].clone()).collect();
    assert_eq!(selected, json!(["y", "n", "n", "y", null]));
}
