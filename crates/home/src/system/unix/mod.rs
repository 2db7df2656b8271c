//! Linux and macOS.

pub mod background;
pub mod files;
pub mod process;
pub mod socket;
pub mod stdio;
