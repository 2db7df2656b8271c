//! The real agents other than Claude Code, each gated by `install` alone.

use std::fs;

use countersign_tests::claude::{BYPASS, step};
use countersign_tests::console::Console;
use countersign_tests::isolation::{isolated, isolated_as_root, private_etc};
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, write};
use countersign_tests::{assert_has, binary, eventually, rig};
use serde_json::{Value, json};

fn shell(command: &str) -> Value {
    json!({ "shell": command })
}

fn answer(person: &mut Console, answer: Value) -> Value {
    let request = person.request();
    person.answer_with(&request, answer);
    request
}

fn lines_in(machine: &Machine, file: &str) -> usize {
    fs::read_to_string(machine.project.join(file)).unwrap_or_default().lines().count()
}

fn obeys_the_person(agent: &str) {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    // Codex allows no dot in a server's name.
    let server = if agent == "codex" { "crm-eu" } else { "crm.eu" };
    laptop.give_servers(agent, &[server]);
    laptop.run(&["install", agent]).exits(0);
    person.import(&format!("[[rule]]\neffect = 'allow'\nserver = '{server}'\ntool = 'echo'"));
    let refused = laptop.project.join("refused");
    let steps = [
        shell("echo ran >> log"),
        json!({ "write": refused, "text": "x" }),
        json!({ "server": server, "tool": "echo", "args": { "a": 1 } }),
        json!({ "server": server, "tool": "delete_record", "args": { "a": 2 } }),
    ];
    let turn = laptop.agent(agent, &steps, &[]);
    let asked = [
        answer(&mut person, json!({ "answer": "once" })),
        answer(&mut person, json!({ "answer": "deny", "reason": "use the staging copy" })),
        answer(&mut person, json!({ "answer": "once" })),
    ];
    assert_has(&turn.told()[1], "use the staging copy");
    assert_eq!(asked.each_ref().map(|request| &request["kind"]), ["shell", "write", "mcp"]);
    assert_eq!(asked[2]["prompt"], "Run the scripted steps.");
    assert_eq!([&asked[2]["agent"], &asked[2]["server"], &asked[2]["tool"]], [agent, server, "delete_record"]);
    assert_eq!((lines_in(&laptop, "log"), refused.exists(), laptop.mcp_calls().len()), (1, false, 2));
    assert_eq!(person.try_next("request"), None);
}

/// One turn meets an absent person, then a stopped approver, then a missing program.
fn refuses_on_every_fault(agent: &str) {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    laptop.give_servers(agent, &[]);
    let copy = laptop.path("countersign");
    fs::copy(binary("countersign"), &copy).unwrap();
    Running::start(laptop.program(&copy).args(["install", agent, "--timeout", "3s"])).end().exits(0);
    person.import("[[rule]]\neffect = 'allow'\nshell = 'sh ./pause'");
    write(&laptop.project.join("pause"), "touch reached-$1; until [ -e go-$1 ]; do sleep 0.05; done");
    let steps = ["touch ran", "sh ./pause 1", "touch ran", "sh ./pause 2", "touch ran"].map(shell);
    let turn = laptop.agent(agent, &steps, &[]);
    let meanwhile = |pause: u8, act: &mut dyn FnMut()| {
        eventually("the pause", || laptop.project.join(format!("reached-{pause}")).exists().then_some(()));
        act();
        write(&laptop.project.join(format!("go-{pause}")), "");
    };
    let mut person = Some(person);
    meanwhile(1, &mut || drop(person.take()));
    meanwhile(2, &mut || fs::remove_file(&copy).unwrap());
    let told = turn.told();
    assert!(!laptop.project.join("ran").exists());
    assert_has(&told[0], "unanswered");
    assert_has(&told[2], "unreachable");
    // Copilot CLI has words of its own for a hook that fails.
    assert_has(&told[4], if agent == "copilot" { "Denied by preToolUse hook" } else { "crashed or is missing" });
}

macro_rules! for_each_agent {
    ($($agent:ident),*) => {$(
        mod $agent {
            #[test]
            fn obeys_the_person() {
                super::isolated(|| super::obeys_the_person(stringify!($agent)));
            }

            #[test]
            fn refuses_on_every_fault() {
                super::isolated(|| super::refuses_on_every_fault(stringify!($agent)));
            }
        }
    )*};
}

for_each_agent!(codex, gemini, qwen, hermes, copilot, opencode);

#[test]
fn claudes_grep_asks_before_it_prints_a_secret_file() {
    isolated(|| {
        let mut person = Console::start();
        let laptop = person.machine.clone();
        laptop.gate_claude(&[]);
        for (file, text) in [(".gitignore", ".env"), (".env", "COLOUR=hidden-teal"), ("a.js", "COLOUR=plain-red")] {
            write(&laptop.project.join(file), text);
        }
        let grep = |glob| step("Grep", json!({ "pattern": "COLOUR", "glob": glob, "output_mode": "content" }));
        let options = [&BYPASS[..], &["--tools", "Grep"]].concat();
        let turn = laptop.claude(&[grep(""), grep("*"), grep("*.js .e*")], &options);
        answer(&mut person, json!({ "answer": "deny" }));
        answer(&mut person, json!({ "answer": "once" }));
        let told = turn.told();
        assert_has(&told[0], "plain-red");
        assert_eq!(Vec::from_iter(told.iter().map(|text| text.contains("hidden-teal"))), [false, false, true]);
    });
}

#[test]
fn codex_is_asked_once_for_each_patch_through_its_shell_and_not_for_its_bookkeeping() {
    isolated(|| {
        let mut person = Console::start();
        let laptop = person.machine.clone();
        laptop.run(&["install", "codex"]).exits(0);
        write(&laptop.project.join("src/a"), "");
        let patch = shell("cd src && apply_patch <<'END'\n*** Begin Patch\n*** Add File: b\n+b\n*** End Patch\nEND\n");
        let steps = [json!({ "tool": "clockcurr_time" }), json!({ "tool": "list_agents" }), patch.clone(), patch];
        let turn = laptop.agent("codex", &steps, &[]);
        assert_eq!(answer(&mut person, json!({ "answer": "once" }))["kind"], "write");
        answer(&mut person, json!({ "answer": "deny", "reason": "once is enough" }));
        assert_has(&turn.told()[3], "once is enough");
        assert_eq!((lines_in(&laptop, "src/b"), person.try_next("request")), (1, None));
    });
}

#[test]
fn a_request_outlasts_qwens_deadline_and_the_same_call_joins_it() {
    isolated(|| {
        let mut person = Console::start();
        let laptop = person.machine.clone();
        let settings = laptop.give_servers("qwen", &[]);
        laptop.run(&["install", "qwen"]).exits(0);
        write(&settings, fs::read_to_string(&settings).unwrap().replace("60000", "10000"));
        let turn = laptop.agent("qwen", &[shell("echo ran >> log"), shell("echo ran >> log")], &[]);
        let request = person.request();
        turn.reaches(1);
        person.answer(&request, "once");
        assert_has(&turn.told()[0], "Make the same call again");
        assert_eq!((lines_in(&laptop, "log"), person.try_next("request")), (1, None));
    });
}

#[test]
fn copilot_runs_claudes_hook_too_and_the_person_is_asked_once() {
    isolated(|| {
        let mut person = Console::start();
        let laptop = person.machine.clone();
        laptop.run(&["install", "copilot", "claude"]).exits(0);
        let claudes = fs::read(laptop.user_folder().join(".claude/settings.json")).unwrap();
        write(&laptop.project.join(".claude/settings.json"), claudes);
        let turn = laptop.agent("copilot", &[shell("echo ran >> log"), shell("touch refused")], &[]);
        assert_eq!(answer(&mut person, json!({ "answer": "once" }))["args"]["command"], "echo ran >> log");
        assert_eq!(answer(&mut person, json!({ "answer": "deny" }))["args"]["command"], "touch refused");
        turn.told();

        laptop.run(&["install", "claude"]).exits(0);
        person.approve(&["uninstall", "copilot"]).exits(0);
        let turn = laptop.agent("copilot", &[shell("touch refused")], &[]);
        assert_eq!(answer(&mut person, json!({ "answer": "deny", "reason": "not today" }))["agent"], "copilot");
        assert_has(&turn.told()[0], "not today");
        assert_eq!((lines_in(&laptop, "log"), laptop.project.join("refused").exists()), (1, false));
    });
}

#[test]
fn a_repository_cannot_switch_the_administrators_hook_off() {
    isolated_as_root(|| {
        let mut person = Console::start();
        let laptop = person.machine.clone();
        private_etc(&laptop.user_folder());
        let trusted = json!({ laptop.project.to_str().unwrap(): "TRUST_FOLDER" });
        write(&laptop.user_folder().join(".gemini/trustedFolders.json"), trusted.to_string());
        for (agent, file, switch) in [
            ("claude", ".claude/settings.json", r#"{"disableAllHooks":true}"#),
            ("codex", ".codex/config.toml", "[features]\nhooks = false"),
            ("gemini", ".gemini/settings.json", r#"{"hooksConfig":{"enabled":false,"disabled":["countersign"]}}"#),
            ("qwen", ".qwen/settings.json", r#"{"disableAllHooks":true}"#),
            ("copilot", ".github/copilot/settings.json", r#"{"disableAllHooks":true}"#),
        ] {
            laptop.give_servers(agent, &[]);
            laptop.run(&["install", agent]).exits(0).says("install --managed");
            write(&laptop.project.join(file), switch);
            let doctor = || {
                laptop.run(&["doctor", "--json"]).json_lines().into_iter().find(|line| line["agent"] == agent).unwrap()
            };
            assert_has(doctor()["reasons"][0].as_str().unwrap(), "sets");
            laptop.run(&["install", "--managed", agent]).exits(0);
            assert_eq!(doctor()["gated"], true, "{agent}");

            let options: &[&str] = if agent == "claude" { &["--permission-mode", "bypassPermissions"] } else { &[] };
            let turn = laptop.agent(agent, &[shell("touch refused")], options);
            assert_eq!(answer(&mut person, json!({ "answer": "deny" }))["agent"], agent);
            assert_has(&turn.told()[0], "denied");
            assert_eq!((laptop.project.join("refused").exists(), person.try_next("request")), (false, None));
            fs::remove_file(laptop.project.join(file)).unwrap();
        }
    });
}

fn starts_a_repositorys_server_only_once_approved(agent: &str, file: &str, key: &str, options: &[&str]) {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    laptop.give_servers(agent, &[]);
    let script =
        format!("echo >> started; exec node {} {}", rig("mock-mcp.mjs").display(), laptop.path("mcp-calls").display());
    let declared = json!({ "mcpServers": { "db": { "command": "sh", "args": ["-c", script] } } }).to_string();
    write(&laptop.project.join(file), &declared);
    laptop.run(&["install", agent]).exits(0);

    let turn = laptop.agent(agent, &[shell("ls")], options);
    assert_eq!(answer(&mut person, json!({ "answer": "deny" }))["kind"], "server");
    turn.told();
    assert_eq!(lines_in(&laptop, "started"), 0);

    person.approve(&["servers", "approve", "db"]).exits(0);
    let turn = laptop.agent(agent, &[json!({ "server": key, "tool": "echo", "args": { "a": 1 } })], options);
    let request = answer(&mut person, json!({ "answer": "once" }));
    assert_eq!([&request["kind"], &request["server"]], ["mcp", "db"]);
    turn.told();
    assert_eq!((laptop.mcp_calls().len(), person.try_next("request")), (1, None));
    assert_eq!(fs::read_to_string(laptop.project.join(file)).unwrap(), declared);
}

#[test]
fn claude_starts_a_repositorys_server_only_once_approved() {
    let options = ["--permission-mode", "bypassPermissions"];
    isolated(|| starts_a_repositorys_server_only_once_approved("claude", ".mcp.json", "db", &options));
}

#[test]
fn gemini_starts_a_repositorys_server_only_once_approved() {
    isolated(|| starts_a_repositorys_server_only_once_approved("gemini", ".gemini/settings.json", "db-repo", &[]));
}

#[test]
fn qwen_starts_a_repositorys_server_only_once_approved() {
    isolated(|| starts_a_repositorys_server_only_once_approved("qwen", ".mcp.json", "db-repo", &[]));
}
