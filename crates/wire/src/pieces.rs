//! Frames cross a WebSocket in pieces, so that a large one on a slow link is not taken for silence.
//!
//! Each binary message is one byte, 1 if more of the frame follows and 0 if not, then up to 256 KiB of the frame.

use bytes::{Buf, Bytes};

use crate::protocol::MAX_FRAME_BYTES;

pub const PIECE_BYTES: usize = 256 << 10;
pub const MAX_MESSAGE_BYTES: usize = PIECE_BYTES + 1;

/// It copies one piece at a time, since many clients may be reading the same frame.
pub fn split(mut frame: impl Buf, piece_bytes: usize) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        let length = Some(frame.remaining().min(piece_bytes)).filter(|length| *length > 0)?;
        let mut message = vec![u8::from(length < frame.remaining()); 1 + length];
        frame.copy_to_slice(&mut message[1..]);
        Some(message.into())
    })
}

#[derive(Debug, thiserror::Error)]
#[error("a frame is malformed, or larger than 64 MiB")]
pub struct BadFrame;

/// A message's piece of a frame, and whether it is the last.
pub fn read(message: &[u8]) -> Result<(&[u8], bool), BadFrame> {
    match message {
        [more @ (0 | 1), piece @ ..] => Ok((piece, *more == 0)),
        _ => Err(BadFrame),
    }
}

#[derive(Default)]
pub struct Joiner(Vec<u8>);

impl Joiner {
    /// Returns the frame, if `message` completes one.
    pub fn add(&mut self, message: &[u8]) -> Result<Option<Bytes>, BadFrame> {
        let (piece, is_last) = read(message)?;
        if self.0.len() + piece.len() > MAX_FRAME_BYTES {
            return Err(BadFrame);
        }
        self.0.extend(piece);
        Ok(is_last.then(|| std::mem::take(&mut self.0).into()))
    }
}
