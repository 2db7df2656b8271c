//! One call, from what the hook saw of it to the reply.

use std::sync::Arc;

use countersign_agents::dialects::{Agent, Reply, SeenCall, names};
use countersign_agents::running::Running;
use countersign_core::call::{Action, McpTool, Project};
use countersign_core::files::{native, path_text};
use countersign_core::message::Authority;
use countersign_gate::{Asked, Question, Refusal, Sandbox};
use countersign_home::Asker;
use countersign_home::disk::physical;

use super::Run;
use crate::checkpoints::{self, AT_ONCE};

/// The project of the MCP gate that will see the call too. An agent's servers stay where it began, wherever it goes.
fn find_gate(running: Running<'_>, asker: &Asker, project: &Project, tool: &mut McpTool) -> Option<Project> {
    let elsewhere = asker.workspace.iter().filter(|workspace| path_text(workspace) != project.root);
    let began_in = elsewhere.map(|workspace| Asker { directory: workspace.clone(), ..asker.clone() }.origin().project);
    began_in.chain([project.clone()]).find(|project| running.consult_gate(&project.id, tool))
}

/// With whether an MCP gate will see the call too. It is then judged in that gate's project.
fn question(
    agent: &'static Agent,
    sandbox: &Sandbox,
    mut seen: SeenCall,
) -> Result<(Question<'static>, bool), Refusal> {
    let (mut origin, running) = (sandbox.origin_of(&seen.asker)?, Running(sandbox.folder()));
    names::identify(agent, running, &origin, &mut seen);
    let SeenCall { mut call, folder, doubt, asker, .. } = seen;
    if let Some(folder) = folder {
        let in_home =
            folder.strip_prefix('~').zip(origin.user_home.as_ref()).map(|(rest, home)| format!("{home}{rest}"));
        origin.directory = path_text(&physical(&native(&origin.directory).join(native(&in_home.unwrap_or(folder)))));
    }
    let gate = match &mut call.action {
        Action::Mcp(tool) => find_gate(running, &asker, &origin.project, tool),
        _ => None,
    };
    let has_gate = gate.is_some();
    if let Some(project) = gate {
        origin.project = project;
    }
    Ok((Question { further_part: doubt, ..Question::new(origin, call) }, has_gate))
}

/// `entry` tells this hook from others that the agent may run for the same call.
pub fn hold(
    run: &Run,
    agent: &'static Agent,
    entry: String,
    sandbox: &Arc<Sandbox>,
    seen: SeenCall,
) -> Result<Reply, Refusal> {
    let (question, has_gate) = question(agent, sandbox, seen)?;
    let checkpoint = Some(checkpoints::hooks(&question.origin, AT_ONCE).as_peer(entry));
    let approval = match sandbox.ask(Question { checkpoint, ..question }) {
        Asked::Allowed(approval) => approval,
        Asked::Refused(refusal) => return Err(refusal),
        Asked::Pending(pending) => {
            let (limits, spent) = (run.limits(), run.started.elapsed());
            pending.wait_in_spells(limits.wait.saturating_sub(spent), limits.life.saturating_sub(spent), &|| false)?
        }
    };
    let approved = approval.spend()?;
    let origin = &approved.request().origin;
    if has_gate {
        approved.pass_on(&countersign_mcp::checkpoint());
    }
    if Running(sandbox.folder()).editors_servers(origin).is_some() {
        approved.pass_on(&checkpoints::permission(origin));
        approved.pass_on(&checkpoints::editor(origin));
    }
    Ok(match approved.by() {
        Authority::Rule { .. } => Reply::Allow,
        Authority::Person { .. } => {
            approved.pass_on(&checkpoints::prompt(origin));
            Reply::Allow
        }
        _ => Reply::NoOpinion,
    })
}

/// Answers the agent's own prompt, for a call that the person or a rule of theirs has allowed.
pub fn skip_prompt(agent: &'static Agent, sandbox: &Arc<Sandbox>, seen: SeenCall) -> Result<Reply, Refusal> {
    let (question, _) = question(agent, sandbox, seen)?;
    let checkpoint = Some(checkpoints::prompt(&question.origin));
    let Asked::Allowed(approval) = sandbox.ask(Question { checkpoint, is_recorded: true, ..question }) else {
        return Ok(Reply::NoOpinion);
    };
    Ok(match approval.spend()?.by() {
        Authority::Person { .. } | Authority::Rule { .. } => Reply::SkipPrompt,
        _ => Reply::NoOpinion,
    })
}
