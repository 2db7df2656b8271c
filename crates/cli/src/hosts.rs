//! `countersign invite --for`: the set-up for each kind of hosted sandbox.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;

use clap::ValueEnum;
use countersign_approver::control::{self, Command};
use countersign_core::id::Digest;
use countersign_core::token::Token;
use countersign_home::Home;
use countersign_home::TOKEN_VARIABLE;
use url::Url;

use crate::failure::Failure;
use crate::{changes, output};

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
    /// The arguments of `install`; `None` where only the repository's hooks are loaded.
    install: Option<&'static str>,
    commit: Option<&'static str>,
}

impl Host {
    fn passes_only_https(self) -> bool {
        matches!(self, Host::ClaudeWeb | Host::CodexCloud)
    }

    fn recipe(self) -> Recipe {
        let open = "If outbound traffic is restricted, allow";
        let recipe = |variable, script, network| Recipe { variable, script, network, install: Some(""), commit: None };
        match self {
            Host::ClaudeWeb => Recipe {
                install: None,
                commit: Some("claude"),
                ..recipe(
                    "In the cloud environment's variables, which everyone who shares it can read, add",
                    "As its setup script, use",
                    "Set its network access to Custom, and allow",
                )
            },
            Host::CodexCloud => Recipe {
                install: Some(" codex"),
                ..recipe(
                    "In the environment's variables (not its secrets, which the agent does not get), add",
                    "In its setup script, add",
                    "Turn on agent internet access with all HTTP methods, and allow",
                )
            },
            Host::Copilot => Recipe {
                install: None,
                commit: Some("copilot"),
                ..recipe(
                    "In the repository's secrets for Agents, add",
                    "As a step in .github/workflows/copilot-setup-steps.yml, run",
                    "In the cloud agent's firewall settings, add to the allowlist",
                )
            },
            Host::Codespaces => recipe("In your Codespaces secrets, add", "As the end of postCreateCommand, run", open),
            Host::E2b => {
                recipe("In the sandbox's envs, pass", "Before the agent starts, run", "If you set allowOut, include")
            }
            Host::GithubActions => recipe(
                "Store this as an Actions secret, and set it in the job's env",
                "As a step after the agent is installed and before it starts, run",
                open,
            ),
            Host::Container => recipe("Start the container with", "In it, before the agent starts, run", open),
        }
    }
}

/// The install script of the release that this program was built for, if any.
fn own_release() -> Option<Url> {
    Url::parse(&format!("{}/install.sh", option_env!("COUNTERSIGN_RELEASE_URL")?.trim_end_matches('/'))).ok()
}

fn quoted(word: &str) -> Result<Cow<'_, str>, Failure> {
    shlex::try_quote(word).map_err(Failure::bad_input)
}

fn download(url: &Url) -> Result<Vec<String>, Failure> {
    let Some(release) = url.as_str().strip_suffix("/install.sh") else { return download_copy(url) };
    // In a pipe, a download that failed would pass for an empty script.
    Ok(vec![
        format!("script=$(curl -fsSL {})", quoted(url.as_str())?),
        format!("sh -c \"$script\" install.sh {}", quoted(release)?),
    ])
}

/// The sandbox runs the download only if it is this very program, so it need not trust the host.
fn download_copy(url: &Url) -> Result<Vec<String>, Failure> {
    if !cfg!(target_os = "linux") {
        return Err(Failure::bad_input(
            "a sandbox cannot run this program; give the address of a release's install.sh",
        ));
    }
    let mut program = Vec::new();
    let read = std::env::current_exe().and_then(File::open).and_then(|mut file| file.read_to_end(&mut program));
    read.map_err(|error| Failure::failed(format!("cannot read this program: {error}")))?;
    Ok(vec![
        format!("curl -fsSL {} -o /tmp/countersign", quoted(url.as_str())?),
        format!("echo '{}  /tmp/countersign' | sha256sum -c", Digest::of(program)),
        "$(command -v sudo) install -m 755 /tmp/countersign /usr/local/bin/ 2>/dev/null ||".into(),
        "  install -D -m 755 /tmp/countersign ~/.local/bin/countersign".into(),
    ])
}

pub fn invite_for(home: &Home, invite: &Command, host: Host, program: Option<&Url>) -> Result<(), Failure> {
    let release = own_release();
    let program = program.or(release.as_ref());
    let in_image =
        || Ok(vec!["countersign --version  # put the program on the PATH first, or see --download".to_owned()]);
    let (recipe, mut script) = (host.recipe(), program.map_or_else(in_image, download)?);
    // Where it is put without root.
    script.extend(program.map(|_| "PATH=$PATH:~/.local/bin".to_owned()));
    script.extend(recipe.install.map(|agents| format!("countersign install{agents}")));
    let done = control::send(home, invite, changes::say_waiting)?;
    let relay = Url::parse(&Token::decode(&done.output).map_err(Failure::failed)?.relay).map_err(Failure::failed)?;
    let mut hosts: Vec<_> = [Some(&relay), program].into_iter().flatten().filter_map(Url::host_str).collect();
    hosts.dedup();
    // A release there is only a redirect.
    hosts.extend(hosts.contains(&"github.com").then_some("release-assets.githubusercontent.com"));

    output::line(format!("1. {}:\n\n   {TOKEN_VARIABLE}={}\n", recipe.variable, done.output))?;
    output::line(format!("2. {}:\n\n   set -e\n   {}\n", recipe.script, script.join("\n   ")))?;
    output::line(format!("3. {}:\n\n   {}", recipe.network, hosts.join("\n   ")))?;
    if let Some(agent) = recipe.commit {
        output::line(format!(
            "\n4. In the repository, run this and commit the file:\n\n   countersign install {agent} --project"
        ))?;
    }
    done.remarks.iter().for_each(output::remark);
    if host.passes_only_https() && (relay.scheme() != "wss" || relay.port().is_some()) {
        output::remark("This sandbox may reach only HTTPS on port 443. Connect to a relay or a tunnel that is there.");
    }
    Ok(())
}
