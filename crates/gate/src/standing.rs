//! What the sandbox's copy of the rules says about a call at this moment.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::Call;
use countersign_core::content::OnSecret;
use countersign_core::definition::Pin;
use countersign_core::id::RuleId;
use countersign_core::message::{Authority, Check, Request};
use countersign_core::part::Part;
use countersign_core::policy::Unattended;
use countersign_core::rule::{Effect, Rule, Subject};
use countersign_core::rule_set::Header;
use countersign_core::verdict::{Case, Verdict};

use crate::link::{Clocks, was_in_contact};
use crate::rulebook::Rulebook;
use crate::{Refusal, Sandbox, parts};

#[derive(Default)]
pub(crate) struct Standing {
    /// `None` if the call needs a person.
    pub settled: Option<Result<Authority, Refusal>>,
    /// The rule that settles it was made by the answer to this very request.
    pub by_own_answer: bool,
    /// A rule allows it by name, and might not if the tool's definition were known.
    pub turns_on_definition: bool,
    /// A rule denies this tool or server, whatever the arguments.
    pub is_denied_outright: bool,
    /// The person has stopped everything, and that is what settles it.
    pub is_stopped: bool,
    /// The rules allow it, stopped or not.
    pub is_allowed_by_rules: bool,
    pub rules: Vec<RuleId>,
    pub trials: Vec<(RuleId, Effect)>,
    rulebook: Option<Arc<Rulebook>>,
}

impl Standing {
    /// Also completes the request, with what the rules say about links, secrets and pins.
    pub fn at_first(sandbox: &Sandbox, request: &mut Request, unscreened: Option<&Arguments>) -> Result<Self, Refusal> {
        if let Some(rulebook) = Rulebook::of(sandbox)? {
            parts::add_aliases(&mut request.parts, &rulebook.header().bound_folders, &request.origin);
            if rulebook.header().on_secret == OnSecret::Off {
                request.parts.retain(|part| !matches!(part, Part::Secret { .. }));
            }
            let (standing, pins) = Self::by(rulebook, sandbox, request, unscreened)?;
            request.sight.pins = pins;
            return Ok(standing);
        }
        Ok(Self::default())
    }

    pub fn of(sandbox: &Sandbox, request: &Request, unscreened: Option<&Arguments>) -> Result<Self, Refusal> {
        let Some(rulebook) = Rulebook::of(sandbox)? else { return Ok(Self::default()) };
        Ok(Self::by(rulebook, sandbox, request, unscreened)?.0)
    }

    /// Fails if everything is stopped, or if rules that have come since deny the call.
    pub fn check_again(
        &self,
        sandbox: &Sandbox,
        request: &Request,
        unscreened: Option<&Arguments>,
        is_just_judged: bool,
    ) -> Result<(), Refusal> {
        let rulebook = if is_just_judged { self.rulebook.clone() } else { Rulebook::of(sandbox)? };
        let Some(rulebook) = rulebook else { return Ok(()) };
        if rulebook.header().is_stopped {
            return Err(Refusal::Denied(Authority::stop()));
        }
        if self.rulebook.as_ref().is_some_and(|judged_by| Arc::ptr_eq(judged_by, &rulebook)) {
            return Ok(());
        }
        match Self::by(rulebook, sandbox, request, unscreened)?.0.settled {
            Some(Err(denial @ Refusal::Denied(Authority::Rule { .. }))) => Err(denial),
            _ => Ok(()),
        }
    }

    pub fn header(&self) -> Option<&Header> {
        self.rulebook.as_deref().map(Rulebook::header)
    }

    fn by(
        rulebook: Arc<Rulebook>,
        sandbox: &Sandbox,
        request: &Request,
        unscreened: Option<&Arguments>,
    ) -> Result<(Self, Vec<Pin>), Refusal> {
        let header = rulebook.header();
        let (clocks, is_fresh) = freshness(header, sandbox);
        let real = unscreened.map(|args| Call { action: request.call.action.clone(), args: args.clone() });
        let plain = plain_case(sandbox, request, real.as_ref().unwrap_or(&request.call), clocks);
        let case = Case { honour_allow: is_fresh, use_defaults: header.defaults, ..plain };
        let Some(found) = rulebook.find(sandbox, &case, request.sight.definition.as_ref())? else {
            return Ok((Self { rulebook: Some(rulebook), ..Self::default() }.unless_stopped(), Vec::new()));
        };
        let judgement = clocks.judge(&case, &found.rules);
        let by = || judgement.rule.map_or(Authority::Defaults, |rule| found.authority(rule));
        let secret = request.parts.iter().find(|part| matches!(part, Part::Secret { .. }));
        let settled = match (judgement.verdict, header.unattended.filter(|_| is_fresh), secret) {
            (Verdict::Harmless | Verdict::Allow, ..) => Some(Ok(by())),
            (Verdict::Deny, ..) => Some(Err(Refusal::Denied(by()))),
            (_, unattended, Some(secret)) if unattended.is_some() || header.on_secret == OnSecret::Refuse => {
                Some(Err(Refusal::by_check(Check::Content, secret)))
            }
            (Verdict::Ask, Some(Unattended::Allow), _) if !judgement.needs_a_person() => {
                Some(Ok(Authority::Unattended))
            }
            (_, Some(_), _) => Some(Err(Refusal::Denied(Authority::Unattended))),
            (_, None, _) => None,
        };
        let deciding = || judgement.parts.iter().filter_map(|finding| finding.rule);
        let standing = Self {
            is_stopped: false,
            is_allowed_by_rules: matches!(settled, Some(Ok(_))),
            settled,
            rules: Vec::from_iter(BTreeSet::from_iter(deciding().map(|rule| rule.id))),
            by_own_answer: deciding().any(|rule| rule.made_for == Some(request.id)),
            turns_on_definition: deciding().any(is_bound_to_definition),
            is_denied_outright: deciding().any(denies_outright),
            trials: judgement.trials.iter().map(|rule| (rule.id, rule.effect)).collect(),
            rulebook: Some(rulebook.clone()),
        };
        let pins = if standing.settled.is_none() { found.pins.clone() } else { Vec::new() };
        Ok((standing.unless_stopped(), pins))
    }

    fn unless_stopped(self) -> Self {
        if !self.header().is_some_and(|header| header.is_stopped) {
            return self;
        }
        let settled = Some(Err(Refusal::Denied(Authority::stop())));
        Self { settled, is_stopped: true, by_own_answer: false, rules: Vec::new(), trials: Vec::new(), ..self }
    }
}

/// With whether the copy is recent enough to allow anything.
pub(crate) fn freshness(header: &Header, sandbox: &Sandbox) -> (Clocks, bool) {
    let in_contact = || was_in_contact(sandbox, Duration::from_secs(header.offline_seconds));
    let clocks = Clocks::of(sandbox);
    (clocks, clocks.later() < header.expires && (sandbox.is_local || in_contact()))
}

/// A case that neither an `allow` nor a default can settle.
pub(crate) fn plain_case<'a>(sandbox: &Sandbox, request: &'a Request, call: &'a Call, clocks: Clocks) -> Case<'a> {
    Case {
        call,
        parts: &request.parts,
        origin: &request.origin,
        invite: Some(sandbox.token.invite),
        session: sandbox.session_key(&request.origin),
        now: clocks.later(),
        honour_allow: false,
        use_defaults: false,
    }
}

fn is_bound_to_definition(rule: &Rule) -> bool {
    rule.effect == Effect::Allow
        && matches!(&rule.subject, Subject::Mcp(mcp) if !mcp.definitions.is_empty() || mcp.tool.as_literal().is_some())
}

fn denies_outright(rule: &Rule) -> bool {
    rule.effect == Effect::Deny && !matches!(&rule.subject, Subject::Mcp(mcp) if !mcp.args.is_empty())
}
