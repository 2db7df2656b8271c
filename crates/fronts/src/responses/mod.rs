//! The Responses front: a base URL for an OpenAI SDK, which holds the MCP calls that the model makes.
//!
//! ```text
//! caller ─▶ front ─▶ turn ─▶ upstream ─▶ the model's calls ─▶ asking  ─▶ their answers ─▶ upstream ─▶ …
//!   ▲                 │ ▲
//!   └───── reply ◀────┘ └── store: a turn that pauses for the caller, until `resume` takes it up
//! ```
//!
//! The caller gets one response, however many the upstream made for it.

mod asking;
mod calls;
mod fault;
mod front;
mod object;
mod reasoning;
mod reply;
mod request;
mod resume;
mod servers;
mod settle;
mod store;
mod tools;
mod turn;
mod upstream;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use countersign_gate::{Refusal, Sandbox};
use countersign_home::{Asker, Home};
use serde::{Deserialize, Serialize};

use self::store::Store;
use self::upstream::Upstream;

pub struct Options {
    pub listen: SocketAddr,
    /// The base URL that the SDK would use without the gate.
    pub upstream: String,
    /// `None` for the upstream, unless it turns MCP tools down.
    pub runner: Option<Runner>,
    pub asker: Asker,
    /// How long a call waits for a person, or for a caller that answers for itself.
    pub timeout: Duration,
}

/// Who lists and runs the MCP tools.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runner {
    Upstream,
    Gate,
}

struct Service {
    sandbox: Arc<Sandbox>,
    upstream: Upstream,
    store: Store,
    runner: Option<Runner>,
    asker: Asker,
    timeout: Duration,
}

/// Serves until the process is ended. All that must outlive it is on disk by then.
pub fn run(home: &Home, options: Options) -> Result<(), Refusal> {
    let Options { listen, upstream, runner, asker, timeout } = options;
    let (door, upstream) = (front::Door::new(listen)?, Upstream::new(&upstream, home)?);
    let sandbox = Sandbox::open(home, countersign_agents::guard(home))?;
    // A gate that other machines reach dials the addresses that they name only if it was told to.
    let runner = runner.or((!listen.ip().is_loopback()).then_some(Runner::Upstream));
    let gate = Arc::new(Service { store: Store::of(&sandbox)?, sandbox, upstream, runner, asker, timeout });
    countersign_home::socket::allow_many_connections();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
    runtime.map_err(|error| Refusal::Failed(error.to_string()))?.block_on(async {
        tokio::spawn(gate.store.clone().keep_tidy());
        front::serve(gate, door).await
    })
}
