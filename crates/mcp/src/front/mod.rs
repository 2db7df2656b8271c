//! The gate's side towards the client.

mod clients;
mod http;
mod stdio;

use std::net::SocketAddr;
use std::sync::Arc;

use countersign_gate::Refusal;
use countersign_home::process;

use super::proxy::Proxy;

/// What a client of `--listen` must send as its bearer token.
pub const SECRET_VARIABLE: &str = "COUNTERSIGN_MCP_SECRET";

/// Returns the exit code.
pub async fn serve(gate: Arc<Proxy>, listen: Option<SocketAddr>) -> Result<u8, Refusal> {
    let failed = |error: std::io::Error| Refusal::Failed(error.to_string());
    let (end_wanted, terminal_closed) =
        (process::end_wanted().map_err(failed)?, process::terminal_closed().map_err(failed)?);
    // A task of its own, which goes on while the gate shuts down and so keeps its sessions alive until then.
    let serving = tokio::spawn(async move {
        match listen {
            Some(address) => http::serve(gate, address).await,
            None => stdio::serve(gate).await,
        }
    });
    tokio::select! {
        served = serving => served.unwrap_or_else(|error| Err(Refusal::Failed(error.to_string()))),
        () = end_wanted => Ok(0),
        () = terminal_closed => Ok(0),
    }
}
