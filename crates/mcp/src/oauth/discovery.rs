//! Finds a server's authorization server: RFC 9728, then RFC 8414 or OpenID Connect.

use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::TIMEOUT;
use crate::upstream::http;
use crate::wire::headers::{self, JSON};

#[derive(Default, Deserialize)]
pub struct Metadata {
    pub issuer: String,
    pub authorization_endpoint: String,
    pub token_endpoint: String,
    pub registration_endpoint: Option<String>,
    #[serde(default)]
    pub code_challenge_methods_supported: Vec<String>,
    #[serde(default)]
    pub token_endpoint_auth_methods_supported: Vec<String>,
    #[serde(default)]
    pub authorization_response_iss_parameter_supported: bool,
    #[serde(default)]
    pub client_id_metadata_document_supported: bool,
    #[serde(default)]
    pub scopes_supported: Vec<String>,
}

impl Metadata {
    /// Where a server of 2025-03-26 has its endpoints, if it does not say.
    fn usual_at(origin: &str) -> Self {
        Self {
            issuer: origin.into(),
            authorization_endpoint: format!("{origin}/authorize"),
            token_endpoint: format!("{origin}/token"),
            registration_endpoint: Some(format!("{origin}/register")),
            code_challenge_methods_supported: vec!["S256".into()],
            ..Self::default()
        }
    }
}

pub struct Discovered {
    pub resource: String,
    pub scope: Option<String>,
    pub metadata: Metadata,
}

/// Codes and tokens travel only over TLS, or within this machine.
pub fn safe_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| url.scheme() == "https" || (url.scheme() == "http" && http::is_loopback(url)));
    url.ok_or_else(|| format!("{} is not an https address", countersign_core::text::one_line(text, 100)))
}

pub async fn send(url: Url, body: Option<Value>) -> Result<reqwest::Response, String> {
    let client = http::client(&url, true).map_err(|refusal| refusal.to_string())?;
    let request = match body {
        Some(body) => client.post(url).header("content-type", JSON).body(body.to_string()),
        None => client.get(url),
    };
    request.header("accept", "application/json, text/event-stream").timeout(TIMEOUT).send().await.map_err(http::cause)
}

async fn first_document(addresses: impl IntoIterator<Item = String>) -> Option<Value> {
    for url in addresses.into_iter().filter_map(|address| safe_url(&address).ok()) {
        if let Some(response) = send(url, None).await.ok().filter(|response| response.status().is_success())
            && let Ok(document @ Value::Object(_)) = http::document(response).await
        {
            return Some(document);
        }
    }
    None
}

/// A parameter of a `WWW-Authenticate` challenge.
pub fn parameter(challenge: &str, name: &str) -> Option<String> {
    let value = challenge.split_once(&format!("{name}="))?.1;
    let value =
        value.strip_prefix('"').map_or_else(|| value.split([',', ' ']).next(), |quoted| quoted.split('"').next());
    value.map(str::to_owned)
}

fn origin_and_path(url: &Url) -> (String, &str) {
    (url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

pub async fn discover(server: &Url) -> Result<Discovered, String> {
    let refused =
        send(safe_url(server.as_str())?, Some(json!({ "jsonrpc": "2.0", "id": 0, "method": "ping" }))).await?;
    let challenge = headers::text(refused.headers(), "www-authenticate").unwrap_or("").to_owned();
    let (origin, path) = origin_and_path(server);
    let well_known = [path, ""].map(|path| format!("{origin}/.well-known/oauth-protected-resource{path}"));
    let protected = first_document(parameter(&challenge, "resource_metadata").into_iter().chain(well_known))
        .await
        .unwrap_or_default();

    let resource = protected["resource"].as_str().map_or_else(|| format!("{origin}{path}"), str::to_owned);
    let covers = |resource: Url| {
        resource.origin() == server.origin() && countersign_core::part::inside(resource.path(), server.path()).is_some()
    };
    if !safe_url(&resource).is_ok_and(covers) {
        return Err("the server asks for a token that is meant for another address".into());
    }
    // Before 2025-06-18 a server was its own authorization server.
    let issuer = protected["authorization_servers"][0].as_str().unwrap_or(&origin);
    let issuer_url = safe_url(issuer)?;
    let (base, tenant) = origin_and_path(&issuer_url);
    let addresses = [
        format!("{base}/.well-known/oauth-authorization-server{tenant}"),
        format!("{base}/.well-known/openid-configuration{tenant}"),
        format!("{base}{tenant}/.well-known/openid-configuration"),
    ];
    let metadata =
        first_document(addresses).await.and_then(|document| serde_json::from_value::<Metadata>(document).ok());
    let wants_a_token = refused.status() == reqwest::StatusCode::UNAUTHORIZED;
    let metadata = metadata.or_else(|| (protected.is_null() && wants_a_token).then(|| Metadata::usual_at(&origin)));
    let metadata =
        metadata.ok_or("the server names no authorization server; if it takes a key, pass that with --header")?;
    // A server that is its own authorization server has named no issuer, and may have one below its origin.
    let is_its_own = protected.is_null() && safe_url(&metadata.issuer).is_ok_and(|own| own.origin() == server.origin());
    if metadata.issuer.trim_end_matches('/') != issuer.trim_end_matches('/') && !is_its_own {
        return Err("the authorization server's metadata is for another issuer".into());
    }
    if !metadata.code_challenge_methods_supported.iter().any(|method| method == "S256") {
        return Err("the authorization server does not offer PKCE".into());
    }
    let supported = protected["scopes_supported"]
        .as_array()
        .map(|scopes| scopes.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "));
    Ok(Discovered {
        resource,
        scope: parameter(&challenge, "scope").or(supported).filter(|scope| !scope.is_empty()),
        metadata,
    })
}
