//! What the person has been told of their agents, and has not dismissed.

use std::time::{Duration, Instant};

use countersign_agents::watch::Watch;
use countersign_core::alert::Alert;

use crate::{Approver, Snapshot};

const LOOK_EVERY: Duration = Duration::from_secs(2);
const MOST_KEPT: usize = 10;
/// Several hooks may report one thing.
const SAME_WITHIN: Duration = Duration::from_secs(3);

#[derive(Clone, PartialEq)]
pub struct RaisedAlert {
    /// It rises with each, so that a screen can tell which are new.
    pub number: u64,
    pub alert: Alert,
    at: Instant,
}

#[derive(Default)]
pub struct Alerts {
    /// Oldest first.
    pub kept: Vec<RaisedAlert>,
    count: u64,
}

impl Alerts {
    pub fn raise(&mut self, alert: Alert) {
        if self.kept.iter().any(|old| old.alert == alert && old.at.elapsed() < SAME_WITHIN) {
            return;
        }
        tracing::info!(kind = ?alert.kind, "alert");
        self.kept.retain(|old| old.alert != alert);
        // Many of one kind must not push out the other.
        let of_kind = |old: &RaisedAlert| old.alert.kind == alert.kind;
        if self.kept.iter().filter(|old| of_kind(old)).count() >= MOST_KEPT
            && let Some(oldest) = self.kept.iter().position(of_kind)
        {
            self.kept.remove(oldest);
        }
        self.count += 1;
        self.kept.push(RaisedAlert { number: self.count, alert, at: Instant::now() });
    }
}

impl Snapshot {
    /// Those with a number past `last`, which moves on to the newest.
    pub fn alerts_after(&self, last: &mut u64) -> Vec<&Alert> {
        let new: Vec<_> = self.alerts.iter().filter(|raised| raised.number > *last).collect();
        *last = new.last().map_or(*last, |raised| raised.number);
        new.into_iter().map(|raised| &raised.alert).collect()
    }
}

impl Approver {
    pub async fn alert(&self, alert: Alert) {
        let mut state = self.state.lock().await;
        state.alerts.raise(alert);
        state.show();
    }

    pub async fn dismiss_alerts(&self) {
        let mut state = self.state.lock().await;
        state.alerts.kept.clear();
        state.show();
    }
}

/// For as long as the approver runs.
pub(crate) fn watch_agents(approver: &Approver) {
    let (approver, runtime) = (approver.clone(), tokio::runtime::Handle::current());
    let mut watch = Watch::new(approver.home());
    std::thread::spawn(move || {
        loop {
            watch.look().into_iter().for_each(|alert| runtime.block_on(approver.alert(alert)));
            std::thread::sleep(LOOK_EVERY);
        }
    });
}
