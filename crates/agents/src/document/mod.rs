//! Agents' settings files, read as JSON values whatever their syntax, and rewritten with only the difference changed.

mod json;
mod toml;
mod yaml;

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use countersign_core::text::one_line;
use countersign_home::{files, text_file};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syntax {
    /// With or without comments and trailing commas.
    Json,
    Toml,
    Yaml,
}

/// One step from a document's old value to its new one.
struct Edit<'a> {
    /// The keys that lead to the table in which `key` is.
    table: Vec<&'a str>,
    key: &'a str,
    action: Action<'a>,
}

enum Action<'a> {
    Set(&'a Value),
    Remove,
    InsertItem(usize, &'a Value),
    RemoveItem(usize),
}

impl Syntax {
    pub fn of(path: &Path) -> Self {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("toml") => Syntax::Toml,
            Some("yaml") => Syntax::Yaml,
            _ => Syntax::Json,
        }
    }

    /// Always an object. An error names its line.
    pub fn read(self, bytes: &[u8]) -> Result<Value, String> {
        let (text, _) = text_file::decode(bytes).map_err(|error| error.to_string())?;
        let value = match self {
            Syntax::Json => json::read(&text),
            Syntax::Toml => toml::read(&text),
            Syntax::Yaml => yaml::read(&text),
        };
        match value.map_err(|why| one_line(&why, 200))? {
            Value::Null => Ok(Value::Object(Default::default())),
            object @ Value::Object(_) => Ok(object),
            _ => Err("its content, from line 1, must be an object".into()),
        }
    }

    /// `bytes`, changed so that they read as `wanted`. Comments, order, line ends and encoding stay.
    pub fn rewrite(self, bytes: &[u8], wanted: &Value) -> Result<Vec<u8>, String> {
        let (current, mut edits) = (self.read(bytes)?, Vec::new());
        compare(&mut Vec::new(), &current, wanted, &mut edits);
        if edits.is_empty() {
            return Ok(bytes.to_vec());
        }
        let (text, saved) = text_file::decode(bytes).map_err(|error| error.to_string())?;
        let has_returns = text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count();
        let text = if has_returns { text.replace("\r\n", "\n") } else { text.into_owned() };
        let edited = match self {
            Syntax::Json => json::edit(&text, &edits),
            Syntax::Toml => toml::edit(&text, &edits),
            Syntax::Yaml => yaml::edit(&text, &edits),
        };
        let edited = edited.map(|text| saved.encode(&if has_returns { text.replace('\n', "\r\n") } else { text }));
        edited.filter(|edited| self.read(edited).as_ref() == Ok(wanted)).ok_or_else(|| {
            "it cannot be edited safely; remove any repeated key or alias among its hooks and servers".into()
        })
    }
}

fn compare<'a>(table: &mut Vec<&'a str>, old: &'a Value, new: &'a Value, edits: &mut Vec<Edit<'a>>) {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return };
    for (key, value) in new {
        let edit = |action| Edit { table: table.clone(), key, action };
        match (old.get(key), value) {
            (Some(before), _) if before == value => {}
            (Some(before @ Value::Object(_)), Value::Object(_)) => {
                table.push(key);
                compare(table, before, value, edits);
                table.pop();
            }
            (Some(Value::Array(before)), Value::Array(after)) if !before.is_empty() && !after.is_empty() => {
                edits.extend(compare_lists(before, after).into_iter().map(edit));
            }
            _ => edits.push(edit(Action::Set(value))),
        }
    }
    let gone = old.keys().filter(|key| !new.contains_key(*key));
    edits.extend(gone.map(|key| Edit { table: table.clone(), key, action: Action::Remove }));
}

/// Items that stay keep their place, and so their comments.
fn compare_lists<'a>(old: &[Value], new: &'a [Value]) -> Vec<Action<'a>> {
    let same_end = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[..old.len() - same_end], &new[..new.len() - same_end]);
    let (mut actions, mut at) = (Vec::new(), 0);
    for item in old {
        match new[at..].iter().position(|wanted| wanted == item) {
            Some(added) => {
                actions.extend((at..at + added).map(|index| Action::InsertItem(index, &new[index])));
                at += added + 1;
            }
            None => actions.push(Action::RemoveItem(at)),
        }
    }
    actions.extend((at..new.len()).map(|index| Action::InsertItem(index, &new[index])));
    actions
}

/// `None` if there is no such file. It may be a stranger's, so a pipe or a device is not opened.
pub fn bytes(path: &Path, most_mib: u64) -> Result<Option<Vec<u8>>, String> {
    let read = || {
        let metadata = match fs::metadata(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotADirectory => None,
            other => files::optional(other)?,
        };
        let Some(metadata) = metadata else { return Ok(None) };
        if !metadata.is_file() || metadata.len() > most_mib << 20 {
            return Err(std::io::Error::other(format!("it must be a file of {most_mib} MiB at most")));
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(most_mib << 20).read_to_end(&mut bytes).map(|_| Some(bytes))
    };
    read().map_err(|error| error.to_string())
}

pub fn load(path: &Path, most_mib: u64) -> Result<Option<Value>, String> {
    bytes(path, most_mib)?.map(|bytes| Syntax::of(path).read(&bytes)).transpose()
}

/// `null` if the file is missing or broken.
pub fn peek(path: &Path) -> Value {
    load(path, 16).ok().flatten().unwrap_or_default()
}

/// The table that `keys` lead to, made if need be.
pub fn table_at<'a>(value: &'a mut Value, keys: &[&str]) -> Result<&'a mut serde_json::Map<String, Value>, String> {
    keys.iter().try_fold(value.as_object_mut().ok_or("its content must be an object")?, |table, key| {
        let inner = table.entry(*key).or_insert(Value::Null);
        if inner.is_null() {
            *inner = Value::Object(Default::default());
        }
        inner.as_object_mut().ok_or_else(|| format!("\"{key}\" must be an object; correct it"))
    })
}

/// Adds `item` to the list `key` in the table at `keys`, unless it is there.
pub fn add_to_list(value: &mut Value, keys: &[&str], key: &str, item: Value) -> Result<(), String> {
    let list = table_at(value, keys)?.entry(key).or_insert(Value::Null);
    if list.is_null() {
        *list = Value::Array(Vec::new());
    }
    let list = list.as_array_mut().ok_or_else(|| format!("\"{key}\" must be a list; correct it"))?;
    if !list.contains(&item) {
        list.push(item);
    }
    Ok(())
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
