//! One client's connection to the server: opening it, opening it again, and closing it.

mod exchange;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use countersign_core::id::Nonce;
use countersign_gate::Refusal;
use countersign_home::locked::Locked;
use serde_json::json;
use tokio::sync::{OwnedMutexGuard, mpsc, watch};

use self::exchange::Setback;
use super::Server;
use super::posthog::{Lifted, Store};
use super::proxy::Proxy;
use super::server::Way;
use super::sink::Sink;
use super::switchboard::Switchboard;
use super::upstream::streamable::Remote;
use super::upstream::{Channel, legacy_sse, process};
use super::wire::message::{INITIALIZE, INITIALIZED, Message, Passing};

/// A message's place in line. The client's messages reach the server in the order that they came, held calls aside.
#[derive(Default)]
pub struct Turn(Option<OwnedMutexGuard<()>>);

impl Turn {
    pub fn give_up(&mut self) {
        self.0 = None;
    }
}

enum Link {
    Channel(Channel),
    Remote(Arc<Remote>),
}

#[derive(Clone)]
enum Route {
    Channel(mpsc::Sender<bytes::Bytes>),
    Remote(Arc<Remote>),
}

pub struct Session {
    pub gate: Arc<Proxy>,
    pub conversation: Option<String>,
    pub board: Arc<Switchboard>,
    /// The client speaks Streamable HTTP.
    is_streamable: bool,
    /// The client's `initialize`, to greet the server with again.
    handshake: Mutex<Option<Message>>,
    link: Mutex<Option<Link>>,
    connecting: tokio::sync::Mutex<()>,
    line: Arc<tokio::sync::Mutex<()>>,
    lifted: Mutex<Vec<Lifted>>,
    has_asked: AtomicBool,
    /// The exit code of a server that has ended by itself.
    pub exited: watch::Sender<Option<u8>>,
}

impl Session {
    pub fn new(gate: &Arc<Proxy>, is_conversation: bool, is_streamable: bool) -> Arc<Self> {
        let own = || is_conversation.then(|| Nonce::random(&mut rand::rng()).to_string());
        let session = Arc::new(Self {
            gate: gate.clone(),
            conversation: gate.conversation.clone().or_else(own),
            board: Arc::new(Switchboard::new(gate.have_tools_changed.clone())),
            is_streamable,
            handshake: Mutex::default(),
            link: Mutex::default(),
            connecting: Default::default(),
            line: Arc::default(),
            lifted: Mutex::default(),
            has_asked: AtomicBool::new(false),
            exited: watch::Sender::new(None),
        });
        gate.sessions.locked().push(Arc::downgrade(&session));
        session
    }

    pub async fn turn(&self) -> Turn {
        Turn(Some(self.line.clone().lock_owned().await))
    }

    pub fn is_line_free(&self) -> bool {
        self.line.try_lock().is_ok()
    }

    /// Clients without a session cannot be told apart.
    pub fn is_same_client_as(&self, other: &Session) -> bool {
        std::ptr::eq(self, other) || (self.handshake.locked().is_none() && other.handshake.locked().is_none())
    }

    /// A repository's server may start and stop while the client stays, so the gate keeps its sessions.
    pub fn is_mirrored(&self, server: &Server) -> bool {
        self.is_streamable
            && server.url().is_some()
            && !server.is_legacy.load(Ordering::Relaxed)
            && !self.gate.trust.is_repositorys()
    }

    pub fn keep_handshake(&self, initialize: &Message) {
        *self.handshake.locked() = Some(initialize.clone());
    }

    pub fn keep_lifted(&self, lifted: Lifted) {
        self.lifted.locked().push(lifted);
    }

    pub fn note_request(&self) {
        self.has_asked.store(true, Ordering::Relaxed);
    }

    pub fn tell_tools_changed(&self) {
        self.board.announce_tools_changed(self.is_streamable || self.handshake.locked().is_some());
    }

    fn route(&self) -> Option<Route> {
        match self.link.locked().as_ref()? {
            Link::Channel(channel) => channel.is_open().then(|| Route::Channel(channel.messages.clone())),
            Link::Remote(remote) => Some(Route::Remote(remote.clone())),
        }
    }

    pub fn remote(&self) -> Option<Arc<Remote>> {
        if let Route::Remote(remote) = self.route()? { Some(remote) } else { None }
    }

    /// Makes the server ready for `next`, with its credentials at hand.
    pub async fn connect(&self, server: &Arc<Server>, next: &Message) -> Result<(), Refusal> {
        if server.url().is_none() && self.connecting.try_lock().is_ok() && self.route().is_some() {
            return Ok(());
        }
        Box::pin(self.make_ready(server, next)).await
    }

    async fn make_ready(&self, server: &Arc<Server>, next: &Message) -> Result<(), Refusal> {
        if let Some(url) = server.url() {
            self.gate.may_connect(server).await?;
            server.credentials.headers(url, None).await?;
            if let Some(store) = Store::of(&self.gate, server) {
                store.mend().await;
            }
        }
        let _alone = self.connecting.lock().await;
        if self.route().is_some() {
            return Ok(());
        }
        let link = self.open(server).await?;
        if !self.gate.trust.trusts(server) {
            return Err(Refusal::Failed("the server's approval has ended".into()));
        }
        *self.link.locked() = Some(link);
        let handshake = self.handshake.locked().clone();
        match handshake.filter(|_| next.method != INITIALIZE && !next.is_stateless() && !self.is_mirrored(server)) {
            Some(handshake) => self.greet_again(server, &handshake).await.inspect_err(|_| self.disconnect()),
            None => Ok(()),
        }
    }

    async fn open(&self, server: &Arc<Server>) -> Result<Link, Refusal> {
        let board = self.board.clone();
        Ok(match &server.way {
            Way::Program(program) => {
                let (environment, exited) = (server.credentials.values().await?, self.exited.clone());
                Link::Channel(process::start(server, program, environment, board, move |code| {
                    _ = exited.send_replace(Some(code))
                })?)
            }
            Way::Url(url, _) if server.is_legacy.load(Ordering::Relaxed) => {
                Link::Channel(legacy_sse::open(server.clone(), url, board).await?)
            }
            Way::Url(url, _) => Link::Remote(Remote::new(server.clone(), url.clone(), board, self.is_mirrored(server))),
        })
    }

    /// The client has had its handshake, with the gate or with an earlier connection.
    async fn greet_again(&self, server: &Arc<Server>, handshake: &Message) -> Result<(), Refusal> {
        let initialize = Passing::own(INITIALIZE, &handshake.params(), handshake);
        let mut sent = self.transmit(server, &initialize, Sink::default(), &mut Turn::default(), 0.0).await;
        if let Err(Setback::NotStreamable(_)) = sent {
            let link = self.fall_back(server).await?;
            *self.link.locked() = Some(link);
            sent = self.transmit(server, &initialize, Sink::default(), &mut Turn::default(), 0.0).await;
        }
        match sent.ok().flatten().map(|reply| reply.error()) {
            Some(None) => {}
            Some(Some((_, text))) => return Err(Refusal::Failed(format!("its handshake failed ({text})"))),
            None => return Err(Refusal::Failed("its handshake failed".into())),
        }
        let initialized = Passing::own(INITIALIZED, &json!({}), handshake);
        let _ = self.transmit(server, &initialized, Sink::default(), &mut Turn::default(), 0.0).await;
        self.gate.catalog.locked().is_stale = true;
        Ok(())
    }

    /// Tries the legacy transport, after the server has turned down the present one.
    async fn fall_back(&self, server: &Arc<Server>) -> Result<Link, Refusal> {
        let url = server.url().expect("only a remote server has transports");
        let channel = legacy_sse::open(server.clone(), url, self.board.clone()).await?;
        server.is_legacy.store(true, Ordering::Relaxed);
        Ok(Link::Channel(channel))
    }

    async fn end(link: Option<Link>) {
        match link {
            Some(Link::Channel(channel)) => channel.close().await,
            Some(Link::Remote(remote)) => remote.close().await,
            None => {}
        }
    }

    /// Stops the server, or leaves it. The next message connects again.
    pub fn disconnect(&self) {
        tokio::spawn(Self::end(self.link.locked().take()));
    }

    pub async fn close(&self) {
        self.gate.holds.cancel(|caller| std::ptr::eq(&*caller.session, self));
        let lifted = std::mem::take(&mut *self.lifted.locked());
        for lifted in lifted {
            lifted.put_back().await;
        }
        if let Some(conversation) = self.conversation.as_ref().filter(|_| self.has_asked.swap(false, Ordering::Relaxed))
        {
            self.gate.end_conversation(conversation);
        }
        let link = self.link.locked().take();
        Self::end(link).await;
    }
}
