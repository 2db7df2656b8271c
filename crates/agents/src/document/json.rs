//! JSON, with or without comments.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::Value;

use super::{Action, Edit};

fn options() -> ParseOptions {
    ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    }
}

pub fn read(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).or_else(|_| {
        let root = CstRootNode::parse(&without_lone_surrogates(text), &options()).map_err(|error| error.to_string())?;
        Ok(root.value().and_then(|value| value.to_serde_value()).unwrap_or_default())
    })
}

/// JavaScript reads half of a surrogate pair, which no Rust string can hold.
fn without_lone_surrogates(text: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, escape)) = rest.find('\\').map(|at| rest.split_at(at)) {
        let (length, is_lone) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (12, false),
            (Some(0xd800..=0xdfff), _) => (6, true),
            _ => (if escape.starts_with("\\\\") { 2 } else { 1 }, false),
        };
        out.extend([before, if is_lone { "\\ufffd" } else { &escape[..length] }]);
        rest = &escape[length..];
    }
    out + rest
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(table) => CstInputValue::Object(table.iter().map(|(k, v)| (k.clone(), input(v))).collect()),
    }
}

pub fn edit(text: &str, edits: &[Edit<'_>]) -> Option<String> {
    let root = CstRootNode::parse(text, &options()).ok()?;
    for Edit { table, key, action } in edits {
        let table = table.iter().try_fold(root.object_value_or_set(), |table, key| table.object_value(key))?;
        match (action, table.get(key)) {
            (Action::Set(value), None) => drop(table.append(key, input(value))),
            (Action::Set(value), Some(property)) => property.set_value(input(value)),
            (Action::Remove, property) => property?.remove(),
            (Action::InsertItem(index, item), property) => drop(property?.array_value()?.insert(*index, input(item))),
            (Action::RemoveItem(index), property) => property?.array_value()?.elements().get(*index)?.clone().remove(),
        }
    }
    Some(root.to_string())
}
