//! Frames cross a WebSocket in pieces, so that a large one on a slow link is not taken for silence.
//!
//! Each binary message is one byte, 1 if more of the frame follows and 0 if not, then up to 256 KiB of the frame.

use bytes::Bytes;

use crate::protocol::MAX_FRAME_BYTES;

const PIECE_BYTES: usize = 256 << 10;
pub const MAX_MESSAGE_BYTES: usize = PIECE_BYTES + 1;

pub fn split(frame: Bytes) -> impl Iterator<Item = Bytes> {
    (0..frame.len()).step_by(PIECE_BYTES).map(move |start| {
        let end = frame.len().min(start + PIECE_BYTES);
        [&[u8::from(end < frame.len())], &frame[start..end]].concat().into()
    })
}

#[derive(Debug, thiserror::Error)]
#[error("a frame is malformed, or larger than 64 MiB")]
pub struct BadFrame;

#[derive(Default)]
pub struct Joiner(Vec<u8>);

impl Joiner {
    /// Returns the frame, if `message` completes one.
    pub fn add(&mut self, message: &[u8]) -> Result<Option<Bytes>, BadFrame> {
        match message {
            [more @ (0 | 1), piece @ ..] if self.0.len() + piece.len() <= MAX_FRAME_BYTES => {
                self.0.extend(piece);
                Ok((*more == 0).then(|| std::mem::take(&mut self.0).into()))
            }
            _ => Err(BadFrame),
        }
    }
}
