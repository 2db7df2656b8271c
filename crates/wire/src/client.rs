//! A connection to a relay that keeps itself up: heartbeat, reconnection and backoff.

mod channel;
mod dial;
mod polling;
mod socket;
mod surroundings;
mod survey;

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use countersign_core::id::{KeyId, Nonce};
use countersign_core::keys::{Keys, Purpose};
use countersign_core::text::one_line;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use self::channel::{Channel, Cuts};
use self::dial::Dialer;
pub use self::dial::{Obstacle, Step};
use self::surroundings::Surroundings;
pub use self::survey::Survey;
use crate::address;
use crate::protocol::{FromRelay, PROTOCOL, RelayRefusal, Role, ToRelay, decode, encode};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a WebSocket may take to open before polling is tried beside it.
const HEAD_START: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const SLOWEST_RETRY: Duration = Duration::from_secs(4);
/// Devices are few, and a person waits behind each.
const SLOWEST_DEVICE_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_LOCAL_RETRY: Duration = Duration::from_millis(400);

/// Which relay to call, and as whom.
#[derive(Clone)]
pub struct ClientIdentity {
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
    Refused(RelayRefusal),
}

impl Trouble {
    /// Without any words that the other end may have chosen.
    pub fn for_log(&self) -> String {
        match self {
            Trouble::Unreachable { .. } => "the relay is unreachable".into(),
            Trouble::Refused(RelayRefusal::Fault { .. }) => "the relay could not go on".into(),
            Trouble::Refused(other) => other.to_string(),
        }
    }
}

/// Why one attempt ended.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error(transparent)]
    Refused(#[from] RelayRefusal),
}

pub enum Event {
    /// Connected, for the first time or again. Whatever the relay had not confirmed must be sent anew.
    Up(Outbox),
    Frame(FromRelay, Bytes),
    Down(Trouble),
}

/// Sends on one connection. Frames go out in order, and are lost with the connection.
#[derive(Clone)]
pub struct Outbox(Arc<dyn Fn(Bytes) + Send + Sync>);

impl Outbox {
    pub fn new(transmit: impl Fn(Bytes) + Send + Sync + 'static) -> Self {
        Self(Arc::new(transmit))
    }

    pub fn send(&self, head: &ToRelay, body: &[u8]) {
        self.0(encode(head, body));
    }
}

/// Stays connected until it is dropped.
pub struct Connection {
    task: JoinHandle<()>,
    hurry: Arc<Notify>,
}

impl Connection {
    /// `caller` is asked before each attempt, since a local relay's port can change.
    pub fn open(caller: impl Fn() -> ClientIdentity + Send + 'static) -> (Self, mpsc::Receiver<Event>) {
        let (events, receiver) = mpsc::channel(4);
        let hurry = Arc::new(Notify::new());
        (Self { task: tokio::spawn(stay_connected(caller, events, hurry.clone())), hurry }, receiver)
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

async fn stay_connected(caller: impl Fn() -> ClientIdentity, events: mpsc::Sender<Event>, hurry: Arc<Notify>) {
    let (mut pause, mut cuts, surroundings) = (FIRST_RETRY, Cuts::None, Surroundings::default());
    loop {
        let (caller, started) = (caller(), Instant::now());
        let is_local = address::is_loopback(&caller.address);
        let attempt = async {
            match caller.greet(cuts).await {
                Ok(channel) => {
                    surroundings.connected_to(channel.peer());
                    channel.converse(&events, cuts).await
                }
                Err(failure) => (failure, Cuts::None),
            }
        };
        let failure;
        (failure, cuts) = tokio::select! {
            ended = attempt => ended,
            () = surroundings.changed(), if !is_local => {
                pause = FIRST_RETRY;
                (Obstacle::at_relay("this machine has slept, or changed its network").into(), Cuts::None)
            }
        };
        if events.send(Event::Down(caller.trouble(failure))).await.is_err() {
            return;
        }
        if started.elapsed() > CONNECT_TIMEOUT {
            pause = FIRST_RETRY;
        }
        let slowest = match caller.role {
            _ if is_local => SLOWEST_LOCAL_RETRY,
            Role::Device { .. } | Role::Phone => SLOWEST_DEVICE_RETRY,
            Role::Sandbox { .. } => SLOWEST_RETRY,
        };
        // The jitter keeps a restarted relay from meeting all of its clients at once.
        tokio::select! {
            () = sleep(pause.mul_f64(rand::random_range(0.5..1.0))) => pause = (pause * 2).min(slowest),
            () = hurry.notified() => pause = FIRST_RETRY,
            () = surroundings.changed(), if !is_local => pause = FIRST_RETRY,
        }
    }
}

impl ClientIdentity {
    /// Whether the relay takes this caller.
    pub async fn probe(&self) -> Result<(), Trouble> {
        self.greet(Cuts::None).await.map(drop).map_err(|failure| self.trouble(failure))
    }

    fn trouble(&self, failure: Failure) -> Trouble {
        match failure {
            Failure::Refused(refusal) => Trouble::Refused(refusal),
            Failure::Obstacle(obstacle) => Trouble::Unreachable {
                address: one_line(&self.address, 200),
                why: one_line(&obstacle.to_string(), 400),
            },
        }
    }

    async fn greet(&self, cuts: Cuts) -> Result<Channel, Failure> {
        let dialer = Dialer::new(&self.address)?;
        in_time(async {
            let mut channel = Channel::open(&dialer, HEAD_START, cuts).await?;
            channel.greet(self).await.map(|()| channel)
        })
        .await
    }

    /// The answer to a relay's challenge.
    pub fn hello(&self, nonce: Nonce) -> Bytes {
        let (person, key, signature) = (self.person, self.keys.id(), self.keys.sign(Purpose::RelayHello, &nonce.0));
        encode(&ToRelay::Hello { protocol: PROTOCOL, person, key, signature, role: self.role.clone() }, &[])
    }
}

async fn in_time<T>(step: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    timeout(CONNECT_TIMEOUT, step).await.map_err(|_| Obstacle::too_slow())?
}

fn read_frame(frame: &Bytes) -> Result<(FromRelay, Bytes), Failure> {
    match decode(frame) {
        Ok((FromRelay::Refused(RelayRefusal::Fault { why }), _)) => {
            Err(RelayRefusal::Fault { why: one_line(&why, 200) }.into())
        }
        Ok((FromRelay::Refused(refusal), _)) => Err(refusal.into()),
        Ok(frame) => Ok(frame),
        Err(error) => Err(Obstacle::at_relay(format!("it sent a frame that cannot be read: {error}")).into()),
    }
}
