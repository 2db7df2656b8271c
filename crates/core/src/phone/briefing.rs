//! What a phone is told of the person's invites and computers, in place of the logs.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::Phone;
use crate::device::{Admission, is_vouched_for};
use crate::id::{Digest, InviteId, KeyId, Nonce};
use crate::keys::PublicKeys;
use crate::policy::{Policy, Route};
use crate::time::Timestamp;
use crate::version::Version;

const MOST_STOPS: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Briefing {
    pub version: Version,
    /// How its signer chains to the person.
    pub chain: Vec<Admission>,
    /// The phone's own.
    pub name: String,
    pub computers: Vec<Computer>,
    /// The live ones whose requests reach the phone.
    pub invites: Vec<KnownInvite>,
    /// The names of those on other relays. A stop reaches them only through a computer.
    pub unreached: Vec<String>,
    pub is_stopped: bool,
    /// The latest, lifted or not, so that a phone can tell that its own has been seen.
    pub stops: Vec<Nonce>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Computer {
    pub keys: PublicKeys,
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownInvite {
    pub id: InviteId,
    pub name: String,
    pub key: KeyId,
    pub expires: Option<Timestamp>,
    /// The computer on whose own relay its sandboxes are.
    pub carrier: Option<KeyId>,
}

impl Briefing {
    pub fn new(policy: &Policy, signer: KeyId, phone: &Phone, now: Timestamp) -> Self {
        let (mut invites, mut unreached) = (Vec::new(), Vec::new());
        for invite in policy.invites.values().filter(|invite| policy.is_live(invite, now) && !invite.is_for_joining) {
            let carrier = match &invite.route {
                Route::Device(device) => Some(*device),
                Route::Url(url) if *url == phone.relay => None,
                Route::Url(_) => {
                    unreached.push(invite.name.clone());
                    continue;
                }
            };
            let (id, name, key, expires) = (invite.id, invite.name.clone(), invite.keys.id, invite.expires);
            invites.push(KnownInvite { id, name, key, expires, carrier });
        }
        let mut stops = Vec::from_iter(&policy.stops_ever);
        stops.sort_by_key(|(_, at)| Reverse(**at));
        Self {
            version: policy.version.clone(),
            chain: policy.chain(signer),
            name: phone.name.clone(),
            computers: policy.live_devices().map(|one| Computer { keys: one.keys, name: one.name.clone() }).collect(),
            invites,
            unreached,
            is_stopped: policy.stopped_since().is_some(),
            stops: stops.into_iter().take(MOST_STOPS).map(|(stop, _)| *stop).collect(),
        }
    }

    /// Equal for two that tell a phone the same.
    pub fn contents(&self) -> Digest {
        let Self { version, chain: _, name, computers, invites, unreached, is_stopped, stops } = self;
        Digest::of_json(&(&version.revoked_devices, name, computers, invites, unreached, is_stopped, stops))
    }

    /// Whether `signer` is one of the person's computers, by what `held` says of them.
    pub fn is_signed_for(&self, signer: KeyId, held: &Briefing) -> bool {
        let trusted = Vec::from_iter(held.computers.iter().map(|computer| computer.keys.id));
        is_vouched_for(signer, &self.chain, &trusted, &held.version.revoked_devices)
    }
}
