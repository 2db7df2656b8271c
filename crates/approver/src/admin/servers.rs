//! Approving and rejecting the servers that a repository declares. Each is a rule, and syncs like one.

use countersign_core::call::ProjectId;
use countersign_core::change::Change;
use countersign_core::definition::differences;
use countersign_core::id::RuleId;
use countersign_core::rule::{Effect, Rule, Scope, Subject};
use countersign_core::server::ServerEntry;
use countersign_core::text::{one_line, unbroken};

use super::AdminCommand;
use crate::Error;
use crate::control::Done;

fn rule(effect: Effect, project: &ProjectId, subject: Subject) -> Rule {
    let scope = Scope { project: Some(project.clone()), ..Scope::default() };
    Rule { scope, ..Rule::new(RuleId::random(&mut rand::rng()), effect, subject) }
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(|name| format!("“{}”", one_line(name, 60))).collect::<Vec<_>>().join(", ")
}

impl AdminCommand<'_> {
    /// Oldest first.
    async fn rules_on(&self, project: &ProjectId, server: &str) -> Vec<Rule> {
        let is_on_it = |rule: &&Rule| {
            matches!(&rule.subject, Subject::Server { name, .. } if name == server)
                && rule.scope.project.as_ref() == Some(project)
        };
        self.approver.state.lock().await.policy().rules().filter(is_on_it).cloned().collect()
    }

    pub(super) async fn approve_servers(
        &mut self,
        project: &ProjectId,
        servers: &[ServerEntry],
    ) -> Result<Done, Error> {
        let names = listed(servers.iter().map(|server| &server.name));
        let mut text = format!("Let {} start {names}. A server runs with your rights.", one_line(&project.0, 200));
        let mut changes = Vec::new();
        for server in servers {
            let shown = server.shown();
            text += &format!("\n\n{}", unbroken(&server.name));
            text.extend(shown.fields().iter().map(|(key, value)| format!("\n  {}: {}", unbroken(key), value.get())));
            let earlier = self.rules_on(project, &server.name).await;
            if let Some(before) = earlier.iter().rev().find_map(|rule| rule.shown.as_ref()) {
                text.extend(differences(before, &shown).iter().map(|line| format!("\n  changed: {line}")));
            }
            for rejection in earlier.iter().filter(|rule| rule.effect == Effect::Deny) {
                text += "\n  This undoes your rejection of it.";
                changes.push(Change::RevokeRule(rejection.id));
            }
            let subject = Subject::Server { name: server.name.clone(), digest: Some(server.digest()) };
            changes
                .push(Change::AddRule(Box::new(Rule { shown: Some(shown), ..rule(Effect::Allow, project, subject) })));
        }
        self.confirm(text).await?;
        Ok(Done { output: format!("Approved {names}."), ..self.apply(changes).await? })
    }

    /// Earlier approvals go too, so that removing the rejection leaves a server pending.
    pub(super) async fn reject_servers(&mut self, project: &ProjectId, names: Vec<String>) -> Result<Done, Error> {
        let (output, mut changes) = (format!("Rejected {}.", listed(names.iter())), Vec::new());
        for name in names {
            let earlier = self.rules_on(project, &name).await;
            let approvals = earlier.iter().filter(|rule| rule.effect == Effect::Allow);
            changes.extend(approvals.map(|rule| Change::RevokeRule(rule.id)));
            let rejection = rule(Effect::Deny, project, Subject::Server { name, digest: None });
            if !earlier.iter().any(|rule| rule.is_same_as(&rejection)) {
                changes.push(Change::AddRule(Box::new(rejection)));
            }
        }
        Ok(Done { output, ..self.apply(changes).await? })
    }
}
