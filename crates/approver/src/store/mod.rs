//! The approver's SQLite database.

mod reader;
mod transaction;

use std::collections::BTreeMap;
use std::path::PathBuf;

use countersign_core::id::{CallId, KeyId};
use countersign_core::log::Logs;
use countersign_core::message::{Decision, Request};
use countersign_core::signed::Signed;
use countersign_core::time::Timestamp;
use countersign_home::Home;
use countersign_relay::database::{Database, DatabaseError, Survives};
use serde::de::DeserializeOwned;
use sqlx::migrate::Migrator;
use sqlx::{query_as, query_scalar};

pub use self::reader::Reader;
pub use self::transaction::Transaction;
use crate::sync::Kept;
use crate::vault::Place;
use crate::waiting::Sender;

static MIGRATIONS: Migrator = sqlx::migrate!();

type Result<T> = std::result::Result<T, DatabaseError>;

pub struct DeviceRow {
    pub id: KeyId,
    pub person: KeyId,
    pub key_place: Place,
    pub local_token: String,
}

pub struct Store(Database);

impl Store {
    pub fn path(home: &Home) -> PathBuf {
        home.approver_folder().join("approver.db")
    }

    pub async fn open(home: &Home) -> Result<Self> {
        Database::open(&Self::path(home), &MIGRATIONS, Survives::PowerLoss).await.map(Self)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        Transaction::begin(self.0.clone()).await
    }

    fn explained<T>(&self, result: sqlx::Result<T>) -> Result<T> {
        result.map_err(|error| self.0.explain(error))
    }

    fn decode<T: DeserializeOwned>(&self, json: &str) -> Result<T> {
        serde_json::from_str(json).map_err(|error| self.0.damaged(error))
    }

    fn key(&self, hex: &str) -> Result<KeyId> {
        hex.parse().map_err(|error| self.0.damaged(error))
    }

    pub async fn device(&self) -> Result<Option<DeviceRow>> {
        let row =
            query_as::<_, (String, String, Place, String)>("SELECT id, person, key_place, local_token FROM device");
        let Some((id, person, key_place, local_token)) = self.explained(row.fetch_optional(&self.0.pool).await)? else {
            return Ok(None);
        };
        Ok(Some(DeviceRow { id: self.key(&id)?, person: self.key(&person)?, key_place, local_token }))
    }

    /// The logs, with their chains and signatures checked: a rule that was written into the file by hand fails here.
    pub async fn logs(&self) -> Result<Logs> {
        let rows = query_as::<_, (String, Vec<u8>)>("SELECT device, entry FROM log ORDER BY device, idx");
        let mut by_device = BTreeMap::<_, Vec<_>>::new();
        for (device, entry) in self.explained(rows.fetch_all(&self.0.pool).await)? {
            by_device
                .entry(device)
                .or_default()
                .push(Signed::from_bytes(&entry).map_err(|error| self.0.damaged(error))?);
        }
        let mut logs = Logs::default();
        for (device, entries) in by_device {
            logs.add(logs.check(self.key(&device)?, entries).map_err(|error| self.0.damaged(error))?);
        }
        Ok(logs)
    }

    pub async fn relay_secrets(&self) -> Result<Vec<(String, Vec<u8>)>> {
        self.explained(query_as("SELECT relay, sealed FROM relay_secrets").fetch_all(&self.0.pool).await)
    }

    /// Oldest first, each with its deadline by this machine's clock.
    pub async fn inbox(&self) -> Result<Vec<(Request, Sender, Timestamp)>> {
        let rows = query_as::<_, (String, String, i64)>("SELECT request, sender, deadline FROM inbox ORDER BY seq");
        let rows = self.explained(rows.fetch_all(&self.0.pool).await)?;
        rows.iter()
            .map(|(request, sender, deadline)| Ok((self.decode(request)?, self.decode(sender)?, Timestamp(*deadline))))
            .collect()
    }

    /// The answers that a gate may still be waiting for: all of them, or the one to request `only`.
    pub async fn answers(&self, only: Option<CallId>, now: Timestamp) -> Result<Vec<(Decision, Sender)>> {
        let rows = query_as::<_, (String, String)>(
            "SELECT decision, sender FROM answers WHERE deadline > $1 AND ($2 IS NULL OR id = $2)",
        );
        let rows = rows.bind(now.0).bind(only.map(|id| id.to_string())).fetch_all(&self.0.pool).await;
        self.explained(rows)?
            .iter()
            .map(|(decision, sender)| Ok((self.decode(decision)?, self.decode(sender)?)))
            .collect()
    }

    /// Where to start reading history so as to get only the latest `count` entries.
    pub async fn before_latest(&self, count: u32) -> Result<i64> {
        let seq = query_scalar("SELECT seq FROM history ORDER BY seq DESC LIMIT 1 OFFSET $1").bind(count);
        Ok(self.explained(seq.fetch_optional(&self.0.pool).await)?.unwrap_or(0))
    }

    /// Up to `count` entries that follow the one numbered `after`, oldest first, each with its number.
    pub async fn history(&self, after: i64, count: u32) -> Result<Vec<(i64, Kept)>> {
        type Row = (i64, Option<String>, Option<String>, String);
        let rows =
            query_as::<_, Row>("SELECT seq, invite, sandbox, record FROM history WHERE seq > $1 ORDER BY seq LIMIT $2");
        let kept = |(seq, invite, sandbox, record): Row| {
            let (invite, sandbox) = (invite.and_then(|id| id.parse().ok()), sandbox.and_then(|id| id.parse().ok()));
            Ok((seq, Kept { record: self.decode(&record)?, invite, sandbox }))
        };
        self.explained(rows.bind(after).bind(count).fetch_all(&self.0.pool).await)?.into_iter().map(kept).collect()
    }

    pub async fn is_in_history(&self, id: CallId) -> Result<bool> {
        let exists = query_scalar("SELECT EXISTS (SELECT 1 FROM history WHERE id = $1)").bind(id.to_string());
        self.explained(exists.fetch_one(&self.0.pool).await)
    }
}
