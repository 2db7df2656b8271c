//! The dialog is decided at a glance: the call has the room, and the answers stay put.

use countersign_tests::desktop::{self, DIALOG, click, dialog_shows, sees, ui, xdotool};
use countersign_tests::isolation::on_a_desktop;
use countersign_tests::process::Running;
use countersign_tests::world::Machine;
use countersign_tests::{assert_has, eventually};
use serde_json::json;

fn with_app(test: impl FnOnce(&Machine)) {
    on_a_desktop(&["notifications"], || {
        let laptop = Machine::default();
        let _app = desktop::start(&laptop);
        test(&laptop);
    });
}

fn write_lines(laptop: &Machine, count: usize) -> Running {
    let content: String = (1..=count).map(|line| format!("line {line} of the notes\n")).collect();
    laptop.hook(&laptop.payload("Write", json!({ "file_path": "notes.txt", "content": content })))
}

fn is_armed() {
    sees(&["buttons", DIALOG], "Allow once\tenabled");
}

fn size() -> String {
    is_armed();
    let geometry = xdotool(&["search", "--onlyvisible", "--name", DIALOG, "getwindowgeometry"]);
    geometry.lines().last().unwrap().to_owned()
}

#[test]
fn the_answers_stay_in_one_place_whatever_is_asked() {
    with_app(|laptop| {
        let places = || (is_armed(), ["Deny", "Allow once"].map(|label| ui(&["place", DIALOG, label]))).1;
        let short = laptop.ask_shell("make docs");
        let first = places();
        click("Options");
        dialog_shows("this exact call");
        assert_eq!(places(), first);

        let long = write_lines(laptop, 200);
        dialog_shows("1 of 2");
        drop(short);
        dialog_shows("lines hidden");
        assert_eq!(places(), first);
        click("Show all");
        dialog_shows("More below");
        assert_eq!(places(), first);
        drop(long);
        ui(&["gone", DIALOG]);

        let _with_two_answers = laptop.start(&["invite", "--name", "Cloud"]);
        dialog_shows("Make this change");
        assert_eq!(places(), first);
        assert!(!ui(&["buttons", DIALOG]).contains("Always allow"));
    });
}

#[test]
fn a_request_that_follows_another_is_shown_as_it_would_be_alone() {
    with_app(|laptop| {
        let alone = write_lines(laptop, 6);
        dialog_shows("line 6 of");
        let wanted = size();
        click("Deny");
        alone.end();
        ui(&["gone", DIALOG]);

        let first = laptop.ask_shell("make docs");
        dialog_shows("make docs");
        let _second = write_lines(laptop, 6);
        dialog_shows("1 of 2");
        for (button, then) in [("Next request", "line 6 of"), ("Next request", "make docs"), ("Deny", "line 6 of")] {
            click(button);
            dialog_shows(then);
            assert_eq!(size() == wanted, then == "line 6 of");
            assert!(!ui(&["text", DIALOG]).contains("More below"));
        }
        first.end().exits(1);
    });
}

#[test]
fn a_script_that_fits_is_shown_whole_and_once() {
    with_app(|laptop| {
        let steps = |range: std::ops::Range<u8>| range.map(|step| format!("print({step})\n")).collect::<String>();
        let _call =
            laptop.ask_shell(&format!("python3 - <<'END'\n{}shutil.rmtree('data')\n{}END", steps(0..6), steps(6..11)));
        is_armed();
        let shown = dialog_shows("Run inline code with “python3”?");
        assert_eq!([shown.matches("rmtree").count(), shown.matches("print(0)").count()], [1, 1], "{shown}");
        assert!(!shown.contains("hidden") && !shown.contains("More below"), "{shown}");
    });
}

#[test]
fn show_all_is_the_whole_diff() {
    with_app(|laptop| {
        let _call = write_lines(laptop, 60);
        assert!(!dialog_shows("lines hidden").contains("line 22 of"));
        click("Show all");
        assert_has(&dialog_shows("line 22 of"), "\n22 +\nline 22 of the notes\n");
    });
}

#[test]
fn a_ticked_denial_is_spelt_out_in_place_of_the_allow() {
    with_app(|laptop| {
        let _call = laptop.ask_shell("git commit -m wip");
        click("Remember the denial");
        let shown = dialog_shows("refuses running exactly “git commit -m wip”, in this project, for good");
        assert!(!shown.contains("Always allow remembers"), "{shown}");
        is_armed();
        assert_has(&ui(&["buttons", DIALOG]), "Always allow\tdisabled");
    });
}

#[test]
fn the_shortcut_and_then_a_key_give_each_answer() {
    with_app(|laptop| {
        for (key, program, code) in
            [("alt+d", "deny", 1), ("alt+o", "once", 0), ("alt+s", "session", 0), ("alt+a", "always", 0)]
        {
            let mut call = laptop.ask(&["--shell", &format!("acmectl {program}"), "--session", "a"]);
            dialog_shows(&format!("acmectl {program}"));
            ui(&["key", "ctrl+alt+j"]);
            sees(&["focus"], "Countersign request");
            eventually("the key to answer", || (ui(&["key", key]), !call.is_running()).1.then_some(()));
            call.end().exits(code);
            ui(&["gone", DIALOG]);
        }
        let entries = laptop.history(|entries| entries.len() == 4);
        assert_eq!(Vec::from_iter(entries.iter().map(|entry| &entry["answer"])), ["deny", "once", "session", "always"]);
    });
}

#[test]
fn a_plain_letter_or_a_held_key_allows_nothing_more() {
    with_app(|laptop| {
        let mut first = laptop.ask_shell("make one");
        dialog_shows("make one");
        let second = laptop.ask_shell("make two");
        dialog_shows("1 of 2");
        ui(&["type", DIALOG, "osa"]);
        dialog_shows("\nosa\n");
        assert!(first.is_running());
        eventually("the held key to answer", || {
            xdotool(&["keyup", "o", "keydown", "alt", "keydown", "o", "sleep", "0.5"]);
            (!first.is_running() || !ui(&["text", DIALOG]).contains("make one")).then_some(())
        });
        first.end().exits(0);
        dialog_shows("make two");
        is_armed();
        xdotool(&["sleep", "0.5", "keyup", "o", "keyup", "alt"]);
        click("Deny");
        second.end().exits(1);
    });
}
