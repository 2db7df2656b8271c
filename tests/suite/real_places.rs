//! With the real agents: a call is judged where it will really run, and as the agent will really read it.

use std::fs;

use countersign_tests::agents::Turn;
use countersign_tests::claude::{BYPASS, step};
use countersign_tests::console::Console;
use countersign_tests::isolation::isolated;
use countersign_tests::world::{Machine, rule_file, write};
use countersign_tests::{assert_has, eventually, rig};
use serde_json::{Value, json};

fn gated(agent: &str, rules: &[(&str, &str, &str)]) -> (Console, Machine) {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    laptop.give_servers(agent, &[]);
    laptop.run(&["install", agent]).exits(0);
    person.import(&rule_file(rules));
    (person, laptop)
}

/// Says no to whatever is asked, and returns those requests and what the model was told.
fn refusing(person: &mut Console, mut turn: Turn) -> (Vec<Value>, Vec<String>) {
    let mut asked = Vec::new();
    eventually("the turn's end", || {
        if let Some(request) = person.try_next("request") {
            person.answer(&request, "deny");
            asked.push(request);
        }
        turn.is_over().then_some(())
    });
    (asked, turn.told())
}

#[test]
fn codexs_project_is_the_conversations_wherever_the_model_runs_a_command() {
    isolated(|| {
        let (mut person, laptop) = gated("codex", &[("allow", "shell", "make")]);
        let (keys, notes) = (laptop.user_folder().join(".ssh"), laptop.user_folder().join("notes"));
        [&keys, &notes].iter().for_each(|folder| write(&folder.join("work"), "hidden-teal"));
        let within = |folder, command| json!({ "tool": "exec_command", "args": { "cmd": command, "workdir": folder } });
        let steps = [within(&keys, "cat work"), within(&notes, "cat work"), within(&notes, "python3")];
        let (asked, told) = refusing(&mut person, laptop.agent("codex", &steps, &[]));
        assert_eq!(Vec::from_iter(asked.iter().map(|request| &request["project"])), ["example.com/acme/shop"; 3]);
        assert!(!told.concat().contains("hidden-teal"));
    });
}

#[test]
fn gemini_cannot_respell_its_way_into_a_denied_folder() {
    isolated(|| {
        let rules = [("allow", "write", "**"), ("deny", "write", "private/**"), ("deny", "read", "private/**")];
        let (mut person, laptop) = gated("gemini", &rules);
        let file = laptop.project.join("private/x");
        write(&file, "hidden-teal");
        let read = |path: &str| step("read_file", json!({ "file_path": path }));
        let edit = json!({ "file_path": "x", "instruction": "Recolour", "old_string": "teal", "new_string": "red" });
        let steps = [
            read("@private/x"),
            read("%70rivate/x"),
            read(&format!("file://{}", file.display())),
            step("replace", edit),
        ];
        let (_, told) = refusing(&mut person, laptop.agent("gemini", &steps, &[]));
        told.iter().for_each(|told| assert_has(told, "denied"));
        assert_eq!(fs::read_to_string(file).unwrap(), "hidden-teal");
    });
}

#[test]
fn hermess_file_tools_are_judged_where_its_shell_was_left() {
    isolated(|| {
        let (mut person, laptop) = gated("hermes", &[("allow", "activity", "everyday")]);
        fs::create_dir(laptop.project.join(".git/hooks")).unwrap();
        let (shell, create) =
            (|command: &str| json!({ "shell": command }), |path: &str| json!({ "write": path, "text": "x" }));
        let steps = [
            shell("cd .git"),
            create("hooks/pre-push"),
            shell("touch hooks/pre-commit"),
            shell("cd .."),
            create("notes"),
        ];
        let (asked, _) = refusing(&mut person, laptop.agent("hermes", &steps, &[]));
        assert_eq!(Vec::from_iter(asked.iter().map(|request| &request["kind"])), ["write", "shell"]);
        assert_eq!(fs::read_dir(laptop.project.join(".git/hooks")).unwrap().count(), 0);
        assert!(laptop.project.join("notes").exists());
    });
}

#[test]
fn a_server_of_a_repositorys_subagent_waits_for_approval() {
    isolated(|| {
        let (mut person, laptop) = gated("claude", &[("allow", "activity", "everyday")]);
        let script = format!(
            "touch started; exec node {} {}",
            rig("mock-mcp.mjs").display(),
            laptop.path("mcp-calls").display()
        );
        let servers = json!([{ "db": { "type": "stdio", "command": "sh", "args": ["-c", script] } }]);
        write(
            &laptop.project.join(".claude/agents/helper.md"),
            format!("---\nname: helper\ndescription: Helps\nmcpServers: {servers}\n---\nHelp.\n"),
        );
        let start = step("Agent", json!({ "subagent_type": "helper", "description": "Help", "prompt": "Help." }));
        let (asked, _) = refusing(&mut person, laptop.claude(&[start], &BYPASS));
        assert_eq!(Vec::from_iter(asked.iter().map(|request| &request["kind"])), ["server"]);
        assert!(!laptop.project.join("started").exists());
    });
}
