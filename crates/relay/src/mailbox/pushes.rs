//! Which phones are due a push. It is all in the database, so any node can send what another stored.

use std::time::Duration;

use countersign_core::id::KeyId;

use super::sql::Value::{self, Number};
use super::sql::{Row, text};
use super::{Mailbox, Result};

/// A rule on a computer may settle a request by then, and the rest of a burst has come.
const SETTLING_MS: i64 = 500;
/// How long a request waits for a person who is at a computer, and how long one push stands for a burst.
const MINUTE_MS: i64 = 60_000;
/// A push service that has failed for so long is given up on.
const GIVE_UP_MS: i64 = 3_600_000;
const MOST_AT_ONCE: usize = 256;

pub struct Push {
    person: String,
    phone: String,
    pub endpoint: String,
    pub origin: String,
    claimed: i64,
}

pub enum Pushed {
    Taken,
    Expired,
}

impl Mailbox {
    async fn write_alone<T: Row>(&self, sql: &str, values: &[Value<'_>]) -> Result<Vec<T>> {
        self.backend.attempt(self.backend.for_lone_writes().rows(sql, values)).await
    }

    /// The first node to need it draws it.
    pub async fn push_key(&self, drawn: &[u8]) -> Result<Vec<u8>> {
        self.write_alone::<()>("INSERT INTO push_key VALUES (1, $1) ON CONFLICT DO NOTHING", &[Value::Bytes(drawn)])
            .await?;
        Ok(self.write_alone::<(Vec<u8>,)>("SELECT pkcs8 FROM push_key", &[]).await?.pop().unwrap_or_default().0)
    }

    pub async fn endpoint(&self, person: KeyId, phone: KeyId) -> Result<Option<String>> {
        let select = "SELECT endpoint FROM phones WHERE person = $1 AND phone = $2 AND endpoint <> ''";
        Ok(self.backend.read::<(String,)>(select, &[text(person), text(phone)]).await?.pop().map(|row| row.0))
    }

    /// Claims those that are due, for `lease`. `None` if no phone waits for one, now or later.
    pub async fn claim_pushes(&self, lease: Duration) -> Result<Option<Vec<Push>>> {
        let now = self.now().0;
        let unrung = "FROM notices JOIN phones USING (person, phone) WHERE stored > $1 AND rung = 0 AND endpoint <> ''";
        let values = [now - GIVE_UP_MS, now, now - SETTLING_MS, now - MINUTE_MS].map(Number);
        if self.backend.read::<(String,)>(&format!("SELECT person {unrung} LIMIT 1"), &values[..1]).await?.is_empty() {
            return Ok(None);
        }
        let due = format!(
            "SELECT DISTINCT person, phone {unrung} AND next_push <= $2 AND stored <= $3
                 AND (quiet_until <= $2 OR stored <= $4)
                 AND NOT EXISTS (SELECT 1 FROM notices AS earlier
                     WHERE earlier.person = phones.person AND earlier.phone = phones.phone AND earlier.rung > $4)
             LIMIT {MOST_AT_ONCE}"
        );
        let claim = "UPDATE phones SET next_push = $4 WHERE person = $1 AND phone = $2 AND next_push <= $3
                     RETURNING endpoint, origin";
        let mut pushes = Vec::new();
        for (person, phone) in self.backend.read::<(String, String)>(&due, &values).await? {
            let values = [text(&person), text(&phone), Number(now), Number(now + lease.as_millis() as i64)];
            if let Some((endpoint, origin)) = self.write_alone(claim, &values).await?.pop() {
                pushes.push(Push { person, phone, endpoint, origin, claimed: now });
            }
        }
        Ok(Some(pushes))
    }

    /// A push that is not settled is tried again once its lease is over.
    pub async fn settle_push(&self, push: &Push, pushed: Pushed) -> Result<()> {
        let (person, phone) = (|| text(&push.person), || text(&push.phone));
        match pushed {
            Pushed::Taken => {
                let rung =
                    "UPDATE notices SET rung = $3 WHERE person = $1 AND phone = $2 AND rung = 0 AND stored <= $3";
                self.write_alone::<()>(rung, &[person(), phone(), Number(push.claimed)]).await?;
            }
            Pushed::Expired => {
                let drop = "UPDATE phones SET endpoint = '' WHERE person = $1 AND phone = $2 AND endpoint = $3";
                self.write_alone::<()>(drop, &[person(), phone(), text(&push.endpoint)]).await?;
            }
        }
        // Later than the claim, so that a node which looked before it cannot claim the same again.
        let release = "UPDATE phones SET next_push = $3 WHERE person = $1 AND phone = $2";
        self.write_alone::<()>(release, &[person(), phone(), Number(self.now().0 + SETTLING_MS)]).await.map(drop)
    }

    pub async fn remove_notices_older_than(&self, age: Duration) -> Result<()> {
        self.write_alone::<()>("DELETE FROM notices WHERE stored < $1", &[Number((self.now() - age).0)]).await.map(drop)
    }
}
