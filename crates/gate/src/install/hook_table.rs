//! Edits the `hooks` table of a JSON settings file, leaving everything else in it as it was.
//!
//! ```json
//! {"hooks": {"EVENT": [{"hooks": [{"type": "command", "command": "…", "timeout": 10}]}]}}
//! ```

use std::time::Duration;

use countersign_home::text_file;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::Value;

use super::SettingsError;

pub struct Entry {
    pub event: &'static str,
    pub command: String,
    pub seconds: u64,
}

fn is_ours(command: &str, agent: &str) -> bool {
    command.to_lowercase().contains("countersign") && command.contains(&format!(" hook {agent}"))
}

/// The settings, if a strict JSON reader that knows UTF-8 and marked UTF-16LE would accept them.
pub fn strict_json(bytes: &[u8]) -> Result<Value, SettingsError> {
    let (text, _) = text_file::decode(bytes).map_err(SettingsError::new)?;
    if bytes.contains(&0) && !bytes.starts_with(&[0xff, 0xfe]) {
        return Err(SettingsError::new("the agent ignores a file in this form of UTF-16; save it as UTF-8"));
    }
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    // With a repeated key the agent reads the last, which may not be the one that gets edited.
    let checked = countersign_core::arguments::canonical(&text).and_then(|_| serde_json::from_str(&text));
    checked.map_err(|error| {
        SettingsError::new(format!(
            "it is not strict JSON ({error}), and the agent ignores such a file with every hook in it; \
             remove any comments and trailing commas"
        ))
    })
}

/// The time limit, if it has one, of each of our hooks for `event`.
pub fn limits(bytes: &[u8], event: &str, agent: &str) -> Vec<Option<Duration>> {
    let settings = text_file::decode(bytes).ok().and_then(|(text, _)| serde_json::from_str::<Value>(&text).ok());
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let hooks =
        items(&settings.unwrap_or_default()["hooks"][event]).into_iter().flat_map(|group| items(&group["hooks"]));
    let ours = hooks.filter(|hook| hook["command"].as_str().is_some_and(|command| is_ours(command, agent)));
    ours.map(|hook| Duration::try_from_secs_f64(hook["timeout"].as_f64()?).ok()).collect()
}

/// Removes our hooks for `agent`, then adds `entries`.
pub fn replace(bytes: &[u8], agent: &str, entries: &[Entry]) -> Result<Vec<u8>, SettingsError> {
    let (text, saved) = text_file::decode(bytes).map_err(SettingsError::new)?;
    let root = CstRootNode::parse(&text, &ParseOptions::default()).map_err(SettingsError::new)?;
    if let Some(settings) = root.object_value() {
        remove_ours(&settings, agent);
    }
    let wrong_type = |what: &str, wanted: &str| SettingsError::new(format!("{what} must be {wanted}; correct it"));
    for Entry { event, command, seconds } in entries {
        let settings = root.object_value_or_create().ok_or_else(|| wrong_type("its content", "an object"))?;
        let table = settings.object_value_or_create("hooks").ok_or_else(|| wrong_type("\"hooks\"", "an object"))?;
        let groups = table.array_value_or_create(event).ok_or_else(|| wrong_type(&format!("\"{event}\""), "a list"))?;
        let hook = CstInputValue::Object(vec![
            ("type".into(), "command".into()),
            ("command".into(), command.as_str().into()),
            ("timeout".into(), CstInputValue::Number(seconds.to_string())),
        ]);
        groups.append(CstInputValue::Object(vec![("hooks".into(), CstInputValue::Array(vec![hook]))]));
    }
    Ok(saved.encode(&root.to_string()))
}

/// Also removes each list and table that held nothing else.
fn remove_ours(settings: &CstObject, agent: &str) {
    let Some(table) = settings.object_value("hooks") else { return };
    let ours = |hook: &CstNode| {
        hook.to_serde_value()
            .is_some_and(|hook| hook["command"].as_str().is_some_and(|command| is_ours(command, agent)))
    };
    let only_ours = |group: &CstNode| {
        group.as_object().and_then(|group| group.array_value("hooks")).is_some_and(|hooks| empties(&hooks, ours))
    };
    let mut removed_an_event = false;
    for event in table.properties() {
        if event.array_value().is_some_and(|groups| empties(&groups, only_ours)) {
            event.remove();
            removed_an_event = true;
        }
    }
    if let Some(property) = settings.get("hooks").filter(|_| removed_an_event && table.properties().is_empty()) {
        property.remove();
    }
}

/// Removes the chosen items, and says whether that emptied the list.
fn empties(list: &CstArray, chosen: impl Fn(&CstNode) -> bool) -> bool {
    let removed = list.elements().into_iter().filter(chosen).map(CstNode::remove).count();
    removed > 0 && list.elements().is_empty()
}
