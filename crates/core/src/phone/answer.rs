//! What a phone's answer can be, and what it can have remembered.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::PhoneKeys;
use crate::call::{ProjectId, Session, SessionKey};
use crate::id::{Digest, InviteId, KeyId, RuleId};
use crate::json;
use crate::keys::{Purpose, Untrusted};
use crate::memory::MOST_RULES;
use crate::message::{Authority, Binding, Choice, Decision, MAX_REASON_CHARACTERS, Outcome, UnfitDecision};
use crate::rule::{Effect, Rule, Scope, Subject};
use crate::signed::Signed;
use crate::text::one_line;
use crate::time::Timestamp;

/// A conversation can be resumed much later, or never ended at all.
const LONGEST_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
const LONGEST_TRUST: Duration = Duration::from_secs(3600);

/// A phone names what is to be allowed, and never writes the rules. So they cannot reach past one conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    pub subjects: Vec<Subject>,
    pub agent: String,
    pub session: Option<Session>,
    pub project: Option<ProjectId>,
    pub until: Option<Timestamp>,
    /// For “Always allow”: where the rules are to hold, once the person has confirmed that on a computer.
    pub lasting: Option<Scope>,
}

/// A decision as a phone signs it.
#[derive(Serialize)]
pub struct PhoneDecision {
    #[serde(flatten)]
    pub decision: Decision,
    #[serde(rename = "_remembered", skip_serializing_if = "Option::is_none")]
    pub remembered: Option<Remembered>,
}

/// A phone's remembered answer, as a computer has it in its log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adopted {
    pub id: RuleId,
    pub phone: KeyId,
    pub invite: InviteId,
    /// Those that it made for the conversation.
    pub rules: Vec<RuleId>,
    /// By then they have ended, and `proposed` has lapsed.
    pub until: Timestamp,
    /// Not in force. They wait for the person's yes.
    pub proposed: Vec<Rule>,
}

impl PhoneDecision {
    /// The decision in `signed`, and the phone that made it for `sandbox`, if that is within a phone's powers.
    pub fn open(signed: &Signed, sandbox: KeyId, phones: &[PhoneKeys]) -> Result<(KeyId, Self), UnfitDecision> {
        #[derive(Deserialize)]
        struct Rest {
            #[serde(rename = "_remembered")]
            remembered: Option<Box<serde_json::value::RawValue>>,
        }
        let (signer, json) = signed.verified_json(Purpose::Letter { to: sandbox })?;
        let phone = phones.iter().find(|phone| signer == phone.keys.id || signer == phone.allows);
        let phone = phone.ok_or(Untrusted::UnknownSigner)?;
        let decision: Decision = json::exactly(json).map_err(UnfitDecision::Unreadable)?;
        let remembered = signed.unverified::<Rest>()?.remembered.map(|raw| json::exactly::<Remembered>(raw.get()));
        let remembered = remembered.transpose().map_err(UnfitDecision::Unreadable)?;
        let exceeds = |what| Err(UnfitDecision::BeyondAPhone(what));

        let Some(Authority::Person { device, choice, reason }) = decision.outcome.authority() else {
            return exceeds("answer in anyone's name but the person's");
        };
        let is_yes = matches!(decision.outcome, Outcome::Allowed(_));
        if *device != phone.keys.id || is_yes == (*choice == Choice::Deny) {
            return exceeds("give that answer in that name");
        }
        if is_yes && signer != phone.allows {
            return exceeds("allow a call without the key that its passkey guards");
        }
        if reason.as_ref().is_some_and(|reason| reason.chars().count() > MAX_REASON_CHARACTERS) {
            return exceeds("give so long a reason");
        }
        if decision.edited.is_some() {
            return exceeds("edit a command");
        }
        if remembered.as_ref().is_some_and(|remembered| !remembered.suits(*choice)) {
            return exceeds("have that remembered");
        }
        if decision.binding.sandbox != sandbox {
            return Err(UnfitDecision::Mismatched);
        }
        Ok((phone.keys.id, Self { decision, remembered }))
    }
}

impl Remembered {
    fn trusts(&self) -> bool {
        self.subjects.contains(&Subject::Trust)
    }

    fn suits(&self, choice: Choice) -> bool {
        let may_last = choice == Choice::Always && !self.trusts();
        matches!(choice, Choice::Session | Choice::Always)
            && (1..=MOST_RULES).contains(&self.subjects.len())
            && self.lasting.as_ref().is_none_or(|scope| may_last && scope.session.is_none())
    }

    /// Every reader works out the same ids, and none can be that of another rule.
    fn id(binding: &Binding, what: &str, index: usize) -> RuleId {
        RuleId(Digest::of_json(&(what, binding.sandbox, binding.request, index)).0.as_chunks().0[0])
    }

    /// The rules for the conversation, of an answer that was used at `used`.
    pub fn rules(&self, binding: &Binding, invite: InviteId, used: Timestamp) -> Vec<Rule> {
        let Some(session) = &self.session else { return Vec::new() };
        let latest = used + if self.trusts() { LONGEST_TRUST } else { LONGEST_LIFE };
        let scope = Scope {
            project: self.project.clone(),
            invite: Some(invite),
            session: Some(SessionKey::new(binding.sandbox, &self.agent, session)),
            expires: Some(self.until.map_or(latest, |until| until.min(latest))),
        };
        let note = self.trusts().then(|| format!("{}'s conversation", one_line(&self.agent, 40)));
        let rule = |(index, subject): (usize, &Subject)| Rule {
            scope: scope.clone(),
            note: note.clone(),
            ..Rule::new(Self::id(binding, "conversation", index), Effect::Allow, subject.clone())
        };
        self.subjects.iter().enumerate().map(rule).collect()
    }

    pub fn adopted(&self, phone: KeyId, binding: &Binding, invite: InviteId, used: Timestamp) -> Adopted {
        let propose = |scope: &Scope| {
            let rule = |(index, subject): (usize, &Subject)| Rule {
                scope: scope.clone(),
                ..Rule::new(Self::id(binding, "lasting", index), Effect::Allow, subject.clone())
            };
            self.subjects.iter().enumerate().map(rule).collect()
        };
        Adopted {
            id: Self::id(binding, "answer", 0),
            phone,
            invite,
            rules: self.rules(binding, invite, used).iter().map(|rule| rule.id).collect(),
            until: used + LONGEST_LIFE,
            proposed: self.lasting.as_ref().map(propose).unwrap_or_default(),
        }
    }
}
