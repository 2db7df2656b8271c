//! Notification Center, which serves only an app that is in a bundle.

use std::sync::LazyLock;

use notify_rust::Notification;

use super::Announcement;

static IS_KNOWN: LazyLock<bool> = LazyLock::new(|| notify_rust::set_application("app.countersign.desktop").is_ok());

fn post(notification: &Notification) -> bool {
    *IS_KNOWN && notification.show().is_ok()
}

/// Nothing tells whether the person has let this app notify them, so this never claims to have.
pub fn report(what: &str, why: &str) -> bool {
    post(Notification::new().summary(what).body(why));
    false
}

/// Clicks are not waited for: that would poll for as long as the notification stays in the list.
pub async fn show(about: Announcement, _: impl Fn() + Send + Sync + 'static, _: impl Future<Output = ()>) {
    let mut notification = Notification::new().summary(&about.summary).body(&about.body).finalize();
    if about.sound {
        notification.sound_name("NSUserNotificationDefaultSoundName");
    }
    let _ = tokio::task::spawn_blocking(move || post(&notification)).await;
}
