//! A rule as a form. What the form has no field for, such as conditions on arguments, is kept as it was.

use std::time::Duration;

use countersign_core::activity::Activity;
use countersign_core::call::ProjectId;
use countersign_core::id::{InviteId, RuleId};
use countersign_core::rule::{Effect, Rule, Subject};
use countersign_core::rule_file::{Names, Written};
use countersign_home::now;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::rules::Changed;
use crate::{Backend, Fault};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Shell,
    Read,
    Write,
    Fetch,
    Server,
    AgentTool,
    Activity,
}

#[derive(Serialize, Deserialize, TS)]
pub struct RuleForm {
    /// The rule that is being edited.
    id: Option<String>,
    #[ts(type = "string")]
    effect: Effect,
    kind: Kind,
    subject: String,
    /// By itself, or for a command's forms of this kind.
    #[ts(type = "string | null")]
    activity: Option<Activity>,
    place: String,
    tool: String,
    exact: bool,
    /// Empty for everywhere.
    project: String,
    /// From now; 0 for no end, and `None` to leave its end as it is.
    lasts_seconds: Option<u64>,
    trial: bool,
    note: String,
}

/// The window picks projects and invites from lists, so it names them exactly.
pub(crate) struct Exact;

impl Names for Exact {
    fn project(&self, name: &str) -> ProjectId {
        ProjectId(name.to_owned())
    }

    fn invite(&self, name: &str) -> Result<InviteId, String> {
        name.parse().map_err(|_| format!("there is no invite “{name}”"))
    }
}

pub(crate) fn is_editable(rule: &Rule) -> bool {
    rule.scope.session.is_none() && !matches!(rule.subject, Subject::Server { .. })
}

impl Kind {
    const WITH_TEXT: [Kind; 6] = [Kind::Shell, Kind::Read, Kind::Write, Kind::Fetch, Kind::Server, Kind::AgentTool];

    fn key(self, written: &mut Written) -> Option<&mut Option<String>> {
        match self {
            Kind::Shell => Some(&mut written.shell),
            Kind::Read => Some(&mut written.read),
            Kind::Write => Some(&mut written.write),
            Kind::Fetch => Some(&mut written.fetch),
            Kind::Server => Some(&mut written.server),
            Kind::AgentTool => Some(&mut written.agent_tool),
            Kind::Activity => None,
        }
    }
}

impl RuleForm {
    fn rule(self, old: Option<&Rule>) -> Result<Rule, Fault> {
        let filled = |text: String| Some(text).filter(|text| !text.trim().is_empty());
        let mut written = old.map(Written::of).unwrap_or_default();
        let (subject, tool) = (Some(self.subject), filled(self.tool).filter(|_| self.kind == Kind::Server));
        let is_same_subject = self.kind.key(&mut written).is_some_and(|key| *key == subject) && written.tool == tool;
        if !is_same_subject || (self.kind == Kind::Server && self.effect != Effect::Allow) {
            (written.digest, written.digests, written.line) = (None, None, None);
        }
        written.line = written.line.filter(|_| self.exact);
        if let Some(key) = self.kind.key(&mut written) {
            *key = subject;
        }
        let written = Written {
            effect: Some(self.effect),
            activity: self.activity.filter(|_| matches!(self.kind, Kind::Shell | Kind::Activity)),
            place: filled(self.place).filter(|_| self.kind == Kind::Shell),
            tool,
            exact: (self.exact && matches!(self.kind, Kind::Shell | Kind::Fetch)).then_some(true),
            project: filled(self.project),
            trial: Some(self.trial),
            note: filled(self.note),
            ..written
        };
        let mut rule = written.into_rule(RuleId([0; 8]), &Exact).map_err(Fault::bad_input)?;
        if let Some(seconds) = self.lasts_seconds {
            rule.scope.expires = (seconds > 0).then(|| now() + Duration::from_secs(seconds));
        }
        // With the same subject it is still that rule, and keeps its past.
        Ok(match old.filter(|old| old.subject == rule.subject) {
            Some(old) => {
                Rule { effect: rule.effect, scope: rule.scope, trial: rule.trial, note: rule.note, ..old.clone() }
            }
            None => rule,
        })
    }
}

impl Backend {
    async fn editable(&self, id: &str) -> Result<Rule, Fault> {
        Some(self.rule(id).await?).filter(is_editable).ok_or_else(|| Fault::bad_input("this rule can only be revoked"))
    }

    async fn edited(&self, form: &RuleForm) -> Result<Option<Rule>, Fault> {
        match &form.id {
            Some(id) => self.editable(id).await.map(Some),
            None => Ok(None),
        }
    }

    pub(crate) async fn rule_form(&self, id: String) -> Result<RuleForm, Fault> {
        let rule = self.editable(&id).await?;
        let mut written = Written::of(&rule);
        let subject = Kind::WITH_TEXT.into_iter().find_map(|kind| Some((kind, kind.key(&mut written)?.take()?)));
        let subject = subject.or(written.activity.map(|_| (Kind::Activity, String::new())));
        let (kind, subject) = subject.ok_or_else(|| Fault::bad_input("this rule can only be revoked"))?;
        Ok(RuleForm {
            id: Some(id),
            effect: rule.effect,
            kind,
            subject,
            activity: written.activity,
            place: written.place.unwrap_or_default(),
            tool: written.tool.unwrap_or_default(),
            exact: written.exact.unwrap_or(false),
            project: written.project.unwrap_or_default(),
            lasts_seconds: rule.scope.expires.is_none().then_some(0),
            trial: rule.trial,
            note: written.note.unwrap_or_default(),
        })
    }

    pub(crate) async fn describe_rule(&self, form: RuleForm) -> Result<String, Fault> {
        let old = self.edited(&form).await?;
        Ok(form.rule(old.as_ref())?.to_string())
    }

    pub(crate) async fn save_rule(&self, form: RuleForm) -> Result<Changed, Fault> {
        let old = self.edited(&form).await?;
        let new = form.rule(old.as_ref())?;
        self.replace(Vec::from_iter(old), vec![new]).await
    }
}
