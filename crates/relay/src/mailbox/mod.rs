//! The relay's storage, in SQLite or PostgreSQL.
//!
//! One task writes for all clients and one looks for their mail, each a batch at a time, so that a busy relay waits
//! for the disk and the database no more often than a quiet one.

mod backend;
mod batch;
mod ledger;
mod listings;
mod phones;
mod pieces;
mod postgres;
mod pushes;
mod reader;
mod sql;
mod writer;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use countersign_core::id::{Digest, InviteId, KeyId};
use countersign_core::time::Timestamp;
use countersign_wire::limits::Limits;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

pub use self::backend::Storage;
use self::backend::{Backend, Kind};
pub use self::ledger::Account;
pub use self::listings::{Listed, Rules};
pub use self::phones::{Notice, PhoneState, PhoneWrite};
pub use self::pieces::Pieces;
pub use self::pushes::{Push, Pushed};
pub use self::reader::{Mail, PAGE};
use self::sql::Value::{self, Number};
use self::sql::text;
pub use self::writer::{Receipt, Unstored, Write, Written};
use crate::database::DatabaseError;
use crate::meter::Held;
use crate::monitor::Monitor;
use crate::wakeups::Wakeups;

/// One failure can be that of a whole batch.
pub type Result<T> = std::result::Result<T, Arc<DatabaseError>>;

pub struct Mailbox {
    backend: Arc<Backend>,
    pub wakeups: Wakeups,
    pub ticket_key: [u8; 64],
    writes: mpsc::UnboundedSender<writer::Order>,
    reads: mpsc::UnboundedSender<reader::Order>,
    _tasks: JoinSet<()>,
}

/// A person's devices and invites.
#[derive(Default)]
pub struct Roster {
    pub epoch: i64,
    /// Whether each is revoked.
    pub devices: HashMap<KeyId, bool>,
    pub phones: HashMap<KeyId, PhoneState>,
    pub invites: HashMap<InviteId, InviteState>,
}

impl Roster {
    pub fn is_live(&self, device: KeyId) -> bool {
        self.devices.get(&device) == Some(&false)
    }

    pub fn is_live_phone(&self, phone: KeyId) -> bool {
        self.phones.get(&phone).is_some_and(|phone| !phone.revoked)
    }
}

pub struct InviteState {
    pub key: KeyId,
    pub revoked: bool,
    pub expires: Timestamp,
    pub revision: i64,
    /// Empty unless it is a phone's code.
    pub origin: String,
}

/// The address under which a device's history is kept, apart from its other mail.
pub fn history_of(device: KeyId) -> KeyId {
    KeyId(Digest::of_json(&("history", device)).0)
}

impl Mailbox {
    pub async fn open(
        storage: Storage,
        limits: Limits,
        monitor: Arc<Monitor>,
    ) -> std::result::Result<Self, DatabaseError> {
        let backend = Arc::new(Backend::open(storage, monitor).await?);
        let ticket_key = backend.ticket_key().await.map_err(|error| backend.explain(error))?;
        let (wakeups, mut tasks) = (Wakeups::default(), JoinSet::new());
        let ((writes, to_write), (reads, to_read)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let writing = writer::run(backend.clone(), limits, wakeups.clone(), to_write);
        match backend.kind {
            Kind::Sqlite(_) => drop(tasks.spawn(writing)),
            // A batch makes several trips to the server, and after each would queue behind every session that is awake.
            Kind::Postgres(_) => on_its_own_thread(writing).map_err(|error| backend.explain(error.into()))?,
        }
        tasks.spawn(reader::run(backend.clone(), to_read));
        tasks.spawn(postgres::listen(backend.clone(), wakeups.clone()));
        Ok(Self { backend, wakeups, ticket_key, writes, reads, _tasks: tasks })
    }

    /// By the database's clock, which is the one that all nodes share.
    pub fn now(&self) -> Timestamp {
        self.backend.now()
    }

    pub async fn is_ready(&self) -> bool {
        self.backend.is_ready().await
    }

    pub async fn register(&self, person: KeyId) -> Result<()> {
        let (sql, values) = ("INSERT INTO people VALUES ($1, 0, 0, '{}') ON CONFLICT DO NOTHING", [text(person)]);
        self.backend.attempt(self.backend.for_lone_writes().rows::<()>(sql, &values)).await.map(drop)
    }

    /// `None` for a person who has not registered.
    pub async fn epoch(&self, person: KeyId) -> Result<Option<i64>> {
        let rows = self.backend.read::<(i64,)>("SELECT epoch FROM people WHERE person = $1", &[text(person)]).await?;
        Ok(rows.first().map(|row| row.0))
    }

    pub async fn roster(&self, person: KeyId) -> Result<Roster> {
        // The epoch is read first, so the rest is no older than it says.
        let epoch = self.epoch(person).await?.unwrap_or(0);
        let (phones, person) = (self.phones(person).await?, [text(person)]);
        let devices = self.backend.read("SELECT device, revoked FROM devices WHERE person = $1", &person).await?;
        let device = |(device, revoked): (String, i64)| Some((device.parse().ok()?, revoked != 0));
        let invites = "SELECT invite, key, revoked, expires, revision, origin FROM invites WHERE person = $1";
        let invites = self.backend.read(invites, &person).await?;
        let invite = |(id, key, revoked, expires, revision, origin): (String, String, i64, i64, i64, String)| {
            let (key, expires) = (key.parse().ok()?, Timestamp(expires));
            Some((id.parse().ok()?, InviteState { key, revoked: revoked != 0, expires, revision, origin }))
        };
        let devices = devices.into_iter().filter_map(device).collect();
        Ok(Roster { epoch, devices, phones, invites: invites.into_iter().filter_map(invite).collect() })
    }

    /// The first [`PAGE`] letters after the one numbered `after`.
    pub async fn page(&self, person: KeyId, recipient: KeyId, after: i64) -> Result<Vec<Mail>> {
        let (reply, page) = oneshot::channel();
        let _ = self.reads.send(reader::Order { person, recipient, after, reply });
        page.await.unwrap_or_else(|_| Err(closed()))
    }

    /// `None` if it has been removed meanwhile.
    pub async fn letter(&self, person: KeyId, recipient: KeyId, seq: i64) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT sealed FROM mail WHERE person = $1 AND recipient = $2 AND seq = $3";
        let values: [Value; 3] = [text(person), text(recipient), Number(seq)];
        Ok(self.backend.read::<(Vec<u8>,)>(sql, &values).await?.pop().map(|row| row.0))
    }

    /// `held` is let go when the write has left memory.
    pub fn write(&self, person: KeyId, write: Write, held: Option<Held>) -> Receipt {
        let (reply, receipt) = oneshot::channel();
        let _ = self.writes.send(writer::Order { person, write, reply, _held: held });
        Receipt::Awaited(receipt)
    }

    /// Returns the number of mailboxes that it was removed from.
    pub async fn remove_mail_older_than(&self, age: Duration) -> Result<usize> {
        let before = [Number(self.now().0.saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX)))];
        let oldest = "SELECT person, recipient, max(seq) FROM
             (SELECT person, recipient, seq FROM mail WHERE stored < $1 ORDER BY stored LIMIT 500) AS old
             GROUP BY person, recipient";
        let mut mailboxes = 0;
        loop {
            let remove = |(person, recipient, up_to): (String, String, i64)| {
                Some(self.write(
                    person.parse().ok()?,
                    Write::Remove { recipient: recipient.parse().ok()?, up_to, makes_room: false },
                    None,
                ))
            };
            let receipts: Vec<_> = self.backend.read(oldest, &before).await?.into_iter().filter_map(remove).collect();
            if receipts.is_empty() {
                return Ok(mailboxes);
            }
            mailboxes += receipts.len();
            for receipt in receipts {
                if let Err(Unstored::Failed(error)) = receipt.outcome().await {
                    return Err(error);
                }
            }
        }
    }
}

fn on_its_own_thread(work: impl Future<Output = ()> + Send + 'static) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::Builder::new().name("mailbox-writer".into()).spawn(move || runtime.block_on(work)).map(drop)
}

fn closed() -> Arc<DatabaseError> {
    Arc::new(DatabaseError::Server("it has been closed".into()))
}
