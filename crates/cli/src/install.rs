//! `countersign install` and `uninstall`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use countersign_agents::dialects::{AGENTS, Agent};
use countersign_agents::install::{self, InstallError, Installation, Plan, Scope};
use countersign_approver::control::Command;
use countersign_core::message::DEFAULT_WAIT;
use countersign_core::text::visible;
use countersign_home::{HOME_VARIABLE, Home, TOKEN_VARIABLE};

use crate::call_args::project_folder;
use crate::failure::Failure;
use crate::{args, changes, output};

#[derive(Args)]
pub struct Install {
    #[command(flatten)]
    target: Target,
    /// How long a call waits for an answer [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = args::wait)]
    timeout: Option<Duration>,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
pub struct Target {
    /// Which agents [default: those on this machine; with --project, those that have cloud sandboxes]
    #[arg(value_name = "AGENT", value_parser = args::agent())]
    agents: Vec<&'static Agent>,
    /// Use the administrator's files, which a repository cannot override
    #[arg(long, conflicts_with = "project")]
    managed: bool,
    /// With --managed, the folder that stands for /, as in an image that is being built
    #[arg(long, value_name = "DIR", requires = "managed")]
    root: Option<PathBuf>,
    /// Use a file in the repository, to commit for cloud sandboxes [default: the current one]
    #[arg(long, value_name = "DIR", num_args = 0..=1, default_missing_value = ".")]
    project: Option<PathBuf>,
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
            Ok((agent, Installation::new(agent, home, self.scope(), &directory, &root).map_err(Failure::bad_input)?))
        };
        agents.into_iter().map(open).collect()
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

pub fn install(home: &Home, Install { target, timeout, dry_run }: &Install) -> Result<(), Failure> {
    let (scope, is_set) = (target.scope(), |name| std::env::var_os(name).is_some());
    if scope == Scope::Managed && is_set("SUDO_USER") && !is_set(HOME_VARIABLE) && home.command("").is_empty() {
        return Err(Failure::bad_input("under sudo the hook would use root's home; pass your own with --home"));
    }
    let is_meant = |agent: &Agent| if scope == Scope::Project { agent.runs_in_cloud } else { agent.is_present() };
    let installations = target.installations(home, is_meant)?;
    if installations.is_empty() {
        let names: Vec<_> = AGENTS.iter().map(|agent| agent.name).collect();
        return Err(Failure::failed(format!("no agent was found; name one to set it up ahead: {}", names.join(", "))));
    }
    if scope != Scope::Project && !dry_run {
        let moved =
            |(agent, installation): &(&Agent, Installation<'_>)| Some((installation.other_home()?, agent.title));
        let (homes, titles): (_, Vec<_>) = installations.iter().filter_map(moved).unzip();
        ask_to_ungate(homes, &titles)?;
        install::adopt_token(home)?;
    }
    let exposed: Vec<_> = installations
        .iter()
        .map(|(agent, _)| agent)
        .filter(|agent| agent.takes(Scope::Managed))
        .map(|agent| agent.name)
        .collect();
    let wait = timeout.unwrap_or(DEFAULT_WAIT).max(Duration::from_secs(1));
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
        let status = (scope == Scope::Own && !dry_run).then(|| install::status(agent, ".".as_ref()));
        status
            .into_iter()
            .flat_map(|status| status.reasons)
            .for_each(|why| output::remark(visible(&format!("But not here: {why}"))));
        Ok(())
    })?;
    if scope == Scope::Own {
        advise(home, &exposed)?;
    }
    Ok(())
}

fn as_administrator(verb: &str, home: &Home, agents: &[&str]) -> String {
    let program = std::env::current_exe().unwrap_or_else(|_| "countersign".into());
    let (program, home) = (program.to_string_lossy(), home.path().to_string_lossy());
    let words = [&program, verb, "--managed", "--home", &home].into_iter().chain(agents.iter().copied());
    let (place, sudo) = if cfg!(windows) { (" in an administrator's PowerShell", "") } else { ("", "sudo ") };
    format!("run{place}:\n  {sudo}{}", countersign_agents::install::Shell::NATIVE.call(words))
}

fn advise(home: &Home, exposed: &[&str]) -> Result<(), Failure> {
    if !exposed.is_empty() {
        let run = as_administrator("install", home, exposed);
        output::remark(format!("A repository's settings can switch your own hooks off. To prevent that, also {run}"));
    }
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
    let mut gated = Vec::new();
    let surveyed = each(target.installations(home, |_| true)?, |(agent, installation)| {
        match installation.uninstall()?.steps.is_empty() {
            true if target.agents.is_empty() => {}
            true => output::line(format!("{} was not gated.", agent.title))?,
            false => gated.push((agent.title, installation)),
        }
        Ok(())
    });
    if gated.is_empty() && target.agents.is_empty() {
        output::line("No agent was gated.")?;
    }
    let (homes, titles): (_, Vec<_>) =
        gated.iter().map(|(title, installation)| (installation.asked_home().unwrap_or(home.clone()), *title)).unzip();
    ask_to_ungate(homes, &titles)?;
    // Planned anew, since the files may have changed while the person was asked.
    let removed = each(gated, |(title, installation)| {
        installation.uninstall()?.carry_out()?;
        Ok(output::line(format!("{title} is no longer gated: {}", installation.path.display()))?)
    });
    if target.scope() == Scope::Own {
        name_managed_hooks(home, target);
    }
    removed.and(surveyed)
}

/// They would refuse every call once the program is removed.
fn name_managed_hooks(home: &Home, target: &Target) {
    let is_meant = |agent: &&Agent| target.agents.is_empty() || target.agents.iter().any(|one| one.name == agent.name);
    let is_gated = |agent: &&'static Agent| {
        let managed = Installation::new(agent, home, Scope::Managed, ".".as_ref(), "/".as_ref());
        managed.is_ok_and(|managed| managed.asked_home().is_some())
    };
    let left = Vec::from_iter(AGENTS.iter().filter(is_meant).filter(is_gated).map(|agent| agent.name));
    if !left.is_empty() {
        let run = as_administrator("uninstall", home, &left);
        output::remark(format!("But an administrator's hook still holds calls. To remove that too, {run}"));
    }
}
