//! The endpoint preflight: what the person has set for a server, and what a provider said of its URL.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::one_line;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preflight {
    pub provider: Provider,
    pub mode: Mode,
    pub timeout_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Provider {
    Url(String),
    Command(Vec<String>),
}

/// There is no mode that enforces without disclosure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Undisclosed,
    DryRun,
    Enforce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// The provider knows the endpoint and has nothing against it. That allows nothing by itself.
    Clear,
    Adverse,
    Unknown,
    /// The provider failed, or did not answer in time.
    Unavailable,
    /// The provider was not asked.
    Unchecked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub evidence: Evidence,
    pub mode: Mode,
    pub detail: String,
}

impl Observation {
    pub fn would_refuse(&self) -> bool {
        self.evidence != Evidence::Clear
    }

    pub fn refuses(&self) -> bool {
        self.mode == Mode::Enforce && self.would_refuse()
    }
}

impl fmt::Display for Observation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.evidence {
            Evidence::Clear => "the endpoint's record is clear",
            Evidence::Adverse => "the evidence on the endpoint is adverse",
            Evidence::Unknown => "the endpoint is unknown to the provider",
            Evidence::Unavailable => "the provider is unavailable",
            Evidence::Unchecked => "the endpoint is unchecked",
        })?;
        if self.detail.is_empty() { Ok(()) } else { write!(f, " ({})", one_line(&self.detail, 200)) }
    }
}

impl fmt::Display for Preflight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let provider = match &self.provider {
            Provider::Url(url) => url.clone(),
            Provider::Command(words) => format!("the command {}", crate::to_json(words)),
        };
        match self.mode {
            Mode::Undisclosed => write!(f, "{provider} is not told its URL, and calls are recorded as unchecked"),
            Mode::DryRun => write!(f, "{provider} is told its URL, and the answer is only recorded"),
            Mode::Enforce => write!(f, "{provider} is told its URL, and calls are refused unless it answers clear"),
        }
    }
}
