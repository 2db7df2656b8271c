//! More than yes and no: a command that the person edits before allowing it, and a note for the model.

use serde::{Deserialize, Serialize};

use crate::arguments::Arguments;
use crate::call::{Action, Call};
use crate::text::visible;

/// A longer command is not offered for editing, and a longer edit is refused.
pub const MAX_EDITED_CHARACTERS: usize = 8_000;
/// The argument in which every agent's shell tool has its command.
const COMMAND: &str = "command";

/// What a gate's agent would heed, beyond a yes. An older gate says nothing, and so is offered neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Takes {
    pub edit: bool,
    pub note: bool,
}

impl Takes {
    pub fn is_nothing(&self) -> bool {
        *self == Self::default()
    }
}

/// Why `command` cannot be an edit. A text field shows no escapes, so it may hold nothing that a reader could not see.
pub fn fault_in_edit(command: &str) -> Option<String> {
    if command.trim().is_empty() {
        Some("the edited command is empty; write one, or deny the call".into())
    } else if command.chars().nth(MAX_EDITED_CHARACTERS).is_some() {
        Some(format!("the edited command is longer than {MAX_EDITED_CHARACTERS} characters; shorten it"))
    } else if visible(command) != command {
        Some("the edited command has a character that cannot be seen; take it out".into())
    } else {
        None
    }
}

impl Call {
    /// The command, if another could take its place.
    pub fn editable_command(&self) -> Option<&str> {
        let Action::Shell { command, .. } = &self.action else { return None };
        (fault_in_edit(command).is_none() && self.args.string(COMMAND).as_ref() == Some(command)).then_some(command)
    }

    /// The same call with another command. `None` unless it is a shell's.
    pub fn with_command(&self, command: &str) -> Option<Call> {
        let Action::Shell { dialect, .. } = self.action else { return None };
        let (mut fields, written) = (self.args.fields(), crate::to_raw_json(&command));
        *fields.get_mut(COMMAND)? = &written;
        let args = Arguments::parse(&crate::to_json(&fields)).ok()?;
        Some(Call { action: Action::Shell { command: command.to_owned(), dialect }, args })
    }
}

/// What the model is told of the person's yes. `None` if that was a plain one.
pub fn for_the_model(edited: Option<&str>, note: Option<&str>) -> Option<String> {
    let note = note.map(|note| format!("The user says: “{note}”."));
    match (edited, note) {
        (None, note) => note.map(|note| format!("The user allowed this call in Countersign. {note}")),
        (Some(command), note) => Some(format!(
            "The user edited this command in Countersign before allowing it. {}\
             Yours did not run; the result is of this one:\n{command}",
            note.map(|note| note + " ").unwrap_or_default()
        )),
    }
}
