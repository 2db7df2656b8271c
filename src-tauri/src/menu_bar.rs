//! How the tray app behaves on macOS: in the menu bar, with no Dock icon. The window's process has one while it runs.

use objc2_foundation::{NSActivityOptions, NSProcessInfo, ns_string};
use tauri::menu::{Menu, SubmenuBuilder};
use tauri::{ActivationPolicy, App, Builder, Context};

pub fn build(context: Context) -> tauri::Result<App> {
    // A gate may start the app while the person types elsewhere.
    let builder = Builder::default().activate_ignoring_other_apps(false);
    // Never seen, but the dialog's text gets its keys from it. The default one would let ⌘Q quit.
    let builder = builder.menu(|app| {
        let edit = SubmenuBuilder::new(app, "Edit").undo().redo().cut().copy().paste().select_all().close_window();
        Menu::with_items(app, &[&edit.build()?])
    });
    let mut app = builder.build(context)?;
    app.set_activation_policy(ActivationPolicy::Accessory);

    // App Nap would slow an app with no window, and so every call that waits for it. This lasts until the app ends.
    let (options, why) = (NSActivityOptions::UserInitiatedAllowingIdleSystemSleep, ns_string!("Agents wait for it"));
    std::mem::forget(NSProcessInfo::processInfo().beginActivityWithOptions_reason(options, why));
    Ok(app)
}
