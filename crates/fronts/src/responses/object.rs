//! A JSON object that keeps its order and every digit. A model fills in a schema in the order of its keys.

use std::collections::HashSet;

use countersign_core::text::one_line;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use super::fault::Fault;

/// Some servers ignore the case of keys, so here too `Tools` is `tools`, and the two together are a repeat.
#[derive(Clone, Default)]
pub struct Object(Vec<(String, Box<RawValue>)>);

fn folded(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

impl Object {
    /// An item, tool or event of this type.
    pub fn of_kind(kind: &str) -> Self {
        Self::default().with("type", &kind)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|(key, _)| key.eq_ignore_ascii_case(name) || (!key.is_ascii() && folded(key) == name))
    }

    /// `None` for `null` too.
    pub fn raw(&self, name: &str) -> Option<&RawValue> {
        Some(&*self.0[self.position(name)?].1).filter(|value| value.get() != "null")
    }

    /// `None` if it is of another type.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.raw(name)?.get()).ok()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name)
    }

    pub fn kind(&self) -> String {
        self.text("type").unwrap_or_default().to_lowercase()
    }

    /// For what a caller wrote: a value of another type is an error, which says what it `must_be`.
    pub fn read<T: DeserializeOwned>(&self, name: &str, must_be: &str) -> Result<Option<T>, Fault> {
        let wrong = || Fault::bad_request(format!("`{name}` must be {must_be}"));
        self.raw(name).map(|_| self.get(name).ok_or_else(wrong)).transpose()
    }

    pub fn set(&mut self, name: &str, value: &impl Serialize) {
        let member = (name.to_owned(), to_raw_value(value).expect("its keys are strings"));
        match self.position(name) {
            Some(index) => self.0[index] = member,
            None => self.0.push(member),
        }
    }

    pub fn with(mut self, name: &str, value: &impl Serialize) -> Self {
        self.set(name, value);
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.position(name).map(|index| self.0.remove(index));
        self
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (written, mut seen) =
            (countersign_core::json::members_as_written::<D, String, _>(deserializer)?, HashSet::new());
        match written.iter().find(|(key, _)| !seen.insert(folded(key))) {
            Some((key, _)) => Err(de::Error::custom(format!("duplicate key \"{}\"", one_line(key, 60)))),
            None => Ok(Self(written)),
        }
    }
}
