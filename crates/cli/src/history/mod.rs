//! `countersign history`.

mod formats;

use clap::{Args, Subcommand};
use countersign_approver::history::{Filter, Kind, local_time, parse_local_time, utc_time};
use countersign_approver::{Reader, control};
use countersign_core::id::{CallId, InviteId, RuleId};
use countersign_core::text::grouped;
use countersign_core::time::Timestamp;
use countersign_home::{Home, now};
use serde_json::json;

use self::formats::Format;
use crate::failure::Failure;
use crate::{block_on, changes, output};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct History {
    #[command(subcommand)]
    command: Option<HistoryCommand>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Print a table for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Only the latest N
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// Only calls with words that begin like each of these
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    search: Option<String>,
    /// From this time on: yesterday, today, 2026-01-31, "2026-01-31 14:00", or a while ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// A project as history names it, or one of its folders
    #[arg(long, value_name = "NAME|DIR")]
    project: Option<String>,
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// A tool's name, or shell, read, write, fetch, server or admin
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// What came through the invite with this name or id, live or not
    #[arg(long, value_name = "NAME|ID")]
    invite: Option<String>,
    /// One conversation
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Any of these kinds of outcome
    #[arg(long, value_name = "KIND,…", value_delimiter = ',', value_parser = kinds())]
    outcome: Vec<Kind>,
    /// Calls that this rule acted on, or on trial would have
    #[arg(long, value_name = "ID")]
    rule: Option<RuleId>,
}

#[derive(Subcommand)]
enum HistoryCommand {
    /// Check that no entry was edited, removed or reordered; exits 1 if one was
    Verify {
        /// Print the result as one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Count the calls of each day
    Days {
        #[arg(long, value_name = "N", default_value = "14", value_parser = clap::value_parser!(u32).range(1..=3660))]
        last: u32,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Allow an unanswered call once, for the agent's next try
    Allow { id: CallId },
}

fn kinds() -> impl clap::builder::TypedValueParser<Value = Kind> {
    use clap::builder::{PossibleValuesParser, TypedValueParser};
    PossibleValuesParser::new(Kind::ALL.iter().map(|kind| kind.name()))
        .try_map(|name| crate::values::by_name::<Kind>(&name))
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Some(Timestamp(now().0.saturating_sub((Timestamp(0) + humantime::parse_duration(text).ok()?).0)));
    parse_local_time(text)
        .or_else(ago)
        .ok_or("give a time such as yesterday, 2026-01-31 or \"2026-01-31 14:00\", or a while ago, such as 2h")
}

pub fn run(home: &Home, wanted: History) -> Result<(), Failure> {
    match wanted.command {
        None => block_on(list(home, wanted)),
        Some(HistoryCommand::Verify { json }) => block_on(verify(home, json)),
        Some(HistoryCommand::Days { last, json }) => block_on(days(home, last, json)),
        Some(HistoryCommand::Allow { id }) => changes::send(home, &control::Command::AllowOnRetry(id)),
    }
}

fn project_named(name: String) -> String {
    if !std::path::Path::new(&name).is_dir() {
        return name;
    }
    countersign_agents::project_of(name.into()).0
}

fn invites_named(name: &str, reader: &Reader) -> Result<Vec<InviteId>, Failure> {
    let named = reader.policy.invites.values().filter(|invite| invite.name == name || invite.id.to_string() == name);
    let ids = Vec::from_iter(named.map(|invite| invite.id));
    if ids.is_empty() {
        return Err(Failure::bad_input(format!("there is no invite “{name}”; `countersign invites list` shows them")));
    }
    Ok(ids)
}

async fn list(home: &Home, wanted: History) -> Result<(), Failure> {
    let History {
        json,
        csv,
        limit,
        search,
        since,
        until,
        project,
        agent,
        server,
        tool,
        session,
        outcome,
        rule,
        invite,
        ..
    } = wanted;
    let (text, project) = (search.unwrap_or_default(), project.map(project_named));
    let reader = Reader::open(home).await?;
    let rules = rule.map(|rule| reader.policy.ids_of(rule)).unwrap_or_default();
    let invites = invite.map(|name| invites_named(&name, &reader)).transpose()?.unwrap_or_default();
    let filter = Filter { text, since, until, project, agent, server, tool, session, kinds: outcome, rules, invites };
    let start = match limit {
        Some(count) => reader.before_latest(&filter, count).await?,
        None => None,
    };
    let mut format = match () {
        () if csv => Format::csv()?,
        () if json => Format::Json,
        () => Format::Text,
    };
    let has_any = reader.each_item(&filter, start, |item| format.print(item).map_err(Failure::from)).await?;
    if !has_any && !json && !csv {
        output::remark(if filter == Filter::default() { "No calls yet." } else { "No call fits." });
    }
    Ok(format.finish()?)
}

async fn verify(home: &Home, json: bool) -> Result<(), Failure> {
    let found = Reader::open(home).await?.verify().await?;
    let flaws: Vec<_> = found.flaws.iter().map(ToString::to_string).collect();
    let said = match found.head.filter(|_| flaws.is_empty()) {
        _ if json => output::json(&json!({
            "intact": flaws.is_empty(), "entries": found.entries, "head": found.head,
            "pruned_before": found.pruned.map(utc_time), "flaws": flaws,
        })),
        Some(head) => {
            let pruned =
                found.pruned.map(|time| format!("\nWhat was stored before {} has been pruned.", local_time(time)));
            let entries =
                format!("{} {}", grouped(found.entries as usize), if found.entries == 1 { "entry" } else { "entries" });
            output::line(format!("History is intact: {entries}, ending in {head}.{}", pruned.unwrap_or_default()))
        }
        None => output::line(format!("History has been changed since it was signed:\n  {}", flaws.join("\n  "))),
    };
    // A closed pipe must not turn a flaw into success.
    if flaws.is_empty() { Ok(said?) } else { Err(Failure::quiet(1)) }
}

async fn days(home: &Home, count: u32, json: bool) -> Result<(), Failure> {
    let days = Reader::open(home).await?.days(count).await?;
    if !json {
        output::line(format!("{:10}  {:>8}  {:>8}  {:>8}", "", "allowed", "asked", "denied"))?;
    }
    Ok(days.iter().try_for_each(|day| match json {
        true => {
            output::json(&json!({ "date": day.date, "allowed": day.allowed, "asked": day.asked, "denied": day.denied }))
        }
        false => output::line(format!("{}  {:>8}  {:>8}  {:>8}", day.date, day.allowed, day.asked, day.denied)),
    })?)
}
