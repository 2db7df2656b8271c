//! `countersign rules suggest`: rules for what the person keeps allowing.

use std::collections::BTreeMap;

use countersign_approver::Reader;
use countersign_approver::history::{Filter, Kind};
use countersign_core::id::{Nonce, RuleId};
use countersign_core::memory::Reach;
use countersign_core::message::{Authority, Outcome};
use countersign_core::rule::{Effect, Rule, Scope};
use countersign_core::rule_file;
use countersign_home::Home;
use serde::Serialize;

use super::RuleJson;
use crate::failure::Failure;
use crate::{history, output};
use countersign_approver::dry_run::DryRun;

const ENOUGH_TIMES: usize = 3;

#[derive(Serialize)]
struct Suggestion {
    #[serde(flatten)]
    rule: RuleJson,
    times_allowed: usize,
}

/// A suggestion is the rule that the dialog proposed, for calls that were allowed often and never denied.
pub async fn run(home: &Home, json: bool) -> Result<(), Failure> {
    let reader = Reader::open(home).await?;
    let dry_run = DryRun::new(&reader.policy, &[], countersign_agents::guard(home));
    let (salt, mut tally) = (Nonce::random(&mut rand::rng()), BTreeMap::<String, (Rule, usize, bool)>::new());
    let by_hand =
        Filter { kinds: vec![Kind::AllowedByPerson, Kind::DryRun, Kind::DeniedByPerson], ..Filter::default() };
    history::each(&reader, &by_hand, |entry| {
        let was_denied = match entry.record.outcome {
            Outcome::Allowed(Authority::Person { .. }) => false,
            Outcome::Denied(Authority::Person { .. }) => true,
            _ => return Ok(()),
        };
        let invite = entry.invite.as_ref().map(|invite| invite.id);
        let Some(offer) = dry_run.proposal(&entry.record, invite, salt) else { return Ok(()) };
        let scope = Scope {
            project: (offer.reach == Reach::Project).then(|| entry.record.origin.project.id.clone()),
            ..Scope::default()
        };
        for subject in
            offer.subjects.into_iter().filter(|subject| !entry.record.has_lost_part_of(std::slice::from_ref(subject)))
        {
            let rule = Rule { scope: scope.clone(), ..Rule::new(RuleId([0; 8]), Effect::Allow, subject) };
            let (_, times, ever_denied) = tally.entry(countersign_core::to_json(&rule)).or_insert((rule, 0, false));
            *times += 1;
            *ever_denied |= was_denied;
        }
        Ok(())
    })
    .await?;

    let mut suggested: Vec<_> =
        tally.into_values().filter(|(_, times, ever_denied)| *times >= ENOUGH_TIMES && !ever_denied).collect();
    suggested.sort_by_key(|(_, times, _)| std::cmp::Reverse(*times));
    for (rule, times, _) in &suggested {
        let written = rule_file::export([rule]);
        match json {
            true => output::json(&Suggestion { rule: RuleJson::of(rule), times_allowed: *times }),
            false => output::line(format!(
                "# Allowed {times} times.\n{}",
                written.split_once("\n\n").map_or("", |(_, rule)| rule)
            )),
        }?;
    }
    output::remark(match suggested.is_empty() {
        true => "Nothing to suggest: no call has been allowed three times by hand.",
        false => "To add these, save them to a file and run `countersign rules import FILE`.",
    });
    Ok(())
}
