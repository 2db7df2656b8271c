//! Writing to the store. Nothing counts until [`Transaction::commit`] returns.

use countersign_core::id::CallId;
use countersign_core::keys::Keys;
use countersign_core::log::Continuation;
use countersign_core::time::Timestamp;
use countersign_core::to_json;
use countersign_inbox::Write;
use countersign_relay::database::Database;
use sqlx::query::Query;
use sqlx::sqlite::SqliteArguments;
use sqlx::{Sqlite, query};

use super::{DeviceRow, Result};

pub struct Transaction {
    pub(super) inner: sqlx::Transaction<'static, Sqlite>,
    pub(super) database: Database,
    /// When history counts as stored, and so when it is pruned.
    pub(super) stored: Timestamp,
}

impl Transaction {
    pub(super) async fn begin(database: Database) -> Result<Self> {
        Ok(Self {
            inner: database.pool.begin().await.map_err(|error| database.explain(error))?,
            database,
            stored: countersign_home::now(),
        })
    }

    pub fn stamped(self, stored: Timestamp) -> Self {
        Self { stored, ..self }
    }

    pub async fn commit(self) -> Result<()> {
        self.inner.commit().await.map_err(|error| self.database.explain(error))
    }

    /// Returns whether a row changed.
    pub(super) async fn run(&mut self, query: Query<'_, Sqlite, SqliteArguments>) -> Result<bool> {
        let done = query.execute(&mut *self.inner).await.map_err(|error| self.database.explain(error))?;
        Ok(done.rows_affected() > 0)
    }

    pub async fn put_device(&mut self, device: &DeviceRow) -> Result<()> {
        let put = query("INSERT OR REPLACE INTO device VALUES ($1, $2, $3, $4)").bind(device.id.to_string());
        self.run(put.bind(device.person.to_string()).bind(device.key_place).bind(&device.local_token)).await.map(drop)
    }

    pub async fn extend_log(&mut self, continuation: &Continuation) -> Result<()> {
        if continuation.replaces() {
            self.run(query("DELETE FROM log WHERE device = $1").bind(continuation.device.to_string())).await?;
        }
        for (entry, signed) in &continuation.entries {
            let insert = query("INSERT INTO log VALUES ($1, $2, $3)").bind(continuation.device.to_string());
            self.run(insert.bind(entry.index as i64).bind(signed.to_bytes())).await?;
        }
        Ok(())
    }

    pub async fn put_relay_secret(&mut self, relay: &str, sealed: &[u8]) -> Result<()> {
        self.run(query("INSERT OR REPLACE INTO relay_secrets VALUES ($1, $2)").bind(relay).bind(sealed)).await.map(drop)
    }

    /// Returns whether history, a conversation or the list of missed requests changed.
    pub async fn write(&mut self, keys: &Keys, write: &Write) -> Result<bool> {
        let with_id = |statement: &'static str, id: &CallId| query(statement).bind(id.to_string());
        match write {
            Write::Log(continuation) => self.extend_log(continuation).await.map(|()| false),
            Write::Admit(waiting, sent) => {
                let insert = "INSERT INTO inbox (id, sender, deadline, request) VALUES ($1, $2, $3, $4)";
                let insert = with_id(insert, &waiting.request.id).bind(to_json(&waiting.sender()));
                self.run(insert.bind(waiting.deadline.0).bind(sent.get())).await.map(|_| false)
            }
            Write::Close(id, _) => self.run(with_id("DELETE FROM inbox WHERE id = $1", id)).await.map(|_| false),
            Write::Answer(answer) => {
                let insert = with_id("INSERT INTO answers VALUES ($1, $2, $3, $4)", &answer.decision.binding.request);
                let insert = insert.bind(to_json(&answer.sender)).bind(answer.deadline.0);
                self.run(insert.bind(to_json(&answer.decision))).await.map(|_| false)
            }
            Write::ForgetAnswer(id) => self.run(with_id("DELETE FROM answers WHERE id = $1", id)).await.map(|_| false),
            Write::Uncollected(id) => self.mark_uncollected(keys, *id).await,
            Write::Keep { entries, is_confirmed } => self.keep(keys, entries.clone(), *is_confirmed).await,
            Write::Account(sender, arrived) => self.account_for(keys, sender, arrived.clone()).await,
            Write::Inherit(sandbox, events) => self.receive(keys, *sandbox, &(0..*events)).await.map(|_| true),
            Write::Miss(missed, request, sender) => {
                let put = with_id("INSERT OR REPLACE INTO missed VALUES ($1, $2, $3, $4, 0, $5)", &missed.id);
                self.run(put.bind(to_json(sender)).bind(missed.at.0).bind(missed.until.0).bind(to_json(request))).await
            }
            Write::AllowOnRetry { id, until } => {
                self.run(with_id("UPDATE missed SET is_allowed = 1, until = $2 WHERE id = $1", id).bind(until.0)).await
            }
            Write::Conversation(conversation) => self.put_conversation(conversation).await,
            Write::Moment(key, moment) => self.add_moment(*key, moment).await,
            Write::ForgetConversation(key) => self.forget_conversation(*key).await,
            Write::ForgetMissed(id) => self.run(with_id("DELETE FROM missed WHERE id = $1", id)).await,
        }
    }
}
