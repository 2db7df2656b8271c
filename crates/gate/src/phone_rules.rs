//! What was remembered on a phone. The sandbox keeps the signed answers, since no computer may be on to sign a rule set.

use std::borrow::Cow;
use std::io::Write;

use countersign_core::call::{Action, SessionKey};
use countersign_core::files::Unseen;
use countersign_core::id::{Digest, Nonce};
use countersign_core::memory;
use countersign_core::message::Event;
use countersign_core::phone::{PhoneDecision, Remembered};
use countersign_core::rule::{Rule, RuleIndex, Subject};
use countersign_core::rule_set::Header;
use countersign_core::signed::Signed;
use countersign_core::time::Timestamp;
use countersign_core::verdict::{self, Case, Rules, Verdict};
use countersign_home::files::{self, FileContext};
use countersign_home::now;

use crate::earlier::USED;
use crate::held::HeldCall;
use crate::{Refusal, Sandbox, journal};

/// A line for each answer. It lies among the marks, which are swept once no such rule can be in force.
fn file_name(session: SessionKey) -> String {
    format!("{}.phone", Digest::of_json(&session))
}

/// Keeps an answer that has just been used, if it remembers no more than the dialog would have offered.
pub fn keep(held: &HeldCall, decision: &Signed, remembered: &Remembered) -> Result<(), Refusal> {
    let (sandbox, origin, at) = (&held.sandbox, &held.request.origin, now());
    if (&remembered.agent, &remembered.session) != (&origin.agent, &origin.session) || !is_offered(held, remembered) {
        tracing::warn!(request = %held.request.id, "a phone's answer counts only once: it names what was not offered");
        return Ok(());
    }
    // First, so that no rule holds here that the person's computers will not hear of.
    journal::append(sandbox, &Event::Remembered { decision: decision.clone(), at })?;
    if let Some(session) = origin.session_key(sandbox.id()) {
        let (path, line) = (sandbox.path_in(USED, file_name(session))?, countersign_core::to_json(&(at, decision)));
        let opened = files::private().create(true).append(true).open(&path);
        opened.and_then(|mut file| file.write_all(format!("\n{line}").as_bytes())).doing("write", &path)?;
    }
    Ok(())
}

fn is_offered(held: &HeldCall, remembered: &Remembered) -> bool {
    let (request, Some(terms)) = (&held.request, held.judged.terms()) else { return false };
    let case = Case {
        invite: Some(held.sandbox.token.invite),
        session: request.origin.session_key(held.sandbox.id()),
        ..Case::new(&request.call, &request.parts, &request.origin, now())
    };
    let judgement = &held.judged.judgement;
    if judgement.verdict > if remembered.lasting.is_some() { Verdict::Ask } else { Verdict::AskSession } {
        return false;
    }
    // A rule that has come since the phone was asked may have closed a part that it was shown as open.
    let with_no_rules = verdict::judge(&case, &terms, &RuleIndex::default(), &Unseen);
    let mut offers = [judgement, &with_no_rules].map(|one| memory::offers(&case, &terms, one, Nonce([0; 16]))).concat();
    if let Some(listed) = &request.sight.listed {
        offers.retain_mut(|offer| offer.limit_to(listed));
    }
    let is_same = |wanted: &Subject, offered: &Subject| match (wanted, offered, &request.call.action) {
        // A long line is known by a digest, whose salt the phone drew.
        (Subject::Line(line), Subject::Line(_), Action::Shell { command, .. }) => line.matches(command),
        _ => wanted == offered,
    };
    let offered = || offers.iter().flat_map(|offer| &offer.subjects);
    remembered.subjects.iter().all(|wanted| offered().any(|offered| is_same(wanted, offered)))
}

/// The rules of `session`, from the phones that are still the person's.
pub fn of(sandbox: &Sandbox, header: &Header, session: Option<SessionKey>) -> Vec<Rule> {
    let Some(session) = session.filter(|_| !header.phones.is_empty()) else { return Vec::new() };
    let text = std::fs::read_to_string(sandbox.path(USED).join(file_name(session))).unwrap_or_default();
    let rules_in = |line: &str| {
        let (used, signed) = serde_json::from_str::<(Timestamp, Signed)>(line).ok()?;
        let (_, PhoneDecision { decision, remembered }) =
            PhoneDecision::open(&signed, sandbox.id(), &header.phones).ok()?;
        // The time is not signed, and the request's end is.
        Some(remembered?.rules(&decision.binding, header.invite, used.min(decision.binding.expires)))
    };
    text.lines().filter_map(rules_in).flatten().filter(|rule| !header.forgotten.contains(&rule.id)).collect()
}

/// Signed rules, and those from phones.
pub struct Together<'a>(pub &'a dyn Rules, pub Vec<Rule>);

impl Rules for Together<'_> {
    fn for_case(&self, case: &Case<'_>) -> Cow<'_, RuleIndex> {
        let mut rules = self.0.for_case(case).into_owned();
        for rule in &self.1 {
            rules.add(rule.clone());
        }
        Cow::Owned(rules)
    }
}
