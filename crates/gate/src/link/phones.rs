//! A link's dealings with the person's phones. They hear of requests and of the ends of turns, and of no other history.

use std::path::{Path, PathBuf};

use countersign_core::id::CallId;
use countersign_core::message::{Authority, Decision, Event, Request};
use countersign_core::phone::{PhoneDecision, Report};
use countersign_core::signed::Signed;
use countersign_home::{files, now};

use super::upload::{Outgoing, Upload};
use crate::earlier::USED;
use crate::rulebook::{self, Rulebook};
use crate::{Sandbox, journal, wait};

impl Upload {
    pub fn ask_phones(&mut self, sandbox: &Sandbox, outgoing: &Outgoing) {
        if !self.phones.is_empty()
            && let Ok(request) = serde_json::from_str::<Request>(outgoing.json.get())
            && let Some(grounds) = rulebook::grounds(sandbox, &request)
        {
            self.report(request.id, Report::Request { request: outgoing.json.clone(), sent: now(), grounds });
        }
    }

    pub fn report_to_phones(&mut self, sandbox: &Sandbox, batch: &Path) {
        if self.phones.is_empty() {
            return;
        }
        for event in journal::read(batch).unwrap_or_default() {
            let Ok(mut event) = serde_json::from_str::<Event>(event.get()) else { continue };
            if self.hides_prompts {
                event.forget_prompts();
            }
            match event {
                Event::Call(record) if wait::was_asked_here(sandbox, record.id) => {
                    self.report(record.id, Report::Closed(record));
                }
                Event::Finished(turn) if turn.is_news() => self.report(turn.id, Report::Finished(turn)),
                _ => {}
            }
        }
    }
}

fn first_answer(sandbox: &Sandbox, request: CallId) -> PathBuf {
    sandbox.path(USED).join(format!("{request}.answer"))
}

/// A computer repeats its answer when it is asked again, and a phone may be shut by then. So the first is kept, in case
/// it has come between an agent's tries.
pub fn keep_answer(sandbox: &Sandbox, request: CallId, signed: &Signed) {
    let is_the_persons = |decision: Decision| matches!(decision.outcome.authority(), Some(Authority::Person { .. }));
    if Rulebook::of(sandbox).is_ok_and(|rules| rules.is_some_and(|rules| !rules.header().phones.is_empty()))
        && wait::was_asked_here(sandbox, request)
        && signed.unverified().is_ok_and(is_the_persons)
        && let Err(error) = files::create_once(&first_answer(sandbox, request), &signed.to_bytes())
    {
        tracing::warn!(%request, "an answer is not kept: {error}");
    }
}

/// If a phone was the first to answer.
pub fn kept_answer(sandbox: &Sandbox, request: CallId) -> Option<Signed> {
    let signed = Signed::from_bytes(&std::fs::read(first_answer(sandbox, request)).ok()?).ok()?;
    let rules = Rulebook::of(sandbox).ok()??;
    PhoneDecision::open(&signed, sandbox.id(), &rules.header().phones).is_ok().then_some(signed)
}
