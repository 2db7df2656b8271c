//! Checking history against its signed chain.

use std::collections::HashMap;

use sqlx::{FromRow, query_as};

use super::Reader;
use crate::Error;
use crate::history::chain::{self, End, Link, Seal};
use crate::history::{Flaw, Position, Verification};

const LINKS_AT_ONCE: i64 = 1_000;
const MOST_FLAWS: usize = 100;

/// A link, and the entry that is now in its position.
#[derive(FromRow)]
struct Row {
    #[sqlx(flatten)]
    link: Link,
    id: Option<String>,
    named_link: Option<i64>,
    /// The position for which the link that the entry names was made.
    belongs_at: Option<i64>,
    confirmed: Option<bool>,
    body: Option<Vec<u8>>,
}

struct Walk {
    previous: End,
    /// Entries that a later link must replace, by position.
    outdated: HashMap<i64, Vec<u8>>,
    vouched_for: u64,
    flaws: Vec<Flaw>,
}

impl Reader {
    pub async fn verify(&self) -> Result<Verification, Error> {
        let store = &self.store;
        // One transaction, so that the approver may go on writing and pruning.
        let mut moment = store.explained(store.0.pool.begin().await)?;
        let ends =
            query_as::<_, (Option<Vec<u8>>, i64)>("SELECT (SELECT signed FROM history_seal), count(*) FROM history");
        let (seal, entries) = store.explained(ends.fetch_one(&mut *moment).await)?;
        let (seal, entries) = (seal.and_then(|stored| Seal::open(&stored, self.device)), entries as u64);
        // The file itself names the device, so the home's pin has to vouch for that.
        let is_ours = self.home.pinned()? == Some(self.person) && self.policy.devices.contains_key(&self.device);
        let Some(seal) = seal.filter(|_| is_ours) else {
            return Ok(Verification { entries, head: None, pruned: None, flaws: vec![Flaw::Unsigned] });
        };
        let flaws = Vec::from_iter(seal.broken.map(Flaw::FoundBroken));
        let (mut walk, mut after) =
            (Walk { previous: seal.start, outdated: HashMap::new(), vouched_for: 0, flaws }, i64::MIN);
        while walk.flaws.len() < MOST_FLAWS {
            let rows = query_as::<_, Row>(
                "SELECT c.*, h.id, h.link AS named_link, h.confirmed, CAST(h.body AS BLOB) AS body,
                     CASE h.link WHEN c.link THEN c.position
                     ELSE (SELECT position FROM history_chain WHERE link = h.link) END AS belongs_at
                 FROM history_chain c LEFT JOIN history h USING (position) WHERE c.link > $1 ORDER BY c.link LIMIT $2",
            );
            let rows = store.explained(rows.bind(after).bind(LINKS_AT_ONCE).fetch_all(&mut *moment).await)?;
            let Some(last) = rows.last() else {
                walk.finish(&seal, entries);
                break;
            };
            after = last.link.link;
            rows.into_iter().for_each(|row| walk.step(row));
        }
        walk.flaws.dedup();
        walk.flaws.truncate(MOST_FLAWS);
        Ok(Verification { entries, head: Some(seal.end.hash), pruned: seal.pruned, flaws: walk.flaws })
    }
}

impl Walk {
    fn step(&mut self, Row { link, id, named_link, belongs_at, confirmed, body }: Row) {
        let position = Position(link.position);
        match link.link.saturating_sub(self.previous.link) {
            step @ 2.. => self.flaws.push(Flaw::LinksRemoved(step as u64 - 1, Some(position))),
            _ if !link.follows(self.previous) => self.flaws.push(Flaw::LinkEdited(position)),
            _ => {}
        }
        self.previous = link.end();
        if self.outdated.remove(&link.position).is_some_and(|earlier| Some(earlier) != link.replaces) {
            self.flaws.push(Flaw::Edited(position));
        }
        let (Some(id), Some(named_link), Some(confirmed), Some(body)) = (id, named_link, confirmed, body) else {
            return self.flaws.push(Flaw::Removed(position));
        };
        if belongs_at.is_some_and(|there| there != link.position) {
            self.flaws.push(Flaw::Reordered(position));
        } else if named_link > link.link {
            return drop(self.outdated.insert(link.position, link.entry));
        } else if named_link < link.link || chain::digest(&id, confirmed, &body) != link.entry {
            self.flaws.push(Flaw::Edited(position));
        }
        self.vouched_for += 1;
    }

    fn finish(&mut self, seal: &Seal, entries: u64) {
        match seal.end.link.saturating_sub(self.previous.link) {
            count @ 1.. => self.flaws.push(Flaw::LinksRemoved(count as u64, None)),
            _ if self.previous != seal.end => self.flaws.push(Flaw::Rewritten),
            _ => {}
        }
        self.flaws.extend(self.outdated.keys().map(|position| Flaw::Edited(Position(*position))));
        let added = entries.saturating_sub(self.vouched_for + self.outdated.len() as u64);
        self.flaws.extend((added > 0).then_some(Flaw::Added(added)));
    }
}
