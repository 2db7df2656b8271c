//! Choosing between a WebSocket and long polling.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use super::dial::Dialer;
use super::polling::Polling;
use super::socket::Socket;
use super::{ClientIdentity, Event, Failure, Outbox};
use crate::protocol::{PROTOCOL, RelayRefusal};

/// Two cuts this close in their timing are a proxy's doing.
const ALIKE: Duration = Duration::from_millis(300);

pub(super) enum Channel {
    Socket(Box<Socket>),
    Polling(Box<Polling>),
}

/// How the last WebSockets ended, to tell a proxy that cuts them all.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Cuts {
    #[default]
    None,
    /// After this much quiet.
    One(Duration),
    Regular,
}

impl Channel {
    /// Polling is tried once the WebSocket has failed, or has been held up for `head_start`.
    pub async fn open(dialer: &Dialer, head_start: Duration, cuts: Cuts) -> Result<Self, Failure> {
        let mut socket = pin!(async { Socket::open(dialer).await.map(|socket| Self::Socket(socket.into())) });
        let mut polling = pin!(async { Polling::open(dialer).await.map(|polling| Self::Polling(polling.into())) });
        if cuts == Cuts::Regular {
            return polling.await;
        }
        match timeout(head_start, &mut socket).await {
            Ok(Err(Failure::Obstacle(obstacle))) if !obstacle.is_below_http => polling.await,
            Ok(opened) => opened,
            Err(_) => tokio::select! {
                opened = &mut socket => if opened.is_ok() { opened } else { polling.await },
                opened = &mut polling => opened,
            },
        }
    }

    pub fn peer(&self) -> Option<SocketAddr> {
        match self {
            Self::Socket(socket) => socket.peer,
            Self::Polling(polling) => polling.peer,
        }
    }

    pub fn check_protocol(&self) -> Result<(), RelayRefusal> {
        let protocols = match self {
            Self::Socket(socket) => &socket.protocols,
            Self::Polling(polling) => &polling.challenge.protocols,
        };
        if protocols.contains(&PROTOCOL) {
            Ok(())
        } else {
            Err(RelayRefusal::Protocol { protocols: protocols.clone() })
        }
    }

    pub async fn greet(&mut self, caller: &ClientIdentity) -> Result<(), Failure> {
        self.check_protocol()?;
        match self {
            Self::Socket(socket) => socket.greet(caller).await,
            Self::Polling(polling) => polling.greet(caller).await,
        }
    }

    pub async fn converse(self, events: &mpsc::Sender<Event>, before: Cuts) -> (Failure, Cuts) {
        let (outbox, queued) = mpsc::unbounded_channel();
        let _ = events.send(Event::Up(Outbox::new(move |frame| drop(outbox.send(frame))))).await;
        let socket = match self {
            Self::Socket(socket) => socket,
            Self::Polling(polling) => return (polling.converse(queued, events).await, Cuts::None),
        };
        let started = Instant::now();
        let last_busy = Mutex::new(started);
        let failure = socket.converse(queued, events, &last_busy).await;
        let quiet = last_busy.into_inner().unwrap_or(started).elapsed();
        // One that had worked for a while, and ended in the middle of its work, says nothing about proxies.
        let is_telling = matches!(failure, Failure::Obstacle(_)) && (quiet > ALIKE || started.elapsed() < 4 * ALIKE);
        let cuts = match before {
            _ if !is_telling => Cuts::None,
            Cuts::One(earlier) if earlier.abs_diff(quiet) < ALIKE => Cuts::Regular,
            _ => Cuts::One(quiet),
        };
        (failure, cuts)
    }
}
