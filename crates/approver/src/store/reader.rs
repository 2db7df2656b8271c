//! Reading rules and history. It needs no key, and works whether or not the approver is running.

use countersign_core::policy::Policy;
use countersign_home::Home;
use countersign_relay::database::Database;
use sqlx::{query_as, query_scalar};

use super::{MIGRATIONS, Store};
use crate::Error;
use crate::history::Entry;

pub struct Reader {
    store: Store,
    pub policy: Policy,
}

impl Reader {
    pub async fn open(home: &Home) -> Result<Self, Error> {
        let path = Store::path(home);
        let no_approver = || {
            Error::Failed(format!(
                "no approver has been set up for {}, and only an approver holds rules and history; run this on the \
                 machine where you answer requests, or name its home with --home",
                home.path().display()
            ))
        };
        if !path.exists() && home.owner()?.is_none() {
            return Err(no_approver());
        }
        let store = Store(Database::open_to_read(&path, &MIGRATIONS).await?);
        let person = store.device().await?.ok_or_else(no_approver)?.person;
        Ok(Self { policy: Policy::fold(person, &store.logs().await?), store })
    }

    /// Where to start reading history so as to get only the latest `count` entries.
    pub async fn before_latest(&self, count: u32) -> Result<i64, Error> {
        let seq = query_scalar("SELECT seq FROM history ORDER BY seq DESC LIMIT 1 OFFSET $1").bind(count);
        Ok(self.store.explained(seq.fetch_optional(&self.store.0.pool).await)?.unwrap_or(0))
    }

    /// Up to `count` entries that follow the one numbered `after`, oldest first.
    pub async fn history(&self, after: i64, count: u32) -> Result<Vec<Entry>, Error> {
        let rows = query_as::<_, (i64, Option<String>, String)>(
            "SELECT seq, invite, record FROM history WHERE seq > $1 ORDER BY seq LIMIT $2",
        );
        let rows = self.store.explained(rows.bind(after).bind(count).fetch_all(&self.store.0.pool).await)?;
        let entry = |(seq, invite, record): (i64, Option<String>, String)| {
            let invite = invite.and_then(|id| self.policy.invites.get(&id.parse().ok()?)).cloned();
            Ok(Entry { seq, invite, record: self.store.decode(&record)? })
        };
        rows.into_iter().map(entry).collect()
    }
}
