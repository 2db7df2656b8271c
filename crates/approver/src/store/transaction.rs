//! Writing to the store. Nothing counts until [`Transaction::commit`] returns.

use std::collections::HashSet;

use countersign_core::id::CallId;
use countersign_core::log::Continuation;
use countersign_core::message::{Decision, Request};
use countersign_core::time::Timestamp;
use countersign_core::to_json;
use countersign_relay::database::Database;
use sqlx::query::Query;
use sqlx::sqlite::SqliteArguments;
use sqlx::{Sqlite, query};

use super::{DeviceRow, Result};
use crate::waiting::Sender;

pub struct Transaction {
    pub(super) inner: sqlx::Transaction<'static, Sqlite>,
    pub(super) database: Database,
}

impl Transaction {
    pub(super) async fn begin(database: Database) -> Result<Self> {
        Ok(Self { inner: database.pool.begin().await.map_err(|error| database.explain(error))?, database })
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
        for (entry, signed) in &continuation.entries {
            let insert = query("INSERT INTO log VALUES ($1, $2, $3)").bind(continuation.device.to_string());
            self.run(insert.bind(entry.index as i64).bind(signed.to_bytes())).await?;
        }
        Ok(())
    }

    pub async fn put_relay_secret(&mut self, relay: &str, sealed: &[u8]) -> Result<()> {
        self.run(query("INSERT OR REPLACE INTO relay_secrets VALUES ($1, $2)").bind(relay).bind(sealed)).await.map(drop)
    }

    pub async fn add_to_inbox(&mut self, request: &Request, sender: &Sender, deadline: Timestamp) -> Result<()> {
        let insert = query("INSERT INTO inbox (id, sender, deadline, request) VALUES ($1, $2, $3, $4)");
        let insert = insert.bind(request.id.to_string()).bind(to_json(sender)).bind(deadline.0).bind(to_json(request));
        self.run(insert).await.map(drop)
    }

    pub async fn remove_from_inbox(&mut self, id: CallId) -> Result<()> {
        self.run(query("DELETE FROM inbox WHERE id = $1").bind(id.to_string())).await.map(drop)
    }

    pub async fn add_answer(&mut self, decision: &Decision, sender: &Sender, deadline: Timestamp) -> Result<()> {
        let insert = query("INSERT INTO answers VALUES ($1, $2, $3, $4)").bind(decision.binding.request.to_string());
        self.run(insert.bind(to_json(sender)).bind(deadline.0).bind(to_json(decision))).await.map(drop)
    }

    /// Forgets the requests and answers of calls whose gate has reported their outcome.
    pub async fn remove_received(&mut self, ids: &HashSet<CallId>) -> Result<()> {
        self.run(query("DELETE FROM inbox WHERE id IN (SELECT value FROM json_each($1))").bind(to_json(ids))).await?;
        let answers = query("DELETE FROM answers WHERE id IN (SELECT value FROM json_each($1))");
        self.run(answers.bind(to_json(ids))).await.map(drop)
    }

    pub async fn remove_answers_due_before(&mut self, time: Timestamp) -> Result<()> {
        self.run(query("DELETE FROM answers WHERE deadline < $1").bind(time.0)).await.map(drop)
    }
}
