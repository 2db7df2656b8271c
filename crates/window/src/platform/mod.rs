//! Starting at login, and putting the command line on the PATH. Each platform has one file.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub use self::linux::{command_folder, link_command, set_start_at_login, starts_at_login};
#[cfg(windows)]
pub use self::windows::{command_folder, link_command, set_start_at_login, starts_at_login};
