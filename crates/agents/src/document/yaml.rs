//! YAML. One crate edits it and another reads it, so that each edit is checked by a second opinion.

use serde_json::Value;
use yaml_edit::{ScalarValue, YamlFile, YamlValue};

use super::{Action, Edit};

pub fn read(text: &str) -> Result<Value, String> {
    serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())
}

fn input(value: &Value) -> Option<YamlValue> {
    Some(match value {
        Value::Null => YamlValue::Scalar(ScalarValue::null()),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map(Into::into).or_else(|| number.as_f64().map(Into::into))?,
        // Quoted, since YAML 1.1 takes many plain words for numbers or truth values.
        Value::String(text) => YamlValue::Scalar(ScalarValue::double_quoted(text)),
        Value::Array(items) => YamlValue::Sequence(items.iter().map(input).collect::<Option<_>>()?),
        Value::Object(table) => {
            YamlValue::Mapping(table.iter().map(|(k, v)| Some((k.clone(), input(v)?))).collect::<Option<_>>()?)
        }
    })
}

pub fn edit(text: &str, edits: &[Edit<'_>]) -> Option<String> {
    let file: YamlFile = text.parse().ok()?;
    let root = file.ensure_document();
    for Edit { table, key, action } in edits {
        if let (Action::Set(value), []) = (action, &table[..]) {
            root.set(*key, input(value)?);
            continue;
        }
        let table = table.iter().try_fold(root.as_mapping()?, |table, key| table.get_mapping(*key))?;
        match action {
            Action::Set(value) => table.set(*key, input(value)?),
            Action::Remove => drop(table.remove(*key)),
            Action::InsertItem(index, item) => table.get_sequence(*key)?.insert(*index, input(item)?),
            Action::RemoveItem(index) => drop(table.get_sequence(*key)?.remove(*index)),
        }
    }
    Some(file.to_string())
}
