//! The approver's connections: its own relay, the current one, and any other that an invite still needs.

use std::collections::BTreeSet;
use std::sync::Weak;
use std::time::{Duration, Instant};

use countersign_core::id::KeyId;
use countersign_core::policy::{Invite, Route};
use countersign_core::signed::unseal_letter;
use countersign_core::text::one_line;
use countersign_core::version::Version;
use countersign_inbox::StoredAnswer;
use countersign_wire::client::{ClientIdentity, Connection, Event};
use countersign_wire::protocol::{FromRelay, Role, ToRelay};
use tokio::sync::Mutex;

use crate::Error;
use crate::link::{FIRST_RETRY, Link, Sent};
use crate::outgoing::Outgoing;
use crate::state::State;

const INTRODUCTION_ENTRIES: u64 = 64;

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
        let now = self.now().earliest();
        let is_needed = |invite: &&Invite| match self.policy().revoked_invites.get(&invite.id) {
            Some(revoked) => now.since(*revoked) < rule_sets_last && !invite.is_for_joining,
            None => self.policy().is_live(invite, now),
        };
        let needed = self.policy().invites.values().filter(is_needed);
        let mut routes: BTreeSet<_> = needed.map(|invite| invite.route.clone()).collect();
        routes.insert(self.current_route());
        routes.extend(self.meeting_route(self.keys.id()));
        routes.extend(self.policy().live_phones().map(|phone| self.route_of(phone)));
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
        let link = self.links.entry(route).or_default();
        (link.connection, link.serial, link.reopen_at) = (Some(connection), serial, None);
        link.went_down("still connecting to the relay".into());
    }

    /// `None` while the connection is down.
    pub fn outgoing(&mut self, route: &Route) -> Option<&mut Outgoing<Sent>> {
        self.links.get_mut(route)?.outgoing.as_mut()
    }

    async fn handle(&mut self, route: &Route, serial: u64, event: Event) {
        let Some(link) = self.links.get_mut(route).filter(|link| link.serial == serial) else { return };
        match event {
            Event::Up(outbox) => {
                tracing::info!(?route, "connected");
                link.came_up(outbox);
                self.list_all_again(route);
                self.ask_for_log_copies(route);
            }
            Event::Down(trouble) => {
                if link.trouble != Some(trouble.to_string()) {
                    tracing::warn!(?route, "not connected: {}", trouble.for_log());
                }
                link.went_down(trouble.to_string());
            }
            Event::Frame(FromRelay::Mail { seq, age_ms }, sealed) => {
                self.read_mail(route, &sealed, age_ms, ToRelay::Ack { seq }).await;
            }
            Event::Frame(FromRelay::History { seq, age_ms }, sealed) => {
                self.read_mail(route, &sealed, age_ms, ToRelay::AckHistory { seq }).await;
            }
            Event::Frame(FromRelay::Stopped(stop), _) => {
                let heard = self.hear_of_stop(route, stop).await;
                self.note(heard);
            }
            Event::Frame(FromRelay::Beat | FromRelay::Other, _) => return,
            Event::Frame(reply, body) => {
                let heard = self.hear_reply(route, reply, &body).await;
                self.note(heard);
            }
        }
        self.send_what_is_due(route);
        if self.next_reopening().is_some() {
            self.wake_timer.notify_one();
        }
        self.progress.send_replace(());
        self.show();
    }

    async fn read_mail(&mut self, route: &Route, sealed: &[u8], age_ms: u64, acknowledgement: ToRelay) {
        let stored = match unseal_letter(&self.keys, sealed) {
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
        match &link.outgoing {
            Some(outgoing) if !link.has_unstored_mail => outgoing.tell(&acknowledgement),
            _ => link.reopen_within(FIRST_RETRY),
        }
    }

    async fn hear_reply(&mut self, route: &Route, reply: FromRelay, body: &[u8]) -> Result<(), Error> {
        let is_rejected = matches!(reply, FromRelay::Rejected { .. });
        let sent = reply.tag().and_then(|tag| self.outgoing(route)?.replied(tag, is_rejected));
        let Some((sent, link)) = sent.zip(self.links.get_mut(route)) else { return Ok(()) };
        match (sent, reply) {
            // Rules and answers do not rest on it, and the next connection offers it again.
            (Sent::LogCopy(_), FromRelay::Rejected { .. }) => {
                tracing::warn!(?route, "the relay keeps no copy of the logs")
            }
            (sent, FromRelay::Rejected { why, .. }) => {
                tracing::warn!(?route, "the relay turned something down");
                link.trouble = Some(one_line(&why, 200));
                link.was_rejected();
                if let Sent::Forwarded(number) = sent {
                    self.hear_of_forwarded(route, number, false).await?;
                }
            }
            (Sent::Letter(number), _) => link.confirm_letter(number),
            (Sent::History(waiter), _) => drop(waiter.send(())),
            (Sent::Forwarded(number), _) => self.hear_of_forwarded(route, number, true).await?,
            (Sent::Listing(invite, number), FromRelay::Outdated { .. }) => {
                link.listings.entry(invite).and_modify(|listing| listing.note_outdated(number));
                self.note_outdated(route).await?;
            }
            (Sent::Listing(invite, number), reply) => {
                let wants_whole = match reply {
                    FromRelay::Updated { revision, wants_whole: true, .. } => Some(revision),
                    _ => None,
                };
                link.listings.entry(invite).and_modify(|listing| listing.confirm(number, wants_whole));
            }
            (Sent::LogWanted(device), FromRelay::Log { version, .. }) => {
                let caught_up = self.catch_up(route, device, version, body).await;
                if let Some(link) = self.links.get_mut(route).filter(|_| caught_up.is_err()) {
                    link.reopen_within(FIRST_RETRY);
                }
                caught_up?;
            }
            // Something else has written to it, such as a copy of this home that is running too.
            (Sent::LogCopy(_), FromRelay::Outdated { .. }) => link.was_rejected(),
            (Sent::LogCopy(version), _) => link.log_copy = Some(*version),
            (Sent::LogWanted(_) | Sent::Standing | Sent::Whole, _) => {}
        }
        if let Some(link) = self.links.get_mut(route).filter(|link| link.rejections > 0 && link.is_idle()) {
            link.rejections = 0;
        }
        Ok(())
    }

    /// Takes in the relay's copy of the logs, then sends again whatever an earlier connection may have lost.
    async fn catch_up(&mut self, route: &Route, device: KeyId, version: Version, copy: &[u8]) -> Result<(), Error> {
        self.take_log_copy(device, copy).await?;
        // If an earlier copy could not be stored, the relay must not be told to drop it.
        let is_last = |link: &&mut Link| device == self.keys.id() && link.reopen_at.is_none();
        let Some(link) = self.links.get_mut(route).filter(is_last) else { return Ok(()) };
        (link.is_caught_up, link.log_copy) = (true, Some(version));
        if self.is_local_copy_ahead {
            self.wake_timer.notify_one();
        }
        self.send_what_is_due(route);
        // Ahead of the requests that a phone could not read without it.
        if self.links.get_mut(route).is_some_and(|link| std::mem::take(&mut link.has_dropped_letters)) {
            self.phones.forget_briefings();
        }
        self.brief_phones();
        if let Some(link) = self.links.get_mut(route) {
            let policy = self.inbox.policy();
            link.post_unconfirmed_again(|to| {
                policy.phones.contains_key(to) && policy.version.revoked_devices.contains(to)
            });
        }
        // A device that was restored from a backup is news to the others, and its own log is its introduction.
        let mut assumed = self.inbox.logs().version();
        if assumed.length(self.keys.id()) <= INTRODUCTION_ENTRIES {
            assumed.lengths.remove(&self.keys.id());
            assumed.trails.remove(&self.keys.id());
        }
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

    /// A new connection sends it again, unless it is large or one of very many. Answers and logs come from the store too.
    pub fn post(&mut self, route: &Route, to: KeyId, sealed: &[u8], can_wait: bool) {
        if let Some(link) = self.links.get_mut(route) {
            link.post(to, sealed, can_wait);
        }
    }
}
