//! The events that an agent's hook is installed for, besides the one that holds a call.

use serde_json::Value;

use super::turns::REPLY_BEGINS;
use super::{HookEvent, Payload};

/// How an agent is to run the hook for one event. In none of these ways does a failure of the hook reach the agent.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// It may wait for the person, as long as a call does.
    Waiting,
    /// It answers at once, and the agent reads that.
    Brief,
    /// The same, but an agent that can go on without waiting does.
    Unawaited,
    /// Unawaited, and whatever it writes is dropped, since the agent would add that to a prompt or refuse the prompt.
    Silent,
}

/// Installing, mending and `doctor` all go by a dialect's list of these.
pub type Events = &'static [(&'static str, Manner)];

/// How agents mark a message that they give themselves in the place of a prompt.
const NOT_THE_PERSONS: [&str; 3] = ["<task-notification>", "<system-reminder>", "<subagent_notification>"];

impl Payload<'_> {
    /// For the event that brings a prompt, in the first of `keys` that has text. A subagent's is its parent's word.
    pub fn prompted(&self, keys: &[&str]) -> HookEvent {
        self.prompted_with(self.text(keys))
    }

    pub fn prompted_with(&self, text: Option<String>) -> HookEvent {
        let is_the_persons = |text: &String| {
            let is_a_notice =
                NOT_THE_PERSONS.iter().any(|mark| text.starts_with(mark)) && text.trim_end().ends_with('>');
            !text.trim().is_empty() && !is_a_notice && self.text(&["agent_id", "agentId", "parentAgentId"]).is_none()
        };
        // A reply comes back as a prompt in some agents.
        let text = text.map(|text| text.strip_prefix(REPLY_BEGINS).map(str::to_owned).unwrap_or(text));
        text.filter(is_the_persons).map_or(HookEvent::Other, HookEvent::Prompted)
    }
}

/// For an agent that reads `async` in an entry.
pub(super) fn unawaited(mut group: Value, manner: Manner) -> Value {
    if matches!(manner, Manner::Unawaited | Manner::Silent) {
        group["hooks"][0]["async"] = true.into();
    }
    group
}
