//! The frames between a client and a relay. Any transport that carries whole frames in order will do.
//!
//! A frame is one line of JSON, then a body of raw bytes, which is empty unless the frame carries something sealed.

use std::time::Duration;

use bytes::Bytes;
use countersign_core::device::Admission;
use countersign_core::id::{InviteId, KeyId, Nonce, Signature};
use countersign_core::message::Pass;
use countersign_core::version::Version;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::limits::Exceeded;

pub const PROTOCOL: u32 = 2;

/// A request can hold its 16 MiB three times: as the command, in the arguments, and split into parts.
pub const MAX_FRAME_BYTES: usize = 64 << 20;

/// Parsing a frame's line of JSON can take many times its size in memory.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// Each side sends a `beat` this often, and hangs up after [`SILENCE`] in which nothing arrives.
pub const HEARTBEAT: Duration = Duration::from_secs(15);
pub const SILENCE: Duration = Duration::from_secs(45);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToRelay {
    /// Answers the challenge. `signature` is `key`'s, over the challenge's nonce.
    Hello {
        protocol: u32,
        person: KeyId,
        key: KeyId,
        signature: Signature,
        role: Role,
    },
    /// Stores the body in a mailbox. The reply carries the same `tag`.
    Send {
        tag: u64,
        to: KeyId,
    },
    /// Removes the sender's own mail up to `seq`.
    Ack {
        seq: i64,
    },
    /// Registers an invite, with its sealed rule set as the body. Only devices may.
    PutInvite {
        tag: u64,
        invite: InviteListing,
    },
    /// Only devices may. A revoked device stays revoked.
    PutDevice {
        tag: u64,
        device: KeyId,
        revoked: bool,
    },
    Beat,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Device { chain: Vec<Admission>, secret: Option<String> },
    Sandbox { pass: Pass },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InviteListing {
    pub id: InviteId,
    pub key: KeyId,
    pub revoked: bool,
    /// A length of time, so that the relay's clock need not agree with the approver's.
    pub expires_in_ms: Option<u64>,
    pub version: Version,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromRelay {
    Challenge {
        protocols: Vec<u32>,
        nonce: Nonce,
    },
    Welcome,
    /// The relay hangs up after this.
    Refused(RelayRefusal),
    /// The body is the invite's latest sealed rule set. It comes before any mail that was stored after it.
    Rules {
        age_ms: u64,
    },
    /// The body is a sealed letter. It comes again on each connection until it is acknowledged.
    Mail {
        seq: i64,
        age_ms: u64,
    },
    /// What was sent under `tag` is on disk.
    Stored {
        tag: u64,
    },
    /// What was sent under `tag` was not stored.
    Rejected {
        tag: u64,
        why: String,
    },
    Beat,
    /// A frame from a newer relay, which an older client passes over.
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum RelayRefusal {
    #[error("the relay does not know this invite; check the token, or make a new one with `countersign invite`")]
    UnknownInvite,
    #[error("this invite has been revoked; make a new one with `countersign invite`")]
    RevokedInvite,
    #[error("this invite has expired; make a new one with `countersign invite`")]
    ExpiredInvite,
    #[error("the relay does not accept this device: it was revoked, or never admitted")]
    UnknownDevice,
    #[error(
        "the relay wants its registration secret; set COUNTERSIGN_RELAY_SECRET and run `countersign connect` again"
    )]
    WrongSecret,
    #[error("this relay is part of someone else's Countersign app and serves only them")]
    NotOwner,
    #[error(
        "the relay speaks protocol {protocols:?} and this program speaks {PROTOCOL}; upgrade {}",
        older_side(protocols)
    )]
    Protocol { protocols: Vec<u32> },
    #[error("{0}")]
    Limit(Exceeded),
    #[error("the relay could not go on: {why}")]
    Fault { why: String },
}

impl RelayRefusal {
    /// The words for a relay inside this home's approver that is older than this program, which has replaced it on disk.
    pub fn if_app_is_older(&self) -> Option<&'static str> {
        let words = "the running approver is older than this program; restart the Countersign app, or the console";
        matches!(self, Self::Protocol { protocols } if !is_newer(protocols)).then_some(words)
    }
}

fn is_newer(relays: &[u32]) -> bool {
    relays.iter().any(|protocol| *protocol > PROTOCOL)
}

fn older_side(relays: &[u32]) -> &'static str {
    if is_newer(relays) { "Countersign on this machine" } else { "the relay" }
}

pub fn encode(head: &impl Serialize, body: &[u8]) -> Bytes {
    [countersign_core::to_json(head).as_bytes(), b"\n", body].concat().into()
}

pub fn decode<T: DeserializeOwned>(frame: &Bytes) -> Result<(T, Bytes), serde_json::Error> {
    let end = frame.iter().position(|byte| *byte == b'\n').unwrap_or(frame.len());
    if end > MAX_HEAD_BYTES {
        return Err(serde::de::Error::custom("its first line is too long"));
    }
    Ok((serde_json::from_slice(&frame[..end])?, frame.slice((end + 1).min(frame.len())..)))
}
