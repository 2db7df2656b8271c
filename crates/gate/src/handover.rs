//! How a hook and an MCP gate that both see one call ask the person once.
//!
//! A running MCP gate announces itself, with its tools' true names. The hook then leaves a ticket for each call that
//! it lets through. A ticket allows nothing by itself: the gate checks the signed decision in it, or else judges the
//! call again in the hook's session.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, McpTool, Naming, Origin, ProjectId};
use countersign_core::id::{CallId, Digest};
use countersign_core::message::{Authority, Binding, Decision, Outcome, Request};
use countersign_core::part::Part;
use countersign_core::rule::{flattened, rewritten};
use countersign_core::signed::Signed;
use countersign_home::files::{self, Lock};
use countersign_home::now;
use serde::{Deserialize, Serialize};

use crate::rulebook::Rulebook;
use crate::servers::Given;
use crate::{Approval, Refusal, Sandbox};

const GATES: &str = "mcp-gates";
pub(crate) const TICKETS: &str = "tickets-1";
pub(crate) const TICKET_LIFE: Duration = Duration::from_secs(10 * 60);

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Announcement {
    pub from_repository: bool,
    pub given: Option<Given>,
    pub tools: Vec<String>,
}

/// An MCP gate is running for as long as this exists.
pub(crate) struct Presence {
    path: PathBuf,
    _lock: File,
}

fn announcement_path(sandbox: &Sandbox, project: &ProjectId, server: &str) -> PathBuf {
    sandbox.path(&format!("{GATES}/{}.json", Digest::of_json(&(project, server))))
}

impl Presence {
    pub fn begin(sandbox: &Sandbox, project: &ProjectId, server: &str) -> Result<Self, Refusal> {
        files::create_folder(&sandbox.path(GATES))?;
        let path = announcement_path(sandbox, project, server);
        Ok(Self { _lock: files::lock(&path.with_extension("lock"), Lock::Shared)?, path })
    }

    pub fn announce(&self, announcement: &Announcement) {
        if files::read_versioned(&self.path).ok().flatten().as_ref() != Some(announcement) {
            // Without it the person may be asked twice, and nothing worse.
            let _ = files::replace(&self.path, &files::versioned(announcement));
        }
    }
}

/// `None` unless a gate for that server is running.
fn announced(sandbox: &Sandbox, project: &ProjectId, server: &str) -> Option<Announcement> {
    let path = announcement_path(sandbox, project, server);
    let is_running = File::open(path.with_extension("lock")).is_ok_and(|lock| lock.try_lock().is_err());
    is_running.then(|| files::read_versioned(&path).ok().flatten().unwrap_or_default())
}

pub(crate) fn given_to_gates(sandbox: &Sandbox, project: &ProjectId) -> Vec<Given> {
    let still_given = |path: PathBuf| {
        let given = files::read_versioned::<Announcement>(&path).ok()??.given?;
        announced(sandbox, project, &given.name)?.given
    };
    files::listing(&sandbox.path(GATES)).into_iter().filter_map(still_given).collect()
}

pub(crate) fn listed_tools(sandbox: &Sandbox, project: &ProjectId, server: &str) -> Option<Vec<String>> {
    announced(sandbox, project, server).map(|announced| announced.tools).filter(|tools| !tools.is_empty())
}

/// Completes `tool` with what a running MCP gate knows of it, and returns whether there is one.
pub(crate) fn consult_gate(sandbox: &Sandbox, project: &ProjectId, tool: &mut McpTool) -> bool {
    let Some(announced) = announced(sandbox, project, &tool.server) else { return false };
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

#[derive(Serialize, Deserialize)]
struct Ticket {
    /// Without its arguments, which the gate has.
    request: Request,
    decision: Option<Signed>,
}

/// What the hook made of a call.
pub(crate) struct Earlier {
    pub origin: Origin,
    pub answer: Option<Authority>,
}

fn ticket_folder(sandbox: &Sandbox, project: &ProjectId, tool: &McpTool, args: &Arguments) -> PathBuf {
    let name = Digest::of_json(&(project, &tool.server, flattened(&tool.tool), args.digest()));
    sandbox.path(&format!("{TICKETS}/{name}"))
}

pub(crate) fn leave_ticket(sandbox: &Sandbox, approval: &Approval) {
    let request = &approval.request;
    let Action::Mcp(tool) = &request.call.action else { return };
    let has_secret = request.parts.iter().any(|part| matches!(part, Part::Secret { .. }));
    let args = if has_secret { request.call.args.clone() } else { Arguments::default() };
    let call = Call { action: request.call.action.clone(), args };
    let ticket = Ticket { request: Request { call, ..request.clone() }, decision: approval.decision.clone() };
    let folder = ticket_folder(sandbox, &request.origin.project.id, tool, approval.arguments());
    let write = || {
        files::create_folder(&folder).ok()?;
        let mut file = files::private().create_new(true).open(folder.join(request.id.to_string())).ok()?;
        file.write_all(countersign_core::to_json(&ticket).as_bytes()).ok()
    };
    // A gate may remove the folder as it takes another ticket.
    write().or_else(write);
}

pub(crate) fn take_ticket(sandbox: &Sandbox, project: &ProjectId, tool: &McpTool, args: &Arguments) -> Option<Earlier> {
    let folder = sandbox.path(TICKETS).exists().then(|| ticket_folder(sandbox, project, tool, args))?;
    let take = |path: PathBuf| {
        let ticket: Ticket = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
        let left = files::age(&path).unwrap_or_default();
        fs::remove_file(&path).ok().filter(|()| left < TICKET_LIFE).map(|()| ticket)
    };
    let ticket = files::listing(&folder).into_iter().find_map(take)?;
    let _ = fs::remove_dir(&folder);
    let answer = ticket.answer(sandbox, tool, args);
    Some(Earlier { origin: ticket.request.origin, answer })
}

impl Ticket {
    /// The person's yes, if it was for this very call and has not been taken over before.
    fn answer(&self, sandbox: &Sandbox, tool: &McpTool, args: &Arguments) -> Option<Authority> {
        let (signed, request) = (self.decision.as_ref()?, &self.request);
        let Action::Mcp(asked) = &request.call.action else { return None };
        let is_same_name = asked.tool == tool.tool
            || (asked.naming != Naming::Exact && flattened(&asked.tool) == flattened(&tool.tool));
        if asked.server != tool.server || asked.from_repository != tool.from_repository || !is_same_name {
            return None;
        }
        let vouches = |part: &Part| matches!(part, Part::Secret { arguments, .. } if *arguments == args.digest());
        let shown = if request.parts.iter().any(vouches) { &request.call.args } else { args };
        let binding = Binding { arguments: shown.digest(), ..request.binding(sandbox.id) };
        take_over(sandbox, signed, &binding, "gate")
    }
}

/// The person's yes to the call that `binding` describes, unless `taker` has had it before.
pub(crate) fn take_over(sandbox: &Sandbox, signed: &Signed, binding: &Binding, taker: &str) -> Option<Authority> {
    let decision = Decision::check(signed, binding, &Rulebook::of(sandbox).ok()??.header().devices, now()).ok()?;
    let Outcome::Allowed(by @ Authority::Person { .. }) = decision.outcome else { return None };
    is_first_use(sandbox, binding.request, taker).then_some(by)
}

pub(crate) fn is_first_use(sandbox: &Sandbox, request: CallId, taker: &str) -> bool {
    let used = sandbox.path_in(crate::wait::USED, Digest::of_json(&(request, taker)));
    used.is_ok_and(|used| matches!(files::mark_once(&used), Ok(true)))
}
