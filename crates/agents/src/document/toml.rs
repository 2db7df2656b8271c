//! TOML.

use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::{Action, Edit};

pub fn read(text: &str) -> Result<Value, String> {
    toml::from_str(text).map_err(|error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or(text);
        format!("{} on line {}", error.message(), before.matches('\n').count() + 1)
    })
}

fn inline(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map(Into::into).or_else(|| number.as_f64().map(Into::into))?,
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(inline).collect::<Option<toml_edit::Array>>()?.into(),
        Value::Object(table) => {
            let fields = table.iter().map(|(key, value)| Some((key, inline(value)?)));
            fields.collect::<Option<toml_edit::InlineTable>>()?.into()
        }
    })
}

fn section(value: &Value) -> Option<Item> {
    let Value::Object(fields) = value else { return inline(value).map(Item::Value) };
    let mut table = fields.iter().map(|(key, value)| Some((key, section(value)?))).collect::<Option<Table>>()?;
    table.set_implicit(!fields.is_empty());
    Some(Item::Table(table))
}

pub fn edit(text: &str, edits: &[Edit<'_>]) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    for Edit { table, key, action } in edits {
        let parent = table.iter().try_fold(document.as_item_mut(), |item, key| item.get_mut(key))?;
        let is_inline = parent.is_inline_table();
        let table: &mut dyn TableLike = parent.as_table_like_mut()?;
        match (action, table.get_mut(key)) {
            (Action::Set(value), Some(Item::Value(old))) => {
                let comments = old.decor().clone();
                *old = inline(value)?;
                *old.decor_mut() = comments;
            }
            (Action::Set(value), _) if is_inline => drop(table.insert(key, inline(value)?.into())),
            (Action::Set(value), _) => drop(table.insert(key, section(value)?)),
            (Action::Remove, _) => drop(table.remove(key)),
            (Action::InsertItem(_, item), Some(Item::ArrayOfTables(list))) => {
                list.push(section(item)?.into_table().ok()?);
            }
            (Action::RemoveItem(index), Some(Item::ArrayOfTables(list))) => drop(list.remove(*index)),
            (Action::InsertItem(index, item), list) => list?.as_array_mut()?.insert(*index, inline(item)?),
            (Action::RemoveItem(index), list) => drop(list?.as_array_mut()?.remove(*index)),
        }
    }
    Some(document.to_string())
}
