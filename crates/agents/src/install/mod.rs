//! Puts the hook and the MCP gate into an agent's settings, and takes them out again.

mod draft;
mod hook;
mod routes;
mod shell;
mod status;
mod undo;

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use countersign_core::id::Digest;
use countersign_home::disk::physical;
use countersign_home::files::{self, Lock};
use countersign_home::{FileError, Home};
use serde::{Deserialize, Serialize};

pub use self::draft::{Draft, Plan, Step};
pub use self::hook::{CRASHED, Hook, MARGIN, NOTICE_SECONDS, is_ours, our_hooks};
use self::routes::{Routes, Wrap};
pub use self::shell::Shell;
pub use self::status::{NOT_INSTALLED, Status, obstacles, status};
use crate::dialects::{Agent, by_system};
use crate::servers::{Folders, Source};

/// Where the administrator's installations are remembered, since they belong to no one home.
const MANAGED_RECEIPTS: &str = by_system("/etc/countersign", "/etc/countersign", r"C:\ProgramData\Countersign");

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

/// What an installation of the person's own has to write again when a new project needs it.
#[derive(Serialize, Deserialize)]
struct Choices {
    wait_seconds: u64,
    routes: Routes,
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
        let rooted = |path: &Path| match root.parent() {
            Some(_) => {
                root.join(PathBuf::from_iter(path.components().filter(|step| matches!(step, Component::Normal(_)))))
            }
            None => path.to_owned(),
        };
        let (path, state) = match scope {
            Scope::Managed => (rooted(&named), rooted(MANAGED_RECEIPTS.as_ref()).join(agent.name)),
            _ => {
                let id = Digest::of(real.as_os_str().as_encoded_bytes());
                (named, home.path().join(format!("installed/{id}")))
            }
        };
        Ok(Self { agent, home, scope, folders, path, state })
    }

    fn draft(&self) -> Result<Draft, InstallError> {
        Draft::open(self.agent, self.receipt_path())
    }

    fn receipt_path(&self) -> PathBuf {
        self.state.with_extension("receipt.json")
    }

    fn choices_path(&self) -> PathBuf {
        self.state.with_extension("choices.json")
    }

    fn choices(&self) -> Option<Choices> {
        files::read_versioned(&self.choices_path()).ok().flatten()
    }

    /// The hook is to run `program`. Nothing is written until the plan is carried out.
    pub fn install(&self, program: &Path, wait: Duration) -> Result<Plan, InstallError> {
        self.plan(program, wait, Wrap::All)
    }

    /// The home that the installed hook asks, which need not be this one.
    pub fn asked_home(&self) -> Option<Home> {
        let words = Shell::words(&status::installed(self.agent, &self.path)?)?;
        // One agent runs no shell, so its command is the argument of one.
        let words = if words.first()? == "sh" { shlex::split(words.get(2)?.strip_prefix("out=$(")?)? } else { words };
        Home::locate(Some(words.into_iter().skip_while(|word| word != "--home").nth(1)?.into())).ok()
    }

    /// The home that the installed hook asks, if it is another. Installing here takes the hook from its approver.
    pub fn other_home(&self) -> Option<Home> {
        self.asked_home().filter(|asked| asked.path().canonicalize().ok() != self.home.path().canonicalize().ok())
    }

    fn plan(&self, program: &Path, wait: Duration, wrap: Wrap) -> Result<Plan, InstallError> {
        let (hook, mut draft) = (Hook::new(self, program, wait)?, self.draft()?);
        (self.agent.hooks.add)(&mut draft, &self.path, &hook)?;
        if self.scope == Scope::Own {
            let mut routes = self.choices().map(|choices| choices.routes).unwrap_or_default();
            routes.cover(self.agent, &self.folders);
            routes.write(&mut draft, &hook, &self.folders, wrap);
            draft.keep(self.choices_path(), Some(files::versioned(&Choices { wait_seconds: wait.as_secs(), routes })));
        }
        let mut plan = draft.finish()?;
        plan.public.extend((self.scope != Scope::Own).then(|| physical(&self.path)));
        plan.public.extend((self.scope == Scope::Managed).then(|| self.receipt_path()));
        Ok(plan)
    }

    pub fn uninstall(&self) -> Result<Plan, InstallError> {
        let mut draft = self.draft()?;
        draft.restore(&self.path)?;
        if self.scope == Scope::Own {
            for place in self.folders.places(self.agent).iter().filter(|place| place.source == Source::User) {
                // A file that was broken all along has nothing of ours in it.
                let _ = draft.restore(&place.file);
            }
        }
        draft.keep(self.choices_path(), None);
        draft.finish()
    }
}

/// What the command line's hooks name.
pub fn this_program() -> Result<PathBuf, InstallError> {
    countersign_home::program::current().map_err(|error| InstallError::Unnameable(error.to_string()))
}

/// Where the command line is, in a package that has the desktop app at `app`.
pub fn program_beside(app: &Path) -> PathBuf {
    app.with_file_name(format!("countersign{}", std::env::consts::EXE_SUFFIX))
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

/// Routes this project's servers through the gate from the agent's next start, if the agent is installed.
pub fn follow_project(agent: &'static Agent, home: &Home, directory: &Path) -> Result<(), InstallError> {
    let installation = Installation::new(agent, home, Scope::Own, directory, "/".as_ref())?;
    let Some(Choices { wait_seconds, mut routes }) = installation.choices() else { return Ok(()) };
    if !routes.cover(agent, &installation.folders) || status::installed(agent, &installation.path).is_none() {
        return Ok(());
    }
    let _one_at_a_time = files::lock(&installation.state.with_extension("lock"), Lock::Exclusive)?;
    installation.plan(&this_program()?, Duration::from_secs(wait_seconds), Wrap::AsBefore)?.carry_out()
}

/// In the user's home folder, a repository's settings file and the person's own are one.
fn is_own_file(agent: &Agent, file: &Path) -> bool {
    agent.hook_files(Scope::Own, Path::new("")).iter().any(|own| physical(own) == physical(file))
}
