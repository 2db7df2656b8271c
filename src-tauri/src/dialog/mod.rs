//! The native dialog. Each platform has one module, which draws the approver's view model on the main thread.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub use self::linux::{draw, has_display, report_failure, set_up};
#[cfg(target_os = "macos")]
pub use self::macos::{draw, has_display, report_failure, set_up};
#[cfg(windows)]
pub use self::windows::{draw, has_display, report_failure, set_up};

/// What else the dialog should know as it draws.
pub enum Notice {
    None,
    /// The person asked for it, so it may come forward and take the keyboard.
    Summoned,
    /// Why their answer could not be stored. The request still waits.
    NotStored(String),
}
