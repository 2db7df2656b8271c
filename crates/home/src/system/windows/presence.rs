//! Whether the person is at an agent's terminal. Windows tells which program is in front, and not which of its tabs.

use std::time::Duration;

use windows_sys::Win32::System::Console::GetConsoleWindow;
use windows_sys::Win32::System::SystemInformation::GetTickCount;
use windows_sys::Win32::UI::Input::KeyboardAndMouse::{GetLastInputInfo, LASTINPUTINFO};
use windows_sys::Win32::UI::WindowsAndMessaging::{
    GA_ROOTOWNER, GetAncestor, GetForegroundWindow, GetWindowThreadProcessId,
};

use crate::Attention;
use crate::processes::Processes;

/// Someone who has touched nothing for this long may have left the window in front and walked away.
const READING: Duration = Duration::from_secs(120);

/// The programs that the agent whose hook this is runs in.
pub struct Presence(Vec<u32>);

impl Presence {
    pub fn find() -> Self {
        let mut processes = Processes::default();
        // The desktop itself starts most of them.
        let hosts =
            processes.ancestors(std::process::id()).filter(|one| !one.program().eq_ignore_ascii_case("explorer"));
        Self(hosts.map(|host| host.id).collect())
    }

    pub fn attention(&self) -> Attention {
        if self.is_watching() { Attention::Likely } else { Attention::Elsewhere }
    }

    fn is_watching(&self) -> bool {
        let (mut input, mut owner) = (LASTINPUTINFO { cbSize: size_of::<LASTINPUTINFO>() as u32, dwTime: 0 }, 0);
        // SAFETY: each writes only to what it is given, and a window that has gone makes a call fail.
        unsafe {
            let front = GetForegroundWindow();
            if front.is_null() || GetLastInputInfo(&raw mut input) == 0 {
                return false;
            }
            GetWindowThreadProcessId(front, &raw mut owner);
            let is_in_front = self.0.contains(&owner) || GetAncestor(GetConsoleWindow(), GA_ROOTOWNER) == front;
            is_in_front && Duration::from_millis(GetTickCount().wrapping_sub(input.dwTime).into()) < READING
        }
    }

    /// Whether they would be kept waiting if the agent were.
    pub fn is_in_use(&self) -> bool {
        self.is_watching()
    }

    /// Whether they have come back to it since it was found unused.
    pub fn has_returned(&self) -> bool {
        self.is_watching()
    }
}
