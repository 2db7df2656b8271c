//! Whether an agent is gated in a project, and if not, why.

use std::path::{Path, PathBuf};

use countersign_core::text::one_line;
use countersign_home::program::{command_line_beside, whole};

use super::draft::is_script;
use super::hook::{command_of, runs_our_hook};
use super::{Scope, Shell, is_own_file, managed, our_hooks, our_hooks_for, this_program};
use crate::dialects::Agent;
use crate::document;
use crate::servers::wrapper::{self, ROUTE_SUFFIX};
use crate::servers::{self, Folders, Source, Switch};

pub const NOT_INSTALLED: &str = "the hook is not installed";

const ALL_REFUSED: &str = "every call is refused";
const EXPOSED: &str = "`countersign install --managed`";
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
    /// Whether the administrator's hook is missing or out of date.
    pub fn is_exposed(&self) -> bool {
        self.gaps.iter().any(|gap| gap.contains(EXPOSED))
    }

    pub fn gaps_but_exposure(&self) -> impl Iterator<Item = &String> {
        self.gaps.iter().filter(|gap| !gap.contains(EXPOSED))
    }

    /// The first gap that is no limit of the agent's, but something to mend.
    pub fn fault(&self) -> Option<&String> {
        self.gaps.iter().find(|gap| gap.starts_with(ALL_REFUSED) || gap.ends_with(UNROUTED))
    }
}

/// The command of our hook in `file`.
pub(super) fn installed(agent: &Agent, file: &Path) -> Option<String> {
    if is_script(file) {
        let plugin = String::from_utf8(document::bytes(file, 1).ok()??).ok()?;
        let line = plugin.lines().find(|line| runs_our_hook(line, agent))?;
        return serde_json::from_str(line.split_once('=')?.1.trim_end_matches(';')).ok();
    }
    our_hooks(&document::peek(file), agent).first().and_then(|entry| command_of(entry)).map(str::to_owned)
}

/// The words of that command.
pub(super) fn words_in(agent: &Agent, file: &Path) -> Option<Vec<String>> {
    let words = Shell::words(&installed(agent, file)?)?;
    // One agent runs no shell, so its command is the argument of one.
    if words.first()? == "sh" { shlex::split(words.get(2)?.strip_prefix("out=$(")?) } else { Some(words) }
}

pub(super) fn program_in(agent: &Agent, file: &Path) -> Option<PathBuf> {
    words_in(agent, file)?.into_iter().next().map(PathBuf::from).filter(|program| program.is_absolute())
}

fn find(agent: &Agent, scope: Scope, folders: &Folders) -> Option<String> {
    // The repository's entry gives way to the person's, so it can never stand in for that.
    let is_of_scope = |command: &String| scope == Scope::Project || !command.contains(" --scope project");
    let mut files = agent.hook_files(scope, &folders.root);
    files.retain(|file| scope != Scope::Project || !is_own_file(agent, file));
    files.iter().find_map(|file| installed(agent, file).filter(is_of_scope))
}

/// If our entry in `file` has been limited to some calls, or is not waited for.
fn narrowed(agent: &Agent, file: &Path) -> Option<String> {
    let settings = document::peek(file);
    let is_ours = |entry| super::is_ours(entry, agent);
    let mut entries = document::items(&settings["hooks"][agent.hooks.event]).iter();
    let ours = entries.find(|entry| is_ours(*entry) || document::items(&entry["hooks"]).iter().any(is_ours))?;
    let hook = our_hooks(&settings, agent).into_iter().next()?;
    if let Some(key) = ["async", "asyncRewake", "once", "if"]
        .into_iter()
        .find(|key| hook.get(key).is_some_and(|value| *value != false))
    {
        return Some(format!("{} sets “{key}” on the hook, so that it cannot hold every call", file.display()));
    }
    let matcher = ours["matcher"].as_str().filter(|matcher| !["", "*", ".*"].contains(matcher))?;
    Some(format!("{} limits the hook to the tools that match “{}”", file.display(), one_line(matcher, 60)))
}

/// The events for which `file` has no entry of ours, though it has the one that holds calls.
pub(super) fn missing_events(agent: &Agent, file: &Path) -> Vec<&'static str> {
    let settings = document::peek(file);
    let events = agent.hooks.events.iter().map(|(event, _)| *event).filter(|_| !our_hooks(&settings, agent).is_empty());
    events.filter(|event| our_hooks_for(event, &settings, agent).is_empty()).collect()
}

/// Whether the hook is installed, and nowhere for `event`, as an earlier release left it.
pub fn lacks_hook_for(agent: &Agent, event: &str, directory: &Path) -> bool {
    let root = Folders::around(directory).root;
    let files = Scope::ALL.into_iter().flat_map(|scope| agent.hook_files(scope, &root));
    let all = Vec::from_iter(files.map(|file| document::peek(&file)));
    let has = |event| all.iter().any(|settings| !our_hooks_for(event, settings, agent).is_empty());
    has(agent.hooks.event) && !has(event)
}

fn event_gaps(agent: &Agent, folders: &Folders, scope: Scope) -> Option<String> {
    let missing = missing_events(agent, agent.hook_files(scope, &folders.root).first()?).join(", ");
    let (whose, fix) = match scope {
        Scope::Own => ("your", format!("`countersign install {}`", agent.name)),
        Scope::Managed => ("the administrator's", EXPOSED.to_owned()),
        Scope::Project => ("the repository's", "`countersign install --project`".to_owned()),
    };
    (!missing.is_empty()).then(|| format!("{whose} hook is not set for {missing}; {fix} adds that"))
}

/// Empty if the hook of this scope will run.
pub fn obstacles(agent: &Agent, scope: Scope, folders: &Folders) -> Vec<String> {
    if find(agent, scope, folders).is_some() {
        let narrowed = agent.hook_files(scope, &folders.root).into_iter().filter_map(|file| narrowed(agent, &file));
        return narrowed.chain((agent.hooks.obstacles)(folders, scope)).collect();
    }
    let broken = |file: &Path| Some(format!("{}: {}", file.display(), document::load(file, 16).err()?));
    let file = agent.hook_files(scope, &folders.root).into_iter().find(|file| !is_script(file));
    let missing = || format!("{NOT_INSTALLED}; run `countersign install {}`", agent.name);
    vec![file.as_deref().and_then(broken).unwrap_or_else(missing)]
}

/// Which hooks will run, or why none will, with no gaps. With no `directory` it is about no project in particular.
pub fn gating(agent: &Agent, directory: Option<&Path>) -> Status {
    let folders = folders_of(directory);
    let mut status = Status { gated_by: vec![], reasons: vec![], gaps: vec![] };
    for scope in Scope::ALL {
        let (command, mut obstacles) = (find(agent, scope, &folders), obstacles(agent, scope, &folders));
        if let Some(command) = &command {
            obstacles.extend(directory.and_then(|_| (agent.hooks.distrust)(&folders, scope)));
            if scope == Scope::Managed
                && !command.contains(" --home ")
                && matches!(managed::served_home(agent), Ok(None))
            {
                obstacles.push("the administrator's hook leaves this account alone".into());
            }
        }
        if obstacles.is_empty() {
            status.gated_by.push(scope);
        } else if command.is_some() || scope == Scope::Own {
            obstacles.retain(|obstacle| !status.reasons.contains(obstacle));
            status.reasons.extend(obstacles);
        }
    }
    if !status.gated_by.is_empty() {
        status.reasons.clear();
    }
    status
}

fn folders_of(directory: Option<&Path>) -> Folders {
    Folders::around(directory.unwrap_or(&dirs::home_dir().unwrap_or_default()))
}

pub fn status(agent: &'static Agent, directory: Option<&Path>) -> Status {
    let (folders, mut status) = (folders_of(directory), gating(agent, directory));
    for (scope, option) in [(Scope::Own, ""), (Scope::Managed, " --managed")] {
        let Some(named) = agent.hook_files(scope, &folders.root).first().and_then(|file| program_in(agent, file))
        else {
            continue;
        };
        let program = whole(named.clone());
        let size = |program: &Path| program.metadata().ok().map(|about| about.len());
        let current = this_program().ok().and_then(|own| size(&command_line_beside(&own)));
        if let Some(gone) = [&program, &named].into_iter().find(|program| !program.exists()) {
            status.gaps.push(format!(
                "{ALL_REFUSED}, since {} is gone; run `countersign install{option}` again",
                gone.display()
            ));
        } else if program == managed::program_copy() && current.is_some() && size(&program) != current {
            status
                .gaps
                .push(format!("the administrator's hook runs another build of Countersign; {EXPOSED} renews it"));
        }
    }
    if !status.gated_by.is_empty() && !status.gated_by.contains(&Scope::Managed) && agent.takes(Scope::Managed) {
        let others = match agent.hooks.own_skipped_by {
            [] => String::new(),
            switches => format!(", or starting it with {},", switches[..switches.len().min(2)].join(" or ")),
        };
        status.gaps.push(format!("a repository's settings{others} could get round your hook; {EXPOSED} prevents that"));
    }
    status.gaps.extend(status.gated_by.iter().filter_map(|scope| event_gaps(agent, &folders, *scope)));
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
        let is_open = || {
            serde_json::from_str(found.server.entry.as_str())
                .is_ok_and(|entry| wrapper::open_address(&entry, &agent.servers).is_some())
        };
        let fix = match (found.source, switch) {
            (Source::User, _) if is_open() => return None,
            (Source::User, _) if !has_gate(name) => {
                "is held only by the hook; `countersign servers wrap` puts the gate before it"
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
