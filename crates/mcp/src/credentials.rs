//! A server's credentials. Nothing here runs until the server is trusted and its preflight has passed.

use std::sync::{Arc, Mutex};

use axum::http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use countersign_agents::servers::placeholders;
use countersign_core::content::Known;
use countersign_core::text::one_line;
use countersign_gate::Refusal;
use countersign_home::files::Stamp;
use countersign_home::locked::Locked;
use countersign_home::{Home, keyring, secrets_in_environment};
use url::Url;

use super::oauth::Login;

/// The keyring's entry for `${keyring:NAME}`.
pub fn keyring_name(name: &str) -> String {
    format!("mcp:{name}")
}

pub struct Credentials {
    home: Home,
    /// Headers or variables, with their placeholders.
    templates: Vec<(String, String)>,
    /// A repository's entry arrives filled in, and so cannot name the keyring.
    is_filled_in: bool,
    fetched: tokio::sync::Mutex<Option<Fetched>>,
    known: Mutex<Arc<Vec<Known>>>,
}

struct Fetched {
    headers: HeaderMap,
    login: Option<Login>,
    /// Of the login's file, so that signing out or in again reaches a running gate.
    stamp: Option<Stamp>,
}

pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(Refusal::Failed(error.to_string())))
}

/// `text` with its `${NAME}` and `${keyring:NAME}` filled in. Each secret that went into it is added to `secrets`.
pub fn fill(text: &str, secrets: &mut Vec<Known>) -> Result<String, Refusal> {
    placeholders::fill(text, |name| {
        let Some(entry) = name.strip_prefix("keyring:") else {
            return std::env::var(name).map_err(|_| format!("the variable {} is not set", one_line(name, 60)));
        };
        let missing =
            || format!("the keyring has no “{0}”; store it with `countersign mcp secret {0}`", one_line(entry, 60));
        let secret = keyring::get(&keyring_name(entry)).map_err(|error| error.to_string())?.ok_or_else(missing)?;
        secrets.extend(Known::new(format!("the keyring's “{}”", one_line(entry, 60)), &secret));
        Ok(secret)
    })
    .map_err(Refusal::Failed)
}

fn secret_in(name: &str, value: &str) -> Option<Known> {
    match name.eq_ignore_ascii_case(AUTHORIZATION.as_str()) {
        true => Known::new("the server's credential".into(), value.rsplit(' ').next()?),
        false => Known::variable(&name.replace('-', "_"), value),
    }
}

impl Credentials {
    pub fn new(home: &Home, templates: Vec<(String, String)>, is_filled_in: bool) -> Self {
        let written = templates.iter().filter(|(_, value)| is_filled_in || !value.contains("${"));
        let known =
            written.filter_map(|(name, value)| secret_in(name, value)).chain(secrets_in_environment()).collect();
        Self {
            home: home.clone(),
            templates,
            is_filled_in,
            fetched: Default::default(),
            known: Mutex::new(Arc::new(known)),
        }
    }

    /// For the content check.
    pub fn known(&self) -> Arc<Vec<Known>> {
        self.known.locked().clone()
    }

    fn learn(&self, secrets: impl IntoIterator<Item = Known>) {
        Arc::make_mut(&mut self.known.locked()).extend(secrets);
    }

    pub fn are_set(&self, url: &Url) -> bool {
        !self.templates.is_empty() || Login::stamp(&self.home, url).is_some()
    }

    pub async fn values(&self) -> Result<Vec<(String, String)>, Refusal> {
        let templates = self.templates.clone();
        if self.is_filled_in || templates.is_empty() {
            return Ok(templates);
        }
        let (values, secrets) = off_thread(move || {
            let mut secrets = Vec::new();
            let values = templates.into_iter().map(|(name, template)| {
                let value = fill(&template, &mut secrets)?;
                secrets.extend(secret_in(&name, &value).filter(|_| value != template));
                Ok((name, value))
            });
            Ok((values.collect::<Result<Vec<_>, Refusal>>()?, secrets))
        })
        .await?;
        self.learn(secrets);
        Ok(values)
    }

    /// `rejected` is what the server has just answered 401 to.
    pub async fn headers(&self, url: &Url, rejected: Option<&HeaderMap>) -> Result<HeaderMap, Refusal> {
        let mut fetched = self.fetched.lock().await;
        let fetched = match &mut *fetched {
            Some(fetched) => fetched,
            None => fetched.insert(Fetched { headers: header_map(self.values().await?)?, login: None, stamp: None }),
        };
        if fetched.headers.contains_key(AUTHORIZATION) {
            return Ok(fetched.headers.clone());
        }
        let rejected = rejected.and_then(|headers| headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer "));
        let stamp = Login::stamp(&self.home, url);
        if std::mem::replace(&mut fetched.stamp, stamp) != stamp {
            fetched.login = None;
        }
        if stamp.is_some() && !fetched.login.as_ref().is_some_and(|login| login.is_good(rejected)) {
            let login = Login::current(&self.home, url, rejected).await?;
            self.learn(Known::new("the server's credential".into(), login.access_token()));
            fetched.login = Some(login);
        }
        let bearer =
            fetched.login.iter().map(|login| ("authorization".into(), format!("Bearer {}", login.access_token())));
        let mut headers = header_map(bearer.collect())?;
        headers.extend(fetched.headers.clone());
        Ok(headers)
    }
}

fn header_map(values: Vec<(String, String)>) -> Result<HeaderMap, Refusal> {
    let header = |(name, value): (String, String)| {
        let bad =
            || Refusal::Failed(format!("the header {} has a character that no header may have", one_line(&name, 60)));
        let mut value = HeaderValue::try_from(value.trim()).map_err(|_| bad())?;
        value.set_sensitive(true);
        Ok((HeaderName::try_from(&name).map_err(|_| bad())?, value))
    };
    values.into_iter().map(header).collect()
}
