//! The MCP proxy: it stands before one server, for any client. It knows nothing of how a call is decided.
//!
//! ```text
//! front ─▶ session ─▶ calls: trust, rules and person, content, preflight, credentials ─▶ upstream
//!   ▲         └─────▶ every other message ─────────────────────────────────────────────▶   │
//!   └──────────────── sink ◀─ switchboard ◀────────────────────────────────────────────────┘
//! ```
//!
//! It all runs on one thread, but for each call that waits for a person.

mod calls;
mod catalog;
pub mod client;
mod credentials;
mod front;
mod held;
pub mod oauth;
mod posthog;
pub mod preflight;
mod proxy;
mod relaying;
mod server;
mod session;
mod sink;
mod switchboard;
mod trust;
pub mod upstream;
pub mod wire;

use std::io::Write;
use std::net::SocketAddr;
use std::time::Duration;

use countersign_agents::servers::{Given, Launch, Lookup};
use countersign_gate::{Checkpoint, Refusal};
use countersign_home::{Asker, Home};

pub use self::credentials::keyring_name;
pub use self::front::SECRET_VARIABLE;
use self::proxy::Proxy;
use self::server::Server;

pub struct Options {
    pub name: String,
    pub target: Target,
    /// For `servers list`, unless the server is the repository's.
    pub given: Option<Given>,
    /// For HTTP towards the client, in place of standard input and output.
    pub listen: Option<SocketAddr>,
    pub asker: Asker,
    /// How long a call waits for a person.
    pub timeout: Duration,
}

pub enum Target {
    Own(Launch),
    /// It is read again whenever its file changes, and runs only as approved.
    Repository(Lookup),
}

/// For a front that lets an MCP call through before this proxy sees it.
pub fn checkpoint() -> Checkpoint {
    Checkpoint::new("mcp", &(), Duration::from_secs(10 * 60))
}

/// Runs until the client leaves or the server ends, and returns the exit code.
pub fn run(home: &Home, options: Options) -> Result<u8, Refusal> {
    countersign_home::socket::allow_many_connections();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Refusal::Failed(error.to_string()))?;
    let result = runtime.block_on(async {
        let listen = options.listen;
        let gate = Proxy::start(home, options)?;
        // A task, since the runtime polls for I/O each time it turns to the future that it blocks on.
        let served = tokio::spawn(front::serve(gate.clone(), listen)).await;
        gate.shut_down().await;
        served.unwrap_or_else(|error| Err(Refusal::Failed(error.to_string())))
    });
    runtime.shutdown_background();
    result
}

fn log(words: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "countersign: {}", countersign_core::text::visible(&words.to_string()));
}

/// For a message that did not get through, which may be no call.
fn fault_words(refusal: &Refusal) -> String {
    match refusal {
        Refusal::Failed(cause) | Refusal::BadInput(cause) | Refusal::Unreachable(cause) => {
            format!("Countersign could not get through to the MCP server: {cause}.")
        }
        other => other.to_string(),
    }
}
