//! Which missed requests the person has seen. The tray tells of the others, also after a restart.

use countersign_approver::Snapshot;
use countersign_core::time::Timestamp;
use countersign_home::{Home, now};
use countersign_window::Preferences;
use tokio::sync::watch;

#[derive(Clone)]
pub struct SeenMissed {
    home: Home,
    /// Those that are forgotten by then have been seen.
    until: watch::Sender<Timestamp>,
}

impl SeenMissed {
    pub fn load(home: &Home) -> Self {
        let until = Preferences::load(home).unwrap_or_default().missed_seen_until;
        Self { home: home.clone(), until: watch::Sender::new(until) }
    }

    pub fn changes(&self) -> watch::Receiver<Timestamp> {
        self.until.subscribe()
    }

    pub fn count_unseen(&self, snapshot: &Snapshot) -> usize {
        let seen = now().max(*self.until.borrow());
        snapshot.missed_until.iter().filter(|until| **until > seen).count()
    }

    /// The person is looking at the inbox, which lists them.
    pub fn see(&self, snapshot: &Snapshot) {
        let Some(&latest) = snapshot.missed_until.iter().max().filter(|latest| **latest > *self.until.borrow()) else {
            return;
        };
        if let Err(error) = Preferences::change(&self.home, |all| all.missed_seen_until = latest) {
            eprintln!("countersign-desktop: the tray will tell of these missed requests again: {error}");
        }
        self.until.send_replace(latest);
    }
}
