//! The model's own API.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use countersign_core::content::Known;
use countersign_gate::Refusal;
use countersign_home::Home;
use countersign_mcp::upstream::http::{self, Events};
use countersign_mcp::wire::headers::{self, JSON};
use countersign_mcp::wire::payload::Payload;
use futures_util::stream;
use url::Url;

use super::fault::Fault;
use super::object::Object;

const LONGEST_RESPONSE: usize = 128 << 20;
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];

pub struct Upstream {
    base: Url,
    client: reqwest::Client,
    spool: Arc<Path>,
}

/// Where one caller's request goes, and with which headers.
pub struct Address {
    url: Url,
    headers: HeaderMap,
}

/// One response, as it arrives.
pub enum Arrival {
    Whole(Object),
    Stream(Box<Stream>),
}

pub struct Stream(Events);

impl Address {
    /// For the content check.
    pub fn secrets(&self) -> impl Iterator<Item = Known> {
        let keys =
            [AUTHORIZATION.as_str(), "api-key"].into_iter().filter_map(|name| headers::text(&self.headers, name));
        keys.filter_map(|key| Known::new("the model's API key".into(), key.rsplit(' ').next()?))
    }
}

impl Upstream {
    pub fn new(base: &str, home: &Home) -> Result<Self, Refusal> {
        let base = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let why = "the upstream must be an http or https URL, such as https://api.openai.com/v1";
        let base = base.ok_or_else(|| Refusal::BadInput(why.into()))?;
        Ok(Self { client: http::client(&base, false)?, base, spool: home.path().into() })
    }

    /// The base URL's path, if it has one, takes the place of `/v1`.
    pub fn address(&self, request: &Parts, path: &str) -> Address {
        let mut url = self.base.clone();
        let start = self.base.path().trim_end_matches('/');
        let rest = path.strip_prefix("/v1").filter(|rest| rest.starts_with('/') && !start.is_empty());
        url.set_path(&format!("{start}{}", rest.unwrap_or(path)));
        let query: Vec<_> = self.base.query().into_iter().chain(request.uri.query()).collect();
        url.set_query(Some(query.join("&")).filter(|query| !query.is_empty()).as_deref());
        let mut headers = headers::passed_on(&request.headers);
        for name in request.headers.keys().filter(|name| name.as_str().starts_with("countersign-")) {
            headers.remove(name);
        }
        Address { url, headers }
    }

    async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<reqwest::Response, Fault> {
        let sent = self.client.request(method, url.clone()).headers(headers).body(body).send().await;
        let response =
            sent.map_err(|error| Fault::bad_upstream(format!("cannot be reached: {}", http::cause(error))))?;
        // An SDK would follow it, and so go round the gate.
        match response.status().is_redirection() && response.status() != StatusCode::NOT_MODIFIED {
            true => Err(Fault::bad_upstream("redirects elsewhere; give --upstream the address that it has moved to")),
            false => Ok(response),
        }
    }

    /// For a request that can make no MCP call.
    pub async fn pass(&self, method: Method, to: &Address, body: Bytes) -> Result<Response, Fault> {
        let response = self.send(method, &to.url, to.headers.clone(), body).await?;
        let (status, received) = (response.status(), headers::passed_on(response.headers()));
        let chunks = stream::try_unfold(response, |mut response| async move {
            response.chunk().await.map(|chunk| chunk.map(|chunk| (chunk, response)))
        });
        Ok((status, received, Body::from_stream(chunks)).into_response())
    }

    /// Asks for one response, and again after a status of which `is_safe_to_repeat` holds.
    pub async fn create(
        &self,
        to: &Address,
        body: &Object,
        is_safe_to_repeat: fn(StatusCode) -> bool,
    ) -> Result<(HeaderMap, Arrival), Fault> {
        let (mut sent, body) = (to.headers.clone(), Bytes::from(countersign_core::to_json(body)));
        sent.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        // One request of the caller's becomes several, and each is a new one.
        sent.remove("idempotency-key");
        let mut response = self.send(Method::POST, &to.url, sent.clone(), body.clone()).await?;
        for pause in PAUSES {
            if is_safe_to_repeat(response.status()) {
                tokio::time::sleep(pause).await;
                response = self.send(Method::POST, &to.url, sent.clone(), body.clone()).await?;
            }
        }
        let (status, received) = (response.status(), headers::passed_on(response.headers()));
        if status.is_success() && headers::is_event_stream(&received) {
            return Ok((received, Arrival::Stream(Box::new(Stream(Events::new(response, &self.spool))))));
        }
        let body = http::body(response, &self.spool).await;
        let body = body.map_err(|why| Fault::bad_upstream(format!("broke off its answer: {why}")))?;
        match status.is_success() {
            true => Ok((received, Arrival::Whole(object_in(&body)?))),
            false => Err(Fault::passed_on(status, received, body.whole(LONGEST_RESPONSE).unwrap_or_default())),
        }
    }
}

impl Stream {
    /// Call this until the response has ended.
    pub async fn next(&mut self) -> Result<Object, Fault> {
        loop {
            let event = self.0.next().await.ok_or_else(|| Fault::bad_upstream("broke off its stream"))?;
            let Some(data) = event.data.filter(|data| data.opening() == Some(b'{')) else { continue };
            let event = object_in(&data)?;
            if event.kind() != "error" && event.raw("error").is_none() {
                return Ok(event);
            }
            let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(JSON))]);
            return Err(Fault::passed_on(StatusCode::BAD_GATEWAY, headers, countersign_core::to_json(&event).into()));
        }
    }
}

fn object_in(payload: &Payload) -> Result<Object, Fault> {
    let bytes = payload.whole(LONGEST_RESPONSE).ok_or_else(|| Fault::bad_upstream("sent more than 128 MiB"))?;
    serde_json::from_slice(&bytes).map_err(|error| Fault::bad_upstream(format!("sent no JSON object ({error})")))
}
