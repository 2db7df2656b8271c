//! Keeps the person's phones informed, and takes over their stops.

use std::collections::HashMap;
use std::time::Duration;

use countersign_core::change::Change;
use countersign_core::id::{CallId, Digest, KeyId, RuleId};
use countersign_core::phone::{Briefing, Phone, PhoneStop, Report, ToPhone};
use countersign_core::policy::Route;
use countersign_core::signed::seal_letter;
use countersign_core::time::Timestamp;
use countersign_inbox::Sender;
use countersign_wire::address::origin_of;
use countersign_wire::protocol::ToRelay;

use crate::Error;
use crate::link::Sent;
use crate::state::State;

/// The person counts as being at this computer for so long after they last touched it.
const ACTIVE_FOR: Duration = Duration::from_secs(60);

/// In case the relay has lost a briefing, or dropped it uncollected.
const BRIEF_EVERY: Duration = Duration::from_secs(24 * 3600);

struct Briefed {
    contents: Digest,
    at: Timestamp,
    /// How many entries of other computers it knew of, until more have come. A phone passes over a briefing that lacks
    /// some which it has heard of from those computers themselves.
    of_others: Option<u64>,
}

#[derive(Default)]
pub struct Phones {
    /// What each was last told, since this approver started.
    briefed: HashMap<KeyId, Briefed>,
    /// The relays have been told that the person is here.
    is_active: bool,
    /// The request that stands for each proposal that is on show.
    pub proposals: HashMap<RuleId, CallId>,
}

impl Phones {
    pub fn forget_briefings(&mut self) {
        self.briefed.clear();
    }
}

impl State {
    pub fn route_of(&self, phone: &Phone) -> Route {
        if self.is_own_relay(&phone.relay) { self.own_route() } else { Route::Url(phone.relay.clone()) }
    }

    /// Only the relay that a phone was paired on is known to take these frames.
    pub fn list_phones(&mut self, route: &Route) {
        let policy = self.policy();
        let listed = |phone: &Phone| {
            let revoked = policy.version.revoked_devices.contains(&phone.keys.id);
            (phone.keys.id, origin_of(&phone.app).unwrap_or_default(), revoked)
        };
        let phones = Vec::from_iter(policy.phones.values().filter(|phone| self.route_of(phone) == *route).map(listed));
        let Some(outgoing) = self.outgoing(route) else { return };
        for (phone, origin, revoked) in phones {
            outgoing.send(Sent::Standing, |tag| ToRelay::PutPhone { tag, phone, origin, revoked }, &[]);
        }
    }

    pub fn brief_phones(&mut self) {
        for phone in Vec::from_iter(self.policy().live_phones().cloned()) {
            let briefing = Briefing::new(self.policy(), self.keys.id(), &phone, self.now().earliest());
            let (contents, at) = (briefing.contents(), self.now().time);
            let of_others =
                briefing.version.lengths.iter().filter(|(id, _)| **id != self.keys.id()).map(|(_, n)| n).sum();
            let same = self.phones.briefed.get(&phone.keys.id).filter(|last| last.contents == contents);
            if same.is_some_and(|last| at.since(last.at) < BRIEF_EVERY && last.of_others.is_none_or(|n| n == of_others))
            {
                continue;
            }
            let of_others = same.is_none().then_some(of_others);
            self.phones.briefed.insert(phone.keys.id, Briefed { contents, at, of_others });
            if let Ok(sealed) =
                seal_letter(&self.keys, &phone.keys, &ToPhone::Briefing(Box::new(briefing)), &mut rand::rng())
            {
                self.post(&self.route_of(&phone), phone.keys.id, &sealed, false);
            }
        }
    }

    pub fn report_to_phones(&mut self, sender: &Sender, about: CallId, report: Report) {
        let (rings, letter) =
            (report.rings(), ToPhone::Forwarded { sandbox: sender.sandbox, invite: sender.invite, report });
        for phone in Vec::from_iter(self.policy().live_phones().cloned()) {
            if let Ok(sealed) = seal_letter(&self.keys, &phone.keys, &letter, &mut rand::rng())
                && let Some(link) = self.links.get_mut(&self.route_of(&phone))
            {
                link.post_about(phone.keys.id, Some((about, rings)), &sealed, true);
            }
        }
    }

    pub fn note_activity(&mut self, idle: Duration) {
        let left = ACTIVE_FOR.saturating_sub(idle);
        // Of several computers, one that is idle must not speak for one that is not.
        if !std::mem::replace(&mut self.phones.is_active, !left.is_zero()) && left.is_zero() {
            return;
        }
        for route in Vec::from_iter(self.policy().live_phones().map(|phone| self.route_of(phone))) {
            if let Some(outgoing) = self.outgoing(&route) {
                outgoing.tell(&ToRelay::Active { for_ms: left.as_millis() as u64 });
            }
        }
    }

    /// The signature keeps a relay from stopping the gates that it does not serve. A stop outlives its phone's revocation.
    pub async fn hear_of_stop(&mut self, route: &Route, stop: PhoneStop) -> Result<(), Error> {
        let phone = self.policy().phones.get(&stop.phone).filter(|_| stop.is_genuine());
        let Some(name) = phone.map(|phone| phone.name.clone()) else { return Ok(()) };
        if !self.policy().stops_ever.contains_key(&stop.stop)
            && let Err(error) = self.stop(vec![Change::Stop(stop.stop)], &format!("the phone “{name}”")).await
        {
            // That fits on a full disk, and is signed once there is room.
            self.home.stop_here(stop.stop)?;
            return Err(error);
        }
        if let Some(link) = self.links.get_mut(route) {
            link.phone_stops.push(stop);
        }
        Ok(())
    }

    /// Only once the relay has rule sets that know of a stop may it cease to hold that itself.
    pub fn take_over_stops(&mut self, route: &Route) {
        let Some(link) = self.links.get_mut(route).filter(|link| !link.phone_stops.is_empty() && link.is_published())
        else {
            return;
        };
        let Some(outgoing) = &mut link.outgoing else { return };
        for PhoneStop { phone, stop, .. } in link.phone_stops.drain(..) {
            outgoing.send(Sent::Standing, |tag| ToRelay::TakeOverStop { tag, phone, stop }, &[]);
        }
    }
}
