//! The true server and tool behind an agent's name for them, as its hook would find them.

use countersign_agents::dialects::{Agent, SeenCall, names};
use countersign_agents::running::Running;
use countersign_agents::servers;
use countersign_core::call::{Action, Naming, Origin};
use countersign_core::files::native;
use countersign_core::rule::rewritten;

use super::conversation::Conversation;
use super::reading::Reading;

pub fn recover(conversation: &Conversation, running: Running<'_>, origin: &Origin, reading: &mut Reading) {
    let Action::Mcp(tool) = &mut reading.call.action else { return };
    let (agent, joined) = (Agent::named(conversation.peer.name), format!("{}__{}", tool.server, tool.tool));
    if let Some(agent) = agent.filter(|agent| {
        agent.spelling.as_ref().is_some_and(|spelling| spelling.mark == "mcp__" || tool.naming == Naming::Exact)
    }) {
        if tool.naming != Naming::Exact {
            reading.call.action = Action::Tool { name: format!("mcp__{joined}") };
        }
        let mut seen = SeenCall::new(conversation.asker(), reading.call.clone());
        names::identify(agent, running, origin, &mut seen);
        (reading.call, reading.other_meaning) = (seen.call, seen.doubt);
        return;
    }
    let after = |server: &str| joined.strip_prefix(&rewritten(server))?.strip_prefix("__");
    let editors: Vec<_> =
        conversation.setup.servers.iter().filter_map(|server| Some((server, after(server)?))).collect();
    match editors[..] {
        // A name that is ambiguous stays so. With the likeliest reading, its gate need not ask again.
        [(server, name)] if tool.naming != Naming::Exact => {
            (tool.server, tool.tool) = (server.clone(), name.to_owned())
        }
        [] => {
            let declared = servers::assemble(native(&origin.directory), agent, &[]).servers;
            tool.from_repository =
                declared.iter().any(|one| one.source.needs_approval() && after(&one.server.name).is_some());
        }
        _ => {}
    }
}
