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
        program_in(&self.words)
    }
}

fn program_in(words: &[String]) -> &str {
    let mut names = words.iter().filter(|word| !word.starts_with('-'));
    let mut next = || names.next().and_then(|word| Path::new(word).file_stem()?.to_str()).unwrap_or_default();
    let first = next();
    if INTERPRETERS.iter().any(|name| first.starts_with(name)) { next() } else { first }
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
        self.get(id);
        let parent = move || {
            id = self.0.as_ref()?.process(Pid::from_u32(id))?.parent()?.as_u32();
            self.get(id)
        };
        // On Windows a parent's id may have been used again, which can make a circle.
        std::iter::from_fn(parent).take(32)
    }
}

/// The program that started this one, through however many shells.
pub struct Starter {
    pub id: u32,
    /// It tells this process from a later one with the same id.
    pub started: u64,
    pub words: Vec<String>,
}

pub fn starter() -> Option<&'static Starter> {
    static STARTER: LazyLock<Option<Starter>> =
        LazyLock::new(|| nearest_ancestor(|words| !SHELLS.contains(&program_in(words))));
    STARTER.as_ref()
}

/// Some hooks need this for every call, and the table of processes reads five times as many files.
#[cfg(target_os = "linux")]
fn nearest_ancestor(is_wanted: fn(&[String]) -> bool) -> Option<Starter> {
    let mut id = std::os::unix::process::parent_id();
    loop {
        let read =
            |name| Some(String::from_utf8_lossy(&std::fs::read(format!("/proc/{id}/{name}")).ok()?).into_owned());
        let (status, line) = (read("stat")?, read("cmdline")?);
        // As proc(5) numbers them. The second is a name, which may have any characters.
        let field = |number: usize| status.rsplit_once(") ")?.1.split(' ').nth(number - 3);
        let words = Vec::from_iter(line.split_terminator('\0').map(str::to_owned));
        if is_wanted(&words) {
            return Some(Starter { id, started: field(22)?.parse().ok()?, words });
        }
        id = field(4)?.parse().ok()?;
    }
}

#[cfg(not(target_os = "linux"))]
fn nearest_ancestor(is_wanted: fn(&[String]) -> bool) -> Option<Starter> {
    let found = Processes::default().ancestors(std::process::id()).find(|process| is_wanted(&process.words))?;
    let started = found.started.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs();
    Some(Starter { id: found.id, started, words: found.words })
}
