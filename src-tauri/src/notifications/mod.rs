//! Announces requests and alerts. A desktop with no notification service loses only the announcement.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(windows)]
mod windows;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use countersign_approver::Snapshot;
use countersign_core::alert::AlertKind;
use countersign_core::id::CallId;
use countersign_core::text::in_order;
use countersign_inbox::Waiting;
use countersign_window::Preferences;

#[cfg(target_os = "linux")]
use self::linux as service;
#[cfg(target_os = "macos")]
use self::macos as service;
#[cfg(windows)]
use self::windows as service;
use crate::controller::{Controller, Input};

/// Requests that come within this time of each other get one notification.
const GATHER: Duration = Duration::from_millis(120);

const ALERT_LIFE: Duration = Duration::from_secs(30 * 60);

struct Announcement {
    summary: String,
    /// Text, never markup.
    body: String,
    sound: bool,
}

/// Returns whether the person could be told.
pub fn report(what: &str, why: &str) -> bool {
    service::report(what, why)
}

pub async fn announce(controller: Controller) {
    let (mut snapshots, mut known) = (controller.approver.snapshots(), HashSet::<CallId>::new());
    loop {
        let has_new = |snapshot: &Snapshot, known: &HashSet<_>| {
            snapshot.waiting.iter().any(|one| !one.is_hushed() && !known.contains(&one.request.id))
        };
        if snapshots.wait_for(|snapshot| has_new(snapshot, &known)).await.is_err() {
            return;
        }
        tokio::time::sleep(GATHER).await;
        let waiting = Vec::from_iter(snapshots.borrow().waiting.iter().filter(|one| !one.is_hushed()).cloned());
        let new: Vec<_> = waiting.iter().filter(|one| !known.contains(&one.request.id)).cloned().collect();
        known = waiting.iter().map(|one| one.request.id).collect();
        let do_not_disturb = snapshots.borrow().do_not_disturb;
        let Some(first) = new.iter().find(|one| !one.is_quiet && !do_not_disturb) else { continue };
        let first = first.request.id;
        let sound = Preferences::load(controller.approver.home()).is_ok_and(|preferences| preferences.sound);
        let is_stale = |snapshot: &Snapshot| {
            has_new(snapshot, &known) || !snapshot.waiting.iter().any(|one| one.request.id == first)
        };
        let (stale, clicked) = (async { drop(snapshots.wait_for(is_stale).await) }, controller.clone());
        service::show(about(&new, sound), move || clicked.send(Input::Show(first)), stale).await;
    }
}

/// One that an agent is ungated comes even when the person is not to be disturbed.
pub async fn announce_alerts(controller: Controller) {
    let (mut snapshots, mut last) = (controller.approver.snapshots(), 0);
    loop {
        let snapshot = snapshots.borrow_and_update().clone();
        for alert in snapshot.alerts_after(&mut last) {
            if alert.kind != AlertKind::WaitsInTerminal || !(snapshot.do_not_disturb || alert.is_watched) {
                let about =
                    Announcement { summary: alert.headline().into(), body: in_order(&alert.message), sound: false };
                let clicked = controller.clone();
                tokio::spawn(service::show(
                    about,
                    move || clicked.send(Input::OpenWindow),
                    tokio::time::sleep(ALERT_LIFE),
                ));
            }
        }
        if snapshots.changed().await.is_err() {
            return;
        }
    }
}

/// With no sound. Each takes the place of the one before, and goes once the person has looked or the agent works again.
pub async fn announce_finished(controller: Controller) {
    let (mut snapshots, mut last) = (controller.approver.snapshots(), 0);
    let news = |snapshot: &Snapshot, last: &mut u64| {
        Vec::from_iter(snapshot.notices.after(last).into_iter().filter(|notice| !notice.is_quiet))
    };
    while snapshots.wait_for(|snapshot| !news(snapshot, &mut last.clone()).is_empty()).await.is_ok() {
        tokio::time::sleep(GATHER).await;
        let snapshot = snapshots.borrow().clone();
        let new = news(&snapshot, &mut last);
        let Some(latest) = new.last().filter(|_| !snapshot.do_not_disturb) else { continue };
        let summary = match HashSet::<_>::from_iter(new.iter().map(|notice| notice.conversation.key)).len() {
            1 => latest.headline().to_owned(),
            count => format!("{count} agents have finished"),
        };
        let (about, clicked) = (Announcement { summary, body: latest.body(), sound: false }, controller.clone());
        let is_stale = |snapshot: &Snapshot| {
            !news(snapshot, &mut last.clone()).is_empty()
                || snapshot.unseen.iter().all(|unseen| unseen.key != latest.conversation.key)
        };
        let stale = async { drop(snapshots.wait_for(is_stale).await) };
        service::show(about, move || clicked.send(Input::OpenConversations), stale).await;
    }
}

/// The summary has none of the agent's text, since services differ in how they read it.
fn about(new: &[Arc<Waiting>], sound: bool) -> Announcement {
    let summary = match new.len() {
        1 => "An agent is waiting for you".to_owned(),
        count => format!("{count} calls are waiting for you"),
    };
    let body = format!("{}\n{}", new[0].summary(), new[0].asker_line());
    Announcement { summary, body, sound }
}
