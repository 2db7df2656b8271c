//! One way to run a statement on either database. The mailbox's SQL is what both of them understand.

use std::fmt::Write;

use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, FromRow, PgConnection, PgPool, Postgres, Result, Sqlite, SqliteConnection, SqlitePool};

/// The most rows that one statement names in SQLite. Each count is prepared once and kept.
const ROWS_PER_STATEMENT: usize = 32;

/// A statement for many rows: its start, a `SELECT` with a `?` for each value of one row, and its end.
pub type Bulk<'a> = [&'a str; 3];

pub enum Value<'a> {
    Number(i64),
    Text(String),
    Bytes(&'a [u8]),
}

pub fn text(value: impl ToString) -> Value<'static> {
    Value::Text(value.to_string())
}

pub trait Row: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Row for T {}

#[derive(Clone)]
pub enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

pub enum Transaction {
    Sqlite(sqlx::Transaction<'static, Sqlite>),
    Postgres(sqlx::Transaction<'static, Postgres>),
}

/// Statements are put together from this crate's own text; what a client sent is only ever a value.
macro_rules! fetch {
    ($executor:expr, $sql:expr, $values:expr) => {{
        let mut query = sqlx::query_as(AssertSqlSafe($sql));
        for value in $values {
            query = match value {
                Value::Number(number) => query.bind(*number),
                Value::Text(text) => query.bind(text.as_str()),
                Value::Bytes(bytes) => query.bind(*bytes),
            };
        }
        query.fetch_all($executor).await
    }};
}

impl Pool {
    pub async fn rows<T: Row>(&self, sql: &str, values: &[Value<'_>]) -> Result<Vec<T>> {
        match self {
            Pool::Sqlite(pool) => fetch!(pool, sql, values),
            Pool::Postgres(pool) => fetch!(pool, sql, values),
        }
    }

    pub async fn for_rows<T: Row, const N: usize>(&self, sql: Bulk<'_>, rows: &[[Value<'_>; N]]) -> Result<Vec<T>> {
        match self {
            Pool::Sqlite(pool) => as_union(&mut *pool.acquire().await?, sql, rows).await,
            Pool::Postgres(pool) => as_arrays(&mut *pool.acquire().await?, sql, rows).await,
        }
    }

    pub async fn begin(&self) -> Result<Transaction> {
        Ok(match self {
            Pool::Sqlite(pool) => Transaction::Sqlite(pool.begin_with("BEGIN IMMEDIATE").await?),
            Pool::Postgres(pool) => Transaction::Postgres(pool.begin().await?),
        })
    }
}

impl Transaction {
    pub fn is_postgres(&self) -> bool {
        matches!(self, Transaction::Postgres(_))
    }

    pub async fn rows<T: Row>(&mut self, sql: &str, values: &[Value<'_>]) -> Result<Vec<T>> {
        match self {
            Transaction::Sqlite(transaction) => fetch!(&mut **transaction, sql, values),
            Transaction::Postgres(transaction) => fetch!(&mut **transaction, sql, values),
        }
    }

    pub async fn run(&mut self, sql: &str, values: &[Value<'_>]) -> Result<()> {
        self.rows::<()>(sql, values).await.map(drop)
    }

    pub async fn for_rows<T: Row, const N: usize>(&mut self, sql: Bulk<'_>, rows: &[[Value<'_>; N]]) -> Result<Vec<T>> {
        match self {
            Transaction::Sqlite(transaction) => as_union(transaction, sql, rows).await,
            Transaction::Postgres(transaction) => as_arrays(transaction, sql, rows).await,
        }
    }

    pub async fn commit(self) -> Result<()> {
        match self {
            Transaction::Sqlite(transaction) => transaction.commit().await,
            Transaction::Postgres(transaction) => transaction.commit().await,
        }
    }
}

async fn as_union<T: Row, const N: usize>(
    connection: &mut SqliteConnection,
    [start, each, end]: Bulk<'_>,
    rows: &[[Value<'_>; N]],
) -> Result<Vec<T>> {
    let mut returned = Vec::new();
    for rows in rows.chunks(ROWS_PER_STATEMENT) {
        let sql = format!("{start}{}{end}", vec![each; rows.len()].join(" UNION ALL "));
        returned.extend(fetch!(&mut *connection, sql, rows.as_flattened())?);
    }
    Ok(returned)
}

/// One trip and one plan, however many rows. `OFFSET 0` keeps the planner from making a join that reads a whole table.
async fn as_arrays<T: Row, const N: usize>(
    connection: &mut PgConnection,
    [start, each, end]: Bulk<'_>,
    rows: &[[Value<'_>; N]],
) -> Result<Vec<T>> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let slots = ["?"; N].join(", ");
    let (arrays, names, each) = (numbered(&slots, "$"), numbered(&slots, "value"), numbered(each, "value"));
    let mut query = sqlx::query_as(AssertSqlSafe(format!(
        "{start}SELECT one.* FROM unnest({arrays}) AS given ({names}), LATERAL ({each} OFFSET 0) AS one{end}"
    )));
    for column in 0..N {
        let (mut numbers, mut texts, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows {
            match &row[column] {
                Value::Number(number) => numbers.push(*number),
                Value::Text(text) => texts.push(text.as_str()),
                Value::Bytes(some) => bytes.push(*some),
            }
        }
        query = match rows[0][column] {
            Value::Number(_) => query.bind(numbers),
            Value::Text(_) => query.bind(texts),
            Value::Bytes(_) => query.bind(bytes),
        };
    }
    query.fetch_all(connection).await
}

/// With each `?` turned into `name` and its number, from 1.
fn numbered(sql: &str, name: &str) -> String {
    let mut numbered = String::new();
    for (number, part) in sql.split('?').enumerate() {
        let _ = if number == 0 { write!(numbered, "{part}") } else { write!(numbered, "{name}{number}{part}") };
    }
    numbered
}
