//! Linux and macOS.

pub mod background;
pub mod files;
pub mod presence;
pub mod process;
pub mod socket;
pub mod stdio;
