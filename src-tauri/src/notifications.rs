//! Announces requests. A desktop with no notification service loses only the announcement.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use countersign_approver::{Snapshot, Waiting};
use countersign_core::id::CallId;
use countersign_window::Preferences;
use notify_rust::{Hint, Notification};

use crate::controller::{Controller, Input};

/// Requests that come within this time of each other get one notification.
const GATHER: Duration = Duration::from_millis(120);

/// Some notification services read the body as markup.
fn as_text(body: &str) -> String {
    let has_markup = notify_rust::get_capabilities().map_or(true, |all| all.iter().any(|one| one == "body-markup"));
    if has_markup { body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;") } else { body.to_owned() }
}

fn notification(summary: &str, body: &str) -> Notification {
    Notification::new().appname("Countersign").icon("dialog-question").summary(summary).body(&as_text(body)).finalize()
}

/// Returns whether the person could be told.
pub fn report_failure(why: &str) -> bool {
    report("Countersign cannot start", why)
}

pub fn report(what: &str, why: &str) -> bool {
    notification(what, why).icon("dialog-error").timeout(0).show().is_ok()
}

pub async fn announce(controller: Controller) {
    let (mut snapshots, mut known) = (controller.approver.snapshots(), HashSet::<CallId>::new());
    loop {
        let has_new = |snapshot: &Snapshot, known: &HashSet<_>| {
            snapshot.waiting.iter().any(|one| !known.contains(&one.request.id))
        };
        if snapshots.wait_for(|snapshot| has_new(snapshot, &known)).await.is_err() {
            return;
        }
        tokio::time::sleep(GATHER).await;
        let waiting = snapshots.borrow().waiting.clone();
        let new: Vec<_> = waiting.iter().filter(|one| !known.contains(&one.request.id)).cloned().collect();
        known = waiting.iter().map(|one| one.request.id).collect();
        let do_not_disturb = snapshots.borrow().do_not_disturb;
        let Some(first) = new.iter().find(|one| !one.is_quiet && !do_not_disturb) else { continue };
        let first = first.request.id;
        let sound = Preferences::load(controller.approver.home()).is_ok_and(|preferences| preferences.sound);
        let Ok(message) = tokio::task::spawn_blocking(move || about(&new, sound)).await else { continue };
        let Ok(shown) = message.show_async().await else { continue };

        let is_stale = |snapshot: &Snapshot| {
            has_new(snapshot, &known) || !snapshot.waiting.iter().any(|one| one.request.id == first)
        };
        tokio::select! {
            () = shown.wait_for_action_async(|response| {
                if !matches!(response, notify_rust::NotificationResponse::Closed(_)) {
                    controller.send(Input::Show(first));
                }
            }) => {}
            () = async { drop(snapshots.wait_for(is_stale).await) } => {}
        }
        shown.close_async().await;
    }
}

/// The summary has none of the agent's text, since services differ in how they read it.
fn about(new: &[Arc<Waiting>], sound: bool) -> Notification {
    let summary = match new.len() {
        1 => "An agent is waiting for you".to_owned(),
        count => format!("{count} calls are waiting for you"),
    };
    let body = format!("{}\n{}", new[0].request.call.action.summary(), new[0].asker_line());
    let sound = if sound { Hint::SoundName("message-new-instant".into()) } else { Hint::SuppressSound(true) };
    notification(&summary, &body).hint(sound).action("default", "Review").finalize()
}
