//! The few events of a run that matter here.

use countersign_mcp::wire::message::Members;
use countersign_mcp::wire::sse::Event;
use serde_json::value::RawValue;

use super::api::is_final;
use crate::acp::log;
use crate::acp::options::Options;
use crate::acp::tool_call::{ToolCall, ToolCalls};

const LONGEST_EVENT: usize = 128 << 20;

pub struct Requested {
    pub id: String,
    pub call: ToolCall,
    pub options: Options,
}

pub enum News {
    Requested(Box<Requested>),
    /// The request with this id has had an answer, from here or from anywhere else.
    Answered(String),
    /// The tool call with this id is over.
    Finished(String),
    Ended,
}

pub struct Reader {
    tool_calls: ToolCalls,
}

impl Default for Reader {
    fn default() -> Self {
        Self { tool_calls: ToolCalls::new(false) }
    }
}

fn field<'a>(members: &Members<'a>, name: &str) -> Option<&'a RawValue> {
    members.get(name).ok()?
}

fn text(members: &Members<'_>, name: &str) -> Option<String> {
    members.text(name).ok()?
}

impl Reader {
    pub fn news_in(&mut self, event: &Event) -> Option<News> {
        let bytes = event.data.as_ref()?.whole(LONGEST_EVENT)?;
        let data: Members<'_> = serde_json::from_slice(&bytes).ok()?;
        if event.field("event") == Some("error") {
            log(format_args!(
                "PostHog's stream reports: {}",
                countersign_core::text::one_line(&text(&data, "error")?, 200)
            ));
            return None;
        }
        let notification = Members::of(field(&data, "notification"));
        let params = Members::of(field(&notification, "params"));
        match (text(&data, "type")?.as_str(), text(&notification, "method").as_deref()) {
            ("permission_request", _) => self.requested(&data),
            (_, Some("_posthog/permission_request")) => self.requested(&params),
            (_, Some("_posthog/permission_resolved")) => text(&params, "requestId").map(News::Answered),
            (_, Some("session/update")) => self.tool_calls.note_update(field(&params, "update")?).map(News::Finished),
            ("task_run_state", _) => is_final(&text(&data, "status").into()).then_some(News::Ended),
            _ => None,
        }
    }

    fn requested(&self, fields: &Members<'_>) -> Option<News> {
        let call = field(fields, "toolCall").map(|patch| self.tool_calls.completed_by(patch)).unwrap_or_default();
        let options = Options::among(field(fields, "options").map_or("", RawValue::get), &[]);
        Some(News::Requested(Box::new(Requested { id: text(fields, "requestId")?, call, options })))
    }
}
