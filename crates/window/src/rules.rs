//! The rules in plain words, and every change to them. The last change can be undone.

use countersign_approver::control::Command;
use countersign_core::id::RuleId;
use countersign_core::policy::Policy;
use countersign_core::rule::{Effect, Rule, Scope, Subject};
use countersign_core::text::{grouped, in_order, one_line};
use countersign_home::locked::Locked;
use countersign_home::now;
use serde::Serialize;
use ts_rs::TS;

use crate::fault::parsed;
use crate::{Backend, Fault, rule_form};

const LISTED: usize = 200;

#[derive(Serialize, TS)]
pub struct RuleList {
    /// The newest that match.
    rules: Vec<RuleRow>,
    matching: usize,
    total: usize,
}

#[derive(Serialize, TS)]
struct RuleRow {
    id: String,
    #[ts(type = "string")]
    effect: Effect,
    words: String,
    note: Option<String>,
    reach: String,
    origin: &'static str,
    made: i64,
    expires: Option<i64>,
    last_used: Option<i64>,
    /// For a rule on trial, how many calls it would have decided.
    trial: Option<u64>,
    is_editable: bool,
}

#[derive(Serialize, TS)]
pub struct Changed {
    message: String,
    can_undo: bool,
}

pub(crate) struct Undo {
    added: Vec<RuleId>,
    removed: Vec<Rule>,
}

/// What it does, without where.
fn words(rule: &Rule) -> String {
    Rule { scope: Scope::default(), ..Rule::new(rule.id, rule.effect, rule.subject.clone()) }.to_string()
}

fn origin(rule: &Rule) -> &'static str {
    match rule {
        Rule { subject: Subject::Trust, .. } => "Trusted by you",
        Rule { subject: Subject::Conversation, effect: Effect::Deny, .. } => "Stopped by you",
        Rule { subject: Subject::Conversation, .. } => "Paused by you",
        Rule { made_for: Some(_), .. } => "From your answer",
        Rule { imported: true, .. } => "Imported",
        _ => "Added by you",
    }
}

fn reach(scope: &Scope, policy: &Policy) -> String {
    let invite = scope.invite.map(|id| policy.invites.get(&id).map_or(id.to_string(), |invite| invite.name.clone()));
    let limits = [
        scope.project.as_ref().map(|project| format!("In {}", one_line(&project.0, 80))),
        invite.map(|name| format!("For “{name}”")),
        scope.session.map(|_| "One session".into()),
    ];
    limits.into_iter().flatten().reduce(|all, limit| format!("{all} · {limit}")).unwrap_or_else(|| "Everywhere".into())
}

impl Backend {
    pub(crate) async fn rules(&self, search: String) -> Result<RuleList, Fault> {
        let (reader, search) = (self.reader().await?, search.to_lowercase());
        let policy = &reader.policy;
        let live: Vec<_> = policy.rules.iter().rev().filter(|(rule, _)| !rule.scope.has_expired(now())).collect();
        let matches = |rule: &Rule| {
            let text = format!("{} {}", words(rule), reach(&rule.scope, policy)).to_lowercase();
            search.split_whitespace().all(|word| text.contains(word))
        };
        let matching: Vec<_> = live.iter().filter(|(rule, _)| search.is_empty() || matches(rule)).collect();
        let (mut rules, uses) = (Vec::new(), reader.rule_use().await?);
        for (rule, made) in matching.iter().take(LISTED) {
            let used = || rule.ids().filter_map(|id| uses.get(&id));
            rules.push(RuleRow {
                id: rule.id.to_string(),
                effect: rule.effect,
                words: in_order(&words(rule)),
                note: rule.note.as_deref().map(|note| one_line(note, 200)),
                reach: reach(&rule.scope, policy),
                origin: origin(rule),
                made: made.0,
                expires: rule.scope.expires.map(|expires| expires.0),
                last_used: used().map(|used| used.last.0).max(),
                trial: rule.trial.then(|| used().map(|used| used.calls).sum()),
                is_editable: rule_form::is_editable(rule),
            });
        }
        Ok(RuleList { rules, matching: matching.len(), total: live.len() })
    }

    pub(crate) async fn rule(&self, id: &str) -> Result<Rule, Fault> {
        let id: RuleId = parsed(id)?;
        let found = self.approver.with_policy(|policy| policy.rules().find(|rule| rule.id == id).cloned()).await;
        found.ok_or_else(|| Fault::failed("that rule has been revoked already"))
    }

    pub(crate) async fn revoke_rule(&self, id: String) -> Result<Changed, Fault> {
        self.replace(vec![self.rule(&id).await?], Vec::new()).await
    }

    /// Ends its trial, so that it decides.
    pub(crate) async fn enforce_rule(&self, id: String) -> Result<Changed, Fault> {
        let rule = self.rule(&id).await?;
        self.replace(vec![rule.clone()], vec![Rule { trial: false, ..rule }]).await
    }

    pub(crate) async fn replace(&self, removed: Vec<Rule>, add: Vec<Rule>) -> Result<Changed, Fault> {
        let message = match (&removed[..], &add[..]) {
            ([], [rule]) => format!("Added: {rule}"),
            ([], _) => format!("Added {} rules", grouped(add.len())),
            ([rule], []) => format!("Revoked: {rule}"),
            _ => "Saved the rule".into(),
        };
        let remove = removed.iter().map(|rule| rule.id).collect();
        let done = self.carry_out(Command::ReplaceRules { remove, add }).await?;
        let added: Vec<_> = done.output.split_whitespace().map(parsed).collect::<Result<_, _>>()?;
        if added.is_empty() && removed.is_empty() {
            return Ok(Changed { message: "You have that already".into(), can_undo: false });
        }
        // Only an answer can make a rule for a session.
        let can_undo = removed.iter().all(|rule| rule.scope.session.is_none());
        *self.last_change.locked() = can_undo.then_some(Undo { added, removed });
        Ok(Changed { message: [vec![message], done.remarks].concat().join(". "), can_undo })
    }

    pub(crate) async fn undo(&self) -> Result<(), Fault> {
        let undo = self.last_change.locked().take().ok_or_else(|| Fault::failed("there is nothing to undo"))?;
        self.carry_out(Command::ReplaceRules { remove: undo.added, add: undo.removed }).await.map(drop)
    }
}
