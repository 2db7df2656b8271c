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
use tokio::task::block_in_place;

use super::calls::Wanted;
use super::reply::Line;
use super::request::Request;
use super::servers::Server;
use super::{Gate, Runner, caller};
use crate::decide::{Hearing, Submission, secrets_in_environment};
use crate::mcp::preflight;
use crate::standing::Standing;
use crate::{Approval, Asker, Refusal, link};

/// What a caller says to an approval request. It counts only as far as the person lets it.
#[derive(Clone)]
pub enum Say {
    Yes,
    No { name: String, reason: Option<String> },
}

/// What the hearings of one turn share.
pub struct Hearings {
    pub gate: Arc<Gate>,
    pub runner: Runner,
    pub servers: Vec<Server>,
    pub session: Option<String>,
    pub line: Line,
    pub caller: Option<Digest>,
    secrets: Vec<Known>,
}

impl Hearings {
    pub fn new(gate: Arc<Gate>, request: &Request, runner: Runner, servers: Vec<Server>, line: Line) -> Self {
        let of_servers = servers.iter().flat_map(|server| server.secrets.clone());
        let secrets = of_servers.chain(request.address.secrets()).chain(secrets_in_environment()).collect();
        Self { gate, runner, servers, session: None, line, caller: request.caller, secrets }
    }

    fn origin(&self) -> Result<Origin, Refusal> {
        Asker { session: self.session.clone(), ..self.gate.asker.clone() }.origin_in(&self.gate.sandbox)
    }

    pub fn server(&self, label: &str) -> Result<&Server, Refusal> {
        let unknown = || Refusal::BadInput(format!("the request's tools have no server “{}”", one_line(label, 60)));
        self.servers.iter().find(|server| server.label == label).ok_or_else(unknown)
    }

    /// Only work that may wait for the link gives up its thread. If every call did, threads would pile up.
    fn with_rules<T>(&self, work: impl FnOnce() -> T) -> T {
        if link::has_current_rules(&self.gate.sandbox) { work() } else { block_in_place(work) }
    }

    fn open(&self, wanted: &Wanted, say: Option<&Say>) -> Result<(Hearing, Arguments), Refusal> {
        let (server, args) = (self.server(&wanted.label)?, Arguments::parse(&wanted.arguments)?);
        let definition = server.definition(&wanted.name);
        let tool =
            McpTool { definition: Some(definition.digest), ..McpTool::new(&wanted.label, &wanted.name, Naming::Exact) };
        let listed = match self.runner {
            Runner::Gate => server.listed.iter().map(|tool| tool.definition().digest).collect(),
            Runner::Upstream => vec![definition.digest],
        };
        let sight = Sight { definition: Some(definition), listed: Some(listed), ..Sight::default() };
        let submission = Submission::new(self.origin()?, Call { action: Action::Mcp(tool), args: args.clone() });
        let submission = Submission { sight, secrets: Some(&self.secrets), ..submission };
        let mut hearing = self.with_rules(|| Hearing::open(&self.gate.sandbox, submission))?;
        match say.cloned() {
            Some(Say::No { name, reason }) => hearing.refuse(Refusal::Denied(Authority::Caller { name, reason })),
            _ if self.runner == Runner::Gate && server.tool(&wanted.name).is_none() => {
                hearing.refuse(Refusal::BadInput("the server no longer offers this tool".into()));
            }
            Some(Say::Yes) => {
                if let Some(name) = self.entitled(&hearing, &args) {
                    hearing.standing.settled = Some(Ok(Authority::Caller { name, reason: None }));
                }
            }
            None => {}
        }
        Ok((hearing, args))
    }

    fn entitled(&self, hearing: &Hearing, args: &Arguments) -> Option<String> {
        caller::entitled(&self.gate.sandbox, self.caller?, hearing, args)
    }

    /// A call that does is never written to disk.
    pub fn holds_a_secret(&self, wanted: &Wanted) -> bool {
        !matches!(Arguments::parse(&wanted.arguments).and_then(|args| content::screen(&args, &self.secrets)), Ok(None))
    }

    /// The caller's name, if this call is the caller's to answer.
    pub fn left_to_caller(&self, wanted: &Wanted) -> Option<String> {
        self.caller.filter(|_| !self.holds_a_secret(wanted))?;
        self.open(wanted, None).ok().and_then(|(hearing, args)| self.entitled(&hearing, &args))
    }

    /// Puts the call to the person, if it needs them. All the calls of a response do this side by side.
    pub async fn consult(&self, wanted: &Wanted, say: Option<&Say>) -> Option<Hearing> {
        let (hearing, _) = self.open(wanted, say).ok().filter(|(it, _)| it.needs_a_person())?;
        self.wait(hearing).await.ok()
    }

    async fn wait(&self, mut hearing: Hearing) -> Result<Hearing, Refusal> {
        let (gate, line) = (self.gate.clone(), self.line.clone());
        let waiting = tokio::task::spawn_blocking(move || {
            line.holding(|| hearing.wait(&gate.sandbox, gate.patience, &|| line.has_hung_up()));
            hearing
        });
        waiting.await.map_err(|error| Refusal::Failed(error.to_string()))
    }

    /// The last word, by the rules as they are now: other calls may have kept this one waiting.
    pub async fn conclude(
        &self,
        wanted: &Wanted,
        say: Option<&Say>,
        consulted: Option<Hearing>,
    ) -> Result<Approval, Refusal> {
        let mut hearing = match consulted {
            Some(mut hearing) if hearing.is_allowed() => {
                let args = Arguments::parse(&wanted.arguments)?;
                let standing = Standing::of(&self.gate.sandbox, &hearing.request, Some(&args));
                if let Err(refusal) = standing.and_then(|standing| standing.settled.transpose()) {
                    hearing.refuse(refusal);
                }
                hearing
            }
            Some(refused) => refused,
            None => self.open(wanted, say)?.0,
        };
        if hearing.needs_a_person() {
            hearing = self.wait(hearing).await?;
        }
        if hearing.is_allowed() {
            match self.preflight(self.server(&wanted.label)?).await {
                Ok(seen) => seen.into_iter().for_each(|seen| hearing.observe(seen)),
                Err(refusal) => hearing.refuse(refusal),
            }
        }
        if hearing.is_allowed() && self.line.has_hung_up() {
            hearing.refuse(Refusal::Cancelled);
        }
        self.close(hearing)
    }

    fn close(&self, hearing: Hearing) -> Result<Approval, Refusal> {
        hearing.close_and_report(&self.gate.sandbox)
    }

    /// `None` if the person has set none for this server.
    async fn preflight(&self, server: &Server) -> Result<Option<Observation>, Refusal> {
        let Some(client) = &server.client else { return Ok(None) };
        let setting =
            self.with_rules(|| preflight::setting(&self.gate.sandbox, &server.label, !server.secrets.is_empty()))?;
        let Some(setting) = setting else { return Ok(None) };
        Ok(client.preflight(&setting).await)
    }

    /// Before any credentials go to a server, from here or from the upstream.
    pub async fn admit_servers(&self) -> Result<(), Refusal> {
        for server in &self.servers {
            let Some(seen) = self.preflight(server).await?.filter(Observation::refuses) else { continue };
            let call = preflight::connecting(&server.label, &server.place)?;
            let mut hearing = Hearing::open_offline(&self.gate.sandbox, Submission::new(self.origin()?, call))?;
            hearing.observe(seen);
            return self.close(hearing).map(drop);
        }
        Ok(())
    }

    /// Each label and tool that the model is told of: all that are listed, less those that a rule denies outright.
    pub fn offered(&self) -> Result<Vec<(&str, &str)>, Refusal> {
        let origin = self.origin()?;
        let is_denied = |label: &str, name: &str| {
            let call =
                Call { action: Action::Mcp(McpTool::new(label, name, Naming::Exact)), args: Arguments::default() };
            let submission = Submission { secrets: Some(&[]), ..Submission::new(origin.clone(), call) };
            Hearing::open_offline(&self.gate.sandbox, submission).is_ok_and(|it| it.standing.is_denied_outright)
        };
        let all = self.servers.iter().flat_map(|server| server.listed.iter().map(|tool| (&*server.label, &*tool.name)));
        Ok(all.filter(|(label, name)| !is_denied(label, name)).collect())
    }
}
