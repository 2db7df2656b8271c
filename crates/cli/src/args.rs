//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use countersign_agents::dialects::Agent;
use countersign_agents::hosts::Host;
use countersign_core::policy::Unattended;

use crate::call_args::CallArgs;
use crate::devices::DevicesCommand;
use crate::install::{Install, Target};
use crate::invites::InvitesCommand;
use crate::mcp::Mcp;
use crate::responses::Responses;
use crate::rules::RulesCommand;
use crate::servers::ServersCommand;
use crate::settings::Settings;
use crate::values::{agent, by_name, duration, wait};

/// Say yes or no to what your AI agents do.
#[derive(Parser)]
#[command(name = "countersign", version)]
pub struct Cli {
    /// Where state is kept [default: $COUNTERSIGN_HOME, else the platform's data folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub home: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

// A hook starts for every call, so only the chosen command has its options built. That needs a group's subcommands to be
// in a field: those of a variant that is marked `subcommand` are built at once.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Answer requests in this terminal
    Console {
        /// Read and write one JSON object a line, for a program
        #[arg(long)]
        json: bool,
    },
    /// Run a relay for sandboxes on other machines
    ///
    /// Set COUNTERSIGN_RELAY_SECRET to the secret that people need for `countersign connect`. Only a relay on
    /// loopback may run without one.
    Relay(Box<crate::relay::Options>),
    /// Use a relay for new invites
    ///
    /// If the relay has a registration secret, pass it in COUNTERSIGN_RELAY_SECRET.
    Connect {
        /// A ws, wss, http or https address, or "local" for the approver's own relay
        url: String,
        /// The address is a tunnel to this port of this computer, where the app is to serve its own relay
        #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
        tunnel: Option<u16>,
    },
    /// Print a token that lets sandboxes ask you; give it to them as COUNTERSIGN_TOKEN
    Invite {
        /// What its requests are labelled with
        #[arg(long, default_value = "Sandbox")]
        name: String,
        /// How long it is valid, such as 12h or 30d [default: until revoked]
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        expires: Option<Duration>,
        /// For scheduled jobs: refuse, or allow and record, the calls that no rule covers
        #[arg(long, value_name = "refuse|allow", value_parser = by_name::<Unattended>)]
        unattended: Option<Unattended>,
        /// Print the whole set-up for this kind of sandbox
        #[arg(long = "for", value_name = "SANDBOX")]
        host: Option<Host>,
        /// What the set-up script fetches: a release's install.sh, or a copy of this very program
        #[arg(long, value_name = "URL", requires = "host")]
        download: Option<url::Url>,
        /// An agent for the set-up script to gate [default: the sandbox's own, or all]
        #[arg(long = "agent", value_name = "AGENT", requires = "host", value_parser = agent())]
        agents: Vec<&'static Agent>,
    },
    /// List, rename and revoke invites
    Invites {
        #[command(subcommand)]
        command: InvitesCommand,
    },
    /// Answer from more than one computer
    Devices {
        #[command(subcommand)]
        command: DevicesCommand,
    },
    /// The app for answering on a phone; `devices add --phone` pairs one
    Phone {
        #[command(subcommand)]
        command: crate::phone::PhoneCommand,
    },
    /// Write your key, rules and recent history to an encrypted file
    ///
    /// The passphrase is asked for, or taken from COUNTERSIGN_BACKUP_PASSPHRASE.
    Backup { file: PathBuf },
    /// Take the place of a lost computer, in an empty home
    Restore { file: PathBuf },
    /// Show or change settings
    Settings(Settings),
    /// Ask for one call: exits 0 if allowed, 1 if denied, 2 on bad input, 3 with no answer
    Ask(Box<Ask>),
    /// Answer one hook event of an agent; `install` sets this up
    Hook(crate::hook::Hook),
    /// Hold an agent's calls for approval
    Install(Install),
    /// Stop holding an agent's calls
    Uninstall(Target),
    /// Check the way to the approver and each agent's hook; names the first thing wrong, and then exits 1
    Doctor {
        /// The project whose settings are checked [default: the current folder]
        #[arg(long, value_name = "DIR")]
        project: Option<PathBuf>,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Hold the tool calls of one MCP server, as a proxy in front of it
    Mcp(Box<Mcp>),
    /// Be the base URL of an OpenAI SDK, and hold the MCP calls of its responses
    ///
    /// Set COUNTERSIGN_RESPONSES_SECRET to what callers must send in the header Countersign-Secret. Only a gate on
    /// loopback may run without one.
    Responses(Responses),
    /// See MCP servers, and approve those that a repository brings
    Servers {
        #[command(subcommand)]
        command: ServersCommand,
    },
    /// See and change what is allowed
    Rules {
        #[command(subcommand)]
        command: RulesCommand,
    },
    /// List past calls, oldest first
    History(Box<crate::history::History>),
    /// See what each agent is doing, and pause or stop one
    #[command(subcommand)]
    Conversations(crate::conversations::ConversationsCommand),
    /// Make every gate refuse every call, until `resume`
    Stop,
    /// Let calls run again after `stop`
    Resume,
    /// Hold an agent's calls in an editor that speaks ACP, as a proxy between them
    Acp(crate::acp::Acp),
    /// Answer the permission requests of a PostHog Code cloud run, until it ends
    ///
    /// The key is taken from POSTHOG_PERSONAL_API_KEY.
    Posthog(crate::posthog::Posthog),
    /// Run your own commands before and after each approval
    Notify {
        #[command(subcommand)]
        command: crate::notify::NotifyCommand,
    },
    /// Forget whose tokens this home trusts, so that it takes the next person's
    Unpin,
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder, such as ~/.local/share/man/man1
    Manual { folder: PathBuf },
    /// Hold a sandbox's connection to its relay; gates start this themselves
    #[command(hide = true)]
    Link {
        #[arg(long)]
        detached: bool,
    },
}

#[derive(Args)]
pub struct Ask {
    #[command(flatten)]
    pub call: CallArgs,
    /// The conversation that "Allow for session" applies to
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// How long to wait for an answer, such as 90s [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = wait)]
    pub timeout: Option<Duration>,
    /// Print the outcome as one JSON object
    #[arg(long)]
    pub json: bool,
}

pub fn count(text: &str) -> Result<u64, &'static str> {
    text.parse().ok().filter(|count| *count > 0).ok_or("give a whole number above zero")
}
