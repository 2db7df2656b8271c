//! A connection to a relay that keeps itself up: heartbeat, reconnection and backoff.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use countersign_core::id::KeyId;
use countersign_core::keys::{Keys, Purpose};
use countersign_core::text::one_line;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use tokio::net::TcpStream;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use crate::address::SOCKET_ROUTE;
use crate::pieces::{self, Joiner, MAX_MESSAGE_BYTES};
use crate::protocol::{FromRelay, HEARTBEAT, PROTOCOL, Refusal, Role, SILENCE, ToRelay, decode, encode};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const SLOWEST_RETRY: Duration = Duration::from_secs(4);
const SLOWEST_LOCAL_RETRY: Duration = Duration::from_millis(400);

/// Which relay to call, and as whom.
#[derive(Clone)]
pub struct Caller {
    pub address: String,
    pub person: KeyId,
    pub keys: Arc<Keys>,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Trouble {
    #[error("the relay at {address} is unreachable ({why})")]
    Unreachable { address: String, why: String },
    #[error(transparent)]
    Refused(Refusal),
}

pub enum Event {
    /// Connected, for the first time or again. Whatever the relay had not confirmed must be sent anew.
    Up(Outbox),
    Frame(FromRelay, Bytes),
    Down(Trouble),
}

/// Sends on one connection. Frames go out in order, and are lost with the connection.
#[derive(Clone)]
pub struct Outbox(mpsc::UnboundedSender<Bytes>);

impl Outbox {
    pub fn send(&self, head: &ToRelay, body: &[u8]) {
        let _ = self.0.send(encode(head, body));
    }
}

/// Stays connected until it is dropped.
pub struct Connection {
    task: JoinHandle<()>,
    hurry: Arc<Notify>,
}

impl Connection {
    /// `caller` is asked before each attempt, since a local relay's port can change.
    pub fn open(caller: impl Fn() -> Caller + Send + 'static) -> (Self, mpsc::Receiver<Event>) {
        let (events, receiver) = mpsc::channel(4);
        let hurry = Arc::new(Notify::new());
        let hurried = hurry.clone();
        let task = tokio::spawn(async move {
            let mut pause = FIRST_RETRY;
            loop {
                let (caller, started) = (caller(), Instant::now());
                let trouble = match caller.greet().await {
                    Ok(socket) => caller.converse(socket, &events).await,
                    Err(trouble) => trouble,
                };
                if events.send(Event::Down(trouble)).await.is_err() {
                    return;
                }
                if started.elapsed() > CONNECT_PATIENCE {
                    pause = FIRST_RETRY;
                }
                let slowest = if caller.address.starts_with("ws://127.") { SLOWEST_LOCAL_RETRY } else { SLOWEST_RETRY };
                // The jitter keeps a restarted relay from meeting all of its clients at once.
                tokio::select! {
                    () = sleep(pause.mul_f64(rand::random_range(0.5..1.0))) => pause = (pause * 2).min(slowest),
                    () = hurried.notified() => pause = FIRST_RETRY,
                }
            }
        });
        (Self { task, hurry }, receiver)
    }

    /// Cuts the current backoff short.
    pub fn retry_now(&self) {
        self.hurry.notify_waiters();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

impl Caller {
    /// Whether the relay takes this caller.
    pub async fn probe(&self) -> Result<(), Trouble> {
        self.greet().await.map(drop)
    }

    fn unreachable(&self, why: impl ToString) -> Trouble {
        Trouble::Unreachable { address: one_line(&self.address, 200), why: one_line(&why.to_string(), 200) }
    }

    async fn greet(&self) -> Result<Socket, Trouble> {
        let greeting = async {
            let limit = Some(MAX_MESSAGE_BYTES);
            let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
            let url = format!("{}{SOCKET_ROUTE}", self.address);
            let connected = tokio_tungstenite::connect_async_with_config(url, Some(config), true).await;
            let (mut socket, _) = connected.map_err(|error| match error {
                tungstenite::Error::Io(error) => self.unreachable(error),
                other => self.unreachable(other),
            })?;
            let (FromRelay::Challenge { protocols, nonce }, _) = self.receive(&mut socket).await? else {
                return Err(self.unreachable("what answers there is not a Countersign relay"));
            };
            if !protocols.contains(&PROTOCOL) {
                return Err(Trouble::Refused(Refusal::Protocol { protocols }));
            }
            let hello = ToRelay::Hello {
                protocol: PROTOCOL,
                person: self.person,
                key: self.keys.id(),
                signature: self.keys.sign(Purpose::RelayHello, &nonce.0),
                role: self.role.clone(),
            };
            self.transmit(&mut socket, encode(&hello, &[])).await?;
            match self.receive(&mut socket).await? {
                (FromRelay::Welcome, _) => Ok(socket),
                _ => Err(self.unreachable("it did not answer the hello")),
            }
        };
        timeout(CONNECT_PATIENCE, greeting).await.unwrap_or_else(|_| Err(self.unreachable("it did not answer in time")))
    }

    async fn converse(&self, socket: Socket, events: &mpsc::Sender<Event>) -> Trouble {
        let (mut sink, mut stream) = socket.split();
        let (outbox, mut queued) = mpsc::unbounded_channel();
        let write = async {
            let mut heartbeat = tokio::time::interval_at(tokio::time::Instant::now() + HEARTBEAT, HEARTBEAT);
            loop {
                let frame = tokio::select! {
                    Some(frame) = queued.recv() => frame,
                    _ = heartbeat.tick() => encode(&ToRelay::Beat, &[]),
                };
                if self.transmit(&mut sink, frame).await.is_err() {
                    // The reader will find out why, and may yet get the relay's reason.
                    return std::future::pending().await;
                }
            }
        };
        let read = async {
            let _ = events.send(Event::Up(Outbox(outbox))).await;
            loop {
                match self.receive(&mut stream).await {
                    Ok((head, body)) => drop(events.send(Event::Frame(head, body)).await),
                    Err(trouble) => return trouble,
                }
            }
        };
        tokio::select! {
            trouble = write => trouble,
            trouble = read => trouble,
        }
    }

    async fn transmit(
        &self,
        sink: &mut (impl Sink<Message, Error = tungstenite::Error> + Unpin),
        frame: Bytes,
    ) -> Result<(), Trouble> {
        for piece in pieces::split(frame) {
            sink.send(Message::Binary(piece)).await.map_err(|error| self.unreachable(error))?;
        }
        Ok(())
    }

    async fn receive(
        &self,
        stream: &mut (impl Stream<Item = tungstenite::Result<Message>> + Unpin),
    ) -> Result<(FromRelay, Bytes), Trouble> {
        let mut joiner = Joiner::default();
        loop {
            let piece = match timeout(SILENCE, stream.next()).await {
                Ok(Some(Ok(Message::Binary(piece)))) => piece,
                Ok(Some(Ok(_))) => continue,
                Ok(Some(Err(_)) | None) => return Err(self.unreachable("the connection was closed")),
                Err(_) => return Err(self.unreachable("it fell silent")),
            };
            let Some(frame) = joiner.add(&piece).map_err(|error| self.unreachable(error))? else { continue };
            return match decode(&frame) {
                Ok((FromRelay::Refused(Refusal::Fault { why }), _)) => {
                    Err(Trouble::Refused(Refusal::Fault { why: one_line(&why, 200) }))
                }
                Ok((FromRelay::Refused(refusal), _)) => Err(Trouble::Refused(refusal)),
                Ok(frame) => Ok(frame),
                Err(error) => Err(self.unreachable(format!("it sent a frame that cannot be read: {error}"))),
            };
        }
    }
}
