//! Codex runs a hook only if `config.toml` has its hash under its position in its file.

use std::path::Path;

use countersign_core::id::Digest;
use serde_json::{Value, json};

use super::{AGENT, config};
use crate::document::{self, items, table_at};
use crate::install::{Draft, InstallError, is_ours};

struct Placed<'a> {
    /// As a trust entry spells it.
    event: String,
    key: String,
    hook: &'a Value,
}

fn placed<'a>(file: &Path, content: &'a Value) -> Vec<Placed<'a>> {
    let mut all = Vec::new();
    for (event, groups) in content["hooks"].as_object().into_iter().flatten() {
        let words = event.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase()));
        let event: String = words.skip(1).collect();
        for (group_number, group) in items(groups).iter().enumerate() {
            for (number, hook) in items(&group["hooks"]).iter().enumerate() {
                let key = format!("{}:{event}:{group_number}:{number}", file.display());
                all.push(Placed { event: event.clone(), key, hook });
            }
        }
    }
    all
}

impl Placed<'_> {
    fn is_ours(&self) -> bool {
        is_ours(self.hook, &AGENT)
    }

    /// Of one of ours.
    fn hash(&self) -> String {
        let (event, command, timeout) = (&self.event, &self.hook["command"], &self.hook["timeout"]);
        let on_failure = self.hook.get("onFailure").map(|what| format!(r#""onFailure":{what},"#)).unwrap_or_default();
        let hook = format!(r#"{{"async":false,"command":{command},{on_failure}"timeout":{timeout},"type":"command"}}"#);
        format!("sha256:{}", Digest::of(format!(r#"{{"event_name":"{event}","hooks":[{hook}]}}"#)))
    }
}

pub fn give(draft: &mut Draft, file: &Path) -> Result<(), InstallError> {
    let content = draft.value(file)?.clone();
    let ours = placed(file, &content).into_iter().filter(Placed::is_ours);
    draft.edit(&config(), "trust the hook, which Codex skips otherwise", |config| {
        let states = table_at(config, &["hooks", "state"])?;
        states.extend(ours.map(|ours| (ours.key.clone(), json!({ "trusted_hash": ours.hash() }))));
        Ok(())
    })
}

/// Whether the hook that holds calls has it.
pub fn is_given(file: &Path) -> bool {
    let (content, config) = (document::peek(file), document::peek(&config()));
    placed(file, &content).iter().filter(|one| one.is_ours() && one.event == "pre_tool_use").any(|ours| {
        let state = &config["hooks"]["state"][&ours.key];
        state["trusted_hash"] == ours.hash() && state["enabled"] != false
    })
}

/// Where the draft moves someone else's hook, its trust moves with it.
pub fn keep_for_others(draft: &mut Draft, file: &Path) -> Result<(), InstallError> {
    let keys = |content: &Value| {
        Vec::from_iter(placed(file, content).into_iter().filter(|one| !one.is_ours()).map(|one| one.key))
    };
    let (before, after) = (keys(&draft.current(file)?), keys(draft.value(file)?));
    let moves: Vec<_> = before.into_iter().zip(after).filter(|(from, to)| from != to).collect();
    if moves.is_empty() || !file.starts_with(AGENT.settings_folder()) {
        return Ok(());
    }
    draft.amend(&config(), "keep your other hooks trusted in their new places", |config| {
        let Some(states) = config.pointer_mut("/hooks/state").and_then(Value::as_object_mut) else { return };
        let moved: Vec<_> = moves.into_iter().filter_map(|(from, to)| Some((to, states.remove(&from)?))).collect();
        states.extend(moved);
    })
}
