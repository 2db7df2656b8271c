//! Sealed bytes that are kept in order: an invite's updates, a device's copy of the logs, and the parts of a frame.

use std::fmt;

use countersign_core::id::{InviteId, KeyId};
use countersign_core::to_json;
use countersign_core::version::Version;
use countersign_wire::limits::Exceeded;

use super::batch::Batch;
use super::ledger::Account;
use super::sql::Value::{self, Number};
use super::sql::text;
use super::writer::Written;
use super::{Mailbox, Result};

#[derive(Clone, Copy)]
pub enum Pieces {
    Updates(InviteId),
    Log(KeyId),
    Parts(KeyId),
}

impl fmt::Display for Pieces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Pieces::Updates(invite) => write!(f, "updates {invite}"),
            Pieces::Log(device) => write!(f, "log {device}"),
            Pieces::Parts(device) => write!(f, "parts {device}"),
        }
    }
}

pub(super) type Outcome = sqlx::Result<std::result::Result<Written, Exceeded>>;

impl Batch<'_> {
    /// The caller has charged for it.
    pub async fn add_piece(&mut self, person: KeyId, name: Pieces, seq: i64, body: &[u8]) -> sqlx::Result<()> {
        let values = [text(person), text(name), Number(seq), Value::Bytes(body)];
        self.transaction.run("INSERT INTO pieces VALUES ($1, $2, $3, $4)", &values).await
    }

    /// Returns how many bytes they held.
    pub async fn drop_pieces(&mut self, person: KeyId, name: Pieces, from: i64, up_to: i64) -> sqlx::Result<i64> {
        let delete = "DELETE FROM pieces WHERE person = $1 AND name = $2 AND seq >= $3 AND seq <= $4
                      RETURNING CAST(length(body) AS BIGINT)";
        let values = [text(person), text(name), Number(from), Number(up_to)];
        let bytes = self.transaction.rows::<(i64,)>(delete, &values).await?.into_iter().map(|row| row.0).sum();
        self.ledger(person)?.refund(&Account::Listings.to_string(), 0, bytes as u64);
        Ok(bytes)
    }

    pub fn charge(
        &mut self,
        person: KeyId,
        count: u64,
        bytes: usize,
    ) -> sqlx::Result<std::result::Result<(), Exceeded>> {
        let limits = self.limits;
        Ok(self.ledger(person)?.charge(Account::Listings, count, bytes as u64, limits))
    }

    /// It takes the place of that part and all after it. With no body, it only removes them.
    pub async fn put_part(&mut self, person: KeyId, device: KeyId, number: i64, body: &[u8]) -> Outcome {
        self.drop_pieces(person, Pieces::Parts(device), number, i64::MAX).await?;
        if !body.is_empty() {
            if let Err(exceeded) = self.charge(person, 0, body.len())? {
                return Ok(Err(exceeded));
            }
            self.add_piece(person, Pieces::Parts(device), number, body).await?;
        }
        Ok(Ok(Written::Stored))
    }

    pub async fn put_log(
        &mut self,
        (person, device): (KeyId, KeyId),
        [follows, version]: &[Version; 2],
        replaces: bool,
        body: &[u8],
    ) -> Outcome {
        let values = [text(person), text(device), Value::Text(to_json(version))];
        let held = self.transaction.rows::<(String,)>(LOG_VERSION, &values[..2]).await?.pop();
        if version_in(held) != *follows {
            return Ok(Ok(Written::Outdated));
        }
        if let Err(exceeded) = self.charge(person, 0, body.len())? {
            return Ok(Err(exceeded));
        }
        if replaces {
            self.drop_pieces(person, Pieces::Log(device), 0, i64::MAX).await?;
        }
        let ledger = self.ledger(person)?;
        ledger.last_seq += 1;
        let seq = ledger.last_seq;
        self.add_piece(person, Pieces::Log(device), seq, body).await?;
        self.transaction.run("UPDATE devices SET log_version = $3 WHERE person = $1 AND device = $2", &values).await?;
        Ok(Ok(Written::Stored))
    }
}

const LOG_VERSION: &str = "SELECT log_version FROM devices WHERE person = $1 AND device = $2";

fn version_in(row: Option<(String,)>) -> Version {
    row.and_then(|(json,)| serde_json::from_str(&json).ok()).unwrap_or_default()
}

impl Mailbox {
    pub async fn pieces(&self, person: KeyId, name: Pieces) -> Result<Vec<Vec<u8>>> {
        let select = "SELECT body FROM pieces WHERE person = $1 AND name = $2 ORDER BY seq";
        let rows = self.backend.read::<(Vec<u8>,)>(select, &[text(person), text(name)]).await?;
        Ok(rows.into_iter().map(|row| row.0).collect())
    }

    pub async fn log_version(&self, person: KeyId, device: KeyId) -> Result<Version> {
        Ok(version_in(self.backend.read(LOG_VERSION, &[text(person), text(device)]).await?.pop()))
    }
}
