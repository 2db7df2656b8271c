//! Where each message goes. All but the agent's calls pass as they came, and the proxy only takes note of some.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use countersign_gate::{Refusal, Sandbox};
use countersign_home::Home;
use countersign_home::locked::Locked;
use countersign_mcp::wire::reply;
use serde_json::Value;

use super::conversation::{Conversation, Peer, Setup};
use super::hold::{self, Holds};
use super::servers::Wrapper;
use super::wire::{self, Id, Line, Message, ToAgent, Unreadable};

const OPENS_A_SESSION: [&str; 4] = ["session/new", "session/load", "session/resume", "session/fork"];

/// A request of the editor's whose response says something about the agent.
enum Awaited {
    Initialize,
    Session(Setup),
    Prompt(Arc<Conversation>),
}

pub struct Proxy {
    home: Home,
    pub timeout: Duration,
    pub to_agent: ToAgent,
    pub holds: Holds,
    peer: Mutex<Peer>,
    awaited: Mutex<HashMap<Id, Awaited>>,
    conversations: Mutex<HashMap<String, Arc<Conversation>>>,
    /// Opened at the first need, so that with no approver the agent still talks and each refusal says why.
    sandbox: OnceLock<Arc<Sandbox>>,
}

fn refusal_of(Unreadable(id, why): &Unreadable) -> String {
    reply::error(id.as_ref(), reply::INVALID_REQUEST, &format!("Countersign did not forward this message: {why}."))
}

impl Proxy {
    pub fn new(home: &Home, timeout: Duration, to_agent: ToAgent) -> Self {
        let (holds, peer, awaited, conversations, sandbox) = Default::default();
        Self { home: home.clone(), timeout, to_agent, holds, peer, awaited, conversations, sandbox }
    }

    pub fn sandbox(&self) -> Result<&Arc<Sandbox>, Refusal> {
        match self.sandbox.get() {
            Some(sandbox) => Ok(sandbox),
            None => Sandbox::open(&self.home, countersign_agents::guard(&self.home))
                .map(|sandbox| self.sandbox.get_or_init(|| sandbox)),
        }
    }

    fn opened_sandbox(&self) -> Option<&Sandbox> {
        self.sandbox.get().map(Arc::as_ref)
    }

    pub fn peer(&self) -> Peer {
        *self.peer.locked()
    }

    pub fn conversation_of(&self, message: &Message<'_>) -> Option<Arc<Conversation>> {
        self.conversations.locked().get(&message.text_param("sessionId")?).cloned()
    }

    pub fn take_from_editor(&self, line: Result<Line<'_>, Unreadable>) {
        let line = match line {
            Ok(line) => line,
            Err(unreadable) => return wire::to_editor(&refusal_of(&unreadable)),
        };
        let passing: Vec<_> = line.messages.iter().filter_map(|message| self.for_agent(message)).collect();
        match &passing[..] {
            [] => {}
            [message] if !line.is_batch => self.to_agent.send(message),
            batch => self.to_agent.send(&format!("[{}]", batch.join(","))),
        }
        // An agent must hear of the cancel before its requests end, or it takes that for a no and carries on.
        for cancel in line.messages.iter().filter(|message| ends_the_turn(message)) {
            self.holds.cancel(|held| held.session == cancel.text_param("sessionId"));
        }
    }

    fn for_agent(&self, message: &Message<'_>) -> Option<String> {
        let conversation = || self.conversation_of(message);
        match (message.method.as_deref(), &message.id) {
            (None, Some(id)) if self.to_agent.gathers(id, message.text) => return None,
            (Some("initialize"), Some(id)) => drop(self.awaited.locked().insert(id.clone(), Awaited::Initialize)),
            (Some(method), id) if OPENS_A_SESSION.contains(&method) => {
                let refuse = |why| wire::to_editor(&refusal_of(&Unreadable(id.clone(), why)));
                return self.open_session(method, message).map_err(refuse).ok();
            }
            (Some("session/prompt"), id) => {
                if let Some(conversation) = conversation() {
                    let sandbox = self.sandbox().ok().map(Arc::as_ref);
                    conversation.begin_turn(sandbox);
                    if let Some((sandbox, prompt)) = sandbox.zip(message.param("prompt")) {
                        conversation.note_prompt(sandbox, prompt);
                    }
                    self.awaited.locked().extend(id.clone().map(|id| (id, Awaited::Prompt(conversation))));
                }
            }
            (Some(method), _) if ends_the_turn(message) => {
                conversation().inspect(|one| one.cancel_turn(self.opened_sandbox()));
                if let Some(deleted) = conversation().filter(|_| method == "session/delete") {
                    self.conversations.locked().remove(&deleted.id);
                    self.sandbox.get().inspect(|sandbox| deleted.end(sandbox, true));
                }
            }
            _ => {}
        }
        Some(message.text.to_owned())
    }

    fn open_session(&self, method: &str, message: &Message<'_>) -> Result<String, String> {
        let id = message.id.clone().ok_or("it has no id")?;
        let directory = message.text_param("cwd").ok_or("it needs the conversation's folder in \"cwd\"")?;
        let mut setup =
            Setup::new(message.text_param("sessionId").filter(|_| method != "session/fork"), directory.into());
        let text = match wire::Members::of(message.params).get("mcpServers")?.filter(|servers| servers.get() != "null")
        {
            Some(servers) => {
                let entries = serde_json::from_str(servers.get()).map_err(|_| "\"mcpServers\" is not a list")?;
                let wrapper = Wrapper { home: &self.home, peer: self.peer(), setup: &setup, timeout: self.timeout };
                let wrapped = wrapper.wrap_all(entries)?;
                setup.servers = wrapped.iter().filter_map(|entry| Some(entry["name"].as_str()?.to_owned())).collect();
                message.spliced(servers, &wrapped.into())
            }
            None => message.text.to_owned(),
        };
        self.awaited.locked().insert(id, Awaited::Session(setup));
        Ok(text)
    }

    pub fn take_from_agent(self: &Arc<Self>, line: Result<Line<'_>, Unreadable>) {
        let line = match line {
            Ok(line) => line,
            Err(unreadable @ Unreadable(Some(_), _)) => return self.to_agent.send(&refusal_of(&unreadable)),
            // Agents print banners and warnings too, and expect no answer to those.
            Err(Unreadable(None, why)) => return super::log(format_args!("a line from the agent was dropped: {why}")),
        };
        let stays_whole = !line.messages.iter().any(hold::is_call);
        if line.is_batch && !stays_whole {
            let requests = line.messages.iter().filter(|message| message.method.is_some());
            self.to_agent.expect_batch(requests.filter_map(|request| request.id.clone()).collect());
        }
        for message in &line.messages {
            self.note(message);
            if hold::is_call(message) {
                hold::begin(self, message);
            } else if !stays_whole {
                wire::to_editor(message.text);
            }
        }
        if stays_whole {
            wire::to_editor(line.text);
        }
    }

    fn note(&self, message: &Message<'_>) {
        match (message.method.as_deref(), &message.id) {
            (Some("session/update"), _) => {
                if let Some((conversation, update)) = self.conversation_of(message).zip(message.param("update")) {
                    conversation.note_update(self.opened_sandbox(), update);
                }
            }
            (Some("$/cancel_request"), _) => {
                let id = message.param("requestId").and_then(Id::of);
                self.holds.cancel(|held| Some(&held.id) == id.as_ref());
            }
            (None, Some(id)) => {
                let Some(awaited) = self.awaited.locked().remove(id) else { return };
                let result =
                    message.result.map(|result| serde_json::from_str::<Value>(result.get()).unwrap_or_default());
                match (awaited, result) {
                    (Awaited::Initialize, Some(result)) => *self.peer.locked() = Peer::of(&result),
                    (Awaited::Session(setup), Some(result)) => self.add_conversation(setup, &result),
                    (Awaited::Prompt(conversation), result) => {
                        self.opened_sandbox().inspect(|sandbox| conversation.report_end(sandbox, result.as_ref()));
                    }
                    (Awaited::Initialize | Awaited::Session(_), None) => {}
                }
            }
            _ => {}
        }
    }

    fn add_conversation(&self, setup: Setup, result: &Value) {
        let Some(conversation) = Conversation::new(self.peer(), setup, result) else { return };
        let replaced = self.conversations.locked().insert(conversation.id.clone(), Arc::new(conversation));
        if let Some((replaced, sandbox)) = replaced.zip(self.sandbox.get()) {
            replaced.end(sandbox, false);
        }
    }

    pub fn shut_down(&self) {
        self.holds.cancel(|_| true);
        self.to_agent.close();
        if let Some(sandbox) = self.sandbox.get() {
            self.conversations.locked().drain().for_each(|(_, conversation)| conversation.end(sandbox, false));
            sandbox.send_last_news();
        }
    }
}

fn ends_the_turn(message: &Message<'_>) -> bool {
    matches!(message.method.as_deref(), Some("session/cancel" | "session/close" | "session/delete"))
}
