//! The relay's WebSocket transport.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::response::Response;
use bytes::{Buf, Bytes};
use countersign_core::id::Nonce;
use countersign_wire::pieces::{self, MAX_MESSAGE_BYTES};
use countersign_wire::poll::Cursor;
use countersign_wire::protocol::{FromRelay, PROTOCOL, RelayRefusal, SILENCE, encode};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio::sync::{Mutex, mpsc};
use tokio::time::timeout;

use crate::session::{MAX_HELLO_BYTES, Reply, Seat, Shared, fault};

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
const PARTING_TIMEOUT: Duration = Duration::from_secs(2);

/// A connection keeps its buffers for life, so they are what an idle sandbox costs.
const BUFFER_BYTES: usize = 4 << 10;

/// How many of one client's frames may be on their way to the disk.
const PIPELINE: usize = 128;

type Out = SplitSink<WebSocket, Message>;
type In = SplitStream<WebSocket>;

/// Why a connection ends. `None` if the client has gone, fallen silent or stopped reading.
type End = Option<RelayRefusal>;

pub async fn upgrade(State(shared): State<Arc<Shared>>, headers: HeaderMap, upgrade: WebSocketUpgrade) -> Response {
    let page = crate::origins::page_of(&headers);
    let upgrade = upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES);
    upgrade.read_buffer_size(BUFFER_BYTES).write_buffer_size(0).on_upgrade(move |socket| async move {
        let _awaited_at_shutdown = shared.stopping.subscribe();
        let (mut out, mut pieces) = socket.split();
        let greeted = timeout(HELLO_TIMEOUT, Box::pin(greet(&shared, page, &mut pieces, &mut out))).await;
        let (client, end) = match greeted.unwrap_or(Err(None)) {
            Ok(seat) => (Some(seat.client), converse(&seat, &mut pieces, &mut out).await),
            Err(end) => (None, end),
        };
        let Some(refusal) = end else { return };
        let parting = async {
            // Closing with input unread would reset the connection, and the reason could be lost with it.
            if send(&mut out, &shared.refuse(client, refusal), Bytes::new()).await.is_ok() {
                while let Some(Ok(_)) = pieces.next().await {}
            }
        };
        let _ = timeout(PARTING_TIMEOUT, Box::pin(parting)).await;
    })
}

async fn greet(shared: &Arc<Shared>, page: Option<String>, pieces: &mut In, out: &mut Out) -> Result<Seat, End> {
    let nonce = Nonce::random(&mut rand::rng());
    send(out, &FromRelay::Challenge { protocols: vec![PROTOCOL], nonce }, Bytes::new()).await?;
    let mut hello = Vec::new();
    loop {
        let (piece, is_last) = next_piece(pieces).await?;
        hello.extend_from_slice(&piece);
        if hello.len() > MAX_HELLO_BYTES {
            return Err(Some(fault("the hello is larger than 64 KiB")));
        } else if is_last {
            break;
        }
    }
    let seat = shared.admit(&hello.into(), nonce, page.as_deref()).await?;
    send(out, &FromRelay::Welcome, Bytes::new()).await?;
    Ok(seat)
}

/// Reading goes on while a large letter is being written, or two busy ends would wait for each other.
async fn converse(seat: &Seat, pieces: &mut In, out: &mut Out) -> End {
    let (replies, queued) = mpsc::channel(PIPELINE);
    let reading = async {
        let end = listen(seat, pieces, &replies).await.err()?;
        // A refusal waits its turn, so that what was taken before it is confirmed.
        replies.send(Err(end?)).await.ok()?;
        std::future::pending().await
    };
    tokio::select! {
        end = reading => end,
        Err(end) = speak(seat, out, queued) => end,
    }
}

async fn listen(seat: &Seat, pieces: &mut In, replies: &mpsc::Sender<Result<Reply, RelayRefusal>>) -> Result<(), End> {
    let mut stopping = seat.shared.stopping.subscribe();
    loop {
        let (first, mut is_last) = tokio::select! {
            biased;
            _ = stopping.wait_for(|is_stopping| *is_stopping) => return Err(Some(fault("it is shutting down"))),
            piece = next_piece(pieces) => piece?,
        };
        let (mut held, mut frame, is_large) = (seat.hold(first.len())?, Vec::from(first), !is_last);
        while !is_last && frame.len() as u64 <= seat.shared.limits.message_bytes {
            let piece;
            (piece, is_last) = next_piece(pieces).await?;
            held.join(seat.hold(piece.len())?);
            frame.extend_from_slice(&piece);
        }
        drop(held);
        let reply = seat.take(frame.into()).await?;
        let reply = if is_large { reply.finished().await } else { reply };
        replies.send(Ok(reply)).await.map_err(|_| None)?;
        // The rest of a frame that was too large.
        while !is_last {
            (_, is_last) = next_piece(pieces).await?;
        }
    }
}

/// Replies and mail take turns at the socket, a whole frame at a time. A refusal takes its turn too.
async fn speak(seat: &Seat, out: &mut Out, mut queued: mpsc::Receiver<Result<Reply, RelayRefusal>>) -> Result<(), End> {
    let out = Mutex::new(out);
    let replies = async {
        while let Some(reply) = queued.recv().await {
            if let Some(frame) = async { seat.settle(reply?).await }.await.transpose() {
                let mut out = out.lock().await;
                let (head, body) = frame?;
                send(&mut out, &head, body).await?;
            }
        }
        Err(None)
    };
    let mail = async {
        let mut delivery = seat.delivery(Cursor::default());
        loop {
            let frame = delivery.next().await;
            let mut out = out.lock().await;
            let (head, body) = frame?;
            send(&mut out, &head, body).await?;
        }
    };
    tokio::select! {
        end = replies => end,
        end = mail => end,
    }
}

/// A piece of a frame, and whether it is the last.
async fn next_piece(pieces: &mut In) -> Result<(Bytes, bool), End> {
    loop {
        let Ok(Some(Ok(message))) = timeout(SILENCE, pieces.next()).await else { return Err(None) };
        if let Message::Binary(message) = message {
            let (piece, is_last) = pieces::read(&message).map_err(|_| fault("a frame cannot be read"))?;
            return Ok((message.slice_ref(piece), is_last));
        }
    }
}

async fn send(out: &mut Out, head: &FromRelay, body: Bytes) -> Result<(), End> {
    for piece in pieces::split(encode(head, &[]).chain(body), BUFFER_BYTES) {
        let Ok(Ok(())) = timeout(SILENCE, out.send(Message::Binary(piece))).await else { return Err(None) };
    }
    Ok(())
}
