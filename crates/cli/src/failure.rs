//! How a command ends when it does not succeed.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use countersign_core::text::visible;

pub struct Failure {
    code: u8,
    /// `None` if the command has already said it.
    message: Option<String>,
}

impl Failure {
    pub fn failed(why: impl Display) -> Self {
        Self { code: 1, message: Some(why.to_string()) }
    }

    pub fn bad_input(why: impl Display) -> Self {
        Self { code: 2, message: Some(why.to_string()) }
    }

    pub fn quiet(code: u8) -> Self {
        Self { code, message: None }
    }

    pub fn report(self) -> ExitCode {
        if let Some(message) = self.message {
            let _ = writeln!(std::io::stderr(), "countersign: {}", visible(&message));
        }
        ExitCode::from(self.code)
    }
}

impl From<countersign_approver::Error> for Failure {
    fn from(error: countersign_approver::Error) -> Self {
        match error {
            countersign_approver::Error::BadInput(why) => Self::bad_input(why),
            other => Self::failed(other),
        }
    }
}

impl From<countersign_gate::Refusal> for Failure {
    fn from(refusal: countersign_gate::Refusal) -> Self {
        match refusal {
            countersign_gate::Refusal::BadInput(cause) => Self::bad_input(cause),
            // A refusal's own words are about a call, and here there is none.
            countersign_gate::Refusal::Failed(cause) => Self::failed(cause),
            other => Self::failed(other),
        }
    }
}

/// An error from writing to standard output.
impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            // The reader has seen enough, as `head` does.
            std::io::ErrorKind::BrokenPipe => Self::quiet(0),
            _ => Self::failed(format!("cannot write the output: {error}")),
        }
    }
}
