//! Who asks, and why: a conversation's name, the person's last prompt, and the agent's claim for a call.
//!
//! All of it is the sandbox's own word. It informs the person, and no verdict reads it.

mod naming;

use serde::{Deserialize, Serialize};

pub use self::naming::{Named, name_among};
use crate::call::{Call, Origin};
use crate::masking;
use crate::same_call::LABELS;
use crate::time::Timestamp;

/// Of a longer prompt or purpose, the head and the tail are kept.
const MOST_CHARACTERS: usize = 2_000;

/// None of it is yet safe to show.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    /// A short name, from the conversation's first prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// Only where the agent states it outside the call's arguments. [`purpose`] looks in both places.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purpose: Option<String>,
}

impl Context {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Drops all that comes from the person's prompts.
    pub fn forget_prompts(&mut self) {
        (self.conversation, self.prompt) = (None, None);
    }

    pub(crate) fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        [&mut self.conversation, &mut self.prompt, &mut self.purpose].into_iter().flatten()
    }
}

/// The person has given a conversation a prompt, so its agent is at work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompted {
    /// By the gate's clock.
    pub at: Timestamp,
    pub origin: Origin,
}

/// A prompt or a purpose as it may be kept and sent: short, and with its secrets masked.
pub fn kept(text: &str) -> String {
    masking::in_prose(&masking::abridged(text.trim(), MOST_CHARACTERS))
}

/// The argument in which one of an agent's own tools says what a call is for, with its text.
pub fn stated_purpose(call: &Call) -> Option<(&'static str, String)> {
    // To any other tool such a field may be real input.
    if !matches!(call.action.kind(), "shell" | "read" | "write" | "fetch") {
        return None;
    }
    // Gemini CLI explains an edit in its `instruction`.
    let mut names = LABELS.into_iter().chain((call.action.kind() == "write").then_some("instruction"));
    names.find_map(|name| Some((name, call.args.string(name).filter(|text| !text.trim().is_empty())?)))
}

/// What the agent claims that a call is for.
pub fn purpose(call: &Call, origin: &Origin) -> Option<String> {
    stated_purpose(call).map(|(_, text)| text).or_else(|| origin.context.purpose.clone())
}
