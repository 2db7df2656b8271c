//! A phone: a device that can answer and stop, and nothing else.
//!
//! It has no admission and no log, and is in no list of `devices`. So nothing that it signs can make a rule set, an
//! invite or another device, and a program that does not know of phones takes its word for nothing.

mod answer;
mod briefing;
mod code;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use self::answer::{Adopted, PhoneDecision, Remembered};
pub use self::briefing::{Briefing, Computer, KnownInvite};
pub use self::code::{BadCode, Code};
use crate::content::OnSecret;
use crate::id::{InviteId, KeyId, Nonce, Signature};
use crate::keys::{PublicKeys, Purpose};
use crate::message::{Pass, Record};
use crate::rule::{Effect, PathPattern, Rule, Subject};
use crate::time::Timestamp;
use crate::turn::Finished;
use crate::verdict::{Case, Rules, Terms};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhoneKeys {
    pub keys: PublicKeys,
    /// Only this key can say yes. The phone keeps it behind its passkey.
    pub allows: KeyId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phone {
    pub keys: PublicKeys,
    pub allows: KeyId,
    pub name: String,
    /// The address of the one relay that it connects to.
    pub relay: String,
    /// Where its app is served from.
    pub app: String,
}

impl Phone {
    pub fn public(&self) -> PhoneKeys {
        PhoneKeys { keys: self.keys, allows: self.allows }
    }
}

/// A phone's “Stop everything”. The relay holds it until a computer has it in its log.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhoneStop {
    pub phone: KeyId,
    pub stop: Nonce,
    pub signature: Signature,
}

impl PhoneStop {
    pub fn is_genuine(&self) -> bool {
        self.phone.verify(Purpose::Stop, &self.stop.0, &self.signature).is_ok()
    }
}

/// What a phone needs of the rules to show one request as a computer would.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grounds {
    pub rules: Vec<Rule>,
    pub defaults: bool,
    pub on_secret: OnSecret,
    pub bound_folders: Vec<PathPattern>,
}

impl Grounds {
    pub fn of(case: &Case<'_>, terms: &Terms<'_>, rules: &dyn Rules) -> Self {
        let honours_allows = !terms.is_stale && !terms.is_incomplete;
        let counts = |rule: &&Rule| rule.scope.holds(case) && (honours_allows || rule.effect != Effect::Allow);
        Self {
            rules: rules
                .for_case(case)
                .under(&Vec::from_iter(case.keys()))
                .map(|rule| &**rule)
                .filter(counts)
                .cloned()
                .collect(),
            defaults: terms.defaults && !terms.is_incomplete,
            on_secret: terms.on_secret,
            bound_folders: terms.bound_folders.to_vec(),
        }
    }
}

/// What a sandbox has to tell a phone.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// `request` is the bytes that a decision is bound to, and `sent` is on the same clock as its `expires`.
    Request {
        request: Box<RawValue>,
        sent: Timestamp,
        grounds: Grounds,
    },
    Closed(Box<Record>),
    Finished(Box<Finished>),
}

impl Report {
    /// Whether the person is to be called to the phone for it.
    pub fn rings(&self) -> bool {
        let is_paused = |grounds: &Grounds| grounds.rules.iter().any(|rule| rule.subject == Subject::Conversation);
        matches!(self, Report::Request { grounds, .. } if !is_paused(grounds))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToPhone {
    Briefing(Box<Briefing>),
    /// From the sandbox itself.
    Report {
        pass: Pass,
        report: Report,
    },
    /// From the computer on whose own relay the sandbox is.
    Forwarded {
        sandbox: PublicKeys,
        invite: InviteId,
        report: Report,
    },
}

/// All that a phone can say to a computer, once it is paired.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromPhone {
    /// A sealed decision for a gate on the reader's own relay.
    Carry { to: KeyId, sealed: Vec<u8> },
}
