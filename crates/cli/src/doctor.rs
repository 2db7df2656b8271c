//! `countersign doctor`: walks the way from an agent to the person, and names the first thing wrong.

mod finding;
mod path;

use std::path::Path;

use countersign_agents::dialects::AGENTS;
use countersign_agents::install::{self, Scope, Status};
use countersign_agents::watch::{self, Ungated};
use countersign_core::text::visible;
use countersign_home::Home;
use serde_json::json;

use self::finding::Check;
use crate::call_args::project_folder;
use crate::failure::Failure;
use crate::output;

pub async fn run(home: &Home, project: Option<&Path>, json: bool) -> Result<(), Failure> {
    let directory = project_folder(project)?;
    let mut findings = path::walk(home).await;
    Check::BEFORE_HOOKS.into_iter().try_for_each(|check| finding::print(check, findings.get(&check), json))?;
    if let Some(wrong) = print_agents(home, &directory, json)? {
        findings.insert(Check::Hooks, Err(wrong));
    }
    let first = findings.into_iter().find_map(|(check, finding)| Some((check, finding.err()?)));
    let log = home.log_file().display().to_string();
    if !json {
        output::line(visible(&format!("\nGates, the link and the approver log to {log}")))?;
    }
    match (&first, json) {
        (None, true) => output::json(&json!({ "check": "all", "ok": true, "log": log })),
        (None, false) => output::line("\nNothing is wrong."),
        (Some((check, wrong)), true) => output::json(
            &json!({ "check": "all", "ok": false, "first": check, "detail": wrong, "fix": finding::fix(wrong), "log": log }),
        ),
        (Some((check, wrong)), false) => {
            output::line(visible(&format!("\nFix this first. {}: {wrong}", check.title())))
        }
    }?;
    first.map_or(Ok(()), |_| Err(Failure::quiet(1)))
}

/// Says for each agent whether it is gated in this project, and returns what is wrong with the first that is not.
fn print_agents(home: &Home, directory: &Path, json: bool) -> Result<Option<String>, Failure> {
    let (mut wrong, running, lately) = (None, watch::running(home), watch::lately(home));
    for agent in AGENTS {
        let (status, found) = (install::status(agent, Some(directory)), agent.is_present());
        let fault = status.fault().map(|fault| format!("for {}, {fault}", agent.title));
        let Status { gated_by, reasons, mut gaps } = status;
        let of_agent = |ungated: &&Ungated| ungated.agent.name == agent.name;
        let fault = fault.or(running.iter().find(of_agent).map(|ungated| format!("{} {}", agent.title, ungated.words)));
        gaps.extend(
            running
                .iter()
                .filter(of_agent)
                .chain(lately.iter().filter(of_agent).take(3))
                .map(|ungated| format!("it {}", ungated.words)),
        );
        let gated = !gated_by.is_empty();
        if found && !gated {
            let (title, program) = (agent.title, home.command("countersign"));
            let is_installed = !reasons.iter().any(|why| why.starts_with(install::NOT_INSTALLED));
            wrong.get_or_insert(match reasons.first().filter(|why| is_installed && why.contains("; ")) {
                Some(why) => format!("{title} is not gated: {why}"),
                None => format!("{title} is not gated; run `{program} install {}`, and see its line", agent.name),
            });
        }
        wrong = wrong.or(fault.filter(|_| gated));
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
    Ok(wrong)
}
