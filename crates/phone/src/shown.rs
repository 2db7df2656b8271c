//! The dialog's view of a request, in the page's types. Every string in it is safe to show.

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Origin};
use countersign_core::id::{CallId, KeyId};
use countersign_core::message::{Authority, Choice, Outcome, Record, Request};
use countersign_core::text::{first_line, one_line};
use countersign_core::time::Timestamp;
use countersign_core::turn::{Ending, Finished, kept_message};
use countersign_inbox::dialog::{ARMING_DELAY, DENY_DELAY, asker_line};
use countersign_inbox::phone::Pairing;
use countersign_inbox::remembering::Menu;
use countersign_inbox::view::{Background, CallView, Room, Row, summary};
use countersign_inbox::{Memory, Waiting};
use serde::Serialize;
use serde_json::{Value, json};

const NAME_CHARACTERS: usize = 60;
const CAUSE_CHARACTERS: usize = 200;
const FINISHED: &str = "finished";

/// A sandbox chooses its requests' ids, so one could choose another's.
pub fn key(sandbox: KeyId, id: CallId) -> String {
    format!("{sandbox} {id}")
}

fn name(text: &str) -> String {
    one_line(text, NAME_CHARACTERS)
}

pub fn standing(pairing: &Pairing) -> Value {
    let briefings = || pairing.briefing.iter();
    json!({
        "person": pairing.person,
        "relay": pairing.relay,
        "short_key": pairing.own.id.fingerprint(),
        "name": briefings().next().map(|briefing| name(&briefing.name)),
        "computers": Vec::from_iter(briefings().flat_map(|one| &one.computers).map(|computer| name(&computer.name))),
        "is_stopped": briefings().any(|briefing| briefing.is_stopped),
        "stops": Vec::from_iter(briefings().flat_map(|briefing| &briefing.stops)),
        "unreached": Vec::from_iter(briefings().flat_map(|briefing| &briefing.unreached).map(|invite| name(invite))),
    })
}

pub fn rows(rows: &[Row]) -> Value {
    let shown = |row: &Row| {
        let spans = Vec::from_iter(row.spans.iter().map(|span| (&span.text, span.is_marked)));
        json!({ "kind": row.kind, "label": row.label, "spans": spans })
    };
    rows.iter().map(shown).collect()
}

fn call(view: &CallView) -> Value {
    let risks = Vec::from_iter(view.risks.iter().map(|risk| risk.label()));
    json!({ "headline": view.headline, "risks": risks, "rows": rows(&view.rows), "shortened": view.shortened })
}

pub fn waiting(key: &str, waiting: &Waiting) -> Value {
    json!({
        "kind": "request",
        "key": key,
        "summary": waiting.summary(),
        "asker": waiting.asker_line(),
        "deadline": waiting.deadline,
    })
}

pub fn detail(waiting: &Waiting) -> Value {
    let answer = |&choice: &Choice| json!({ "choice": choice, "label": waiting.label(choice) });
    json!({
        "call": call(&waiting.call_view_in(Room::WINDOW)),
        "answers": Vec::from_iter(waiting.choices().iter().map(answer)),
        "reason_prompt": waiting.reason_prompt(),
        "wants_words": waiting.wants_words(),
        "choosers": waiting.choosers(),
        "arming_ms": ARMING_DELAY.as_millis() as u64,
        "deny_ms": DENY_DELAY.as_millis() as u64,
    })
}

fn menu<T: Serialize>(Menu { options, chosen }: Menu<T>) -> Value {
    let options = Vec::from_iter(options.iter().map(|(value, label)| json!({ "value": value, "label": label })));
    json!({ "options": options, "chosen": chosen })
}

pub fn remembered(waiting: &Waiting, memory: &Memory) -> Value {
    json!({
        "words": waiting.remembers(memory, false),
        "small_print": waiting.remembers_further(memory, false),
        "breadths": menu(waiting.breadths(memory, false)),
        "lives": menu(waiting.lives(memory)),
    })
}

fn who_decided(pairing: &Pairing, by: &Authority) -> String {
    let mut computers = pairing.briefing.iter().flat_map(|briefing| &briefing.computers);
    match by {
        Authority::Person { device, .. } if *device == pairing.own.id => "on this phone".into(),
        Authority::Person { device, .. } => match computers.find(|computer| computer.keys.id == *device) {
            Some(computer) => format!("on {}", name(&computer.name)),
            None => "on another phone".into(),
        },
        Authority::Rule { .. } => "by a rule".into(),
        Authority::Check { check, .. } => format!("by the {}", check.title()),
        _ => "without asking".into(),
    }
}

/// `at` is when it ended, by this phone's clock.
pub fn ended(key: &str, pairing: &Pairing, invite: &str, record: Record, at: Timestamp) -> Value {
    // It is kept for days.
    let Record { id, call, origin, outcome, .. } = record.masked();
    let by_whom = |done: &str, by| format!("{done} {}", who_decided(pairing, by));
    let (word, words) = match (&call.action, &outcome) {
        (Action::Reply { .. }, Outcome::Allowed(by)) => (outcome.word(), by_whom("Replied", by)),
        (Action::Reply { .. }, _) => (FINISHED, "Its turn ended".into()),
        (Action::Question { .. }, Outcome::Allowed(by)) => (outcome.word(), by_whom("Answered", by)),
        (Action::Question { .. }, Outcome::Denied(by)) => (outcome.word(), by_whom("Declined", by)),
        (Action::Plan { .. }, Outcome::Allowed(by)) => (outcome.word(), by_whom("Approved", by)),
        (Action::Plan { .. }, Outcome::Denied(by)) => (outcome.word(), by_whom("Sent back", by)),
        (_, Outcome::Allowed(by)) => (outcome.word(), by_whom("Allowed", by)),
        (_, Outcome::Denied(by)) => (outcome.word(), by_whom("Denied", by)),
        (_, Outcome::Unanswered | Outcome::Unreachable { .. }) => (outcome.word(), "It ran out of time".into()),
        (_, Outcome::Cancelled) => (outcome.word(), "The agent stopped waiting".into()),
        (_, Outcome::Failed { cause }) => (outcome.word(), format!("It failed: {}", one_line(cause, CAUSE_CHARACTERS))),
    };
    let is_by_this_phone =
        matches!(outcome.authority(), Some(Authority::Person { device, .. }) if *device == pairing.own.id);
    let headline = (word == FINISHED).then(|| Ending::Done.headline());
    Past { key, invite, at, outcome: word, words: &words, headline, is_by_this_phone }.of(id, call, origin)
}

/// Each turn's end takes the place of the one before it in its conversation.
pub fn finished(sandbox: KeyId, invite: &str, turn: Finished, at: Timestamp) -> Value {
    let Finished { id, origin, ending, message, .. } = turn;
    let key = origin.session_key(sandbox).map_or_else(|| key(sandbox, id), |session| session.to_string());
    let (outcome, words) = match ending {
        Ending::Failed => ("broke", "It stopped on an error"),
        Ending::Asks => ("broke", "Only its terminal can answer this"),
        Ending::Done | Ending::Closed => (FINISHED, "Its turn ended"),
    };
    let call = Call { action: Action::Reply { message: kept_message(&message) }, args: Arguments::default() };
    let headline = Some(ending.headline());
    Past { key: &key, invite, at, outcome, words, headline, is_by_this_phone: false }.of(id, call, origin)
}

/// Something that needs no answer any more.
struct Past<'a> {
    key: &'a str,
    invite: &'a str,
    at: Timestamp,
    outcome: &'a str,
    words: &'a str,
    /// In place of the request's own, which is a question.
    headline: Option<&'a str>,
    is_by_this_phone: bool,
}

impl Past<'_> {
    fn of(self, id: CallId, asked: Call, origin: Origin) -> Value {
        let Past { key, invite, at, outcome, words, headline, is_by_this_phone } = self;
        let request =
            Request { id, call: asked, parts: Vec::new(), origin, sight: Default::default(), made: at, expires: at };
        let mut view = CallView::of(&request, &[], &Background::default(), Room::WINDOW);
        view.headline = headline.map_or(view.headline, str::to_owned);
        let summary = match &request.call.action {
            Action::Reply { message } if !message.is_empty() => first_line(message, CAUSE_CHARACTERS),
            _ => summary(&request.call, &request.origin),
        };
        json!({
            "kind": "ended",
            "key": key,
            "summary": summary,
            "asker": asker_line(Some(invite), &request.origin),
            "at": at,
            "outcome": outcome,
            "words": words,
            "is_by_this_phone": is_by_this_phone,
            "call": call(&view),
        })
    }
}
