//! What Countersign knows of each agent: how it words a call, where its settings are, and how a hook gets into them.
//!
//! It does not know how a call is decided.

pub mod dialects;
pub mod document;
pub mod environment;
pub mod hosts;
pub mod import;
pub mod install;
pub mod running;
pub mod servers;
pub mod variables;
pub mod watch;

use std::path::PathBuf;

use countersign_core::call::ProjectId;
use countersign_core::files::path_text;
use countersign_home::{Asker, Home, disk, process, program};
use countersign_shell::{AgentFiles, Guard, HookFiles};

pub use self::dialects::{AGENTS, Agent};

/// What a call may not touch unasked on this machine.
pub fn guard(home: &Home) -> Guard {
    Guard { state: home.path().to_owned(), hook_files, process_name: process::name_of }
}

/// The project of an agent that works in `directory`.
pub fn project_of(directory: PathBuf) -> ProjectId {
    Asker { agent: "", session: None, directory, workspace: None }.origin().project.id
}

fn hook_files() -> HookFiles {
    let of_package = |own: PathBuf| [program::command_line_beside(&own), program::lite_beside(&own), own];
    let programs = program::current().into_iter().flat_map(of_package);
    let programs = programs.chain(install::managed::shared_files());
    let own_settings = |agent: &Agent| {
        let path = agent.settings_folder().join(agent.hooks.own_file);
        path_text(&if path.exists() { disk::physical(&path) } else { path })
    };
    let files = |agent: &Agent| AgentFiles {
        name: agent.name,
        folder: path_text(&agent.settings_folder()).to_lowercase(),
        patterns: agent.hooks.guarded,
    };
    HookFiles {
        paths: AGENTS.iter().map(own_settings).chain(programs.map(|path| path_text(&path))).collect(),
        agents: AGENTS.iter().map(files).collect(),
    }
}
