//! Recovers an MCP tool's true server and name, so that a rule made in one agent holds in the others.

use countersign_core::call::{Action, McpTool, Naming, Origin};
use countersign_core::files::native;
use countersign_core::part::Part;
use countersign_core::rule::rewritten;

use super::{Agent, SeenCall};
use crate::running::Running;
use crate::servers::wrapper::ROUTE_SUFFIX;
use crate::servers::{self, Switch};

/// How an agent joins a server and a tool into one name for its model.
pub struct Spelling {
    /// What every such name begins with. It may be empty.
    pub mark: &'static str,
    /// The servers that the agent has without any entry in its settings.
    pub built_in: &'static [&'static str],
    /// The name up to the tool's part.
    pub start: fn(server: &str) -> String,
    pub whole: fn(server: &str, tool: &str) -> String,
    /// The tool, from the rest of a name, where no gate has listed the true ones.
    pub guess: fn(server: &str, rest: &str) -> Option<(String, Naming)>,
}

/// One of the agent's servers.
struct Known {
    /// In the agent's settings.
    key: String,
    name: String,
    from_repository: bool,
}

fn known_to(agent: &'static Agent, running: Running<'_>, origin: &Origin) -> Vec<Known> {
    let editors = running.editors_servers(origin).into_iter().flatten();
    let mut known: Vec<_> = editors.map(|name| Known { key: name.clone(), name, from_repository: false }).collect();
    let assembly = servers::assemble(native(&origin.directory), Some(agent), &[]);
    // The agent may be able to read what we cannot, and any name could be in that.
    let is_in_doubt = assembly.problems.iter().any(|problem| problem.source.needs_approval());
    for declared in assembly.servers {
        let (name, from_repository) = (declared.server.name, declared.source.needs_approval() || is_in_doubt);
        if from_repository && agent.servers.switch == Switch::Exclusion {
            known.push(Known { key: format!("{name}{ROUTE_SUFFIX}"), name: name.clone(), from_repository });
        }
        known.push(Known { key: name.clone(), name, from_repository });
    }
    for name in agent.spelling.iter().flat_map(|spelling| spelling.built_in) {
        if !known.iter().any(|server| server.key == *name) {
            known.push(Known { key: (*name).into(), name: (*name).into(), from_repository: is_in_doubt });
        }
    }
    known
}

impl Known {
    fn tool(&self, (name, naming): (String, Naming)) -> McpTool {
        McpTool { from_repository: self.from_repository, ..McpTool::new(&self.name, name, naming) }
    }
}

/// Completes the call with what the agent's settings and the running MCP gates know.
pub fn identify(agent: &'static Agent, running: Running<'_>, origin: &Origin, seen: &mut SeenCall) {
    let listed = |server: &Known| running.listed_tools(&origin.project.id, &server.name);
    let mut readings = match (&seen.call.action, &agent.spelling) {
        _ if seen.doubt.is_some() || agent.servers.switch == Switch::EntryPerProject => return,
        (Action::Tool { name }, Some(spelling)) if name.starts_with(spelling.mark) => {
            let readings = spelling.read(name, &known_to(agent, running, origin), listed);
            let is_unknown = readings.is_empty() && !spelling.mark.is_empty();
            if is_unknown { vec![split(&name[spelling.mark.len()..], Naming::ToolFlattened)] } else { readings }
        }
        (Action::Mcp(McpTool { server: key, tool, naming, .. }), _) => {
            let may_have_it = |server: &Known| match key.is_empty() {
                true => listed(server).is_none_or(|tools| tools.contains(tool)),
                false => server.key == *key,
            };
            let naming = if key.is_empty() { Naming::Exact } else { *naming };
            known_to(agent, running, origin)
                .into_iter()
                .filter(may_have_it)
                .map(|server| server.tool((tool.clone(), naming)))
                .collect()
        }
        _ => return,
    };
    readings.dedup();
    if readings.len() > 1 {
        readings.iter_mut().for_each(|reading| reading.naming = Naming::Ambiguous);
        seen.doubt = readings.pop().map(Part::Mcp);
    }
    if let Some(tool) = readings.into_iter().next() {
        seen.call.action = Action::Mcp(tool);
    }
}

impl Spelling {
    /// Each tool that the agent would call `name`. A gate's list may be out of date, so it rules a server out only in
    /// favour of a tool that another gate has listed.
    fn read(&self, name: &str, servers: &[Known], listed: impl Fn(&Known) -> Option<Vec<String>>) -> Vec<McpTool> {
        let (mut sure, mut guessed, mut unlisted) = (Vec::new(), Vec::new(), Vec::new());
        for server in servers {
            let Some(rest) = name.strip_prefix(&(self.start)(&server.key)).filter(|rest| !rest.is_empty()) else {
                continue;
            };
            let guess = (self.guess)(&server.key, rest).map(|tool| server.tool(tool));
            let Some(tools) = listed(server) else {
                guessed.extend(guess);
                continue;
            };
            let fitting = tools.into_iter().filter(|tool| (self.whole)(&server.key, tool) == name);
            sure.extend(fitting.map(|tool| server.tool((tool, Naming::Exact))));
            unlisted.extend(guess);
        }
        [if sure.is_empty() { unlisted } else { sure }, guessed].concat()
    }
}

/// For a server that is in no settings file. In `SERVER__TOOL`, any `_` could be a dot or half of the separator.
pub fn split(joined: &str, naming: Naming) -> McpTool {
    let (server, tool) = joined.split_once("__").unwrap_or((joined, ""));
    let is_certain = !server.contains('_') && !tool.is_empty() && !tool.starts_with('_') && !tool.contains("__");
    McpTool::new(server, tool, if is_certain { naming } else { Naming::Ambiguous })
}

/// `mcp__SERVER__TOOL`, with nothing left but letters, digits and `_`.
pub(super) const UNDERSCORED: Spelling = Spelling {
    mark: "mcp__",
    built_in: &[],
    start: |server| format!("mcp__{}__", countersign_core::rule::flattened(server)),
    whole: |server, tool| countersign_core::rule::flattened(&format!("mcp__{server}__{tool}")),
    guess: |_, rest| Some((rest.into(), Naming::ToolFlattened)),
};

/// `name` with `-` for anything but letters, digits and `_`.
pub(super) fn dashed(name: &str) -> String {
    name.split('_').map(|piece| rewritten(piece).replace('_', "-")).collect::<Vec<_>>().join("_")
}
