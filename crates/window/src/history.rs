//! Past calls: pages of them, the filters' values, calls per day, and one call in full.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use countersign_approver::Reader;
use countersign_approver::history::{
    Entry, Facet, Filter, Item, Kind, Position, Spreadsheet, end_of_day, local_time, parse_local_time,
};
use countersign_core::id::RuleId;
use countersign_core::message::{Authority, Outcome, Request};
use countersign_core::text::{in_order, one_line, visible};
use countersign_home::{files, now};
use countersign_inbox::dialog::{agent_name, conversation_name};
use countersign_inbox::view::{self, Background, CallView};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::call::{Fact, Named, ShownCall, ShownRow, facts, named, shown_rows};
use crate::fault::parsed;
use crate::proposals::Proposal;
use crate::wording::for_the_window;
use crate::{Backend, Fault, program};

const PAGE: u32 = 100;
const VALUES: u32 = 100;

#[derive(Deserialize, TS)]
pub struct Query {
    search: String,
    /// Counting today.
    days: Option<u32>,
    /// The first day and the last, each a date or `yesterday`.
    from: Option<String>,
    to: Option<String>,
    /// By its name, which several may share.
    invite: Option<String>,
    project: Option<String>,
    agent: Option<String>,
    server: Option<String>,
    tool: Option<String>,
    #[ts(type = "string | null")]
    outcome: Option<Kind>,
    conversation: Option<String>,
    /// The calls that this rule decided, or on trial would have.
    #[ts(type = "string | null")]
    rule: Option<RuleId>,
}

#[derive(Serialize, TS)]
pub struct EntryPage {
    /// Newest first.
    entries: Vec<EntryRow>,
    /// What the next page comes `before`.
    next: Option<i64>,
}

#[derive(Serialize, TS)]
struct EntryRow {
    position: i64,
    /// `None` for a gap.
    id: Option<String>,
    at: i64,
    summary: String,
    asker: String,
    outcome: &'static str,
    tone: Tone,
}

#[derive(Serialize, TS)]
#[serde(rename_all = "snake_case")]
enum Tone {
    Allowed,
    Denied,
    /// Nobody decided.
    Asked,
}

#[derive(Serialize, TS)]
pub struct Day {
    date: String,
    allowed: u64,
    asked: u64,
    denied: u64,
}

#[derive(Serialize, TS)]
pub struct Facets {
    invites: Vec<Named>,
    projects: Vec<Named>,
    agents: Vec<Named>,
    servers: Vec<Named>,
    tools: Vec<Named>,
    outcomes: Vec<Named>,
}

#[derive(Serialize, TS)]
pub struct EntryDetail {
    explanation: String,
    call: ShownCall,
    /// All that history has of the call, if `call` is shortened.
    whole: Option<Vec<ShownRow>>,
    facts: Vec<Fact>,
    /// Those in force that decided it, or that its answer made.
    rules: Vec<Named>,
    proposals: Vec<Proposal>,
    conversation: Option<String>,
}

fn row(item: &Item) -> EntryRow {
    let (position, at) = (item.position().0, item.position().time().0);
    let entry = match item {
        Item::Call(entry) => entry,
        Item::Gap(gap) => {
            let (summary, asker) = ("A gap in history".into(), gap.explanation());
            return EntryRow { position, id: None, at, summary, asker, outcome: Kind::Gap.label(), tone: Tone::Asked };
        }
    };
    EntryRow {
        position,
        id: Some(entry.record.id.to_string()),
        at,
        summary: view::summary(&entry.record.call, &entry.record.origin),
        asker: entry.asker(),
        outcome: entry.kind().label(),
        tone: match entry.record.outcome {
            Outcome::Allowed(_) => Tone::Allowed,
            Outcome::Denied(_) => Tone::Denied,
            _ => Tone::Asked,
        },
    }
}

/// History keeps a call, and not the parts that its gate saw.
fn as_request(Entry { record, .. }: &Entry) -> Request {
    let (call, origin) = (record.call.clone(), record.origin.clone());
    Request {
        id: record.id,
        call,
        parts: Vec::new(),
        origin,
        sight: Default::default(),
        made: record.at,
        expires: record.at,
    }
}

async fn filter_for(query: Query, reader: &Reader) -> Result<Filter, Fault> {
    let start = |day: &str| parse_local_time(day).ok_or_else(|| Fault::bad_input("give each date as 2026-01-31"));
    let since = match query.days {
        Some(days) => reader.days(days).await?.first().map(|day| day.start),
        None => query.from.as_deref().map(start).transpose()?,
    };
    let invites = reader.policy.invites.values().filter(|invite| Some(&invite.name) == query.invite.as_ref());
    let invites = Vec::from_iter(invites.map(|invite| invite.id));
    if query.invite.is_some() && invites.is_empty() {
        return Err(Fault::bad_input("there is no such invite"));
    }
    Ok(Filter {
        text: query.search,
        since,
        until: query.to.as_deref().map(start).transpose()?.and_then(end_of_day),
        project: query.project,
        agent: query.agent,
        server: query.server,
        tool: query.tool,
        session: query.conversation,
        kinds: Vec::from_iter(query.outcome),
        rules: query.rule.map(|rule| reader.policy.ids_of(rule)).unwrap_or_default(),
        invites,
    })
}

/// An empty file that only the person can read, in their downloads. It never takes the place of another.
fn new_export() -> Result<PathBuf, Fault> {
    let folder = dirs::download_dir().filter(|folder| folder.is_dir()).map_or_else(program::user_folder, Ok)?;
    let (time, mut number) = (local_time(now()).replace(':', "").replace(' ', "-"), 1);
    loop {
        let suffix = if number == 1 { String::new() } else { format!("-{number}") };
        let path = folder.join(format!("countersign-history-{time}{suffix}.csv"));
        if files::create_once(&path, b"")? {
            return Ok(path);
        }
        number += 1;
    }
}

impl Backend {
    /// Writes what `query` finds as CSV, and says where.
    pub(crate) async fn export_history(&self, query: Query) -> Result<String, Fault> {
        let reader = self.reader().await?;
        let (filter, path) = (filter_for(query, &reader).await?, new_export()?);
        let failed = |error| Fault::failed(format!("{} is not complete: {error}", program::shown(&path)));
        let mut sheet = File::options().write(true).open(&path).and_then(Spreadsheet::start).map_err(failed)?;
        reader.each_item(&filter, None, |item| sheet.add(item).map_err(failed)).await?;
        sheet.finish().map_err(failed)?;
        Ok(format!("Exported to {}", program::shown(&path)))
    }

    pub(crate) async fn history(&self, query: Query, before: Option<i64>) -> Result<EntryPage, Fault> {
        let reader = self.reader().await?;
        let filter = filter_for(query, &reader).await?;
        let page = reader.page(&filter, before.map(Position), PAGE).await?;
        Ok(EntryPage { entries: page.items.iter().map(row).collect(), next: page.older.map(|older| older.0) })
    }

    pub(crate) async fn chart(&self, days: u32) -> Result<Vec<Day>, Fault> {
        let days = self.reader().await?.days(days).await?.into_iter();
        Ok(days.map(|day| Day { date: day.date, allowed: day.allowed, asked: day.asked, denied: day.denied }).collect())
    }

    pub(crate) async fn facets(&self) -> Result<Facets, Fault> {
        let reader = self.reader().await?;
        let values = async |facet| -> Result<Vec<Named>, Fault> {
            let mut values: Vec<_> = reader.values(facet, VALUES).await?.into_iter().map(|one| one.value).collect();
            values.sort();
            Ok(values.iter().map(|value| named(value, one_line(value, 60))).collect())
        };
        let invites = reader.policy.invites.values().filter(|invite| !invite.is_for_joining);
        let invites = BTreeSet::from_iter(invites.map(|invite| &invite.name));
        Ok(Facets {
            invites: invites.into_iter().map(|name| named(name, one_line(name, 60))).collect(),
            projects: values(Facet::Project).await?,
            agents: values(Facet::Agent).await?,
            servers: values(Facet::Server).await?,
            tools: values(Facet::Tool).await?,
            outcomes: Kind::ALL.iter().map(|kind| named(kind, kind.label())).collect(),
        })
    }

    pub(crate) async fn entry(&self, id: String) -> Result<EntryDetail, Fault> {
        let reader = self.reader().await?;
        let entry =
            reader.entry(parsed(&id)?).await?.ok_or_else(|| Fault::failed("history no longer has this call"))?;
        let (policy, record, request) = (&reader.policy, &entry.record, as_request(&entry));
        let (decider, device) = match record.outcome.authority() {
            Some(Authority::Rule { id, .. }) => (Some(*id), None),
            Some(Authority::Person { device, .. }) => (None, policy.device_name(*device)),
            _ => (None, None),
        };
        let has_acted = |id| Some(id) == decider || (decider.is_some() && record.rules.contains(&id));
        let rules = policy.rules().filter(|rule| rule.ids().any(has_acted) || rule.made_for == Some(record.id));
        let on_trial =
            policy.rules().filter(|rule| record.trials.iter().any(|(tried, _)| rule.ids().any(|id| id == *tried)));
        let (view, origin) = (CallView::of(&request, &[], &Background::default(), view::Room::WINDOW), &record.origin);
        let short = |text: Option<&String>| one_line(text.map_or("", String::as_str), 120);
        Ok(EntryDetail {
            explanation: match record.outcome {
                Outcome::Unreachable { .. } | Outcome::Failed { .. } => for_the_window(&entry.explanation()),
                _ => entry.explanation(),
            },
            whole: view.shortened.then(|| shown_rows(view::pages(&request, &[], &Background::default()).concat())),
            call: ShownCall::new(view),
            facts: facts(vec![
                ("When", local_time(record.at)),
                ("From", short(entry.invite.as_ref().map(|invite| &invite.name))),
                ("Agent", agent_name(origin)),
                ("Conversation", conversation_name(origin).unwrap_or_default()),
                ("Edited from", in_order(&visible(record.edited_from.as_deref().unwrap_or_default()))),
                ("Project", short(Some(&origin.project.id.0))),
                ("Branch", short(origin.project.branch.as_ref())),
                ("Answered on", short(device.filter(|_| policy.devices.len() + policy.phones.len() > 1))),
                ("Would have been decided by", on_trial.map(ToString::to_string).collect::<Vec<_>>().join(". ")),
            ]),
            rules: rules.map(|rule| named(rule.id, in_order(&rule.to_string()))).collect(),
            proposals: self.proposals_for(&entry, policy),
            conversation: origin.session.as_ref().map(|session| session.id.clone()),
        })
    }
}
