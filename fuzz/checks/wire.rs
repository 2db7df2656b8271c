//! What crosses the network: tokens, frames and letters.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use countersign_core::id::{Digest, InviteId, KeyId, SealKey};
use countersign_core::keys::PublicKeys;
use countersign_core::log::Entry;
use countersign_core::message::{Decision, Event, Outcome, Record, Request, ToApprover};
use countersign_core::policy::Route;
use countersign_core::rule::RuleIndex;
use countersign_core::signed::Signed;
use countersign_core::token::Token;
use countersign_inbox::{Received, Sender, view};
use countersign_relay::poll_input::Input;
use countersign_wire::pieces::{self, Joiner};
use countersign_wire::protocol::{FromRelay, ToRelay, decode, encode};
use countersign_wire::{address, poll};
use futures_util::{FutureExt, StreamExt, stream};

use super::calls::judged;
use super::{assert_visible, read_stably};

/// A token has one spelling, and so has the address in it.
pub fn tokens(input: &[u8]) {
    // No fuzzer would find the check bytes, so the input is also tried as what they check.
    let checked = format!("cs1_{}", URL_SAFE_NO_PAD.encode([input, &Digest::of(input).0[..4]].concat()));
    let text = String::from_utf8_lossy(input);
    for text in [&*text, &checked] {
        if let Ok(token) = Token::decode(text) {
            assert!(text.contains(token.encode().as_str()));
        }
    }
    if let Ok(normal) = address::normalize(&text) {
        assert_eq!(address::normalize(&normal).unwrap(), normal);
        assert_eq!(address::normalize(address::web_url(&normal).unwrap().as_str()).unwrap(), normal);
    }
}

/// Frames, the pieces of a WebSocket and the bodies of long polling all read back as they were written.
pub fn frames(input: &[u8]) {
    let frame = Bytes::copy_from_slice(input);
    if let Ok((head, body)) = decode::<ToRelay>(&frame) {
        let written = encode(&head, &body);
        let (head, again) = decode::<ToRelay>(&written).unwrap();
        assert_eq!((encode(&head, &again), again), (written, body));
    }
    let head = input.split(|byte| *byte == b'\n').next().unwrap();
    read_stably::<FromRelay>(head);
    read_stably::<poll::Challenge>(head);
    read_stably::<poll::PollRequest>(head);
    read_stably::<poll::Receipt>(head);

    if let Some(frames) = poll::frames(frame.clone()) {
        let mut body = Vec::new();
        frames.iter().for_each(|frame| poll::append(&mut body, frame));
        assert_eq!(body, input);
    }
    let chunk_bytes = input.last().map_or(1, |byte| usize::from(*byte) + 1);
    let posted = posted_frames(input, chunk_bytes).now_or_never().unwrap();
    assert_eq!(posted.filter(|frames| frames.len() <= poll::BATCH_FRAMES + 1), poll::frames(frame.clone()));
    assert!(input.starts_with(&chunked(input, chunk_bytes).line().now_or_never().unwrap().unwrap()));

    let mut joiner = Joiner::default();
    let joined =
        Vec::from_iter(pieces::split(frame.clone(), chunk_bytes).filter_map(|piece| joiner.add(&piece).unwrap()));
    assert_eq!(joined.concat(), input);
    if let Ok(Some(whole)) = joiner.add(input) {
        assert_eq!(whole, input[1..]);
    }
}

fn chunked(body: &[u8], chunk_bytes: usize) -> Input {
    let chunks = Vec::from_iter(body.chunks(chunk_bytes).map(|chunk| Some(Bytes::copy_from_slice(chunk))));
    Input::new(stream::iter(chunks).boxed())
}

/// As the relay reads them.
async fn posted_frames(body: &[u8], chunk_bytes: usize) -> Option<Vec<Bytes>> {
    let (mut input, mut frames) = (chunked(body, chunk_bytes), Vec::new());
    while let Some(length) = input.length().await.ok()? {
        frames.push(input.exactly(length).await.ok()?.into());
    }
    Some(frames)
}

/// Whoever holds a token can sign any letter, so the approver must be able to judge, show and keep whatever parses.
pub fn letters(input: &[u8]) {
    if let Ok(signed) = Signed::from_bytes(input) {
        assert_eq!(signed.to_bytes(), input);
    }
    read_stably::<Decision>(input);
    read_stably::<Entry>(input);
    match read_stably(input) {
        Some(ToApprover::Request { request, .. }) => receive(&request),
        Some(ToApprover::Events { events, .. }) => events.into_iter().for_each(|event| {
            if let Ok(Event::Call(record)) = serde_json::from_str(event.get()) {
                keep(*record);
            }
        }),
        _ => {}
    }
    read_stably(input).iter().for_each(show);
}

fn receive(sent: &serde_json::value::RawValue) {
    let sandbox = PublicKeys { id: KeyId([0; 32]), seal: SealKey([0; 32]) };
    match Received::read(
        sent,
        Sender { sandbox, invite: InviteId([0; 8]), route: Route::Url(String::new()), answers_roll_call: false },
    ) {
        Ok(received) => show(&received.request),
        Err(why) => assert_visible(&why.to_string()),
    }
}

fn show(request: &Request) {
    let _ = judged(&request.call, &request.parts, &request.origin, &RuleIndex::default());
    let shown = view::CallView::of(request, &[], &Default::default(), view::Room::TERMINAL);
    assert_visible(&view::as_text(request, &[]));
    for row in shown.rows.iter().chain(view::pages(request, &[], &Default::default()).iter().flatten()) {
        assert_visible(&row.label);
        // The view adds this mark itself, to keep right-to-left words in order.
        assert_visible(&row.text().replace('\u{200e}', ""));
    }
    keep(request.record(Outcome::Cancelled));
}

fn keep(record: Record) {
    let masked = record.masked();
    assert_visible(&masked.call.action.summary());
    assert!(read_stably::<Record>(countersign_core::to_json(&masked).as_bytes()).is_some());
}
