//! Calls that touch Countersign's own state, processes or hook entries. They ask each time, whatever the rules allow.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use countersign_core::files::path_text;
use countersign_core::part::{Part, inside};
use countersign_core::rule::program_name;

use crate::Surroundings;

const PROGRAMS: [&str; 3] = ["countersign", "countersign-desktop", "countersign-lite"];

/// Where Countersign is on this machine. Most calls touch none of it, so the rest is looked up only when needed.
#[derive(Clone)]
pub struct Guard {
    /// Its home.
    pub state: PathBuf,
    pub hook_files: fn() -> HookFiles,
    pub process_name: fn(u32) -> Option<String>,
}

/// Reading these is harmless.
pub struct HookFiles {
    /// The real paths of hook entries, and of the program that they name.
    pub paths: Vec<String>,
    pub agents: Vec<AgentFiles>,
}

pub struct AgentFiles {
    pub name: &'static str,
    /// Its own folder, in lower case. A variable may have moved it from where the patterns expect it.
    pub folder: String,
    /// Globs, in lower case, for every file and folder in which its hooks can be changed or switched off.
    pub patterns: &'static [&'static str],
}

#[derive(Default)]
pub struct Guarded {
    state: OnceCell<String>,
    hooks: OnceCell<HookFiles>,
}

fn guarded(what: &str) -> Option<Part> {
    Some(Part::Guarded(format!("it touches Countersign's own {what}")))
}

impl Surroundings<'_> {
    fn own_state(&self) -> &String {
        self.guarded.state.get_or_init(|| path_text(&self.physical(&self.guard.state)))
    }

    fn hook_files(&self) -> &HookFiles {
        self.guarded.hooks.get_or_init(self.guard.hook_files)
    }

    pub(crate) fn guard_file(&self, part: &Part) -> Option<Part> {
        let (Part::Read(file) | Part::Looks(file) | Part::Write(file) | Part::Touches(file)) = part else {
            return None;
        };
        let (state, root) = (self.own_state(), &self.origin.project.root);
        let is_in_project_in_state =
            inside(state, root).is_some_and(|rest| !rest.is_empty()) && inside(root, &file.real).is_some();
        if inside(&state.to_lowercase(), &file.real.to_lowercase()).is_some() && !is_in_project_in_state {
            return guarded("state");
        }
        let is_hook_file = |name: &str| {
            let (name, hooks) = (name.to_lowercase(), self.hook_files());
            // Every such file is hidden or named after its agent, which spares most paths the globs.
            let is_agents = |agent: &AgentFiles| {
                let as_usual = inside(&agent.folder, &name).map(|rest| format!("/home/.{}/{rest}", agent.name));
                let names = [&name].into_iter().chain(&as_usual);
                let mut suspects = names.filter(|name| name.contains("/.") || name.contains(agent.name));
                suspects.any(|name| agent.patterns.iter().any(|pattern| fast_glob::glob_match(pattern, name)))
            };
            hooks.paths.iter().any(|hook| hook.to_lowercase() == name) || hooks.agents.iter().any(is_agents)
        };
        guarded("hook").filter(|_| matches!(part, Part::Write(_) | Part::Touches(_)) && file.names().any(is_hook_file))
    }

    /// `words` begins with the program.
    pub(crate) fn guard_command(&self, program: &str, words: &[&str]) -> Option<Part> {
        let mut arguments = words.iter().skip(1).copied();
        let names_us = |word: &str| word.to_lowercase().contains("countersign");
        let is_our_process = |pid: &str| {
            let name = pid.parse::<i32>().ok().and_then(|pid| (self.guard.process_name)(pid.unsigned_abs()));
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
                    let pieces = || word.split(|c: char| !c.is_alphanumeric());
                    names_us(word)
                        || PROGRAMS.iter().any(|name| pieces().all(|piece| name.contains(piece)))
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
        let (folder, state, hooks) = (path_text(&self.physical(path)), self.own_state(), self.hook_files());
        guarded("state").filter(|_| hooks.paths.iter().chain([state]).any(|ours| inside(&folder, ours).is_some()))
    }

    /// For a word that another program may run.
    pub(crate) fn guard_suspect(&self, word: &str) -> Option<Part> {
        guarded("command").filter(|_| PROGRAMS.contains(&program_name(word).as_str()))
    }
}
