//! Conversations, and the moments of their stories that are not calls.

use countersign_core::call::SessionKey;
use countersign_core::time::Timestamp;
use countersign_core::to_json;
use countersign_inbox::conversations::{Conversation, Moment};
use sqlx::{query, query_scalar};

use super::{Reader, Result, Store, Transaction};

impl Store {
    /// One that cannot be read is left out, since it only informs. Its next call lists it again.
    pub async fn conversations(&self) -> Result<Vec<Conversation>> {
        let rows = query_scalar::<_, String>("SELECT body FROM conversations").fetch_all(&self.0.pool).await;
        let read = |body: &String| {
            serde_json::from_str(body).inspect_err(|_| tracing::warn!("a stored conversation cannot be read")).ok()
        };
        Ok(self.explained(rows)?.iter().filter_map(read).collect())
    }
}

impl Reader {
    /// The latest `count`, newest first.
    pub(crate) async fn moments(&self, key: SessionKey, count: u32) -> Result<Vec<Moment>> {
        let rows =
            query_scalar::<_, String>("SELECT body FROM moments WHERE conversation = $1 ORDER BY at DESC LIMIT $2");
        let rows = rows.bind(key.to_string()).bind(count).fetch_all(&self.store.0.pool).await;
        self.store.explained(rows)?.iter().map(|body| self.store.decode(body)).collect()
    }
}

impl Transaction {
    pub(super) async fn put_conversation(&mut self, conversation: &Conversation) -> Result<bool> {
        let put = query("INSERT OR REPLACE INTO conversations VALUES ($1, $2)").bind(conversation.key.to_string());
        self.run(put.bind(to_json(conversation))).await
    }

    pub(super) async fn add_moment(&mut self, key: SessionKey, moment: &Moment) -> Result<bool> {
        let add = query("INSERT OR IGNORE INTO moments VALUES ($1, $2, $3, $4, $5)").bind(key.to_string());
        self.run(add.bind(moment.at.0).bind(moment.ending.is_none()).bind(self.stored.0).bind(to_json(moment))).await
    }

    pub(super) async fn forget_conversation(&mut self, key: SessionKey) -> Result<bool> {
        self.run(query("DELETE FROM moments WHERE conversation = $1").bind(key.to_string())).await?;
        self.run(query("DELETE FROM conversations WHERE key = $1").bind(key.to_string())).await
    }

    /// Deletes those that were stored before `oldest`, and returns whether there were any.
    pub async fn prune_moments(&mut self, oldest: Timestamp) -> Result<bool> {
        self.run(query("DELETE FROM moments WHERE stored < $1").bind(oldest.0)).await
    }
}
