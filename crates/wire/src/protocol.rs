//! The frames between a client and a relay. Any transport that carries whole frames in order will do.
//!
//! A frame is one line of JSON, then a body of raw bytes, which is empty unless the frame carries something sealed.

use std::time::Duration;

use bytes::Bytes;
use countersign_core::device::Admission;
use countersign_core::id::{CallId, Digest, InviteId, KeyId, Nonce, Signature};
use countersign_core::message::Pass;
use countersign_core::phone::PhoneStop;
use countersign_core::rule_set::Caution;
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
/// What a `part` may hold.
pub const PART_BYTES: usize = 24 << 10;
/// How much of what can wait is let onto a connection at once. Anything urgent queues behind no more than this.
pub const UNHURRIED_BYTES: usize = 64 << 10;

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
    /// The same two for history, which has a mailbox of its own so that nothing else waits behind it.
    SendHistory {
        tag: u64,
        to: KeyId,
    },
    AckHistory {
        seq: i64,
    },
    /// Registers an invite, with its sealed rule set as the body. Only devices may.
    PutInvite {
        tag: u64,
        invite: InviteListing,
    },
    /// The same with a sealed update as the body, which is for a set with any of the contents in `follows`.
    UpdateInvite {
        tag: u64,
        invite: InviteListing,
        follows: Vec<Digest>,
    },
    /// The body is the sealed rule set that the update of that revision leads to. It replaces all up to there.
    PutRules {
        tag: u64,
        invite: InviteId,
        revision: i64,
    },
    /// Asks for the copy of the logs that `device` keeps here, unless `known` has all of it.
    GetLog {
        tag: u64,
        device: KeyId,
        known: Version,
    },
    /// Adds the body to the sender's copy of the logs, or replaces that, if it is still of the version `follows`.
    PutLog {
        tag: u64,
        version: Version,
        follows: Version,
        replaces: bool,
    },
    /// The body is a piece of a large frame, so that others can go between. Number 0 begins a new one.
    Part {
        tag: u64,
        number: u32,
    },
    /// Stands for the frame that the parts make up, whose tag is the same.
    Join {
        tag: u64,
        digest: Digest,
    },
    /// Only devices may. A revoked device stays revoked.
    PutDevice {
        tag: u64,
        device: KeyId,
        revoked: bool,
    },
    /// The same for a phone, with the origin of the only web page that may connect as it.
    PutPhone {
        tag: u64,
        phone: KeyId,
        origin: String,
        revoked: bool,
    },
    /// Stores the body for a phone, in place of any letter that the sender has written it `about` the same.
    SendToPhone {
        tag: u64,
        to: KeyId,
        about: CallId,
        rings: bool,
    },
    /// The person is at this computer, so phones need not ring at once for so long.
    Active {
        for_ms: u64,
    },
    /// From a phone: has every sandbox of this relay refuse every call.
    Stop {
        tag: u64,
        stop: Nonce,
        signature: Signature,
    },
    /// From a computer, which has listed rule sets that take the stop into account.
    TakeOverStop {
        tag: u64,
        phone: KeyId,
        stop: Nonce,
    },
    GetPush {
        tag: u64,
    },
    /// The address of the phone's push subscription, or `None` for no pushes.
    PutPush {
        tag: u64,
        endpoint: Option<String>,
    },
    Beat,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Device { chain: Vec<Admission>, secret: Option<String> },
    Sandbox { pass: Pass },
    Phone,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InviteListing {
    pub id: InviteId,
    pub key: KeyId,
    pub revoked: bool,
    /// A length of time, so that the relay's clock need not agree with the approver's.
    pub expires_in_ms: Option<u64>,
    pub version: Version,
    /// Equal for sets with the same rules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contents: Option<Digest>,
    /// It replaces listings of these versions too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub covers: Vec<Version>,
    /// Sandboxes are to hear of this even if the listing is outdated.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stopped: bool,
    /// The sender doubts its clock, so an expiry that the relay has already is the better one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_expiry: bool,
    /// For a phone's code: the origin of the web page that may use it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
}

impl InviteListing {
    pub fn new(id: InviteId, key: KeyId, version: Version) -> Self {
        let (contents, covers) = (None, Vec::new());
        Self {
            id,
            key,
            revoked: false,
            expires_in_ms: None,
            version,
            contents,
            covers,
            is_stopped: false,
            keeps_expiry: false,
            origin: None,
        }
    }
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
    /// The body leads to the invite's latest rule set. It comes before any mail that was stored after that.
    Rules {
        age_ms: u64,
        /// Where in the body the sealed set ends, which may be at 0, and a [list](split_list) of sealed updates begins.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        updates_at: Option<usize>,
        /// Set while a device has changes that the set lacks.
        #[serde(default)]
        caution: Caution,
    },
    /// The body is a sealed letter. It comes again on each connection until it is acknowledged.
    Mail {
        seq: i64,
        age_ms: u64,
    },
    /// The same from the mailbox for history. More comes only as it is acknowledged.
    History {
        seq: i64,
        age_ms: u64,
    },
    /// An update is on disk. `wants_whole` if it did not fit, or if the updates have outgrown the set.
    Updated {
        tag: u64,
        revision: i64,
        wants_whole: bool,
    },
    /// The relay holds a version that the sender has not seen, and has kept that.
    Outdated {
        tag: u64,
    },
    /// The version of a copy of the logs. The body is a [list](split_list) of its pieces, unless they are known.
    Log {
        tag: u64,
        version: Version,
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
    /// To computers and phones, on each connection, until a computer has taken it over.
    Stopped(PhoneStop),
    /// The relay's public key for Web Push, in base64url, and the subscription that it holds for the phone.
    Push {
        tag: u64,
        key: String,
        endpoint: Option<String>,
    },
    Beat,
    /// A frame from a newer relay, which an older client passes over.
    #[serde(other)]
    Other,
}

impl FromRelay {
    /// Of the frame that this replies to.
    pub fn tag(&self) -> Option<u64> {
        match self {
            Self::Stored { tag }
            | Self::Rejected { tag, .. }
            | Self::Updated { tag, .. }
            | Self::Outdated { tag }
            | Self::Push { tag, .. }
            | Self::Log { tag, .. } => Some(*tag),
            _ => None,
        }
    }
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

/// Adds to a list of byte strings, each of which stands behind its length as a big-endian u32.
pub fn add_to_list(list: &mut Vec<u8>, item: &[u8]) {
    list.extend((item.len() as u32).to_be_bytes());
    list.extend_from_slice(item);
}

/// As many as are whole.
pub fn split_list(mut list: &[u8]) -> Vec<&[u8]> {
    let next = || {
        let (length, rest) = list.split_first_chunk()?;
        let item;
        (item, list) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        Some(item)
    };
    std::iter::from_fn(next).collect()
}

/// The sealed set and the sealed updates in the body of a `rules` frame.
pub fn split_rules(body: &[u8], updates_at: Option<usize>) -> (&[u8], Vec<&[u8]>) {
    let (set, updates) = body.split_at(updates_at.unwrap_or(usize::MAX).min(body.len()));
    (set, split_list(updates))
}
