//! A caller's request for a response, and its input as the upstream is to read it.

use axum::http::HeaderMap;
use countersign_core::id::Digest;
use countersign_mcp::wire::headers;

use super::fault::Fault;
use super::object::Object;
use super::store::Thread;
use super::upstream::Address;
use super::{Runner, calls, tools};

const CALLER_HEADER: &str = "countersign-caller";
const SESSION_HEADER: &str = "countersign-session";

pub struct Request {
    pub address: Address,
    pub body: Object,
    pub input: Vec<Object>,
    pub tools: Vec<Object>,
    pub previous: Option<String>,
    pub conversation: Option<String>,
    pub is_stream: bool,
    /// Of the key by which the person lets this caller answer for itself, if it sent one.
    pub caller: Option<Digest>,
    /// The session, if the caller names one.
    pub session: Option<String>,
}

impl Request {
    pub fn read(address: Address, given: &HeaderMap, body: &[u8]) -> Result<Self, Fault> {
        let not_json = |error| Fault::bad_request(format!("the request is not one JSON object: {error}"));
        let body: Object = serde_json::from_slice(body).map_err(not_json)?;
        let input = match body.text("input") {
            Some(text) => vec![Object::default().with("role", &"user").with("content", &text)],
            None => body.read("input", "a string, or a list of objects that give each key once")?.unwrap_or_default(),
        };
        let tools = body.read("tools", "a list of objects that give each key once")?;
        if tools.is_none() && body.raw("prompt").is_some() {
            return Err(Fault::bad_request(
                "a stored prompt may bring tools that the gate cannot see; send `tools` too",
            ));
        }
        let conversation = || body.get::<Object>("conversation")?.text("id");
        let request = Self {
            address,
            input,
            tools: tools.unwrap_or_default(),
            previous: body.read("previous_response_id", "a string")?,
            conversation: body.text("conversation").or_else(conversation),
            is_stream: body.read("stream", "true or false")?.unwrap_or(false),
            caller: headers::text(given, CALLER_HEADER).map(|key| Digest::of(key.trim())),
            session: headers::text(given, SESSION_HEADER).map(str::to_owned),
            body,
        };
        if request.concerns_mcp() && request.body.read("background", "true or false")? == Some(true) {
            return Err(Fault::bad_request(
                "the gate cannot hold the calls of a `background` response; leave that out",
            ));
        }
        Ok(request)
    }

    /// What it continues, where the upstream keeps that.
    pub fn anchor(&self) -> Option<&str> {
        self.conversation.as_deref().or(self.previous.as_deref())
    }

    /// A stream begins under the id of the upstream's first response. Only the last has the whole turn.
    pub fn follow(&mut self, thread: &Thread) {
        if let Some(last) = thread.last_response.clone().filter(|_| self.previous.is_some()) {
            self.body.set("previous_response_id", &last);
            self.previous = Some(last);
        }
    }

    pub fn concerns_mcp(&self) -> bool {
        let brings_server = |item: &Object| tools_in(item).iter().any(tools::is_server);
        self.tools.iter().any(tools::is_server)
            || self.body.raw("prompt").is_some()
            || self.input.iter().any(|item| item.kind().starts_with("mcp_") || brings_server(item))
    }

    /// The first list of tools in it, whose id is the same whenever a conversation is sent again in full.
    pub fn first_listing(&self) -> Option<String> {
        self.input.iter().find(|item| item.kind() == calls::LISTING)?.text("id")
    }

    pub fn has_listing_of(&self, label: &str) -> bool {
        let is_it =
            |item: &Object| item.kind() == calls::LISTING && item.text("server_label").as_deref() == Some(label);
        self.input.iter().any(is_it)
    }

    /// With `answers` before the item at `place`. No approval that the caller wrote is in it.
    pub fn input_for(&self, runner: Runner, place: usize, answers: &[Object]) -> Vec<Object> {
        let translated = |item: &Object| match (item.kind().as_str(), runner) {
            (calls::APPROVAL_REQUEST | calls::APPROVAL_RESPONSE, _) | (calls::LISTING, Runner::Gate) => Vec::new(),
            (calls::CALL, Runner::Gate) => calls::as_function_items(item).into(),
            (calls::CALL, Runner::Upstream) => vec![item.clone().without("approval_request_id")],
            _ if tools_in(item).iter().any(tools::is_server) => {
                vec![item.clone().with("tools", &tools::always_asking(&tools_in(item)))]
            }
            _ => vec![item.clone()],
        };
        let (before, after) = self.input.split_at(place.min(self.input.len()));
        before
            .iter()
            .flat_map(translated)
            .chain(answers.iter().cloned())
            .chain(after.iter().flat_map(translated))
            .collect()
    }
}

/// Some items add tools to those of the request. One that cannot be read is taken for a server with no address.
fn tools_in(item: &Object) -> Vec<Object> {
    item.raw("tools").map(|_| item.get("tools").unwrap_or_else(|| vec![Object::of_kind("mcp")])).unwrap_or_default()
}
