//! Looks into many mailboxes with one statement.

use std::sync::Arc;

use countersign_core::id::KeyId;
use countersign_core::time::Timestamp;
use tokio::sync::{mpsc, oneshot};

use super::Result;
use super::backend::Backend;
use super::sql::Value::Number;
use super::sql::text;

pub const PAGE: usize = 32;
const MAILBOXES_AT_ONCE: usize = 128;
/// A larger letter is fetched by itself, when its turn comes.
pub const SMALL_BYTES: usize = 4 << 10;

pub struct Mail {
    pub seq: i64,
    pub epoch: i64,
    pub stored: Timestamp,
    pub size: usize,
    /// `None` for a large one.
    pub sealed: Option<Vec<u8>>,
}

pub struct Order {
    pub person: KeyId,
    pub recipient: KeyId,
    pub after: i64,
    pub reply: oneshot::Sender<Result<Vec<Mail>>>,
}

pub async fn run(backend: Arc<Backend>, mut orders: mpsc::UnboundedReceiver<Order>) {
    let each = format!(
        "SELECT * FROM (SELECT ? AS asker, seq, epoch, stored, size, CASE WHEN size <= {SMALL_BYTES} THEN sealed END
         FROM mail WHERE person = ? AND recipient = ? AND seq > ? ORDER BY seq LIMIT {PAGE}) AS page"
    );
    let mut batch = Vec::new();
    while orders.recv_many(&mut batch, MAILBOXES_AT_ONCE).await > 0 {
        let values: Vec<_> = (0..)
            .zip(&batch)
            .map(|(asker, order)| [Number(asker), text(order.person), text(order.recipient), Number(order.after)])
            .collect();
        type Row = (i64, i64, i64, i64, i64, Option<Vec<u8>>);
        match backend.attempt(backend.readers.for_rows::<Row, _>(["", &each, ""], &values)).await {
            Ok(mut rows) => {
                rows.sort_by_key(|(asker, seq, ..)| (*asker, *seq));
                let mut rows = rows.into_iter().peekable();
                for (asker, order) in (0..).zip(batch.drain(..)) {
                    let page = std::iter::from_fn(|| rows.next_if(|row| row.0 == asker));
                    let mail = |(_, seq, epoch, stored, size, sealed): Row| Mail {
                        seq,
                        epoch,
                        stored: Timestamp(stored),
                        size: size as usize,
                        sealed,
                    };
                    let _ = order.reply.send(Ok(page.map(mail).collect()));
                }
            }
            // Those in the queue fail too, or each batch of them would wait out the same outage.
            Err(error) => {
                let queued = std::iter::from_fn(|| orders.try_recv().ok());
                batch.drain(..).chain(queued).for_each(|order| drop(order.reply.send(Err(error.clone()))));
            }
        }
    }
}
