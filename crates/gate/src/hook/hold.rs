//! One call, from what the hook saw of it to the reply.

use std::path::PathBuf;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, McpTool, Origin, Project};
use countersign_core::id::Digest;
use countersign_core::message::Authority;
use countersign_home::files;

use super::twins::{Earlier, Turn};
use super::{JUST_APPROVED, Run, adjourned};
use crate::agents::{Agent, Reply, Sighting, names};
use crate::decide::{Hearing, Submission};
use crate::voucher::{self, Issuer};
use crate::{Asker, Refusal, Sandbox, handover, paths};

/// The project of the MCP gate that will see the call too. An agent's servers stay where it began, wherever it goes.
fn find_gate(sandbox: &Sandbox, asker: &Asker, project: &Project, tool: &mut McpTool) -> Option<Project> {
    let elsewhere = asker.workspace.iter().filter(|workspace| paths::text(workspace) != project.root);
    let began_in = elsewhere.map(|workspace| Asker { directory: workspace.clone(), ..asker.clone() }.origin().project);
    began_in.chain([project.clone()]).find(|project| handover::consult_gate(sandbox, &project.id, tool))
}

/// With whether an MCP gate will see the call too. It is then judged in that gate's project.
fn submission(
    agent: &'static Agent,
    sandbox: &Sandbox,
    mut sighting: Sighting,
) -> Result<(Submission<'static>, bool), Refusal> {
    let mut origin = sighting.asker.origin_in(sandbox)?;
    names::identify(agent, sandbox, &origin, &mut sighting);
    let Sighting { mut call, folder, doubt, asker, .. } = sighting;
    if let Some(folder) = folder {
        let in_home =
            folder.strip_prefix('~').zip(origin.user_home.as_ref()).map(|(rest, home)| format!("{home}{rest}"));
        origin.directory = paths::text(&paths::physical(
            &paths::native(&origin.directory).join(paths::native(&in_home.unwrap_or(folder))),
        ));
    }
    let gate = match &mut call.action {
        Action::Mcp(tool) => find_gate(sandbox, &asker, &origin.project, tool),
        _ => None,
    };
    let has_gate = gate.map(|project| origin.project = project).is_some();
    Ok((Submission { further_part: doubt, ..Submission::new(origin, call) }, has_gate))
}

/// `entry` tells this hook from others that the agent may run for the same call.
pub fn hold(
    run: &Run,
    agent: &'static Agent,
    entry: &str,
    sandbox: &Sandbox,
    sighting: Sighting,
) -> Result<Reply, Refusal> {
    let (submission, has_gate) = submission(agent, sandbox, sighting)?;
    let (mut hearing, mut turn) = (Hearing::open(sandbox, submission)?, None);
    let follows_acp = voucher::redeem(sandbox, &mut hearing);
    if hearing.needs_a_person() {
        let limits = run.limits();
        let mine = Turn::take(sandbox, &hearing.request, entry, run.started + limits.wait)?;
        match mine.earlier(&hearing.request) {
            Some(Earlier::Refused(reason)) => return Ok(Reply::Refuse(reason)),
            Some(Earlier::Allowed(by)) => hearing.follow(Some(&by)),
            // Another of our hooks is still asking, and has used up this one's time.
            None if run.started.elapsed() >= limits.wait && mine.is_another_asking() => {
                let unanswered = Refusal::Unanswered { waited: limits.wait, discarded: None };
                return if limits.life > limits.wait {
                    Ok(Reply::Refuse(adjourned::instructions()))
                } else {
                    Err(unanswered)
                };
            }
            None if adjourned::wait(sandbox, &mut hearing, &limits, run.started)? => {
                let reason = adjourned::instructions();
                mine.leave_refusal(&reason);
                hearing.adjourn();
                return Ok(Reply::Refuse(reason));
            }
            None => turn = Some(mine),
        }
    }
    let result = hearing.close_and_report(sandbox);
    turn.inspect(|turn| turn.leave(&result));
    let approval = result?;
    if !follows_acp {
        voucher::leave(sandbox, Issuer::Hook, &approval);
    }
    if has_gate && (approval.decision.is_some() || !matches!(approval.by(), Authority::Person { .. })) {
        handover::leave_ticket(sandbox, &approval);
    }
    Ok(match approval.by() {
        Authority::Rule { .. } => Reply::Allow,
        Authority::Person { .. } => {
            let mark =
                approval_mark(sandbox, &approval.request.origin, &approval.request.call.action, approval.arguments());
            let _ = mark.map(|mark| files::private().create(true).open(mark));
            Reply::Allow
        }
        _ => Reply::NoOpinion,
    })
}

fn approval_mark(sandbox: &Sandbox, origin: &Origin, action: &Action, args: &Arguments) -> Result<PathBuf, Refusal> {
    sandbox.path_in(JUST_APPROVED, Digest::of_json(&(&origin.agent, &origin.session, action, args.digest())))
}

pub fn was_approved(agent: &'static Agent, sandbox: &Sandbox, sighting: Sighting) -> Result<bool, Refusal> {
    let (submission, _) = submission(agent, sandbox, sighting)?;
    let mark = approval_mark(sandbox, &submission.origin, &submission.call.action, &submission.call.args)?;
    if std::fs::remove_file(mark).is_ok() {
        return Ok(true);
    }
    let hearing = Hearing::open_offline(sandbox, submission)?;
    Ok(matches!(hearing.standing.settled, Some(Ok(Authority::Rule { .. }))))
}
