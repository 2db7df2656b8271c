//! Puts the hook into an agent's settings, and takes it out again.

pub(crate) mod hook_table;

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::id::Digest;
use countersign_home::{FileError, Home, files};
use serde::{Deserialize, Serialize};

use crate::agents::Agent;
use crate::{Refusal, Sandbox, paths};

/// How much longer the agent is told to wait than the gate will.
pub(crate) const MARGIN: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(String);

impl SettingsError {
    pub(crate) fn new(why: impl ToString) -> Self {
        Self(why.to_string())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error("{} was left as it is: {why}", path.display())]
    Settings { path: PathBuf, why: SettingsError },
    #[error("cannot tell where {0} keeps its settings; set HOME")]
    NoSettings(&'static str),
    #[error("cannot name this program or its home in a hook: {0}")]
    Unnameable(String),
    #[error("{0}")]
    Token(String),
    #[error(transparent)]
    File(#[from] FileError),
}

/// The hook as an agent's settings name it.
pub(crate) struct Hook {
    command: String,
    wait: Duration,
}

impl Hook {
    fn new(agent: &Agent, home: &Home, wait: Duration) -> Result<Self, InstallError> {
        let program = std::env::current_exe().map_err(|error| InstallError::Unnameable(error.to_string()))?;
        let quote = |path: &Path| {
            let quoted = path.to_str().and_then(|text| shlex::try_quote(text).ok()).map(String::from);
            quoted.ok_or_else(|| InstallError::Unnameable(format!("{} is not UTF-8", path.display())))
        };
        // The home is named here because a repository can set the agent's environment.
        Ok(Self { command: format!("{} hook {} --home {}", quote(&program)?, agent.name, quote(home.path())?), wait })
    }

    /// For the event that holds a call: if the program crashes or is gone, the shell refuses for it.
    pub fn refusing_command(&self) -> String {
        let why = "Countersign could not check this call, so it did not run: the countersign program crashed or is \
                   missing. Ask the user to reinstall it.";
        format!("{} --timeout {}s || {{ echo '{why}' >&2; exit 2; }}", self.command, self.wait.as_secs())
    }

    /// For events that decide nothing.
    pub fn notifying_command(&self) -> String {
        format!("{} || true # Countersign", self.command)
    }

    pub fn agent_limit(&self) -> Duration {
        self.wait + MARGIN
    }
}

/// Lets `uninstall` put back the very bytes that `install` found, if nobody has edited the file since.
#[derive(Serialize, Deserialize)]
struct Receipt {
    /// In hex; `None` if there was no file.
    before: Option<String>,
    after: Digest,
}

/// One agent's settings file.
pub struct Installation<'a> {
    agent: &'a Agent,
    home: &'a Home,
    /// With links followed, so that a linked file stays linked.
    pub path: PathBuf,
}

impl<'a> Installation<'a> {
    pub fn new(agent: &'a Agent, home: &'a Home) -> Result<Self, InstallError> {
        let path = (agent.settings)().and_then(|path| std::path::absolute(path).ok());
        Ok(Self { agent, home, path: paths::physical(&path.ok_or(InstallError::NoSettings(agent.title))?) })
    }

    fn receipt_path(&self) -> PathBuf {
        self.home.path().join(format!("installed/{}.json", Digest::of(self.path.as_os_str().as_encoded_bytes())))
    }

    fn edit(&self, bytes: &[u8], hook: Option<&Hook>) -> Result<Vec<u8>, InstallError> {
        (self.agent.edit)(bytes, hook).map_err(|why| InstallError::Settings { path: self.path.clone(), why })
    }

    /// What the file would be without our hooks.
    fn without_hooks(&self, current: Option<&[u8]>) -> Result<Option<Vec<u8>>, InstallError> {
        let Some(current) = current else { return Ok(None) };
        let receipt = files::read_versioned::<Receipt>(&self.receipt_path()).ok().flatten();
        match receipt
            .filter(|receipt| receipt.after == Digest::of(current))
            .map(|receipt| receipt.before.map(hex::decode))
        {
            Some(None) => Ok(None),
            Some(Some(Ok(before))) => Ok(Some(before)),
            _ => self.edit(current, None).map(Some),
        }
    }

    /// Returns whether the file changed.
    pub fn install(&self, wait: Duration) -> Result<bool, InstallError> {
        let refused = |refusal| match refusal {
            Refusal::BadInput(cause) | Refusal::Failed(cause) => InstallError::Token(cause),
            other => InstallError::Token(other.to_string()),
        };
        if let Some(token) = Sandbox::given_token().map_err(refused)? {
            self.home.trust(token.person).map_err(|error| refused(error.into()))?;
            if self.home.owner()?.is_none() {
                files::replace(&self.home.kept_token(), token.encode().as_bytes())?;
            }
        }
        let hook = Hook::new(self.agent, self.home, wait)?;
        let current = files::read(&self.path)?;
        let edited = self.edit(current.as_deref().unwrap_or(b"{}\n"), Some(&hook))?;
        let meaning = |bytes: &[u8]| hook_table::strict_json(bytes).ok();
        if current.as_deref().is_some_and(|current| meaning(current) == meaning(&edited)) {
            return Ok(false);
        }
        let receipt =
            Receipt { before: self.without_hooks(current.as_deref())?.map(hex::encode), after: Digest::of(&edited) };
        for (path, bytes) in [(&self.receipt_path(), &files::versioned(&receipt)), (&self.path, &edited)] {
            files::create_folder(path.parent().unwrap_or(path))?;
            files::replace(path, bytes)?;
        }
        Ok(true)
    }

    pub fn is_installed(&self) -> Result<bool, InstallError> {
        let current = files::read(&self.path)?;
        Ok(self.without_hooks(current.as_deref())? != current)
    }

    pub fn uninstall(&self) -> Result<(), InstallError> {
        match self.without_hooks(files::read(&self.path)?.as_deref())? {
            Some(restored) => files::replace(&self.path, &restored)?,
            None => files::remove(&self.path)?,
        }
        Ok(files::remove(&self.receipt_path())?)
    }
}
