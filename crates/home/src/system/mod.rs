//! What differs between operating systems. Each folder has the same modules, with the same public items.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use self::unix::{background, files, presence, process, socket, stdio};
#[cfg(windows)]
pub use self::windows::{background, files, presence, process, socket, stdio};
