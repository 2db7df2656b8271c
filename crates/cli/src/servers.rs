//! `countersign servers`: the MCP servers that a project has, and the person's trust in those of its repository.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand};
use countersign_agents::dialects::{AGENTS, Agent};
use countersign_agents::install;
use countersign_agents::running::Running;
use countersign_agents::servers::{self, Declared, Source};
use countersign_approver::control::Command;
use countersign_core::arguments::Arguments;
use countersign_core::id::Digest;
use countersign_core::message::DEFAULT_WAIT;
use countersign_core::policy::Setting;
use countersign_core::preflight::{Mode, Preflight, Provider};
use countersign_core::text::{one_line, visible};
use countersign_core::verdict::Verdict;
use countersign_gate::{Question, Refusal, Sandbox, link};
use countersign_home::{Asker, Home};
use serde::Serialize;

use crate::call_args::project_folder;
use crate::failure::Failure;
use crate::{changes, output, values};

#[derive(Subcommand)]
pub enum ServersCommand {
    /// List the servers that agents have in a project; nothing is started
    List {
        #[command(flatten)]
        place: Where,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Let a repository's server start, as its entry now stands
    Approve(Choice),
    /// Keep a repository's server from starting, until it is approved
    Reject(Choice),
    /// Put the gate before a server of your own, in each gated agent that has it
    Wrap { name: String },
    /// Leave a server of your own to its agent, so that only the hook holds its calls
    Unwrap { name: String },
    /// Have a provider check a remote server's URL before it is used
    Preflight(PreflightArgs),
}

#[derive(Args)]
pub struct Where {
    /// [default: the current folder]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// Only this agent's
    #[arg(long, value_parser = values::agent())]
    agent: Option<&'static Agent>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("which").required(true).args(["name", "all"])))]
pub struct Choice {
    name: Option<String>,
    /// Every one that is pending; for reject, every one
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    place: Where,
}

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true).args(["provider", "off"])))]
pub struct PreflightArgs {
    name: String,
    /// An http or https URL, or a command line
    #[arg(long, value_name = "URL|COMMAND", value_parser = provider)]
    provider: Option<Provider>,
    /// Tell the provider this server's URL, and record its answer
    #[arg(long, requires = "provider")]
    disclose: bool,
    /// Refuse unless the provider answers clear
    #[arg(long, requires = "disclose")]
    enforce: bool,
    /// How long the provider gets
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = values::wait)]
    timeout: Duration,
    /// Remove the preflight
    #[arg(long)]
    off: bool,
}

#[derive(Serialize)]
struct ServerJson<'a> {
    name: &'a str,
    state: State,
    source: Source,
    file: String,
    agent: Option<&'a str>,
    digest: Digest,
    entry: Arguments,
}

fn provider(text: &str) -> Result<Provider, &'static str> {
    if text.starts_with("http://") || text.starts_with("https://") {
        return Ok(Provider::Url(text.into()));
    }
    let words = shlex::split(text)
        .filter(|words| !words.is_empty())
        .ok_or("give a URL, or a command with its quotes closed")?;
    match words[0].contains(std::path::is_separator) && std::path::Path::new(&words[0]).is_relative() {
        true => Err("give the command's full path, since it runs in no project's folder"),
        false => Ok(Provider::Command(words)),
    }
}

/// A project's servers, each with its state.
struct Survey {
    asker: Asker,
    sandbox: Option<Arc<Sandbox>>,
    servers: Vec<(Declared, State)>,
}

impl Survey {
    /// With `is_listing`, also the servers that running gates were given. They need no approval, and so must not hide
    /// a repository's server from `approve` and `reject`.
    fn of(home: &Home, place: &Where, is_listing: bool) -> Result<Self, Failure> {
        let directory = project_folder(place.project.as_deref())?;
        let asker = Asker { agent: "servers", session: None, directory, workspace: None };
        let sandbox = Sandbox::has_token(home).then(|| crate::open_sandbox(home)).transpose()?;
        let given = sandbox
            .as_ref()
            .filter(|_| is_listing)
            .map(|sandbox| Running(sandbox.folder()).given(&asker.origin().project.id));
        let mut assembly = servers::assemble(&asker.directory, place.agent, &given.unwrap_or_default());
        if !is_listing && place.agent.is_none() {
            assembly.add_each_agents_own_reading(&asker.directory);
        }
        assembly.problems.iter().for_each(|problem| output::remark(visible(&problem.to_string())));
        let with_state = |declared: Declared| {
            let state = match &sandbox {
                Some(sandbox) => State::of(&declared, sandbox, &asker)?,
                None if declared.source.needs_approval() => State::Pending,
                None => State::Own,
            };
            Ok((declared, state))
        };
        let servers = assembly.servers.into_iter().map(with_state).collect::<Result<_, Failure>>()?;
        Ok(Self { asker, sandbox, servers })
    }

    /// `--all` takes those whose state `is_meant`.
    fn chosen(&self, choice: &Choice, is_meant: impl Fn(State) -> bool) -> Result<Vec<&Declared>, Failure> {
        let Some(name) = &choice.name else {
            return Ok(self.servers.iter().filter(|(_, state)| is_meant(*state)).map(|(found, _)| found).collect());
        };
        let named: Vec<_> =
            self.servers.iter().map(|(found, _)| found).filter(|found| found.server.name == *name).collect();
        let name = one_line(name, 60);
        match named.first() {
            None => {
                Err(Failure::bad_input(format!("this project has no server “{name}”; see `countersign servers list`")))
            }
            Some(own) if !own.source.needs_approval() => Err(Failure::bad_input(format!(
                "“{name}” is not a repository's server, and needs no approval; a rule can deny its tools"
            ))),
            Some(_) => Ok(named),
        }
    }

    fn remote(&self) -> Option<&Arc<Sandbox>> {
        self.sandbox.as_ref().filter(|sandbox| sandbox.is_remote())
    }
}

/// Returns whether any gated agent has the server.
pub fn choose_wrapping(home: &Home, name: &str, is_wrapped: bool) -> Result<bool, Failure> {
    let agents = install::choose_wrapping(home, name, is_wrapped)?;
    let how =
        if is_wrapped { "reaches it through the gate" } else { "reaches it directly, and its hook holds the calls" };
    agents.iter().for_each(|agent| output::remark(format!("From its next start, {} {how}.", agent.title)));
    Ok(!agents.is_empty())
}

pub fn run(home: &Home, command: ServersCommand) -> Result<(), Failure> {
    let survey = |place: &Where| Survey::of(home, place, false);
    if let ServersCommand::Approve(Choice { place, .. }) | ServersCommand::Reject(Choice { place, .. }) = &command {
        let directory = project_folder(place.project.as_deref())?;
        let faults = AGENTS.iter().filter_map(|agent| install::follow_project(agent, home, &directory).err());
        faults.for_each(|fault| output::remark(visible(&fault.to_string())));
    }
    match command {
        ServersCommand::List { place, json } => list(&Survey::of(home, &place, true)?, json),
        ServersCommand::Approve(choice) => approve(home, &survey(&choice.place)?, &choice),
        ServersCommand::Reject(choice) => reject(home, &survey(&choice.place)?, &choice),
        ServersCommand::Wrap { ref name } | ServersCommand::Unwrap { ref name } => {
            match choose_wrapping(home, name, matches!(command, ServersCommand::Wrap { .. }))? {
                true => Ok(()),
                false => Err(Failure::bad_input(format!(
                    "no gated agent has a server of yours named “{name}”; see `countersign servers list`"
                ))),
            }
        }
        ServersCommand::Preflight(PreflightArgs { name, provider, disclose, enforce, timeout, .. }) => {
            let mode = match (disclose, enforce) {
                (true, true) => Mode::Enforce,
                (true, false) => Mode::DryRun,
                (false, _) => Mode::Undisclosed,
            };
            let preflight =
                provider.map(|provider| Preflight { provider, mode, timeout_ms: timeout.as_millis() as u64 });
            changes::send(home, &Command::Set(Setting::Preflight { server: name, preflight }))
        }
    }
}

fn list(survey: &Survey, json: bool) -> Result<(), Failure> {
    if survey.servers.is_empty() && !json {
        output::remark("No agent has an MCP server in this project.");
    }
    for (Declared { server, source, file, agent }, state) in &survey.servers {
        let (file, entry) = (file.display().to_string(), server.shown());
        if json {
            let (name, agent, digest) = (&server.name, agent.map(|agent| agent.name), server.digest());
            output::json(&ServerJson { name, state: *state, source: *source, file, agent, digest, entry })?;
        } else {
            let state = countersign_core::to_json(state);
            let file = match source {
                Source::Editor => "an editor's session",
                Source::CommandLine => "a running gate's command line",
                _ => &file,
            };
            output::line(format!(
                "{:<9} {}  ({})",
                state.trim_matches('"'),
                one_line(&server.name, 60),
                one_line(file, 200)
            ))?;
            output::line(format!("{:9} {}", "", one_line(entry.as_str(), 400)))?;
        }
    }
    Ok(())
}

fn approve(home: &Home, survey: &Survey, choice: &Choice) -> Result<(), Failure> {
    let chosen = survey.chosen(choice, |state| state == State::Pending)?;
    if chosen.is_empty() {
        return Ok(output::line("No server is pending.")?);
    }
    let Some(sandbox) = survey.remote() else {
        let (project, servers) =
            (survey.asker.origin().project.id, chosen.iter().map(|found| found.server.clone()).collect());
        return changes::send(home, &Command::ApproveServers { project, servers });
    };
    // An invite cannot raise an admin request, so it asks as the gate would.
    changes::say_waiting();
    for found in chosen {
        let asked = sandbox.ask(Question::new(survey.asker.origin(), found.server.call()));
        let _recorded = asked.or_wait(DEFAULT_WAIT, &|| false)?.spend()?;
        let name = one_line(&found.server.name, 60);
        match State::of(found, sandbox, &survey.asker)? {
            State::Approved => output::line(format!("Approved “{name}”."))?,
            _ => {
                return Err(Failure::failed(format!(
                    "“{name}” is still pending, since the answer was not Always allow"
                )));
            }
        }
    }
    Ok(())
}

fn reject(home: &Home, survey: &Survey, choice: &Choice) -> Result<(), Failure> {
    let chosen = survey.chosen(choice, |state| matches!(state, State::Pending | State::Approved))?;
    if survey.remote().is_some() {
        return Err(Failure::failed(
            "a sandbox cannot change your rules; reject it on your own computer, or in its dialog",
        ));
    }
    if chosen.is_empty() {
        return Ok(output::line("There is no server to reject.")?);
    }
    let mut names: Vec<_> = chosen.iter().map(|found| found.server.name.clone()).collect();
    names.dedup();
    changes::send(home, &Command::RejectServers { project: survey.asker.origin().project.id, names })
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Own,
    Pending,
    Approved,
    Rejected,
}

impl State {
    /// By the sandbox's rules, stopped or not.
    fn of(declared: &Declared, sandbox: &Arc<Sandbox>, asker: &Asker) -> Result<Self, Refusal> {
        if !declared.source.needs_approval() {
            return Ok(State::Own);
        }
        link::refresh_rules(sandbox);
        Ok(match sandbox.preview(Question::new(asker.origin(), declared.server.call()))?.verdict {
            Verdict::Allow => State::Approved,
            Verdict::Deny => State::Rejected,
            _ => State::Pending,
        })
    }
}
