//! An agent's own checks, which come after the gate. No rule may answer one that is there for safety.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::part::Part;

/// What the agent's own checks make of a call, as far as its gate can tell. Each text is a clause, such as
/// "Claude Code is in plan mode".
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentCheck {
    /// They are known to be on, and will see the call next.
    Follows,
    /// Something about the call that they take care over. It is only shown.
    Caution(String),
    /// The agent asks because nothing has told it that the call is allowed. A rule can, and the defaults cannot.
    RoutinePrompt(String),
    /// The agent asks whatever is allowed. Only the person can answer.
    SafetyPrompt(String),
}

impl AgentCheck {
    pub fn among(parts: &[Part]) -> impl Iterator<Item = &AgentCheck> {
        parts.iter().filter_map(|part| if let Part::AgentCheck(check) = part { Some(check) } else { None })
    }

    /// What the person and history are told of the checks among `parts`.
    pub fn told(parts: &[Part]) -> Option<String> {
        Self::among(parts).filter(|check| **check != AgentCheck::Follows).last().map(ToString::to_string)
    }
}

impl fmt::Display for AgentCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            AgentCheck::Follows => "the agent's own checks are on",
            AgentCheck::Caution(why) | AgentCheck::RoutinePrompt(why) | AgentCheck::SafetyPrompt(why) => why,
        })
    }
}
