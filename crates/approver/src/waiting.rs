//! A request in the inbox, and the answers that it can be given.

use std::sync::Arc;
use std::time::{Duration, Instant};

use countersign_core::id::{InviteId, KeyId, RuleId};
use countersign_core::keys::PublicKeys;
use countersign_core::memory::{Breadth, Life, Offer, Reach};
use countersign_core::message::{Choice, Request};
use countersign_core::policy::Route;
use countersign_core::rule::{Effect, Rule, Scope, Subject};
use countersign_core::time::Timestamp;
use countersign_core::verdict::Verdict;
use countersign_core::view::{Background, Note};
use serde::{Deserialize, Serialize};

use crate::{Error, notes};

/// A conversation can be resumed much later, or never ended at all.
const LONGEST_SESSION: Duration = Duration::from_secs(7 * 24 * 3600);

/// The sandbox that a letter provably came from, and the way back to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sender {
    pub sandbox: PublicKeys,
    pub invite: InviteId,
    pub route: Route,
}

#[derive(Clone, Debug)]
pub struct Waiting {
    pub request: Arc<Request>,
    /// `None` for an admin request, which the approver raised itself.
    pub(crate) sender: Option<Sender>,
    pub invite_name: Option<String>,
    /// By this machine's clock.
    pub deadline: Timestamp,
    /// Mail that has been lying at the relay may be followed by its cancellation, so it is held back until then.
    pub(crate) shown_from: Instant,
    pub(crate) verdict: Verdict,
    /// The ways to remember an answer, the proposed one first.
    pub offers: Vec<Offer>,
    pub notes: Vec<Note>,
    pub(crate) background: Background,
    /// One of a flood, which neither opens the dialog nor notifies.
    pub is_quiet: bool,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub choice: Choice,
    pub reason: Option<String>,
    /// Makes a denial a rule.
    pub remember_denial: bool,
    pub memory: Memory,
}

/// What the person changed about the proposed rule.
#[derive(Clone, Copy, Debug, Default)]
pub struct Memory {
    pub breadth: Option<Breadth>,
    pub reach: Option<Reach>,
    pub life: Life,
}

impl From<Choice> for Answer {
    fn from(choice: Choice) -> Self {
        Self { choice, reason: None, remember_denial: false, memory: Memory::default() }
    }
}

impl Waiting {
    /// `None` for an admin request, like [`invite`](Self::invite).
    pub fn sandbox(&self) -> Option<KeyId> {
        self.sender.as_ref().map(|sender| sender.sandbox.id)
    }

    pub fn invite(&self) -> Option<InviteId> {
        self.sender.as_ref().map(|sender| sender.invite)
    }

    pub fn choices(&self) -> &'static [Choice] {
        const ALL: [Choice; 4] = [Choice::Deny, Choice::Once, Choice::Session, Choice::Always];
        match self.verdict {
            _ if self.offers.is_empty() => &ALL[..2],
            Verdict::Ask => &ALL,
            Verdict::AskSession => &ALL[..3],
            _ => &ALL[..2],
        }
    }

    pub fn can_remember(&self) -> bool {
        self.choices().contains(&Choice::Session)
    }

    pub(crate) fn offer(&self, memory: Memory) -> Option<&Offer> {
        let chosen = |offer: &&Offer| memory.breadth.is_none_or(|breadth| breadth == offer.breadth);
        self.offers.iter().find(chosen).filter(|_| self.can_remember())
    }

    /// The rules that `answer` makes.
    pub(crate) fn rules_for(&self, answer: &Answer, now: Timestamp) -> Result<Vec<Rule>, Error> {
        let not_offered = |what: &str| Error::BadInput(format!("{what} is not offered for this request"));
        if !self.choices().contains(&answer.choice) {
            return Err(not_offered(&format!("“{}”", answer.choice.label())));
        }
        let effect = match answer.choice {
            Choice::Session | Choice::Always => Effect::Allow,
            Choice::Deny if answer.remember_denial => Effect::Deny,
            Choice::Deny | Choice::Once => return Ok(Vec::new()),
        };
        let (offer, sender) =
            self.offer(answer.memory).zip(self.sender.as_ref()).ok_or_else(|| not_offered("that rule"))?;
        let origin = &self.request.origin;
        let reach = offer.reach_for(answer.memory.reach);
        let mut scope = Scope {
            project: (reach == Reach::Project).then(|| origin.project.id.clone()),
            invite: (reach == Reach::Invite).then_some(sender.invite),
            session: None,
            expires: end_of(answer.memory.life, now),
        };
        if answer.choice == Choice::Session {
            let Some(session) = origin.session_key(sender.sandbox.id) else { return Ok(Vec::new()) };
            let expires = scope.expires.or(Some(now + LONGEST_SESSION));
            scope = Scope { session: Some(session), invite: Some(sender.invite), expires, ..scope };
        }
        let shown = notes::shown(&self.request).filter(|_| effect == Effect::Allow && offer.breadth != Breadth::Server);
        let rule = |subject: &Subject| Rule {
            shown: shown.cloned(),
            scope: scope.clone(),
            note: answer.reason.clone().filter(|_| effect == Effect::Deny),
            made_for: Some(self.request.id),
            ..Rule::new(
                RuleId::random(&mut rand::rng()),
                effect,
                if effect == Effect::Allow { subject.clone() } else { subject.by_name() },
            )
        };
        Ok(offer.subjects.iter().map(rule).collect())
    }
}

fn end_of(life: Life, now: Timestamp) -> Option<Timestamp> {
    let hour = now + Duration::from_secs(3600);
    let midnight = || Some(Timestamp(jiff::ZonedDateTime::now().end_of_day().ok()?.timestamp().as_millisecond()));
    match life {
        Life::Hour => Some(hour),
        Life::Today => midnight().or(Some(hour)),
        Life::Forever => None,
    }
}
