//! Commands that the running approver carries out.

use std::time::Duration;

use countersign_approver::control::{self, Command};
use countersign_approver::history::local_time;
use countersign_core::policy::{self, Setting};
use countersign_core::text::visible;
use countersign_home::Home;
use countersign_relay::{SECRET_VARIABLE, address};
use serde_json::json;

use crate::args::Settings;
use crate::failure::Failure;
use crate::{output, responses, rules};

pub fn say_waiting() {
    output::remark("Waiting for you to allow this in Countersign…");
}

pub fn send(home: &Home, command: &Command) -> Result<(), Failure> {
    let done = control::send(home, command, say_waiting)?;
    done.remarks.iter().for_each(|remark| output::remark(visible(remark)));
    if !done.output.is_empty() {
        output::line(visible(&done.output))?;
    }
    Ok(())
}

pub fn relay_secret() -> Option<String> {
    std::env::var(SECRET_VARIABLE).ok().map(|secret| secret.trim().to_owned()).filter(|secret| !secret.is_empty())
}

pub fn connect(home: &Home, url: String) -> Result<(), Failure> {
    let address = (url != "local").then(|| address::normalize(&url)).transpose().map_err(Failure::bad_input)?;
    send(home, &Command::Connect { address, secret: relay_secret() })
}

pub fn settings(home: &Home, wanted: &Settings) -> Result<(), Failure> {
    let seconds = |time: Duration| time.as_secs().max(1);
    let (offline, rule_set) = (wanted.offline.map(seconds), wanted.rule_set.map(seconds));
    let changes = [
        wanted.defaults.map(Setting::Defaults),
        offline.map(Setting::OfflineSeconds),
        rule_set.map(Setting::RuleSetSeconds),
        wanted.history.clone(),
        wanted.secrets.map(Setting::OnSecret),
        wanted.waiting.map(Setting::WaitingPerInvite),
        wanted.waiting_in_all.map(Setting::WaitingInAll),
        wanted.daily_mib.map(Setting::DailyMib),
        wanted.stop_answering.clone().map(|name| Setting::Caller { name, key: None }),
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
        waiting_per_invite,
        waiting_in_all,
        daily_mib,
        preflights,
        callers,
    } = policy.settings;
    if wanted.json {
        let all = json!({
            "relay": relay, "defaults": defaults, "offline_seconds": offline_seconds,
            "rule_set_seconds": rule_set_seconds, "secrets": on_secret, "preflights": preflights,
            "waiting": waiting_per_invite, "waiting_in_all": waiting_in_all, "daily_mib": daily_mib,
            "callers": Vec::from_iter(callers.keys()), "history_seconds": history_seconds,
            "stopped": stopped_since.is_some(),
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
        ("--waiting", Setting::WaitingPerInvite(waiting_per_invite)),
        ("--waiting-in-all", Setting::WaitingInAll(waiting_in_all)),
        ("--daily-mib", Setting::DailyMib(daily_mib)),
    ];
    let preflight = |(server, preflight)| ("preflight", Setting::Preflight { server, preflight: Some(preflight) });
    let caller = |(name, key)| ("caller", Setting::Caller { name, key: Some(key) });
    let mut all = all.into_iter().chain(preflights.into_iter().map(preflight)).chain(callers.into_iter().map(caller));
    Ok(all.try_for_each(|(name, setting)| output::line(visible(&format!("{name:<16}  {setting}"))))?)
}

pub fn unpin(home: &Home) -> Result<(), Failure> {
    if home.owner().map_err(Failure::failed)?.is_some() {
        return Err(Failure::failed(format!(
            "{} has an approver of its own, and trusts only that person; for someone else's token use another --home",
            home.path().display()
        )));
    }
    home.unpin().map_err(Failure::failed)?;
    Ok(output::line("This home now trusts whoever made the next token that it sees.")?)
}
