//! What an agent heeds beyond a yes. Nothing is offered on the strength of a field that it is known to ignore.

use countersign_core::arguments::Arguments;

#[derive(Clone, Copy)]
pub struct Amends {
    /// It runs the arguments that the hook gives back.
    pub edit: bool,
    pub note: Told,
}

/// When its model can be told something about a call that runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Told {
    Never,
    WithTheYes,
    /// By the hook for this event, which follows the call.
    After(&'static str),
}

impl Amends {
    pub const NOTHING: Self = Self { edit: false, note: Told::Never };
    pub const BOTH: Self = Self { edit: true, note: Told::WithTheYes };
}

/// The person's yes, with more to it.
pub struct Amended {
    /// All of the call's arguments, if it was edited.
    pub input: Option<Arguments>,
    /// For the model.
    pub note: Option<String>,
}

impl Amended {
    /// `reply` with each that there is, under the agent's names for them.
    pub(super) fn put_in(&self, mut reply: serde_json::Value, input: &str, note: &str) -> serde_json::Value {
        if let Some(arguments) = &self.input {
            reply[input] = serde_json::json!(arguments);
        }
        if let Some(text) = &self.note {
            reply[note] = text.as_str().into();
        }
        reply
    }
}
