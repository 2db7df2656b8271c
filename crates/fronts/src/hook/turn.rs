//! Brings an agent's questions, plans and ends of turns to the person. Whatever fails here, the agent goes on as it would alone.

use std::path::Path;

use countersign_agents::dialects::turns::{self, TurnEnd};
use countersign_agents::dialects::{Reply, SeenCall};
use countersign_agents::running::Running;
use countersign_core::alert::{Alert, AlertKind};
use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Origin};
use countersign_core::definition::Sight;
use countersign_core::id::Digest;
use countersign_core::message::Authority;
use countersign_core::secrets::masked;
use countersign_core::turn::{Ending, Finished};
use countersign_gate::{Asked, Question, Refusal};
use countersign_home::presence::Presence;
use countersign_home::{Attention, files};

use super::hold::Hold;
use super::question;
use crate::checkpoints::{self, AT_ONCE};

/// For each conversation, how many replies in a row it has had.
const REPLIES: &str = "replies";

impl Hold<'_> {
    fn ask_for_words(&self, origin: Origin, call: Call, is_watched: bool) -> Asked {
        let checkpoint = Some(checkpoints::hooks(&origin, AT_ONCE).as_peer(self.entry.clone()));
        let sight = Sight { is_watched, ..Sight::default() };
        self.sandbox.ask(Question { checkpoint, sight, ..Question::new(origin, call) })
    }

    fn is_behind_an_editor(&self, origin: &Origin) -> bool {
        Running(self.sandbox.folder()).editors_servers(origin).is_some()
    }

    /// The terminal shows the same question or plan meanwhile, and the first answer counts.
    pub fn question_or_plan(&self, seen: &SeenCall, action: &Action) -> Result<Reply, Refusal> {
        let origin = question::origin_of(self.sandbox, &seen.asker)?;
        if self.is_behind_an_editor(&origin) || self.sandbox.is_unattended() {
            return Ok(Reply::NoOpinion);
        }
        let call = Call { action: action.clone(), args: seen.call.args.clone() };
        let asked = self.ask_for_words(origin, call, Presence::find().attention().is_watching());
        let is_a_plan = matches!(action, Action::Plan { .. });
        let asked = if is_a_plan { self.offering(asked, seen) } else { asked };
        let approval = match self.wait_beside_the_terminal(asked, seen) {
            Ok(approval) => approval,
            Err(Refusal::Denied(Authority::Person { reason, .. })) => {
                let no = if is_a_plan { "has not approved this plan, so keep planning" } else { "declined to answer" };
                let says = reason.map(|reason| format!(" The user says: “{reason}”.")).unwrap_or_default();
                return Ok(Reply::RefusePrompt(format!("The user {no}.{says}")));
            }
            Err(_) => return Ok(Reply::NoOpinion),
        };
        let Authority::Person { reason, .. } = approval.by().clone() else { return Ok(Reply::NoOpinion) };
        let input = match action {
            Action::Question { questions } => {
                reason.and_then(|lines| turns::with_answers(&seen.call.args, questions, &lines))
            }
            _ => Some(seen.call.args.clone()),
        };
        let spent = if is_a_plan { self.spend(approval, seen).map(drop) } else { approval.spend().map(drop) };
        Ok(input.filter(|_| spent.is_ok()).map_or(Reply::NoOpinion, Reply::SkipPromptEdited))
    }

    fn finished(&self, origin: &Origin, ending: Ending, message: &str, attention: Attention) -> Finished {
        let (is_watched, is_seen) = (attention.is_watching(), attention == Attention::Here);
        Finished { is_watched, is_seen, ..self.sandbox.finished(origin.clone(), ending, message) }
    }

    /// For a prompt of the agent's own that no hook can answer.
    pub fn waits_in_terminal(&self, about: String) -> Result<(), Refusal> {
        let (origin, attention) =
            (question::origin_of(self.sandbox, &self.payload.asker())?, Presence::find().attention());
        let about = masked(&about).unwrap_or(about);
        let message = format!("{} asks in its own terminal, in {}: {about}", self.agent.title, origin.project.root);
        let alert = Alert::new(AlertKind::WaitsInTerminal, self.agent.name, &message);
        self.sandbox.alert(Alert { is_watched: attention.is_watching(), ..alert });
        // The alert is its notice.
        let finished = Finished { is_watched: true, ..self.finished(&origin, Ending::Asks, &about, attention) };
        self.sandbox.report_finished(finished);
        Ok(())
    }

    /// For a call that has been let through.
    pub fn tell_if_it_asks(&self, seen: &SeenCall, origin: &Origin) {
        if let Some(question) = seen.question_in_terminal() {
            self.sandbox.report_finished(self.finished(origin, Ending::Asks, &question, Presence::find().attention()));
        }
    }

    /// `reported` is called once the person is sure to hear of it.
    pub fn end_of_turn(&self, end: &TurnEnd, reported: impl FnOnce()) -> Result<Reply, Refusal> {
        let origin = question::origin_of(self.sandbox, &self.payload.asker())?;
        let presence = Presence::find();
        let count = self
            .sandbox
            .path(REPLIES)
            .join(Digest::of_json(&(&origin.agent, &origin.session, &self.entry)).to_string());
        let in_a_row = take_count(&count).filter(|_| end.follows_a_reply).unwrap_or(0);
        let is_on_show = || {
            presence.is_in_use()
                || (!self.sandbox.is_remote() && self.payload.is_in_an_editor())
                || self.is_behind_an_editor(&origin)
        };
        let waits = in_a_row < end.most_replies && self.sandbox.waits_for_replies() && !is_on_show();
        let attention = if waits || end.ending == Ending::Closed { Attention::Elsewhere } else { presence.attention() };
        let finished = Finished { awaits_reply: waits, ..self.finished(&origin, end.ending, &end.message, attention) };
        let message = finished.message.clone();
        self.sandbox.report_finished(finished);
        reported();
        if !waits {
            return Ok(Reply::NoOpinion);
        }

        let call =
            Call { args: Arguments::from_strings([("message", message.as_str())])?, action: Action::Reply { message } };
        // The agent will not come back for it, so the request lasts no longer than this hook.
        let wait = self.run.limits().wait.saturating_sub(self.run.started.elapsed());
        let Ok(approval) = self.ask_for_words(origin.clone(), call, false).or_wait(wait, &|| presence.has_returned())
        else {
            return Ok(Reply::NoOpinion);
        };
        // Of several hooks, one hands the reply over.
        let is_first = !approval.has_passed_a_checkpoint();
        let instruction = match approval.spend().as_ref().map(|approved| approved.by()) {
            Ok(Authority::Person { reason: Some(instruction), .. }) => instruction.clone(),
            _ => return Ok(Reply::NoOpinion),
        };
        let counted = files::create_folder(&self.sandbox.path(REPLIES))
            .and_then(|()| files::replace(&count, (in_a_row + 1).to_string().as_bytes()));
        if let Err(error) = counted {
            tracing::warn!("a reply is not counted: {error}");
        }
        if !is_first {
            return Ok(Reply::NoOpinion);
        }
        if let Err(Refusal::Failed(cause)) = self.sandbox.note_prompt(origin, &instruction, &self.entry) {
            tracing::warn!("a reply is not kept as a prompt: {cause}");
        }
        Ok(Reply::GoOn(instruction))
    }
}

fn take_count(file: &Path) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    files::remove(file).ok()?;
    text.parse().ok()
}
