//! Signs each invite's rules, and keeps this home's gates and every relay up with them.
//!
//! A change goes only to the invites that it concerns, as a new header and the rules that differ. What tightens goes at
//! once. What only allows more goes first to the invite that waits for it, and to the others as the connection has room.
//! Saving a copy takes longer the more rules there are, so a large one is not waited for.

use countersign_core::id::InviteId;
use countersign_core::keys::Purpose;
use countersign_core::policy::{Invite, Route};
use countersign_core::rule::Effect;
use countersign_core::rule_set::{self, Header};
use countersign_core::signed::Signed;
use countersign_core::version::Version;
use countersign_home::RuleCopy;
use countersign_inbox::RuleNews;
use countersign_wire::address::origin_of;
use countersign_wire::protocol::{InviteListing, ToRelay};

use crate::bodies::changes_in;
use crate::link::{Link, Sent};
use crate::listing::Due;
use crate::state::State;

/// A set this small costs little more than its header, so it goes whole whenever an update might not fit.
const SMALL_BODY_BYTES: usize = 8 << 10;
/// A copy with no more rules than this is saved about as fast as an empty one.
const FEW_RULES: usize = 500;

fn only_allows(news: &RuleNews) -> bool {
    news.removed.is_empty() && news.added.iter().all(|rule| rule.effect == Effect::Allow)
}

impl State {
    /// Whether an answer's decision may overtake its rules. A call that comes in between is allowed by the approver.
    pub fn may_follow_decision(&self, news: &RuleNews, invite: InviteId) -> bool {
        let mut listings = self.links.values().filter_map(|link| link.listings.get(&invite));
        only_allows(news)
            && !news.has_more
            && self.bodies.rules_for(invite) > FEW_RULES
            && listings.all(|listing| listing.due == Due::No)
            && (!self.is_local(invite) || self.local_header.is_some())
    }

    /// Notes which invites are to be sent new rules.
    pub fn take_news(&mut self, news: &RuleNews) {
        let changes = changes_in(news);
        self.bodies.change(&changes);
        let due = if only_allows(news) { Due::Soon } else { Due::Now };
        for (scope, changes) in &changes {
            let concerns = |invite: InviteId| scope.is_none_or(|only| only == invite);
            let listings = self.links.values_mut().flat_map(|link| &mut link.listings);
            for (_, listing) in listings.filter(|(invite, _)| concerns(**invite)) {
                listing.change(changes);
                listing.make_due(due);
            }
            if concerns(self.local.invite) {
                self.local_header = None;
            }
        }
        for listing in self.links.values_mut().flat_map(|link| link.listings.values_mut()) {
            listing.note_news();
        }
        if news.has_more || changes.is_empty() {
            // How long history is kept may have changed.
            self.wake_timer.notify_one();
            self.update_links();
            self.renew(Due::Now);
        }
    }

    /// Has every rule set signed anew, and the relays told of the invites and devices that have come or gone.
    pub fn renew(&mut self, due: Due) {
        let (now, policy) = (self.now(), self.inbox.policy());
        (self.issued, self.local_header) = (self.issued.max(now.time), None);
        self.renewed = now;
        for (route, link) in &mut self.links {
            for invite in policy.invites.values().filter(|invite| invite.route == *route) {
                if policy.is_live(invite, now.earliest()) {
                    link.listings.entry(invite.id).or_default().make_due(due);
                } else if link.listings.remove(&invite.id).is_some() {
                    link.ended.push(invite.id);
                    link.has_new_ending = true;
                }
            }
            link.has_new_devices |= due == Due::Now;
        }
    }

    /// Marks all that a relay should hold, since it may have missed or lost any of it.
    pub fn list_all_again(&mut self, route: &Route) {
        let (now, policy) = (self.now().earliest(), self.inbox.policy());
        let Some(link) = self.links.get_mut(route) else { return };
        let (live, mut ended): (Vec<_>, Vec<_>) =
            policy.invites.values().filter(|invite| invite.route == *route).partition(|one| policy.is_live(one, now));
        link.listings.retain(|id, _| live.iter().any(|invite| invite.id == *id));
        for invite in live {
            let listing = link.listings.entry(invite.id).or_default();
            listing.reconnected();
            if policy.stopped_since().is_some() {
                listing.make_due(Due::Now);
            }
        }
        // They go out from the back, and the latest revocation is the likeliest to be news.
        ended.sort_by_key(|invite| policy.revoked_invites.get(&invite.id));
        (link.ended, link.has_new_devices) = (ended.iter().map(|invite| invite.id).collect(), true);
    }

    /// Sends one invite's rules now, if they are due, so that its decision does not overtake them.
    pub fn publish_for(&mut self, invite: InviteId) {
        if self.rules_held_back == Some(invite) {
            return;
        }
        let Some(route) = self.policy().invites.get(&invite).map(|invite| invite.route.clone()) else { return };
        if self.is_local(invite) {
            self.sign_local_rules();
        }
        let is_due =
            |link: &Link| link.is_caught_up && link.listings.get(&invite).is_some_and(|one| one.due != Due::No);
        if self.links.get(&route).is_some_and(is_due) {
            self.list(&route, invite);
        }
    }

    pub fn publish(&mut self) {
        self.rules_held_back = None;
        self.sign_local_rules();
        for route in Vec::from_iter(self.links.keys().cloned()) {
            self.send_what_is_due(&route);
        }
        self.brief_phones();
    }

    /// In order of urgency, and what can wait only as far as the connection has room.
    pub fn send_what_is_due(&mut self, route: &Route) {
        let is_stopped = self.policy().stopped_since().is_some();
        let Some(link) = self.links.get_mut(route).filter(|link| link.is_up()) else { return };
        // Until the relay has said what it knows, these rules may lack a revocation. A stop is right whatever it says.
        let (is_caught_up, has_new_ending) = (link.is_caught_up, std::mem::take(&mut link.has_new_ending));
        let due = |link: &Link, due| {
            Vec::from_iter(link.listings.iter().filter(|(_, listing)| listing.due == due).map(|(invite, _)| *invite))
        };
        let urgent = if is_caught_up || is_stopped { due(link, Due::Now) } else { Vec::new() };
        let unhurried = if is_caught_up { due(link, Due::Soon) } else { Vec::new() };
        // A joining device takes the end of its code for the answer, and a relay that does not know it yet for a no.
        if is_caught_up {
            self.list_devices(route);
        }
        if has_new_ending {
            self.list_an_ended_invite(route);
        }
        for invite in urgent {
            self.list(route, invite);
        }
        // The latest ending comes first, but hundreds of old ones hold up no live invite.
        let has_room = |state: &Self| state.links.get(route).is_some_and(Link::has_room);
        if has_room(self) {
            self.list_an_ended_invite(route);
        }
        for invite in unhurried {
            if has_room(self) {
                self.list(route, invite);
            }
        }
        while has_room(self) && self.list_an_ended_invite(route).is_some() {}
        self.take_over_stops(route);
        self.send_log_copy(route);
        self.queue_a_whole_set(route);
        if let Some(outgoing) = self.outgoing(route) {
            outgoing.send_queued();
        }
    }

    fn list_devices(&mut self, route: &Route) {
        let policy = self.inbox.policy();
        let Some(link) = self.links.get_mut(route) else { return };
        let Some(outgoing) = link.outgoing.as_mut().filter(|_| std::mem::take(&mut link.has_new_devices)) else {
            return;
        };
        for &device in policy.devices.keys().filter(|device| **device != self.keys.id()) {
            let revoked = policy.version.revoked_devices.contains(&device);
            outgoing.send(Sent::Standing, |tag| ToRelay::PutDevice { tag, device, revoked }, &[]);
        }
        self.list_phones(route);
    }

    /// A relay serves nobody on an invite that has ended, so that one needs no rules.
    fn list_an_ended_invite(&mut self, route: &Route) -> Option<()> {
        let id = self.links.get_mut(route)?.ended.pop()?;
        let (invite, revoked) = (self.policy().invites.get(&id)?, self.policy().revoked_invites.contains_key(&id));
        let version = if revoked { Version::default() } else { self.policy().version.clone() };
        let invite = InviteListing { revoked, ..self.listing_of(invite, version) };
        self.outgoing(route)?.send(Sent::Standing, |tag| ToRelay::PutInvite { tag, invite }, &[]);
        Some(())
    }

    fn listing_of(&self, invite: &Invite, version: Version) -> InviteListing {
        let now = self.now();
        InviteListing {
            expires_in_ms: invite.expires.map(|expires| expires.since(now.earliest()).as_millis() as u64),
            keeps_expiry: now.steady != now.time,
            origin: invite.phone_app.as_deref().and_then(origin_of),
            ..InviteListing::new(invite.id, invite.keys.id, version)
        }
    }

    fn sign(&mut self, invite: &Invite) -> (Header, Signed) {
        let (now, policy) = (self.now(), self.inbox.policy());
        let mut header =
            rule_set::header(&self.keys, self.local.person, policy, invite, self.bodies.body_of(invite), now.time);
        (header.leapt_ms, header.next_end) = (now.time.0 - now.steady.0, rule_set::next_end(policy, now.earliest()));
        self.issued = self.issued.max(now.time);
        let signed = Signed::new(&self.keys, Purpose::RuleSet, &header);
        (header, signed)
    }

    /// Writes the copy of this home's gates, if it is out of date. Their relay gets no header that the copy lacks.
    fn sign_local_rules(&mut self) -> Option<&(Header, Signed)> {
        if self.local_header.is_none() {
            let invite = self.policy().invites.get(&self.local.invite)?.clone();
            let (header, signed) = self.sign(&invite);
            let rules = rule_set::whole(&signed, &self.bodies.body_of(&invite).to_bytes());
            // A home that has been deleted is not to be made again in part.
            match self.check_home().and_then(|()| Ok(RuleCopy::new(&self.home, &self.local).write(&rules)?)) {
                Ok(kept) => self.is_local_copy_ahead = kept.is_ahead,
                Err(error) => self.fault = Some(error.to_string()),
            }
            self.local_header = Some((header, signed));
        }
        self.local_header.as_ref()
    }

    fn list(&mut self, route: &Route, id: InviteId) -> Option<()> {
        let invite = self.policy().invites.get(&id)?.clone();
        let (header, signed) = if self.is_local(id) { self.sign_local_rules()?.clone() } else { self.sign(&invite) };
        let (contents, covers, is_stopped) = (header.contents(), header.covers, header.is_stopped);
        let listed =
            InviteListing { contents: Some(contents), covers, is_stopped, ..self.listing_of(&invite, header.version) };

        let (link, body) = (self.links.get_mut(route)?, self.bodies.body_of(&invite));
        let (listing, outgoing) = (link.listings.get_mut(&id)?, link.outgoing.as_mut()?);
        let is_first = link.listed.insert(id);
        let goes_whole = body.bytes() <= SMALL_BODY_BYTES && (is_first || !listing.is_tracked());
        let (changes, follows) = listing.send(signed.clone(), contents);
        let rules =
            if goes_whole { rule_set::whole(&signed, &body.to_bytes()) } else { rule_set::update(&signed, &changes) };
        let head = |tag| match goes_whole {
            true => ToRelay::PutInvite { tag, invite: listed },
            false => ToRelay::UpdateInvite { tag, invite: listed, follows },
        };
        outgoing.send(Sent::Listing(id, listing.number), head, &invite.keys.seal.seal(&rules, &mut rand::rng()).ok()?);
        Some(())
    }

    /// One at a time, so that only one is in memory, and each is as recent as it can be.
    fn queue_a_whole_set(&mut self, route: &Route) -> Option<()> {
        let link = self.links.get_mut(route)?;
        let outgoing = link.outgoing.as_mut().filter(|all| !all.awaited().any(|sent| matches!(sent, Sent::Whole)))?;
        let (&id, listing) = link.listings.iter_mut().find(|(_, listing)| listing.wants_whole())?;
        let (invite, (revision, header)) = (self.inbox.policy().invites.get(&id)?, listing.take_wanted()?);
        let rules = rule_set::whole(&header, &self.bodies.body_of(invite).to_bytes());
        let sealed = invite.keys.seal.seal(&rules, &mut rand::rng()).ok()?;
        outgoing.queue(Sent::Whole, |tag| ToRelay::PutRules { tag, invite: id, revision }, sealed);
        Some(())
    }

    pub fn is_local(&self, invite: InviteId) -> bool {
        invite == self.local.invite
    }
}
