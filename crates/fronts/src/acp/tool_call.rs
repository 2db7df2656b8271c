//! What an agent has said of each tool call. It comes in patches, of which a permission request may be only the last.

use std::collections::{BTreeMap, VecDeque};

use serde_json::Value;
use serde_json::value::RawValue;

const KEPT_FIELDS: [&str; 6] = ["name", "title", "kind", "rawInput", "locations", "content"];
/// A call that is forgotten has fewer details, and so is asked about.
const MOST_UNFINISHED: usize = 1_024;

type Fields<'a> = BTreeMap<String, &'a RawValue>;

fn fields_of(json: &RawValue) -> Fields<'_> {
    serde_json::from_str(json.get()).unwrap_or_default()
}

fn value_of(json: Option<&RawValue>) -> Value {
    json.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
}

fn id_in(patch: &Fields<'_>) -> Option<String> {
    serde_json::from_str(patch.get("toolCallId")?.get()).ok()
}

#[derive(Clone, Default)]
pub struct ToolCall {
    pub id: Option<String>,
    /// As JSON text, so that numbers keep every digit.
    pub fields: BTreeMap<&'static str, Box<RawValue>>,
    /// Each patch's keys over those of the ones before.
    pub meta: Value,
}

impl ToolCall {
    pub fn get(&self, name: &str) -> Value {
        value_of(self.fields.get(name).map(AsRef::as_ref))
    }

    pub fn text(&self, name: &str) -> Option<String> {
        serde_json::from_str(self.fields.get(name)?.get()).ok()
    }

    pub fn list(&self, name: &str) -> Vec<Value> {
        if let Value::Array(items) = self.get(name) { items } else { Vec::new() }
    }

    fn apply(&mut self, patch: &Fields<'_>, null_clears: bool) {
        self.id = id_in(patch);
        for name in KEPT_FIELDS {
            match patch.get(name) {
                Some(value) if value.get() != "null" => drop(self.fields.insert(name, RawValue::to_owned(value))),
                Some(_) if null_clears => drop(self.fields.remove(name)),
                _ => {}
            }
        }
        if let Value::Object(meta) = value_of(patch.get("_meta").copied()) {
            meta.into_iter().for_each(|(key, value)| self.meta[key] = value);
        }
    }

    fn append(&mut self, item: Value) {
        let content: Value = self.list("content").into_iter().chain([item]).collect();
        self.fields.extend(serde_json::value::to_raw_value(&content).map(|content| ("content", content)));
    }
}

/// The unfinished tool calls of one conversation.
pub struct ToolCalls {
    unfinished: VecDeque<ToolCall>,
    /// In version 1, a `null` in a patch changes nothing.
    null_clears: bool,
}

impl ToolCalls {
    pub fn new(is_version_2: bool) -> Self {
        Self { unfinished: VecDeque::new(), null_clears: is_version_2 }
    }

    /// Takes the `update` of a `session/update`. Returns the id of the tool call that it finishes, if any.
    pub fn note_update(&mut self, update: &RawValue) -> Option<String> {
        let patch = fields_of(update);
        let (id, field) = (id_in(&patch)?, |name: &str| value_of(patch.get(name).copied()));
        let known = self.unfinished.iter().position(|call| call.id.as_ref() == Some(&id));
        let mut call = known.and_then(|index| self.unfinished.remove(index)).unwrap_or_default();
        if matches!(field("status").as_str(), Some("completed" | "failed" | "cancelled")) {
            return Some(id);
        }
        match field("sessionUpdate").as_str() {
            Some("tool_call") => {
                call = ToolCall::default();
                call.apply(&patch, self.null_clears);
            }
            Some("tool_call_update") => call.apply(&patch, self.null_clears),
            // The rest of what is streamed is output.
            Some("tool_call_content_chunk") if field("content")["type"] == "diff" => call.append(field("content")),
            _ => {}
        }
        if self.unfinished.len() >= MOST_UNFINISHED {
            self.unfinished.pop_front();
        }
        self.unfinished.push_back(ToolCall { id: Some(id), ..call });
        None
    }

    /// The call as it is with a request's own patch. That is not kept, since two requests may share an id.
    pub fn completed_by(&self, patch: &RawValue) -> ToolCall {
        let patch = fields_of(patch);
        let id = id_in(&patch);
        let mut call = self.unfinished.iter().find(|call| call.id == id).cloned().unwrap_or_default();
        call.apply(&patch, self.null_clears);
        call
    }
}
