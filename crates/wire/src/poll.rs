//! Long polling on the wire, for networks that pass no WebSocket.
//!
//! Each request says who asks and how far they have read, so any relay process can answer it. A body, in either
//! direction, is a line of JSON and then frames, each behind its length as a big-endian u32.

use bytes::Bytes;
use countersign_core::id::Nonce;
use countersign_core::time::Timestamp;
use serde::{Deserialize, Serialize};

/// Frames are added to a body only while it is below this, which is half of what nginx takes by default.
pub const BATCH_BYTES: usize = 512 << 10;
pub const BATCH_FRAMES: usize = 256;

/// How far a client has read. It means the same on every node. The default is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub mail: i64,
    pub rules: i64,
    #[serde(default)]
    pub history: i64,
}

/// The answer to a GET.
#[derive(Serialize, Deserialize)]
pub struct Challenge {
    pub protocols: Vec<u32>,
    pub nonce: Nonce,
    /// Only for people to compare with their own.
    pub time: Timestamp,
    /// A relay that does not say so hangs up on the frames for phones.
    #[serde(default)]
    pub serves_phones: bool,
}

/// The first line of a POST.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum PollRequest {
    /// One frame follows: the hello that signs this challenge.
    Enter { nonce: Nonce },
    /// Frames follow, and their replies come back.
    Post { ticket: String },
    /// Rules and mail come back, as soon as there are any.
    Collect { ticket: String, cursor: Cursor, wait_ms: u64 },
}

/// The first line of the answer to a POST.
#[derive(Default, Serialize, Deserialize)]
pub struct Receipt {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ticket: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Cursor>,
}

pub use crate::protocol::add_to_list as append;

/// `None` if `body` is cut short, or has more frames than a batch and a refusal.
pub fn frames(mut body: Bytes) -> Option<Vec<Bytes>> {
    let mut frames = Vec::new();
    while !body.is_empty() && frames.len() <= BATCH_FRAMES {
        let (length, rest) = body.split_first_chunk()?;
        let length = rest.get(..u32::from_be_bytes(*length) as usize)?.len();
        frames.push(body.split_to(4 + length).slice(4..));
    }
    body.is_empty().then_some(frames)
}
