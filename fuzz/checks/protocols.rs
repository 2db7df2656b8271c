//! What clients, editors and servers send: JSON-RPC for MCP and ACP, and server-sent events.

use std::path::Path;

use bytes::Bytes;
use countersign_fronts::acp;
use countersign_mcp::wire::message::{self, Delivery, Incoming, Message};
use countersign_mcp::wire::payload::{Payload, on_one_line};
use countersign_mcp::wire::{headers, sse};
use serde_json::{Value, json};

/// As a lenient peer reads it: the last of two keys wins, and case does not matter.
fn leniently<'a>(object: &'a Value, name: &str) -> &'a Value {
    let members = object.as_object().into_iter().flatten();
    members
        .filter(|(key, _)| key.eq_ignore_ascii_case(name))
        .map(|(_, value)| value)
        .next_back()
        .unwrap_or(&Value::Null)
}

fn forwarded(message: &Message) -> Option<Value> {
    serde_json::from_slice(&on_one_line(message.bytes.clone())).ok()
}

/// What is forwarded means to its reader what it meant to the gate.
pub fn mcp(input: &[u8]) {
    let all = match message::read(&Payload::Small(Bytes::copy_from_slice(input)), &Default::default()) {
        Delivery::One(one) => vec![one],
        Delivery::Batch(batch) => batch,
    };
    for incoming in all {
        match incoming {
            Incoming::Malformed(reply) => assert!(serde_json::from_str::<Value>(&reply).unwrap()["error"].is_object()),
            Incoming::Passing(passing) => {
                let Some(sent) = forwarded(&passing) else { continue };
                assert!(!leniently(&sent, "method").as_str().unwrap_or("").eq_ignore_ascii_case(message::CALL));
                let mut mirrored = Message::clone(&passing);
                mirrored.headers = headers::mirroring(&passing);
                assert_eq!(headers::mismatch(&mirrored, true), None);
            }
            Incoming::Call(call) => {
                let Some(sent) = forwarded(&call.message) else { continue };
                let params = leniently(&sent, "params");
                assert_eq!(leniently(params, "name"), &json!(call.tool));
                let args = Some(leniently(params, "arguments").clone()).filter(|args| !args.is_null());
                assert_eq!(args.unwrap_or(json!({})), serde_json::from_str::<Value>(call.args.as_str()).unwrap());
                assert_eq!(leniently(&sent, "id"), &serde_json::from_str::<Value>(&call.id.to_string()).unwrap());
            }
        }
    }
    let check = |line: Result<acp::wire::Line<'_>, _>| {
        for message in line.map_or(Vec::new(), |line| line.messages) {
            let Ok(sent) = serde_json::from_str(message.text) else { continue };
            assert_eq!(leniently(&sent, "method").as_str(), message.method.as_deref());
        }
    };
    acp::wire::each_line(input, check).unwrap();
}

/// Each event as it would be passed on.
fn events(stream: &[u8], size: usize) -> Option<Vec<Vec<u8>>> {
    let (mut parser, mut events) = (sse::Parser::new(&Path::new("").into()), Vec::new());
    stream.chunks(size).try_for_each(|chunk| parser.feed(chunk, &mut events)).ok()?;
    Some(events.into_iter().map(|event| event.encoded().flat_map(Result::unwrap).collect()).collect())
}

/// A stream reads the same however it is cut, and what is passed on reads as the same events.
pub fn sse(input: &[u8]) {
    let Some(whole) = events(input, usize::MAX) else { return };
    for size in [1, 2, 7] {
        assert_eq!(events(input, size).as_ref(), Some(&whole), "in pieces of {size}");
    }
    if let Some(again) = events(&whole.concat(), usize::MAX) {
        assert_eq!(without_comments(&again), without_comments(&whole));
    }
}

/// A comment means nothing, and may move from within an event to before it.
fn without_comments(events: &[Vec<u8>]) -> Vec<Vec<&[u8]>> {
    let means_something = |line: &&[u8]| line.first().is_some_and(|first| *first != b':');
    let lines = events.iter().map(|event| Vec::from_iter(event.split(|byte| *byte == b'\n').filter(means_something)));
    lines.filter(|lines| !lines.is_empty()).collect()
}
