//! What the page follows: the switches, the connection, and what tells it to load a list again.

use std::time::Duration;

use countersign_approver::Snapshot;
use countersign_approver::control::Command;
use countersign_core::id::Digest;
use countersign_core::text::one_line;
use countersign_inbox::dialog::ARMING_DELAY;
use serde::Serialize;
use ts_rs::TS;

use crate::wording::for_the_window;
use crate::{Backend, Fault, Preferences, inbox};

/// Lets a burst of changes become one.
const SETTLE: Duration = Duration::from_millis(60);

#[derive(Serialize, TS)]
pub struct Status {
    /// Passed back to `status`, it makes that call wait for a change.
    revision: String,
    /// These two change when history does, and when a rule, invite, device or setting does.
    history: u64,
    policy: String,
    waiting: usize,
    /// How many conversations have finished since the person last looked.
    finished: usize,
    connection: String,
    is_connected: bool,
    is_stopped: bool,
    is_quiet: bool,
    is_set_up: bool,
    is_driven: bool,
    arming_ms: u64,
}

pub fn connection_words(snapshot: &Snapshot) -> String {
    match (&snapshot.trouble, &snapshot.notice, &snapshot.relay) {
        (Some(trouble), ..) => format!("Not connected: {}", for_the_window(trouble)),
        (None, Some(notice), _) => format!("Upgrade needed: {notice}"),
        (None, None, Some(relay)) => format!("Connected to {relay}"),
        (None, None, None) => "Connected, on this computer only".into(),
    }
}

impl Backend {
    pub(crate) async fn status(&self, seen: Option<String>) -> Result<Status, Fault> {
        let mut snapshots = self.approver.snapshots();
        loop {
            let snapshot = snapshots.borrow_and_update().clone();
            let status = self.status_of(&snapshot).await;
            if seen.as_ref() != Some(&status.revision) {
                return Ok(status);
            }
            snapshots.changed().await.map_err(Fault::failed)?;
            tokio::time::sleep(SETTLE).await;
        }
    }

    async fn status_of(&self, snapshot: &Snapshot) -> Status {
        let status = Status {
            revision: String::new(),
            history: snapshot.history_revision,
            policy: self.approver.with_policy(|policy| Digest::of_json(&policy.version).to_string()).await,
            waiting: snapshot.waiting.len(),
            finished: snapshot.unseen.len(),
            connection: one_line(&connection_words(snapshot), 240),
            is_connected: snapshot.trouble.is_none() && snapshot.notice.is_none(),
            is_stopped: snapshot.stopped_since.is_some(),
            is_quiet: snapshot.do_not_disturb,
            is_set_up: Preferences::load(self.approver.home()).is_ok_and(|preferences| preferences.is_set_up),
            is_driven: self.is_driven,
            arming_ms: ARMING_DELAY.as_millis() as u64,
        };
        let versions: Vec<_> = snapshot.waiting.iter().map(|waiting| inbox::version(waiting)).collect();
        Status { revision: Digest::of_json(&(&status, versions)).to_string(), ..status }
    }

    pub(crate) async fn set_stopped(&self, on: bool) -> Result<(), Fault> {
        if on { Ok(self.approver.stop().await?) } else { self.carry_out(Command::Resume).await.map(drop) }
    }

    pub(crate) async fn set_quiet(&self, on: bool) -> Result<(), Fault> {
        Ok(self.approver.set_do_not_disturb(on).await?)
    }

    pub(crate) async fn quit(&self) -> Result<(), Fault> {
        self.host.quit();
        Ok(())
    }
}
