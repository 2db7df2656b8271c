//! Patterns for URLs.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::Reading;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SitePattern {
    Any,
    Host(String),
    /// Every host below this one, but not the host itself.
    Subdomains(String),
    /// A URL in normal form, and every path below it.
    Prefix(String),
    /// One URL in normal form.
    Exact(String),
}

/// The URL that a browser or HTTP client would request, without credentials or a fragment.
pub fn normal_url(text: &str) -> Option<Url> {
    let mut url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let host = match url.host()? {
        Host::Domain(name) => name.trim_end_matches('.').to_owned(),
        Host::Ipv6(address) => address.to_ipv4_mapped().map_or_else(|| format!("[{address}]"), |v4| v4.to_string()),
        Host::Ipv4(address) => address.to_string(),
    };
    url.set_host(Some(&host)).ok()?;
    url.set_username("").and_then(|()| url.set_password(None)).ok()?;
    url.set_fragment(None);
    Some(url)
}

impl SitePattern {
    /// `*`, a host, `*.` and a host, or a URL: a prefix, or with `exact` only itself.
    pub fn parse(text: &str, exact: bool) -> Result<Self, String> {
        let wrong =
            || "fetch takes a host such as example.com or *.example.com, or a URL that begins with https://".to_owned();
        if text.contains("://") {
            let url = normal_url(text).filter(|url| !url.host_str().unwrap_or("").contains('*')).ok_or_else(wrong)?;
            return match (exact, url.query().is_some() || text.contains('*')) {
                (true, _) => Ok(Self::Exact(url.into())),
                (false, false) => Ok(Self::Prefix(url.into())),
                (false, true) => {
                    Err("a URL prefix covers all below it, with no query or *; drop that, or add exact = true".into())
                }
            };
        }
        let bare = text.strip_prefix("*.").unwrap_or(text);
        let is_host =
            !exact && !bare.contains(['/', '*', '@', '?', '#']) && (!bare.contains(':') || bare.ends_with(']'));
        let host =
            normal_url(&format!("https://{bare}")).filter(|_| is_host).and_then(|url| Some(url.host_str()?.to_owned()));
        match host {
            _ if text == "*" => Ok(Self::Any),
            Some(host) if bare == text => Ok(Self::Host(host)),
            Some(parent) => Ok(Self::Subdomains(parent)),
            None => Err(wrong()),
        }
    }

    pub(super) fn host(&self) -> Option<String> {
        match self {
            SitePattern::Any => None,
            SitePattern::Host(host) | SitePattern::Subdomains(host) => Some(host.clone()),
            SitePattern::Prefix(url) | SitePattern::Exact(url) => Some(Url::parse(url).ok()?.host_str()?.to_owned()),
        }
    }

    pub(super) fn matches(&self, url: &str, reading: Reading) -> bool {
        let Ok(parsed) = Url::parse(url) else { return false };
        let host = parsed.host_str().unwrap_or("");
        match self {
            SitePattern::Any => true,
            SitePattern::Host(wanted) => host == wanted,
            SitePattern::Subdomains(parent) => host.strip_suffix(parent.as_str()).is_some_and(|sub| sub.ends_with('.')),
            SitePattern::Exact(wanted) if reading == Reading::Narrow => url == wanted,
            SitePattern::Exact(wanted) => Url::parse(wanted)
                .is_ok_and(|wanted| wanted.host() == parsed.host() && lenient_path(&wanted) == lenient_path(&parsed)),
            SitePattern::Prefix(prefix) => Url::parse(prefix).is_ok_and(|prefix| is_below(&prefix, &parsed, reading)),
        }
    }
}

fn is_below(prefix: &Url, url: &Url, reading: Reading) -> bool {
    let below = |prefix: &str, path: &str| crate::part::inside(prefix, path).is_some();
    let leniently = prefix.host() == url.host() && below(&lenient_path(prefix), &lenient_path(url));
    match reading {
        Reading::Broad => leniently || (prefix.host() == url.host() && below(prefix.path(), url.path())),
        Reading::Narrow => leniently && prefix.origin() == url.origin() && below(prefix.path(), url.path()),
    }
}

/// The path as the most forgiving server would read it: decoded, in lower case, with `..` and `;` parameters applied.
fn lenient_path(url: &Url) -> String {
    let decoded = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().to_lowercase();
    let mut steps = Vec::new();
    for step in decoded.split(['/', '\\']).map(|step| step.split(';').next().unwrap_or(step)) {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()),
            step => steps.push(step),
        }
    }
    format!("/{}", steps.join("/"))
}

impl fmt::Display for SitePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SitePattern::Any => f.write_str("*"),
            SitePattern::Subdomains(parent) => write!(f, "*.{parent}"),
            SitePattern::Host(text) | SitePattern::Prefix(text) | SitePattern::Exact(text) => f.write_str(text),
        }
    }
}
