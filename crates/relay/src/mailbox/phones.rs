//! A person's phones: their standing, their stops, and the letters that they are to be rung for.

use std::collections::HashMap;

use countersign_core::id::{Digest, KeyId, Nonce};
use countersign_core::phone::PhoneStop;
use countersign_core::to_json;

use super::batch::Batch;
use super::ledger::Account;
use super::pieces::Outcome;
use super::sql::Value::{self, Number};
use super::sql::text;
use super::writer::Written;
use super::{Mailbox, Result};

/// A page whose code has just run out is still let in, to be told so.
const TOLD_OF_EXPIRY_MS: i64 = 3_600_000;

pub struct PhoneState {
    pub origin: String,
    pub revoked: bool,
    /// With the epoch in which it was made.
    pub stop: Option<(i64, PhoneStop)>,
}

pub enum PhoneWrite {
    Put { phone: KeyId, origin: String, revoked: bool },
    Stop(PhoneStop),
    TakeOverStop { phone: KeyId, stop: Nonce },
    Subscribe { phone: KeyId, endpoint: String },
    Quiet { for_ms: i64 },
}

/// What a letter to a phone is about, by its writer's word.
#[derive(Clone, Copy)]
pub struct Notice {
    pub phone: KeyId,
    pub about: Digest,
    pub rings: bool,
}

impl Batch<'_> {
    pub async fn write_for_phone(&mut self, person: KeyId, write: &PhoneWrite) -> Outcome {
        match write {
            PhoneWrite::Put { phone, origin, revoked } => {
                return self.put_phone(person, *phone, origin, *revoked).await;
            }
            PhoneWrite::Stop(stop) => self.hold_stop(person, stop.phone, to_json(stop)).await?,
            PhoneWrite::TakeOverStop { phone, stop } => {
                let select = "SELECT stop FROM phones WHERE person = $1 AND phone = $2";
                let held = self.transaction.rows::<(String,)>(select, &[text(person), text(phone)]).await?.pop();
                // The phone may have stopped everything again since.
                if held.and_then(|(json,)| stop_in(&json)).is_some_and(|held| held.stop == *stop) {
                    self.hold_stop(person, *phone, String::new()).await?;
                }
            }
            PhoneWrite::Subscribe { phone, endpoint } => {
                let put = "UPDATE phones SET endpoint = $3 WHERE person = $1 AND phone = $2 AND revoked = 0";
                self.transaction.run(put, &[text(person), text(phone), text(endpoint)]).await?;
            }
            PhoneWrite::Quiet { for_ms } => {
                let put = "UPDATE phones SET quiet_until = $2 WHERE person = $1";
                self.transaction.run(put, &[text(person), Number(self.now.0 + for_ms)]).await?;
            }
        }
        Ok(Ok(Written::Stored))
    }

    /// A revoked phone stays revoked, and all that is held for it goes. Its stop stays until a computer has that.
    async fn put_phone(&mut self, person: KeyId, phone: KeyId, origin: &str, revoked: bool) -> Outcome {
        let values = [text(person), text(phone), text(origin), Number(revoked.into())];
        let select = "SELECT revoked FROM phones WHERE person = $1 AND phone = $2";
        let held = self.transaction.rows::<(i64,)>(select, &values[..2]).await?.pop();
        if held.is_some_and(|(was_revoked,)| was_revoked != 0 || !revoked) {
            return Ok(Ok(Written::Stored));
        }
        let limits = self.limits;
        let ledger = self.ledger(person)?;
        if let Err(exceeded) = ledger.charge(Account::Listings, held.is_none().into(), 0, limits) {
            return Ok(Err(exceeded));
        }
        ledger.epoch += 1;
        let put = "INSERT INTO phones (person, phone, origin, revoked) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (person, phone) DO UPDATE SET revoked = $4, endpoint = ''";
        self.transaction.run(put, &values).await?;
        if revoked {
            self.drop_mail(person, phone, "%", i64::MAX).await?;
            self.transaction.run("DELETE FROM notices WHERE person = $1 AND phone = $2", &values[..2]).await?;
        }
        Ok(Ok(Written::Stored))
    }

    /// Every invite gets a new revision, so that its sandboxes are sent the caution, or its end.
    async fn hold_stop(&mut self, person: KeyId, phone: KeyId, stop: String) -> sqlx::Result<()> {
        let revision = self.next_revision(person)?;
        let put = "UPDATE phones SET stop = $3, stop_epoch = $4 WHERE person = $1 AND phone = $2";
        self.transaction.run(put, &[text(person), text(phone), Value::Text(stop), Number(revision)]).await?;
        let revise = "UPDATE invites SET revision = $2 WHERE person = $1 AND revoked = 0";
        self.transaction.run(revise, &[text(person), Number(revision)]).await
    }

    /// Removes the letter that the one numbered `seq` replaces. One that is only sent again does not ring again.
    pub async fn note(&mut self, person: KeyId, notice: Notice, seq: i64) -> sqlx::Result<()> {
        let values = [text(person), text(notice.phone), text(notice.about), Number(seq), Number(self.now.0)];
        let delete = "DELETE FROM mail WHERE person = $1 AND recipient = $2
                          AND seq = (SELECT seq FROM notices WHERE person = $1 AND phone = $2 AND about = $3)
                      RETURNING person, account, size";
        let removed = self.transaction.rows(delete, &values[..3]).await?;
        self.refund(removed)?;
        if !notice.rings {
            let delete = "DELETE FROM notices WHERE person = $1 AND phone = $2 AND about = $3";
            return self.transaction.run(delete, &values[..3]).await;
        }
        let put = "INSERT INTO notices VALUES ($1, $2, $3, $4, $5, 0)
                   ON CONFLICT (person, phone, about) DO UPDATE SET seq = $4";
        self.transaction.run(put, &values).await
    }
}

fn stop_in(json: &str) -> Option<PhoneStop> {
    serde_json::from_str(json).ok()
}

impl Mailbox {
    pub(super) async fn phones(&self, person: KeyId) -> Result<HashMap<KeyId, PhoneState>> {
        let select = "SELECT phone, origin, revoked, stop, stop_epoch FROM phones WHERE person = $1";
        let phone = |(phone, origin, revoked, stop, epoch): (String, String, i64, String, i64)| {
            let stop = stop_in(&stop).map(|stop| (epoch, stop));
            Some((phone.parse().ok()?, PhoneState { origin, revoked: revoked != 0, stop }))
        };
        Ok(self.backend.read(select, &[text(person)]).await?.into_iter().filter_map(phone).collect())
    }

    /// Whether anyone has named it for a phone or a code. One that is revoked must still get far enough to hear that.
    pub async fn knows_origin(&self, origin: &str) -> Result<bool> {
        let select = "SELECT person FROM phones WHERE origin = $1
                      UNION ALL SELECT person FROM invites WHERE origin = $1 AND expires > $2 LIMIT 1";
        let values = [text(origin), Number(self.now().0 - TOLD_OF_EXPIRY_MS)];
        Ok(!origin.is_empty() && !self.backend.read::<(String,)>(select, &values).await?.is_empty())
    }
}
