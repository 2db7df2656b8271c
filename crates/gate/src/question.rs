//! The one way in.

use std::sync::Arc;
use std::time::Duration;

use countersign_core::call::{Call, Origin};
use countersign_core::content::Known;
use countersign_core::definition::Sight;
use countersign_core::files::{Files, Unseen};
use countersign_core::message::Check;
use countersign_core::part::Part;
use countersign_core::preflight::Observation;
use countersign_core::verdict::{Caller, Judgement};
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
    pub fn ask(self: &Arc<Self>, question: Question<'_>) -> Asked {
        link::refresh_rules(self);
        HeldCall::new(self, question).map_or_else(Asked::Refused, HeldCall::decide)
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
