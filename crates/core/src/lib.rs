//! Calls, rules, the whole verdict, messages and signatures.
//!
//! This crate does no I/O, reads no clock and draws no randomness of its own: callers pass those in.

pub mod activity;
pub mod agent_check;
pub mod alert;
pub mod amendment;
pub mod arguments;
pub mod backup;
pub mod call;
pub mod change;
pub mod content;
pub mod context;
pub mod defaults;
pub mod definition;
pub mod device;
pub mod edit;
pub mod files;
pub mod form;
pub mod id;
pub mod json;
pub mod keys;
pub mod log;
pub mod masking;
pub mod memory;
pub mod message;
mod own_tools;
pub mod part;
mod pasted;
pub mod phone;
pub mod places;
pub mod policy;
pub mod preflight;
pub mod rule;
pub mod rule_file;
pub mod rule_set;
pub mod same_call;
pub mod search;
pub mod secrets;
pub mod server;
pub mod signed;
pub mod spelling;
pub mod text;
pub mod time;
pub mod token;
pub mod turn;
pub mod verdict;
pub mod version;
mod withheld;

/// Compact JSON for one of Countersign's own types.
pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("every map in our types has text keys")
}

/// The same, to stand inside other JSON as it is.
pub fn to_raw_json(value: &impl serde::Serialize) -> Box<serde_json::value::RawValue> {
    serde_json::value::to_raw_value(value).expect("every map in our types has text keys")
}
