//! Clients over HTTP: Streamable HTTP on any path, and 2024-11-05's transport on `/sse`.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use countersign_core::arguments::{BadArguments, MAX_INPUT_BYTES};
use countersign_core::id::{Digest, Nonce};
use countersign_gate::Refusal;
use futures_util::{StreamExt, stream};

use super::SECRET_VARIABLE;
use super::clients::Clients;
use crate::proxy::Proxy;
use crate::session::Session;
use crate::sink::{Head, Outgoing, Outlet, Sink};
use crate::wire::headers::{self, EVENTS, JSON, SESSION};
use crate::wire::message::{self, Delivery, Id, Incoming, Message};
use crate::wire::payload::Payload;
use crate::wire::reply;
use crate::wire::sse::Event;
use crate::{Server, fault_words, relaying, trust};

const LEGACY_STREAM: &str = "/sse";
const LEGACY_MESSAGES: &str = "/messages";

struct Listener {
    gate: Arc<Proxy>,
    secret: Option<Digest>,
    clients: Clients,
}

pub async fn serve(gate: Arc<Proxy>, address: SocketAddr) -> Result<u8, Refusal> {
    let secret = std::env::var(SECRET_VARIABLE).ok().filter(|secret| !secret.trim().is_empty());
    if secret.is_none() && !address.ip().is_loopback() {
        return Err(Refusal::BadInput(format!(
            "a gate that others can reach needs a secret; set {SECRET_VARIABLE} to a long random one"
        )));
    }
    let failed = |error| Refusal::Failed(format!("cannot listen on {address}: {error}"));
    let socket = tokio::net::TcpListener::bind(address).await.map_err(failed)?;
    let _ = std::io::Write::write_all(
        &mut std::io::stdout(),
        format!("listening on http://{}/mcp\n", socket.local_addr().map_err(failed)?).as_bytes(),
    );
    let secret = secret.map(|secret| Digest::of(format!("Bearer {}", secret.trim())));
    let router = axum::Router::new().fallback(handle).with_state(Arc::new(Listener {
        gate,
        secret,
        clients: Clients::default(),
    }));
    axum::serve(socket.tap_io(|stream| drop(stream.set_nodelay(true))), router).await.map_err(failed)?;
    Ok(0)
}

fn error(status: StatusCode, id: Option<&Id>, code: i32, text: &str) -> Response {
    (status, [(CONTENT_TYPE, JSON)], reply::error(id, code, text)).into_response()
}

fn refused(status: StatusCode, text: &str) -> Response {
    error(status, None, reply::INVALID_REQUEST, text)
}

async fn handle(State(listener): State<Arc<Listener>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let headers = match listener.admit(&parts.headers) {
        Ok(headers) => headers,
        Err((status, why)) => return refused(status, why),
    };
    let (method, path) = (parts.method, parts.uri.path());
    if path.starts_with("/.well-known/") {
        return StatusCode::NOT_FOUND.into_response();
    }
    match method {
        Method::GET if path == LEGACY_STREAM => return listener.open_legacy_stream().await,
        Method::GET | Method::DELETE => return listener.get_or_delete(method, headers).await,
        Method::POST if path != LEGACY_STREAM => {}
        _ => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
    }
    let Ok(body) = axum::body::to_bytes(body, MAX_INPUT_BYTES).await else {
        return refused(StatusCode::PAYLOAD_TOO_LARGE, &BadArguments::TooLarge.to_string());
    };
    let delivery = message::read(&Payload::Small(body), &headers);
    if path != LEGACY_MESSAGES {
        return listener.post(delivery, &headers).await;
    }
    let id = parts.uri.query().and_then(|query| query.strip_prefix("session="));
    let Some(session) = id.and_then(|id| listener.clients.find(id)) else { return no_such_session() };
    relaying::accept(&session, delivery, session.board.standing()).await;
    StatusCode::ACCEPTED.into_response()
}

fn no_such_session() -> Response {
    refused(StatusCode::NOT_FOUND, "There is no such session; initialize a new one.")
}

impl Listener {
    /// Returns the headers that may be passed on.
    fn admit(&self, given: &HeaderMap) -> Result<HeaderMap, (StatusCode, &'static str)> {
        let mut headers = headers::passed_on(given);
        if let Some(secret) = self.secret {
            // Comparing digests gives away nothing of the secret.
            let is_right = headers.remove(AUTHORIZATION).is_some_and(|given| Digest::of(given) == secret);
            return is_right
                .then_some(headers)
                .ok_or((StatusCode::UNAUTHORIZED, "Send the gate's secret as a bearer token."));
        }
        headers::are_local(given).then_some(headers).ok_or((StatusCode::FORBIDDEN, "This gate serves only localhost."))
    }

    /// The server, if `session` would mirror it.
    fn mirrored(&self, session: &Session) -> Option<Arc<Server>> {
        let trust::State::Trusted(server) = self.gate.trust.state() else { return None };
        session.is_mirrored(&server).then_some(server)
    }

    /// A mirrored server keeps its own sessions, which may be older than this gate.
    fn session(&self, id: &str) -> Option<Arc<Session>> {
        self.clients.find(id).or_else(|| {
            let session =
                Some(Session::new(&self.gate, true, true)).filter(|session| self.mirrored(session).is_some())?;
            session.keep_handshake(&Message::default());
            self.clients.add(id.to_owned(), session.clone());
            Some(session)
        })
    }

    async fn post(&self, delivery: Delivery, headers: &HeaderMap) -> Response {
        let request = match &delivery {
            Delivery::One(Incoming::Malformed(error)) => {
                return (StatusCode::BAD_REQUEST, [(CONTENT_TYPE, JSON)], error.clone()).into_response();
            }
            Delivery::One(incoming) => incoming.message().cloned().unwrap_or_default(),
            Delivery::Batch(items) => {
                if let Some(why) =
                    items.iter().filter_map(Incoming::message).find_map(|item| headers::mismatch(item, false))
                {
                    return error(
                        StatusCode::BAD_REQUEST,
                        None,
                        reply::HEADER_MISMATCH,
                        &format!("Header mismatch: {why}."),
                    );
                }
                Message::default()
            }
        };
        let is_greeting = request.is_greeting();
        let fresh = Session::new(&self.gate, is_greeting, true);
        let is_mirrored = self.mirrored(&fresh).is_some();
        if let Some(why) = headers::mismatch(&request, !is_mirrored) {
            return error(
                StatusCode::BAD_REQUEST,
                request.id.as_ref(),
                reply::HEADER_MISMATCH,
                &format!("Header mismatch: {why}."),
            );
        }
        let id = headers::text(headers, SESSION).filter(|_| !request.is_stateless() && !is_greeting);
        let session = match id.map(|id| self.session(id)) {
            Some(Some(session)) => session,
            Some(None) => return no_such_session(),
            None if is_greeting || is_mirrored => fresh,
            None if !request.is_stateless() && request.cancels().is_none() => {
                return error(
                    StatusCode::BAD_REQUEST,
                    request.id.as_ref(),
                    reply::INVALID_PARAMS,
                    "Send initialize first, or name the revision in _meta.",
                );
            }
            None => match self.clients.pooled(&self.gate, &request) {
                Some(session) => session,
                None => {
                    return refused(StatusCode::SERVICE_UNAVAILABLE, "Too many requests with this id are under way.");
                }
            },
        };
        let (sink, outgoing) = Sink::response();
        relaying::accept(&session, delivery, sink).await;
        let mut response = respond(outgoing, session.clone(), request.method == message::CALL).await;
        if is_greeting && response.status().is_success() {
            if self.mirrored(&session).is_none() {
                response.headers_mut().insert(SESSION, headers::encoded(&Nonce::random(&mut rand::rng()).to_string()));
            }
            if let Some(id) = headers::text(response.headers(), SESSION) {
                self.clients.add(id.to_owned(), session);
            }
        } else if let Some(id) = id.filter(|_| response.status() == StatusCode::NOT_FOUND) {
            self.clients.end(id);
        }
        response
    }

    async fn get_or_delete(&self, method: Method, headers: HeaderMap) -> Response {
        let id = headers::text(&headers, SESSION).map(str::to_owned);
        let Some(session) =
            id.as_deref().map_or_else(|| Some(Session::new(&self.gate, false, true)), |id| self.session(id))
        else {
            return no_such_session();
        };
        let (sink, outgoing) = Sink::response();
        match self.mirrored(&session) {
            Some(server) => {
                let (session, method) = (session.clone(), method.clone());
                tokio::spawn(async move {
                    let passed = match session.connect(&server, &Message::default()).await.map(|()| session.remote()) {
                        Ok(Some(remote)) => remote.pass(method, headers, sink.clone()).await,
                        other => other.map(drop),
                    };
                    if let Err(refusal) = passed {
                        let head = Some(Head { status: StatusCode::BAD_GATEWAY, headers: HeaderMap::new() });
                        let event = reply::error(None, reply::INTERNAL, &fault_words(&refusal)).into();
                        sink.put(Outgoing { head, event, is_answer: true }).await;
                    }
                });
            }
            None if id.is_none() => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
            None if method == Method::GET => {
                sink.offer(Event::keep_alive());
                session.board.set_standing(sink);
            }
            None => {
                id.inspect(|id| self.clients.end(id));
                return StatusCode::OK.into_response();
            }
        }
        let response = respond(outgoing, session, false).await;
        if let Some(id) = id.filter(|_| method == Method::DELETE && response.status().is_success()) {
            self.clients.end(&id);
        }
        response
    }

    async fn open_legacy_stream(self: Arc<Self>) -> Response {
        let (session, (sink, outgoing)) = (Session::new(&self.gate, true, false), Sink::stream());
        let id = Nonce::random(&mut rand::rng()).to_string();
        sink.offer(Event { fields: "event: endpoint\n".into(), ..format!("{LEGACY_MESSAGES}?session={id}").into() });
        session.board.set_standing(sink.clone());
        self.clients.add(id.clone(), session.clone());
        tokio::spawn(async move {
            sink.closed().await;
            self.clients.end(&id);
        });
        respond(outgoing.into(), session, false).await
    }
}

/// JSON if the answer is the first thing to come, and otherwise a stream of events. It keeps `session` alive.
///
/// A client that gave up on a silent call would make it again. Any other response waits for its status and headers.
async fn respond(mut outgoing: Outlet, session: Arc<Session>, is_call: bool) -> Response {
    let first = if is_call { outgoing.next_or_keep_alive().await } else { outgoing.next().await };
    let Some(Outgoing { head, event, is_answer }) = first else {
        return StatusCode::ACCEPTED.into_response();
    };
    let Head { status, mut headers } = head.unwrap_or(Head { status: StatusCode::OK, headers: HeaderMap::new() });
    if is_answer {
        let body = match event.data {
            Some(Payload::Small(bytes)) if bytes.is_empty() => return (status, headers).into_response(),
            Some(Payload::Small(bytes)) => Body::from(bytes),
            long => Body::from_stream(stream::iter(long.into_iter().flat_map(Payload::chunks))),
        };
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(JSON));
        return (status, headers, body).into_response();
    }
    headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(EVENTS));
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    let rest = stream::unfold((outgoing, session), async |(mut outgoing, session)| {
        Some((outgoing.next_or_keep_alive().await?.event, (outgoing, session)))
    });
    let events = stream::iter([event]).chain(rest).flat_map(|event| stream::iter(event.encoded()));
    (status, headers, Body::from_stream(events)).into_response()
}
