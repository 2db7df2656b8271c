//! `countersign acp`, between an editor and an agent.

mod editor_calls;
mod permissions;
mod real_agents;
mod relaying;
mod servers;

use countersign_tests::acp::{Wire, notification, request};
use countersign_tests::console::Console;
use serde_json::{Value, json};

fn usual_options() -> Value {
    json!([
        { "optionId": "forever", "name": "Always", "kind": "allow_always" },
        { "optionId": "y", "name": "Yes", "kind": "allow_once" },
        { "optionId": "never", "name": "Never", "kind": "reject_always" },
        { "optionId": "n", "name": "No", "kind": "reject_once" },
    ])
}

fn permission(session: &str, tool_call: Value) -> Value {
    request(
        1,
        "session/request_permission",
        json!({ "sessionId": session, "toolCall": tool_call, "options": usual_options() }),
    )
}

fn shell(command: &str) -> Value {
    json!({ "toolCallId": "c1", "kind": "execute", "title": "Run", "rawInput": { "command": command } })
}

fn update(session: &str, update: Value) -> Value {
    notification("session/update", json!({ "sessionId": session, "update": update }))
}

fn with(mut value: Value, pointer: &str, part: Value) -> Value {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    value.pointer_mut(parent).unwrap()[key] = part;
    value
}

/// Has the agent say `message`, and gives the request that it must raise this answer.
#[track_caller]
fn answered(console: &mut Console, wire: &mut Wire, message: &Value, choice: &str) -> Value {
    wire.agent_says(message);
    let request = console.request();
    console.answer(&request, choice);
    request
}

/// Has the agent say `message`, which must reach the editor as it is.
#[track_caller]
fn passes(wire: &mut Wire, message: &Value) {
    wire.agent_says(message);
    assert_eq!(&wire.editor.hears(), message);
}
