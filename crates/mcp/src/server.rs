//! A server that may be started or dialled.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use countersign_agents::servers::{Launch, Program, Transport, place};
use countersign_gate::Refusal;
use countersign_home::Home;
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, Response, StatusCode};
use url::Url;

use super::credentials::{self, Credentials};
use super::preflight;
use super::upstream::http;

pub enum Way {
    Program(Program),
    /// Its placeholders are filled in once. This one value is both checked and dialled.
    Url(Url, Transport),
}

pub struct Server {
    pub way: Way,
    pub place: String,
    pub credentials: Credentials,
    /// The folder for messages that are too long to keep in memory.
    pub spool: Arc<Path>,
    pub preflight: preflight::Memory,
    /// It has turned out to speak the legacy SSE transport.
    pub is_legacy: AtomicBool,
    login_command: String,
    home: Home,
    /// One that follows redirects, and one for a URL that a preflight has checked.
    clients: [OnceLock<Client>; 2],
}

impl Server {
    pub fn new(
        home: &Home,
        name: &str,
        launch: Launch,
        project_root: &str,
        is_filled_in: bool,
    ) -> Result<Self, Refusal> {
        let (place, way, templates) = match launch {
            Launch::Program { program, environment } => {
                (place::of_program(&program, project_root), Way::Program(program), environment)
            }
            Launch::Url { url, transport, headers } => {
                let url = parse_url(&url, is_filled_in)?;
                (place::of_url(&url), Way::Url(url, transport), headers)
            }
        };
        let credentials = Credentials::new(home, templates, is_filled_in);
        let place = countersign_core::content::without(&credentials.known(), &place);
        let name = shlex::try_quote(name).unwrap_or_default();
        Ok(Self {
            is_legacy: matches!(way, Way::Url(_, Transport::Sse)).into(),
            login_command: format!("{} mcp login {name} --url {place}", home.command("countersign")),
            way,
            place,
            credentials,
            home: home.clone(),
            spool: home.path().into(),
            preflight: preflight::Memory::default(),
            clients: Default::default(),
        })
    }

    pub fn url(&self) -> Option<&Url> {
        if let Way::Url(url, _) = &self.way { Some(url) } else { None }
    }

    /// With the credentials. `to` must be on the server's own origin.
    pub async fn request(
        &self,
        method: Method,
        to: &Url,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, Refusal> {
        let url =
            self.url().filter(|url| url.origin() == to.origin()).expect("requests go to a remote server's origin");
        let is_checked = self.preflight.is_in_use();
        let slot = &self.clients[usize::from(is_checked)];
        let client = match slot.get() {
            Some(client) => client,
            None => http::client(url, !is_checked).map(|client| slot.get_or_init(|| client))?,
        };
        let send = async |credentials: &HeaderMap| {
            let request =
                client.request(method.clone(), to.clone()).headers(headers.clone()).headers(credentials.clone());
            let response = request.body(body.clone()).send().await.map_err(|error| Refusal::Failed(http::cause(error)));
            response.inspect(|response| crate::oauth::scopes::note_lacking(&self.home, url, response))
        };
        let credentials = self.credentials.headers(url, None).await?;
        let response = send(&credentials).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        // The server did nothing, so with a renewed token the request may be made again.
        match self.credentials.headers(url, Some(&credentials)).await? {
            renewed if renewed != credentials => send(&renewed).await,
            _ => Ok(response),
        }
    }

    pub fn explain(&self, status: StatusCode) -> String {
        match status {
            StatusCode::UNAUTHORIZED => {
                format!("it answered {status}; check its credentials, or run `{}`", self.login_command)
            }
            StatusCode::FORBIDDEN => {
                format!("it answered {status}; if it wants a wider scope, run `{}` again", self.login_command)
            }
            _ if status.is_success() => format!("it answered {status} with no response in it"),
            _ if status.is_redirection() => format!("it answered {status}; give the address that it has moved to"),
            _ => format!("it answered {status}"),
        }
    }
}

pub fn parse_url(text: &str, is_filled_in: bool) -> Result<Url, Refusal> {
    if text.contains("${keyring:") {
        return Err(Refusal::BadInput("a secret from the keyring goes in a header, not in the URL".into()));
    }
    let filled = if is_filled_in { text.to_owned() } else { credentials::fill(text, &mut Vec::new())? };
    let url = Url::parse(&filled).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Refusal::BadInput("the server's URL must begin with http:// or https://".into()))
}
