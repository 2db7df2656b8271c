//! The way to each of the person's other devices, and to a gate that only one of them can reach.

use std::collections::BTreeSet;

use countersign_core::id::KeyId;
use countersign_core::keys::PublicKeys;
use countersign_core::message::Decision;
use countersign_core::policy::Route;
use countersign_core::signed::seal_letter;
use countersign_inbox::Sender;
use countersign_inbox::sync::{Letter, ToDevice};
use serde::Serialize;

use crate::state::State;

impl State {
    /// The relay that a device joined through, as this device reaches it.
    pub fn meeting_route(&self, device: KeyId) -> Option<Route> {
        let url = self.policy().devices.get(&device)?.joined_through.clone()?;
        Some(if self.is_own_relay(&url) { self.own_route() } else { Route::Url(url) })
    }

    pub fn routes_to(&self, peer: KeyId) -> BTreeSet<Route> {
        match &self.policy().settings.relay {
            Some(url) => [Route::Url(url.clone())].into(),
            None => [peer, self.keys.id()].into_iter().filter_map(|device| self.meeting_route(device)).collect(),
        }
    }

    pub fn seal_for(&self, peer: PublicKeys, letter: ToDevice) -> Option<Vec<u8>> {
        seal_letter(&self.keys, &peer, &Letter::Device(letter), &mut rand::rng()).ok()
    }

    /// The ways to sandboxes that this device cannot take just now.
    pub fn routes_cut_off(&self) -> Vec<Route> {
        let is_down = |route: &Route| !self.links.get(route).is_some_and(|link| link.is_caught_up);
        let peers = self.inbox.peers().into_iter().map(|peer| peer.keys.id);
        let carriers = peers.filter(|peer| self.routes_to(*peer).iter().all(is_down)).map(Route::Device);
        self.links.keys().filter(|route| is_down(route)).cloned().chain(carriers).collect()
    }

    pub fn send_to_device(&mut self, peer: PublicKeys, letter: ToDevice) {
        let can_wait = matches!(letter, ToDevice::Logs { .. });
        if let Some(sealed) = self.seal_for(peer, letter) {
            self.routes_to(peer.id).iter().for_each(|route| self.post(route, peer.id, &sealed, can_wait));
        }
    }

    pub fn send_decision(&mut self, decision: &Decision, to: &Sender) {
        self.publish_for(to.invite);
        self.send_to_sandbox(decision, to);
    }

    pub fn send_to_sandbox(&mut self, letter: &impl Serialize, to: &Sender) {
        let Ok(sealed) = seal_letter(&self.keys, &to.sandbox, letter, &mut rand::rng()) else { return };
        match self.inbox.peers().iter().find(|peer| Route::Device(peer.keys.id) == to.route) {
            Some(carrier) => self.send_to_device(carrier.keys, ToDevice::Carry { to: to.sandbox.id, sealed }),
            None => self.post(&to.route, to.sandbox.id, &sealed, false),
        }
    }
}
