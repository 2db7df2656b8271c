//! Reading JSON that a newer Countersign may have written.
//!
//! A field that a reader does not know may narrow what the rest allows, so a reader of anything that allows has to
//! notice it. A writer begins a field's name with `_` if it only informs.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_ignored::Path;

use crate::text::one_line;

/// What could not be read, in words that are safe to show. They may quote a value.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(String);

impl Unreadable {
    pub fn field(place: &str) -> Self {
        Self(format!("unknown field `{}`", one_line(place, 80)))
    }
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        let words = error.to_string();
        // The rest lists every name that this version knows, and a position.
        let end = [", expected", " at line "].iter().filter_map(|mark| words.find(mark)).min();
        Self(one_line(&words[..end.unwrap_or(words.len())], 120))
    }
}

/// The value, and the place of each field that was passed over, such as `parts.0.as_root`.
pub fn with_unknown_fields<'a, T: Deserialize<'a>>(json: &'a str) -> Result<(T, Vec<String>), Unreadable> {
    const MOST_NAMED: usize = 16;
    let (mut reader, mut unknown) = (serde_json::Deserializer::from_str(json), Vec::new());
    // Behind `dyn`, so that a type which several messages hold has its reader compiled once.
    let note: &mut dyn FnMut(Path<'_>) = &mut |path| {
        let only_informs = matches!(&path, Path::Map { key, .. } if key.starts_with('_'));
        if !only_informs && unknown.len() < MOST_NAMED {
            unknown.push(path.to_string().replace(".?", ""));
        }
    };
    let value = serde_ignored::deserialize(&mut reader, note)?;
    reader.end()?;
    Ok((value, unknown))
}

/// The value, if all of it is understood.
pub fn exactly<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Unreadable> {
    let (value, unknown) = with_unknown_fields(json)?;
    unknown.first().map_or(Ok(value), |place| Err(Unreadable::field(place)))
}

/// An object's members as they were written: in order, and with any repeats, which a map would hide.
pub fn members_as_written<'de, D: Deserializer<'de>, Key: Deserialize<'de>, Value: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<(Key, Value)>, D::Error> {
    deserializer.deserialize_map(Each(PhantomData))
}

struct Each<Member>(PhantomData<Member>);

impl<'de, Key: Deserialize<'de>, Value: Deserialize<'de>> Visitor<'de> for Each<(Key, Value)> {
    type Value = Vec<(Key, Value)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
