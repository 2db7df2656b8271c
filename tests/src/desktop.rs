//! The tray app, and a person's mouse and keyboard.

use std::process::Command;

use crate::process::{Ended, Running};
use crate::world::Machine;
use crate::{binary, eventually, rig};

pub const DIALOG: &str = "^Countersign request";
pub const WINDOW: &str = "^Countersign$";

/// Runs `tests/rig/ui`, and returns what it printed.
#[track_caller]
pub fn ui(args: &[&str]) -> String {
    Running::start(Command::new(rig("ui")).args(args).env("UI_TIMEOUT", "30")).end().exits(0).out
}

#[track_caller]
pub fn xdotool(args: &[&str]) -> String {
    Running::start(Command::new("xdotool").args(args)).end().exits(0).out.trim().to_owned()
}

/// What `ui` prints, once that has `wanted` in it.
#[track_caller]
pub fn sees(args: &[&str], wanted: &str) -> String {
    eventually(&format!("{wanted:?} in ui {args:?}"), || Some(ui(args)).filter(|text| text.contains(wanted)))
}

#[track_caller]
pub fn dialog_shows(wanted: &str) -> String {
    sees(&["text", DIALOG], wanted)
}

#[track_caller]
pub fn click(label: &str) {
    ui(&["click", DIALOG, label]);
}

pub fn launch(machine: &Machine) -> Running {
    Running::start(&mut machine.program(binary("countersign-desktop")))
}

/// Starts the app, and returns once gates can reach it.
#[track_caller]
pub fn start(machine: &Machine) -> Running {
    let mut app = launch(machine);
    eventually("the desktop app", || {
        assert!(app.is_running(), "the app ended: {}", app.err());
        std::os::unix::net::UnixStream::connect(machine.home.join("approver.sock")).ok()
    });
    app
}

/// Runs a command, and allows its admin request with the mouse.
#[track_caller]
pub fn approve(machine: &Machine, args: &[&str]) -> Ended {
    let command = machine.start(args);
    dialog_shows("Make this change to Countersign?");
    click("Allow once");
    command.end().exits(0)
}
