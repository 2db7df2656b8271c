//! All that is known of one conversation. Two conversations have none of it in common.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use countersign_agents::dialects::Agent;
use countersign_agents::running::{EDITORS_GATES, EditorsServers, Owner, Presence, Running};
use countersign_core::call::{Origin, Session};
use countersign_core::id::CallId;
use countersign_core::message::Request;
use countersign_core::turn::Ending;
use countersign_gate::{Refusal, Sandbox};
use countersign_home::Asker;
use countersign_home::locked::Locked;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::reading::{Edit, Reading};
use super::tool_call::ToolCalls;
use crate::checkpoints::{self, SAME_TURN};

/// For an agent that has no hook.
const ANY_OTHER: &str = "acp";
/// What `countersign mcp` calls such a client.
const MCP_CLIENT: &str = "mcp";
const LONGEST_MESSAGE: usize = 64 << 10;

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
        format!("{EDITORS_GATES}{:016x}", self.serial)
    }
}

/// A piece of a prompt or of a message.
#[derive(Deserialize)]
struct Block {
    text: Option<String>,
}

/// What a permission request told of a call in this turn, beyond the call itself.
struct Permitted {
    request: CallId,
    tool_call: Option<String>,
    edits: Vec<Edit>,
}

pub struct Conversation {
    pub id: String,
    pub peer: Peer,
    pub setup: Setup,
    pub mode_ids: Vec<String>,
    pub is_announced: bool,
    pub tool_calls: Mutex<ToolCalls>,
    permitted: Mutex<Vec<Permitted>>,
    /// During a turn, it tells the agent's hooks that this front sees their calls too.
    presence: Mutex<Option<Presence>>,
    /// With no hook to come first, it makes the calls at its gates this conversation's.
    claim: OnceLock<Presence>,
    /// What the agent has said since its last call.
    last_message: Mutex<String>,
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
        let (permitted, presence, claim, last_message, is_cancelled) = Default::default();
        let is_announced = true;
        Some(Self {
            id,
            peer,
            setup,
            mode_ids,
            is_announced,
            tool_calls,
            permitted,
            presence,
            claim,
            last_message,
            is_cancelled,
        })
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
            true => sandbox.origin_of(&self.asker()),
            false => Ok(Origin { session: Some(self.own_session()), ..self.asker().origin() }),
        }
    }

    fn own_session(&self) -> Session {
        Session { id: self.id.clone(), generation: self.setup.serial }
    }

    pub fn begin_turn(&self, sandbox: Option<&Sandbox>) {
        self.is_cancelled.store(false, Ordering::Relaxed);
        self.end_turn(sandbox);
        if let Some(sandbox) = sandbox.filter(|_| self.peer.is_hooked())
            && let Err(refusal) = self.tell_hooks(sandbox)
        {
            super::log(format_args!("a call that a hook also sees may be asked about twice. {refusal}"));
        }
        self.last_message.locked().clear();
        let has_gates_to_claim = !self.peer.is_hooked() && !self.setup.servers.is_empty() && self.claim.get().is_none();
        if let Some(sandbox) = sandbox.filter(|_| has_gates_to_claim) {
            let owner = Owner { agent: self.peer.name.into(), session: Some(self.own_session()) };
            match Running(sandbox.folder()).claim_gates(&self.setup.session_for_gates(), &owner) {
                Ok(claim) => drop(self.claim.set(claim)),
                Err(error) => super::log(format_args!("its servers' calls will be listed apart from it: {error}")),
            }
        }
    }

    /// `result` is the response to its prompt. A hooked agent's end is reported by its hook.
    pub fn report_end(&self, sandbox: &Sandbox, result: Option<&Value>) {
        let ending = match result.map(|result| result["stopReason"].as_str()) {
            _ if self.peer.is_hooked() => return,
            Some(None) => return,
            Some(Some("cancelled")) => Ending::Closed,
            Some(Some(_)) => Ending::Done,
            None => Ending::Failed,
        };
        if let Ok(origin) = self.origin(sandbox) {
            let message = std::mem::take(&mut *self.last_message.locked());
            sandbox.report_finished(sandbox.finished(origin, ending, &message));
        }
    }

    fn note_speech(&self, update: &RawValue) {
        #[derive(Deserialize)]
        struct Update<'a> {
            #[serde(rename = "sessionUpdate")]
            kind: &'a str,
            #[serde(borrow)]
            content: Option<&'a RawValue>,
        }
        let mut said = self.last_message.locked();
        match serde_json::from_str(update.get()) {
            Ok(Update { kind: "tool_call", .. }) => said.clear(),
            Ok(Update { kind: "agent_message_chunk", content: Some(block) }) if said.len() < LONGEST_MESSAGE => {
                said.extend(serde_json::from_str::<Block>(block.get()).ok().and_then(|block| block.text));
            }
            _ => {}
        }
    }

    /// Of a prompt's blocks, only the text is the person's own words.
    pub fn note_prompt(&self, sandbox: &Sandbox, blocks: &RawValue) {
        let blocks: Vec<Block> = serde_json::from_str(blocks.get()).unwrap_or_default();
        let text = Vec::from_iter(blocks.into_iter().filter_map(|block| block.text)).join(" ");
        if !text.trim().is_empty()
            && let Err(refusal) = self.origin(sandbox).and_then(|origin| sandbox.note_prompt(origin, &text, ANY_OTHER))
        {
            super::log(format_args!("this prompt will not be shown with its requests. {refusal}"));
        }
    }

    fn tell_hooks(&self, sandbox: &Sandbox) -> Result<(), Refusal> {
        countersign_agents::watch::note_heard(sandbox.home(), self.peer.name, &self.id);
        let presence = Running(sandbox.folder()).begin_conversation(&self.origin(sandbox)?)?;
        presence.announce(&EditorsServers { names: self.setup.servers.clone() })?;
        *self.presence.locked() = Some(presence);
        Ok(())
    }

    pub fn cancel_turn(&self, sandbox: Option<&Sandbox>) {
        self.is_cancelled.store(true, Ordering::Relaxed);
        self.end_turn(sandbox);
    }

    /// From a cancel until the next prompt. A request may have crossed the cancel on its way.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    fn end_turn(&self, sandbox: Option<&Sandbox>) {
        self.forget_approvals(sandbox, None);
        self.permitted.locked().clear();
        *self.presence.locked() = None;
    }

    fn forget_approvals(&self, sandbox: Option<&Sandbox>, only: Option<CallId>) {
        let Some((sandbox, Ok(origin))) = sandbox.map(|sandbox| (sandbox, self.origin(sandbox))) else { return };
        for later in
            [checkpoints::hooks(&origin, SAME_TURN), checkpoints::permission(&origin), checkpoints::editor(&origin)]
        {
            sandbox.forget_earlier(&later, only);
        }
    }

    pub fn note_permitted(&self, request: CallId, tool_call: Option<String>, edits: Vec<Edit>) {
        self.permitted.locked().push(Permitted { request, tool_call, edits });
    }

    /// The changes that an earlier call was allowed to make. A permission request may show more than its arguments.
    pub fn edits_of(&self, earlier: &Request) -> Vec<Edit> {
        match self.permitted.locked().iter().find(|permitted| permitted.request == earlier.id) {
            Some(permitted) => permitted.edits.clone(),
            None => Reading::new(earlier.call.action.clone(), earlier.call.args.clone()).edits,
        }
    }

    pub fn note_update(&self, sandbox: Option<&Sandbox>, update: &RawValue) {
        if !self.peer.is_hooked() {
            self.note_speech(update);
        }
        let Some(finished) = self.tool_calls.locked().note_update(update) else { return };
        let is_finished = |permitted: &mut Permitted| permitted.tool_call.as_ref() == Some(&finished);
        for permitted in self.permitted.locked().extract_if(.., is_finished) {
            self.forget_approvals(sandbox, Some(permitted.request));
        }
    }

    /// Ends what was allowed for it. A hooked agent's conversation can be resumed until it is deleted.
    pub fn end(&self, sandbox: &Sandbox, is_deleted: bool) {
        self.end_turn(Some(sandbox));
        if !self.setup.servers.is_empty() {
            let client = if self.peer.is_hooked() { self.peer.name } else { MCP_CLIENT };
            sandbox.report_ended(client, &Session { id: self.setup.session_for_gates(), generation: 0 });
        }
        if !self.peer.is_hooked() {
            sandbox.report_ended(ANY_OTHER, &self.own_session());
        } else if is_deleted && let Err(refusal) = sandbox.end_session(self.peer.name, &self.id) {
            super::log(format_args!("what was allowed for a deleted conversation still holds. {refusal}"));
        }
    }
}
