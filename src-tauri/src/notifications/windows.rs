//! Toasts.

use windows::Data::Xml::Dom::XmlDocument;
use windows::Foundation::TypedEventHandler;
use windows::UI::Notifications::{NotificationSetting, ToastNotification, ToastNotificationManager, ToastNotifier};
use windows::core::{HSTRING, Result, h};
use winreg::RegKey;
use winreg::enums::HKEY_CURRENT_USER;

use super::Announcement;

const APP_ID: &str = "app.countersign.desktop";

/// Windows shows toasts only for an app that it has a name for, which no installer may have given it.
fn notifier() -> Result<ToastNotifier> {
    let (key, _) =
        RegKey::predef(HKEY_CURRENT_USER).create_subkey(format!(r"Software\Classes\AppUserModelId\{APP_ID}"))?;
    key.set_value("DisplayName", &"Countersign")?;
    ToastNotificationManager::CreateToastNotifierWithId(&APP_ID.into())
}

fn toast(summary: &str, body: &str, sound: bool) -> Result<ToastNotification> {
    let frame = format!(
        r#"<toast><visual><binding template="ToastGeneric"><text/><text/></binding></visual><audio silent="{}"/></toast>"#,
        !sound
    );
    let document = XmlDocument::new()?;
    document.LoadXml(&frame.into())?;
    let places = document.GetElementsByTagName(h!("text"))?;
    for (text, place) in [summary, body].into_iter().zip(0..) {
        // Windows would look up a text that begins like the name of a resource.
        let text =
            if text.starts_with('@') || text.starts_with("ms-") { format!("\u{200e}{text}") } else { text.into() };
        places.Item(place)?.SetInnerText(&HSTRING::from(text))?;
    }
    ToastNotification::CreateToastNotification(&document)
}

pub fn report(what: &str, why: &str) -> bool {
    let show = |notifier: ToastNotifier| notifier.Show(&toast(what, why, false)?).and_then(|()| notifier.Setting());
    notifier().and_then(show) == Ok(NotificationSetting::Enabled)
}

/// Shows it until it is `stale`.
pub async fn show(about: Announcement, clicked: impl Fn() + Send + Sync + 'static, stale: impl Future<Output = ()>) {
    let post = move || -> Result<_> {
        let (notifier, toast) = (notifier()?, toast(&about.summary, &about.body, about.sound)?);
        toast.Activated(&TypedEventHandler::new(move |_, _| {
            clicked();
            Ok(())
        }))?;
        notifier.Show(&toast).map(|()| (notifier, toast))
    };
    let Ok(Ok((notifier, toast))) = tokio::task::spawn_blocking(post).await else { return };
    stale.await;
    let _ = notifier.Hide(&toast);
}
