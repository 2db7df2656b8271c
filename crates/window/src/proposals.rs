//! Rules that one click adds, and trying a call against the rules that there are.

use countersign_approver::dry_run::{DryRun, Explanation, PartExplanation};
use countersign_approver::history::Entry;
use countersign_core::call::{Action, Call, Dialect, McpTool, Naming};
use countersign_core::id::{Nonce, RuleId};
use countersign_core::memory::Reach;
use countersign_core::policy::Policy;
use countersign_core::rule::{Effect, Rule, Scope};
use countersign_core::rule_file;
use countersign_core::text::{in_order, visible};
use countersign_home::Asker;
use serde::Serialize;
use ts_rs::TS;

use crate::program::user_folder;
use crate::rule_form::{Exact, Kind};
use crate::rules::Changed;
use crate::{Backend, Fault, off_thread};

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

/// An [`Explanation`] that is safe to show.
#[derive(Serialize, TS)]
pub struct Tried {
    verdict: String,
    because: String,
    parts: Vec<TriedPart>,
}

#[derive(Serialize, TS)]
struct TriedPart {
    verdict: String,
    part: String,
    because: String,
}

impl Backend {
    pub(crate) async fn accept(&self, toml: String, imported: bool) -> Result<Changed, Fault> {
        let rules = rule_file::parse(&toml, &Exact).map_err(Fault::bad_input)?;
        self.replace(Vec::new(), rules.into_iter().map(|rule| Rule { imported, ..rule }).collect()).await
    }

    pub(crate) async fn suggestions(&self) -> Result<Vec<Proposal>, Fault> {
        let suggested = self.reader().await?.suggestions(countersign_agents::guard(self.approver.home())).await?;
        let proposal = |(rule, times)| Proposal::new(format!("You allowed this {times} times"), &[rule]);
        Ok(suggested.into_iter().take(SUGGESTED).map(proposal).collect())
    }

    pub(crate) async fn try_call(
        &self,
        kind: Kind,
        subject: String,
        tool: String,
        folder: String,
    ) -> Result<Tried, Fault> {
        if subject.trim().is_empty() || kind == Kind::Server && tool.trim().is_empty() {
            return Err(Fault::bad_input("the command, path, URL or name is empty"));
        }
        let action = match kind {
            Kind::Shell => Action::Shell { command: subject, dialect: Dialect::Bash },
            Kind::Read => Action::Read { path: subject },
            Kind::Write => Action::Write { path: subject },
            Kind::Fetch => Action::Fetch { url: subject },
            Kind::Server => Action::Mcp(McpTool::new(subject, tool, Naming::Exact)),
            Kind::Activity => return Err(Fault::bad_input("a kind of work cannot be tried")),
            Kind::AgentTool => return Err(Fault::bad_input("an agent's own tool cannot be tried")),
        };
        let directory = user_folder()?.join(folder.trim_start_matches("~/"));
        if !directory.is_dir() {
            return Err(Fault::bad_input(format!("the project {folder} is not a folder")));
        }
        let (reader, guard) = (self.reader().await?, countersign_agents::guard(self.approver.home()));
        let judged = off_thread(move || {
            let origin = Asker { agent: "ask", session: None, directory, workspace: None }.origin();
            let call = Call { action, args: Default::default() };
            DryRun::new(&reader.policy, &[], guard).judge(&call, &origin, Some(reader.local_invite))
        });
        let Explanation { verdict, because, parts } =
            Explanation::of(&judged.await??, &|rule| format!("rule {}", rule.id));
        let shown = |PartExplanation { verdict, part, because }| TriedPart {
            verdict,
            part: visible(&part),
            because: visible(&because),
        };
        Ok(Tried { verdict, because: visible(&because), parts: parts.into_iter().map(shown).collect() })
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
