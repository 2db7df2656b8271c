//! What the gate does with each message from the client. Most pass as they are.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::calls;
use super::session::{Session, Turn};
use super::sink::Sink;
use super::trust::State;
use super::wire::message::{Delivery, INITIALIZE, Id, Incoming, LIST, Message, Passing};
use super::wire::payload::Payload;
use super::wire::reply;
use super::wire::sse::Event;

/// How long the handshake waits for the person to approve a server. Agents give up after 30 seconds.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
const DISCOVER: &str = "server/discover";
const LONGEST_BATCH_ITEM: usize = 64 << 20;

/// Returns once every message in `delivery` has its place in line.
pub async fn accept(session: &Arc<Session>, delivery: Delivery, sink: Sink) {
    let items = match delivery {
        Delivery::One(message) => return accept_one(session, message, sink).await,
        Delivery::Batch(items) => items,
    };
    // The server gets a batch's messages one by one, since some may be held and others not.
    let (inner, mut outgoing) = Sink::stream();
    tokio::spawn(async move {
        let mut answers = Vec::new();
        while let Some(next) = outgoing.recv().await {
            match next.event.data {
                Some(answer) if next.is_answer => answers.extend(answer.whole(LONGEST_BATCH_ITEM)),
                Some(data) if data.opening().is_some() => sink.send(data).await,
                _ => sink.offer(Event::keep_alive()),
            }
        }
        if !answers.is_empty() {
            sink.answer(Payload::Small([&b"["[..], &answers.join(&b','), b"]"].concat().into())).await;
        }
    });
    for item in items {
        accept_one(session, item, inner.clone()).await;
    }
}

async fn accept_one(session: &Arc<Session>, message: Incoming, sink: Sink) {
    let (turn, session) = (session.turn().await, session.clone());
    session.gate.trust.review(&session.gate);
    let is_held =
        |id: &Id| session.gate.holds.has(|caller| std::ptr::eq(&*caller.session, &*session) && caller.call.id == *id);
    let taken = message
        .message()
        .and_then(|message| message.id.as_ref())
        .filter(|id| is_held(id) && !matches!(message, Incoming::Call(_)));
    if let Some(id) = taken {
        return sink.answer(reply::error(Some(id), reply::INVALID_REQUEST, "Another request has the same id.")).await;
    }
    match message {
        Incoming::Malformed(error) => sink.answer(error).await,
        Incoming::Call(call) => drop(tokio::spawn(calls::serve(session, call, sink, turn))),
        Incoming::Passing(message) => drop(tokio::spawn(pass(session, message, sink, turn))),
    }
}

async fn pass(session: Arc<Session>, message: Passing, sink: Sink, turn: Turn) {
    let gate = &session.gate;
    if let Some(id) = message.cancels() {
        if gate.holds.cancel(|caller| caller.is(&session, &id)) {
            return;
        }
        // Forgetting a request closes its stream, which from 2026-07-28 is how it is cancelled.
        if session.board.forget(&id) && session.remote().is_some_and(|remote| !remote.has_handshake()) {
            return;
        }
    }
    if message.is_greeting() {
        session.keep_handshake(&message);
        let _ = tokio::time::timeout(HANDSHAKE_TIMEOUT, gate.trust.settled()).await;
    }
    let server = match gate.trust.state() {
        State::Trusted(server) => server,
        untrusted => return stand_in(&message, &untrusted.explanation(&gate.name).unwrap_or_default(), sink).await,
    };
    let Some(mut reply) = session.exchange(&server, &message, sink, turn, 0.0).await else { return };
    match (message.method.as_str(), &mut reply.event.data) {
        (LIST, Some(listing)) => gate.filter_listing(&session, &server, &message, listing),
        // The rules can change the list even if the server cannot.
        (INITIALIZE | DISCOVER, Some(greeting)) => {
            reply::amend(greeting, &["result", "capabilities", "tools"], |tools| {
                tools.as_object_mut().map(|tools| tools.insert("listChanged".into(), true.into()));
            })
        }
        _ => {}
    }
    session.deliver(&message, reply).await;
}

/// Plays a server that has nothing to offer yet, so that the client does not count a pending one as failed.
async fn stand_in(request: &Message, why: &str, sink: Sink) {
    let result = match request.method.as_str() {
        _ if request.id.is_none() => return,
        INITIALIZE => json!({
            "protocolVersion": request.params()["protocolVersion"],
            "capabilities": { "tools": { "listChanged": true } },
            "serverInfo": { "name": "countersign", "version": env!("CARGO_PKG_VERSION") },
            "instructions": format!("There are no tools until it is approved: {why}."),
        }),
        LIST => json!({ "tools": [] }),
        "ping" => json!({}),
        _ => {
            return sink
                .answer(reply::error(request.id.as_ref(), reply::NO_SUCH_METHOD, &format!("Not offered: {why}.")))
                .await;
        }
    };
    sink.answer(reply::result(request, result)).await;
}
