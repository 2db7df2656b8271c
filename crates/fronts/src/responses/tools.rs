//! A request's tools as the upstream is to see them.

use countersign_core::id::Digest;
use countersign_mcp::client::Listed;
use serde_json::json;

use super::object::Object;

const LONGEST_FUNCTION_NAME: usize = 64;

pub fn is_server(tool: &Object) -> bool {
    tool.kind() == "mcp"
}

/// Whatever the caller wrote, the upstream is to ask before every call.
pub fn always_asking(tools: &[Object]) -> Vec<Object> {
    let asking = |tool: Object| if is_server(&tool) { tool.with("require_approval", &"always") } else { tool };
    tools.iter().cloned().map(asking).collect()
}

/// For a response, which repeats its request's tools.
pub fn without_credentials(tools: &[Object]) -> Vec<Object> {
    let bare = |tool: Object| if is_server(&tool) { tool.without("authorization").without("headers") } else { tool };
    tools.iter().cloned().map(bare).collect()
}

/// No two tools share one, and it is the same in every request. Where the plain form could mean two, it has a digest.
pub fn function_name(label: &str, tool: &str) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let plain = format!("mcp__{label}__{tool}");
    let splits_one_way = !label.contains("__") && !label.ends_with('_');
    if splits_one_way && plain.len() <= LONGEST_FUNCTION_NAME && plain.chars().all(is_allowed) {
        return plain;
    }
    let start = format!("mcp_{}_", &Digest::of_json(&(label, tool)).to_string()[..16]);
    let readable = tool.chars().map(|c| if is_allowed(c) { c } else { '_' });
    start.chars().chain(readable).take(LONGEST_FUNCTION_NAME).collect()
}

fn definition(tool: &Listed) -> Object {
    serde_json::from_str(tool.json.get()).unwrap_or_default()
}

fn with_schema(entry: Object, key: &str, definition: &Object) -> Object {
    match definition.raw("inputSchema") {
        Some(schema) => entry.with(key, &schema),
        None => entry.with(key, &json!({ "type": "object", "properties": {} })),
    }
}

pub fn function(label: &str, tool: &Listed) -> Object {
    let (definition, name) = (definition(tool), function_name(label, &tool.name));
    let function = Object::of_kind("function").with("name", &name).with("strict", &false);
    let function = function.with("description", &definition.text("description").unwrap_or_default());
    with_schema(function, "parameters", &definition)
}

/// An entry of an `mcp_list_tools` item.
pub fn listed(tool: &Listed) -> Object {
    let definition = definition(tool);
    let entry = Object::default().with("name", &tool.name).with("description", &definition.raw("description"));
    with_schema(entry.with("annotations", &definition.raw("annotations")), "input_schema", &definition)
}

pub fn is_read_only(tool: &Listed) -> bool {
    definition(tool).get::<Object>("annotations").and_then(|hints| hints.get("readOnlyHint")).unwrap_or(false)
}

/// A `tool_choice` that names MCP tools, with their functions in their place. `offered` is each label and tool.
pub fn choice_of_functions(choice: Object, offered: &[(&str, &str)]) -> Object {
    let functions = |named: &Object| -> Vec<Object> {
        if !is_server(named) {
            return vec![named.clone()];
        }
        let (label, name) = (named.text("server_label").unwrap_or_default(), named.text("name"));
        let meant = offered.iter().filter(|tool| tool.0 == label && name.as_ref().is_none_or(|name| name == tool.1));
        meant.map(|(label, tool)| Object::of_kind("function").with("name", &function_name(label, tool))).collect()
    };
    if let Some(named) = choice.get::<Vec<Object>>("tools") {
        return choice.with("tools", &named.iter().flat_map(functions).collect::<Vec<_>>());
    }
    match &functions(&choice)[..] {
        [one] => one.clone(),
        several => Object::of_kind("allowed_tools").with("mode", &"required").with("tools", &several),
    }
}

/// Once the model has made a call it must be free to answer, or the turn would never end.
pub fn free_the_choice(body: &mut Object) {
    match body.get::<Object>("tool_choice").filter(|choice| choice.kind() == "allowed_tools") {
        Some(choice) => body.set("tool_choice", &choice.with("mode", &"auto")),
        None if body.raw("tool_choice").is_some() => body.set("tool_choice", &"auto"),
        None => {}
    }
}
