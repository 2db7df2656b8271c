//! Takes the model's calls down the decision path, in the MCP gate's order: the rules and the person, the content
//! check, the preflight, and only then the call.

use std::sync::Arc;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, McpTool, Naming, Origin};
use countersign_core::content::{self, Known};
use countersign_core::definition::Sight;
use countersign_core::id::Digest;
use countersign_core::message::Authority;
use countersign_core::preflight::Observation;
use countersign_core::text::one_line;
use countersign_core::verdict::{Caller, Ruling};
use countersign_gate::{Approval, ApprovedCall, Asked, PendingCall, Question, Refusal, link};
use countersign_home::{Asker, secrets_in_environment};
use countersign_mcp::preflight;
use tokio::task::block_in_place;

use super::calls::Wanted;
use super::reply::Line;
use super::request::Request;
use super::servers::Server;
use super::{Runner, Service};

/// What a caller says to an approval request. It counts only as far as the person lets it.
#[derive(Clone)]
pub enum Say {
    Yes,
    No { name: String, reason: Option<String> },
}

/// What the calls of one turn share.
pub struct Asking {
    pub gate: Arc<Service>,
    pub runner: Runner,
    pub servers: Vec<Server>,
    pub session: Option<String>,
    pub line: Line,
    pub caller: Option<Digest>,
    secrets: Vec<Known>,
}

impl Asking {
    pub fn new(gate: Arc<Service>, request: &Request, runner: Runner, servers: Vec<Server>, line: Line) -> Self {
        let of_servers = servers.iter().flat_map(|server| server.secrets.clone());
        let secrets = of_servers.chain(request.address.secrets()).chain(secrets_in_environment()).collect();
        Self { gate, runner, servers, session: None, line, caller: request.caller, secrets }
    }

    fn origin(&self) -> Result<Origin, Refusal> {
        self.gate.sandbox.origin_of(&Asker { session: self.session.clone(), ..self.gate.asker.clone() })
    }

    pub fn server(&self, label: &str) -> Result<&Server, Refusal> {
        let unknown = || Refusal::BadInput(format!("the request's tools have no server “{}”", one_line(label, 60)));
        self.servers.iter().find(|server| server.label == label).ok_or_else(unknown)
    }

    /// Only work that may wait for the link gives up its thread. If every call did, threads would pile up.
    fn with_rules<T>(&self, work: impl FnOnce() -> T) -> T {
        if link::has_current_rules(&self.gate.sandbox) { work() } else { block_in_place(work) }
    }

    fn question(&self, wanted: &Wanted, says_yes: bool) -> Result<Question<'_>, Refusal> {
        let (server, args) = (self.server(&wanted.label)?, Arguments::parse(&wanted.arguments)?);
        let definition = server.definition(&wanted.name);
        let tool =
            McpTool { definition: Some(definition.digest), ..McpTool::new(&wanted.label, &wanted.name, Naming::Exact) };
        let listed = match self.runner {
            Runner::Gate => server.listed.iter().map(|tool| tool.definition().digest).collect(),
            Runner::Upstream => vec![definition.digest],
        };
        let sight = Sight { definition: Some(definition), listed: Some(listed), ..Sight::default() };
        let caller = self.caller.map(|key| Caller { key, says_yes });
        let question = Question::new(self.origin()?, Call { action: Action::Mcp(tool), args });
        Ok(Question { sight, secrets: Some(&self.secrets), caller, ..question })
    }

    fn ask(&self, wanted: &Wanted, say: Option<&Say>) -> Result<Asked, Refusal> {
        let (sandbox, question) = (&self.gate.sandbox, self.question(wanted, matches!(say, Some(Say::Yes)))?);
        if let Some(Say::No { name, reason }) = say.cloned() {
            return Err(sandbox.refuse(question, Refusal::Denied(Authority::Caller { name, reason })));
        }
        if self.runner == Runner::Gate && self.server(&wanted.label)?.tool(&wanted.name).is_none() {
            return Err(sandbox.refuse(question, Refusal::BadInput("the server no longer offers this tool".into())));
        }
        Ok(self.with_rules(|| sandbox.ask(question)))
    }

    /// A call that does is never written to disk.
    pub fn holds_a_secret(&self, wanted: &Wanted) -> bool {
        !matches!(Arguments::parse(&wanted.arguments).and_then(|args| content::screen(&args, &self.secrets)), Ok(None))
    }

    fn ruling(&self, wanted: &Wanted, says_yes: bool) -> Option<Ruling> {
        self.with_rules(|| link::refresh_rules(&self.gate.sandbox));
        Some(self.gate.sandbox.preview(self.question(wanted, says_yes).ok()?).ok()?.ruling)
    }

    /// The caller's name, if this call is the caller's to answer.
    pub fn left_to_caller(&self, wanted: &Wanted) -> Option<String> {
        if self.caller.is_none() || self.holds_a_secret(wanted) {
            return None;
        }
        match self.ruling(wanted, false)? {
            Ruling::Ask { caller } => caller,
            _ => None,
        }
    }

    /// All the calls of a response do this side by side. `None` unless it needs the person: the rest wait for their turn.
    pub async fn consult(&self, wanted: &Wanted, say: Option<&Say>) -> Option<Result<Approval, Refusal>> {
        if matches!(say, Some(Say::No { .. })) || !matches!(self.ruling(wanted, say.is_some())?, Ruling::Ask { .. }) {
            return None;
        }
        match self.ask(wanted, say) {
            Ok(Asked::Allowed(_)) => None,
            Ok(Asked::Pending(pending)) => Some(self.wait(pending).await),
            Ok(Asked::Refused(refusal)) | Err(refusal) => Some(Err(refusal)),
        }
    }

    async fn wait(&self, pending: PendingCall) -> Result<Approval, Refusal> {
        let line = self.line.clone();
        self.line.holding(pending.answer(self.gate.timeout, move || line.has_hung_up())).await
    }

    /// The last word, when the call's turn has come.
    pub async fn conclude(
        &self,
        wanted: &Wanted,
        say: Option<&Say>,
        consulted: Option<Result<Approval, Refusal>>,
    ) -> Result<ApprovedCall, Refusal> {
        let approval = match consulted {
            Some(answer) => answer?,
            None => match self.ask(wanted, say)? {
                Asked::Allowed(approval) => approval,
                Asked::Refused(refusal) => return Err(refusal),
                Asked::Pending(pending) => self.wait(pending).await?,
            },
        };
        let approval = match self.preflight(self.server(&wanted.label)?).await {
            Ok(Some(seen)) => approval.after_preflight(seen)?,
            Ok(None) => approval,
            Err(refusal) => return Err(approval.refuse(refusal)),
        };
        if self.line.has_hung_up() { Err(approval.refuse(Refusal::Cancelled)) } else { approval.spend() }
    }

    /// `None` if the person has set none for this server.
    async fn preflight(&self, server: &Server) -> Result<Option<Observation>, Refusal> {
        let Some(client) = &server.client else { return Ok(None) };
        let setting = self.with_rules(|| self.gate.sandbox.preflight_for(&server.label, !server.secrets.is_empty()))?;
        let Some(setting) = setting else { return Ok(None) };
        Ok(client.preflight(&setting).await)
    }

    /// Before any credentials go to a server, from here or from the upstream.
    pub async fn admit_servers(&self) -> Result<(), Refusal> {
        for server in &self.servers {
            let Some(seen) = self.preflight(server).await?.filter(Observation::refuses) else { continue };
            let call = preflight::connecting(&server.label, &server.place)?;
            return Err(self.gate.sandbox.refuse_after(Question::new(self.origin()?, call), seen));
        }
        Ok(())
    }

    /// Each label and tool that the model is told of: all that are listed, less those that a rule denies outright.
    pub fn offered(&self) -> Result<Vec<(&str, &str)>, Refusal> {
        let origin = self.origin()?;
        let is_denied = |label: &str, name: &str| {
            let call =
                Call { action: Action::Mcp(McpTool::new(label, name, Naming::Exact)), args: Arguments::default() };
            let question = Question { secrets: Some(&[]), ..Question::new(origin.clone(), call) };
            self.gate.sandbox.preview(question).is_ok_and(|judgement| judgement.denies_outright())
        };
        let all = self.servers.iter().flat_map(|server| server.listed.iter().map(|tool| (&*server.label, &*tool.name)));
        Ok(all.filter(|(label, name)| !is_denied(label, name)).collect())
    }
}
