//! What all of one MCP gate's sessions share, and the watch that it keeps on the rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use countersign_agents::running::{Announcement, Owner, Presence, Running};
use countersign_agents::servers::Given;
use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, McpTool, Naming, Origin, Session as Conversation};
use countersign_core::definition::Sight;
use countersign_core::preflight::Preflight;
use countersign_gate::{Checkpoint, Question, Refusal, Sandbox, link};
use countersign_home::files::Stamp;
use countersign_home::locked::Locked;
use countersign_home::{Asker, Home};

use super::catalog::{Catalog, Tool};
use super::held::Holds;
use super::session::Session;
use super::trust::Trust;
use super::{Options, Server, preflight};

const TICK: Duration = Duration::from_millis(250);
/// In ticks: how often the project is looked at again, and with it any rule that may have expired.
const SLOW_TICKS: u32 = 20;
const ROUND_LIFE: Duration = Duration::from_secs(3600);

pub struct Proxy {
    pub name: String,
    pub home: Home,
    pub timeout: Duration,
    pub trust: Trust,
    pub catalog: Mutex<Catalog>,
    /// The server has said so, in any session, since the catalog last took note.
    pub have_tools_changed: Arc<AtomicBool>,
    pub listing: tokio::sync::Mutex<()>,
    pub holds: Holds,
    pub sessions: Mutex<Vec<Weak<Session>>>,
    /// The conversation that the command line names.
    pub conversation: Option<String>,
    given: Option<Given>,
    asker: Asker,
    origin: Mutex<Origin>,
    /// Opened at the first need, so that a gate with no approver still lists tools and explains each refusal.
    sandbox: OnceLock<(Arc<Sandbox>, Option<Presence>)>,
    /// Tells this process from any other before the same server.
    serial: u64,
}

impl Proxy {
    pub fn start(home: &Home, options: Options) -> Result<Arc<Self>, Refusal> {
        let Options { name, target, given, asker, timeout, .. } = options;
        let origin = asker.origin();
        let gate = Arc::new(Self {
            trust: Trust::new(home, &name, target, &origin)?,
            name,
            home: home.clone(),
            timeout,
            catalog: Mutex::default(),
            have_tools_changed: Arc::default(),
            listing: Default::default(),
            holds: Holds::default(),
            sessions: Mutex::default(),
            conversation: asker.session.clone(),
            given,
            asker,
            origin: Mutex::new(origin),
            sandbox: OnceLock::new(),
            serial: rand::random(),
        });
        if let Err(refusal) = gate.sandbox() {
            super::log(format_args!("every call will be refused until this is mended. {refusal}"));
        }
        tokio::spawn(gate.clone().watch());
        tokio::spawn(super::posthog::mend_at_start(gate.clone()));
        Ok(gate)
    }

    pub fn sandbox(&self) -> Result<&Arc<Sandbox>, Refusal> {
        if let Some((sandbox, _)) = self.sandbox.get() {
            return Ok(sandbox);
        }
        let sandbox = Sandbox::open(&self.home, countersign_agents::guard(&self.home))?;
        let presence = Running(sandbox.folder()).begin_gate(&self.origin(None).project.id, &self.name).ok();
        let (sandbox, _) = self.sandbox.get_or_init(|| (sandbox, presence));
        self.announce(Vec::new());
        Ok(sandbox)
    }

    pub fn rules_stamp(&self) -> Option<Stamp> {
        self.sandbox.get().and_then(|(sandbox, _)| sandbox.rules_stamp())
    }

    pub fn announce(&self, tools: Vec<String>) {
        if let Some((_, Some(presence))) = self.sandbox.get() {
            let (from_repository, given) = (self.trust.is_repositorys(), self.given.clone());
            if let Err(error) = presence.announce(&Announcement { from_repository, given, tools }) {
                super::log(format_args!("a call that a hook also sees may be asked about twice: {error}"));
            }
        }
    }

    pub fn origin(&self, conversation: Option<&str>) -> Origin {
        let own = self.origin.locked().clone();
        let sandbox = self.sandbox.get().map(|(sandbox, _)| Running(sandbox.folder()));
        match sandbox.zip(conversation).and_then(|(running, id)| running.owner_of(id)) {
            Some(Owner { agent, session }) => Origin { agent, session, ..own },
            None => Origin { session: conversation.map(|id| Conversation { id: id.to_owned(), generation: 0 }), ..own },
        }
    }

    pub fn mcp_tool(&self, name: &str, tool: Option<&Tool>) -> McpTool {
        let definition = tool.map(|tool| tool.definition.digest);
        McpTool {
            from_repository: self.trust.is_repositorys(),
            definition,
            ..McpTool::new(&self.name, name, Naming::Exact)
        }
    }

    pub fn question(&self, origin: Origin, name: &str, args: Arguments, tool: Option<&Tool>) -> Question<'static> {
        let sight = Sight { definition: tool.map(|tool| tool.definition.clone()), ..Sight::default() };
        let call = Call { action: Action::Mcp(self.mcp_tool(name, tool)), args };
        Question { sight, secrets: Some(&[]), ..Question::new(origin, call) }
    }

    /// For a call that the server has answered by asking the client for input, and that comes back with `state`.
    pub fn round_checkpoint(&self, state: &str) -> Checkpoint {
        Checkpoint::new("mcp round", &(self.serial, state), ROUND_LIFE).repeating()
    }

    /// Judging a tool with its definition also pins the rules that allow it by name.
    pub fn denied_among(&self, tools: &BTreeMap<String, Arc<Tool>>) -> BTreeSet<String> {
        let Ok(sandbox) = self.sandbox() else { return BTreeSet::new() };
        link::refresh_rules(sandbox);
        let is_denied = |name: &str, tool: &Tool| {
            let question = self.question(self.origin(None), name, Arguments::default(), Some(tool));
            sandbox.preview(question).is_ok_and(|judgement| judgement.denies_outright())
        };
        let denied = tools.iter().filter(|(name, tool)| is_denied(name, tool)).map(|(name, _)| name.clone()).collect();
        sandbox.send_news();
        denied
    }

    pub fn preflight_for(&self, server: &Server) -> Result<Option<Preflight>, Refusal> {
        let Some(url) = server.url() else { return Ok(None) };
        let has_credentials = server.credentials.are_set(url);
        match self.sandbox() {
            Ok(sandbox) => sandbox.preflight_for(&self.name, has_credentials),
            Err(refusal) if has_credentials && Sandbox::has_token(&self.home) => Err(refusal),
            Err(_) => Ok(None),
        }
    }

    /// For any message but a call: the preflight, unless it has passed before.
    pub async fn may_connect(&self, server: &Server) -> Result<(), Refusal> {
        let preflight = self.preflight_for(server)?.filter(|preflight| !server.preflight.has_passed(preflight));
        let Some((preflight, url)) = preflight.zip(server.url()) else { return Ok(()) };
        let seen = preflight::check(server, url, &preflight).await;
        if !seen.refuses() {
            return Ok(());
        }
        let call = preflight::connecting(&self.name, &server.place)?;
        Err(self.sandbox()?.refuse_after(Question::new(self.origin(None), call), seen))
    }

    pub fn live_sessions(&self) -> Vec<Arc<Session>> {
        let mut sessions = self.sessions.locked();
        sessions.retain(|session| session.strong_count() > 0);
        sessions.iter().filter_map(Weak::upgrade).collect()
    }

    pub fn tell_tools_changed(&self) {
        self.live_sessions().iter().for_each(|session| session.tell_tools_changed());
    }

    /// What was allowed for a conversation of the gate's own making ends with it.
    pub fn end_conversation(&self, id: &str) {
        if let (Some((sandbox, _)), None) = (self.sandbox.get(), &self.conversation) {
            sandbox.report_ended(self.asker.agent, &Conversation { id: id.to_owned(), generation: 0 });
        }
    }

    async fn watch(self: Arc<Self>) {
        let mut rules = self.rules_stamp();
        for tick in (0..SLOW_TICKS).cycle() {
            self.trust.review(&self);
            tokio::time::sleep(TICK).await;
            let is_slow_tick = tick == SLOW_TICKS - 1;
            if is_slow_tick {
                *self.origin.locked() = self.asker.origin();
                self.live_sessions();
            }
            let Some((sandbox, _)) = self.sandbox.get() else { continue };
            // Only a link brings a remote sandbox its revocations.
            if is_slow_tick && sandbox.is_remote() {
                sandbox.wake_link();
            }
            let has_new_rules = std::mem::replace(&mut rules, self.rules_stamp()) != rules;
            if has_new_rules || (is_slow_tick && !self.catalog.locked().hidden.is_empty()) {
                let tools = self.catalog.locked().tools.clone();
                let denied = self.denied_among(&tools);
                if std::mem::replace(&mut self.catalog.locked().hidden, denied.clone()) != denied {
                    self.tell_tools_changed();
                }
            }
        }
    }

    pub async fn shut_down(&self) {
        futures_util::future::join_all(self.live_sessions().iter().map(|session| session.close())).await;
        if let Some((sandbox, _)) = self.sandbox.get() {
            sandbox.send_last_news();
        }
    }
}
