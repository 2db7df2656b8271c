//! Opening a SQLite file, and saying plainly what is wrong with one.

use std::path::{Path, PathBuf};

use countersign_home::files;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{Error, SqlitePool};

/// SQLite's primary result codes.
const CORRUPT: u32 = 11;
const FULL: u32 = 13;
const NOT_A_DATABASE: u32 = 26;

/// Reading a larger file through would hold up the start. Damage in one is reported when it is met.
const CHECKED_BYTES: u64 = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum DatabaseError {
    #[error(
        "the database {path} is damaged ({why}); it has been left as it is, so put that one file back from a backup, or start afresh in another place"
    )]
    Damaged { path: PathBuf, why: String },
    #[error("cannot write to {0}: the disk is full, so free some space and try again")]
    Full(PathBuf),
    #[error("the database {0} was written by a newer Countersign; upgrade this one")]
    Newer(PathBuf),
    #[error("cannot use the database {path}: {why}")]
    Other { path: PathBuf, why: String },
    #[error("cannot use PostgreSQL ({0}); check that it is running, and the URL given as --database")]
    Server(String),
}

/// What a committed write survives.
#[derive(Clone, Copy)]
pub enum Survives {
    PowerLoss,
    ProcessCrash,
}

#[derive(Clone)]
pub struct Database {
    pub pool: SqlitePool,
    path: PathBuf,
}

impl Database {
    /// Opens the file, or creates it, and brings its schema up to date.
    pub async fn open(path: &Path, migrations: &Migrator, survives: Survives) -> Result<Self, DatabaseError> {
        // SQLite would create it readable by all; its journal files copy this mode.
        if !path.exists() {
            let created = files::private().create(true).open(path);
            created.map_err(|error| explain(path, Error::Io(error)))?;
        }
        let synchronous = match survives {
            Survives::PowerLoss => SqliteSynchronous::Full,
            Survives::ProcessCrash => SqliteSynchronous::Normal,
        };
        let options = SqliteConnectOptions::new().journal_mode(SqliteJournalMode::Wal).synchronous(synchronous);
        // On macOS a plain sync stops at the drive's cache.
        let options = options.pragma("fullfsync", "ON");
        let database = Self::connect(path, options).await?;
        let prepared = database.prepare(migrations, survives).await;
        if prepared.is_err() {
            database.pool.close().await;
        }
        prepared.map(|()| database)
    }

    async fn prepare(&self, migrations: &Migrator, survives: Survives) -> Result<(), DatabaseError> {
        let (database, path) = (self, &self.path);
        // One that need not last is made anew if it is damaged, and that can only be done now.
        if matches!(survives, Survives::ProcessCrash) || path.metadata().is_ok_and(|file| file.len() <= CHECKED_BYTES) {
            let check = sqlx::query_scalar::<_, String>("PRAGMA quick_check(1)").fetch_one(&database.pool).await;
            match check.map_err(|error| database.explain(error))? {
                verdict if verdict == "ok" => {}
                why => return Err(database.damaged(why.replace('\n', " "))),
            }
        }
        migrations.run(&database.pool).await.map_err(|error| match error {
            MigrateError::VersionMissing(_) => DatabaseError::Newer(path.to_owned()),
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => database.explain(error),
            other => database.damaged(other),
        })
    }

    /// Moves all that is in the write-ahead log into the file, and empties the log, which holds deleted rows too.
    ///
    /// Returns `false` if a reader is in the way.
    pub async fn checkpoint(&self) -> Result<bool, DatabaseError> {
        let run = async {
            let mut connection = self.pool.acquire().await?;
            sqlx::query("PRAGMA busy_timeout = 0").execute(&mut *connection).await?;
            let checkpoint = sqlx::query_scalar::<_, i64>("PRAGMA wal_checkpoint(TRUNCATE)");
            let busy = checkpoint.fetch_one(&mut *connection).await;
            sqlx::query("PRAGMA busy_timeout = 5000").execute(&mut *connection).await?;
            busy
        };
        run.await.map(|busy| busy == 0).map_err(|error| self.explain(error))
    }

    /// Opens a file that another process may be writing.
    pub async fn open_to_read(path: &Path, migrations: &Migrator) -> Result<Self, DatabaseError> {
        let database = Self::connect(path, SqliteConnectOptions::new().read_only(true)).await?;
        let version = sqlx::query_scalar::<_, i64>("SELECT max(version) FROM _sqlx_migrations");
        let version = version.fetch_one(&database.pool).await.map_err(|error| database.damaged(error))?;
        if migrations.version_exists(version) { Ok(database) } else { Err(DatabaseError::Newer(path.to_owned())) }
    }

    async fn connect(path: &Path, options: SqliteConnectOptions) -> Result<Self, DatabaseError> {
        let options = options.filename(path).statement_cache_capacity(256);
        // SQLite has one writer at a time; queueing for one connection is cheaper than its busy-waiting.
        let pool = SqlitePoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
        let pool = pool.test_before_acquire(false).connect_with(options).await;
        Ok(Self { pool: pool.map_err(|error| explain(path, error))?, path: path.to_owned() })
    }

    pub fn explain(&self, error: Error) -> DatabaseError {
        explain(&self.path, error)
    }

    pub fn damaged(&self, why: impl ToString) -> DatabaseError {
        DatabaseError::Damaged { path: self.path.clone(), why: why.to_string() }
    }
}

/// Keeps a damaged file as `NAME.damaged`, so that a new one can be made.
pub fn set_aside(path: &Path) -> Result<(), DatabaseError> {
    let beside = |ending: &str| {
        let mut name = path.as_os_str().to_owned();
        name.push(ending);
        name
    };
    let logs = ["-wal", "-shm"].iter().try_for_each(|log| files::optional(std::fs::remove_file(beside(log))).map(drop));
    logs.and_then(|()| std::fs::rename(path, beside(".damaged"))).map_err(|error| explain(path, Error::Io(error)))
}

fn explain(path: &Path, error: Error) -> DatabaseError {
    let path = path.to_owned();
    let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
    let why = error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().to_owned());
    match (code.map(|extended| extended & 0xff), &error) {
        (Some(FULL), _) => DatabaseError::Full(path),
        (_, Error::Io(error)) if error.kind() == std::io::ErrorKind::StorageFull => DatabaseError::Full(path),
        (Some(CORRUPT | NOT_A_DATABASE), _) | (_, Error::ColumnDecode { .. } | Error::Decode(_)) => {
            DatabaseError::Damaged { path, why }
        }
        _ if files::is_disk_full(&path) => DatabaseError::Full(path),
        _ => DatabaseError::Other { path, why },
    }
}
