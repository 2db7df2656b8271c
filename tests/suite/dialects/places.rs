//! Where a call is judged, and whose its server is.

use super::*;

#[test]
fn a_projects_denial_holds_wherever_the_model_runs_the_command() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let elsewhere = laptop.user_folder().join("other");
    write(&elsewhere.join(".git/HEAD"), "ref: refs/heads/main\n");
    write(&elsewhere.join("notes"), "");
    let denial = json!({ "answer": "deny", "remember": true, "reach": "project" });
    person.answers_with(denial.clone(), laptop.ask_shell("make deploy"));
    person.answers_with(denial, laptop.ask(&["--project", elsewhere.to_str().unwrap(), "--shell", "make release"]));
    for agent in ["codex", "cursor"] {
        for (command, expected) in [("make deploy", "refused"), ("make release", "refused"), ("cat notes", "asks")] {
            let mut payload = laptop.shell_event(agent, json!({ "command": command }));
            payload["cwd"] = json!(elsewhere);
            if agent == "cursor" {
                payload["workspace_roots"] = json!([laptop.project]);
            }
            assert_eq!(outcome(&mut person, agent, &payload), expected, "{agent} {command}");
        }
    }
}

#[test]
fn a_conversation_in_a_folder_of_clones_works_in_each() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let payload = laptop.payload("Bash", json!({ "command": "make" })).to_string();
    let hook = Running::fed(laptop.command(&["hook", "claude"]).env("CLAUDE_PROJECT_DIR", laptop.path("")), payload);
    assert_eq!(person.answers_with(json!({ "answer": "deny" }), hook)["project"], "example.com/acme/shop");

    let above = laptop.path("");
    laptop.run(&["rules", "add", "deny", "--shell", "cat", "--project", above.to_str().unwrap()]).exits(0);
    let payload = laptop.shell_event("codex", json!({ "command": "cat notes" })).to_string();
    person.is_not_asked(Running::fed(laptop.command(&["hook", "codex"]).current_dir(above), payload)).decides("deny");
}

#[test]
fn a_path_is_judged_as_the_agent_will_rewrite_it() {
    let mut person = Console::start();
    write(&person.machine.project.join("my keys/a"), "");
    person.import(&countersign_tests::world::rule_file(&[("deny", "read", "my keys/**")]));
    let reading = |agent, tool, path: &str| ("refused", agent, tool, json!({ "file_path": path }));
    assert_outcomes(
        &mut person,
        &[
            reading("gemini", "read_file", "@/my keys/a"),
            reading("gemini", "read_file", "my%20keys/a"),
            reading("gemini", "read_file", "my \0keys/a"),
            reading("qwen", "read_file", r"my\ keys/a"),
            reading("claude", "Read", " my keys/a"),
            ("refused", "gemini", "run_shell_command", json!({ "command": "cat a", "dir_path": "@my keys" })),
            ("runs", "gemini", "read_file", json!({ "file_path": "node_modules/@types/a.ts" })),
        ],
    );
}

#[test]
fn a_shell_that_may_be_anywhere_asks_until_it_is_told_where_to_go() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let shell = |command: &str| laptop.shell_event("hermes", json!({ "command": command }));
    let read = laptop.event("hermes", "read_file", json!({ "path": "notes" }));
    person.answers("once", hook(&laptop, "hermes", &shell("cd \"$(mktemp -d)\"")));
    assert_eq!(outcome(&mut person, "hermes", &read), "asks");
    let mut back = shell(&format!("cd {}", laptop.project.display()));
    assert_eq!(outcome(&mut person, "hermes", &back), "runs");
    assert_eq!(outcome(&mut person, "hermes", &read), "asks");
    (back["hook_event_name"], back["extra"]) = ("post_tool_call".into(), json!({ "result": r#"{"exit_code":0}"# }));
    hook(&laptop, "hermes", &back).end().exits(0);
    assert_eq!(outcome(&mut person, "hermes", &read), "runs");
}

#[test]
fn only_a_server_from_a_source_of_the_persons_has_their_rules() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    person.import("[[rule]]\neffect = 'allow'\nserver = 'db'\ntool = 'query'\n[[rule]]\neffect = 'allow'\nserver = 'plugin:kit:db'\ntool = 'query'");
    let from = |name: &str, source: &str| {
        let mut payload = laptop.payload(&format!("mcp__{}__query", name.replace(':', "_")), json!({}));
        payload["mcp_server"] = json!({ "name": name, "source": source });
        payload
    };
    for (source, expected) in
        [("user", "runs"), ("local", "runs"), ("project", "asks"), ("agent", "asks"), ("novel", "asks")]
    {
        assert_eq!(outcome(&mut person, "claude", &from("db", source)), expected, "{source}");
    }
    assert_eq!(outcome(&mut person, "claude", &from("plugin:kit:db", "plugin")), "asks");
    write(&laptop.user_folder().join(".claude/settings.json"), r#"{"enabledPlugins":{"kit@market":true}}"#);
    assert_eq!(outcome(&mut person, "claude", &from("plugin:kit:db", "plugin")), "runs");
}

#[test]
fn rules_bind_the_tools_of_vs_code_through_either_agents_hook() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    person.import(&countersign_tests::world::rule_file(&[
        ("deny", "shell", "make deploy"),
        ("deny", "write", "prod/**"),
    ]));
    for hooks_owner in ["claude", "copilot"] {
        for (tool, input) in [
            ("run_in_terminal", json!({ "command": "make deploy", "explanation": "Ship it" })),
            ("create_file", json!({ "filePath": laptop.project.join("prod/a"), "content": "" })),
            (
                "multi_replace_string_in_file",
                json!({ "replacements": [{ "filePath": "a" }, { "filePath": "prod/a" }] }),
            ),
        ] {
            let mut payload = laptop.payload(tool, input);
            payload["timestamp"] = "2026-01-31T14:05:09.000Z".into();
            person.is_not_asked(hook(&laptop, hooks_owner, &payload)).decides("deny");
        }
    }
}
