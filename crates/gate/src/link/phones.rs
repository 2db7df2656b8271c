//! A link's dealings with the person's phones. They hear of requests and of the ends of turns, and of no other history.

use std::path::{Path, PathBuf};

use countersign_core::id::CallId;
use countersign_core::keys::Purpose;
use countersign_core::message::{Authority, Choice, Decision, Event, Request};
use countersign_core::phone::{PhoneDecision, Report};
use countersign_core::rule_set::Header;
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

    /// Returns whether the batch has an answer that may have been remembered here.
    pub fn report_to_phones(&mut self, sandbox: &Sandbox, batch: &Path) -> bool {
        let mut remembers = false;
        if self.phones.is_empty() {
            return remembers;
        }
        for event in journal::read(batch).unwrap_or_default() {
            let Ok(mut event) = serde_json::from_str::<Event>(event.get()) else { continue };
            if self.hides_prompts {
                event.forget_prompts();
            }
            match event {
                Event::Call(record) if wait::was_asked_here(sandbox, record.id) => {
                    remembers |= matches!(
                        record.outcome.authority(),
                        Some(Authority::Person { choice: Choice::Session | Choice::Always, .. })
                    );
                    self.report(record.id, Report::Closed(record));
                }
                Event::Finished(turn) if turn.is_news() => self.report(turn.id, Report::Finished(turn)),
                _ => {}
            }
        }
        remembers
    }
}

fn first_answer(sandbox: &Sandbox, request: CallId) -> PathBuf {
    sandbox.path(USED).join(format!("{request}.answer"))
}

/// A device repeats its answer when it is asked again, but may be shut by then, and another be the only one that is on.
/// So where there is a phone the first is kept, in case it has come between an agent's tries.
pub fn keep_answer(sandbox: &Sandbox, request: CallId, signed: &Signed) {
    let is_the_persons = |decision: Decision| matches!(decision.outcome.authority(), Some(Authority::Person { .. }));
    if counts_beside_a_phone(sandbox, signed)
        && wait::was_asked_here(sandbox, request)
        && signed.unverified().is_ok_and(is_the_persons)
        && let Err(error) = files::create_once(&first_answer(sandbox, request), &signed.to_bytes())
    {
        tracing::warn!(%request, "an answer is not kept: {error}");
    }
}

pub fn kept_answer(sandbox: &Sandbox, request: CallId) -> Option<Signed> {
    let signed = Signed::from_bytes(&std::fs::read(first_answer(sandbox, request)).ok()?).ok()?;
    counts_beside_a_phone(sandbox, &signed).then_some(signed)
}

fn counts_beside_a_phone(sandbox: &Sandbox, signed: &Signed) -> bool {
    let Ok(Some(rules)) = Rulebook::of(sandbox) else { return false };
    let Header { devices, phones, .. } = rules.header();
    let is_a_computers = || {
        let signer = signed.verified_json(Purpose::Letter { to: sandbox.id() });
        signer.is_ok_and(|(signer, _)| devices.iter().any(|device| device.id == signer))
    };
    !phones.is_empty() && (is_a_computers() || PhoneDecision::open(signed, sandbox.id(), phones).is_ok())
}
