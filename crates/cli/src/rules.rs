//! `countersign rules`.

use countersign_approver::Reader;
use countersign_approver::control::Command;
use countersign_approver::history::{local_time, utc_time};
use countersign_core::id::{InviteId, RuleId};
use countersign_core::rule::{Effect, Rule, Subject};
use countersign_core::time::Timestamp;
use countersign_home::{Home, now};
use serde::Serialize;

use crate::args::RulesCommand;
use crate::failure::Failure;
use crate::{block_on, changes, output};

pub fn run(home: &Home, command: RulesCommand) -> Result<(), Failure> {
    match command {
        RulesCommand::List { json, sessions } => block_on(list(home, json, sessions)),
        RulesCommand::Remove { id } => {
            let unknown = |_| Failure::failed(format!("there is no rule “{id}”; `countersign rules list` shows them"));
            changes::send(home, &Command::RemoveRule(id.parse().map_err(unknown)?))
        }
    }
}

#[derive(Serialize)]
struct RuleJson<'a> {
    id: RuleId,
    effect: Effect,
    #[serde(flatten)]
    subject: serde_json::Value,
    project: Option<&'a str>,
    invite: Option<InviteId>,
    session: bool,
    expires: Option<String>,
    note: Option<&'a str>,
    created: String,
    description: String,
}

fn rule_json(rule: &Rule, created: Timestamp) -> RuleJson<'_> {
    use serde_json::json;
    RuleJson {
        id: rule.id,
        effect: rule.effect,
        subject: match &rule.subject {
            Subject::Line(line) => json!({ "shell": line.text, "exact": true }),
            Subject::Command(command) => json!({ "shell": command.source(), "exact": command.exact }),
            Subject::Read(path) => json!({ "read": path.to_string() }),
            Subject::Write(path) => json!({ "write": path.to_string() }),
            Subject::Fetch(site) => json!({ "fetch": site.to_string() }),
            Subject::Mcp(mcp) => json!({ "server": mcp.server, "tool": mcp.tool }),
            Subject::AgentTool(name) => json!({ "agent_tool": name }),
        },
        project: rule.scope.project.as_ref().map(|project| project.0.as_str()),
        invite: rule.scope.invite,
        session: rule.scope.session.is_some(),
        expires: rule.scope.expires.map(utc_time),
        note: rule.note.as_deref(),
        created: utc_time(created),
        description: rule.to_string(),
    }
}

async fn list(home: &Home, json: bool, sessions: bool) -> Result<(), Failure> {
    let mut rules = Reader::open(home).await?.policy.rules;
    rules.retain(|(rule, _)| !rule.scope.has_expired(now()) && (sessions || rule.scope.session.is_none()));
    if rules.is_empty() && !json {
        output::remark("No rules yet. Answering a request with Always allow makes one.");
    }
    for (rule, created) in &rules {
        let until = rule.scope.expires.map(|expires| format!(", until {}", local_time(expires))).unwrap_or_default();
        if json {
            output::json(&rule_json(rule, *created))
        } else {
            output::line(format!("{}  {rule}{until}", rule.id))
        }?;
    }
    Ok(())
}
