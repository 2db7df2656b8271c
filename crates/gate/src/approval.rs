//! Leave to run one call, and the call that it is exchanged for.

use std::sync::Arc;

use countersign_core::amendment;
use countersign_core::arguments::Arguments;
use countersign_core::call::Action;
use countersign_core::definition::Definition;
use countersign_core::id::CallId;
use countersign_core::message::{Authority, Check, Decision, Outcome, Request};
use countersign_core::part::Part;
use countersign_core::preflight::Observation;
use countersign_core::signed::Signed;
use countersign_core::verdict::{Ruling, Verdict};
use countersign_home::now;

use crate::earlier::State;
use crate::held::HeldCall;
use crate::{Asked, Checkpoint, Refusal, Sandbox, link};

/// A front may still refuse the call. History has it once the approval is spent or refused.
#[must_use]
pub struct Approval {
    held: Box<HeldCall>,
    by: Authority,
    /// The approver's, if it was asked at this checkpoint.
    decision: Option<Signed>,
}

impl Approval {
    pub(crate) fn new(held: HeldCall, by: Authority, decision: Option<Signed>) -> Self {
        Self { held: Box::new(held), by, decision }
    }

    pub fn by(&self) -> &Authority {
        &self.by
    }

    pub fn request(&self) -> &Request {
        &self.held.request
    }

    /// Whether the person's rules allow the call, or would without the defaults.
    pub fn is_by_rules(&self) -> bool {
        let judgement = &self.held.judged.judgement;
        match self.by {
            Authority::Rule { .. } => true,
            Authority::Defaults => judgement.verdict == Verdict::Harmless && !judgement.rests_on_defaults,
            _ => false,
        }
    }

    pub fn has_passed_a_checkpoint(&self) -> bool {
        self.held.earlier.is_some()
    }

    /// Whether a rule allows the MCP tool by name, and might not if its definition were known.
    pub fn turns_on_definition(&self) -> bool {
        self.held.request.sight.definition.is_none() && self.held.judged.judgement.turns_on_definition()
    }

    /// Asks anew, now that the tool's definition is known.
    pub fn with_definition(self, definition: Definition) -> Asked {
        let mut held = *self.held;
        for call in [Some(&mut held.request.call), held.unscreened.as_mut()].into_iter().flatten() {
            if let Action::Mcp(tool) = &mut call.action {
                tool.definition = Some(definition.digest);
            }
        }
        for part in &mut held.request.parts {
            if let Part::Mcp(tool) = part {
                tool.definition = Some(definition.digest);
            }
        }
        held.request.sight.definition = Some(definition);
        match held.judge_again() {
            Ok(_) => held.decide(),
            Err(refusal) => Asked::Refused(held.refuse(refusal)),
        }
    }

    pub fn after_preflight(mut self, seen: Observation) -> Result<Self, Refusal> {
        let refusal = seen.refuses().then(|| Refusal::by_check(Check::Preflight, &seen));
        self.held.preflight = Some(seen);
        match refusal {
            Some(refusal) => Err(self.refuse(refusal)),
            None => Ok(self),
        }
    }

    pub fn refuse(self, refusal: Refusal) -> Refusal {
        self.held.refuse(refusal)
    }

    /// Whether it is for another command than the one that the front asked about.
    pub fn is_edited(&self) -> bool {
        self.held.asked.is_some()
    }

    /// The last step before the call runs: it heeds rules that have come since, and records the call.
    pub fn spend(self) -> Result<ApprovedCall, Refusal> {
        if self.is_edited() {
            let why = "the user edited the command, and this agent cannot be made to run the edited one";
            return Err(self.refuse(Refusal::Failed(why.into())));
        }
        self.spend_amended()
    }

    /// The same for a front that runs the [arguments](ApprovedCall::arguments) that it gets back, whatever it asked.
    pub fn spend_amended(mut self) -> Result<ApprovedCall, Refusal> {
        let recorded = self.check_again().and_then(|()| Ok(self.held.record(Outcome::Allowed(self.by.clone()))?));
        if let Err(refusal) = recorded {
            return Err(self.refuse(refusal));
        }
        if link::deliver_if_ending(&self.held.sandbox)
            && let Err(refusal) = self.check_again()
        {
            // History has the first id as allowed.
            self.held.request.id = CallId::random(&mut rand::rng());
            return Err(self.refuse(refusal));
        }
        let for_the_model = self.for_the_model();
        let HeldCall { sandbox, request, unscreened, asked, checkpoint, earlier, turn, .. } = *self.held;
        let is_answered = matches!(self.by, Authority::Person { .. });
        let (first_request, asked, decision) = match earlier.filter(|earlier| !matches!(earlier.answer, Some(Err(_)))) {
            Some(earlier) => (Some(earlier.request), earlier.asked, earlier.decision),
            None => (None, asked, self.decision.filter(|_| is_answered)),
        };
        let unscreened = unscreened.map(|call| call.args);
        let approved = ApprovedCall {
            sandbox,
            request,
            first_request,
            asked,
            unscreened,
            by: self.by,
            decision,
            for_the_model,
            checkpoint,
        };
        // A rule that allowed it will do the same for the peers.
        if let Some(turn) = turn
            && is_answered
        {
            approved.pass_on(&turn.checkpoint);
            // A peer that runs after this one sees the edited command, and one that runs beside it the first.
            if let Some(asked) = &approved.asked
                && let Err(error) =
                    turn.checkpoint.leave(&approved.sandbox, asked, State::Allowed(approved.decision.clone()))
            {
                tracing::warn!(request = %asked.id, "the person may be asked again: {error}");
            }
        }
        Ok(approved)
    }

    /// Only where the person was asked, so that the model hears it once.
    fn for_the_model(&self) -> Option<String> {
        let (Authority::Person { reason, .. }, Some(_)) = (&self.by, &self.decision) else { return None };
        let edited = self.is_edited().then(|| self.held.request.call.action.subject());
        amendment::for_the_model(edited, reason.as_deref())
    }

    fn check_again(&mut self) -> Result<(), Refusal> {
        if self.held.judged.is_current(&self.held.sandbox)? {
            return Ok(());
        }
        let was_allowed_here = matches!(self.held.judged.judgement.ruling, Ruling::Allow(_));
        let is_answered = matches!(self.by, Authority::Person { .. });
        match self.held.judge_again()? {
            Ruling::Deny(by) => Err(Refusal::Denied(by)),
            Ruling::Ask { .. } if !is_answered && (was_allowed_here || self.approver_knew_less()) => {
                Err(Refusal::Failed("the rule that allowed it ended just before it ran; make the call again".into()))
            }
            Ruling::Allow(_) | Ruling::Ask { .. } => Ok(()),
        }
    }

    /// The approver may have applied a rule that this gate never had, and that has been revoked since.
    fn approver_knew_less(&self) -> bool {
        let HeldCall { sandbox, request, judged, .. } = &*self.held;
        self.decision.as_ref().zip(judged.header()).is_some_and(|(signed, header)| {
            let decision = Decision::check(signed, &request.binding(sandbox.id()), &header.devices, now());
            !decision.is_ok_and(|decision| decision.rules.includes(&header.version))
        })
    }
}

/// A call that is in history as allowed, and is to run now.
#[must_use]
pub struct ApprovedCall {
    sandbox: Arc<Sandbox>,
    request: Request,
    /// As an earlier checkpoint asked it, if one did.
    first_request: Option<Request>,
    /// What the person answered, if they edited it into the first request.
    asked: Option<Box<Request>>,
    unscreened: Option<Arguments>,
    by: Authority,
    /// The person's yes to the first request.
    decision: Option<Signed>,
    for_the_model: Option<String>,
    checkpoint: Option<Checkpoint>,
}

impl ApprovedCall {
    pub fn by(&self) -> &Authority {
        &self.by
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    /// The request that later checkpoints know it by.
    pub fn first_request(&self) -> &Request {
        self.first_request.as_ref().unwrap_or(&self.request)
    }

    pub fn arguments(&self) -> &Arguments {
        self.unscreened.as_ref().unwrap_or(&self.request.call.args)
    }

    /// The person's note, and word of their edit.
    pub fn for_the_model(&self) -> Option<&str> {
        self.for_the_model.as_deref()
    }

    /// Withdraws what any earlier call just like this one has left for `later`.
    pub fn withdraw_earlier(&self, later: &Checkpoint) {
        later.withdraw(&self.sandbox, &self.request);
    }

    /// Lets the call pass `later` once, without a second question or a second entry in history.
    pub fn pass_on(&self, later: &Checkpoint) {
        let request = self.first_request();
        let marked =
            self.checkpoint.as_ref().map_or(Ok(true), |here| here.mark_passed(&self.sandbox, request.id, false));
        let left = marked.and_then(|_| match &self.checkpoint {
            Some(here) if here.has_peers() && self.decision.is_none() => {
                later.leave_once_among(here, &self.sandbox, request)
            }
            _ => match (self.asked.clone(), self.decision.clone()) {
                (Some(asked), Some(decision)) => later.leave(&self.sandbox, request, State::Edited(asked, decision)),
                (_, decision) => later.leave(&self.sandbox, request, State::Allowed(decision)),
            },
        });
        if let Err(error) = left {
            tracing::warn!(request = %request.id, "the person may be asked again: {error}");
        }
    }
}
