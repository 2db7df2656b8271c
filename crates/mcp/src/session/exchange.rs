//! One message's way to the server, and its response's way back.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use countersign_agents::servers::Transport;
use countersign_gate::Refusal;
use countersign_home::locked::Locked;

use super::{Route, Session, Turn};
use crate::server::Way;
use crate::sink::{Head, Sink};
use crate::switchboard::Reply;
use crate::upstream::http;
use crate::wire::message::{CALL, CANCELLED, INITIALIZE, INITIALIZED, Message, Passing};
use crate::wire::reply;
use crate::{Server, fault_words, log};

const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

/// Why a message was not sent, in a way that a new connection may mend.
pub(super) enum Setback {
    SessionExpired(Sink),
    NotStreamable(Sink),
}

impl Session {
    /// Sends a message. A request gets its response, or an error that says what went wrong, unless it is cancelled.
    pub async fn exchange(
        &self,
        server: &Arc<Server>,
        message: &Passing,
        mut sink: Sink,
        mut turn: Turn,
        progress: f64,
    ) -> Option<Reply> {
        let mut refusal = Refusal::Failed("it has no MCP endpoint there, or keeps losing the session".into());
        for _ in 0..2 {
            // A call's connection is made in its place in the fixed order.
            let is_ready = message.method == CALL && self.route().is_some();
            if !is_ready && let Err(failed) = self.connect(server, message).await {
                refusal = failed;
                break;
            }
            match self.transmit(server, message, sink, &mut turn, progress).await {
                Ok(reply) => return reply,
                Err(Setback::SessionExpired(unused)) => {
                    sink = unused;
                    self.disconnect();
                }
                Err(Setback::NotStreamable(unused)) => {
                    sink = unused;
                    match Box::pin(self.fall_back(server)).await {
                        Ok(link) => *self.link.locked() = Some(link),
                        Err(failed) => {
                            refusal = failed;
                            break;
                        }
                    }
                }
            }
        }
        failure(message, sink, &refusal)
    }

    pub(super) async fn transmit(
        &self,
        server: &Server,
        message: &Passing,
        sink: Sink,
        turn: &mut Turn,
        progress: f64,
    ) -> Result<Option<Reply>, Setback> {
        let Some(route) = self.route() else {
            return Ok(failure(message, sink, &Refusal::Failed("it has ended".into())));
        };
        let replied = match &message.id {
            Some(id) => match self.board.expect(id, message, &sink, matches!(route, Route::Channel(_)), progress) {
                Some(replied) => Some(replied),
                None => {
                    return Ok(failure(message, sink, &Refusal::BadInput("another request has the same id".into())));
                }
            },
            None => None,
        };
        let give_up = || message.id.iter().for_each(|id| _ = self.board.forget(id));
        let remote = match route {
            Route::Remote(remote) => remote,
            Route::Channel(channel) => {
                if channel.send(message.bytes.clone()).await.is_err() {
                    give_up();
                    return Ok(failure(message, sink, &Refusal::Failed("it has ended".into())));
                }
                turn.give_up();
                let (Some(replied), channel) = (replied, channel.downgrade()) else { return Ok(None) };
                return Ok(tokio::select! {
                    biased;
                    reply = replied => reply.ok(),
                    () = sink.closed(), if message.is_stateless() => {
                        give_up();
                        let cancel = |id| reply::notification(CANCELLED, &format!(r#"{{"requestId":{id}}}"#));
                        channel.upgrade().zip(message.id.as_ref()).map(|(channel, id)| channel.try_send(cancel(id).into()));
                        None
                    }
                });
            }
        };
        let Some(mut replied) = replied else {
            match Box::pin(remote.post(message)).await {
                Ok(response) => drop(tokio::spawn(remote.clone().relay(response, None, sink))),
                Err(refusal) => log(fault_words(&refusal)),
            }
            if message.method == INITIALIZED && !self.is_mirrored(server) {
                tokio::spawn(remote.listen());
            }
            return Ok(None);
        };
        // Later requests need the session that `initialize` brings. No other may hold them up while its tool runs.
        if message.method != INITIALIZE {
            turn.give_up();
        }
        let had_session = remote.has_session();
        let response = tokio::select! {
            biased;
            response = Box::pin(remote.post(message)) => response,
            _ = &mut replied => return Ok(None),
            () = sink.closed(), if message.is_stateless() => Err(Refusal::Cancelled),
        };
        let response = match response {
            Ok(response) => response,
            Err(refusal) => {
                give_up();
                return Ok(failure(message, sink, &refusal));
            }
        };
        let is_undecided = matches!(server.way, Way::Url(_, Transport::Either)) && message.is_greeting();
        let is_in_session = had_session && !message.is_stateless() && message.method != INITIALIZE;
        let (status, (body, response)) = match response.status() {
            status @ StatusCode::BAD_REQUEST if is_undecided || is_in_session => {
                (status, Box::pin(http::peek(response)).await)
            }
            status => (status, (Bytes::new(), response)),
        };
        if is_in_session && has_lost_the_session(status, &body, message) {
            give_up();
            return Err(Setback::SessionExpired(sink));
        }
        if is_undecided && is_not_streamable(status, &body) {
            give_up();
            return Err(Setback::NotStreamable(sink));
        }
        let relaying = tokio::spawn(remote.clone().relay(response, message.id.clone(), sink));
        let reply = replied.await.inspect_err(|_| relaying.abort()).ok();
        let greeting =
            reply.as_ref().and_then(|reply| reply.event.data.as_ref()).filter(|_| message.method == INITIALIZE);
        if let Some(version) = greeting.map(|greeting| reply::value_at(greeting, &["result", "protocolVersion"])) {
            version.as_str().inspect(|version| remote.agree_on(version));
        }
        Ok(reply)
    }

    /// From 2026-07-28, some errors have a status of their own, which a server behind a channel cannot give.
    pub async fn deliver(&self, request: &Message, mut reply: Reply) {
        if request.is_stateless() && reply.head.is_none() && reply.sink.takes_head() {
            let status = match reply.error() {
                Some((-32601, _)) => Some(StatusCode::NOT_FOUND),
                Some((-32022..=-32020, _)) => Some(StatusCode::BAD_REQUEST),
                Some((-32602, _)) if request.params()["_meta"][CAPABILITIES_KEY].is_null() => {
                    Some(StatusCode::BAD_REQUEST)
                }
                _ => None,
            };
            reply.head = status.map(|status| Head { status, headers: HeaderMap::new() });
        }
        reply.deliver().await;
    }
}

/// Many servers answer 400 where 404 is due. An error under the request's own id is no such thing: the tool may have run.
fn has_lost_the_session(status: StatusCode, body: &[u8], request: &Message) -> bool {
    let answers_it = serde_json::from_slice::<reply::Envelope>(body).is_ok_and(|answer| answer.id() == request.id);
    let words = String::from_utf8_lossy(body).to_lowercase();
    let is_about_it = words.contains("session") || words.contains("not initialized");
    status == StatusCode::NOT_FOUND || (status == StatusCode::BAD_REQUEST && is_about_it && !answers_it)
}

/// A server that turns a greeting down in JSON-RPC does speak this transport.
fn is_not_streamable(status: StatusCode, body: &[u8]) -> bool {
    matches!(status, StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED)
        || (status == StatusCode::BAD_REQUEST && reply::raw_at(body, &["error", "code"]).is_none())
}

/// `None` for a message that gets no response.
fn failure(message: &Message, sink: Sink, refusal: &Refusal) -> Option<Reply> {
    let event = reply::error(Some(message.id.as_ref()?), reply::INTERNAL, &fault_words(refusal)).into();
    Some(Reply { sink, head: None, event })
}
