//! An MCP call that the model wants, and the items that tell the upstream and the caller what became of it.

use countersign_core::id::Digest;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::object::Object;
use super::{Runner, tools};

pub const LISTING: &str = "mcp_list_tools";
pub const CALL: &str = "mcp_call";
pub const APPROVAL_REQUEST: &str = "mcp_approval_request";
pub const APPROVAL_RESPONSE: &str = "mcp_approval_response";
pub const FUNCTION_CALL: &str = "function_call";

/// How the ids begin of the calls and lists that the gate makes itself.
const OWN_CALL: &str = "mcp_cs";
const OWN_LISTING: &str = "mcpl_cs";

#[derive(Clone, Serialize, Deserialize)]
pub struct Wanted {
    /// The upstream's name for it: a function's `call_id`, or an approval request's `id`.
    pub id: String,
    pub label: String,
    pub name: String,
    /// JSON, exactly as the model wrote it.
    pub arguments: String,
    /// The upstream's item, as text, since a versioned file cannot hold raw JSON.
    item: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It is approved, for the upstream to run.
    Released,
    Output(String),
    /// It was refused, or it failed.
    Error(String),
}

/// Some models send the object itself, and some send nothing for a tool that takes nothing.
pub fn arguments_of(item: &Object) -> String {
    let written = item.text("arguments").or_else(|| item.raw("arguments").map(|object| object.get().to_owned()));
    written.filter(|text| !text.trim().is_empty()).unwrap_or_else(|| "{}".into())
}

pub fn is_own(item: &Object) -> bool {
    item.text("id").is_some_and(|id| id.starts_with(OWN_CALL) || id.starts_with(OWN_LISTING))
}

pub fn listing(label: &str, tools: &[Object]) -> Object {
    let id = format!("{OWN_LISTING}{:032x}", rand::random::<u128>());
    Object::of_kind(LISTING).with("id", &id).with("server_label", &label).with("tools", &tools)
}

/// Whether the caller must answer `item` before the model can go on.
pub fn is_for_the_caller(item: &Object, output: &[Object]) -> bool {
    let Some(id) = item.text("call_id").filter(|_| item.kind().ends_with("_call")) else { return false };
    !output.iter().any(|other| other.kind().ends_with("_output") && other.text("call_id").as_ref() == Some(&id))
}

impl Wanted {
    pub fn new(item: &Object, id: String, label: String, name: String) -> Self {
        Self { id, label, name, arguments: arguments_of(item), item: countersign_core::to_json(item) }
    }

    pub fn item(&self) -> Object {
        serde_json::from_str(&self.item).unwrap_or_default()
    }

    /// Whether `item` names this server, this tool and these arguments.
    pub fn is_shown_by(&self, item: &Object) -> bool {
        let canonical = |json: &str| countersign_core::arguments::canonical(json).ok().map(Digest::of);
        let shown = arguments_of(item);
        item.text("server_label").as_ref() == Some(&self.label)
            && item.text("name").as_ref() == Some(&self.name)
            && (shown == self.arguments || canonical(&shown).is_some_and(|one| Some(one) == canonical(&self.arguments)))
    }

    fn shown_as(&self, kind: &str, id: &str) -> Object {
        let item = Object::of_kind(kind).with("id", &id).with("server_label", &self.label);
        item.with("name", &self.name).with("arguments", &self.arguments)
    }

    pub fn approval_request(&self, id: &str) -> Object {
        self.shown_as(APPROVAL_REQUEST, id)
    }

    /// For the upstream.
    pub fn answer(&self, runner: Runner, ending: &Ending) -> Object {
        let approval = Object::of_kind(APPROVAL_RESPONSE).with("approval_request_id", &self.id);
        match (runner, ending) {
            (_, Ending::Released) => approval.with("approve", &true),
            (Runner::Upstream, Ending::Output(why) | Ending::Error(why)) => {
                approval.with("approve", &false).with("reason", why)
            }
            (Runner::Gate, Ending::Output(text) | Ending::Error(text)) => function_output(&self.id, text),
        }
    }

    /// For the caller, of a call that the gate ran or refused. Its id holds the model's own, for when it is sent back.
    pub fn report(&self, ending: &Ending, approval_request: Option<&str>) -> Object {
        let id = format!("{OWN_CALL}{:08x}_{}", rand::random::<u32>(), self.id);
        let (status, output, error) = match ending {
            Ending::Error(text) => {
                let content = [json!({ "type": "text", "text": text })];
                ("failed", None, json!({ "type": "mcp_tool_execution_error", "content": content }))
            }
            Ending::Output(text) => ("completed", Some(text), Value::Null),
            Ending::Released => ("calling", None, Value::Null),
        };
        let item = self.shown_as(CALL, &id).with("approval_request_id", &approval_request);
        item.with("status", &status).with("output", &output).with("error", &error)
    }
}

impl Ending {
    /// From an MCP server's response to a call.
    pub fn of_response(response: &[u8]) -> Self {
        let result = serde_json::from_slice::<Object>(response).ok().and_then(|all| all.get::<Object>("result"));
        let Some(result) = result else { return Ending::Error("The MCP server's answer has no result.".into()) };
        if result.text("resultType").is_some_and(|kind| kind != "complete") {
            return Ending::Error(
                "The MCP server wants further input for this call, which cannot be given here.".into(),
            );
        }
        let content = result.raw("content").map(text_of).filter(|text| !text.is_empty());
        let text = content.or_else(|| Some(result.raw("structuredContent")?.get().to_owned())).unwrap_or_default();
        if result.get("isError") == Some(true) { Ending::Error(text) } else { Ending::Output(text) }
    }
}

/// MCP content as one text: its own if it is all text, and else its JSON.
fn text_of(content: &RawValue) -> String {
    let blocks = serde_json::from_str::<Vec<Object>>(content.get()).ok();
    let texts = blocks.and_then(|blocks| blocks.iter().map(|block| block.text("text")).collect::<Option<Vec<_>>>());
    texts.map_or_else(|| content.get().to_owned(), |texts| texts.join("\n"))
}

fn function_output(call_id: &str, text: &str) -> Object {
    Object::of_kind("function_call_output").with("call_id", &call_id).with("output", &text)
}

/// An `mcp_call` from earlier in the conversation, as the model knew it.
pub fn as_function_items(call: &Object) -> [Object; 2] {
    let [id, label, name] = ["id", "server_label", "name"].map(|key| call.text(key).unwrap_or_default());
    let call_id = id.strip_prefix(OWN_CALL).and_then(|rest| rest.split_once('_')).map_or(&*id, |(_, call_id)| call_id);
    let typed_error = || {
        let error = call.get::<Object>("error")?;
        error.text("message").or_else(|| error.raw("content").map(text_of))
    };
    let text = call.text("output").or_else(|| call.text("error")).or_else(typed_error).unwrap_or_default();
    let function = Object::of_kind(FUNCTION_CALL).with("call_id", &call_id);
    let function = function.with("name", &tools::function_name(&label, &name)).with("arguments", &arguments_of(call));
    [function, function_output(call_id, &text)]
}
