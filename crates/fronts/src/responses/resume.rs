//! Matches a request's `mcp_approval_response` items to the calls that wait for them. If any is amiss, none counts.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use countersign_core::id::Nonce;
use countersign_core::message::MAX_REASON_CHARACTERS;
use countersign_core::text::one_line;
use countersign_home::now;

use super::asking::Say;
use super::calls::{APPROVAL_REQUEST, APPROVAL_RESPONSE};
use super::fault::Fault;
use super::object::Object;
use super::request::Request;
use super::servers::Server;
use super::store::{Claim, Found, Progress, Store, Thread};

const ID_START: &str = "mcpr_cs";
const ANSWERED: &str = "has been answered already";

pub struct Resumption {
    pub claim: Box<Claim>,
    /// By the call's place in the pause.
    pub says: BTreeMap<usize, Say>,
    /// The upstream has the paused response, so the request need not repeat it.
    pub is_chained: bool,
    /// Where in the input the answers belong.
    pub place: usize,
}

pub fn approval_id(pause: Nonce, index: usize) -> String {
    format!("{ID_START}{pause}_{index}")
}

fn parse(id: &str) -> Option<(Nonce, usize)> {
    let (pause, index) = id.strip_prefix(ID_START)?.split_once('_')?;
    Some((pause.parse().ok()?, index.parse().ok()?)).filter(|(pause, index)| approval_id(*pause, *index) == id)
}

fn refused(code: &str, id: &str, why: &str) -> Fault {
    let why = format!("the approval request “{}” {why}, so this request ran nothing", one_line(id, 80));
    Fault::new(StatusCode::BAD_REQUEST, code, why)
}

fn unknown(id: &str) -> Fault {
    refused("unknown_approval", id, "is not one that the gate gave this caller")
}

fn answered_id(answer: &Object) -> String {
    answer.text("approval_request_id").unwrap_or_default()
}

/// With their places. An answer that the model has spoken after is only part of the conversation's past.
fn new_answers(input: &[Object]) -> Vec<(usize, &Object)> {
    let is_answer = |item: &&Object| item.kind() == APPROVAL_RESPONSE;
    let Some(last) = input.iter().rev().find(is_answer) else { return Vec::new() };
    let pause_of = |id: String| parse(&id).map(|(pause, _)| pause);
    let pause = pause_of(answered_id(last));
    let is_models = |item: &Object| match item.kind().as_str() {
        APPROVAL_REQUEST => false,
        kind => kind.ends_with("_call") || kind == "reasoning" || item.text("role").as_deref() == Some("assistant"),
    };
    let is_of_pause = |item: &Object| item.kind() == APPROVAL_REQUEST && item.text("id").and_then(pause_of) == pause;
    let start = input.iter().rposition(is_models).max(input.iter().position(is_of_pause)).unwrap_or(0);
    input.iter().enumerate().skip(start).filter(|(_, item)| is_answer(item)).collect()
}

/// `None` if the request takes up no pause.
pub fn find(
    store: &Store,
    request: &Request,
    thread: &Thread,
    servers: &[Server],
) -> Result<Option<Resumption>, Fault> {
    let answers = new_answers(&request.input);
    let named = answers.first().map(|(_, answer)| answered_id(answer));
    let id = match (&named, thread.pause) {
        (Some(named), _) => parse(named).ok_or_else(|| unknown(named))?.0,
        (None, Some(id)) => id,
        (None, None) => return Ok(None),
    };
    let claim = match (store.claim(id)?, &named) {
        (Found::Claimed(claim), _) => claim,
        (Found::Busy, _) => {
            let id = named.unwrap_or_else(|| approval_id(id, 0));
            return Err(refused("repeated_approval", &id, "is being answered by another request"));
        }
        (Found::Nothing, Some(named)) => return Err(unknown(named)),
        (Found::Nothing, None) => return Ok(None),
    };
    let pause = &claim.pause;
    if pause.is_resumed && named.is_none() && request.conversation.is_some() {
        return Ok(None);
    }
    let is_chained =
        request.anchor().is_some_and(|anchor| anchor == pause.conversation.as_ref().unwrap_or(&pause.response));
    let mut says = BTreeMap::new();
    for (_, answer) in &answers {
        let (index, say) = check(answer, &claim, request, is_chained)?;
        if says.insert(index, say).is_some() {
            return Err(refused("repeated_approval", &answered_id(answer), "is answered twice"));
        }
    }
    for (index, held) in pause.held.iter().enumerate() {
        let is_same_server = |server: &Server| server.label == held.wanted.label && server.address == held.server;
        if held.is_offered && !says.contains_key(&index) {
            let why = if pause.is_resumed { ANSWERED } else { "needs an answer too" };
            return Err(refused("missing_approval", &approval_id(id, index), why));
        }
        if !servers.iter().any(is_same_server) {
            let why = "is for a server that is not among `tools` at the same address";
            return Err(refused("mismatched_approval", &approval_id(id, index), why));
        }
    }
    let place = answers.first().filter(|_| !is_chained).map_or(0, |(place, _)| *place);
    Ok(Some(Resumption { claim, says, is_chained, place }))
}

fn check(answer: &Object, claim: &Claim, request: &Request, is_chained: bool) -> Result<(usize, Say), Fault> {
    let (id, pause) = (answered_id(answer), &claim.pause);
    let (_, index) = parse(&id).filter(|(pause, _)| *pause == claim.id).ok_or_else(|| unknown(&id))?;
    let held = pause.held.get(index).filter(|held| held.is_offered).ok_or_else(|| unknown(&id))?;
    let (_, name) = pause.caller.clone().filter(|(key, _)| Some(*key) == request.caller).ok_or_else(|| unknown(&id))?;
    if pause.is_resumed {
        return Err(refused("repeated_approval", &id, ANSWERED));
    }
    let is_its_request = |item: &&Object| item.kind() == APPROVAL_REQUEST && item.text("id").as_ref() == Some(&id);
    let copies: Vec<_> = request.input.iter().filter(is_its_request).collect();
    if copies.is_empty() && !is_chained {
        return Err(refused(
            "mismatched_approval",
            &id,
            "is not in the input, nor in the response that this continues",
        ));
    }
    let is_rewritten = answer.raw("arguments").is_some();
    if is_rewritten || !copies.iter().all(|copy| held.wanted.is_shown_by(copy)) {
        return Err(refused("mismatched_approval", &id, "was for another server, tool or arguments"));
    }
    let reason: Option<String> = answer.read("reason", "a string")?;
    if reason.as_ref().is_some_and(|reason| reason.chars().count() > MAX_REASON_CHARACTERS) {
        return Err(Fault::bad_request("an approval's `reason` may have 4,000 characters at most"));
    }
    match answer.get("approve").ok_or_else(|| Fault::bad_request("`approve` must be true or false"))? {
        true if matches!(held.progress, Progress::Waiting) && pause.expires <= now() => {
            Err(refused("stale_approval", &id, "has expired and can now only be declined"))
        }
        true => Ok((index, Say::Yes)),
        false => Ok((index, Say::No { name, reason })),
    }
}
