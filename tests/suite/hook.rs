//! The hook for Claude Code, fed payloads directly.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, write};
use countersign_tests::{binary, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

fn mcp(machine: &Machine, joined: &str, server: Value) -> Value {
    let mut payload = machine.payload(joined, json!({}));
    payload["mcp_server"] = server;
    payload
}

#[test]
fn every_kind_of_tool_is_held() {
    let mut person = Console::start();
    for (tool, input, kind, summary) in [
        ("Bash", json!({ "command": "make" }), "shell", "Run make"),
        ("Monitor", json!({ "command": "make" }), "shell", "Run make"),
        ("PowerShell", json!({ "command": "make" }), "shell", "Run make"),
        ("Read", json!({ "file_path": "/etc/hosts" }), "read", "Read /etc/hosts"),
        ("Grep", json!({ "pattern": "x", "path": "/etc" }), "read", "Read /etc"),
        ("Glob", json!({ "pattern": "/etc/ssh/*" }), "read", "Read /etc/ssh/"),
        ("Edit", json!({ "file_path": "a.rs" }), "write", "Write a.rs"),
        ("NotebookEdit", json!({ "notebook_path": "a.ipynb" }), "write", "Write a.ipynb"),
        ("WebFetch", json!({ "url": "https://example.com" }), "fetch", "Fetch https://example.com"),
        ("mcp__wiki__search", json!({}), "mcp", "Use search on wiki"),
        ("ToolFromTheFuture", json!({ "x": 1 }), "tool", "Use ToolFromTheFuture"),
    ] {
        let hook = person.machine.hook(&person.machine.payload(tool, input.clone()));
        let mut request = person.request();
        request["args"].as_object_mut().unwrap().remove("_search");
        assert_eq!([&request["kind"], &request["summary"], &request["args"]], [&json!(kind), &json!(summary), &input]);
        person.answer(&request, "once");
        hook.end().decides("allow");
    }
}

#[test]
fn rules_go_by_the_true_server_and_tool() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let own = |joined, name: &str| laptop.hook(&mcp(&laptop, joined, json!({ "name": name, "source": "user" })));
    person.answers("always", own("mcp__crm_eu__export", "crm.eu")).decides("allow");
    person.answers("always", own("mcp__a__b__c", "a__b")).decides("allow");
    person.is_not_asked(laptop.ask_tool("crm.eu", "export")).exits(0);
    person.is_not_asked(laptop.ask_tool("a__b", "c")).exits(0);

    person.answers("deny", own("mcp__crm_eu__export", "crm_eu")).decides("deny");
    person.answers("deny", own("mcp__a__b__c", "a")).decides("deny");
    let repositorys = mcp(&laptop, "mcp__crm_eu__export", json!({ "name": "crm.eu", "source": "project" }));
    person.answers("deny", laptop.hook(&repositorys)).decides("deny");

    for joined in ["mcp__a__b__c", "mcp__crm_eu__export"] {
        let _hook = laptop.hook(&mcp(&laptop, joined, Value::Null));
        assert_eq!(person.request()["choices"], json!(["deny", "once"]), "{joined}");
    }
}

#[test]
fn a_deny_binds_every_reading_of_a_rewritten_name() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let call = laptop.ask_tool("a__b", "drop.all");
    let request = person.request();
    person.answer_with(&request, json!({ "answer": "deny", "remember": true }));
    call.end().exits(1);
    for server in [json!({ "name": "a__b" }), Value::Null] {
        person.is_not_asked(laptop.hook(&mcp(&laptop, "mcp__a__b__drop_all", server))).decides("deny");
    }
}

#[test]
fn calls_that_share_a_tool_use_id_are_answered_separately() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let hooks =
        ["/srv/a.txt", "/srv/b.txt"].map(|path| laptop.hook(&laptop.payload("Read", json!({ "file_path": path }))));
    for request in [person.request(), person.request()] {
        person.answer(&request, if request["args"]["file_path"] == "/srv/a.txt" { "once" } else { "deny" });
    }
    hooks.into_iter().zip(["allow", "deny"]).for_each(|(hook, decision)| drop(hook.end().decides(decision)));
}

#[test]
fn a_session_outlives_compaction_and_resuming_but_not_clear() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let call = || laptop.hook(&laptop.payload("Bash", json!({ "command": "make docs" })));
    let event = |name: &str, key: &str, value: &str| {
        assert_eq!(
            laptop.hook(&json!({ "hook_event_name": name, "session_id": "s1", key: value })).end().exits(0).out,
            ""
        );
    };
    person.answers("session", call()).decides("allow");
    event("SessionStart", "source", "compact");
    event("SessionEnd", "reason", "other");
    event("SessionStart", "source", "resume");
    person.is_not_asked(call()).decides("allow");

    event("SessionEnd", "reason", "clear");
    person.answers("deny", call()).decides("deny");
    eventually("the grant to go", || {
        laptop.run(&["rules", "list", "--json", "--sessions"]).out.is_empty().then_some(())
    });
}

#[test]
fn a_hook_that_is_stuck_refuses_by_itself() {
    let laptop = Machine::default();
    let settings =
        json!({ "hooks": { "PreToolUse": [{ "hooks": [{ "command": "countersign hook claude", "timeout": 2 }] }] } });
    write(&laptop.user_folder().join(".claude/settings.json"), settings.to_string());
    let waiting_for_input = laptop.start(&["hook", "claude"]);
    waiting_for_input.end().exits(2).says(r#""permissionDecision":"deny""#).says("time limit");
}

#[test]
fn a_hook_that_ends_while_its_refusal_is_being_written_still_refuses() {
    let laptop = Machine::default();
    let settings =
        json!({ "hooks": { "PreToolUse": [{ "hooks": [{ "command": "countersign hook claude", "timeout": 2 }] }] } });
    write(&laptop.user_folder().join(".claude/settings.json"), settings.to_string());
    let (_unread, mut full) = UnixStream::pair().unwrap();
    full.set_nonblocking(true).unwrap();
    while full.write(&[0; 4096]).is_ok() {}
    full.set_nonblocking(false).unwrap();
    let mut hook = laptop.command(&["hook", "claude"]);
    let mut hook = hook.stdin(Stdio::piped()).stdout(OwnedFd::from(full)).spawn().unwrap();

    // Past the agent's limit, so that the watchdog is stuck in its write when the event comes.
    std::thread::sleep(Duration::from_secs(3));
    let mut event = laptop.payload("Bash", json!({ "command": "make" }));
    event["hook_event_name"] = "PostToolUse".into();
    hook.stdin.take().unwrap().write_all(event.to_string().as_bytes()).unwrap();
    assert_eq!(hook.wait().unwrap().code(), Some(2));
}

#[test]
fn a_request_is_withdrawn_when_only_the_hooks_shell_is_signalled() {
    let mut person = Console::start();
    let payload = person.machine.payload("Bash", json!({ "command": "make docs" })).to_string();
    let mut shell = person.machine.program("sh");
    let shell = Running::fed(shell.args(["-c", "\"$0\" hook claude || exit 2"]).arg(binary("countersign")), payload);
    let request = person.request();
    shell.signal(Signal::TERM);
    person.expect_closed(&request);
}
