//! Whether an agent is gated in a project, and if not, why.

use std::path::Path;

use countersign_core::text::one_line;

use super::hook::{command_of, runs_our_hook};
use super::{Scope, Shell, is_own_file, our_hooks};
use crate::dialects::Agent;
use crate::document;
use crate::servers::wrapper::{self, ROUTE_SUFFIX};
use crate::servers::{self, Folders, Source, Switch};

pub const NOT_INSTALLED: &str = "the hook is not installed";

const ALL_REFUSED: &str = "every call is refused";
const UNROUTED: &str = "would start unapproved; run `countersign install` in this project";

pub struct Status {
    /// The hooks that will run.
    pub gated_by: Vec<Scope>,
    /// Why none will.
    pub reasons: Vec<String>,
    /// What is not covered, even so.
    pub gaps: Vec<String>,
}

impl Status {
    /// The first gap that is no limit of the agent's, but something to mend.
    pub fn fault(&self) -> Option<&String> {
        self.gaps.iter().find(|gap| gap.starts_with(ALL_REFUSED) || gap.ends_with(UNROUTED))
    }
}

/// The command of our hook in `file`.
pub(super) fn installed(agent: &Agent, file: &Path) -> Option<String> {
    if file.extension() == Some("js".as_ref()) {
        let plugin = String::from_utf8(document::bytes(file, 1).ok()??).ok()?;
        let line = plugin.lines().find(|line| runs_our_hook(line, agent))?;
        return serde_json::from_str(line.split_once('=')?.1.trim_end_matches(';')).ok();
    }
    our_hooks(&document::peek(file), agent).first().and_then(|entry| command_of(entry)).map(str::to_owned)
}

fn find(agent: &Agent, scope: Scope, folders: &Folders) -> Option<String> {
    // The repository's entry gives way to the person's, so it can never stand in for that.
    let is_of_scope = |command: &String| scope == Scope::Project || !command.contains(" --scope project");
    let mut files = agent.hook_files(scope, &folders.root);
    files.retain(|file| scope != Scope::Project || !is_own_file(agent, file));
    files.iter().find_map(|file| installed(agent, file).filter(is_of_scope))
}

/// If our entry in `file` has been limited to some tools.
fn narrowed(agent: &Agent, file: &Path) -> Option<String> {
    let settings = document::peek(file);
    let is_ours = |entry| super::is_ours(entry, agent);
    let mut entries = document::items(&settings["hooks"][agent.hooks.event]).iter();
    let ours = entries.find(|entry| is_ours(*entry) || document::items(&entry["hooks"]).iter().any(is_ours))?;
    let matcher = ours["matcher"].as_str().filter(|matcher| !["", "*", ".*"].contains(matcher))?;
    Some(format!("{} limits the hook to the tools that match “{}”", file.display(), one_line(matcher, 60)))
}

/// Empty if the hook of this scope will run.
pub fn obstacles(agent: &Agent, scope: Scope, folders: &Folders) -> Vec<String> {
    if find(agent, scope, folders).is_some() {
        let narrowed = agent.hook_files(scope, &folders.root).into_iter().filter_map(|file| narrowed(agent, &file));
        return narrowed.chain((agent.hooks.obstacles)(folders, scope)).collect();
    }
    let broken = |file: &Path| Some(format!("{}: {}", file.display(), document::load(file, 16).err()?));
    let file = agent.hook_files(scope, &folders.root).into_iter().find(|file| file.extension() != Some("js".as_ref()));
    let missing = || format!("{NOT_INSTALLED}; run `countersign install {}`", agent.name);
    vec![file.as_deref().and_then(broken).unwrap_or_else(missing)]
}

pub fn status(agent: &'static Agent, directory: &Path) -> Status {
    let (folders, mut status) =
        (Folders::around(directory), Status { gated_by: vec![], reasons: vec![], gaps: vec![] });
    for scope in Scope::ALL {
        let command = find(agent, scope, &folders);
        match obstacles(agent, scope, &folders) {
            none if none.is_empty() => status.gated_by.push(scope),
            obstacles if command.is_some() || scope == Scope::Own => status.reasons.extend(obstacles),
            _ => {}
        }
        let program = command.and_then(|command| Shell::words(&command)?.into_iter().next());
        if let Some(program) =
            program.filter(|program| Path::new(program).is_absolute() && !Path::new(program).exists())
        {
            status.gaps.push(format!("{ALL_REFUSED}, since {program} is gone; run `countersign install` again"));
        }
    }
    if !status.gated_by.is_empty() {
        status.reasons.clear();
    }
    if status.gated_by == [Scope::Own] && agent.takes(Scope::Managed) {
        status.gaps.push(
            "a repository's settings could get round your hook; `countersign install --managed` prevents that".into(),
        );
    }
    status.gaps.extend(server_gaps(agent, &folders));
    status
}

fn server_gaps(agent: &'static Agent, folders: &Folders) -> Vec<String> {
    let own = folders.places(agent).into_iter().filter(|place| place.source == Source::User);
    let tables = own.map(|place| {
        let content = document::load(&place.file, servers::OWN_FILE_MIB).ok().flatten().unwrap_or_default();
        place.table.iter().fold(&content, |value, key| &value[key]).clone()
    });
    let tables: Vec<_> = tables.collect();
    let assembly = servers::assemble(&folders.directory, Some(agent), &[]);
    let gap = |found: &servers::Declared| {
        let (name, switch) = (&found.server.name, agent.servers.switch);
        let has_gate = |key: &str| {
            tables.iter().map(|table| &table[key]).find(|entry| !entry.is_null()).is_some_and(wrapper::is_gated)
        };
        let fix = match (found.source, switch) {
            (Source::User, _) if !has_gate(name) => {
                "is held only by the hook; `countersign install` puts the gate before it"
            }
            (source, _) if !source.needs_approval() => return None,
            (_, Switch::EntryPerProject) if has_gate(name) => return None,
            (_, Switch::Exclusion) if has_gate(&format!("{name}{ROUTE_SUFFIX}")) => return None,
            (_, Switch::Exclusion) if has_gate(name) => "would start unapproved in place of your own; rename yours",
            (_, Switch::Missing | Switch::NotNeeded) => {
                "starts whenever the agent trusts this folder, since it has no switch for that; the hook holds its calls"
            }
            _ => UNROUTED,
        };
        let whose = if found.source == Source::User { "your" } else { "the repository's" };
        Some(format!("{whose} server “{}” {fix}", one_line(name, 60)))
    };
    assembly.servers.iter().filter_map(gap).chain(assembly.problems.iter().map(ToString::to_string)).collect()
}
