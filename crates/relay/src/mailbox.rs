//! The relay's storage.

use std::path::Path;
use std::time::Duration;

use countersign_core::id::{InviteId, KeyId};
use countersign_core::time::Timestamp;
use countersign_core::version::Version;
use countersign_home::now;
use sqlx::migrate::Migrator;
use sqlx::{Result, query, query_as, query_scalar};

use crate::database::{Database, DatabaseError, Survives};
use crate::protocol::InviteListing;

static MIGRATIONS: Migrator = sqlx::migrate!();

/// Mail that nobody has collected in this long is removed.
const RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Mailbox(pub Database);

pub struct Mail {
    pub seq: i64,
    pub stored: Timestamp,
    pub sealed: Vec<u8>,
}

pub struct InviteState {
    pub key: Option<KeyId>,
    pub revoked: bool,
    pub expires: Option<Timestamp>,
    pub revision: i64,
}

impl Mailbox {
    pub async fn open(path: &Path, survives: Survives) -> Result<Self, DatabaseError> {
        Database::open(path, &MIGRATIONS, survives).await.map(Self)
    }

    pub async fn knows(&self, person: KeyId) -> Result<bool> {
        let exists = query_scalar("SELECT EXISTS (SELECT 1 FROM people WHERE person = $1)");
        exists.bind(person.to_string()).fetch_one(&self.0.pool).await
    }

    pub async fn register(&self, person: KeyId, first_device: KeyId) -> Result<()> {
        let mut transaction = self.0.pool.begin().await?;
        let insert = query("INSERT INTO people VALUES ($1) ON CONFLICT DO NOTHING").bind(person.to_string());
        insert.execute(&mut *transaction).await?;
        let insert = query("INSERT INTO devices VALUES ($1, $2, 0) ON CONFLICT DO NOTHING");
        insert.bind(person.to_string()).bind(first_device.to_string()).execute(&mut *transaction).await?;
        transaction.commit().await
    }

    /// Each of a person's devices, and whether it is revoked.
    pub async fn devices(&self, person: KeyId) -> Result<Vec<(KeyId, bool)>> {
        let rows = query_as::<_, (String, bool)>("SELECT device, revoked FROM devices WHERE person = $1");
        let rows = rows.bind(person.to_string()).fetch_all(&self.0.pool).await?;
        Ok(rows.into_iter().filter_map(|(device, revoked)| Some((device.parse().ok()?, revoked))).collect())
    }

    pub async fn put_device(&self, person: KeyId, device: KeyId, revoked: bool) -> Result<()> {
        query("INSERT INTO devices VALUES ($1, $2, $3) ON CONFLICT DO UPDATE SET revoked = 1 WHERE $3")
            .bind(person.to_string())
            .bind(device.to_string())
            .bind(revoked)
            .execute(&self.0.pool)
            .await
            .map(drop)
    }

    pub async fn invite(&self, person: KeyId, invite: InviteId) -> Result<Option<InviteState>> {
        let row = query_as::<_, (String, bool, Option<i64>, i64)>(
            "SELECT key, revoked, expires, revision FROM invites WHERE person = $1 AND invite = $2",
        );
        let row = row.bind(person.to_string()).bind(invite.to_string()).fetch_optional(&self.0.pool).await?;
        Ok(row.map(|(key, revoked, expires, revision)| InviteState {
            key: key.parse().ok(),
            revoked,
            expires: expires.map(Timestamp),
            revision,
        }))
    }

    pub async fn rules(&self, person: KeyId, invite: InviteId) -> Result<Vec<u8>> {
        let rules = query_scalar("SELECT rules FROM invites WHERE person = $1 AND invite = $2");
        rules.bind(person.to_string()).bind(invite.to_string()).fetch_one(&self.0.pool).await
    }

    /// Keeps the listing unless the one held has seen something that it has not.
    pub async fn put_invite(&self, person: KeyId, listing: &InviteListing, rules: &[u8]) -> Result<()> {
        let (person, invite) = (person.to_string(), listing.id.to_string());
        let mut transaction = self.0.pool.begin().await?;
        let held = query_scalar::<_, String>("SELECT version FROM invites WHERE person = $1 AND invite = $2");
        let held = held.bind(&person).bind(&invite).fetch_optional(&mut *transaction).await?;
        let held = held.and_then(|json| serde_json::from_str::<Version>(&json).ok());
        if held.is_none_or(|held| listing.version.includes(&held)) {
            query(
                "INSERT INTO invites VALUES ($1, $2, $3, $4, $5, $6, 1, $7) ON CONFLICT DO UPDATE
                 SET revoked = revoked OR $4, expires = $5, version = $6, revision = revision + 1, rules = $7",
            )
            .bind(&person)
            .bind(&invite)
            .bind(listing.key.to_string())
            .bind(listing.revoked)
            .bind(listing.expires.map(|expires| expires.0))
            .bind(countersign_core::to_json(&listing.version))
            .bind(rules)
            .execute(&mut *transaction)
            .await?;
        }
        transaction.commit().await
    }

    pub async fn store(&self, person: KeyId, recipient: KeyId, sealed: &[u8]) -> Result<()> {
        query("INSERT INTO mail (person, recipient, stored, sealed) VALUES ($1, $2, $3, $4)")
            .bind(person.to_string())
            .bind(recipient.to_string())
            .bind(now().0)
            .bind(sealed)
            .execute(&self.0.pool)
            .await
            .map(drop)
    }

    /// One letter at a time, so that a slow reader holds no more than that in memory.
    pub async fn next(&self, person: KeyId, recipient: KeyId, after: i64) -> Result<Option<Mail>> {
        let row = query_as::<_, (i64, i64, Vec<u8>)>(
            "SELECT seq, stored, sealed FROM mail WHERE person = $1 AND recipient = $2 AND seq > $3 ORDER BY seq LIMIT 1",
        );
        let row = row.bind(person.to_string()).bind(recipient.to_string()).bind(after).fetch_optional(&self.0.pool);
        Ok(row.await?.map(|(seq, stored, sealed)| Mail { seq, stored: Timestamp(stored), sealed }))
    }

    pub async fn remove(&self, person: KeyId, recipient: KeyId, up_to: i64) -> Result<()> {
        let delete = query("DELETE FROM mail WHERE person = $1 AND recipient = $2 AND seq <= $3");
        delete.bind(person.to_string()).bind(recipient.to_string()).bind(up_to).execute(&self.0.pool).await.map(drop)
    }

    pub async fn remove_old_mail(&self) -> Result<()> {
        let oldest = now().0 - RETENTION.as_millis() as i64;
        query("DELETE FROM mail WHERE stored < $1").bind(oldest).execute(&self.0.pool).await.map(drop)
    }
}
