//! Web Push (RFC 8030), signed with a key of the relay's own (RFC 8292).
//!
//! A push has no body. It only wakes the app, which then fetches its letters and checks them.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use countersign_wire::http;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::json;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tokio::time::sleep;
use url::Url;

use crate::mailbox::{Mailbox, Push, Pushed};
use crate::session::{Shared, database_fault};
use crate::wakeups::Topic;

/// Further push services, by their origins, with commas between.
pub const SERVICES_VARIABLE: &str = "COUNTERSIGN_PUSH_SERVICES";

/// Those of Google, Mozilla, Apple and Microsoft. One that begins with a dot stands for all hosts below it.
const KNOWN_HOSTS: [&str; 4] =
    ["fcm.googleapis.com", ".push.services.mozilla.com", ".push.apple.com", ".notify.windows.com"];
const LONGEST_ENDPOINT: usize = 2_048;
const TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than a push can take, and so also the pause before one that failed is tried again.
const LEASE: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_millis(600);
/// How long a service keeps a push for a phone that is off.
const TTL_SECONDS: u32 = 3_600;
const TOKEN_LIFE: Duration = Duration::from_secs(12 * 3600);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("this relay does not know the browser's push service; its operator can add it with --push-service")]
pub struct UnknownService;

/// A push service that the operator trusts.
#[derive(Clone)]
pub struct Service(url::Origin);

impl std::str::FromStr for Service {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_bare = |url: &Url| url.as_str() == format!("{}/", url.origin().ascii_serialization());
        let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_bare(url));
        url.map(|url| Self(url.origin())).ok_or("give a push service's origin, such as https://push.example.com")
    }
}

#[derive(Default)]
pub struct Pusher {
    pub(crate) listed: OnceLock<Vec<Service>>,
    key: OnceCell<EcdsaKeyPair>,
}

impl Pusher {
    /// The address comes from a client, which must not get to aim the relay at anything else.
    pub(crate) fn checked(&self, endpoint: &str) -> Result<Url, UnknownService> {
        let url = Url::parse(endpoint).ok().filter(|_| endpoint.len() <= LONGEST_ENDPOINT).ok_or(UnknownService)?;
        let host = url.domain().unwrap_or_default();
        let is_its_host = |known: &&str| if known.starts_with('.') { host.ends_with(known) } else { host == *known };
        let is_known = url.scheme() == "https" && url.port().is_none() && KNOWN_HOSTS.iter().any(is_its_host);
        let is_listed = self.listed.get().is_some_and(|listed| listed.iter().any(|service| service.0 == url.origin()));
        let is_plain = url.username().is_empty() && url.password().is_none();
        if is_plain && (is_known || is_listed) { Ok(url) } else { Err(UnknownService) }
    }

    async fn key(&self, mailbox: &Mailbox) -> Result<&EcdsaKeyPair, String> {
        let load = || async {
            let drawn =
                EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new()).map_err(|error| error.to_string())?;
            let kept = mailbox.push_key(drawn.as_ref()).await.map_err(|error| database_fault(error).to_string())?;
            EcdsaKeyPair::from_pkcs8(&ES256, &kept, &SystemRandom::new()).map_err(|_| "its push key is damaged".into())
        };
        self.key.get_or_try_init(load).await
    }

    pub(crate) async fn public_key(&self, mailbox: &Mailbox) -> Result<String, String> {
        Ok(URL_SAFE_NO_PAD.encode(self.key(mailbox).await?.public_key()))
    }

    async fn send(&self, mailbox: &Mailbox, push: &Push) -> Result<Pushed, String> {
        // The operator may have taken its service off the list since.
        let Ok(url) = self.checked(&push.endpoint) else { return Ok(Pushed::Expired) };
        let claims = json!({
            "aud": url.origin().ascii_serialization(),
            "exp": (mailbox.now() + TOKEN_LIFE).0 / 1000,
            "sub": push.origin,
        });
        let parts =
            [json!({ "typ": "JWT", "alg": "ES256" }), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
        let (token, key) = (parts.join("."), self.public_key(mailbox).await?);
        let signature = self.key(mailbox).await?.sign(&SystemRandom::new(), token.as_bytes());
        let signature = URL_SAFE_NO_PAD.encode(signature.map_err(|error| error.to_string())?);

        let client = http::builder(&url)?.timeout(TIMEOUT).build().map_err(http::cause)?;
        let request = client
            .post(url)
            .header("authorization", format!("vapid t={token}.{signature}, k={key}"))
            .header("ttl", TTL_SECONDS)
            .header("urgency", "high")
            // Apple takes only what is whole base64url.
            .header("topic", "requests")
            .header("content-length", 0);
        match request.send().await.map_err(http::cause)?.status().as_u16() {
            200..300 => Ok(Pushed::Taken),
            404 | 410 => Ok(Pushed::Expired),
            status => Err(format!("the push service answered {status}")),
        }
    }
}

/// Each push is a task of its own, so a slow service holds up no other, and no mail.
pub(crate) async fn run(shared: &Arc<Shared>) {
    let (mut news, mut under_way) = (shared.mailbox.wakeups.subscribe(Topic::PUSHES), JoinSet::new());
    loop {
        while under_way.try_join_next().is_some() {}
        match shared.mailbox.claim_pushes(LEASE).await {
            Ok(None) => news.woken().await,
            Ok(Some(pushes)) => {
                pushes.into_iter().for_each(|push| drop(under_way.spawn(deliver(shared.clone(), push))))
            }
            // The mailbox has logged it.
            Err(_) => sleep(LEASE).await,
        }
        sleep(LOOK_EVERY).await;
    }
}

async fn deliver(shared: Arc<Shared>, push: Push) {
    let sent = shared.pusher.send(&shared.mailbox, &push).await;
    shared.monitor.pushed(&sent);
    if let Ok(pushed) = sent {
        // If this fails, which is logged, the phone rings once more.
        let _ = shared.mailbox.settle_push(&push, pushed).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_or_listed_service_is_posted_to() {
        let pusher = Pusher::default();
        pusher.listed.get_or_init(|| vec!["http://push.example:8080".parse().unwrap()]);
        for (endpoint, is_taken) in [
            ("https://fcm.googleapis.com/fcm/send/abc", true),
            ("https://updates.push.services.mozilla.com/wpush/v2/abc", true),
            ("https://web.push.apple.com/abc", true),
            ("https://wns2-par02p.notify.windows.com/w/?token=abc", true),
            ("http://push.example:8080/abc", true),
            ("http://push.example/abc", false),
            ("http://fcm.googleapis.com/abc", false),
            ("https://fcm.googleapis.com:8443/abc", false),
            ("https://fcm.googleapis.com.example/abc", false),
            ("https://fcm.googleapis.com@other.example/abc", false),
            ("https://user@fcm.googleapis.com/abc", false),
            ("https://notpush.apple.com/abc", false),
            ("https://other.example/.push.apple.com", false),
            ("https://192.0.2.1/abc", false),
            ("", false),
        ] {
            assert_eq!(pusher.checked(endpoint).is_ok(), is_taken, "{endpoint}");
        }
    }
}
