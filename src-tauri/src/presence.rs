//! Tells the approver how long ago the person last touched this computer. Where that is unknown, their phone rings.

use std::time::Duration;

use countersign_approver::Approver;

const EVERY: Duration = Duration::from_secs(10);

pub async fn report(approver: Approver) {
    loop {
        if approver.with_policy(|policy| policy.live_phones().next().is_some()).await
            && let Ok(Some(idle)) = tokio::task::spawn_blocking(idle).await
        {
            approver.note_activity(idle).await;
        }
        tokio::time::sleep(EVERY).await;
    }
}

#[cfg(target_os = "linux")]
fn idle() -> Option<Duration> {
    use gtk::gio::{self, BusType, Cancellable, DBusCallFlags};
    use x11rb::connection::Connection;
    use x11rb::protocol::screensaver::ConnectionExt;

    // XWayland sees only the input that goes to its own windows, and of the compositors only GNOME's will say more.
    if std::env::var_os("WAYLAND_DISPLAY").is_some() {
        const MONITOR: &str = "org.gnome.Mutter.IdleMonitor";
        let (bus, path) =
            (gio::bus_get_sync(BusType::Session, Cancellable::NONE).ok()?, "/org/gnome/Mutter/IdleMonitor/Core");
        let flags = DBusCallFlags::NO_AUTO_START;
        let reply =
            bus.call_sync(Some(MONITOR), path, MONITOR, "GetIdletime", None, None, flags, 1_000, Cancellable::NONE);
        return Some(Duration::from_millis(reply.ok()?.get::<(u64,)>()?.0));
    }
    let (connection, screen) = x11rb::connect(None).ok()?;
    let info = connection.screensaver_query_info(connection.setup().roots.get(screen)?.root).ok()?.reply().ok()?;
    Some(Duration::from_millis(info.ms_since_user_input.into()))
}

#[cfg(target_os = "macos")]
#[allow(unsafe_code)]
fn idle() -> Option<Duration> {
    /// Input from the hardware, and not what a program has posted.
    const HID_SYSTEM_STATE: i32 = 1;
    const ANY_INPUT: u32 = u32::MAX;

    #[link(name = "CoreGraphics", kind = "framework")]
    unsafe extern "C" {
        // SAFETY: it takes and returns plain numbers.
        safe fn CGEventSourceSecondsSinceLastEventType(state: i32, event: u32) -> f64;
    }
    Duration::try_from_secs_f64(CGEventSourceSecondsSinceLastEventType(HID_SYSTEM_STATE, ANY_INPUT)).ok()
}

#[cfg(windows)]
#[allow(unsafe_code)]
fn idle() -> Option<Duration> {
    use windows::Win32::System::SystemInformation::GetTickCount;
    use windows::Win32::UI::Input::KeyboardAndMouse::{GetLastInputInfo, LASTINPUTINFO};

    let mut last = LASTINPUTINFO { cbSize: size_of::<LASTINPUTINFO>() as u32, dwTime: 0 };
    // SAFETY: `last` has its size filled in, and outlives the call.
    let now = unsafe { GetLastInputInfo(&mut last).as_bool().then(|| GetTickCount()) }?;
    Some(Duration::from_millis(now.wrapping_sub(last.dwTime).into()))
}
