//! The gate as an OAuth client. It signs in itself, since a token for the gate's address would not fit the server.

mod discovery;
pub(crate) mod scopes;
mod sign_in;

use std::path::PathBuf;
use std::time::Duration;

use countersign_core::id::Digest;
use countersign_core::text::one_line;
use countersign_core::time::Timestamp;
use countersign_gate::Refusal;
use countersign_home::files::{self, Lock};
use countersign_home::keyring::{self, KeyringError};
use countersign_home::{Home, now};
use serde::{Deserialize, Serialize};
use url::{Url, form_urlencoded};

pub use self::sign_in::{SignIn, sign_in};
use super::upstream::http;

/// A token is renewed this long before it expires.
const MARGIN: Duration = Duration::from_secs(30);
const TIMEOUT: Duration = Duration::from_secs(30);

/// What a sign-in leaves: the tokens, and all that renewing them takes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    grant: Grant,
    access_token: String,
    refresh_token: Option<String>,
    expires: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Grant {
    token_endpoint: String,
    client_id: String,
    client_secret: Option<String>,
    /// The secret goes in the form, not in a header.
    posts_secret: bool,
    resource: String,
}

/// It is there for every login, so that a server with none costs no trip to the keyring.
#[derive(Serialize, Deserialize)]
struct LoginFile {
    /// `None` if it is in the keyring.
    login: Option<Login>,
}

/// A login is for one URL, so its token can be sent nowhere else.
fn file(home: &Home, url: &Url) -> PathBuf {
    home.login_file(url.as_str())
}

fn entry(home: &Home, url: &Url) -> String {
    format!("mcp-login:{}", Digest::of(file(home, url).as_os_str().as_encoded_bytes()))
}

fn keyring_failed(error: KeyringError) -> Refusal {
    Refusal::Failed(format!("the server's login is in the keyring, but {error}"))
}

/// Returns whether there was a login.
pub fn sign_out(home: &Home, url: &str) -> Result<bool, Refusal> {
    let url = super::server::parse_url(url, false)?;
    let stored = files::read_versioned::<LoginFile>(&file(home, &url))?;
    if let Some(LoginFile { login: None }) = stored {
        keyring::remove(&entry(home, &url)).map_err(keyring_failed)?;
    }
    files::remove(&file(home, &url))?;
    scopes::forget(home, &url)?;
    Ok(stored.is_some())
}

impl Login {
    /// `None` if there is no login.
    pub fn stamp(home: &Home, url: &Url) -> Option<files::Stamp> {
        files::stamp(&file(home, url))
    }

    pub fn access_token(&self) -> &str {
        &self.access_token
    }

    pub fn is_good(&self, rejected: Option<&str>) -> bool {
        rejected != Some(&self.access_token) && self.expires.is_none_or(|expires| now() < expires)
    }

    fn load(home: &Home, url: &Url) -> Result<Self, Refusal> {
        let gone = || Refusal::Failed("its login is gone; run `countersign mcp login` again".into());
        match files::read_versioned::<LoginFile>(&file(home, url))?.ok_or_else(gone)?.login {
            Some(login) => Ok(login),
            None => {
                let json = keyring::get(&entry(home, url)).map_err(keyring_failed)?;
                json.and_then(|json| serde_json::from_str(&json).ok()).ok_or_else(gone)
            }
        }
    }

    /// Returns the file, if no keyring can hold the tokens and so they are in that.
    fn save(&self, home: &Home, url: &Url) -> Result<Option<PathBuf>, Refusal> {
        let login = match keyring::set(&entry(home, url), &countersign_core::to_json(self)) {
            Ok(()) => None,
            Err(KeyringError::Absent | KeyringError::TooLong) => Some(self.clone()),
            Err(error) => return Err(keyring_failed(error)),
        };
        let (path, is_in_file) = (file(home, url), login.is_some());
        files::create_folder(path.parent().unwrap_or(&path))?;
        files::replace(&path, &files::versioned(&LoginFile { login }))?;
        Ok(is_in_file.then_some(path))
    }

    /// The stored login, renewed if need be. A refresh token may be good only once, so gates take turns.
    pub async fn current(home: &Home, url: &Url, rejected: Option<&str>) -> Result<Self, Refusal> {
        let (home, url, rejected) = (home.clone(), url.clone(), rejected.map(str::to_owned));
        let runtime = tokio::runtime::Handle::current();
        super::credentials::off_thread(move || {
            let _turn = files::try_lock(&file(&home, &url).with_extension("lock"), Lock::Exclusive, 2 * TIMEOUT)?;
            let stored = Self::load(&home, &url)?;
            let Some(refresh_token) = stored.refresh_token.clone().filter(|_| !stored.is_good(rejected.as_deref()))
            else {
                return Ok(stored);
            };
            let renewed = runtime
                .block_on(stored.grant.redeem(&[("grant_type", "refresh_token"), ("refresh_token", &refresh_token)]));
            let failed = |why| {
                Refusal::Failed(format!("its login could not be renewed ({why}); run `countersign mcp login` again"))
            };
            let mut renewed = renewed.map_err(failed)?;
            renewed.refresh_token.get_or_insert(refresh_token);
            renewed.save(&home, &url).map(|_| renewed)
        })
        .await
    }
}

impl Grant {
    async fn redeem(&self, fields: &[(&str, &str)]) -> Result<Login, String> {
        let endpoint = discovery::safe_url(&self.token_endpoint)?;
        let client = http::client(&endpoint, false).map_err(|refusal| refusal.to_string())?;
        let mut request =
            client.post(endpoint).timeout(TIMEOUT).header("content-type", "application/x-www-form-urlencoded");
        let mut fields = [fields, &[("resource", &self.resource), ("client_id", &self.client_id)]].concat();
        let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        match &self.client_secret {
            Some(secret) if self.posts_secret => fields.push(("client_secret", secret)),
            Some(secret) => request = request.basic_auth(encoded(&self.client_id), Some(encoded(secret))),
            None => {}
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let answer =
            http::document(request.header("accept", "application/json").body(form).send().await.map_err(http::cause)?)
                .await?;
        let text = |key: &str| answer[key].as_str().map(str::to_owned);
        let refused =
            || format!("the authorization server says {}", one_line(&text("error").unwrap_or("nothing".into()), 80));
        let lasts = answer["expires_in"].as_u64().map(Duration::from_secs);
        Ok(Login {
            grant: self.clone(),
            access_token: text("access_token").ok_or_else(refused)?,
            refresh_token: text("refresh_token"),
            expires: lasts.map(|lasts| now() + (lasts - MARGIN.min(lasts / 2))),
        })
    }
}
