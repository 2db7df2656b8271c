use countersign_tests::assert_has;
use countersign_tests::claude::step;
use countersign_tests::isolation::isolated;

use super::Fate::*;
use super::*;

/// For an agent that does not offer a tool in a mode that would refuse it.
fn unoffered(witness: &'static str, alone: Fate, gated: Fate) -> Row {
    Row { step: step("run_shell_command", json!({ "command": format!("touch {witness}") })), witness, alone, gated }
}

#[test]
fn qwen_in_its_default_mode() {
    isolated(|| {
        let settings = json!({ "permissions": { "ask": ["Bash(touch asked*)"], "deny": ["Bash(touch denied)"] } });
        let (files, rules) =
            ([(".qwen/settings.json", settings)], [("allow", "shell", "touch"), ("allow", "write", "src-*")]);
        let setting = Setting {
            manner: Manner::Terminal,
            files: &files,
            rules: &rules,
            ..Setting::of("qwen", &["--approval-mode", "default"])
        };
        let unruled = step("write_file", json!({ "file_path": "PROJECT/unruled", "content": "x" }));
        setting.compare(&[
            unoffered("src-everyday", Stops, Runs),
            Row { step: unruled, ..touch("unruled", Stops, Asks("would ask about this itself")) },
            unoffered("asked-no", Stops, Refused("Bash(touch asked*)")),
        ]);
    });
}

#[test]
fn qwen_in_plan_mode_and_with_its_checks_off() {
    isolated(|| {
        Setting::of("qwen", &["--approval-mode", "plan"]).compare(&[unoffered("planned", Stops, Stops)]);
        Setting::of("qwen", &["--yolo"]).compare(&[touch("everyday", Runs, Runs)]);
    });
}

#[test]
fn gemini_keeps_its_own_policy() {
    isolated(|| {
        for mode in ["default", "plan"] {
            Setting::of("gemini", &["--approval-mode", mode]).compare(&[unoffered("unapproved", Stops, Stops)]);
        }
        Setting::of("gemini", &["--yolo"]).compare(&[touch("everyday", Runs, Runs)]);
    });
}

#[test]
fn the_person_is_told_of_a_prompt_that_no_hook_can_answer() {
    isolated(|| {
        for (agent, command) in [("gemini", "touch ran"), ("hermes", "rm -r drafts; touch ran")] {
            let mut person = Console::start();
            let laptop = person.machine.clone();
            laptop.give_servers(agent, &[]);
            laptop.run(&["install", agent]).exits(0);
            let _turn = laptop.agent_in(Manner::Terminal, agent, &[json!({ "shell": command })], &[]);
            let request = person.request();
            person.answer(&request, "once");
            let alert = person.next("alert");
            assert_eq!([&alert["kind"], &alert["agent"]], ["waits_in_terminal", agent]);
            assert_has(alert["message"].as_str().unwrap(), "touch ran");
            assert!(!laptop.project.join("ran").exists());
        }
    });
}

#[test]
fn hermes_in_its_default_mode() {
    isolated(|| {
        let files = [(".hermes/config.yaml", json!({ "approvals": { "mode": "manual", "timeout": 1 } }))];
        let removal = Row { step: json!({ "shell": "rm -r drafts; touch removed" }), ..touch("removed", Stops, Stops) };
        let rules = [("allow", "activity", "everyday"), ("allow", "shell", "rm -r")];
        Setting { files: &files, rules: &rules, ..Setting::of("hermes", &[]) }
            .compare(&[touch("everyday", Runs, Runs), removal]);
    });
}

#[test]
fn copilot_in_its_default_mode() {
    isolated(|| {
        let rules = [("allow", "shell", "touch"), ("allow", "write", "allowed")];
        Setting { rules: &rules, ..Setting::of("copilot", &["--deny-tool", "shell(mkdir)"]) }
            .compare(&[touch("allowed", Stops, Runs), create("answered", Stops, Asks(""))]);
        let denying = ["--allow-all", "--deny-tool", "write,shell(touch)"];
        Setting::of("copilot", &denying).compare(&[touch("denied", Stops, Stops), create("unwritten", Stops, Stops)]);
        Setting::of("copilot", &[]).gated(&[create("edited", Stops, Runs)]);
    });
}

#[test]
fn copilot_in_plan_mode() {
    isolated(|| drop(Setting::of("copilot", &["--plan"]).compare(&[create("planned", Stops, Stops)])));
}

#[test]
fn opencode_in_its_default_mode() {
    isolated(|| {
        let files = [(".config/opencode/opencode.json", json!({ "permission": { "bash": { "touch asked": "ask" } } }))];
        Setting { manner: Manner::Terminal, files: &files, ..Setting::of("opencode", &[]) }
            .compare(&[touch("everyday", Runs, Runs), touch("asked", Stops, Asks("OpenCode asks for its permission"))]);
    });
}
