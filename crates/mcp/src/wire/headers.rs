//! The HTTP headers that mirror a message, and those that pass through the gate.

use axum::http::header::{HeaderMap, HeaderName, HeaderValue};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use countersign_core::arguments::Arguments;
use countersign_wire::http::is_loopback;
use serde_json::Value;
use url::Url;

use super::message::Message;

pub const SESSION: &str = "mcp-session-id";
pub const VERSION: &str = "mcp-protocol-version";
pub const LAST_EVENT: &str = "last-event-id";
pub const JSON: &str = "application/json";
pub const EVENTS: &str = "text/event-stream";
const METHOD: &str = "mcp-method";
const NAME: &str = "mcp-name";
const PARAMETER: &str = "mcp-param-";
/// The methods whose requests have [`NAME`].
const NAMING: [&str; 6] = ["tools/call", "prompts/get", "resources/read", "tasks/get", "tasks/update", "tasks/cancel"];

/// About one connection, or about the gate's own address.
const NOT_PASSED: &str = "connection keep-alive proxy-authenticate proxy-authorization te trailer transfer-encoding \
                          upgrade expect host origin content-length accept-encoding content-encoding cookie set-cookie";

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn is_event_stream(headers: &HeaderMap) -> bool {
    text(headers, "content-type").is_some_and(|kind| kind.to_lowercase().starts_with(EVENTS))
}

fn kept(headers: &HeaderMap, keep: impl Fn(&str) -> bool) -> HeaderMap {
    headers.iter().filter(|(name, _)| keep(name.as_str())).map(|(name, value)| (name.clone(), value.clone())).collect()
}

pub fn passed_on(headers: &HeaderMap) -> HeaderMap {
    kept(headers, |name| !NOT_PASSED.split_whitespace().any(|dropped| dropped == name))
}

pub fn parameters_among(headers: &HeaderMap) -> HeaderMap {
    kept(headers, |name| name.starts_with(PARAMETER))
}

/// A request's headers, made to fit another in the same session.
pub fn for_another(method: &'static str, headers: &HeaderMap) -> HeaderMap {
    let mut headers = kept(headers, |name| name != NAME && !name.starts_with(PARAMETER));
    if let Some(value) = headers.get_mut(METHOD) {
        *value = HeaderValue::from_static(method);
    }
    headers
}

pub fn encoded(value: &str) -> HeaderValue {
    let is_plain = value.trim() == value
        && value.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ')
        && !(value.starts_with("=?base64?") && value.ends_with("?="));
    let text = if is_plain { value.to_owned() } else { format!("=?base64?{}?=", STANDARD.encode(value)) };
    HeaderValue::try_from(text).expect("it is visible ASCII")
}

fn decoded(value: &HeaderValue) -> Option<String> {
    let text = value.to_str().ok()?.trim();
    match text.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(base64) => String::from_utf8(STANDARD.decode(base64).ok()?).ok(),
        None => Some(text.to_owned()),
    }
}

fn mirrored(message: &Message) -> impl Iterator<Item = (&'static str, &str)> {
    let has_name = NAMING.contains(&message.method.as_str());
    let name = message.name.as_deref().filter(|_| has_name);
    let values = [(VERSION, message.version.as_deref()), (METHOD, Some(message.method.as_str())), (NAME, name)];
    values.into_iter().filter_map(|(header, value)| Some((header, value.filter(|value| !value.is_empty())?)))
}

/// For a message that came without headers.
pub fn mirroring(message: &Message) -> HeaderMap {
    mirrored(message).map(|(name, value)| (HeaderName::from_static(name), encoded(value))).collect()
}

/// Whatever sits behind the gate may route by these, so they must say what the body says.
pub fn mismatch(message: &Message, are_required: bool) -> Option<String> {
    mirrored(message).find_map(|(name, value)| {
        let mut given = message.headers.get_all(name).iter().peekable();
        match given.peek().is_some() {
            false => (are_required && message.is_stateless()).then(|| format!("the {name} header is missing")),
            true if given.all(|given| decoded(given).as_deref() == Some(value)) => None,
            true => Some(format!("the {name} header does not match the body")),
        }
    })
}

/// The arguments that a tool's schema marks with `x-mcp-header`, as pointers with their headers.
pub fn marked_in(schema: &Value, at: &str) -> Vec<(String, HeaderName)> {
    let mut marked = Vec::new();
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let pointer = format!("{at}/{}", key.replace('~', "~0").replace('/', "~1"));
        marked.extend(marked_in(property, &pointer));
        let name = property["x-mcp-header"].as_str().and_then(|name| format!("{PARAMETER}{name}").parse().ok());
        marked.extend(name.map(|name| (pointer, name)));
    }
    marked
}

pub fn parameters(marked: &[(String, HeaderName)], args: &Arguments) -> HeaderMap {
    let header = |(pointer, name): &(String, HeaderName)| {
        let json = args.pointer(pointer).filter(|json| *json != "null")?;
        Some((name.clone(), encoded(&serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()))))
    };
    marked.iter().filter_map(header).collect()
}

/// Whether neither a web page nor a name that points here has made the request.
pub fn are_local(given: &HeaderMap) -> bool {
    let is_local = |url: &str| Url::parse(url).is_ok_and(|url| is_loopback(&url));
    let is_local_page = given.get("origin").is_none_or(|origin| origin.to_str().is_ok_and(is_local));
    let is_local_name = text(given, "host").is_some_and(|host| is_local(&format!("http://{host}")));
    is_local_page && is_local_name
}
