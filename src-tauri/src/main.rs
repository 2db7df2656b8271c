//! The tray app. It draws what the approver holds, and passes the person's answers back; it decides nothing.

#![cfg_attr(windows, windows_subsystem = "windows")]

mod controller;
mod dialog;
#[cfg(target_os = "macos")]
mod menu_bar;
mod missed;
mod notifications;
mod presence;
mod shortcut;
#[cfg(target_os = "linux")]
mod theme;
mod tray;
mod trust;
mod window;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use countersign_approver::control::{self, Command};
use countersign_approver::{Approver, Error, Front};
use countersign_home::Home;
use countersign_window::{Host, Preferences};
use tauri::{RunEvent, async_runtime};

use crate::controller::{Controller, Input};

/// The Countersign tray app.
#[derive(Parser)]
#[command(name = "countersign-desktop", version)]
struct Options {
    /// Where state is kept [default: $COUNTERSIGN_HOME, else the platform's data folder]
    #[arg(long, value_name = "DIR")]
    home: Option<PathBuf>,
    /// Never open the window at start; gates start the app this way
    #[arg(long)]
    background: bool,
    /// Bring the oldest request forward, for a shortcut in the desktop's own settings
    #[arg(long)]
    oldest: bool,
    /// Be the window's process; the tray app starts this itself
    #[arg(long, hide = true)]
    page: bool,
}

fn main() -> ExitCode {
    let options = Options::try_parse().unwrap_or_else(|usage| {
        countersign_home::stdio::use_starters_terminal();
        usage.exit()
    });
    // An AppImage is unmounted once a descriptor that it gave its program is closed.
    if options.background && countersign_home::program::app_image().is_none() {
        countersign_home::background::detach();
    }
    let Err(why) = run(&options) else { return ExitCode::SUCCESS };
    eprintln!("countersign-desktop: {why}");
    // Started from a menu, nobody reads standard error. Started by a gate, the gate reports it.
    // A notification would not do: GNOME withdraws it as the process ends.
    if !options.background {
        dialog::report_failure(&why.to_string());
    }
    ExitCode::FAILURE
}

fn run(options: &Options) -> Result<(), Box<dyn std::error::Error>> {
    let context = tauri::generate_context!();
    if options.page {
        return window::run(context);
    }
    let home = Home::locate(options.home.clone())?;
    if !dialog::has_display() {
        return Err(format!("there is no display here; use `{} console` instead", home.command("countersign")).into());
    }
    let approver = match async_runtime::block_on(Approver::start(&home, Front::Desktop)) {
        Ok(started) => started.approver,
        Err(Error::AlreadyRunning(_)) if options.background => return Ok(()),
        Err(Error::AlreadyRunning(_)) if options.oldest => {
            return Ok(control::send(&home, &Command::ShowOldest, || {}).map(drop)?);
        }
        Err(Error::AlreadyRunning(_)) if home.owner()? != Some(countersign_home::Owner::Console) => {
            control::send(&home, &Command::ShowWindow, || {})?;
            eprintln!("Countersign is already running for this home, and has opened its window.");
            return Ok(());
        }
        Err(error) => return Err(error.into()),
    };

    if let Err(fault) = countersign_window::follow_the_app(&home) {
        eprintln!("countersign-desktop: hooks may run an older program: {}", fault.message);
    }

    let (controller, inputs) = Controller::new(approver);
    #[cfg(target_os = "macos")]
    let app = menu_bar::build(context)?;
    #[cfg(not(target_os = "macos"))]
    let app = tauri::Builder::default().build(context)?;
    #[cfg(target_os = "linux")]
    theme::follow_the_desktop();
    let preferences = Preferences::load(&home).unwrap_or_default();
    if let Err(why) = controller.set_shortcut(preferences.shortcut()) {
        eprintln!("countersign-desktop: the shortcut does not work: {why}");
    }
    dialog::set_up();
    async_runtime::spawn(notifications::announce(controller.clone()));
    async_runtime::spawn(notifications::announce_alerts(controller.clone()));
    async_runtime::spawn(presence::report(controller.approver.clone()));
    async_runtime::spawn(notifications::announce_finished(controller.clone()));
    let (mut inputs, is_background) = (Some(inputs), options.background);
    app.run(move |app, event| match event {
        // On macOS a tray that is made before the event loop runs may misbehave beside full-screen apps.
        RunEvent::Ready => {
            let has_tray = tray::start(app, &controller);
            if !(is_background || has_tray && preferences.is_set_up) {
                controller.send(Input::OpenWindow);
            }
            if let Some(inputs) = inputs.take() {
                async_runtime::spawn(controller.clone().run(app.clone(), inputs));
            }
        }
        // Only Quit gives an exit code.
        RunEvent::ExitRequested { code: None, api, .. } => api.prevent_exit(),
        // Opening the app again starts no second process there.
        #[cfg(target_os = "macos")]
        RunEvent::Reopen { .. } => controller.send(Input::OpenWindow),
        _ => {}
    });
    Ok(())
}
