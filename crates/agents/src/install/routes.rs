//! Puts the MCP gate before an agent's servers: the person's own in place, and a repository's without editing it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use countersign_core::text::one_line;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Draft, Hook, InstallError};
use crate::dialects::Agent;
use crate::document::{add_to_list, table_at};
use crate::servers::wrapper::{self, ROUTE_SUFFIX};
use crate::servers::{self, Folders, Source, Switch};

/// Far more than a project has, and few enough that a repository cannot swell the person's settings.
const MOST_ROUTES: usize = 1_000;

/// The repositories' servers that the agent has met.
#[derive(Default, Serialize, Deserialize)]
pub struct Routes {
    /// By the folder that the agent starts in.
    folders: BTreeMap<PathBuf, Project>,
    /// It only grows, so that a server which a branch brings back is not started meanwhile.
    switched_off: BTreeSet<String>,
    /// The person's own servers for which they have chosen whether the gate stands before them.
    #[serde(default)]
    pub chosen: BTreeMap<String, bool>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Project {
    main_root: PathBuf,
    names: BTreeSet<String>,
}

/// Which of the person's own servers go behind the gate.
#[derive(Clone, Copy, PartialEq)]
pub enum Wrap {
    All,
    /// For when nobody is there to read that a server now needs a sign-in.
    AsBefore,
}

fn quoted(name: &str) -> String {
    format!("“{}”", one_line(name, 60))
}

impl Routes {
    /// Takes in the servers of this project, and returns whether that changed anything.
    pub fn cover(&mut self, agent: &'static Agent, folders: &Folders) -> bool {
        if !matches!(agent.servers.switch, Switch::EntryPerProject | Switch::Exclusion) {
            return false;
        }
        let declared = servers::assemble(&folders.directory, Some(agent), &[]).servers.into_iter();
        let names = declared.filter(|found| found.source.needs_approval()).map(|found| found.server.name);
        let project = Project { main_root: folders.main_root.clone(), names: names.take(MOST_ROUTES).collect() };
        self.switched_off.extend(project.names.clone());
        let before = self.folders.remove(&folders.directory);
        let now = Some(project).filter(|project| !project.names.is_empty());
        let has_changed = before != now;
        self.folders.extend(now.map(|project| (folders.directory.clone(), project)));
        has_changed
    }

    /// A file that cannot be used is remarked on, and does not keep the hook from being installed.
    pub fn write(&self, draft: &mut Draft, hook: &Hook, folders: &Folders, wrap: Wrap) {
        let extensions = folders.places(hook.agent).into_iter().filter(|place| place.source == Source::Extension);
        let mut own: Vec<_> = extensions.map(|place| crate::document::peek(&place.file)["mcpServers"].take()).collect();
        let places = folders.places(hook.agent).into_iter().filter(|place| place.source == Source::User);
        let files: BTreeMap<_, _> = places.filter_map(|mut place| Some((place.file, place.table.pop()?))).collect();
        for (file, table) in &files {
            own.extend(draft.value(file).ok().map(|settings| settings[table].clone()));
            let wrapped = self.wrap_own(draft, hook, file, table, wrap);
            if let Err(error) = wrapped.and_then(|()| self.route(draft, hook, file, table, &own)) {
                draft.remark(format!("Its MCP servers are not behind the gate, since {error}"));
            }
        }
    }

    /// `own` are the tables of the person's servers.
    fn route(
        &self,
        draft: &mut Draft,
        hook: &Hook,
        file: &Path,
        table: &str,
        own: &[Value],
    ) -> Result<(), InstallError> {
        let (agent, gate) = (hook.agent, hook.gate());
        let add = |draft: &mut Draft, table: &[&str], key: &str, name: &str| {
            let what = format!("lead the repository's server {} through the gate", quoted(name));
            draft.edit(file, &what, |settings| {
                table_at(settings, table)?.entry(key).or_insert_with(|| gate.route(name, &agent.servers));
                Ok(())
            })
        };
        let settings = (agent.folder)().join(agent.hooks.own_file);
        let switch_off = |draft: &mut Draft, table: &[&str], list: &str, name: &str| {
            let what = format!("keep it from starting a repository's server {} by itself", quoted(name));
            draft.edit(&settings, &what, |settings| add_to_list(settings, table, list, name.into()))
        };
        if agent.servers.switch == Switch::EntryPerProject {
            for Project { main_root, names } in self.folders.values() {
                let table = ["projects", &Folders::project_key(main_root), table];
                names.iter().try_for_each(|name| add(draft, &table, name, name))?;
            }
            return self
                .switched_off
                .iter()
                .try_for_each(|name| switch_off(draft, &[], "disabledMcpjsonServers", name));
        }
        for name in &self.switched_off {
            // Excluding the name would take the person's own server away in every project.
            if own.iter().all(|servers| servers[name].is_null()) {
                switch_off(draft, &["mcp"], "excluded", name)?;
                add(draft, &[table], &format!("{name}{ROUTE_SUFFIX}"), name)?;
            }
        }
        Ok(())
    }

    fn wrap_own(
        &self,
        draft: &mut Draft,
        hook: &Hook,
        file: &Path,
        table: &str,
        wrap: Wrap,
    ) -> Result<(), InstallError> {
        let (settings, current) = (draft.value(file)?.clone(), draft.current(file)?);
        let projects = settings["projects"].as_object().into_iter().flat_map(|projects| projects.keys());
        let tables = projects.map(|project| vec!["projects", project, table]).chain([vec![table]]);
        for table in tables {
            let entries = table.iter().fold(&settings, |value, key| &value[key]).as_object().into_iter().flatten();
            let is_a_server = |entry: &Value| ["command", "url", "httpUrl"].iter().any(|key| entry.get(key).is_some());
            for (name, entry) in entries.filter(|(_, entry)| is_a_server(entry) && !wrapper::is_gated(entry)) {
                let was_wrapped = wrapper::is_gated(&table.iter().fold(&current, |value, key| &value[key])[name]);
                let open = wrapper::open_address(entry, &hook.agent.servers);
                let needs_login = open.is_some_and(|url| !hook.has_login_for(&url));
                if !self.chosen.get(name).copied().unwrap_or(!needs_login && (wrap == Wrap::All || was_wrapped)) {
                    continue;
                }
                let wrapped = match hook.gate().wrap(name, entry, &hook.agent.servers) {
                    Ok(wrapped) => wrapped,
                    Err(why) => {
                        draft.remark(format!("Only the hook holds calls to {}, since {why}.", quoted(name)));
                        continue;
                    }
                };
                if needs_login {
                    let name = quoted(name);
                    draft.remark(format!("If {name} needs you to sign in, run `countersign mcp login` with its name."));
                }
                draft.edit(file, &format!("put the gate before the server {}", quoted(name)), |settings| {
                    table_at(settings, &table).map(|servers| _ = servers.insert(name.clone(), wrapped))
                })?;
            }
        }
        Ok(())
    }
}
