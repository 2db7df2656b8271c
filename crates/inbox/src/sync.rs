//! What a person's devices send each other: their logs, their history, and the mail of gates that only one can reach.

use std::collections::BTreeMap;
use std::time::Duration;

use countersign_core::change::Change;
use countersign_core::device::is_vouched_for;
use countersign_core::id::KeyId;
use countersign_core::json::Unreadable;
use countersign_core::keys::{PublicKeys, Purpose};
use countersign_core::log::BrokenLog;
use countersign_core::message::{Authority, Decision};
use countersign_core::policy::{Device, Route};
use countersign_core::signed::Signed;
use countersign_core::version::{Trail, Version};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::entry::{EventCounts, StoredEntry};
use crate::{Effect, Inbox, Now, Step, Write};

/// An offer, the answer with what is missing, and the rest. Logs that cannot be merged do not go round for ever.
const LAST_TURN: u8 = 2;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToDevice {
    /// How long the writer's logs are, and the entries that it thinks the reader lacks.
    Logs {
        lengths: BTreeMap<KeyId, u64>,
        #[serde(default)]
        trails: BTreeMap<KeyId, Trail>,
        entries: BTreeMap<KeyId, Vec<Signed>>,
        turn: u8,
        /// The writer cannot read all of them.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_behind: bool,
    },
    History(Vec<StoredEntry>),
    /// Goes ahead of the history that a new device gets.
    Received(EventCounts),
    /// A letter from a gate on the writer's own relay.
    Forwarded {
        sandbox: KeyId,
        letter: Box<RawValue>,
        age_ms: u64,
    },
    /// A sealed decision for a gate on the reader's own relay.
    Carry {
        to: KeyId,
        sealed: Vec<u8>,
    },
}

/// Wraps a device's letter, so that it can never be read as a gate's.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Letter {
    Device(ToDevice),
}

impl Inbox {
    /// Sends every peer the entries beyond `known`. One that needs more says so.
    pub fn share_logs(&self, known: &Version) -> Vec<Effect> {
        self.peers().iter().map(|peer| self.offer_logs(peer.keys, known, 0)).collect()
    }

    pub fn offer_logs(&self, peer: PublicKeys, theirs: &Version, turn: u8) -> Effect {
        let (Version { lengths, trails, .. }, entries) = (self.logs.version(), self.logs.beyond(theirs));
        Effect::ToDevice(
            peer,
            ToDevice::Logs { lengths, trails, entries, turn, is_behind: !self.policy.unread.is_empty() },
        )
    }

    pub(crate) fn read_from_device(
        &mut self,
        step: &mut Step,
        signer: KeyId,
        json: &RawValue,
        age: Duration,
        now: Now,
    ) {
        let peer = self.peers().into_iter().find(|peer| peer.keys.id == signer);
        let letter = match (serde_json::from_str::<ToDevice>(json.get()), &peer) {
            (Ok(letter), _) => letter,
            (Err(why), Some(_)) => return self.cannot_read_device(signer, &Unreadable::from(why), now),
            (Err(_), None) => return,
        };
        let Some(peer) = peer.or_else(|| self.heir(signer, &letter)) else { return };
        self.heard.insert(signer, now.time - age);
        match letter {
            ToDevice::Logs { lengths, trails, entries, turn, is_behind } => {
                self.note_device_behind(signer, is_behind, now);
                let mut version = Version { lengths, trails, ..Version::default() };
                let mut next_turn = (turn < LAST_TURN).then(|| turn + 1);
                for (device, why) in self.merge_logs(step, entries, "another of your devices", now) {
                    match why {
                        // Only the peer can join the two, so it gets all of this branch.
                        BrokenLog::Forked(_) if device == signer => {
                            version.lengths.remove(&device);
                            version.trails.remove(&device);
                            next_turn = Some(LAST_TURN);
                        }
                        // Those before them are missing, and the reply asks for them.
                        BrokenLog::Chain(_) | BrokenLog::Forked(_) => {}
                        BrokenLog::Untrusted(why) => self.cannot_read_device(signer, &why, now),
                    }
                }
                let compare = |turn| Effect::Then(crate::Event::CompareLogs { peer: peer.keys, version, turn });
                step.effects.extend(next_turn.map(compare));
            }
            ToDevice::History(entries) => step.writes.push(Write::Keep { entries, is_confirmed: false }),
            ToDevice::Received(counts) => {
                step.writes.extend(counts.into_iter().map(|(sandbox, events)| Write::Inherit(sandbox, events)));
            }
            ToDevice::Forwarded { sandbox, letter, age_ms } => {
                let age = age + Duration::from_millis(age_ms);
                self.read_from_gate(step, sandbox, &letter, (&Route::Device(signer), age), now);
            }
            ToDevice::Carry { to, sealed } => step.effects.push(Effect::Carry { to, sealed }),
        }
    }

    pub(crate) fn compare_logs(&self, step: &mut Step, peer: PublicKeys, theirs: &Version, turn: u8) {
        if *theirs != self.logs.version() && self.peers().iter().any(|device| device.keys == peer) {
            step.effects.push(self.offer_logs(peer, theirs, turn));
        }
    }

    /// The device that `letter` introduces, if it was restored from the backup of one that is still live.
    fn heir(&self, signer: KeyId, letter: &ToDevice) -> Option<Device> {
        let ToDevice::Logs { entries, .. } = letter else { return None };
        let own_log = self.logs.check(signer, entries.get(&signer)?.clone()).ok()?;
        let Change::PutDevice(device) = own_log.entries.first()?.0.dated().next()?.2 else { return None };
        let live: Vec<_> = self.peers().iter().map(|peer| peer.keys.id).collect();
        let is_heir = is_vouched_for(signer, device.admission.as_slice(), &live, &self.policy.version.revoked_devices);
        (is_heir && device.keys.id == signer).then(|| device.clone())
    }

    /// Takes back the rules that this device's answer made, if the gate used another device's answer instead.
    pub(crate) fn withdrawals(&self, used: &Signed, sandbox: KeyId) -> Vec<Change> {
        let verified = used.verify::<Decision>(Purpose::Letter { to: sandbox });
        let Ok((winner, decision)) = verified.map(|verified| verified.into_parts()) else { return Vec::new() };
        // A peer that only applied the rule which this answer made has not overruled it.
        let is_an_answer = matches!(decision.outcome.authority(), Some(Authority::Person { .. }));
        let is_a_phone = self.policy.live_phones().any(|phone| [phone.keys.id, phone.allows].contains(&winner));
        if !is_an_answer || !(is_a_phone || self.peers().iter().any(|peer| peer.keys.id == winner)) {
            return Vec::new();
        }
        let made: Vec<_> = self.policy.rules().filter(|rule| rule.made_for == Some(decision.binding.request)).collect();
        if made.is_empty() {
            return Vec::new();
        }
        let lost = |(.., change): (_, _, &Change)| match change {
            Change::AddRule(rule) if made.iter().any(|live| live.id == rule.id) => Some(Change::RevokeRule(rule.id)),
            _ => None,
        };
        self.logs.of(self.own_id()).iter().flat_map(|(entry, _)| entry.dated()).filter_map(lost).collect()
    }
}
