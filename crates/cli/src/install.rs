//! `countersign install` and `uninstall`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use countersign_agents::dialects::{AGENTS, Agent};
use countersign_agents::install::{self, Elevated, InstallError, Installation, PasswordPrompt, Plan, Scope, managed};
use countersign_approver::control::Command;
use countersign_core::message::DEFAULT_WAIT;
use countersign_core::text::visible;
use countersign_home::{Account, HOME_VARIABLE, Home, TOKEN_VARIABLE};

use crate::call_args::project_folder;
use crate::failure::Failure;
use crate::{changes, output, values};

#[derive(Args)]
pub struct Install {
    #[command(flatten)]
    target: Target,
    /// How long a call waits for an answer [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = values::wait)]
    timeout: Option<Duration>,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
pub struct Target {
    /// Which agents [default: those on this machine; with --project, those that have cloud sandboxes]
    #[arg(value_name = "AGENT", value_parser = values::agent())]
    agents: Vec<&'static Agent>,
    /// Use the administrator's files, which a repository cannot override; on a terminal these are offered anyway
    #[arg(long, conflicts_with = "project")]
    managed: bool,
    /// With --managed, the folder that stands for /, as in an image that is being built
    #[arg(long, value_name = "DIR", requires = "managed")]
    root: Option<PathBuf>,
    /// Use a file in the repository, to commit for cloud sandboxes [default: the current one]
    #[arg(long, value_name = "DIR", num_args = 0..=1, default_missing_value = ".")]
    project: Option<PathBuf>,
    /// The account that has started this program as the administrator
    #[arg(long, hide = true, requires = "managed")]
    account: Option<String>,
}

impl From<InstallError> for Failure {
    fn from(error: InstallError) -> Self {
        Failure::failed(error)
    }
}

impl Target {
    fn scope(&self) -> Scope {
        match (self.managed, &self.project) {
            (true, _) => Scope::Managed,
            (_, Some(_)) => Scope::Project,
            _ => Scope::Own,
        }
    }

    /// Those named, or else those that `is_meant`.
    fn installations<'a>(
        &self,
        home: &'a Home,
        is_meant: impl Fn(&Agent) -> bool,
    ) -> Result<Vec<(&'static Agent, Installation<'a>)>, Failure> {
        // In `--project claude`, the agent is not meant as the folder.
        let slipped =
            self.project.as_ref().filter(|folder| !folder.is_dir()).and_then(|name| Agent::named(name.to_str()?));
        let directory = project_folder(self.project.as_deref().filter(|_| slipped.is_none()))?;
        let mut agents: Vec<_> = slipped.into_iter().chain(self.agents.iter().copied()).collect();
        if agents.is_empty() {
            agents.extend(AGENTS.iter().filter(|agent| agent.takes(self.scope()) && is_meant(agent)));
        }
        let root = std::path::absolute(self.root.as_deref().unwrap_or("/".as_ref())).map_err(Failure::bad_input)?;
        let open = |agent| {
            let mut installation =
                Installation::new(agent, home, self.scope(), &directory, &root).map_err(Failure::bad_input)?;
            installation.account = self.account();
            Ok((agent, installation))
        };
        agents.into_iter().map(open).collect()
    }

    fn account(&self) -> Account {
        self.account.clone().map_or_else(Account::of_person, Account)
    }

    /// Whether this process runs as the administrator for someone else, whose home it must not write to.
    fn is_for_another(&self) -> bool {
        self.managed && self.account() != Account::current()
    }

    /// Under `sudo` the default home would be root's.
    fn home(&self, given: &Home) -> Home {
        let is_unnamed = given.is_default() && std::env::var_os(HOME_VARIABLE).is_none() && self.account.is_none();
        self.account().default_home().filter(|_| self.is_for_another() && is_unnamed).unwrap_or(given.clone())
    }

    fn needs_password(&self) -> bool {
        self.managed && self.account.is_none() && self.root.is_none() && !managed::is_writable("/".as_ref())
    }

    fn managed_for(agents: Vec<&'static Agent>) -> Self {
        Self { agents, managed: true, root: None, project: None, account: None }
    }
}

/// A reader that has left, as `head` does, must not keep an agent from being gated.
fn say(line: impl std::fmt::Display) {
    let _ = output::line(line.to_string());
}

fn show(plan: &Plan) {
    for step in &plan.steps {
        say(visible(&format!("In {}:", step.file.display())));
        step.what.iter().for_each(|what| say(format!("  {what}")));
    }
}

/// Gets leave from each running approver that these hooks ask now. With none it just works: nobody is locked out.
fn ask_to_ungate(mut homes: Vec<Home>, titles: &[&str]) -> Result<(), Failure> {
    homes.dedup_by(|one, other| one.path() == other.path());
    for home in homes.iter().filter(|home| home.approver_is_running()) {
        changes::send(home, &Command::Uninstall { agents: titles.iter().map(|title| title.to_string()).collect() })?;
    }
    Ok(())
}

/// One agent's fault does not keep the others from being done.
fn each<T>(items: Vec<T>, mut work: impl FnMut(T) -> Result<(), Failure>) -> Result<(), Failure> {
    let failures = items.into_iter().filter_map(|item| work(item).err()).map(Failure::report).count();
    if failures == 0 { Ok(()) } else { Err(Failure::quiet(1)) }
}

fn is_on_a_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Has this program make the change as the administrator. With no `wait` that takes the hooks out.
fn elevate(home: &Home, agents: Vec<&'static str>, wait: Option<Duration>) -> Result<(), Failure> {
    let change = Elevated { program: &install::this_program()?, home, agents, wait };
    if change.run(if is_on_a_terminal() { PasswordPrompt::Terminal } else { PasswordPrompt::None }) {
        return Ok(());
    }
    let run = change.instruction();
    Err(Failure::failed(format!(
        "the administrator's files were not changed; on a terminal, as one who may change them, run `{run}`"
    )))
}

pub fn install(home: &Home, Install { target, timeout, dry_run }: &Install) -> Result<(), Failure> {
    let (scope, home) = (target.scope(), &target.home(home));
    let is_meant = |agent: &Agent| if scope == Scope::Project { agent.runs_in_cloud } else { agent.is_present() };
    let installations = target.installations(home, is_meant)?;
    if installations.is_empty() {
        let names: Vec<_> = AGENTS.iter().map(|agent| agent.name).collect();
        return Err(Failure::failed(format!("no agent was found; name one to set it up ahead: {}", names.join(", "))));
    }
    let wait = timeout.unwrap_or(DEFAULT_WAIT).max(Duration::from_secs(1));
    let agents: Vec<_> = installations.iter().map(|(agent, _)| *agent).collect();
    if scope != Scope::Project && !dry_run {
        if !target.needs_password() {
            let moved =
                |(agent, installation): &(&Agent, Installation<'_>)| Some((installation.other_home()?, agent.title));
            let (homes, titles): (_, Vec<_>) = installations.iter().filter_map(moved).unzip();
            ask_to_ungate(homes, &titles)?;
        }
        if !target.is_for_another() {
            install::adopt_token(home)?;
        }
        if target.needs_password() {
            return elevate(home, agents.iter().map(|agent| agent.name).collect(), Some(wait));
        }
    }
    each(installations, |(agent, installation)| {
        let plan = installation.install(&install::this_program()?, wait)?;
        show(&plan);
        if !dry_run {
            plan.carry_out()?;
        }
        let state = match (plan.steps.is_empty(), dry_run, scope) {
            (true, ..) => "was already gated",
            (_, true, _) => "would be gated; nothing was changed",
            (.., Scope::Project) => "is now gated wherever this file is committed and a token is set",
            _ => "is now gated, from its next start",
        };
        say(format!("{} {state}: {}", agent.title, installation.path.display()));
        plan.remarks.iter().for_each(|remark| output::remark(visible(remark)));
        let status = (scope == Scope::Own && !dry_run).then(|| install::gating(agent, Some(".".as_ref())));
        status
            .into_iter()
            .flat_map(|status| status.reasons)
            .for_each(|why| output::remark(visible(&format!("But not here: {why}"))));
        Ok(())
    })?;
    if scope == Scope::Own {
        protect(home, agents, wait, !dry_run && is_on_a_terminal())?;
        advise(home)?;
    }
    Ok(())
}

/// Adds the administrator's hooks for those of `agents` that lack them, or else says how to.
fn protect(home: &Home, mut agents: Vec<&'static Agent>, wait: Duration, may_ask: bool) -> Result<(), Failure> {
    let program = install::this_program()?;
    agents.retain(|agent| {
        let managed = Installation::outside_projects(agent, home, Scope::Managed);
        managed.is_ok_and(|managed| !managed.install(&program, wait).is_ok_and(|plan| plan.steps.is_empty()))
    });
    if agents.is_empty() {
        return Ok(());
    }
    let change =
        Elevated { program: &program, home, agents: agents.iter().map(|agent| agent.name).collect(), wait: Some(wait) };
    let target = Target::managed_for(agents);
    if may_ask && target.needs_password() {
        say("\nA repository's settings can switch your own hooks off, but not the administrator's.");
        say("To add those too, give your password. Ctrl-C leaves them out.");
    }
    let is_done = match (may_ask, target.needs_password()) {
        (false, _) => false,
        (true, true) => change.run(PasswordPrompt::Terminal),
        (true, false) => {
            install(home, &Install { target, timeout: Some(wait), dry_run: false }).map_err(Failure::report).is_ok()
        }
    };
    if !is_done {
        output::remark(format!(
            "A repository's settings can switch your own hooks off. To prevent that, also run:\n  {}",
            change.instruction()
        ));
    }
    Ok(())
}

fn advise(home: &Home) -> Result<(), Failure> {
    if home.pinned().map_err(Failure::failed)?.is_none() {
        output::remark(format!(
            "Nobody can answer yet, so every call will be refused. Start `{}` or `{} console`, or set {TOKEN_VARIABLE}.",
            home.command("countersign-desktop"),
            home.command("countersign"),
        ));
    }
    Ok(())
}

pub fn uninstall(home: &Home, target: &Target) -> Result<(), Failure> {
    let (home, mut gated) = (&target.home(home), Vec::new());
    let surveyed = each(target.installations(home, |_| true)?, |(agent, installation)| {
        match installation.uninstall()?.steps.is_empty() && !installation.is_kept_up() {
            true if target.agents.is_empty() => {}
            true => output::line(format!("{} was not gated.", agent.title))?,
            false => gated.push((agent, installation)),
        }
        Ok(())
    });
    if gated.is_empty() && target.agents.is_empty() {
        output::line("No agent was gated.")?;
    }
    if target.needs_password() && !gated.is_empty() {
        return elevate(home, gated.iter().map(|(agent, _)| agent.name).collect(), None).and(surveyed);
    }
    let (homes, titles): (_, Vec<_>) = gated
        .iter()
        .map(|(agent, installation)| (installation.asked_home().unwrap_or(home.clone()), agent.title))
        .unzip();
    ask_to_ungate(homes, &titles)?;
    // Planned anew, since the files may have changed while the person was asked.
    let removed = each(gated, |(agent, installation)| {
        installation.uninstall()?.carry_out()?;
        Ok(output::line(format!("{} is no longer gated: {}", agent.title, installation.path.display()))?)
    });
    if target.scope() == Scope::Own {
        unprotect(home, target)?;
    }
    removed.and(surveyed)
}

/// The administrator's hooks would go on holding calls, so on a terminal they go too.
fn unprotect(home: &Home, target: &Target) -> Result<(), Failure> {
    let is_meant = |agent: &&Agent| target.agents.is_empty() || target.agents.iter().any(|one| one.name == agent.name);
    let is_gated = |agent: &&'static Agent| {
        Installation::outside_projects(agent, home, Scope::Managed).is_ok_and(|managed| managed.is_installed())
    };
    let left = Vec::from_iter(AGENTS.iter().filter(is_meant).filter(is_gated));
    if left.is_empty() {
        return Ok(());
    }
    if is_on_a_terminal() {
        return uninstall(home, &Target::managed_for(left));
    }
    let change = Elevated {
        program: &install::this_program()?,
        home,
        agents: left.iter().map(|agent| agent.name).collect(),
        wait: None,
    };
    output::remark(format!(
        "But an administrator's hook still holds calls. To remove that too, run:\n  {}",
        change.instruction()
    ));
    Ok(())
}
