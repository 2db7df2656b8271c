//! Whether a request can be answered with more than yes or no.

use countersign_core::amendment::fault_in_edit;
use countersign_core::call::Call;
use countersign_core::message::Choice;

use crate::{Answer, Rejected, Waiting};

pub const EDIT: &str = "Edit command";
/// The name of the field in which a command is edited.
pub const EDIT_PROMPT: &str = "The command to run";
pub const EDIT_RUNS_ONCE: &str = "Allow once runs your command in place of the agent's, unless a rule denies it.";

/// No rule is made of an edit, since the offers are for the command that was asked about.
pub fn suits_an_edit(choice: Choice) -> bool {
    matches!(choice, Choice::Deny | Choice::Once)
}

impl Waiting {
    /// `None` where the agent would ignore an edit, or its gate is too old to know of one.
    pub fn editable_command(&self) -> Option<&str> {
        let is_known_whole = self.received.as_ref().is_some_and(|received| received.unread.is_empty());
        self.request
            .call
            .editable_command()
            .filter(|_| is_known_whole && self.request.sight.takes.edit && !self.is_on_a_phone)
    }

    /// Whether the reason that goes with an allow reaches the model.
    pub fn takes_note(&self) -> bool {
        self.request.sight.takes.note
    }

    /// What the field for a reason says while it is empty.
    pub fn reason_prompt(&self) -> &'static str {
        self.words_prompt().unwrap_or(match self.takes_note() {
            true => "Tell the agent something (sent with any answer)",
            false => "Tell the agent what to do instead (sent with Deny)",
        })
    }

    /// The call that `answer` allows, if that is not the request's.
    pub(crate) fn edit_in(&self, answer: &Answer) -> Result<Option<Call>, Rejected> {
        let is_an_edit =
            |command: &&String| answer.choice != Choice::Deny && *command != self.request.call.action.subject();
        let Some(command) = answer.edited.as_ref().filter(is_an_edit) else { return Ok(None) };
        let why = match fault_in_edit(command) {
            _ if self.editable_command().is_none() => {
                "this call cannot be edited; deny it, and tell the agent what to do instead".into()
            }
            _ if !suits_an_edit(answer.choice) => "an edited command can only be allowed once".into(),
            Some(fault) => fault,
            None => match self.request.call.with_command(command) {
                Some(call) => return Ok(Some(call)),
                None => "the edited call is too large; shorten it".into(),
            },
        };
        Err(Rejected::BadInput(why))
    }
}
