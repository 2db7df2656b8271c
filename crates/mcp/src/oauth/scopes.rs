//! The scopes that a server has been signed in to with, or has found lacking since. The next sign-in asks for all of them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use countersign_home::{FileError, Home, files};
use reqwest::{Response, StatusCode};
use url::Url;

use super::discovery::parameter;
use crate::wire::headers;

fn file(home: &Home, url: &Url) -> PathBuf {
    home.login_file(url.as_str()).with_extension("scopes")
}

/// `more`, and those that are kept.
pub fn with_kept(home: &Home, url: &Url, more: &str) -> String {
    let kept = std::fs::read_to_string(file(home, url)).unwrap_or_default();
    Vec::from_iter(BTreeSet::from_iter(kept.split_whitespace().chain(more.split_whitespace()))).join(" ")
}

pub fn keep(home: &Home, url: &Url, scopes: &str) -> Result<(), FileError> {
    files::replace(&file(home, url), scopes.as_bytes())
}

pub fn forget(home: &Home, url: &Url) -> Result<(), FileError> {
    files::remove(&file(home, url))
}

/// Keeps the scopes that `response` says are lacking. It fails in silence where there is no login to widen.
pub fn note_lacking(home: &Home, url: &Url, response: &Response) {
    let challenge = headers::text(response.headers(), "www-authenticate").unwrap_or_default();
    if response.status() == StatusCode::FORBIDDEN
        && parameter(challenge, "error").as_deref() == Some("insufficient_scope")
        && let Some(lacking) = parameter(challenge, "scope")
    {
        let _ = keep(home, url, &with_kept(home, url, &lacking));
    }
}
