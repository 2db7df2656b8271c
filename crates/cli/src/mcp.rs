//! `countersign mcp`: the gate before one MCP server, and that server's credentials.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand};
use countersign_gate::agents::Agent;
use countersign_gate::mcp::{self, Options, Target, oauth};
use countersign_gate::servers::{self, Given, Launch, Lookup, Program, Source, Transport};
use countersign_gate::{Asker, DEFAULT_WAIT};
use countersign_home::{Home, keyring};

use crate::call_args::project_folder;
use crate::failure::Failure;
use crate::{args, block_on, output};

const CLIENT_SECRET_VARIABLE: &str = "COUNTERSIGN_CLIENT_SECRET";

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
    #[arg(long, value_parser = args::agent())]
    agent: Option<&'static Agent>,
    /// How long a call waits for an answer [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = args::wait)]
    timeout: Option<Duration>,
    /// The server's program and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
    #[command(subcommand)]
    credentials: Option<Credentials>,
}

#[derive(Subcommand)]
enum Credentials {
    /// Sign in to a server that uses OAuth
    ///
    /// A client's secret, if it has one, is taken from COUNTERSIGN_CLIENT_SECRET.
    Login {
        #[command(flatten)]
        server: Remote,
        /// For an authorization server that does not register clients by itself
        #[arg(long, value_name = "ID")]
        client_id: Option<String>,
        /// The OAuth scopes to ask for [default: what the server asks for]
        #[arg(long)]
        scope: Option<String>,
        /// The port on this computer that the browser is sent back to [default: any]
        #[arg(long, default_value_t = 0, hide_default_value = true)]
        port: u16,
        /// Only print the page to open
        #[arg(long)]
        no_browser: bool,
    },
    /// Forget a server's tokens
    Logout(Remote),
    /// Keep a secret in the keyring, for ${keyring:NAME}; it is read from standard input
    Secret {
        name: String,
        /// Take it out of the keyring
        #[arg(long)]
        remove: bool,
    },
}

#[derive(Args)]
#[command(group(ArgGroup::new("remote").required(true).multiple(true).args(["server_name", "name", "url"])))]
struct Remote {
    /// A server in an agent's settings
    #[arg(value_name = "NAME")]
    server_name: Option<String>,
    #[arg(long, hide = true)]
    name: Option<String>,
    /// Its address [default: the one in those settings]
    #[arg(long)]
    url: Option<String>,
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
        return credentials(home, command);
    }
    let (name, directory) = (mcp.name.clone().unwrap_or_default(), project_folder(mcp.project.as_deref())?);
    let agent = mcp.agent.map_or("mcp", |agent| agent.name);
    let asker = Asker { agent, session: mcp.session.clone(), directory: directory.clone(), workspace: None };
    let (lookup, root) = (Lookup::new(&name, &directory, mcp.agent), asker.origin().project.root);
    let source = if mcp.from_editor { Source::Editor } else { Source::CommandLine };
    let own = launch(&mcp)?.map(|launch| (Given::new(&name, source, &launch, &root), launch));
    let (given, target) = match own.filter(|(given, _)| !lookup.prevails_over(given)) {
        Some((given, launch)) => (Some(given), Target::Own(launch)),
        None => (None, Target::Repository(lookup)),
    };
    let patience = mcp.timeout.unwrap_or(DEFAULT_WAIT);
    let options = Options { name, target, given, listen: mcp.listen, asker, patience };
    match mcp::run(home, options)? {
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

impl Remote {
    /// Only the person's own entries are searched, so that a repository cannot choose where they sign in.
    fn url(self) -> Result<String, Failure> {
        let name = self.server_name.or(self.name).unwrap_or_default();
        let find = || {
            let mut named = servers::assemble(".".as_ref(), None, &[]).servers.into_iter();
            match named.find(|found| found.server.name == name && !found.source.needs_approval())?.launch(None) {
                Ok(Launch::Url { url, .. }) => Some(url),
                _ => None,
            }
        };
        let unknown = || Failure::bad_input(format!("none of your own remote servers is named “{name}”; pass --url"));
        self.url.or_else(find).ok_or_else(unknown)
    }
}

fn credentials(home: &Home, command: Credentials) -> Result<(), Failure> {
    let said = match command {
        Credentials::Login { server, client_id, scope, port, no_browser } => {
            let client_secret = std::env::var(CLIENT_SECRET_VARIABLE).ok();
            let wanted = oauth::SignIn { url: server.url()?, client_id, client_secret, scope, port };
            match block_on(async { Ok(oauth::sign_in(home, wanted, |page| visit(page, no_browser)).await?) })? {
                Some(file) => format!("Signed in. There is no keyring, so the tokens are in {}.", file.display()),
                None => "Signed in. The tokens are in the keyring.".into(),
            }
        }
        Credentials::Logout(server) => match oauth::sign_out(home, &server.url()?)? {
            true => "Signed out.".into(),
            false => "You were not signed in to it.".into(),
        },
        Credentials::Secret { name, remove: true } => match keyring::remove(&mcp::keyring_name(&name)) {
            Ok(was_there) => if was_there { "Removed." } else { "There was no such secret." }.into(),
            Err(error) => return Err(Failure::failed(error)),
        },
        Credentials::Secret { name, remove: false } => {
            keyring::set(&mcp::keyring_name(&name), &read_secret()?).map_err(Failure::failed)?;
            format!("Stored. Use it as ${{keyring:{name}}}.")
        }
    };
    Ok(output::line(said)?)
}

fn visit(page: &str, no_browser: bool) {
    output::remark("Sign in on this page:");
    let _ = output::line(page);
    if !no_browser {
        let _ = countersign_home::process::open_page(page);
    }
}

fn read_secret() -> Result<String, Failure> {
    let secret = match std::io::stdin().is_terminal() {
        true => rpassword::prompt_password("Secret: "),
        false => std::io::read_to_string(std::io::stdin()),
    };
    let secret = secret.map_err(|error| Failure::bad_input(format!("cannot read the secret: {error}")))?;
    let secret = secret.trim_start_matches('\u{feff}').trim();
    if secret.is_empty() { Err(Failure::bad_input("the secret is empty")) } else { Ok(secret.to_owned()) }
}
