//! All that the approver holds around its inbox, and what it does as time passes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::sync::{Arc, Weak};
use std::time::Duration;

use countersign_core::change::Change;
use countersign_core::id::{CallId, InviteId};
use countersign_core::keys::{Keys, Seed};
use countersign_core::message::Outcome;
use countersign_core::policy::{Policy, Route};
use countersign_core::rule_set::Header;
use countersign_core::signed::Signed;
use countersign_core::time::Timestamp;
use countersign_core::token::Token;
use countersign_home::{Home, files};
use countersign_inbox::{Event, Inbox, Now};
use tokio::sync::{Mutex, Notify, oneshot, watch};

use crate::alerts::Alerts;
use crate::bodies::Bodies;
use crate::clock::Timekeeper;
use crate::conversations::Notices;
use crate::link::Link;
use crate::listing::Due;
use crate::notify::Notifiers;
use crate::phones::Phones;
use crate::relays::Dial;
use crate::store::Store;
use crate::tunnel::{Port, Tunnel};
use crate::{Error, Snapshot};

/// The longest sleep between looks at the clock, which may jump while the machine sleeps.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(15);

const BEHIND: &str = "this computer's data is older than the relay's, so sandboxes ask about every call until one of them has sent back its rules; run `countersign doctor` after the next call, or revoke the invite";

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
    pub timekeeper: Timekeeper,
    /// Of the database's file, when it was opened.
    pub store_identity: files::Identity,
    /// The uptime at which to move what has been written into that file.
    pub checkpoint_at: Option<Duration>,
    pub predecessor: Option<Keys>,
    pub bodies: Bodies,
    /// What this home's gates hold, unless that is out of date.
    pub local_header: Option<(Header, Signed)>,
    /// The invite whose new rules go out just after the decision that made them.
    pub rules_held_back: Option<InviteId>,
    /// This home's gates hold changes that the store lacks.
    pub is_local_copy_ahead: bool,
    pub has_asked_sandboxes: bool,
    /// Changes whenever a relay has said anything.
    pub progress: watch::Sender<()>,
    pub dial: Dial,
    pub links: BTreeMap<Route, Link>,
    pub relay_secrets: BTreeMap<String, String>,
    pub tunnel: Option<Tunnel>,
    pub(crate) tunnel_port: Option<Port>,
    pub notifiers: Notifiers,
    pub phones: Phones,
    pub admin_waiters: HashMap<CallId, oneshot::Sender<Outcome>>,
    /// One-time codes that a device has come with.
    pub codes_in_use: HashSet<InviteId>,
    /// The latest time at which a rule set of the current version may have been signed.
    pub issued: Timestamp,
    /// When all of them were last signed.
    pub renewed: Now,
    pub fault: Option<String>,
    pub history_revision: u64,
    pub do_not_disturb: bool,
    pub alerts: Alerts,
    pub notices: Notices,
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

    pub async fn change(&mut self, changes: Vec<Change>) -> Result<(), Error> {
        self.run(Event::Change(changes)).await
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
        let is_behind = self.has_asked_sandboxes && self.links.values().any(Link::is_outdated);
        self.snapshots.send_replace(Snapshot {
            waiting: self.inbox.shown(self.now()),
            relay: self.public_address(&self.current_route()).filter(|address| *address != self.local.relay),
            trouble: self.fault.clone().or(link_trouble).or(is_behind.then(|| BEHIND.into())),
            notice: self.inbox.notice(),
            history_revision: self.history_revision,
            stopped_since: self.policy().stopped_since(),
            do_not_disturb: self.do_not_disturb,
            missed_until: self.inbox.missed_until(),
            alerts: self.alerts.kept.clone(),
            notices: self.notices.clone(),
            unseen: self.inbox.unseen_conversations(),
        });
    }

    /// Does whatever has fallen due, and returns how long until something else does.
    pub async fn tick(&mut self) -> Duration {
        let renew_after = Duration::from_secs((self.policy().settings.rule_set_seconds / 4).min(3600));
        if self.fault.take().is_some() {
            self.renew(Due::Soon);
            self.publish();
        }
        self.note(self.check_home());
        let signed = self.sign_stops().await;
        self.note(signed);
        let renewed = self.renew_if_due(renew_after).await;
        self.note(renewed);
        let caught_up = self.catch_up_with_local_copy().await;
        self.note(caught_up);
        self.reopen_failed_links();
        let resumed = self.resume_tunnel().await;
        self.note(resumed);
        let ticked = self.run(Event::Tick).await;
        self.note(ticked);
        let shown = self.show_proposals().await;
        self.note(shown);
        let called = self.run(Event::CallRoll { cut_off: self.routes_cut_off() }).await;
        self.note(called);
        let pruned = self.prune().await;
        let prune_after = self.note(pruned).unwrap_or(LONGEST_PAUSE);
        let given_up = self.store.remove_forwarded_due_before(self.now().sure).await;
        self.note(given_up.map_err(Error::from));
        if self.checkpoint_at.is_some_and(|at| at <= self.now().uptime) {
            let moved = self.checkpoint().await;
            self.note(moved);
        }
        // Read first, so that no request falls due between being shown and being waited for.
        let next = self.inbox.next_due(self.now()).unwrap_or(LONGEST_PAUSE);
        self.show();
        let checkpoint = self.checkpoint_at.map(|at| at.saturating_sub(self.now().uptime));
        [LONGEST_PAUSE, renew_after, prune_after]
            .into_iter()
            .chain(self.next_reopening())
            .chain(checkpoint)
            .fold(next, Duration::min)
    }
}
