//! Linux and macOS.

pub mod background;
pub mod files;
mod later;
pub mod process;
pub mod socket;
pub mod stdio;
