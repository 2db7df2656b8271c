//! Stores whatever has queued up in one transaction, and only then says that it is stored.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use countersign_core::id::{InviteId, KeyId};
use countersign_core::to_json;
use countersign_core::version::Version;
use countersign_wire::limits::{Exceeded, Limit, Limits, Whose};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::backend::{Backend, Kind};
use super::batch::Batch;
use super::ledger::{Account, INVITE, Ledger};
use super::listings::Listed;
use super::phones::{Notice, PhoneWrite};
use super::sql::Value::{self, Number};
use super::sql::text;
use crate::database::DatabaseError;
use crate::meter::Held;
use crate::wakeups::{Stored, Topic, Wakeups};

const BATCH_WRITES: usize = 512;
const BATCH_BYTES: usize = 4 << 20;

/// After a batch of this many, the next starts no sooner than [`BUSY_PACE`] later: larger batches cost less a letter.
const BUSY: usize = 4;
const BUSY_PACE: Duration = Duration::from_millis(4);

pub enum Write {
    Letter {
        recipient: KeyId,
        account: Account,
        sealed: Bytes,
        /// Only for a phone.
        notice: Option<Notice>,
    },
    /// `makes_room` if the reader is sent more only once this is gone.
    Remove {
        recipient: KeyId,
        up_to: i64,
        makes_room: bool,
    },
    Invite(Box<Listed>),
    Rules {
        invite: InviteId,
        revision: i64,
        rules: Bytes,
    },
    /// With the version that it follows, and the one that it leads to.
    Log {
        device: KeyId,
        versions: Box<[Version; 2]>,
        replaces: bool,
        body: Bytes,
    },
    Part {
        device: KeyId,
        number: i64,
        body: Bytes,
    },
    Device {
        device: KeyId,
        revoked: bool,
    },
    Phone(Box<PhoneWrite>),
}

#[derive(Clone, Copy)]
pub enum Written {
    Stored,
    Updated { revision: i64, wants_whole: bool },
    Outdated,
}

pub enum Unstored {
    Past(Exceeded),
    Failed(Arc<DatabaseError>),
}

pub struct Order {
    pub person: KeyId,
    pub write: Write,
    pub reply: oneshot::Sender<Result<Written, Unstored>>,
    pub _held: Option<Held>,
}

pub enum Receipt {
    Awaited(oneshot::Receiver<Result<Written, Unstored>>),
    Done(Result<Written, Unstored>),
}

impl Receipt {
    pub async fn outcome(self) -> Result<Written, Unstored> {
        match self {
            Receipt::Awaited(receiver) => receiver.await.unwrap_or_else(|_| Err(Unstored::Failed(super::closed()))),
            Receipt::Done(outcome) => outcome,
        }
    }
}

/// What a batch has done, or may have.
#[derive(Default)]
struct News {
    topics: HashSet<Topic>,
    letters: Vec<Stored>,
    /// The mailboxes whose readers have room for more.
    emptied: Vec<Topic>,
    /// Each person's last number, before the batch and after.
    numbers: Vec<(KeyId, i64, i64)>,
}

impl News {
    fn may_push(&mut self, may: bool) {
        self.topics.extend(may.then_some(Topic::PUSHES));
    }
}

/// For each person, the last number that this node knows of, and since when no other node has given one.
#[derive(Default)]
struct Streaks(HashMap<KeyId, (i64, Instant)>);

impl Streaks {
    fn announce(&mut self, committed: News, wakeups: &Wakeups) {
        for (person, before, after) in committed.numbers {
            let unbroken = self.0.get(&person).filter(|(last, _)| *last == before);
            self.0.insert(person, (after, unbroken.map_or_else(Instant::now, |(_, since)| *since)));
        }
        let rosters =
            committed.topics.into_iter().filter(|topic| matches!(topic, Topic::Roster(_)) || *topic == Topic::PUSHES);
        rosters.chain(committed.emptied).for_each(|topic| wakeups.wake(topic));
        for letter in committed.letters {
            let (_, alone_since) = self.0[&letter.person];
            wakeups.hand_over(letter, alone_since);
        }
    }
}

pub async fn run(backend: Arc<Backend>, limits: Limits, wakeups: Wakeups, mut orders: mpsc::UnboundedReceiver<Order>) {
    let mut streaks = Streaks::default();
    while let Some(first) = orders.recv().await {
        let (started, mut bytes, mut batch) = (Instant::now(), first.bytes(), vec![first]);
        while batch.len() < BATCH_WRITES && bytes < BATCH_BYTES {
            let Ok(order) = orders.try_recv() else { break };
            bytes += order.bytes();
            batch.push(order);
        }
        let (count, mut news) = (batch.len(), News::default());
        match backend.attempt(store(&backend, &limits, &batch, &mut news)).await {
            Ok(outcomes) => {
                streaks.announce(news, &wakeups);
                backend.monitor.committed(started.elapsed());
                for (order, outcome) in batch.into_iter().zip(outcomes) {
                    if let (Write::Letter { sealed, .. }, Ok(_)) = (&order.write, outcome) {
                        backend.monitor.stored(sealed.len());
                    }
                    order.finish(outcome.map_err(Unstored::Past));
                }
            }
            Err(error) => {
                // A commit whose answer was lost may have gone through.
                news.topics.into_iter().for_each(|topic| wakeups.wake(topic));
                batch.into_iter().for_each(|order| order.finish(Err(Unstored::Failed(error.clone()))));
            }
        }
        if (BUSY..BATCH_WRITES).contains(&count) {
            tokio::time::sleep_until(started + BUSY_PACE).await;
        }
    }
}

impl Order {
    fn bytes(&self) -> usize {
        match &self.write {
            Write::Letter { sealed: body, .. }
            | Write::Rules { rules: body, .. }
            | Write::Log { body, .. }
            | Write::Part { body, .. } => body.len(),
            Write::Invite(listed) => listed.body.len(),
            Write::Remove { .. } | Write::Device { .. } | Write::Phone(_) => 0,
        }
    }

    fn finish(self, outcome: Result<Written, Unstored>) {
        drop((self.write, self._held));
        let _ = self.reply.send(outcome);
    }
}

async fn store(
    backend: &Backend,
    limits: &Limits,
    orders: &[Order],
    news: &mut News,
) -> sqlx::Result<Vec<Result<Written, Exceeded>>> {
    let mut batch = Batch::begin(backend, limits, orders.iter().map(|order| order.person).collect()).await?;
    let before: Vec<_> = batch.ledgers.values().map(|ledger| ledger.last_seq).collect();
    batch.remove(orders).await?;

    let (mut letters, mut outcomes, mut made_room) = (Vec::new(), Vec::new(), HashSet::new());
    for &Order { person, ref write, .. } in orders {
        let (outcome, topic) = match write {
            Write::Remove { recipient, makes_room, .. } => {
                news.emptied.extend(makes_room.then(|| Topic::mail(person, *recipient)));
                (Ok(Written::Stored), makes_room.then(|| Topic::mail(person, *recipient)))
            }
            Write::Letter { recipient, account, sealed, notice } => {
                let size = sealed.len() as u64;
                let mut charged = batch.ledger(person)?.charge(*account, 1, size, limits);
                if let Err(exceeded) = charged
                    && made_room.insert((person, *account))
                {
                    match (account, exceeded.limit) {
                        (Account::Answers, _) => batch.drop_stale_answers(person).await?,
                        (Account::Invite(_), Limit::Letters(Whose::Person) | Limit::Storage(Whose::Person)) => {
                            batch.drop_mail_of_the_absent(person, &format!("{INVITE}%")).await?;
                        }
                        (Account::Invite(_), _) => batch.drop_mail_of_the_absent(person, &account.to_string()).await?,
                        (Account::Devices | Account::Listings, _) => {}
                    }
                    charged = batch.ledger(person)?.charge(*account, 1, size, limits);
                }
                if charged.is_ok() {
                    let (row, letter) = batch.letter(person, *recipient, *account, sealed)?;
                    if let Some(notice) = notice {
                        batch.note(person, *notice, letter.mail.seq).await?;
                        news.may_push(notice.rings);
                    }
                    letters.push(row);
                    news.letters.push(letter);
                }
                (charged.map(|()| Written::Stored), Some(Topic::mail(person, *recipient)))
            }
            Write::Invite(listed) => (batch.put_invite(person, listed).await?, Some(Topic::Roster(person))),
            Write::Rules { invite, revision, rules } => {
                (batch.put_rules(person, *invite, *revision, rules).await?, Some(Topic::Roster(person)))
            }
            Write::Log { device, versions, replaces, body } => {
                (batch.put_log((person, *device), versions, *replaces, body).await?, None)
            }
            Write::Part { device, number, body } => (batch.put_part(person, *device, *number, body).await?, None),
            Write::Phone(write) => {
                let is_for_pushes = matches!(**write, PhoneWrite::Subscribe { .. } | PhoneWrite::Quiet { .. });
                news.may_push(matches!(**write, PhoneWrite::Subscribe { .. }));
                (batch.write_for_phone(person, write).await?, (!is_for_pushes).then_some(Topic::Roster(person)))
            }
            Write::Device { device, revoked } => (
                batch.put_device(person, *device, *revoked).await?.map(|()| Written::Stored),
                Some(Topic::Roster(person)),
            ),
        };
        news.topics.extend(topic.filter(|_| outcome.is_ok()));
        outcomes.push(outcome);
    }

    let Batch { mut transaction, ledgers, .. } = batch;
    news.numbers =
        ledgers.iter().zip(before).map(|((person, ledger), before)| (*person, before, ledger.last_seq)).collect();
    transaction.for_rows::<(), _>(["INSERT INTO mail ", "SELECT ?, ?, ?, ?, ?, ?, ?, ?", ""], &letters).await?;
    let row = |(person, ledger): (&KeyId, &Ledger)| {
        [text(person), Number(ledger.epoch), Number(ledger.last_seq), Value::Text(to_json(&ledger.usage))]
    };
    let rows: Vec<_> = ledgers.iter().map(row).collect();
    let update = " ON CONFLICT (person) DO UPDATE
                  SET epoch = excluded.epoch, last_seq = excluded.last_seq, usage = excluded.usage";
    transaction.for_rows::<(), _>(["INSERT INTO people ", "SELECT ?, ?, ?, ?", update], &rows).await?;
    if let Kind::Postgres(cluster) = &backend.kind {
        cluster.announce(&mut transaction, &Vec::from_iter(news.topics.iter().copied())).await?;
    }
    transaction.commit().await.map(|()| outcomes)
}
