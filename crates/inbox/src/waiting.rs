//! A request in the inbox, and the answers that it can be given.

use std::sync::Arc;
use std::time::Duration;

use countersign_core::id::{InviteId, KeyId, RuleId};
use countersign_core::json::{self, Unreadable};
use countersign_core::keys::PublicKeys;
use countersign_core::memory::{Breadth, Life, Offer, Reach};
use countersign_core::message::{Binding, Choice, Request};
use countersign_core::policy::Route;
use countersign_core::rule::{Effect, Rule, Scope, Subject};
use countersign_core::text::one_line;
use countersign_core::time::Timestamp;
use countersign_core::verdict::{Case, Verdict};
use rand_core::CryptoRng;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::view::{Background, Note};
use crate::words::Hush;
use crate::{Rejected, notes};

/// A conversation can be resumed much later, or never ended at all.
const LONGEST_SESSION: Duration = Duration::from_secs(7 * 24 * 3600);

const NOT_OFFERED: &str = "that rule is not offered for this request";

/// The sandbox that a letter provably came from, and the way back to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sender {
    pub sandbox: PublicKeys,
    pub invite: InviteId,
    pub route: Route,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub answers_roll_call: bool,
}

/// A gate's request.
#[derive(Clone, Debug)]
pub struct Received {
    pub request: Arc<Request>,
    pub sender: Sender,
    pub(crate) binding: Binding,
    /// Each field of its call or parts that this version does not know, with its value.
    pub(crate) unread: Vec<String>,
}

impl Received {
    pub fn read(sent: &RawValue, sender: Sender) -> Result<Self, Unreadable> {
        let (request, mut unknown) = json::with_unknown_fields::<Request>(sent.get())?;
        // The rest of a request only says who asks.
        unknown.retain(|place| place.starts_with("call.") || place.starts_with("parts."));
        let whole: serde_json::Value = if unknown.is_empty() { ().into() } else { serde_json::from_str(sent.get())? };
        let with_value = |place: &String| {
            // A place does not name the variants that it passes through.
            let value = place.split('.').try_fold(&whole, |value, step| {
                let inner = || value.as_object()?.values().next()?.get(step);
                value.get(step).or_else(|| value.get(step.parse::<usize>().ok()?)).or_else(inner)
            });
            one_line(&format!("{place} = {}", value.map_or("…".into(), ToString::to_string)), 200)
        };
        let (binding, unread) = (Binding::of(sent, sender.sandbox.id)?, unknown.iter().map(with_value).collect());
        let sender = Sender { answers_roll_call: request.sight.answers_roll_call, ..sender };
        Ok(Self { request: Arc::new(request), sender, binding, unread })
    }
}

#[derive(Clone, Debug)]
pub struct Waiting {
    pub request: Arc<Request>,
    /// `None` for a request that the approver raised itself: a change to Countersign, or a sample.
    pub received: Option<Received>,
    pub invite_name: Option<String>,
    /// By this machine's clock.
    pub deadline: Timestamp,
    /// The uptime until which it is held back, in case its cancellation follows.
    pub(crate) shown_from: Duration,
    pub(crate) verdict: Verdict,
    /// The ways to remember an answer, the proposed one first.
    pub offers: Vec<Offer>,
    pub notes: Vec<Note>,
    pub(crate) background: Background,
    /// One of a flood, which neither opens the dialog nor notifies.
    pub is_quiet: bool,
    pub(crate) is_on_a_phone: bool,
    pub(crate) hush: Option<Hush>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub choice: Choice,
    /// For the model: why not, or with an allow a note.
    pub reason: Option<String>,
    /// The command to run in place of the request's.
    pub edited: Option<String>,
    /// Makes a denial a rule.
    pub remember_denial: bool,
    pub memory: Memory,
    /// For each of a request's questions, what the person chose. `reason` stands in for one that is empty.
    pub answers: Vec<String>,
}

/// What the person changed about the proposed rule.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub breadth: Option<Breadth>,
    pub reach: Option<Reach>,
    pub life: Life,
    /// In place of those that are proposed for an unknown program.
    pub words: Option<String>,
}

impl From<Choice> for Answer {
    fn from(choice: Choice) -> Self {
        Self {
            choice,
            reason: None,
            edited: None,
            remember_denial: false,
            memory: Memory::default(),
            answers: Vec::new(),
        }
    }
}

impl Waiting {
    pub(crate) fn own(request: Arc<Request>) -> Self {
        Self {
            received: None,
            invite_name: None,
            deadline: request.expires,
            shown_from: Duration::ZERO,
            verdict: Verdict::AskEach,
            offers: Vec::new(),
            notes: Vec::new(),
            background: Background::default(),
            is_quiet: false,
            is_on_a_phone: false,
            hush: None,
            request,
        }
    }

    pub fn sender(&self) -> Option<&Sender> {
        self.received.as_ref().map(|received| &received.sender)
    }

    /// `None` for an admin request, like [`invite`](Self::invite).
    pub fn sandbox(&self) -> Option<KeyId> {
        self.sender().map(|sender| sender.sandbox.id)
    }

    pub fn invite(&self) -> Option<InviteId> {
        self.sender().map(|sender| sender.invite)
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

    pub(crate) fn offer(&self, memory: &Memory) -> Option<&Offer> {
        let chosen = |offer: &&Offer| memory.breadth.is_none_or(|breadth| breadth == offer.breadth);
        self.offers.iter().find(chosen).filter(|_| self.can_remember())
    }

    pub(crate) fn trusts(&self, memory: &Memory) -> bool {
        self.offer(memory).is_some_and(|offer| offer.breadth == Breadth::Conversation)
    }

    /// The reach that a rule made with `memory` would have.
    pub(crate) fn reach(&self, memory: &Memory) -> Reach {
        match self.offer(memory) {
            Some(offer) if !self.trusts(memory) => offer.reach_for(memory.reach),
            _ => Reach::Project,
        }
    }

    pub(crate) fn life(&self, memory: &Memory) -> Life {
        if self.trusts(memory) && !Life::OF_TRUST.contains(&memory.life) { Life::TwentyMinutes } else { memory.life }
    }

    /// What an allow would cover, or why it cannot be remembered.
    pub(crate) fn to_allow(&self, memory: &Memory) -> Result<Offer, &'static str> {
        let offer = self.offer(memory).ok_or(NOT_OFFERED)?;
        let Some(words) = &memory.words else { return Ok(offer.clone()) };
        let Request { call, parts, origin, .. } = &*self.request;
        offer.with_words(words, &Case::new(call, parts, origin, self.deadline))
    }

    /// The same for a denial, which takes the narrowest offer unless the person has chosen another that suits it.
    pub(crate) fn to_deny(&self, memory: &Memory) -> Result<Offer, &'static str> {
        let is_chosen = memory.breadth.is_some() || memory.words.is_some();
        let offer = if is_chosen && self.offer(memory).is_none_or(Offer::suits_a_denial) {
            self.to_allow(memory)?
        } else {
            let suiting = self.offers.iter().rev().filter(|offer| offer.suits_a_denial() && self.can_remember());
            let narrowest =
                suiting.min_by_key(|offer| (offer.breadth != Breadth::Exact, offer.breadth == Breadth::Server));
            narrowest.ok_or(NOT_OFFERED)?.clone()
        };
        Ok(Offer { subjects: offer.subjects.iter().map(Subject::by_name).collect(), ..offer })
    }

    /// The rules that `answer` makes.
    pub(crate) fn rules_for(
        &self,
        answer: &Answer,
        now: Timestamp,
        midnight: Option<Timestamp>,
        rng: &mut impl CryptoRng,
    ) -> Result<Vec<Rule>, Rejected> {
        let not_offered = |what: &str| Rejected::BadInput(format!("{what} is not offered for this request"));
        if !self.choices().contains(&answer.choice) {
            return Err(not_offered(&format!("“{}”", answer.choice.label())));
        }
        let effect = match answer.choice {
            Choice::Session | Choice::Always => Effect::Allow,
            Choice::Deny if answer.remember_denial => Effect::Deny,
            Choice::Deny | Choice::Once => return Ok(Vec::new()),
        };
        let memory = &answer.memory;
        let offer = if effect == Effect::Allow { self.to_allow(memory) } else { self.to_deny(memory) };
        let offer = offer.map_err(|why| Rejected::BadInput(why.into()))?;
        let sender = self.sender().ok_or_else(|| not_offered("that rule"))?;
        let (origin, reach) = (&self.request.origin, self.reach(memory));
        let mut scope = Scope {
            project: (reach == Reach::Project).then(|| origin.project.id.clone()),
            invite: (reach == Reach::Invite).then_some(sender.invite),
            session: None,
            expires: end_of(self.life(memory), now, midnight),
        };
        if answer.choice == Choice::Session || self.trusts(memory) {
            let Some(session) = origin.session_key(sender.sandbox.id) else { return Ok(Vec::new()) };
            let expires = scope.expires.or(Some(now + LONGEST_SESSION));
            scope = Scope { session: Some(session), invite: Some(sender.invite), expires, ..scope };
        }
        let shown = notes::shown(&self.request).filter(|_| effect == Effect::Allow && offer.breadth != Breadth::Server);
        let note = match effect {
            Effect::Deny => answer.reason.clone(),
            // A session's key does not say whose it is, and every device's tray must.
            _ => self.trusts(memory).then(|| format!("{}'s conversation", one_line(&origin.agent, 40))),
        };
        let rule = |subject: &Subject| Rule {
            shown: shown.cloned(),
            scope: scope.clone(),
            note: note.clone(),
            made_for: Some(self.request.id),
            ..Rule::new(RuleId::random(rng), effect, subject.clone())
        };
        Ok(offer.subjects.iter().map(rule).collect())
    }
}

fn end_of(life: Life, now: Timestamp, midnight: Option<Timestamp>) -> Option<Timestamp> {
    let hour = now + Duration::from_secs(3600);
    match life {
        Life::TwentyMinutes => Some(now + Duration::from_secs(20 * 60)),
        Life::Hour => Some(hour),
        Life::Today => midnight.or(Some(hour)),
        Life::Forever => None,
    }
}
