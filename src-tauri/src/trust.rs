//! The conversations that are trusted now, as the tray lists them.

use countersign_approver::Approver;
use countersign_approver::history::local_time;
use countersign_core::id::RuleId;
use countersign_core::rule::{Rule, Subject};
use countersign_core::text::{in_order, one_line};
use countersign_core::time::Timestamp;
use countersign_home::now;

#[derive(PartialEq)]
pub struct Trusted {
    pub rule: RuleId,
    pub until: Timestamp,
    /// Whose it is, where, and until when.
    pub words: String,
}

impl Trusted {
    pub async fn all(approver: &Approver) -> Vec<Self> {
        approver.with_policy(|policy| policy.rules().filter_map(Self::of).collect()).await
    }

    fn of(rule: &Rule) -> Option<Self> {
        if rule.subject != Subject::Trust || rule.scope.has_expired(now()) {
            return None;
        }
        let (until, project) = (rule.scope.expires?, rule.scope.project.as_ref()?);
        let (whose, time) = (rule.note.as_deref().unwrap_or("a conversation"), local_time(until));
        // Trust is short, so the hour and minute are enough.
        let clock = time.get(11..16).unwrap_or(&time);
        let words = format!("{} in {} (until {clock})", one_line(whose, 60), one_line(&project.0, 48));
        Some(Self { rule: rule.id, until, words: in_order(&words) })
    }
}
