//! What a person's devices send each other: their logs, their history, and the mail of gates that only one can reach.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use countersign_core::device::is_vouched_for;
use countersign_core::id::KeyId;
use countersign_core::keys::{PublicKeys, Purpose};
use countersign_core::message::{Authority, Decision, ToApprover};
use countersign_core::policy::{Change, Device, Route};
use countersign_core::signed::{Signed, seal_letter};
use countersign_home::now;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::history::kept::{Kept, Received};
use crate::state::State;
use crate::waiting::Sender;

/// An offer, the answer with what is missing, and the rest. Logs that cannot be merged do not go round for ever.
const LAST_TURN: u8 = 2;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToDevice {
    /// How long the writer's logs are, and the entries that it thinks the reader lacks.
    Logs {
        lengths: BTreeMap<KeyId, u64>,
        entries: BTreeMap<KeyId, Vec<Signed>>,
        turn: u8,
    },
    History(Vec<Kept>),
    /// Goes ahead of the history that a new device gets.
    Received(Received),
    /// A letter from a gate on the writer's own relay.
    Forwarded {
        sandbox: KeyId,
        letter: ToApprover,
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

impl State {
    pub fn peers(&self) -> Vec<Device> {
        self.policy.live_devices().filter(|device| device.keys.id != self.keys.id()).cloned().collect()
    }

    /// The relay that a device joined through, as this device reaches it.
    pub fn meeting_route(&self, device: KeyId) -> Option<Route> {
        let url = self.policy.devices.get(&device)?.joined_through.clone()?;
        Some(if self.is_own_relay(&url) { self.own_route() } else { Route::Url(url) })
    }

    pub fn routes_to(&self, peer: KeyId) -> BTreeSet<Route> {
        match &self.policy.settings.relay {
            Some(url) => [Route::Url(url.clone())].into(),
            None => [peer, self.keys.id()].into_iter().filter_map(|device| self.meeting_route(device)).collect(),
        }
    }

    pub fn seal_for(&self, peer: PublicKeys, letter: ToDevice) -> Option<Vec<u8>> {
        seal_letter(&self.keys, &peer, &Letter::Device(letter), &mut rand::rng()).ok()
    }

    pub fn send_to_device(&mut self, peer: PublicKeys, letter: ToDevice) {
        if let Some(sealed) = self.seal_for(peer, letter) {
            self.routes_to(peer.id).iter().for_each(|route| self.post(route, peer.id, &sealed));
        }
    }

    /// Sends every peer the entries beyond `lengths`. One that needs more says so.
    pub fn share_logs(&mut self, lengths: &BTreeMap<KeyId, u64>) {
        self.peers().iter().for_each(|peer| self.send_logs(peer.keys, lengths, 0));
    }

    pub fn send_logs(&mut self, peer: PublicKeys, theirs: &BTreeMap<KeyId, u64>, turn: u8) {
        self.send_to_device(
            peer,
            ToDevice::Logs { lengths: self.logs.lengths(), entries: self.logs.beyond(theirs), turn },
        );
    }

    pub fn send_decision(&mut self, decision: &Decision, to: &Sender) {
        let Ok(sealed) = seal_letter(&self.keys, &to.sandbox, decision, &mut rand::rng()) else { return };
        match self.peers().iter().find(|peer| Route::Device(peer.keys.id) == to.route) {
            Some(carrier) => self.send_to_device(carrier.keys, ToDevice::Carry { to: to.sandbox.id, sealed }),
            None => self.post(&to.route, to.sandbox.id, &sealed),
        }
    }

    pub async fn read_from_device(&mut self, signer: KeyId, letter: ToDevice, age: Duration) -> Result<(), Error> {
        let Some(peer) =
            self.peers().into_iter().find(|peer| peer.keys.id == signer).or_else(|| self.heir(signer, &letter))
        else {
            return Ok(());
        };
        self.heard.insert(signer, now() - age);
        match letter {
            ToDevice::Logs { lengths, entries, turn } => {
                let checked = entries.into_iter().filter_map(|(device, entries)| self.logs.check(device, entries).ok());
                let new: Vec<_> = checked.filter(|continuation| !continuation.entries.is_empty()).collect();
                if !new.is_empty() {
                    let transaction = self.store.begin().await?;
                    self.commit(transaction, new).await?;
                    self.settle_covered().await;
                }
                if lengths != self.logs.lengths() && turn < LAST_TURN && self.peers().contains(&peer) {
                    self.send_logs(peer.keys, &lengths, turn + 1);
                }
            }
            ToDevice::History(entries) => {
                let mut transaction = self.store.begin().await?;
                transaction.keep(&self.keys, entries, false).await?;
                transaction.commit().await?;
                self.history_revision += 1;
            }
            ToDevice::Received(received) => {
                let mut transaction = self.store.begin().await?;
                for (sandbox, events) in received {
                    transaction.receive(&self.keys, sandbox, &(0..events)).await?;
                }
                transaction.commit().await?;
                self.history_revision += 1;
            }
            ToDevice::Forwarded { sandbox, letter, age_ms } => {
                self.read_from_gate(sandbox, letter, &Route::Device(signer), age + Duration::from_millis(age_ms))
                    .await?;
            }
            ToDevice::Carry { to, sealed } => self.post(&self.own_route(), to, &sealed),
        }
        Ok(())
    }

    /// The device that `letter` introduces, if it was restored from the backup of one that is still live.
    fn heir(&self, signer: KeyId, letter: &ToDevice) -> Option<Device> {
        let ToDevice::Logs { entries, .. } = letter else { return None };
        let own_log = self.logs.check(signer, entries.get(&signer)?.clone()).ok()?;
        let Change::PutDevice(device) = own_log.entries.first()?.0.changes.first()? else { return None };
        let live: Vec<_> = self.peers().iter().map(|peer| peer.keys.id).collect();
        let is_heir = is_vouched_for(signer, device.admission.as_slice(), &live, &self.policy.version.revoked_devices);
        (is_heir && device.keys.id == signer).then(|| device.clone())
    }

    /// Takes back the rules that this device's answer made, if the gate used another device's answer instead.
    pub fn withdrawals(&self, used: &Signed, sandbox: KeyId) -> Vec<Change> {
        let verified = used.verify::<Decision>(Purpose::Letter { to: sandbox });
        let Ok((winner, decision)) = verified.map(|verified| verified.into_parts()) else { return Vec::new() };
        // A peer that only applied the rule which this answer made has not overruled it.
        let is_an_answer = matches!(decision.outcome.authority(), Some(Authority::Person { .. }));
        if !is_an_answer || !self.peers().iter().any(|peer| peer.keys.id == winner) {
            return Vec::new();
        }
        let lost = |change: &Change| match change {
            Change::AddRule(rule) if rule.made_for == Some(decision.binding.request) => {
                self.policy.rules().any(|live| live.id == rule.id).then_some(Change::RevokeRule(rule.id))
            }
            _ => None,
        };
        self.logs.of(self.keys.id()).iter().flat_map(|(entry, _)| &entry.changes).filter_map(lost).collect()
    }
}
