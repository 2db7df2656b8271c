//! Requests that ran out of time, read from the store for a screen to show.

use countersign_core::id::CallId;
use countersign_core::time::Timestamp;
use countersign_inbox::{Event, Rejected, Waiting};

use crate::state::State;
use crate::{Approver, Error};

pub struct Missed {
    /// The whole request, as the dialog would have shown it. Its deadline is when it was missed.
    pub waiting: Waiting,
    pub is_allowed_on_retry: bool,
    /// When it is forgotten, and any yes with it.
    pub until: Timestamp,
}

impl Approver {
    /// Newest first. It changes only when [`Snapshot::history_revision`](crate::Snapshot::history_revision) does.
    pub async fn missed(&self) -> Result<Vec<Missed>, Error> {
        self.state.lock().await.missed(None).await
    }

    /// This is an answer, like [`Approver::answer`]: only the person may give it.
    pub async fn allow_on_retry(&self, id: CallId) -> Result<(), Error> {
        self.state.lock().await.run(Event::AllowOnRetry(id)).await
    }

    /// Takes it off the list, and withdraws any yes.
    pub async fn dismiss_missed(&self, id: CallId) -> Result<(), Error> {
        self.state.lock().await.run(Event::DismissMissed(id)).await
    }
}

impl State {
    async fn missed(&self, only: Option<CallId>) -> Result<Vec<Missed>, Error> {
        let (rows, now) = (self.store.missed(only).await?, self.now());
        let live = rows.into_iter().filter(|(missed, _)| now.time < missed.until);
        Ok(Vec::from_iter(live.map(|(missed, received)| Missed {
            waiting: self.inbox.view_of(received, missed.at, now, &mut rand::rng()),
            is_allowed_on_retry: missed.is_allowed,
            until: missed.until,
        })))
    }

    pub async fn one_missed(&self, id: CallId) -> Result<Missed, Error> {
        Ok(self.missed(Some(id)).await?.pop().ok_or(Rejected::NotMissed(id))?)
    }
}
