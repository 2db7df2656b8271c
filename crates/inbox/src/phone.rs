//! A phone's own logic: which letters it believes, how it shows a request, and what it signs.
//!
//! Its keys are the browser's, so it hands out a [`Draft`] to be signed there.

use std::time::Duration;

use countersign_core::id::{InviteId, KeyId, Signature};
use countersign_core::keys::{PublicKeys, Purpose, Untrusted};
use countersign_core::message::{Authority, Binding, Choice, Decision, LONGEST_WAIT, Outcome, Record, ToApprover};
use countersign_core::phone::{
    Briefing, Code, FromPhone, Grounds, KnownInvite, PhoneDecision, Remembered, Report, ToPhone,
};
use countersign_core::policy::{Policy, Route};
use countersign_core::signed::Signed;
use countersign_core::time::Timestamp;
use countersign_core::turn::Finished;
use countersign_core::version::Version;
use countersign_core::{json, to_json};
use rand_core::CryptoRng;
use serde::{Deserialize, Serialize};

use crate::requests::Judge;
use crate::rules::RulesByKey;
use crate::{Answer, Now, Received, Rejected, Sender, Waiting};

/// All that a phone keeps, apart from its secret keys.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pairing {
    pub own: PublicKeys,
    pub allows: KeyId,
    pub person: KeyId,
    pub relay: String,
    /// The computer whose code it took.
    first: KeyId,
    pub briefing: Option<Briefing>,
}

pub enum News {
    /// The pairing may have changed, and is to be stored again.
    Briefed,
    Request(Box<Waiting>),
    Closed {
        sandbox: KeyId,
        invite_name: String,
        record: Box<Record>,
    },
    Finished {
        sandbox: KeyId,
        invite_name: String,
        turn: Box<Finished>,
    },
}

/// A letter that lacks only its signature.
pub struct Draft {
    /// Which of the phone's two keys is to sign it.
    pub signer: KeyId,
    to: PublicKeys,
    json: String,
    /// The phone's own id and the computer that is to carry it, if its reader is on that computer's own relay.
    carried: Option<(KeyId, PublicKeys)>,
}

pub enum Next {
    Send { to: KeyId, sealed: Vec<u8> },
    Sign(Box<Draft>),
}

impl Draft {
    pub fn to_sign(&self) -> (Purpose, &[u8]) {
        (Purpose::Letter { to: self.to.id }, self.json.as_bytes())
    }

    /// The bytes for Ed25519.
    pub fn message(&self) -> Vec<u8> {
        let (purpose, content) = self.to_sign();
        purpose.message(content)
    }

    pub fn finish(self, signature: Signature, rng: &mut impl CryptoRng) -> Result<Next, Untrusted> {
        let (to, signed) = (self.to.id, Signed::from_parts(self.signer, signature, self.json));
        signed.verified_json(Purpose::Letter { to })?;
        let sealed = self.to.seal.seal(&signed.to_bytes(), rng)?;
        let Some((signer, carrier)) = self.carried else { return Ok(Next::Send { to, sealed }) };
        let json = to_json(&FromPhone::Carry { to, sealed });
        Ok(Next::Sign(Box::new(Draft { signer, to: carrier, json, carried: None })))
    }
}

impl Pairing {
    pub fn new(code: &Code, own: PublicKeys, allows: KeyId) -> Self {
        Self { own, allows, person: code.person, relay: code.relay.clone(), first: code.computer.id, briefing: None }
    }

    /// Asks the computer that showed `code` to add this phone.
    pub fn introduction(&self, code: &Code, name: &str) -> Draft {
        let letter = ToApprover::Pair { pass: code.pass(self.own), name: name.to_owned(), allows: self.allows };
        Draft { signer: self.own.id, to: code.computer, json: to_json(&letter), carried: None }
    }

    /// `age` is how long ago the relay stored the letter.
    pub fn read(
        &mut self,
        signed: &Signed,
        age: Duration,
        now: Timestamp,
        rng: &mut impl CryptoRng,
    ) -> Result<News, Untrusted> {
        let (signer, json) = signed.verified_json(Purpose::Letter { to: self.own.id })?;
        // By the reader that a request needs anyway, since a phone would have to download a second one.
        let (letter, _) = json::with_unknown_fields(json)?;
        let (sandbox, invite, report) = match letter {
            ToPhone::Briefing(briefing) => return self.take_briefing(signer, *briefing),
            ToPhone::Report { pass, report } => {
                let invite = self.invite(pass.invite, now).filter(|invite| invite.carrier.is_none());
                let invite = invite.ok_or(Untrusted::UnknownSigner)?;
                (pass.check(invite.key, signer)?, invite, report)
            }
            ToPhone::Forwarded { sandbox, invite, report } => {
                let invite = self.invite(invite, now).filter(|invite| invite.carrier == Some(signer));
                (sandbox, invite.ok_or(Untrusted::UnknownSigner)?, report)
            }
        };
        match report {
            Report::Closed(record) => {
                Ok(News::Closed { sandbox: sandbox.id, invite_name: invite.name.clone(), record })
            }
            Report::Finished(turn) => {
                Ok(News::Finished { sandbox: sandbox.id, invite_name: invite.name.clone(), turn })
            }
            Report::Request { request, sent, grounds } => {
                let route = invite.carrier.map_or_else(|| Route::Url(self.relay.clone()), Route::Device);
                let sender = Sender { sandbox, invite: invite.id, route, answers_roll_call: false };
                // Only lengths of time cross over, so the two clocks need not agree.
                let deadline = now + Binding::of(&request, sandbox.id)?.expires.since(sent).min(LONGEST_WAIT) - age;
                let received = Received::read(&request, sender)?;
                received.check_kind().map_err(|why| Untrusted::Malformed(why.into()))?;
                let waiting = view_of(received, grounds, (deadline, now), rng);
                Ok(News::Request(Box::new(Waiting {
                    invite_name: Some(invite.name.clone()),
                    is_on_a_phone: true,
                    ..waiting
                })))
            }
        }
    }

    fn invite(&self, id: InviteId, now: Timestamp) -> Option<&KnownInvite> {
        let invite = self.briefing.as_ref()?.invites.iter().find(|invite| invite.id == id)?;
        invite.expires.is_none_or(|expires| now < expires).then_some(invite)
    }

    /// One that has not seen all that the held one has is passed over, so no relay can bring a revoked invite back.
    fn take_briefing(&mut self, signer: KeyId, briefing: Briefing) -> Result<News, Untrusted> {
        if !self.briefing.as_ref().map_or(signer == self.first, |held| briefing.is_signed_for(signer, held)) {
            return Err(Untrusted::UnknownSigner);
        }
        if self.briefing.as_ref().is_none_or(|held| briefing.version.includes(&held.version)) {
            self.briefing = Some(briefing);
        }
        Ok(News::Briefed)
    }

    /// `midnight` is the end of the person's day, for a rule that is to last until then.
    pub fn answer(
        &self,
        waiting: &Waiting,
        mut answer: Answer,
        now: Timestamp,
        midnight: Option<Timestamp>,
        rng: &mut impl CryptoRng,
    ) -> Result<Draft, Rejected> {
        let is_open =
            |received: &&Received| now < waiting.deadline && self.invite(received.sender.invite, now).is_some();
        let Received { binding, sender, .. } = waiting.received.as_ref().filter(is_open).ok_or(Rejected::NotWaiting)?;
        if answer.remember_denial || answer.memory.words.is_some() || answer.edited.is_some() {
            return Err(Rejected::BadInput("a phone cannot write a rule or a command; do that on a computer".into()));
        }
        let remembered = remembered(waiting, &answer, (now, midnight), rng)?;
        waiting.settle_reason(&mut answer)?;
        let (device, choice, reason) = (self.own.id, answer.choice, answer.reason);
        let (signer, outcome) = match choice {
            Choice::Deny => (self.own.id, Outcome::Denied(Authority::Person { device, choice, reason })),
            _ => (self.allows, Outcome::Allowed(Authority::Person { device, choice, reason })),
        };
        let decision = Decision { binding: *binding, rules: Version::default(), outcome, edited: None };
        let mut computers = self.briefing.iter().flat_map(|briefing| &briefing.computers);
        let carrier = computers.find(|computer| sender.route == Route::Device(computer.keys.id));
        Ok(Draft {
            signer,
            to: sender.sandbox,
            json: to_json(&PhoneDecision { decision, remembered }),
            carried: carrier.map(|carrier| (self.own.id, carrier.keys)),
        })
    }
}

fn view_of(
    received: Received,
    grounds: Grounds,
    (deadline, now): (Timestamp, Timestamp),
    rng: &mut impl CryptoRng,
) -> Waiting {
    let (mut policy, mut rules) = (Policy::default(), RulesByKey::default());
    (policy.settings.defaults, policy.settings.on_secret) = (grounds.defaults, grounds.on_secret);
    for rule in grounds.rules {
        rules.add(&rule);
        policy.rules.push((rule, now));
    }
    let judge = Judge { policy: &policy, rules: &rules, bound_folders: &grounds.bound_folders };
    judge.view_of(received, deadline, Now::new(now, Duration::ZERO), rng)
}

/// What a computer would have made of `answer`, in the form that a phone may sign.
fn remembered(
    waiting: &Waiting,
    answer: &Answer,
    (now, midnight): (Timestamp, Option<Timestamp>),
    rng: &mut impl CryptoRng,
) -> Result<Option<Remembered>, Rejected> {
    let rules = waiting.rules_for(answer, now, midnight, rng)?;
    let (Some(scope), origin) = (rules.first().map(|rule| rule.scope.clone()), &waiting.request.origin) else {
        return Ok(None);
    };
    Ok(Some(Remembered {
        subjects: rules.into_iter().map(|rule| rule.subject).collect(),
        agent: origin.agent.clone(),
        session: origin.session.clone(),
        project: scope.project.clone(),
        until: scope.expires,
        lasting: scope.session.is_none().then_some(scope),
    }))
}
