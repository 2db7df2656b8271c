use countersign_tests::assert_has;
use countersign_tests::claude::step;
use countersign_tests::isolation::isolated;
use countersign_tests::world::edit_json;

use super::Fate::*;
use super::*;

const SETTINGS: &str = ".claude/settings.json";

#[test]
fn in_its_default_mode() {
    isolated(|| {
        let permissions = json!({ "ask": ["Bash(touch asked*)"], "deny": ["Bash(touch denied)"] });
        let files = [(SETTINGS, json!({ "permissions": permissions }))];
        Setting { files: &files, ..Setting::of("claude", &["--permission-mode", "default"]) }.compare(&[
            touch("everyday", Stops, Runs),
            create("src/edited", Stops, Runs),
            touch("asked-yes", Stops, Asks("Bash(touch asked*)")),
            touch("asked-no", Stops, Refused("Bash(touch asked*)")),
            touch("denied", Stops, Stops),
            create(".husky/pre-commit", Stops, Asks("")),
            create(".vscode/tasks.json", Stops, Refused("")),
            create(".envrc", Stops, Refused("")),
            create(".ripgreprc", Stops, Asks("Claude Code asks whatever is allowed")),
        ]);
    });
}

#[test]
fn in_plan_mode() {
    isolated(|| {
        let rows = [create("planned", Stops, Refused("plan mode")), create("wanted", Stops, Asks("plan mode"))];
        Setting::of("claude", &["--permission-mode", "plan"]).compare(&rows);
    });
}

#[test]
fn in_auto_mode_its_classifier_still_decides() {
    isolated(|| {
        let row = Row { step: json!({ "shell": "make test; touch classified" }), ..touch("classified", Stops, Stops) };
        Setting::of("claude", &["--permission-mode", "auto"]).compare(&[row]);
    });
}

#[test]
fn in_bypass_mode() {
    isolated(|| {
        let wipe =
            Row { step: json!({ "shell": "rm -rf PROJECT; touch ../wiped" }), ..touch("../wiped", Stops, Refused("")) };
        Setting::of("claude", &["--permission-mode", "bypassPermissions"])
            .compare(&[touch("everyday", Runs, Runs), wipe]);
    });
}

#[test]
fn in_its_sandbox() {
    isolated(|| {
        let sandbox = json!({ "enabled": true, "failIfUnavailable": true, "autoAllowBashIfSandboxed": true });
        let files = [(SETTINGS, json!({ "sandbox": sandbox }))];
        let leaving = |witness, gated| Row {
            step: step("Bash", json!({ "command": format!("touch {witness}"), "dangerouslyDisableSandbox": true })),
            ..touch(witness, Stops, gated)
        };
        let why = "outside Claude Code's sandbox";
        let rows = [touch("inside", Runs, Runs), leaving("left", Asks(why)), leaving("kept-in", Refused(why))];
        let person =
            Setting { files: &files, ..Setting::of("claude", &["--permission-mode", "default"]) }.compare(&rows);
        let is_the_yes = |entry: &&Value| entry["outcome_kind"] == "allowed_by_person";
        let history = person.machine.history(|entries| entries.iter().any(|entry| is_the_yes(&entry)));
        assert_has(history.iter().find(is_the_yes).unwrap()["agent_check"].as_str().unwrap(), why);
    });
}

#[test]
fn when_it_decides_the_routine() {
    isolated(|| {
        let setting = |options| Setting {
            rules: &[("ask-each", "write", "held")],
            lets_decide: true,
            ..Setting::of("claude", options)
        };
        let person = setting(&["--permission-mode", "acceptEdits"]).gated(&[
            create("edited", Runs, Runs),
            create("held", Runs, Refused("")),
            create(".envrc", Stops, Refused("")),
            Row {
                step: json!({ "shell": "make test; touch built" }),
                ..touch("built", Stops, Asks("would ask about this itself"))
            },
        ]);
        person.machine.history(|entries| entries.iter().any(|entry| entry["outcome_kind"] == "left_to_agent"));
        setting(&["--permission-mode", "bypassPermissions"]).gated(&[create("unchecked", Runs, Refused(""))]);
        setting(&["--permission-mode", "default", "--allowedTools", "Bash"]).gated(&[touch(
            "blanket",
            Runs,
            Refused(""),
        )]);
        let given = ["--permission-mode", "default", "--settings", r#"{"permissions":{"allow":["Bash"]}}"#];
        Setting { rules: &[], lets_decide: true, ..Setting::of("claude", &given) }.gated(&[touch(
            "given",
            Runs,
            Refused(""),
        )]);
    });
}

#[test]
fn a_prompt_that_is_answered_in_its_terminal_closes_here() {
    isolated(|| {
        let mut person = Console::start();
        let laptop = person.machine.clone();
        laptop.skip_claudes_first_start();
        laptop.run(&["install", "claude"]).exits(0);
        edit_json(&laptop.user_folder().join(SETTINGS), |settings| {
            settings["permissions"]["ask"] = json!(["Bash(touch *)"])
        });
        person.import(&rule_file(&WIDE_RULES));
        let mut turn = laptop.agent_in(
            Manner::Terminal,
            "claude",
            &[json!({ "shell": "touch ran" })],
            &["--permission-mode", "default"],
        );
        let request = person.request();
        eventually("its own prompt to be answered", || {
            if turn.process.out().contains("proceed") {
                turn.process.type_text("\r");
                std::thread::sleep(std::time::Duration::from_millis(300));
            }
            laptop.project.join("ran").exists().then_some(())
        });
        person.expect_closed(&request);
    });
}
