//! Takes what `install` added out of settings that have been edited since.

use serde_json::{Map, Value};

use super::is_ours;
use crate::dialects::Agent;
use crate::document::items;
use crate::servers::wrapper::{self, Undone};

const SERVER_TABLES: [&str; 3] = ["mcpServers", "mcp_servers", "mcp"];

/// Undoes in `current` each change from `before` to `after` that still stands.
pub fn revert(current: &mut Value, before: &Value, after: &Value) {
    let (Some(current), Some(changed)) = (current.as_object_mut(), after.as_object()) else { return };
    for (key, after) in changed.iter().filter(|(key, after)| before.get(key) != Some(after)) {
        let (Some(now), before) = (current.get_mut(key), before.get(key)) else { continue };
        let was_emptied = match now {
            _ if now == after => {
                *now = before.cloned().unwrap_or_default();
                true
            }
            // Half of a wrapper is worse than all of it. It is unwrapped by its own words.
            _ if wrapper::is_gated(after) => false,
            Value::Array(list) => {
                list.retain(|item| {
                    !items(after).contains(item) || before.is_some_and(|before| items(before).contains(item))
                });
                list.is_empty()
            }
            _ => {
                revert(now, before.unwrap_or(&Value::Null), after);
                now.as_object().is_some_and(Map::is_empty)
            }
        };
        if was_emptied && before.is_none() {
            current.remove(key);
        }
    }
}

/// Removes whatever is ours by the look of it, with each list and table that held nothing else.
pub fn remove_ours(settings: &mut Value, agent: &Agent) {
    let Some(settings) = settings.as_object_mut() else { return };
    if settings.get_mut("hooks").is_some_and(|hooks| is_all_ours(hooks, agent)) {
        settings.remove("hooks");
    }
    unwrap_servers(settings, agent);
    let projects = settings.get_mut("projects").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut);
    projects.filter_map(Value::as_object_mut).for_each(|project| unwrap_servers(project, agent));
}

/// Removes our hooks from `value`, and says whether they were all that it had.
fn is_all_ours(value: &mut Value, agent: &Agent) -> bool {
    match value {
        _ if is_ours(value, agent) => true,
        Value::Array(list) if !list.is_empty() => {
            list.retain_mut(|item| !is_all_ours(item, agent));
            list.is_empty()
        }
        Value::Object(group) if group.contains_key("hooks") => is_all_ours(&mut group["hooks"], agent),
        Value::Object(table) if !table.is_empty() => {
            table.retain(|_, entries| !is_all_ours(entries, agent));
            table.is_empty()
        }
        _ => false,
    }
}

fn unwrap_servers(settings: &mut Map<String, Value>, agent: &Agent) {
    let tables = settings.iter_mut().filter(|(key, _)| SERVER_TABLES.contains(&key.as_str()));
    for servers in tables.filter_map(|(_, table)| table.as_object_mut()) {
        servers.retain(|_, entry| match wrapper::undone(entry, &agent.servers) {
            Some(Undone::Route) => false,
            Some(Undone::Entry(original)) => {
                *entry = original;
                true
            }
            None => true,
        });
    }
}
