//! The tray app on a real desktop.

use countersign_tests::claude::{BYPASS, step};
use countersign_tests::console::Console;
use countersign_tests::desktop::{self, DIALOG, WINDOW, approve, click, dialog_shows, sees, ui};
use countersign_tests::isolation::on_a_desktop;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay};
use countersign_tests::{assert_has, binary, rig};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

#[test]
fn the_main_job() {
    on_a_desktop(&[], || {
        let (relay, laptop) = (Relay::start(), Machine::default());
        let _app = desktop::start(&laptop);
        approve(&laptop, &["connect", &relay.url]);
        let token = approve(&laptop, &["invite", "--name", "Cloud"]).out;
        let new_sandbox = || {
            let sandbox = Machine::sandbox(token.trim());
            sandbox.gate_claude(&["crm.eu"]);
            sandbox
        };

        let (first, text) = (new_sandbox(), format!("Dear Ann, {} Regards", "blah ".repeat(400)));
        let echo = [step("mcp__crm_eu__echo", json!({ "a": 7, "text": text }))];
        let claude = first.claude(&echo, &BYPASS);
        let shown = dialog_shows("crm.eu");
        for wanted in [
            "echo",
            "Dear Ann",
            "characters hidden",
            "Regards",
            "Cloud",
            "claude",
            "example.com/acme/shop",
            "main",
            " left",
        ] {
            assert_has(&shown, wanted);
        }
        assert_has(&shown, "Always allow remembers the tool “echo” of the server “crm.eu”");
        assert!(first.mcp_calls().is_empty());
        click("Always allow");
        assert_has(&claude.told()[0], "ran echo");
        assert_eq!(first.mcp_calls().len(), 1);
        assert_eq!(first.mcp_calls()[0]["arguments"], echo[0]["input"]);
        assert_eq!(laptop.rules()[0]["tool"], "echo");

        let second = new_sandbox();
        second.claude(&echo, &BYPASS).told();
        assert_eq!(second.mcp_calls().len(), 1);

        let claude = second.claude(&[step("mcp__crm_eu__delete_record", json!({ "a": 7 }))], &BYPASS);
        dialog_shows("delete_record");
        ui(&["type", DIALOG, "archive it instead"]);
        click("Deny");
        assert_has(&claude.told()[0], "archive it instead");
        assert_eq!(second.mcp_calls().len(), 1);

        laptop.history(|entries| entries.len() == 3);
        ui(&["tray-click", "Open Countersign"]);
        ui(&["click", WINDOW, "History"]);
        sees(&["text", WINDOW], "Use delete_record on crm.eu");
    });
}

#[test]
fn the_tray_and_the_notification_lead_to_the_dialog() {
    on_a_desktop(&[], || {
        let (mut relay, laptop) = (Relay::start(), Machine::default());
        let _app = desktop::start(&laptop);
        assert_has(&sees(&["tray"], "Connected"), "No requests waiting");
        let command = "make a_b && <b>x</b>";
        let call = laptop.ask_shell(command);
        assert_has(&sees(&["tray"], "1 request waiting"), command);
        sees(&["notifications"], "make a_b &amp;&amp; &lt;b&gt;x&lt;/b&gt;");

        for reopen in [["notification-click", "Review"], ["tray-click", &format!("Run {command}")]] {
            ui(&["type", DIALOG, " "]);
            ui(&["key", "Escape"]);
            ui(&["gone", DIALOG]);
            ui(&reopen);
            dialog_shows(command);
        }
        click("Allow once");
        call.end().exits(0);

        approve(&laptop, &["connect", &relay.url]);
        sees(&["tray"], &format!("Connected to {}", relay.url));
        relay.kill();
        sees(&["tray"], "Not connected");
    });
}

#[test]
fn a_request_outlives_the_app_and_a_gate_starts_it_again() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let app = desktop::start(&laptop);
        let migrate = laptop.ask_shell("make migrate");
        dialog_shows("make migrate");
        ui(&["tray-click", "Quit"]);
        app.end().exits(0);

        let docs = laptop.ask_shell("make docs");
        assert_has(&dialog_shows("1 of 2"), "make migrate");
        click("Allow once");
        migrate.end().exits(0);
        dialog_shows("make docs");
        click("Deny");
        docs.end().exits(1);
        ui(&["tray-click", "Quit"]);
    });
}

#[test]
fn it_works_with_no_tray_and_no_notifications_and_runs_once_per_home() {
    on_a_desktop(&["tray", "notifications"], || {
        let laptop = Machine::default();
        let mut app = desktop::start(&laptop);
        sees(&["text", WINDOW], "Nothing is waiting");
        sees(&["focus"], "Countersign");
        ui(&["key", "alt+F4"]);
        ui(&["gone", WINDOW]);

        let call = laptop.ask_shell("make <img src=x> docs");
        ui(&["type", DIALOG, " "]);
        ui(&["key", "alt+F4"]);
        ui(&["gone", DIALOG]);
        desktop::launch(&laptop).end().exits(0).says("already running");
        sees(&["text", WINDOW], "Run make <img src=x> docs");
        ui(&["click", WINDOW, "Allow once"]);
        call.end().exits(0);
        assert!(app.is_running());
    });
}

#[test]
fn the_key_lives_in_the_keyring_and_is_never_replaced() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let mut without_keyring = laptop.command(&["console", "--json"]);
        without_keyring.env("DBUS_SESSION_BUS_ADDRESS", "unix:path=/nonexistent");
        let mut person = Console::of(&laptop, Running::start(&mut without_keyring));
        person.answers("always", laptop.ask_tool("wiki", "search")).exits(0);
        person.kill();

        drop(desktop::start(&laptop));
        assert!(!laptop.home.join("approver/key.json").exists());
        assert_eq!(laptop.rules().len(), 1);
        laptop.run(&["console", "--json"]).exits(1).says("belongs to the desktop app");

        let run = |program: &str, args: &[&str]| Running::start(laptop.program(program).args(args)).end().exits(0).out;
        let keys = || run("secret-tool", &["search", "--all", "service", "countersign"]).matches("secret = ").count();
        assert_eq!(keys(), 1);
        run("secret-tool", &["clear", "service", "countersign"]);
        fails_to_start(&laptop, "no longer in the keyring");
        assert_eq!(keys(), 0);
    });
}

fn fails_to_start(laptop: &Machine, why: &str) -> countersign_tests::process::Ended {
    let app = desktop::launch(laptop);
    sees(&["text", "^Countersign cannot start"], why);
    ui(&["click", "^Countersign cannot start", "Close"]);
    app.end().exits(1).says(why)
}

#[test]
fn a_locked_keyring_gets_a_message() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        drop(desktop::start(&laptop));
        let mut lock = laptop.program("dbus-send");
        lock.args(["--print-reply", "--dest=org.freedesktop.secrets", "/org/freedesktop/secrets"]);
        lock.args(["org.freedesktop.Secret.Service.Lock", "array:objpath:/org/freedesktop/secrets/collection/login"]);
        Running::start(&mut lock).end().exits(0);
        fails_to_start(&laptop, "unlock it");
        laptop.ask_shell("make docs").end().exits(3).says("unlock it");
    });
}

#[test]
fn a_gate_waits_while_the_keyring_asks_for_its_password() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        drop(desktop::start(&laptop));
        let mut owner = laptop.program("dbus-send");
        owner.args(["--print-reply=literal", "--dest=org.freedesktop.DBus", "/"]);
        owner.args(["org.freedesktop.DBus.GetConnectionUnixProcessID", "string:org.freedesktop.secrets"]);
        let said = Running::start(&mut owner).end().exits(0).out;
        let keyring = Pid::from_raw(said.split_whitespace().last().unwrap().parse().unwrap()).unwrap();

        kill_process(keyring, Signal::STOP).unwrap();
        let call = laptop.ask_shell("make docs");
        // Longer than an app is otherwise given to start.
        std::thread::sleep(std::time::Duration::from_secs(11));
        kill_process(keyring, Signal::CONT).unwrap();
        dialog_shows("make docs");
        click("Allow once");
        call.end().exits(0);
        ui(&["tray-click", "Quit"]);
    });
}

#[test]
fn the_script_that_raises_a_dialog_in_ci_sees_one() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let mut script = laptop.program(rig("../../scripts/raise-dialog"));
        script.arg(binary("countersign").parent().unwrap()).arg(laptop.path("dialog.png"));
        Running::start(&mut script).end().exits(0).says("came and went");
        assert!(laptop.path("dialog.png").exists());
    });
}

#[test]
fn an_absent_keyring_gets_a_message_and_no_key() {
    on_a_desktop(&["secrets", "notifications"], || {
        let laptop = Machine::default();
        fails_to_start(&laptop, "no keyring service is running").says("GNOME Keyring");
        assert!(!laptop.home.join("approver/key.json").exists() && !laptop.home.join("person.json").exists());
    });
}

#[test]
fn with_no_display_it_points_to_the_console() {
    let laptop = Machine::default();
    desktop::launch(&laptop).end().exits(1).says("countersign console");
}

#[test]
fn a_home_that_an_installer_made_for_the_programs_becomes_private() {
    use std::os::unix::fs::PermissionsExt;
    let laptop = Machine::default();
    std::fs::create_dir_all(&laptop.home).unwrap();
    std::fs::set_permissions(&laptop.home, PermissionsExt::from_mode(0o755)).unwrap();
    let program = laptop.home.join("countersign");
    Running::start(laptop.program("cp").arg(countersign_tests::binary("countersign")).arg(&program)).end().exits(0);
    Running::fed(laptop.program(program).args(["console", "--json"]), "").end().exits(0);
    assert_eq!(laptop.home.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}
