//! Keeps the sandbox's copy of the rules up with what the relay sends.

use std::time::{Duration, Instant};

use countersign_core::keys::{Keys, Untrusted};
use countersign_core::rule_set::{Caution, Follower, Header};
use countersign_core::time::Timestamp;
use countersign_home::RuleCopyError;
use countersign_wire::protocol::split_rules;

use super::clock::ClockOffset;
use crate::Sandbox;

/// Two devices that change the rules at once have agreed by then, with no help.
const AGREE_WITHIN: Duration = Duration::from_secs(2);

/// What one connection has brought.
pub struct Offer {
    follower: Follower,
    unreadable: Option<Untrusted>,
    caution: Caution,
    /// When the latest came, and how long the relay had then held it.
    came: (Instant, Duration),
    /// When to show the devices the copy, since one of them lacks some of it.
    show_copy_at: Option<Instant>,
    /// When the copy that they were last shown was signed.
    shown: Option<Timestamp>,
}

impl Offer {
    pub fn new() -> Self {
        let (follower, came) = (Follower::default(), (Instant::now(), Duration::ZERO));
        Self { follower, unreadable: None, caution: Caution::None, came, show_copy_at: None, shown: None }
    }

    pub fn add(
        &mut self,
        sandbox: &Sandbox,
        (body, updates_at): (&[u8], Option<usize>),
        age: Duration,
        caution: Caution,
    ) {
        let (set, updates) = split_rules(body, updates_at);
        self.unreadable = self.follower.take(&Keys::new(&sandbox.token.seed), set, &updates).err();
        (self.caution, self.came) = (caution, (Instant::now(), age));
    }

    /// Returns the header of the copy that the sandbox then holds, and the approver's time.
    pub fn take(&mut self, sandbox: &Sandbox) -> Result<(Header, ClockOffset), RuleCopyError> {
        if let Some(why) = &self.unreadable {
            return Err(why.clone().into());
        }
        // An approver sees to the copy in its own home.
        let kept = sandbox.rules().accept(self.follower.set(), (!sandbox.is_local).then_some(self.caution))?;
        self.show_copy_at = match (kept.is_ahead, self.caution) {
            _ if sandbox.is_local || self.shown == Some(kept.header.issued) => None,
            (true, _) => Some(Instant::now()),
            (false, Caution::None) => None,
            (false, _) => self.show_copy_at.or(Some(Instant::now() + AGREE_WITHIN)),
        };
        let ((came, age), (issued, leapt_ms)) = (self.came, kept.signed);
        let time = Timestamp((issued + age).0.saturating_sub(leapt_ms));
        Ok((kept.header, ClockOffset::new(sandbox, time, came)))
    }

    /// The copy, if it is time to show it.
    pub fn copy_to_show(&mut self, sandbox: &Sandbox) -> Option<Vec<u8>> {
        self.show_copy_at.take_if(|at| *at <= Instant::now())?;
        self.shown = Some(sandbox.rules().open().ok()??.header.issued);
        sandbox.rules().read().ok()?
    }
}
