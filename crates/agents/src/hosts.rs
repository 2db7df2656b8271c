//! The set-up for each kind of hosted sandbox.

use std::borrow::Cow;

use clap::ValueEnum;
use countersign_core::id::Digest;
use countersign_core::token::Token;
use countersign_home::TOKEN_VARIABLE;
use url::Url;

use crate::dialects::{AGENTS, Agent};
use crate::install::Scope;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Host {
    /// Claude Code on the web
    #[value(alias = "claude", alias = "claude-code-web")]
    ClaudeWeb,
    #[value(alias = "codex")]
    CodexCloud,
    /// Copilot's cloud agent
    #[value(alias = "copilot-agent")]
    Copilot,
    /// Cursor's cloud agents
    #[value(alias = "cursor")]
    CursorCloud,
    Codespaces,
    E2b,
    #[value(alias = "actions")]
    GithubActions,
    #[value(alias = "docker")]
    Container,
}

/// Where each of the three things goes, and the agents that the script sets up.
struct Recipe {
    variable: &'static str,
    script: &'static str,
    network: &'static str,
    /// The one agent that runs there, if there is only one.
    agent: Option<&'static str>,
    /// Whether the repository needs a hook too, since the host may load no other.
    commit: bool,
    /// What nobody has seen to hold there.
    unverified: Option<&'static str>,
}

impl Host {
    /// As `invite --for` takes it.
    pub fn named(name: &str) -> Option<Self> {
        Self::from_str(name, false).ok()
    }

    /// The script fetches `program`, or else this program's own release. It gates `agents`, or else the host's own, or all.
    pub fn set_up(self, program: Option<Url>, agents: &[&'static Agent]) -> Result<SetUp, HostError> {
        let program = program.or_else(own_release);
        // With no token the hooks would leave this account alone.
        let mut script = vec![format!(": \"${{{TOKEN_VARIABLE}:?is not set for this script}}\"")];
        script.extend(match &program {
            // That is where it is put without root.
            Some(url) => [download(url)?, vec!["PATH=$PATH:~/.local/bin".into()]].concat(),
            None => vec!["countersign --version  # put the program on the PATH first, or see --download".into()],
        });
        let own = self.recipe().agent;
        let usual = || AGENTS.iter().filter(|agent| own.is_none_or(|name| name == agent.name)).collect();
        let agents: Vec<_> = if agents.is_empty() { usual() } else { agents.to_vec() };
        // The first keeps the token in the home. Both work before the agent is installed.
        for (scope, command) in [(Scope::Own, "countersign install"), (Scope::Managed, "countersign install --managed")]
        {
            let names = Vec::from_iter(agents.iter().filter(|agent| agent.takes(scope)).map(|agent| agent.name));
            script.extend((!names.is_empty()).then(|| format!("{command} {}", names.join(" "))));
        }
        Ok(SetUp { host: self, program, script })
    }

    fn recipe(self) -> Recipe {
        let open = "If outbound traffic is restricted, allow";
        let recipe = |variable, script, network| Recipe {
            variable,
            script,
            network,
            agent: None,
            commit: false,
            unverified: None,
        };
        match self {
            Host::ClaudeWeb => Recipe {
                agent: Some("claude"),
                commit: true,
                unverified: Some(
                    "that its setup script sees the variables, and that it loads the administrator's hook",
                ),
                ..recipe(
                    "In the cloud environment's variables, which everyone who shares it can read, add",
                    "As its setup script, use",
                    "Set its network access to Custom, tick the box that also includes the default list of package managers, and allow",
                )
            },
            Host::CodexCloud => Recipe {
                agent: Some("codex"),
                unverified: Some("that it runs any hook at all"),
                ..recipe(
                    "In the environment's variables, add",
                    "In its setup script, add",
                    "Turn on agent internet access with all HTTP methods, and allow",
                )
            },
            Host::Copilot => Recipe {
                agent: Some("copilot"),
                commit: true,
                unverified: Some(
                    "that it loads the administrator's hook, or the repository's with the home that the step leaves",
                ),
                ..recipe(
                    "In the repository's secrets for Agents, add",
                    "As a step in .github/workflows/copilot-setup-steps.yml, with that secret in its env, run",
                    "In the cloud agent's firewall settings, add to the allowlist",
                )
            },
            Host::CursorCloud => Recipe {
                agent: Some("cursor"),
                commit: true,
                unverified: Some("that it runs these hooks before every tool"),
                ..recipe(
                    "In the cloud agent environment's secrets, add",
                    "In a script that \"start\" in .cursor/environment.json runs, put",
                    open,
                )
            },
            Host::Codespaces => recipe("In your Codespaces secrets, add", "As the end of postCreateCommand, run", open),
            Host::E2b => {
                recipe("In the sandbox's envs, pass", "Before the agent starts, run", "If you set allowOut, include")
            }
            Host::GithubActions => recipe(
                "Store this as an Actions secret, and set it in the env of the step below",
                "As a step before the agent starts, run",
                open,
            ),
            Host::Container => recipe(
                "Start the container with",
                "In it, as root or with sudo at hand, before the agent starts, run",
                open,
            ),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum HostError {
    #[error("{0}")]
    BadInput(String),
    #[error("{0}")]
    Failed(String),
}

/// A set-up that lacks only its token, so that bad input is found before an invite is made.
pub struct SetUp {
    host: Host,
    program: Option<Url>,
    script: Vec<String>,
}

impl SetUp {
    /// The numbered steps, and a warning if the sandbox may not reach the token's relay.
    pub fn steps(&self, token: &str) -> Result<(String, Option<&'static str>), HostError> {
        let relay = Token::decode(token).map_err(|error| HostError::Failed(error.to_string()))?.relay;
        let relay = Url::parse(&relay).map_err(|error| HostError::Failed(error.to_string()))?;
        let mut hosts: Vec<_> = [&relay].into_iter().chain(&self.program).filter_map(Url::host_str).collect();
        hosts.dedup();
        // A release there is only a redirect.
        hosts.extend(hosts.contains(&"github.com").then_some("release-assets.githubusercontent.com"));

        let recipe = self.host.recipe();
        let mut steps = vec![
            format!("1. {}:\n\n   {TOKEN_VARIABLE}={token}", recipe.variable),
            format!("2. {}:\n\n   set -e\n   {}", recipe.script, self.script.join("\n   ")),
            format!("3. {}:\n\n   {}", recipe.network, hosts.join("\n   ")),
        ];
        steps.extend(recipe.agent.filter(|_| recipe.commit).map(|agent| {
            format!("4. In the repository, run this and commit the file:\n\n   countersign install {agent} --project")
        }));
        steps.extend(recipe.unverified.map(|what| {
            format!(
                "This recipe is unverified: nobody has seen on this host {what}. \
                 Before you rely on it, have a task run `touch countersign-check`, and see that it is in your history."
            )
        }));
        let passes_only_https = matches!(self.host, Host::ClaudeWeb | Host::CodexCloud);
        let is_out_of_reach = passes_only_https && (relay.scheme() != "wss" || relay.port().is_some());
        let warning = "This sandbox may reach only HTTPS on port 443. Connect to a relay or a tunnel that is there.";
        Ok((steps.join("\n\n"), is_out_of_reach.then_some(warning)))
    }
}

/// The install script of the release that this program was built for, if any.
fn own_release() -> Option<Url> {
    Url::parse(&format!("{}/install.sh", option_env!("COUNTERSIGN_RELEASE_URL")?.trim_end_matches('/'))).ok()
}

fn quoted(word: &str) -> Result<Cow<'_, str>, HostError> {
    shlex::try_quote(word).map_err(|error| HostError::BadInput(error.to_string()))
}

fn download(url: &Url) -> Result<Vec<String>, HostError> {
    let Some(release) = url.as_str().strip_suffix("/install.sh") else { return download_copy(url) };
    // In a pipe, a download that failed would pass for an empty script.
    Ok(vec![
        format!("script=$(curl -fsSL {})", quoted(url.as_str())?),
        format!("sh -c \"$script\" install.sh {}", quoted(release)?),
    ])
}

/// The sandbox runs the download only if it is this very program, so it need not trust the host.
fn download_copy(url: &Url) -> Result<Vec<String>, HostError> {
    if !cfg!(target_os = "linux") {
        let why = "a sandbox cannot run this program; give the address of a release's install.sh";
        return Err(HostError::BadInput(why.into()));
    }
    let program = std::env::current_exe().and_then(std::fs::read);
    let program = program.map_err(|error| HostError::Failed(format!("cannot read this program: {error}")))?;
    Ok(vec![
        format!("curl -fsSL {} -o /tmp/countersign", quoted(url.as_str())?),
        format!("echo '{}  /tmp/countersign' | sha256sum -c", Digest::of(program)),
        "$(command -v sudo) install -m 755 /tmp/countersign /usr/local/bin/ 2>/dev/null ||".into(),
        "  install -D -m 755 /tmp/countersign ~/.local/bin/countersign".into(),
    ])
}
