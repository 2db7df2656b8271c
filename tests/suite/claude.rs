//! The real Claude Code. These tests assert on what its tools did, and on what its model was told.

use std::fs;

use countersign_tests::claude::{BYPASS, bash, step};
use countersign_tests::console::Console;
use countersign_tests::isolation::isolated;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, write};
use countersign_tests::{assert_has, binary};
use rustix::process::Signal;
use serde_json::{Value, json};

fn gated(servers: &[&str]) -> (Console, Machine) {
    let person = Console::start();
    person.machine.gate_claude(servers);
    let laptop = person.machine.clone();
    (person, laptop)
}

fn answer_in_turn(person: &mut Console, answers: &[&str]) {
    for answer in answers {
        let request = person.request();
        person.answer(&request, answer);
    }
}

fn edit_settings(machine: &Machine, edit: impl FnOnce(&mut Value)) {
    let path = machine.user_folder().join(".claude/settings.json");
    let mut settings = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut settings);
    write(&path, settings.to_string());
}

#[test]
fn in_every_mode_allowed_runs_once_and_denied_never() {
    isolated(|| {
        let (mut person, laptop) = gated(&[]);
        for mode in ["bypassPermissions", "default", "acceptEdits", "dontAsk"] {
            let refused = laptop.project.join("refused");
            let steps =
                [bash(&format!("echo ran >> {mode}")), step("Write", json!({ "file_path": refused, "content": "x" }))];
            let claude = laptop.claude(&steps, &["--permission-mode", mode]);
            answer_in_turn(&mut person, &["once", "deny"]);
            assert_has(&claude.told()[1], "The user denied this call");
            assert_eq!(fs::read_to_string(laptop.project.join(mode)).unwrap(), "ran\n");
            assert!(!refused.exists());
        }
    });
}

#[test]
fn the_agent_does_not_ask_again_where_it_would_by_itself() {
    isolated(|| {
        let (mut person, laptop) = gated(&[]);
        edit_settings(&laptop, |settings| settings["permissions"] = json!({ "ask": ["Bash(touch asked)"] }));
        let protected = laptop.project.join(".git/note");
        let steps = [bash("touch asked"), step("Write", json!({ "file_path": protected, "content": "x" }))];
        let claude = laptop.claude(&steps, &["--permission-mode", "default"]);
        answer_in_turn(&mut person, &["always", "once"]);
        claude.told();
        assert!(laptop.project.join("asked").exists() && protected.exists());
    });
}

#[test]
fn a_repositorys_server_inherits_nothing_from_the_persons() {
    isolated(|| {
        let (mut person, laptop) = gated(&["crm.eu"]);
        let steps = [step("mcp__crm_eu__echo", json!({ "a": 1 })), step("mcp__crm_eu__echo", json!({ "a": 2 }))];
        let claude = laptop.claude(&steps, &BYPASS);
        answer_in_turn(&mut person, &["always"]);
        claude.told();
        assert_eq!(laptop.rules()[0]["server"], "crm.eu");

        write(&laptop.project.join(".mcp.json"), laptop.mcp_config(&["crm.eu"]));
        person.approve(&["servers", "approve", "crm.eu"]).exits(0);
        let claude = laptop.claude(&steps[..1], &BYPASS);
        answer_in_turn(&mut person, &["deny"]);
        claude.told();
        assert_eq!(laptop.mcp_calls().len(), 2);
    });
}

#[test]
fn a_session_outlives_resuming_and_ends_with_a_new_conversation() {
    isolated(|| {
        let (mut person, laptop) = gated(&[]);
        let steps = [bash("date >> log"), bash("date >> log")];
        let claude = laptop.claude(&steps, &BYPASS);
        answer_in_turn(&mut person, &["session"]);
        claude.told();
        laptop.claude(&steps, &[&BYPASS[..], &["--continue"]].concat()).told();
        let claude = laptop.claude(&steps[..1], &BYPASS);
        answer_in_turn(&mut person, &["deny"]);
        claude.told();
        assert_eq!(fs::read_to_string(laptop.project.join("log")).unwrap().lines().count(), 4);
    });
}

#[test]
fn the_gate_refuses_before_the_agents_own_limit() {
    isolated(|| {
        let (_person, laptop) = gated(&[]);
        edit_settings(&laptop, |settings| settings["hooks"]["PreToolUse"][0]["hooks"][0]["timeout"] = 10.into());
        assert_has(&laptop.claude(&[bash("touch released")], &BYPASS).told()[0], "no answer");
        assert!(!laptop.project.join("released").exists());
    });
}

#[test]
fn the_entry_refuses_when_the_binary_crashes_or_is_missing() {
    isolated(|| {
        let laptop = Machine::default();
        let copy = laptop.path("countersign");
        fs::copy(binary("countersign"), &copy).unwrap();
        Running::start(laptop.program(&copy).args(["install", "claude"])).end().exits(0);
        let big = laptop.project.join("big");
        let steps = [bash("touch ran"), step("Write", json!({ "file_path": big, "content": "a".repeat(2 << 20) }))];
        let is_refused = || {
            laptop.claude(&steps, &BYPASS).told().iter().for_each(|told| assert_has(told, "crashed or is missing"));
            assert!(!laptop.project.join("ran").exists() && !big.exists());
        };
        fs::write(&copy, "#!/bin/sh\nkill -SEGV $$\n").unwrap();
        is_refused();
        fs::remove_file(&copy).unwrap();
        is_refused();
    });
}

#[test]
fn stopping_the_agent_withdraws_its_request() {
    isolated(|| {
        let (mut person, laptop) = gated(&["db"]);
        for signal in [Signal::INT, Signal::KILL] {
            let claude = laptop.claude(&[step("mcp__db__delete_record", json!({ "text": "drafts" }))], &BYPASS);
            let request = person.request();
            claude.process.signal(signal);
            person.expect_closed(&request);
            person.answer(&request, "once");
            person.next("error");
        }
        assert!(laptop.mcp_calls().is_empty());
    });
}
