//! Settings: those of this computer, and those that follow the person.

use countersign_approver::control::Command;
use countersign_core::content::OnSecret;
use countersign_core::policy::Setting;
use countersign_core::text::visible;
use countersign_core::turn::Replies;
use countersign_home::Home;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::{Backend, Fault, Preferences, platform, program};

#[derive(Serialize, TS)]
pub struct Settings {
    version: &'static str,
    start_at_login: bool,
    sound: bool,
    shortcut: Option<String>,
    command: CommandLine,
    relay: Option<String>,
    wait_seconds: u64,
    offline_seconds: u64,
    rule_set_seconds: u64,
    /// 0 for good.
    history_seconds: u64,
    defaults: bool,
    prompts: bool,
    #[ts(type = "string")]
    on_secret: OnSecret,
    #[ts(type = "string")]
    replies: Replies,
    callers: Vec<String>,
}

#[derive(Serialize, TS)]
struct CommandLine {
    is_linked: bool,
    words: String,
}

#[derive(Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    SetUp,
    LinkCommand,
    StartAtLogin(bool),
    Sound(bool),
    Shortcut(Option<String>),
    WaitSeconds(u64),
    Relay { address: String, secret: String },
    OfflineSeconds(u64),
    RuleSetSeconds(u64),
    HistorySeconds(u64),
    Defaults(bool),
    Prompts(bool),
    OnSecret(#[ts(type = "string")] OnSecret),
    Replies(#[ts(type = "string")] Replies),
    StopCaller(String),
    AgentDecides { agent: String, on: bool },
}

fn command_line(home: &Home) -> Result<CommandLine, Fault> {
    let (program, own_folder) = (program::path(home)?, platform::command_folder()?);
    let name = program.file_name().unwrap_or_default();
    let real = program.canonicalize().map_err(Fault::failed)?;
    let has_it = |folder: &std::path::Path| folder.join(name).canonicalize().is_ok_and(|found| found == real);
    let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).find(|folder| has_it(folder));
    let (is_linked, words) = match on_path {
        Some(folder) => (true, format!("On your PATH, in {}", program::shown(&folder))),
        None if has_it(&own_folder) => (
            true,
            format!("In {}. If a new terminal does not find it, add that to your PATH", program::shown(&own_folder)),
        ),
        None => (false, "For rules, history and invites in a terminal".into()),
    };
    Ok(CommandLine { is_linked, words })
}

impl Backend {
    pub(crate) async fn settings(&self) -> Result<Settings, Fault> {
        let preferences = Preferences::load(self.approver.home())?;
        let shared = self.approver.with_policy(|policy| policy.settings.clone()).await;
        Ok(Settings {
            version: env!("CARGO_PKG_VERSION"),
            start_at_login: platform::starts_at_login(),
            sound: preferences.sound,
            shortcut: preferences.shortcut().map(str::to_owned),
            command: command_line(self.approver.home())
                .unwrap_or_else(|fault| CommandLine { is_linked: false, words: fault.message }),
            relay: shared.relay.as_deref().map(visible),
            wait_seconds: preferences.wait_seconds,
            offline_seconds: shared.offline_seconds,
            rule_set_seconds: shared.rule_set_seconds,
            history_seconds: shared.history_seconds.unwrap_or(0),
            defaults: shared.defaults,
            prompts: shared.prompts,
            on_secret: shared.on_secret,
            replies: shared.replies,
            callers: shared.callers.into_keys().collect(),
        })
    }

    pub(crate) async fn change_setting(&self, change: Change) -> Result<(), Fault> {
        let home = self.approver.home();
        let filled = |text: String| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let command = match change {
            Change::SetUp => return Ok(Preferences::change(home, |all| all.is_set_up = true)?),
            Change::LinkCommand => return platform::link_command(&program::path(home)?),
            Change::StartAtLogin(on) => return platform::set_start_at_login(on, home),
            Change::Sound(on) => return Ok(Preferences::change(home, |all| all.sound = on)?),
            Change::Shortcut(keys) => {
                self.host.set_shortcut(keys.as_deref()).map_err(Fault::bad_input)?;
                return Ok(Preferences::change(home, |all| all.set_shortcut(keys))?);
            }
            Change::WaitSeconds(seconds) => {
                self.set_wait(seconds).await?;
                return Ok(Preferences::change(home, |all| all.wait_seconds = seconds)?);
            }
            Change::Relay { address, secret } => {
                Command::Connect { address: filled(address), secret: filled(secret), network: None }
            }
            Change::OfflineSeconds(seconds) => Command::Set(Setting::OfflineSeconds(seconds.max(1))),
            Change::RuleSetSeconds(seconds) => Command::Set(Setting::RuleSetSeconds(seconds.max(1))),
            Change::HistorySeconds(seconds) => Command::Set(Setting::HistorySeconds((seconds > 0).then_some(seconds))),
            Change::Defaults(on) => Command::Set(Setting::Defaults(on)),
            Change::Prompts(on) => Command::Set(Setting::Prompts(on)),
            Change::OnSecret(what) => Command::Set(Setting::OnSecret(what)),
            Change::Replies(replies) => Command::Set(Setting::Replies(replies)),
            Change::AgentDecides { agent, on } => Command::Set(Setting::AgentDecides { agent, on }),
            Change::StopCaller(name) => Command::Set(Setting::Caller { name, key: None }),
        };
        self.carry_out(command).await.map(drop)
    }
}
