//! `countersign doctor`: for each agent, whether it is gated in this project, and if not, why.

use std::path::Path;

use countersign_core::text::visible;
use countersign_gate::agents::AGENTS;
use countersign_gate::install::{self, Scope, Status};
use countersign_gate::{Sandbox, TOKEN_VARIABLE};
use countersign_home::Home;
use serde_json::json;

use crate::call_args::project_folder;
use crate::failure::Failure;
use crate::output;

/// Who answers, or why nobody can.
fn approver(home: &Home) -> Result<&'static str, String> {
    if !Sandbox::has_token(home) {
        return Err(format!(
            "nobody can answer; start `{}`, or set {TOKEN_VARIABLE}",
            home.command("countersign-desktop")
        ));
    }
    match Sandbox::open(home).map_err(|refusal| refusal.to_string())?.is_remote() {
        true => Ok("requests go to the relay of this sandbox's invite"),
        false if home.approver_is_running() => Ok("the approver of this home is running"),
        false => Err("the approver of this home is not running".into()),
    }
}

pub fn run(home: &Home, project: Option<&Path>, json: bool) -> Result<(), Failure> {
    let (directory, approver) = (project_folder(project)?, approver(home));
    let (words, mut is_well) = (approver.clone().map_or_else(|why| why, str::to_owned), approver.is_ok());
    match json {
        true => output::json(&json!({ "check": "approver", "ok": is_well, "detail": words }))?,
        false => output::line(visible(&format!("{:<12} {words}", "Approver")))?,
    }
    for agent in AGENTS {
        let (Status { gated_by, reasons, gaps }, found) = (install::status(agent, &directory), agent.is_present());
        let gated = !gated_by.is_empty();
        is_well &= gated || !found;
        if json {
            let (name, by) = (agent.name, gated_by);
            output::json(
                &json!({ "check": "agent", "agent": name, "found": found, "gated": gated, "by": by, "reasons": reasons, "gaps": gaps }),
            )?;
            continue;
        }
        let whose = |scope: &Scope| match scope {
            Scope::Own => "your hook",
            Scope::Managed => "the administrator's hook",
            Scope::Project => "the repository's hook",
        };
        let state = match (gated, found) {
            (true, _) => format!("gated, by {}", gated_by.iter().map(whose).collect::<Vec<_>>().join(" and ")),
            (false, true) => format!("not gated: {}", reasons.join("; ")),
            (false, false) => "not on this machine".into(),
        };
        output::line(visible(&format!("{:<12} {state}", agent.title)))?;
        gaps.iter()
            .filter(|_| gated || found)
            .try_for_each(|gap| output::line(visible(&format!("{:12} - {gap}", ""))))?;
    }
    if is_well { Ok(()) } else { Err(Failure::quiet(1)) }
}
