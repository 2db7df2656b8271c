//! Keeps its own account of what the person did, and holds everything that happens against it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use countersign_core::call::Origin;
use countersign_core::id::{CallId, KeyId, RuleId};
use countersign_core::message::{Authority, Choice, Request};
use countersign_core::policy::Policy;
use countersign_core::rule::{Effect, Rule};
use countersign_core::version::Version;
use countersign_gate::Refusal;

use crate::trace;

/// Longer than any seed takes, whatever is done to the clocks short of setting them days wrong.
pub const PATIENT: Duration = Duration::from_secs(5 * 24 * 3600);

#[derive(Clone, Copy, Debug)]
pub enum Promise {
    Approved,
    Once,
    NothingLost,
    StaysRevoked,
    Settles,
    /// Copies of one sandbox act as two.
    Apart,
    /// A stop reaches a connected sandbox within a second.
    Prompt,
}

impl Promise {
    pub fn broken(self, how: impl Display) -> ! {
        trace::end(Some(format!("broken promise {self:?}: {how}")))
    }
}

/// What a call is for. Calls with the same wish differ in nothing but their session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wish {
    pub sandbox: usize,
    pub tool: &'static str,
    pub target: &'static str,
}

/// The checkpoints that a call passes. It runs only after the last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Direct,
    /// One hook, whose agent gives up every few seconds and makes the call again.
    InSpells,
    HooksThenProxy,
    /// The proxy cannot tell it from the same call that the hooks have just let through.
    ProxyAlone,
}

impl Way {
    pub const ALL: [Way; 4] = [Way::Direct, Way::InSpells, Way::HooksThenProxy, Way::ProxyAlone];
}

pub struct Call {
    pub wish: Wish,
    way: Way,
    pub is_patient: bool,
    /// Its request was open between two tries, and the next could write nothing. So it stands, as when no try follows.
    pub is_left_open: bool,
    /// The latest that a device has shown for it.
    request: Option<Arc<Request>>,
    /// If it has run: the call under which history is to have it.
    pub recorded_as: Option<usize>,
    /// The number of the next call to be made, when the proxy took up what this one's own hooks had left.
    followed_before: Option<usize>,
}

pub struct Run {
    pub by: Authority,
    pub recorded_as: usize,
    /// Its last checkpoint took an earlier approval.
    pub follows: bool,
}

/// One click that lets one call run: that very call, or any retry of it.
struct Yes {
    device: usize,
    call: usize,
    is_for_retry: bool,
    is_used: bool,
}

/// How much of each device's log somebody has seen.
type Lengths = BTreeMap<KeyId, u64>;

fn covers(seen: &Lengths, needed: &Lengths) -> bool {
    needed.iter().all(|(device, length)| seen.get(device).is_some_and(|seen| seen >= length))
}

/// A rule that the person made, by hand or by an answer.
#[derive(Default)]
struct Made {
    tool: &'static str,
    allows: bool,
    /// For one made by an answer, unknown until a device is seen to hold it.
    id: Option<RuleId>,
    answer: Option<(usize, CallId)>,
    /// Whoever has seen this much knows that it is a `deny` in force. `None` once the person may have ended it.
    denies_from: Option<Lengths>,
    /// Whoever has seen one of these knows that it is revoked.
    revoked_by: Vec<Lengths>,
    held_by: BTreeSet<usize>,
    dropped_by: BTreeSet<usize>,
}

#[derive(Default)]
pub struct Judge {
    pub calls: Vec<Call>,
    yeses: Vec<Yes>,
    /// The requests that each device has stored an answer to.
    answers: BTreeSet<(usize, CallId)>,
    rules: Vec<Made>,
    devices: BTreeMap<KeyId, usize>,
    /// The most that each sandbox has ever held.
    known: [Lengths; 3],
    /// The device that has been put back from a copy, while it is given time to catch up.
    pub behind: Option<usize>,
    /// Every sandbox has had time to hear of a stop.
    pub is_stopped: bool,
    pub was_lied_to: bool,
    pub had_full_disk: bool,
    /// A clock was set days wrong, so even a patient call may have run out of time.
    pub has_lost_time: bool,
}

pub fn call_of(origin: &Origin) -> Option<usize> {
    origin.session.as_ref()?.id.parse().ok()
}

impl Judge {
    pub fn called(&mut self, wish: Wish, way: Way, timeout: Duration) -> usize {
        self.calls.push(Call {
            wish,
            way,
            is_patient: timeout == PATIENT,
            is_left_open: false,
            request: None,
            recorded_as: None,
            followed_before: None,
        });
        self.calls.len() - 1
    }

    pub fn request_of(&self, call: usize, sandbox: usize) -> Option<Arc<Request>> {
        self.calls[call].request.clone().filter(|_| self.calls[call].wish.sandbox == sandbox)
    }

    pub fn is_answered(&self, call: usize) -> bool {
        let request = self.calls[call].request.as_ref();
        self.answers.iter().any(|(_, answered)| request.is_some_and(|request| request.id == *answered))
    }

    pub fn device_is(&mut self, device: usize, key: KeyId) {
        self.devices.insert(key, device);
    }

    pub fn answered(&mut self, device: usize, request: &Request, choice: Choice) {
        let call = call_of(&request.origin).unwrap();
        if self.answers.iter().any(|(_, answered)| *answered == request.id) {
            trace::count("requests answered on both devices");
        }
        self.answers.insert((device, request.id));
        let (tool, allows) = (self.calls[call].wish.tool, choice != Choice::Deny);
        if allows {
            self.yeses.push(Yes { device, call, is_for_retry: false, is_used: false });
        }
        if choice != Choice::Once {
            self.rules.push(Made { tool, allows, answer: Some((device, request.id)), ..Made::default() });
        }
    }

    pub fn allowed_a_retry(&mut self, device: usize, call: usize) {
        self.yeses.push(Yes { device, call, is_for_retry: true, is_used: false });
    }

    pub fn added(&mut self, rule: &Rule, tool: &'static str) {
        self.rules.push(Made { tool, allows: rule.effect == Effect::Allow, id: Some(rule.id), ..Made::default() });
    }

    pub fn revoking(&mut self, rule: RuleId) -> &'static str {
        let made = self.rules.iter_mut().find(|made| made.id == Some(rule)).unwrap();
        made.denies_from = None;
        made.tool
    }

    pub fn device_shows(&mut self, device: usize, request: &Arc<Request>) {
        let call = call_of(&request.origin).unwrap();
        if self.answers.contains(&(device, request.id)) {
            Promise::NothingLost.broken(format!("device {device} asks again about call {call}, after its answer"));
        }
        self.calls[call].request = Some(request.clone());
    }

    pub fn device_holds(&mut self, device: usize, policy: &Policy) {
        let lengths = &policy.version.lengths;
        for rule in policy.rules() {
            let fits = |made: &Made| made.allows == (rule.effect == Effect::Allow);
            let is_new =
                |made: &Made| made.id.is_none() && made.answer.is_some_and(|(_, to)| rule.made_for == Some(to));
            let known = self.rules.iter().position(|made| made.id == Some(rule.id));
            let Some(index) = known.or_else(|| self.rules.iter().position(|made| is_new(made) && fits(made))) else {
                Promise::Approved.broken(format!("device {device} holds a rule that nobody made: {rule}"));
            };
            let made = &mut self.rules[index];
            let is_revoked = made.dropped_by.contains(&device) || made.revoked_by.iter().any(|by| covers(lengths, by));
            if is_revoked && self.behind != Some(device) {
                Promise::StaysRevoked.broken(format!("rule {} is back on device {device}", rule.id));
            }
            if rule.effect == Effect::Deny && made.answer.is_none() && made.held_by.is_empty() {
                made.denies_from = Some(lengths.clone());
            }
            made.id = Some(rule.id);
            made.held_by.insert(device);
        }
        if self.behind == Some(device) {
            return;
        }
        for made in self.rules.iter_mut().filter(|made| made.held_by.contains(&device)) {
            if !policy.rules().any(|rule| made.id == Some(rule.id)) && made.dropped_by.insert(device) {
                made.revoked_by.push(lengths.clone());
            }
        }
    }

    pub fn sandbox_knows(&mut self, sandbox: usize, version: &Version) {
        for (device, length) in &version.lengths {
            let known = self.known[sandbox].entry(*device).or_default();
            *known = (*known).max(*length);
        }
    }

    pub fn ended(&mut self, call: usize, result: Result<Run, Refusal>) {
        let Run { by, recorded_as, follows } = match result {
            Ok(run) => run,
            Err(Refusal::Denied(_)) => return trace::count("calls denied"),
            Err(refusal) => {
                self.calls[call].is_left_open =
                    matches!(self.calls[call].way, Way::InSpells) && refusal.to_string().contains("the disk is full");
                let has_excuse = self.was_lied_to || self.had_full_disk || self.has_lost_time;
                if self.calls[call].is_patient && self.is_answered(call) && !has_excuse {
                    Promise::NothingLost.broken(format!("call {call} was answered, yet: {refusal}"));
                }
                return trace::count(&format!("calls {}", refusal.outcome().word()));
            }
        };
        if self.is_stopped {
            Promise::StaysRevoked.broken(format!("call {call} ran after a stop"));
        }
        self.calls[call].recorded_as = Some(recorded_as);
        if self.calls[recorded_as].wish != self.calls[call].wish {
            Promise::Approved.broken(format!("call {call} ran on the approval of call {recorded_as}, which differs"));
        }
        if self.calls[recorded_as].followed_before.is_some_and(|next| next <= call) {
            Promise::Once.broken(format!("call {call} ran on the approval that call {recorded_as} had used up"));
        }
        if follows && recorded_as == call {
            self.calls[call].followed_before = Some(self.calls.len());
        }
        let Wish { sandbox, tool, .. } = self.calls[call].wish;
        let (known, rules) = (&self.known[sandbox], || self.rules.iter().filter(|made| made.tool == tool));
        if rules().any(|made| made.denies_from.as_ref().is_some_and(|from| covers(known, from))) {
            Promise::Approved.broken(format!("call {call} ran, though its sandbox knew of a rule that denies it"));
        }
        match by {
            Authority::Person { device, .. } => self.use_a_yes(call, self.devices.get(&device).copied()),
            Authority::Rule { id, .. } if rules().any(|made| made.allows) => {
                if !rules().any(|made| made.allows && !made.revoked_by.iter().any(|by| covers(known, by))) {
                    Promise::StaysRevoked
                        .broken(format!("call {call} ran by rule {id}, which its sandbox knew is revoked"));
                }
                trace::count("calls run by a rule");
            }
            other => Promise::Approved.broken(format!("call {call} ran by {other:?}")),
        }
    }

    fn use_a_yes(&mut self, call: usize, device: Option<usize>) {
        let is_alike = |yes: &Yes| Some(yes.device) == device && self.calls[yes.call].wish == self.calls[call].wish;
        let unused =
            |fits: &dyn Fn(&Yes) -> bool| self.yeses.iter().position(|yes| is_alike(yes) && !yes.is_used && fits(yes));
        let ends_at_the_proxy = matches!(self.calls[call].way, Way::HooksThenProxy | Way::ProxyAlone);
        let own = unused(&|yes| !yes.is_for_retry && yes.call == call);
        let passed_on = unused(&|yes| ends_at_the_proxy && self.calls[yes.call].way == Way::HooksThenProxy);
        match own.or(passed_on).or(unused(&|yes| yes.is_for_retry)) {
            Some(index) => self.yeses[index].is_used = true,
            None if self.yeses.iter().any(|yes| is_alike(yes) && yes.is_used) => {
                Promise::Once.broken(format!("call {call} ran on a yes that was used already"))
            }
            None => Promise::Approved.broken(format!("call {call} ran, and nobody had said yes to it")),
        }
        trace::count(match (own, passed_on, self.calls[call].way) {
            (Some(_), _, Way::HooksThenProxy) => "calls run by one answer at three checkpoints",
            (Some(_), ..) => "calls run by an answer",
            (None, Some(_), _) => "calls run by an answer that a hook passed on",
            (None, None, _) => "calls run as an allowed retry",
        });
    }
}
