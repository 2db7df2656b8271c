//! What a command reads. Programs depend on this shape.

use countersign_core::arguments::Arguments;
use countersign_core::id::CallId;
use countersign_core::message::{Authority, Choice, Outcome};
use countersign_core::text::visible_json;
use countersign_home::now;
use countersign_inbox::Waiting;
use serde::Serialize;

use crate::history::utc_time;

#[derive(Serialize)]
struct Event<'a> {
    event: &'static str,
    id: CallId,
    at: String,
    kind: &'static str,
    summary: String,
    server: Option<&'a str>,
    tool: Option<&'a str>,
    args: &'a Arguments,
    agent: &'a str,
    session: Option<&'a str>,
    project: &'a str,
    invite: Option<&'a str>,
    outcome: Option<&'static str>,
    answer: Option<Choice>,
    reason: Option<&'a str>,
}

pub fn line(waiting: &Waiting, outcome: Option<&Outcome>) -> String {
    // As history keeps it, since a command may well send it on, or log it.
    let record = waiting.request.record(outcome.cloned().unwrap_or(Outcome::Unanswered)).masked();
    let (call, origin) = (&record.call, &record.origin);
    let (server, tool) = call.action.server_and_tool();
    let (answer, reason) = match record.outcome.authority() {
        Some(Authority::Person { choice, reason, .. }) => (Some(*choice), reason.as_deref()),
        _ => (None, None),
    };
    let event = Event {
        event: if outcome.is_some() { "after" } else { "before" },
        id: waiting.request.id,
        at: utc_time(now()),
        kind: call.action.kind(),
        summary: call.action.summary(),
        server,
        tool,
        args: &call.args,
        agent: &origin.agent,
        session: origin.session.as_ref().map(|session| session.id.as_str()),
        project: &origin.project.id.0,
        invite: waiting.invite_name.as_deref(),
        outcome: outcome.map(Outcome::word),
        answer,
        reason,
    };
    format!("{}\n", visible_json(&countersign_core::to_json(&event)))
}
