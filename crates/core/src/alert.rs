//! Something that the person should know, and that needs no answer.

use serde::{Deserialize, Serialize};

use crate::text::one_line;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub kind: AlertKind,
    /// By its name on the command line. Empty if it is not about an agent.
    pub agent: String,
    pub message: String,
    /// The person is at the terminal that it is about.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_watched: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    /// It shows a prompt of its own, which no hook can answer.
    WaitsInTerminal,
    /// It is running, or has run, with no gate.
    Ungated,
    /// The home was put back from an older copy, and has caught up. No gate may say this.
    PutBack,
}

impl Alert {
    pub fn new(kind: AlertKind, agent: &str, message: &str) -> Self {
        Self { kind, agent: one_line(agent, 40), message: one_line(message, 400), is_watched: false }
    }

    /// In Countersign's words alone.
    pub fn headline(&self) -> &'static str {
        match self.kind {
            AlertKind::WaitsInTerminal => "An agent is waiting in its terminal",
            AlertKind::Ungated => "An agent has not been gated",
            AlertKind::PutBack => "Countersign's data was put back from an older copy",
        }
    }
}
