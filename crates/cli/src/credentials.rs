//! `countersign mcp login`, `logout` and `secret`.

use std::io::IsTerminal;

use clap::{ArgGroup, Args, Subcommand};
use countersign_agents::servers::{self, Launch};
use countersign_home::{Home, keyring};
use countersign_mcp::oauth;

use crate::failure::Failure;
use crate::{block_on, output};

const CLIENT_SECRET_VARIABLE: &str = "COUNTERSIGN_CLIENT_SECRET";

#[derive(Subcommand)]
pub enum Credentials {
    /// Sign in to a server that uses OAuth
    ///
    /// A client's secret, if it has one, is taken from COUNTERSIGN_CLIENT_SECRET.
    Login {
        #[command(flatten)]
        server: Remote,
        /// For an authorization server that does not register clients by itself
        #[arg(long, value_name = "ID")]
        client_id: Option<String>,
        /// The https address of a Client ID Metadata Document of yours, for an authorization server that takes one
        #[arg(long, value_name = "URL", conflicts_with = "client_id")]
        client_metadata: Option<String>,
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
pub struct Remote {
    /// A server in an agent's settings
    #[arg(value_name = "NAME")]
    server_name: Option<String>,
    #[arg(long, hide = true)]
    name: Option<String>,
    /// Its address [default: the one in those settings]
    #[arg(long)]
    url: Option<String>,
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

pub fn run(home: &Home, command: Credentials) -> Result<(), Failure> {
    let said = match command {
        Credentials::Login { server, client_id, client_metadata, scope, port, no_browser } => {
            let client_secret = std::env::var(CLIENT_SECRET_VARIABLE).ok();
            let name = server.server_name.clone().or(server.name.clone());
            let wanted = oauth::SignIn { url: server.url()?, client_id, client_secret, client_metadata, scope, port };
            let file = block_on(async { Ok(oauth::sign_in(home, wanted, |page| visit(page, no_browser)).await?) })?;
            if let Some(name) = name {
                crate::servers::choose_wrapping(home, &name, true)?;
            }
            match file {
                Some(file) => format!(
                    "Signed in. There is no keyring that can hold the tokens, so they are in {}.",
                    file.display()
                ),
                None => "Signed in. The tokens are in the keyring.".into(),
            }
        }
        Credentials::Logout(server) => match oauth::sign_out(home, &server.url()?)? {
            true => "Signed out.".into(),
            false => "You were not signed in to it.".into(),
        },
        Credentials::Secret { name, remove: true } => match keyring::remove(&countersign_mcp::keyring_name(&name)) {
            Ok(was_there) => if was_there { "Removed." } else { "There was no such secret." }.into(),
            Err(error) => return Err(Failure::failed(error)),
        },
        Credentials::Secret { name, remove: false } => {
            keyring::set(&countersign_mcp::keyring_name(&name), &read_secret()?).map_err(Failure::failed)?;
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
