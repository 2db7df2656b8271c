//! `countersign ask`: the front for scripts.

use countersign_core::amendment::Takes;
use countersign_core::message::{DEFAULT_WAIT, Outcome};
use countersign_core::text::visible;
use countersign_gate::{Approval, ApprovedCall, Question, Refusal};
use countersign_home::Home;
use serde::Serialize;

use crate::args::Ask;
use crate::failure::Failure;
use crate::output::{self, OutcomeJson};

#[derive(Serialize)]
struct AskJson<'a> {
    #[serde(flatten)]
    outcome: OutcomeJson<'a>,
    message: &'a str,
}

pub fn run(home: &Home, ask: &Ask) -> Result<(), Failure> {
    let result = submit(home, ask);
    let (outcome, message) = match &result {
        Ok(approval) => {
            (Outcome::Allowed(approval.by().clone()), approval.for_the_model().unwrap_or("Allowed.").to_owned())
        }
        Err(refusal) => (refusal.outcome(), refusal.to_string()),
    };
    // The exit code is the answer, whether or not anyone reads the rest.
    let _ = match ask.json {
        true => output::json(&AskJson { outcome: OutcomeJson::new(&outcome), message: &message }),
        false => output::line(outcome.word()),
    };
    let refusal = match result {
        Ok(approved) if approved.for_the_model().is_some() => {
            output::remark(visible(&message));
            return Ok(());
        }
        Ok(_) => return Ok(()),
        Err(refusal) => refusal,
    };
    output::remark(visible(&message));
    Err(Failure::quiet(match refusal {
        Refusal::Denied(_) => 1,
        Refusal::BadInput(_) => 2,
        Refusal::Unanswered { .. }
        | Refusal::StillWaiting
        | Refusal::Unreachable(_)
        | Refusal::Cancelled
        | Refusal::Failed(_) => 3,
    }))
}

fn submit(home: &Home, ask: &Ask) -> Result<ApprovedCall, Refusal> {
    let (asker, call) = (ask.call.asker(ask.session.clone())?, ask.call.call()?);
    let sandbox = crate::open_sandbox(home)?;
    sandbox.expect_to_end_soon();
    let asked = sandbox.ask(Question::new(sandbox.origin_of(&asker)?, call));
    asked
        .taking(Takes { edit: false, note: true })
        .or_wait(ask.timeout.unwrap_or(DEFAULT_WAIT), &|| false)
        .and_then(Approval::spend)
}
