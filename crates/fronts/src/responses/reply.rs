//! The caller's one response, put together from all of the upstream's, whole or as a stream of events.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use countersign_core::to_json;
use countersign_home::now;
use countersign_mcp::wire::headers::{self, EVENTS, JSON};
use countersign_mcp::wire::payload::on_one_line;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::fault::Fault;
use super::object::Object;
use super::request::Request;
use super::{calls, tools};

/// Few, so that a caller that reads slowly holds the upstream back.
const QUEUED: usize = 16;
/// In seconds: the least and the most between two signs of life.
const HEARTBEAT: (f64, f64) = (0.2, 20.0);

enum Piece {
    /// With the upstream's headers, which count if nothing was sent before.
    Bytes(HeaderMap, Bytes),
    /// With the sequence number that is next.
    Fault(Fault, u64),
}

/// The connection to the caller.
#[derive(Clone)]
pub struct Line {
    pieces: mpsc::Sender<Piece>,
    /// How many calls wait for the person.
    holds: Arc<AtomicUsize>,
}

impl Line {
    pub fn has_hung_up(&self) -> bool {
        self.pieces.is_closed()
    }

    pub async fn hung_up(&self) {
        self.pieces.closed().await;
    }

    /// Keeps the caller from timing out during `wait`. Its timeout still guards it against a tool or model that hangs.
    pub async fn holding<T>(&self, wait: impl Future<Output = T>) -> T {
        self.holds.fetch_add(1, Ordering::Relaxed);
        let result = wait.await;
        self.holds.fetch_sub(1, Ordering::Relaxed);
        result
    }
}

pub struct Reply {
    pub line: Line,
    pub headers: HeaderMap,
    /// The id that a stream began under.
    pub first_id: Option<String>,
    pub output: Vec<Object>,
    is_stream: bool,
    /// The caller's own words, in place of what the gate sent on.
    echoes: Vec<(&'static str, Box<serde_json::value::RawValue>)>,
    /// For each item of the present upstream response, its place in `output`; `None` if the caller is not shown it.
    places: HashMap<u64, Option<usize>>,
    usage: Value,
    sequence: u64,
}

pub fn channel(request: &Request, given: &HeaderMap) -> (Reply, impl Future<Output = Response> + use<>) {
    let ((pieces, receiver), holds) = (mpsc::channel(QUEUED), Arc::<AtomicUsize>::default());
    let limit =
        ["x-stainless-read-timeout", "x-stainless-timeout"].into_iter().find_map(|name| headers::text(given, name));
    let third =
        limit.and_then(|limit| limit.parse::<f64>().ok()).filter(|limit| limit.is_finite()).map(|limit| limit / 3.0);
    let heartbeat = Duration::from_secs_f64(third.unwrap_or(HEARTBEAT.1).clamp(HEARTBEAT.0, HEARTBEAT.1));
    let own = request.body.clone().with("tools", &tools::without_credentials(&request.tools));
    let echo = |(key, default): (&'static str, Value)| {
        Some((key, own.raw(key).map(ToOwned::to_owned).or_else(|| serde_json::value::to_raw_value(&default).ok())?))
    };
    let echoed = [("tools", json!([])), ("tool_choice", json!("auto")), ("previous_response_id", Value::Null)];
    let reply = Reply {
        line: Line { pieces, holds: holds.clone() },
        headers: HeaderMap::new(),
        first_id: None,
        output: Vec::new(),
        is_stream: request.is_stream,
        echoes: echoed.into_iter().filter_map(echo).collect(),
        places: HashMap::new(),
        usage: Value::Null,
        sequence: 0,
    };
    (reply, Outlet { pieces: receiver, holds, heartbeat, is_stream: request.is_stream }.respond())
}

/// The far end of a [`Line`].
struct Outlet {
    pieces: mpsc::Receiver<Piece>,
    holds: Arc<AtomicUsize>,
    heartbeat: Duration,
    is_stream: bool,
}

impl Outlet {
    /// An SDK's timeout counts from the last byte. Comments in a stream, and spaces before JSON, are such bytes.
    async fn next(&mut self) -> Option<Piece> {
        loop {
            if let Ok(piece) = tokio::time::timeout(self.heartbeat, self.pieces.recv()).await {
                return piece;
            }
            if self.holds.load(Ordering::Relaxed) > 0 {
                return Some(Piece::Bytes(HeaderMap::new(), if self.is_stream { ":\n\n" } else { " " }.into()));
            }
        }
    }

    async fn respond(mut self) -> Response {
        let (mut headers, first) = match self.next().await {
            Some(Piece::Bytes(headers, bytes)) => (headers, bytes),
            Some(Piece::Fault(fault, _)) => return fault.into_response(),
            None => return Fault::bad_upstream("gave no response").never_retried().into_response(),
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(if self.is_stream { EVENTS } else { JSON }));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        let rest = stream::unfold(self, |mut outlet| async move {
            let bytes = match outlet.next().await? {
                Piece::Bytes(_, bytes) => bytes,
                Piece::Fault(fault, sequence) => late(&fault, outlet.is_stream, sequence),
            };
            Some((bytes, outlet))
        });
        (headers, Body::from_stream(stream::iter([first]).chain(rest).map(Ok::<_, Infallible>))).into_response()
    }
}

fn late(fault: &Fault, is_stream: bool, sequence: u64) -> Bytes {
    let error = fault.error();
    if !is_stream {
        let failed = json!({
            "id": "resp_failed", "object": "response", "created_at": now().0 / 1000, "status": "failed", "model": "",
            "error": { "code": "server_error", "message": error["message"] },
            "output": [], "tools": [], "tool_choice": "auto", "parallel_tool_calls": true,
        });
        return failed.to_string().into();
    }
    let event = Object::of_kind("error").with("code", &error["code"]).with("message", &error["message"]);
    // The SDKs raise an event that has `error`.
    encoded(event.with("error", &error), sequence)
}

fn encoded(event: Object, sequence: u64) -> Bytes {
    let kind = event.kind().replace(['\r', '\n'], "");
    let data = on_one_line(to_json(&event.with("sequence_number", &sequence)).into());
    [b"event: ", kind.as_bytes(), b"\ndata: ", &data, b"\n\n"].concat().into()
}

impl Reply {
    async fn send(&mut self, bytes: Bytes) {
        let _ = self.line.pieces.send(Piece::Bytes(std::mem::take(&mut self.headers), bytes)).await;
    }

    async fn emit(&mut self, event: Object) {
        self.sequence += 1;
        self.send(encoded(event, self.sequence - 1)).await;
    }

    fn echoing(&self, response: Object) -> Object {
        self.echoes.iter().fold(response, |response, (key, value)| response.with(key, value))
    }

    /// Passes on an event from before the end of an upstream response. `shown` gives an item as the caller is to see it.
    pub async fn relay(&mut self, mut event: Object, shown: impl Fn(Object) -> Option<Object>) {
        if !self.is_stream {
            return;
        }
        if let Some(response) = event.get::<Object>("response") {
            return self.begin(response).await;
        }
        if let Some(index) = event.get::<u64>("output_index") {
            let item = event.get::<Object>("item").map(shown);
            let next = self.output.len() + self.places.values().flatten().count();
            let place = *self.places.entry(index).or_insert(item.as_ref().is_none_or(Option::is_some).then_some(next));
            let (Some(place), false) = (place, matches!(item, Some(None))) else { return };
            event.set("output_index", &place);
            item.flatten().inspect(|item| event.set("item", item));
        }
        self.emit(event).await;
    }

    /// Opens the stream, unless it is open, and tells of the items that came before.
    pub async fn begin(&mut self, response: Object) {
        if !self.is_stream || self.first_id.is_some() {
            return;
        }
        self.first_id = Some(response.text("id").unwrap_or_default());
        let response = self.echoing(response).with("status", &"in_progress").with("output", &json!([]));
        for kind in ["response.created", "response.in_progress"] {
            self.emit(Object::of_kind(kind).with("response", &response)).await;
        }
        for item in std::mem::take(&mut self.output) {
            self.add(item).await;
        }
    }

    /// Takes in the whole of an upstream response, and the items of it that the caller is shown.
    pub async fn take(&mut self, response: &Object, shown: Vec<Object>) {
        self.begin(response.clone()).await;
        add_up(&mut self.usage, response.get("usage").unwrap_or_default());
        let streamed = std::mem::take(&mut self.places).values().flatten().count();
        for (index, item) in shown.into_iter().enumerate() {
            if index < streamed { self.output.push(item) } else { self.add(item).await }
        }
    }

    /// For an item that is complete, and that no event has told of.
    pub async fn add(&mut self, item: Object) {
        let (place, kind) = (self.output.len(), item.kind());
        if self.first_id.is_some() {
            let about = |kind: &str| Object::of_kind(&format!("response.{kind}")).with("output_index", &place);
            let step = |step: &str| about(&format!("{kind}{step}")).with("item_id", &item.raw("id"));
            let (mut events, arguments) = (vec![about("output_item.added").with("item", &item)], item.raw("arguments"));
            if kind == calls::CALL || kind == calls::LISTING {
                events.push(step(".in_progress"));
                events.extend(arguments.map(|arguments| step("_arguments.done").with("arguments", &arguments)));
                events.push(step(if item.raw("error").is_some() { ".failed" } else { ".completed" }));
            }
            events.push(about("output_item.done").with("item", &item));
            for event in events {
                self.emit(event).await;
            }
        }
        self.output.push(item);
    }

    /// `last` is the upstream's last response.
    pub async fn finish(&mut self, mut last: Object) {
        // The SDKs insist that a stream ends under the id that it began under.
        self.first_id.iter().for_each(|id| last.set("id", id));
        let response =
            self.echoing(last).with("output", &self.output).with("usage", &self.usage).without("output_text");
        if !self.is_stream {
            return self.send(to_json(&response).into()).await;
        }
        let status = response.text("status").filter(|status| status == "failed" || status == "incomplete");
        let kind = format!("response.{}", status.as_deref().unwrap_or("completed"));
        self.emit(Object::of_kind(&kind).with("response", &response)).await;
    }

    pub async fn fail(&mut self, fault: Fault) {
        let _ = self.line.pieces.send(Piece::Fault(fault, self.sequence)).await;
    }
}

fn add_up(total: &mut Value, more: Value) {
    match (total.as_u64().zip(more.as_u64()), more) {
        (Some((so_far, count)), _) => *total = so_far.saturating_add(count).into(),
        (None, Value::Object(counts)) if total.is_object() => {
            counts.into_iter().for_each(|(key, count)| add_up(&mut total[key], count));
        }
        (None, Value::Null) => {}
        (None, other) => *total = other,
    }
}
