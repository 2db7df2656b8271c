//! The tray app, and a person's mouse and keyboard.

use std::process::Command;

use countersign_home::files;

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
    launch_with(machine, &[], &[])
}

pub fn launch_with(machine: &Machine, args: &[&str], variables: &[(&str, &str)]) -> Running {
    Running::start(machine.program(binary("countersign-desktop")).args(args).envs(variables.iter().copied()))
}

/// Starts the app for someone who has been through the first start, and returns once gates can reach it.
#[track_caller]
pub fn start(machine: &Machine) -> Running {
    start_with(machine, &[])
}

#[track_caller]
pub fn start_with(machine: &Machine, variables: &[(&str, &str)]) -> Running {
    files::create_folder(&machine.home).unwrap();
    files::create_once(&machine.home.join("preferences.json"), br#"{"format":1,"is_set_up":true}"#).unwrap();
    let mut app = launch_with(machine, &[], variables);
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

/// The processes that `id` has started, and those that they have.
pub fn descendants(id: u32) -> Vec<u32> {
    let children = Command::new("pgrep").args(["--parent", &id.to_string()]).output().unwrap().stdout;
    let children = String::from_utf8(children).unwrap();
    children
        .lines()
        .map(|child| child.parse().unwrap())
        .flat_map(|child| [vec![child], descendants(child)])
        .flatten()
        .collect()
}
