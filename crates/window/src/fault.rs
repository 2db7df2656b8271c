//! Errors as the page gets them: a stable code, and a sentence for the person.

use std::fmt::Display;

use countersign_approver::Error;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::wording::for_the_window;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    BadInput,
    NotWaiting,
    /// The request has not been on show, as it now stands, for long enough to be allowed.
    NotShown,
    /// Only the dialog can allow this.
    NeedsDialog,
    /// The person was asked, and did not allow it.
    Denied,
    Failed,
}

#[derive(Debug, Serialize, Deserialize, TS)]
pub struct Fault {
    pub code: Code,
    pub message: String,
}

impl Fault {
    pub(crate) fn new(code: Code, why: impl Display) -> Self {
        Self { code, message: for_the_window(&why.to_string()) }
    }

    pub(crate) fn bad_input(why: impl Display) -> Self {
        Self::new(Code::BadInput, why)
    }

    pub fn failed(why: impl Display) -> Self {
        Self::new(Code::Failed, why)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::BadInput(_) => Code::BadInput,
            Error::NotWaiting => Code::NotWaiting,
            Error::Denied | Error::Unanswered => Code::Denied,
            _ => Code::Failed,
        };
        Self::new(code, error)
    }
}

impl From<countersign_home::FileError> for Fault {
    fn from(error: countersign_home::FileError) -> Self {
        Self::failed(error)
    }
}

/// An id that the page passes back.
pub(crate) fn parsed<T: std::str::FromStr<Err: Display>>(id: &str) -> Result<T, Fault> {
    id.parse().map_err(|error| Fault::bad_input(format!("that is not an id: {error}")))
}
