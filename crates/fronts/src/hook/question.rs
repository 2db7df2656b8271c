//! The call that will really run, and where: from what a hook saw of it.

use std::path::{Path, PathBuf};

use countersign_agents::dialects::{Agent, SeenCall, names};
use countersign_agents::running::Running;
use countersign_core::call::{Action, McpTool, Origin, Project};
use countersign_core::context;
use countersign_core::files::{native, path_text};
use countersign_core::part::{Part, inside};
use countersign_gate::{Question, Refusal, Sandbox};
use countersign_home::disk::physical;
use countersign_home::{Asker, project};

use super::lasting_shell::LastingShell;

/// With whether an MCP gate will see the call too. It is then judged in that gate's project.
///
/// `origin` is that of the agent itself.
pub fn about(
    agent: &'static Agent,
    sandbox: &Sandbox,
    seen: &SeenCall,
    mut origin: Origin,
) -> (Question<'static>, bool) {
    let (mut seen, running) = (seen.clone(), Running(sandbox.folder()));
    let around = origin.project.clone();
    let (project, above) = conversations_project(&seen.asker, &origin);
    origin.project = project;
    origin.context.purpose = seen.purpose.as_deref().map(context::kept);
    names::identify(agent, running, &origin, &mut seen);
    let gate = match &mut seen.call.action {
        Action::Mcp(tool) => find_gate(running, &seen.asker, &around, tool),
        _ => None,
    };
    let has_gate = gate.is_some();
    origin.project = gate.unwrap_or(origin.project);

    let mut starts = vec![native(&origin.directory).to_owned()];
    if seen.follows_the_shell {
        match LastingShell::of(sandbox, &origin).folders() {
            Some(folders) => starts = folders,
            None if needs_no_start(&seen) => {}
            None => {
                seen.doubt =
                    Some(Part::Unknown("an earlier command has left the shell in a folder that is not known".into()))
            }
        }
    }
    let mut origins = Vec::new();
    for directory in directories(&starts, &seen, &origin) {
        let (text, mut other) = (path_text(&directory), around.clone());
        if text != origin.directory {
            other = project::find(&directory, Some(native(&origin.project.root)));
        }
        let is_another = other.id != origin.project.id && is_repository(&other) && !has_gate;
        origins.push(Origin { directory: text.clone(), ..origin.clone() });
        origins.extend(above.clone().map(|project| Origin { directory: text.clone(), project, ..origin.clone() }));
        origins.extend(is_another.then(|| Origin { directory: text, project: other, ..origin.clone() }));
    }
    let first = if origins.is_empty() { origin } else { origins.remove(0) };
    (Question { other_origins: origins, further_part: seen.doubt, ..Question::new(first, seen.call) }, has_gate)
}

/// For what is no call, and so belongs to the conversation's own project.
pub fn origin_of(sandbox: &Sandbox, asker: &Asker) -> Result<Origin, Refusal> {
    let origin = sandbox.origin_of(asker)?;
    Ok(Origin { project: conversations_project(asker, &origin).0, ..origin })
}

/// Each folder that the call may be made in, if the agent is in one of `starts`.
pub fn directories(starts: &[PathBuf], seen: &SeenCall, origin: &Origin) -> Vec<PathBuf> {
    if seen.folders.is_empty() {
        return starts.to_vec();
    }
    let named = |start: &Path, folder: &String| {
        let in_home =
            folder.strip_prefix('~').zip(origin.user_home.as_ref()).map(|(rest, home)| format!("{home}{rest}"));
        physical(&start.join(native(in_home.as_ref().unwrap_or(folder))))
    };
    let mut all =
        Vec::from_iter(starts.iter().flat_map(|start| seen.folders.iter().map(|folder| named(start, folder))));
    all.dedup();
    all
}

/// Whether the call means the same from any folder.
pub fn needs_no_start(seen: &SeenCall) -> bool {
    let is_fixed = |path: &str| path.starts_with('~') || Path::new(path).is_absolute();
    match &seen.call.action {
        Action::Shell { command, .. } if seen.folders.is_empty() => {
            let entered = command.strip_prefix("cd ").and_then(|rest| rest.split("&&").next()).map(str::trim);
            let is_plain = |folder: &str| !folder.contains(|c: char| c.is_whitespace() || ";|&$`()<>".contains(c));
            entered.is_some_and(|folder| is_fixed(folder) && is_plain(folder))
                && !command.contains([';', '\n'])
                && !command.contains("||")
        }
        Action::Shell { .. } => seen.folders.iter().all(|folder| is_fixed(folder)),
        Action::Several { subjects, .. } => subjects.iter().all(|path| is_fixed(path)),
        Action::Read { path } | Action::Write { path } => is_fixed(path),
        _ => true,
    }
}

fn is_repository(project: &Project) -> bool {
    native(&project.root).join(".git").exists()
}

/// The model chooses where a call is made, so the project is the one that the conversation began in. Where it is
/// a clone below that, the one above comes with it, for its stricter rules.
fn conversations_project(asker: &Asker, here: &Origin) -> (Project, Option<Project>) {
    let is_elsewhere = |workspace: &&PathBuf| ![&here.project.root, &here.directory].contains(&&path_text(workspace));
    let Some(workspace) = asker.workspace.as_ref().filter(is_elsewhere) else { return (here.project.clone(), None) };
    let began_in = Asker { directory: workspace.clone(), ..asker.clone() }.origin().project;
    // A conversation in a folder of clones works in each. A hidden one, such as a tool's own, is no such clone.
    let is_shown = |path: &str| !path.split('/').any(|step| step.starts_with('.'));
    let is_a_clone_below =
        !is_repository(&began_in) && inside(&began_in.root, &here.project.root).is_some_and(is_shown);
    match (began_in.id == here.project.id, is_a_clone_below) {
        (true, _) => (here.project.clone(), None),
        (_, true) => (here.project.clone(), Some(began_in)),
        _ => (began_in, None),
    }
}

/// The project of the MCP gate that will see the call too. An agent's servers stay where it began, wherever it goes.
fn find_gate(running: Running<'_>, asker: &Asker, project: &Project, tool: &mut McpTool) -> Option<Project> {
    let elsewhere = asker.workspace.iter().filter(|workspace| path_text(workspace) != project.root);
    let began_in = elsewhere.map(|workspace| Asker { directory: workspace.clone(), ..asker.clone() }.origin().project);
    began_in.chain([project.clone()]).find(|project| running.consult_gate(&project.id, tool))
}
