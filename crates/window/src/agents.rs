//! First start: the agents on this machine, their allow lists, and a request to practise on.

use std::time::Duration;

use countersign_agents::dialects::{AGENTS, Agent};
use countersign_agents::import;
use countersign_agents::install::{self, Elevated, InstallError, Installation, PasswordPrompt, Scope};
use countersign_approver::control::{self, Command, Done};
use countersign_core::message::{LONGEST_WAIT, Outcome};
use countersign_core::text::visible;
use countersign_home::{Home, disk};
use serde::Serialize;
use ts_rs::TS;

use crate::program::{self, shown};
use crate::proposals::Proposal;
use crate::wording::for_the_window;
use crate::{Backend, Fault, Preferences, off_thread};

#[derive(Serialize, TS)]
pub struct AgentRow {
    name: &'static str,
    title: &'static str,
    is_found: bool,
    is_gated: bool,
    #[serde(skip)]
    is_gated_by_own: bool,
    /// A repository could switch its hook off, and the administrator's hook would prevent that.
    is_exposed: bool,
    /// Whether it decides the routine. `None` if it cannot.
    decides: Option<bool>,
    /// What keeps an installed hook from running.
    obstacles: Vec<String>,
    /// What is not covered.
    gaps: Vec<String>,
}

#[derive(Serialize, TS)]
pub struct AllowList {
    file: String,
    /// Only the rules that the person does not have yet.
    proposal: Proposal,
    left_behind: Vec<String>,
}

fn named(name: &str) -> Result<&'static Agent, Fault> {
    Agent::named(name).ok_or_else(|| Fault::bad_input(format!("there is no agent “{name}”")))
}

impl Backend {
    pub(crate) async fn agents(&self) -> Result<Vec<AgentRow>, Fault> {
        let deciding = self.approver.with_policy(|policy| policy.settings.deciding_agents.clone()).await;
        let row = move |agent: &'static Agent| {
            let status = install::status(agent, None);
            let obstacles = status.reasons.iter().filter(|reason| !reason.starts_with(install::NOT_INSTALLED));
            AgentRow {
                name: agent.name,
                title: agent.title,
                is_found: agent.is_present(),
                is_gated: !status.gated_by.is_empty(),
                is_gated_by_own: status.gated_by.contains(&Scope::Own),
                obstacles: obstacles.map(|reason| for_the_window(reason)).collect(),
                is_exposed: status.is_exposed(),
                decides: agent.can_decide().then(|| deciding.contains(agent.name)),
                gaps: status.gaps_but_exposure().map(|gap| for_the_window(gap)).collect(),
            }
        };
        off_thread(|| AGENTS.iter().map(row).collect()).await
    }

    pub(crate) async fn gate_agents(&self, names: Vec<String>) -> Result<(), Fault> {
        self.install(names, Preferences::load(self.approver.home())?.wait_seconds).await
    }

    pub(crate) async fn protect_agents(&self, names: Vec<String>) -> Result<(), Fault> {
        let wait = Duration::from_secs(Preferences::load(self.approver.home())?.wait_seconds);
        self.as_administrator(&names, Some(wait)).await
    }

    /// After the system's password prompt, adds the administrator's hooks, or with no `wait` takes them out.
    async fn as_administrator(&self, names: &[String], wait: Option<Duration>) -> Result<(), Fault> {
        let (home, mut agents) =
            (self.approver.home().clone(), names.iter().map(|name| named(name)).collect::<Result<Vec<_>, _>>()?);
        let program = disk::physical(&program::path(&home)?);
        let change = move || {
            agents.retain(|agent| {
                let managed = Installation::outside_projects(agent, &home, Scope::Managed);
                let plan = managed
                    .map(|managed| wait.map_or_else(|| managed.uninstall(), |wait| managed.install(&program, wait)));
                plan.is_ok_and(|plan| !plan.is_ok_and(|plan| plan.steps.is_empty()))
            });
            let change = Elevated {
                program: &program,
                home: &home,
                agents: agents.iter().map(|agent| agent.name).collect(),
                wait,
            };
            if agents.is_empty() || change.run(PasswordPrompt::Desktop) {
                return Ok(());
            }
            Err(Fault::failed(format!(
                "the administrator's files were not changed; try again, or run this in a terminal: {}",
                change.instruction()
            )))
        };
        off_thread(change).await?
    }

    /// The wait is part of each hook's entry.
    pub(crate) async fn set_wait(&self, seconds: u64) -> Result<(), Fault> {
        let gated = self.agents().await?.into_iter().filter(|agent| agent.is_gated_by_own);
        self.install(gated.map(|agent| agent.name.to_owned()).collect(), seconds).await
    }

    /// One agent's fault does not keep the others from being gated.
    async fn install(&self, names: Vec<String>, wait_seconds: u64) -> Result<(), Fault> {
        if !(1..=LONGEST_WAIT.as_secs()).contains(&wait_seconds) {
            return Err(Fault::bad_input("a request can wait from a second to 7 days; choose such a wait in Settings"));
        }
        let mut faults = Vec::new();
        for agent in names.iter().map(|name| named(name)).collect::<Result<Vec<_>, _>>()? {
            faults.extend(self.gate(agent, Duration::from_secs(wait_seconds)).await.err().map(|fault| fault.message));
        }
        // The person may decline. Each agent's row then says what that leaves open.
        let _ = self.as_administrator(&names, Some(Duration::from_secs(wait_seconds))).await;
        if faults.is_empty() { Ok(()) } else { Err(Fault::failed(faults.join(". "))) }
    }

    async fn gate(&self, agent: &'static Agent, wait: Duration) -> Result<(), Fault> {
        let program = disk::physical(&program::path(self.approver.home())?);
        if let Some(other) = self.other_approver(agent).await? {
            self.ask_to_ungate(agent, Some(other)).await?;
        }
        self.with_settings(agent, move |settings| settings.install(&program, wait)?.carry_out()).await
    }

    pub(crate) async fn ungate_agent(&self, name: String) -> Result<(), Fault> {
        let agent = named(&name)?;
        self.as_administrator(std::slice::from_ref(&name), None).await?;
        if self
            .with_settings(agent, |settings| Ok(settings.uninstall()?.steps.is_empty() && !settings.is_kept_up()))
            .await?
        {
            return Ok(());
        }
        self.ask_to_ungate(agent, self.other_approver(agent).await?).await?;
        // Planned anew, since the files may have changed while the person was asked.
        self.with_settings(agent, |settings| settings.uninstall()?.carry_out()).await
    }

    /// In the dialog of the `other` approver, or else in this app's.
    async fn ask_to_ungate(&self, agent: &Agent, other: Option<Home>) -> Result<Done, Fault> {
        let command = Command::Uninstall { agents: vec![agent.title.into()] };
        Ok(match other {
            Some(home) => off_thread(move || control::send(&home, &command, || {})).await??,
            None => self.approver.carry_out_if_allowed(command).await?,
        })
    }

    /// The home of another running approver, if that is the one that the agent's hook asks.
    async fn other_approver(&self, agent: &'static Agent) -> Result<Option<Home>, Fault> {
        self.with_settings(agent, |settings| Ok(settings.other_home().filter(Home::approver_is_running))).await
    }

    /// The person's own settings, seen from their home folder and not from wherever the app was started.
    async fn with_settings<T: Send + 'static>(
        &self,
        agent: &'static Agent,
        work: impl FnOnce(Installation<'_>) -> Result<T, InstallError> + Send + 'static,
    ) -> Result<T, Fault> {
        let home = self.approver.home().clone();
        let done = off_thread(move || work(Installation::outside_projects(agent, &home, Scope::Own)?));
        done.await?.map_err(Fault::failed)
    }

    pub(crate) async fn allow_lists(&self) -> Result<Vec<AllowList>, Fault> {
        let mut lists = Vec::new();
        for agent in AGENTS {
            for (file, translation) in off_thread(|| import::allow_lists(agent)).await? {
                let left_behind = translation.remarks().map(|remark| visible(&remark)).collect();
                let mut rules = translation.rules;
                self.approver
                    .with_policy(|policy| rules.retain(|new| !policy.rules().any(|old| old.is_same_as(new))))
                    .await;
                if !rules.is_empty() {
                    let proposal = Proposal::new(agent.title, &rules);
                    lists.push(AllowList { file: shown(&file), proposal, left_behind });
                }
            }
        }
        Ok(lists)
    }

    pub(crate) async fn sample_request(&self) -> Result<String, Fault> {
        match self.approver.ask_sample().await? {
            Outcome::Allowed(_) => Ok("Allowed. An agent would now run the call.".into()),
            Outcome::Denied(_) => Ok("Denied. An agent would be told so, and the call would not run.".into()),
            _ => Err(Fault::failed("nobody answered the sample request; raise it again")),
        }
    }
}
