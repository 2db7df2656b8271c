//! Rules for what the person keeps allowing.

use std::collections::BTreeMap;

use countersign_core::id::{Nonce, RuleId};
use countersign_core::memory::Reach;
use countersign_core::message::{Authority, Outcome};
use countersign_core::rule::{Effect, Rule, Scope};
use countersign_shell::Guard;

use crate::dry_run::DryRun;
use crate::history::{Entry, Filter, Kind};
use crate::{Error, Reader};

const ENOUGH_TIMES: usize = 3;

impl Reader {
    /// The rules that the dialog proposed for calls that were never denied, with how often each was allowed, most first.
    pub async fn suggestions(&self, guard: Guard) -> Result<Vec<(Rule, usize)>, Error> {
        let dry_run = DryRun::new(&self.policy, &[], guard);
        let (salt, mut tally) = (Nonce::random(&mut rand::rng()), BTreeMap::<String, (Rule, usize, bool)>::new());
        let count = |Entry { record, invite, .. }: &Entry| {
            let was_denied = match record.outcome {
                Outcome::Allowed(Authority::Person { .. }) => false,
                Outcome::Denied(Authority::Person { .. }) => true,
                _ => return Ok::<_, Error>(()),
            };
            let invite = invite.as_ref().map(|invite| invite.id);
            let Some(offer) = dry_run.proposal(record, invite, salt) else { return Ok(()) };
            let project = (offer.reach == Reach::Project).then(|| record.origin.project.id.clone());
            let scope = Scope { project, ..Scope::default() };
            for subject in offer.subjects.into_iter().filter(|one| !record.has_lost_part_of(std::slice::from_ref(one)))
            {
                let rule = Rule { scope: scope.clone(), ..Rule::new(RuleId([0; 8]), Effect::Allow, subject) };
                let (_, times, ever_denied) = tally.entry(countersign_core::to_json(&rule)).or_insert((rule, 0, false));
                *times += 1;
                *ever_denied |= was_denied;
            }
            Ok(())
        };
        let kinds = vec![Kind::AllowedByPerson, Kind::DryRun, Kind::DeniedByPerson];
        self.each_call(&Filter { kinds, ..Filter::default() }, count).await?;

        let routine = tally.into_values().filter(|(_, times, ever_denied)| *times >= ENOUGH_TIMES && !ever_denied);
        let mut suggested: Vec<_> = routine.map(|(rule, times, _)| (rule, times)).collect();
        suggested.sort_by_key(|(_, times)| std::cmp::Reverse(*times));
        Ok(suggested)
    }
}
