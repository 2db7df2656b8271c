//! The stored side of missed requests. Each is filed under the digest that its retry will have.

use countersign_core::id::{CallId, Digest};
use countersign_core::message::Request;
use countersign_core::time::Timestamp;
use countersign_core::to_json;
use sqlx::{query, query_as, query_scalar};

use super::{Result, Store, Transaction};
use crate::waiting::Sender;

/// Older ones are left to history.
const MOST_MISSED: i64 = 200;

pub struct MissedRow {
    pub request: Request,
    pub sender: Sender,
    pub at: Timestamp,
    pub until: Timestamp,
    pub is_allowed: bool,
}

impl Store {
    /// Newest first: all of them, or `only` that one.
    pub async fn missed(&self, only: Option<CallId>, now: Timestamp) -> Result<Vec<MissedRow>> {
        let rows = query_as::<_, (String, String, i64, i64, bool)>(
            "SELECT request, sender, at, until, is_allowed FROM missed
             WHERE until > $1 AND ($2 IS NULL OR id = $2) ORDER BY at DESC",
        );
        let rows =
            self.explained(rows.bind(now.0).bind(only.map(|id| id.to_string())).fetch_all(&self.0.pool).await)?;
        let row = |(request, sender, at, until, is_allowed): (String, String, i64, i64, bool)| {
            let (request, sender) = (self.decode(&request)?, self.decode(&sender)?);
            Ok(MissedRow { request, sender, at: Timestamp(at), until: Timestamp(until), is_allowed })
        };
        rows.into_iter().map(row).collect()
    }

    /// Whether this sandbox has missed any request that may still be retried.
    pub async fn has_missed(&self, sender: &Sender) -> Result<bool> {
        let exists = query_scalar("SELECT EXISTS (SELECT 1 FROM missed WHERE sender ->> '$.sandbox.id' = $1)");
        self.explained(exists.bind(sender.sandbox.id.to_string()).fetch_one(&self.0.pool).await)
    }

    pub async fn is_allowed_on_retry(&self, call: Digest, now: Timestamp) -> Result<bool> {
        let exists = query_scalar("SELECT EXISTS (SELECT 1 FROM missed WHERE call = $1 AND is_allowed AND until > $2)");
        self.explained(exists.bind(call.to_string()).bind(now.0).fetch_one(&self.0.pool).await)
    }
}

impl Transaction {
    /// A yes that the person has already given to the same call stands.
    pub async fn add_missed(
        &mut self,
        call: Digest,
        request: &Request,
        sender: &Sender,
        times: [Timestamp; 2],
    ) -> Result<()> {
        self.run(query("DELETE FROM missed WHERE call = $1 AND NOT is_allowed").bind(call.to_string())).await?;
        let put = query("INSERT OR IGNORE INTO missed VALUES ($1, $2, $3, $4, $5, 0, $6)").bind(call.to_string());
        let put = put.bind(request.id.to_string()).bind(to_json(sender)).bind(times[0].0).bind(times[1].0);
        self.run(put.bind(to_json(request))).await?;
        let trim = query(
            "DELETE FROM missed WHERE call IN
             (SELECT call FROM missed WHERE NOT is_allowed ORDER BY at DESC LIMIT -1 OFFSET $1)",
        );
        self.run(trim.bind(MOST_MISSED)).await.map(drop)
    }

    pub async fn allow_on_retry(&mut self, call: Digest, until: Timestamp) -> Result<()> {
        let allow = query("UPDATE missed SET is_allowed = 1, until = $2 WHERE call = $1");
        self.run(allow.bind(call.to_string()).bind(until.0)).await.map(drop)
    }

    pub async fn remove_missed(&mut self, call: Digest) -> Result<()> {
        self.run(query("DELETE FROM missed WHERE call = $1").bind(call.to_string())).await.map(drop)
    }

    /// Returns whether there were any.
    pub async fn remove_missed_due_before(&mut self, time: Timestamp) -> Result<bool> {
        self.run(query("DELETE FROM missed WHERE until <= $1").bind(time.0)).await
    }
}
