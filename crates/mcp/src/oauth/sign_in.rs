//! The authorization code flow, with PKCE and a redirect to loopback.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use countersign_core::id::{Digest, Nonce};
use countersign_core::text::one_line;
use countersign_gate::Refusal;
use countersign_home::Home;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use url::form_urlencoded;

use super::discovery::{self, Discovered, Metadata, safe_url};
use super::{Grant, Login, scopes};
use crate::server::parse_url;
use crate::upstream::http;

const LASTING: &str = "offline_access";
const BROWSER_TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub struct SignIn {
    pub url: String,
    /// For an authorization server that registers no clients by itself.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// The address of a document that describes the client, for an authorization server that takes one as its id.
    pub client_metadata: Option<String>,
    pub scope: Option<String>,
    /// Of the redirect; 0 for any.
    pub port: u16,
}

/// `visit` gets the page that the person must open. Returns the file with the tokens, if there is no keyring.
pub async fn sign_in(home: &Home, wanted: SignIn, visit: impl FnOnce(&str)) -> Result<Option<PathBuf>, Refusal> {
    let url = parse_url(&wanted.url, false)?;
    let failed = |why| Refusal::Failed(format!("cannot sign in: {why}"));
    let mut found = discovery::discover(&url).await.map_err(failed)?;
    let scope = wanted.scope.clone().unwrap_or_else(|| {
        // Without this scope, some give no refresh token.
        let lasting = found.scope.is_some() && found.metadata.scopes_supported.iter().any(|scope| scope == LASTING);
        scopes::with_kept(
            home,
            &url,
            &[found.scope.as_deref(), lasting.then_some(LASTING)].map(Option::unwrap_or_default).join(" "),
        )
    });
    found.scope = Some(scope.clone()).filter(|scope| !scope.is_empty());
    let file = authorize(found, wanted, visit).await.map_err(failed)?.save(home, &url)?;
    scopes::keep(home, &url, &scope)?;
    Ok(file)
}

async fn authorize(found: Discovered, wanted: SignIn, visit: impl FnOnce(&str)) -> Result<Login, String> {
    let Discovered { resource, scope, metadata } = found;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, wanted.port)).await.map_err(|error| error.to_string())?;
    let redirect = format!("http://{}/callback", listener.local_addr().map_err(|error| error.to_string())?);
    let (client_id, client_secret, method) =
        match wanted.client_id.or(wanted.client_metadata.filter(|_| metadata.client_id_metadata_document_supported)) {
            Some(id) => (id, wanted.client_secret, None),
            None => register(&metadata, &redirect, scope.as_deref()).await?,
        };
    let methods = method.map_or(metadata.token_endpoint_auth_methods_supported.clone(), |method| vec![method]);
    let posts_secret = !methods.is_empty() && !methods.iter().any(|method| method == "client_secret_basic");
    let grant =
        Grant { token_endpoint: metadata.token_endpoint.clone(), client_id, client_secret, posts_secret, resource };

    let (state, verifier) = (Nonce::random(&mut rand::rng()).to_string(), Digest::random(&mut rand::rng()).to_string());
    let mut page = safe_url(&metadata.authorization_endpoint)?;
    page.query_pairs_mut()
        .extend_pairs([("response_type", "code"), ("client_id", &grant.client_id), ("redirect_uri", &redirect)])
        .extend_pairs([("state", state.as_str()), ("resource", &grant.resource), ("code_challenge_method", "S256")])
        .append_pair("code_challenge", &URL_SAFE_NO_PAD.encode(Digest::of(&verifier).0))
        .extend_pairs(scope.map(|scope| ("scope", scope)));
    visit(page.as_str());
    let answer = tokio::time::timeout(BROWSER_TIMEOUT, callback(listener, state)).await.ok().flatten();
    let answer = answer.ok_or("the browser did not come back in 10 minutes")?;
    if answer
        .get("iss")
        .map_or(metadata.authorization_response_iss_parameter_supported, |issuer| *issuer != metadata.issuer)
    {
        return Err("the answer came from another issuer".into());
    }
    let refused =
        || format!("the authorization server says {}", one_line(answer.get("error").map_or("nothing", |why| why), 80));
    let code = answer.get("code").ok_or_else(refused)?;
    grant
        .redeem(&[
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &redirect),
            ("code_verifier", &verifier),
        ])
        .await
}

/// Returns the client's id and secret, and how the secret is to be sent.
async fn register(
    metadata: &Metadata,
    redirect: &str,
    scope: Option<&str>,
) -> Result<(String, Option<String>, Option<String>), String> {
    let by_hand = "register one yourself, and pass it with --client-id and its redirect's port with --port";
    let endpoint = metadata
        .registration_endpoint
        .as_ref()
        .ok_or(format!("the authorization server registers no clients; {by_hand}"))?;
    let mut client = json!({
        "client_name": "Countersign", "application_type": "native", "redirect_uris": [redirect],
        "grant_types": ["authorization_code", "refresh_token"], "response_types": ["code"], "token_endpoint_auth_method": "none",
    });
    // Some give a client only the scopes that it has registered for.
    scope.inspect(|scope| client["scope"] = (*scope).into());
    let answer = http::document(discovery::send(safe_url(endpoint)?, Some(client)).await?).await?;
    let text = |key: &str| answer[key].as_str().map(str::to_owned);
    let id = text("client_id").ok_or(format!("the authorization server would not register a client; {by_hand}"))?;
    Ok((id, text("client_secret"), text("token_endpoint_auth_method")))
}

/// The parameters of the first redirect that has our `state`.
async fn callback(listener: TcpListener, state: String) -> Option<HashMap<String, String>> {
    let (arrived, mut answers) = mpsc::channel(1);
    let handle = async move |request: Request| {
        let answer: HashMap<String, String> =
            form_urlencoded::parse(request.uri().query().unwrap_or("").as_bytes()).into_owned().collect();
        if answer.get("state") != Some(&state) {
            return (StatusCode::BAD_REQUEST, "This is not the sign-in that Countersign is waiting for.");
        }
        let _ = arrived.try_send(answer);
        (StatusCode::OK, "You can close this page, and go back to Countersign.")
    };
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let serving = axum::serve(listener, axum::Router::new().fallback(handle));
    let serving = tokio::spawn(serving.with_graceful_shutdown(async { _ = stopped.await }).into_future());
    let answer = answers.recv().await;
    // The browser gets its page before the command can end. One that keeps a spare connection is not waited for.
    drop(stop);
    let _ = tokio::time::timeout(Duration::from_secs(2), serving).await;
    answer
}
