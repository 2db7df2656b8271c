//! Sockets between processes of one user on one machine. Each carries one JSON value a line.
//!
//! [`connect`] gives a blocking [`Stream`], which needs no runtime. A [`Listener`] gives a [`Peer`] for each.

use serde::Serialize;

pub use crate::system::socket::{Listener, Peer, Stream, allow_many_connections, connect, listen};

pub fn line(message: &impl Serialize) -> Vec<u8> {
    (countersign_core::to_json(message) + "\n").into_bytes()
}
