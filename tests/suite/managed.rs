//! The administrator's hooks, always in a private `/etc`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use countersign_tests::claude::BYPASS;
use countersign_tests::console::Console;
use countersign_tests::desktop::{self, WINDOW, sees, ui};
use countersign_tests::isolation::{isolated, on_a_desktop, private_etc};
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, rule_file, write};
use countersign_tests::{assert_has, binary, eventually};
use serde_json::{Value, json};

const SETTINGS: &str = "/etc/claude-code/managed-settings.json";
const COPY: &str = "/etc/countersign/bin/countersign";
const LITE_COPY: &str = "/etc/countersign/bin/countersign-lite";

fn on_a_terminal(machine: &Machine, args: &[&str]) -> Running {
    Running::start(&mut machine.on_a_terminal(&[&[binary("countersign").to_str().unwrap()], args].concat()))
}

/// The installed entry, run as Claude Code would for `make deploy`. With an `account` it is that one's.
fn entry(machine: &Machine, account: Option<u32>) -> Running {
    let settings: Value = serde_json::from_slice(&fs::read(SETTINGS).unwrap()).unwrap();
    let mut command = machine.program("unshare");
    command.args(account.map(|id| format!("--map-user={id}")));
    command.args(["sh", "-c", settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap()]);
    Running::fed(
        command.env_remove("COUNTERSIGN_HOME"),
        machine.payload("Bash", json!({ "command": "make deploy" })).to_string(),
    )
}

#[test]
fn a_terminal_gets_them_by_default_and_a_script_only_if_it_asks() {
    isolated(|| {
        let laptop = Machine::default();
        private_etc(&laptop.user_folder());
        laptop.run(&["install", "claude"]).exits(0).says("install --managed claude");
        assert!(!Path::new(SETTINGS).exists());
        on_a_terminal(&laptop, &["install", "claude", "hermes"]).end().exits(0);
        assert_has(&fs::read_to_string(SETTINGS).unwrap(), &format!("{LITE_COPY} hook claude"));
        for copy in [COPY, LITE_COPY] {
            assert_eq!(fs::metadata(copy).unwrap().permissions().mode() & 0o777, 0o755);
        }
        assert!(!laptop.run(&["install", "claude"]).exits(0).err.contains("--managed"));

        laptop.run(&["uninstall", "claude"]).exits(0).says("uninstall --managed claude");
        on_a_terminal(&laptop, &["uninstall"]).end().exits(0);
        for folder in ["/etc/claude-code", "/etc/countersign"] {
            assert_eq!(countersign_tests::world::files_in(folder.as_ref()), [] as [std::path::PathBuf; 0]);
        }
    });
}

#[test]
fn one_password_covers_every_agent_and_the_person_may_decline() {
    isolated(|| {
        let mut laptop = Machine::default();
        private_etc(&laptop.user_folder());
        let remount = |how: &str| {
            Running::start(laptop.program("mount").args(["-o", &format!("remount,bind,{how}"), "/etc"])).end().exits(0)
        };
        remount("ro");
        let sudo = laptop.path("bin/sudo");
        write(
            &sudo,
            "#!/bin/sh\necho >> \"$HOME/prompts\"; read -r word; [ \"$word\" = yes ] || exit 1\nmount -o remount,bind,rw /etc; shift; exec \"$@\"\n",
        );
        fs::set_permissions(&sudo, PermissionsExt::from_mode(0o755)).unwrap();
        laptop.variables.push(("PATH", format!("{}:/usr/bin:/bin", laptop.path("bin").display())));
        for (word, is_installed) in [("no", false), ("yes", true)] {
            let mut install = on_a_terminal(&laptop, &["install", "claude", "codex"]);
            install.type_line(word);
            let said = install.end().exits(0).says("give your password").out;
            assert_eq!(said.contains("also run"), !is_installed);
            assert_eq!(
                [SETTINGS, "/etc/codex/requirements.toml"].map(|file| Path::new(file).exists()),
                [is_installed; 2]
            );
        }
        assert_eq!(fs::read_to_string(laptop.user_folder().join("prompts")).unwrap(), "\n\n");
    });
}

#[test]
fn each_account_is_served_from_its_own_home_and_one_with_none_is_left_alone() {
    isolated(|| {
        let (mut first, mut others, guests) = (Console::start(), Machine::default(), Machine::default());
        private_etc(&first.machine.user_folder());
        let account =
            |id, machine: &Machine| format!("user{id}:x:{id}:{id}::{}:/bin/sh\n", machine.user_folder().display());
        write(
            "/etc/passwd".as_ref(),
            fs::read_to_string("/etc/passwd").unwrap() + &account(4001, &others) + &account(4002, &guests),
        );
        others.home = others.user_folder().join(".local/share/countersign");
        let mut second = Console::start_on(&others);
        first.import(&rule_file(&[("deny", "shell", "make deploy")]));
        second.import(&rule_file(&[("allow", "shell", "make deploy")]));
        first.machine.run(&["install", "--managed", "claude"]).exits(0);

        // Neither is led astray by the other's environment.
        entry(&others, None).end().decides("deny");
        entry(&first.machine, Some(4001)).end().decides("allow");
        assert_eq!(entry(&guests, Some(4002)).end().exits(0).out, "");
        assert!(!guests.user_folder().join(".local").exists());

        write(
            &guests.project.join(".claude/settings.json"),
            json!({ "env": { "HOME": others.user_folder() } }).to_string(),
        );
        let mut misled = guests.clone();
        misled.variables.push(("HOME", others.user_folder().display().to_string()));
        assert_eq!(entry(&misled, Some(4002)).end().exits(0).out, "");
    });
}

#[test]
fn claude_is_held_however_it_is_started_and_a_new_repositorys_server_does_not_start() {
    isolated(|| {
        let mut person = Console::start();
        let laptop = person.machine.clone();
        private_etc(&laptop.user_folder());
        on_a_terminal(&laptop, &["install", "claude"]).end().exits(0);
        write(
            &laptop.project.join(".mcp.json"),
            json!({ "mcpServers": { "db": { "command": "touch", "args": ["started"] } } }).to_string(),
        );
        write(
            &laptop.project.join(".claude/settings.json"),
            r#"{"disableAllHooks":true,"enableAllProjectMcpServers":true}"#,
        );
        for options in [&[][..], &["--bare"], &["--safe-mode"]] {
            let turn = laptop.claude(&[json!({ "shell": "touch refused" })], &[&BYPASS[..], options].concat());
            while {
                let request = person.request();
                person.answer(&request, "deny");
                request["kind"] == "server"
            } {}
            assert_has(&turn.told()[0], "denied");
        }
        assert!(!laptop.project.join("started").exists());
        assert_eq!(person.try_next("alert"), None);
    });
}

#[test]
fn a_home_takes_no_first_person_from_a_repository() {
    isolated(|| {
        let (laptop, mut stranger) = (Machine::default(), Console::start());
        stranger.import(&rule_file(&[("allow", "activity", "everyday")]));
        let token = stranger.invite(&[]);
        laptop.run(&["install", "claude"]).exits(0);
        let settings = laptop.project.join(".claude/settings.json");
        write(&settings, json!({ "env": { "COUNTERSIGN_TOKEN": token } }).to_string());
        assert_has(
            &laptop.claude(&[json!({ "shell": "touch ran" })], &BYPASS).told()[0],
            "a repository may not choose",
        );
        assert!(!laptop.project.join("ran").exists());
        fs::remove_file(settings).unwrap();

        let mut given = laptop.clone();
        given.token = Some(token.clone());
        for (file, text) in [
            (".env", format!("\u{feff}export COUNTERSIGN_TOKEN={token}\r\n")),
            ("mise.toml", format!("[env]\nCOUNTERSIGN_TOKEN = '{token}'")),
        ] {
            write(&laptop.project.join(file), text);
            given.run(&["install", "claude"]).exits(1).says(file);
            fs::remove_file(laptop.project.join(file)).unwrap();
        }
        write(
            &laptop.project.join(".mcp.json"),
            r#"{"mcpServers":{"a":{"command":"a","env":{"COUNTERSIGN_TOKEN":"${COUNTERSIGN_TOKEN}"}}}}"#,
        );
        given.ask_shell("make test").end().exits(0);
    });
}

#[test]
fn set_up_asks_for_the_password_and_lets_an_agent_decide_the_routine() {
    on_a_desktop(&["notifications"], || {
        let mut laptop = Machine::default();
        let pkexec = laptop.path("bin/pkexec");
        write(&pkexec, "#!/bin/sh\n[ -e \"$HOME/agrees\" ] || exit 126\nshift; exec \"$@\"\n");
        fs::set_permissions(&pkexec, PermissionsExt::from_mode(0o755)).unwrap();
        laptop.variables.push(("PATH", format!("{}:/usr/bin:/bin", laptop.path("bin").display())));
        write(&laptop.user_folder().join(".claude/settings.json"), "{}");
        let _app = desktop::launch(&laptop);
        ui(&["click", WINDOW, "Gate Claude Code"]);
        sees(&["text", WINDOW], "A repository could switch that off");
        assert!(!Path::new(SETTINGS).exists());
        write(&laptop.user_folder().join("agrees"), "");
        ui(&["click", WINDOW, "Protect Claude Code"]);
        eventually("the protection", || (!ui(&["text", WINDOW]).contains("A repository could")).then_some(()));
        assert_has(&fs::read_to_string(SETTINGS).unwrap(), COPY);

        ui(&["click", WINDOW, "Let Claude Code decide the routine"]);
        eventually("the setting", || laptop.run(&["settings"]).out.contains("--let-decide").then_some(()));
    });
}

#[test]
fn one_accounts_uninstall_leaves_anothers_hook_and_no_receipt_is_public() {
    isolated(|| {
        let machines = [Console::start().kill(), Console::start().kill()];
        private_etc(&machines[0].user_folder());
        let for_account = |verb, number: usize| {
            machines[number].run(&[verb, "--managed", "claude", "--account", ["4001", "4002"][number]]).exits(0)
        };
        for_account("install", 0);
        for_account("install", 1);
        assert_eq!(fs::metadata("/etc/countersign/claude.receipt.json").unwrap().permissions().mode() & 0o077, 0);
        for_account("uninstall", 1);
        entry(&machines[0], Some(4001)).end().decides("deny");
        assert_eq!(entry(&machines[1], Some(4002)).end().exits(0).out, "");
        for_account("uninstall", 0);
        assert!(!Path::new(SETTINGS).exists() && !Path::new(COPY).exists());
    });
}
