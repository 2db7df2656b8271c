//! One of the approver's connections, and what it has yet to deliver.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use countersign_core::id::{CallId, InviteId, KeyId};
use countersign_core::phone::PhoneStop;
use countersign_core::version::Version;
use countersign_wire::client::Outbox;
use countersign_wire::protocol::{ToRelay, UNHURRIED_BYTES};
use tokio::sync::oneshot;

use crate::forwarding::Forwarding;
use crate::listing::Listing;
use crate::outgoing::Outgoing;

pub const FIRST_RETRY: Duration = Duration::from_secs(2);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);
/// How many letters are kept in case the relay turns them down, and how large each may be.
const LETTERS_KEPT: usize = 128;
const LONGEST_KEPT_BYTES: usize = 256 << 10;

/// For a letter to a phone: the call that it is about, and whether the phone is to ring.
type About = (CallId, bool);

/// What a frame was sent for.
pub enum Sent {
    /// With its number among this link's letters.
    Letter(u64),
    /// The sender is dropped unless the relay stores it.
    History(oneshot::Sender<()>),
    Forwarded(i64),
    /// A device, or an invite that has ended.
    Standing,
    Listing(InviteId, u64),
    Whole,
    LogWanted(KeyId),
    LogCopy(Box<Version>),
}

#[derive(Default)]
pub struct Link {
    pub connection: Option<Box<dyn Send + Sync>>,
    /// Tells this connection's events from those of one that it replaced.
    pub serial: u64,
    pub outgoing: Option<Outgoing<Sent>>,
    /// This device has taken in whatever the relay's copy of its logs had.
    pub is_caught_up: bool,
    /// The version of that copy, while it may be added to.
    pub log_copy: Option<Version>,
    /// Of the live invites on this relay.
    pub listings: BTreeMap<InviteId, Listing>,
    /// Those that this connection has listed.
    pub listed: BTreeSet<InviteId>,
    /// The invites that it has yet to list as ended, the most urgent last.
    pub ended: Vec<InviteId>,
    pub has_new_ending: bool,
    pub has_new_devices: bool,
    /// The relay holds these, and this device has them in its log.
    pub phone_stops: Vec<PhoneStop>,
    /// The latest letters that the relay has yet to confirm, each with its number and its reader.
    unconfirmed: VecDeque<(u64, KeyId, Option<About>, Vec<u8>)>,
    letters: u64,
    pub has_dropped_letters: bool,
    pub forwarding: Forwarding,
    /// When to connect anew, which brings again whatever has gone unstored, in either direction.
    pub reopen_at: Option<Instant>,
    /// How many connections in a row the relay has turned something down on.
    pub rejections: u32,
    /// An acknowledgement covers all earlier mail, so none may follow a letter that was not stored.
    pub has_unstored_mail: bool,
    pub trouble: Option<String>,
}

impl Link {
    pub fn is_up(&self) -> bool {
        self.outgoing.is_some()
    }

    pub fn has_room(&self) -> bool {
        self.outgoing.as_ref().is_some_and(Outgoing::has_room)
    }

    pub fn came_up(&mut self, outbox: Outbox) {
        (self.outgoing, self.trouble, self.forwarding) = (Some(Outgoing::new(outbox)), None, Forwarding::default());
        (self.reopen_at, self.has_unstored_mail, self.is_caught_up, self.log_copy) = (None, false, false, None);
        self.listed.clear();
    }

    pub fn went_down(&mut self, trouble: String) {
        (self.outgoing, self.is_caught_up, self.trouble) = (None, false, Some(trouble));
    }

    pub fn reopen_within(&mut self, wait: Duration) {
        self.reopen_at = self.reopen_at.into_iter().chain([Instant::now() + wait]).min();
    }

    pub fn was_rejected(&mut self) {
        if self.reopen_at.is_none() {
            self.reopen_within(SLOWEST_RETRY.min(FIRST_RETRY * (1 << self.rejections.min(8))));
            self.rejections += 1;
        }
    }

    /// It is kept until the relay has it, unless it is large or one of very many.
    pub fn post(&mut self, to: KeyId, sealed: &[u8], can_wait: bool) {
        self.post_about(to, None, sealed, can_wait);
    }

    pub fn post_about(&mut self, to: KeyId, about: Option<About>, sealed: &[u8], can_wait: bool) {
        self.letters += 1;
        let what = Sent::Letter(self.letters);
        let head = |tag| match about {
            Some((about, rings)) => ToRelay::SendToPhone { tag, to, about, rings },
            None => ToRelay::Send { tag, to },
        };
        match &mut self.outgoing {
            Some(outgoing) if can_wait && sealed.len() > UNHURRIED_BYTES => {
                outgoing.queue(what, head, sealed.to_vec());
                outgoing.send_queued();
            }
            Some(outgoing) => outgoing.send(what, head, sealed),
            None => {}
        }
        if sealed.len() <= LONGEST_KEPT_BYTES {
            if self.unconfirmed.len() == LETTERS_KEPT {
                self.has_dropped_letters = self.unconfirmed.pop_front().is_some();
            }
            self.unconfirmed.push_back((self.letters, to, about, sealed.to_vec()));
        }
    }

    pub fn confirm_letter(&mut self, number: u64) {
        self.unconfirmed.retain(|(sent, ..)| *sent != number);
    }

    /// The relay would turn down, for ever, those for a phone that has been revoked since.
    pub fn post_unconfirmed_again(&mut self, is_revoked: impl Fn(&KeyId) -> bool) {
        for (_, to, about, sealed) in std::mem::take(&mut self.unconfirmed) {
            if !is_revoked(&to) {
                self.post_about(to, about, &sealed, true);
            }
        }
    }

    fn awaits(&self, is_wanted: impl Fn(&Sent) -> bool) -> bool {
        self.outgoing.as_ref().is_none_or(|outgoing| outgoing.awaited().any(is_wanted))
    }

    /// Whether the relay has replied to the latest of all that binds a sandbox, and turned none of it down.
    pub fn is_published(&self) -> bool {
        self.is_caught_up
            && self.reopen_at.is_none()
            && self.ended.is_empty()
            && self.listings.values().all(Listing::is_settled)
            && !self.awaits(|sent| matches!(sent, Sent::Standing))
    }

    /// Whether it also has each set whole, the letters for other devices, and its copy of the logs.
    pub fn is_idle(&self) -> bool {
        self.is_published() && !self.awaits(|sent| !matches!(sent, Sent::History(_) | Sent::Forwarded(_)))
    }

    pub fn is_outdated(&self) -> bool {
        self.listings.values().any(|listing| listing.is_outdated)
    }
}
