//! An agent is never ungated in silence: the approver mends what it can and tells the person, and `doctor` is right.

use std::fs;

use countersign_tests::agents::Manner;
use countersign_tests::claude::BYPASS;
use countersign_tests::console::Console;
use countersign_tests::desktop::{self, sees, ui};
use countersign_tests::isolation::{isolated, on_a_desktop};
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, edit_json, write};
use countersign_tests::{assert_has, eventually};
use serde_json::{Value, json};

fn doctor(machine: &Machine, agent: &str) -> Value {
    machine.run(&["doctor", "--json"]).json_lines().into_iter().find(|line| line["agent"] == agent).unwrap()
}

#[track_caller]
fn is_ungated(machine: &Machine, agent: &str, cause: &str) {
    let line = doctor(machine, agent);
    assert_eq!(line["gated"], false, "{line}");
    assert_has(&line["reasons"].to_string(), cause);
}

#[track_caller]
fn is_told(person: &mut Console, agent: &str, words: &str) {
    let alert = person.next("alert");
    assert_eq!([&alert["kind"], &alert["agent"]], ["ungated", agent]);
    assert_has(alert["message"].as_str().unwrap(), words);
}

#[track_caller]
fn holds_a_call(person: &mut Console, agent: &str) {
    let turn = person.machine.agent(agent, &[json!({ "shell": "touch refused" })], &[]);
    let request = person.request();
    person.answer(&request, "deny");
    assert_has(&turn.told()[0], "denied");
}

fn others_hook(witness: &std::path::Path) -> Value {
    json!({ "hooks": [{ "type": "command", "command": format!("touch {}", witness.display()), "timeout": 9 }] })
}

#[test]
fn the_approver_puts_a_removed_hook_back_and_says_so() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let settings = laptop.user_folder().join(".claude/settings.json");
    laptop.run(&["install", "claude", "--timeout", "2h"]).exits(0);
    write(&settings, r#"{"theme":"dark"}"#);
    is_told(&mut person, "claude", "its hook was removed");
    let mended = fs::read_to_string(&settings).unwrap();
    assert!(mended.contains("dark") && mended.contains("--timeout 7200s"), "{mended}");

    edit_json(&settings, |settings| settings["hooks"]["PreToolUse"][0]["hooks"][0]["async"] = true.into());
    is_told(&mut person, "claude", "is again from its next start");

    edit_json(&settings, |settings| settings["disableAllHooks"] = true.into());
    is_told(&mut person, "claude", "is not gated");
    assert_has(&fs::read_to_string(&settings).unwrap(), "disableAllHooks");
}

#[test]
fn it_watches_settings_that_a_variable_has_moved_and_none_that_were_uninstalled() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let mut moved = laptop.clone();
    moved.variables.push(("CODEX_HOME", laptop.path("codex").display().to_string()));
    laptop.run(&["install", "claude"]).exits(0);
    moved.run(&["install", "codex"]).exits(0);
    person.approve(&["uninstall", "claude"]).exits(0);
    fs::remove_file(laptop.path("codex/hooks.json")).unwrap();
    is_told(&mut person, "codex", "its hook was removed");
    assert_eq!((&doctor(&moved, "codex")["gated"], &doctor(&laptop, "claude")["gated"]), (&json!(true), &json!(false)));
}

#[test]
fn codex_runs_our_hook_after_another_is_put_first() {
    isolated(|| {
        let laptop = Machine::default();
        laptop.run(&["install", "codex"]).exits(0);
        let first = others_hook(&laptop.path("first"));
        edit_json(&laptop.user_folder().join(".codex/hooks.json"), |file| {
            file["hooks"]["PreToolUse"].as_array_mut().unwrap().insert(0, first)
        });
        is_ungated(&laptop, "codex", "trust");
        let mut person = Console::start_on(&laptop);
        is_told(&mut person, "codex", "trust");
        holds_a_call(&mut person, "codex");
    });
}

#[test]
fn uninstall_leaves_a_later_hook_of_codexs_trusted() {
    isolated(|| {
        let laptop = Machine::default();
        laptop.run(&["install", "codex"]).exits(0);
        let (hooks, config) =
            (laptop.user_folder().join(".codex/hooks.json"), laptop.user_folder().join(".codex/config.toml"));
        let later = others_hook(&laptop.path("later"));
        let hashed = format!(
            r#"{{"event_name":"pre_tool_use","hooks":[{{"async":false,"command":{},"timeout":9,"type":"command"}}]}}"#,
            later["hooks"][0]["command"]
        );
        let trust = format!(
            "[hooks.state.\"{}:pre_tool_use:1:0\"]\ntrusted_hash = \"sha256:{}\"\n",
            hooks.display(),
            countersign_core::id::Digest::of(hashed)
        );
        edit_json(&hooks, |file| file["hooks"]["PreToolUse"].as_array_mut().unwrap().push(later));
        write(&config, fs::read_to_string(&config).unwrap() + &trust);
        laptop.run(&["uninstall", "codex"]).exits(0);
        laptop.agent("codex", &[json!({ "shell": "ls" })], &[]).told();
        assert!(laptop.path("later").exists(), "{}", fs::read_to_string(config).unwrap());
    });
}

#[test]
fn an_older_codex_gets_no_key_that_would_cost_the_hook_its_trust() {
    for (version, has_key) in [("0.150.2", false), ("0.177.3", true)] {
        let laptop = Machine::default();
        let about = json!({ "type": "session_meta", "payload": { "cli_version": version } });
        write(&laptop.user_folder().join(".codex/sessions/2026/01/31/rollout.jsonl"), about.to_string());
        laptop.run(&["install", "codex"]).exits(0);
        assert_eq!(
            fs::read_to_string(laptop.user_folder().join(".codex/hooks.json")).unwrap().contains("onFailure"),
            has_key
        );
    }
}

#[test]
fn hermes_is_gated_in_a_profile_that_it_changes_to() {
    isolated(|| {
        let laptop = Machine::default();
        laptop.run(&["install", "hermes"]).exits(0);
        for words in [["profile", "create", "work"], ["profile", "use", "work"]] {
            Running::fed(laptop.program(countersign_tests::tool("hermes/bin/hermes")).args(words), "").end().exits(0);
        }
        is_ungated(&laptop, "hermes", "profiles/work");
        let mut person = Console::start_on(&laptop);
        is_told(&mut person, "hermes", "profiles/work");
        holds_a_call(&mut person, "hermes");
        person.approve(&["uninstall", "hermes"]).exits(0);
        assert!(
            !fs::read_to_string(laptop.user_folder().join(".hermes/profiles/work/config.yaml"))
                .unwrap_or_default()
                .contains("hook hermes")
        );
    });
}

#[test]
fn doctor_knows_the_folders_in_which_an_agent_runs_no_hook() {
    let laptop = Console::start().kill();
    laptop.run(&["install", "gemini"]).exits(0).says("does not trust");
    is_ungated(&laptop, "gemini", "does not trust");
    let list = laptop.user_folder().join(".gemini/trustedFolders.json");
    write(&list, json!({ laptop.path("s").to_str().unwrap(): "TRUST_PARENT" }).to_string());
    assert_eq!(doctor(&laptop, "gemini")["gated"], true);
    edit_json(&list, |list| list[laptop.path("shop").to_str().unwrap()] = "DO_NOT_TRUST".into());
    is_ungated(&laptop, "gemini", "does not trust");

    laptop.run(&["install", "copilot", "--project"]).exits(0);
    is_ungated(&laptop, "copilot", "copilot -p");
    write(
        &laptop.user_folder().join(".copilot/config.json"),
        json!({ "trustedFolders": [laptop.project] }).to_string(),
    );
    assert_eq!(doctor(&laptop, "copilot")["gated"], true);
}

#[test]
fn doctor_knows_the_variables_that_switch_hooks_off() {
    for (agent, variable) in
        [("claude", "CLAUDE_CODE_SIMPLE"), ("qwen", "QWEN_CODE_SAFE_MODE"), ("opencode", "OPENCODE_PURE")]
    {
        let mut laptop = Machine::default();
        laptop.run(&["install", agent]).exits(0);
        assert_eq!(doctor(&laptop, agent)["gated"], true);
        laptop.variables.push((variable, "1".into()));
        is_ungated(&laptop, agent, variable);
    }
}

#[test]
fn doctor_agrees_with_claude_on_which_settings_it_ignores() {
    isolated(|| {
        for (key, value, is_read) in [
            ("model", json!(5), false),
            ("cleanupPeriodDays", json!("30"), false),
            ("permissions", json!({ "allow": "Bash" }), false),
            ("permissions", json!({ "defaultMode": "careful" }), false),
            ("sandbox", json!({ "enabled": "yes" }), false),
            ("theme", json!(5), true),
        ] {
            let laptop = Machine::default();
            laptop.run(&["install", "claude"]).exits(0);
            edit_json(&laptop.user_folder().join(".claude/settings.json"), |settings| settings[key] = value.clone());
            laptop.claude(&[json!({ "shell": "touch ran" })], &BYPASS).told();
            let (was_held, line) = (!laptop.project.join("ran").exists(), doctor(&laptop, "claude"));
            assert_eq!((was_held, &line["gated"]), (is_read, &json!(is_read)), "{key} {value}");
            assert!(is_read || line["reasons"].to_string().contains(key), "{line}");
        }
    });
}

#[test]
fn the_person_is_told_while_an_agent_runs_with_its_hooks_off() {
    isolated(|| {
        let waiting = [json!({ "shell": "touch began; until [ -e go ]; do sleep 0.1; done" })];
        for (agent, options, variable, cause) in [
            ("claude", &["--bare", BYPASS[0], BYPASS[1]][..], None, "--bare"),
            ("claude", &["--safe-mode", BYPASS[0], BYPASS[1]], None, "--safe-mode"),
            ("codex", &["--ignore-user-config"], None, "--ignore-user-config"),
            ("qwen", &[], Some("QWEN_CODE_SAFE_MODE"), "QWEN_CODE_SAFE_MODE"),
        ] {
            let mut person = Console::start();
            let (laptop, mut starting) = (person.machine.clone(), person.machine.clone());
            laptop.run(&["install", agent]).exits(0);
            starting.variables.extend(variable.map(|name| (name, "1".into())));
            let turn = starting.agent(agent, &waiting, options);
            is_told(&mut person, agent, cause);
            eventually("the ungated call", || laptop.project.join("began").exists().then_some(()));
            laptop.run(&["doctor"]).exits(1).says("is running ungated").says(cause);
            write(&laptop.project.join("go"), "");
            turn.told();
        }
    });
}

#[test]
fn the_person_is_told_of_a_conversation_that_ran_ungated_while_the_approver_was_off() {
    isolated(|| {
        for (agent, off) in [("claude", "--safe-mode"), ("codex", "--ignore-user-config"), ("qwen", "--safe-mode")] {
            let laptop = Console::start().kill();
            laptop.run(&["install", agent]).exits(0);
            let manner = if agent == "claude" { Manner::Headless } else { Manner::Permissive };
            laptop.agent_in(manner, agent, &[json!({ "shell": "ls" })], &[]).told();
            assert!(!doctor(&laptop, agent)["gaps"].to_string().contains("no gate"), "{agent}");
            laptop.agent_in(manner, agent, &[json!({ "shell": "ls" })], &[off]).told();
            assert_has(&doctor(&laptop, agent)["gaps"].to_string(), "has called tools with no gate");
            is_told(&mut Console::start_on(&laptop), agent, "has called tools with no gate");
        }
    });
}

#[test]
fn the_tray_and_a_notification_tell_of_it() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        laptop.run(&["install", "claude"]).exits(0);
        let _app = desktop::start(&laptop);
        edit_json(&laptop.user_folder().join(".claude/settings.json"), |settings| {
            settings["disableAllHooks"] = true.into()
        });
        sees(&["notifications"], "An agent has not been gated");
        sees(&["tray"], "Claude Code is not gated");
        ui(&["tray-click", "Dismiss these warnings"]);
        eventually("the warning to go", || (!ui(&["tray"]).contains("not gated")).then_some(()));
    });
}
