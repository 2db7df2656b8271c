//! The store, keys, timers, relay connections and control socket around the inbox. It knows no screen.
//!
//! The desktop app and the console both [`start`](Approver::start) one, watch its [`Snapshot`], and pass it answers.

mod accidents;
mod admin;
mod alerts;
mod bodies;
mod clock;
pub mod control;
pub mod conversations;
pub mod dry_run;
pub mod enrol;
mod error;
mod forwarding;
pub mod history;
mod kept_network;
mod link;
mod listing;
mod log_copy;
mod missed;
pub mod notify;
mod outgoing;
mod peers;
pub mod phone_app;
mod phones;
mod proposals;
mod publishing;
mod relays;
pub mod restore;
mod running;
mod start;
mod state;
mod store;
mod suggestions;
mod switches;
pub mod tunnel;
mod vault;
mod walk;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use countersign_core::change::Change;
use countersign_core::id::{CallId, InviteId, KeyId};
use countersign_core::policy::Policy;
use countersign_core::time::Timestamp;
use countersign_home::Home;
use countersign_inbox::conversations::Unseen;
use countersign_inbox::{Answer, Event, Waiting};
use tokio::sync::{Mutex, Notify, watch};

pub use self::alerts::RaisedAlert;
pub use self::error::Error;
pub use self::missed::Missed;
pub use self::relays::{Dial, Inlet};
pub use self::start::{Front, Started};
use self::state::State;
pub use self::store::Reader;

/// What a screen shows.
#[derive(Clone, Default)]
pub struct Snapshot {
    /// Oldest first.
    pub waiting: Vec<Arc<Waiting>>,
    /// The relay that new invites use; `None` for the approver's own, unless a tunnel leads to it.
    pub relay: Option<String>,
    /// Why that relay is not connected, or what else is wrong.
    pub trouble: Option<String>,
    /// Which of the person's programs cannot read what another has written, and is to be upgraded.
    pub notice: Option<String>,
    /// Rises whenever history changes.
    pub history_revision: u64,
    /// `None` unless everything is stopped.
    pub stopped_since: Option<Timestamp>,
    pub do_not_disturb: bool,
    /// For each missed request that has no yes, when it is forgotten.
    pub missed_until: Vec<Timestamp>,
    /// Oldest first.
    pub alerts: Vec<RaisedAlert>,
    /// The latest ends of turns.
    pub notices: conversations::Notices,
    /// What has finished since the person last looked, the latest first.
    pub unseen: Vec<Unseen>,
}

#[derive(Clone)]
pub struct Approver {
    home: Home,
    state: Arc<Mutex<State>>,
    snapshots: watch::Receiver<Snapshot>,
    tick_wanted: Arc<Notify>,
    window_wanted: Arc<Notify>,
    oldest_wanted: Arc<Notify>,
}

impl Approver {
    pub fn snapshots(&self) -> watch::Receiver<Snapshot> {
        self.snapshots.clone()
    }

    /// Stores the answer, then sends it. On an error nothing was sent, and a waiting request still waits.
    pub async fn answer(&self, id: CallId, answer: Answer) -> Result<(), Error> {
        let midnight =
            jiff::ZonedDateTime::now().end_of_day().ok().map(|end| Timestamp(end.timestamp().as_millisecond()));
        let mut state = self.state.lock().await;
        if state.inbox.shown(state.now()).iter().any(|one| one.request.id == id && one.received.is_some()) {
            state.note_activity(Duration::ZERO);
        }
        state.run(Event::Answer { id, answer, midnight }).await
    }

    /// Stores the changes, then publishes them. It asks nobody, so only the person may call for it.
    pub async fn change(&self, changes: Vec<Change>) -> Result<(), Error> {
        self.state.lock().await.change(changes).await
    }

    /// Does whatever has fallen due. Call it again after the time that it returns, or once a tick is wanted.
    pub async fn tick(&self) -> Duration {
        self.state.lock().await.tick().await
    }

    pub async fn tick_wanted(&self) {
        self.tick_wanted.notified().await;
    }

    /// Gives answers that are on their way a moment to arrive. Any that do not are sent again at the next start.
    ///
    /// The database is then one file, with nothing in it that was deleted.
    pub async fn finish(&self) {
        self.state.lock().await.note_activity(Duration::MAX);
        let state = self.state.clone();
        let delivered = async move {
            let has_unconfirmed = |state: &State| state.inbox.unconfirmed_answers(state.now()).next().is_some();
            while has_unconfirmed(&*state.lock().await) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        let _ = tokio::time::timeout(Duration::from_secs(1), delivered).await;
        let mut state = self.state.lock().await;
        let finished = state.checkpoint().await.and(state.save_clock());
        state.note(finished);
    }

    /// Returns when someone starts the app a second time.
    pub async fn window_wanted(&self) {
        self.window_wanted.notified().await;
    }

    /// Returns when someone asks for the oldest request to be brought forward.
    pub async fn oldest_wanted(&self) {
        self.oldest_wanted.notified().await;
    }

    /// The person last touched this computer `idle` ago. Phones hold their pushes back while that is recent.
    pub async fn note_activity(&self, idle: Duration) {
        self.state.lock().await.note_activity(idle);
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub async fn with_policy<T>(&self, read: impl FnOnce(&Policy) -> T) -> T {
        read(self.state.lock().await.policy())
    }

    /// When each device, and each invite by its key, last wrote, since this approver started.
    pub async fn heard(&self) -> BTreeMap<KeyId, Timestamp> {
        self.state.lock().await.inbox.heard().clone()
    }

    /// The sandboxes of `invite` that have a request waiting, or have made a call in the last five minutes.
    pub async fn active_sandboxes(&self, invite: InviteId) -> usize {
        self.state.lock().await.inbox.active_sandboxes(invite)
    }

    pub async fn reader(&self) -> Result<Reader, Error> {
        Reader::open(&self.home).await
    }
}
