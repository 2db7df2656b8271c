//! The letters that wait to be passed on to the other devices.

use countersign_core::id::KeyId;
use countersign_core::policy::Route;
use countersign_core::time::Timestamp;
use countersign_core::to_json;
use sqlx::{query, query_as};

use super::{Result, Store};

impl Store {
    pub async fn add_forwarded(&self, route: &Route, reader: KeyId, sealed: &[u8], until: Timestamp) -> Result<()> {
        let insert = query("INSERT INTO forwarded (route, reader, until, sealed) VALUES ($1, $2, $3, $4)");
        let insert = insert.bind(to_json(route)).bind(reader.to_string()).bind(until.0).bind(sealed);
        self.explained(insert.execute(&self.0.pool).await).map(drop)
    }

    /// Oldest first, each with its number and its reader. Those for a relay that is no longer used are among them.
    pub async fn forwarded(
        &self,
        but_for: &[Route],
        readers: &[KeyId],
        after: i64,
        count: u32,
    ) -> Result<Vec<(i64, KeyId, Vec<u8>)>> {
        let rows = query_as::<_, (i64, String, Vec<u8>)>(
            "SELECT number, reader, sealed FROM forwarded
             WHERE number > $1 AND route NOT IN (SELECT value FROM json_each($2))
             AND reader IN (SELECT value FROM json_each($3)) ORDER BY number LIMIT $4",
        );
        let rows = rows
            .bind(after)
            .bind(to_json(&Vec::from_iter(but_for.iter().map(to_json))))
            .bind(to_json(&readers))
            .bind(count);
        let rows = self.explained(rows.fetch_all(&self.0.pool).await)?;
        rows.into_iter().map(|(number, reader, sealed)| Ok((number, self.key(&reader)?, sealed))).collect()
    }

    pub async fn remove_forwarded(&self, numbers: &[i64]) -> Result<()> {
        let delete = query("DELETE FROM forwarded WHERE number IN (SELECT value FROM json_each($1))");
        self.explained(delete.bind(to_json(&numbers)).execute(&self.0.pool).await).map(drop)
    }

    pub async fn remove_forwarded_due_before(&self, time: Timestamp) -> Result<()> {
        let delete = query("DELETE FROM forwarded WHERE until < $1").bind(time.0);
        self.explained(delete.execute(&self.0.pool).await).map(drop)
    }
}
