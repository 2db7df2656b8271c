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

mod body;
mod folders;
mod update;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use self::body::{Body, FiledRule, RuleChanges};
use self::folders::BoundFolders;
pub use self::folders::bound_folders;
pub use self::update::{Follower, update};
use crate::content::OnSecret;
use crate::device::{Admission, is_vouched_for};
use crate::id::{Digest, InviteId, KeyId, RuleId};
use crate::json;
use crate::keys::{Keys, PublicKeys, Purpose, Untrusted};
use crate::message::{Binding, Decision, UnfitDecision};
use crate::phone::{Phone, PhoneDecision, PhoneKeys};
use crate::policy::{Invite, Policy, Route, Unattended};
use crate::preflight::Preflight;
use crate::rule::{Effect, Key, PathPattern, Rule, RuleIndex, UnreadRule};
use crate::signed::Signed;
use crate::time::Timestamp;
use crate::turn::Replies;
use crate::verdict::{Case, Rules, Terms};
use crate::version::Version;

const MAGIC: &[u8; 4] = b"CSRS";
/// Format 1 has the same layout. Its readers passed over what they did not know, and so must not read later sets.
const FORMAT: u8 = 2;
const PREAMBLE_BYTES: usize = 9;
const POINTER_BYTES: usize = 40;
/// Where in a rule set its format is. The high bits of that byte hold a [`Caution`].
pub const FORMAT_AT: usize = MAGIC.len();
const MOST_COVERED: usize = 4;
const MOST_REVOKED_INVITES: usize = 16;

/// What a sandbox has noted on its own copy. It only ever refuses more, so it needs no signature.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caution {
    #[default]
    None,
    /// One of the person's devices has changes that this set lacks, so no `allow` in it counts.
    Doubted,
    /// One of those changes is a stop.
    Stopped,
}

impl Caution {
    const BITS: u8 = 0xc0;

    /// The format's byte, with this in place of what was noted before.
    pub fn noted_in(self, byte: u8) -> u8 {
        byte & !Self::BITS | (self as u8) << 6
    }

    fn of(byte: u8) -> Self {
        [Self::None, Self::Doubted, Self::Stopped, Self::Stopped][usize::from(byte >> 6)]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub person: KeyId,
    pub invite: InviteId,
    pub version: Version,
    pub issued: Timestamp,
    /// How far the signer's clock has leapt ahead, or if negative back, too lately to be believed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub leapt_ms: i64,
    /// When the next stricter rule ends. From then on it matters whether a clock is ahead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_end: Option<Timestamp>,
    /// It may take the place of sets of these versions, which the signer had lost and has caught up with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub covers: Vec<Version>,
    /// The latest few, for a device that has been put back from an older copy to learn of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revoked_invites: Vec<InviteId>,
    /// After this, no `allow` in the set is honoured.
    pub expires: Timestamp,
    /// The devices that may answer.
    pub devices: Vec<PublicKeys>,
    /// These may answer too, within a phone's powers. A gate that passes this over only takes fewer answers.
    #[serde(rename = "_phones", default, skip_serializing_if = "Vec::is_empty")]
    pub phones: Vec<PhoneKeys>,
    /// Rules that a phone's answer made and the person has since removed. A gate may still hold that answer.
    #[serde(rename = "_forgotten", default, skip_serializing_if = "Vec::is_empty")]
    pub forgotten: Vec<RuleId>,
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
    bound_folders: BoundFolders,
    pub on_secret: OnSecret,
    /// It only informs, since a gate that does not know it has no prompts to send.
    #[serde(default, rename = "_hides_prompts", skip_serializing_if = "std::ops::Not::not")]
    pub hides_prompts: bool,
    #[serde(default, rename = "_replies", skip_serializing_if = "Replies::is_off")]
    pub replies: Replies,
    pub preflights: BTreeMap<String, Preflight>,
    /// The Responses callers that answer for themselves, each with the digest of its key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub callers: BTreeMap<String, Digest>,
    /// The agents that decide the routine.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub deciding_agents: BTreeSet<String>,
    shelves: Pointer,
    filter: Pointer,
}

fn is_zero(number: &i64) -> bool {
    *number == 0
}

impl Header {
    /// Equal for sets with the same rules.
    pub fn contents(&self) -> Digest {
        self.shelves.digest
    }

    pub fn includes(&self, other: &Version) -> bool {
        self.version.includes(other) || self.covers.iter().any(|covered| covered.includes(other))
    }

    fn terms<'a>(&'a self, is_stale: bool, bound_folders: &'a [PathPattern]) -> Terms<'a> {
        Terms {
            is_stopped: self.is_stopped,
            defaults: self.defaults,
            unattended: self.unattended,
            on_secret: self.on_secret,
            callers: &self.callers,
            deciding_agents: &self.deciding_agents,
            bound_folders,
            is_stale,
            is_incomplete: self.is_incomplete,
        }
    }

    /// The decision in `signed`, if a computer or a phone of the person's made it for exactly that call.
    pub fn decision(
        &self,
        signed: &Signed,
        expected: &Binding,
        now: Timestamp,
    ) -> Result<PhoneDecision, UnfitDecision> {
        if self.devices.iter().any(|device| device.id == signed.claimed_signer()) {
            return Ok(PhoneDecision {
                decision: Decision::check(signed, expected, &self.devices, now)?,
                remembered: None,
            });
        }
        let (_, answer) = PhoneDecision::open(signed, expected.sandbox, &self.phones)?;
        match answer.decision.binding {
            binding if binding.expires <= now => Err(UnfitDecision::Expired),
            binding if binding != *expected => Err(UnfitDecision::Mismatched),
            _ => Ok(answer),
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
    pub caution: Caution,
    signer: KeyId,
    source: S,
    body: u64,
    /// Those that the body lists, once they are wanted.
    folders: OnceLock<Option<Vec<PathPattern>>>,
}

fn damaged() -> Untrusted {
    Untrusted::Malformed("it is cut short or altered".into())
}

impl<S: Source> RuleSet<S> {
    pub fn open(source: S, person: KeyId, invite: InviteId) -> Result<Self, Untrusted> {
        let preamble = source.read(0, PREAMBLE_BYTES).ok_or_else(damaged)?;
        let (caution, length) = match preamble.strip_prefix(MAGIC) {
            Some(&[format, a, b, c, d]) if (1..=FORMAT).contains(&Caution::None.noted_in(format)) => {
                (Caution::of(format), u32::from_be_bytes([a, b, c, d]))
            }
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
        let body = PREAMBLE_BYTES as u64 + u64::from(length);
        Ok(Self { header, is_newer, caution, signer, source, body, folders: OnceLock::new() })
    }

    /// Whether a gate that holds `held` may take this set in its place.
    pub fn supersedes(&self, held: &Header) -> bool {
        let is_later = self.header.version != held.version || self.header.issued > held.issued;
        self.is_signed_for(held) && self.header.includes(&held.version) && is_later
    }

    /// Whether its signer is still one of the person's devices, by what `held` says of them.
    pub fn is_signed_for(&self, held: &Header) -> bool {
        let trusted: Vec<_> = held.devices.iter().map(|device| device.id).collect();
        is_vouched_for(self.signer, &self.header.chain, &trusted, &held.version.revoked_devices)
    }

    pub fn signer(&self) -> KeyId {
        self.signer
    }

    /// Whether it has the rules that its header stands for. A stop does not wait for those.
    pub fn has_its_rules(&self) -> bool {
        self.follow(self.header.shelves).is_ok() && self.bound_folders().is_some()
    }

    /// What holds apart from the rules, with what the sandbox has noted.
    pub fn terms(&self, is_stale: bool) -> Terms<'_> {
        self.terms_with(is_stale, self.bound_folders())
    }

    /// The same for one call. A long list of folders is not read for a call that it cannot bear on.
    pub fn terms_for(&self, case: &Case<'_>, is_stale: bool) -> Terms<'_> {
        self.terms_with(is_stale, if case.may_reach_files() { self.bound_folders() } else { Some(&[]) })
    }

    fn terms_with<'a>(&'a self, is_stale: bool, folders: Option<&'a [PathPattern]>) -> Terms<'a> {
        let terms = self.header.terms(is_stale || self.caution == Caution::Doubted, folders.unwrap_or_default());
        Terms {
            is_stopped: terms.is_stopped || self.caution == Caution::Stopped,
            is_incomplete: terms.is_incomplete || folders.is_none(),
            ..terms
        }
    }

    /// Every rule that this version can read whole.
    pub fn rules(&self) -> Result<Vec<Rule>, Untrusted> {
        let (shelves, mut rules) = (self.follow(self.header.shelves)?, Vec::new());
        let width = shelves.len() / POINTER_BYTES;
        for shelf in 0..width {
            let shelf = self.follow(Pointer::at(&shelves, shelf)?)?;
            for bucket in 0..width {
                let json = self.follow(Pointer::at(&shelf, bucket)?)?;
                let bucket = serde_json::from_slice::<Vec<&RawValue>>(&json).map_err(|_| damaged())?;
                rules.extend(bucket.into_iter().filter_map(|raw| json::exactly::<Rule>(raw.get()).ok()));
            }
        }
        Ok(rules)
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

#[derive(Clone, Copy)]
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

    fn add_to(self, table: &mut Vec<u8>) {
        table.extend(self.offset.to_be_bytes());
        table.extend(self.length.to_be_bytes());
        table.extend(self.digest.0);
    }
}

/// Whether the rule belongs in that invite's set. No clock has a say, so a wrong one leaves nothing out.
pub fn concerns(rule: &Rule, invite: &Invite) -> bool {
    !invite.is_for_joining && rule.scope.invite.is_none_or(|only| only == invite.id)
}

/// Signs the rules that concern `invite`, all at once.
pub fn issue(keys: &Keys, person: KeyId, policy: &Policy, invite: &Invite, now: Timestamp) -> Vec<u8> {
    let body = Body::of(policy.rules().filter(|rule| concerns(rule, invite)).filter_map(FiledRule::of));
    let header = header(keys, person, policy, invite, &body, now);
    whole(&Signed::new(keys, Purpose::RuleSet, &header), &body.to_bytes())
}

pub fn whole(header: &Signed, body: &[u8]) -> Vec<u8> {
    framed(MAGIC, header, body)
}

fn framed(magic: &[u8; 4], header: &Signed, rest: &[u8]) -> Vec<u8> {
    let signed = header.to_bytes();
    [&magic[..], &[FORMAT], &(signed.len() as u32).to_be_bytes(), &signed, rest].concat()
}

/// The header for `body`, which has the rules that concern `invite`.
pub fn header(keys: &Keys, person: KeyId, policy: &Policy, invite: &Invite, body: &Body, now: Timestamp) -> Header {
    let lapses = now + Duration::from_secs(policy.settings.rule_set_seconds);
    let caught_up = policy.caught_up.get(&invite.id).into_iter().flatten().rev().take(MOST_COVERED);
    let mut revoked = Vec::from_iter(policy.revoked_invites.iter().map(|(id, at)| (*at, *id)));
    revoked.sort_unstable();
    let (shelves, filter) = body.pointers();
    let is_reached = |phone: &&Phone| !matches!(&invite.route, Route::Url(url) if *url != phone.relay);
    let adopted = policy.adopted.values().filter(|adopted| adopted.invite == invite.id && now < adopted.until);
    let adopted = adopted.flat_map(|adopted| &adopted.rules);
    Header {
        person,
        invite: invite.id,
        version: policy.version.clone(),
        issued: now,
        leapt_ms: 0,
        revoked_invites: revoked.iter().rev().take(MOST_REVOKED_INVITES).map(|(_, id)| *id).collect(),
        next_end: next_end(policy, now),
        covers: caught_up.filter(|covered| !policy.version.includes(covered)).cloned().collect(),
        expires: invite.expires.map_or(lapses, |expires| expires.min(lapses)),
        devices: policy.live_devices().map(|device| device.keys).collect(),
        phones: policy.live_phones().filter(is_reached).map(Phone::public).collect(),
        forgotten: adopted.filter(|rule| policy.revoked_rules.contains(rule)).copied().collect(),
        carrier: if let Route::Device(device) = invite.route { Some(device) } else { None },
        is_for_joining: invite.is_for_joining,
        chain: policy.chain(keys.id()),
        offline_seconds: policy.settings.offline_seconds,
        defaults: policy.settings.defaults,
        is_stopped: policy.stopped_since().is_some(),
        is_incomplete: policy.is_incomplete(),
        unattended: invite.unattended,
        bound_folders: body.bound_folders.clone(),
        on_secret: policy.settings.on_secret,
        hides_prompts: !policy.settings.prompts,
        replies: policy.settings.replies,
        preflights: policy.settings.preflights.clone(),
        callers: policy.settings.callers.clone(),
        deciding_agents: policy.settings.deciding_agents.clone(),
        shelves,
        filter,
    }
}

/// When the first stricter rule ends that is still in force at `now`.
pub fn next_end(policy: &Policy, now: Timestamp) -> Option<Timestamp> {
    let stricter = policy.rules().filter(|rule| rule.effect != Effect::Allow);
    stricter.filter_map(|rule| rule.scope.expires).filter(|end| now < *end).min()
}
