//! The sending half of one connection to a relay.
//!
//! Bytes that have been written cannot be overtaken. So whatever can wait goes out only as the relay confirms what went
//! before, and a large frame goes in parts. A stop or a decision then never queues behind much.

use std::collections::{HashMap, VecDeque};

use countersign_core::id::Digest;
use countersign_wire::client::Outbox;
use countersign_wire::protocol::{PART_BYTES, ToRelay, UNHURRIED_BYTES, encode};

/// `T` says what a frame was for, until the relay has replied to it.
pub struct Outgoing<T> {
    outbox: Outbox,
    last_tag: u64,
    awaited: HashMap<u64, T>,
    /// The size of each frame that is on its way, by its tag.
    under_way: HashMap<u64, usize>,
    bytes_under_way: usize,
    queued: VecDeque<(u64, ToRelay, Vec<u8>)>,
    large: Option<Large>,
}

/// The frame that is going out in parts.
struct Large {
    tag: u64,
    frame: Vec<u8>,
    parts_sent: usize,
    /// The tags of those that the relay has yet to store.
    unstored: Vec<u64>,
}

impl<T> Outgoing<T> {
    pub fn new(outbox: Outbox) -> Self {
        let (awaited, under_way, queued) = Default::default();
        Self { outbox, last_tag: 0, awaited, under_way, bytes_under_way: 0, queued, large: None }
    }

    fn next_tag(&mut self) -> u64 {
        self.last_tag += 1;
        self.last_tag
    }

    fn transmit(&mut self, tag: u64, head: &ToRelay, body: &[u8]) {
        /// So that frames with no body count too.
        const HEAD_BYTES: usize = 1 << 10;
        self.outbox.send(head, body);
        self.under_way.insert(tag, HEAD_BYTES + body.len());
        self.bytes_under_way += HEAD_BYTES + body.len();
    }

    /// For a frame that gets no reply.
    pub fn tell(&self, head: &ToRelay) {
        self.outbox.send(head, &[]);
    }

    pub fn send(&mut self, what: T, head: impl FnOnce(u64) -> ToRelay, body: &[u8]) {
        let tag = self.next_tag();
        self.awaited.insert(tag, what);
        self.transmit(tag, &head(tag), body);
    }

    /// It goes out, in its turn, from [`send_queued`](Self::send_queued).
    pub fn queue(&mut self, what: T, head: impl FnOnce(u64) -> ToRelay, body: Vec<u8>) {
        let tag = self.next_tag();
        self.awaited.insert(tag, what);
        self.queued.push_back((tag, head(tag), body));
    }

    pub fn has_room(&self) -> bool {
        self.bytes_under_way < UNHURRIED_BYTES
    }

    pub fn awaited(&self) -> impl Iterator<Item = &T> {
        self.awaited.values()
    }

    pub fn send_queued(&mut self) {
        while self.has_room() {
            match self.large.take() {
                Some(large) if large.parts_sent * PART_BYTES < large.frame.len() => self.send_part(large),
                Some(Large { tag, frame, unstored, .. }) if unstored.is_empty() => {
                    self.transmit(tag, &ToRelay::Join { tag, digest: Digest::of(frame) }, &[]);
                }
                Some(waiting) => return self.large = Some(waiting),
                None => match self.queued.pop_front() {
                    Some((tag, head, body)) if body.len() <= UNHURRIED_BYTES => self.transmit(tag, &head, &body),
                    Some((tag, head, body)) => {
                        let frame = encode(&head, &body).into();
                        self.large = Some(Large { tag, frame, parts_sent: 0, unstored: Vec::new() });
                    }
                    None => return,
                },
            }
        }
    }

    fn send_part(&mut self, mut large: Large) {
        let (tag, part) = (self.next_tag(), large.frame.chunks(PART_BYTES).nth(large.parts_sent));
        self.transmit(tag, &ToRelay::Part { tag, number: large.parts_sent as u32 }, part.unwrap_or_default());
        large.parts_sent += 1;
        large.unstored.push(tag);
        self.large = Some(large);
    }

    /// Returns what the reply settles. A part that is turned down settles its whole frame.
    pub fn replied(&mut self, tag: u64, is_rejected: bool) -> Option<T> {
        self.bytes_under_way -= self.under_way.remove(&tag)?;
        if let Some(large) = self.large.take_if(|large| is_rejected && large.unstored.contains(&tag)) {
            return self.awaited.remove(&large.tag);
        }
        if let Some(large) = &mut self.large {
            large.unstored.retain(|part| *part != tag);
        }
        self.awaited.remove(&tag)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use countersign_wire::protocol::decode;

    use super::*;

    #[test]
    fn an_urgent_frame_overtakes_a_large_one_which_still_arrives_whole() {
        let (sent, wire) = mpsc::channel();
        let mut outgoing = Outgoing::new(Outbox::new(move |frame| sent.send(frame).unwrap()));
        let head = |tag| ToRelay::PutRules { tag, invite: countersign_core::id::InviteId([0; 8]), revision: 1 };
        outgoing.queue("large", head, vec![7; 1 << 20]);
        outgoing.send_queued();
        outgoing.send("urgent", head, b"stop");

        let (mut parts, mut settled) = (Vec::new(), Vec::new());
        while let Ok(frame) = wire.try_recv() {
            let tag = match decode(&frame).unwrap() {
                (ToRelay::Part { tag, .. }, part) => {
                    parts.extend(part);
                    tag
                }
                (ToRelay::PutRules { tag, .. } | ToRelay::Join { tag, .. }, _) => tag,
                (other, _) => panic!("{other:?}"),
            };
            settled.extend(outgoing.replied(tag, false).map(|what| (what, parts.len())));
            outgoing.send_queued();
        }
        assert_eq!(settled, [("urgent", 3 * PART_BYTES), ("large", parts.len())]);
        assert_eq!(parts, encode(&head(1), &[7; 1 << 20]));
    }
}
