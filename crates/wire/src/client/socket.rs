//! A conversation over a WebSocket.

use std::net::SocketAddr;
use std::sync::Mutex;

use bytes::Bytes;
use countersign_core::id::Nonce;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use reqwest::{Method, StatusCode, Upgraded, header};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message};

use super::dial::{Dialer, Obstacle};
use super::{ClientIdentity, Event, Failure, read_frame};
use crate::address::SOCKET_ROUTE;
use crate::pieces::{self, Joiner, MAX_MESSAGE_BYTES};
use crate::protocol::{FromRelay, HEARTBEAT, SILENCE, ToRelay, encode};

pub(super) struct Socket {
    stream: WebSocketStream<Upgraded>,
    nonce: Nonce,
    pub protocols: Vec<u32>,
    pub peer: Option<SocketAddr>,
}

impl Socket {
    /// Returns once the relay has sent its challenge.
    pub async fn open(dialer: &Dialer) -> Result<Self, Failure> {
        let request = dialer
            .request(Method::GET, SOCKET_ROUTE)
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, generate_key());
        let response = request.send().await.map_err(|error| dialer.failed(error))?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(dialer.turned_away(&response).into());
        }
        let (peer, limit) = (response.remote_addr(), Some(MAX_MESSAGE_BYTES));
        let upgraded = response.upgrade().await.map_err(|error| dialer.failed(error))?;
        let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
        let config = Some(config.read_buffer_size(16 << 10));
        let mut stream = WebSocketStream::from_raw_socket(upgraded, Role::Client, config).await;
        match receive(&mut stream).await? {
            (FromRelay::Challenge { protocols, nonce }, _) => Ok(Self { stream, nonce, protocols, peer }),
            _ => Err(Obstacle::not_a_relay().into()),
        }
    }

    pub async fn greet(&mut self, caller: &ClientIdentity) -> Result<(), Failure> {
        transmit(&mut self.stream, caller.hello(self.nonce)).await?;
        match receive(&mut self.stream).await? {
            (FromRelay::Welcome, _) => Ok(()),
            _ => Err(Obstacle::not_a_relay().into()),
        }
    }

    /// `last_busy` is kept at when a frame last crossed.
    pub async fn converse(
        self,
        mut queued: mpsc::UnboundedReceiver<Bytes>,
        events: &mpsc::Sender<Event>,
        last_busy: &Mutex<Instant>,
    ) -> Failure {
        let (mut sink, mut stream) = self.stream.split();
        let busy = || drop(last_busy.lock().map(|mut last| *last = Instant::now()));
        let write = async {
            let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
            loop {
                let frame = tokio::select! {
                    Some(frame) = queued.recv() => frame,
                    _ = heartbeat.tick() => encode(&ToRelay::Beat, &[]),
                };
                if transmit(&mut sink, frame).await.is_err() {
                    // The reader will find out why, and may yet get the relay's reason.
                    return std::future::pending().await;
                }
                busy();
            }
        };
        let read = async {
            loop {
                match receive(&mut stream).await {
                    Ok((head, body)) => drop(events.send(Event::Frame(head, body)).await),
                    Err(failure) => return failure,
                }
                busy();
            }
        };
        tokio::select! {
            failure = write => failure,
            failure = read => failure,
        }
    }
}

async fn transmit(
    sink: &mut (impl Sink<Message, Error = tungstenite::Error> + Unpin),
    frame: Bytes,
) -> Result<(), Obstacle> {
    for piece in pieces::split(frame, pieces::PIECE_BYTES) {
        sink.send(Message::Binary(piece)).await.map_err(Obstacle::at_relay)?;
    }
    Ok(())
}

async fn receive(
    stream: &mut (impl Stream<Item = tungstenite::Result<Message>> + Unpin),
) -> Result<(FromRelay, Bytes), Failure> {
    let mut joiner = Joiner::default();
    loop {
        let piece = match timeout(SILENCE, stream.next()).await {
            Ok(Some(Ok(Message::Binary(piece)))) => piece,
            Ok(Some(Ok(_))) => continue,
            Ok(Some(Err(_)) | None) => return Err(Obstacle::at_relay("the connection was closed").into()),
            Err(_) => return Err(Obstacle::at_relay("it fell silent").into()),
        };
        if let Some(frame) = joiner.add(&piece).map_err(Obstacle::at_relay)? {
            return read_frame(&frame);
        }
    }
}
