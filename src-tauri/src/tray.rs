//! The tray icon: whether the app is connected, what waits, which conversations are trusted, and the two switches.

use std::time::Duration;

use countersign_approver::control::{self, Command};
use countersign_approver::{Approver, Error, Snapshot};
use countersign_core::alert::AlertKind;
use countersign_core::change::Change;
use countersign_core::text::{in_order, one_line};
use countersign_home::now;
use countersign_inbox::conversations::Unseen;
use countersign_window::connection_words;
use tauri::image::Image;
use tauri::menu::{CheckMenuItemBuilder, Menu, MenuBuilder, MenuItemBuilder};
use tauri::tray::{MouseButton, MouseButtonState, TrayIcon, TrayIconBuilder, TrayIconEvent};
use tauri::{AppHandle, Wry, include_image};

pub use self::icons::IDLE;
use self::icons::{OFFLINE, STOPPED, WAITING};
use crate::controller::{Controller, Input};
use crate::missed::SeenMissed;
use crate::notifications;
use crate::trust::Trusted;

#[cfg(not(target_os = "macos"))]
mod icons {
    use super::{Image, include_image};
    pub const IDLE: Image<'_> = include_image!("../icons/tray-idle.png");
    pub const WAITING: Image<'_> = include_image!("../icons/tray-waiting.png");
    pub const STOPPED: Image<'_> = include_image!("../icons/tray-stopped.png");
    pub const OFFLINE: Image<'_> = include_image!("../icons/tray-offline.png");
}

/// Outlines, which the menu bar draws in its own colour.
#[cfg(target_os = "macos")]
mod icons {
    use super::{Image, include_image};
    pub const IDLE: Image<'_> = include_image!("../icons/template-idle.png");
    pub const WAITING: Image<'_> = include_image!("../icons/template-waiting.png");
    pub const STOPPED: Image<'_> = include_image!("../icons/template-stopped.png");
    pub const OFFLINE: Image<'_> = include_image!("../icons/template-offline.png");
}

const LISTED: usize = 10;
const FINISHED_LISTED: usize = 5;
const OPEN: &str = "open";
const STOP: &str = "stop";
const RESUME: &str = "resume";
const QUIET: &str = "quiet";
const MISSED: &str = "missed";
/// A number follows.
const FINISHED: &str = "finished ";
const QUIT: &str = "quit";
const DISMISS: &str = "dismiss";
/// The id of the rule follows.
const END_TRUST: &str = "end-trust ";

/// Lets the dialog be drawn first, and a burst of changes become one.
const SETTLE: Duration = Duration::from_millis(80);

/// A timer stands still while the computer sleeps, and the clock does not.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

/// Returns whether this desktop has a tray to show the icon in.
pub fn start(app: &AppHandle, controller: &Controller) -> bool {
    let clicked = controller.clone();
    let tray = TrayIconBuilder::new().icon_templated(IDLE).on_menu_event(move |_, event| match event.id().as_ref() {
        OPEN | MISSED => clicked.send(Input::OpenWindow),
        QUIT => clicked.send(Input::Quit),
        finished if finished.starts_with(FINISHED) => clicked.send(Input::OpenConversations),
        switch if [STOP, RESUME, QUIET, DISMISS].contains(&switch) || switch.starts_with(END_TRUST) => {
            drop(tauri::async_runtime::spawn(flip(switch.to_owned(), clicked.approver.clone())))
        }
        request => request.parse().into_iter().for_each(|id| clicked.send(Input::Show(id))),
    });
    // On Windows a click acts, and the menu is on the right button.
    let clicked = controller.clone();
    let tray = tray.show_menu_on_left_click(!cfg!(windows)).on_tray_icon_event(move |_, event| {
        if let TrayIconEvent::Click { button: MouseButton::Left, button_state: MouseButtonState::Up, .. } = event
            && cfg!(windows)
        {
            clicked.send(Input::ShowOldest);
        }
    });
    let mut snapshots = controller.approver.snapshots();
    let (seen, mut looks) = (controller.seen_missed.clone(), controller.seen_missed.changes());
    let mut shown = Status::of(&snapshots.borrow_and_update(), Vec::new(), &seen);
    let Ok(tray) = shown.menu(app).and_then(|menu| tray.menu(&menu).build(app)) else { return false };
    let _ = shown.draw(&tray);
    let approver = controller.approver.clone();
    snapshots.mark_changed();
    tauri::async_runtime::spawn(async move {
        loop {
            let ends = shown.trusted.iter().map(|trusted| trusted.until.since(now()).min(LOOK_AGAIN));
            let next_end = ends.chain((shown.missed > 0).then_some(LOOK_AGAIN)).min();
            tokio::select! {
                changed = snapshots.changed() => if changed.is_err() { return },
                Ok(()) = looks.changed() => {}
                () = tokio::time::sleep(next_end.unwrap_or_default()), if next_end.is_some() => {}
            }
            tokio::time::sleep(SETTLE).await;
            let snapshot = snapshots.borrow_and_update().clone();
            let status = Status::of(&snapshot, Trusted::all(&approver).await, &seen);
            if status != shown {
                let _ = status.draw(&tray);
                shown = status;
            }
        }
    });
    has_host()
}

async fn flip(switch: String, approver: Approver) {
    let is_quiet = approver.snapshots().borrow().do_not_disturb;
    let flipped = match switch.as_str() {
        STOP => approver.stop().await,
        QUIET => approver.set_do_not_disturb(!is_quiet).await,
        DISMISS => return approver.dismiss_alerts().await,
        // Any program on the session bus can click a tray's menu, so the dialog asks before calls run again.
        RESUME => {
            let resume = move || control::send(approver.home(), &Command::Resume, || {}).map(drop);
            tokio::task::spawn_blocking(resume).await.unwrap_or(Ok(()))
        }
        ending => end_trust(ending.trim_start_matches(END_TRUST), &approver).await,
    };
    if let Err(error) = flipped
        && !matches!(error, Error::Denied)
    {
        let _ =
            tokio::task::spawn_blocking(move || notifications::report("That did not work", &error.to_string())).await;
    }
}

/// It asks nobody, so it revokes no rule of another kind.
async fn end_trust(rule: &str, approver: &Approver) -> Result<(), Error> {
    match Trusted::all(approver).await.iter().find(|trusted| trusted.rule.to_string() == rule) {
        Some(trusted) => approver.change(vec![Change::RevokeRule(trusted.rule)]).await,
        None => Ok(()),
    }
}

fn requests(count: usize) -> String {
    if count == 1 { "1 request".into() } else { format!("{count} requests") }
}

#[derive(PartialEq)]
struct Status {
    connection: String,
    is_connected: bool,
    is_stopped: bool,
    is_quiet: bool,
    count: usize,
    /// Those that the person has not seen.
    missed: usize,
    /// The same, of conversations that have finished.
    finished: Vec<Unseen>,
    /// Each request's id and words.
    listed: Vec<(String, String)>,
    trusted: Vec<Trusted>,
    /// The alerts that stay until they are dismissed.
    warnings: Vec<String>,
    has_ungated: bool,
}

impl Status {
    fn of(snapshot: &Snapshot, trusted: Vec<Trusted>, seen: &SeenMissed) -> Self {
        let warnings =
            snapshot.alerts.iter().map(|raised| &raised.alert).filter(|alert| alert.kind != AlertKind::WaitsInTerminal);
        let listed = snapshot.waiting.iter().take(LISTED).map(|waiting| &waiting.request);
        Self {
            connection: one_line(&connection_words(snapshot), 90),
            is_connected: snapshot.trouble.is_none() && snapshot.notice.is_none(),
            is_stopped: snapshot.stopped_since.is_some(),
            is_quiet: snapshot.do_not_disturb,
            count: snapshot.waiting.len(),
            missed: seen.count_unseen(snapshot),
            finished: snapshot.unseen.clone(),
            listed: listed
                .map(|request| {
                    (request.id.to_string(), countersign_inbox::view::summary(&request.call, &request.origin))
                })
                .collect(),
            trusted,
            has_ungated: warnings.clone().any(|alert| alert.kind == AlertKind::Ungated),
            warnings: warnings.map(|alert| in_order(&one_line(&alert.message, 110))).collect(),
        }
    }

    fn count_words(&self) -> String {
        match self.count {
            _ if self.is_stopped => "Stopped: every call is refused".into(),
            0 if self.missed > 0 && !self.finished.is_empty() => {
                format!("{} missed, {} finished", requests(self.missed), self.finished.len())
            }
            0 if self.missed > 0 => format!("{} missed", requests(self.missed)),
            0 if self.finished.iter().any(|one| one.is_waiting) => "An agent is waiting in its terminal".into(),
            0 if self.finished.len() == 1 => "1 agent has finished".into(),
            0 if !self.finished.is_empty() => format!("{} agents have finished", self.finished.len()),
            0 => "No requests waiting".into(),
            count => format!("{} waiting", requests(count)),
        }
    }

    fn menu(&self, app: &AppHandle) -> tauri::Result<Menu<Wry>> {
        // In a menu, a single ampersand marks a shortcut and disappears.
        let literal = |text: &str| text.replace('&', "&&");
        let note = |text: &str| MenuItemBuilder::new(literal(text)).enabled(false).build(app);
        let mut menu =
            MenuBuilder::new(app).item(&note(&self.connection)?).separator().item(&note(&self.count_words())?);
        for (id, words) in &self.listed {
            menu = menu.text(id, literal(words));
        }
        if self.count > LISTED {
            menu = menu.item(&note(&format!("and {} more", self.count - LISTED))?);
        }
        if self.missed > 0 {
            menu = menu.text(MISSED, format!("See what you missed ({})", self.missed));
        }
        for (Unseen { words, .. }, number) in self.finished.iter().take(FINISHED_LISTED).zip(1..) {
            menu = menu.text(format!("{FINISHED}{number}"), literal(words));
        }
        if !self.finished.is_empty() {
            menu = menu.text(format!("{FINISHED}0"), format!("See what finished ({})", self.finished.len()));
        }
        if !self.warnings.is_empty() {
            menu = menu.separator();
            for words in &self.warnings {
                menu = menu.item(&note(words)?);
            }
            menu = menu.text(DISMISS, "Dismiss these warnings");
        }
        if !self.trusted.is_empty() {
            menu = menu.separator();
        }
        for Trusted { rule, words, .. } in &self.trusted {
            menu = menu.text(format!("{END_TRUST}{rule}"), literal(&format!("Stop trusting {words}")));
        }
        let quiet = CheckMenuItemBuilder::with_id(QUIET, "Do not disturb").checked(self.is_quiet).build(app)?;
        menu = menu.separator().item(&quiet);
        menu = if self.is_stopped { menu.text(RESUME, "Resume…") } else { menu.text(STOP, "Stop everything") };
        menu.separator().text(OPEN, "Open Countersign").text(QUIT, "Quit").build()
    }

    fn draw(&self, tray: &TrayIcon) -> tauri::Result<()> {
        tray.set_menu(Some(self.menu(tray.app_handle())?))?;
        tray.set_icon_templated(Some(match (self.count + self.missed + self.finished.len(), self.is_connected) {
            _ if self.is_stopped => STOPPED,
            (0, true) if self.warnings.is_empty() => IDLE,
            (0, _) => OFFLINE,
            _ => WAITING,
        }))?;
        let is_trusting = !self.trusted.is_empty();
        tray.set_title(Some(match self.count {
            0 if self.has_ungated => "Ungated".into(),
            0 if self.missed > 0 => format!("{} missed", self.missed),
            0 if is_trusting => "Trusting".into(),
            0 if !self.finished.is_empty() => format!("{} finished", self.finished.len()),
            0 => String::new(),
            count => count.to_string(),
        }))?;
        let trust = if is_trusting { ". A conversation is trusted" } else { "" };
        let ungated = if self.has_ungated { ". An agent has not been gated" } else { "" };
        tray.set_tooltip(Some(format!("Countersign: {}{trust}{ungated}", self.count_words())))
    }
}

#[cfg(not(target_os = "linux"))]
fn has_host() -> bool {
    true
}

#[cfg(target_os = "linux")]
fn has_host() -> bool {
    use gtk::gio;
    use gtk::glib::variant::ToVariant;
    const BUS: &str = "org.freedesktop.DBus";
    let ask = |bus: gio::DBusConnection| {
        let (name, flags) = (("org.kde.StatusNotifierWatcher",).to_variant(), gio::DBusCallFlags::NONE);
        bus.call_sync(Some(BUS), "/", BUS, "NameHasOwner", Some(&name), None, flags, 1000, gio::Cancellable::NONE)
    };
    gio::bus_get_sync(gio::BusType::Session, gio::Cancellable::NONE)
        .and_then(ask)
        .is_ok_and(|reply| reply.get() == Some((true,)))
}
