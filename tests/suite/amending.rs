//! The person edits a command before allowing it, or allows a call with a note for the model.

use std::fs;

use countersign_tests::agents::Manner;
use countersign_tests::claude::BYPASS;
use countersign_tests::console::Console;
use countersign_tests::isolation::isolated;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, rule_file};
use countersign_tests::{assert_has, eventually};
use serde_json::{Value, json};

fn edit(command: &str) -> Value {
    json!({ "answer": "once", "edited": command })
}

fn output(hook: Running) -> Value {
    hook.end().exits(0).json_lines().remove(0)["hookSpecificOutput"].take()
}

fn bash(machine: &Machine, command: &str) -> Value {
    machine.payload("Bash", json!({ "command": command, "timeout": 5000 }))
}

#[test]
fn an_edit_is_judged_and_recorded_in_place_of_what_was_asked() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    person.import(&rule_file(&[("deny", "shell", "terraform destroy")]));
    let guarded = format!("rm -r {}", laptop.home.display());
    let table = [
        ("make docs", "allow", "allowed_by_person"),
        ("make docs && terraform destroy", "deny", "denied_by_rule"),
        (&guarded, "deny", "guard"),
    ];
    for (edited, decision, kind) in table {
        let hook = laptop.hook(&bash(&laptop, "make deploy"));
        let request = person.request();
        person.answer_with(&request, edit(edited));
        let output = output(hook);
        assert_eq!(output["permissionDecision"], decision, "{edited}");
        if decision == "allow" {
            assert_eq!(output["updatedInput"], json!({ "command": edited, "timeout": 5000 }));
            assert_has(output["additionalContext"].as_str().unwrap(), edited);
        }
        let entry =
            laptop.history(|entries| entries.last().is_some_and(|last| last["outcome_kind"] == kind)).pop().unwrap();
        assert_eq!([&entry["args"]["command"], &entry["edited_from"]], [edited, "make deploy"]);
        assert_eq!(entry["id"], request["id"]);
    }
    assert_eq!(laptop.history(|_| true).len(), table.len());
}

#[test]
fn an_edit_that_could_not_run_as_written_is_refused_and_the_request_still_waits() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let call = |agent, event: Value| Running::fed(&mut laptop.command(&["hook", agent]), event.to_string());
    let shell = |agent| call(agent, laptop.shell_event(agent, json!({ "command": "make deploy" })));
    let write = laptop.payload("Write", json!({ "file_path": "/etc/motd", "content": "" }));
    let always = json!({ "answer": "always", "edited": "make docs" });
    let table: [(&dyn Fn() -> Running, _, _, _); 10] = [
        (&|| shell("claude"), true, edit(" "), "is empty"),
        (&|| shell("claude"), true, edit(&"a".repeat(8001)), "longer than 8000"),
        (&|| shell("claude"), true, edit("make \u{202e}docs"), "cannot be seen"),
        (&|| shell("claude"), true, always, "only be allowed once"),
        (&|| call("claude", bash(&laptop, "make \u{200b}deploy")), false, edit("make"), "cannot be edited"),
        (&|| call("claude", write.clone()), false, edit("make"), "cannot be edited"),
        (&|| shell("qwen"), false, edit("make"), "cannot be edited"),
        (&|| shell("hermes"), false, edit("make"), "cannot be edited"),
        // As the plugin of an earlier release sends it.
        (&|| shell("opencode"), false, edit("make"), "cannot be edited"),
        (&|| laptop.ask_shell("make deploy"), false, edit("make"), "cannot be edited"),
    ];
    for (number, (start, is_offered, answer, why)) in table.into_iter().enumerate() {
        let mut caller = start();
        let request = person.request();
        assert_eq!(request["takes"]["edit"], is_offered, "row {number}");
        person.answer_with(&request, answer);
        assert_has(person.next("error")["message"].as_str().unwrap(), why);
        assert!(caller.is_running());
        person.answer(&request, "deny");
        caller.end();
    }
}

#[test]
fn an_edit_passes_later_checkpoints_once_and_the_first_command_passes_none() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let hook = |agent, scope, mut event: Value, name: &str| {
        event["hook_event_name"] = name.into();
        Running::fed(&mut laptop.command(&["hook", agent, "--scope", scope]), event.to_string())
    };
    let (asked, edited) = (bash(&laptop, "make deploy"), bash(&laptop, "make docs"));

    // Two hooks side by side both give the agent the edit, and one of them the note.
    let both = ["own", "project"].map(|scope| hook("claude", scope, asked.clone(), "PreToolUse"));
    let request = person.request();
    person.answer_with(&request, json!({ "answer": "once", "edited": "make docs", "reason": "docs first" }));
    let outputs = both.map(output);
    assert_eq!(outputs.each_ref().map(|output| &output["updatedInput"]["command"]), ["make docs"; 2]);
    assert_eq!(outputs.iter().filter(|output| output.to_string().contains("docs first")).count(), 1);

    // The agent's own prompt is covered for the edited command alone, and once.
    let prompt = |event: &Value| hook("claude", "own", event.clone(), "PermissionRequest");
    assert_eq!(person.answers_with(json!({ "answer": "deny" }), prompt(&asked))["args"]["command"], "make deploy");
    person.is_not_asked(prompt(&edited)).says("\"allow\"");
    person.answers("deny", prompt(&edited)).says("\"deny\"");
    person.answers("deny", hook("claude", "own", edited.clone(), "PreToolUse")).says("\"deny\"");

    // A hook that runs after the first sees the edited command.
    let first = hook("claude", "own", bash(&laptop, "make lint"), "PreToolUse");
    person.answers_with(edit("make format"), first);
    person.is_not_asked(hook("claude", "project", bash(&laptop, "make format"), "PreToolUse")).says("\"allow\"");
    let ran = laptop.history(|entries| entries.len() == 5).into_iter().filter(|entry| entry["outcome"] == "allowed");
    assert_eq!(Vec::from_iter(ran.map(|entry| entry["args"]["command"].clone())), ["make docs", "make format"]);
}

#[test]
fn a_script_hears_a_note() {
    let mut person = Console::start();
    let call = person.machine.ask_shell("make deploy");
    let request = person.request();
    person.answer_with(&request, json!({ "answer": "once", "reason": "staging only" }));
    assert_eq!(call.end().exits(0).says("staging only").out, "allowed\n");
    assert_eq!(person.machine.history(|entries| entries.len() == 1)[0]["reason"], "staging only");
}

/// With a real client: the request has the prompt, the edit runs, and the model hears of it and of a note.
fn heeds_an_edit_and_a_note(agent: &str, manner: Manner, options: &[&str]) {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    laptop.give_servers(agent, &[]);
    laptop.run(&["install", agent]).exits(0);
    let steps = ["touch asked", "touch noted"].map(|command| json!({ "shell": command }));
    let mut turn = laptop.agent_in(manner, agent, &steps, options);
    let first = person.request();
    assert_eq!([&first["conversation"], &first["prompt"]], ["Run the scripted steps", "Run the scripted steps."]);
    person.answer_with(&first, edit("touch edited"));
    let second = person.request();
    person.answer_with(&second, json!({ "answer": "once", "reason": "mind the gooseberries" }));
    eventually("the turn's end", || turn.is_over().then_some(()));
    let exists = |file| laptop.project.join(file).exists();
    assert_eq!(["asked", "edited", "noted"].map(exists), [false, true, true]);
    let heard = fs::read_to_string(laptop.path("requests.jsonl")).unwrap();
    for words in ["The user edited this command", "touch edited", "mind the gooseberries"] {
        assert!(heard.contains(words), "the model never heard “{words}”");
    }
    assert_eq!(person.try_next("request"), None);
}

macro_rules! real_clients {
    ($($agent:ident $manner:ident $options:expr),*) => {$(
        #[test]
        fn $agent() {
            isolated(|| heeds_an_edit_and_a_note(stringify!($agent), Manner::$manner, $options));
        }
    )*};
}

// Qwen Code takes an edit only at its own prompt, which it shows only on a terminal.
real_clients!(
    claude Permissive &BYPASS, codex Permissive &[], gemini Permissive &[], qwen Terminal &["--approval-mode", "default"],
    copilot Permissive &[], opencode Permissive &[]
);
