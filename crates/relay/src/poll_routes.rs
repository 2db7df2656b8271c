//! The relay's long-polling transport. Nothing of a client stays in this process between two requests.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use countersign_wire::poll::{BATCH_BYTES, BATCH_FRAMES, Challenge, Cursor, PollRequest, Receipt};
use countersign_wire::protocol::{FromRelay, HEARTBEAT, PROTOCOL, RelayRefusal, SILENCE, encode};
use futures_util::{StreamExt, stream};
use tokio::time::{sleep, timeout};

use crate::origins::page_of;
use crate::poll_input::{Input, unreadable};
use crate::session::{MAX_HELLO_BYTES, Reply, Seat, Shared, fault};

/// For all that is read from someone who has not yet shown who they are.
const ERRAND_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn challenge(State(shared): State<Arc<Shared>>) -> Response {
    let challenge = Challenge {
        protocols: vec![PROTOCOL],
        nonce: shared.challenge(),
        time: shared.mailbox.now(),
        serves_phones: true,
    };
    ([(header::CACHE_CONTROL, "no-store")], encode(&challenge, &[])).into_response()
}

pub async fn poll(State(shared): State<Arc<Shared>>, headers: HeaderMap, body: Body) -> Response {
    let (mut input, mut answer) = (input(body), Answer::default());
    let seated = timeout(ERRAND_TIMEOUT, seat(&shared, &headers, &mut input)).await;
    let (seat, done) = match seated.unwrap_or_else(|_| Err(fault("the request took too long"))) {
        Ok((seat, poll)) => {
            let done = run(&seat, poll, &mut input, &mut answer).await;
            (Some(seat), done)
        }
        Err(refusal) => (None, Err(refusal)),
    };
    if let Err(refusal) = done {
        answer.add(&shared.refuse(seat.as_ref().map(|seat| seat.client), refusal), Bytes::new());
    }
    answer.into_response(seat)
}

async fn seat(
    shared: &Arc<Shared>,
    headers: &HeaderMap,
    input: &mut Input,
) -> Result<(Seat, PollRequest), RelayRefusal> {
    let poll = serde_json::from_slice(&input.line().await?).map_err(|_| unreadable())?;
    let seat = match &poll {
        PollRequest::Enter { nonce } => {
            let length = input.length().await?.filter(|length| *length <= MAX_HELLO_BYTES).ok_or_else(unreadable)?;
            shared.admit_challenged(&input.exactly(length).await?.into(), *nonce, page_of(headers).as_deref()).await?
        }
        PollRequest::Post { ticket } | PollRequest::Collect { ticket, .. } => shared.redeem(ticket).await?,
    };
    Ok((seat, poll))
}

async fn run(seat: &Seat, poll: PollRequest, input: &mut Input, answer: &mut Answer) -> Result<(), RelayRefusal> {
    match poll {
        PollRequest::Enter { .. } => {
            answer.receipt.ticket = Some(seat.ticket());
            Ok(())
        }
        PollRequest::Post { .. } => {
            // What was taken before a refusal is still confirmed.
            let mut replies = Vec::new();
            let taken = take_all(seat, input, &mut replies).await;
            for reply in replies {
                if let Some((head, body)) = seat.settle(reply).await? {
                    answer.add(&head, body);
                }
            }
            taken
        }
        PollRequest::Collect { cursor, wait_ms, .. } => {
            collect(seat, cursor, Duration::from_millis(wait_ms), answer).await
        }
    }
}

async fn take_all(seat: &Seat, input: &mut Input, replies: &mut Vec<Reply>) -> Result<(), RelayRefusal> {
    while let Some(length) = input.length().await? {
        if replies.len() == BATCH_FRAMES {
            return Err(fault(format!("one request may hold {BATCH_FRAMES} frames")));
        }
        // Of a frame that is too large, only enough is kept to turn it down.
        let kept = length.min(seat.shared.limits.message_bytes as usize + 1);
        let held = seat.hold(kept)?;
        let frame = input.exactly(kept).await?;
        drop(held);
        let reply = seat.take(frame.into()).await?;
        replies.push(if length > BATCH_BYTES { reply.finished().await } else { reply });
        input.pass(length - kept, |_| ()).await?;
    }
    Ok(())
}

async fn collect(seat: &Seat, cursor: Cursor, wait: Duration, answer: &mut Answer) -> Result<(), RelayRefusal> {
    let (mut delivery, mut stopping) = (seat.delivery(cursor), seat.shared.stopping.subscribe());
    answer.receipt.cursor = Some(cursor);
    let mut next = delivery.ready().await?;
    if next.is_none() {
        next = tokio::select! {
            frame = delivery.next() => Some(frame?),
            () = sleep(wait.min(HEARTBEAT)) => None,
            _ = stopping.wait_for(|is_stopping| *is_stopping) => None,
        };
    }
    while let Some((head, body)) = next.take() {
        answer.add(&head, body);
        answer.receipt.cursor = Some(delivery.cursor);
        if answer.bytes < BATCH_BYTES && answer.frames.len() < BATCH_FRAMES {
            next = delivery.ready().await?;
        }
    }
    Ok(())
}

fn input(body: Body) -> Input {
    let next = |mut chunks: BodyDataStream| async move {
        match timeout(SILENCE, chunks.next()).await {
            Ok(chunk) => Some((chunk?.ok(), chunks)),
            Err(_) => Some((None, chunks)),
        }
    };
    Input::new(stream::unfold(body.into_data_stream(), next).fuse().boxed())
}

#[derive(Default)]
struct Answer {
    receipt: Receipt,
    /// Each frame's length and head, then its body, which is not copied and so still counts against its reader.
    frames: Vec<[Bytes; 2]>,
    bytes: usize,
}

impl Answer {
    fn add(&mut self, head: &FromRelay, body: Bytes) {
        let head = encode(head, &[]);
        let length = head.len() + body.len();
        self.bytes += 4 + length;
        self.frames.push([[&(length as u32).to_be_bytes(), &head[..]].concat().into(), body]);
    }

    fn into_response(self, seat: Option<Seat>) -> Response {
        let receipt = encode(&self.receipt, &[]);
        // With the length stated, no proxy can pass off part of an answer, whose cursor would skip mail, as the whole.
        let headers = [
            (header::CONTENT_LENGTH, (receipt.len() + self.bytes).to_string()),
            (header::CONTENT_TYPE, "application/octet-stream".into()),
            (header::CACHE_CONTROL, "no-store".into()),
        ];
        let pieces = std::iter::once(receipt).chain(self.frames.into_iter().flatten()).map(move |piece| {
            let _counts_as_a_connection_until_it_has_read = &seat;
            Ok::<_, Infallible>(piece)
        });
        (headers, Body::from_stream(stream::iter(pieces))).into_response()
    }
}
