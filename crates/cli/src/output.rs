//! The pieces that the commands' output is made of. Programs depend on these JSON shapes.

use std::fmt::Display;
use std::io::{self, Write};

use countersign_core::arguments::Arguments;
use countersign_core::call::{Call, Origin};
use countersign_core::context;
use countersign_core::id::RuleId;
use countersign_core::message::{Authority, Check, Choice, Outcome};
use countersign_core::text::visible_json;
use serde::Serialize;

pub fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

/// Goes to standard error, where a failure to write it is no reason to stop.
pub fn remark(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    line(visible_json(&countersign_core::to_json(value)))
}

#[derive(Serialize)]
pub struct CallJson<'a> {
    kind: &'static str,
    server: Option<&'a str>,
    tool: Option<&'a str>,
    args: &'a Arguments,
    summary: String,
    agent: &'a str,
    session: Option<&'a str>,
    project: &'a str,
    branch: Option<&'a str>,
    conversation: Option<&'a str>,
    prompt: Option<&'a str>,
    purpose: Option<String>,
}

impl<'a> CallJson<'a> {
    pub fn new(call: &'a Call, origin: &'a Origin) -> Self {
        let (server, tool) = call.action.server_and_tool();
        Self {
            kind: call.action.kind(),
            server,
            tool,
            args: &call.args,
            summary: call.action.summary(),
            agent: &origin.agent,
            session: origin.session.as_ref().map(|session| session.id.as_str()),
            project: &origin.project.id.0,
            branch: origin.project.branch.as_deref(),
            conversation: origin.context.conversation.as_deref(),
            prompt: origin.context.prompt.as_deref(),
            purpose: context::purpose(call, origin),
        }
    }
}

#[derive(Default, Serialize)]
pub struct OutcomeJson<'a> {
    outcome: &'static str,
    decided_by: Option<&'static str>,
    answer: Option<Choice>,
    rule: Option<RuleId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    caller: Option<&'a str>,
    reason: Option<&'a str>,
}

impl<'a> OutcomeJson<'a> {
    pub fn new(outcome: &'a Outcome) -> Self {
        let plain = Self { outcome: outcome.word(), ..Self::default() };
        let by = |who| Self { decided_by: Some(who), ..plain };
        match outcome {
            Outcome::Allowed(authority) | Outcome::Denied(authority) => match authority {
                Authority::Person { choice, reason, .. } => {
                    Self { answer: Some(*choice), reason: reason.as_deref(), ..by("person") }
                }
                Authority::Rule { id, note, .. } => Self { rule: Some(*id), reason: note.as_deref(), ..by("rule") },
                Authority::Defaults => by("defaults"),
                Authority::Unattended => by("unattended"),
                Authority::Agent => by("agent"),
                Authority::Caller { name, reason } => {
                    Self { caller: Some(name), reason: reason.as_deref(), ..by("caller") }
                }
                Authority::Check { check, cause } => {
                    let who = match check {
                        Check::ServerTrust => "server_trust",
                        Check::Content => "content_check",
                        Check::Preflight => "preflight",
                        Check::Upstream => "upstream",
                        Check::Guard => "guard",
                        Check::Stop | Check::Conversation => "stop",
                    };
                    Self { reason: Some(cause), ..by(who) }
                }
            },
            Outcome::Unreachable { cause } | Outcome::Failed { cause } => Self { reason: Some(cause), ..plain },
            Outcome::Unanswered | Outcome::Cancelled => plain,
        }
    }
}
