//! Pruning history, and filling it for a benchmark.

use std::time::Duration;

use countersign_core::keys::Keys;
use countersign_core::message::Record;
use countersign_core::token::Token;
use countersign_home::Home;
use countersign_inbox::entry::StoredEntry;

use crate::state::State;
use crate::{Error, Front, start, vault};

const FILLED_AT_ONCE: usize = 10_000;

impl State {
    /// Deletes some of what is past its time, and returns how soon to look again.
    pub async fn prune(&mut self) -> Result<Duration, Error> {
        let Some(keep) = self.policy().settings.history_seconds.map(Duration::from_secs) else {
            return Ok(Duration::MAX);
        };
        let (mut transaction, oldest) = (self.store.begin().await?, self.timekeeper.older_than(keep));
        let had_moments = transaction.prune_moments(oldest).await?;
        if !transaction.prune(&self.keys, oldest).await? && !had_moments {
            return Ok(keep.max(Duration::from_secs(1)));
        }
        transaction.commit().await?;
        self.history_revision += 1;
        self.checkpoint_soon();
        Ok(Duration::from_millis(20))
    }
}

/// Stores `records` as if this home's own gates had reported them. It needs the device's key, and no approver running.
pub async fn fill(home: &Home, mut records: impl Iterator<Item = Record>) -> Result<(), Error> {
    let _alone = start::claim(home, Front::Desktop)?;
    let store = start::open_store(home).await?;
    let device = store.device().await?.ok_or_else(|| Error::Failed("start an approver in this home first".into()))?;
    let keys = Keys::new(&vault::load(home, device.key_place, device.id).await?);
    let invite = Token::decode(&device.local_token).ok().map(|token| token.invite);
    loop {
        let kept = |record| StoredEntry::Call { record: Box::new(record), invite, sandbox: None };
        let batch: Vec<_> = records.by_ref().take(FILLED_AT_ONCE).map(kept).collect();
        if batch.is_empty() {
            store.close().await;
            return Ok(());
        }
        let mut transaction = store.begin().await?;
        transaction.keep(&keys, batch, true).await?;
        transaction.commit().await?;
    }
}
