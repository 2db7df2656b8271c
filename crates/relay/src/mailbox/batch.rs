//! The statements of one transaction, which holds the lock on every person that it writes for.

use std::collections::{BTreeMap, BTreeSet};

use countersign_core::id::KeyId;
use countersign_core::time::Timestamp;
use countersign_wire::limits::{Exceeded, Limits};
use countersign_wire::protocol::SILENCE;
use sqlx::Error;

use super::backend::Backend;
use super::history_of;
use super::ledger::{Account, Ledger};
use super::pieces::Pieces;
use super::reader::{Mail, SMALL_BYTES};
use super::sql::Value::{self, Number};
use super::sql::{Transaction, text};
use super::writer::{Order, Write};
use crate::wakeups::Stored;

/// The person, account and size of a letter that was removed.
pub type Removed = (String, String, i64);

pub struct Batch<'a> {
    pub transaction: Transaction,
    pub ledgers: BTreeMap<KeyId, Ledger>,
    pub limits: &'a Limits,
    pub now: Timestamp,
}

fn damaged(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Decode(error.into())
}

impl<'a> Batch<'a> {
    /// Every node locks people in the same order, so none waits for another in a circle.
    pub async fn begin(backend: &Backend, limits: &'a Limits, people: BTreeSet<KeyId>) -> sqlx::Result<Self> {
        let mut transaction = backend.writer.begin().await?;
        let (among, end) = match transaction.is_postgres() {
            true => ("= ANY (ARRAY(", ")) ORDER BY person FOR NO KEY UPDATE"),
            false => ("IN (", ")"),
        };
        let start = format!("SELECT person, epoch, last_seq, usage FROM people WHERE person {among}");
        let select = [&start, "SELECT ?", end];
        let people: Vec<_> = people.into_iter().map(|person| [text(person)]).collect();
        let mut ledgers = BTreeMap::new();
        for (person, epoch, last_seq, usage) in
            transaction.for_rows::<(String, _, _, String), _>(select, &people).await?
        {
            let usage = serde_json::from_str(&usage).map_err(damaged)?;
            ledgers.insert(person.parse().map_err(damaged)?, Ledger { epoch, last_seq, usage });
        }
        Ok(Self { transaction, ledgers, limits, now: backend.now() })
    }

    pub fn ledger(&mut self, person: KeyId) -> sqlx::Result<&mut Ledger> {
        self.ledgers.get_mut(&person).ok_or(Error::RowNotFound)
    }

    /// Gives a letter the next number, and returns its row and what its reader gets.
    pub fn letter<'b>(
        &mut self,
        person: KeyId,
        recipient: KeyId,
        account: Account,
        sealed: &'b [u8],
    ) -> sqlx::Result<([Value<'b>; 8], Stored)> {
        let now = self.now;
        let ledger = self.ledger(person)?;
        ledger.last_seq += 1;
        let (seq, epoch, size) = (ledger.last_seq, ledger.epoch, sealed.len());
        let mail = Mail { seq, epoch, stored: now, size, sealed: (size <= SMALL_BYTES).then(|| sealed.to_vec()) };
        let [seq, epoch, now, size] = [seq, epoch, now.0, size as i64].map(Number);
        let row = [text(person), text(recipient), seq, epoch, text(account), now, size, Value::Bytes(sealed)];
        Ok((row, Stored { person, recipient, mail }))
    }

    /// Carries out every [`Write::Remove`] among `orders`.
    pub async fn remove(&mut self, orders: &[Order]) -> sqlx::Result<()> {
        let mut furthest = BTreeMap::new();
        for order in orders {
            if let Write::Remove { recipient, up_to, .. } = order.write {
                let seq = furthest.entry((order.person, recipient)).or_insert(up_to);
                *seq = up_to.max(*seq);
            }
        }
        let row = |((person, recipient), up_to): ((KeyId, KeyId), i64)| [text(person), text(recipient), Number(up_to)];
        let rows: Vec<_> = furthest.into_iter().map(row).collect();
        let (id, among, end) =
            if self.transaction.is_postgres() { ("ctid", "= ANY (ARRAY(", "))") } else { ("rowid", "IN (", ")") };
        let start = format!("DELETE FROM mail WHERE {id} {among}");
        let each = format!("SELECT {id} FROM mail WHERE person = ? AND recipient = ? AND seq <= ?");
        let end = format!("{end} RETURNING person, account, size");
        let removed = self.transaction.for_rows([&start, &each, &end], &rows).await?;
        self.refund(removed)
    }

    /// Sandboxes that are gone must not fill a person's storage. One that comes back asks again, and is answered again.
    pub async fn drop_stale_answers(&mut self, person: KeyId) -> sqlx::Result<()> {
        let delete =
            "DELETE FROM mail WHERE person = $1 AND account = $2 AND stored < $3 RETURNING person, account, size";
        let values = [text(person), text(Account::Answers), Number(self.now.0 - SILENCE.as_millis() as i64)];
        let removed = self.transaction.rows(delete, &values).await?;
        self.refund(removed)
    }

    /// A device that is switched off must not stop the others' calls. It loses the older half of its mail in the
    /// accounts that are `LIKE` these, if some other device has collected all that is as old.
    pub async fn drop_mail_of_the_absent(&mut self, person: KeyId, accounts: &str) -> sqlx::Result<()> {
        // A phone keeps no history, so nothing is lost with its old mail.
        let a_day_ago = self.now.0 - (self.limits.keep_mail / 30).as_millis() as i64;
        for (phone,) in
            self.transaction.rows::<(String,)>("SELECT phone FROM phones WHERE person = $1", &[text(person)]).await?
        {
            self.drop_mail(person, phone.parse().map_err(damaged)?, accounts, a_day_ago).await?;
        }
        let select = "SELECT device FROM devices WHERE person = $1 AND revoked = 0";
        let mut devices = Vec::new();
        for (device,) in self.transaction.rows::<(String,)>(select, &[text(person)]).await? {
            let (device, mut firsts) = (device.parse().map_err(damaged)?, Vec::new());
            for recipient in [device, history_of(device)] {
                let select = "SELECT stored FROM mail WHERE person = $1 AND recipient = $2 AND account LIKE $3
                      ORDER BY seq LIMIT 1";
                let values = [text(person), text(recipient), text(accounts)];
                firsts.extend(self.transaction.rows::<(i64,)>(select, &values).await?.pop().map(|row| row.0));
            }
            devices.push((device, firsts.into_iter().min()));
        }
        let Some(oldest) = devices.iter().filter_map(|(_, first)| *first).min() else { return Ok(()) };
        let before = oldest.midpoint(self.now.0).min(a_day_ago);
        let absent = Vec::from_iter(devices.iter().filter(|(_, first)| first.is_some_and(|first| first < before)));
        for (device, _) in absent.iter().filter(|_| absent.len() < devices.len()) {
            self.drop_mail(person, *device, accounts, before).await?;
        }
        Ok(())
    }

    pub async fn drop_mail(&mut self, person: KeyId, device: KeyId, accounts: &str, before: i64) -> sqlx::Result<()> {
        let delete = "DELETE FROM mail WHERE person = $1 AND recipient = $2 AND account LIKE $3 AND stored < $4
                      RETURNING person, account, size";
        for recipient in [device, history_of(device)] {
            let values = [text(person), text(recipient), text(accounts), Number(before)];
            let removed = self.transaction.rows(delete, &values).await?;
            self.refund(removed)?;
        }
        Ok(())
    }

    pub fn refund(&mut self, removed: Vec<Removed>) -> sqlx::Result<()> {
        for (person, account, size) in removed {
            self.ledger(person.parse().map_err(damaged)?)?.refund(&account, 1, size as u64);
        }
        Ok(())
    }

    /// A revoked device stays revoked, and its mail goes.
    pub async fn put_device(
        &mut self,
        person: KeyId,
        device: KeyId,
        revoked: bool,
    ) -> sqlx::Result<Result<(), Exceeded>> {
        let values = [text(person), text(device), Number(revoked.into())];
        let select = "SELECT revoked FROM devices WHERE person = $1 AND device = $2";
        let held = self.transaction.rows::<(i64,)>(select, &values[..2]).await?.pop();
        if held.is_some_and(|(was_revoked,)| was_revoked != 0 || !revoked) {
            return Ok(Ok(()));
        }
        let limits = self.limits;
        let ledger = self.ledger(person)?;
        if let Err(exceeded) = ledger.charge(Account::Listings, held.is_none().into(), 0, limits) {
            return Ok(Err(exceeded));
        }
        ledger.epoch += 1;
        if revoked {
            self.drop_mail(person, device, "%", i64::MAX).await?;
            for name in [Pieces::Log(device), Pieces::Parts(device)] {
                self.drop_pieces(person, name, 0, i64::MAX).await?;
            }
        }
        let put = "INSERT INTO devices (person, device, revoked) VALUES ($1, $2, $3)
                   ON CONFLICT (person, device) DO UPDATE SET revoked = $3";
        self.transaction.run(put, &values).await.map(Ok)
    }
}
