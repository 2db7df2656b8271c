//! A client's message, read strictly: no server may be able to take it for anything but what the gate took it for.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use axum::http::HeaderMap;
use bytes::Bytes;
use countersign_core::arguments::{Arguments, BadArguments, MAX_INPUT_BYTES, canonical};
use countersign_core::call::Action;
use countersign_core::text::one_line;
use countersign_gate::ApprovedCall;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::payload::Payload;
use super::reply;

pub const CALL: &str = "tools/call";
pub const LIST: &str = "tools/list";
pub const INITIALIZE: &str = "initialize";
pub const INITIALIZED: &str = "notifications/initialized";
pub const CANCELLED: &str = "notifications/cancelled";
pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

const LONGEST_BATCH: usize = 1_000;
const LONGEST_NAME: usize = 1_024;

/// A request's id or a progress token, as JSON. `1` and `"1"` are two ids.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Id(String);

impl Id {
    /// `None` unless it is a string or a number.
    pub fn of(json: &RawValue) -> Option<Self> {
        match json.get() {
            text if text.starts_with('"') && text.contains('\\') => canonical(text).ok().map(Self),
            text if text.starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit()) => Some(Self(text.into())),
            _ => None,
        }
    }

    /// For a request of the gate's own.
    pub fn own() -> Self {
        Self(format!("\"countersign-{:016x}\"", rand::random::<u64>()))
    }

    pub fn is_own(&self) -> bool {
        self.0.starts_with("\"countersign-")
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Members<'a>(
    #[serde(borrow, deserialize_with = "countersign_core::json::members_as_written")] Vec<(Key<'a>, &'a RawValue)>,
);

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// Go's JSON ignores case, and folds the long s and the Kelvin sign too. Others stop at a NUL or trim spaces.
pub fn could_be_read_as(given: &str, name: &str) -> bool {
    if given.bytes().all(|byte| byte.is_ascii_graphic()) {
        return given.eq_ignore_ascii_case(name);
    }
    let given = given.split('\0').next().unwrap_or(given).trim();
    given
        .chars()
        .map(|c| if c == 'ſ' { 's' } else { c })
        .flat_map(char::to_lowercase)
        .eq(name.chars().map(|c| c.to_ascii_lowercase()))
}

impl<'a> Members<'a> {
    pub fn of(json: Option<&'a RawValue>) -> Self {
        json.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
    }

    pub fn get(&self, name: &str) -> Result<Option<&'a RawValue>, String> {
        let mut alike = self.0.iter().filter(|(Key(key), _)| could_be_read_as(key, name));
        match (alike.next(), alike.next()) {
            (None, _) => Ok(None),
            (Some((Key(key), value)), None) if key == name => Ok(Some(*value)),
            _ => Err(format!("the key \"{name}\" is repeated, or spelt in another way; give it once")),
        }
    }

    pub fn text(&self, name: &str) -> Result<Option<String>, String> {
        Ok(self.get(name)?.and_then(|json| serde_json::from_str(json.get()).ok()))
    }
}

#[derive(Clone, Default)]
pub struct Message {
    pub bytes: Bytes,
    pub id: Option<Id>,
    /// Empty for a response.
    pub method: String,
    params: Bytes,
    /// The tool, prompt, resource or task that it names.
    pub name: Option<String>,
    pub progress_token: Option<Id>,
    /// From 2026-07-28, each request says this for itself.
    pub version: Option<String>,
    /// Those of its own HTTP request.
    pub headers: HeaderMap,
}

/// A message that may be sent upstream: it calls no tool, or its call was approved.
pub struct Passing(Arc<Message>);

impl std::ops::Deref for Passing {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.0
    }
}

pub struct ToolCall {
    pub message: Arc<Message>,
    pub id: Id,
    pub tool: String,
    pub args: Arguments,
    /// For a later round of a call that asked the client for input: the state that it gives back, which may be empty.
    pub round: Option<String>,
}

impl ToolCall {
    /// `None` if the approval is for another call.
    pub fn released_by(&self, approved: &ApprovedCall) -> Option<Passing> {
        let is_this_tool = matches!(&approved.request().call.action, Action::Mcp(mcp) if mcp.tool == self.tool);
        (is_this_tool && *approved.arguments() == self.args).then(|| Passing(self.message.clone()))
    }
}

pub enum Incoming {
    Passing(Passing),
    Call(Arc<ToolCall>),
    /// With the error that answers it.
    Malformed(String),
}

pub enum Delivery {
    One(Incoming),
    Batch(Vec<Incoming>),
}

pub fn read(payload: &Payload, headers: &HeaderMap) -> Delivery {
    let refuse = |id: Option<Id>, code, why: &str| Delivery::One(malformed(id, code, why));
    let Some(mut bytes) = payload.whole(MAX_INPUT_BYTES) else {
        let id = payload.parse::<reply::Envelope>().and_then(|envelope| envelope.id());
        return refuse(id, reply::INVALID_REQUEST, &BadArguments::TooLarge.to_string());
    };
    if bytes.starts_with("\u{feff}".as_bytes()) {
        bytes = bytes.slice(3..);
    }
    if !bytes.trim_ascii_start().starts_with(b"[") {
        return Delivery::One(Incoming::read(bytes, headers));
    }
    match serde_json::from_slice::<Vec<&RawValue>>(&bytes) {
        Ok(items) if (1..=LONGEST_BATCH).contains(&items.len()) => {
            let read = |item: &&RawValue| Incoming::read(bytes.slice_ref(item.get().as_bytes()), headers);
            Delivery::Batch(items.iter().map(read).collect())
        }
        Ok(_) => refuse(None, reply::INVALID_REQUEST, "a batch holds 1 to 1,000 messages"),
        Err(error) => refuse(None, reply::NOT_JSON, &format!("it is not JSON ({error})")),
    }
}

fn malformed(id: Option<Id>, code: i32, why: &str) -> Incoming {
    Incoming::Malformed(reply::error(id.as_ref(), code, &format!("Countersign did not forward this message: {why}.")))
}

impl Incoming {
    fn read(bytes: Bytes, headers: &HeaderMap) -> Self {
        let text = str::from_utf8(&bytes).map_err(|_| (reply::NOT_JSON, "it is not UTF-8".to_owned()));
        let members = text.and_then(|text| {
            serde_json::from_str::<Members<'_>>(text).map_err(|error| match error.is_data() {
                true => (reply::INVALID_REQUEST, "it is not a JSON object".to_owned()),
                false => (reply::NOT_JSON, format!("it is not JSON ({error})")),
            })
        });
        let members = match members {
            Ok(members) => members,
            Err((code, why)) => return malformed(None, code, &why),
        };
        // An error must not take the id of a response, which is the server's.
        let is_request = members.0.iter().any(|(Key(key), _)| could_be_read_as(key, "method"));
        let id = || members.get("id").ok().flatten().and_then(Id::of).filter(|_| is_request);
        Self::of(&bytes, &members, headers).unwrap_or_else(|(code, why)| malformed(id(), code, &why))
    }

    fn of(bytes: &Bytes, members: &Members<'_>, headers: &HeaderMap) -> Result<Self, (i32, String)> {
        let invalid = |why: String| (reply::INVALID_REQUEST, why);
        let bad_params = |why: String| (reply::INVALID_PARAMS, why);
        let method = members.text("method").map_err(invalid)?.unwrap_or_default();
        let is_response = || {
            matches!(members.get("method"), Ok(None))
                && ["result", "error"].iter().any(|key| matches!(members.get(key), Ok(Some(_))))
        };
        if (method.is_empty() && !is_response()) || (method != CALL && could_be_read_as(&method, CALL)) {
            return Err(invalid(format!("“{}” is not a method", one_line(&method, 60))));
        }
        let raw_params = members.get("params").map_err(invalid)?;
        let params = Members::of(raw_params);
        let meta = Members::of(params.get("_meta").map_err(bad_params)?);
        let name_key = match method.as_str() {
            "resources/read" => "uri",
            task if task.starts_with("tasks/") => "taskId",
            _ => "name",
        };
        let message = Arc::new(Message {
            bytes: bytes.clone(),
            id: members.get("id").map_err(invalid)?.and_then(Id::of).filter(|_| !method.is_empty()),
            params: raw_params.map(|params| bytes.slice_ref(params.get().as_bytes())).unwrap_or_default(),
            name: params.text(name_key).map_err(bad_params)?,
            progress_token: meta.get("progressToken").map_err(bad_params)?.and_then(Id::of),
            version: meta.text(VERSION_KEY).map_err(bad_params)?,
            headers: headers.clone(),
            method,
        });
        if message.method != CALL {
            return Ok(Incoming::Passing(Passing(message)));
        }
        let id = message.id.clone().ok_or_else(|| invalid("a tool call needs an id".into()))?;
        let tool = message.name.clone().filter(|name| (1..=LONGEST_NAME).contains(&name.len()));
        let tool =
            tool.ok_or_else(|| bad_params("a tool call needs the tool's name, in 1,024 bytes at most".into()))?;
        let args = params.get("arguments").map_err(bad_params)?.map(RawValue::get).filter(|args| *args != "null");
        let args = Arguments::parse(args.unwrap_or("{}")).map_err(|error| bad_params(error.to_string()))?;
        let has_input = params.get("inputResponses").map_err(bad_params)?.is_some();
        let round = params.text("requestState").map_err(bad_params)?.or(has_input.then(String::new));
        Ok(Incoming::Call(Arc::new(ToolCall { message, id, tool, args, round })))
    }

    pub fn message(&self) -> Option<&Message> {
        match self {
            Incoming::Passing(message) => Some(message),
            Incoming::Call(call) => Some(&call.message),
            Incoming::Malformed(_) => None,
        }
    }
}

impl Message {
    pub fn is_greeting(&self) -> bool {
        self.method == INITIALIZE && !self.is_stateless()
    }

    /// It is of a revision with no handshake and no session.
    pub fn is_stateless(&self) -> bool {
        self.version.is_some()
    }

    pub fn params(&self) -> serde_json::Value {
        serde_json::from_slice(&self.params).unwrap_or_default()
    }

    /// The request that it cancels.
    pub fn cancels(&self) -> Option<Id> {
        let params: Members<'_> = serde_json::from_slice(&self.params).ok().filter(|_| self.method == CANCELLED)?;
        params.get("requestId").ok()?.and_then(Id::of)
    }
}

impl Passing {
    /// A message of the gate's own, in the same session and revision as `like`.
    pub fn own(method: &'static str, params: &serde_json::Value, like: &Message) -> Self {
        assert_ne!(method, CALL);
        let id = (!method.starts_with("notifications/")).then(Id::own);
        let id_member = id.as_ref().map(|id| format!("\"id\":{id},")).unwrap_or_default();
        Self(Arc::new(Message {
            bytes: format!(r#"{{"jsonrpc":"2.0",{id_member}"method":"{method}","params":{params}}}"#).into(),
            id,
            method: method.into(),
            version: like.version.clone(),
            headers: super::headers::for_another(method, &like.headers),
            ..Message::default()
        }))
    }

    pub fn with_headers(mut self, more: HeaderMap) -> Self {
        Arc::make_mut(&mut self.0).headers.extend(more);
        self
    }
}
