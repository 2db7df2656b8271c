//! The gate's HTTP client, for servers, providers and sign-in alike.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use countersign_core::text::one_line;
use reqwest::redirect::Policy;
use reqwest::{Client, Response, StatusCode};
use rustls::{ClientConfig, RootCertStore};
use url::{Host, Url};

use crate::Refusal;
use crate::mcp::wire::payload::{Collector, Payload};
use crate::mcp::wire::reply::Envelope;
use crate::mcp::wire::sse::{Event, Parser};

const CONNECT_PATIENCE: Duration = Duration::from_secs(15);
const LONGEST_DOCUMENT: usize = 1 << 20;

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// A redirect is followed only if it keeps the origin, the method and the body, so credentials go nowhere else.
pub fn client(url: &Url, follows_redirects: bool) -> Result<Client, Refusal> {
    let mut roots = RootCertStore::empty();
    if url.scheme() == "https" {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    let origin = url.origin();
    let redirects = Policy::custom(move |attempt| {
        let keeps_request = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        match follows_redirects && keeps_request && attempt.url().origin() == origin && attempt.previous().len() < 4 {
            true => attempt.follow(),
            false => attempt.stop(),
        }
    });
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is what the link uses too")]
    let tls = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().map_err(|error| Refusal::Failed(error.to_string()))?;
    let builder = Client::builder()
        .tls_backend_preconfigured(tls.with_root_certificates(roots).with_no_client_auth())
        .user_agent(concat!("countersign/", env!("CARGO_PKG_VERSION")))
        .redirect(redirects)
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_PATIENCE)
        // Less than the five seconds after which Node.js and Uvicorn hang up, since a call is never sent twice.
        .pool_idle_timeout(Duration::from_secs(4));
    let builder = if is_loopback(url) { builder.no_proxy() } else { builder };
    builder.build().map_err(|error| Refusal::Failed(cause(error)))
}

/// Without the URL, which may hold a secret.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    one_line(&chain.last().map(ToString::to_string).unwrap_or_default(), 200)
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
            fed.inspect_err(|error| crate::mcp::log(format_args!("cannot read the server's stream: {error}"))).ok()?;
        }
        self.ready.pop_front()
    }
}
