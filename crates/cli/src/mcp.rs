//! `countersign mcp`: the gate before one MCP server.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};
use countersign_agents::dialects::Agent;
use countersign_agents::servers::{Given, Launch, Lookup, Program, Source, Transport};
use countersign_core::message::DEFAULT_WAIT;
use countersign_home::{Asker, Home};
use countersign_mcp::{Options, Target};

use crate::call_args::project_folder;
use crate::credentials::{self, Credentials};
use crate::failure::Failure;
use crate::values;

#[derive(Args)]
#[command(subcommand_negates_reqs = true, args_conflicts_with_subcommands = false)]
#[command(group(ArgGroup::new("server").required(true).args(["command", "url", "url_from", "from_repository"])))]
#[command(group(ArgGroup::new("address").args(["url", "url_from"])))]
pub struct Mcp {
    /// The server's name in rules and dialogs
    #[arg(long, required = true, allow_hyphen_values = true)]
    name: Option<String>,
    /// A remote server's address
    #[arg(long)]
    url: Option<String>,
    /// The same, from a variable, for an address that holds a key
    #[arg(long, value_name = "VARIABLE")]
    url_from: Option<String>,
    /// Use the server of this name that the project declares, once it is approved
    #[arg(long)]
    from_repository: bool,
    /// The server is an editor's, which `countersign acp` has put behind the gate
    #[arg(long, hide = true)]
    from_editor: bool,
    /// A remote server's transport [default: http, then sse]
    #[arg(long, value_name = "http|sse", requires = "address", value_parser = transport)]
    transport: Option<Transport>,
    /// A header for a remote server; the value may hold ${VARIABLE} or ${keyring:NAME}
    #[arg(long, value_name = "NAME: VALUE", requires = "address")]
    header: Vec<String>,
    /// A header whose value is in a variable
    #[arg(long, value_name = "NAME=VARIABLE", requires = "address")]
    header_from: Vec<String>,
    /// A variable for the server's program; the value may hold ${keyring:NAME}
    #[arg(long, value_name = "NAME=VALUE", requires = "command")]
    env: Vec<String>,
    /// The folder that the server's program starts in [default: the current one]
    #[arg(long, value_name = "DIR", requires = "command")]
    directory: Option<PathBuf>,
    /// Serve clients over HTTP here, in place of standard input and output; beyond loopback, set COUNTERSIGN_MCP_SECRET
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The conversation that "Allow for session" applies to [default: one for each connection]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// The folder that calls are made in [default: the current one]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// The agent that is the client
    #[arg(long, value_parser = values::agent())]
    agent: Option<&'static Agent>,
    /// How long a call waits for an answer [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = values::wait)]
    timeout: Option<Duration>,
    /// The server's program and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
    #[command(subcommand)]
    credentials: Option<Credentials>,
}

fn transport(name: &str) -> Result<Transport, &'static str> {
    match name {
        "http" => Ok(Transport::Http),
        "sse" => Ok(Transport::Sse),
        _ => Err("the transports are http and sse"),
    }
}

/// Not left to clap, whose errors repeat the value, which may be a secret.
fn pairs(option: &str, given: &[String], separator: char) -> Result<Vec<(String, String)>, Failure> {
    let pair = |text: &String| {
        let (name, value) = text.split_once(separator).filter(|(name, _)| !name.trim().is_empty())?;
        Some((name.trim().to_owned(), value.to_owned()))
    };
    let malformed = || Failure::bad_input(format!("{option} takes a name, then “{separator}”, then its value"));
    given.iter().map(pair).collect::<Option<_>>().ok_or_else(malformed)
}

pub fn run(home: &Home, mut mcp: Mcp) -> Result<(), Failure> {
    if let Some(command) = mcp.credentials.take() {
        return credentials::run(home, command);
    }
    let (name, directory) = (mcp.name.clone().unwrap_or_default(), project_folder(mcp.project.as_deref())?);
    let agent = mcp.agent.map_or("mcp", |agent| agent.name);
    let asker = Asker { agent, session: mcp.session.clone(), directory: directory.clone(), workspace: None };
    let (lookup, root) = (Lookup::new(&name, &directory, mcp.agent), asker.origin().project.root);
    let source = if mcp.from_editor { Source::Editor } else { Source::CommandLine };
    let own = launch(&mcp)?.map(|launch| (Given::new(&name, source, &launch, &root), launch));
    let (given, target) = match own.filter(|(given, _)| !lookup.prevails_over(given)) {
        Some((given, launch)) => (Some(given), Target::Own(launch)),
        None => (None, lookup.own_instead(&root).map_or(Target::Repository(lookup), Target::Own)),
    };
    let timeout = mcp.timeout.unwrap_or(DEFAULT_WAIT);
    let options = Options { name, target, given, listen: mcp.listen, asker, timeout };
    match countersign_mcp::run(home, options)? {
        0 => Ok(()),
        code => Err(Failure::quiet(code)),
    }
}

fn launch(mcp: &Mcp) -> Result<Option<Launch>, Failure> {
    let in_variable = |name: &String| {
        std::env::var(name).map_err(|_| Failure::bad_input(format!("set the variable {name} to the server's address")))
    };
    if let Some(url) = mcp.url_from.as_ref().map(in_variable).transpose()?.or(mcp.url.clone()) {
        let mut headers = pairs("--header", &mcp.header, ':')?;
        let named = pairs("--header-from", &mcp.header_from, '=')?;
        headers.extend(named.into_iter().map(|(header, variable)| (header, format!("${{{variable}}}"))));
        return Ok(Some(Launch::Url { url, transport: mcp.transport.unwrap_or(Transport::Either), headers }));
    }
    let Some((program, args)) = mcp.command.split_first() else { return Ok(None) };
    let program = Program { program: program.clone(), args: args.to_vec(), directory: mcp.directory.clone() };
    Ok(Some(Launch::Program { program, environment: pairs("--env", &mcp.env, '=')? }))
}
