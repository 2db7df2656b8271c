//! A call's arguments in canonical form: compact JSON, keys in byte order, every number as it was written.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::id::Digest;

pub const MAX_ARGUMENT_BYTES: usize = 16 << 20;

/// The most that a front reads for one call. It leaves room for the agent's own fields around the arguments.
pub const MAX_INPUT_BYTES: usize = MAX_ARGUMENT_BYTES + (1 << 20);

#[derive(Debug, thiserror::Error)]
pub enum BadArguments {
    #[error("the arguments are larger than the limit of 16 MiB; pass the data in a file, or in several calls")]
    TooLarge,
    #[error("the arguments must be a JSON object, such as {{\"id\": 12}}")]
    NotAnObject,
    #[error("the arguments are not valid JSON: {0}")]
    Json(#[from] serde_json::Error),
}

/// Always a JSON object with no key repeated at any depth.
#[derive(Clone, Debug)]
pub struct Arguments(Box<RawValue>);

impl Arguments {
    pub fn parse(json: &str) -> Result<Self, BadArguments> {
        if json.len() > MAX_INPUT_BYTES {
            return Err(BadArguments::TooLarge);
        }
        let text = canonical(json)?;
        if !text.starts_with('{') {
            return Err(BadArguments::NotAnObject);
        }
        if text.len() > MAX_ARGUMENT_BYTES {
            return Err(BadArguments::TooLarge);
        }
        Ok(Self(RawValue::from_string(text)?))
    }

    pub fn from_strings<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, BadArguments> {
        Self::parse(&serde_json::to_string(&BTreeMap::from_iter(fields))?)
    }

    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.as_str())
    }

    pub fn fields(&self) -> BTreeMap<String, &RawValue> {
        serde_json::from_str(self.as_str()).unwrap_or_default()
    }

    /// The field `name`, if it is a string.
    pub fn string(&self, name: &str) -> Option<String> {
        serde_json::from_str(self.fields().get(name)?.get()).ok()
    }

    /// The canonical JSON at an RFC 6901 pointer.
    pub fn pointer(&self, pointer: &str) -> Option<&str> {
        pointer.split('/').skip(1).try_fold(self.as_str(), |json, step| {
            let child: &RawValue = if json.starts_with('[') {
                serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().nth(step.parse().ok()?)?
            } else {
                let key = step.replace("~1", "/").replace("~0", "~");
                serde_json::from_str::<BTreeMap<String, _>>(json).ok()?.remove(&key)?
            };
            Some(child.get())
        })
    }
}

impl Default for Arguments {
    fn default() -> Self {
        Self::parse("{}").expect("an empty object is valid")
    }
}

impl PartialEq for Arguments {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Serialize for Arguments {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Arguments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(de::Error::custom)
    }
}

/// The canonical form of any JSON value.
pub fn canonical(json: &str) -> Result<String, serde_json::Error> {
    let mut out = String::with_capacity(json.len());
    let mut deserializer = serde_json::Deserializer::from_str(json);
    Canonical { out: &mut out, unread: &Cell::new(json) }.deserialize(&mut deserializer)?;
    deserializer.end()?;
    Ok(out)
}

struct Canonical<'a, 'json> {
    out: &'a mut String,
    /// The input after the last number. serde_json hands over a number's value, which may be rounded, but not its text.
    unread: &'a Cell<&'json str>,
}

/// Borrowed if it was written with no escape.
#[derive(Deserialize)]
struct Key<'json>(#[serde(borrow)] Cow<'json, str>);

impl Canonical<'_, '_> {
    fn copy_number<E>(self) -> Result<(), E> {
        let text = self.unread.get();
        let (mut in_string, mut escaped) = (false, false);
        let start = text.bytes().position(|byte| {
            match byte {
                _ if escaped => escaped = false,
                b'\\' => escaped = true,
                b'"' => in_string = !in_string,
                b'-' | b'0'..=b'9' => return !in_string,
                _ => {}
            }
            false
        });
        let text = &text[start.unwrap_or(text.len())..];
        let end = text.find(|c| !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')).unwrap_or(text.len());
        self.out.push_str(&text[..end]);
        self.unread.set(&text[end..]);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Canonical<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Canonical<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.out.push_str("null");
        Ok(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.out.push_str(if value { "true" } else { "false" });
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        self.copy_number()
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        self.copy_number()
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        self.copy_number()
    }

    /// It was written with no escape, and so needs none.
    fn visit_borrowed_str<E>(self, value: &'de str) -> Result<(), E> {
        self.out.extend(["\"", value, "\""]);
        Ok(())
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.out.push_str(&serde_json::to_string(value).map_err(E::custom)?);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.out.push('[');
        while items.next_element_seed(Canonical { out: self.out, unread: self.unread })?.is_some() {
            self.out.push(',');
        }
        close(self.out, ']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let (start, mut sorted) = (self.out.len(), BTreeMap::new());
        while let Some(Key(key)) = entries.next_key()? {
            if sorted.contains_key(&key) {
                let key = crate::text::one_line(&key, 60);
                return Err(de::Error::custom(format!("duplicate key \"{key}\" (give each key once)")));
            }
            let (from, writer) = (self.out.len() - start, Canonical { out: self.out, unread: self.unread });
            match &key {
                Cow::Borrowed(key) => writer.visit_borrowed_str(key),
                Cow::Owned(key) => writer.visit_str(key),
            }?;
            self.out.push(':');
            entries.next_value_seed(Canonical { out: self.out, unread: self.unread })?;
            self.out.push(',');
            sorted.insert(key, from..self.out.len() - start);
        }
        let members = self.out[start..].to_owned();
        self.out.truncate(start);
        self.out.push('{');
        self.out.extend(sorted.into_values().map(|member| &members[member]));
        close(self.out, '}');
        Ok(())
    }
}

fn close(out: &mut String, bracket: char) {
    if out.ends_with(',') {
        out.pop();
    }
    out.push(bracket);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_value_have_one_form() {
        for (input, expected) in [
            (r#" { "b" : [ ], "a" : { "z": null, "y": true } } "#, r#"{"a":{"y":true,"z":null},"b":[]}"#),
            (r#"{"a":"\u0041\/"}"#, r#"{"a":"A/"}"#),
            (r#"{"\u00e9":"\u007f\u00e9","\u000a":{}}"#, "{\"\\n\":{},\"é\":\"\u{7f}é\"}"),
            ("{\"é\":\"\u{7f}é\",\"\\n\":{}}", "{\"\\n\":{},\"é\":\"\u{7f}é\"}"),
            (
                r#"{"n":18446744073709551615,"m":-9223372036854775808}"#,
                r#"{"m":-9223372036854775808,"n":18446744073709551615}"#,
            ),
            (r#"{"n":123456789012345678901234567890}"#, r#"{"n":123456789012345678901234567890}"#),
            (r#"{"9\"8":"7\\","1":[0.10,-0,1E+3]}"#, r#"{"1":[0.10,-0,1E+3],"9\"8":"7\\"}"#),
        ] {
            assert_eq!(Arguments::parse(input).unwrap().as_str(), expected);
        }
    }

    #[test]
    fn doubtful_arguments_are_refused_with_the_cause() {
        let deep = format!("{{\"a\":{}{}}}", "[".repeat(500), "]".repeat(500));
        for (input, cause) in [
            (r#"{"a":1,"a":1}"#, "duplicate key \"a\""),
            (r#"{"x":[{"a":1,"\u0061":2}]}"#, "duplicate key \"a\""),
            ("[1]", "must be a JSON object"),
            (r#"{"a":1} {"#, "trailing characters"),
            (&deep, "recursion limit"),
        ] {
            let error = Arguments::parse(input).unwrap_err().to_string();
            assert!(error.contains(cause), "{input}: {error}");
        }
    }

    #[test]
    fn pointers_reach_into_objects_and_arrays() {
        let arguments = Arguments::parse(r#"{"a/b":[{"n":9007199254740993}]}"#).unwrap();
        assert_eq!(arguments.pointer("/a~1b/0/n"), Some("9007199254740993"));
        assert_eq!(arguments.pointer("/a~1b/1"), None);
    }
}
