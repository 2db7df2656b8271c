//! What a running front knows of an agent's MCP servers, and tells the other fronts of its sandbox.

use std::fs::File;
use std::path::{Path, PathBuf};

use countersign_core::call::{McpTool, Naming, Origin, ProjectId, Session};
use countersign_core::id::Digest;
use countersign_core::rule::rewritten;
use countersign_home::FileError;
use countersign_home::files::{self, Lock};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::servers::Given;

const GATES: &str = "mcp-gates";
const CONVERSATIONS: &str = "acp-conversations";

/// From an MCP gate.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Announcement {
    pub from_repository: bool,
    pub given: Option<Given>,
    pub tools: Vec<String>,
}

/// From the ACP front: the servers that an editor has given a conversation. They are in none of the agent's settings.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct EditorsServers {
    pub names: Vec<String>,
}

/// From the same front: the conversation that the gates before those servers belong to. They start before it has an id.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub agent: String,
    pub session: Option<Session>,
}

/// How the session that such gates are started with begins.
pub const EDITORS_GATES: &str = "acp-";

/// A front counts as running for as long as this exists.
pub struct Presence {
    path: PathBuf,
    _lock: File,
}

impl Presence {
    fn begin(path: PathBuf) -> Result<Self, FileError> {
        files::create_folder(path.parent().unwrap_or(&path))?;
        Ok(Self { _lock: files::lock(&path.with_extension("lock"), Lock::Shared)?, path })
    }

    pub fn announce<T: Serialize + DeserializeOwned + PartialEq>(&self, news: &T) -> Result<(), FileError> {
        if files::read_versioned(&self.path).ok().flatten().as_ref() == Some(news) {
            return Ok(());
        }
        files::replace(&self.path, &files::versioned(news))
    }
}

/// `None` unless its front is running.
fn announced<T: DeserializeOwned + Default>(path: &Path) -> Option<T> {
    let is_running = File::open(path.with_extension("lock")).is_ok_and(|lock| lock.try_lock().is_err());
    is_running.then(|| files::read_versioned(path).ok().flatten().unwrap_or_default())
}

/// The fronts of the sandbox that has this folder.
#[derive(Clone, Copy)]
pub struct Running<'a>(pub &'a Path);

impl Running<'_> {
    fn gate_file(self, project: &ProjectId, server: &str) -> PathBuf {
        self.0.join(format!("{GATES}/{}.json", Digest::of_json(&(project, server))))
    }

    fn conversation_file(self, origin: &Origin) -> PathBuf {
        let id = origin.session.as_ref().map(|session| &session.id);
        self.0.join(format!("{CONVERSATIONS}/{}.json", Digest::of_json(&(&origin.agent, id))))
    }

    pub fn begin_gate(self, project: &ProjectId, server: &str) -> Result<Presence, FileError> {
        Presence::begin(self.gate_file(project, server))
    }

    pub fn begin_conversation(self, origin: &Origin) -> Result<Presence, FileError> {
        Presence::begin(self.conversation_file(origin))
    }

    fn owner_file(self, gates: &str) -> PathBuf {
        self.0.join(format!("{CONVERSATIONS}/{}.json", Digest::of_json(&gates)))
    }

    pub fn claim_gates(self, gates: &str, owner: &Owner) -> Result<Presence, FileError> {
        let presence = Presence::begin(self.owner_file(gates))?;
        presence.announce(owner).map(|()| presence)
    }

    /// For the gates that were started with this session.
    pub fn owner_of(self, gates: &str) -> Option<Owner> {
        gates
            .starts_with(EDITORS_GATES)
            .then(|| announced::<Owner>(&self.owner_file(gates)))?
            .filter(|owner| owner.session.is_some())
    }

    /// `None` unless the ACP front carries this conversation.
    pub fn editors_servers(self, origin: &Origin) -> Option<Vec<String>> {
        announced::<EditorsServers>(&self.conversation_file(origin)).map(|servers| servers.names)
    }

    /// The servers that this project's gates were given.
    pub fn given(self, project: &ProjectId) -> Vec<Given> {
        let still_given = |path: PathBuf| {
            let given = files::read_versioned::<Announcement>(&path).ok()??.given?;
            announced::<Announcement>(&self.gate_file(project, &given.name))?.given
        };
        files::listing(&self.0.join(GATES)).into_iter().filter_map(still_given).collect()
    }

    pub fn listed_tools(self, project: &ProjectId, server: &str) -> Option<Vec<String>> {
        let tools = announced::<Announcement>(&self.gate_file(project, server))?.tools;
        (!tools.is_empty()).then_some(tools)
    }

    /// Completes `tool` with what a running MCP gate knows of it, and returns whether there is one.
    pub fn consult_gate(self, project: &ProjectId, tool: &mut McpTool) -> bool {
        let Some(announced) = announced::<Announcement>(&self.gate_file(project, &tool.server)) else { return false };
        tool.from_repository |= announced.from_repository;
        if tool.naming == Naming::ToolRewritten {
            match &announced.tools.iter().filter(|name| rewritten(name) == tool.tool).collect::<Vec<_>>()[..] {
                [] => {}
                [name] => (tool.tool, tool.naming) = (String::clone(name), Naming::Exact),
                _ => tool.naming = Naming::Ambiguous,
            }
        }
        true
    }
}
