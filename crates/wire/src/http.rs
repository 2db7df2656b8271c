//! How Countersign dials out, to a relay or to anything else: the system's roots, and the proxy.

use std::error::Error;
use std::time::Duration;

use countersign_core::text::one_line;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Client, ClientBuilder, Proxy};
use rustls::{ClientConfig, RootCertStore};
use url::{Host, Url};

use crate::network::{self, EXEMPTIONS, Network};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Its message never quotes the value, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("{0} is not a proxy's address; write http://USER:PASSWORD@HOST:PORT, with the password percent-encoded")]
pub struct BadProxy(&'static str);

pub struct ProxySetting {
    pub variable: &'static str,
    url: Url,
}

impl std::fmt::Display for ProxySetting {
    /// Without the user and the password.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host(), self.url.port_or_known_default().unwrap_or_default())
    }
}

impl ProxySetting {
    /// The proxy that the environment, or else the system, names for `url`. Loopback never goes through one.
    pub fn for_url(url: &Url) -> Result<Option<Self>, BadProxy> {
        let network = Network::for_proxies();
        let own = if url.scheme() == "https" { ["HTTPS_PROXY", "https_proxy"] } else { ["HTTP_PROXY", "http_proxy"] };
        let named = network.first(&own).or_else(|| network.first(&["ALL_PROXY", "all_proxy"]));
        let Some((variable, text)) = named.or_else(|| systems_proxy(url)) else {
            return Ok(None);
        };
        let exempt = network.first(&EXEMPTIONS).map(|(_, list)| list).unwrap_or_default();
        if is_loopback(url) || is_listed(url, &exempt) {
            return Ok(None);
        }
        let text = if text.contains("://") { text } else { format!("http://{}", text.trim()) };
        // A bare `/`, `?` or `#` in a password would make the start of it look like the host.
        let is_whole = |url: &Url| url.path() == "/" && url.query().is_none() && url.fragment().is_none();
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_whole(url));
        Ok(Some(Self { variable, url: url.ok_or(BadProxy(variable))? }))
    }

    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }
}

/// Only macOS and Windows have one.
fn systems_proxy(url: &Url) -> Option<(&'static str, String)> {
    let proxy = Matcher::from_system().intercept(&url.origin().ascii_serialization().parse().ok()?)?;
    Some(("the system's proxy setting", proxy.uri().to_string()))
}

fn is_listed(url: &Url, no_proxy: &str) -> bool {
    let matcher = Matcher::builder().all("http://proxy").no(no_proxy.replace("*.", ".")).build();
    let origin = url.origin().ascii_serialization();
    no_proxy.trim() == "*" || origin.parse().is_ok_and(|origin| matcher.intercept(&origin).is_none())
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// A client for the origin of `url`, which repeats no request and follows no redirect.
pub fn builder(url: &Url) -> Result<ClientBuilder, String> {
    let proxy = ProxySetting::for_url(url).map_err(|error| error.to_string())?;
    let mut roots = RootCertStore::empty();
    if url.scheme() == "https" || proxy.as_ref().is_some_and(|proxy| proxy.url.scheme() == "https") {
        roots.add_parsable_certificates(network::authorities());
    }
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with no more than a C compiler")]
    let tls = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
    let builder = Client::builder()
        .tls_backend_preconfigured(tls.with_root_certificates(roots).with_no_client_auth())
        .user_agent(concat!("countersign/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        // Less than the five seconds after which Node.js and Uvicorn hang up, since a call is never sent twice.
        .pool_idle_timeout(Duration::from_secs(4));
    Ok(match proxy {
        Some(proxy) => builder.proxy(Proxy::all(proxy.url).map_err(cause)?),
        None => builder.no_proxy(),
    })
}

/// Without the URL, which may hold a secret.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    one_line(&chain.last().map(ToString::to_string).unwrap_or_default(), 200)
}
