//! What must hold of each parser, whatever its input. The fuzz targets and the test suite both run these.

mod calls;
mod protocols;
mod rules;
mod wire;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::calls::{arguments, hooks, shell};
pub use self::protocols::{mcp, sse};
pub use self::rules::{rule_files, rule_sets};
pub use self::wire::{frames, letters, tokens};

/// Reads a `T`, and checks that once written it is read back as what writes the same.
fn read_stably<T: Serialize + DeserializeOwned>(json: &[u8]) -> Option<T> {
    let value: T = serde_json::from_slice(json).ok()?;
    let written = countersign_core::to_json(&value);
    assert_eq!(countersign_core::to_json(&serde_json::from_str::<T>(&written).unwrap()), written);
    Some(value)
}

#[track_caller]
fn assert_visible(text: &str) {
    assert_eq!(countersign_core::text::visible(text), text);
}
