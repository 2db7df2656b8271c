//! A Streamable HTTP server.
//!
//! For a client that speaks the same transport the gate *mirrors* it: sessions, statuses, event ids and resuming stay
//! between the two of them. For any other client the gate sees to those itself.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use countersign_gate::Refusal;
use countersign_home::locked::Locked;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use tokio::sync::watch;
use url::Url;

use super::http::{Body, Events, Piece};
use crate::sink::{Head, Outgoing, Sink};
use crate::switchboard::{Reply, Switchboard};
use crate::wire::headers::{self, EVENTS, JSON, LAST_EVENT, SESSION, VERSION};
use crate::wire::message::{INITIALIZE, Id, Passing};
use crate::wire::reply;
use crate::wire::sse::Event;
use crate::{Server, fault_words};

const RESUME_ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// How long a mirrored client has to come back for a response.
const RESUME_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct Remote {
    server: Arc<Server>,
    url: Url,
    board: Arc<Switchboard>,
    is_mirrored: bool,
    /// The session's id and revision, where the gate keeps them.
    session: Mutex<HeaderMap>,
    is_closed: watch::Sender<bool>,
}

/// Where a stream of events had got to.
struct Place {
    last_event: Option<HeaderValue>,
    pause: Duration,
}

fn head(response: &Response) -> Head {
    Head { status: response.status(), headers: headers::passed_on(response.headers()) }
}

impl Remote {
    pub fn new(server: Arc<Server>, url: Url, board: Arc<Switchboard>, is_mirrored: bool) -> Arc<Self> {
        Arc::new(Self {
            server,
            url,
            board,
            is_mirrored,
            session: Mutex::default(),
            is_closed: watch::Sender::new(false),
        })
    }

    pub fn has_session(&self) -> bool {
        self.session.locked().contains_key(SESSION)
    }

    pub fn has_handshake(&self) -> bool {
        self.is_mirrored || self.session.locked().contains_key(VERSION)
    }

    pub fn agree_on(&self, version: &str) {
        self.session.locked().insert(VERSION, headers::encoded(version));
    }

    pub async fn post(&self, message: &Passing) -> Result<Response, Refusal> {
        let mut headers = match self.is_mirrored {
            true => message.headers.clone(),
            false if message.is_stateless() => headers::mirroring(message),
            false if message.method == INITIALIZE => HeaderMap::new(),
            false => self.session.locked().clone(),
        };
        if !self.is_mirrored {
            headers.extend(headers::parameters_among(&message.headers));
            headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        }
        // Any other character set would have the server read other arguments than the gate did.
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        let response = self.server.request(Method::POST, &self.url, headers, message.bytes.clone()).await?;
        if message.method == INITIALIZE && !self.is_mirrored {
            let id = response.headers().get(SESSION).map(|id| (SESSION.parse().expect("a valid name"), id.clone()));
            *self.session.locked() = id.into_iter().collect();
        }
        Ok(response)
    }

    /// Passes on all that `response` brings, and sees to it that the request `id` gets some answer.
    pub async fn relay(self: Arc<Self>, response: Response, id: Option<Id>, sink: Sink) {
        let mut is_closed = self.is_closed.subscribe();
        let can_resume = tokio::select! {
            can_resume = self.read(response, id.as_ref(), &sink) => can_resume,
            () = sink.closed() => self.is_mirrored,
            _ = is_closed.wait_for(|is_closed| *is_closed) => false,
        };
        let Some(id) = id.filter(|id| self.board.expects(id)) else { return };
        if can_resume && !sink.is_closed() {
            drop(sink);
            let _ = tokio::time::timeout(RESUME_TIMEOUT, is_closed.wait_for(|is_closed| *is_closed)).await;
            self.board.forget(&id);
        } else {
            self.fail(&id, sink, "the connection ended before the server answered");
        }
    }

    fn fail(&self, id: &Id, sink: Sink, why: &str) {
        let event = reply::error(Some(id), reply::INTERNAL, &fault_words(&Refusal::Failed(why.into()))).into();
        self.board.settle(id, Reply { sink, head: None, event });
    }

    /// Returns whether the client may yet fetch the answer by itself.
    async fn read(&self, response: Response, id: Option<&Id>, sink: &Sink) -> bool {
        if !headers::is_event_stream(response.headers()) || !response.status().is_success() {
            self.read_whole(response, id, sink).await;
            return false;
        }
        if self.is_mirrored {
            sink.put(Outgoing { head: Some(head(&response)), event: Event::default(), is_answer: false }).await;
        }
        let mut place = Place { last_event: None, pause: FIRST_PAUSE };
        let is_answered = || id.is_some_and(|id| !self.board.expects(id));
        self.read_events(response, sink, &mut place, is_answered).await;
        let mut failures = 0;
        while !self.is_mirrored && !is_answered() && place.last_event.is_some() && failures < RESUME_ATTEMPTS {
            tokio::time::sleep(place.pause).await;
            match self.open_stream(&place).await {
                Ok(response) => self.read_events(response, sink, &mut place, is_answered).await,
                Err(_) => failures += 1,
            }
        }
        self.is_mirrored && place.last_event.is_some()
    }

    async fn read_whole(&self, response: Response, id: Option<&Id>, sink: &Sink) {
        let (status, is_challenge) = (response.status(), response.headers().contains_key("www-authenticate"));
        // A redirect would take the client around the gate.
        let head = Some(head(&response)).filter(|_| self.is_mirrored && !status.is_redirection());
        if status == StatusCode::UNAUTHORIZED && self.is_mirrored {
            crate::log(fault_words(&Refusal::Failed(self.server.explain(status))));
        }
        let mut pieces = Body::new(response, &self.server.spool);
        let body = loop {
            match (pieces.next().await, id) {
                (Ok(Piece::Interim(message)), _) => self.board.route(message.into(), Some(sink), None).await,
                (Ok(Piece::Rest(body)), _) => break body,
                (Err(why), Some(id)) => return self.fail(id, sink.clone(), &why),
                (Err(_), None) => return,
            }
        };
        let Some(id) = id else {
            if head.is_some() && sink.takes_head() {
                sink.put(Outgoing { head, event: body.into(), is_answer: true }).await;
            }
            return;
        };
        let is_verbatim = head.is_some() && sink.takes_head();
        let error = reply::value_at(&body, &["error"]);
        if status.is_success() && body.opening().is_some() {
            self.board.route(body.into(), Some(sink), head).await;
        } else if is_verbatim {
            self.board.settle(id, Reply { sink: sink.clone(), head, event: body.into() });
        } else if error["code"].is_i64() && status != StatusCode::UNAUTHORIZED && !is_challenge {
            let event = format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#).into();
            self.board.settle(id, Reply { sink: sink.clone(), head: None, event });
        }
        self.fail(id, sink.clone(), &self.server.explain(status));
    }

    async fn read_events(&self, response: Response, sink: &Sink, place: &mut Place, is_answered: impl Fn() -> bool) {
        let mut events = Events::new(response, &self.server.spool);
        while let Some(mut event) = events.next().await {
            place.last_event = event.field("id").and_then(|id| id.parse().ok()).or(place.last_event.take());
            let retry = event.field("retry").and_then(|pause| pause.parse().ok());
            place.pause = retry.map_or(place.pause, |pause: u64| Duration::from_millis(pause.clamp(50, 60_000)));
            if !self.is_mirrored {
                event = Event { data: event.message().is_some().then_some(()).and(event.data), ..Event::default() };
            }
            self.board.route(event, Some(sink), None).await;
            if !self.is_mirrored && is_answered() {
                return;
            }
        }
    }

    /// The error is the status, if the server gave one.
    async fn open_stream(&self, place: &Place) -> Result<Response, Option<StatusCode>> {
        let mut headers = self.session.locked().clone();
        headers.insert(ACCEPT, HeaderValue::from_static(EVENTS));
        place.last_event.clone().map(|id| headers.insert(LAST_EVENT, id));
        let response = self.server.request(Method::GET, &self.url, headers, Bytes::new()).await.map_err(|_| None)?;
        let is_stream = response.status().is_success() && headers::is_event_stream(response.headers());
        if is_stream { Ok(response) } else { Err(Some(response.status())) }
    }

    /// Keeps the stream open on which the server speaks unasked, if it has one.
    pub async fn listen(self: Arc<Self>) {
        let listening = async {
            let (mut place, mut failures) = (Place { last_event: None, pause: FIRST_PAUSE }, 0);
            loop {
                match self.open_stream(&place).await {
                    Ok(response) => {
                        failures = 0;
                        self.read_events(response, &Sink::default(), &mut place, || false).await;
                    }
                    Err(Some(status)) if !status.is_server_error() => return,
                    Err(_) => failures += 1,
                }
                tokio::time::sleep(place.pause * (1 << failures.min(6))).await;
            }
        };
        let mut is_closed = self.is_closed.subscribe();
        tokio::select! {
            () = listening => {}
            _ = is_closed.wait_for(|is_closed| *is_closed) => {}
        }
    }

    /// A mirrored client's GET or DELETE.
    pub async fn pass(self: Arc<Self>, method: Method, headers: HeaderMap, sink: Sink) -> Result<(), Refusal> {
        let is_standing = method == Method::GET && !headers.contains_key(LAST_EVENT);
        let response = self.server.request(method, &self.url, headers, Bytes::new()).await?;
        let is_standing = is_standing && response.status().is_success();
        if is_standing {
            self.board.set_standing(sink.clone());
        }
        self.clone().relay(response, None, sink).await;
        if is_standing {
            self.board.set_standing(Sink::default());
        }
        Ok(())
    }

    pub async fn close(&self) {
        self.is_closed.send_replace(true);
        let session = std::mem::take(&mut *self.session.locked());
        if session.contains_key(SESSION) {
            let ending = self.server.request(Method::DELETE, &self.url, session, Bytes::new());
            let _ = tokio::time::timeout(Duration::from_secs(1), ending).await;
        }
    }
}
