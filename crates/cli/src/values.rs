//! Reads the values that several commands take.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use countersign_agents::dialects::{AGENTS, Agent};
use countersign_core::message::LONGEST_WAIT;

/// A value by the name that it has in JSON and in rule files.
pub fn by_name<T: serde::de::DeserializeOwned>(name: &str) -> Result<T, String> {
    serde_json::from_value(name.into()).map_err(|error| error.to_string())
}

pub fn agent() -> impl TypedValueParser<Value = &'static Agent> {
    PossibleValuesParser::new(AGENTS.iter().map(|agent| agent.name))
        .try_map(|name| Agent::named(&name).ok_or("no such agent"))
}

/// It takes no bare number, since `30` for days would be read as half a minute.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero());
    parsed.ok_or("give a length of time above zero, with its unit, such as 90s, 30m, 2h or 7d")
}

/// Here a bare number is seconds, as for other programs' timeouts.
pub fn wait(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let wait = seconds.filter(|wait| !wait.is_zero()).map_or_else(|| duration(text), Ok)?;
    Some(wait).filter(|wait| *wait <= LONGEST_WAIT).ok_or("a request can wait 7 days at most")
}
