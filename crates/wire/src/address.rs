//! A relay's address.

use url::Url;

/// The route of the WebSocket, below a relay's address.
pub const SOCKET_ROUTE: &str = "/v1/socket";
/// The route of long polling.
pub const POLL_ROUTE: &str = "/v1/poll";

#[derive(Debug, thiserror::Error)]
#[error("that is not a relay's address ({0}); give one such as wss://relay.example.com or http://127.0.0.1:7465")]
pub struct BadAddress(String);

/// The one spelling of an address that tokens carry: `ws` or `wss`, with no final slash.
pub fn normalize(address: &str) -> Result<String, BadAddress> {
    let bad = |why: &str| BadAddress(why.to_owned());
    let mut url = Url::parse(address.trim()).map_err(|error| bad(&error.to_string()))?;
    let scheme = match url.scheme() {
        "ws" | "http" => "ws",
        "wss" | "https" => "wss",
        _ => return Err(bad("it must begin with ws://, wss://, http:// or https://")),
    };
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err(bad("it may not hold a password, a query or a fragment"));
    }
    url.set_scheme(scheme).map_err(|()| bad("it has no host"))?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

/// The same address as `http` or `https`, which is how it is dialled.
pub fn web_url(address: &str) -> Result<Url, BadAddress> {
    Url::parse(&normalize(address)?.replacen("ws", "http", 1)).map_err(|error| BadAddress(error.to_string()))
}

/// Whether only this machine can reach it.
pub fn is_loopback(address: &str) -> bool {
    web_url(address).is_ok_and(|url| crate::http::is_loopback(&url))
}

/// The origin that a browser gives for a page at `address`.
pub fn origin_of(address: &str) -> Option<String> {
    Some(Url::parse(address).ok()?.origin().ascii_serialization())
}
