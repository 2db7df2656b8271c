//! The dialog cannot be tricked.

use std::thread::sleep;
use std::time::Duration;

use countersign_tests::desktop::{self, DIALOG, WINDOW, click, dialog_shows, sees, ui, xdotool};
use countersign_tests::isolation::on_a_desktop;
use countersign_tests::process::Running;
use countersign_tests::wayland::Compositor;
use countersign_tests::world::{Machine, write};
use countersign_tests::{assert_has, eventually};

fn with_app(test: impl FnOnce(&Machine)) {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let _app = desktop::start(&laptop);
        test(&laptop);
    });
}

#[track_caller]
fn still_waits(call: &mut Running) {
    sleep(Duration::from_millis(500));
    assert!(call.is_running(), "{}{}", call.out(), call.err());
}

#[test]
fn keys_answer_nothing_until_the_person_goes_to_the_dialog() {
    with_app(|laptop| {
        ui(&["tray-click", "Open Countersign"]);
        ui(&["click", WINDOW, "Settings"]);
        sees(&["text", WINDOW], "Start at login");
        sees(&["focus"], "Countersign\n");
        let mut call = laptop.ask_shell("rm -r drafts");
        xdotool(&["type", "--delay", "60", "try 1 more"]);
        ui(&["key", "Return"]);
        sees(&["buttons", DIALOG], "Allow once\tenabled");
        xdotool(&["type", "try 1 more"]);
        ui(&["key", "Return"]);
        assert_eq!(ui(&["focus"]), "Countersign\n");
        still_waits(&mut call);

        xdotool(&["search", "--name", DIALOG, "windowactivate", "--sync"]);
        assert!(!ui(&["buttons", DIALOG]).contains("default"));
        ui(&["key", "Return", "KP_Enter"]);
        still_waits(&mut call);
        ui(&["key", "Tab", "Tab", "Tab"]);
        sees(&["buttons", DIALOG], "Allow once\tenabled\tfocused");
        ui(&["key", "space"]);
        call.end().exits(0);
    });
}

#[test]
fn on_wayland_too_the_dialog_gets_the_keyboard_only_from_a_click_or_the_shortcut() {
    on_a_desktop(&[], || {
        let (compositor, laptop) = (Compositor::start(), Machine::default());
        let _app = desktop::start_with(&laptop, &compositor.variables());
        ui(&["tray-click", "Open Countersign"]);
        sees(&["text", WINDOW], "Nothing is waiting");
        ui(&["key", "ctrl+2"]);
        sees(&["text", WINDOW], "No calls yet");

        let mut call = laptop.ask_shell("rm -r drafts");
        sees(&["buttons", DIALOG], "Allow once\tenabled");
        xdotool(&["type", "try 1 more"]);
        ui(&["key", "Return"]);
        ui(&["key", "ctrl+3"]);
        sees(&["text", WINDOW], "No rules yet");
        still_waits(&mut call);
        compositor.click(-342, 230);
        eventually("the dialog to get the keyboard", || {
            (ui(&["key", "x"]), ui(&["text", DIALOG]).contains("\nx")).1.then_some(())
        });
        xdotool(&["type", " keep them"]);
        ui(&["key", "Return"]);
        call.end().exits(1).says("keep them");

        ui(&["gone", DIALOG]);
        let call = laptop.ask_shell("make docs");
        dialog_shows("make docs");
        desktop::launch_with(&laptop, &["--oldest"], &compositor.variables()).end().exits(0);
        eventually("Allow once to get the keyboard", || {
            ui(&["key", "Tab"]);
            ui(&["buttons", DIALOG]).contains("Allow once\tenabled\tfocused").then_some(())
        });
        ui(&["key", "space"]);
        call.end().exits(0);
    });
}

#[test]
fn a_double_click_does_not_answer_the_next_request() {
    with_app(|laptop| {
        for (button, code) in [("Allow once", 0), ("Deny", 1)] {
            let first = laptop.ask_shell("make one");
            dialog_shows("make one");
            let mut second = laptop.ask_shell("make two");
            dialog_shows("1 of 2");
            sees(&["buttons", DIALOG], "Allow once\tenabled");
            ui(&["double-click", DIALOG, button]);
            first.end().exits(code);
            dialog_shows("make two");
            still_waits(&mut second);
            click(button);
            second.end().exits(code);
        }
    });
}

#[test]
fn a_click_already_on_its_way_does_not_allow() {
    with_app(|laptop| {
        let first = laptop.ask_shell("make one");
        click("Allow once");
        first.end().exits(0);
        ui(&["gone", DIALOG]);
        // The pointer is still where the button will be. This clicks the moment the window is there.
        let mut clicker = laptop.program("sh");
        let script =
            "until xdotool search --onlyvisible --name \"$0\" >/dev/null; do :; done; xdotool sleep 0.1 click 1";
        let clicker = Running::start(clicker.args(["-c", script, DIALOG]));
        let mut second = laptop.ask_shell("make two");
        clicker.end().exits(0);
        sees(&["buttons", DIALOG], "Allow once\tenabled");
        still_waits(&mut second);
        xdotool(&["click", "1"]);
        second.end().exits(0);
    });
}

#[test]
fn nothing_in_a_call_is_hidden_for_good() {
    with_app(|laptop| {
        let letters = "a".repeat(4000);
        let call = laptop.ask_shell(&format!("echo {letters}; rm -r drafts"));
        let shown = dialog_shows("characters hidden");
        assert_has(&shown, "rm -r drafts");
        let lines: Vec<_> = shown.lines().collect();
        let gap = lines.iter().position(|line| line.contains("characters hidden")).unwrap();
        let hidden: usize = lines[gap].replace(|c: char| !c.is_ascii_digit(), "").parse().unwrap();
        assert_eq!(lines[gap - 1].len() + hidden + lines[gap + 1].len(), "echo ; rm -r drafts".len() + letters.len());
        click("Show all");
        dialog_shows(&format!("echo {letters}; rm -r drafts"));
        drop(call);

        for (hidden, escape) in [('\u{200b}', "\\u{200B}"), ('\u{202e}', "\\u{202E}")] {
            let _call = laptop.ask_shell(&format!("./build{hidden}.sh <b>&amp;"));
            assert!(!dialog_shows(&format!("./build{escape}.sh <b>&amp;")).contains(hidden));
        }

        write(&laptop.project.join("args.json"), format!(r#"{{"text":"{} the end"}}"#, "a".repeat(15 << 20)));
        let call = laptop.ask(&["--server", "s", "--tool", "t", "--args-file", "args.json"]);
        dialog_shows("the end");
        click("Show all");
        click("Last page");
        dialog_shows("a the end");
        click("Allow once");
        call.end().exits(0);
    });
}

#[test]
fn no_argument_can_push_anything_out_of_sight_unannounced() {
    with_app(|laptop| {
        let mut args =
            serde_json::Map::from_iter((0..19).map(|number| (format!("a{number}"), "line\n".repeat(9).into())));
        args.insert("b".into(), format!("x{}y", "\t".repeat(40)).into());
        let call = laptop.ask(&["--server", "s", "--tool", "t", "--args", &serde_json::Value::from(args).to_string()]);
        dialog_shows("More below");
        click("Allow once");
        call.end().exits(0);

        std::os::unix::fs::symlink("/srv/ledger", laptop.project.join("notes.txt")).unwrap();
        let _call = laptop.ask(&["--write", "notes.txt"]);
        assert_has(&dialog_shows("Which is"), "\n/srv/ledger\n");
    });
}

#[test]
fn the_first_edit_offers_the_whole_project() {
    with_app(|laptop| {
        let call = laptop.ask(&["--write", "src/main.rs"]);
        dialog_shows("Always allow remembers everyday work");
        click("Options");
        click("this file");
        dialog_shows("Always allow remembers writing “src/main.rs”");
        click("all edits in the project");
        dialog_shows("Always allow remembers writing any file in the project");
        click("Always allow");
        call.end().exits(0);
        laptop.ask(&["--write", "docs/notes.md"]).end().exits(0);

        let call = laptop.ask_tool("bank", "pay");
        click("Remember the denial");
        click("Deny");
        call.end().exits(1);
        laptop.ask_tool("bank", "pay").end().exits(1).says("rule");
    });
}

#[test]
fn ten_requests_are_one_queue_that_empties_by_itself() {
    with_app(|laptop| {
        let calls: Vec<_> = (0..10).map(|number| laptop.ask_shell(&format!("make {number}"))).collect();
        dialog_shows("1 of 10");
        assert_eq!(ui(&["windows"]).matches("Countersign request").count(), 1);
        click("Next request");
        dialog_shows("2 of 10");
        drop(calls);
        ui(&["gone", DIALOG]);

        let expiring = laptop.ask(&["--shell", "make late", "--timeout", "5s"]);
        dialog_shows("make late");
        ui(&["gone", DIALOG]);
        expiring.end().exits(3);
    });
}

#[test]
fn an_agent_in_a_loop_cannot_keep_opening_the_dialog() {
    with_app(|laptop| {
        let in_session = |session, command| laptop.ask(&["--shell", command, "--session", session]);
        let flood: Vec<_> = (0..20).map(|_| in_session("looping", "make again")).collect();
        dialog_shows("1 of 20");
        drop(flood);
        ui(&["gone", DIALOG]);

        let _quiet = in_session("looping", "make noise");
        sees(&["tray"], "Run make noise");
        let _other = in_session("calm", "make docs");
        assert!(!dialog_shows("make docs").contains("make noise"));
    });
}

#[test]
fn closing_the_dialog_is_no_answer_and_hides_no_later_request() {
    with_app(|laptop| {
        let mut clean = laptop.ask_shell("make clean");
        ui(&["type", DIALOG, " "]);
        ui(&["key", "alt+F4"]);
        ui(&["gone", DIALOG]);

        let docs = laptop.ask_shell("make docs");
        assert!(!dialog_shows("make docs").contains("make clean"));
        sees(&["notifications"], "make docs");
        click("Allow once");
        docs.end().exits(0);
        still_waits(&mut clean);
        sees(&["tray"], "Run make clean");
    });
}
