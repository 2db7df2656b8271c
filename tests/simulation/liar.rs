//! What a hostile relay does on top of the real one. It knows all that a token or a request would tell it, but no
//! device's key.

use std::time::Duration;

use bytes::Bytes;
use countersign_core::change::Change;
use countersign_core::id::RuleId;
use countersign_core::keys::{Keys, PublicKeys, Purpose, Seed};
use countersign_core::log::Logs;
use countersign_core::message::{Authority, Choice, Decision, Outcome};
use countersign_core::policy::Device;
use countersign_core::rule::{Effect, NamePattern, Rule, Subject};
use countersign_core::rule_set;
use countersign_core::signed::{Signed, seal_letter};
use countersign_core::time::Timestamp;
use countersign_wire::protocol::{FromRelay, RelayRefusal, ToRelay, decode};
use rand::RngExt;
use serde_json::json;

use crate::network::Arrival;
use crate::trace;
use crate::world::{Happening, Process, World};

impl World {
    /// Nothing stands between a device's own relay and the processes on its machine.
    pub fn is_exposed(&self, wire: usize) -> bool {
        self.layout.machine(self.client_of(wire).owner) != self.layout.machine(Process::Relay)
    }

    fn tampers(&mut self, wire: usize) -> bool {
        self.is_exposed(wire) && self.chance(self.faults.lies)
    }

    fn lie(&mut self, what: &str) {
        self.note(format_args!("the relay lies"));
        trace::count(what);
        self.judge.was_lied_to = true;
    }

    /// Out of its turn.
    fn slip_in(&mut self, happening: Happening) {
        let at = self.now + self.some_time(10_000);
        self.plan(at, happening);
    }

    /// Returns whether the frame is kept from the real relay, in its turn at least.
    pub fn mishears(&mut self, wire: usize, frame: &Bytes) -> bool {
        if !self.tampers(wire) {
            return false;
        }
        if self.chance(0.5) {
            self.slip_in(Happening::ToRelay(wire, frame.clone()));
            let is_held_back = self.chance(0.5);
            self.lie(if is_held_back { "frames reordered" } else { "frames repeated" });
            return is_held_back;
        }
        self.lie("frames dropped");
        if let ToRelay::Send { tag, .. }
        | ToRelay::SendHistory { tag, .. }
        | ToRelay::PutInvite { tag, .. }
        | ToRelay::UpdateInvite { tag, .. } = decode(frame).unwrap().0
        {
            self.send_to_client(wire, Arrival::Frame(FromRelay::Stored { tag }, Bytes::new()));
        }
        true
    }

    /// Passes on what the real relay has for a client, or does not.
    pub fn say(&mut self, wire: usize, mut head: FromRelay, mut body: Bytes) {
        if !body.is_empty() {
            self.network.overheard.push((self.client_of(wire).caller.keys.public(), head.clone(), body.clone()));
        }
        match (self.tampers(wire).then(|| self.dice.random_range(0..5)), &mut head) {
            (Some(0), _) => return self.lie("frames dropped"),
            (Some(1), _) => {
                self.lie("frames reordered");
                return self.slip_in(Happening::ToClient(wire, Arrival::Frame(head, body)));
            }
            (Some(2), _) => {
                self.lie("frames repeated");
                self.slip_in(Happening::ToClient(wire, Arrival::Frame(head.clone(), body.clone())));
            }
            (
                Some(3),
                FromRelay::Mail { age_ms, .. } | FromRelay::History { age_ms, .. } | FromRelay::Rules { age_ms, .. },
            ) => {
                self.lie("false ages");
                *age_ms = self.some_time(1_800_000) as u64;
            }
            (Some(4), _) if !body.is_empty() => {
                self.lie("frames altered");
                let mut altered = body.to_vec();
                altered[self.dice.random::<u32>() as usize % body.len()] ^= 1;
                body = altered.into();
            }
            _ => {}
        }
        self.send_to_client(wire, Arrival::Frame(head, body));
    }

    /// Tells one client something that nobody sent just now.
    pub fn invent(&mut self) -> Option<()> {
        let wires = Vec::from_iter(self.seated().into_iter().filter(|wire| self.is_exposed(*wire)));
        let wire = self.pick(&wires)?;
        let (owner, reader) = (self.client_of(wire).owner, self.client_of(wire).caller.keys.public());
        // Whoever holds the token has the invite's key, which signs passes and nothing else.
        let seed = if self.chance(0.5) { self.token.seed.clone() } else { Seed::random(&mut rand::rng()) };
        let (forger, mail) = (Keys::new(&seed), FromRelay::Mail { seq: 0, age_ms: 0 });
        let (what, head, body) = match (self.dice.random_range(0..10), owner) {
            (0, _) => {
                self.lie("false refusals");
                let refusal = self.pick(&[
                    RelayRefusal::RevokedInvite,
                    RelayRefusal::UnknownInvite,
                    RelayRefusal::UnknownDevice,
                ])?;
                self.send_to_client(wire, Arrival::Refused(refusal));
                return Some(());
            }
            (1, _) if !self.layout.is_own_relay => {
                self.lie("mailboxes lost");
                self.kill(Process::Relay);
                return std::fs::remove_dir_all(self.home(Process::Relay).path()).ok();
            }
            (2..5, Process::Link(sandbox)) => {
                ("forged decisions", mail, self.forge_decision(&forger, sandbox, reader)?)
            }
            (5, Process::Link(_)) => (
                "forged rule sets",
                FromRelay::Rules { age_ms: 0, updates_at: None, caution: Default::default() },
                self.forge_rules(&forger)?,
            ),
            (2..4, _) => ("forged logs", mail, self.forge_log(&forger, reader)?),
            _ => {
                let is_for_anyone = self.chance(0.1);
                let old = self.network.overheard.iter().filter(|(to, ..)| is_for_anyone || *to == reader).cloned();
                let (_, head, body) = self.pick(&Vec::from_iter(old))?;
                ("old frames replayed", head, body)
            }
        };
        self.lie(what);
        self.send_to_client(wire, Arrival::Frame(head, body));
        Some(())
    }

    /// It fits a waiting call in all but its signature.
    fn forge_decision(&mut self, forger: &Keys, sandbox: usize, reader: PublicKeys) -> Option<Bytes> {
        let waiting = self.gates.keys().filter_map(|call| self.judge.request_of(*call, sandbox));
        let request = self.pick(&Vec::from_iter(waiting))?;
        let by = Authority::Person { device: self.token.person, choice: Choice::Once, reason: None };
        let (binding, rules) = (request.binding(reader.id), self.policy(0)?.version);
        let decision = Decision { binding, rules, outcome: Outcome::Allowed(by), edited: None };
        let mut signed = Signed::new(forger, Purpose::Letter { to: reader.id }, &decision).to_bytes();
        if self.chance(0.5) {
            signed[..32].copy_from_slice(&self.token.person.0);
        }
        reader.seal.seal(&signed, &mut rand::rng()).ok().map(Bytes::from)
    }

    fn allow_all(&mut self) -> Rule {
        Rule::new(RuleId(self.dice.random()), Effect::Allow, Subject::AgentTool(NamePattern::any()))
    }

    fn forge_rules(&mut self, forger: &Keys) -> Option<Bytes> {
        let (mut policy, now) = (self.policy(0)?, Timestamp(self.clock(Process::Relay).wall));
        policy.rules = vec![(self.allow_all(), now)];
        policy.version.lengths.values_mut().for_each(|length| *length += 100);
        let invite = &policy.invites[&self.token.invite];
        let rules = rule_set::issue(forger, self.token.person, &policy, invite, now + Duration::from_secs(1));
        invite.keys.seal.seal(&rules, &mut rand::rng()).ok().map(Bytes::from)
    }

    /// The log of a device that admits itself.
    fn forge_log(&mut self, forger: &Keys, reader: PublicKeys) -> Option<Bytes> {
        let admission = Some(countersign_core::device::Admission::new(forger, forger.id()));
        let device = Device { keys: forger.public(), name: "Forged".into(), admission, joined_through: None };
        let changes = vec![Change::PutDevice(device), Change::AddRule(Box::new(self.allow_all()))];
        let mut logs = Logs::default();
        logs.add(logs.write(forger, changes, Timestamp(self.clock(Process::Relay).wall)));
        let logs = json!({ "lengths": logs.lengths(), "entries": logs.whole(), "turn": 0 });
        seal_letter(forger, &reader, &json!({ "device": { "logs": logs } }), &mut rand::rng()).ok().map(Bytes::from)
    }
}
