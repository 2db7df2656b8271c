//! A caller whom the person lets answer for itself. The leave is in the signed rules, and nowhere else.

use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::Call;
use countersign_core::id::Digest;
use countersign_core::verdict::{Case, Verdict};

use crate::Sandbox;
use crate::decide::Hearing;
use crate::link::{Clocks, Contact};
use crate::rulebook::Rulebook;

/// The person's name for the holder of `key`, if it may answer in their place.
///
/// That is only so for a call that would ask and that no stricter rule concerns, and it lapses as an `allow` does.
pub fn entitled(sandbox: &Sandbox, key: Digest, hearing: &Hearing, args: &Arguments) -> Option<String> {
    let rulebook = Rulebook::of(sandbox).ok()??;
    let (header, request) = (rulebook.header(), &hearing.request);
    let (name, _) = header.callers.iter().find(|(_, granted)| **granted == key)?;
    let in_contact = || Contact::of(sandbox).is_within(Duration::from_secs(header.offline_seconds));
    let clocks = Clocks::of(sandbox);
    let is_fresh = clocks.later() < header.expires && (sandbox.is_local || in_contact());
    let case = Case {
        call: &Call { action: request.call.action.clone(), args: args.clone() },
        parts: &request.parts,
        origin: &request.origin,
        invite: Some(sandbox.token.invite),
        session: request.origin.session_key(sandbox.id),
        now: clocks.later(),
        honour_allow: false,
        use_defaults: false,
    };
    let found = rulebook.find(sandbox, &case, request.sight.definition.as_ref()).ok()??;
    let judgement = clocks.judge(&case, &found.rules);
    let is_open = hearing.needs_a_person() && judgement.verdict == Verdict::Ask && !judgement.needs_a_person();
    (is_fresh && is_open).then(|| name.clone())
}
