//! The person edits a command before allowing it, or allows a call with a note for the model.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use countersign_tests::agents::Manner;
use countersign_tests::claude::BYPASS;
use countersign_tests::console::Console;
use countersign_tests::desktop::{self, DIALOG, WINDOW, click, dialog_shows, sees, ui};
use countersign_tests::isolation::{isolated, on_a_desktop};
use countersign_tests::mcp_client::{Client, Front, GREETING};
use countersign_tests::mcp_server::{Server, Upstream};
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
fn a_second_hook_that_cannot_pass_an_edit_on_refuses_the_first_command() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let hook = |event: &Value| Running::fed(&mut laptop.command(&["hook", "copilot"]), event.to_string());
    let mut event = laptop.shell_event("copilot", json!({ "command": "make deploy" }));
    let (first, request) = (hook(&event), person.request());
    // As it runs Claude Code's hooks, from which it is not known to take an edit.
    event["hook_event_name"] = "PreToolUse".into();
    let second = hook(&event);
    person.answer_with(&request, edit("make docs"));
    first.end().says("modifiedArgs");
    second.end().says("\"deny\"").says("cannot be made to run the edited one");
}

#[test]
fn a_script_and_an_mcp_client_hear_a_note() {
    let mut person = Console::start();
    let call = person.machine.ask_shell("make deploy");
    let request = person.request();
    person.answer_with(&request, json!({ "answer": "once", "reason": "staging only" }));
    assert_eq!(call.end().exits(0).says("staging only").out, "allowed\n");
    assert_eq!(person.machine.history(|entries| entries.len() == 1)[0]["reason"], "staging only");

    for (front, upstream) in [(Front::Stdio, Upstream::Stdio), (Front::Http, Upstream::Http)] {
        let server = Server::start(upstream);
        let mut client = Client::ready_on(front, GREETING, &person.machine, &server);
        let (call, request) = (client.call("delete", json!({ "id": 7 })), person.request());
        person.answer_with(&request, json!({ "answer": "once", "reason": "keep a copy" }));
        let content = client.response(call)["result"]["content"].take();
        assert_has(content[0]["text"].as_str().unwrap(), r#"{"id":7}"#);
        assert_has(content[1]["text"].as_str().unwrap(), "keep a copy");
    }
}

#[test]
fn a_command_is_edited_in_the_dialog_the_window_and_the_console() {
    fn ask(laptop: &Machine) -> Running {
        let prompt = json!({ "hook_event_name": "UserPromptSubmit", "session_id": "s1", "prompt": "Ship <b>it</b>" });
        laptop.hook(&prompt).end().exits(0);
        laptop.hook(&laptop.payload("Bash", json!({ "command": "make deploy", "description": "Only a rehearsal" })))
    }
    fn assert_edited(hook: Running) {
        let output = output(hook);
        assert_eq!(output["updatedInput"]["command"], "make deploy -n");
        assert_has(output["additionalContext"].as_str().unwrap(), "dry run first");
    }
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let _app = desktop::start(&laptop);
        for place in [DIALOG, WINDOW] {
            if place == WINDOW {
                let script = laptop.ask_shell("make docs");
                dialog_shows("make docs");
                assert!(!ui(&["buttons", DIALOG]).contains("Edit command"));
                click("Deny");
                script.end().exits(1);
                ui(&["tray-click", "Open Countersign"]);
                sees(&["text", WINDOW], "Nothing is waiting");
                sees(&["focus"], "Countersign\n");
            }
            let hook = ask(&laptop);
            let shown = sees(&["text", place], "Agent claims");
            for words in ["· “Ship <b>it</b>”", "“Only a rehearsal”", "You asked"] {
                assert_has(&shown, words);
            }
            ui(&["type", place, "dry run first"]);
            ui(&["click", place, "Edit command"]);
            sees(&["text", place], "in place of the agent's");
            ui(&["key", "End", "space", "minus", "n"]);
            assert_has(&sees(&["buttons", place], "Allow once\tenabled"), "Always allow\tdisabled");
            ui(&["click", place, "Allow once"]);
            assert_edited(hook);
        }

        let server = Machine::default();
        let mut console = server.start(&["console"]);
        eventually("the console", || console.out().contains("ready").then_some(()));
        let hook = ask(&server);
        eventually("the request", || console.out().contains("e Edit command").then_some(()));
        assert_has(&console.out(), "Agent claims │ “Only a rehearsal”");
        console.type_line("e make deploy -n");
        sleep(Duration::from_secs(1));
        console.type_line("o dry run first");
        assert_edited(hook);
    });
}

/// With a real client: the request has the prompt, the edit runs, and the model hears of it and of a note.
fn heeds_an_edit_and_a_note(agent: &str, manner: Manner, options: &[&str]) {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    laptop.give_servers(agent, &[]);
    laptop.run(&["install", agent]).exits(0);
    let is_at_claudes_prompt = agent == "claude" && manner == Manner::Headless;
    if is_at_claudes_prompt {
        person.approve(&["settings", "--let-decide", "claude"]).exits(0);
    }
    let steps = ["touch asked", "touch noted", "sleep 1"].map(|command| json!({ "shell": command }));
    // From Claude Code's own prompt, the model hears a step later.
    let steps = &steps[..if is_at_claudes_prompt { 3 } else { 2 }];
    let mut turn = laptop.agent_in(manner, agent, steps, options);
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

#[test]
fn claude_from_its_own_prompt() {
    isolated(|| heeds_an_edit_and_a_note("claude", Manner::Headless, &["--permission-mode", "default"]));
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
