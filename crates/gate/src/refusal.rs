//! Why a call did not run, in words for the agent's model and whoever reads over its shoulder.

use std::fmt;
use std::time::Duration;

use countersign_core::arguments::BadArguments;
use countersign_core::message::{Authority, Check, Outcome};
use countersign_core::time::in_words;
use countersign_core::token::BadToken;
use countersign_home::{FileError, NoApprover, NoHome, PinError};
use countersign_shell::BadCall;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    Denied(Authority),
    /// `discarded` says what was wrong with an answer that came and could not be used.
    Unanswered {
        waited: Duration,
        discarded: Option<String>,
    },
    /// The request is still open, and the same call made again will go on waiting.
    StillWaiting,
    Unreachable(String),
    Cancelled,
    BadInput(String),
    Failed(String),
}

impl Refusal {
    pub fn by_check(check: Check, cause: impl ToString) -> Self {
        Refusal::Denied(Authority::Check { check, cause: cause.to_string() })
    }

    /// Only its kind, since a cause may quote the call, a server or the approver.
    pub(crate) fn for_log(&self) -> &'static str {
        match self {
            Refusal::BadInput(_) => "bad input",
            other => other.outcome().word(),
        }
    }

    pub fn outcome(&self) -> Outcome {
        match self {
            Refusal::Denied(by) => Outcome::Denied(by.clone()),
            Refusal::Unanswered { .. } | Refusal::StillWaiting => Outcome::Unanswered,
            Refusal::Unreachable(cause) => Outcome::Unreachable { cause: cause.clone() },
            Refusal::Cancelled => Outcome::Cancelled,
            Refusal::BadInput(cause) | Refusal::Failed(cause) => Outcome::Failed { cause: cause.clone() },
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Refusal::Denied(by) => {
                let reason = match by {
                    Authority::Person { reason, .. } => {
                        f.write_str("The user denied this call in Countersign, so it did not run.")?;
                        reason
                    }
                    Authority::Rule { words, note, .. } => {
                        write!(f, "This call was denied by the user's Countersign rule ({words}), so it did not run.")?;
                        note
                    }
                    Authority::Caller { reason, .. } => {
                        f.write_str("The application that you work for denied this call, so it did not run.")?;
                        if let Some(reason) = reason {
                            write!(f, " It says: “{reason}”.")?;
                        }
                        &None
                    }
                    Authority::Check { check, cause } => {
                        write!(f, "This call was denied by Countersign's {}: {cause}.", check.title())?;
                        &None
                    }
                    Authority::Defaults | Authority::Unattended | Authority::Agent => {
                        f.write_str("This call was denied: it needs an approval, and this sandbox runs unattended.")?;
                        &None
                    }
                };
                if let Some(reason) = reason {
                    write!(f, " The user says: “{reason}”.")?;
                }
                f.write_str(" Do not retry it, and do not work around it by other means.")
            }
            Refusal::Unanswered { waited, discarded } => {
                write!(
                    f,
                    "Countersign got no answer in {}, so this call is unanswered and did not run.",
                    in_words(*waited)
                )?;
                if let Some(why) = discarded {
                    write!(f, " An answer arrived but was discarded: {why}.")?;
                }
                f.write_str(
                    " The user may be away. Say that it needs their approval, and make it again once they are back.",
                )
            }
            Refusal::StillWaiting => f.write_str(
                "This call has not run yet: it is unanswered, and still waiting for the user's approval in Countersign. \
                 Make the same call again now, with exactly the same arguments, to keep waiting. The user will not be \
                 asked twice.",
            ),
            Refusal::Unreachable(cause) => {
                write!(f, "This call did not run, because the user is unreachable through Countersign: {cause}.")
            }
            Refusal::Cancelled => {
                f.write_str("This call was cancelled while it waited for the user, so it did not run.")
            }
            Refusal::BadInput(cause) => write!(f, "Countersign refused this call as bad input: {cause}."),
            Refusal::Failed(cause) => write!(f, "Countersign refused this call because of a fault: {cause}."),
        }
    }
}

impl std::error::Error for Refusal {}

macro_rules! refuse_as {
    ($($error:ty => $kind:ident),*) => {$(
        impl From<$error> for Refusal {
            fn from(error: $error) -> Self {
                Refusal::$kind(error.to_string())
            }
        }
    )*};
}

refuse_as!(BadArguments => BadInput, BadCall => BadInput, BadToken => BadInput, NoHome => BadInput, FileError => Failed, NoApprover => Unreachable);

impl From<PinError> for Refusal {
    fn from(error: PinError) -> Self {
        match error {
            PinError::AnotherPerson { .. } => Refusal::BadInput(error.to_string()),
            PinError::File(error) => error.into(),
        }
    }
}
