//! A caller whom the person lets answer for itself. The leave is in the signed rules, and nowhere else.

use countersign_core::arguments::Arguments;
use countersign_core::call::Call;
use countersign_core::id::Digest;
use countersign_core::verdict::Verdict;

use crate::Sandbox;
use crate::decide::Hearing;
use crate::rulebook::Rulebook;
use crate::standing::{freshness, plain_case};

/// The person's name for the holder of `key`, if it may answer in their place.
///
/// That is only so for a call that would ask and that no stricter rule concerns, and it lapses as an `allow` does.
pub fn entitled(sandbox: &Sandbox, key: Digest, hearing: &Hearing, args: &Arguments) -> Option<String> {
    let rulebook = Rulebook::of(sandbox).ok()??;
    let (header, request) = (rulebook.header(), &hearing.request);
    let (name, _) = header.callers.iter().find(|(_, granted)| **granted == key)?;
    let (clocks, is_fresh) = freshness(header, sandbox);
    let call = Call { action: request.call.action.clone(), args: args.clone() };
    let case = plain_case(sandbox, request, &call, clocks);
    let found = rulebook.find(sandbox, &case, request.sight.definition.as_ref()).ok()??;
    let judgement = clocks.judge(&case, &found.rules);
    let is_open = hearing.needs_a_person() && judgement.verdict == Verdict::Ask && !judgement.needs_a_person();
    (is_fresh && is_open).then(|| name.clone())
}
