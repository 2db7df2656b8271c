//! `install` and `uninstall`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, write};
use serde_json::{Value, json};

fn settings(machine: &Machine) -> PathBuf {
    machine.user_folder().join(".claude/settings.json")
}

fn read_json(machine: &Machine) -> Value {
    serde_json::from_slice(&fs::read(settings(machine)).unwrap()).unwrap()
}

#[test]
fn install_twice_then_uninstall_leaves_every_byte_as_it_was() {
    let others =
        r#"{"hooks":{"PreToolUse":[{"matcher":"Bash","hooks":[{"type":"command","command":"lint"}]}]},"n":1.50}"#;
    let utf16 = "\u{feff}{\"theme\":\"dark\"}".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let texts =
        ["\u{feff}{\"theme\":\"dark\"}", "{\r\n\t\"theme\": \"dark\"\r\n}\r\n", "", "{}", "{\"hooks\":{}}", others];
    for original in texts.map(|text| text.as_bytes().to_vec()).into_iter().chain([utf16]) {
        let laptop = Machine::default();
        write(&settings(&laptop), &original);
        laptop.run(&["install", "claude"]).exits(0).says("now gated");
        let installed = fs::read(settings(&laptop)).unwrap();
        assert!(installed.starts_with(&original[..original.len().min(1)]) && installed.len() > original.len());
        laptop.run(&["install", "claude"]).exits(0).says("already");
        assert_eq!(fs::read(settings(&laptop)).unwrap(), installed);
        laptop.run(&["install", "claude", "--timeout", "2h"]).exits(0).says("now gated");
        laptop.run(&["uninstall", "claude"]).exits(0);
        assert_eq!(fs::read(settings(&laptop)).unwrap(), original);
    }
}

#[test]
fn it_installs_before_the_agent_exists() {
    let laptop = Machine::default();
    laptop.run(&["install", "claude"]).exits(0).says("every call will be refused");
    assert!(read_json(&laptop)["hooks"]["PreToolUse"][0]["hooks"][0]["timeout"].as_u64().unwrap() > 1800);
    laptop.run(&["uninstall", "claude"]).exits(0);
    assert!(!settings(&laptop).exists());
    laptop.run(&["uninstall", "claude"]).exits(0).says("was not gated");
}

#[test]
fn edits_made_since_the_install_survive_the_uninstall() {
    let laptop = Machine::default();
    laptop.run(&["install", "claude"]).exits(0);
    let mut edited = read_json(&laptop);
    edited["theme"] = "dark".into();
    edited["hooks"]["PreToolUse"][0]["hooks"].as_array_mut().unwrap().push(json!({ "command": "lint" }));
    write(&settings(&laptop), edited.to_string());
    laptop.run(&["uninstall", "claude"]).exits(0);
    assert_eq!(
        read_json(&laptop),
        json!({ "theme": "dark", "hooks": { "PreToolUse": [{ "hooks": [{ "command": "lint" }] }] } })
    );
}

#[test]
fn a_file_in_which_the_hook_would_not_work_is_refused_and_untouched() {
    for (original, cause) in [
        ("{\"theme\":\"dark\",}", "trailing comma"),
        ("{\n// note\n\"theme\":\"dark\"}", "line 2"),
        ("{\"theme\":", "not strict JSON"),
        ("{\"hooks\":{},\"hooks\":{}}", "duplicate key"),
        ("{\"hooks\":[]}", "must be an object"),
        ("[]", "must be an object"),
        ("{\"disableAllHooks\":true}", "disableAllHooks"),
    ] {
        let laptop = Machine::default();
        write(&settings(&laptop), original);
        laptop.run(&["install", "claude"]).exits(1).says(cause).says("settings.json");
        laptop.run(&["uninstall", "claude"]);
        assert_eq!(fs::read_to_string(settings(&laptop)).unwrap(), original);
    }
}

#[test]
fn a_linked_file_stays_linked_and_keeps_its_mode() {
    let laptop = Machine::default();
    let real = laptop.path("dotfiles/claude.json");
    write(&real, "{}");
    fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    fs::create_dir(laptop.user_folder().join(".claude")).unwrap();
    symlink(&real, settings(&laptop)).unwrap();
    laptop.run(&["install", "claude"]).exits(0);
    assert!(settings(&laptop).is_symlink() && read_json(&laptop)["hooks"].is_object());
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn the_entry_uses_its_own_home_whatever_the_environment_says() {
    let mut laptop = Machine::default();
    laptop.home = laptop.path("it's $(odd)");
    let (mut person, mut stranger) = (Console::start_on(&laptop), Console::start());
    stranger.answers("always", stranger.machine.ask_shell("make deploy")).exits(0);
    laptop.run(&["install", "claude"]).exits(0);

    let entry = read_json(&laptop)["hooks"]["PreToolUse"][0]["hooks"][0]["command"].clone();
    let hook = |variable: &str, value: &str| {
        let payload = laptop.payload("Bash", json!({ "command": "make deploy" })).to_string();
        Running::fed(laptop.program("sh").args(["-c", entry.as_str().unwrap()]).env(variable, value), payload)
    };
    person.answers("deny", hook("COUNTERSIGN_HOME", stranger.machine.home.to_str().unwrap())).decides("deny");
    hook("COUNTERSIGN_TOKEN", &stranger.invite(&[])).end().decides("deny").says("another person");
}

#[test]
fn uninstall_asks_while_an_approver_is_running() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    laptop.run(&["install", "claude"]).exits(0);
    person.answers("deny", laptop.start(&["uninstall", "claude"])).exits(1);
    assert!(settings(&laptop).exists());
    person.approve(&["uninstall", "claude"]).exits(0);
    assert!(!settings(&laptop).exists());
}

#[test]
fn moving_a_hook_to_another_home_asks_the_one_that_it_leaves() {
    let mut person = Console::start();
    let (laptop, other) = (person.machine.clone(), person.machine.path("other"));
    let moving = ["install", "claude", "--home", other.to_str().unwrap()];
    laptop.run(&["install", "claude"]).exits(0);
    let before = read_json(&laptop);
    person.answers("deny", laptop.start(&moving)).exits(1);
    assert_eq!(read_json(&laptop), before);
    person.approve(&moving).exits(0);
    assert_ne!(read_json(&laptop), before);
}

#[test]
fn it_installs_though_nobody_reads_what_it_says() {
    let (laptop, (_, unread)) = (Machine::default(), std::io::pipe().unwrap());
    assert!(laptop.command(&["install", "claude"]).stdout(unread).output().unwrap().status.success());
    assert!(read_json(&laptop)["hooks"].is_object());
}
