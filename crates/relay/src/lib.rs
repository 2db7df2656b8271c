//! The mailbox that gates and approvers meet at, and its client.
//!
//! A relay knows who may write to whom. It never holds a key that opens or signs what it carries.

pub mod address;
pub mod client;
pub mod database;
mod delivery;
pub mod http;
pub mod limits;
mod mailbox;
mod meter;
mod monitor;
mod people;
pub mod pieces;
pub mod poll;
pub mod poll_input;
mod poll_routes;
pub mod protocol;
mod server;
mod session;
mod socket;
mod tickets;
mod tls;
mod wakeups;

pub use self::delivery::Cursor;
pub use self::mailbox::Storage;
pub use self::server::Relay;
pub use self::session::{Registration, Seat};
pub use self::tls::Tls;

/// Where `countersign relay` and `countersign connect` find the registration secret.
pub const SECRET_VARIABLE: &str = "COUNTERSIGN_RELAY_SECRET";
