//! The signed copy of the rules that a gate holds.
//!
//! A hook must not read or hash 10,000 rules to judge one call. So the rules are split into shelves by key, each
//! shelf into buckets, and the signature covers a small tree of digests. A reader checks only the path that it needs.
//!
//! ```text
//! "CSRS" | format u8 | header length u32 | signed header | body
//! ```
//!
//! The header points to a table of pointers to shelves. Each shelf is a table of pointers to buckets, and each
//! bucket is a JSON list of rules. A pointer is an offset into the body (u32), a length (u32) and a SHA-256.
//! The header also points to a Bloom filter of the keys in use, since most keys of a call have no rule.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::content::OnSecret;
use crate::device::{Admission, is_vouched_for};
use crate::id::{Digest, InviteId, KeyId};
use crate::json;
use crate::keys::{Keys, PublicKeys, Purpose, Untrusted};
use crate::policy::{Invite, Policy, Route, Unattended};
use crate::preflight::Preflight;
use crate::rule::{Effect, Key, PathPattern, Rule, RuleIndex, UnreadRule};
use crate::signed::Signed;
use crate::time::Timestamp;
use crate::verdict::{Case, Rules, Terms};
use crate::version::Version;

const MAGIC: &[u8; 4] = b"CSRS";
/// Format 1 has the same layout. Its readers passed over what they did not know, and so must not read later sets.
const FORMAT: u8 = 2;
const PREAMBLE_BYTES: usize = 9;
const POINTER_BYTES: usize = 40;
const RULES_PER_BUCKET: usize = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub person: KeyId,
    pub invite: InviteId,
    pub version: Version,
    pub issued: Timestamp,
    /// After this, no `allow` in the set is honoured.
    pub expires: Timestamp,
    /// The devices that may answer.
    pub devices: Vec<PublicKeys>,
    /// The only device that can be reached on this invite's relay. It passes letters on to the others.
    pub carrier: Option<KeyId>,
    pub is_for_joining: bool,
    /// How the signer chains to `person`.
    pub chain: Vec<Admission>,
    pub offline_seconds: u64,
    pub defaults: bool,
    /// Every call is refused. Like a stricter rule, this never lapses.
    pub is_stopped: bool,
    /// The signer could not read all of the logs, or this program cannot read all of the header.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_incomplete: bool,
    pub unattended: Option<Unattended>,
    /// The folders that stricter rules name, for a gate to see whether any is a link. Empty only if there are none.
    pub bound_folders: Vec<PathPattern>,
    pub on_secret: OnSecret,
    pub preflights: BTreeMap<String, Preflight>,
    /// The Responses callers that answer for themselves, each with the digest of its key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub callers: BTreeMap<String, Digest>,
    shelves: Pointer,
    filter: Pointer,
}

impl Header {
    pub fn terms(&self, is_stale: bool) -> Terms<'_> {
        Terms {
            is_stopped: self.is_stopped,
            defaults: self.defaults,
            unattended: self.unattended,
            on_secret: self.on_secret,
            callers: &self.callers,
            bound_folders: &self.bound_folders,
            is_stale,
            is_incomplete: self.is_incomplete,
        }
    }

    /// The devices that a gate writes to.
    pub fn readers(&self) -> Vec<PublicKeys> {
        self.devices.iter().filter(|device| self.carrier.is_none_or(|carrier| carrier == device.id)).copied().collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Pointer {
    offset: u32,
    length: u32,
    digest: Digest,
}

/// Random access to the bytes of a rule set.
pub trait Source {
    /// `None` if the range cannot be read in full.
    fn read(&self, offset: u64, length: usize) -> Option<Vec<u8>>;
}

impl Source for &[u8] {
    fn read(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        self.get(usize::try_from(offset).ok()?..)?.get(..length).map(<[u8]>::to_vec)
    }
}

/// A rule set whose header the person's device has signed.
pub struct RuleSet<S> {
    pub header: Header,
    /// The header has a field from a newer Countersign.
    pub is_newer: bool,
    signer: KeyId,
    source: S,
    body: u64,
}

fn damaged() -> Untrusted {
    Untrusted::Malformed("it is cut short or altered".into())
}

impl<S: Source> RuleSet<S> {
    pub fn open(source: S, person: KeyId, invite: InviteId) -> Result<Self, Untrusted> {
        let preamble = source.read(0, PREAMBLE_BYTES).ok_or_else(damaged)?;
        let length = match preamble.strip_prefix(MAGIC) {
            Some(&[1..=FORMAT, a, b, c, d]) => u32::from_be_bytes([a, b, c, d]),
            Some(_) => return Err(Untrusted::NewerFormat),
            None => return Err(damaged()),
        };
        let signed = Signed::from_bytes(&source.read(PREAMBLE_BYTES as u64, length as usize).ok_or_else(damaged)?)?;
        let (signer, json) = signed.verified_json(Purpose::RuleSet)?;
        let (mut header, unknown) = json::with_unknown_fields::<Header>(json).map_err(|_| Untrusted::NewerFormat)?;
        let is_newer = !unknown.is_empty();
        header.is_incomplete |= is_newer;
        if header.person != person || !is_vouched_for(signer, &header.chain, &[person], &BTreeSet::new()) {
            return Err(Untrusted::UnknownSigner);
        }
        if header.invite != invite {
            return Err(Untrusted::NotForUs);
        }
        Ok(Self { header, is_newer, signer, source, body: PREAMBLE_BYTES as u64 + u64::from(length) })
    }

    /// Whether a gate that holds `held` may take this set in its place.
    pub fn supersedes(&self, held: &Header) -> bool {
        let trusted: Vec<_> = held.devices.iter().map(|device| device.id).collect();
        let (ours, theirs) = (&self.header.version, &held.version);
        is_vouched_for(self.signer, &self.header.chain, &trusted, &theirs.revoked_devices)
            && ours.includes(theirs)
            && (ours != theirs || self.header.issued > held.issued)
    }

    /// Every rule that is filed under one of `keys`.
    pub fn rules_under(&self, keys: &BTreeSet<Key>) -> Result<RuleIndex, Untrusted> {
        let (shelves, filter) = (self.follow(self.header.shelves)?, self.follow(self.header.filter)?);
        let is_set = |(byte, bit): (usize, u8)| filter.get(byte).is_none_or(|byte| byte & bit != 0);
        let in_use = keys.iter().map(Place::of).filter(|place| place.bits(filter.len()).all(is_set));
        let width = shelves.len() / POINTER_BYTES;
        let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
        for (shelf, bucket) in in_use.map(|place| place.bucket(width)) {
            wanted.entry(shelf).or_default().insert(bucket);
        }
        let mut rules = RuleIndex::default();
        for (shelf, buckets) in wanted {
            let shelf = self.follow(Pointer::at(&shelves, shelf)?)?;
            for bucket in buckets {
                let json = self.follow(Pointer::at(&shelf, bucket)?)?;
                for raw in serde_json::from_slice::<Vec<&RawValue>>(&json).map_err(|_| damaged())? {
                    add_rule(&mut rules, raw);
                }
            }
        }
        Ok(rules)
    }

    fn follow(&self, pointer: Pointer) -> Result<Vec<u8>, Untrusted> {
        let bytes = self.source.read(self.body + u64::from(pointer.offset), pointer.length as usize);
        bytes.filter(|bytes| Digest::of(bytes) == pointer.digest).ok_or_else(damaged)
    }
}

impl<S: Source> Rules for RuleSet<S> {
    fn for_case(&self, case: &Case<'_>) -> Cow<'_, RuleIndex> {
        Cow::Owned(self.rules_under(&case.keys()).unwrap_or_else(|_| {
            let mut none = RuleIndex::default();
            none.is_incomplete = true;
            none
        }))
    }
}

/// An `allow` that is not understood whole allows nothing. Any other such rule binds as far as it is understood.
fn add_rule(rules: &mut RuleIndex, raw: &RawValue) {
    let understood = match json::with_unknown_fields::<Rule>(raw.get()) {
        Ok((rule, unknown)) if unknown.is_empty() => return rules.add(rule),
        in_part => in_part.ok(),
    };
    rules.has_unread = true;
    if serde_json::from_str::<UnreadRule>(raw.get()).map_or(true, |rule| rule.may_forbid()) {
        rules.is_incomplete = true;
        if let Some((rule, _)) = understood {
            rules.add(rule);
        }
    }
}

struct Place(Digest);

impl Place {
    fn of(key: &Key) -> Self {
        Self(Digest::of(key.as_bytes()))
    }

    fn pick(&self, word: usize, among: usize) -> usize {
        u32::from_be_bytes(self.0.0.as_chunks().0[word]) as usize % among.max(1)
    }

    /// The shelf and the bucket, where there are `width` of each.
    fn bucket(&self, width: usize) -> (usize, usize) {
        (self.pick(0, width), self.pick(1, width))
    }

    /// The key's bits in a filter of `length` bytes, each as a byte and a mask.
    fn bits(&self, length: usize) -> impl Iterator<Item = (usize, u8)> {
        (2..7).map(move |word| self.pick(word, length * 8)).map(|bit| (bit / 8, 1 << (bit % 8)))
    }
}

impl Pointer {
    fn at(table: &[u8], index: usize) -> Result<Self, Untrusted> {
        let parse = || {
            let (offset, rest) = table.get(index * POINTER_BYTES..)?.split_first_chunk()?;
            let (length, rest) = rest.split_first_chunk()?;
            let digest = Digest(*rest.first_chunk()?);
            Some(Self { offset: u32::from_be_bytes(*offset), length: u32::from_be_bytes(*length), digest })
        };
        parse().ok_or_else(damaged)
    }

    fn append(body: &mut Vec<u8>, bytes: &[u8]) -> Self {
        let pointer = Self { offset: body.len() as u32, length: bytes.len() as u32, digest: Digest::of(bytes) };
        body.extend(bytes);
        pointer
    }

    fn to_bytes(self) -> Vec<u8> {
        [&self.offset.to_be_bytes()[..], &self.length.to_be_bytes(), &self.digest.0].concat()
    }
}

/// Each costs a look at the disk on every call that names a file.
pub fn bound_folders<'a>(rules: impl Iterator<Item = &'a Rule>) -> Vec<PathPattern> {
    let mut seen = BTreeSet::new();
    let starts = rules.filter_map(Rule::bound_paths).map(|paths| (paths.anchor, paths.fixed_start()));
    let starts = starts.filter(|start| seen.insert(*start));
    starts.map(|(anchor, start)| PathPattern { anchor, glob: start.to_owned() }).collect()
}

/// Signs the rules that concern `invite`. Once the invite has ended, only the stricter rules are left.
pub fn issue(keys: &Keys, person: KeyId, policy: &Policy, invite: &Invite, now: Timestamp) -> Vec<u8> {
    let live = policy.is_live(invite, now);
    let concerns = |rule: &&Rule| {
        !invite.is_for_joining
            && rule.scope.invite.is_none_or(|only| only == invite.id)
            && !rule.scope.has_expired(now)
            && (live || rule.effect != Effect::Allow)
    };
    let rules: Vec<_> = policy.rules().filter(concerns).collect();
    let bound_folders = bound_folders(rules.iter().copied());
    let width = (rules.len() / RULES_PER_BUCKET).isqrt() + 1;
    let mut buckets = vec![vec![Vec::new(); width]; width];
    let mut filter = vec![0; rules.len() + 1];
    for rule in rules {
        let place = Place::of(&Key::of_rule(rule));
        place.bits(filter.len()).for_each(|(byte, bit)| filter[byte] |= bit);
        let (shelf, bucket) = place.bucket(width);
        let for_gates = rule.shown.as_ref().map(|_| Cow::Owned(Rule { shown: None, ..rule.clone() }));
        buckets[shelf][bucket].push(for_gates.unwrap_or(Cow::Borrowed(rule)));
    }
    let (mut body, mut shelves) = (Vec::new(), Vec::new());
    for shelf in buckets {
        let store = |bucket| Pointer::append(&mut body, crate::to_json(bucket).as_bytes()).to_bytes();
        let table: Vec<u8> = shelf.iter().flat_map(store).collect();
        shelves.extend(Pointer::append(&mut body, &table).to_bytes());
    }

    let lapses = now + std::time::Duration::from_secs(policy.settings.rule_set_seconds);
    let header = Header {
        person,
        invite: invite.id,
        version: policy.version.clone(),
        issued: now,
        expires: if live { invite.expires.map_or(lapses, |expires| expires.min(lapses)) } else { Timestamp(0) },
        devices: policy.live_devices().map(|device| device.keys).collect(),
        carrier: if let Route::Device(device) = invite.route { Some(device) } else { None },
        is_for_joining: invite.is_for_joining,
        chain: policy.chain(keys.id()),
        offline_seconds: policy.settings.offline_seconds,
        defaults: policy.settings.defaults,
        is_stopped: policy.stopped_since().is_some(),
        is_incomplete: policy.is_incomplete(),
        unattended: invite.unattended,
        bound_folders,
        on_secret: policy.settings.on_secret,
        preflights: policy.settings.preflights.clone(),
        callers: policy.settings.callers.clone(),
        shelves: Pointer::append(&mut body, &shelves),
        filter: Pointer::append(&mut body, &filter),
    };
    let signed = Signed::new(keys, Purpose::RuleSet, &header).to_bytes();
    [&MAGIC[..], &[FORMAT], &(signed.len() as u32).to_be_bytes(), &signed, &body].concat()
}
