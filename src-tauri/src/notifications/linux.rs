//! The desktop's notification service, over D-Bus.

use notify_rust::{Hint, Notification, NotificationResponse};

use super::Announcement;

/// Some notification services read the body as markup.
fn as_text(body: &str) -> String {
    let has_markup = notify_rust::get_capabilities().map_or(true, |all| all.iter().any(|one| one == "body-markup"));
    if has_markup { body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;") } else { body.to_owned() }
}

fn notification(summary: &str, body: &str) -> Notification {
    Notification::new().appname("Countersign").icon("dialog-question").summary(summary).body(&as_text(body)).finalize()
}

pub fn report(what: &str, why: &str) -> bool {
    notification(what, why).icon("dialog-error").timeout(0).show().is_ok()
}

/// Shows it until it is clicked, closed or `stale`.
pub async fn show(about: Announcement, clicked: impl Fn() + Send + Sync + 'static, stale: impl Future<Output = ()>) {
    let sound = if about.sound { Hint::SoundName("message-new-instant".into()) } else { Hint::SuppressSound(true) };
    let compose = move || notification(&about.summary, &about.body).hint(sound).action("default", "Review").finalize();
    let Ok(message) = tokio::task::spawn_blocking(compose).await else { return };
    let Ok(shown) = message.show_async().await else { return };
    tokio::select! {
        () = shown.wait_for_action_async(|response| {
            if !matches!(response, NotificationResponse::Closed(_)) {
                clicked();
            }
        }) => {}
        () = stale => {}
    }
    shown.close_async().await;
}
