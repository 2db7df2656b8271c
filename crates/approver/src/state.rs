//! All that the approver holds around its inbox, and what it does as time passes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use countersign_core::change::Change;
use countersign_core::id::{CallId, InviteId};
use countersign_core::keys::{Keys, Seed};
use countersign_core::message::Outcome;
use countersign_core::policy::{Policy, Route};
use countersign_core::time::Timestamp;
use countersign_core::token::Token;
use countersign_home::{Home, now};
use countersign_inbox::{Event, Inbox, Now};
use tokio::sync::{Mutex, Notify, oneshot, watch};

use crate::notify::Notifiers;
use crate::relays::{Dial, Link};
use crate::store::Store;
use crate::tunnel::{Port, Tunnel};
use crate::{Error, Snapshot};

/// The longest sleep between looks at the clock, which may jump while the machine sleeps.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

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
    pub inbox: Inbox,
    pub started: Instant,
    pub dial: Dial,
    pub links: BTreeMap<Route, Link>,
    pub relay_secrets: BTreeMap<String, String>,
    pub tunnel: Option<Tunnel>,
    pub(crate) tunnel_port: Option<Port>,
    pub notifiers: Notifiers,
    pub admin_waiters: HashMap<CallId, oneshot::Sender<Outcome>>,
    /// One-time codes that a device has come with.
    pub codes_in_use: HashSet<InviteId>,
    /// When the rule sets were last signed.
    pub issued: Timestamp,
    pub fault: Option<String>,
    pub history_revision: u64,
    pub do_not_disturb: bool,
    pub snapshots: watch::Sender<Snapshot>,
    pub wake_timer: Arc<Notify>,
}

impl State {
    pub fn own_route(&self) -> Route {
        Route::Device(self.keys.id())
    }

    /// The relay that new invites use.
    pub fn current_route(&self) -> Route {
        self.policy().settings.relay.clone().map_or_else(|| self.own_route(), Route::Url)
    }

    pub fn policy(&self) -> &Policy {
        self.inbox.policy()
    }

    pub fn now(&self) -> Now {
        Now { time: now(), uptime: self.started.elapsed() }
    }

    pub async fn change(&mut self, changes: Vec<Change>) -> Result<(), Error> {
        self.run(Event::Change(changes)).await
    }

    pub fn publish_new_rules(&mut self) {
        // How long history is kept may have changed.
        self.wake_timer.notify_one();
        self.update_links();
        self.publish_everywhere();
    }

    /// Keeps a failure that has no caller to tell, so that the tray and the console can.
    pub fn note<T>(&mut self, result: Result<T, Error>) -> Option<T> {
        let error = match result {
            Ok(done) => return Some(done),
            Err(error) => error,
        };
        tracing::error!("{}", error.for_log());
        self.fault = Some(error.to_string());
        None
    }

    pub fn show(&self) {
        let link_trouble = self.links.get(&self.current_route()).and_then(|link| link.trouble.clone());
        self.snapshots.send_replace(Snapshot {
            waiting: self.inbox.shown(self.now()),
            relay: self.public_address(&self.current_route()).filter(|address| *address != self.local.relay),
            trouble: self.fault.clone().or(link_trouble),
            notice: self.inbox.notice(),
            history_revision: self.history_revision,
            stopped_since: self.policy().stopped_since(),
            do_not_disturb: self.do_not_disturb,
        });
    }

    /// Does whatever has fallen due, and returns how long until something else does.
    pub async fn tick(&mut self) -> Duration {
        let renew_after = Duration::from_secs((self.policy().settings.rule_set_seconds / 4).min(3600));
        let had_fault = self.fault.take().is_some();
        if had_fault || now().since(self.issued) >= renew_after {
            self.publish_everywhere();
        }
        self.reopen_failed_links();
        let resumed = self.resume_tunnel().await;
        self.note(resumed);
        let ticked = self.run(Event::Tick).await;
        self.note(ticked);
        let pruned = self.prune().await;
        let prune_after = self.note(pruned).unwrap_or(LONGEST_PAUSE);
        let given_up = self.store.remove_forwarded_due_before(now()).await;
        self.note(given_up.map_err(Error::from));
        // Read first, so that no request falls due between being shown and being waited for.
        let next = self.inbox.next_due(self.now()).unwrap_or(LONGEST_PAUSE);
        self.show();
        next.min(LONGEST_PAUSE).min(renew_after).min(prune_after).min(self.next_reopening().unwrap_or(LONGEST_PAUSE))
    }
}
