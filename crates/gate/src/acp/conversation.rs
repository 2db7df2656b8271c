//! All that is known of one conversation. Two conversations have none of it in common.

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use countersign_core::call::{Origin, Session, SessionKey};
use countersign_core::message::Event;
use serde_json::Value;
use serde_json::value::RawValue;

use super::grants::Grants;
use super::tool_call::ToolCalls;
use crate::agents::Agent;
use crate::locked::Locked;
use crate::voucher::Exchange;
use crate::{Asker, Refusal, Sandbox, journal, sessions};

/// For an agent that has no hook.
const ANY_OTHER: &str = "acp";
/// What `countersign mcp` calls such a client.
const MCP_CLIENT: &str = "mcp";

/// The agent, by its answer to `initialize`.
#[derive(Clone, Copy)]
pub struct Peer {
    /// That of its hook, which is a word of the name that it gives itself.
    pub name: &'static str,
    pub is_version_2: bool,
    pub starts_servers: bool,
}

impl Default for Peer {
    fn default() -> Self {
        Self { name: ANY_OTHER, is_version_2: false, starts_servers: true }
    }
}

impl Peer {
    pub fn is_hooked(&self) -> bool {
        self.name != ANY_OTHER
    }

    pub fn of(result: &Value) -> Self {
        let is_version_2 = result["protocolVersion"].as_u64().is_some_and(|version| version >= 2);
        let own_name =
            result[if is_version_2 { "info" } else { "agentInfo" }]["name"].as_str().unwrap_or("").to_lowercase();
        let name = own_name.split(|c: char| !c.is_alphanumeric()).find_map(Agent::named).map(|agent| agent.name);
        let starts_servers = !is_version_2 || !result["capabilities"]["session"]["mcp"]["stdio"].is_null();
        Self { name: name.unwrap_or(ANY_OTHER), is_version_2, starts_servers }
    }
}

/// What the editor said as it opened a conversation.
pub struct Setup {
    /// The agent names a new one.
    id: Option<String>,
    pub directory: PathBuf,
    /// The editor's MCP servers, which are behind gates now.
    pub servers: Vec<String>,
    /// Tells it from every other conversation, before it has an id and whatever that is.
    serial: u64,
}

impl Setup {
    pub fn new(id: Option<String>, directory: PathBuf) -> Self {
        Self { id, directory, servers: Vec::new(), serial: rand::random() }
    }

    pub fn session_for_gates(&self) -> String {
        format!("acp-{:016x}", self.serial)
    }
}

pub struct Conversation {
    pub id: String,
    pub peer: Peer,
    pub setup: Setup,
    pub mode_ids: Vec<String>,
    pub is_announced: bool,
    pub tool_calls: Mutex<ToolCalls>,
    pub grants: Mutex<Grants>,
    exchange: Mutex<Option<Exchange>>,
    is_cancelled: AtomicBool,
}

impl Conversation {
    /// `result` is the agent's response to the request that opened it.
    pub fn new(peer: Peer, setup: Setup, result: &Value) -> Option<Self> {
        let id = result["sessionId"].as_str().map(str::to_owned).or_else(|| setup.id.clone())?;
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let options = items(&result["configOptions"]).into_iter().filter(|option| option["category"] == "mode");
        let modes =
            options.flat_map(|option| items(&option["options"])).chain(items(&result["modes"]["availableModes"]));
        let mode_ids =
            modes.filter_map(|mode| Some(mode["id"].as_str().or(mode["value"].as_str())?.to_owned())).collect();
        let tool_calls = Mutex::new(ToolCalls::new(peer.is_version_2));
        let (grants, exchange, is_cancelled) = Default::default();
        Some(Self { id, peer, setup, mode_ids, is_announced: true, tool_calls, grants, exchange, is_cancelled })
    }

    /// For one request that names a conversation of the agent's own making.
    pub fn unannounced(peer: Peer, id: String) -> Option<Self> {
        let made = Self::new(peer, Setup::new(Some(id), std::env::current_dir().ok()?), &Value::Null)?;
        Some(Self { is_announced: false, ..made })
    }

    pub fn asker(&self) -> Asker {
        let directory = self.setup.directory.clone();
        Asker { agent: self.peer.name, session: Some(self.id.clone()), workspace: Some(directory.clone()), directory }
    }

    /// A hooked agent's session is the one that its hook sees. Any other may number its sessions anew in each process.
    pub fn origin(&self, sandbox: &Sandbox) -> Result<Origin, Refusal> {
        match self.peer.is_hooked() {
            true => self.asker().origin_in(sandbox),
            false => Ok(Origin { session: Some(self.own_session()), ..self.asker().origin() }),
        }
    }

    fn own_session(&self) -> Session {
        Session { id: self.id.clone(), generation: self.setup.serial }
    }

    pub fn begin_turn(&self, sandbox: Option<&Sandbox>) {
        self.is_cancelled.store(false, Ordering::Relaxed);
        self.forget_approvals();
        if let Some(sandbox) = sandbox.filter(|_| self.peer.is_hooked()) {
            *self.exchange.locked() =
                self.origin(sandbox).ok().and_then(|origin| Exchange::open(sandbox, &origin, &self.setup.servers));
        }
    }

    pub fn cancel_turn(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
        self.forget_approvals();
    }

    /// From a cancel until the next prompt. A request may have crossed the cancel on its way.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    fn forget_approvals(&self) {
        *self.grants.locked() = Grants::default();
        *self.exchange.locked() = None;
    }

    pub fn note_update(&self, update: &RawValue) {
        let finished = self.tool_calls.locked().note_update(update);
        if let Some(tool_call) = finished {
            self.grants.locked().end(&tool_call);
        }
    }

    /// Ends what was allowed for it. A hooked agent's conversation can be resumed until it is deleted.
    pub fn end(&self, sandbox: &Sandbox, is_deleted: bool) {
        self.forget_approvals();
        let end = |agent, session| {
            journal::append(sandbox, &Event::SessionEnded(SessionKey::new(sandbox.id, agent, &session)))
        };
        if !self.setup.servers.is_empty() {
            let client = if self.peer.is_hooked() { self.peer.name } else { MCP_CLIENT };
            let _ = end(client, Session { id: self.setup.session_for_gates(), generation: 0 });
        }
        let _ = match self.peer.name {
            ANY_OTHER => end(ANY_OTHER, self.own_session()),
            hooked if is_deleted => sessions::end(sandbox, hooked, &self.id),
            _ => Ok(()),
        };
    }
}
