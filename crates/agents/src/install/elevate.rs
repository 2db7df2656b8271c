//! Runs this program as the administrator, after the system's own password prompt.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use countersign_home::{Account, Home};

use super::Shell;

/// Where the password is asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum PasswordPrompt {
    Terminal,
    Desktop,
    /// It works only for an account that needs none.
    None,
}

/// A change to the administrator's hooks, on behalf of this account.
pub struct Elevated<'a> {
    pub program: &'a Path,
    pub home: &'a Home,
    pub agents: Vec<&'static str>,
    /// `None` takes the hooks out.
    pub wait: Option<Duration>,
}

impl Elevated<'_> {
    /// As the person could type it.
    pub fn instruction(&self) -> String {
        let verb = if self.wait.is_some() { "install" } else { "uninstall" };
        format!("{} {verb} --managed {}", self.home.command("countersign"), self.agents.join(" "))
    }

    /// Returns whether it was done, which it is not if the person declines.
    pub fn run(&self, prompt: PasswordPrompt) -> bool {
        let (program, home) = (self.program.to_string_lossy(), self.home.path().to_string_lossy());
        let (account, wait) = (Account::current().0, self.wait.map(|wait| format!("--timeout={}s", wait.as_secs())));
        let mut words = vec![&*program, if wait.is_some() { "install" } else { "uninstall" }, "--managed"];
        words.extend(["--home", &home, "--account", &account].into_iter().chain(wait.as_deref()));
        words.extend(&self.agents);
        command(&words, prompt).is_some_and(|mut command| command.status().is_ok_and(|status| status.success()))
    }
}

fn command(words: &[&str], prompt: PasswordPrompt) -> Option<Command> {
    let with = |program: &str, options: &[&str], words: &[&str]| {
        let mut command = Command::new(program);
        command.args(options).args(words);
        Some(command)
    };
    match prompt {
        PasswordPrompt::None if cfg!(windows) => None,
        _ if cfg!(windows) => {
            // No path there has a double quote in it.
            let line =
                Vec::from_iter(words[1..].iter().map(|word| format!("\"{}\"", word.trim_end_matches('\\')))).join(" ");
            let (program, line) = (Shell::PowerShell.quoted(words[0]), Shell::PowerShell.quoted(&line));
            let script = format!(
                "$ErrorActionPreference = 'Stop'; \
                 exit (Start-Process {program} {line} -Verb RunAs -WindowStyle Hidden -Wait -PassThru).ExitCode"
            );
            with("powershell", &["-NoProfile", "-NonInteractive", "-Command"], &[&script])
        }
        PasswordPrompt::Desktop if cfg!(target_os = "macos") => {
            let script = "do shell script (item 1 of argv) with administrator privileges";
            let line = Shell::Posix.call(words.iter().copied());
            with("osascript", &["-e", "on run argv", "-e", script, "-e", "end run"], &[&line])
        }
        PasswordPrompt::Desktop => with("pkexec", &["--disable-internal-agent"], words),
        PasswordPrompt::Terminal => with("sudo", &["--"], words),
        PasswordPrompt::None => with("sudo", &["-n", "--"], words),
    }
}
