//! Where a server is, in words that are the same on every machine and hold no secret.

use countersign_core::part::inside;
use countersign_core::secrets::{is_secret_name, masked};
use url::Url;

use crate::servers::Program;

pub fn of_program(program: &Program, project_root: &str) -> String {
    let portable = |word: &String| {
        let (option, path) = word.split_at(word.find("=/").map_or(0, |equals| equals + 1));
        let name = match inside(project_root, path).filter(|_| path.starts_with('/')) {
            Some("") => ".",
            Some(relative) => relative,
            None if path.starts_with('/') => path.trim_end_matches('/').rsplit('/').next().unwrap_or(path),
            None => path.strip_prefix("./").unwrap_or(path),
        };
        format!("{option}{name}")
    };
    let line = std::iter::once(&program.program).chain(&program.args).map(portable).collect::<Vec<_>>().join(" ");
    masked(&line).unwrap_or(line)
}

pub fn of_url(url: &Url) -> String {
    let hidden = |text: &str| masked(text).unwrap_or_else(|| text.to_owned());
    let path: Vec<_> = url.path().split('/').map(hidden).collect();
    let query: Vec<_> = url.query().into_iter().flat_map(|query| query.split('&')).map(hidden).collect();
    let mark = if query.is_empty() { "" } else { "?" };
    format!("{}{}{mark}{}", url.origin().ascii_serialization(), path.join("/"), query.join("&"))
}

/// Any query may be a key, whatever its name, and so may a UUID.
pub fn may_hold_credentials(url: &Url) -> bool {
    let path = Vec::from_iter(url.path().split('/'));
    let is_uuid = |step: &&str| step.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let is_named_so = |pair: &[&str]| is_secret_name(pair[0]) && pair[1].len() >= 8;
    of_url(url) != url.as_str() || url.query().is_some() || path.iter().any(is_uuid) || path.windows(2).any(is_named_so)
}
