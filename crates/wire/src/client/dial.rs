//! The way to a relay, and what stands in it.

use std::error::Error;

use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use url::Url;

use crate::address;
use crate::http::{self, ProxySetting};

/// The steps on the way, in the order in which `countersign doctor` shows them.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Step {
    Name,
    Proxy,
    Tls,
    Relay,
}

#[derive(Debug, thiserror::Error)]
#[error("{what}; {fix}")]
pub struct Obstacle {
    pub step: Step,
    pub what: String,
    pub fix: String,
    /// No request got through, so another kind would not either.
    pub is_below_http: bool,
}

impl Obstacle {
    fn new(step: Step, what: impl ToString, fix: impl ToString) -> Self {
        Self { step, what: what.to_string(), fix: fix.to_string(), is_below_http: false }
    }

    pub(super) fn at_relay(what: impl ToString) -> Self {
        Self::new(Step::Relay, what, "check that the relay is running, and that this network may reach it")
    }

    pub(super) fn too_slow() -> Self {
        Self { is_below_http: true, ..Self::at_relay("it did not answer in time") }
    }

    pub(super) fn not_a_relay() -> Self {
        Self::new(Step::Relay, "what answers there is not a Countersign relay", "check the address and its path")
    }
}

#[derive(Clone)]
pub(super) struct Dialer {
    client: Client,
    base: Url,
    /// The proxy's address and the variable that names it.
    proxy: Option<String>,
}

impl Dialer {
    pub fn new(address: &str) -> Result<Self, Obstacle> {
        let base = address::web_url(address).map_err(|_| Obstacle::not_a_relay())?;
        let unusable = |why: String| {
            let (what, fix) = why.split_once("; ").unwrap_or((why.as_str(), "check the proxy's address"));
            Obstacle::new(Step::Proxy, what, fix)
        };
        let client = http::builder(&base).and_then(|builder| builder.build().map_err(http::cause)).map_err(unusable)?;
        let proxy = ProxySetting::for_url(&base).ok().flatten().map(|proxy| format!("{proxy} ({})", proxy.variable));
        Ok(Self { client, base, proxy })
    }

    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{route}", self.base.as_str().trim_end_matches('/')))
    }

    fn host(&self) -> &str {
        self.base.host_str().unwrap_or_default()
    }

    pub fn failed(&self, error: reqwest::Error) -> Obstacle {
        let chain = || std::iter::successors(Some(&error as &(dyn Error + 'static)), |&error| beneath(error));
        // The resolver's and the tunnel's error types are private to hyper.
        let says = |words: &str| chain().any(|error| error.to_string().starts_with(words));
        let obstacle = match (chain().find_map(|error| error.downcast_ref::<rustls::Error>()), &self.proxy) {
            (Some(error), _) => self.untrusted(error),
            (_, Some(proxy)) if says("dns error") => {
                Obstacle::new(Step::Name, format!("the proxy {proxy} cannot be found"), "check its spelling")
            }
            (_, None) if says("dns error") => Obstacle::new(
                Step::Name,
                format!("the name {} cannot be found", self.host()),
                "check its spelling and this machine's DNS, or set HTTPS_PROXY if the network needs a proxy",
            ),
            (_, Some(proxy)) if says("tunnel error: proxy authorization") => wants_password(proxy),
            (_, Some(proxy)) if says("tunnel error: unsuccessful") => self.barred(proxy),
            (_, Some(proxy)) if says("tunnel error") || says("tcp connect error") => Obstacle::new(
                Step::Proxy,
                format!("the proxy {proxy} does not answer"),
                format!("check its address, or add {} to NO_PROXY", self.host()),
            ),
            _ => {
                let is_below_http = error.is_connect();
                return Obstacle { is_below_http, ..Obstacle::at_relay(http::cause(error)) };
            }
        };
        Obstacle { is_below_http: true, ..obstacle }
    }

    fn untrusted(&self, error: &rustls::Error) -> Obstacle {
        use rustls::CertificateError::{BadSignature, ExpiredContext, NotValidYetContext, UnknownIssuer};
        let fix = match error {
            rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature) => {
                let what = format!("the certificate of {} is not from an authority that is trusted here", self.host());
                let fix = match rustls_native_certs::load_native_certs().certs.is_empty() {
                    true => "none is; install ca-certificates, or set SSL_CERT_FILE to a file of certificates",
                    false => {
                        "if a proxy re-signs TLS, set SSL_CERT_FILE to a file that holds its authority's certificate"
                    }
                };
                return Obstacle::new(Step::Tls, what, fix);
            }
            rustls::Error::InvalidCertificate(ExpiredContext { .. } | NotValidYetContext { .. }) => {
                "renew the relay's certificate, or set this machine's clock"
            }
            rustls::Error::InvalidCertificate(_) => "give the relay a certificate for the name in its address",
            _ => "check that the relay's port serves TLS",
        };
        Obstacle::new(Step::Tls, format!("TLS failed: {error}"), fix)
    }

    fn barred(&self, proxy: &str) -> Obstacle {
        let host = self.host();
        let fix = format!("allow {host}, with all HTTP methods, in the network's settings, and check that it is up");
        Obstacle::new(Step::Proxy, format!("the proxy {proxy} does not let this through to {host}"), fix)
    }

    /// For a response that is not the one hoped for.
    pub fn turned_away(&self, response: &Response) -> Obstacle {
        let (status, what) = (response.status(), format!("it answered {}", response.status()));
        match (status, &self.proxy) {
            (StatusCode::PROXY_AUTHENTICATION_REQUIRED, Some(proxy)) => wants_password(proxy),
            (StatusCode::FORBIDDEN | StatusCode::METHOD_NOT_ALLOWED, Some(proxy)) => self.barred(proxy),
            (StatusCode::TOO_MANY_REQUESTS, _) => Obstacle::new(Step::Relay, what, "wait, or raise the relay's limits"),
            _ if status.is_server_error() => Obstacle::new(Step::Relay, what, "start the relay behind that address"),
            _ => {
                Obstacle::new(Step::Relay, what, "check the address and its path, and that no sign-in stands before it")
            }
        }
    }
}

fn wants_password(proxy: &str) -> Obstacle {
    let fix = "give the right ones, as in http://USER:PASSWORD@HOST:PORT";
    Obstacle::new(Step::Proxy, format!("the proxy {proxy} wants a user and a password"), fix)
}

/// `source` passes over the error that an I/O error wraps.
fn beneath<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<std::io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    }
}
