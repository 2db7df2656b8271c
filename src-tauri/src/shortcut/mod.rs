//! The keys that bring the oldest request forward, from any program. Each platform has one file.

#[cfg(not(target_os = "macos"))]
mod keys;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(windows)]
mod windows;
#[cfg(target_os = "linux")]
mod x11;

#[cfg(target_os = "macos")]
pub use self::macos::Shortcut;
#[cfg(windows)]
pub use self::windows::Shortcut;
#[cfg(target_os = "linux")]
pub use self::x11::Shortcut;
