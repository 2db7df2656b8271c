//! The mailbox that gates and approvers meet at.
//!
//! A relay knows who may write to whom. It never holds a key that opens or signs what it carries.

pub mod database;
mod delivery;
mod mailbox;
mod meter;
mod monitor;
mod origins;
pub mod pages;
mod people;
mod phone_frames;
pub mod poll_input;
mod poll_routes;
pub mod push;
mod server;
mod session;
mod socket;
mod tickets;
mod tls;
mod wakeups;

pub use self::mailbox::Storage;
pub use self::server::Relay;
pub use self::session::{Registration, Seat};
pub use self::tls::Tls;
