//! The way back to the client: its standard output, or the response to one HTTP request.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use tokio::sync::mpsc;

use super::wire::sse::Event;

/// Few, so that a client that reads slowly holds the server back.
const QUEUED: usize = 4;
/// Well within what clients and proxies wait for a byte.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);

/// The start of an HTTP response.
pub struct Head {
    pub status: StatusCode,
    pub headers: HeaderMap,
}

pub struct Outgoing {
    pub head: Option<Head>,
    pub event: Event,
    /// It answers the request.
    pub is_answer: bool,
}

/// The default leads nowhere.
#[derive(Clone, Default)]
pub struct Sink {
    sender: Option<mpsc::Sender<Outgoing>>,
    /// `None` unless it is an HTTP response.
    has_begun: Option<Arc<AtomicBool>>,
}

/// The end of a sink that an HTTP response reads.
pub struct Outlet {
    receiver: mpsc::Receiver<Outgoing>,
    has_begun: Arc<AtomicBool>,
}

impl From<mpsc::Receiver<Outgoing>> for Outlet {
    fn from(receiver: mpsc::Receiver<Outgoing>) -> Self {
        Self { receiver, has_begun: Arc::default() }
    }
}

impl Outlet {
    pub async fn next(&mut self) -> Option<Outgoing> {
        self.receiver.recv().await
    }

    /// After a silence it gives a keep-alive, which begins the response.
    pub async fn next_or_keep_alive(&mut self) -> Option<Outgoing> {
        tokio::time::timeout(LONGEST_SILENCE, self.receiver.recv()).await.unwrap_or_else(|_| {
            self.has_begun.store(true, Ordering::Relaxed);
            Some(Outgoing { head: None, event: Event::keep_alive(), is_answer: false })
        })
    }
}

impl Sink {
    pub fn stream() -> (Self, mpsc::Receiver<Outgoing>) {
        let (sender, receiver) = mpsc::channel(QUEUED);
        (Self { sender: Some(sender), has_begun: None }, receiver)
    }

    pub fn response() -> (Self, Outlet) {
        let (sink, receiver) = Self::stream();
        let outlet = Outlet::from(receiver);
        (Self { has_begun: Some(outlet.has_begun.clone()), ..sink }, outlet)
    }

    pub fn is_response(&self) -> bool {
        self.has_begun.is_some()
    }

    pub fn leads_somewhere(&self) -> bool {
        self.sender.as_ref().is_some_and(|sender| !sender.is_closed())
    }

    /// Whether a status can still be passed on.
    pub fn takes_head(&self) -> bool {
        self.has_begun.as_ref().is_some_and(|has_begun| !has_begun.load(Ordering::Relaxed))
    }

    pub async fn put(&self, outgoing: Outgoing) {
        self.has_begun.iter().for_each(|has_begun| has_begun.store(true, Ordering::Relaxed));
        if let Some(sender) = &self.sender {
            let _ = sender.send(outgoing).await;
        }
    }

    pub async fn send(&self, event: impl Into<Event>) {
        self.put(Outgoing { head: None, event: event.into(), is_answer: false }).await;
    }

    pub async fn answer(&self, event: impl Into<Event>) {
        self.put(Outgoing { head: None, event: event.into(), is_answer: true }).await;
    }

    /// For what may as well be dropped if the client is not reading.
    pub fn offer(&self, event: impl Into<Event>) {
        self.has_begun.iter().for_each(|has_begun| has_begun.store(true, Ordering::Relaxed));
        if let Some(sender) = &self.sender {
            let _ = sender.try_send(Outgoing { head: None, event: event.into(), is_answer: false });
        }
    }

    pub fn is_closed(&self) -> bool {
        self.sender.as_ref().is_some_and(mpsc::Sender::is_closed)
    }

    /// Returns once the client has hung up.
    pub async fn closed(&self) {
        match &self.sender {
            Some(sender) => sender.closed().await,
            None => std::future::pending().await,
        }
    }
}
