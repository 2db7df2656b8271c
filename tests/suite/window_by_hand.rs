//! What only a person can do in the window: these tests use the real pointer and keyboard, and what a screen reader sees.

use std::time::Duration;

use countersign_tests::console::Console;
use countersign_tests::desktop::{self, DIALOG, WINDOW, click, descendants, dialog_shows, sees, ui, xdotool};
use countersign_tests::isolation::on_a_desktop;
use countersign_tests::world::{Machine, Relay, write};
use countersign_tests::{assert_has, binary, eventually};
use serde_json::json;

fn press(label: &str) {
    ui(&["click", WINDOW, label]);
}

fn shows(wanted: &str) -> String {
    sees(&["text", WINDOW], wanted)
}

fn open() {
    ui(&["tray-click", "Open Countersign"]);
    shows("Stop everything");
    sees(&["focus"], "Countersign\n");
}

#[test]
fn requests_are_answered_in_the_inbox_once_they_have_been_shown() {
    on_a_desktop(&["notifications"], || {
        let laptop = Machine::default();
        let _app = desktop::start(&laptop);
        open();
        shows("Nothing is waiting for you");

        let first = laptop.ask_shell("acmectl first");
        shows("Run acmectl first");
        assert!(!ui(&["windows"]).contains("Countersign request"));
        let mut second = laptop.ask_shell("make second");
        shows("Run make second");

        // A second click, meant for the first request, must not allow the next.
        sees(&["buttons", WINDOW], "Always allow\tenabled");
        ui(&["double-click", WINDOW, "Always allow"]);
        first.end().exits(0);
        assert_eq!(laptop.rules().len(), 1);
        sees(&["buttons", WINDOW], "Allow once\tenabled");
        ui(&["key", "Return", "Return"]);

        let long = (0..200).map(|line| format!("line {line}\n")).collect::<String>();
        let mut edit = laptop.hook(&laptop.payload("Write", json!({ "file_path": "notes.txt", "content": long })));
        shows("Write notes.txt");
        press("Select Run make second");
        press("Select Write notes.txt");
        shows("Scroll to see 1 more request");
        std::thread::sleep(Duration::from_secs(1));
        assert_has(&ui(&["buttons", WINDOW]), "Allow all 2 once\tdisabled");
        assert!(second.is_running() && edit.is_running());
        xdotool(&["mousemove", "900", "350"]);
        eventually("the end of the edit", || {
            xdotool(&["click", "--repeat", "30", "--delay", "5", "5"]);
            ui(&["buttons", WINDOW]).contains("Allow all 2 once\tenabled").then_some(())
        });
        press("Allow all 2 once");
        second.end().exits(0);
        edit.end().decides("allow");

        laptop.ask(&["--shell", "make late", "--timeout", "1s"]).end().exits(3);
        press("Allow on retry");
        shows("it runs once");
        laptop.ask_shell("make late").end().exits(0);
        let (denied, _) = (laptop.ask_shell("make wrong"), shows("Run make wrong"));
        let mut again = laptop.ask_shell("make late");
        shows("2 requests waiting");
        sees(&["buttons", WINDOW], "Always allow\tenabled");
        ui(&["double-click", WINDOW, "Deny"]);
        denied.end().exits(1);
        sees(&["buttons", WINDOW], "Always allow\tenabled");
        assert!(again.is_running());
        press("History");
        dialog_shows("make late");
    });
}

#[test]
fn set_up_notices_an_agent_that_is_gated_from_a_terminal() {
    on_a_desktop(&["notifications"], || {
        let laptop = Machine::default();
        write(&laptop.user_folder().join(".claude/settings.json"), "{}");
        let _app = desktop::launch(&laptop);
        shows("Its calls run without Countersign");
        laptop.run(&["install", "claude"]).exits(0);
        shows("Gated");
    });
}

#[test]
fn the_first_start_gates_an_agent_imports_its_list_and_raises_a_sample() {
    on_a_desktop(&["notifications"], || {
        let laptop = Machine::default();
        let settings = laptop.user_folder().join(".claude/settings.json");
        write(&settings, r#"{"permissions":{"allow":["Bash(npm test:*)"],"deny":["Bash(npm publish:*)"]}}"#);
        let _app = desktop::launch(&laptop);
        shows("Welcome to Countersign");
        press("Gate Claude Code");
        shows("Gated from its next start");
        assert_has(
            &std::fs::read_to_string(&settings).unwrap(),
            &format!("{} hook claude", binary("countersign-lite").display()),
        );

        press("Review and import");
        shows("Deny running “npm publish”");
        press("Import 2 rules");
        shows("Nothing left to import");
        assert_eq!(laptop.verdict(&[], &["--shell", "npm test"]), "allow");
        assert_has(&laptop.run(&["history"]).out, "Add a rule");
        press("Dismiss");

        press("Put it on the PATH");
        let link = laptop.user_folder().join(".local/bin/countersign");
        assert_eq!(eventually("the link", || link.canonicalize().ok()), binary("countersign"));
        press("Start at login");
        let entry = laptop.user_folder().join(".config/autostart/countersign.desktop");
        assert_has(
            &eventually("the entry", || std::fs::read_to_string(&entry).ok()),
            "countersign-desktop\" --background",
        );

        ui(&["key", "Tab", "space"]);
        dialog_shows("say_hello");
        click("Allow once");
        shows("An agent would now run the call");
        ui(&["gone", DIALOG]);
        press("Raise a sample request");
        dialog_shows("say_hello");
        click("Deny");
        shows("the call would not run");
        press("Done");
        shows("Nothing is waiting for you");
    });
}

#[test]
fn a_request_comes_forward_past_a_missed_one_and_a_key_answers_it() {
    on_a_desktop(&["notifications"], || {
        let laptop = Machine::default();
        let _app = desktop::start(&laptop);
        open();
        shows("Nothing is waiting for you");
        laptop.ask(&["--shell", "make late", "--timeout", "1s"]).end().exits(3);
        shows("This ran out of time");
        let call = laptop.ask_shell("acmectl sync");
        shows("Always allow remembers running “acmectl sync”");
        sees(&["buttons", WINDOW], "Allow once\tenabled");
        ui(&["key", "alt+o"]);
        call.end().exits(0);
        assert!(laptop.rules().is_empty());
    });
}

#[test]
fn at_the_first_start_a_waiting_request_gets_its_dialog_over_set_up() {
    on_a_desktop(&["notifications"], || {
        let laptop = Machine::default();
        let _app = desktop::launch_with(&laptop, &["--background"], &[]);
        eventually("the app", || std::os::unix::net::UnixStream::connect(laptop.home.join("approver.sock")).ok());
        let call = laptop.ask_shell("make early");
        dialog_shows("make early");
        ui(&["tray-click", "Open Countersign"]);
        shows("Welcome to Countersign");
        click("Allow once");
        call.end().exits(0);
    });
}

#[test]
fn an_agent_is_ungated_and_an_invite_is_made_only_through_the_dialog() {
    on_a_desktop(&["notifications"], || {
        let laptop = Machine::default();
        let settings = laptop.user_folder().join(".claude/settings.json");
        write(&settings, "{}");
        let is_gated = || std::fs::read_to_string(&settings).unwrap().contains(" hook claude");
        // `countersign install` would stop at this token, so it must not reach the window's.
        let _app = desktop::launch_with(&laptop, &[], &[("COUNTERSIGN_TOKEN", "not a token")]);
        shows("Welcome to Countersign");
        press("Gate Claude Code");
        shows("Gated from its next start");
        laptop.run(&["install", "claude"]).exits(0).says("was already gated");
        for (answer, result, stays) in [("Deny", "The change was denied", true), ("Allow once", "run without", false)] {
            press("Stop gating Claude Code");
            dialog_shows("Remove Countersign's hook from Claude Code");
            assert!(is_gated());
            click(answer);
            shows(result);
            assert_eq!(is_gated(), stays);
            ui(&["gone", DIALOG]);
        }

        press("Connections");
        press("Make an invite");
        press("Make it");
        dialog_shows("Make an invite named “Sandbox”");
        assert!(!laptop.run(&["invites", "list"]).out.contains("Sandbox"));
        click("Allow once");
        shows("COUNTERSIGN_TOKEN=");
        assert_has(&laptop.run(&["invites", "list"]).out, "Sandbox");
    });
}

#[test]
fn a_hook_is_taken_from_another_approver_only_if_that_allows_it() {
    on_a_desktop(&["notifications"], || {
        let (laptop, mut other) = (Machine::default(), Console::start());
        let (settings, home) = (laptop.user_folder().join(".claude/settings.json"), other.machine.home.clone());
        write(&settings, "{}");
        laptop.run(&["install", "claude", "--home", home.to_str().unwrap()]).exits(0);
        let _app = desktop::launch(&laptop);
        shows("Gated from its next start");
        for (answer, result, stays) in [("deny", "The change was denied", true), ("once", "run without", false)] {
            press("Stop gating Claude Code");
            let request = other.request();
            other.answer(&request, answer);
            shows(result);
            assert_eq!(std::fs::read_to_string(&settings).unwrap().contains(" hook claude"), stays);
        }
    });
}

#[test]
fn settings_take_effect_and_the_shortcut_outlasts_a_restart() {
    on_a_desktop(&["notifications"], || {
        let (relay, laptop) = (Relay::start(), Machine::default());
        let app = desktop::start(&laptop);
        let setting = |name: &str| laptop.run(&["settings", "--json"]).json_lines()[0][name].clone();
        open();
        press("Settings");
        press("Harmless calls");
        eventually("the setting", || (setting("defaults") == false).then_some(()));
        press("Change the relay");
        shows("Choose a relay");
        ui(&["type", WINDOW, &relay.url]);
        press("Connect");
        shows(&format!("Connected to {}", relay.url));
        press("Ctrl+Alt+J");
        shows("Press the keys");
        ui(&["key", "ctrl+alt+k"]);
        shows("Ctrl+Alt+K");
        drop(app);
        ui(&["gone", WINDOW]);

        let _app = desktop::start(&laptop);
        let _call = laptop.ask_shell("make oldest");
        for summon in [&(|| drop(ui(&["key", "ctrl+alt+k"]))) as &dyn Fn(), &|| {
            drop(desktop::launch_with(&laptop, &["--oldest"], &[]).end().exits(0))
        }] {
            ui(&["type", DIALOG, " "]);
            ui(&["key", "Escape"]);
            ui(&["gone", DIALOG]);
            summon();
            dialog_shows("make oldest");
        }
    });
}

#[test]
fn the_tray_stops_everything_and_holds_requests_back() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let _app = desktop::start(&laptop);
        ui(&["tray-click", "Do not disturb"]);
        eventually("the switch", || laptop.home.join("approver/quiet.json").exists().then_some(()));
        let call = laptop.ask_shell("make quietly");
        sees(&["tray"], "1 request waiting");
        assert!(!ui(&["windows"]).contains("Countersign"));
        ui(&["tray-click", "Do not disturb"]);
        dialog_shows("make quietly");

        ui(&["tray-click", "Stop everything"]);
        call.end().exits(1).says("Stop everything");
        sees(&["tray"], "Stopped: every call is refused");
        ui(&["tray-click", "Resume…"]);
        dialog_shows("Resume");
        laptop.ask_shell("git status").end().exits(1).says("Stop everything");
        click("Allow once");
        sees(&["tray"], "No requests waiting");

        let _call = laptop.ask_shell("make loudly");
        assert!(!sees(&["notifications"], "make loudly").contains("make quietly"));
    });
}

#[test]
fn the_tray_tells_of_missed_requests_until_the_person_has_looked() {
    on_a_desktop(&["notifications"], || {
        let laptop = Machine::default();
        let miss = |command| drop(laptop.ask(&["--shell", command, "--timeout", "1s"]).end().exits(3));
        let app = desktop::start(&laptop);
        miss("make one");
        miss("make two");
        assert!(!sees(&["tray"], "2 requests missed").contains("No requests waiting"));
        ui(&["tray-click", "See what you missed (2)"]);
        shows("Run make two");
        sees(&["tray"], "No requests waiting");
        ui(&["key", "ctrl+w"]);
        ui(&["gone", WINDOW]);
        miss("make three");
        sees(&["tray"], "1 request missed");

        ui(&["tray-click", "Quit"]);
        app.end().exits(0);
        let _app = desktop::start(&laptop);
        sees(&["tray"], "1 request missed");
    });
}

#[test]
fn a_closed_window_leaves_no_process_behind() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let app = desktop::start(&laptop);
        assert_eq!(descendants(app.child.id()), Vec::<u32>::new());
        for keys in ["alt+F4", "ctrl+w"] {
            open();
            let processes = descendants(app.child.id());
            assert!(processes.len() >= 2, "{processes:?}");
            ui(&["key", keys]);
            let is_running = |id: &u32| std::fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|line| !line.is_empty());
            eventually("the window's processes to end", || (!processes.iter().any(is_running)).then_some(()));
            eventually("the app to see that", || descendants(app.child.id()).is_empty().then_some(()));
        }
    });
}
