//! One way to run a statement on either database. The mailbox's SQL is what both of them understand.

use std::fmt::Write;

use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, FromRow, PgPool, Postgres, Result, Sqlite, SqlitePool};

/// The most rows that one statement names. Each count is prepared once and kept.
pub const ROWS_PER_STATEMENT: usize = 32;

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

    /// Runs `start`, then `each` once for every row with `between` them, then `end`; in as few statements as can be.
    pub async fn for_rows<T: Row, const N: usize>(
        &mut self,
        [start, each, between, end]: [&str; 4],
        rows: &[[Value<'_>; N]],
    ) -> Result<Vec<T>> {
        let mut returned = Vec::new();
        for rows in rows.chunks(ROWS_PER_STATEMENT) {
            let sql = format!("{start}{}{end}", repeated(each, between, rows.len()));
            returned.extend(self.rows(&sql, rows.as_flattened()).await?);
        }
        Ok(returned)
    }

    pub async fn commit(self) -> Result<()> {
        match self {
            Transaction::Sqlite(transaction) => transaction.commit().await,
            Transaction::Postgres(transaction) => transaction.commit().await,
        }
    }
}

/// `each`, `count` times over, with every `?` turned into the next numbered parameter.
pub fn repeated(each: &str, between: &str, count: usize) -> String {
    let mut sql = String::new();
    for (number, part) in vec![each; count].join(between).split('?').enumerate() {
        let _ = if number == 0 { write!(sql, "{part}") } else { write!(sql, "${number}{part}") };
    }
    sql
}
