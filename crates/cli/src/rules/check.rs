//! `countersign rules check`: verdicts, with nothing asked and nothing run.

use std::path::PathBuf;

use clap::Args;
use countersign_approver::Reader;
use countersign_approver::dry_run::{DryRun, Explanation};
use countersign_approver::history::{Entry, Filter, local_time};
use countersign_core::message::{Authority, Outcome};
use countersign_core::policy::Policy;
use countersign_core::rule::Rule;
use countersign_core::rule_file::Names;
use countersign_core::verdict::{Judgement, Verdict};
use countersign_home::Home;
use serde_json::json;

use super::{Here, read_any};
use crate::call_args::CallArgs;
use crate::failure::Failure;
use crate::{block_on, output};

#[derive(Args)]
#[command(mut_group("call", |call| call.arg("history")))]
pub struct Check {
    #[command(flatten)]
    call: CallArgs,
    /// Use this file alone, without your stored rules or the shipped defaults
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// With --rules, apply the shipped defaults too
    #[arg(long, requires = "rules")]
    defaults: bool,
    /// In place of a call: list the past calls that adding the file's rules would have changed
    #[arg(long, requires = "rules")]
    history: bool,
    /// Judge as for this invite's sandboxes
    #[arg(long, value_name = "NAME")]
    invite: Option<String>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(home: &Home, check: &Check) -> Result<(), Failure> {
    if let (true, Some(file)) = (check.history, &check.rules) {
        return block_on(against_history(home, file, check.json));
    }
    let (origin, call) = (check.call.asker(None)?.origin(), check.call.call()?);
    let invite = |names: Here<'_>| {
        check.invite.as_deref().map(|name| names.invite(name)).transpose().map_err(Failure::bad_input)
    };
    let (mut policy, mut from_file) = (Policy::default(), Vec::new());
    let invite = match &check.rules {
        Some(file) => {
            (from_file, policy.settings.defaults) = (read_any(file, &Here(None))?, check.defaults);
            invite(Here(None))?
        }
        None if !home.approver_folder().exists() => {
            output::remark("This home has no approver, and so no stored rules.");
            None
        }
        None => {
            let local;
            (policy, local) =
                block_on(async { Ok(Reader::open(home).await.map(|reader| (reader.policy, reader.local_invite))?) })?;
            invite(Here(Some(&policy)))?.or(Some(local))
        }
    };
    if policy.is_incomplete() {
        output::remark(
            "Another device made a change that this version cannot read, so no rule allows anything; upgrade Countersign.",
        );
    }
    let name = |rule: &Rule| {
        if check.rules.is_some() {
            format!("line {}", u64::from_be_bytes(rule.id.0))
        } else {
            format!("rule {}", rule.id)
        }
    };
    let judgement = DryRun::new(&policy, &from_file, countersign_agents::guard(home))
        .by_the_clock_of(home)
        .judge(&call, &origin, invite)?;
    Ok(print(&judgement, &name, check.json)?)
}

fn print(judgement: &Judgement, name: &impl Fn(&Rule) -> String, json: bool) -> std::io::Result<()> {
    let explanation = Explanation::of(judgement, name);
    if json {
        return output::json(&explanation);
    }
    output::line(format!("{}  {}", explanation.verdict, explanation.because))?;
    for part in &explanation.parts {
        output::line(format!("  {:<11}  {} ({})", part.verdict, part.part, part.because))?;
    }
    judgement.trials.iter().try_for_each(|rule| output::line(format!("  on trial, {}: {rule}", name(rule))))
}

async fn against_history(home: &Home, file: &std::path::Path, json: bool) -> Result<(), Failure> {
    let reader = Reader::open(home).await?;
    let mut added = read_any(file, &Here(Some(&reader.policy)))?;
    added.iter_mut().for_each(|rule| rule.trial = false);
    let from_file: Vec<_> = added.iter().map(|rule| rule.id).collect();
    let dry_run = DryRun::new(&reader.policy, &added, countersign_agents::guard(home));
    let (mut seen, mut changed) = (0, 0);
    let mut compare = |Entry { record, invite, .. }: &Entry| {
        let invite = invite.as_ref().map(|invite| invite.id);
        let Ok(judgement) = dry_run.judge(&record.call, &record.origin, invite) else { return Ok(()) };
        let deciding = judgement.findings.iter().filter(|finding| finding.verdict == judgement.verdict);
        let new_rule = deciding.filter_map(|finding| finding.rule.as_ref()).find(|rule| from_file.contains(&rule.id));
        let decided = new_rule.map(|rule| (judgement.verdict, rule.to_string()));
        seen += 1;
        let was = match &record.outcome {
            Outcome::Denied(Authority::Rule { .. }) => Verdict::Deny,
            Outcome::Allowed(Authority::Rule { .. } | Authority::Defaults | Authority::Unattended) => Verdict::Allow,
            _ => Verdict::Ask,
        };
        let Some((would, rule)) = decided.filter(|(would, _)| *would != was) else { return Ok(()) };
        changed += 1;
        let would = would.to_string();
        let (summary, outcome) = (record.call.action.summary(), record.outcome.word());
        match json {
            true => output::json(
                &json!({ "id": record.id, "summary": summary, "outcome": outcome, "would": would, "rule": rule }),
            ),
            false => {
                output::line(format!("{would:<11}  was {outcome:<10}  {}  {summary}  ({rule})", local_time(record.at)))
            }
        }
    };
    reader.each_call(&Filter::default(), |entry| compare(entry).map_err(Failure::from)).await?;
    output::remark(format!("The file would have changed {changed} of {seen} calls."));
    Ok(())
}
