//! The approver's logic, and the view of a request. It knows no database, runtime, clock or source of randomness.
//!
//! Its host gives [`Inbox::step`] an event and the time. It stores the step's writes in one transaction, says whether
//! that worked, and only then gets the effects to carry out. So nothing is ever sent that was not stored first.

pub mod amending;
pub mod conversations;
pub mod dialog;
pub mod entry;
mod flood;
mod mail;
mod missed;
mod namesakes;
mod notes;
pub mod phone;
mod phones;
pub mod queue;
mod recovery;
pub mod remembering;
mod repeats;
mod requests;
mod roll_call;
mod rules;
mod step;
pub mod sync;
mod unread;
pub mod view;
mod waiting;
pub mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use countersign_core::call::SessionKey;
use countersign_core::id::{CallId, InviteId, KeyId};
use countersign_core::keys::Keys;
use countersign_core::log::Logs;
use countersign_core::policy::{Device, Policy};
use countersign_core::rule::PathPattern;
use countersign_core::time::Timestamp;
use rand_core::CryptoRng;

use self::conversations::Conversation;
use self::flood::Flood;
pub use self::mail::{Arrival, Past};
pub use self::missed::MissedCall;
use self::namesakes::Namesakes;
use self::repeats::Repeats;
use self::roll_call::Roll;
use self::rules::RulesByKey;
pub use self::rules::{RuleNews, check_count};
pub use self::step::{Effect, Event, Now, Rejected, Step, StoredAnswer, Write};
use self::unread::Notices;
pub use self::waiting::{Answer, Memory, Received, Sender, Waiting};

/// As long as a sandbox's link stays connected after its last call.
const ACTIVE_FOR: Duration = Duration::from_secs(5 * 60);

/// Which of the person's devices this is.
pub struct Identity {
    pub keys: Arc<Keys>,
    pub person: KeyId,
    /// The invite of the gates in this device's own home.
    pub local_invite: Option<InviteId>,
}

/// What the host has stored.
#[derive(Default)]
pub struct Stored {
    pub logs: Logs,
    /// Oldest first, each with its deadline and whether it is a server's first use.
    pub waiting: Vec<(Received, Timestamp, bool)>,
    pub answers: Vec<StoredAnswer>,
    pub missed: Vec<MissedCall>,
    pub conversations: Vec<Conversation>,
}

pub struct Inbox {
    identity: Identity,
    logs: Logs,
    policy: Policy,
    rules: RulesByKey,
    /// The uptime at which to see again whether ended rules are worth compacting the log for.
    count_ended_at: Duration,
    bound_folders: Vec<PathPattern>,
    waiting: Vec<Arc<Waiting>>,
    /// Those whose gate has yet to report what it did.
    answers: BTreeMap<CallId, StoredAnswer>,
    missed: Vec<MissedCall>,
    conversations: BTreeMap<SessionKey, Arc<Conversation>>,
    flood: Flood,
    roll: Roll,
    repeats: Repeats,
    namesakes: Namesakes,
    notices: Notices,
    /// The time of the latest step.
    last_step: Timestamp,
    /// When each device, and each invite by its key, last wrote. It is not kept across a restart.
    heard: BTreeMap<KeyId, Timestamp>,
    /// The sandboxes that have written within [`ACTIVE_FOR`], each with its invite and when that was.
    active: BTreeMap<KeyId, (InviteId, Timestamp)>,
}

/// The policy as one device shows it: other devices know its own gates by its name.
pub fn policy_for(person: KeyId, local_invite: Option<InviteId>, logs: &Logs) -> Policy {
    let mut policy = Policy::fold(person, logs);
    if let Some(invite) = local_invite.and_then(|invite| policy.invites.get_mut(&invite)) {
        invite.name = "This computer".into();
    }
    policy
}

impl Inbox {
    /// The host is to follow this with [`Event::Review`].
    pub fn new(identity: Identity, stored: Stored, now: Now, rng: &mut impl CryptoRng) -> Self {
        /// Time for gates to reconnect, and report the requests that were cancelled meanwhile.
        const RESTORED_PAUSE: Duration = Duration::from_millis(600);
        let mut inbox = Self {
            identity,
            logs: stored.logs,
            policy: Policy::default(),
            rules: RulesByKey::default(),
            count_ended_at: now.uptime,
            roll: Roll::default(),
            repeats: Repeats::default(),
            namesakes: Namesakes::default(),
            bound_folders: Vec::new(),
            waiting: Vec::new(),
            answers: stored.answers.into_iter().map(|answer| (answer.decision.binding.request, answer)).collect(),
            missed: stored.missed,
            conversations: stored.conversations.into_iter().map(|one| (one.key, Arc::new(one))).collect(),
            flood: Flood::default(),
            notices: Notices::default(),
            last_step: now.time,
            heard: BTreeMap::new(),
            active: BTreeMap::new(),
        };
        inbox.finish_news(&mut RuleNews { needs_fold: true, ..RuleNews::default() });
        for (mut received, deadline, is_first_use) in stored.waiting {
            inbox.tell_apart(&mut received, now);
            let mut waiting = inbox.view_of(received, deadline, now, rng);
            (waiting.shown_from, waiting.background.is_first_use) = (now.uptime + RESTORED_PAUSE, is_first_use);
            inbox.waiting.push(Arc::new(waiting));
        }
        inbox
    }

    fn own_id(&self) -> KeyId {
        self.identity.keys.id()
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn logs(&self) -> &Logs {
        &self.logs
    }

    pub fn peers(&self) -> Vec<Device> {
        self.policy.live_devices().filter(|device| device.keys.id != self.own_id()).cloned().collect()
    }

    /// The requests that are ready to be shown, oldest first.
    pub fn shown(&self, now: Now) -> Vec<Arc<Waiting>> {
        let ready = self.waiting.iter().take_while(|waiting| waiting.shown_from <= now.uptime);
        ready
            .filter(|waiting| !waiting.sandbox().is_some_and(|sandbox| self.roll.is_absent(sandbox)))
            .cloned()
            .collect()
    }

    /// How long until a request is to be shown or closed, when [`Event::Tick`] is due.
    pub fn next_due(&self, now: Now) -> Option<Duration> {
        let to_show = self.waiting.iter().filter_map(|waiting| waiting.shown_from.checked_sub(now.uptime));
        let to_close = self.waiting.iter().map(|waiting| waiting.deadline.since(now.time));
        let to_announce = self.waiting.iter().filter_map(|waiting| waiting.hush?.ends()?.checked_sub(now.uptime));
        to_show
            .filter(|pause| !pause.is_zero())
            .chain(to_announce)
            .chain(to_close)
            .chain(self.next_roll_call(now))
            .min()
    }

    /// The answers that a gate may still be waiting for.
    pub fn unconfirmed_answers(&self, now: Now) -> impl Iterator<Item = &StoredAnswer> {
        self.answers.values().filter(move |answer| now.earliest() < answer.deadline)
    }

    pub fn heard(&self) -> &BTreeMap<KeyId, Timestamp> {
        &self.heard
    }

    /// The sandboxes of `invite` that have a request waiting, or have made a call in the last five minutes.
    pub fn active_sandboxes(&self, invite: InviteId) -> usize {
        let heard = self.active.iter().filter(|(_, (its, _))| *its == invite).map(|(sandbox, _)| *sandbox);
        let waiting = self.waiting.iter().filter(|waiting| waiting.invite() == Some(invite));
        BTreeSet::from_iter(heard.chain(waiting.filter_map(|waiting| waiting.sandbox()))).len()
    }
}
