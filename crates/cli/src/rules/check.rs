//! `countersign rules check`: verdicts, with nothing asked and nothing run.

use std::path::PathBuf;

use clap::Args;
use countersign_approver::Reader;
use countersign_approver::history::{Entry, Filter, local_time};
use countersign_core::call::{Call, Origin};
use countersign_core::id::InviteId;
use countersign_core::message::{Authority, Outcome};
use countersign_core::part::Part;
use countersign_core::rule::{Effect, PathPattern, Rule, RuleIndex};
use countersign_core::rule_file::Names;
use countersign_core::rule_set::bound_folders;
use countersign_core::verdict::{Case, Judgement, Verdict};
use countersign_gate::{Refusal, parts};
use countersign_home::{Home, now};
use serde_json::json;

use super::{Here, read_any};
use crate::call_args::CallArgs;
use crate::failure::Failure;
use crate::{block_on, history, output};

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

/// Rules, ready to judge calls outside any sandbox.
pub struct Judge<'a> {
    home: &'a Home,
    rules: RuleIndex,
    bound_folders: Vec<PathPattern>,
    use_defaults: bool,
}

impl<'a> Judge<'a> {
    pub fn new(home: &'a Home, rules: Vec<Rule>, use_defaults: bool) -> Self {
        Self { home, bound_folders: bound_folders(rules.iter()), rules: rules.into_iter().collect(), use_defaults }
    }

    pub fn with<T>(
        &self,
        call: &Call,
        origin: &Origin,
        invite: Option<InviteId>,
        read: impl FnOnce(&Case<'_>, Judgement<'_>) -> T,
    ) -> Result<T, Refusal> {
        let mut parts = parts::of(call, origin, self.home)?;
        parts::add_aliases(&mut parts, &self.bound_folders, origin);
        let case = Case {
            call,
            parts: &parts,
            origin,
            invite,
            session: None,
            now: now(),
            honour_allow: true,
            use_defaults: self.use_defaults,
        };
        Ok(read(&case, case.judge(&self.rules)))
    }

    /// `None` for an admin request.
    pub fn of_entry<T>(&self, entry: &Entry, read: impl FnOnce(&Case<'_>, Judgement<'_>) -> T) -> Option<T> {
        self.with(&entry.record.call, &entry.record.origin, entry.invite.as_ref().map(|invite| invite.id), read).ok()
    }
}

pub fn run(home: &Home, check: &Check) -> Result<(), Failure> {
    if let (true, Some(file)) = (check.history, &check.rules) {
        return block_on(against_history(home, file, check.json));
    }
    let (origin, call) = (check.call.asker(None)?.origin(), check.call.call()?);
    let invite = |names: Here<'_>| {
        check.invite.as_deref().map(|name| names.invite(name)).transpose().map_err(Failure::bad_input)
    };
    let (judge, invite) = match &check.rules {
        Some(file) => (Judge::new(home, read_any(file, &Here(None))?, check.defaults), invite(Here(None))?),
        None if !home.approver_folder().exists() => {
            output::remark("This home has no approver, and so no stored rules.");
            (Judge::new(home, Vec::new(), true), None)
        }
        None => {
            let (policy, local) =
                block_on(async { Ok(Reader::open(home).await.map(|reader| (reader.policy, reader.local_invite))?) })?;
            (
                Judge::new(home, policy.rules().cloned().collect(), policy.settings.defaults),
                invite(Here(Some(&policy)))?.or(Some(local)),
            )
        }
    };
    let name = |rule: &Rule| {
        if check.rules.is_some() {
            format!("line {}", u64::from_be_bytes(rule.id.0))
        } else {
            format!("rule {}", rule.id)
        }
    };
    Ok(judge.with(&call, &origin, invite, |_, judgement| print(&judgement, &name, check.json))??)
}

fn print(judgement: &Judgement<'_>, name: &impl Fn(&Rule) -> String, json: bool) -> std::io::Result<()> {
    let because = |verdict, rule: Option<&Rule>, part: Option<&Part>| match (verdict, rule, part) {
        (Verdict::Ask, Some(rule), _) if rule.effect == Effect::Allow => {
            "it may name a file that a stricter rule binds, which is only known when it runs".into()
        }
        (Verdict::Ask, Some(rule), _) => format!("its arguments could turn out to match {}: {rule}", name(rule)),
        (_, Some(rule), _) => format!("{}: {rule}", name(rule)),
        (Verdict::Harmless, ..) => "harmless by default".into(),
        (Verdict::Ask, _, Some(Part::Command(command))) if command.names_unknown_files => {
            "no rule covers it for files that are not known yet".into()
        }
        (Verdict::Ask, ..) => "no rule covers it".into(),
        _ => "built in".into(),
    };
    let findings =
        judgement.parts.iter().filter(|finding| finding.verdict > Verdict::Allow || !finding.part.needs_no_allow());
    let rows: Vec<_> = findings
        .map(|finding| {
            (
                finding.verdict.to_string(),
                finding.part.to_string(),
                because(finding.verdict, finding.rule, Some(finding.part)),
            )
        })
        .collect();
    let (verdict, why) = (judgement.verdict.to_string(), because(judgement.verdict, judgement.rule, None));
    if json {
        let parts: Vec<_> = rows
            .iter()
            .map(|(verdict, part, why)| json!({ "verdict": verdict, "part": part, "because": why }))
            .collect();
        return output::json(&json!({ "verdict": verdict, "because": why, "parts": parts }));
    }
    output::line(format!("{verdict}  {why}"))?;
    rows.iter().try_for_each(|(verdict, part, why)| output::line(format!("  {verdict:<11}  {part} ({why})")))?;
    judgement.trials.iter().try_for_each(|rule| output::line(format!("  on trial, {}: {rule}", name(rule))))
}

async fn against_history(home: &Home, file: &std::path::Path, json: bool) -> Result<(), Failure> {
    let reader = Reader::open(home).await?;
    let mut added = read_any(file, &Here(Some(&reader.policy)))?;
    added.iter_mut().for_each(|rule| rule.trial = false);
    let (from_file, stored): (Vec<_>, Vec<_>) =
        (added.iter().map(|rule| rule.id).collect(), reader.policy.rules().cloned().collect());
    let judge = Judge::new(home, [stored, added].concat(), reader.policy.settings.defaults);
    let (mut seen, mut changed) = (0, 0);
    history::each(&reader, &Filter::default(), |entry| {
        let decided = |_: &Case<'_>, judgement: Judgement<'_>| {
            let is_new = |rule: &&Rule| from_file.contains(&rule.id);
            let mut deciding = judgement.parts.iter().filter(|finding| finding.verdict == judgement.verdict);
            deciding.find_map(|finding| finding.rule.filter(is_new)).map(|rule| (judgement.verdict, rule.to_string()))
        };
        let Some(decided) = judge.of_entry(entry, decided) else { return Ok(()) };
        seen += 1;
        let was = match &entry.record.outcome {
            Outcome::Denied(Authority::Rule { .. }) => Verdict::Deny,
            Outcome::Allowed(Authority::Rule { .. } | Authority::Defaults | Authority::Unattended) => Verdict::Allow,
            _ => Verdict::Ask,
        };
        let Some((would, rule)) = decided.filter(|(would, _)| *would != was) else { return Ok(()) };
        changed += 1;
        let (record, would) = (&entry.record, would.to_string());
        let (summary, outcome) = (record.call.action.summary(), record.outcome.word());
        match json {
            true => output::json(
                &json!({ "id": record.id, "summary": summary, "outcome": outcome, "would": would, "rule": rule }),
            ),
            false => {
                output::line(format!("{would:<11}  was {outcome:<10}  {}  {summary}  ({rule})", local_time(record.at)))
            }
        }
    })
    .await?;
    output::remark(format!("The file would have changed {changed} of {seen} calls."));
    Ok(())
}
