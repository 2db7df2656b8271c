//! Reading history: pages, the values of each filter, calls per day and each rule's use.

use std::collections::HashMap;
use std::ops::Range;

use countersign_core::id::{CallId, RuleId};
use countersign_core::time::Timestamp;
use countersign_core::to_json;
use countersign_inbox::entry::{EventCounts, StoredEntry};
use sqlx::{query_as, query_scalar};

use super::{Reader, Store};
use crate::Error;
use crate::history::{Day, Entry, Facet, Filter, Gap, Item, Page, Position, RuleUse, Value, terms};

const MOST_DAYS: u32 = 3_660;

#[derive(Clone, Copy)]
enum Order {
    NewestFirst,
    OldestFirst,
}

/// Spelt as in the index `history_by_invite`.
macro_rules! of_the_invites {
    () => {
        "CASE WHEN json_valid(body) THEN coalesce(body ->> '$.call.invite', body ->> '$.gap.invite') END \
         IN (SELECT value FROM json_each($5))"
    };
}

macro_rules! positions {
    ($terms:expr, $filter:expr, $order:expr, $before:literal, $after:literal) => {
        match $order {
            Order::NewestFirst => positions!(@by $terms, $filter, "DESC", $before, $after),
            Order::OldestFirst => positions!(@by $terms, $filter, "ASC", $before, $after),
        }
    };
    (@by $terms:expr, $filter:expr, $($rest:literal),*) => {
        match ($terms.is_some(), !$filter.invites.is_empty()) {
            (false, false) => positions!(@in "history WHERE $4 IS NULL AND $5 = '[]'", $($rest),*),
            (false, true) => positions!(@in concat!("history WHERE $4 IS NULL AND ", of_the_invites!()), $($rest),*),
            (true, false) => positions!(@in "history_terms($4) WHERE $5 = '[]'", $($rest),*),
            // Given a range, SQLite looks in the index. Given the one position, it would read the entry.
            (true, true) => positions!(@in concat!(
                "history_terms($4) AS found WHERE EXISTS (SELECT 1 FROM history WHERE ", of_the_invites!(),
                " AND position BETWEEN found.rowid AND found.rowid)"
            ), $($rest),*),
        }
    };
    (@in $source:expr, $order:literal, $before:literal, $after:literal) => {
        concat!(
            $before, "(SELECT rowid AS position FROM ", $source, " AND rowid >= $1 AND rowid < $2",
            " ORDER BY rowid ", $order, " LIMIT $3)", $after
        )
    };
}

impl Store {
    /// The first `count` matches in that order, returned oldest first.
    async fn find(
        &self,
        filter: &Filter,
        within: Range<i64>,
        order: Order,
        count: u32,
    ) -> Result<Vec<(Position, StoredEntry)>, Error> {
        let (terms, times) = (terms::of_filter(filter)?, filter.positions());
        let sql = positions!(
            terms,
            filter,
            order,
            "SELECT position, body FROM history WHERE position IN ",
            " ORDER BY position"
        );
        let rows =
            query_as::<_, (i64, String)>(sql).bind(within.start.max(times.start)).bind(within.end.min(times.end));
        let rows = rows.bind(count).bind(terms).bind(to_json(&filter.invites));
        let rows = self.explained(rows.fetch_all(&self.0.pool).await)?;
        rows.iter().map(|(position, body)| Ok((Position(*position), self.decode(body)?))).collect()
    }

    /// Up to `count` entries that follow `after`, oldest first.
    pub async fn history(
        &self,
        filter: &Filter,
        after: Option<Position>,
        count: u32,
    ) -> Result<Vec<(Position, StoredEntry)>, Error> {
        self.find(
            filter,
            after.map_or(i64::MIN, |after| after.0.saturating_add(1))..i64::MAX,
            Order::OldestFirst,
            count,
        )
        .await
    }

    /// What the latest `count` matches follow.
    pub async fn before_latest(&self, filter: &Filter, count: u32) -> Result<Option<Position>, Error> {
        let (terms, times) = (terms::of_filter(filter)?, filter.positions());
        let sql = positions!(terms, filter, Order::NewestFirst, "SELECT min(position) FROM ", " HAVING count(*) = $3");
        let position = query_scalar(sql).bind(times.start).bind(times.end).bind(i64::from(count) + 1).bind(terms);
        let position = position.bind(to_json(&filter.invites));
        Ok(self.explained(position.fetch_optional(&self.0.pool).await)?.map(Position))
    }

    pub async fn received(&self) -> Result<EventCounts, Error> {
        let rows = query_as::<_, (String, i64)>("SELECT sandbox, events FROM history_received");
        let rows = self.explained(rows.fetch_all(&self.0.pool).await)?;
        rows.iter().map(|(sandbox, events)| Ok((self.key(sandbox)?, *events as u64))).collect()
    }
}

impl Reader {
    /// Up to `count` matches, newest first. `before` is the last page's [`Page::older`].
    pub async fn page(&self, filter: &Filter, before: Option<Position>, count: u32) -> Result<Page, Error> {
        let within = i64::MIN..before.map_or(i64::MAX, |before| before.0);
        let found = self.store.find(filter, within, Order::NewestFirst, count.saturating_add(1)).await?;
        let has_more = found.len() > count as usize;
        let items: Vec<_> = found.into_iter().rev().take(count as usize).map(|found| self.item(found)).collect();
        Ok(Page { older: items.last().filter(|_| has_more).map(Item::position), items })
    }

    /// Up to `count` matches that follow `after`, oldest first.
    pub async fn onward(&self, filter: &Filter, after: Option<Position>, count: u32) -> Result<Vec<Item>, Error> {
        Ok(self.store.history(filter, after, count).await?.into_iter().map(|found| self.item(found)).collect())
    }

    /// Where to go [`onward`](Self::onward) from, so as to get only the latest `count` matches.
    pub async fn before_latest(&self, filter: &Filter, count: u32) -> Result<Option<Position>, Error> {
        self.store.before_latest(filter, count).await
    }

    pub async fn entry(&self, id: CallId) -> Result<Option<Entry>, Error> {
        let row = query_as::<_, (i64, String)>("SELECT position, body FROM history WHERE id = $1").bind(id.to_string());
        let Some((position, body)) = self.store.explained(row.fetch_optional(&self.store.0.pool).await)? else {
            return Ok(None);
        };
        Ok(match self.item((Position(position), self.store.decode(&body)?)) {
            Item::Call(entry) => Some(*entry),
            Item::Gap(_) => None,
        })
    }

    fn item(&self, (position, kept): (Position, StoredEntry)) -> Item {
        let named = |id| self.policy.invites.get(&id).cloned();
        match kept {
            StoredEntry::Call { record, invite, .. } => {
                Item::Call(Box::new(Entry { position, invite: invite.and_then(named), record: *record }))
            }
            StoredEntry::Gap { invite, sandbox, missing, .. } => {
                let missing =
                    missing.iter().map(|hole| hole.end.saturating_sub(hole.start)).fold(0, u64::saturating_add);
                Item::Gap(Box::new(Gap { position, invite: named(invite), sandbox, missing }))
            }
        }
    }

    /// Up to `count` of the values that `facet` has in history, the most recently seen first.
    pub async fn values(&self, facet: Facet, count: u32) -> Result<Vec<Value>, Error> {
        let rows = query_as::<_, (String, i64, i64)>(
            "SELECT value, entries, last FROM history_values WHERE facet = $1 ORDER BY last DESC LIMIT $2",
        );
        let rows = self.store.explained(rows.bind(facet.name()).bind(count).fetch_all(&self.store.0.pool).await)?;
        Ok(rows
            .into_iter()
            .map(|(value, entries, last)| Value { value, entries: entries as u64, last: Timestamp(last) })
            .collect())
    }

    /// The last `count` days up to today, oldest first, with those that had no calls.
    pub async fn days(&self, count: u32) -> Result<Vec<Day>, Error> {
        let zone = jiff::tz::TimeZone::system();
        let today = jiff::Timestamp::now().to_zoned_datetime(zone.clone()).date();
        let start =
            |date: jiff::civil::Date| Some(date.to_zoned_datetime(zone.clone()).ok()?.timestamp().as_millisecond());
        let dates =
            std::iter::successors(Some(today), |date| date.yesterday().ok()).take(count.min(MOST_DAYS) as usize);
        let spans: Vec<_> =
            dates.filter_map(|date| Some((date.to_string(), start(date)?, start(date.tomorrow().ok()?)?))).collect();
        let rows = query_as::<_, (String, i64, i64, i64, i64)>(
            "SELECT value ->> 0, value ->> 1, coalesce(sum(allowed), 0), coalesce(sum(asked), 0), coalesce(sum(denied), 0)
             FROM json_each($1) LEFT JOIN history_counts ON start >= value ->> 1 AND start < value ->> 2
             GROUP BY key ORDER BY key DESC",
        );
        let rows = self.store.explained(rows.bind(to_json(&spans)).fetch_all(&self.store.0.pool).await)?;
        let day = |(date, start, allowed, asked, denied): (String, i64, i64, i64, i64)| {
            let [allowed, asked, denied] = [allowed, asked, denied].map(|count| count.max(0) as u64);
            Day { date, start: Timestamp(start), allowed, asked, denied }
        };
        Ok(rows.into_iter().map(day).collect())
    }

    /// A rule that is not here has never been used. [`Filter::rule`] lists the calls.
    pub async fn rule_use(&self) -> Result<HashMap<RuleId, RuleUse>, Error> {
        let rows = query_as::<_, (String, i64, i64)>("SELECT rule, last, calls FROM rule_use WHERE calls > 0");
        let rows = self.store.explained(rows.fetch_all(&self.store.0.pool).await)?;
        let used = |(rule, last, calls): (String, i64, i64)| {
            Some((rule.parse().ok()?, RuleUse { last: Timestamp(last), calls: calls as u64 }))
        };
        Ok(rows.into_iter().filter_map(used).collect())
    }
}
