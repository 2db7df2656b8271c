//! The relay's WebSocket transport.

use std::future::ready;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use bytes::Bytes;
use futures_util::stream::{self, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpListener;

use crate::address::SOCKET_ROUTE;
use crate::database::{DatabaseError, Survives};
use crate::mailbox::Mailbox;
use crate::pieces::{self, Joiner, MAX_MESSAGE_BYTES};
use crate::protocol::SILENCE;
use crate::session::{Registration, Shared};
use crate::wakeups::Wakeups;

const TIDY_EVERY: Duration = Duration::from_secs(3600);

pub struct Relay(Arc<Shared>);

impl Relay {
    pub async fn open(database: &Path, survives: Survives, registration: Registration) -> Result<Self, DatabaseError> {
        let mailbox = Mailbox::open(database, survives).await?;
        Ok(Self(Arc::new(Shared { mailbox, registration, wakeups: Wakeups::default() })))
    }

    /// Serves until the future is dropped.
    pub async fn serve(self, listener: TcpListener) -> std::io::Result<()> {
        countersign_home::socket::allow_many_connections();
        let routes = Router::new()
            .route("/", get(|| ready("This is a Countersign relay.\n")))
            .route(SOCKET_ROUTE, get(upgrade))
            .with_state(self.0.clone());
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let tidy = async {
            loop {
                if let Err(error) = self.0.mailbox.remove_old_mail().await {
                    eprintln!("countersign relay: {}", self.0.mailbox.0.explain(error));
                }
                tokio::time::sleep(TIDY_EVERY).await;
            }
        };
        tokio::select! {
            served = axum::serve(listener, routes).into_future() => served,
            never = tidy => never,
        }
    }
}

async fn upgrade(State(shared): State<Arc<Shared>>, headers: HeaderMap, upgrade: WebSocketUpgrade) -> Response {
    // Any web page can open a WebSocket to loopback, and only browsers send this header.
    if headers.contains_key(header::ORIGIN) {
        return (StatusCode::FORBIDDEN, "A Countersign relay does not serve web pages.\n").into_response();
    }
    let upgrade =
        upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES).read_buffer_size(16 << 10);
    upgrade.on_upgrade(move |socket: WebSocket| async move {
        let (out, messages) = socket.split();
        let frames =
            stream::unfold(messages, |mut messages| async { Some((next_frame(&mut messages).await?, messages)) });
        let out = out.with_flat_map(|frame| stream::iter(pieces::split(frame).map(Message::Binary).map(Ok)));
        shared.converse(pin!(frames), out).await;
    })
}

/// `None` once the client has gone, fallen silent or sent too much.
async fn next_frame(messages: &mut SplitStream<WebSocket>) -> Option<Bytes> {
    let mut joiner = Joiner::default();
    loop {
        if let Message::Binary(piece) = tokio::time::timeout(SILENCE, messages.next()).await.ok()??.ok()?
            && let Some(frame) = joiner.add(&piece).ok()?
        {
            return Some(frame);
        }
    }
}
