//! The tools by which an agent keeps its notes, starts subagents and applies patches.

use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::world::{rule_file, write};
use serde_json::json;

use super::{assert_outcomes, hook, outcome};

#[test]
fn bookkeeping_runs_and_what_can_reach_further_asks() {
    let table = [
        ("runs", "codex", "clocksleep", json!({ "duration_ms": 5 })),
        ("runs", "codex", "collaborationspawn_agent", json!({ "message": "count the tests" })),
        ("runs", "codex", "multi_agent_v1close_agent", json!({})),
        ("runs", "codex", "request_user_input_async", json!({})),
        ("runs", "copilot", "task", json!({ "prompt": "count the tests" })),
        ("runs", "copilot", "sql", json!({ "query": "insert into todos values ('attachments')" })),
        ("asks", "copilot", "sql", json!({ "query": "ATTACH '/srv/shop.db' AS shop" })),
        ("runs", "qwen", "agent", json!({})),
        ("asks", "qwen", "agent", json!({ "isolation": "remote" })),
        ("runs", "qwen", "get_goal", json!({})),
        ("runs", "opencode", "task", json!({})),
        ("runs", "opencode", "invalid", json!({})),
        ("runs", "hermes", "skill_view", json!({ "name": "notes" })),
        ("runs", "hermes", "process", json!({ "action": "list" })),
        ("asks", "hermes", "process", json!({ "action": "submit", "data": "make" })),
        ("asks", "hermes", "send_message", json!({ "message": "hello" })),
        ("runs", "claude", "TeamCreate", json!({})),
        ("runs", "claude", "SendMessage", json!({ "to": "reviewer" })),
        ("asks", "claude", "SendMessage", json!({ "to": "bridge:other" })),
        ("asks", "claude", "Skill", json!({ "skill": "tidy" })),
        ("runs", "claude", "Monitor", json!({ "command": "ls" })),
        ("asks", "claude", "Monitor", json!({ "command": "cat .env" })),
    ];
    assert_outcomes(&mut Console::start(), &table);
}

#[test]
fn codexs_built_in_servers_are_remembered_unless_a_repository_takes_the_name() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let call = |tool| laptop.event("codex", tool, json!({}));
    for (tool, server) in [("mcp__codex_apps__wiki__search", "codex_apps"), ("mcp__node_repl__js", "node_repl")] {
        let request = person.answers_with(json!({ "answer": "always" }), hook(&laptop, "codex", &call(tool)));
        assert_eq!(request["server"], server);
        assert_eq!(outcome(&mut person, "codex", &call(tool)), "runs");
    }
    write(&laptop.project.join(".codex/config.toml"), "[mcp_servers.node_repl]\ncommand = 'x'");
    assert_eq!(outcome(&mut person, "codex", &call("mcp__node_repl__js")), "asks");
}

#[test]
fn a_patch_through_codexs_shell_is_its_writes_only_if_the_line_has_nothing_else() {
    let mut person = Console::start();
    person.import(&rule_file(&[("allow", "write", "src/**"), ("deny", "write", "prod/**")]));
    let row = |expected, head: &str, file: &str, tail: &str| {
        let command = format!("{head}\n*** Begin Patch\n*** Add File: {file}\n+$(date)\n*** End Patch\nEND{tail}");
        (expected, "codex", "Bash", json!({ "command": command }))
    };
    let table = [
        row("runs", "apply_patch <<'END'", "src/a", "\n"),
        row("refused", "apply_patch <<'END'", "prod/a", ""),
        row("refused", "cd prod && apply_patch <<'END'", "src/a", ""),
        row("asks", "apply_patch <<END", "src/a", ""),
        row("asks", "apply_patch <<'END' && make", "src/a", ""),
        row("asks", "apply_patch <<'END'", "src/a", "\nmake\nEND"),
    ];
    assert_outcomes(&mut person, &table);
}

#[test]
fn copilots_subagent_is_in_its_parents_conversation() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let mut call = laptop.shell_event("copilot", json!({ "command": "make" }));
    person.answers("session", hook(&laptop, "copilot", &call));
    call["sessionId"] = "s2".into();
    assert_eq!(outcome(&mut person, "copilot", &call), "asks");
    call["parentAgentId"] = "s1".into();
    assert_eq!(outcome(&mut person, "copilot", &call), "runs");
}

#[test]
fn opencodes_subagent_is_in_its_parents_conversation_and_does_not_end_it() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    laptop.run(&["install", "opencode"]).exits(0);
    let plugin = std::fs::read(laptop.user_folder().join(".config/opencode/plugins/countersign.js")).unwrap();
    write(&laptop.project.join("plugin.mjs"), plugin);
    let script = r#"
        const hooks = await (await import("./plugin.mjs")).default.server({ directory: process.cwd() });
        const make = (sessionID) => hooks["tool.execute.before"]({ tool: "bash", sessionID }, { args: { command: "make" } });
        const tell = (type, info) => hooks.event({ event: { type, properties: { info } } });
        await make("main");
        await tell("session.created", { id: "sub", parentID: "main" });
        await make("sub");
        await tell("session.deleted", { id: "sub", parentID: "main" });
        await make("main");"#;
    let turn = Running::start(laptop.program("node").args(["--input-type=module", "-e", script]));
    let request = person.request();
    person.answer(&request, "session");
    person.is_not_asked(turn).exits(0);
}
