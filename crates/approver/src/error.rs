use countersign_core::keys::Untrusted;
use countersign_home::{FileError, NoApprover, PinError, RuleCopyError};
use countersign_inbox::Rejected;
use countersign_relay::database::DatabaseError;
use countersign_wire::client::Trouble;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("an approver is already running for {0}")]
    AlreadyRunning(String),
    #[error("{0} belongs to the desktop app, so the console cannot open it; give the console its own with --home DIR")]
    OwnedByDesktop(String),
    #[error("{}", Rejected::NotWaiting)]
    NotWaiting,
    #[error(
        "{0} was deleted or replaced while the approver was running, so nothing can be stored; quit the approver, put the home back if you have a copy, and start it again"
    )]
    HomeGone(std::path::PathBuf),
    #[error("the approver does not respond, so it may be frozen; end it and start it again")]
    Frozen,
    #[error("the change was denied")]
    Denied,
    #[error("nobody answered the request for this change, so it was not made")]
    Unanswered,
    /// The caller asked for something that cannot be done as asked.
    #[error("{0}")]
    BadInput(String),
    #[error("{0}")]
    Failed(String),
    #[error("a message cannot be trusted: {0}")]
    Untrusted(#[from] Untrusted),
    #[error(transparent)]
    Database(#[from] DatabaseError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Pin(#[from] PinError),
    #[error(transparent)]
    RuleCopy(#[from] RuleCopyError),
    #[error(transparent)]
    NoApprover(#[from] NoApprover),
    #[error(transparent)]
    Relay(#[from] Trouble),
}

impl Error {
    /// Without any words that may quote a value.
    pub(crate) fn for_log(&self) -> String {
        match self {
            Error::BadInput(_) => "bad input".into(),
            Error::Failed(_) => "a step failed".into(),
            Error::Database(DatabaseError::Damaged { path, .. }) => format!("{} is damaged", path.display()),
            Error::Untrusted(why) => why.for_log(),
            Error::RuleCopy(error) => error.for_log(),
            Error::Relay(trouble) => trouble.for_log(),
            other => other.to_string(),
        }
    }
}

impl From<Rejected> for Error {
    fn from(rejected: Rejected) -> Self {
        match rejected {
            Rejected::NotWaiting => Error::NotWaiting,
            Rejected::BadInput(why) => Error::BadInput(why),
            Rejected::NotMissed(_) => Error::Failed(rejected.to_string()),
        }
    }
}
