//! A command that the person edited takes the place of the one that was asked about, and is judged like any other.

use countersign_core::call::Origin;
use countersign_core::message::{Check, Request};
use countersign_core::part::Part;
use countersign_core::verdict::Ruling;

use crate::held::HeldCall;
use crate::question::files_of;
use crate::{Refusal, rulebook};

impl HeldCall {
    /// The person's yes covers whatever would only ask. It does not cover a `deny`, a stop, or a guard that they were
    /// not shown. The approver cannot judge an edit, since it sees neither the shell's grammar nor this disk.
    pub fn edit(&mut self, command: &str) -> Result<(), Refusal> {
        let with_command = |request: &Request| {
            request
                .call
                .with_command(command)
                .ok_or_else(|| Refusal::Failed("an answer edits what is no command".into()))
        };
        let asked = self.request.clone();
        self.request.call = with_command(&asked)?;
        self.asked = Some(Box::new(asked.clone()));
        for origin in self.other_origins.clone() {
            let there = self.edited_in(origin)?;
            let judged = rulebook::judge(&self.sandbox, &there, None, self.caller)?;
            check(&asked, &there, judged.judgement.ruling)?;
        }
        self.request = self.edited_in(asked.origin.clone())?;
        let ruling = self.judge_again()?;
        check(&asked, &self.request, ruling)?;
        if let Some(earlier) = &mut self.earlier {
            let (call, parts) = (with_command(&earlier.request)?, self.request.parts.clone());
            let edited = Request { call, parts, ..earlier.request.clone() };
            earlier.asked = Some(Box::new(std::mem::replace(&mut earlier.request, edited)));
        }
        Ok(())
    }

    fn edited_in(&self, origin: Origin) -> Result<Request, Refusal> {
        let mut parts = countersign_shell::parts(&self.request.call, &origin, files_of(&origin), &self.sandbox.guard)?;
        parts.extend(self.further_parts.iter().cloned());
        Ok(Request { parts, origin, ..self.request.clone() })
    }
}

fn check(asked: &Request, edited: &Request, ruling: Ruling) -> Result<(), Refusal> {
    if let Ruling::Deny(by) = ruling {
        return Err(Refusal::Denied(by));
    }
    match edited.parts.iter().find(|part| matches!(part, Part::Guarded(_)) && !asked.parts.contains(part)) {
        Some(Part::Guarded(why)) => Err(Refusal::by_check(
            Check::Guard,
            format!("the user edited the command into one that must be asked about by itself ({why})"),
        )),
        _ => Ok(()),
    }
}
