use countersign_tests::acp::{Wire, notification, request};
use countersign_tests::assert_has;
use countersign_tests::console::Console;
use countersign_tests::world::{files_in, rule_file, write};
use serde_json::{Value, json};

use super::{answered, passes, permission, shell, update, with};

fn writing(wire: &Wire, name: &str, content: &str) -> Value {
    request(
        2,
        "fs/write_text_file",
        json!({ "sessionId": "s1", "path": wire.machine.project.join(name), "content": content }),
    )
}

fn terminal(command: &str, args: &[&str]) -> Value {
    request(3, "terminal/create", json!({ "sessionId": "s1", "command": command, "args": args }))
}

/// Has the agent say `message`, which must ask, and denies it.
#[track_caller]
fn asks(console: &mut Console, wire: &mut Wire, message: &Value) {
    answered(console, wire, message, "deny");
    assert_has(&wire.agent_hears().to_string(), "The user denied this call");
}

#[test]
fn the_editor_gets_only_the_reads_writes_and_commands_that_are_allowed() {
    let mut console = Console::start();
    console.import(&rule_file(&[("allow", "shell", "make"), ("deny", "shell", "rm"), ("deny", "read", "private/**")]));
    let mut wire = Wire::open(&console.machine);
    let project = console.machine.project.clone();
    let reading = |name| request(4, "fs/read_text_file", json!({ "sessionId": "s1", "path": project.join(name) }));

    for allowed in [reading("README.md"), terminal("make", &["a; rm b"]), request(5, "terminal/output", json!({}))] {
        passes(&mut wire, &allowed);
    }
    for denied in [reading("private/a"), terminal("make && rm x", &[]), terminal("/bin/sh", &["-c", "rm x"])] {
        wire.agent_says(&denied);
        assert_has(wire.agent_hears()["error"]["message"].as_str().unwrap(), "denied by the user's Countersign rule");
    }
    let preloading =
        with(terminal("make", &["all"]), "/params/env", json!([{ "name": "LD_PRELOAD", "value": "./x.so" }]));
    let new_method = request(6, "fs/delete_file", json!({ "sessionId": "s1", "path": "/a" }));
    let of_no_conversation = with(reading("README.md"), "/params/sessionId", json!("s9"));
    for unknown in [reading(".env"), writing(&wire, "a.txt", "a"), preloading, new_method, of_no_conversation] {
        asks(&mut console, &mut wire, &unknown);
    }
    wire.editor_heard_nothing();

    let approved = writing(&wire, "a.txt", "hello");
    assert_eq!(answered(&mut console, &mut wire, &approved, "once")["args"]["content"], "hello");
    assert_eq!(wire.editor.hears(), approved);

    wire.agent_says(&approved);
    console.request();
    wire.editor.says(notification("session/cancel", json!({ "sessionId": "s1" })));
    assert_eq!([wire.agent_hears(), wire.agent_hears()][1]["error"]["code"], -32800);
    wire.editor_heard_nothing();
}

#[test]
fn a_permission_covers_its_own_write_or_command_once_and_nothing_else() {
    let mut console = Console::start();
    let mut wire = Wire::open(&console.machine);
    wire.new_session("s2", json!([]));
    let file = console.machine.project.join("a.txt");
    write(&file, "one two\n");
    let edit = |old, new| json!({ "toolCallId": "c1", "kind": "edit", "content": [{ "type": "diff", "path": file, "oldText": old, "newText": new }] });
    let (edited, deploy) = (writing(&wire, "a.txt", "one three\n"), terminal("make", &["deploy"]));
    let table = [
        (edit("one two\n", "one three\n"), edited.clone(), writing(&wire, "b.txt", "one three\n")),
        (edit("two", "three"), edited.clone(), writing(&wire, "a.txt", "one three\nand more\n")),
        (edit("two", "three"), edited.clone(), with(edited, "/params/sessionId", json!("s2"))),
        (shell("make deploy"), deploy.clone(), with(deploy.clone(), "/params/cwd", json!("/"))),
        (
            shell("make a && make b"),
            terminal("bash", &["-c", "make a && make b"]),
            terminal("make", &["a", "&&", "make", "b"]),
        ),
    ];
    for (call, covered, other) in &table {
        answered(&mut console, &mut wire, &permission("s1", call.clone()), "once");
        assert_eq!(wire.selected(), "y");
        asks(&mut console, &mut wire, other);
        passes(&mut wire, covered);
        asks(&mut console, &mut wire, covered);
    }
    let history = console.machine.history(|entries| entries.len() >= 3 * table.len());
    assert_eq!(history.iter().filter(|entry| entry["outcome"] == "allowed").count(), table.len());

    answered(&mut console, &mut wire, &permission("s1", shell("make deploy")), "once");
    assert_eq!(wire.selected(), "y");
    passes(
        &mut wire,
        &update("s1", json!({ "sessionUpdate": "tool_call_update", "toolCallId": "c1", "status": "completed" })),
    );
    asks(&mut console, &mut wire, &deploy);

    answered(&mut console, &mut wire, &permission("s1", shell("make deploy")), "once");
    assert_eq!(wire.selected(), "y");
    console.machine.run(&["rules", "add", "deny", "--shell", "make deploy"]).exits(0);
    wire.agent_says(&deploy);
    assert_has(&wire.agent_hears().to_string(), "Countersign rule");
}

#[test]
fn the_agents_hook_and_the_acp_front_ask_once_in_either_order() {
    let mut console = Console::start();
    let machine = console.machine.clone();
    let greeting = json!({ "protocolVersion": 1, "agentInfo": { "name": "@agentclientprotocol/claude-agent-acp" } });
    let mut wire = Wire::open_as(&machine, &[], greeting);
    let (hook, asking) =
        (machine.payload("Bash", json!({ "command": "make deploy" })), permission("s1", shell("make deploy")));

    console.answers("once", machine.hook(&hook)).decides("allow");
    console.answers("deny", machine.hook(&hook)).decides("deny");
    wire.agent_says(&asking);
    assert_eq!(wire.selected(), "y");
    passes(&mut wire, &terminal("make deploy", &[]));
    asks(&mut console, &mut wire, &asking);
    console.answers("deny", machine.hook(&hook)).decides("deny");

    answered(&mut console, &mut wire, &asking, "once");
    assert_eq!(wire.selected(), "y");
    console.answers("deny", machine.hook(&with(hook.clone(), "/session_id", json!("s2")))).decides("deny");
    console.is_not_asked(machine.hook(&hook)).decides("allow");
    console.answers("deny", machine.hook(&hook)).decides("deny");
    asks(&mut console, &mut wire, &asking);

    let write = machine.payload("Write", json!({ "file_path": machine.project.join("a.txt"), "content": "hello" }));
    console.answers("once", machine.hook(&write)).decides("allow");
    let written = writing(&wire, "a.txt", "hello");
    passes(&mut wire, &written);

    // Codex and Hermes word a call otherwise in a permission request than to their hooks.
    console.answers("once", machine.hook(&write)).decides("allow");
    let editing = |name: &str, text: &str| {
        let diff = json!({ "type": "diff", "path": machine.project.join(name), "newText": text });
        permission("s1", json!({ "toolCallId": "c2", "kind": "edit", "content": [diff] }))
    };
    asks(&mut console, &mut wire, &editing("b.txt", "hello"));
    asks(&mut console, &mut wire, &editing("a.txt", "other"));
    wire.agent_says(editing("a.txt", "hello"));
    console.answers("once", machine.hook(&hook)).decides("allow");
    wire.agent_says(with(asking.clone(), "/params/toolCall/rawInput/cwd", json!(machine.project)));
    assert_eq!([wire.selected(), wire.selected()], ["y", "y"]);

    answered(&mut console, &mut wire, &asking, "session");
    assert_eq!(wire.selected(), "y");
    for _ in 0..2 {
        console.is_not_asked(machine.hook(&hook)).decides("allow");
    }
}

#[test]
fn an_earlier_approval_that_is_edited_or_put_back_allows_nothing() {
    let mut console = Console::start();
    let machine = console.machine.clone();
    let mut wire =
        Wire::open_as(&machine, &[], json!({ "protocolVersion": 1, "agentInfo": { "name": "claude-code" } }));
    console.answers("once", machine.hook(&machine.payload("Bash", json!({ "command": "make docs" })))).decides("allow");
    let entries = files_in(&machine.home).into_iter().filter(|file| file.iter().any(|step| step == "earlier-1"));
    let entries = entries.filter(|file| file.extension().is_some_and(|ending| ending == "json"));
    let entries = Vec::from_iter(entries.map(|path| (std::fs::read_to_string(&path).unwrap(), path)));
    let put_back = |command: &str| {
        for (entry, path) in &entries {
            write(path, entry.replace("make docs", command));
        }
    };

    put_back("make purge");
    asks(&mut console, &mut wire, &permission("s1", shell("make purge")));
    put_back("make docs");
    wire.agent_says(permission("s1", shell("make docs")));
    assert_eq!(wire.selected(), "y");
    put_back("make docs");
    asks(&mut console, &mut wire, &permission("s1", shell("make docs")));
}
