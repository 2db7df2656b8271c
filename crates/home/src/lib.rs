//! The state folder that the gates and the approver of one machine share: where things are, and how they are written.
//!
//! It knows files, locks, local sockets and processes on each system, and nothing of the network or of what a verdict is.

mod account;
mod asker;
pub mod clock;
pub mod cloud;
pub mod disk;
pub mod files;
pub mod keyring;
pub mod locked;
mod log;
mod owner;
mod pin;
pub mod processes;
pub mod program;
pub mod project;
mod rule_copy;
pub mod socket;
mod stops;
mod system;
pub mod text_file;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use countersign_core::content::Known;
use countersign_core::id::InviteId;
use countersign_core::time::Timestamp;
use countersign_core::token::{BadToken, Token};

pub use self::account::Account;
pub use self::asker::Asker;
pub use self::files::FileError;
pub use self::owner::{NoApprover, Owner};
pub use self::pin::PinError;
pub use self::rule_copy::{Kept, RuleCopy, RuleCopyError, RuleFile};
pub use self::system::{Attention, background, presence, process, stdio};

pub const HOME_VARIABLE: &str = "COUNTERSIGN_HOME";
pub const TOKEN_VARIABLE: &str = "COUNTERSIGN_TOKEN";

pub fn has_given_token() -> bool {
    std::env::var_os(TOKEN_VARIABLE).is_some_and(|text| !text.is_empty())
}

/// The token in this process's environment.
pub fn given_token() -> Result<Option<Token>, BadToken> {
    let text = std::env::var_os(TOKEN_VARIABLE).filter(|text| !text.is_empty());
    text.map(|text| Token::decode(&text.to_string_lossy())).transpose()
}

pub fn secrets_in_environment() -> Vec<Known> {
    std::env::vars_os().filter_map(|(name, value)| Known::variable(name.to_str()?, value.to_str()?)).collect()
}

pub fn now() -> Timestamp {
    SystemTime::now().into()
}

#[derive(Debug, thiserror::Error)]
#[error("cannot tell where to keep Countersign's state; pass --home DIR or set {HOME_VARIABLE}")]
pub struct NoHome;

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// `--home`, else the variable, else the platform's data folder.
    pub fn locate(flag: Option<PathBuf>) -> Result<Self, NoHome> {
        let named = flag.or_else(|| std::env::var_os(HOME_VARIABLE).filter(|dir| !dir.is_empty()).map(PathBuf::from));
        let dir = named.or_else(|| Some(dirs::data_local_dir()?.join("countersign"))).ok_or(NoHome)?;
        std::path::absolute(dir).map(Self).map_err(|_| NoHome)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Everything that only the approver reads.
    pub fn approver_folder(&self) -> PathBuf {
        self.0.join("approver")
    }

    /// Where commands reach the running approver.
    pub fn control_socket(&self) -> PathBuf {
        self.0.join("approver.sock")
    }

    /// The token of the invite that gates use when they are given none. The approver rewrites it at each start.
    pub fn local_token(&self) -> PathBuf {
        self.0.join("local-token")
    }

    /// The token that `install` was run with, for gates whose agent does not pass the variable on.
    pub fn kept_token(&self) -> PathBuf {
        self.0.join("kept-token")
    }

    /// The state of this home's gates for one invite.
    pub fn sandbox_folder(&self, invite: InviteId) -> PathBuf {
        self.0.join(format!("sandboxes/{invite}"))
    }

    /// It exists while the MCP gate is signed in to the server at `url`.
    pub fn login_file(&self, url: &str) -> PathBuf {
        self.0.join(format!("logins/{}.json", countersign_core::id::Digest::of(url)))
    }

    /// Whether an approver has run in it, or a token has been kept there.
    pub fn has_own_token(&self) -> bool {
        self.local_token().exists() || self.kept_token().exists()
    }

    pub fn is_same_as(&self, other: &Home) -> bool {
        disk::physical(&self.0) == disk::physical(&other.0)
    }

    /// Whether a command with no `--home` would use it.
    pub fn is_default(&self) -> bool {
        Home::locate(None).is_ok_and(|default| default.0 == self.0)
    }

    /// The start of a command line that works on this home, for messages.
    pub fn command(&self, program: &str) -> String {
        if self.is_default() { program.to_owned() } else { format!("{program} --home {}", self.0.display()) }
    }
}
