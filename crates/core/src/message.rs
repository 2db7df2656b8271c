//! What gates and approvers say to each other. Each message travels signed and sealed, as a letter.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::agent_check::AgentCheck;
use crate::alert::Alert;
use crate::call::{Call, Origin, SessionKey};
use crate::context::Prompted;
use crate::definition::{Pin, Sight};
use crate::id::{CallId, Digest, InviteId, KeyId, RuleId, SealKey, Signature};
use crate::json::{self, Unreadable};
use crate::keys::{Keys, PublicKeys, Purpose, Untrusted};
use crate::part::Part;
use crate::preflight::Observation;
use crate::rule::{Effect, Rule};
use crate::signed::Signed;
use crate::time::Timestamp;
use crate::turn::Finished;
use crate::version::Version;

/// Longer reasons are refused: they go to a model as part of an error message.
pub const MAX_REASON_CHARACTERS: usize = 4_000;
pub const DEFAULT_WAIT: Duration = Duration::from_secs(30 * 60);
pub const LONGEST_WAIT: Duration = Duration::from_secs(7 * 24 * 3600);

/// A call that waits for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: CallId,
    pub call: Call,
    pub parts: Vec<Part>,
    pub origin: Origin,
    #[serde(default)]
    pub sight: Sight,
    /// By the gate's clock, like `expires`.
    pub made: Timestamp,
    pub expires: Timestamp,
}

/// What ties a decision to one request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub request: CallId,
    pub sandbox: KeyId,
    /// Of the request's bytes as they were sent, so of its call, parts, folder, project and session, and of whatever
    /// else a newer gate put there. A decision stored under protocol 1 has none, and fits no request.
    pub digest: Option<Digest>,
    pub expires: Timestamp,
}

impl Binding {
    /// Every version's request has an id and an expiry, so even one that cannot be read can be answered.
    pub fn of(request: &RawValue, sandbox: KeyId) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Heading {
            id: CallId,
            expires: Timestamp,
        }
        let Heading { id, expires } = serde_json::from_str(request.get())?;
        Ok(Self { request: id, sandbox, digest: Some(Digest::of(request.get())), expires })
    }
}

impl Request {
    /// For a request that this program sends.
    pub fn binding(&self, sandbox: KeyId) -> Binding {
        Binding { request: self.id, sandbox, digest: Some(Digest::of_json(self)), expires: self.expires }
    }

    pub fn record(&self, outcome: Outcome) -> Record {
        Record {
            id: self.id,
            at: self.made,
            call: self.call.abridged(),
            origin: self.origin.clone(),
            outcome,
            rules: Vec::new(),
            trials: Vec::new(),
            preflight: None,
            seen_by: None,
            edited_from: None,
            agent_check: AgentCheck::told(&self.parts),
        }
    }
}

/// The answer to one request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub binding: Binding,
    /// The rules that the approver held when it answered, with any that the answer made.
    pub rules: Version,
    pub outcome: Outcome,
    /// The command that the person allows in place of the one that was asked about. A gate that does not know this field
    /// takes no decision that has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edited: Option<String>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum UnfitDecision {
    #[error(transparent)]
    Untrusted(#[from] Untrusted),
    #[error("it cannot be read ({0}); upgrade Countersign in this sandbox")]
    Unreadable(Unreadable),
    #[error("it does not match this call: it was given for another request")]
    Mismatched,
    #[error("it has expired")]
    Expired,
    #[error("it is a replay of one that was already used")]
    Replayed,
    #[error("it is from a phone, which cannot {0}")]
    BeyondAPhone(&'static str),
}

impl UnfitDecision {
    /// Without any words that may quote a value.
    pub fn for_log(&self) -> String {
        match self {
            UnfitDecision::Untrusted(why) => why.for_log(),
            UnfitDecision::Unreadable(_) => "it cannot be read".into(),
            other => other.to_string(),
        }
    }
}

impl Decision {
    /// The decision in `signed`, if one of `devices` made it for exactly the call that `expected` describes.
    pub fn check(
        signed: &Signed,
        expected: &Binding,
        devices: &[PublicKeys],
        now: Timestamp,
    ) -> Result<Decision, UnfitDecision> {
        let (signer, json) = signed.verified_json(Purpose::Letter { to: expected.sandbox })?;
        if !devices.iter().any(|device| device.id == signer) {
            return Err(Untrusted::UnknownSigner.into());
        }
        let decision: Decision = json::exactly(json).map_err(UnfitDecision::Unreadable)?;
        if decision.binding.expires <= now {
            return Err(UnfitDecision::Expired);
        }
        if decision.binding != *expected {
            return Err(UnfitDecision::Mismatched);
        }
        Ok(decision)
    }

    /// The request that `signed` claims to answer, whatever else it says.
    pub fn claimed_request(signed: &Signed) -> Result<CallId, Untrusted> {
        #[derive(Deserialize)]
        struct Heading {
            binding: Binding,
        }
        Ok(signed.unverified::<Heading>()?.binding.request)
    }
}

/// A button of the dialog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Deny,
    Once,
    Session,
    Always,
}

impl Choice {
    pub fn label(self) -> &'static str {
        match self {
            Choice::Deny => "Deny",
            Choice::Once => "Allow once",
            Choice::Session => "Allow for session",
            Choice::Always => "Always allow",
        }
    }
}

/// Who or what decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Authority {
    Person {
        device: KeyId,
        choice: Choice,
        reason: Option<String>,
    },
    Rule {
        id: RuleId,
        words: String,
        note: Option<String>,
    },
    /// The shipped defaults for harmless calls.
    Defaults,
    /// The invite is marked unattended.
    Unattended,
    /// The person lets the agent decide the routine, so the call went on to its own checks.
    Agent,
    /// A caller of the Responses gate whom the person lets answer for itself, by the person's name for it.
    Caller {
        name: String,
        reason: Option<String>,
    },
    /// A check that can only refuse.
    Check {
        check: Check,
        cause: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    ServerTrust,
    Content,
    Preflight,
    /// The server's own approval state.
    Upstream,
    /// The person has stopped everything.
    Stop,
    /// An edit reached what Countersign guards.
    Guard,
    /// The person has stopped this one conversation.
    Conversation,
}

impl Check {
    pub fn title(self) -> &'static str {
        match self {
            Check::ServerTrust => "check of the repository's servers",
            Check::Content => "content check",
            Check::Preflight => "endpoint preflight",
            Check::Upstream => "check of the server's own approvals",
            Check::Stop => "“Stop everything” switch",
            Check::Guard => "guard",
            Check::Conversation => "Stop switch",
        }
    }
}

impl Authority {
    pub fn stop() -> Self {
        Authority::Check { check: Check::Stop, cause: "every call is refused until the user resumes".into() }
    }
}

impl From<&Rule> for Authority {
    fn from(rule: &Rule) -> Self {
        Authority::Rule { id: rule.id, words: rule.to_string(), note: rule.note.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Allowed(Authority),
    Denied(Authority),
    /// The request ran out of time.
    Unanswered,
    /// The request could not be put to anyone.
    Unreachable {
        cause: String,
    },
    /// The agent stopped waiting.
    Cancelled,
    /// The gate could not do its work.
    Failed {
        cause: String,
    },
}

impl Outcome {
    pub fn word(&self) -> &'static str {
        match self {
            Outcome::Allowed(_) => "allowed",
            Outcome::Denied(_) => "denied",
            Outcome::Unanswered => "unanswered",
            Outcome::Unreachable { .. } => "unreachable",
            Outcome::Cancelled => "cancelled",
            Outcome::Failed { .. } => "failed",
        }
    }

    pub fn authority(&self) -> Option<&Authority> {
        match self {
            Outcome::Allowed(by) | Outcome::Denied(by) => Some(by),
            _ => None,
        }
    }
}

/// What became of one call. From a gate, it is also the receipt that closes the request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub id: CallId,
    pub at: Timestamp,
    pub call: Call,
    pub origin: Origin,
    pub outcome: Outcome,
    /// The rules behind the verdicts of its parts. The outcome names one at most.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<RuleId>,
    /// The rules on trial that would have acted on it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trials: Vec<(RuleId, Effect)>,
    /// `None` if no preflight is set for the server, or the call did not get that far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preflight: Option<Observation>,
    /// Which of several hooks this is from, if others may report the same call. History keeps one record, without this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_by: Option<String>,
    /// Why the agent itself asked, or would take care over it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_check: Option<String>,
    /// The command that the agent asked about, if the person edited it. `call` is then the edited one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edited_from: Option<String>,
}

/// What a gate reports after the fact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Call(Box<Record>),
    SessionEnded(SessionKey),
    Finished(Box<Finished>),
    /// The decision that the gate acted on, where several devices could have answered.
    Used(Signed),
    Pinned(Pin),
    /// A phone's decision, whose rules for the conversation the gate has begun to honour.
    Remembered {
        decision: Signed,
        /// By the gate's clock.
        at: Timestamp,
    },
    Alert {
        alert: Alert,
        /// By the gate's clock.
        at: Timestamp,
    },
    Prompted(Box<Prompted>),
}

impl Event {
    pub fn origin_mut(&mut self) -> Option<&mut Origin> {
        match self {
            Event::Call(record) => Some(&mut record.origin),
            Event::Prompted(prompted) => Some(&mut prompted.origin),
            Event::Finished(finished) => Some(&mut finished.origin),
            _ => None,
        }
    }

    /// For when the person has switched prompts off.
    pub fn forget_prompts(&mut self) {
        match self {
            Event::Call(record) => record.forget_prompts(),
            Event::Prompted(prompted) => prompted.origin.context.forget_prompts(),
            Event::Finished(finished) => {
                finished.origin.context.forget_prompts();
                finished.message.clear();
            }
            _ => {}
        }
    }
}

/// Cuts history into runs that each fit a small letter, so that no limit or proxy turns down a whole backlog.
pub fn in_letters<T: Serialize>(mut entries: &[T]) -> impl Iterator<Item = &[T]> {
    const LETTER_BYTES: usize = 48 << 10;
    std::iter::from_fn(move || {
        let sizes = entries.iter().scan(0, |sum, entry| {
            *sum += crate::to_json(entry).len();
            Some(*sum)
        });
        entries.split_off(..sizes.take_while(|sum| *sum <= LETTER_BYTES).count().max(1))
    })
}

/// Proof that a sandbox holds an invite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    pub invite: InviteId,
    /// Where the sandbox wants its answers sealed to.
    pub seal: SealKey,
    signature: Signature,
}

impl Pass {
    pub fn new(invite: InviteId, invite_keys: &Keys, sandbox: PublicKeys) -> Self {
        let signature = invite_keys.sign(Purpose::Pass, crate::to_json(&sandbox).as_bytes());
        Self { invite, seal: sandbox.seal, signature }
    }

    /// The sandbox's keys, if `invite_key` issued this pass to `holder`.
    pub fn check(&self, invite_key: KeyId, holder: KeyId) -> Result<PublicKeys, Untrusted> {
        let sandbox = PublicKeys { id: holder, seal: self.seal };
        invite_key.verify(Purpose::Pass, crate::to_json(&sandbox).as_bytes(), &self.signature).map(|()| sandbox)
    }
}

/// A [`Request`] and each [`Event`] stay as the bytes that were sent, so that one that is not understood spoils no other.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToApprover {
    /// `sent` is the gate's clock, from which the approver works out the time left by its own.
    Request { pass: Pass, request: Box<RawValue>, sent: Timestamp },
    Events {
        pass: Pass,
        events: Vec<Box<RawValue>>,
        /// How many events the sandbox wrote before these. Any that the approver lacks are a gap.
        after: u64,
    },
    /// A [`Finished`] that is also among the events. This copy waits behind no history.
    Finished { pass: Pass, finished: Box<RawValue> },
    /// From a device that holds a one-time code.
    Join { pass: Pass, name: String },
    /// From a phone that holds one, with the key that is to sign its every yes.
    Pair { pass: Pass, name: String, allows: KeyId },
    /// The answer to a [`RollCall`], with the requests that still wait in the sandbox.
    Present { pass: Pass, waiting: Vec<CallId> },
    /// The rule set that the sandbox holds, in base64. The one on offer lacks some of it.
    Ahead { pass: Pass, rule_set: String },
}

impl ToApprover {
    pub fn ahead(pass: Pass, rule_set: &[u8]) -> Self {
        Self::Ahead { pass, rule_set: STANDARD.encode(rule_set) }
    }
}

/// The bytes of the rule set in [`ToApprover::Ahead`].
pub fn decode_rule_set(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text).ok()
}

/// A device asks a sandbox whether it is still there.
#[derive(Serialize, Deserialize)]
pub struct RollCall {
    pub roll_call: u64,
}
