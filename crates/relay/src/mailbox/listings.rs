//! Each invite's listing: its standing, its sealed rule set, and the updates since.

use std::time::Duration;

use bytes::Bytes;
use countersign_core::id::{Digest, InviteId, KeyId};
use countersign_core::rule_set::Caution;
use countersign_core::time::Timestamp;
use countersign_core::to_json;
use countersign_core::version::Version;
use countersign_wire::protocol::{FromRelay, InviteListing, add_to_list};

use super::batch::Batch;
use super::ledger::Account;
use super::pieces::{Outcome, Pieces};
use super::sql::Value::{self, Number};
use super::sql::text;
use super::writer::Written;
use super::{Mailbox, Result};

/// The updates may grow as large as the set, within these bounds, before the set is wanted anew.
const UPDATE_BYTES: (i64, i64) = (16 << 10, 2 << 20);

pub struct Listed {
    pub listing: InviteListing,
    pub sender: KeyId,
    /// `None` if `body` is a whole set.
    pub follows: Option<Vec<Digest>>,
    pub body: Bytes,
}

/// A listing that was outdated, yet had changes of its own: who sent it, its version, and what that means for sandboxes.
type Rival = (KeyId, Version, Caution);

#[derive(sqlx::FromRow)]
struct Held {
    version: String,
    revoked: i64,
    expires: i64,
    contents: String,
    broken: i64,
    update_bytes: i64,
    rival: String,
    rules_bytes: i64,
}

impl Batch<'_> {
    async fn held(&mut self, person: KeyId, invite: InviteId) -> sqlx::Result<Option<Held>> {
        let select = "SELECT version, revoked, expires, contents, broken, update_bytes, rival,
                          CAST(length(rules) AS BIGINT) AS rules_bytes
                      FROM invites WHERE person = $1 AND invite = $2";
        Ok(self.transaction.rows(select, &[text(person), text(invite)]).await?.pop())
    }

    pub fn next_revision(&mut self, person: KeyId) -> sqlx::Result<i64> {
        let ledger = self.ledger(person)?;
        ledger.epoch += 1;
        Ok(ledger.epoch)
    }

    /// Keeps the listing unless the one held has seen something that it has not. A revocation holds whatever its version.
    pub async fn put_invite(&mut self, person: KeyId, listed: &Listed) -> Outcome {
        let (listing, held) = (&listed.listing, self.held(person, listed.listing.id).await?);
        if held.as_ref().is_some_and(|held| held.revoked != 0) {
            return Ok(Ok(Written::Stored));
        }
        let version = held.as_ref().and_then(|held| serde_json::from_str::<Version>(&held.version).ok());
        let includes =
            |other: &Version| listing.covers.iter().chain([&listing.version]).any(|ours| ours.includes(other));
        let rival = held.as_ref().and_then(|held| serde_json::from_str::<Rival>(&held.rival).ok());
        if let Some(version) = version.filter(|version| !listing.revoked && !includes(version)) {
            if !version.surely_includes(&listing.version) {
                self.note_rival(person, listed, rival).await?;
            }
            return Ok(Ok(Written::Outdated));
        }
        let is_settled = |(device, version, _): &Rival| {
            *device == listed.sender || listing.version.revoked_devices.contains(device) || includes(version)
        };
        let rival = rival.filter(|rival| !is_settled(rival)).map(|rival| to_json(&rival)).unwrap_or_default();

        let (body, version) = (if listing.revoked { &[] } else { &listed.body[..] }, to_json(&listing.version));
        let follows = listed.follows.as_ref().filter(|_| !listing.revoked);
        let replaced = |held: &Held| held.version.len() + if follows.is_none() { held.rules_bytes as usize } else { 0 };
        let (old, new) = (held.as_ref().map_or(0, replaced), version.len() + body.len());
        if let Err(exceeded) = self.charge(person, held.is_none().into(), new.saturating_sub(old))? {
            // An invite that is not listed is served no more than a revoked one.
            return Ok(if listing.revoked && held.is_none() { Ok(Written::Stored) } else { Err(exceeded) });
        }
        self.ledger(person)?.refund(&Account::Listings.to_string(), 0, old.saturating_sub(new) as u64);
        let revision = self.next_revision(person)?;
        let expires = match held.as_ref().filter(|_| listing.keeps_expiry) {
            Some(held) => held.expires,
            None => listing.expires_in_ms.map_or(i64::MAX, |left| (self.now + Duration::from_millis(left)).0),
        };
        let contents = listing.contents.map(|contents| contents.to_string()).unwrap_or_default();
        let (broken, update_bytes) = match (follows, &held) {
            (None, _) => (0, 0),
            (Some(_), None) => (revision, body.len() as i64),
            (Some(follows), Some(held)) => {
                let fits = held.contents == contents || follows.iter().any(|one| one.to_string() == held.contents);
                (if fits { held.broken } else { revision }, held.update_bytes + body.len() as i64)
            }
        };
        let put = "INSERT INTO invites (person, invite, key, revoked, expires, version, revision, stored, rules,
                       contents, broken, update_bytes, rival, origin)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
                   ON CONFLICT (person, invite) DO UPDATE SET revoked = $4, expires = $5, version = $6, revision = $7,
                       stored = $8, contents = $10, broken = $11, update_bytes = $12, rival = $13";
        let values = [
            text(person),
            text(listing.id),
            text(listing.key),
            Number(listing.revoked.into()),
            Number(expires),
            Value::Text(version),
            Number(revision),
            Number(self.now.0),
            Value::Bytes(&[]),
            Value::Text(contents),
            Number(broken),
            Number(update_bytes),
            Value::Text(rival),
            Value::Text(listing.origin.clone().unwrap_or_default()),
        ];
        self.transaction.run(put, &values).await?;
        if follows.is_none() {
            self.drop_pieces(person, Pieces::Updates(listing.id), 0, i64::MAX).await?;
            let put = "UPDATE invites SET rules = $3, base = revision WHERE person = $1 AND invite = $2";
            self.transaction.run(put, &[text(person), text(listing.id), Value::Bytes(body)]).await?;
            return Ok(Ok(Written::Stored));
        }
        self.add_piece(person, Pieces::Updates(listing.id), revision, body).await?;
        let most = held.map_or(0, |held| held.rules_bytes).clamp(UPDATE_BYTES.0, UPDATE_BYTES.1);
        Ok(Ok(Written::Updated { revision, wants_whole: broken != 0 || update_bytes > most }))
    }

    /// The rival may hold a stop or a revocation, which must not wait until the devices agree.
    async fn note_rival(&mut self, person: KeyId, listed: &Listed, earlier: Option<Rival>) -> sqlx::Result<()> {
        let caution = if listed.listing.is_stopped { Caution::Stopped } else { Caution::Doubted };
        if earlier.is_some_and(|(device, _, earlier)| device != listed.sender && earlier > caution) {
            return Ok(());
        }
        let (rival, revision) =
            (to_json(&(listed.sender, &listed.listing.version, caution)), self.next_revision(person)?);
        let put = "UPDATE invites SET rival = $3, revision = $4 WHERE person = $1 AND invite = $2";
        self.transaction.run(put, &[text(person), text(listed.listing.id), Value::Text(rival), Number(revision)]).await
    }

    /// Puts a whole set in place of the updates up to `revision`. Readers that have those are not sent it.
    pub async fn put_rules(&mut self, person: KeyId, invite: InviteId, revision: i64, rules: &[u8]) -> Outcome {
        let select = "SELECT seq FROM pieces WHERE person = $1 AND name = $2 AND seq = $3";
        let values = [text(person), text(Pieces::Updates(invite)), Number(revision)];
        let is_current = !self.transaction.rows::<(i64,)>(select, &values).await?.is_empty();
        // Otherwise a later set has come first.
        let Some(held) = self.held(person, invite).await?.filter(|_| is_current) else {
            return Ok(Ok(Written::Stored));
        };
        if let Err(exceeded) = self.charge(person, 0, rules.len())? {
            return Ok(Err(exceeded));
        }
        self.ledger(person)?.refund(&Account::Listings.to_string(), 0, held.rules_bytes as u64);
        let dropped = self.drop_pieces(person, Pieces::Updates(invite), 0, revision).await?;
        let mends = (1..=revision).contains(&held.broken);
        let (base, broken) = if mends { (self.next_revision(person)?, 0) } else { (revision, held.broken) };
        let put = "UPDATE invites SET rules = $3, broken = $5, update_bytes = update_bytes - $6,
                       base = CASE WHEN base > $4 THEN base ELSE $4 END,
                       revision = CASE WHEN revision > $4 THEN revision ELSE $4 END
                   WHERE person = $1 AND invite = $2";
        let values = [text(person), text(invite), Value::Bytes(rules), Number(base), Number(broken), Number(dropped)];
        self.transaction.run(put, &values).await?;
        Ok(Ok(Written::Stored))
    }
}

/// What a reader lacks of an invite's rules.
pub struct Rules {
    pub revision: i64,
    stored: Timestamp,
    caution: Caution,
    updates_at: Option<usize>,
    body: Vec<u8>,
}

impl Rules {
    pub fn head(&self, now: Timestamp) -> FromRelay {
        let age_ms = now.since(self.stored).as_millis() as u64;
        FromRelay::Rules { age_ms, updates_at: self.updates_at, caution: self.caution }
    }

    pub fn body(&self) -> &[u8] {
        &self.body
    }
}

impl Mailbox {
    /// For a reader that has the revision `after`. It is one statement, so that the set and its updates fit together.
    pub async fn rules(&self, person: KeyId, invite: InviteId, after: i64) -> Result<Rules> {
        let select = "
            SELECT CAST(0 AS BIGINT) AS seq, revision, stored, rival, CASE WHEN base > $3 THEN rules END AS body,
                    (SELECT count(*) FROM phones WHERE person = $1 AND stop <> '') AS stops
                FROM invites WHERE person = $1 AND invite = $2
            UNION ALL SELECT seq, seq, seq, '', body, seq FROM pieces WHERE person = $1 AND name = $4
                AND seq > (SELECT CASE WHEN base > $3 THEN 0 ELSE $3 END FROM invites WHERE person = $1 AND invite = $2)
            ORDER BY seq";
        let values = [text(person), text(invite), Number(after), text(Pieces::Updates(invite))];
        let mut rows =
            self.backend.read::<(i64, i64, i64, String, Option<Vec<u8>>, i64)>(select, &values).await?.into_iter();
        let (_, revision, stored, rival, set, stops) =
            rows.next().ok_or_else(|| self.backend.failed(sqlx::Error::RowNotFound))?;
        let mut body = set.unwrap_or_default();
        let updates_at = (rows.len() > 0).then_some(body.len());
        for (.., update, _) in rows {
            add_to_list(&mut body, &update.unwrap_or_default());
        }
        let caution = serde_json::from_str::<Rival>(&rival).map_or(Caution::None, |(.., caution)| caution);
        let caution = if stops > 0 { Caution::Stopped } else { caution };
        Ok(Rules { revision, stored: Timestamp(stored), caution, updates_at, body })
    }
}
