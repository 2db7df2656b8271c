//! The programs that are running on this machine.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "cmd", "powershell", "pwsh"];
const INTERPRETERS: [&str; 4] = ["node", "bun", "python", "Python"];

#[derive(Clone)]
pub struct Process {
    pub id: u32,
    /// To the second.
    pub started: SystemTime,
    pub words: Vec<String>,
    /// Of another account's process, neither is known.
    pub directory: Option<PathBuf>,
    pub variables: BTreeMap<String, OsString>,
}

impl Process {
    fn of(process: &sysinfo::Process) -> Self {
        let variable = |text: &OsString| {
            let (name, value) = text.to_str()?.split_once('=')?;
            Some((name.to_owned(), value.into()))
        };
        Self {
            id: process.pid().as_u32(),
            started: SystemTime::UNIX_EPOCH + Duration::from_secs(process.start_time()),
            words: process.cmd().iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            directory: process.cwd().map(Path::to_owned),
            variables: process.environ().iter().filter_map(variable).collect(),
        }
    }

    /// The name of its program, or of the script that an interpreter runs.
    pub fn program(&self) -> &str {
        let mut names = self.words.iter().filter(|word| !word.starts_with('-'));
        let mut next = || names.next().and_then(|word| Path::new(word).file_stem()?.to_str()).unwrap_or_default();
        let first = next();
        if INTERPRETERS.iter().any(|name| first.starts_with(name)) { next() } else { first }
    }
}

/// Empty where the system does not tell.
pub struct Processes(Option<System>);

impl Default for Processes {
    fn default() -> Self {
        Self(System::new().ok())
    }
}

impl Processes {
    pub fn ids(&mut self) -> Vec<u32> {
        let Some(system) = &mut self.0 else { return Vec::new() };
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing().without_tasks());
        system.processes().keys().map(|id| id.as_u32()).collect()
    }

    pub fn get(&mut self, id: u32) -> Option<Process> {
        let (id, always) = (Pid::from_u32(id), UpdateKind::Always);
        let wanted =
            ProcessRefreshKind::nothing().without_tasks().with_cmd(always).with_cwd(always).with_environ(always);
        let system = self.0.as_mut()?;
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, wanted);
        system.process(id).map(Process::of)
    }

    /// Its parent first.
    pub fn ancestors(&mut self, mut id: u32) -> impl Iterator<Item = Process> {
        if let Some(system) = &mut self.0 {
            let only_its_parent = ProcessRefreshKind::nothing().without_tasks();
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[Pid::from_u32(id)]), false, only_its_parent);
        }
        let parent = move || {
            id = self.0.as_ref()?.process(Pid::from_u32(id))?.parent()?.as_u32();
            self.get(id)
        };
        // On Windows a parent's id may have been used again, which can make a circle.
        std::iter::from_fn(parent).take(32)
    }
}

/// The program that started this one, through however many shells.
pub fn starter() -> Option<&'static Process> {
    static STARTER: LazyLock<Option<Process>> = LazyLock::new(|| {
        Processes::default().ancestors(std::process::id()).find(|process| !SHELLS.contains(&process.program()))
    });
    STARTER.as_ref()
}
