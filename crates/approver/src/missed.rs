//! Requests that ran out of time. The person can allow such a call once, for the agent's next try.

use std::sync::Arc;
use std::time::{Duration, Instant};

use countersign_core::id::{CallId, Digest};
use countersign_core::message::{Authority, Choice, Outcome, Request};
use countersign_core::time::Timestamp;
use countersign_home::now;

use crate::state::State;
use crate::store::Transaction;
use crate::waiting::Sender;
use crate::{Approver, Error, Waiting};

/// How long a missed request is listed, and then how long a yes waits for its retry.
const LIFE: Duration = Duration::from_secs(24 * 3600);

pub struct Missed {
    /// The whole request, as the dialog would have shown it. Its deadline is when it was missed.
    pub waiting: Waiting,
    pub is_allowed_on_retry: bool,
    /// When it is forgotten, and any yes with it.
    pub until: Timestamp,
}

/// The same for a request and its retry: this exact call, by this agent, in this folder of this sandbox.
fn retry_digest(request: &Request, sender: &Sender) -> Digest {
    let (binding, origin) = (request.binding(sender.sandbox.id), &request.origin);
    let place = (sender.invite, binding.sandbox, &origin.agent, &origin.project.id, &origin.directory);
    Digest::of_json(&(place, binding.action, binding.arguments))
}

impl Approver {
    /// Newest first. It changes only when [`Snapshot::history_revision`](crate::Snapshot::history_revision) does.
    pub async fn missed(&self) -> Result<Vec<Missed>, Error> {
        self.state.lock().await.missed(None).await
    }

    /// This is an answer, like [`Approver::answer`]: only the person may give it.
    pub async fn allow_on_retry(&self, id: CallId) -> Result<(), Error> {
        let mut state = self.state.lock().await;
        let call = state.digest_of_missed(id).await?;
        let is_retry = |waiting: &&Arc<Waiting>| {
            now() < waiting.deadline
                && waiting.sender.as_ref().is_some_and(|sender| retry_digest(&waiting.request, sender) == call)
        };
        if let Some(retry) = state.inbox.iter().find(is_retry).map(|waiting| waiting.request.id) {
            return state.answer(retry, Choice::Once.into()).await;
        }
        let mut transaction = state.store.begin().await?;
        transaction.allow_on_retry(call, now() + LIFE).await?;
        state.commit_missed(transaction).await
    }

    /// Takes it off the list, and withdraws any yes.
    pub async fn dismiss_missed(&self, id: CallId) -> Result<(), Error> {
        let mut state = self.state.lock().await;
        let call = state.digest_of_missed(id).await?;
        let mut transaction = state.store.begin().await?;
        transaction.remove_missed(call).await?;
        state.commit_missed(transaction).await
    }
}

impl State {
    async fn missed(&self, only: Option<CallId>) -> Result<Vec<Missed>, Error> {
        let rows = self.store.missed(only, now()).await?.into_iter();
        Ok(Vec::from_iter(rows.map(|row| Missed {
            waiting: self.waiting(Arc::new(row.request), row.sender, row.at, Instant::now()),
            is_allowed_on_retry: row.is_allowed,
            until: row.until,
        })))
    }

    pub async fn one_missed(&self, id: CallId) -> Result<Missed, Error> {
        self.missed(Some(id)).await?.pop().ok_or_else(|| not_missed(id))
    }

    async fn digest_of_missed(&self, id: CallId) -> Result<Digest, Error> {
        let row = self.store.missed(Some(id), now()).await?.pop().ok_or_else(|| not_missed(id))?;
        Ok(retry_digest(&row.request, &row.sender))
    }

    async fn commit_missed(&mut self, transaction: Transaction) -> Result<(), Error> {
        transaction.commit().await?;
        self.history_revision += 1;
        self.show();
        Ok(())
    }

    /// The person's yes, if this is the retry of a call that they allowed after missing it.
    pub async fn allowed_on_retry(&self, request: &Request, sender: &Sender) -> Result<Option<Outcome>, Error> {
        let is_allowed = self.store.has_missed(sender).await?
            && self.store.is_allowed_on_retry(retry_digest(request, sender), now()).await?;
        let by = Authority::Person { device: self.keys.id(), choice: Choice::Once, reason: None };
        Ok(is_allowed.then_some(Outcome::Allowed(by)))
    }

    pub async fn forget_old_missed(&mut self) -> Result<(), Error> {
        let mut transaction = self.store.begin().await?;
        if transaction.remove_missed_due_before(now()).await? { self.commit_missed(transaction).await } else { Ok(()) }
    }
}

/// Lists a request that ends unanswered. One that is decided takes the same call off the list, and uses up its yes.
pub async fn note(transaction: &mut Transaction, waiting: &Waiting, outcome: &Outcome) -> Result<(), Error> {
    let Some(sender) = &waiting.sender else { return Ok(()) };
    let call = || retry_digest(&waiting.request, sender);
    match outcome {
        Outcome::Unanswered | Outcome::Unreachable { .. } => {
            let at = waiting.deadline.min(now());
            transaction.add_missed(call(), &waiting.request, sender, [at, now() + LIFE]).await?;
        }
        Outcome::Allowed(_) | Outcome::Denied(_) => transaction.remove_missed(call()).await?,
        Outcome::Cancelled | Outcome::Failed { .. } => {}
    }
    Ok(())
}

fn not_missed(id: CallId) -> Error {
    Error::Failed(format!("no missed request has the id {id}: it has been retried since, or is more than a day old"))
}
