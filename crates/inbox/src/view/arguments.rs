//! A call's arguments, as text.

use countersign_core::call::{Action, Call, SearchTerms};
use serde_json::value::RawValue;

/// Switches of agents' own tools that are off unless they are given, and what each means when it is on.
const SWITCHES: [(&str, &str, &str); 5] = [
    ("replace_all", "Changes", "every place in the file that has this text"),
    ("replaceAll", "Changes", "every place in the file that has this text"),
    ("run_in_background", "Runs", "in the background"),
    ("is_background", "Runs", "in the background"),
    ("dangerouslyDisableSandbox", "Runs", "outside the agent's own sandbox"),
];

/// Takes the switches out of `arguments`, and returns the words for those that are on.
pub fn take_switches(call: &Call, arguments: &mut Vec<(String, &RawValue)>) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    // To any other tool such a name may mean anything.
    if matches!(call.action.kind(), "shell" | "write") {
        arguments.retain(|(name, value)| match (SWITCHES.iter().find(|switch| switch.0 == name), value.get()) {
            (Some(_), "false") => false,
            (Some(&(_, label, words)), "true") => {
                facts.push((label, words.to_owned()));
                false
            }
            _ => true,
        });
    }
    facts
}

/// The arguments, less the one that only repeats the command, path or URL.
pub fn further(call: &Call) -> Vec<(String, &RawValue)> {
    let repeats_subject = |name: &str, value: &RawValue| {
        !matches!(call.action, Action::Mcp(_) | Action::Tool { .. } | Action::Server { .. })
            && matches!(name, "command" | "path" | "file_path" | "filePath" | "notebook_path" | "url" | "change")
            && serde_json::from_str::<String>(value.get()).is_ok_and(|value| value == call.action.subject())
    };
    // A search's terms are its gate's reading of the other arguments.
    let is_derived = |name: &str| name == SearchTerms::FIELD && call.action.kind() == "read";
    call.args.fields().into_iter().filter(|(name, value)| !repeats_subject(name, value) && !is_derived(name)).collect()
}

/// A string as its text, and anything else as JSON. A string that would pass for another value keeps its quotes.
pub fn readable(value: &RawValue) -> String {
    let json = value.get();
    match serde_json::from_str::<String>(json) {
        Ok(text) if text.trim().is_empty() => json.to_owned(),
        Ok(text) if text.len() < 64 && serde_json::from_str::<&RawValue>(&text).is_ok() => json.to_owned(),
        Ok(text) => text,
        Err(_) => spaced(json),
    }
}

/// Canonical JSON with a space after each comma and colon, so that it wraps and reads well.
fn spaced(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    let (mut in_string, mut escaped) = (false, false);
    for c in json.chars() {
        out.push(c);
        match c {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => in_string = !in_string,
            ',' | ':' if !in_string => out.push(' '),
            _ => {}
        }
    }
    out
}
