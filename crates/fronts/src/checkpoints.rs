//! The places in one conversation at which a single call may be seen. The MCP proxy names its own.

use std::time::Duration;

use countersign_core::call::Origin;
use countersign_gate::Checkpoint;

/// Within a turn, the agent may do much else between two steps of a call.
pub const SAME_TURN: Duration = Duration::from_secs(10 * 60);
/// An agent runs its hooks for one call together, or one straight after another.
pub const AT_ONCE: Duration = Duration::from_secs(60);

fn in_conversation(name: &'static str, origin: &Origin, life: Duration) -> Checkpoint {
    Checkpoint::new(name, &(&origin.agent, &origin.session), life)
}

/// An agent may run several of our hooks: the person's, the administrator's, the repository's, or another agent's.
pub fn hooks(origin: &Origin, life: Duration) -> Checkpoint {
    in_conversation("hook", origin, life)
}

/// The agent's own prompt, which a hook can answer.
pub fn prompt(origin: &Origin, mode: &str) -> Checkpoint {
    Checkpoint::new("prompt", &(&origin.agent, &origin.session, mode), AT_ONCE)
}

/// The permission request that an agent sends its editor.
pub fn permission(origin: &Origin) -> Checkpoint {
    in_conversation("permission", origin, SAME_TURN).unsealed()
}

/// The reads, writes and commands that an editor carries out for an agent.
pub fn editor(origin: &Origin) -> Checkpoint {
    in_conversation("editor", origin, SAME_TURN).unsealed()
}
