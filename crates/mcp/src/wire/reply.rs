//! What goes to the client: the little that the gate reads of a server's message, and the messages that it writes.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::message::{Id, Message};
use super::payload::Payload;

pub const NOT_JSON: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const NO_SUCH_METHOD: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL: i32 = -32603;
pub const HEADER_MISMATCH: i32 = -32020;

pub const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";

#[derive(Deserialize)]
pub struct Envelope {
    id: Option<Box<RawValue>>,
    /// `None` for a response.
    pub method: Option<String>,
}

impl Envelope {
    pub fn id(&self) -> Option<Id> {
        self.id.as_deref().and_then(Id::of)
    }
}

/// The JSON at `path`, as it is spelt in `message`.
pub fn raw_at<'a>(message: &'a [u8], path: &[&str]) -> Option<&'a RawValue> {
    path.iter().try_fold(serde_json::from_slice(message).ok()?, |json: &RawValue, key| {
        serde_json::from_str::<std::collections::HashMap<String, &RawValue>>(json.get()).ok()?.remove(*key)
    })
}

pub fn value_at(message: &Payload, path: &[&str]) -> Value {
    let raw = message.small().and_then(|bytes| raw_at(bytes, path));
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

/// `message` with the JSON at `path` replaced, and every other byte as it was.
pub fn spliced(message: &[u8], path: &[&str], json: &str) -> Option<Payload> {
    let old = raw_at(message, path)?.get();
    let start = old.as_ptr().addr() - message.as_ptr().addr();
    Some(Payload::Small(Bytes::from([&message[..start], json.as_bytes(), &message[start + old.len()..]].concat())))
}

/// Changes the JSON at `path`, if the message has that and `edit` makes a difference.
pub fn amend(message: &mut Payload, path: &[&str], edit: impl FnOnce(&mut Value)) {
    let before = value_at(message, path);
    let mut after = before.clone();
    edit(&mut after);
    let changed =
        message.small().filter(|_| after != before).and_then(|bytes| spliced(bytes, path, &after.to_string()));
    if let Some(changed) = changed {
        *message = changed;
    }
}

/// The code and message of an error.
pub fn error_in(message: &Payload) -> Option<(i64, String)> {
    memchr::memmem::find(message.small()?, b"\"error\"")?;
    let error = value_at(message, &["error"]);
    Some((error["code"].as_i64()?, error["message"].as_str().unwrap_or("").to_owned()))
}

pub fn error(id: Option<&Id>, code: i32, text: &str) -> String {
    let id = id.map_or("null".into(), Id::to_string);
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{}}}"#, json!({ "code": code, "message": text }))
}

pub fn result(to: &Message, mut result: Value) -> String {
    if to.is_stateless() {
        result["resultType"] = "complete".into();
    }
    let id = to.id.as_ref().map_or("null".into(), Id::to_string);
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

/// A result that the model reads, and that no client counts against the server.
pub fn tool_error(to: &Message, text: &str) -> String {
    // A client that has asked for a task takes any result for one, and would drop the reason.
    if !to.is_stateless() && to.params()["task"].is_object() {
        return error(to.id.as_ref(), INTERNAL, text);
    }
    result(to, json!({ "isError": true, "content": [{ "type": "text", "text": text }] }))
}

pub fn notification(method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#)
}
