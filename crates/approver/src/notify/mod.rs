//! The person's own commands, which hear of each request as it begins to wait and as it is settled.
//!
//! They are this device's alone. Nothing waits for one or reads what it prints, and what an agent wrote reaches one
//! only on its standard input.

mod event;
mod runner;

use std::fmt;
use std::path::PathBuf;

use countersign_core::keys::{Keys, Purpose};
use countersign_core::message::Outcome;
use countersign_core::signed::Signed;
use countersign_home::{Home, files};
use countersign_inbox::Waiting;
use serde::{Deserialize, Serialize};

use self::runner::Runner;
use crate::Error;

const MOST_NOTIFIERS: usize = 8;
const LONGEST_COMMAND_BYTES: usize = 4_096;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    Before,
    After,
    Both,
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            When::Before => "before each approval",
            When::After => "after each approval",
            When::Both => "before and after each approval",
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Notifier {
    pub name: String,
    pub when: When,
    /// The program's absolute path, then its arguments.
    pub command: Vec<String>,
}

impl Notifier {
    /// The command as one would type it.
    pub fn line(&self) -> String {
        shlex::try_join(self.command.iter().map(String::as_str)).unwrap_or_default()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Listed {
    #[serde(flatten)]
    pub notifier: Notifier,
    /// Since the approver started.
    pub last_failure: Option<String>,
}

/// Signed, so that writing to the file is no way round the admin request.
#[derive(Serialize, Deserialize)]
struct Stored {
    notifiers: Signed,
}

pub(crate) struct Notifiers {
    path: PathBuf,
    runners: Vec<Runner>,
    /// Why the stored ones do not run.
    pub fault: Option<String>,
}

impl Notifiers {
    pub fn load(home: &Home, keys: &Keys) -> Self {
        let path = home.approver_folder().join("notify.json");
        let read = || -> Result<Vec<Notifier>, String> {
            let Some(Stored { notifiers }) = files::read_versioned(&path).map_err(|error| error.to_string())? else {
                return Ok(Vec::new());
            };
            let ours = notifiers.verify(Purpose::Notifiers).ok().map(|verified| verified.into_parts());
            let changed = || {
                format!("{} was changed by something else, so its commands do not run; set them again", path.display())
            };
            ours.filter(|(signer, _)| *signer == keys.id()).map(|(_, notifiers)| notifiers).ok_or_else(changed)
        };
        let (notifiers, fault) = read().map_or_else(|fault| (Vec::new(), Some(fault)), |notifiers| (notifiers, None));
        Self { path, runners: notifiers.into_iter().map(Runner::start).collect(), fault }
    }

    pub fn list(&self) -> Vec<Listed> {
        let listed =
            |runner: &Runner| Listed { notifier: runner.notifier.clone(), last_failure: runner.last_failure() };
        self.runners.iter().map(listed).collect()
    }

    fn other_than(&self, name: &str) -> Vec<&Notifier> {
        self.runners.iter().map(|runner| &runner.notifier).filter(|notifier| notifier.name != name).collect()
    }

    pub fn check(&self, Notifier { name, command, .. }: &Notifier) -> Result<(), Error> {
        let why = if !command.first().is_some_and(|program| std::path::Path::new(program).is_absolute()) {
            "the command must begin with its program's absolute path".to_owned()
        } else if command.iter().map(|word| word.len() + 1).sum::<usize>() > LONGEST_COMMAND_BYTES
            || command.concat().contains('\0')
        {
            "a command is at most 4,096 bytes of text; put a longer one in a script".to_owned()
        } else if self.other_than(name).len() >= MOST_NOTIFIERS {
            format!("there are {MOST_NOTIFIERS} commands already; remove one with `countersign notify remove NAME`")
        } else {
            return Ok(());
        };
        Err(Error::BadInput(why))
    }

    pub fn set(&mut self, keys: &Keys, notifier: Notifier) -> Result<(), Error> {
        self.check(&notifier)?;
        self.replace(keys, &notifier.name.clone(), Some(notifier))
    }

    pub fn remove(&mut self, keys: &Keys, name: &str) -> Result<(), Error> {
        if self.other_than(name).len() == self.runners.len() {
            return Err(Error::Failed(format!("there is no command “{name}”; `countersign notify list` shows them")));
        }
        self.replace(keys, name, None)
    }

    fn replace(&mut self, keys: &Keys, name: &str, new: Option<Notifier>) -> Result<(), Error> {
        let all: Vec<_> = self.other_than(name).into_iter().chain(&new).collect();
        files::replace(
            &self.path,
            &files::versioned(&Stored { notifiers: Signed::new(keys, Purpose::Notifiers, &all) }),
        )?;
        self.runners.retain(|runner| runner.notifier.name != name);
        self.runners.extend(new.map(Runner::start));
        self.fault = None;
        Ok(())
    }

    /// With an outcome, the request has been settled.
    pub fn tell(&self, waiting: &Waiting, outcome: Option<&Outcome>) {
        let unwanted = if outcome.is_some() { When::Before } else { When::After };
        let mut runners = self.runners.iter().filter(|runner| runner.notifier.when != unwanted).peekable();
        if runners.peek().is_some() {
            let line = event::line(waiting, outcome).into();
            runners.for_each(|runner| runner.offer(&line));
        }
    }
}
