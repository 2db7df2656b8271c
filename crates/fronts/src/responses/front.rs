//! Who may reach the gate, and which requests can make a model call a tool.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Request as HttpRequest, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::Response;
use axum::serve::ListenerExt;
use countersign_core::id::Digest;
use countersign_gate::Refusal;
use countersign_mcp::wire::headers;
use serde_json::Value;
use tokio::task::block_in_place;

use super::fault::Fault;
use super::request::Request;
use super::{Service, reply, turn};

const SECRET_VARIABLE: &str = "COUNTERSIGN_RESPONSES_SECRET";
/// `Authorization` is taken: it holds the caller's key for the upstream.
const SECRET_HEADER: &str = "countersign-secret";
const LONGEST_BODY: usize = 64 << 20;

pub struct Door {
    address: SocketAddr,
    secret: Option<Digest>,
}

impl Door {
    pub fn new(address: SocketAddr) -> Result<Self, Refusal> {
        let secret = std::env::var(SECRET_VARIABLE).ok().filter(|secret| !secret.trim().is_empty());
        if secret.is_none() && !address.ip().is_loopback() {
            let why =
                format!("a gate that others can reach needs a secret; set {SECRET_VARIABLE} to a long random one");
            return Err(Refusal::BadInput(why));
        }
        Ok(Self { address, secret: secret.map(|secret| Digest::of(secret.trim())) })
    }

    fn admit(&self, given: &HeaderMap) -> Result<(), Fault> {
        if let Some(secret) = self.secret {
            // Comparing digests gives away nothing of the secret.
            let is_right = given.get(SECRET_HEADER).is_some_and(|given| Digest::of(given) == secret);
            let why = "send the gate's secret in the header Countersign-Secret";
            return is_right.then_some(()).ok_or_else(|| Fault::new(StatusCode::UNAUTHORIZED, "invalid_secret", why));
        }
        let refused = || Fault::new(StatusCode::FORBIDDEN, "not_local", "this gate serves only localhost");
        headers::are_local(given).then_some(()).ok_or_else(refused)
    }
}

pub async fn serve(gate: Arc<Service>, door: Door) -> Result<(), Refusal> {
    let address = door.address;
    let failed = |error| Refusal::Failed(format!("cannot listen on {address}: {error}"));
    let socket = tokio::net::TcpListener::bind(address).await.map_err(failed)?;
    let _ = writeln!(std::io::stdout(), "listening on http://{}/v1", socket.local_addr().map_err(failed)?);
    let router = axum::Router::new().fallback(handle).with_state((gate, Arc::new(door)));
    axum::serve(socket.tap_io(|stream| drop(stream.set_nodelay(true))), router).await.map_err(failed)
}

async fn handle(
    State((gate, door)): State<(Arc<Service>, Arc<Door>)>,
    request: HttpRequest,
) -> Result<Response, Fault> {
    let (head, body) = request.into_parts();
    door.admit(&head.headers)?;
    let endpoint = endpoint(&head)?;
    let too_long = |_| Fault::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", "a request may be 64 MiB at most");
    let body = axum::body::to_bytes(body, LONGEST_BODY).await.map_err(too_long)?;
    let address = gate.upstream.address(&head, &block_in_place(|| path_upstream(&gate, &head))?);
    if head.method != Method::POST || endpoint != "responses" {
        let runs_nothing = matches!(endpoint.as_str(), "input_tokens" | "compact");
        if !runs_nothing && serde_json::from_slice(&body).is_ok_and(|body| reaches_mcp(&body)) {
            return Err(Fault::bad_request("MCP tools and their approvals are taken only by POST /v1/responses"));
        }
        return gate.upstream.pass(head.method, &address, body).await;
    }
    let mut request = Request::read(address, &head.headers, &body)?;
    let thread = block_in_place(|| request.anchor().map(|anchor| gate.store.thread(anchor)).transpose())?;
    let thread = thread.flatten().unwrap_or_default();
    request.follow(&thread);
    if !request.concerns_mcp() && thread.pause.is_none() {
        return gate
            .upstream
            .pass(Method::POST, &request.address, countersign_core::to_json(&request.body).into())
            .await;
    }
    let (reply, response) = reply::channel(&request, &head.headers);
    // A task of its own, so that a caller who hangs up cannot stop it between a call and its record.
    tokio::spawn(turn::serve(gate, request, thread, reply));
    Ok(response.await)
}

/// The last step of the path. No upstream may be able to take a request for another endpoint than the gate did.
fn endpoint(head: &Parts) -> Result<String, Fault> {
    if head.headers.contains_key("upgrade") && head.headers.contains_key("sec-websocket-key") {
        return Err(Fault::bad_request("WebSockets are not served; use `responses.create`"));
    }
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
    let is_read_only = matches!(head.method, Method::GET | Method::HEAD);
    let is_step = |step: &&str| {
        !step.replace("%2e", "").replace('.', "").is_empty() && (is_read_only || step.bytes().all(is_plain))
    };
    let path = head.uri.path().to_lowercase();
    let steps: Vec<_> = path.trim_end_matches('/').split('/').skip(1).collect();
    let last = steps.last().filter(|_| steps.iter().all(is_step));
    let last = last.ok_or_else(|| Fault::bad_request("the path must be a plain one, such as /v1/responses"))?;
    Ok(last.split(['.', ':']).next().unwrap_or(last).to_owned())
}

/// A streamed turn is known by the id of its first response, and whoever retrieves it wants its last.
fn path_upstream(gate: &Service, head: &Parts) -> Result<String, Fault> {
    let path = head.uri.path();
    let Some((start, id)) = path.split_once("/responses/").filter(|_| head.method == Method::GET) else {
        return Ok(path.to_owned());
    };
    let last = gate.store.thread(id)?.and_then(|thread| thread.last_response);
    Ok(format!("{start}/responses/{}", last.as_deref().unwrap_or(id)))
}

fn reaches_mcp(json: &Value) -> bool {
    match json {
        Value::Object(members) => {
            matches!(json["type"].as_str(), Some("mcp" | "mcp_approval_response")) || members.values().any(reaches_mcp)
        }
        Value::Array(items) => items.iter().any(reaches_mcp),
        _ => false,
    }
}
