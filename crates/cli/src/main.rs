//! The `countersign` command. It parses, delegates and prints, and links no GUI library.

mod acp;
mod args;
mod ask;
mod backup;
mod call_args;
mod changes;
mod console;
mod conversations;
mod credentials;
mod devices;
mod doctor;
mod failure;
mod help;
mod history;
mod hook;
mod hosts;
mod install;
mod invites;
mod mcp;
mod notify;
mod output;
mod phone;
mod posthog;
mod relay;
mod responses;
mod rules;
mod servers;
mod settings;
mod stop;
mod values;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use countersign_approver::control;
use countersign_gate::{Refusal, Sandbox, link};
use countersign_home::Home;

use crate::args::{Cli, Command};
use crate::failure::Failure;

/// The allocator of musl, which the static program has, maps and unmaps memory a hundred times for one call.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

fn main() -> ExitCode {
    let Cli { home, command } = Cli::try_parse().unwrap_or_else(|error| {
        // Only now, since a hook has no time to spare for the help.
        help::grouped().try_get_matches().err().unwrap_or(error).exit()
    });
    if let Command::Hook(hook) = command {
        hook.run(home);
    }
    match Home::locate(home).map_err(Failure::bad_input).and_then(|home| run(&home, command)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}

fn run(home: &Home, command: Command) -> Result<(), Failure> {
    // As the administrator, these would leave a log that the home's owner cannot write to.
    if !matches!(command, Command::Install(_) | Command::Uninstall(_)) {
        home.start_log();
    }
    countersign_agents::variables::check_first_token(home).map_err(Failure::failed)?;
    match command {
        Command::Console { json } => block_on(console::run(home, json)),
        Command::Relay(options) => block_on(relay::run(home, &options)),
        Command::Connect { url, tunnel: None } => changes::connect(home, url),
        Command::Connect { url, tunnel: Some(port) } => {
            changes::send(home, &control::Command::Tunnel { address: url, port })
        }
        Command::Invite { name, expires, unattended, host, download, agents } => {
            let invite = control::Command::Invite { name, lasts: expires, unattended };
            host.map_or_else(
                || changes::send(home, &invite),
                |host| hosts::invite_for(home, &invite, host, download.as_ref(), &agents),
            )
        }
        Command::Invites { command } => invites::run(home, command),
        Command::Devices { command } => devices::run(home, command),
        Command::Phone { command } => phone::run(command),
        Command::Backup { file } => backup::back_up(home, &file),
        Command::Restore { file } => backup::restore(home, &file),
        Command::Settings(wanted) => settings::run(home, &wanted),
        Command::Ask(ask) => ask::run(home, &ask),
        Command::Install(wanted) => install::install(home, &wanted),
        Command::Uninstall(target) => install::uninstall(home, &target),
        Command::Doctor { project, json } => block_on(doctor::run(home, project.as_deref(), json)),
        Command::Mcp(mcp) => mcp::run(home, *mcp),
        Command::Responses(wanted) => responses::run(home, wanted),
        Command::Servers { command } => servers::run(home, command),
        Command::Rules { command } => rules::run(home, command),
        Command::History(wanted) => history::run(home, *wanted),
        Command::Conversations(command) => conversations::run(home, command),
        Command::Stop => stop::run(home),
        Command::Resume => changes::send(home, &control::Command::Resume),
        Command::Acp(options) => acp::run(home, &options),
        Command::Posthog(options) => posthog::run(home, &options),
        Command::Notify { command } => notify::run(home, command),
        Command::Unpin => invites::unpin(home),
        Command::Completions { shell } => help::completions(shell),
        Command::Manual { folder } => help::manual(&folder),
        Command::Link { detached: false } => link::hand_over(home).map_err(Failure::failed),
        Command::Link { detached: true } => {
            open_sandbox(home).and_then(|sandbox| link::run(&sandbox)).map_err(Failure::failed)
        }
        Command::Hook(_) => unreachable!("a hook ends the process itself"),
    }
}

fn open_sandbox(home: &Home) -> Result<Arc<Sandbox>, Refusal> {
    Sandbox::open(home, countersign_agents::guard(home))
}

/// Only the commands that need a runtime pay for one.
fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Runtime::new().map_err(Failure::failed)?;
    let result = runtime.block_on(work);
    // Otherwise a read of standard input would keep the process alive.
    runtime.shutdown_background();
    result
}
