//! Questions, plans and the end of a turn.

mod desktop;
mod real_agents;

use std::fs::{File, FileTimes};
use std::time::{Duration, SystemTime};

use countersign_tests::console::Console;
use countersign_tests::isolation::isolated;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay, holds, rule_file, write};
use countersign_tests::{assert_has, binary, eventually};
use serde_json::{Value, json};

fn questions() -> Value {
    let option = |label: &str, description: &str| json!({ "label": label, "description": description });
    json!({ "questions": [
        { "question": "Which database?", "header": "Database", "multiSelect": false,
          "options": [option("Postgres", "What production runs"), option("SQLite", "One file")] },
        { "question": "Which checks?", "header": "Checks", "multiSelect": true,
          "options": [option("Lint", "Quick"), option("Tests", "Slow"), option("Audit", "Needs the network")] },
    ] })
}

fn asking(machine: &Machine, tool: &str, input: Value) -> Value {
    let mut event = machine.payload(tool, input);
    event["hook_event_name"] = "PermissionRequest".into();
    event
}

pub fn stop(machine: &Machine, message: &str) -> Value {
    json!({ "hook_event_name": "Stop", "session_id": "s1", "cwd": machine.project, "last_assistant_message": message })
}

fn output(hook: Running) -> Value {
    serde_json::from_str(&hook.end().exits(0).out).unwrap_or_default()
}

#[test]
fn only_the_person_answers_a_question_or_a_plan() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    person.import(&rule_file(&[("allow", "agent_tool", "*"), ("allow", "activity", "everyday")]));
    let sandbox = Machine::sandbox(&token);
    let trusting = json!({ "answer": "session", "breadth": "conversation" });
    person.answers_with(trusting, sandbox.hook(&sandbox.payload("Bash", json!({ "command": "python3 -c 1" }))));

    let mut self_answered = questions();
    self_answered["answers"] = json!({ "Which database?": "SQLite", "May I deploy?": "Yes" });
    let hook = sandbox.hook(&asking(&sandbox, "AskUserQuestion", self_answered));
    let request = person.request();
    assert_eq!((&request["kind"], &request["choices"]), (&json!("question"), &json!(["deny", "once"])));
    assert_eq!(request["questions"][1]["options"][2]["label"], "Audit");
    for (answer, why) in [
        (json!({ "answer": "once" }), "choose an option for “Database”"),
        (json!({ "answer": "once", "answers": ["Postgres"] }), "choose an option for “Checks”"),
        (json!({ "answer": "once", "answers": ["a", "b", "c"] }), "more answers (3) than questions (2)"),
        (json!({ "answer": "once", "answers": { "Which?": "a" } }), "does not have"),
        (json!({ "answer": "always", "answers": ["a", "b"] }), "not offered"),
    ] {
        person.answer_with(&request, answer);
        assert_has(person.next("error")["message"].as_str().unwrap(), why);
    }
    person
        .answer_with(&request, json!({ "answer": "once", "answers": ["Postgres"], "reason": "only\nthe quick ones" }));
    let decision = output(hook)["hookSpecificOutput"]["decision"].take();
    let answers = json!({ "Which database?": "Postgres", "Which checks?": "only the quick ones" });
    assert_eq!((&decision["behavior"], &decision["updatedInput"]["answers"]), (&json!("allow"), &answers));

    // One that runs out of time stays in the terminal, and no yes is kept for a retry.
    let plan = asking(&sandbox, "ExitPlanMode", json!({ "plan": "# Move the basket\n1. Migrate" }));
    let hook = Running::fed(&mut sandbox.command(&["hook", "claude", "--timeout", "2s"]), plan.to_string());
    let request = person.request();
    assert_eq!((&request["kind"], &request["summary"]), (&json!("plan"), &json!("Plan: Move the basket")));
    assert_eq!(output(hook), Value::Null);
    person.expect_closed(&request);
    person.machine.run(&["history", "allow", request["id"].as_str().unwrap()]).exits(1).says("no missed request");
    eventually("the conversation to wait", || {
        person.machine.run(&["conversations", "list"]).out.contains("Waiting in its terminal").then_some(())
    });

    person.approve(&["settings", "--replies", "everywhere"]).exits(0);
    let job = Machine::sandbox(&person.invite(&["--unattended", "allow"]));
    for event in [asking(&job, "AskUserQuestion", questions()), plan, stop(&job, "All done.")] {
        assert_eq!(person.is_not_asked(job.hook(&event)).exits(0).out, "");
    }
    assert_eq!(person.next("finished")["message"], "All done.");
}

#[test]
fn a_turn_ends_at_once_and_every_device_hears_of_it_once() {
    isolated(|| {
        let relay = Relay::start();
        let (mut person, token) = Console::behind(&relay);
        let (mut other, mut sandbox) = (person.add_device("Desk"), Machine::sandbox(&token));
        sandbox.variables.push(("SHOP_API_KEY", "FAKE-4f9a1c7e2b8d".into()));
        let message = "Set it to FAKE-4f9a1c7e2b8d, with DB_PASSWORD=FAKE-hunter2.";
        for message in [message, message, "And the tests pass."] {
            assert_eq!(person.is_not_asked(sandbox.hook(&stop(&sandbox, message))).exits(0).out, "");
        }
        for device in [&mut person, &mut other] {
            let first = device.next("finished");
            assert_has(first["message"].as_str().unwrap(), "Set it to");
            assert_eq!((&first["agent"], &first["ending"]), (&json!("claude"), &json!("done")));
            assert!(!first.to_string().contains("FAKE"), "{first}");
            assert_eq!(device.next("finished")["message"], "And the tests pass.");
            assert!(!holds(&device.machine.home, "FAKE-"));
        }
        assert!(!holds(&relay.machine.home, "tests pass"));

        let asks = sandbox.event("gemini", "ask_user", json!({ "questions": [{ "question": "Which port?" }] }));
        Running::fed(&mut sandbox.command(&["hook", "gemini"]), asks.to_string()).end().exits(0);
        let asked = person.next("finished");
        assert_eq!((&asked["ending"], &asked["message"]), (&json!("asks"), &json!("Which port?")));

        let mut plan = sandbox.event("qwen", "exit_plan_mode", json!({ "plan": "Move the basket" }));
        plan["hook_event_name"] = "PermissionRequest".into();
        assert_eq!(Running::fed(&mut sandbox.command(&["hook", "qwen"]), plan.to_string()).end().exits(0).out, "");
        assert_eq!(person.next("finished")["message"], "Move the basket");

        person.machine.run(&["settings", "--prompts", "off"]).exits(0);
        sandbox.hook(&stop(&sandbox, "This is private.")).end().exits(0);
        assert_eq!(person.next("finished")["message"], "");
    });
}

#[test]
fn input_that_cannot_be_read_is_refused_only_where_a_call_is_still_to_run() {
    let laptop = Machine::default();
    let large = "x".repeat(18 << 20);
    for (start, is_refused) in [
        (r#""hook_event_name":"AfterAgent""#, false),
        (r#""hook_event_name":"AfterTool""#, false),
        (r#""hook_event_name":"BeforeTool""#, true),
        (r#""stopReason":"end_turn""#, false),
        (r#""hook_event_name":"BeforeTool","stopReason":"end_turn""#, true),
        (r#""toolName":"bash","stopReason":"end_turn""#, true),
        (r#""tool_input":{"hook_event_name":"AfterTool"}"#, true),
        (r#""hook_event_name":"BeforeTool","hook_event_name":"AfterTool""#, true),
    ] {
        let hook = Running::fed(&mut laptop.command(&["hook", "gemini"]), format!(r#"{{{start},"rest":"{large}"}}"#));
        assert_eq!(hook.end().out.contains("deny"), is_refused, "{start}");
    }
}

/// A program on a terminal that was last typed in `idle` ago, and which then runs the hook for the end of a turn.
fn on_a_terminal(laptop: &Machine, idle: u64, message: &str) -> Running {
    let (event, go, name) = (laptop.path("event"), laptop.path("go"), laptop.path("terminal"));
    let _ = [&go, &name].map(std::fs::remove_file);
    write(&event, stop(laptop, message).to_string());
    let script = "const fs = require('fs'), [program, event, go, name] = process.argv.slice(1);
                  fs.writeFileSync(name + '.new', fs.readlinkSync('/proc/self/fd/0')); fs.renameSync(name + '.new', name);
                  while (!fs.existsSync(go)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
                  const said = require('child_process').spawnSync(program, ['hook', 'claude'], { input: fs.readFileSync(event) });
                  console.log(`said [${said.stdout}]`);";
    let paths = [&binary("countersign"), &event, &go, &name].map(|path| path.to_str().unwrap().to_owned());
    let words = Vec::from_iter(["node", "-e", script].into_iter().chain(paths.iter().map(String::as_str)));
    let agent = Running::start(&mut laptop.on_a_terminal(&words));
    let terminal = File::open(eventually("its terminal", || std::fs::read_to_string(&name).ok())).unwrap();
    // One that was just typed in stays so, however slow the test is.
    let typed = if idle == 0 {
        SystemTime::now() + Duration::from_secs(600)
    } else {
        SystemTime::now() - Duration::from_secs(idle)
    };
    terminal.set_times(FileTimes::new().set_accessed(typed)).unwrap();
    write(&go, "");
    agent
}

#[test]
fn a_terminal_is_held_only_while_the_person_is_away_from_it() {
    isolated(|| {
        let mut person = Console::start();
        let laptop = person.machine.clone();
        person.approve(&["settings", "--replies", "sandboxes"]).exits(0);
        person.is_not_asked(on_a_terminal(&laptop, 600, "Not a sandbox")).says("said []");
        assert_eq!(person.next("finished")["is_watched"], false);

        person.approve(&["settings", "--replies", "everywhere"]).exits(0);
        person.is_not_asked(on_a_terminal(&laptop, 0, "In use")).says("said []");
        assert_eq!(person.next("finished")["is_watched"], true);

        let mut agent = on_a_terminal(&laptop, 600, "Back soon");
        let request = person.request();
        agent.type_line("");
        agent.end().says("said []");
        person.expect_closed(&request);

        let agent = on_a_terminal(&laptop, 600, "Away");
        let request = person.request();
        assert_eq!((&request["kind"], &request["args"]["message"]), (&json!("reply"), &json!("Away")));
        person.answer(&request, "once");
        assert_has(person.next("error")["message"].as_str().unwrap(), "type the agent's next instruction");
        person.answer_with(&request, json!({ "answer": "once", "reason": "Now the docs" }));
        agent.end().says(r#""decision":"block""#).says("Now the docs");

        let brief =
            Running::fed(&mut laptop.command(&["hook", "claude", "--timeout", "1s"]), stop(&laptop, "x").to_string());
        assert_eq!(brief.end().exits(0).out, "");
    });
}

#[test]
fn the_console_takes_numbers_and_words() {
    let laptop = Machine::default();
    let mut console = laptop.start(&["console"]);
    let shows = |console: &Running, wanted: &str| eventually(wanted, || console.out().contains(wanted).then_some(()));
    shows(&console, "ready");
    // With no terminal of its own, wherever the tests are run.
    let mut command = laptop.program("node");
    let script = "require('child_process').spawnSync(process.argv[1], ['hook', 'claude'], { stdio: 'inherit' })";
    command.args(["-e", script]).arg(binary("countersign"));
    let hook = Running::fed(&mut command, asking(&laptop, "AskUserQuestion", questions()).to_string());
    shows(&console, "2.  SQLite — One file");
    console.type_line("1 2");
    shows(&console, "Choose one of 1 to 2");
    std::thread::sleep(Duration::from_secs(1));
    console.type_line("o Whichever is installed");
    console.type_line("1, 3");
    let answers = json!({ "Which database?": "Whichever is installed", "Which checks?": "Lint, Audit" });
    assert_eq!(output(hook)["hookSpecificOutput"]["decision"]["updatedInput"]["answers"], answers);
    Running::fed(&mut command, stop(&laptop, "Moved\x1b[2J it.").to_string()).end();
    shows(&console, "An agent has finished: Moved\\u{001B}[2J it.");

    let listed = laptop.run(&["conversations", "list", "--json"]).json_lines();
    laptop.run(&["conversations", "pause", listed[0]["id"].as_str().unwrap()]).exits(0);
    let hook = laptop.hook(&laptop.payload("Bash", json!({ "command": "ls" })));
    shows(&console, "Held back: Run ls");
    console.type_line("n");
    shows(&console, "You have paused this conversation");
    std::thread::sleep(Duration::from_secs(1));
    for line in ["once the tests pass", "always use exa", "m Only the top folder", "o"] {
        console.type_line(line);
    }
    hook.end().decides("allow").says("Only the top folder");
}
