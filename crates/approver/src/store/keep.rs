//! Adding to history. Each step is one statement for the whole batch.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use countersign_core::id::{CallId, KeyId};
use countersign_core::keys::{Keys, Purpose};
use countersign_core::signed::Signed;
use countersign_core::time::Timestamp;
use countersign_core::to_json;
use countersign_home::now;
use countersign_inbox::Sender;
use countersign_inbox::entry::StoredEntry;
use sqlx::{FromRow, QueryBuilder, query, query_as, query_scalar};

use super::tallies::Tallies;
use super::{Result, Transaction};
use crate::history::chain::{self, Link, Seal};
use crate::history::{Position, terms};

/// Keeps a statement within SQLite's limit on parameters.
const ROWS_AT_ONCE: usize = 2_500;

#[derive(FromRow)]
struct Known {
    id: String,
    position: i64,
    confirmed: bool,
    body: String,
}

struct Row {
    kept: StoredEntry,
    body: String,
    link: Link,
}

impl Transaction {
    /// Adds entries with their secrets masked, and returns whether any was news.
    ///
    /// The first report from a call's own gate is `confirmed`, and corrects the outcome that the approver expected.
    pub async fn keep(&mut self, keys: &Keys, entries: Vec<StoredEntry>, confirmed: bool) -> Result<bool> {
        let known = "SELECT id, position, confirmed, body FROM history WHERE id IN (SELECT value FROM json_each($1))";
        let known = query_as::<_, Known>(known).bind(to_json(&Vec::from_iter(entries.iter().map(StoredEntry::id))));
        let known = known.fetch_all(&mut *self.inner).await.map_err(|error| self.database.explain(error))?;
        let mut known: HashMap<_, _> = known.into_iter().map(|row| (row.id.clone(), row)).collect();
        let (mut seen, mut news) = (HashSet::new(), Vec::new());
        for kept in entries.into_iter().filter(|kept| seen.insert(kept.id())) {
            let mut old = known.remove(&kept.id().to_string());
            let kept = match &old {
                None => vec![kept.masked()],
                Some(old) if confirmed && !old.confirmed => serde_json::from_str::<StoredEntry>(&old.body)
                    .map(|expected| expected.as_reported(kept.masked(), CallId::random(&mut rand::rng())))
                    .unwrap_or_default(),
                Some(_) => Vec::new(),
            };
            news.extend(kept.into_iter().map(|kept| (kept, old.take())));
        }
        let has_news = !news.is_empty();
        self.append(keys, news, confirmed).await.map(|()| has_news)
    }

    /// The entry stays unconfirmed, so a report that comes after all still corrects it.
    pub async fn mark_uncollected(&mut self, keys: &Keys, id: CallId) -> Result<bool> {
        let known =
            query_as::<_, Known>("SELECT id, position, confirmed, body FROM history WHERE id = $1 AND NOT confirmed");
        let known = known
            .bind(id.to_string())
            .fetch_optional(&mut *self.inner)
            .await
            .map_err(|error| self.database.explain(error))?;
        let marked =
            |old: Known| Some((serde_json::from_str::<StoredEntry>(&old.body).ok()?.uncollected()?, Some(old)));
        let Some(entry) = known.and_then(marked) else { return Ok(false) };
        self.append(keys, vec![entry], false).await.map(|()| true)
    }

    /// Notes that these of a sandbox's events have come, and returns whether that opened or narrowed a gap.
    pub async fn account_for(&mut self, keys: &Keys, sender: &Sender, arrived: Range<u64>) -> Result<bool> {
        let sandbox = sender.sandbox.id;
        let (expected, has_narrowed) = self.receive(keys, sandbox, &arrived).await?;
        if arrived.start > expected {
            let (id, missing) = (CallId::random(&mut rand::rng()), std::iter::once(expected..arrived.start).collect());
            let gap = StoredEntry::Gap { id, at: now(), invite: sender.invite, sandbox, missing };
            self.append(keys, vec![(gap, None)], true).await?;
        }
        Ok(has_narrowed || arrived.start > expected)
    }

    /// Returns how many events were accounted for before, and whether any of these was in a gap.
    pub async fn receive(&mut self, keys: &Keys, sandbox: KeyId, arrived: &Range<u64>) -> Result<(u64, bool)> {
        let expected = query_scalar::<_, i64>("SELECT events FROM history_received WHERE sandbox = $1");
        let expected = expected.bind(sandbox.to_string()).fetch_optional(&mut *self.inner).await;
        let expected = expected.map_err(|error| self.database.explain(error))?.unwrap_or(0) as u64;
        if arrived.end > expected {
            let put = query("INSERT OR REPLACE INTO history_received VALUES ($1, $2)").bind(sandbox.to_string());
            self.run(put.bind(arrived.end as i64)).await?;
        }
        if arrived.start >= expected {
            return Ok((expected, false));
        }
        let gaps = query_as::<_, Known>("SELECT id, position, confirmed, body FROM history WHERE gap_of = $1");
        let gaps = gaps.bind(sandbox.to_string()).fetch_all(&mut *self.inner).await;
        let narrow = |old: Known| {
            let mut gap: StoredEntry = serde_json::from_str(&old.body).ok()?;
            gap.fill(arrived).then_some((gap, Some(old)))
        };
        let narrowed: Vec<_> =
            gaps.map_err(|error| self.database.explain(error))?.into_iter().filter_map(narrow).collect();
        let has_narrowed = !narrowed.is_empty();
        self.append(keys, narrowed, true).await.map(|()| (expected, has_narrowed))
    }

    async fn append(&mut self, keys: &Keys, entries: Vec<(StoredEntry, Option<Known>)>, confirmed: bool) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let (mut seal, mut tallies, mut rows, now) = (self.seal(keys).await?, Tallies::default(), Vec::new(), now());
        // A sandbox whose clock is ahead would otherwise stay at the top.
        let time = |kept: &StoredEntry| kept.at().min(now).max(Timestamp(0));
        let mut free = self.free_positions(entries.iter().map(|(kept, _)| time(kept)).collect()).await?;
        for (kept, old) in entries {
            let position = match &old {
                Some(old) => old.position,
                None => self.take_position(&mut free, time(&kept)).await?,
            };
            if let Some(old) = old.as_ref().and_then(|old| serde_json::from_str(&old.body).ok()) {
                tallies.replace(&old, Position(position));
            }
            tallies.add(&kept, Position(position));
            let body = to_json(&kept);
            let mut link = Link {
                link: seal.end.link + 1,
                position,
                stored: self.stored.0,
                entry: chain::digest(&kept.id().to_string(), confirmed, body.as_bytes()),
                replaces: old.map(|old| chain::digest(&old.id, old.confirmed, old.body.as_bytes())),
                hash: Vec::new(),
            };
            link.hash = link.hash_after(seal.end).0.to_vec();
            seal.end = link.end();
            rows.push(Row { kept, body, link });
        }
        // The index takes rows much faster in their order.
        rows.sort_by_key(|row| row.link.position);
        for rows in rows.chunks(ROWS_AT_ONCE) {
            self.insert(rows, confirmed).await?;
        }
        tallies.write(self).await?;
        self.put_seal(keys, &seal).await
    }

    async fn insert(&mut self, rows: &[Row], confirmed: bool) -> Result<()> {
        let mut history = QueryBuilder::new("INSERT OR REPLACE INTO history ");
        history.push_values(rows, |mut values, Row { kept, body, link }| {
            let gap_of = kept.sandbox().filter(|_| kept.record().is_none()).map(|sandbox| sandbox.to_string());
            values.push_bind(link.position).push_bind(kept.id().to_string()).push_bind(link.link);
            values.push_bind(confirmed).push_bind(gap_of).push_bind(body);
        });
        let mut chain = QueryBuilder::new("INSERT OR REPLACE INTO history_chain ");
        chain.push_values(rows, |mut values, Row { link, .. }| {
            values.push_bind(link.link).push_bind(link.position).push_bind(link.stored);
            values.push_bind(&link.entry).push_bind(&link.replaces).push_bind(&link.hash);
        });
        let mut index = QueryBuilder::new("INSERT OR REPLACE INTO history_terms (rowid, terms) ");
        index.push_values(rows, |mut values, row| {
            values.push_bind(row.link.position).push_bind(terms::of_entry(&row.kept));
        });
        for mut statement in [history, chain, index] {
            self.run(statement.build().persistent(rows.len() == 1)).await?;
        }
        Ok(())
    }

    /// The first free position in each of these milliseconds, or the first of the next if it is full.
    async fn free_positions(&mut self, times: BTreeSet<Timestamp>) -> Result<BTreeMap<Timestamp, i64>> {
        let free = query_as::<_, (i64, i64)>(
            "SELECT value, coalesce(
                 (SELECT max(position) + 1 FROM history WHERE position >= value * $2 AND position < (value + 1) * $2),
                 value * $2)
             FROM json_each($1)",
        );
        let free = free.bind(to_json(&times)).bind(Position::PER_MILLISECOND).fetch_all(&mut *self.inner).await;
        Ok(free
            .map_err(|error| self.database.explain(error))?
            .into_iter()
            .map(|(at, free)| (Timestamp(at), free))
            .collect())
    }

    async fn take_position(&mut self, free: &mut BTreeMap<Timestamp, i64>, mut time: Timestamp) -> Result<i64> {
        loop {
            match free.get_mut(&time) {
                Some(next) if Position(*next).time() == time => return Ok(std::mem::replace(next, *next + 1)),
                Some(_) => time.0 += 1,
                None => free.extend(self.free_positions([time].into()).await?),
            }
        }
    }

    /// Without a good seal, answers must still be stored. So the chain starts anew, and says that it was broken.
    pub(super) async fn seal(&mut self, keys: &Keys) -> Result<Seal> {
        let row = query_as::<_, (Option<Vec<u8>>, Option<i64>)>(
            "SELECT (SELECT signed FROM history_seal), (SELECT max(link) FROM history_chain)",
        );
        let (stored, last) = row.fetch_one(&mut *self.inner).await.map_err(|error| self.database.explain(error))?;
        let anew = || {
            let end = Seal::empty_after(last.unwrap_or(0).min(i64::MAX / 2)).end;
            Seal { end, broken: Some(now()), ..Seal::empty_after(0) }
        };
        Ok(stored.and_then(|stored| Seal::open(&stored, keys.id())).unwrap_or_else(anew))
    }

    pub async fn put_seal(&mut self, keys: &Keys, seal: &Seal) -> Result<()> {
        let signed = Signed::new(keys, Purpose::History, seal).to_bytes();
        self.run(query("INSERT OR REPLACE INTO history_seal VALUES (1, $1)").bind(signed)).await.map(drop)
    }
}
