//! Calls that touch Countersign's own state, processes or hook entries. They ask each time, whatever the rules allow.

use std::path::Path;

use countersign_core::part::{Part, inside};
use countersign_core::rule::program_name;
use countersign_home::process;

use crate::agents::{AGENTS, Agent};
use crate::parts::Surroundings;
use crate::paths;

const PROGRAMS: [&str; 2] = ["countersign", "countersign-desktop"];

/// Whether a program acts on everything below a folder.
pub fn is_sweeper(program: &str) -> bool {
    ["rm", "mv", "chmod", "chown", "shred"].contains(&program)
}

/// The real paths of what is guarded on this machine.
pub struct Guarded {
    state: String,
    /// Hook entries and the program that they name. Reading these is harmless.
    hooks: Vec<String>,
    /// Each agent's own folder, in lower case. A variable may have moved it from where its patterns expect it.
    folders: Vec<String>,
}

impl Guarded {
    pub fn find(home: &Path) -> Self {
        let real = |path: &Path| paths::text(&paths::physical(path));
        let folders: Vec<_> = AGENTS.iter().map(|agent| (agent.folder)()).collect();
        let settings = AGENTS.iter().zip(&folders).map(|(agent, folder)| folder.join(agent.hooks.own_file));
        let settings = settings.map(|path| if path.exists() { real(&path) } else { paths::text(&path) });
        let program = countersign_home::program::current().map(|path| paths::text(&path));
        let hooks = settings.chain(program).collect();
        Self {
            state: real(home),
            hooks,
            folders: folders.iter().map(|path| paths::text(path).to_lowercase()).collect(),
        }
    }
}

fn guarded(what: &str) -> Option<Part> {
    Some(Part::Guarded(format!("it touches Countersign's own {what}")))
}

impl Surroundings<'_> {
    pub(crate) fn guard_file(&self, part: &Part) -> Option<Part> {
        let (Part::Read(file) | Part::Looks(file) | Part::Write(file) | Part::Touches(file)) = part else {
            return None;
        };
        let Guarded { state, hooks, folders } = self.guarded();
        let root = &self.origin.project.root;
        let is_in_project_in_state =
            inside(state, root).is_some_and(|rest| !rest.is_empty()) && inside(root, &file.real).is_some();
        if inside(&state.to_lowercase(), &file.real.to_lowercase()).is_some() && !is_in_project_in_state {
            return guarded("state");
        }
        let is_hook_file = |name: &str| {
            let name = name.to_lowercase();
            // Every such file is hidden or named after its agent, which spares most paths the globs.
            let is_agents = |(agent, folder): (&Agent, &String)| {
                let as_usual = inside(folder, &name).map(|rest| format!("/home/.{}/{rest}", agent.name));
                let names = [&name].into_iter().chain(&as_usual);
                let mut suspects = names.filter(|name| name.contains("/.") || name.contains(agent.name));
                suspects.any(|name| agent.hooks.guarded.iter().any(|pattern| fast_glob::glob_match(pattern, name)))
            };
            hooks.iter().any(|hook| hook.to_lowercase() == name) || AGENTS.iter().zip(folders).any(is_agents)
        };
        guarded("hook").filter(|_| matches!(part, Part::Write(_) | Part::Touches(_)) && file.names().any(is_hook_file))
    }

    /// `words` begins with the program.
    pub(crate) fn guard_command(&self, program: &str, words: &[&str]) -> Option<Part> {
        let mut arguments = words.iter().skip(1).copied();
        let names_us = |word: &str| word.to_lowercase().contains("countersign");
        let is_our_process = |pid: &str| {
            let name = pid.parse::<i32>().ok().and_then(|pid| process::name_of(pid.unsigned_abs()));
            name.is_some_and(|name| names_us(&name))
        };
        match program {
            _ if PROGRAMS.contains(&program) => guarded("command"),
            "kill" | "taskkill" | "tskill" => guarded("processes").filter(|_| {
                words.last() == Some(&"-1") || arguments.any(|word| names_us(word) || is_our_process(word))
            }),
            // Their argument is a pattern, and any piece of the name matches.
            "pkill" | "killall" => guarded("processes").filter(|_| {
                arguments.any(|word| {
                    names_us(word)
                        || word.split(|c: char| !c.is_alphanumeric()).all(|piece| PROGRAMS[1].contains(piece))
                            && !word.starts_with('-')
                })
            }),
            "secret-tool" | "security" | "cmdkey" | "systemctl" | "launchctl" | "xdotool" | "osascript" => {
                guarded("key or processes").filter(|_| arguments.any(names_us))
            }
            _ => guarded("state")
                .filter(|_| words.iter().any(|word| word.contains("$COUNTERSIGN_") || word.contains("${COUNTERSIGN_"))),
        }
    }

    /// For a folder that is about to be swept.
    pub(crate) fn guard_folder(&self, path: &Path) -> Option<Part> {
        let (folder, Guarded { state, hooks, .. }) = (paths::text(&paths::physical(path)), self.guarded());
        guarded("state").filter(|_| hooks.iter().chain([state]).any(|ours| inside(&folder, ours).is_some()))
    }

    /// For a word that another program may run.
    pub(crate) fn guard_suspect(&self, word: &str) -> Option<Part> {
        guarded("command").filter(|_| PROGRAMS.contains(&program_name(word).as_str()))
    }
}
