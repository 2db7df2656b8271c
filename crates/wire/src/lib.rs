//! The frames between a client and a relay, and the client's side of the connection.
//!
//! It carries sealed bytes, and holds no key that opens them.

pub mod address;
pub mod client;
pub mod http;
pub mod limits;
pub mod network;
pub mod pieces;
pub mod poll;
pub mod protocol;

/// Where `countersign relay` and `countersign connect` find the registration secret.
pub const SECRET_VARIABLE: &str = "COUNTERSIGN_RELAY_SECRET";
