//! The body of a long-polling request, read only as far as it is wanted.

use bytes::Bytes;
use countersign_wire::protocol::RelayRefusal;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use crate::session::fault;

const MAX_ERRAND_BYTES: usize = 1024;

pub(crate) fn unreadable() -> RelayRefusal {
    fault("the request cannot be read")
}

pub struct Input {
    /// `None` for one that could not be read.
    chunks: BoxStream<'static, Option<Bytes>>,
    unread: Bytes,
}

impl Input {
    pub fn new(chunks: BoxStream<'static, Option<Bytes>>) -> Self {
        Self { chunks, unread: Bytes::new() }
    }

    async fn has_more(&mut self) -> Result<bool, RelayRefusal> {
        while self.unread.is_empty() {
            let Some(chunk) = self.chunks.next().await else { return Ok(false) };
            self.unread = chunk.ok_or_else(unreadable)?;
        }
        Ok(true)
    }

    pub async fn pass(&mut self, mut length: usize, mut to: impl FnMut(&[u8])) -> Result<(), RelayRefusal> {
        while length > 0 {
            self.has_more().await?.then_some(()).ok_or_else(unreadable)?;
            let piece = self.unread.split_to(length.min(self.unread.len()));
            length -= piece.len();
            to(&piece);
        }
        Ok(())
    }

    pub async fn exactly(&mut self, length: usize) -> Result<Vec<u8>, RelayRefusal> {
        let mut bytes = Vec::new();
        self.pass(length, |piece| bytes.extend_from_slice(piece)).await.map(|()| bytes)
    }

    pub async fn line(&mut self) -> Result<Vec<u8>, RelayRefusal> {
        let mut line = Vec::new();
        while line.last() != Some(&b'\n') && line.len() < MAX_ERRAND_BYTES && self.has_more().await? {
            let end = self.unread.iter().position(|byte| *byte == b'\n').map_or(self.unread.len(), |at| at + 1);
            line.extend_from_slice(&self.unread.split_to(end.min(MAX_ERRAND_BYTES)));
        }
        Ok(line)
    }

    /// That of the next frame; `None` at the end.
    pub async fn length(&mut self) -> Result<Option<usize>, RelayRefusal> {
        if !self.has_more().await? {
            return Ok(None);
        }
        Ok(self.exactly(4).await?.first_chunk().map(|length| u32::from_be_bytes(*length) as usize))
    }
}
