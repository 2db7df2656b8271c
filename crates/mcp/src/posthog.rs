//! PostHog's MCP Store keeps an approval state of its own for each tool. A person's answer lifts it.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use countersign_core::id::{Digest, Nonce};
use countersign_core::message::Choice;
use countersign_core::text::one_line;
use countersign_gate::Refusal;
use countersign_home::files::{self, Lock};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Response};
use serde::{Deserialize, Serialize};
use url::Url;

use super::Server;
use super::proxy::Proxy;
use super::session::Session;
use super::switchboard::Reply;
use super::trust::State;
use super::upstream::http;
use super::wire::headers::JSON;

const NEEDS_APPROVAL: i64 = -32001;
const DO_NOT_USE: i64 = -32002;
const API_TIMEOUT: Duration = Duration::from_secs(15);

pub enum Hold {
    NeedsApproval,
    Forbidden(String),
}

impl Hold {
    /// Takes the reply, if it is one of the Store's refusals.
    pub fn in_reply(reply: &mut Option<Reply>) -> Option<(Self, Reply)> {
        let hold = match reply.as_ref()?.error()? {
            // The TypeScript SDK uses the same code for a timeout, after which the tool may have run.
            (NEEDS_APPROVAL, text) if text.contains("requires approval") => Hold::NeedsApproval,
            (DO_NOT_USE, text) => Hold::Forbidden(one_line(&text, 200)),
            _ => return None,
        };
        Some((hold, reply.take()?))
    }
}

/// One installation in the Store.
#[derive(Clone)]
pub struct Store {
    server: Arc<Server>,
    installation: Url,
    /// Holds a note for each state that is lifted and is to be put back.
    folder: PathBuf,
}

/// Why a state was not set.
struct Unset {
    refusal: Refusal,
    /// Otherwise it may have been set after all.
    is_certain: bool,
}

#[derive(Serialize, Deserialize)]
struct Note {
    tool: String,
}

/// If this process dies, its lock goes and the note stays, for the next gate to act on.
pub struct Lifted {
    store: Store,
    tool: String,
    note: PathBuf,
    _lock: File,
}

impl Store {
    /// `None` unless the URL is `…/mcp_server_installations/ID/proxy/`.
    pub fn of(gate: &Proxy, server: &Arc<Server>) -> Option<Self> {
        let mut installation = server.url()?.clone();
        let path = installation.path().trim_end_matches('/').strip_suffix("/proxy")?.to_owned();
        path.rsplit('/').nth(1).filter(|kind| *kind == "mcp_server_installations")?;
        installation.set_path(&path);
        installation.set_query(None);
        let folder = gate.home.path().join(format!("lifted/{}", Digest::of(installation.as_str())));
        Some(Self { server: server.clone(), installation, folder })
    }

    /// `path` is below the installation's tools.
    async fn request(&self, method: Method, path: &[&str], body: String) -> Result<Response, Refusal> {
        let mut url = self.installation.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").push("tools").extend(path).push("");
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(JSON))]);
        let response = tokio::time::timeout(API_TIMEOUT, self.server.request(method, &url, headers, body.into())).await;
        response.unwrap_or_else(|_| Err(Refusal::Failed("PostHog's API did not answer".into())))
    }

    async fn set(&self, tool: &str, state: &str) -> Result<(), Unset> {
        let body = serde_json::json!({ "approval_state": state }).to_string();
        let status = self
            .request(Method::PATCH, &[tool], body)
            .await
            .map_err(|refusal| Unset { refusal, is_certain: false })?
            .status();
        if status.is_success() {
            return Ok(());
        }
        let refusal =
            Refusal::Failed(format!("PostHog would not set the tool to {state}: {}", self.server.explain(status)));
        Err(Unset { refusal, is_certain: status.is_client_error() })
    }

    async fn state_of(&self, tool: &str) -> Option<String> {
        let response = self.request(Method::GET, &[], String::new()).await.ok()?;
        let tools = tokio::time::timeout(API_TIMEOUT, http::document(response)).await.ok()?.ok()?;
        let entry = tools["results"].as_array()?.iter().find(|entry| entry["tool_name"] == tool)?;
        entry["approval_state"].as_str().map(str::to_owned)
    }

    /// Runs `call` with the tool approved: for that long, for the session, or from now on.
    pub async fn with_lifted<T>(
        &self,
        session: &Session,
        tool: &str,
        choice: Choice,
        call: impl Future<Output = T>,
    ) -> Result<T, Refusal> {
        if choice == Choice::Always {
            self.set(tool, "approved").await.map_err(|unset| unset.refusal)?;
            return Ok(call.await);
        }
        // One call's putting back must not fall between another's lifting and its call.
        files::create_folder(&self.folder)?;
        let _one_at_a_time = self.take_turn(tool).await?;
        let note = self.folder.join(format!("{}.json", Nonce::random(&mut rand::rng())));
        let lock = files::lock(&note.with_extension("lock"), Lock::Exclusive)?;
        files::replace(&note, &files::versioned(&Note { tool: tool.to_owned() }))?;
        let lifted = Lifted { store: self.clone(), tool: tool.to_owned(), note, _lock: lock };
        if let Err(Unset { refusal, is_certain }) = self.set(tool, "approved").await {
            if is_certain {
                lifted.forget()
            } else {
                lifted.put_back().await
            }
            return Err(refusal);
        }
        let result = call.await;
        match choice == Choice::Session && session.conversation.is_some() {
            true => session.keep_lifted(lifted),
            false => lifted.put_back().await,
        }
        Ok(result)
    }

    async fn take_turn(&self, tool: &str) -> Result<File, Refusal> {
        let path = self.folder.join(format!("{}.turn", Digest::of(tool)));
        loop {
            match files::try_lock(&path, Lock::Exclusive, Duration::ZERO)? {
                Some(turn) => return Ok(turn),
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    }

    fn notes(&self) -> impl Iterator<Item = PathBuf> + use<> {
        files::listing(&self.folder).into_iter().filter(|path| path.extension() == Some("json".as_ref()))
    }

    /// Puts back what a gate that has died, or that failed to, left lifted.
    pub async fn mend(&self) {
        for note in self.notes() {
            if let Ok(Some(lock)) = files::try_lock(&note.with_extension("lock"), Lock::Exclusive, Duration::ZERO)
                && let Ok(Some(Note { tool })) = files::read_versioned(&note)
            {
                Lifted { store: self.clone(), tool, note, _lock: lock }.put_back().await;
            }
        }
    }
}

/// So that a gate that is started again after a crash need not wait for a client.
pub async fn mend_at_start(gate: Arc<Proxy>) {
    gate.trust.settled().await;
    if let State::Trusted(server) = gate.trust.state()
        && let Some(store) = Store::of(&gate, &server).filter(|store| store.notes().next().is_some())
        && gate.may_connect(&server).await.is_ok()
    {
        store.mend().await;
    }
}

impl Lifted {
    pub async fn put_back(self) {
        // The person may have forbidden the tool meanwhile, and that stands.
        if self.store.state_of(&self.tool).await.as_deref() != Some("do_not_use")
            && let Err(Unset { refusal, .. }) = self.store.set(&self.tool, "needs_approval").await
        {
            return super::log(format_args!(
                "{} It is tried again before the next message.",
                super::fault_words(&refusal)
            ));
        }
        self.forget();
    }

    fn forget(self) {
        let _ = files::remove(&self.note).and_then(|()| files::remove(&self.note.with_extension("lock")));
    }
}
