use std::fs;

use countersign_tests::acp::Turn;
use countersign_tests::console::Console;
use countersign_tests::isolation::isolated;
use countersign_tests::world::rule_file;
use serde_json::json;

fn each_call_is_one_request_and_only_the_allowed_ones_run(agent: &str, is_hooked: bool) {
    let mut console = Console::start();
    console.import(&rule_file(&[("allow", "shell", "mkdir")]));
    let (machine, project) = (console.machine.clone(), console.machine.project.clone());
    if is_hooked {
        machine.run(&["install", agent]).exits(0);
    }
    let deleting = |a| json!({ "server": "crm.eu", "tool": "delete_record", "args": { "a": a } });
    let steps = [
        json!({ "shell": "mkdir by-rule" }),
        json!({ "shell": "echo once >> allowed" }),
        json!({ "write": project.join("note.txt"), "text": "hello" }),
        deleting(1),
        json!({ "shell": "touch denied" }),
    ];
    let mut turn = Turn::start(&machine, agent, &steps);
    let expected = [
        ("once", "/summary", json!("Run echo once >> allowed")),
        ("once", "/args/content", json!("hello")),
        ("once", "/args", json!({ "a": 1 })),
        ("deny", "/summary", json!("Run touch denied")),
    ];
    for (choice, pointer, shown) in expected {
        let asked = turn.until("a request", |has_ended| {
            assert!(!has_ended, "the turn ended before {shown}");
            console.try_next("request")
        });
        assert_eq!(asked.pointer(pointer), Some(&shown), "{asked}");
        if asked["kind"] == "mcp" {
            assert_eq!((&asked["server"], &asked["tool"]), (&json!("crm.eu"), &json!("delete_record")));
        }
        console.answer(&asked, choice);
    }
    turn.until("the end of the turn", |has_ended| {
        assert_eq!(console.try_next("request"), None);
        has_ended.then_some(())
    });

    assert!(project.join("by-rule").is_dir() && !project.join("denied").exists());
    assert_eq!(fs::read_to_string(project.join("allowed")).unwrap(), "once\n");
    assert_eq!(fs::read_to_string(project.join("note.txt")).unwrap(), "hello");
    assert_eq!(turn.editor_wrote.len(), usize::from(agent != "claude"), "only Claude Code writes files by itself");
    assert_eq!(machine.mcp_calls().len(), 1);
}

#[test]
fn gemini_cli_asks_once_for_each_call() {
    isolated(|| each_call_is_one_request_and_only_the_allowed_ones_run("gemini", false));
}

#[test]
fn qwen_code_asks_once_for_each_call() {
    isolated(|| each_call_is_one_request_and_only_the_allowed_ones_run("qwen", false));
}

#[test]
fn claude_code_asks_once_for_each_call() {
    isolated(|| each_call_is_one_request_and_only_the_allowed_ones_run("claude", false));
}

#[test]
fn claude_code_with_its_hook_asks_once_for_each_call() {
    isolated(|| each_call_is_one_request_and_only_the_allowed_ones_run("claude", true));
}

#[test]
fn qwen_code_with_its_hook_asks_once_for_each_call() {
    isolated(|| each_call_is_one_request_and_only_the_allowed_ones_run("qwen", true));
}
