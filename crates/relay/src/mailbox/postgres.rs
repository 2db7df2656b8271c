//! What lets several nodes share one PostgreSQL: they wake each other, and go by its clock.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use countersign_core::id::Nonce;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgExecutor, PgPool};
use tokio::time::{sleep, timeout};

use super::backend::{Backend, Kind};
use super::sql::{Transaction, text};
use crate::database::DatabaseError;
use crate::wakeups::{Topic, Wakeups};

static MIGRATIONS: Migrator = sqlx::migrate!("migrations/postgres");

const CHANNEL: &str = "countersign";
/// A notification holds 8,000 bytes.
const TOPICS_PER_NOTIFICATION: usize = 100;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(250);
/// Each node sends an empty notification this often, so silence means that its listener is dead.
const PULSE: Duration = Duration::from_secs(3);
const DISK_FULL: &str = "53100";
const READ_ONLY: &str = "25006";
/// A prepared statement is there twice, or is gone.
const SHARED_SESSION: [&str; 2] = ["42P05", "26000"];

const SETTINGS: [(&str, &str); 7] = [
    ("synchronous_commit", "on"),
    ("default_transaction_isolation", "read committed"),
    // A node that freezes must not keep a person's row locked.
    ("idle_in_transaction_session_timeout", "10s"),
    // Mail comes and goes too fast for statistics, and every statement here is meant for an index.
    ("enable_seqscan", "off"),
    ("enable_bitmapscan", "off"),
    ("plan_cache_mode", "force_generic_plan"),
    ("jit", "off"),
];

pub struct Cluster {
    options: PgConnectOptions,
    /// Tells this node's notifications from the others'.
    node: String,
    pub clock_ahead_ms: AtomicI64,
    pub is_listening: AtomicBool,
    /// When a statement was last given up on, by this machine's clock.
    pub timed_out_ms: Arc<AtomicI64>,
    /// When a write was last refused because the server only reads.
    read_only_at: Arc<Mutex<Option<Instant>>>,
}

pub fn explain(error: sqlx::Error) -> DatabaseError {
    match error.as_database_error() {
        Some(error) if error.code().as_deref() == Some(DISK_FULL) => DatabaseError::Full("PostgreSQL".into()),
        Some(error) if error.code().is_some_and(|code| SHARED_SESSION.contains(&&*code)) => {
            DatabaseError::Server("a pooler shares its sessions; set its pool_mode to session".into())
        }
        Some(error) => DatabaseError::Server(error.message().to_owned()),
        None => DatabaseError::Server(error.to_string()),
    }
}

async fn clock_ahead_ms(database: impl PgExecutor<'_>) -> sqlx::Result<i64> {
    let theirs = sqlx::query_scalar::<_, i64>("SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint");
    Ok(theirs.fetch_one(database).await? - countersign_home::now().0)
}

impl Cluster {
    /// Brings the schema up to date. Nodes that start together take turns at that.
    pub async fn join(url: &str) -> Result<Self, DatabaseError> {
        let options = url.parse::<PgConnectOptions>().map_err(explain)?;
        let options = options.application_name("countersign").statement_cache_capacity(256).disable_statement_logging();
        // PgBouncer refuses a client that sets this, and no column is a float.
        let options = options.extra_float_digits(None);
        let connected = timeout(2 * CONNECT_TIMEOUT, options.connect()).await;
        let mut connection =
            connected.map_err(|_| DatabaseError::Server("it did not answer in time".into()))?.map_err(explain)?;
        MIGRATIONS.run_direct(None, &mut connection, false).await.map_err(|error| match error {
            MigrateError::VersionMissing(_) => DatabaseError::Newer("in PostgreSQL".into()),
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => explain(error),
            other => DatabaseError::Server(other.to_string()),
        })?;
        let clock_ahead_ms = clock_ahead_ms(&mut connection).await.map_err(explain)?.into();
        let _ = connection.close().await;
        let node = Nonce::random(&mut rand::rng()).to_string();
        let (timed_out_ms, read_only_at) = Default::default();
        Ok(Self { options, node, clock_ahead_ms, is_listening: false.into(), timed_out_ms, read_only_at })
    }

    pub fn note(&self, error: &sqlx::Error) {
        if error.as_database_error().is_some_and(|error| error.code().as_deref() == Some(READ_ONLY)) {
            *self.read_only_at.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        }
    }

    pub fn pool(&self, connections: u32) -> PgPool {
        let pool = PgPoolOptions::new().max_connections(connections).acquire_timeout(CONNECT_TIMEOUT);
        let pool = pool.test_before_acquire(false).idle_timeout(None).max_lifetime(None);
        let pool = pool.after_connect(|connection, _| {
            Box::pin(async move {
                let (names, values): (Vec<_>, Vec<_>) = SETTINGS.into_iter().unzip();
                let set = sqlx::query("SELECT set_config(name, value, false) FROM unnest($1, $2) AS s (name, value)");
                set.bind(names).bind(values).execute(connection).await.map(drop)
            })
        });
        // The pool would ping a connection that was given up on, and wait for a dead one until TCP gives up too.
        let timed_out_ms = self.timed_out_ms.clone();
        let pool = pool.after_release(move |_, _| {
            let since = Duration::from_millis(countersign_home::now().0.abs_diff(timed_out_ms.load(Relaxed)));
            Box::pin(std::future::ready(if since < CONNECT_TIMEOUT {
                Err(sqlx::Error::PoolTimedOut)
            } else {
                Ok(true)
            }))
        });
        // After a failover, an open connection stays with the old primary. Only a new one finds the new.
        let read_only_at = self.read_only_at.clone();
        let pool = pool.before_acquire(move |_, connection| {
            let refused = *read_only_at.lock().unwrap_or_else(PoisonError::into_inner);
            Box::pin(std::future::ready(Ok(refused.is_none_or(|refused| connection.age < refused.elapsed()))))
        });
        pool.connect_lazy_with(self.options.clone())
    }

    /// The other nodes hear of `topics` when the transaction commits.
    pub async fn announce(&self, transaction: &mut Transaction, topics: &[Topic]) -> sqlx::Result<()> {
        for topics in topics.chunks(TOPICS_PER_NOTIFICATION) {
            let payload = topics.iter().fold(self.node.clone(), |payload, topic| format!("{payload} {topic}"));
            transaction.run("SELECT pg_notify($1, $2)", &[text(CHANNEL), text(payload)]).await?;
        }
        Ok(())
    }

    async fn hear(&self, wakeups: &Wakeups) -> sqlx::Result<Infallible> {
        let (pool, lost) = (self.pool(2), || sqlx::Error::Io(std::io::Error::other("its notifications have stopped")));
        let subscribe = async {
            let mut listener = PgListener::connect_with(&pool).await?;
            listener.eager_reconnect(false);
            listener.listen(CHANNEL).await.map(|()| listener)
        };
        let mut listener = timeout(2 * CONNECT_TIMEOUT, subscribe).await.map_err(|_| lost())??;
        self.is_listening.store(true, Relaxed);
        wakeups.wake_all();
        let pulse = async {
            loop {
                sleep(PULSE).await;
                sqlx::query("SELECT pg_notify($1, '')").bind(CHANNEL).execute(&pool).await?;
                self.clock_ahead_ms.store(clock_ahead_ms(&pool).await?, Relaxed);
            }
        };
        let hearing = async {
            loop {
                let heard = timeout(3 * PULSE, listener.try_recv()).await.map_err(|_| lost())??.ok_or_else(lost)?;
                let mut words = heard.payload().split(' ');
                if words.next() != Some(&self.node) {
                    words.filter_map(Topic::parse).for_each(|topic| wakeups.wake(topic));
                }
            }
        };
        tokio::select! {
            failed = pulse => failed,
            failed = hearing => failed,
        }
    }
}

/// Wakes this node's sessions for what other nodes store.
pub async fn listen(backend: Arc<Backend>, wakeups: Wakeups) {
    let Kind::Postgres(cluster) = &backend.kind else { return };
    loop {
        let Err(error) = cluster.hear(&wakeups).await;
        cluster.is_listening.store(false, Relaxed);
        backend.failed(error);
        // A revocation could now go unheard. Each session looks for itself, and hangs up if it cannot.
        wakeups.wake_all();
        sleep(RETRY).await;
    }
}
