//! First start: the agents on this machine, their allow lists, and a request to practise on.

use std::path::PathBuf;

use countersign_agents::dialects::{AGENTS, Agent};
use countersign_agents::install::{self, Scope};
use countersign_core::rule_file;
use countersign_core::text::visible;
use serde::Serialize;
use ts_rs::TS;

use crate::program::{shown, user_folder};
use crate::proposals::Proposal;
use crate::rule_form::Exact;
use crate::{Desk, Fault, Preferences, off_thread};

#[derive(Serialize, TS)]
pub struct AgentRow {
    name: &'static str,
    title: &'static str,
    is_found: bool,
    is_gated: bool,
    /// By a hook in the person's own settings, which the window can change.
    is_gated_by_own: bool,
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

fn files_at(path: PathBuf) -> Vec<PathBuf> {
    let mut files = match std::fs::read_dir(&path) {
        Ok(folder) => folder.flatten().map(|entry| entry.path()).collect(),
        Err(_) => vec![path],
    };
    files.retain(|file| file.is_file());
    files.sort();
    files
}

impl Desk {
    pub(crate) async fn agents(&self) -> Result<Vec<AgentRow>, Fault> {
        let folder = user_folder()?;
        let row = move |agent: &'static Agent| {
            let status = install::status(agent, &folder);
            let obstacles = status.reasons.iter().filter(|reason| !reason.starts_with(install::NOT_INSTALLED));
            AgentRow {
                name: agent.name,
                title: agent.title,
                is_found: agent.is_present(),
                is_gated: !status.gated_by.is_empty(),
                is_gated_by_own: status.gated_by.contains(&Scope::Own),
                obstacles: obstacles.map(|reason| visible(reason)).collect(),
                gaps: status.gaps.iter().map(|gap| visible(gap)).collect(),
            }
        };
        off_thread(|| AGENTS.iter().map(row).collect()).await
    }

    pub(crate) async fn gate_agents(&self, names: Vec<String>) -> Result<(), Fault> {
        self.install(names, Preferences::load(self.approver.home())?.wait_seconds).await
    }

    /// The wait is part of each hook's entry.
    pub(crate) async fn set_wait(&self, seconds: u64) -> Result<(), Fault> {
        let gated = self.agents().await?.into_iter().filter(|agent| agent.is_gated_by_own);
        self.install(gated.map(|agent| agent.name.to_owned()).collect(), seconds).await
    }

    async fn install(&self, names: Vec<String>, wait_seconds: u64) -> Result<(), Fault> {
        if !names.is_empty() {
            names.iter().try_for_each(|name| named(name).map(drop))?;
            self.program([vec!["install".into(), format!("--timeout={wait_seconds}s")], names].concat())
                .await?
                .succeeded()?;
        }
        Ok(())
    }

    /// The dialog asks first.
    pub(crate) async fn ungate_agent(&self, name: String) -> Result<(), Fault> {
        self.program(["uninstall", named(&name)?.name]).await?.succeeded().map(drop)
    }

    /// A file that holds no list is passed over.
    pub(crate) async fn allow_lists(&self) -> Result<Vec<AllowList>, Fault> {
        let mut lists = Vec::new();
        for agent in AGENTS {
            for file in agent.allow_lists.iter().flat_map(|place| files_at(agent.settings_folder().join(place))) {
                let printed =
                    self.program(["rules".as_ref(), "import".as_ref(), "--print".as_ref(), file.as_os_str()]).await?;
                let mut rules = rule_file::parse(&printed.out, &Exact).unwrap_or_default();
                self.approver
                    .with_policy(|policy| rules.retain(|new| !policy.rules().any(|old| old.is_same_as(new))))
                    .await;
                if !rules.is_empty() {
                    let (file, proposal) = (shown(&file), Proposal::new(agent.title, &rules));
                    lists.push(AllowList { file, proposal, left_behind: printed.remarks() });
                }
            }
        }
        Ok(lists)
    }

    /// A real request, through a real gate, for a tool that does not exist.
    pub(crate) async fn sample_request(&self) -> Result<String, Fault> {
        let args = r#"--args={"to":"you","text":"This is a sample. Nothing runs, whatever you answer."}"#;
        let printed = self.program(["ask", "--server=sample", "--tool=say_hello", "--timeout=5m", args]).await?;
        match printed.code {
            Some(0) => Ok("Allowed. An agent would now run the call.".into()),
            Some(1) => Ok("Denied. An agent would be told so, and the call would not run.".into()),
            _ => Err(Fault::failed(printed.remarks().join(" "))),
        }
    }
}
