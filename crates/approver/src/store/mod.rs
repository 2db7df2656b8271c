//! The approver's SQLite database.

mod conversations;
mod forwarded;
mod keep;
mod prune;
mod reader;
mod search;
mod tallies;
mod transaction;
mod verify;

use std::collections::BTreeMap;
use std::path::PathBuf;

use countersign_core::id::{CallId, KeyId};
use countersign_core::log::Logs;
use countersign_core::signed::Signed;
use countersign_core::time::Timestamp;
use countersign_home::Home;
use countersign_inbox::{MissedCall, Received, StoredAnswer};
use countersign_relay::database::{Database, DatabaseError, Survives};
use serde::Deserialize;
use sqlx::migrate::Migrator;
use sqlx::{query_as, query_scalar};

pub use self::reader::Reader;
pub use self::transaction::Transaction;
use crate::vault::Place;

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
        let store = Self(Database::open(&Self::path(home), &MIGRATIONS, Survives::PowerLoss).await?);
        // The inbox holds requests unmasked, and pruned history is meant to be gone.
        store.explained(sqlx::query("PRAGMA secure_delete = ON").execute(&store.0.pool).await)?;
        Ok(store)
    }

    pub async fn close(self) {
        self.0.pool.close().await;
    }

    /// Returns `false` if a reader is in the way.
    pub async fn checkpoint(&self) -> Result<bool> {
        self.0.checkpoint().await
    }

    pub async fn begin(&self) -> Result<Transaction> {
        Transaction::begin(self.0.clone()).await
    }

    fn explained<T>(&self, result: sqlx::Result<T>) -> Result<T> {
        result.map_err(|error| self.0.explain(error))
    }

    fn decode<'a, T: Deserialize<'a>>(&self, json: &'a str) -> Result<T> {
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

    fn read_request(&self, request: &str, sender: &str) -> Result<Received> {
        Received::read(self.decode(request)?, self.decode(sender)?).map_err(|error| self.0.damaged(error))
    }

    /// Oldest first, each with its deadline by this machine's clock.
    pub async fn inbox(&self) -> Result<Vec<(Received, Timestamp)>> {
        let rows = query_as::<_, (String, String, i64)>("SELECT request, sender, deadline FROM inbox ORDER BY seq");
        let rows = self.explained(rows.fetch_all(&self.0.pool).await)?;
        rows.iter()
            .map(|(request, sender, deadline)| Ok((self.read_request(request, sender)?, Timestamp(*deadline))))
            .collect()
    }

    pub async fn answers(&self) -> Result<Vec<StoredAnswer>> {
        let rows = query_as::<_, (String, String, i64)>("SELECT decision, sender, deadline FROM answers");
        let answer = |(decision, sender, deadline): &(String, String, i64)| {
            Ok(StoredAnswer {
                decision: self.decode(decision)?,
                sender: self.decode(sender)?,
                deadline: Timestamp(*deadline),
                is_uncollected: false,
            })
        };
        self.explained(rows.fetch_all(&self.0.pool).await)?.iter().map(answer).collect()
    }

    /// Newest first: all of them, or `only` that one.
    pub async fn missed(&self, only: Option<CallId>) -> Result<Vec<(MissedCall, Received)>> {
        let rows = query_as::<_, (String, String, i64, i64, bool)>(
            "SELECT request, sender, at, until, is_allowed FROM missed WHERE $1 IS NULL OR id = $1 ORDER BY at DESC",
        );
        let missed = |(request, sender, at, until, is_allowed): (String, String, i64, i64, bool)| {
            let received = self.read_request(&request, &sender)?;
            let (at, until) = (Timestamp(at), Timestamp(until));
            Ok((MissedCall::new(&received.request, &received.sender, at, until, is_allowed), received))
        };
        let rows = rows.bind(only.map(|id| id.to_string())).fetch_all(&self.0.pool).await;
        self.explained(rows)?.into_iter().map(missed).collect()
    }

    pub async fn is_settled(&self, id: CallId) -> Result<bool> {
        let exists = query_scalar(
            "SELECT EXISTS (SELECT 1 FROM history WHERE id = $1) OR EXISTS (SELECT 1 FROM answers WHERE id = $1)",
        );
        self.explained(exists.bind(id.to_string()).fetch_one(&self.0.pool).await)
    }
}
