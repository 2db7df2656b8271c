//! The approver's state, and the one way in which its rules change: log, fold, publish.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use countersign_core::id::{CallId, InviteId, KeyId};
use countersign_core::keys::{Keys, Seed};
use countersign_core::log::{Continuation, Logs};
use countersign_core::message::Outcome;
use countersign_core::policy::{Change, Policy, Route};
use countersign_core::rule::RuleIndex;
use countersign_core::time::Timestamp;
use countersign_core::token::Token;
use countersign_home::{Home, now};
use tokio::sync::{Mutex, Notify, oneshot, watch};

use crate::flood::Flood;
use crate::notify::Notifiers;
use crate::relays::{Dial, Link};
use crate::store::{Store, Transaction};
use crate::tunnel::{Port, Tunnel};
use crate::{Error, Snapshot, Waiting};

/// The longest sleep between looks at the clock, which may jump while the machine sleeps.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// As long as a sandbox's link stays connected after its last call.
const ACTIVE_FOR: Duration = Duration::from_secs(5 * 60);

pub struct State {
    pub this: Weak<Mutex<State>>,
    pub home: Home,
    /// Keeps any other approver out of the home.
    pub _lock: File,
    pub store: Store,
    pub seed: Seed,
    pub keys: Arc<Keys>,
    /// The invite of this home's own gates. It names the person, and the own relay's address.
    pub local: Token,
    pub logs: Logs,
    pub policy: Policy,
    pub rules: RuleIndex,
    pub dial: Dial,
    pub links: BTreeMap<Route, Link>,
    pub relay_secrets: BTreeMap<String, String>,
    pub tunnel: Option<Tunnel>,
    pub(crate) tunnel_port: Option<Port>,
    pub inbox: Vec<Arc<Waiting>>,
    pub flood: Flood,
    pub notifiers: Notifiers,
    pub admin_waiters: HashMap<CallId, oneshot::Sender<Outcome>>,
    /// One-time codes that a device has come with.
    pub codes_in_use: HashSet<InviteId>,
    /// When each device, and each invite by its key, last wrote. It is not kept across a restart.
    pub heard: HashMap<KeyId, Timestamp>,
    /// The sandboxes that have written within [`ACTIVE_FOR`], each with its invite and when that was.
    pub active: HashMap<KeyId, (InviteId, Timestamp)>,
    /// When the rule sets were last signed.
    pub issued: Timestamp,
    pub fault: Option<String>,
    pub history_revision: u64,
    pub do_not_disturb: bool,
    pub snapshots: watch::Sender<Snapshot>,
    pub wake_timer: Arc<Notify>,
}

/// The policy as one device shows it: other devices know its own gates by its name.
pub fn policy_for(local: &Token, logs: &Logs) -> Policy {
    let mut policy = Policy::fold(local.person, logs);
    policy.invites.entry(local.invite).and_modify(|invite| invite.name = "This computer".into());
    policy
}

impl State {
    pub fn own_route(&self) -> Route {
        Route::Device(self.keys.id())
    }

    /// The relay that new invites use.
    pub fn current_route(&self) -> Route {
        self.policy.settings.relay.clone().map_or_else(|| self.own_route(), Route::Url)
    }

    pub async fn change(&mut self, changes: Vec<Change>) -> Result<(), Error> {
        if !changes.is_empty() {
            let transaction = self.store.begin().await?;
            self.commit(transaction, vec![self.logs.write(&self.keys, changes, now())]).await?;
            self.settle_covered().await;
        }
        Ok(())
    }

    /// Commits `transaction` with these log entries in it, then puts them into force and sends out the new rules.
    pub async fn commit(&mut self, mut transaction: Transaction, entries: Vec<Continuation>) -> Result<(), Error> {
        for continuation in &entries {
            transaction.extend_log(continuation).await?;
        }
        transaction.commit().await?;
        let (before, is_own) =
            (self.logs.lengths(), entries.iter().any(|continuation| continuation.device == self.keys.id()));
        entries.into_iter().for_each(|continuation| self.logs.add(continuation));
        self.fold();
        if is_own {
            self.share_logs(&before);
        }
        Ok(())
    }

    pub fn fold(&mut self) {
        let kept_for = self.policy.settings.history_seconds;
        self.policy = policy_for(&self.local, &self.logs);
        if self.policy.settings.history_seconds != kept_for {
            self.wake_timer.notify_one();
        }
        self.rules = self.policy.rules().cloned().collect();
        self.update_links();
        self.publish_everywhere();
    }

    pub async fn has_unconfirmed_answers(&self) -> bool {
        self.store.answers(None, now()).await.is_ok_and(|answers| !answers.is_empty())
    }

    /// Keeps a failure that has no caller to tell, so that the tray and the console can.
    pub fn note<T>(&mut self, result: Result<T, Error>) -> Option<T> {
        result.map_err(|error| self.fault = Some(error.to_string())).ok()
    }

    pub fn show(&self) {
        let now = Instant::now();
        let link_trouble = self.links.get(&self.current_route()).and_then(|link| link.trouble.clone());
        self.snapshots.send_replace(Snapshot {
            waiting: self.inbox.iter().take_while(|waiting| waiting.shown_from <= now).cloned().collect(),
            relay: self.public_address(&self.current_route()).filter(|address| *address != self.local.relay),
            trouble: self.fault.clone().or(link_trouble),
            history_revision: self.history_revision,
            stopped_since: self.policy.stopped_since(),
            do_not_disturb: self.do_not_disturb,
        });
    }

    /// Does whatever has fallen due, and returns how long until something else does.
    pub async fn tick(&mut self) -> Duration {
        let renew_after = Duration::from_secs((self.policy.settings.rule_set_seconds / 4).min(3600));
        let had_fault = self.fault.take().is_some();
        if had_fault || now().since(self.issued) >= renew_after {
            self.publish_everywhere();
        }
        self.reopen_failed_links();
        self.active.retain(|_, (_, heard)| now().since(*heard) < ACTIVE_FOR);
        let resumed = self.resume_tunnel().await;
        self.note(resumed);
        self.close_overdue().await;
        let pruned = self.prune().await;
        let prune_after = self.note(pruned).unwrap_or(LONGEST_PAUSE);
        let forgotten = self.forget_old_missed().await;
        self.note(forgotten);
        let given_up = self.store.remove_forwarded_due_before(now()).await;
        self.note(given_up.map_err(Error::from));
        // Read first, so that no request falls due between being shown and being waited for.
        let (now, instant) = (now(), Instant::now());
        self.show();
        let to_show = self.inbox.iter().filter(|waiting| waiting.shown_from > instant);
        let to_end = self.inbox.iter().filter(|waiting| waiting.deadline >= now);
        let pauses = to_show.map(|waiting| waiting.shown_from - instant);
        let next = pauses.chain(to_end.map(|waiting| waiting.deadline.since(now))).min().unwrap_or(LONGEST_PAUSE);
        next.min(LONGEST_PAUSE).min(renew_after).min(prune_after).min(self.next_reopening().unwrap_or(LONGEST_PAUSE))
    }
}
