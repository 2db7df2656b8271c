//! A conversation by long polling: one request at a time sends, and another waits for mail.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::{Method, RequestBuilder, Response, StatusCode, header};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::dial::{Dialer, Obstacle};
use super::{ClientIdentity, Event, Failure, read_frame};
use crate::address::POLL_ROUTE;
use crate::poll::{self, BATCH_BYTES, BATCH_FRAMES, Challenge, Cursor, PollRequest, Receipt};
use crate::protocol::{FromRelay, HEARTBEAT, MAX_FRAME_BYTES, SILENCE, ToRelay, decode, encode};

const SHORTEST_WAIT: Duration = Duration::from_millis(250);
/// An upload shows no progress, so it is given time by its size.
const SLOWEST_BYTES_A_SECOND: usize = 128 << 10;
const TOO_LARGE: &str =
    "a proxy on the way to the relay refuses a message this large; raise its limit (client_max_body_size in nginx)";

pub(super) struct Polling {
    dialer: Dialer,
    pub challenge: Challenge,
    /// Empty until the relay has taken the hello.
    ticket: String,
    pub peer: Option<SocketAddr>,
}

impl Polling {
    pub async fn open(dialer: &Dialer) -> Result<Self, Failure> {
        let response = send(dialer, dialer.request(Method::GET, POLL_ROUTE), SILENCE).await?;
        let peer = response.remote_addr();
        Ok(Self { dialer: dialer.clone(), challenge: read(dialer, response).await?.0, ticket: String::new(), peer })
    }

    pub async fn greet(&mut self, caller: &ClientIdentity) -> Result<(), Failure> {
        let (nonce, mut hello) = (self.challenge.nonce, Vec::new());
        poll::append(&mut hello, &caller.hello(nonce));
        let (receipt, frames) = self.hear(self.post(&PollRequest::Enter { nonce }, &hello).await?).await?;
        frames.iter().try_for_each(|frame| read_frame(frame).map(drop))?;
        self.ticket = receipt.ticket.ok_or_else(Obstacle::not_a_relay)?;
        Ok(())
    }

    async fn post(&self, poll: &PollRequest, frames: &[u8]) -> Result<Response, Obstacle> {
        let request = self.dialer.request(Method::POST, POLL_ROUTE).body(encode(poll, frames));
        let request = request.header(header::CONTENT_TYPE, "application/octet-stream");
        send(&self.dialer, request, SILENCE + Duration::from_secs((frames.len() / SLOWEST_BYTES_A_SECOND) as u64)).await
    }

    async fn hear(&self, response: Response) -> Result<(Receipt, Vec<Bytes>), Obstacle> {
        let (receipt, body) = read(&self.dialer, response).await?;
        Ok((receipt, poll::frames(body).ok_or_else(|| Obstacle::at_relay("its answer cannot be read"))?))
    }

    pub async fn converse(self, queued: mpsc::UnboundedReceiver<Bytes>, events: &mpsc::Sender<Event>) -> Failure {
        let Err(failure) = tokio::select! {
            ended = self.send_all(queued, events) => ended,
            ended = self.collect_all(events) => ended,
        };
        failure
    }

    async fn send_all(
        &self,
        mut queued: mpsc::UnboundedReceiver<Bytes>,
        events: &mpsc::Sender<Event>,
    ) -> Result<Infallible, Failure> {
        let mut left_over = None;
        loop {
            let next = if left_over.is_some() { left_over.take() } else { queued.recv().await };
            let Some(first) = next else { return std::future::pending().await };
            let mut body = Vec::new();
            poll::append(&mut body, &first);
            for frame in std::iter::from_fn(|| queued.try_recv().ok()).take(BATCH_FRAMES - 1) {
                if body.len() + frame.len() > BATCH_BYTES {
                    left_over = Some(frame);
                    break;
                }
                poll::append(&mut body, &frame);
            }
            let response = self.post(&PollRequest::Post { ticket: self.ticket.clone() }, &body).await?;
            // Otherwise one large letter would end every connection, and hold up all behind it.
            if response.status() == StatusCode::PAYLOAD_TOO_LARGE
                && body.len() == 4 + first.len()
                && let Ok((ToRelay::Send { tag, .. } | ToRelay::SendHistory { tag, .. }, _)) = decode(&first)
            {
                let rejected = FromRelay::Rejected { tag, why: TOO_LARGE.into() };
                let _ = events.send(Event::Frame(rejected, Bytes::new())).await;
                continue;
            }
            pass_on(self.hear(response).await?.1, events).await?;
        }
    }

    async fn collect_all(&self, events: &mpsc::Sender<Event>) -> Result<Infallible, Failure> {
        let (mut cursor, mut wait, mut is_in_doubt) = (Cursor::default(), HEARTBEAT, false);
        loop {
            let (started, wait_ms) = (Instant::now(), if is_in_doubt { 0 } else { wait.as_millis() as u64 });
            let poll = PollRequest::Collect { ticket: self.ticket.clone(), cursor, wait_ms };
            let (receipt, frames) = match async { self.hear(self.post(&poll, &[]).await?).await }.await {
                Ok(heard) => heard,
                Err(obstacle) if is_in_doubt || started.elapsed() >= SILENCE => return Err(obstacle.into()),
                // A proxy may have cut it for being idle. One that does not wait shows whether the relay is there.
                Err(_) => {
                    (is_in_doubt, wait) = (true, (started.elapsed() / 2).max(SHORTEST_WAIT));
                    continue;
                }
            };
            pass_on(frames, events).await?;
            cursor = receipt.cursor.ok_or_else(Obstacle::not_a_relay)?;
            let _ = events.send(Event::Frame(FromRelay::Beat, Bytes::new())).await;
            // It grows back, in case the cut had another cause.
            (is_in_doubt, wait) = (false, wait.mul_f32(1.05).min(HEARTBEAT));
        }
    }
}

async fn pass_on(frames: Vec<Bytes>, events: &mpsc::Sender<Event>) -> Result<(), Failure> {
    for frame in frames {
        let (head, body) = read_frame(&frame)?;
        let _ = events.send(Event::Frame(head, body)).await;
    }
    Ok(())
}

fn silent() -> Obstacle {
    Obstacle::at_relay("it fell silent")
}

async fn send(dialer: &Dialer, request: RequestBuilder, timeout: Duration) -> Result<Response, Obstacle> {
    tokio::time::timeout(timeout, request.send()).await.map_err(|_| silent())?.map_err(|error| dialer.failed(error))
}

async fn read<T: DeserializeOwned>(dialer: &Dialer, mut response: Response) -> Result<(T, Bytes), Obstacle> {
    if response.status() != StatusCode::OK {
        return Err(dialer.turned_away(&response));
    }
    let mut body = Vec::new();
    while let Some(chunk) =
        timeout(SILENCE, response.chunk()).await.map_err(|_| silent())?.map_err(|error| dialer.failed(error))?
    {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_FRAME_BYTES + 2 * BATCH_BYTES {
            return Err(Obstacle::not_a_relay());
        }
    }
    decode(&body.into()).map_err(|_| Obstacle::not_a_relay())
}
