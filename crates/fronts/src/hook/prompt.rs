//! Brings the agent's own prompt to the person. A rule answers only one that is routine.

use std::path::PathBuf;

use countersign_agents::dialects::checks::{Prompt, PromptKind, Prompts};
use countersign_agents::dialects::{Reply, SeenCall};
use countersign_agents::running::Running;
use countersign_core::agent_check::AgentCheck;
use countersign_core::call::Action;
use countersign_core::id::Digest;
use countersign_core::message::{Authority, Request};
use countersign_core::part::Part;
use countersign_core::same_call::CallIdentity;
use countersign_gate::{Approval, Asked, Question, Refusal};
use countersign_home::{Home, files};

use super::hold::{Hold, lifts_checks};
use super::question;
use crate::checkpoints::{self, AT_ONCE};

/// A file for each prompt that waits for the person, here and perhaps in the terminal too.
fn waiting_file(home: &Home, seen: &SeenCall) -> PathBuf {
    // Word of one question may come after the next has been asked.
    let questions = matches!(seen.call.action, Action::Tool { .. }).then(|| seen.call.args.pointer("/questions"));
    let call = (seen.asker.agent, &seen.asker.session, &seen.call.action, questions);
    home.path().join("prompts").join(Digest::of_json(&call).to_string())
}

/// The call has run, so any prompt for it was answered in the terminal.
pub fn close(home: &Home, seen: &SeenCall) {
    let _ = files::remove(&waiting_file(home, seen));
}

impl Hold<'_> {
    pub fn prompt(&self, Prompt { seen, kind }: &Prompt) -> Result<Reply, Refusal> {
        let origin = self.sandbox.origin_of(&seen.asker)?;
        // The ACP front is sent the same prompt.
        if Running(self.sandbox.folder()).editors_servers(&origin).is_some() {
            return Ok(Reply::NoOpinion);
        }
        let routine = AgentCheck::RoutinePrompt(format!("{} would ask about this itself", self.agent.title));
        let asked = match kind {
            PromptKind::Step => return self.step(seen),
            PromptKind::Routine => self.ask(seen, routine)?,
            PromptKind::Safety(why) => self.ask(seen, AgentCheck::SafetyPrompt(why.clone()))?,
            PromptKind::Either(why) => match self.ask(seen, routine)? {
                Asked::Allowed(approval) if approval.is_by_rules() => {
                    self.ask(seen, AgentCheck::SafetyPrompt(why.clone()))?
                }
                other => other,
            },
        };
        let approval = self.wait_beside_the_terminal(self.offering(asked, seen), seen)?;
        if !matches!(approval.by(), Authority::Person { .. }) {
            // History has the call from the hook that holds it. A rule that came while the person was asked answers nothing.
            let answers = matches!(kind, PromptKind::Routine) && approval.is_by_rules();
            return Ok(if answers { Reply::SkipPrompt } else { Reply::NoOpinion });
        }
        let (approved, amended) = self.spend(approval, seen)?;
        if self.agent.checks.prompts == Prompts::BeforeTheCall {
            approved.pass_on(&checkpoints::hooks(&origin, AT_ONCE));
        }
        Ok(amended.and_then(|amended| amended.input).map_or(Reply::SkipPrompt, Reply::SkipPromptEdited))
    }

    /// It is cancelled once the call has run.
    pub fn wait_beside_the_terminal(&self, asked: Asked, seen: &SeenCall) -> Result<Approval, Refusal> {
        let file = waiting_file(self.sandbox.home(), seen);
        if let Asked::Pending(_) = asked {
            files::create_folder(file.parent().unwrap_or(&file))?;
            files::mark_once(&file)?;
        }
        let answer = self.wait(asked, &|| !file.exists());
        close(self.sandbox.home(), seen);
        answer
    }

    fn ask(&self, seen: &SeenCall, check: AgentCheck) -> Result<Asked, Refusal> {
        let (question, _) = question::about(self.agent, self.sandbox, seen, self.sandbox.origin_of(&seen.asker)?);
        let checkpoint = Some(checkpoints::prompt(&question.origin, &seen.checks.mode).as_peer(self.entry.clone()));
        Ok(self.sandbox.ask(Question { checkpoint, agent_check: Some(check), ..question }))
    }

    /// Nobody is asked, since the agent might not have asked either.
    fn step(&self, seen: &SeenCall) -> Result<Reply, Refusal> {
        let (question, _) = question::about(self.agent, self.sandbox, seen, self.sandbox.origin_of(&seen.asker)?);
        let name = format!("{} {}", self.entry, question.call.action.subject());
        let checkpoint = Some(checkpoints::prompt(&question.origin, &seen.checks.mode).unsealed().as_step(name));
        let asked =
            self.sandbox.ask(Question { checkpoint, is_step_of: Some(&is_step_of), is_recorded: true, ..question });
        let is_lifted = matches!(&asked, Asked::Allowed(approval) if lifts_checks(approval, seen.checks.lifted_by));
        Ok(if is_lifted { Reply::SkipPrompt } else { Reply::NoOpinion })
    }
}

fn is_step_of(step: &Request, earlier: &Request) -> bool {
    let written = |request: &Request| {
        let files = request.parts.iter().filter(|part| matches!(part, Part::Write(_))).filter_map(Part::file);
        Vec::from_iter(files.map(|file| file.real.clone()))
    };
    match step.call.action.kind() {
        "write" => written(step).iter().all(|file| written(earlier).contains(file)),
        _ => CallIdentity::of(step).is_same_as(&CallIdentity::of(earlier)),
    }
}
