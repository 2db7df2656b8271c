//! What all of one MCP gate's sessions share, and the watch that it keeps on the rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, McpTool, Naming, Origin, Session as Conversation, SessionKey};
use countersign_core::definition::Sight;
use countersign_core::message::{Check, Event};
use countersign_core::preflight::Preflight;
use countersign_home::Home;
use countersign_home::files::Stamp;

use super::catalog::{Catalog, Tool};
use super::held::Holds;
use super::session::Session;
use super::trust::Trust;
use super::{Options, Server, preflight};
use crate::decide::{Hearing, Submission};
use crate::handover::{Announcement, Presence};
use crate::link;
use crate::locked::Locked;
use crate::servers::Given;
use crate::{Asker, Refusal, Sandbox, journal};

const TICK: Duration = Duration::from_millis(250);
/// In ticks: how often the project is looked at again, and with it any rule that may have expired.
const SLOW_TICKS: u32 = 20;

pub struct Gate {
    pub name: String,
    pub home: Home,
    pub patience: Duration,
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
    has_news: AtomicBool,
}

impl Gate {
    pub fn start(home: &Home, options: Options) -> Result<Arc<Self>, Refusal> {
        let Options { name, target, given, asker, patience, .. } = options;
        let origin = asker.origin();
        let gate = Arc::new(Self {
            trust: Trust::new(home, &name, target, &origin)?,
            name,
            home: home.clone(),
            patience,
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
            has_news: AtomicBool::new(false),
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
        let sandbox = Sandbox::open(&self.home)?;
        let presence = Presence::begin(&sandbox, &self.origin(None).project.id, &self.name).ok();
        let (sandbox, _) = self.sandbox.get_or_init(|| (Arc::new(sandbox), presence));
        self.announce(Vec::new());
        Ok(sandbox)
    }

    pub fn rules_stamp(&self) -> Option<Stamp> {
        self.sandbox.get().and_then(|(sandbox, _)| sandbox.rules().stamp())
    }

    pub fn announce(&self, tools: Vec<String>) {
        if let Some((_, Some(presence))) = self.sandbox.get() {
            let (from_repository, given) = (self.trust.is_repositorys(), self.given.clone());
            presence.announce(&Announcement { from_repository, given, tools });
        }
    }

    pub fn origin(&self, conversation: Option<&str>) -> Origin {
        let session = conversation.map(|id| Conversation { id: id.to_owned(), generation: 0 });
        Origin { session, ..self.origin.locked().clone() }
    }

    pub fn mcp_tool(&self, name: &str, tool: Option<&Tool>) -> McpTool {
        let definition = tool.map(|tool| tool.definition.digest);
        McpTool {
            from_repository: self.trust.is_repositorys(),
            definition,
            ..McpTool::new(&self.name, name, Naming::Exact)
        }
    }

    pub fn submission(&self, origin: Origin, name: &str, args: Arguments, tool: Option<&Tool>) -> Submission<'static> {
        let sight = Sight { definition: tool.map(|tool| tool.definition.clone()), ..Sight::default() };
        let call = Call { action: Action::Mcp(self.mcp_tool(name, tool)), args };
        Submission { sight, secrets: Some(&[]), ..Submission::new(origin, call) }
    }

    /// Judging a tool with its definition also pins the rules that allow it by name.
    pub fn denied_among(&self, tools: &BTreeMap<String, Arc<Tool>>) -> BTreeSet<String> {
        let Ok(sandbox) = self.sandbox() else { return BTreeSet::new() };
        link::refresh_rules(sandbox);
        let is_denied = |name: &str, tool: &Tool| {
            let submission = self.submission(self.origin(None), name, Arguments::default(), Some(tool));
            Hearing::open_offline(sandbox, submission).is_ok_and(|hearing| hearing.standing.is_denied_outright)
        };
        let denied = tools.iter().filter(|(name, tool)| is_denied(name, tool)).map(|(name, _)| name.clone()).collect();
        self.has_news.fetch_or(journal::has_news(sandbox), Ordering::Relaxed);
        denied
    }

    /// Ends a hearing. Its record goes to the approver at the next tick.
    pub fn close(&self, hearing: Hearing) -> Result<crate::Approval, Refusal> {
        self.has_news.store(true, Ordering::Relaxed);
        hearing.close(self.sandbox()?)
    }

    /// Records a refusal that no rule or person gave.
    pub fn record(&self, submission: Submission<'_>, refuse: impl FnOnce(&mut Hearing)) {
        if let Ok(mut hearing) = self.sandbox().and_then(|sandbox| Hearing::open_offline(sandbox, submission)) {
            refuse(&mut hearing);
            let _ = self.close(hearing);
        }
    }

    pub fn preflight_for(&self, server: &Server) -> Result<Option<Preflight>, Refusal> {
        let Some(url) = server.url() else { return Ok(None) };
        let has_credentials = server.credentials.are_set(url);
        match self.sandbox() {
            Ok(sandbox) => preflight::setting(sandbox, &self.name, has_credentials),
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
        let refusal = Refusal::by_check(Check::Preflight, &seen);
        let call = preflight::connecting(&self.name, &server.place)?;
        self.record(Submission::new(self.origin(None), call), |hearing| hearing.observe(seen));
        Err(refusal)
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
            let key = SessionKey::new(sandbox.id, self.asker.agent, &Conversation { id: id.to_owned(), generation: 0 });
            self.has_news.fetch_or(journal::append(sandbox, &Event::SessionEnded(key)).is_ok(), Ordering::Relaxed);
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
            if self.has_news.swap(false, Ordering::Relaxed) || (is_slow_tick && !sandbox.is_local) {
                let _ = link::ensure_running(sandbox);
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
        if let Some((sandbox, _)) = self.sandbox.get().filter(|(sandbox, _)| journal::has_news(sandbox)) {
            let _ = link::ensure_running(sandbox);
        }
    }
}
