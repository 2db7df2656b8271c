//! Deleting the oldest part of history, so that the rest still verifies.

use countersign_core::keys::Keys;
use countersign_core::time::Timestamp;
use countersign_core::to_json;
use countersign_home::now;
use sqlx::{query, query_as, query_scalar};

use super::tallies::Tallies;
use super::{Result, Transaction};
use crate::history::Position;
use crate::history::chain::Link;

/// Few enough that no answer waits noticeably.
const LINKS_AT_ONCE: i64 = 500;

impl Transaction {
    /// Deletes some of what was stored before `oldest`, and returns whether there was any.
    ///
    /// It goes by when this device stored an entry, so a sandbox cannot have one deleted early by backdating it.
    pub async fn prune(&mut self, keys: &Keys, oldest: Timestamp) -> Result<bool> {
        let first = query_scalar::<_, i64>("SELECT stored FROM history_chain ORDER BY link LIMIT 1");
        let first = first.fetch_optional(&mut *self.inner).await.map_err(|error| self.database.explain(error))?;
        if first.is_none_or(|stored| stored >= oldest.0) {
            return Ok(false);
        }
        let links = query_as::<_, Link>("SELECT * FROM history_chain ORDER BY link LIMIT $1").bind(LINKS_AT_ONCE);
        let links = links.fetch_all(&mut *self.inner).await.map_err(|error| self.database.explain(error))?;
        let (mut seal, mut positions) = (self.seal(keys).await?, Vec::new());
        seal.broken = seal.broken.filter(|found| *found >= oldest);
        for link in links.iter().take_while(|link| link.stored < oldest.0) {
            if !link.follows(seal.start) {
                seal.broken = Some(now());
            }
            seal.start = link.end();
            positions.push(link.position);
        }
        seal.pruned = Some(oldest);

        self.run(query("DELETE FROM history_chain WHERE link <= $1").bind(seal.start.link)).await?;
        let deleted = query_as::<_, (i64, String)>(
            "DELETE FROM history WHERE position IN (SELECT value FROM json_each($1)) AND link <= $2 RETURNING position, body",
        );
        let deleted = deleted.bind(to_json(&positions)).bind(seal.start.link).fetch_all(&mut *self.inner).await;
        let (positions, bodies): (Vec<_>, Vec<_>) =
            deleted.map_err(|error| self.database.explain(error))?.into_iter().unzip();
        let unindex = query("DELETE FROM history_terms WHERE rowid IN (SELECT value FROM json_each($1))");
        self.run(unindex.bind(to_json(&positions))).await?;
        let mut tallies = Tallies::default();
        for (position, body) in positions.into_iter().zip(bodies) {
            serde_json::from_str(&body).iter().for_each(|kept| tallies.prune(kept, Position(position)));
        }
        tallies.write(self).await?;
        self.put_seal(keys, &seal).await.map(|()| true)
    }
}
