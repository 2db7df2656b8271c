//! The MCP servers that agents' settings declare, and which of them are a stranger's code. Nothing here starts one.

mod given;
mod launch;
pub mod place;
pub mod placeholders;
pub mod wrapper;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use countersign_core::arguments::Arguments;
use countersign_core::files::path_text;
use countersign_core::server::ServerEntry;
use countersign_core::text::one_line;
use countersign_home::disk::physical;
use countersign_home::files::{self, Stamp};
use countersign_home::project;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::given::Given;
pub use self::launch::{Launch, Program, Transport};
use self::placeholders::Dialect;
use crate::dialects::{AGENTS, Agent};
use crate::document;

const REPOSITORY_FILE_MIB: u64 = 4;
/// Claude Code keeps much else in the file that has the person's servers.
pub const OWN_FILE_MIB: u64 = 256;

/// Of two servers with one name, the one from the later source counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Extension,
    User,
    /// `.mcp.json`.
    Repository,
    /// An agent's settings in the repository.
    Workspace,
    System,
    Editor,
    CommandLine,
}

impl Source {
    pub fn needs_approval(self) -> bool {
        matches!(self, Source::Repository | Source::Workspace)
    }
}

/// How one agent declares servers.
pub struct Format {
    /// Among those of one source, the first counts.
    pub places: fn(&Folders) -> Vec<Place>,
    pub placeholders: Dialect,
    /// Of a `url` that has no `type`.
    pub bare_url: Transport,
    pub shape: wrapper::Shape,
    /// The key, how many of its units make a second, and the seconds that apply without it.
    pub timeout: Option<(&'static str, u64, u64)>,
    pub switch: Switch,
}

/// How an agent can be kept from starting a repository's server by itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Switch {
    /// It reads none.
    NotNeeded,
    /// The repository's entry beats anything in the person's settings.
    Missing,
    /// The person's entry for one project beats the repository's.
    EntryPerProject,
    /// A name can be excluded everywhere, so the gate takes a similar one.
    Exclusion,
}

/// A table of servers in a file.
pub struct Place {
    pub source: Source,
    pub file: PathBuf,
    pub table: Vec<String>,
}

impl Place {
    pub fn new(source: Source, file: impl Into<PathBuf>, table: &[&str]) -> Self {
        Self { source, file: file.into(), table: table.iter().map(|key| key.to_string()).collect() }
    }
}

/// Where an agent is started.
#[derive(Clone)]
pub struct Folders {
    pub directory: PathBuf,
    pub root: PathBuf,
    /// Of the main checkout, if this is a worktree.
    pub main_root: PathBuf,
}

impl Folders {
    pub fn around(directory: &Path) -> Self {
        let directory = physical(&std::path::absolute(directory).unwrap_or_else(|_| directory.into()));
        let root = project::find(&directory, None).root;
        let root = directory.ancestors().find(|folder| path_text(folder) == root).unwrap_or(&directory).to_owned();
        Self { main_root: project::main_checkout(&root), root, directory }
    }

    /// A main checkout, as agents spell it among their settings' `projects`.
    pub fn project_key(main_root: &Path) -> String {
        main_root.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    }

    /// `file` in each folder from this one up to the project's top.
    pub fn workspace(&self, file: &str, table: &str) -> impl Iterator<Item = Place> {
        let folders = self.directory.ancestors().take_while(|folder| folder.starts_with(&self.root));
        folders.map(move |folder| Place::new(Source::Workspace, folder.join(file), &[table]))
    }

    /// Agents look for it above the project too.
    pub fn mcp_json(&self) -> impl Iterator<Item = Place> {
        self.directory
            .ancestors()
            .map(|folder| Place::new(Source::Repository, folder.join(".mcp.json"), &["mcpServers"]))
    }

    /// In the person's home folder, the workspace's settings are the person's own.
    pub fn places(&self, agent: &Agent) -> Vec<Place> {
        let mut places = (agent.servers.places)(self);
        let own: Vec<_> = places.iter().filter(|place| place.source == Source::User).map(|p| p.file.clone()).collect();
        places.retain(|place| place.source != Source::Workspace || !own.contains(&place.file));
        places
    }
}

#[derive(Clone)]
pub struct Declared {
    pub server: ServerEntry,
    pub source: Source,
    /// The editor's and the command line's have neither a file nor an agent.
    pub file: PathBuf,
    pub agent: Option<&'static Agent>,
}

/// Something in a file that could not be used.
#[derive(PartialEq)]
pub struct Problem {
    pub file: PathBuf,
    pub why: String,
    pub source: Source,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.file.display(), self.why)
    }
}

#[derive(Default)]
pub struct Assembly {
    /// By name. Two agents may each have a repository's server of one name.
    pub servers: Vec<Declared>,
    pub problems: Vec<Problem>,
}

/// The servers that `agent`, or any agent, has in `directory`, with those that are `given` on top.
pub fn assemble(directory: &Path, agent: Option<&'static Agent>, given: &[Given]) -> Assembly {
    let (folders, mut all) = (Folders::around(directory), Assembly::default());
    let mut loaded = BTreeMap::new();
    for agent in agent.map_or(AGENTS, std::slice::from_ref) {
        for place in folders.places(agent) {
            let limit = if place.source.needs_approval() { REPOSITORY_FILE_MIB } else { OWN_FILE_MIB };
            match loaded.entry(place.file.clone()).or_insert_with(|| document::load(&place.file, limit)) {
                Ok(Some(content)) => all.take(agent, &place, content),
                Ok(None) => {}
                Err(why) => all.report(&place, why.clone()),
            }
        }
    }
    all.displace();
    let root = path_text(&folders.root);
    let is_new = |given: &&Given| !all.servers.iter().any(|declared| given.repeats(declared, &root));
    let new: Vec<_> = given.iter().filter(is_new).map(Given::declared).collect();
    all.servers.extend(new);
    all.displace();
    all
}

impl Assembly {
    /// A repository's entry that one agent's settings displace is still what the other agents would start.
    pub fn add_each_agents_own_reading(&mut self, directory: &Path) {
        let mut known: BTreeSet<_> =
            self.servers.iter().map(|found| (found.server.name.clone(), found.server.digest())).collect();
        let repositorys = self.servers.iter().filter(|found| found.source.needs_approval());
        let names = BTreeSet::from_iter(repositorys.map(|found| found.server.name.clone()));
        let all = AGENTS.iter().flat_map(|agent| assemble(directory, Some(agent), &[]).servers);
        self.servers.extend(all.filter(|Declared { server, source, .. }| {
            source.needs_approval()
                && names.contains(&server.name)
                && known.insert((server.name.clone(), server.digest()))
        }));
    }

    fn displace(&mut self) {
        let agent_of = |declared: &Declared| declared.agent.map(|agent| agent.name);
        self.servers.sort_by(|a, b| a.server.name.cmp(&b.server.name).then(b.source.cmp(&a.source)));
        self.servers.dedup_by(|later, first| {
            let is_another_agents = later.source == first.source && agent_of(later) != agent_of(first);
            let also_counts = is_another_agents && later.source.needs_approval() && later.server != first.server;
            later.server.name == first.server.name && !also_counts
        });
    }

    fn report(&mut self, place: &Place, why: String) {
        let problem = Problem { file: place.file.clone(), why, source: place.source };
        if !self.problems.iter().rev().take(1_000).any(|known| *known == problem) {
            self.problems.push(problem);
        }
    }

    fn take(&mut self, agent: &'static Agent, place: &Place, content: &Value) {
        let entries = match place.table.iter().fold(content, |value, key| &value[key]) {
            Value::Null => return,
            Value::Object(entries) => entries,
            _ => {
                let key = place.table.last().map_or("", String::as_str);
                return self.report(place, format!("\"{key}\" must be an object, with each server under its name"));
            }
        };
        // A file that is one bare table of servers has no key to tell it by.
        let is_a_server =
            |entry: &Value| !place.table.is_empty() || entry["command"].is_string() || entry["url"].is_string();
        for (name, entry) in entries.iter().filter(|(_, entry)| is_a_server(entry)) {
            let own = (place.source == Source::User).then(|| wrapper::undone(entry, &agent.servers)).flatten();
            let entry = match &own {
                Some(wrapper::Undone::Route) => continue,
                Some(wrapper::Undone::Entry(original)) => original,
                None => entry,
            };
            match Arguments::parse(&entry.to_string()) {
                Ok(entry) => {
                    let server = ServerEntry { name: name.clone(), entry };
                    let (source, file) = (place.source, place.file.clone());
                    self.servers.push(Declared { server, source, file, agent: Some(agent) });
                }
                Err(_) => {
                    let name = one_line(name, 60);
                    self.report(place, format!("the server “{name}” must be an object, with a command or a url"));
                }
            }
        }
    }
}

/// Finds a repository's server by its name, as often as its files change.
pub struct Lookup {
    name: String,
    directory: PathBuf,
    agent: Option<&'static Agent>,
    files: Vec<PathBuf>,
}

impl Lookup {
    pub fn new(name: &str, directory: &Path, agent: Option<&'static Agent>) -> Self {
        let folders = Folders::around(directory);
        let places = agent.map_or(AGENTS, std::slice::from_ref).iter().flat_map(|agent| folders.places(agent));
        let mut files: Vec<_> = places.filter(|place| place.source.needs_approval()).map(|place| place.file).collect();
        files.sort();
        files.dedup();
        Self { name: name.into(), directory: folders.directory, agent, files }
    }

    pub fn stamps(&self) -> Vec<Option<Stamp>> {
        self.files.iter().map(|file| files::stamp(file)).collect()
    }

    /// The error is the end of a sentence about the server.
    pub fn find(&self) -> Result<Declared, String> {
        self.find_beside(&[])
    }

    /// The person's own server of this name, where the repository has none. A route covers all of a repository's
    /// folders and worktrees, and not all of them may declare it.
    pub fn own_instead(&self, project_root: &str) -> Option<Launch> {
        let mut servers = assemble(&self.directory, Some(self.agent?), &[]).servers.into_iter();
        let found = servers.find(|found| found.server.name == self.name)?;
        (found.source == Source::User).then(|| found.launch(Some(project_root)).ok())?
    }

    /// Whether the name still means the repository's server, once `given` is there too.
    pub fn prevails_over(&self, given: &Given) -> bool {
        self.find_beside(std::slice::from_ref(given)).is_ok()
    }

    fn find_beside(&self, given: &[Given]) -> Result<Declared, String> {
        if self.stamps().iter().all(Option::is_none) {
            return Err("this project declares no servers".into());
        }
        let Assembly { servers, problems } = assemble(&self.directory, self.agent, given);
        let found = servers.into_iter().find(|found| found.server.name == self.name && found.source.needs_approval());
        found.ok_or_else(|| match problems.iter().find(|problem| self.files.contains(&problem.file)) {
            Some(problem) => problem.to_string(),
            None => "this project does not declare it".into(),
        })
    }
}
