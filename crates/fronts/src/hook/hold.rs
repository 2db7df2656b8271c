//! One call, from what the hook saw of it to the reply.

use std::sync::Arc;

use countersign_agents::dialects::checks::{LiftedBy, Prompts};
use countersign_agents::dialects::{Agent, Payload, Reply, SeenCall};
use countersign_agents::running::Running;
use countersign_core::activity::Activity;
use countersign_core::agent_check::AgentCheck;
use countersign_core::message::{Authority, Request};
use countersign_core::part::Part;
use countersign_gate::{Approval, Asked, Question, Refusal, Sandbox};

use super::lasting_shell::LastingShell;
use super::{Run, question};
use crate::checkpoints::{self, AT_ONCE};

/// One event that needs an answer.
pub struct Hold<'a> {
    pub run: &'a Run,
    pub agent: &'static Agent,
    pub payload: &'a Payload<'a>,
    /// It tells this hook from others that the agent may run for the same event.
    pub entry: String,
    pub sandbox: &'a Arc<Sandbox>,
}

impl Hold<'_> {
    pub fn wait(&self, asked: Asked, is_cancelled: &dyn Fn() -> bool) -> Result<Approval, Refusal> {
        match asked {
            Asked::Allowed(approval) => Ok(approval),
            Asked::Refused(refusal) => Err(refusal),
            Asked::Pending(pending) => {
                let (limits, spent) = (self.run.limits(), self.run.started.elapsed());
                pending.wait_in_spells(
                    limits.wait.saturating_sub(spent),
                    limits.life.saturating_sub(spent),
                    is_cancelled,
                )
            }
        }
    }

    fn ask_among_hooks(&self, question: Question<'_>) -> Asked {
        let checkpoint = Some(checkpoints::hooks(&question.origin, AT_ONCE).as_peer(self.entry.clone()));
        self.sandbox.ask(Question { checkpoint, ..question })
    }

    pub fn call(&self, seen: &SeenCall) -> Result<Reply, Refusal> {
        let agents_origin = self.sandbox.origin_of(&seen.asker)?;
        let (question, has_gate) = question::about(self.agent, self.sandbox, seen, agents_origin.clone());
        for server in &seen.starts {
            let asked = self.ask_among_hooks(Question::new(question.origin.clone(), server.call()));
            let _ = self.wait(asked, &|| false)?.spend()?;
        }
        let (are_on, payload) = (self.agent.checks.are_on, self.payload);
        let asked = self.ask_among_hooks(Question {
            agent_check: seen.checks.caution.clone().map(AgentCheck::Caution),
            checks_are_on: Some(&move || are_on.is_some_and(|are_on| are_on(payload))),
            ..question
        });
        let approval = self.wait(self.offering(asked, seen), &|| false)?;
        let parts = (!approval.is_edited()).then(|| &approval.request().parts[..]);
        if seen.follows_the_shell
            && let Err(refusal) = LastingShell::of(self.sandbox, &agents_origin).note_command(seen, parts)
        {
            return Err(approval.refuse(refusal));
        }
        let lifts_checks = lifts_checks(&approval, seen.checks.lifted_by);
        let (approved, amended) = self.spend(approval, seen)?;
        let origin = &approved.request().origin;
        self.tell_if_it_asks(seen, origin);
        if has_gate {
            approved.pass_on(&countersign_mcp::checkpoint());
        }
        if Running(self.sandbox.folder()).editors_servers(origin).is_some() {
            approved.pass_on(&checkpoints::permission(origin));
            approved.pass_on(&checkpoints::editor(origin));
        } else if matches!(approved.by(), Authority::Person { .. }) && seen.checks.lifted_by != LiftedBy::Nobody {
            let prompt = checkpoints::prompt(origin, &seen.checks.mode);
            match (self.agent.checks.prompts, approved.request().call.action.kind()) {
                (Prompts::AfterTheCall, _) => approved.pass_on(&prompt),
                (Prompts::InSteps, "write" | "mcp") => approved.pass_on(&prompt.unsealed()),
                _ => {}
            }
        } else if self.agent.checks.prompts == Prompts::AfterTheCall {
            // The person's yes to an earlier call, for which no prompt came, is no answer for this one.
            approved.withdraw_earlier(&checkpoints::prompt(origin, &seen.checks.mode));
        }
        Ok(amended.map_or(if lifts_checks { Reply::Allow } else { Reply::NoOpinion }, Reply::AllowAmended))
    }
}

/// Whether the agent may be told yes, and so skip its own checks.
pub fn lifts_checks(approval: &Approval, lifted_by: LiftedBy) -> bool {
    match lifted_by {
        LiftedBy::Nobody => false,
        _ if matches!(approval.by(), Authority::Person { .. }) => true,
        LiftedBy::Person => false,
        LiftedBy::RuleIfItReads => approval.is_by_rules() && only_reads(approval.request()),
        LiftedBy::Rule => approval.is_by_rules(),
    }
}

fn only_reads(Request { parts, origin, .. }: &Request) -> bool {
    let reads = |part: &Part| matches!(part.activity(origin), Some(Activity::Looks | Activity::ReadsElsewhere));
    parts
        .iter()
        .all(|part| reads(part) || (part.needs_no_allow() && !matches!(part, Part::Touches(_) | Part::Command(_))))
}
