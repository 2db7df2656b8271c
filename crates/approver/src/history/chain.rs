//! The hash chain over history.
//!
//! Each write adds a link, whose hash covers the entry and the link before. The device signs both ends of the chain,
//! so it can be shortened at neither without the key.

use std::fmt;

use countersign_core::id::{Digest, KeyId};
use countersign_core::keys::Purpose;
use countersign_core::signed::Signed;
use countersign_core::time::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::FromRow;

use super::{Position, local_time};

/// A link's number and hash.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub link: i64,
    pub hash: Digest,
}

#[derive(Serialize, Deserialize)]
pub struct Seal {
    /// The last link that was pruned.
    pub start: End,
    pub end: End,
    /// What was stored before this has been pruned.
    pub pruned: Option<Timestamp>,
    /// When the approver found the chain tampered with. Signing it anew must not make that good.
    pub broken: Option<Timestamp>,
}

impl Seal {
    pub fn empty_after(link: i64) -> Self {
        let start = End { link, hash: Digest([0; 32]) };
        Self { start, end: start, pruned: None, broken: None }
    }

    pub fn open(stored: &[u8], device: KeyId) -> Option<Self> {
        let (signer, seal) = Signed::from_bytes(stored).ok()?.verify(Purpose::History).ok()?.into_parts();
        (signer == device).then_some(seal)
    }
}

#[derive(FromRow)]
pub struct Link {
    pub link: i64,
    pub position: i64,
    pub stored: i64,
    /// The digest of the entry.
    pub entry: Vec<u8>,
    /// The digest of the entry that was in this position before.
    pub replaces: Option<Vec<u8>>,
    pub hash: Vec<u8>,
}

impl Link {
    pub fn hash_after(&self, previous: End) -> Digest {
        let numbers = [self.link, self.position, self.stored, self.entry.len() as i64].map(i64::to_be_bytes);
        let replaces = self.replaces.as_deref().unwrap_or_default();
        Digest::of([&previous.hash.0[..], numbers.as_flattened(), &self.entry, replaces].concat())
    }

    pub fn follows(&self, previous: End) -> bool {
        previous.link.checked_add(1) == Some(self.link) && self.hash_after(previous).0[..] == self.hash
    }

    pub fn end(&self) -> End {
        End { link: self.link, hash: Digest(self.hash[..].try_into().unwrap_or_default()) }
    }
}

pub fn digest(id: &str, confirmed: bool, body: &[u8]) -> Vec<u8> {
    Digest::of([format!("{id:?} {confirmed} ").as_bytes(), body].concat()).0.to_vec()
}

pub struct Verification {
    pub entries: u64,
    /// The hash of the last link.
    pub head: Option<Digest>,
    pub pruned: Option<Timestamp>,
    /// The first of them, if there are very many.
    pub flaws: Vec<Flaw>,
}

#[derive(Debug, PartialEq)]
pub enum Flaw {
    Edited(Position),
    Removed(Position),
    Reordered(Position),
    Added(u64),
    /// This many links are gone, before the entry at this position or at the end.
    LinksRemoved(u64, Option<Position>),
    LinkEdited(Position),
    Rewritten,
    Unsigned,
    FoundBroken(Timestamp),
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entry = |position: &Position| format!("the entry of {}", local_time(position.time()));
        let entries = |count: &u64| if *count == 1 { "1 entry was".into() } else { format!("{count} entries were") };
        match self {
            Flaw::Edited(at) => write!(f, "{} was edited", entry(at)),
            Flaw::Removed(at) => write!(f, "{} was removed", entry(at)),
            Flaw::Reordered(at) => write!(f, "{} was reordered", entry(at)),
            Flaw::Added(count) => write!(f, "{} added, or moved from elsewhere", entries(count)),
            Flaw::LinksRemoved(count, Some(at)) => write!(f, "{} removed before {}", entries(count), entry(at)),
            Flaw::LinksRemoved(count, None) => write!(f, "{} removed from the end", entries(count)),
            Flaw::LinkEdited(at) => write!(f, "the chain was edited or reordered at {}", entry(at)),
            Flaw::Rewritten => f.write_str("the chain is not the one that this device signed"),
            Flaw::Unsigned => f.write_str("the chain's signature is missing, or is not this device's"),
            Flaw::FoundBroken(at) => write!(f, "the approver found the chain tampered with on {}", local_time(*at)),
        }
    }
}
