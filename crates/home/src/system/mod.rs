//! What differs between operating systems. Each folder has the same modules, with the same public items.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

/// Whether the person sees what an agent prints.
#[derive(Clone, Copy, PartialEq)]
pub enum Attention {
    Elsewhere,
    /// The desktop does not tell which terminal is on show.
    Likely,
    Here,
}

impl Attention {
    pub fn is_watching(self) -> bool {
        self != Attention::Elsewhere
    }
}

#[cfg(unix)]
pub use self::unix::{background, files, presence, process, socket, stdio};
#[cfg(windows)]
pub use self::windows::{background, files, presence, process, socket, stdio};
