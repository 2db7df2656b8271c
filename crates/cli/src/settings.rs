//! `countersign settings`.

use std::time::Duration;

use clap::Args;
use countersign_agents::{AGENTS, Agent};
use countersign_approver::control::Command;
use countersign_approver::history::local_time;
use countersign_core::content::OnSecret;
use countersign_core::policy::{self, Setting};
use countersign_core::text::visible;
use countersign_core::turn::Replies;
use countersign_home::Home;
use serde_json::json;

use crate::args::count;
use crate::changes::send;
use crate::failure::Failure;
use crate::values::{by_name, duration};
use crate::{output, responses, rules};

#[derive(Args)]
pub struct Settings {
    /// Let harmless calls run without asking
    #[arg(long, value_name = "on|off", value_parser = clap::builder::BoolishValueParser::new())]
    defaults: Option<bool>,
    /// How long a sandbox honours an allow after its last contact with the relay
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    offline: Option<Duration>,
    /// How long a signed rule set lasts
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    rule_set: Option<Duration>,
    /// How long history is kept
    #[arg(long, value_name = "DURATION|forever", value_parser = history_life)]
    history: Option<Setting>,
    /// What becomes of an allowed tool call whose arguments hold a secret
    #[arg(long, value_name = "ask|refuse|off", value_parser = by_name::<OnSecret>)]
    secrets: Option<OnSecret>,
    /// Name conversations after your prompts, and show the last with each request
    #[arg(long, value_name = "on|off", value_parser = clap::builder::BoolishValueParser::new())]
    prompts: Option<bool>,
    /// Where an agent that finishes waits for your next instruction
    #[arg(long, value_name = "off|sandboxes|everywhere", value_parser = by_name::<Replies>)]
    replies: Option<Replies>,
    /// How many requests from one invite may wait at once
    #[arg(long, value_name = "N", value_parser = count)]
    waiting: Option<u64>,
    /// How many requests may wait at once
    #[arg(long, value_name = "N", value_parser = count)]
    waiting_in_all: Option<u64>,
    /// How many MiB of requests and history one invite may send in a day
    #[arg(long, value_name = "N", value_parser = count)]
    daily_mib: Option<u64>,
    /// Let a caller of `countersign responses` answer for itself, and print its key
    #[arg(long, value_name = "NAME", conflicts_with = "stop_answering")]
    let_answer: Option<String>,
    /// Have that caller's calls ask you again
    #[arg(long, value_name = "NAME")]
    stop_answering: Option<String>,
    /// Let an agent decide the routine while its own checks are on, and be asked what it would ask
    #[arg(long, value_name = "AGENT", value_parser = deciding_agent, conflicts_with = "stop_deciding")]
    let_decide: Option<&'static Agent>,
    /// Have that agent's routine calls ask you again
    #[arg(long, value_name = "AGENT", value_parser = deciding_agent)]
    stop_deciding: Option<&'static Agent>,
    /// Print the settings as one JSON object
    #[arg(long)]
    json: bool,
}

fn history_life(text: &str) -> Result<Setting, &'static str> {
    let seconds = duration(text).ok().map(|life| life.as_secs()).filter(|seconds| *seconds > 0);
    (seconds.is_some() || text == "forever")
        .then_some(Setting::HistorySeconds(seconds))
        .ok_or("give a length of time such as 90d, or forever")
}

fn deciding_agent(name: &str) -> Result<&'static Agent, String> {
    Agent::named(name).filter(|agent| agent.can_decide()).ok_or_else(|| {
        let names = Vec::from_iter(AGENTS.iter().filter(|agent| agent.can_decide()).map(|agent| agent.name));
        format!("only these tell a hook whether their own checks are on: {}", names.join(", "))
    })
}

pub fn run(home: &Home, wanted: &Settings) -> Result<(), Failure> {
    let seconds = |time: Duration| time.as_secs().max(1);
    let (offline, rule_set) = (wanted.offline.map(seconds), wanted.rule_set.map(seconds));
    let changes = [
        wanted.defaults.map(Setting::Defaults),
        offline.map(Setting::OfflineSeconds),
        rule_set.map(Setting::RuleSetSeconds),
        wanted.history.clone(),
        wanted.secrets.map(Setting::OnSecret),
        wanted.prompts.map(Setting::Prompts),
        wanted.replies.map(Setting::Replies),
        wanted.waiting.map(Setting::WaitingPerInvite),
        wanted.waiting_in_all.map(Setting::WaitingInAll),
        wanted.daily_mib.map(Setting::DailyMib),
        wanted.stop_answering.clone().map(|name| Setting::Caller { name, key: None }),
        wanted.let_decide.map(|agent| Setting::AgentDecides { agent: agent.name.into(), on: true }),
        wanted.stop_deciding.map(|agent| Setting::AgentDecides { agent: agent.name.into(), on: false }),
    ];
    if changes.iter().any(Option::is_some) || wanted.let_answer.is_some() {
        changes.into_iter().flatten().try_for_each(|setting| send(home, &Command::Set(setting)))?;
        return wanted.let_answer.as_deref().map_or(Ok(()), |name| responses::let_answer(home, name));
    }
    let policy = rules::policy(home)?;
    let stopped_since = policy.stopped_since();
    let policy::Settings {
        relay,
        defaults,
        offline_seconds,
        rule_set_seconds,
        history_seconds,
        on_secret,
        prompts,
        waiting_per_invite,
        waiting_in_all,
        daily_mib,
        replies,
        preflights,
        callers,
        deciding_agents,
    } = policy.settings;
    if wanted.json {
        let all = json!({
            "relay": relay, "defaults": defaults, "offline_seconds": offline_seconds,
            "rule_set_seconds": rule_set_seconds, "secrets": on_secret, "preflights": preflights,
            "waiting": waiting_per_invite, "waiting_in_all": waiting_in_all, "daily_mib": daily_mib,
            "replies": replies,
            "callers": Vec::from_iter(callers.keys()), "history_seconds": history_seconds,
            "stopped": stopped_since.is_some(), "deciding_agents": deciding_agents, "prompts": prompts,
        });
        return Ok(output::json(&all)?);
    }
    if let Some(since) = stopped_since.map(local_time) {
        output::line(format!(
            "{:<10}  every call is refused since {since}; `countersign resume` ends that",
            "stopped"
        ))?;
    }
    let all = [
        ("relay", Setting::Relay(relay)),
        ("--defaults", Setting::Defaults(defaults)),
        ("--offline", Setting::OfflineSeconds(offline_seconds)),
        ("--rule-set", Setting::RuleSetSeconds(rule_set_seconds)),
        ("--history", Setting::HistorySeconds(history_seconds)),
        ("--secrets", Setting::OnSecret(on_secret)),
        ("--prompts", Setting::Prompts(prompts)),
        ("--replies", Setting::Replies(replies)),
        ("--waiting", Setting::WaitingPerInvite(waiting_per_invite)),
        ("--waiting-in-all", Setting::WaitingInAll(waiting_in_all)),
        ("--daily-mib", Setting::DailyMib(daily_mib)),
    ];
    let preflight = |(server, preflight)| ("preflight", Setting::Preflight { server, preflight: Some(preflight) });
    let caller = |(name, key)| ("caller", Setting::Caller { name, key: Some(key) });
    let deciding = |agent| ("--let-decide", Setting::AgentDecides { agent, on: true });
    let all = all.into_iter().chain(preflights.into_iter().map(preflight)).chain(callers.into_iter().map(caller));
    let mut all = all.chain(deciding_agents.into_iter().map(deciding));
    Ok(all.try_for_each(|(name, setting)| output::line(visible(&format!("{name:<16}  {setting}"))))?)
}
