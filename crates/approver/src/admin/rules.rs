//! Changing rules and settings.

use std::collections::HashSet;

use countersign_core::change::Change;
use countersign_core::id::RuleId;
use countersign_core::policy::Setting;
use countersign_core::rule::{Effect, Rule};
use countersign_core::rule_file;
use countersign_core::text::grouped;

use super::{AdminCommand, checked_name};
use crate::Error;
use crate::control::Done;

pub(super) fn meaning(rule: &Rule) -> String {
    countersign_core::to_json(&(rule.effect, &rule.subject, &rule.scope, rule.trial))
}

/// `rules` is how many there would be with those in `added`.
pub(super) fn check_count(rules: usize, added: &[Rule]) -> Result<(), Error> {
    if added.is_empty() {
        return Ok(());
    }
    Ok(countersign_inbox::check_count(rules, added.iter().any(|rule| rule.effect == Effect::Allow))?)
}

impl AdminCommand<'_> {
    pub(super) async fn add_rules(&mut self, mut rules: Vec<Rule>, is_import: bool) -> Result<Done, Error> {
        let mut known: HashSet<_> = self.approver.state.lock().await.policy().rules().map(meaning).collect();
        rules.retain(|rule| known.insert(meaning(rule)));
        check_count(known.len(), &rules)?;
        if rules.iter().any(|rule| rule.scope.session.is_some() || rule.made_for.is_some() || rule.shown.is_some()) {
            return Err(Error::BadInput("only an answer can make a rule for a session".into()));
        }
        rules.iter_mut().for_each(|rule| (rule.id, rule.imported) = (RuleId::random(&mut rand::rng()), is_import));
        let (headline, output) = match &rules[..] {
            [] => return Ok(Done { output: "Nothing to add: every rule is already there.".into(), ..Done::default() }),
            [rule] => (format!("Add a rule: {rule}"), format!("{}  {rule}", rule.id)),
            _ => (format!("Add {} rules", grouped(rules.len())), format!("Added {} rules.", grouped(rules.len()))),
        };
        if is_import || rules.iter().any(|rule| rule.effect == Effect::Allow) {
            let written = rule_file::export(&rules);
            self.confirm(format!("{headline}\n{}", written.split_once('\n').map_or("", |(_, rules)| rules))).await?;
        }
        Ok(Done {
            output,
            ..self.apply(rules.into_iter().map(|rule| Change::AddRule(Box::new(rule))).collect()).await?
        })
    }

    pub(super) async fn remove_rule(&mut self, id: RuleId) -> Result<Done, Error> {
        let rule = self.approver.state.lock().await.policy().rules().find(|rule| rule.id == id).cloned();
        let rule =
            rule.ok_or_else(|| Error::Failed(format!("there is no rule {id}; `countersign rules list` shows them")))?;
        if rule.effect != Effect::Allow && !rule.trial {
            self.confirm(format!("Remove the rule: {rule}")).await?;
        }
        Ok(Done { output: format!("Removed: {rule}"), ..self.apply(vec![Change::RevokeRule(id)]).await? })
    }

    pub(super) async fn set(&mut self, mut setting: Setting) -> Result<Done, Error> {
        if let Setting::Caller { name, .. } = &mut setting {
            *name = checked_name(name)?;
        }
        match &setting {
            // This only narrows, so it needs no approval.
            Setting::Caller { name, key: None } => {
                if !self.approver.state.lock().await.policy().settings.callers.contains_key(name) {
                    return Err(Error::Failed(format!(
                        "no caller “{name}” answers for itself; `countersign settings` shows those that do"
                    )));
                }
            }
            Setting::AgentDecides { on: false, .. } | Setting::Prompts(false) => {}
            _ => self.confirm(format!("Change a setting: {setting}")).await?,
        }
        Ok(Done { output: format!("Changed: {setting}"), ..self.apply(vec![Change::Set(setting)]).await? })
    }
}
