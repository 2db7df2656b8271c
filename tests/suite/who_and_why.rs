//! A request says which conversation makes it, what the person last asked there, and what the agent claims it is for.

use std::fs;

use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay, edit_json, holds};
use countersign_tests::{assert_has, eventually};
use serde_json::{Value, json};

/// What `agent` sends its hook when the person gives it a prompt.
fn prompt_event(machine: &Machine, agent: &str, session: &str, text: &str) -> Value {
    let mut event = match agent {
        "copilot" => json!({ "sessionId": session, "prompt": text }),
        "cursor" => json!({ "hook_event_name": "beforeSubmitPrompt", "conversation_id": session, "prompt": text }),
        "gemini" => json!({ "hook_event_name": "BeforeAgent", "session_id": session, "prompt": text }),
        "hermes" => {
            json!({ "hook_event_name": "pre_llm_call", "session_id": session, "extra": { "user_message": text } })
        }
        "opencode" => json!({ "hook_event_name": "chat.message", "session_id": session, "prompt": text }),
        "qwen" => json!({ "hook_event_name": "UserPromptSubmit", "session_id": session, "submitted_prompt": text }),
        _ => json!({ "hook_event_name": "UserPromptSubmit", "session_id": session, "prompt": text }),
    };
    event["cwd"] = json!(machine.project);
    event
}

#[track_caller]
fn prompts(machine: &Machine, session: &str, text: &str) {
    assert_eq!(machine.hook(&prompt_event(machine, "claude", session, text)).end().exits(0).out, "");
}

/// The request for a command of Claude Code's, which the person denies.
#[track_caller]
fn request_in(person: &mut Console, machine: &Machine, session: &str) -> Value {
    let mut call = machine.payload("Bash", json!({ "command": "make deploy", "description": "Deploy the site" }));
    call["session_id"] = session.into();
    person.answers_with(json!({ "answer": "deny" }), machine.hook(&call))
}

#[test]
fn every_agents_prompt_comes_with_its_requests_and_its_hook_adds_nothing() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    for agent in ["claude", "codex", "gemini", "qwen", "hermes", "cursor", "copilot", "opencode"] {
        let hook = |event: Value| Running::fed(&mut laptop.command(&["hook", agent]), event.to_string());
        for text in [format!("Please tidy {agent}'s folder. It is a mess."), "Now deploy".into(), String::new()] {
            let out = hook(prompt_event(&laptop, agent, "s1", &text)).end().exits(0).out;
            assert_eq!(out.trim(), if agent == "cursor" { "{}" } else { "" }, "{agent}");
        }
        let mut call = laptop.shell_event(agent, json!({ "command": "make deploy", "description": "Ship it" }));
        if agent == "cursor" {
            (call["tool_input"], call["agent_message"]) = (json!({ "command": "make deploy" }), "Ship it".into());
        }
        let request = person.answers_with(json!({ "answer": "deny" }), hook(call));
        let name = format!("tidy {agent}'s folder");
        assert_eq!(
            [&request["conversation"], &request["prompt"], &request["purpose"]],
            [&name, "Now deploy", "Ship it"]
        );
    }
}

#[test]
fn conversations_are_told_apart_and_their_prompts_are_sealed_masked_and_can_be_switched_off() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let (laptop, cloud) = (person.machine.clone(), Machine::sandbox(&token));
    let mut names = Vec::new();
    for (session, place) in [("a", "cart"), ("b", "payments"), ("c", "cart")] {
        prompts(&cloud, session, &format!("Fix the failing unit tests that are in the {place} module"));
        names.push(request_in(&mut person, &cloud, session)["conversation"].as_str().unwrap().to_owned());
    }
    let start = "Fix the failing unit tests";
    assert_eq!(names, [start.into(), format!("{start} … payments"), format!("{start} (2)")]);

    prompts(&cloud, "a", "Use the marmalade account, whose password is hunter2-FAKE, with API_TOKEN=FAKE1234");
    let masked = "Use the marmalade account, whose password is •••, with API_TOKEN=•••";
    let request = request_in(&mut person, &cloud, "a");
    assert_eq!([&request["conversation"], &request["prompt"]], [start, masked]);
    let kept = laptop.history(|entries| entries.len() == 4);
    assert_eq!([&kept[3]["conversation"], &kept[3]["prompt"], &kept[3]["purpose"]], [start, masked, "Deploy the site"]);
    assert!(!holds(&relay.machine.home, "marmalade"));
    assert!(!holds(&cloud.home, "hunter2") && !holds(&laptop.home, "hunter2"));

    let twin = Machine::sandbox(&token);
    prompts(&twin, "a", "Fix the failing unit tests that are in the cart module");
    assert_has(request_in(&mut person, &twin, "a")["conversation"].as_str().unwrap(), &format!("{start} #"));

    // Clearing a conversation begins another.
    let cleared =
        json!({ "hook_event_name": "SessionEnd", "session_id": "b", "reason": "clear", "cwd": cloud.project });
    cloud.hook(&cleared).end().exits(0);
    prompts(&cloud, "b", "Write the release notes");
    assert_eq!(request_in(&mut person, &cloud, "b")["conversation"], "Write the release notes");

    person.is_not_asked(laptop.start(&["settings", "--prompts", "off"])).exits(0);
    // A new sandbox hears its first prompt before it has any rules.
    for machine in [&Machine::sandbox(&token), &laptop] {
        prompts(machine, "a", "Find the quince recipe");
        let request = request_in(&mut person, machine, "a");
        assert_eq!([&request["conversation"], &request["prompt"]], [&Value::Null; 2]);
        assert_eq!(request["purpose"], "Deploy the site");
        laptop.history(|entries| entries.iter().any(|entry| entry["id"] == request["id"]));
    }
    assert!(!holds(&laptop.home, "quince"));
    eventually("the sandbox to forget its prompts", || (!holds(&cloud.home, "marmalade")).then_some(()));
    person.approve(&["settings", "--prompts", "on"]).exits(0);
    prompts(&laptop, "a", "Start again");
    assert_eq!(request_in(&mut person, &laptop, "a")["prompt"], "Start again");
}

#[test]
fn the_prompts_hook_is_silent_whatever_goes_wrong_and_is_put_back_if_it_goes() {
    let laptop = Machine::default();
    laptop.gate_claude(&[]);
    let file = laptop.user_folder().join(".claude/settings.json");
    let command = || {
        let settings: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        settings["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"].as_str().map(str::to_owned)
    };
    let (installed, event) = (command().unwrap(), prompt_event(&laptop, "claude", "a", "Tidy up").to_string());
    for input in [event.as_str(), "{\"hook_event_name\":\"UserPromptSubmit\",", &" ".repeat(40 << 20)] {
        let ended = Running::fed(laptop.program("sh").args(["-c", &installed]), input).end().exits(0);
        assert_eq!((ended.out.as_str(), ended.err.as_str()), ("", ""));
    }

    edit_json(&file, |settings| drop(settings["hooks"].as_object_mut().unwrap().remove("UserPromptSubmit")));
    assert_has(&laptop.run(&["doctor"]).out, "your hook is not set for UserPromptSubmit");
    let _person = Console::start_on(&laptop);
    assert_eq!(eventually("the hook to be put back", command), installed);
}
