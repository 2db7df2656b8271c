//! Rules that one click adds, and trying a call against the rules that there are.

use countersign_approver::dry_run::DryRun;
use countersign_approver::history::Entry;
use countersign_core::id::{Nonce, RuleId};
use countersign_core::memory::Reach;
use countersign_core::policy::Policy;
use countersign_core::rule::{Effect, Rule, Scope};
use countersign_core::rule_file::{self, Written};
use countersign_core::text::{in_order, visible};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use ts_rs::TS;

use crate::rule_form::{Exact, Kind};
use crate::rules::Changed;
use crate::{Desk, Fault};

const SUGGESTED: usize = 8;

#[derive(Serialize, TS)]
pub struct Proposal {
    title: String,
    /// Each rule, in words.
    words: Vec<String>,
    /// The same rules, for `accept`.
    toml: String,
}

impl Proposal {
    pub(crate) fn new(title: impl Into<String>, rules: &[Rule]) -> Self {
        Self {
            title: title.into(),
            words: rules.iter().map(|rule| in_order(&rule.to_string())).collect(),
            toml: rule_file::export(rules),
        }
    }
}

/// As `rules check --json` prints it.
#[derive(Serialize, Deserialize, TS)]
pub struct Tried {
    verdict: String,
    because: String,
    parts: Vec<TriedPart>,
}

#[derive(Serialize, Deserialize, TS)]
struct TriedPart {
    verdict: String,
    part: String,
    because: String,
}

impl Desk {
    pub(crate) async fn accept(&self, toml: String, imported: bool) -> Result<Changed, Fault> {
        let rules = rule_file::parse(&toml, &Exact).map_err(Fault::bad_input)?;
        self.replace(Vec::new(), rules.into_iter().map(|rule| Rule { imported, ..rule }).collect()).await
    }

    pub(crate) async fn suggestions(&self) -> Result<Vec<Proposal>, Fault> {
        let printed = self.program(["rules", "suggest", "--json"]).await?.succeeded()?;
        let proposal = |line: &str| {
            let mut keys: Map<String, Value> = serde_json::from_str(line).ok()?;
            let times = keys.remove("description").and(keys.remove("times_allowed"))?;
            let rule = serde_json::from_value::<Written>(keys.into()).ok()?.into_rule(RuleId([0; 8]), &Exact).ok()?;
            Some(Proposal::new(format!("You allowed this {times} times"), &[rule]))
        };
        Ok(printed.out.lines().filter_map(proposal).take(SUGGESTED).collect())
    }

    pub(crate) async fn try_call(
        &self,
        kind: Kind,
        subject: String,
        tool: String,
        folder: String,
    ) -> Result<Tried, Fault> {
        let mut args = vec!["rules".to_owned(), "check".into(), "--json".into()];
        args.extend(match kind {
            Kind::Shell => vec![format!("--shell={subject}")],
            Kind::Read => vec![format!("--read={subject}")],
            Kind::Write => vec![format!("--write={subject}")],
            Kind::Fetch => vec![format!("--fetch={subject}")],
            Kind::Server => vec![format!("--server={subject}"), format!("--tool={tool}")],
            Kind::AgentTool => return Err(Fault::bad_input("an agent's own tool cannot be tried")),
        });
        // The program starts in the user's folder.
        args.extend((!folder.is_empty()).then(|| format!("--project={}", folder.trim_start_matches("~/"))));
        let printed = self.program(args).await?.succeeded()?;
        let mut tried: Tried = serde_json::from_str(&printed.out).map_err(Fault::failed)?;
        tried.parts.iter_mut().for_each(|part| part.part = visible(&part.part));
        Ok(tried)
    }

    /// What the dialog would propose for this call today, to allow and to deny. Empty if a rule decides it already.
    pub(crate) fn proposals_for(&self, entry: &Entry, policy: &Policy) -> Vec<Proposal> {
        let (record, invite) = (&entry.record, entry.invite.as_ref().map(|invite| invite.id));
        let dry_run = DryRun::new(policy, &[], countersign_agents::guard(self.approver.home()));
        let offer = dry_run.proposal(record, invite, Nonce::random(&mut rand::rng()));
        let Some(offer) = offer.filter(|offer| !record.has_lost_part_of(&offer.subjects)) else { return Vec::new() };
        let scope = Scope {
            project: (offer.reach == Reach::Project).then(|| record.origin.project.id.clone()),
            invite: invite.filter(|_| offer.reach == Reach::Invite),
            ..Scope::default()
        };
        let proposal = |(title, effect)| {
            let subjects =
                offer.subjects.iter().map(|one| if effect == Effect::Allow { one.clone() } else { one.by_name() });
            let rule = |subject| Rule { scope: scope.clone(), ..Rule::new(RuleId([0; 8]), effect, subject) };
            Proposal::new(title, &subjects.map(rule).collect::<Vec<_>>())
        };
        [("Always allow", Effect::Allow), ("Always deny", Effect::Deny)].map(proposal).into()
    }
}
