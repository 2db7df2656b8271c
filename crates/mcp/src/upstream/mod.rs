//! The three ways to a server.

pub mod http;
pub mod legacy_sse;
pub mod process;
pub mod streamable;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

/// One way in and one way out, for all requests: a process's pipes, or a legacy SSE session. Dropping it ends it.
pub struct Channel {
    pub messages: mpsc::Sender<Bytes>,
    stop: oneshot::Sender<()>,
    /// Ends with the channel.
    task: JoinHandle<()>,
}

impl Channel {
    pub fn is_open(&self) -> bool {
        !self.task.is_finished()
    }

    pub async fn close(self) {
        drop((self.messages, self.stop));
        let _ = self.task.await;
    }
}
