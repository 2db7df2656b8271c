//! What an agent sends its hook. The agents spell the same few things in several ways.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use countersign_core::arguments::{Arguments, BadArguments};
use countersign_core::call::{Action, Call};
use countersign_core::part::Part;
use countersign_home::Asker;
use serde::de::{DeserializeOwned, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::tools::{self, Tool};
use super::{HookEvent, SeenCall};

const TOOL_KEYS: [&str; 2] = ["tool_name", "toolName"];
const INPUT_KEYS: [&str; 3] = ["tool_input", "toolArgs", "toolInput"];
/// Copilot gives a subagent a session of its own.
const SESSION_KEYS: [&str; 4] = ["parentAgentId", "conversation_id", "session_id", "sessionId"];

pub struct Payload<'a> {
    text: &'a str,
    members: Members<'a>,
    /// The tool's, if they are an object.
    args: Option<Arguments>,
    pub agent: &'static str,
}

struct Members<'a>(BTreeMap<String, &'a RawValue>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = countersign_core::json::members_as_written(deserializer)?;
        let (count, distinct) = (written.len(), BTreeMap::from_iter(written));
        if distinct.len() == count { Ok(Self(distinct)) } else { Err(D::Error::custom("duplicate key")) }
    }
}

impl<'a> Payload<'a> {
    pub fn read(text: &'a str, agent: &'static str) -> Result<Self, BadPayload> {
        let bad = |error| BadPayload(format!("the hook's input is bad JSON: {error}"));
        let members: Members<'a> = serde_json::from_str(text).map_err(bad)?;
        let input = INPUT_KEYS.iter().find_map(|key| members.0.get(*key)).map(|input| input.get());
        // Some agents send the arguments as a string of JSON.
        let inner =
            input.filter(|input| input.starts_with('"')).and_then(|input| serde_json::from_str::<String>(input).ok());
        let args =
            match inner.as_deref().or(input).filter(|json| json.trim_start().starts_with('{')).map(Arguments::parse) {
                Some(Err(BadArguments::Json(_))) if inner.is_some() => None,
                other => other.transpose()?,
            };
        Ok(Self { text, members, args, agent })
    }

    /// The members that come before whatever keeps it from being read, such as the place where it was cut off.
    pub fn start_of(text: &'a str, agent: &'static str) -> Self {
        struct Into<'m, 'a>(&'m mut BTreeMap<String, &'a RawValue>);
        impl<'a> Visitor<'a> for Into<'_, 'a> {
            type Value = ();

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a JSON object")
            }

            fn visit_map<Map: MapAccess<'a>>(self, mut map: Map) -> Result<(), Map::Error> {
                while let Some((key, value)) = map.next_entry()? {
                    // Of two with one name, neither is known to be meant.
                    if self.0.insert(key, value).is_some() {
                        self.0.clear();
                        break;
                    }
                }
                Ok(())
            }
        }
        let mut members = BTreeMap::new();
        let _ = serde_json::Deserializer::from_str(text).deserialize_map(Into(&mut members));
        Self { text, members: Members(members), args: None, agent }
    }

    pub fn has(&self, key: &str) -> bool {
        self.members.0.contains_key(key)
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.members.0.get(key)?.get()).ok()
    }

    /// The first of `keys` that holds any text.
    pub fn text(&self, keys: &[&str]) -> Option<String> {
        keys.iter().find_map(|key| self.get::<String>(key).filter(|text| !text.is_empty()))
    }

    pub fn event(&self) -> String {
        self.text(&["hook_event_name", "hookEventName", "hookName"]).unwrap_or_default()
    }

    pub fn tool(&self) -> Option<String> {
        self.text(&TOOL_KEYS)
    }

    /// Each id by which the agent may file this conversation, or a subagent's part of it.
    pub fn conversation_ids(&self) -> impl Iterator<Item = String> {
        SESSION_KEYS.iter().chain(&["agent_id"]).filter_map(|key| self.text(&[key]))
    }

    pub fn asker(&self) -> Asker {
        let directory = self.text(&["cwd"]).map(PathBuf::from);
        let roots = self.get::<Vec<PathBuf>>("workspace_roots").unwrap_or_default();
        let around = roots.iter().find(|root| directory.as_ref().is_some_and(|directory| directory.starts_with(root)));
        let workspace = around.or(roots.first()).cloned().or_else(|| super::variable("CLAUDE_PROJECT_DIR"));
        Asker {
            agent: self.agent,
            session: self.text(&SESSION_KEYS),
            directory: directory.or(workspace.clone()).unwrap_or_else(|| ".".into()),
            workspace,
        }
    }

    pub fn seen(&self, action: Action, args: Arguments) -> Box<SeenCall> {
        Box::new(SeenCall::new(self.asker(), Call { action, args }))
    }

    /// The call, if its arguments are as `known` says for its tool.
    pub fn call(&self, known: &[(&str, Tool)]) -> Option<Box<SeenCall>> {
        let (name, args) = (self.tool()?, self.args.as_ref());
        let Some((_, tool)) = known.iter().find(|(names, _)| names.split(' ').any(|known| known == name)) else {
            return self.call_of(Action::Tool { name });
        };
        // A patch may come as bare text.
        let text = || Arguments::from_strings([("input", self.text(&INPUT_KEYS)?.as_str())]).ok();
        let args = args.cloned().or_else(|| text().filter(|_| matches!(tool, Tool::Patch(_))))?;
        let mut seen = self.call_with(tool, &args)?;
        if matches!(seen.call.action, Action::Shell { .. })
            && matches!(name.as_str(), "Monitor" | "monitor" | "PowerShell")
        {
            seen.doubt = Some(Part::ShellTool(name));
        }
        Some(seen)
    }

    pub fn argument(&self, name: &str) -> Option<String> {
        self.args.as_ref()?.string(name)
    }

    pub fn arguments(&self) -> Option<&Arguments> {
        self.args.as_ref()
    }

    pub(super) fn call_with(&self, tool: &Tool, args: &Arguments) -> Option<Box<SeenCall>> {
        let (Call { action, args }, folder) = tools::translate(tool, args)?;
        Some(Box::new(SeenCall { folders: Vec::from_iter(folder), ..*self.seen(action, args) }))
    }

    pub fn call_of(&self, action: Action) -> Option<Box<SeenCall>> {
        Some(self.seen(action, self.args.clone()?))
    }

    pub fn start(&self) -> HookEvent {
        let Asker { directory, workspace, .. } = self.asker();
        HookEvent::SessionStart(workspace.unwrap_or(directory))
    }

    pub fn end(&self) -> HookEvent {
        self.asker().session.map_or(HookEvent::Other, HookEvent::SessionEnd)
    }

    /// For an event that the agent's module does not know. `None` if it may be about a call.
    pub fn other(&self) -> Option<HookEvent> {
        let event = self.event().to_lowercase();
        let is_past = ["post", "after", "permissiondenied"].iter().any(|start| event.starts_with(start));
        let may_be_call = event.is_empty() || self.tool().is_some() || self.has_object() || self.has("command");
        (is_past || !may_be_call).then_some(HookEvent::Other)
    }

    fn has_object(&self) -> bool {
        self.members.0.values().any(|value| value.get().starts_with('{'))
    }

    /// A payload of an unknown shape is put to the person whole, unless there is no call in it to show.
    pub fn unfamiliar(&self) -> Result<HookEvent, BadPayload> {
        let holds_text = |(key, value): (&String, &&RawValue)| {
            let may_be_arguments =
                value.get().starts_with(['{', '[']) || INPUT_KEYS.contains(&key.as_str()) || key == "command";
            may_be_arguments && serde_json::from_str(value.get()).is_ok_and(|value| has_text(&value))
        };
        if !self.members.0.iter().any(holds_text) {
            let missing = if self.tool().is_some() { "tool_input with any text in it" } else { "tool_name" };
            return Err(BadPayload(format!("the hook's input is not a call (no {missing})")));
        }
        let name = self.tool().unwrap_or_else(|| "(unnamed)".into());
        let mut seen = self.seen(Action::Tool { name }, Arguments::parse(self.text)?);
        seen.doubt = Some(Part::Guarded("Countersign does not know this form of call".into()));
        Ok(HookEvent::Call(seen))
    }
}

fn has_text(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_text),
        Value::Object(members) => members.values().any(has_text),
        other => other.is_string(),
    }
}

/// Why the hook's input is no event of any agent's.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadPayload(String);

impl From<BadArguments> for BadPayload {
    fn from(error: BadArguments) -> Self {
        Self(error.to_string())
    }
}
