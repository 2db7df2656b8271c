//! The gate's HTTP client, for servers, providers and sign-in alike.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use countersign_gate::Refusal;
pub use countersign_wire::http::{cause, is_loopback};
use reqwest::redirect::Policy;
use reqwest::{Client, Response, StatusCode};
use url::Url;

use crate::wire::payload::{Collector, Payload};
use crate::wire::reply::Envelope;
use crate::wire::sse::{Event, Parser};

const LONGEST_DOCUMENT: usize = 1 << 20;

/// A redirect is followed only if it keeps the origin, the method and the body, so credentials go nowhere else.
pub fn client(url: &Url, follows_redirects: bool) -> Result<Client, Refusal> {
    let origin = url.origin();
    let redirects = Policy::custom(move |attempt| {
        let keeps_request = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        match follows_redirects && keeps_request && attempt.url().origin() == origin && attempt.previous().len() < 4 {
            true => attempt.follow(),
            false => attempt.stop(),
        }
    });
    let builder = countersign_wire::http::builder(url).map_err(Refusal::Failed)?;
    builder.redirect(redirects).build().map_err(|error| Refusal::Failed(cause(error)))
}

pub async fn body(response: Response, spool: &Arc<Path>) -> Result<Payload, String> {
    let (Piece::Rest(whole) | Piece::Interim(whole)) =
        Body { is_in_lines: false, ..Body::new(response, spool) }.next().await?;
    Ok(whole)
}

/// A JSON response. Some servers put notifications before the answer in it, each on a line, as they happen.
pub struct Body {
    response: Response,
    collector: Collector,
    unread: Bytes,
    is_in_lines: bool,
}

pub enum Piece {
    Interim(Payload),
    Rest(Payload),
}

impl Body {
    pub fn new(response: Response, spool: &Arc<Path>) -> Self {
        Self { response, collector: Collector::new(spool), unread: Bytes::new(), is_in_lines: true }
    }

    pub async fn next(&mut self) -> Result<Piece, String> {
        loop {
            if self.unread.is_empty() {
                let Some(chunk) = self.response.chunk().await.map_err(cause)? else {
                    return Ok(Piece::Rest(self.collector.take()));
                };
                self.unread = chunk;
            }
            let line_end = self.is_in_lines.then(|| memchr::memchr(b'\n', &self.unread)).flatten();
            let piece = self.unread.split_to(line_end.unwrap_or(self.unread.len()));
            self.collector.push(&piece).map_err(|error| error.to_string())?;
            if line_end.is_some() {
                let envelope = serde_json::from_slice::<Envelope>(self.collector.in_memory());
                self.is_in_lines = envelope.is_ok_and(|envelope| envelope.method.is_some());
                if self.is_in_lines {
                    self.unread = self.unread.slice(1..);
                    return Ok(Piece::Interim(self.collector.take()));
                }
            }
        }
    }
}

/// A short JSON body.
pub async fn document(mut response: Response) -> Result<serde_json::Value, String> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        bytes.extend(chunk);
        if bytes.len() > LONGEST_DOCUMENT {
            return Err("its answer is longer than 1 MiB".into());
        }
    }
    serde_json::from_slice(&bytes).map_err(|_| format!("it answered {} with no JSON", response.status()))
}

/// The start of a body, with a response from which that can be read again.
pub async fn peek(mut response: Response) -> (Bytes, Response) {
    let mut bytes = Vec::new();
    while bytes.len() < LONGEST_DOCUMENT
        && let Ok(Some(chunk)) = response.chunk().await
    {
        bytes.extend(chunk);
    }
    let bytes = Bytes::from(bytes);
    let mut again = axum::http::Response::new(bytes.clone());
    (*again.status_mut(), *again.headers_mut()) = (response.status(), response.headers().clone());
    (bytes, again.into())
}

pub struct Events {
    response: Response,
    parser: Parser,
    ready: VecDeque<Event>,
}

impl Events {
    pub fn new(response: Response, spool: &Arc<Path>) -> Self {
        Self { response, parser: Parser::new(spool), ready: VecDeque::new() }
    }

    /// `None` once the stream has ended or broken.
    pub async fn next(&mut self) -> Option<Event> {
        while self.ready.is_empty() {
            let fed = self.parser.feed(&self.response.chunk().await.ok()??, &mut self.ready);
            fed.inspect_err(|error| crate::log(format_args!("cannot read the server's stream: {error}"))).ok()?;
        }
        self.ready.pop_front()
    }
}
