//! Light or dark on Linux. GNOME and KDE say which through a portal, and GTK 3 does not look there.

use gtk::gio::{BusType, DBusCallFlags, DBusProxy, DBusProxyFlags};
use gtk::glib::{self, Variant};
use gtk::prelude::*;

const SETTING: (&str, &str) = ("org.freedesktop.appearance", "color-scheme");
const DARK: u32 = 1;
const LIGHT: u32 = 2;

/// Call it on the main thread, once GTK has started. Where there is no portal, the GTK theme alone decides.
pub fn follow_the_desktop() {
    glib::spawn_future_local(async {
        let (name, path) = ("org.freedesktop.portal.Desktop", "/org/freedesktop/portal/desktop");
        let (flags, interface) = (DBusProxyFlags::DO_NOT_LOAD_PROPERTIES, "org.freedesktop.portal.Settings");
        let Ok(portal) = DBusProxy::for_bus_future(BusType::Session, flags, None, name, path, interface).await else {
            return;
        };
        portal.connect_local("g-signal", false, |values| {
            let (space, key, value) = values.last()?.get::<Variant>().ok()?.get::<(String, String, Variant)>()?;
            ((&*space, &*key) == SETTING).then(|| apply(value));
            None
        });
        if let Ok(read) = portal.call_future("Read", Some(&SETTING.to_variant()), DBusCallFlags::NONE, -1).await {
            apply(read.child_value(0));
        }
        // The signals end with the proxy.
        std::future::pending::<()>().await;
    });
}

fn apply(mut scheme: Variant) {
    while scheme.is::<Variant>()
        && let Some(inner) = scheme.as_variant()
    {
        scheme = inner;
    }
    let Some(settings) = gtk::Settings::default() else { return };
    match scheme.get() {
        Some(wanted @ (DARK | LIGHT)) => settings.set_gtk_application_prefer_dark_theme(wanted == DARK),
        _ => settings.reset_property("gtk-application-prefer-dark-theme"),
    }
}
