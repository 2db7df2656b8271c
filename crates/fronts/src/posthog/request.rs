//! One permission request: judged or asked, stored, and then posted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use countersign_core::arguments::Arguments;
use countersign_core::call::{Origin, Project, ProjectId, Session};
use countersign_core::text::one_line;
use countersign_core::verdict::Ruling;
use countersign_gate::{Approval, ApprovedCall, Refusal};

use super::api::{Api, Trouble};
use super::events::Requested;
use super::ledger::Answer;
use super::{Backoff, Run};
use crate::acp::log;
use crate::acp::permission::Permission;
use crate::acp::reading::Reading;
use crate::acp::tool_call::ToolCall;

const AGENT: &str = "posthog";
/// Where PostHog's sandboxes keep their checkouts, as `owner/name` in lower case, and their user's home folder.
const CHECKOUTS: &str = "/tmp/workspace/repos";
const USER_HOME: &str = "/root";

/// The run is the session. A task with no repository is a project of its own.
pub(super) fn origin(api: &Api, repository: Option<String>) -> Origin {
    let is_name = |step: &str| !step.is_empty() && step != "." && step != "..";
    let repository = repository.filter(|name| name.split('/').count() == 2 && name.split('/').all(is_name));
    let (id, root) = match repository {
        Some(name) => (
            ProjectId::of_remote(&format!("https://github.com/{name}")),
            format!("{CHECKOUTS}/{}", name.to_lowercase()),
        ),
        None => (ProjectId::of_remote(api.address()), CHECKOUTS.to_owned()),
    };
    Origin {
        agent: AGENT.into(),
        session: Some(Session { id: api.run_id.clone(), generation: 0 }),
        directory: root.clone(),
        project: Project { id, root, branch: None },
        user_home: Some(USER_HOME.into()),
        task: Some(api.page.clone()),
        files_unseen: true,
        context: Default::default(),
    }
}

/// PostHog Code adds the tool's name to its input. This gives the model's own input back.
fn with_name_apart(mut call: ToolCall) -> Result<ToolCall, Refusal> {
    let Some(input) = call.fields.get("rawInput").filter(|input| input.get().starts_with('{')) else { return Ok(call) };
    let input = Arguments::parse(input.get())?;
    let mut fields = input.fields();
    if let Some(name) = fields.remove("toolName") {
        call.fields.insert("name", name.to_owned());
        call.fields.extend(serde_json::value::to_raw_value(&fields).map(|rest| ("rawInput", rest)));
    }
    Ok(call)
}

impl Run {
    /// `None` if it is a choice that only PostHog's own app can show.
    fn read(&self, call: ToolCall) -> Result<Option<Reading>, Refusal> {
        let call = with_name_apart(call)?;
        let permission = Permission { agent: AGENT, directory: self.origin.directory.as_ref(), call: &call };
        (!permission.is_a_choice()).then(|| permission.read()).transpose()
    }

    fn ask(&self, reading: &Reading, is_withdrawn: &AtomicBool) -> Result<ApprovedCall, Refusal> {
        let asked = self.sandbox.ask(reading.question(self.origin.clone()));
        asked.or_wait(self.timeout, &|| is_withdrawn.load(Ordering::Relaxed)).and_then(Approval::spend)
    }

    fn is_denied(&self, call: ToolCall) -> bool {
        let Ok(Some(reading)) = self.read(call) else { return false };
        countersign_gate::link::refresh_rules(&self.sandbox);
        let judged = self.sandbox.preview(reading.question(self.origin.clone()));
        judged.is_ok_and(|judgement| matches!(judgement.ruling, Ruling::Deny(_)))
    }

    /// Blocks until there is an answer on disk. `None` if Countersign is to give none.
    fn decide(
        &self,
        Requested { id, call, options }: Requested,
        is_withdrawn: &AtomicBool,
    ) -> Result<Option<Answer>, Refusal> {
        let stands = |answer: &Answer| answer.is_delivered || !self.is_denied(call.clone());
        if let Some(answer) = self.ledger.get(&id)?.filter(stands) {
            return Ok(Some(answer));
        }
        let title = one_line(&call.text("title").unwrap_or_default(), 80);
        let asked =
            self.read(call).and_then(|reading| reading.map(|reading| self.ask(&reading, is_withdrawn)).transpose());
        let (option, reason) = match asked {
            Ok(Some(_approved)) => (options.yes, None),
            Ok(None) => (None, None),
            Err(Refusal::Cancelled) => return Ok(None),
            Err(refusal) => (options.no, Some(refusal.to_string())),
        };
        let Some(option) = option else {
            log(format_args!("“{title}” takes more than a yes or a no; answer it in PostHog Code"));
            return Ok(None);
        };
        let answer = Answer { option, reason, is_delivered: false };
        self.ledger.put(&id, &answer).map(|()| Some(answer))
    }

    /// What was allowed for the session ends with the run.
    pub(super) fn end(&self) {
        self.ledger.discard();
        if let Some(session) = &self.origin.session {
            self.sandbox.report_ended(AGENT, session);
        }
    }
}

/// Returns the request's id. An error means that no request of this run can be answered.
pub(super) async fn answer(
    run: Arc<Run>,
    requested: Requested,
    is_withdrawn: Arc<AtomicBool>,
) -> Result<String, Refusal> {
    let (id, deciding, withdrawn) = (requested.id.clone(), run.clone(), is_withdrawn.clone());
    let decided = tokio::task::spawn_blocking(move || deciding.decide(requested, &withdrawn)).await;
    let answer = decided.map_err(|error| Refusal::Failed(error.to_string()))??;
    let Some(answer) = answer.filter(|answer| !answer.is_delivered) else { return Ok(id) };
    let mut backoff = Backoff::new();
    // The sandbox takes one answer to a request, so posting it again is safe.
    while !is_withdrawn.load(Ordering::Relaxed) {
        match run.api.respond(&id, &answer).await {
            Ok(None) => break,
            Ok(Some(words)) => {
                log(format_args!("the run did not take an answer: {words}"));
                break;
            }
            Err(Trouble::Passing(cause)) => log(format_args!("{cause}; trying again")),
            Err(Trouble::Lasting(cause)) => return Err(Refusal::Failed(cause)),
        }
        backoff.pause().await;
    }
    run.ledger.put(&id, &Answer { is_delivered: true, ..answer }).map(|()| id)
}
