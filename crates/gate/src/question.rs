//! The one way in.

use std::sync::Arc;
use std::time::Duration;

use countersign_core::agent_check::AgentCheck;
use countersign_core::amendment::Takes;
use countersign_core::call::{Call, Origin};
use countersign_core::content::Known;
use countersign_core::definition::Sight;
use countersign_core::files::{Files, Unseen};
use countersign_core::message::Check;
use countersign_core::part::Part;
use countersign_core::preflight::Observation;
use countersign_core::rule::Effect;
use countersign_core::verdict::{Caller, Judgement, Verdict};
use countersign_home::disk::Disk;

use crate::earlier::StepOf;
use crate::held::HeldCall;
use crate::{Approval, Checkpoint, PendingCall, Refusal, Sandbox, link};

/// A call, with all that its front knows of it.
pub struct Question<'a> {
    pub origin: Origin,
    pub call: Call,
    pub sight: Sight,
    /// For the content check. `None` stands for the secrets in this process's environment.
    pub secrets: Option<&'a [Known]>,
    /// What else the call may do or be.
    pub further_part: Option<Part>,
    /// Where else it may run, and other projects whose stricter rules bind it. The strictest verdict counts.
    pub other_origins: Vec<Origin>,
    pub agent_check: Option<AgentCheck>,
    /// Whether the agent's own checks are on. It is called only where the person lets the agent decide the routine.
    pub checks_are_on: Option<&'a (dyn Fn() -> bool + Sync)>,
    pub caller: Option<Caller>,
    /// Where the call is now, if an earlier checkpoint may have let it through.
    pub checkpoint: Option<Checkpoint>,
    /// For one step of a call, such as an editor's write: whether this request carries out that earlier one.
    pub is_step_of: Option<StepOf<'a>>,
    /// History has this call already, whatever becomes of it here.
    pub is_recorded: bool,
}

impl Question<'_> {
    pub fn new(origin: Origin, call: Call) -> Self {
        Self {
            origin,
            call,
            sight: Sight::default(),
            secrets: None,
            further_part: None,
            other_origins: Vec::new(),
            agent_check: None,
            checks_are_on: None,
            caller: None,
            checkpoint: None,
            is_step_of: None,
            is_recorded: false,
        }
    }
}

pub(crate) fn files_of(origin: &Origin) -> &'static dyn Files {
    if origin.files_unseen { &Unseen } else { &Disk }
}

#[must_use]
pub enum Asked {
    Allowed(Approval),
    /// History has it.
    Refused(Refusal),
    /// It needs the person, who is not asked until it is waited on.
    Pending(PendingCall),
}

impl Asked {
    /// See [`PendingCall::taking`].
    pub fn taking(self, takes: Takes) -> Self {
        if let Asked::Pending(pending) = self { Asked::Pending(pending.taking(takes)) } else { self }
    }

    /// Waits for the person, if it needs them.
    pub fn or_wait(self, timeout: Duration, is_cancelled: &dyn Fn() -> bool) -> Result<Approval, Refusal> {
        match self {
            Asked::Allowed(approval) => Ok(approval),
            Asked::Refused(refusal) => Err(refusal),
            Asked::Pending(pending) => pending.wait(timeout, is_cancelled),
        }
    }
}

impl Sandbox {
    pub fn ask(self: &Arc<Self>, mut question: Question<'_>) -> Asked {
        link::refresh_rules(self);
        self.choose_strictest_origin(&mut question);
        let checks_are_on = question.checks_are_on;
        let held = HeldCall::new(self, question).and_then(|held| held.offered_to_the_agent(checks_are_on));
        held.map_or_else(Asked::Refused, HeldCall::decide)
    }

    fn choose_strictest_origin(self: &Arc<Self>, question: &mut Question<'_>) {
        let project = question.origin.project.id.clone();
        for other in &mut question.other_origins {
            let judged = |origin: &Origin| self.preview(Question::new(origin.clone(), question.call.clone())).ok();
            let Some((here, there)) = judged(&question.origin).zip(judged(other)) else { continue };
            // Another project need not have an `allow` of its own.
            let binds = other.project.id == project || there.rule.is_some_and(|rule| rule.effect != Effect::Allow);
            if binds && there.verdict > here.verdict.max(Verdict::Allow) {
                std::mem::swap(&mut question.origin, other);
            }
        }
    }

    /// What the copy of the rules says of a call that nobody is making. Nothing is recorded, and nothing may run.
    pub fn preview(self: &Arc<Self>, question: Question<'_>) -> Result<Judgement, Refusal> {
        HeldCall::new(self, Question { checkpoint: None, ..question }).map(|held| held.judged.judgement)
    }

    /// Records a refusal that no rule or person gave, and hands it back.
    pub fn refuse(self: &Arc<Self>, question: Question<'_>, refusal: Refusal) -> Refusal {
        match HeldCall::new(self, question) {
            Ok(held) => held.refuse(refusal),
            Err(_) => refusal,
        }
    }

    /// The same for a refusal by a preflight.
    pub fn refuse_after(self: &Arc<Self>, question: Question<'_>, seen: Observation) -> Refusal {
        let refusal = Refusal::by_check(Check::Preflight, &seen);
        match HeldCall::new(self, question) {
            Ok(held) => HeldCall { preflight: Some(seen), ..held }.refuse(refusal),
            Err(_) => refusal,
        }
    }
}
