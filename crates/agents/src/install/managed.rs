//! What the administrator's hooks share: a program that only an administrator can change, and each account's home.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use countersign_home::files::{self, FileContext};
use countersign_home::program::{command_line_beside, lite_beside, lite_of};
use countersign_home::{Account, FileError, HOME_VARIABLE, Home};
use serde::{Deserialize, Serialize};

use super::{InstallError, Installation, Plan, Programs, RECEIPT, Step};
use crate::dialects::{Agent, by_system};
use crate::variables::set_by_repository;

/// Any account may create files in Windows's `ProgramData`.
const FOLDER: &str = by_system("/etc/countersign", "/etc/countersign", r"C:\Program Files\Countersign Hook");
/// Where installations are remembered, since they belong to no one home.
pub(super) const RECEIPTS: &str = by_system("/etc/countersign", "/etc/countersign", r"C:\ProgramData\Countersign");

#[derive(Default, Serialize, Deserialize)]
struct Homes {
    homes: BTreeMap<String, PathBuf>,
    /// Each account and agent whose hook was uninstalled, and stays for other accounts.
    #[serde(default)]
    spared: BTreeSet<(String, String)>,
}

impl Homes {
    fn below(root: &Path) -> Result<Self, FileError> {
        Ok(files::read_versioned(&below(root, &homes_file()))?.unwrap_or_default())
    }

    fn spares(&self, account: &str, agent: &Agent) -> bool {
        self.spared.contains(&(account.into(), agent.name.into()))
    }

    fn home_of(&self, account: &Account) -> Option<Home> {
        Home::locate(Some(self.homes.get(&account.0)?.clone())).ok()
    }
}

fn homes_file() -> PathBuf {
    Path::new(FOLDER).join("homes.json")
}

pub(super) fn program_copy() -> PathBuf {
    command_line_beside(&Path::new(FOLDER).join("bin").join("countersign"))
}

pub fn shared_files() -> [PathBuf; 3] {
    [homes_file(), program_copy(), lite_beside(&program_copy())]
}

/// `path`, with `root` in the place of `/`.
pub(super) fn below(root: &Path, path: &Path) -> PathBuf {
    match root.parent() {
        Some(_) => root.join(PathBuf::from_iter(path.components().filter(|step| matches!(step, Component::Normal(_))))),
        None => path.to_owned(),
    }
}

/// The home that an installation has named for `account`.
pub(super) fn named_home(account: &Account, root: &Path) -> Result<Option<Home>, FileError> {
    Ok(Homes::below(root)?.home_of(account))
}

pub(super) fn is_spared(installation: &Installation<'_>) -> bool {
    Homes::below(&installation.root).is_ok_and(|all| all.spares(&installation.account.0, installation.agent))
}

/// While other accounts use the hook, it only lets go of this one. Root, if it is not among them, removes it for all.
pub(super) fn spare(installation: &Installation<'_>) -> Result<Option<Plan>, FileError> {
    let (Installation { agent, account, root, .. }, mut all) = (installation, Homes::below(&installation.root)?);
    let users = Vec::from_iter(all.homes.keys().filter(|user| !all.spares(user, agent)));
    let is_for_all = account.0 == "0" && !users.contains(&&account.0);
    if is_for_all || users.iter().all(|user| **user == account.0) {
        return Ok(None);
    }
    let (mut plan, file) = (Plan { is_public: true, ..Plan::default() }, below(root, &homes_file()));
    if installation.is_installed() {
        all.spared.insert((account.0.clone(), agent.name.into()));
        plan.steps.push(Step { file: file.clone(), what: vec!["leave your account alone".into()] });
        plan.writes.push((file, Some(files::versioned(&all))));
    }
    Ok(Some(plan))
}

/// The home that the administrator's hook uses for this process's account. An account with none is left alone.
pub fn served_home(agent: &Agent) -> Result<Option<Home>, FileError> {
    let (account, all) = (Account::current(), Homes::below("/".as_ref())?);
    if all.spares(&account.0, agent) {
        return Ok(None);
    }
    if let Some(home) = all.home_of(&account).or_else(|| account.default_home().filter(Home::has_own_token)) {
        return Ok(Some(home));
    }
    let is_moved = [HOME_VARIABLE, "HOME", "XDG_DATA_HOME"].into_iter().any(|name| set_by_repository(name).is_some());
    let home = if is_moved { account.default_home() } else { Home::locate(None).ok() };
    Ok(home.filter(|home| home.has_own_token() || countersign_home::has_given_token()))
}

/// Whether this process can write the administrator's files.
pub fn is_writable(root: &Path) -> bool {
    let folder = below(root, FOLDER.as_ref());
    folder.ancestors().find(|folder| folder.exists()).is_some_and(|folder| tempfile::tempfile_in(folder).is_ok())
}

/// What hooks are to name in place of `program`. A package's stays where it is, so that they follow its upgrades.
pub(super) fn programs_for(program: &Path, root: &Path) -> Programs {
    let own = Programs::of(program);
    let is_packaged = program.starts_with(by_system("/usr", "/usr", r"C:\Program Files"))
        && files::is_administrators(program)
        && own.lite.as_deref().is_none_or(files::is_administrators);
    if is_packaged && root.parent().is_none() {
        return own;
    }
    Programs { command_line: program_copy(), lite: own.lite.map(|_| lite_beside(&program_copy())) }
}

/// Puts the shared files ahead of the rest of `plan`.
pub(super) fn provide(plan: &mut Plan, program: &Path, installation: &Installation<'_>) -> Result<(), InstallError> {
    let Installation { agent, account, home, root, .. } = installation;
    let mut put = |path: PathBuf, what: String, bytes: Vec<u8>| {
        if files::read(&path)?.as_ref() != Some(&bytes) {
            plan.steps.insert(0, Step { file: path.clone(), what: vec![what] });
            plan.writes.insert(0, (path, Some(bytes)));
        }
        Ok::<_, FileError>(())
    };
    // A default home that is not in use yet is found without an entry, and until then the account is left alone.
    let is_default = account.default_home().is_some_and(|default| default.is_same_as(home));
    let mut all = Homes::below(root)?;
    let was_spared = all.spared.remove(&(account.0.clone(), agent.name.into()));
    if !is_default || home.has_own_token() || was_spared || all.home_of(account).is_some() {
        let file = below(root, &homes_file());
        all.homes.insert(account.0.clone(), home.path().to_owned());
        put(file, format!("use {} for your account", home.path().display()), files::versioned(&all))?;
    }
    if programs_for(program, root).command_line == program_copy() {
        let mut copy = |original: &Path, copy: PathBuf, what: &str| {
            let bytes = std::fs::read(original).doing("read", original)?;
            put(copy, format!("keep a copy of {what} that only an administrator can change"), bytes)
        };
        let whole = below(root, &program_copy());
        if let Some(lite) = lite_of(program) {
            copy(&lite, lite_beside(&whole), "the hook")?;
        }
        copy(program, whole, "the program")?;
    }
    Ok(())
}

/// Has `plan` remove the shared files too, if `receipt` is of the last installation.
pub(super) fn withdraw(plan: &mut Plan, receipt: &Path, root: &Path) {
    let is_another = |path: &PathBuf| path != receipt && path.to_string_lossy().ends_with(RECEIPT);
    if !files::listing(&below(root, RECEIPTS.as_ref())).iter().any(is_another) {
        plan.writes.extend(shared_files().map(|path| (below(root, &path), None)));
    }
}
