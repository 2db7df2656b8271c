//! Starting at login, and putting the command line on the PATH. Each platform has one file.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub use self::linux::{command_folder, set_start_at_login, starts_at_login};
#[cfg(target_os = "macos")]
pub use self::macos::{command_folder, set_start_at_login, starts_at_login};
#[cfg(unix)]
pub use self::unix::link_command;
#[cfg(windows)]
pub use self::windows::{command_folder, link_command, set_start_at_login, starts_at_login};
