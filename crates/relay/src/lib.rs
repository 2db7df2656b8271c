//! The mailbox that gates and approvers meet at, and its client.
//!
//! A relay knows who may write to whom. It never holds a key that opens or signs what it carries.

pub mod address;
pub mod client;
pub mod database;
mod mailbox;
mod pieces;
pub mod protocol;
mod server;
mod session;
mod wakeups;

pub use self::server::Relay;
pub use self::session::Registration;

/// Where `countersign relay` and `countersign connect` find the registration secret.
pub const SECRET_VARIABLE: &str = "COUNTERSIGN_RELAY_SECRET";
