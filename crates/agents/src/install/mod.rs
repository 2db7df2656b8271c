//! Puts the hook and the MCP gate into an agent's settings, and takes them out again.

mod draft;
mod elevate;
mod hook;
pub mod managed;
mod plan;
mod routes;
mod shell;
mod status;
mod undo;
mod upkeep;

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::id::Digest;
use countersign_home::disk::physical;
use countersign_home::{Account, FileError, Home, files};
use serde::{Deserialize, Serialize};

pub use self::draft::Draft;
pub use self::elevate::{Elevated, PasswordPrompt};
use self::hook::Programs;
pub use self::hook::{CRASHED, Hook, MARGIN, is_ours, our_hooks, our_hooks_for};
pub use self::plan::{Plan, Step};
use self::routes::Wrap;
pub use self::shell::Shell;
pub use self::status::{NOT_INSTALLED, Status, gating, lacks_hook_for, obstacles, status};
use self::upkeep::Choices;
pub use self::upkeep::{Gated, choose_wrapping, follow_project, gated_in};
use crate::dialects::Agent;
use crate::servers::{Folders, Source};

const RECEIPT: &str = "receipt.json";

/// Whose settings name a hook.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Own,
    /// The administrator's, which a repository cannot override.
    Managed,
    Project,
}

impl Scope {
    pub const ALL: [Scope; 3] = [Scope::Own, Scope::Managed, Scope::Project];
}

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error("{} was left as it is: {why}", path.display())]
    Settings { path: PathBuf, why: String },
    #[error("{0} has no settings of that kind that can hold a hook; install it without --managed or --project")]
    NoSettings(&'static str),
    #[error("cannot name this program or its home in a hook: {0}")]
    Unnameable(String),
    #[error("{0}")]
    Token(String),
    #[error(transparent)]
    File(#[from] FileError),
}

/// One agent's settings of one scope.
pub struct Installation<'a> {
    agent: &'static Agent,
    home: &'a Home,
    scope: Scope,
    folders: Folders,
    /// The file that names the hook.
    pub path: PathBuf,
    /// Its state files, but for their extension.
    state: PathBuf,
    root: PathBuf,
    /// Whose home the administrator's hook is to use `home` for.
    pub account: Account,
}

impl<'a> Installation<'a> {
    /// `root` stands for `/` in the paths of the administrator's files.
    pub fn new(
        agent: &'static Agent,
        home: &'a Home,
        scope: Scope,
        directory: &Path,
        root: &Path,
    ) -> Result<Self, InstallError> {
        let folders = Folders::around(directory);
        let named = agent.hook_files(scope, &folders.root).into_iter().next().filter(|path| path.is_absolute());
        let named = named.ok_or(InstallError::NoSettings(agent.title))?;
        let real = physical(&named);
        if scope == Scope::Project && (is_own_file(agent, &named) || !real.starts_with(&folders.root)) {
            let why = "it is your own settings file, or leads out of the repository".into();
            return Err(InstallError::Settings { path: named, why });
        }
        let (path, state) = match scope {
            Scope::Managed => {
                (managed::below(root, &named), managed::below(root, managed::RECEIPTS.as_ref()).join(agent.name))
            }
            _ => {
                let id = Digest::of(real.as_os_str().as_encoded_bytes());
                (named, home.path().join(upkeep::FOLDER).join(id.to_string()))
            }
        };
        Ok(Self { agent, home, scope, folders, path, state, root: root.to_owned(), account: Account::of_person() })
    }

    /// For a program that runs in no project, such as the app.
    pub fn outside_projects(agent: &'static Agent, home: &'a Home, scope: Scope) -> Result<Self, InstallError> {
        Self::new(agent, home, scope, &dirs::home_dir().unwrap_or_default(), "/".as_ref())
    }

    fn draft(&self) -> Result<Draft, InstallError> {
        Draft::open(self.agent, self.receipt_path())
    }

    fn receipt_path(&self) -> PathBuf {
        self.state.with_extension(RECEIPT)
    }

    fn choices_path(&self) -> PathBuf {
        self.state.with_extension(upkeep::EXTENSION)
    }

    fn choices(&self) -> Option<Choices> {
        files::read_versioned(&self.choices_path()).ok().flatten()
    }

    /// The hook is to run `program`. Nothing is written until the plan is carried out.
    pub fn install(&self, program: &Path, wait: Duration) -> Result<Plan, InstallError> {
        self.plan(program, wait, Wrap::All, self.choices().unwrap_or_default())
    }

    /// For the administrator's hook, as far as this account goes.
    pub fn is_installed(&self) -> bool {
        status::installed(self.agent, &self.path).is_some() && !self.is_spared()
    }

    /// The events whose entries have gone, while the one that holds calls is there.
    pub fn missing_events(&self) -> Vec<&'static str> {
        status::missing_events(self.agent, &self.path)
    }

    fn is_spared(&self) -> bool {
        self.scope == Scope::Managed && managed::is_spared(self)
    }

    /// Whether the administrator's hook was put there for this home, and `uninstall` has not taken it out.
    pub fn is_meant_to_serve(&self) -> bool {
        let home = self.asked_home().or_else(|| self.receipt_path().exists().then(|| self.accounts_home())?);
        !self.is_spared() && home.is_some_and(|home| home.is_same_as(self.home))
    }

    fn accounts_home(&self) -> Option<Home> {
        managed::named_home(&self.account, &self.root).ok()?.or_else(|| self.account.default_home())
    }

    /// The home that the installed hook asks, which need not be this one.
    pub fn asked_home(&self) -> Option<Home> {
        let words = status::words_in(self.agent, &self.path)?;
        match words.into_iter().skip_while(|word| word != "--home").nth(1) {
            Some(named) => Home::locate(Some(named.into())).ok(),
            None if self.scope == Scope::Managed => self.accounts_home(),
            None => None,
        }
    }

    /// The home that the installed hook asks, if it is another. Installing here takes the hook from its approver.
    pub fn other_home(&self) -> Option<Home> {
        self.asked_home().filter(|asked| !asked.is_same_as(self.home))
    }

    fn plan(&self, program: &Path, wait: Duration, wrap: Wrap, choices: Choices) -> Result<Plan, InstallError> {
        let named = match self.scope {
            Scope::Managed => managed::programs_for(program, &self.root),
            Scope::Own | Scope::Project => Programs::of(program),
        };
        let (hook, mut draft) = (Hook::new(self, &named, wait)?, self.draft()?);
        (self.agent.hooks.add)(&mut draft, &self.path, &hook)?;
        if self.scope == Scope::Own {
            let mut choices = choices.renewed(self.agent, program, wait);
            choices.routes.cover(self.agent, &self.folders);
            choices.routes.write(&mut draft, &hook, &self.folders, wrap);
            draft.keep(self.choices_path(), Some(files::versioned(&choices)));
        }
        let mut plan = self.finish(draft)?;
        if self.scope == Scope::Managed {
            // It is made anew, since an earlier release let everyone read it.
            plan.writes.insert(0, (self.receipt_path(), None));
            managed::provide(&mut plan, program, self)?;
        }
        Ok(plan)
    }

    pub fn uninstall(&self) -> Result<Plan, InstallError> {
        if self.scope == Scope::Managed
            && let Some(plan) = managed::spare(self)?
        {
            return Ok(plan);
        }
        let mut draft = self.draft()?;
        draft.restore(&self.path)?;
        if self.scope == Scope::Own {
            (self.agent.hooks.remove)(&mut draft, &self.path)?;
            for place in self.folders.places(self.agent).iter().filter(|place| place.source == Source::User) {
                // A file that was broken all along has nothing of ours in it.
                let _ = draft.restore(&place.file);
            }
        }
        draft.keep(self.choices_path(), None);
        let mut plan = self.finish(draft)?;
        if self.scope == Scope::Managed {
            managed::withdraw(&mut plan, &self.receipt_path(), &self.root);
        }
        Ok(plan)
    }

    /// Whether the approver would put the hook back, were it gone.
    pub fn is_kept_up(&self) -> bool {
        self.choices_path().exists()
    }

    fn finish(&self, mut draft: Draft) -> Result<Plan, InstallError> {
        // The approver of a home that loses the hook must not put it back.
        if let Some((other, name)) =
            self.other_home().filter(|_| self.scope == Scope::Own).zip(self.choices_path().file_name())
        {
            draft.keep(other.path().join(upkeep::FOLDER).join(name), None);
        }
        let lock = (self.scope != Scope::Managed).then(|| self.state.with_extension("lock"));
        Ok(Plan { is_public: self.scope != Scope::Own, lock, ..draft.finish()? })
    }
}

/// What the command line's hooks name.
pub fn this_program() -> Result<PathBuf, InstallError> {
    countersign_home::program::current().map_err(|error| InstallError::Unnameable(error.to_string()))
}

/// Pins the person whose token is set, and keeps the token for gates whose agent does not pass it on.
pub fn adopt_token(home: &Home) -> Result<(), InstallError> {
    let given = countersign_home::given_token().map_err(|error| InstallError::Token(error.to_string()))?;
    let Some(token) = given else { return Ok(()) };
    home.trust(token.person).map_err(|error| InstallError::Token(error.to_string()))?;
    if home.owner()?.is_none() {
        files::replace(&home.kept_token(), token.encode().as_bytes())?;
    }
    Ok(())
}

/// In the user's home folder, a repository's settings file and the person's own are one.
fn is_own_file(agent: &Agent, file: &Path) -> bool {
    agent.hook_files(Scope::Own, Path::new("")).iter().any(|own| physical(own) == physical(file))
}
