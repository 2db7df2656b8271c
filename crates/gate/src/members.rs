//! A JSON object's members as they were written: in order, and with any repeats, which a map would hide.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

pub fn as_written<'de, D: Deserializer<'de>, Key: Deserialize<'de>, Value: Deserialize<'de>>(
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
