//! The open database, of either kind: its connections, its clock and its failures.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use countersign_core::time::Timestamp;
use rand::Rng;
use sqlx::migrate::Migrator;

use super::Result;
use super::postgres::Cluster;
use super::sql::{Pool, Row, Value};
use crate::database::{Database, DatabaseError, Survives};
use crate::monitor::Monitor;

static MIGRATIONS: Migrator = sqlx::migrate!("migrations/sqlite");

/// A database that has gone without a word must not hold up its clients for ever.
const TIMEOUT: Duration = Duration::from_secs(30);

pub enum Storage {
    Sqlite(PathBuf, Survives),
    /// A `postgres://` URL.
    Postgres(String),
}

#[expect(clippy::large_enum_variant, reason = "a relay has only one")]
pub enum Kind {
    Sqlite(Database),
    Postgres(Cluster),
}

pub struct Backend {
    pub kind: Kind,
    pub writer: Pool,
    /// Apart from the writer, so that no read waits for the disk.
    pub readers: Pool,
    pub monitor: Arc<Monitor>,
}

impl Backend {
    pub async fn open(storage: Storage, monitor: Arc<Monitor>) -> std::result::Result<Self, DatabaseError> {
        let (kind, writer, readers) = match storage {
            Storage::Sqlite(path, survives) => {
                let database = Database::open(&path, &MIGRATIONS, survives).await?;
                let (writer, readers) = (database.pool.clone(), Database::open_to_read(&path, &MIGRATIONS).await?.pool);
                (Kind::Sqlite(database), Pool::Sqlite(writer), Pool::Sqlite(readers))
            }
            Storage::Postgres(url) => {
                let cluster = Cluster::join(&url).await?;
                let (writer, readers) = (cluster.pool(1), cluster.pool(3));
                (Kind::Postgres(cluster), Pool::Postgres(writer), Pool::Postgres(readers))
            }
        };
        Ok(Self { kind, writer, readers, monitor })
    }

    /// For a write outside a batch. PostgreSQL's writer belongs to the thread that stores the batches.
    pub fn for_lone_writes(&self) -> &Pool {
        if matches!(self.kind, Kind::Sqlite(_)) { &self.writer } else { &self.readers }
    }

    /// The first node to start draws it.
    pub async fn ticket_key(&self) -> sqlx::Result<[u8; 64]> {
        let mut drawn = [0; 64];
        rand::rng().fill_bytes(&mut drawn);
        let insert = "INSERT INTO relay VALUES (1, $1) ON CONFLICT DO NOTHING";
        self.for_lone_writes().rows::<()>(insert, &[Value::Bytes(&drawn)]).await?;
        let key = self.for_lone_writes().rows::<(Vec<u8>,)>("SELECT ticket_key FROM relay", &[]).await?.pop();
        key.and_then(|key| key.0.try_into().ok()).ok_or(sqlx::Error::RowNotFound)
    }

    pub fn now(&self) -> Timestamp {
        match &self.kind {
            Kind::Sqlite(_) => countersign_home::now(),
            Kind::Postgres(cluster) => Timestamp(countersign_home::now().0 + cluster.clock_ahead_ms.load(Relaxed)),
        }
    }

    pub async fn is_ready(&self) -> bool {
        match &self.kind {
            Kind::Sqlite(_) => self.read::<()>("SELECT id FROM relay", &[]).await.is_ok(),
            // This changes nothing, and a server that only reads refuses it.
            Kind::Postgres(cluster) => {
                let write = self.readers.rows::<()>("DELETE FROM relay WHERE false", &[]);
                cluster.is_listening.load(Relaxed) && self.attempt(write).await.is_ok()
            }
        }
    }

    pub async fn read<T: Row>(&self, sql: &str, values: &[Value<'_>]) -> Result<Vec<T>> {
        self.attempt(self.readers.rows(sql, values)).await
    }

    pub async fn attempt<T>(&self, work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        let mut work = std::pin::pin!(work);
        let done = tokio::time::timeout(TIMEOUT, &mut work).await.unwrap_or_else(|_| {
            if let Kind::Postgres(cluster) = &self.kind {
                cluster.timed_out_ms.store(countersign_home::now().0, Relaxed);
            }
            Err(std::io::Error::from(std::io::ErrorKind::TimedOut).into())
        });
        done.map_err(|error| self.failed(error))
    }

    pub fn failed(&self, error: sqlx::Error) -> Arc<DatabaseError> {
        if let Kind::Postgres(cluster) = &self.kind {
            cluster.note(&error);
        }
        let error = self.explain(error);
        self.monitor.database_failed(&error);
        Arc::new(error)
    }

    pub fn explain(&self, error: sqlx::Error) -> DatabaseError {
        match &self.kind {
            Kind::Sqlite(database) => database.explain(error),
            Kind::Postgres(_) => super::postgres::explain(error),
        }
    }
}
