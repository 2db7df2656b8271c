//! The approver's connections: its own relay, the current one, and any other that an invite still needs.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Weak;
use std::time::{Duration, Instant};

use countersign_core::id::{InviteId, KeyId};
use countersign_core::policy::{Invite, Route};
use countersign_core::rule_set;
use countersign_core::signed::unseal_letter;
use countersign_core::text::one_line;
use countersign_home::{RuleCopy, now};
use countersign_inbox::StoredAnswer;
use countersign_wire::client::{ClientIdentity, Connection, Event, Outbox};
use countersign_wire::protocol::{FromRelay, InviteListing, Role, ToRelay};
use tokio::sync::{Mutex, watch};

use crate::Error;
use crate::forwarding::Forwarding;
use crate::state::State;

const INTRODUCTION_ENTRIES: u64 = 64;
const FIRST_RETRY: Duration = Duration::from_secs(2);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);
/// How many letters are kept in case the relay turns them down, and how large each may be.
const LETTERS_KEPT: usize = 128;
const LONGEST_KEPT_BYTES: usize = 256 << 10;

/// Keeps a connection to a relay up until the result is dropped, and tells the inlet what happens on it.
pub type Dial = Box<dyn Fn(ClientIdentity, Inlet) -> Box<dyn Send + Sync> + Send + Sync>;

/// Where one connection's events enter the approver.
pub struct Inlet {
    state: Weak<Mutex<State>>,
    route: Route,
    serial: u64,
}

impl Inlet {
    pub async fn take(&self, event: Event) {
        if let Some(state) = self.state.upgrade() {
            state.lock().await.handle(&self.route, self.serial, event).await;
        }
    }
}

pub fn dial(caller: ClientIdentity, inlet: Inlet) -> Box<dyn Send + Sync> {
    let (connection, mut events) = Connection::open(move || caller.clone());
    tokio::spawn(async move {
        while let Some(event) = events.recv().await {
            inlet.take(event).await;
        }
    });
    Box::new(connection)
}

pub struct Link {
    _connection: Box<dyn Send + Sync>,
    /// Tells this link's events from those of one that it replaced.
    serial: u64,
    outbox: Option<Outbox>,
    last_tag: u64,
    /// The last tag that the relay has stored, with all before it.
    stored: watch::Sender<u64>,
    /// The latest letters that the relay has yet to confirm, each with its tag and its reader.
    unconfirmed: VecDeque<(u64, KeyId, Vec<u8>)>,
    pub forwarding: Forwarding,
    /// When to connect anew, which brings again whatever has gone unstored, in either direction.
    reopen_at: Option<Instant>,
    /// It doubles for as long as the relay turns something down on each connection.
    retry_after: Duration,
    /// An acknowledgement covers all earlier mail, so none may follow a letter that was not stored.
    has_unstored_mail: bool,
    pub trouble: Option<String>,
}

impl Link {
    pub fn is_up(&self) -> bool {
        self.outbox.is_some()
    }

    /// Returns the frame's tag, unless the connection is down.
    pub fn send(&mut self, head: impl FnOnce(u64) -> ToRelay, body: &[u8]) -> Option<u64> {
        let outbox = self.outbox.as_ref()?;
        self.last_tag += 1;
        outbox.send(&head(self.last_tag), body);
        Some(self.last_tag)
    }

    fn reopen_within(&mut self, wait: Duration) {
        self.reopen_at = self.reopen_at.into_iter().chain([Instant::now() + wait]).min();
    }

    fn confirm(&mut self, tag: u64) {
        self.unconfirmed.retain(|(sent, ..)| *sent != tag);
        if self.reopen_at.is_none() {
            self.stored.send_replace(tag);
            if tag == self.last_tag {
                self.retry_after = FIRST_RETRY;
            }
        }
    }

    fn post(&mut self, to: KeyId, sealed: &[u8]) {
        self.send(|tag| ToRelay::Send { tag, to }, sealed);
        if sealed.len() <= LONGEST_KEPT_BYTES {
            self.unconfirmed.drain(..self.unconfirmed.len().saturating_sub(LETTERS_KEPT - 1));
            self.unconfirmed.push_back((self.last_tag, to, sealed.to_vec()));
        }
    }

    /// Resolves once the relay has stored everything sent so far, or to `false` if the connection is down or ends first.
    pub fn flushed(&self) -> impl Future<Output = bool> + use<> {
        let (mut stored, tag, is_up) = (self.stored.subscribe(), self.last_tag, self.is_up());
        async move { is_up && stored.wait_for(|stored| *stored >= tag).await.is_ok() }
    }
}

impl State {
    pub fn address(&self, route: &Route) -> Option<String> {
        match route {
            Route::Url(url) => Some(url.clone()),
            Route::Device(device) => (*device == self.keys.id()).then(|| self.local.relay.clone()),
        }
    }

    pub fn caller(&self, address: String, secret: Option<String>) -> ClientIdentity {
        let secret = secret.or_else(|| self.relay_secrets.get(&address).cloned());
        let role = Role::Device { chain: self.policy().chain(self.keys.id()), secret };
        ClientIdentity { address, person: self.local.person, keys: self.keys.clone(), role }
    }

    pub fn update_links(&mut self) {
        // A relay that has missed a revocation serves the invite's last rule set until that lapses.
        let rule_sets_last = Duration::from_secs(self.policy().settings.rule_set_seconds);
        let is_needed = |invite: &&Invite| match self.policy().revoked_invites.get(&invite.id) {
            Some(revoked) => now().since(*revoked) < rule_sets_last && !invite.is_for_joining,
            None => self.policy().is_live(invite, now()),
        };
        let needed = self.policy().invites.values().filter(is_needed);
        let mut routes: BTreeSet<_> = needed.map(|invite| invite.route.clone()).collect();
        routes.insert(self.current_route());
        routes.extend(self.meeting_route(self.keys.id()));
        // A link that is no longer needed stays until the next start: it still has revocations to deliver.
        routes.retain(|route| !self.links.contains_key(route));
        routes.into_iter().for_each(|route| self.open_link(route));
    }

    pub fn next_reopening(&self) -> Option<Duration> {
        self.links.values().filter_map(|link| Some(link.reopen_at?.saturating_duration_since(Instant::now()))).min()
    }

    pub fn reopen_failed_links(&mut self) {
        let is_due = |link: &Link| link.reopen_at.is_some_and(|at| at <= Instant::now());
        let due: Vec<_> = self.links.iter().filter(|(_, link)| is_due(link)).map(|(route, _)| route.clone()).collect();
        due.into_iter().for_each(|route| self.open_link(route));
    }

    pub fn open_link(&mut self, route: Route) {
        let Some(address) = self.address(&route) else { return };
        let serial = rand::random();
        let inlet = Inlet { state: self.this.clone(), route: route.clone(), serial };
        let connection = (self.dial)(self.caller(address, None), inlet);
        let (stored, trouble) = (watch::Sender::new(0), Some("still connecting to the relay".to_owned()));
        let earlier = self.links.remove(&route).map(|earlier| (earlier.unconfirmed, earlier.retry_after * 2));
        let (unconfirmed, retry_after) = earlier.unwrap_or((VecDeque::new(), FIRST_RETRY));
        let link = Link {
            _connection: connection,
            serial,
            outbox: None,
            last_tag: 0,
            stored,
            unconfirmed,
            forwarding: Forwarding::default(),
            reopen_at: None,
            retry_after: retry_after.min(SLOWEST_RETRY),
            has_unstored_mail: false,
            trouble,
        };
        self.links.insert(route, link);
    }

    async fn handle(&mut self, route: &Route, serial: u64, event: Event) {
        let Some(link) = self.links.get_mut(route).filter(|link| link.serial == serial) else { return };
        match event {
            Event::Up(outbox) => {
                tracing::info!(?route, "connected");
                (link.outbox, link.trouble, link.forwarding) = (Some(outbox), None, Forwarding::default());
                (link.reopen_at, link.has_unstored_mail) = (None, false);
                let caught_up = self.catch_up(route).await;
                self.note(caught_up);
            }
            // A new sender tells those who wait for the relay that what they sent may be lost.
            Event::Down(trouble) => {
                if link.trouble != Some(trouble.to_string()) {
                    tracing::warn!(?route, "not connected: {}", trouble.for_log());
                }
                (link.outbox, link.trouble, link.stored) = (None, Some(trouble.to_string()), watch::Sender::new(0));
            }
            Event::Frame(FromRelay::Stored { tag }, _) => {
                link.confirm(tag);
                return self.hear_of_forwarded(route, tag, true).await;
            }
            Event::Frame(FromRelay::Rejected { tag, why }, _) => {
                tracing::warn!(?route, "the relay turned something down");
                link.trouble = Some(one_line(&why, 200));
                link.reopen_within(link.retry_after);
                self.hear_of_forwarded(route, tag, false).await;
            }
            Event::Frame(FromRelay::Mail { seq, age_ms }, sealed) => {
                let stored = match unseal_letter(&self.keys, &sealed) {
                    Ok(signed) => {
                        let (route, age) = (route.clone(), Duration::from_millis(age_ms));
                        self.run(countersign_inbox::Event::Letter { signed, route, age }).await
                    }
                    Err(why) => {
                        tracing::warn!("a letter is dropped: {}", why.for_log());
                        Ok(())
                    }
                };
                let stored = self.note(stored).is_some();
                let Some(link) = self.links.get_mut(route) else { return };
                link.has_unstored_mail |= !stored;
                match &link.outbox {
                    Some(outbox) if !link.has_unstored_mail => outbox.send(&ToRelay::Ack { seq }, &[]),
                    _ => link.reopen_within(FIRST_RETRY),
                }
            }
            Event::Frame(..) => return,
        }
        if self.next_reopening().is_some() {
            self.wake_timer.notify_one();
        }
        self.show();
    }

    /// Sends a relay everything that it should hold, since it may have missed or lost any of it.
    async fn catch_up(&mut self, route: &Route) -> Result<(), Error> {
        self.publish(Some(route));
        if let Some(link) = self.links.get_mut(route) {
            std::mem::take(&mut link.unconfirmed).into_iter().for_each(|(_, to, sealed)| link.post(to, &sealed));
        }
        // A device that was restored from a backup is news to the others, and its own log is its introduction.
        let mut assumed = self.inbox.logs().lengths();
        assumed.retain(|device, length| *device != self.keys.id() || *length > INTRODUCTION_ENTRIES);
        for effect in self.inbox.share_logs(&assumed) {
            self.carry_out(effect).await?;
        }
        for StoredAnswer { decision, sender, .. } in Vec::from_iter(self.inbox.unconfirmed_answers(self.now()).cloned())
        {
            if sender.route == *route || !self.links.contains_key(&sender.route) {
                self.send_decision(&decision, &sender);
            }
        }
        self.send_forwarded(route).await
    }

    pub fn publish_everywhere(&mut self) {
        self.issued = now();
        self.publish(None);
    }

    /// Signs a rule set for each invite on `only` that relay, or on all.
    fn publish(&mut self, only: Option<&Route>) {
        let policy = self.inbox.policy();
        for (_, link) in self.links.iter_mut().filter(|(route, _)| only.is_none_or(|only| only == *route)) {
            for &device in policy.devices.keys().filter(|device| **device != self.keys.id()) {
                let revoked = policy.version.revoked_devices.contains(&device);
                link.send(|tag| ToRelay::PutDevice { tag, device, revoked }, &[]);
            }
        }
        let invites = self.policy().invites.values().filter(|invite| only.is_none_or(|route| *route == invite.route));
        let invites: Vec<Invite> = invites.filter(|invite| self.links.contains_key(&invite.route)).cloned().collect();
        for invite in invites {
            let is_live = self.policy().is_live(&invite, now());
            // A relay serves nobody on an invite that has ended, so that one needs no rules.
            let rules = if is_live { self.issue(&invite) } else { Vec::new() };
            let Ok(sealed) = invite.keys.seal.seal(&rules, &mut rand::rng()) else { continue };
            let listing = InviteListing {
                id: invite.id,
                key: invite.keys.id,
                revoked: self.policy().revoked_invites.contains_key(&invite.id),
                expires_in_ms: invite.expires.map(|expires| expires.since(now()).as_millis() as u64),
                version: self.policy().version.clone(),
            };
            if let Some(link) = self.links.get_mut(&invite.route) {
                link.send(|tag| ToRelay::PutInvite { tag, invite: listing }, &sealed);
            }
        }
    }

    fn issue(&mut self, invite: &Invite) -> Vec<u8> {
        let rules = rule_set::issue(&self.keys, self.local.person, self.policy(), invite, now());
        if self.is_local(invite.id)
            && let Err(error) = RuleCopy::new(&self.home, &self.local).write(&rules)
        {
            self.fault = Some(error.to_string());
        }
        rules
    }

    pub fn is_local(&self, invite: InviteId) -> bool {
        invite == self.local.invite
    }

    /// A new connection sends it again, unless it is large or one of very many. Answers and logs come from the store too.
    pub fn post(&mut self, route: &Route, to: KeyId, sealed: &[u8]) {
        if let Some(link) = self.links.get_mut(route) {
            link.post(to, sealed);
        }
    }
}
